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
from tbsg_lp.solving.exact import exact_solution, exact_sum
from tbsg_lp.solving.lowering import lower
from tbsg_lp.solving.precision import enclose, solve_problem

_SMALL = 40  # Up to this many states, exact values cost no more than close ones.
_TOLERANCES = (1e-26, 1e-20)  # Slow play leaves two doubles fewer digits.
_HORIZON_BITS = 160
_EXACT_HORIZON_WORK = 10**10  # Transitions, times steps, times the bits of a value.


class Precise(NamedTuple):
    """Each state's value to within `error`, with 0 in place of an infinite one."""

    values: Sequence[Fraction]
    error: Fraction
    choice: Ints | None = None
    """Without a horizon, actions that attain the values."""


def close_values(holding: Holding, step: int = 0) -> Precise:
    """Return the values from `step` on: exact in a small game, else to 20 digits or more."""
    horizon = holding.game.objective
    if isinstance(horizon, FiniteHorizon):
        return _backward_induction(holding, horizon, step, exact=False)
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
    horizon = holding.game.objective
    if isinstance(horizon, FiniteHorizon):
        return _backward_induction(holding, horizon, step, exact=True)
    lowered = lower(holding.game)
    values, choice = exact_solution(lowered.problem, solve_problem(lowered.problem, 1e-9).choice)
    return Precise(values, Fraction(), lowered.game_choice(choice))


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


def _backward_induction(
    holding: Holding, horizon: FiniteHorizon, step: int, exact: bool
) -> Precise:
    """Compute in whole multiples of a unit, which if `exact` is so small that nothing rounds."""
    arena, steps = holding.game.arena, horizon.steps - step
    weights, totals, rewards = arena.exact
    final = [horizon.final.get(state, Fraction()) for state in arena.states]
    numerator, denominator = horizon.discount.as_integer_ratio()
    amounts = {*rewards, *final}
    if exact:
        growth = math.lcm(*set(totals)) * denominator
        if len(weights) * steps**2 * math.log2(growth) > _EXACT_HORIZON_WORK:
            raise SolverError("the horizon is too long for exact values")
        units = math.lcm(*{amount.denominator for amount in amounts}) * growth**steps
    else:
        least = min(filter(None, map(abs, amounts)), default=1)
        units = math.ceil(1 / least) << _HORIZON_BITS

    def whole(numbers: Sequence[Fraction]) -> np.ndarray:
        return np.array([n.numerator * units // n.denominator for n in numbers], object)

    values, reward = whole(final), whole(rewards)
    weight, total = numerator * np.array(weights, object), denominator * np.array(totals, object)
    moving = np.flatnonzero(~arena.is_terminal)
    first, sign = arena.state_ptr[moving], np.where(arena.is_max, 1, -1)
    for now in reversed(range(step, horizon.steps)):
        q = reward + np.add.reduceat(weight * values[arena.indices], arena.indptr[:-1]) // total
        values = values * numerator // denominator
        values[moving] = np.maximum.reduceat(q * sign[arena.state_of], first) * sign[moving]
        if holding.schedule is not None:
            held = holding.schedule[now]
            values[held >= 0] = q[held[held >= 0]]
    error = Fraction(0 if exact else 2 * steps + 1, units)
    return Precise([Fraction(value, units) for value in values.tolist()], error)
