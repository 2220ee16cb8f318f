"""Find the ranks that show a checker that a strategy makes progress."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from tbsg_lp.arrays import Ints
from tbsg_lp.certification.bellman import Bellman, Ratio, Staying
from tbsg_lp.core.certificate import Rank
from tbsg_lp.solving.attractors import end_components
from tbsg_lp.solving.graph import Graph


def find_ranks(
    bellman: Bellman, side: int, x: Sequence[Ratio], play: Sequence[int]
) -> dict[int, Rank]:
    """Return the ranks other than (0, 0) of a strategy that secures the bounds x.

    The states of a loop in which play may stay share a level. Every other action must be able to
    descend, and within a loop an action without reward must come closer to one with.
    """
    arena, duties = bellman.arena, list(bellman.duties(side, x, play))
    loop: Ints = np.arange(len(x))
    inner = np.zeros(len(arena.reward), bool)
    inner[[action for _, action, staying in duties if staying is not Staying.NEVER]] = True
    if inner.any():
        loop, inner = end_components(Graph(arena.state_ptr, arena.indptr, arena.indices), inner)
    home, stays = loop.tolist(), inner.tolist()

    level = _layers(
        (home[state], [home[t] for t in bellman.successors(action) if x[state][1] or not x[t][1]])
        for state, action, _ in duties
        if not stays[action]
    )
    distance = _layers(
        (state, bellman.successors(action))
        for state, action, staying in duties
        if stays[action] and staying is Staying.IF_CLOSER
    )
    ranks = {state: (level.get(home[state], 0), distance.get(state, 0)) for state, _, _ in duties}
    return {state: rank for state, rank in ranks.items() if rank != (0, 0)}


def _layers(moves: Iterable[tuple[int, list[int]]]) -> dict[int, int]:
    """Number nodes so that each of a node's moves has a successor with a lower number.

    Nodes without moves get 0. Those that can avoid them for ever are left out.
    """
    sources: list[int] = []
    entering = defaultdict(list)
    for move, (source, successors) in enumerate(moves):
        sources.append(source)
        for successor in successors:
            entering[successor].append(move)
    waiting, descends = Counter(sources), [False] * len(sources)
    queue = [node for node in entering if node not in waiting]
    layer = dict.fromkeys(queue, 0)
    for node in queue:
        for move in entering[node]:
            if not descends[move]:
                descends[move], source = True, sources[move]
                waiting[source] -= 1
                if not waiting[source]:
                    layer[source] = layer[node] + 1
                    queue.append(source)
    return layer
