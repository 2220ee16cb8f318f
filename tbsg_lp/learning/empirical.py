"""Counts of observed transitions, and the game that they estimate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np

from tbsg_lp.arrays import Floats, Ints, frozen, offsets
from tbsg_lp.core.game import Game
from tbsg_lp.core.views import ActionMap
from tbsg_lp.errors import ModelError
from tbsg_lp.learning.outline import Outline, weighted

MAX_SAMPLES = 10**15
"""For one action. Doubles hold every count up to this exactly."""


class Tally(NamedTuple):
    """Samples in any order. Actions and transitions may repeat."""

    keys: Ints
    """Transitions, as `action * states + successor`."""
    counts: Ints
    actions: Ints
    """The action of each group of rewards, whose size, mean and scatter follow."""
    sizes: Ints
    means: Floats
    scatters: Floats
    """Sums of squared distances from the group's mean."""


@dataclass(frozen=True, eq=False, repr=False)
class EmpiricalModel:
    """Everything sampled so far. It is immutable: `+` gives a model with the samples of both.

    >>> import tbsg_lp as tb
    >>> game = tb.Game.from_arrays([0, 2], [[1.0], [1.0]], [3, 4], [True], discount=0.5)
    >>> simulator = tb.Simulator.from_game(game)
    >>> model = simulator.draw(10, rng=1) + simulator.draw({(0, 1): 5}, rng=2)
    >>> model.samples, model.total_samples
    ({(0, 0): 10, (0, 1): 15}, 25)
    """

    outline: Outline
    tally: Tally
    """With increasing keys, positive counts, and one group of rewards for each action in turn."""
    seeds: frozenset[int] = frozenset()
    """The random streams that the samples came from, and a random mark for each counted log."""

    @classmethod
    def empty(cls, outline: Outline) -> Self:
        """Return the model without any sample."""
        actions, none = len(outline.has_support), np.zeros(0, np.int64)
        sizes, zeros = np.zeros(actions, np.int64), np.zeros(actions)
        return cls(outline, Tally(none, none, np.arange(actions), sizes, zeros, zeros))

    def plus(self, tallies: Sequence[Tally], seeds: frozenset[int] = frozenset()) -> Self:
        """Return the model with these samples too, which must agree with the outline."""
        keys, counts, actions, sizes, means, scatters = map(
            np.concatenate, zip(self.tally, *tallies, strict=True)
        )
        order = np.argsort(keys, kind="stable")
        order = order[counts[order] > 0]
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        keys, counts = keys[order[starts]], np.add.reduceat(counts[order], starts)
        groups = pooled(len(self.tally.sizes), actions, sizes, means, scatters)
        if groups[1].max() > MAX_SAMPLES:
            raise ModelError(f"an action can have at most {MAX_SAMPLES:,} samples")
        return type(self)(self.outline, Tally(keys, counts, *groups), self.seeds | seeds)

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, EmpiricalModel):
            return NotImplemented
        if aspect := self.outline.difference(other.outline):
            raise ModelError(f"the models cannot be merged, since they differ in their {aspect}")
        if self.seeds & other.seeds:
            raise ModelError(
                "the models hold the same samples, which must not count twice; draw them with "
                "different seeds, or extend one with simulator.draw(..., resume=model)"
            )
        return self.plus([other.tally], other.seeds)

    @property
    def samples(self) -> ActionMap[int]:
        """The number of samples of each (state, action)."""
        return ActionMap(self.outline.arena, self.tally.sizes)

    @cached_property
    def total_samples(self) -> int:
        """The number of samples in all."""
        return sum(self.tally.sizes.tolist())

    @property
    def counts(self) -> Any:
        """The counts, as a `scipy.sparse.csr_array` of actions by states."""
        from scipy.sparse import csr_array

        indptr, indices, counts = self.listed(np.zeros(0, np.int64), 0)
        shape = len(self.tally.sizes), len(self.outline.arena.states)
        return csr_array((counts, indices, indptr), shape=shape, copy=True)

    @cached_property
    def game(self) -> Game:
        """The game of the exact frequencies, with known rewards or else their sample means.

        An action without samples loops, and pays its owner's worst reward.
        """
        outline, arena = self.outline, self.outline.arena
        unsampled = self.tally.sizes == 0
        loops = np.flatnonzero(unsampled) * len(arena.states) + arena.state_of[unsampled]
        worst = np.where(arena.is_max[arena.state_of], *outline.step_range)
        reward = np.where(unsampled, worst, self.tally.means)
        replaced = unsampled | (not outline.known_rewards)
        return outline.game.with_arena(weighted(arena, *self.listed(loops, 1), replaced, reward))

    def listed(self, extra: Ints, count: int) -> tuple[Ints, Ints, Ints]:
        """Return offsets, successors and counts, with `count` for each unseen key of `extra`."""
        keys, counts = self.tally.keys, self.tally.counts
        if len(extra):
            keys, first = np.unique(np.concatenate([keys, extra]), return_index=True)
            counts = np.concatenate([counts, np.full(len(extra), count)])[first]
        action, successor = np.divmod(keys, len(self.outline.arena.states))
        return offsets(np.bincount(action, minlength=len(self.tally.sizes))), successor, counts

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a file, atomically. It holds only JSON and plain numbers."""
        from tbsg_lp.learning.storage import write_model

        write_model(self, path)

    @staticmethod
    def load(path: str | PathLike[str]) -> "EmpiricalModel":
        """Read a model that `save` wrote."""
        from tbsg_lp.learning.storage import read_model

        return read_model(path)

    def __repr__(self) -> str:
        sizes = self.tally.sizes
        return (
            f"<EmpiricalModel of {self.total_samples:,} samples, {sizes.min():,} to "
            f"{sizes.max():,} for each of {len(sizes):,} actions>"
        )


def pooled(
    count: int, actions: Ints, sizes: Ints | None, means: Floats, scatters: Floats | None
) -> tuple[Ints, Ints, Floats, Floats]:
    """Pool groups of rewards into one for each of `count` actions. None means single rewards."""
    # Measuring from one of the action's own means keeps a constant reward exact.
    origin = np.zeros(count)
    filled = slice(None) if sizes is None else sizes > 0
    origin[actions[filled]] = means[filled]
    distance = means - origin[actions]
    moment = distance if sizes is None else sizes * distance
    totals = np.bincount(actions, sizes, count)
    drift = np.bincount(actions, moment, count) / np.maximum(totals, 1)
    distance -= drift[actions]
    distance *= distance
    if sizes is not None and scatters is not None:
        distance = sizes * distance + scatters
    scatter = np.bincount(actions, distance, count).astype(np.float64)
    return np.arange(count), frozen(totals.astype(np.int64)), origin + drift, scatter


def forbidden_key(outline: Outline, keys: Ints) -> int | None:
    """Return the position of a transition that the declared successors exclude, if any does."""
    if not outline.has_support.any():
        return None
    declared = outline.support_keys
    nearest = declared[np.searchsorted(declared, keys).clip(max=len(declared) - 1)]
    wrong = outline.has_support[keys // len(outline.arena.states)] & (nearest != keys)
    return int(np.argmax(wrong)) if wrong.any() else None


def undeclared_successor(outline: Outline, key: int) -> str:
    """Return the message for a transition that the declared successors exclude."""
    action, successor = divmod(key, len(outline.arena.states))
    return (
        f"{outline.arena.describe(action)} led to {outline.arena.states[successor]!r}, which is "
        "not among its declared successors; add it, or leave them undeclared"
    )
