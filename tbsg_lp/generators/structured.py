"""Games with a geometry: grids, queues, stocks and boards. Sizes are rounded to fit the shape."""

import math

import numpy as np

from tbsg_lp.arrays import Bools, Ints
from tbsg_lp.core.arguments import Seed, generator, whole
from tbsg_lp.core.game import Game
from tbsg_lp.core.numbers import Number
from tbsg_lp.generators.assembly import assemble, checked_states, rescaled, shares


def grid(states: int, *, players: int = 2, discount: Number = 0.999, rng: Seed = None) -> Game:
    """Return a slippery walk on a square, with rare prizes and traps. It mixes slowly.

    A step goes the chosen way with probability 0.7. Min steers in three cells out of ten.

    >>> len(grid(100, rng=0).states)
    100
    """
    states = checked_states(states, 16, players)
    random, side = generator(rng), round(math.sqrt(states))
    cells = side * side
    neighbours = _steps(side, [(-1, 0), (0, -1), (0, 1), (1, 0)])
    after = np.broadcast_to(neighbours[:, None], (cells, 4, 4))
    prize = np.zeros((cells, 1))
    special = random.choice(cells, -(-cells // 500), replace=False)
    prize[special] = random.normal(size=(len(special), 1))
    reward = prize - random.uniform(0, 0.001, (cells, 4))
    slips = np.where(np.eye(4), 0.7, 0.1)
    return assemble(4, after, slips, reward, random.random(cells) < 0.7, players, discount)


def queue(states: int, *, players: int = 2, discount: Number = 0.9999, rng: Seed = None) -> Game:
    """Return one long queue. In turn, Max pays for faster service and Min for more arrivals.

    >>> len(queue(100, rng=0).states)
    100
    """
    states = checked_states(states, 15, players)
    random, places = generator(rng), max(states // 2, 1)
    jobs, is_max = _turns(places)
    effort = np.linspace(0, 1, 5)
    pushed, steady = 0.3 * (1 + effort), np.full(5, 0.35)
    serving = np.column_stack([pushed, 1 - pushed - steady, steady])
    probabilities = np.where(is_max[:, None, None], serving, serving[:, ::-1])
    moved = np.clip(jobs[:, None] + np.arange(-1, 2), 0, places - 1)
    after = np.broadcast_to(_next_turn(moved, is_max)[:, None], probabilities.shape)
    # The waves give the holding cost many local optima.
    holding = 2 * jobs / places + np.sin(jobs / 200) ** 2
    price = np.where(is_max, -1, 1) * random.uniform(0.5, 1.5)
    reward = np.outer(price, effort**2) - holding[:, None]
    return assemble(5, after, probabilities, reward, is_max, players, discount)


def tandem_queue(
    states: int, *, players: int = 2, discount: Number = 0.999, rng: Seed = None
) -> Game:
    """Return two queues in a row. Max pays to speed up either server, and Min to add arrivals.

    >>> len(tandem_queue(200, rng=0).states)
    200
    """
    states = checked_states(states, 16, players)
    random, side = generator(rng), max(round(math.sqrt(states / 2)), 1)
    cell, is_max = _turns(side * side)
    # The events: an arrival, a job passed on, a job finished, nothing.
    moved = _steps(side, [(1, 0), (-1, 1), (0, -1), (0, 0)])[cell]
    speeds = [(0.25, first, second) for first in (0.2, 0.35) for second in (0.2, 0.35)]
    loads = [(arrival, 0.25, 0.25) for arrival in (0.15, 0.22, 0.29, 0.36)]
    rates = np.where(is_max[:, None, None], speeds, loads)
    probabilities = np.dstack([rates, 1 - rates.sum(axis=2)])
    after = np.broadcast_to(_next_turn(moved, is_max)[:, None], probabilities.shape)
    first, second, load = random.uniform(0.1, 0.3, 3)
    effort = np.where(is_max[:, None], [0, -second, -first, -first - second], load * np.arange(4))
    holding = (cell // side + 2 * (cell % side)) / side
    return assemble(4, after, probabilities, effort - holding[:, None], is_max, players, discount)


def inventory(states: int, *, players: int = 2, discount: Number = 0.995, rng: Seed = None) -> Game:
    """Return a warehouse. Max orders up to nine batches, then Min picks one of three markets.

    A batch may come short or not at all. Demand is binomial, and what is not in stock is lost.

    >>> len(inventory(100, rng=0).actions(0))
    10
    """
    states = checked_states(states, 78, players)
    random, levels = generator(rng), max(states // 2, 1)
    stock, batch = np.arange(levels)[:, None, None], max(levels // 100, 2)
    units = np.arange(12)
    delivered = (batch * np.arange(10)[:, None] * np.minimum(units, 2)) // 2
    delivery = np.where(units < 3, np.array([0.05, 0.15, 0.8])[np.minimum(units, 2)], 0)
    ways, taste = [math.comb(11, k) for k in units], np.sort(random.uniform(0.3, 0.7, (3, 1)), 0)
    demand = rescaled(ways * taste**units * (1 - taste) ** (11 - units))
    wanted = units * batch // 2
    sold = np.minimum(stock, wanted)

    ordering = -(delivered @ delivery + 2 * batch * (np.arange(10) > 0)) - 0.02 * stock[:, 0]
    selling = ((3 * sold - (wanted - sold)) * demand).sum(axis=2)
    filled = 2 * np.minimum(stock + delivered, levels - 1) + 1
    after = np.hstack([filled, np.broadcast_to(2 * (stock - sold), (levels, 3, 12))])
    probabilities = np.vstack([np.tile(delivery, (10, 1)), demand])
    reward, (_, is_max) = np.hstack([ordering, selling]) / batch, _turns(levels)
    actions = np.where(is_max, 10, 3)
    return assemble(actions, after, probabilities, reward, is_max, players, discount)


def layered(
    states: int, plies: int = 200, *, players: int = 2, discount: Number = 0.999, rng: Seed = None
) -> Game:
    """Return a board game's shape: turns alternate, and play only moves forward.

    The last ply loops for ever. State 0 is in the first ply; the others come in random order.

    >>> len(layered(1000, plies=10, rng=0).states)
    1000
    """
    states = checked_states(states, 18, players)
    plies = whole(plies, "plies", 1)
    random, plies = generator(rng), min(plies, states)
    width = states // plies
    states = plies * width
    state_at = np.append(0, 1 + random.permutation(states - 1)).astype(np.int32)
    ply, last = np.argsort(state_at) // width, state_at[-width:]
    next_ply = np.minimum(ply + 1, plies - 1)[:, None, None]
    after = state_at[width * next_ply + random.integers(width, size=(states, 6, 3))]
    reward = random.normal(size=(states, 6))
    after[last], reward[last] = last[:, None, None], reward[last, :1] / 100
    return assemble(6, after, shares(random, after.shape), reward, ply % 2 == 0, players, discount)


def _steps(side: int, moves: list[tuple[int, int]]) -> Ints:
    """Return where each move takes each cell of a square. One that would leave it stays put."""
    cell, (down, right) = np.arange(side * side)[:, None], np.transpose(moves)
    row, column = cell // side + down, cell % side + right
    inside = (np.minimum(row, column) >= 0) & (np.maximum(row, column) < side)
    return np.where(inside, row * side + column, cell)


def _turns(places: int) -> tuple[Ints, Bools]:
    """Return each state's place and owner, where every place has Max's state and then Min's."""
    place, turn = np.divmod(np.arange(2 * places), 2)
    return place, turn == 0


def _next_turn(places: Ints, is_max: Bools) -> Ints:
    states: Ints = 2 * places + is_max[:, None]
    return states
