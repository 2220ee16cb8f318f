"""The methods. Each returns an estimate in doubles, which precision.py then proves or refines."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from tbsg_lp.arrays import Bools
from tbsg_lp.errors import MethodError, TimeLimitError
from tbsg_lp.kernels import passes, sprint
from tbsg_lp.solving.backups import Backups, Target, best_rewards
from tbsg_lp.solving.chain import Chain, work_of
from tbsg_lp.solving.evaluation import Evaluation, Outright, TooSlow
from tbsg_lp.solving.hasty import Hasty, Lookahead
from tbsg_lp.solving.iteration import Caution, iterate
from tbsg_lp.solving.monitor import Monitor
from tbsg_lp.solving.problem import Estimate, Problem
from tbsg_lp.solving.subgames import Cutter

Method = Callable[[Problem, Estimate | None, Target, Monitor], Estimate]

SMALL = 40
"""Up to this many states, elimination is cheaper than looking for anything better."""
_BATCH = 512  # Small components are solved this many states at a time, to share a round's cost.
_LARGE = 2**14  # A component of this size is worth renumbering before anything else is tried.
_HEAVY = 2**22  # Passes over this many transitions would keep Ctrl-C waiting.
_SPRINT = 150_000  # Up to this much work a backup, a second thread gains less than Python costs.
_SPRINT_ROUNDS = 32
_PLANNING = 150_000  # Looking for components costs about this much elimination.
MAX_SWEEPS = 10**6
_HISTORY_ROUNDS = 1000


def auto(problem: Problem, start: Estimate | None, target: Target, monitor: Monitor) -> Estimate:
    """Improve both players at once: on the whole while that is cheap, and otherwise by stages."""
    if finished := _sprint(problem, start, target, monitor, _PLANNING):
        return finished
    if problem.ending is None and (respond := _bet(problem, target, monitor)):
        with suppress(TooSlow):
            return iterate(problem, respond.start(start), target, monitor, respond, Caution.NONE)
        start = monitor.latest[problem]
    return _by_stages(problem, start, target, monitor, Caution.NONE)


def _bet(problem: Problem, target: Target, monitor: Monitor) -> Hasty | None:
    """Return a hasty evaluation for a discounted problem, unless a sprint has tried the same."""
    if problem.is_deterministic and problem.size > SMALL:
        return Lookahead(problem, monitor, target)
    return None if _is_small(problem) else Hasty(problem, monitor)


def _is_small(problem: Problem) -> bool:
    return work_of(len(problem.indices), len(problem.reward)) < _SPRINT


def _sprint(
    problem: Problem, start: Estimate | None, target: Target, monitor: Monitor, budget: int
) -> Estimate | None:
    """Solve a small discounted problem in compiled code, if that turns out to be easy."""
    if problem.ending is not None or not _is_small(problem):
        return None
    monitor.check()
    size, log = problem.size, np.empty((_SPRINT_ROUNDS, 3))
    values, choice, _ = best_rewards(problem) if start is None else start.copied()
    rounds, error = sprint.solve(
        problem.arrays, problem.is_max, problem.numbers, target.relative, target.absolute,
        size > SMALL, budget, values, choice, log,
    )  # fmt: skip
    for step, switches, residual in log[:rounds].tolist():
        monitor.record(sprint.STEPS[int(step)], size, int(switches), residual)
    return Estimate(values, choice, error) if error < math.inf else None


def strategy_iteration(
    problem: Problem, start: Estimate | None, target: Target, monitor: Monitor
) -> Estimate:
    """Hoffman and Karp's method: one player improves against the other's best response."""
    return _by_stages(problem, start, target, monitor, Caution.HOFFMAN_KARP)


def careful(problem: Problem, start: Estimate | None, target: Target, monitor: Monitor) -> Estimate:
    """Switch only on fully evaluated strategies, so that every round is a true improvement."""
    return _by_stages(problem, start, target, monitor, Caution.FULL)


def first_estimate(problem: Problem) -> Estimate:
    """Return somewhere to start, from which play can be evaluated."""
    if problem.ending is None:
        return best_rewards(problem)
    return Estimate(np.zeros(problem.size), problem.ending.safe.copy())


def _by_stages(
    problem: Problem, start: Estimate | None, target: Target, monitor: Monitor, caution: Caution
) -> Estimate:
    """Solve the components in topological order, and then confirm the whole."""

    def solve(part: Problem, start: Estimate, target: Target) -> Estimate:
        if (
            part is not problem
            and caution is Caution.NONE
            and (finished := _sprint(part, start, target, monitor, 10 * _PLANNING))
        ):
            return finished
        respond = (
            Outright(part, monitor) if target.outright else Evaluation(part, monitor, target.effort)
        )
        return iterate(part, start, target, monitor, respond, caution, ordered=part.size > SMALL)

    start = start or first_estimate(problem)
    if problem.size <= SMALL:
        return solve(problem, start, target)
    whole, cutter = start.copied(), Cutter(problem)
    monitor.latest[problem] = whole
    order, borders = problem.graph.components
    suitable = _settle_by_passes(problem) & (caution is not Caution.HOFFMAN_KARP)
    stricter, done = target._replace(relative=target.relative / 2, absolute=target.absolute / 2), 0
    changes = np.empty(problem.size)
    while done < len(suitable):
        monitor.check()
        first, (done, stubborn) = borders[done], passes.settle_components(
            done, order, borders, suitable, problem.arrays, problem.is_max, problem.discount,
            problem.leak, max(stricter.relative, problem.rounding), stricter.absolute,
            whole.values, whole.choice, changes,
        )  # fmt: skip
        if first < borders[done]:
            monitor.record("passes in order", int(borders[done] - first), 0, 0.0)
        if stubborn:
            first = borders[done]
            done = max(done + 1, int(borders.searchsorted(first + _BATCH, "right")) - 1)
            states = order[first : borders[done]]
            states = cutter.banded_order(states) if len(states) > _BATCH else states
            part = cutter.subgame(states, whole.values)
            try:
                part.write_back(solve(part.problem, part.restrict(whole), stricter), whole)
            except TimeLimitError:
                part.write_back(monitor.latest.get(part.problem) or part.restrict(whole), whole)
                raise
    if problem.ending is not None:
        return whole
    last = Backups(problem)(whole.values, whole.choice)
    if last.gap.residual > last.goal(target):
        return solve(problem, whole, target)
    monitor.record("backup", problem.size, last.gap.switches, last.gap.residual)
    return last.estimate(problem)


def _settle_by_passes(problem: Problem) -> Bools:
    """Return whether each component is worth trying by plain passes of the Bellman equation."""
    order, borders = problem.graph.components
    suitable: Bools = np.diff(borders) < _LARGE
    if len(problem.indices) > _HEAVY:
        transitions = np.diff(problem.graph.edge_ptr)[order]
        suitable &= np.add.reduceat(transitions, borders[:-1]) < _HEAVY
    if len(suitable) < problem.size and problem.endless.any():
        # Where play can go on for ever, the equation has solutions that are not the value.
        suitable &= ~np.logical_or.reduceat(problem.endless[order], borders[:-1])
    return suitable


def value_iteration(
    problem: Problem, start: Estimate | None, target: Target, monitor: Monitor
) -> Estimate:
    """Shapley's method: repeat the Bellman equation until its changes are nearly uniform."""
    if problem.ending is not None:
        raise MethodError(
            "value iteration cannot bound its error without a discount; use method='auto' or 'lp'"
        )
    backups, sweeps, earlier = Backups(problem, Chain(problem)), 0, math.inf
    values, choice, _ = start or best_rewards(problem)
    while True:
        backup = backups(values, choice)
        values, choice, goal = backup.values, backup.choice, backup.goal(target)
        sweeps += 1
        finished = backup.gap.residual <= goal
        if finished or sweeps % (1 + sweeps // _HISTORY_ROUNDS) ** 2 == 0:
            monitor.record("backup", problem.size, backup.gap.switches, backup.gap.residual)
            monitor.latest[problem] = estimate = backup.estimate(problem)
            if finished:
                return estimate
        monitor.check()
        if sweeps.bit_count() == 1:
            pace = max(math.log(earlier / backup.gap.residual) / (sweeps / 2), problem.leak)
            needed = math.log(backup.gap.residual / goal) / pace
            if sweeps > _HISTORY_ROUNDS and sweeps + needed > MAX_SWEEPS:
                raise MethodError(
                    f"value iteration would need about {needed:.0e} sweeps at this discount; "
                    "use method='auto', 'strategy_iteration' or 'lp'"
                )
            earlier = backup.gap.residual
