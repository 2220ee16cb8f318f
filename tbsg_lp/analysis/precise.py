"""Values beyond double precision, for questions about small differences between them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tbsg_lp.analysis.holding import Holding
from tbsg_lp.arrays import Ints
from tbsg_lp.core.game import Game
from tbsg_lp.core.objectives import Discounted, FiniteHorizon, Reachability, Safety
from tbsg_lp.errors import SolverError
from tbsg_lp.solving.exact import exact_horizon, exact_solution, exact_sum
from tbsg_lp.solving.lowering import lower
from tbsg_lp.solving.precision import enclose, solve_problem

_SMALL = 40  # Up to this many states, exact values cost no more than close ones.
_TOLERANCES = (1e-26, 1e-20)  # Slow play leaves two doubles fewer digits.
_BITS = 160  # Below a finite horizon's smallest reward.


class Precise(NamedTuple):
    """Each state's value to within `error`, with 0 in place of an infinite one."""

    values: Sequence[Fraction]
    error: Fraction
    choice: Ints | None = None
    """Without a horizon, actions that attain the values."""


def close_values(holding: Holding, step: int = 0) -> Precise:
    """Return the values from `step` on: exact in a small game, else to 20 digits or more."""
    if isinstance(holding.game.objective, FiniteHorizon):
        return _close_horizon(*_rest(holding, step))
    lowered = lower(holding.game)
    for tol in _TOLERANCES if lowered.problem.size > _SMALL else ():
        with suppress(SolverError):
            enclosure = enclose(lowered.problem, tol)
            whole, shift = exact_sum(enclosure.lower)
            values = [Fraction(value, 1 << shift) for value in whole.tolist()]
            width = Fraction(enclosure.width())
            return Precise(values, width, lowered.game_choice(enclosure.choice))
    return exact_values(holding, step)


def exact_values(holding: Holding, step: int = 0) -> Precise:
    """Return the exact values from `step` on, or raise a SolverError if that would take long."""
    if isinstance(holding.game.objective, FiniteHorizon):
        game, held = _rest(holding, step)
        return Precise(exact_horizon(game, held=held)[0], Fraction())
    lowered = lower(holding.game)
    values, choice = exact_solution(lowered.problem, solve_problem(lowered.problem, 1e-9).choice)
    return Precise(values, Fraction(), lowered.game_choice(choice))


def after(game: Game, step: int) -> Game:
    """Return what is left of a finite horizon at this step."""
    horizon = game.objective
    assert isinstance(horizon, FiniteHorizon)
    return game.with_objective(FiniteHorizon(horizon.steps - step, horizon.discount, horizon.final))


def _rest(holding: Holding, step: int) -> tuple[Game, Ints | None]:
    return after(holding.game, step), None if holding.schedule is None else holding.schedule[step:]


def _close_horizon(game: Game, held: Ints | None) -> Precise:
    """Work backwards in whole multiples of a tiny unit. Exact values would grow with each step."""
    arena, horizon = game.arena, game.objective
    assert isinstance(horizon, FiniteHorizon)
    weights, totals, rewards = arena.exact
    final = [horizon.final.get(state, Fraction()) for state in arena.states]
    least = min(filter(None, map(abs, {*rewards, *final})), default=Fraction(1))
    units, (top, bottom) = math.ceil(1 / least) << _BITS, horizon.discount.as_integer_ratio()
    values, reward = (
        np.array([n.numerator * units // n.denominator for n in numbers], object)
        for numbers in (final, rewards)
    )
    weight, total = top * np.array(weights, object), bottom * np.array(totals, object)
    moving, sign = ~arena.is_terminal, np.where(arena.is_max, 1, -1)
    signs, first = sign[arena.state_of], arena.state_ptr[:-1][moving]
    for step in reversed(range(horizon.steps)):
        q = reward + np.add.reduceat(weight * values[arena.indices], arena.indptr[:-1]) // total
        values[~moving] = values[~moving] * top // bottom
        values[moving] = sign[moving] * np.maximum.reduceat(signs * q, first)
        if held is not None:
            values[held[step] >= 0] = q[held[step][held[step] >= 0]]
    error = Fraction(2 * horizon.steps + 1, units)
    return Precise([Fraction(value, units) for value in values.tolist()], error)


def exact_q(game: Game, values: Sequence[Fraction], actions: Ints) -> list[Fraction]:
    """Return, without rounding, what these actions are worth if `values` follow them."""
    arena, objective = game.arena, game.objective
    weights, totals, rewards = arena.exact
    discount = objective.discount if isinstance(objective, Discounted | FiniteHorizon) else 1
    pays = not isinstance(objective, Reachability | Safety)
    indptr, successors = arena.indptr.tolist(), arena.indices.tolist()

    def worth(action: int) -> Fraction:
        outcomes = range(indptr[action], indptr[action + 1])
        unit = math.lcm(*[values[successors[k]].denominator for k in outcomes])
        later = sum(
            weights[k] * value.numerator * (unit // value.denominator)
            for k in outcomes
            if (value := values[successors[k]])
        )
        return pays * rewards[action] + discount * Fraction(later, unit * totals[action])

    return list(map(worth, actions.tolist()))
