"""Where a player can force play to go, with positive probability or almost surely."""

import numpy as np
from numpy import uint32 as unsigned

from tbsg_lp.arrays import Bools, Ints
from tbsg_lp.kernels.jit import tight_kernel

Graph = tuple[Ints, Ints, Ints, Ints, Ints, Ints]
"""state_ptr, indptr, indices, each action's state, and the actions into each state with offsets."""


@tight_kernel
def attract(
    graph: Graph, states: Ints, willing: Bools, allowed: Bools, goal: Bools,
    inside: Bools, hits: Bools, witness: Ints, missing: Ints, queue: Ints,
) -> None:  # fmt: skip
    """Add to `inside` those of `states` from which play can be made to hit.

    An allowed action hits if it is a `goal` or may lead inside. A `willing` state needs one such
    action, which becomes its witness; another needs all its allowed actions to hit, and to have
    one. `missing` is zeros, before and after.
    """
    state_ptr, indptr, indices, state_of, entry_ptr, entries = graph
    head = tail = 0
    for s in states:
        if inside[s]:
            continue
        options = hitting = 0
        for a in range(unsigned(state_ptr[s]), unsigned(state_ptr[s + 1])):
            hit = False
            if allowed[a]:
                options += 1
                hit = goal[a]
                for k in range(unsigned(indptr[a]), unsigned(indptr[a + 1])):
                    hit |= inside[unsigned(indices[k])]
                if hit and not hitting and willing[s]:
                    witness[s] = a
            hits[a] = hit
            hitting += hit
        missing[s] = max((min(options, 1) if willing[s] else options) - hitting, 0)
        if hitting and not missing[s]:
            queue[tail] = s
            tail += 1
    while head < tail:
        reached = queue[head]
        inside[reached] = True
        head += 1
        for k in range(unsigned(entry_ptr[reached]), unsigned(entry_ptr[reached + 1])):
            action = unsigned(entries[k])
            state = unsigned(state_of[action])
            if missing[state] and allowed[action] and not hits[action]:
                hits[action] = True
                missing[state] -= 1
                if not missing[state]:
                    queue[tail] = state
                    tail += 1
                    if willing[state]:
                        witness[state] = action
    for s in states:
        missing[s] = 0


@tight_kernel
def almost_surely(
    graph: Graph, order: Ints, borders: Ints, player: Bools, opponent: Bools, allowed: Bools,
    goal: Bools, nothing: Bools, won: Bools, lost: Bools, witness: Ints,
    safe: Bools, hits: Bools, missing: Ints, queue: Ints, undecided: Ints,
) -> None:  # fmt: skip
    """Extend `won` to where the player almost surely gets there, or takes `goal` actions for ever.

    The other states become `lost`, and whoever is right in a state gets a witness that shows it.
    Components are decided one at a time, so the repeated passes stay within one.
    """
    state_ptr = graph[0]
    for component in range(len(borders) - 1):
        count = 0
        for s in order[borders[component] : borders[component + 1]]:
            if not won[s] and not lost[s]:
                undecided[count] = s
                count += 1
        while count:
            attract(
                graph, undecided[:count], opponent, allowed, nothing,
                lost, hits, witness, missing, queue,
            )  # fmt: skip
            left = 0
            for s in undecided[:count]:
                if not lost[s]:
                    undecided[left] = s
                    left += 1
                    for a in range(state_ptr[s], state_ptr[s + 1]):
                        safe[a] = allowed[a] and not hits[a]
            attract(graph, undecided[:left], player, safe, goal, won, hits, witness, missing, queue)
            count = 0
            for s in undecided[:left]:
                if won[s]:
                    undecided[count] = s
                    count += 1
                else:
                    lost[s] = True
                    for a in range(state_ptr[s + 1] - 1, state_ptr[s] - 1, -1):
                        if opponent[s] and safe[a] and not hits[a]:
                            witness[s] = np.int32(a)
            if count == left:
                break
            for s in undecided[:count]:
                won[s] = False
