"""Parts of a problem, as problems of their own."""

from dataclasses import dataclass

import numpy as np

from tbsg_lp.arrays import Bools, Floats, Ints, frozen, members, offsets
from tbsg_lp.kernels import structure
from tbsg_lp.solving.graph import Graph
from tbsg_lp.solving.problem import Ending, Estimate, Problem

_HUB = 10  # A hub has this many times the usual number of transitions in or out.


@dataclass(frozen=True, eq=False)
class Subgame:
    """Some states of a problem, in a new order, with the values of all others taken as known.

    Play that leaves them collects that value, and moves to one more state, where it stops.
    """

    problem: Problem
    states: Ints
    offset: Ints
    """What to add to the position of a state's action here to get its position in the whole."""

    def restrict(self, whole: Estimate) -> Estimate:
        """Return the part of an estimate that lies in this subgame."""
        values, choice = np.zeros(self.problem.size), self.problem.state_ptr[:-1].copy()
        values[: len(self.states)] = whole.values[self.states]
        choice[: len(self.states)] = whole.choice[self.states] - self.offset
        return Estimate(values, choice)

    def write_back(self, part: Estimate, whole: Estimate) -> None:
        """Put an estimate of this subgame into one of the whole."""
        whole.values[self.states] = part.values[: len(self.states)]
        whole.choice[self.states] = part.choice[: len(self.states)] + self.offset


class Cutter:
    """Makes subgames of one problem, each in time proportional to its own size."""

    def __init__(self, problem: Problem) -> None:
        self._whole = problem
        self._position = np.full(problem.size, -1, np.int32)
        self._unvisited = np.zeros(problem.size, bool)

    def subgame(self, states: Ints, values: Floats) -> Subgame:
        """Return the subgame of these states, given the values of the others."""
        whole, size = self._whole, len(states)
        actions, state_ptr = members(whole.state_ptr, states)
        room = int((whole.graph.edge_ptr[1:][states] - whole.graph.edge_ptr[states]).sum())
        indptr, indices = np.empty(len(actions) + 2, np.int32), np.empty(room, np.int32)
        probability, reward = np.empty(room), np.append(whole.reward.take(actions), 0.0)
        self._position[states] = np.arange(size, dtype=np.int32)
        indptr[-2:] = used = structure.extract(
            actions, self._position, size, whole.indptr, whole.indices, whole.probability,
            whole.discount, values, indptr, indices, probability, reward,
        )  # fmt: skip
        self._position[states] = -1
        offset, ending = whole.state_ptr[states] - state_ptr[:-1], whole.ending
        if ending is not None:
            ending = Ending(
                ending.leader_is_max,
                np.append(ending.paying[actions], False),
                np.append(ending.idle[actions], False),
                np.append(ending.safe[states] - offset, state_ptr[-1]),
                certain=not whole.endless[states].any(),
            )
        sink = int(whole.has_stops or indices[:used].max() == size)
        problem = Problem(
            np.append(state_ptr, state_ptr[-1] + 1)[: size + 1 + sink],
            indptr[: len(actions) + 1 + sink], indices[:used], probability[:used],
            reward[: len(actions) + sink], np.append(whole.is_max[states], True)[: size + sink],
            whole.exact_discount, whole.rounding, ending, has_stops=bool(sink),
        )  # fmt: skip
        return Subgame(problem, states, offset)

    def banded_order(self, component: Ints) -> Ints:
        """Order a component so that neighbours are near each other, and hubs come last.

        This is the reverse of a breadth-first search from an outlying state (Cuthill and McKee).
        It keeps elimination sparse, and memory access local.
        """
        graph = self._whole.graph
        degree = graph.degrees[component]
        is_hub = degree > _HUB * degree.mean()
        order = component[~is_hub]
        for _ in range(2):
            roots, order = order, np.empty_like(order)
            self._unvisited[roots] = True
            structure.breadth_first(graph.edge_ptr, graph.indices, roots, self._unvisited, order)
            order = order[::-1].copy()
        return np.concatenate([order, component[is_hub]])


def maximisers_mdp(
    problem: Problem, kept: Bools | None, merged: Ints | None, choice: Ints
) -> tuple[Problem, Estimate, Ints]:
    """Give the kept actions (by default all) to Max, and join each state to `merged[state]`.

    Returns that MDP, a start that follows `choice`, and each state's position in it.
    """
    everyone, states = np.ones(problem.size, bool), np.arange(problem.size, dtype=np.int32)
    if kept is None:
        mdp = problem.with_reward(problem.reward, is_max=everyone)
        return mdp, Estimate(np.zeros(problem.size), choice), states

    from scipy.sparse import csr_array

    group = states if merged is None else offsets(merged == states)[merged]
    size, actions = int(group.max()) + 1, np.flatnonzero(kept)
    owner = group[problem.state_of[actions]]
    actions = actions[np.argsort(owner, kind="stable")]
    rows = problem.matrix()[actions]
    rows = csr_array((rows.data, group[rows.indices], rows.indptr), (len(actions), size))
    rows.sum_duplicates()
    graph = Graph(frozen(offsets(np.bincount(owner))), frozen(rows.indptr), frozen(rows.indices))
    chosen, ending = choice[problem.state_of[actions]] == actions, None
    start: Ints
    if problem.ending is None:
        start = np.flatnonzero(chosen).astype(np.int32)
    else:
        start = graph.attractor(everyone[:size], chosen, graph.stops).witness
        ending = Ending(True, np.zeros_like(chosen), np.zeros_like(chosen), start)
    mdp = Problem(
        graph.state_ptr, graph.indptr, graph.indices, rows.data, problem.reward[actions],
        everyone[:size], problem.exact_discount, problem.rounding, ending, problem.has_stops,
    )  # fmt: skip
    return mdp, Estimate(np.zeros(size), start), group
