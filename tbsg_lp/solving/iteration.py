"""Strategy iteration: the one loop behind every method but value iteration."""

import math
from enum import IntEnum
from itertools import count

import numpy as np

from tbsg_lp.arrays import Bools, Floats, Ints
from tbsg_lp.kernels import passes
from tbsg_lp.kernels.bounds import rough_share
from tbsg_lp.solving.attractors import keep_playable
from tbsg_lp.solving.backups import Backup, Backups, Target
from tbsg_lp.solving.evaluation import Evaluation, TooSlow
from tbsg_lp.solving.monitor import Monitor
from tbsg_lp.solving.problem import Estimate, Problem

_PATIENCE = 20
_DEAR = 12  # An evaluation that costs this many backups is worth preparing well.
_CHEAP = 10  # Passes.
_RELAX_EVERY = 6


class Caution(IntEnum):
    """How long the leader waits for the follower between its own switches.

    Switching together is fastest, but can go round in circles. Hoffman and Karp's rule, to wait
    for a best response, always ends.
    """

    NONE = 0
    ONE_ROUND = 1
    TWO_ROUNDS = 2
    HOFFMAN_KARP = 3
    FULL = 4
    """Hoffman and Karp's rule, with no rough evaluations on the way."""


class _Watch:
    """Notices when rounds stop making progress."""

    def __init__(self) -> None:
        self._visited: dict[int, float] = {}
        self._residual = self._switches = math.inf
        self._idle = 0

    def circling(self, backup: Backup) -> bool:
        """Tell whether these strategies were seen before, with values hardly worse."""
        earlier = self._visited.get(backup.gap.signature, math.inf)
        self._visited[backup.gap.signature] = backup.gap.unsettled
        return backup.gap.unsettled >= earlier / 2

    def drifting(self, backup: Backup) -> bool:
        """Tell whether neither the residual nor the switches have reached a new low for long."""
        improved = backup.gap.residual < self._residual or backup.gap.switches < self._switches
        self._residual = min(self._residual, backup.gap.residual)
        self._switches = min(self._switches, backup.gap.switches)
        self._idle = 0 if improved else self._idle + 1
        return self._idle > _PATIENCE


def leader_states(problem: Problem) -> Bools:
    """Return the states of the player who waits for the other's best response before switching."""
    if problem.ending is not None:
        return problem.is_max if problem.ending.leader_is_max else ~problem.is_max
    return problem.is_max & ~problem.is_max.all()


def iterate(
    problem: Problem, start: Estimate, target: Target, monitor: Monitor, respond: Evaluation,
    caution: Caution, *, ordered: bool = False, step: str = "backup",
) -> Estimate:  # fmt: skip
    """Improve and evaluate strategies until the residual meets the target, or rounding stops it.

    The caution rises whenever progress stalls. `ordered` says that neighbours have near numbers.
    """
    backups, watch = Backups(problem, respond.chain), _Watch()
    values, choice, _ = start
    # Without a discount, a false gain can lead into a cycle that hardly ever ends. So nothing
    # switches on values that were not evaluated, nor for less than they may be off.
    wary = problem.ending is not None
    margin, waited = math.inf if wary and step == "backup" else 0.0, 0
    roughest = math.inf
    for round_ in count():
        waiting = waited < caution or caution >= Caution.HOFFMAN_KARP
        backup = backups(values, choice, leader_states(problem) if waiting else None, margin)
        goal = backup.goal(target)
        if waiting and backup.gap.unsettled <= goal < backup.gap.residual:
            backup, waiting = backups(values, choice, None, margin), False
        waited = waited + 1 if waiting else 0
        if wary and backup.gap.switches:
            playable = keep_playable(problem, backup.choice, choice)
            if not np.array_equal(playable, backup.choice):
                backup = backups(values, playable, np.ones(problem.size, bool))
        monitor.record(step, problem.size, backup.gap.switches, backup.gap.residual)
        if backup.gap.residual <= goal:
            break
        if target.ceiling < math.inf and backup.values.max() > 100 * target.ceiling:
            raise OverflowError
        if watch.circling(backup) or (
            caution < Caution.HOFFMAN_KARP and not waiting and watch.drifting(backup)
        ):
            if caution is Caution.FULL:
                break
            caution, watch = Caution(caution + 1), _Watch()
            if respond.looks_ahead and caution is Caution.HOFFMAN_KARP:
                raise TooSlow  # The leader would wait for ever for the values to settle.
        values, choice, margin = backup.values, backup.choice, goal / 8
        monitor.latest[problem] = Estimate(values, choice)
        monitor.check()
        if ordered and caution < Caution.HOFFMAN_KARP and backup.gap.switches and not waiting:
            dear = respond.cost * problem.size > _DEAR * len(problem.reward)
            times = 2 if dear else int(round_ % _RELAX_EVERY == 0)
            choice = _relax(problem, values, choice, margin, times) if times else choice
        switches = problem.size if wary and not round_ else backup.gap.switches
        share = rough_share(switches, problem.size, respond.cost < _CHEAP) * (
            caution < Caution.FULL
        )
        # A residual allows an error 1 / leak times its size, so what is allowed must keep falling.
        roughest = min(0.8 * roughest, (share if wary else 4.0) * backup.gap.residual or math.inf)
        roughness = max(0.7 * goal, min(share * backup.gap.unsettled, roughest))
        values, choice, step = respond(choice, values, roughness)
        margin = max(margin, wary * roughness / 2)
    return backup.estimate(problem)


def _relax(problem: Problem, values: Floats, choice: Ints, margin: float, times: int) -> Ints:
    """Pass values along the states' order and back, so that news travels far in one round."""
    forwards, improved = np.arange(problem.size, dtype=np.int32), choice.copy()
    changes = np.empty(problem.size)
    for order in (forwards, forwards[::-1].copy()) * times:
        passes.settle_in_order(
            order, 0, problem.size, problem.arrays, problem.is_max, problem.discount, problem.leak,
            margin, values, improved, changes,
        )  # fmt: skip
    return keep_playable(problem, improved, choice)
