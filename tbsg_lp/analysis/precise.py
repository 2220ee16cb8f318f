"""Values beyond double precision, for questions about small differences between them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

from tbsg_lp.analysis.holding import Holding
from tbsg_lp.analysis.induction import induct
from tbsg_lp.arrays import Ints
from tbsg_lp.core.game import Game
from tbsg_lp.core.objectives import Discounted, FiniteHorizon, Reachability, Safety
from tbsg_lp.errors import SolverError
from tbsg_lp.solving.exact import exact_solution, exact_sum
from tbsg_lp.solving.lowering import lower
from tbsg_lp.solving.precision import enclose, solve_problem

_SMALL = 40  # Up to this many states, exact values cost no more than close ones.
_TOLERANCES = (1e-26, 1e-20)  # Slow play leaves two doubles fewer digits.


class Precise(NamedTuple):
    """Each state's value to within `error`, with 0 in place of an infinite one."""

    values: Sequence[Fraction]
    error: Fraction
    choice: Ints | None = None
    """Without a horizon, actions that attain the values."""


def close_values(holding: Holding, step: int = 0) -> Precise:
    """Return the values from `step` on: exact in a small game, else to 20 digits or more."""
    if isinstance(holding.game.objective, FiniteHorizon):
        return Precise(*induct(holding.game, holding.schedule, step, exact=False)[:2])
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
        return Precise(*induct(holding.game, holding.schedule, step, exact=True)[:2])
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
