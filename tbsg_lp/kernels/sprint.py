"""Solve a small discounted problem in one call, since a round of Python would cost more than that.

It only strings other kernels together, and gives up wherever that is not enough.
"""

import math

import numpy as np

from tbsg_lp.arrays import Bools, Floats, Ints
from tbsg_lp.kernels.bellman import backup, extent, first_step
from tbsg_lp.kernels.bounds import Numbers, error_of, gap_of, goal_of, rough_share
from tbsg_lp.kernels.chains import follow
from tbsg_lp.kernels.elimination import factor, substitute
from tbsg_lp.kernels.jit import inner, kernel, read_only, signed
from tbsg_lp.kernels.rows import Actions, Rows
from tbsg_lp.kernels.structure import peel

STEPS = ("backup", "sweeps", "elimination")
_BACKUP, _SWEEPS, _ELIMINATION = range(3)
_TRIAL = 12  # Sweeps are too slow unless this many gain a digit.
_UPKEEP = 8  # The work that an elimination spends on each state, beside the factors.


@inner
def _sweep(rows: Rows, discount: float, goal: float, values: Floats, spare: Floats) -> bool:
    """Sweep the values in `spare` into `values`. Tell whether they soon settled to `goal`."""
    sweeps, earlier, source, out = 0, np.inf, spare, values
    while True:
        low, high = follow(signed(0), len(values), rows, discount, source, out)
        source, out = out, source
        if high - low <= goal or (sweeps % _TRIAL == 0 and not high - low < earlier / 10):
            break
        earlier = earlier if sweeps % _TRIAL else high - low
        sweeps += 1
    for s in range(len(values)):
        values[s] = source[s]
    return high - low <= goal


@kernel
def _eliminate(rows: Rows, discount: float, leak: float, budget: int, values: Floats) -> int:
    """Find the rows' values outright. Return what is left of the budget, or -1 on failure."""
    size = len(values)
    if budget < 2 * _UPKEEP * size:
        return -1
    room = 12 * size + min(size * size, 2**14)
    order, position = np.empty(size, np.int32), np.empty(size, np.int32)
    marks, heap = np.empty(size, np.int32), np.empty(size, np.int32)
    pointers, columns = np.empty(2 * size + 1, np.int32), np.empty(room, np.int32)
    scale, leaks, dense, weights = np.empty(size), np.empty(size), np.empty(size), np.empty(room)
    core = peel(rows[0], rows[1], rows[2], order, position, size < 0)
    pointers[0] = 0
    for row in range(core):
        marks[row] = -1
    done, work = factor(
        signed(0), core, budget, rows, discount, leak, order, position, 0.0,
        pointers, columns, weights, scale, leaks, dense, marks, heap,
    )  # fmt: skip
    if done < core:
        return -1
    substitute(
        core, rows, discount, order, pointers, columns, weights, scale, dense, values, size < 0
    )
    return max(budget - work - _UPKEEP * size, 0)


@kernel
def solve(
    actions: Actions, is_max: Bools, numbers: Numbers, relative: float, absolute: float,
    cold: bool, exactly: bool, budget: int, values: Floats, choice: Ints, log: Floats,
) -> tuple[int, float]:  # fmt: skip
    """Improve `values` and `choice` in place, from the best rewards if `cold`.

    Strategies are evaluated by sweeps while those do well, unless `exactly`, then by elimination,
    within a `budget` of work in all.    Each round fills a row of the `log`: its step, switches and residual. Returns the number of
    rounds, and the proven error, which is infinite if the target was not met.
    """
    state_ptr, _, indices, probability, reward = actions
    discount, leak, size, first = numbers[0], numbers[1], len(values), signed(0)
    out, rewards, held = np.empty(size), np.empty(size), np.empty(size, np.bool_)
    selected, starts, ends = (
        np.empty(size, np.int32),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
    )
    drifts, nowhere = np.empty(2), np.empty(0, np.int32)
    drifts[0] = drifts[1] = 0
    for s in range(size):
        selected[s], held[s] = -1, False
    ceilings = drifts, np.empty(size), np.empty(len(reward))
    gathered = selected, starts, ends, rewards, nowhere, np.empty(0)
    rows = read_only(starts), read_only(ends), indices, probability, rewards
    if cold:
        first_step(first, size, state_ptr, reward, is_max, values, choice)
    step, margin = _BACKUP, 0.0
    for round_ in range(len(log)):
        least, most, _low, _high = extent(values, values)
        report = backup(
            first,
            size,
            actions,
            is_max,
            discount,
            values,
            held,
            margin,
            out,
            choice,
            ceilings,
            gathered,
            size < 0,
        )
        if not math.isfinite(least + most + report[0] + report[1]):
            return round_, np.inf
        gap = gap_of(report, least, most, numbers)
        goal = goal_of(gap, relative, absolute)
        log[round_, 0], log[round_, 1], log[round_, 2] = step, gap.switches, gap.residual
        if gap.residual <= goal:
            for s in range(size):
                values[s] = out[s] + gap.shift
            return round_ + 1, error_of(gap, discount, leak)
        if step == _ELIMINATION and not gap.switches:
            return round_ + 1, np.inf
        margin, step = goal / 8, _ELIMINATION if exactly or step == _ELIMINATION else _SWEEPS
        roughness = max(0.7 * goal, rough_share(gap.switches, size) * gap.unsettled)
        if step == _SWEEPS and not _sweep(rows, discount, roughness, values, out):
            step = _ELIMINATION
        if step == _ELIMINATION:
            budget = _eliminate(rows, discount, leak, budget, values)
            if budget < 0:
                return round_ + 1, np.inf
    return len(log), np.inf
