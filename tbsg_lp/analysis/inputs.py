"""The arguments that several questions share: where play starts, and a number for each action."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tbsg_lp.arrays import Floats
from tbsg_lp.core.arena import Arena, ExactNumbers
from tbsg_lp.core.columns import check_signs, check_sums
from tbsg_lp.core.game import Game
from tbsg_lp.core.numbers import Numbers
from tbsg_lp.core.objectives import Discounted
from tbsg_lp.errors import ModelError

Start = Hashable | Mapping[Any, Any] | None
"""A state or {state: probability}. None is the game's initial state, or else all states alike."""

PerAction = Mapping[Any, Any] | ArrayLike
"""{(state, action): number}, with 0 for the rest, or a number for each action in order."""


def start_weights(game: Game, start: Start) -> Floats:
    """Return the probability of starting in each state."""
    arena, size = game.arena, len(game.states)
    start = game.initial if start is None else start
    if start is None:
        return np.full(size, 1 / size)
    weights = np.zeros(size)
    if not isinstance(start, Mapping):
        weights[arena.state_index(start)] = 1
        return weights
    states = list(start)

    def where(entry: int) -> str:
        return f"start, state {states[entry]!r}"

    given = Numbers.parse(list(start.values()), lambda i: f"{where(i)}: the probability").floats
    check_signs(given, where)
    check_sums(given.sum(keepdims=True), lambda _: "start")
    weights[list(map(arena.state_index, states))] = given / given.sum()
    return weights


def pair_position(game: Game, pair: object, what: str) -> int:
    """Return the position of a (state, action) among all actions."""
    if not isinstance(pair, tuple) or len(pair) != 2:
        raise ModelError(f"{what} names {pair!r}, which is not a (state, action) pair")
    return game.arena.action_index(*pair)


def per_action(game: Game, numbers: PerAction, what: str) -> Floats:
    """Return a finite number for each action."""
    count = len(game.reward)
    given: Any
    if isinstance(numbers, Mapping):
        positions = [pair_position(game, pair, what) for pair in numbers]
        given = list(numbers.values())
    else:
        given, positions = numbers, list(range(count))
        if not isinstance(given, list | tuple):
            given = np.asarray(given)
        if getattr(given, "shape", None) not in (None, (count,)) or len(given) != count:
            raise ModelError(
                f"{what} must be {{(state, action): number}}, "
                f"or {count} numbers, one for each action in the game's order"
            )
        if isinstance(given, np.ndarray) and given.dtype == bool:
            given = given.astype(float)
    column = Numbers.parse(given, lambda i: f"{game.arena.describe(positions[i])}: {what}")
    if not isinstance(numbers, Mapping):
        return column.floats.copy()
    result = np.zeros(count)
    result[positions] = column.floats
    return result


def paying(game: Game, reward: Floats) -> Game:
    """Return the game with another reward for every action."""
    return game.with_arena(game.arena.with_rewards(Numbers(reward)))


def require_discount(game: Game, feature: str) -> Discounted:
    """Return the game's objective, or refuse it for a feature that needs a discount."""
    if not isinstance(game, Game):
        raise ModelError(f"the first argument must be a Game, not a {type(game).__name__}")
    if not isinstance(game.objective, Discounted):
        raise ModelError(
            f"{feature} needs a discounted game, but the objective is {game.objective!r}; "
            "use game.with_objective(tb.Discounted(d))"
        )
    return game.objective


def with_rewards(game: Game, rewards: Mapping[int, Fraction]) -> Game:
    """Return the game with other rewards for the actions at these positions, all else exact."""
    floats = game.reward.copy()
    floats[list(rewards)] = list(rewards.values())
    make_exact = partial(_exact_with_rewards, game.arena, dict(rewards))
    return game.with_arena(replace(game.arena, reward=floats, make_exact=make_exact))


def _exact_with_rewards(arena: Arena, changed: Mapping[int, Fraction]) -> ExactNumbers:
    rewards = [changed.get(action, reward) for action, reward in enumerate(arena.exact.rewards)]
    return arena.exact._replace(rewards=rewards)
