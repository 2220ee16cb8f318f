"""Strategy iteration: the one loop behind every method but value iteration."""

import math
from collections.abc import Callable

import numpy as np

from tbsg_lp.arrays import Bools, Floats, Ints
from tbsg_lp.kernels import bellman
from tbsg_lp.solving.attractors import keep_playable
from tbsg_lp.solving.backups import Backups, Target
from tbsg_lp.solving.monitor import Monitor
from tbsg_lp.solving.problem import Estimate, Problem

Response = Callable[[Ints, Floats, float], tuple[Floats, Ints, str]]
"""From a strategy pair, rough values and a residual to reach, to the pair's values and the step's
name. It may improve the follower's strategy on the way."""

PATIENCE = 8
FORCING = 0.1
RELAX = 0


def leader_states(problem: Problem) -> Bools:
    """Return the states of the player who waits for the other's best response before switching."""
    if problem.ending is not None:
        return problem.is_max == problem.ending.leader_is_max
    return problem.is_max & ~problem.is_max.all()


def iterate(
    problem: Problem, start: Estimate | None, target: Target, monitor: Monitor, respond: Response,
    *, bold: bool, relax: bool = False, step: str = "backup",
) -> Estimate:  # fmt: skip
    """Improve and evaluate strategies until the residual meets the target, or rounding stops it.

    While `bold`, both players switch at once, on rough values. That is fast but may go round in
    circles, so when it stops making progress the loop turns to Hoffman and Karp's rule, which
    always ends: the leader switches only once the follower has responded as well as it can.
    """
    backups = Backups(problem)
    values, choice, _ = backups.first() if start is None else start
    leads = None if bold else leader_states(problem)
    margin = 0.0
    best_residual, fewest, idle = math.inf, math.inf, 0
    visited: dict[int, float] = {}
    while True:
        backup = backups(values, choice, leads, margin)
        goal = backup.goal(target)
        if leads is not None and backup.unsettled <= goal < backup.residual and step != "backup":
            backup = backups(values, choice, None, margin)
        monitor.record(step, problem.size, backup.switches, backup.residual)
        improved = keep_playable(problem, backup.choice, choice)
        estimate = backup._replace(choice=improved).estimate(problem)
        monitor.keep(problem, estimate)
        circling = backup.residual > visited.get(backup.signature, math.inf) / 2
        if backup.residual <= goal or (circling and leads is not None):
            return estimate
        monitor.check()
        visited[backup.signature] = backup.residual
        values, choice, margin = backup.values, improved, goal / 8
        if leads is None:
            progress = backup.residual < best_residual or backup.switches < fewest
            best_residual, fewest = (
                min(best_residual, backup.residual),
                min(fewest, backup.switches),
            )
            idle = 0 if progress else idle + 1
            if circling or idle > PATIENCE:
                leads, visited = leader_states(problem), {}
        share = min(backup.switches / problem.size, FORCING) if leads is None else 0.0
        if relax and leads is None and backup.switches:
            choice = _relax(problem, values, choice, margin)
        values, choice, step = respond(choice, values, max(goal / 4, share * backup.residual))


def _relax(problem: Problem, values: Floats, choice: Ints, margin: float) -> Ints:
    """Pass values along the states' order and back, so that news travels far in one round."""
    forwards, improved = np.arange(problem.size, dtype=np.int32), choice.copy()
    for order in (forwards, forwards[::-1].copy()) * RELAX:
        bellman.settle_in_order(
            order, *problem.arrays, problem.is_max, problem.discount, problem.leak, margin,
            values, improved,
        )  # fmt: skip
    return keep_playable(problem, improved, choice)
