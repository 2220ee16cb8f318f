"""Strategy iteration and backward induction in exact arithmetic."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from itertools import pairwise

import numpy as np

from tbsg_lp.arrays import Floats, Ints, members
from tbsg_lp.backends import rationals
from tbsg_lp.backends.rationals import Budget, Matrix, Rational, cost, length
from tbsg_lp.backends.rationals import TooLargeError as TooLargeError
from tbsg_lp.core.arena import Arena
from tbsg_lp.core.game import Game
from tbsg_lp.core.objectives import FiniteHorizon
from tbsg_lp.errors import SolverError
from tbsg_lp.solving.graph import strong_components
from tbsg_lp.solving.problem import Problem

MAX_WORK = 200.0
"""The cap on one exact solution, in estimated seconds."""

Check = Callable[[], object]


class Equations:
    """The Bellman equations of a problem or an arena, on lists of exact numbers."""

    def __init__(self, source: Problem | Arena, discount: Fraction, budget: Budget) -> None:
        self.budget = budget
        self.state_ptr: list[int] = source.state_ptr.tolist()
        self.indptr: list[int] = source.indptr.tolist()
        self.indices: list[int] = source.indices.tolist()
        self.is_max: list[bool] = source.is_max.tolist()
        weights, totals, rewards = source.exact
        top, bottom = discount.as_integer_ratio()
        self.weights = weights if top == 1 else [top * weight for weight in weights]
        self.totals = totals if bottom == 1 else [bottom * total for total in totals]
        self.rewards: list[Rational] = list(map(cache(rationals.rational), rewards))

    def actions(self, state: int) -> range:
        """Return the positions of a state's actions."""
        return range(self.state_ptr[state], self.state_ptr[state + 1])

    def successors(self, state: int) -> list[int]:
        """Return the successors of all of a state's actions."""
        first, end = self.state_ptr[state], self.state_ptr[state + 1]
        return self.indices[self.indptr[first] : self.indptr[end]]

    def best(self, state: int, actions: Iterable[int], x: list[Rational]) -> tuple[Rational, int]:
        """Return the owner's best Q-value among these actions, and the first that has it."""
        best, chosen, terms, count = None, -1, 0, 0
        for action in actions:
            weights, values = self._terms(action, x)
            q = rationals.combination(weights, values, self.totals[action])
            if best is None or (q > best if self.is_max[state] else q < best):
                best, chosen = q, action
            terms, count = terms + len(values), count + 1
        bits = length(best)
        self.budget.spend(_pass_cost(count, terms, bits) + count * cost(bits))
        return best, chosen

    def gains(self, state: int, action: int, x: list[Rational]) -> bool:
        """Whether the action's Q-value is better for its owner than the state's value."""
        weights, values = self._terms(action, x)
        sign = 1 if self.is_max[state] else -1
        self.budget.spend(_pass_cost(1, len(values), length(x[state])))
        signed = [sign * weight for weight in (*weights, -self.totals[action])]
        return rationals.is_positive(signed, [*values, x[state]])

    def _terms(self, action: int, x: list[Rational]) -> tuple[list[int], list[Rational]]:
        """Return the weights and values whose sum is the action's Q-value times its total."""
        first, end = self.indptr[action], self.indptr[action + 1]
        values = [self.rewards[action], *map(x.__getitem__, self.indices[first:end])]
        return [self.totals[action], *self.weights[first:end]], values

    def matrix(self, play: Mapping[int, int]) -> Matrix:
        """Return the rows of `I - discount * P` for these states' actions, each times its total."""
        matrix = {}
        for state, action in play.items():
            own = range(self.indptr[action], self.indptr[action + 1])
            row = matrix[state] = {self.indices[k]: -self.weights[k] for k in own}
            row[state] = row.get(state, 0) + self.totals[action]
        return matrix

    def evaluate(self, play: Mapping[int, int], x: list[Rational]) -> None:
        """Set these states' values. Raises ZeroDivisionError if play can stay among them."""
        constants = {s: self.rewards[a] * self.totals[a] for s, a in play.items()}
        rationals.solve(self.matrix(play), constants, x, self.budget)


def _pass_cost(actions: int, transitions: int, bits: int) -> float:
    return actions * 3e-6 + transitions * (6e-7 + 5e-10 * bits)


def exact_solution(
    problem: Problem, choice: Ints, check: Check = lambda: None, work: float = MAX_WORK
) -> tuple[list[Fraction], Ints]:
    """Return the exact values and optimal actions, changing `choice` only where that gains.

    Without a discount, the leader's part of `choice` must be sound. `check` is called often, and
    may raise. Raises TooLargeError as soon as more than `work` estimated seconds seem needed.
    """
    budget = Budget(work, check)
    budget.spend(0, _pass_cost(len(problem.reward), len(problem.indices), 0))
    budget.spend(0, _largest_block_cost(problem, choice))
    equations = Equations(problem, problem.exact_discount, budget)
    chosen: list[int] = choice.tolist()
    x = [rationals.rational(0)] * problem.size
    order, borders = (array.tolist() for array in problem.graph.components)
    for first, end in pairwise(borders):
        state = order[first]
        if end - first == 1 and state not in equations.successors(state):
            others = (a for a in equations.actions(state) if a != chosen[state])
            x[state], chosen[state] = equations.best(state, [chosen[state], *others], x)
        else:
            _iterate(problem, equations, order[first:end], chosen, x)
        # Values seldom get shorter on the way back from the game's end.
        actions_left = (1 - end / len(x)) * len(problem.reward)
        budget.spend(0, actions_left * cost(length(x[state])))
    return _fractions(x), np.array(chosen, np.int32)


def _largest_block_cost(problem: Problem, choice: Ints) -> float:
    """Foresee what the first evaluation would find out only after reading the whole game."""
    transitions, pointers = members(problem.indptr, choice)
    order, borders = strong_components(pointers, problem.indices[transitions])
    largest = int(np.argmax(np.diff(borders)))
    actions = choice[order[borders[largest] : borders[largest + 1]]].tolist()
    totals, unit = problem.exact.totals, problem.exact_discount.denominator
    return rationals.least_cost(len(actions), sum(math.log2(totals[a] * unit) for a in actions))


def _iterate(
    problem: Problem, equations: Equations, states: list[int], chosen: list[int], x: list[Rational]
) -> None:
    """Solve one component: the leader switches only once the follower has a best response."""
    ending = problem.ending
    leader_is_max = ending is None or ending.leader_is_max
    leading = [s for s in states if equations.is_max[s] == leader_is_max]
    following = [s for s in states if equations.is_max[s] != leader_is_max]
    while True:
        try:
            equations.evaluate({state: chosen[state] for state in states}, x)
        except ZeroDivisionError:
            # The follower's old strategy pays for ever against the leader's new one.
            assert ending is not None
            safe = ending.safe[following].tolist()
            if safe == [chosen[state] for state in following]:
                raise SolverError("the starting strategy lets play idle for ever") from None
            for state, action in zip(following, safe, strict=True):
                chosen[state] = action
            continue
        if not any(_improve(equations, own, chosen, x) for own in (following, leading)):
            return


def _improve(equations: Equations, states: list[int], chosen: list[int], x: list[Rational]) -> bool:
    """Switch to strictly better actions, and return whether there were any."""
    switched = False
    for state in states:
        others = (action for action in equations.actions(state) if action != chosen[state])
        if better := [action for action in others if equations.gains(state, action, x)]:
            chosen[state], switched = equations.best(state, better, x)[1], True
    return switched


def exact_horizon(
    game: Game, check: Check = lambda: None, work: float = MAX_WORK, held: Ints | None = None
) -> tuple[list[Fraction], Ints, list[Fraction] | None]:
    """Return a finite horizon's values, each step's actions, and the values after the first step.

    The last is None if there are no steps. `check` and `work` are as in `exact_solution`.
    Step t keeps the actions `held[t]` that are not -1.
    """
    horizon, arena = game.objective, game.arena
    assert isinstance(horizon, FiniteHorizon)
    budget = Budget(work, check)
    budget.spend(0, horizon.steps * _pass_cost(len(arena.reward), len(arena.indices), 0))
    equations = Equations(arena, horizon.discount, budget)
    discount = rationals.rational(horizon.discount)
    x = [rationals.rational(horizon.final.get(state, 0)) for state in arena.states]
    later = None
    schedule = np.full((horizon.steps, len(x)), -1, np.int32) if held is None else held.copy()
    for step in reversed(range(horizon.steps)):
        later, before = x, budget.left
        backups = [
            equations.best(state, actions if kept < 0 else [kept], later)
            if (actions := equations.actions(state))
            else (discount * later[state], -1)
            for state, kept in enumerate(schedule[step].tolist())
        ]
        x, schedule[step] = [q for q, _ in backups], [action for _, action in backups]
        budget.spend(cost(max(map(length, x))), step * (before - budget.left))
    return _fractions(x), schedule, None if later is None else _fractions(later)


def _fractions(x: list[Rational]) -> list[Fraction]:
    return list(map(rationals.fraction, x))


def exact_advantages(problem: Problem, terms: Sequence[Floats]) -> Floats:
    """Return `reward + discount * P @ v - v[state]` for each action, rounded only at the end.

    v is the exact sum of `terms`.
    """
    v, shift = exact_sum(terms)
    weights, totals, rewards = problem.exact
    top, bottom = problem.exact_discount.as_integer_ratio()
    moving = np.diff(problem.indptr) > 0
    sums = np.zeros(len(totals), object)
    if moving.any():
        products = np.array(weights, object) * v[problem.indices]
        sums[moving] = np.add.reduceat(products, problem.indptr[:-1][moving])
    scale = np.array(totals, object) * bottom
    change = sums * top - scale * v[problem.state_of]
    ratios = map(Fraction.as_integer_ratio, rewards)
    # Python rounds the quotient of two integers correctly, however long they are.
    advantages = (
        (p * unit + q * moved) / (q * unit)
        for (p, q), unit, moved in zip(ratios, scale << shift, change, strict=True)
    )
    return np.fromiter(advantages, np.float64, len(totals))


def exact_sum(terms: Sequence[Floats]) -> tuple[np.ndarray[tuple[int], np.dtype[np.object_]], int]:
    """Return Python integers and a shift such that `integers / 2**shift` is the arrays' sum."""
    mantissas, exponents = np.frexp(np.array(terms))
    exponents = np.where(mantissas == 0, 0, exponents - 53)
    shift = -int(exponents.min(initial=0))
    integers = np.ldexp(mantissas, 53).astype(np.int64).astype(object)
    return (integers << (exponents + shift).astype(object)).sum(axis=0), shift
