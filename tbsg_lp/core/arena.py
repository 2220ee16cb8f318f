"""A game without its objective: two levels of offsets, the numbers, and the names."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from tbsg_lp.arrays import Bools, Floats, Ints, frozen, group_of, members, offsets
from tbsg_lp.core.numbers import Numbers, Ratio
from tbsg_lp.core.text import listing
from tbsg_lp.errors import UnknownNameError


class ExactNumbers(NamedTuple):
    """Transition k of action a has probability `weights[k] / totals[a]`.

    An action's weights are positive, have no common factor, and add up to its total.
    """

    weights: list[int]
    totals: list[int]
    rewards: list[Fraction]


@dataclass(frozen=True, eq=False, repr=False)
class Arena:
    """States, actions and transitions. The builders in this package validate them.

    State s has the actions `state_ptr[s]:state_ptr[s + 1]`, and none if it is terminal. Action a
    has the transitions `indptr[a]:indptr[a + 1]`, with increasing successors in `indices`.
    """

    state_ptr: Ints
    indptr: Ints
    indices: Ints
    probability: Floats
    reward: Floats
    is_max: Bools
    states: Sequence[Hashable]
    action_names: Sequence[Hashable] | None
    """One name for each action, or None where each state's actions are 0, 1, ..."""
    rounding: float
    """A bound on the relative error of each double above, plus that of a sum over one action."""
    make_exact: Callable[[], ExactNumbers]
    is_terminal: Bools = field(init=False)
    """Whether each state has no action."""
    has_terminals: bool = field(init=False)

    def __post_init__(self) -> None:
        for array in (self.state_ptr, self.indptr, self.indices):
            frozen(array)
        frozen(self.probability), frozen(self.reward), frozen(self.is_max)
        is_terminal = frozen(np.equal(self.state_ptr[1:], self.state_ptr[:-1]))
        vars(self).update(is_terminal=is_terminal, has_terminals=bool(is_terminal.any()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @cached_property
    def exact(self) -> ExactNumbers:
        """The numbers that define the game; the doubles only approximate them."""
        return self.make_exact()

    @cached_property
    def state_of(self) -> Ints:
        """The state of each action."""
        return frozen(group_of(self.state_ptr))

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return dict(zip(self.states, range(len(self.states)), strict=True))

    def state_index(self, state: Hashable) -> int:
        """Return the position of a state."""
        if isinstance(self.states, range) and isinstance(state, int | np.integer):
            if 0 <= state < len(self.states):
                return int(state)
        else:
            try:
                return self._positions[state]
            except (KeyError, TypeError):
                pass
        raise UnknownNameError(
            f"there is no state {state!r}; the states are {listing(self.states)}"
        )

    def actions_at(self, state: int) -> Sequence[Hashable]:
        """Return the names of the actions of the state at this position."""
        first, end = self.state_ptr[state : state + 2].tolist()
        return range(end - first) if self.action_names is None else self.action_names[first:end]

    def action_index(self, state: Hashable, action: Hashable) -> int:
        """Return the position, among all actions, of a state's action."""
        position = self.state_index(state)
        names = self.actions_at(position)
        try:
            return int(self.state_ptr[position]) + names.index(action)
        except ValueError:
            offer = f"its actions are {listing(names)}" if names else "it is terminal"
            raise UnknownNameError(f"state {state!r} has no action {action!r}; {offer}") from None

    def action_name(self, action: int) -> Hashable:
        """Return the name of the action at this position."""
        if self.action_names is None:
            return action - int(self.state_ptr[self.state_of[action]])
        return self.action_names[action]

    def pair(self, action: int) -> tuple[Hashable, Hashable]:
        """Return the names of the state and of the action at this position."""
        return self.states[self.state_of[action]], self.action_name(action)

    def describe(self, action: int) -> str:
        """Name the action at this position, for a message."""
        return describe(*self.pair(action))

    def matrix(self) -> Any:
        """Return the probabilities as a `scipy.sparse.csr_array` of actions by states."""
        from scipy.sparse import csr_array

        shape = len(self.reward), len(self.states)
        return csr_array((self.probability, self.indices, self.indptr), shape=shape)

    def keeping(self, kept: Bools) -> Self:
        """Return the arena with only these actions. A state left without any is terminal."""
        actions = np.flatnonzero(kept)
        transitions, indptr = members(self.indptr, actions)
        if self.action_names is None:
            names = (actions - self.state_ptr[self.state_of[actions]]).tolist()
        else:
            names = list(map(self.action_names.__getitem__, actions.tolist()))
        return replace(
            self,
            state_ptr=offsets(kept)[self.state_ptr],
            indptr=indptr,
            indices=self.indices[transitions],
            probability=self.probability[transitions],
            reward=self.reward[actions],
            action_names=tuple(names),
            make_exact=partial(exact_subset, self, actions, transitions),
        )

    def with_rewards(self, rewards: Numbers) -> Self:
        """Return the arena with another reward for every action."""
        make_exact = partial(_exact_with_rewards, self, rewards)
        return replace(self, reward=rewards.floats.copy(), make_exact=make_exact)


def describe(state: Hashable, action: Hashable) -> str:
    """Name a state's action, for a message."""
    return f"state {state!r}, action {action!r}"


def whole_weights(ratios: Sequence[Ratio]) -> list[int]:
    """Return integers in the same proportions as these fractions."""
    common = math.lcm(*[denominator for _, denominator in ratios])
    return [numerator * (common // denominator) for numerator, denominator in ratios]


def normalised(ratios: Sequence[Ratio], indptr: Ints, rewards: Sequence[Ratio]) -> ExactNumbers:
    """Rescale each action's probabilities in proportion, so that they add up to exactly 1."""
    weights, totals = [], []
    for first, end in pairwise(indptr.tolist()):
        row = whole_weights(ratios[first:end]) if end - first > 1 else [1]
        if (factor := math.gcd(*row)) > 1:
            row = [weight // factor for weight in row]
        weights += row
        totals.append(sum(row))
    return ExactNumbers(weights, totals, _fractions(rewards))


def _fractions(ratios: Sequence[Ratio]) -> list[Fraction]:
    table = {ratio: Fraction(*ratio) for ratio in set(ratios)}
    return list(map(table.__getitem__, ratios))


def exact_subset(arena: Arena, actions: Ints, transitions: Ints) -> ExactNumbers:
    """Return the exact numbers of these actions, whose transitions are listed."""
    weights, totals, rewards = arena.exact
    kept = actions.tolist()
    return ExactNumbers(
        [weights[k] for k in transitions.tolist()],
        [totals[a] for a in kept],
        [rewards[a] for a in kept],
    )


def _exact_with_rewards(arena: Arena, rewards: Numbers) -> ExactNumbers:
    return arena.exact._replace(rewards=_fractions(rewards.ratios()))
