"""Keeping undiscounted play from going on for ever."""

import numpy as np

from tbsg_lp.arrays import Bools, Ints, members, offsets
from tbsg_lp.solving.graph import Graph, strong_components
from tbsg_lp.solving.problem import Problem


def keep_playable(problem: Problem, choice: Ints, previous: Ints) -> Ints:
    """Return `choice`, mended so that the leader's part is sound and play almost surely stops.

    The leader's part of `previous` must be sound. It is restored wherever the new one is not.
    """
    ending = problem.ending
    if ending is None or not problem.endless.any():
        return choice
    graph = problem.graph
    leads = problem.is_max == ending.leader_is_max
    if (leads & (choice != previous)).any():
        allowed = problem.actions_against(choice, leads)
        sound = graph.attractor(leads, allowed, graph.stops | ending.paying).inside
        choice = np.where(leads & ~sound, previous, choice)
    if ending.paying.any():
        allowed = problem.actions_against(choice, np.ones_like(leads))
        stops = graph.attractor(leads, allowed, graph.stops).inside
        choice = np.where(leads | stops, choice, ending.safe)
    return choice


def end_components(graph: Graph, allowed: Bools) -> tuple[Ints, Bools]:
    """Find the largest sets of states that the allowed actions can tour for ever.

    Returns for each state a representative of its set, and the actions that stay in their set.
    A state in no set represents itself.
    """
    size, state_of = len(graph.state_ptr) - 1, graph.state_of
    nobody = np.zeros(size, bool)
    single = np.flatnonzero(allowed & (np.diff(graph.indptr) == 1))
    loops = single[graph.indices[graph.indptr[single]] == state_of[single]]
    staying = allowed & ~graph.stops
    staying[loops] = False  # They connect nothing, and would slow the pruning to a state a pass.
    while True:
        stuck = np.bincount(state_of[staying], minlength=size) == 0
        staying &= ~graph.may_enter(graph.attractor(nobody, staying, start=stuck).inside)
        actions = np.flatnonzero(staying)
        transitions, pointers = members(graph.indptr, actions)
        successors = graph.indices[transitions]
        components = strong_components(pointers[offsets(staying)[graph.state_ptr]], successors)
        labels, sources = components.labels(), np.repeat(actions, np.diff(pointers))
        leaving = sources[labels[successors] != labels[state_of[sources]]]
        if not len(leaving):
            staying[loops] = True
            return components.order[components.borders[labels]], staying
        staying[leaving] = False
