"""Backward induction over a finite horizon."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tbsg_lp.arrays import EPSILON, Floats, Ints, frozen
from tbsg_lp.core.game import Game
from tbsg_lp.core.objectives import FiniteHorizon
from tbsg_lp.core.solution import Solution
from tbsg_lp.core.views import StateMap, Strategy
from tbsg_lp.errors import ModelError, SolverError
from tbsg_lp.solving.backups import Backups, best_rewards
from tbsg_lp.solving.lowering import Lowered, lower_discounted
from tbsg_lp.solving.monitor import Monitor
from tbsg_lp.solving.precision import rounded
from tbsg_lp.solving.problem import Problem
from tbsg_lp.solving.proof import advantages

MAX_SCHEDULE = 2**30
"""The most actions that the strategies of all steps together may hold: 4 GiB."""
_HISTORY_ROUNDS = 100


class _Step(NamedTuple):
    """The values as `coarse + fine`, the actions, and how far rounding may have moved them."""

    coarse: Floats
    fine: Floats
    choice: Ints
    error: float


class _Induction:
    def __init__(self, game: Game, held: Ints | None, monitor: Monitor) -> None:
        assert isinstance(game.objective, FiniteHorizon)
        self.horizon, self.held, self.monitor = game.objective, held, monitor
        self.lowered: Lowered = lower_discounted(game.arena, self.horizon.discount)
        self.problem: Problem = self.lowered.problem
        self.waiting = np.flatnonzero(game.arena.is_terminal)
        self.final = np.zeros(len(game.states))
        for state, reward in self.horizon.final.items():
            self.final[game.arena.state_index(state)] = reward
        self.schedule = np.empty((self.horizon.steps, len(game.states)), np.int32)
        self._backups = Backups(self.problem)

    def run(self, precise: bool) -> tuple[Floats, Floats | None, float]:
        """Fill the schedule. Return the values, those one step later, and the error bound."""
        problem, steps = self.problem, self.horizon.steps
        first_error = (
            math.ulp(np.abs(self.final).max()) if any(self.horizon.final.values()) else 0.0
        )
        now = _Step(self.final, np.zeros(problem.size), problem.state_ptr[:-1].copy(), first_error)
        later = None
        for step in reversed(range(steps)):
            later, choice, held = now, now.choice, None
            if self.held is not None:
                held = self.held[step] >= 0
                choice = np.where(held, self.lowered.problem_choice(self.held[step]), choice)
            now = (self._precise if precise else self._plain)(later._replace(choice=choice), held)
            remaining = float(self.horizon.discount) ** (steps - step)
            now.coarse[self.waiting], now.fine[self.waiting] = (
                remaining * self.final[self.waiting],
                0,
            )
            now = now._replace(error=now.error + problem.discount * later.error)
            self.schedule[step] = self.lowered.game_choice(now.choice)
            if step % (1 + steps // _HISTORY_ROUNDS) == 0:
                switches = int(np.count_nonzero(now.choice != later.choice))
                self.monitor.record("backward induction", problem.size, switches, now.error)
            self.monitor.check()
        # A strategy loses what rounding hides twice over: in its own worth and in its rival's.
        error = 2 * now.error + 2 * EPSILON * float(np.abs(now.coarse).max())
        error += self._waiting_error()
        return (
            now.coarse,
            None if later is None else later.coarse,
            error * (1 + 4 * EPSILON * steps),
        )

    def _waiting_error(self) -> float:
        """Bound the error of a terminal state's discounted final reward, at any step."""
        largest, discount = np.abs(self.final[self.waiting]).max(initial=0.0), self.problem.discount
        steps = self.horizon.steps
        return 2 * (steps * (self.horizon.discount != 1) + 2) * EPSILON * largest * discount**steps

    def _plain(self, later: _Step, held: np.ndarray | None) -> _Step:
        backup = self._backups(later.coarse, later.choice, held)
        return _Step(backup.values, later.fine, backup.choice, 2 * backup.noise)

    def _precise(self, later: _Step, held: np.ndarray | None) -> _Step:
        """Add the best advantage to values of two doubles, whose rounding then does not pile up."""
        problem = self.problem
        advantage, slack = advantages(problem, later.coarse, later.fine)
        if held is not None:
            hopeless = np.where(problem.is_max, -np.inf, np.inf)[problem.state_of]
            advantage = np.where(problem.actions_against(later.choice, held), advantage, hopeless)
        change, choice, _ = best_rewards(problem.with_reward(advantage))
        close = (
            np.abs(advantage - change[problem.state_of]) <= slack + slack[choice][problem.state_of]
        )
        change += later.fine
        coarse = later.coarse + change
        rounding = 2 * EPSILON * float(np.abs(change).max())
        error = float(slack.max(where=close & ~problem.graph.stops, initial=0.0)) + rounding
        return _Step(coarse, (later.coarse - coarse) + change, choice, error)


def solve_horizon(
    game: Game, tol: float = 1e-9, monitor: Monitor | None = None, held: Ints | None = None
) -> Solution:
    """Solve a game with a finite horizon. Step t keeps the actions `held[t]` that are not -1."""
    assert isinstance(game.objective, FiniteHorizon)
    arena, monitor = game.arena, monitor or Monitor()
    if game.objective.steps * len(game.states) > MAX_SCHEDULE:
        raise ModelError(
            f"{game.objective.steps:,} steps of {len(game.states):,} states are over the limit of "
            f"{MAX_SCHEDULE:,} decisions; shorten the horizon, or use a discount"
        )
    induction = _Induction(game, held, monitor)
    schedule = induction.schedule
    for precise in (False, True):
        with suppress(OverflowError), np.errstate(all="ignore"):
            values, later, error = induction.run(precise)
            if error <= tol * np.abs(values).max() < math.inf:
                break
    else:
        if held is not None:
            raise SolverError(f"rounding hides these values at tol={tol:g}; try a larger one")
        from tbsg_lp.solving.exact import exact_horizon

        fractions, schedule, next_fractions = exact_horizon(game, monitor.check)
        values, error = rounded(fractions)
        later = rounded(next_fractions)[0] if len(schedule) else None
    first = schedule[0] if len(schedule) else np.full(len(game.states), -1, np.int32)
    return Solution(
        game, StateMap(arena, values), Strategy(arena, first, frozen(schedule)), error,
        "backward induction", tuple(monitor.history), schedule, later,
    )  # fmt: skip
