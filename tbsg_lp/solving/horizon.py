"""Backward induction over a finite horizon."""

import math
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tbsg_lp.arrays import EPSILON, Bools, Floats, Ints, frozen
from tbsg_lp.core.game import Game
from tbsg_lp.core.objectives import MAX_SCHEDULE, FiniteHorizon
from tbsg_lp.core.solution import Solution
from tbsg_lp.core.views import StateMap, Strategy
from tbsg_lp.errors import ModelError
from tbsg_lp.kernels.bellman import UNDERFLOW
from tbsg_lp.solving.backups import Backups, best_rewards
from tbsg_lp.solving.lowering import lower_discounted
from tbsg_lp.solving.monitor import Monitor
from tbsg_lp.solving.precision import rounded
from tbsg_lp.solving.proof import advantages

_HISTORY_ROUNDS = 100
_HISTORY_GAP = 1000


class _Step(NamedTuple):
    """Values as `coarse + fine`, their actions, and a bound on their error: one, or one each."""

    coarse: Floats
    fine: Floats
    choice: Ints
    error: float | Floats


class _Induction:
    """Works back from the last step, filling the schedule."""

    def __init__(
        self, game: Game, horizon: FiniteHorizon, held: Ints | None, monitor: Monitor
    ) -> None:
        self._horizon, self._held, self._monitor = horizon, held, monitor
        self._lowered = lower_discounted(game.arena, horizon.discount)
        self._problem, self._backups = self._lowered.problem, Backups(self._lowered.problem)
        self._final = np.zeros(len(game.states))
        for state, reward in horizon.final.items():
            self._final[game.arena.state_index(state)] = reward
        self._waiting = np.flatnonzero(game.arena.is_terminal & (self._final != 0))
        self.schedule: Ints = np.empty((horizon.steps, len(game.states)), np.int32)

    def run(self, precise: bool) -> tuple[Floats, Floats | None, float]:
        """Return the values, those one step later, and the error bound."""
        problem, steps, discount = self._problem, self._horizon.steps, self._problem.discount
        waiting, due = self._waiting, self._final[self._waiting]
        error = math.ulp(np.abs(self._final).max()) if self._final.any() else 0.0
        error *= max(discount**steps, UNDERFLOW)
        first = problem.state_ptr[:-1].copy()
        now = later = _Step(self._final, np.zeros(problem.size), first, 0.0)
        for step in reversed(range(steps)):
            later, held = now, None
            if self._held is not None:
                held, wanted = self._held[step] >= 0, self._lowered.problem_choice(self._held[step])
                now = now._replace(choice=np.where(held, wanted, now.choice))
            now = self._precise(now, held) if precise else self._plain(now, held)
            if len(waiting):
                now.coarse[waiting], now.fine[waiting] = discount ** (steps - step) * due, 0
            self.schedule[step] = self._lowered.game_choice(now.choice)
            self._monitor.check()
            if step % min(1 + steps // _HISTORY_ROUNDS, _HISTORY_GAP) == 0:
                switches = int(np.count_nonzero(now.choice != later.choice))
                change = float(np.abs(now.coarse - later.coarse).max())
                self._monitor.record("backward induction", problem.size, switches, change)
                if held is None and change == 0 and np.array_equal(now.fine, later.fine):
                    # Every earlier step is the same, and adds no more to the error than this one.
                    self.schedule[:step] = self.schedule[step]
                    growth = max(np.max(now.error - later.error), EPSILON * np.max(now.error))
                    error += growth * min(step, 1 / max(problem.leak, EPSILON))
                    break
        error += float(np.max(now.error))
        # The power of the discount on a waiting final reward is rounded anew for each step.
        powers = steps if problem.leak else 0
        error += (powers + 2) * EPSILON * discount**steps * float(np.abs(due).max(initial=0.0))
        if self._final.any():
            error += UNDERFLOW * max(1.0, float(np.abs(due).max(initial=0.0)))
        # A strategy loses what rounding hides twice over: in its own worth and in its rival's.
        error = (
            2
            * (error + EPSILON * float(np.abs(now.coarse).max()))
            * (1 + 2 * problem.rounding * steps)
        )
        return now.coarse, later.coarse if steps else None, error

    def _plain(self, later: _Step, held: Bools | None) -> _Step:
        backup = self._backups(later.coarse, later.choice, held)
        error = 2 * backup.gap.noise + self._problem.discount * later.error
        return _Step(backup.values, later.fine, backup.choice, error)

    def _precise(self, later: _Step, held: Bools | None) -> _Step:
        """Add the best advantage to values of two doubles, and follow each state's own error."""
        problem, state_of = self._problem, self._problem.state_of
        advantage, slack = advantages(problem, later.coarse, later.fine)
        if held is not None:
            hopeless = np.where(problem.is_max, -np.inf, np.inf)[state_of]
            advantage = np.where(problem.actions_against(later.choice, held), advantage, hopeless)
        change, choice, _ = best_rewards(problem.with_reward(advantage))
        # An action's error counts only as far as it could make up for lying behind the best.
        doubt = slack + problem.discount * (
            self._matrix @ np.broadcast_to(later.error, problem.size)
        )
        behind = np.abs(advantage - change[state_of]) * (1 - 2 * EPSILON)
        error = np.maximum.reduceat(doubt - behind, problem.state_ptr[:-1])
        change += later.fine
        coarse = later.coarse + change
        error = np.where(problem.graph.stops[choice], 0.0, error + 2 * EPSILON * np.abs(change))
        return _Step(coarse, (later.coarse - coarse) + change, choice, error)

    @cached_property
    def _matrix(self) -> Any:
        return self._problem.matrix()


def solve_horizon(
    game: Game,
    tol: float = 1e-9,
    monitor: Monitor | None = None,
    held: Ints | None = None,
    precise: bool = False,
) -> Solution:
    """Solve a game with a finite horizon. Step t keeps the actions `held[t]` that are not -1.

    It works in doubles unless told to be `precise`, then in pairs of them, and then exactly.
    """
    arena, horizon, monitor = game.arena, game.objective, monitor or Monitor()
    assert isinstance(horizon, FiniteHorizon)
    if horizon.steps * len(game.states) > MAX_SCHEDULE:
        raise ModelError(
            f"{horizon.steps:,} steps of {len(game.states):,} states are over the limit of "
            f"{MAX_SCHEDULE:,} decisions; shorten the horizon, or use a discount"
        )
    induction = _Induction(game, horizon, held, monitor)
    schedule = induction.schedule
    for in_pairs in (True,) if precise else (False, True):
        with suppress(OverflowError), np.errstate(all="ignore"):
            values, later, error = induction.run(in_pairs)
            if error <= tol * np.abs(values).max() < math.inf:
                break
    else:
        from tbsg_lp.solving.exact import exact_horizon

        fractions, schedule, next_fractions = exact_horizon(game, monitor.check, held=held)
        values, error = rounded(fractions)
        later = rounded(next_fractions)[0] if next_fractions else None
    first = schedule[0] if horizon.steps else np.full(len(game.states), -1, np.int32)
    return Solution(
        game, StateMap(arena, values), Strategy(arena, first, frozen(schedule)), error,
        "backward induction", tuple(monitor.history), later,
    )  # fmt: skip
