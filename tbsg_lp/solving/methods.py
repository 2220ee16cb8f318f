"""The methods. Each returns an estimate in doubles, which precision.py then proves or refines."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from tbsg_lp.errors import MethodError
from tbsg_lp.kernels import bellman
from tbsg_lp.solving.backups import Backups, Target
from tbsg_lp.solving.evaluation import Evaluation, SlowMixing
from tbsg_lp.solving.iteration import iterate
from tbsg_lp.solving.monitor import Monitor
from tbsg_lp.solving.problem import Estimate, Problem
from tbsg_lp.solving.subgames import BATCH, Cutter, stages

Method = Callable[[Problem, Estimate | None, Target, Monitor], Estimate]

SMALL = 40
"""Up to this many states, elimination is cheaper than looking for anything better."""
MAX_SWEEPS = 10**6
_HISTORY_ROUNDS = 1000


def auto(problem: Problem, start: Estimate | None, target: Target, monitor: Monitor) -> Estimate:
    """Improve both players at once: by sweeps while play mixes fast, and otherwise by stages."""
    if problem.ending is None and problem.size > SMALL:
        with suppress(SlowMixing):
            sweeps = Evaluation(problem, monitor).by_sweeps
            return iterate(problem, start, target, monitor, sweeps, bold=True)
    return _by_stages(problem, start, target, monitor, bold=True)


def strategy_iteration(
    problem: Problem, start: Estimate | None, target: Target, monitor: Monitor
) -> Estimate:
    """Hoffman and Karp's method: one player improves against the other's best response."""
    return _by_stages(problem, start, target, monitor, bold=False)


def first_estimate(problem: Problem) -> Estimate:
    """Return somewhere to start, from which play can be evaluated."""
    if problem.ending is None:
        return Backups(problem, skipping=False).first()
    return Estimate(np.zeros(problem.size), problem.ending.safe.copy())


def _by_stages(
    problem: Problem, start: Estimate | None, target: Target, monitor: Monitor, bold: bool
) -> Estimate:
    """Solve the components in topological order, and then confirm the whole."""

    def solve(part: Problem, start: Estimate, target: Target) -> Estimate:
        respond = Evaluation(part, monitor)
        return iterate(part, start, target, monitor, respond, bold=bold, relax=part.size > SMALL)

    start = start or first_estimate(problem)
    if problem.size <= SMALL:
        return solve(problem, start, target)
    whole, cutter = Estimate(start.values.copy(), start.choice.copy()), Cutter(problem)
    monitor.keep(problem, whole)
    stricter = Target(target.relative / 2, target.absolute / 2)
    for states, largest in stages(problem):
        monitor.check()
        if largest == 1:
            bellman.settle_in_order(
                states, *problem.arrays, problem.is_max, problem.discount, problem.leak, 0.0,
                whole.values, whole.choice,
            )  # fmt: skip
            monitor.record("backward pass", len(states), 0, 0.0)
            continue
        part = cutter.subgame(
            cutter.banded_order(states) if largest > BATCH else states, whole.values
        )
        part.write_back(solve(part.problem, part.restrict(whole), stricter), whole)
    return whole if problem.ending is not None else solve(problem, whole, target)


def value_iteration(
    problem: Problem, start: Estimate | None, target: Target, monitor: Monitor
) -> Estimate:
    """Shapley's method: repeat the Bellman equation until its changes are nearly uniform."""
    if problem.ending is not None:
        raise MethodError(
            "value iteration cannot bound its error without a discount; use method='auto' or 'lp'"
        )
    backups, sweeps, earlier = Backups(problem), 0, math.inf
    values, choice, _ = start or backups.first()
    while True:
        backup = backups(values, choice)
        values, choice, goal = backup.values, backup.choice, backup.goal(target)
        sweeps += 1
        finished = backup.residual <= goal
        if finished or sweeps % (1 + sweeps // _HISTORY_ROUNDS) ** 2 == 0:
            monitor.record("backup", problem.size, backup.switches, backup.residual)
            monitor.keep(problem, estimate := backup.estimate(problem))
            if finished:
                return estimate
        monitor.check()
        if sweeps.bit_count() == 1:
            pace = max(math.log(earlier / backup.residual) / (sweeps / 2), problem.leak)
            needed = math.log(backup.residual / goal) / pace
            if sweeps > _HISTORY_ROUNDS and sweeps + needed > MAX_SWEEPS:
                raise MethodError(
                    f"value iteration would need about {needed:.0e} sweeps at this discount; "
                    "use method='auto', 'strategy_iteration' or 'lp'"
                )
            earlier = backup.residual
