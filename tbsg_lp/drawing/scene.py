"""Choose what a picture shows: all of a small game, or what follows one state of a large one."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tbsg_lp.core.arena import Arena

ARROWS_PER_STATE = 6
"""A picture may hold this many transitions for each state that it may hold."""
_MOST_ACTIONS = 6
_MOST_SUCCESSORS = 8


class Scene(NamedTuple):
    """States by position, and for those whose actions are shown, each one's shown transitions."""

    states: list[int]
    moves: dict[int, dict[int, list[int]]]


def whole(arena: Arena) -> Scene:
    """Return all of the game."""
    states = list(range(len(arena.states)))
    moves = {
        state: {
            action: list(range(*arena.indptr[action : action + 2]))
            for action in range(*arena.state_ptr[state : state + 2])
        }
        for state in states
    }
    return Scene(states, moves)


def neighbourhood(
    arena: Arena, centre: int, depth: int | None, max_states: int, chosen: Callable[[int], int]
) -> Scene:
    """Return the states nearest ahead of `centre`. `chosen` gives a state's action, or -1."""
    distance, moves = {centre: 0}, dict[int, dict[int, list[int]]]()
    waiting, arrows = deque([centre]), ARROWS_PER_STATE * max_states
    while waiting:
        state = waiting.popleft()
        own = _main_moves(arena, state, chosen(state))
        transitions = [k for shown in own.values() for k in shown]
        new = [s for s in dict.fromkeys(arena.indices[transitions].tolist()) if s not in distance]
        room = max_states - len(distance)
        fits = len(new) <= room and len(transitions) <= arrows
        if own and (distance[state] == depth or not (fits or state == centre)):
            continue
        distance |= dict.fromkeys(new[:room], distance[state] + 1)
        waiting += new[:room]
        arrows -= len(transitions)
        moves[state] = {
            action: [k for k in shown if arena.indices[k] in distance]
            for action, shown in own.items()
        }
    return Scene(list(distance), moves)


def _main_moves(arena: Arena, state: int, chosen: int) -> dict[int, list[int]]:
    """Return the chosen action and the first few others, with their likeliest transitions."""
    first = range(*arena.state_ptr[state : state + 2])[:_MOST_ACTIONS]
    moves = {}
    for action in list(dict.fromkeys([chosen, *first] if chosen >= 0 else first))[:_MOST_ACTIONS]:
        start, end = arena.indptr[action : action + 2]
        likeliest = np.argsort(-arena.probability[start:end], stable=True)[:_MOST_SUCCESSORS]
        moves[action] = (start + likeliest).tolist()
    return moves
