"""Questions about a game's graph alone, whatever its numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tbsg_lp.arrays import Bools, Ints, frozen, group_of
from tbsg_lp.kernels import forcing, structure

_WINDOW = 48


class Components(NamedTuple):
    """Component c is `order[borders[c]:borders[c + 1]]`, and leads only to earlier ones."""

    order: Ints
    borders: Ints

    def labels(self) -> Ints:
        """Return each node's component."""
        labels = np.empty_like(self.order)
        labels[self.order] = group_of(self.borders)
        return labels


def strong_components(edge_ptr: Ints, edges: Ints) -> Components:
    """Return the strongly connected components of the graph with these lists of successors."""
    size, edge_ptr, edges = len(edge_ptr) - 1, frozen(edge_ptr), frozen(edges)
    order, borders = np.empty(size, np.int32), np.empty(size + 1, np.int32)
    # Peeling is several times faster than searching, and does away with most acyclic parts.
    core = structure.peel(edge_ptr[:-1], edge_ptr[1:], edges, order, borders[:-1], False)
    work = np.zeros((6, size), np.int32)
    count = structure.components(edge_ptr, edges, order[:core].copy(), order, borders, work)
    borders[count : count + size - core + 1] = np.arange(core, size + 1)
    return Components(order, borders[: count + size - core + 1])


class Region(NamedTuple):
    """Some states, and the actions that show why the others are not among them."""

    inside: Bools
    witness: Ints
    """For whichever player is right about a state, an action that proves it; otherwise -1."""


@dataclass(frozen=True, eq=False)
class Graph:
    """States, their actions, and the actions' possible successors."""

    state_ptr: Ints
    indptr: Ints
    indices: Ints

    @cached_property
    def state_of(self) -> Ints:
        """The state of each action."""
        return frozen(group_of(self.state_ptr))

    @cached_property
    def edge_ptr(self) -> Ints:
        """The offsets of each state's transitions, over all its actions."""
        return frozen(self.indptr[self.state_ptr])

    @cached_property
    def degrees(self) -> Ints:
        """The number of transitions into and out of each state."""
        degrees = np.diff(self.edge_ptr)
        structure.count(self.indices, degrees)
        return degrees

    @cached_property
    def stops(self) -> Bools:
        """Whether each action has no successor."""
        return np.equal(self.indptr[1:], self.indptr[:-1])

    @cached_property
    def components(self) -> Components:
        """The strongly connected components."""
        return strong_components(self.edge_ptr, self.indices)

    @cached_property
    def endless(self) -> Bools:
        """Whether the players together can keep play from ever stopping, from each state."""
        return ~self.ends_surely(np.ones(len(self.stops), bool))

    @cached_property
    def _both_ways(self) -> forcing.Graph:
        entry_ptr = np.zeros(len(self.state_ptr) + 1, np.int32)
        entries = np.empty(len(self.indices), np.int32)
        structure.transpose(self.indptr, self.indices, entry_ptr, entries)
        return self.state_ptr, self.indptr, self.indices, self.state_of, entry_ptr, entries

    def may_enter(self, states: Bools) -> Bools:
        """Return whether each action has a successor among these states."""
        entered = np.zeros(len(self.indices) + 1, np.int32)
        np.cumsum(states[self.indices], out=entered[1:])
        return np.diff(entered[self.indptr]) > 0

    def attractor(
        self, player: Bools, allowed: Bools, goal: Bools | None = None, start: Bools | None = None
    ) -> Region:
        """Return where the owner of the `player` states has a chance of a goal action or `start`.

        Both sides use only the allowed actions.
        """
        size = len(player)
        inside = np.zeros(size, bool) if start is None else start.copy()
        hits, witness = np.zeros(len(allowed), bool), np.full(size, -1, np.int32)
        forcing.attract(
            self._both_ways, np.arange(size, dtype=np.int32), player.copy(), allowed,
            np.zeros_like(allowed) if goal is None else goal,
            inside, hits, witness, np.zeros(size, np.int32), np.empty(size, np.int32),
        )  # fmt: skip
        if not inside.all():
            escapes = np.flatnonzero(allowed & ~hits & ~(inside | player)[self.state_of])[::-1]
            witness[self.state_of[escapes]] = escapes
        return Region(inside, witness)

    def ends_surely(self, allowed: Bools) -> Bools:
        """Return where play has a chance to stop, whichever allowed actions are taken."""
        return self.attractor(np.zeros(len(self.state_ptr) - 1, bool), allowed, self.stops).inside

    def almost_surely(
        self, player: Bools, allowed: Bools, goal: Bools | None, won: Bools, lost: Bools
    ) -> Region:
        """Return where the player almost surely reaches `won`, or takes goal actions for ever."""
        size, nothing = len(player), np.zeros_like(allowed)
        won, witness = won.copy(), np.full(size, -1, np.int32)
        missing, queue, undecided, pending = np.zeros((4, size), np.int32)
        forcing.almost_surely(
            self._both_ways, *self.components, (player.copy(), ~player),
            (allowed, nothing if goal is None else goal, nothing), won, lost.copy(), witness,
            (nothing.copy(), nothing.copy(), missing, queue), undecided, pending,
            np.empty(_WINDOW, np.int32),
        )  # fmt: skip
        return Region(won, np.where(won == player, witness, -1))
