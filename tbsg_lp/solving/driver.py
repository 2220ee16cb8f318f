"""The entry point: check the arguments, lower the game, solve it, and name the answer."""

import math
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tbsg_lp.arrays import Floats, Ints
from tbsg_lp.core.game import Game
from tbsg_lp.core.objectives import FiniteHorizon
from tbsg_lp.core.solution import Solution
from tbsg_lp.core.text import listing
from tbsg_lp.core.views import StateMap, Strategy, choice_of
from tbsg_lp.errors import ModelError, TimeLimitError
from tbsg_lp.progress import ProgressOption, Reporter
from tbsg_lp.solving import methods
from tbsg_lp.solving.attractors import keep_playable
from tbsg_lp.solving.backups import Backups
from tbsg_lp.solving.horizon import solve_horizon
from tbsg_lp.solving.lowering import Lowered, lower
from tbsg_lp.solving.monitor import Monitor
from tbsg_lp.solving.precision import solve_problem, target_for
from tbsg_lp.solving.problem import Estimate
from tbsg_lp.solving.subgames import maximisers_mdp

METHODS = ("auto", "lp", "strategy_iteration", "value_iteration")
MIN_TOLERANCE = 1e-15

Start = Solution | Mapping[Any, Any] | ArrayLike


def solve(
    game: Game,
    method: str = "auto",
    *,
    tol: float = 1e-9,
    start: Start | None = None,
    time_limit: float | None = None,
    progress: ProgressOption = False,
    cold: bool = False,
) -> Solution:
    """Return the values and both players' strategies, with `error_bound <= tol * max|value|`.

    `method` is "auto", "lp", "strategy_iteration" or "value_iteration". `start` warms it up with
    an earlier solution, a strategy, or an array of values. "lp" starts from the basis of a good
    strategy unless it is told to start `cold`. `progress` is True for a bar, or a function.

    Raises TimeLimitError, which carries the bounds so far, after `time_limit` seconds, and
    MethodError if the method could not finish where another can.

    >>> rows = [("a", "stay", "a", 1, 1), ("a", "quit", "end", 1, 5)]
    >>> game = Game.from_transitions(rows, {"a": "max", "end": "terminal"}, discount=0.9)
    >>> solution = solve(game, method="lp")
    >>> round(solution.value["a"], 6), solution.strategy["a"]
    (10.0, 'stay')
    """
    return solve_holding(
        game,
        None,
        method,
        tol=tol,
        start=start,
        time_limit=time_limit,
        progress=progress,
        cold=cold,
    )


def solve_holding(
    game: Game,
    held: Ints | None,
    method: str = "auto",
    *,
    tol: float = 1e-9,
    start: Start | None = None,
    time_limit: float | None = None,
    progress: ProgressOption = False,
    cold: bool = False,
) -> Solution:
    """Do as `solve`. Under a finite horizon, step t keeps the actions `held[t]` that are not -1."""
    _check_arguments(game, method, tol, time_limit, cold)
    tol = float(tol)
    with Reporter(progress, "solving", "rounds") if progress else nullcontext() as reporter:
        monitor, lowered = Monitor(time_limit, reporter), None
        try:
            if isinstance(game.objective, FiniteHorizon):
                return solve_horizon(game, tol, monitor, held)
            lowered = lower(game)
            warm = None if start is None else _warm_start(lowered, start, monitor)
            estimate = solve_problem(lowered.problem, tol, warm, _method(method, cold), monitor)
        except TimeLimitError as error:
            _attach_bounds(error, game, lowered, monitor)
            raise
    return Solution(
        game,
        StateMap(game.arena, lowered.game_values(estimate.values)),
        Strategy(game.arena, lowered.game_choice(estimate.choice)),
        estimate.error,
        method,
        tuple(monitor.history),
    )


def _check_arguments(game: Game, method: str, tol: float, limit: float | None, cold: bool) -> None:
    if not isinstance(game, Game):
        raise ModelError(f"solve needs a Game, not a {type(game).__name__}; see Game.from_networkx")
    if method not in METHODS:
        raise ModelError(f"there is no method {method!r}; choose from {listing(METHODS)}")
    if not isinstance(tol, (float, Real)) or not MIN_TOLERANCE <= tol < 1:
        raise ModelError(
            f"tol is {tol!r}, but must be at least {MIN_TOLERANCE:g} and below 1; "
            "for exact values, use certify"
        )
    if limit is not None and not (isinstance(limit, Real) and limit >= 0):
        raise ModelError(f"time_limit is {limit!r}; give a number of seconds, or None")
    if cold and method != "lp":
        raise ModelError("cold applies only to method='lp'")


def _method(name: str, cold: bool) -> methods.Method:
    if name == "lp":
        from tbsg_lp.solving.lp import by_linear_programs

        return partial(by_linear_programs, cold=cold)
    method: methods.Method = getattr(methods, name)
    return method


def _warm_start(lowered: Lowered, start: Start, monitor: Monitor) -> Estimate:
    """Complete a solution, a strategy or some values to an estimate that can be played."""
    arena, problem = lowered.arena, lowered.problem
    values, default, _ = methods.first_estimate(problem)

    def playable(strategy: Mapping[Any, Any]) -> Ints:
        return keep_playable(problem, lowered.problem_choice(choice_of(arena, strategy)), default)

    if isinstance(start, Solution):
        if start.game.states is not arena.states and tuple(start.game.states) != tuple(
            arena.states
        ):
            raise ModelError("the start is a solution of a game with other states")
        return Estimate(_start_values(start.value, problem.size), playable(start.strategy))
    choice = default
    with suppress(ArithmeticError), np.errstate(all="ignore"):
        if isinstance(start, Mapping) and not isinstance(start, StateMap):
            choice = playable(start)
            only = problem.actions_against(choice, np.ones(problem.size, bool))
            chain, first, _ = maximisers_mdp(problem, only, None, choice)
            values = methods.auto(chain, first, target_for(problem, 1e-9), monitor).values
        else:
            values = _start_values(start, problem.size)
            choice = keep_playable(problem, Backups(problem)(values, default).choice, default)
    return Estimate(values, choice)


def _start_values(given: Any, size: int) -> Floats:
    try:
        values = np.array(
            given.to_numpy() if isinstance(given, StateMap) else given, np.float64
        ).reshape(size)
    except (TypeError, ValueError):
        raise ModelError(f"start must be a Solution, a strategy, or {size} values") from None
    return np.where(np.isfinite(values), values, 0.0)


def _attach_bounds(
    error: TimeLimitError, game: Game, lowered: Lowered | None, monitor: Monitor
) -> None:
    """Give the error the bounds and strategies that are proven so far."""
    arena, size = game.arena, len(game.states)
    low, high, choice = np.full(size, -math.inf), np.full(size, math.inf), np.full(size, -1)
    error.error_bound = math.inf
    if lowered is not None:
        problem = lowered.problem
        latest = monitor.latest.get(problem) or methods.first_estimate(problem)
        if problem.ending is None:
            with suppress(ArithmeticError), np.errstate(all="ignore"):
                latest = Backups(problem)(*latest[:2]).estimate(problem)
                error.error_bound = latest.error
                # Early on, the extreme rewards say more.
                extremes = problem.reward.min(initial=0.0), problem.reward.max(initial=0.0)
                least, most = np.array(extremes) / problem.leak * (1 + 2 * problem.rounding)
                low = np.fmax(np.nextafter(latest.values - latest.error, -math.inf), least)
                high = np.fmin(np.nextafter(latest.values + latest.error, math.inf), most)
        low, high = lowered.game_values(low), lowered.game_values(high)
        choice = lowered.game_choice(latest.choice)
    error.lower, error.upper = StateMap(arena, low), StateMap(arena, high)
    error.strategy = Strategy(arena, choice)
