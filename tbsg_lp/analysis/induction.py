"""Backward induction in big integers, with some states held at some steps."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tbsg_lp.arrays import Ints
from tbsg_lp.core.game import Game
from tbsg_lp.core.objectives import FiniteHorizon
from tbsg_lp.core.solution import Solution
from tbsg_lp.core.views import StateMap, Strategy
from tbsg_lp.errors import SolverError
from tbsg_lp.solving.precision import rounded

_BITS = 160
_EXACT_WORK = 10**10  # Transitions, times steps, times the bits of a value.


class Induction(NamedTuple):
    """The values to within `error`, the actions of each step, and the values one step later."""

    values: list[Fraction]
    error: Fraction
    schedule: Ints
    later: list[Fraction]


def induct(game: Game, held: Ints | None, first_step: int, exact: bool) -> Induction:
    """Compute in whole multiples of a unit, which if `exact` is so small that nothing rounds."""
    arena, horizon = game.arena, game.objective
    assert isinstance(horizon, FiniteHorizon)
    steps, (weights, totals, rewards) = horizon.steps - first_step, arena.exact
    final = [horizon.final.get(state, Fraction()) for state in arena.states]
    numerator, denominator = horizon.discount.as_integer_ratio()
    amounts = {*rewards, *final}
    if exact:
        growth = math.lcm(*set(totals)) * denominator
        if len(weights) * steps**2 * math.log2(growth) > _EXACT_WORK:
            raise SolverError("the horizon is too long for exact values")
        units = math.lcm(*{amount.denominator for amount in amounts}) * growth**steps
    else:
        units = math.ceil(1 / min(filter(None, map(abs, amounts)), default=Fraction(1))) << _BITS

    def whole(numbers: Sequence[Fraction]) -> np.ndarray:
        return np.array([n.numerator * units // n.denominator for n in numbers], object)

    values, reward = whole(final), whole(rewards)
    weight, total = numerator * np.array(weights, object), denominator * np.array(totals, object)
    moving, sign = ~arena.is_terminal, np.where(arena.is_max, 1, -1)[arena.state_of]
    first, lengths = arena.state_ptr[:-1][moving], np.diff(arena.state_ptr)[moving]
    schedule, later = np.full((steps, len(final)), -1, np.int32), values
    for step in reversed(range(steps)):
        later, choice = values, schedule[step]
        q = reward + np.add.reduceat(weight * later[arena.indices], arena.indptr[:-1]) // total
        worth = sign * q
        best = np.flatnonzero(worth == np.repeat(np.maximum.reduceat(worth, first), lengths))
        choice[arena.state_of[best]] = best
        if held is not None:
            np.copyto(choice, held[first_step + step], where=held[first_step + step] >= 0)
        values = later * numerator // denominator
        values[moving] = q[choice[moving]]
    now, after = ([Fraction(value, units) for value in row.tolist()] for row in (values, later))
    return Induction(now, Fraction(0 if exact else 2 * steps + 1, units), schedule, after)


def solve_exactly(game: Game, held: Ints) -> Solution:
    """Return the solution with these actions held, where rounding would hide the values."""
    arena, (fractions, _, schedule, later) = game.arena, induct(game, held, 0, exact=True)
    values, error = rounded(fractions)
    strategy = Strategy(arena, schedule[0], schedule)
    return Solution(
        game, StateMap(arena, values), strategy, error, "backward induction",
        next_value=rounded(later)[0],
    )  # fmt: skip
