"""Solve a small discounted problem in one call, since a round of Python would cost more than that.

It only strings other kernels together, and gives up wherever that is not enough.
"""

import math

import numpy as np

from tbsg_lp.arrays import Bools, Floats, Ints
from tbsg_lp.kernels.bellman import backup, extent
from tbsg_lp.kernels.bounds import Numbers, error_of, gap_of, goal_of, rough_share
from tbsg_lp.kernels.chains import follow
from tbsg_lp.kernels.elimination import factor, substitute
from tbsg_lp.kernels.jit import kernel, read_only, signed
from tbsg_lp.kernels.rows import Actions

STEPS = ("backup", "sweeps", "elimination")
_BACKUP, _SWEEPS, _ELIMINATION = range(3)
_TRIAL = 12  # Sweeps are too slow unless this many gain a digit.
_UPKEEP = 14  # The work that a round spends on each state, beside the factors.


@kernel
def solve(
    actions: Actions, is_max: Bools, numbers: Numbers, relative: float, absolute: float,
    sweeping: bool, budget: int, values: Floats, choice: Ints, log: Floats,
) -> tuple[int, float]:  # fmt: skip
    """Improve `values` and `choice` in place. Return the rounds, and the proven error or infinity.

    Strategies are evaluated by `sweeping` while that does well, and then by elimination, within a
    `budget` of work in all. Each round fills a row of the `log`: its step, switches and residual.
    """
    # Literal arguments would make numba compile the kernels again, so 0 and False are disguised.
    discount, leak, size, first, no = numbers[0], numbers[1], len(values), signed(0), len(log) < 0
    out, reward, held = np.empty(size), np.empty(size), np.empty(size, np.bool_)
    selected, starts = np.empty(size, np.int32), np.empty(size, np.int32)
    ends, order = np.empty(size, np.int32), np.empty(size, np.int32)
    ceilings = np.empty(2), np.empty(size), np.empty(len(actions[4]))
    gathered = selected, starts, ends, reward, np.empty(0, np.int32), np.empty(0)
    rows = read_only(starts), read_only(ends), actions[2], actions[3], reward
    room = 12 * size + min(size * size, 2**14)
    pointers, columns = np.empty(2 * size + 1, np.int32), np.empty(room, np.int32)
    weights, scale, leaks, dense = np.empty(room), np.empty(size), np.empty(size), np.empty(size)
    marks, heap = np.empty(size, np.int32), np.empty(size, np.int32)
    pointers[0] = ceilings[0][0] = ceilings[0][1] = 0
    for s in range(size):
        selected[s], held[s], order[s] = -1, False, s
    step, margin = _BACKUP, 0.0
    for round_ in range(len(log)):
        least, most, _low, _high = extent(values, values)
        report = backup(
            first, size, actions, is_max, discount, values, held, margin, out, choice, ceilings,
            gathered, no,
        )  # fmt: skip
        if not math.isfinite(least + most + report[0] + report[1]):
            return round_, np.inf
        gap = gap_of(report, least, most, numbers)
        goal = goal_of(gap, relative, absolute)
        log[round_, 0], log[round_, 1], log[round_, 2] = step, gap.switches, gap.residual
        for s in range(size):
            values[s], marks[s] = out[s] + gap.shift * (gap.residual <= goal), -1
        if gap.residual <= goal:
            return round_ + 1, error_of(gap, discount, leak)
        if step == _ELIMINATION and not gap.switches:
            return round_ + 1, np.inf
        margin, step, sweeps, earlier = goal / 8, _SWEEPS, 0, gap.unsettled
        roughness = max(0.7 * goal, rough_share(gap.switches, size, sweeping) * gap.unsettled)
        while sweeping:
            follow(first, size, rows, discount, values, out)
            low, high = follow(first, size, rows, discount, out, values)
            if high - low <= roughness:
                break
            sweeps += 2
            if sweeps % _TRIAL == 0:
                sweeping, earlier = high - low < earlier / 10, high - low
        if not sweeping:
            step, budget = _ELIMINATION, budget - _UPKEEP * size
            done, work = factor(
                first, size, budget, rows, discount, leak, order, order, 0.0,
                pointers, columns, weights, scale, leaks, dense, marks, heap,
            )  # fmt: skip
            if done < size:
                return round_ + 1, np.inf
            budget -= work
            substitute(
                size, rows, discount, order, pointers, columns, weights, scale, dense, values, no
            )
    return len(log), np.inf
