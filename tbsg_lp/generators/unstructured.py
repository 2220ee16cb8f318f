"""Games on random graphs."""

import numpy as np

from tbsg_lp.arrays import Bools
from tbsg_lp.core.arguments import Seed, generator, whole
from tbsg_lp.core.game import Game
from tbsg_lp.core.numbers import Number
from tbsg_lp.errors import ModelError
from tbsg_lp.generators.assembly import assemble, checked_states, rescaled, shares, subsets

_MOST_DIGITS = 9


def garnet(
    states: int,
    actions: int = 8,
    successors: int = 8,
    *,
    digits: int | None = None,
    players: int = 2,
    discount: Number = 0.99,
    rng: Seed = None,
) -> Game:
    """Return a random sparse game with rewards in [0, 1]. It mixes fast.

    Each action has `successors` different successors, or every state if there are fewer.
    With `digits`, probabilities and rewards are decimals of that many digits.

    >>> garnet(100, actions=4, successors=3, digits=2, rng=0).transitions.nnz
    1200
    """
    actions = whole(actions, "actions", 1)
    successors = min(whole(successors, "successors", 1), whole(states, "states", 1))
    states = checked_states(states, actions * successors, players)
    random, rows = generator(rng), states * actions
    reward = random.random(rows)
    if digits is None:
        probabilities = shares(random, (rows, successors))
    else:
        unit = 10 ** whole(digits, "digits", 1, _MOST_DIGITS)
        if unit < successors:
            raise ModelError(f"digits is {digits}, too few for {successors} positive probabilities")
        cuts = subsets(random, rows, successors - 1, unit - 1) + 1
        probabilities = np.diff(cuts, prepend=0, append=unit) / unit
        reward = np.rint(reward * unit) / unit
    after = subsets(random, rows, successors, states)
    return assemble(
        actions, after, probabilities, reward, _owners(random, states), players, discount
    )


def dense(
    states: int, actions: int = 10, *, players: int = 2, discount: Number = 0.99, rng: Seed = None
) -> Game:
    """Return a game in which every action can lead anywhere, like one estimated from samples.

    >>> dense(20, rng=0).transitions.nnz
    4000
    """
    states, actions = whole(states, "states", 1), whole(actions, "actions", 1)
    checked_states(states, actions * states, players)
    random, shape = generator(rng), (states * actions, states)
    weights = random.random(shape)
    weights **= 4
    weights += 1e-6
    after = np.broadcast_to(np.arange(states, dtype=np.int32), shape)
    reward, is_max = random.random(shape[0]), _owners(random, states)
    return assemble(actions, after, rescaled(weights), reward, is_max, players, discount)


def deterministic(
    states: int, actions: int = 4, *, players: int = 2, discount: Number = 0.999, rng: Seed = None
) -> Game:
    """Return a game without chance. Play ends in cycles, so nothing mixes.

    >>> deterministic(20, rng=0).transitions.nnz
    80
    """
    return garnet(states, actions, 1, players=players, discount=discount, rng=rng)


def clusters(
    states: int,
    groups: int = 20,
    *,
    leak: float = 1e-4,
    players: int = 2,
    discount: Number = 0.999,
    rng: Seed = None,
) -> Game:
    """Return nearly separate random games, each at its own level of rewards.

    With probability `leak`, an action leads to a state drawn from the whole game.

    >>> len(clusters(1000, groups=10, rng=0).states)
    1000
    """
    states = checked_states(states, 36, players)
    groups = whole(groups, "groups", 1)
    if not 0 <= leak <= 1:
        raise ModelError(f"leak is {leak!r}; give a probability")
    random, groups = generator(rng), min(groups, states)
    edges = np.arange(groups + 1) * states // groups
    group = np.repeat(np.arange(groups), np.diff(edges))[:, None, None]
    after = random.integers(edges[group], edges[group + 1], (states, 6, 6), np.int32)
    after[..., 0] = random.integers(states, size=(states, 6))
    probabilities = np.full(after.shape, float(leak))
    probabilities[..., 1:] = (1 - leak) * shares(random, (states, 6, 5))
    reward = (random.random((states, 6, 1)) + random.random(groups)[group]) / 2
    return assemble(6, after, probabilities, reward, _owners(random, states), players, discount)


def hubs(
    states: int, centres: int = 10, *, players: int = 2, discount: Number = 0.999, rng: Seed = None
) -> Game:
    """Return a ring of short steps, with a few hubs that every action may fall into.

    The hubs are the first `centres` states. Between them, they have an action for each state.

    >>> len(hubs(1000, centres=10, rng=0).actions(0))
    100
    """
    states = checked_states(states, 20, players)
    centres = whole(centres, "centres", 1)
    random, centres = generator(rng), min(centres, states)
    actions = np.where(np.arange(states) < centres, states // centres, 4)
    state = np.repeat(np.arange(states), actions)
    shape, spokes = (len(state), 4), int(actions[:centres].sum())
    after = (state[:, None] + random.integers(-5, 6, shape)) % states
    after[:spokes] = random.integers(states, size=(spokes, 4))
    after[:, 0] = random.integers(centres, size=len(state))
    weights = rescaled(shares(random, shape) * [0.1, 1, 1, 1])
    reward = random.random(len(state))
    return assemble(actions, after, weights, reward, _owners(random, states), players, discount)


def uneven(states: int, *, players: int = 2, discount: Number = 0.99, rng: Seed = None) -> Game:
    """Return a random sparse game in which half the states have one action, and a few very many.

    One state in k has at least k actions, up to as many as there are states.

    >>> int(np.diff(uneven(1000, rng=0).state_ptr).max())
    1000
    """
    states = checked_states(states, 4, players)
    random = generator(rng)
    actions = states // np.arange(1, states + 1)
    checked_states(states, 4 * int(actions.sum()) // states + 1, players)
    actions, shape = random.permutation(actions), (int(actions.sum()), min(4, states))
    after, probabilities = subsets(random, *shape, states), shares(random, shape)
    reward, is_max = random.random(shape[0]), _owners(random, states)
    return assemble(actions, after, probabilities, reward, is_max, players, discount)


def tied(states: int, *, players: int = 2, discount: Number = 0.99, rng: Seed = None) -> Game:
    """Return a random sparse game in which most states have several optimal actions.

    The states are copies of those of a small game. Each of its three actions comes twice, and
    leads to different copies, so the ties are exact but cannot be seen in the transitions.

    >>> len(tied(1000, rng=0).actions(0))
    6
    """
    states = checked_states(states, 24, players)
    random, kinds = generator(rng), min(50, -(-states // 4))
    kind = np.arange(states) % kinds
    twice = np.ix_(kind, np.arange(6) % 3)
    next_kind = random.integers(kinds, size=(kinds, 3, 4))[twice]
    after = next_kind + kinds * random.integers((states - 1 - next_kind) // kinds + 1)
    reward = (random.integers(11, size=(kinds, 3)) / 10)[twice]
    eighths = np.array([1, 1, 2, 4]) / 8  # These add up exactly where successors repeat.
    return assemble(6, after, eighths, reward, _owners(random, kinds)[kind], players, discount)


def _owners(random: np.random.Generator, states: int) -> Bools:
    return random.random(states) < 0.5
