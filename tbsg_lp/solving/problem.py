"""The one form of game that solvers see, whatever the objective was."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tbsg_lp.arrays import Bools, Floats, Ints, frozen
from tbsg_lp.core.arena import ExactNumbers
from tbsg_lp.solving.graph import Graph


class Ending(NamedTuple):
    """Why an undiscounted problem has finite values.

    One player, the leader, is worse off if play idles for ever. A strategy of the leader is
    *sound* if, whatever the follower does, play almost surely stops or keeps taking `paying`
    actions, which costs the follower without limit. The value is the best that a sound strategy
    guarantees. Switching only to strictly better actions keeps a strategy sound.
    """

    leader_is_max: bool
    paying: Bools
    idle: Bools
    """The actions whose reward in the game is exactly 0."""
    safe: Ints
    """A sound strategy, and one of the follower that stops play against every sound one."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Find v with v[s] = the owner's best of `reward[a] + discount * probability[a] @ v`.

    The layout is an arena's, but every state has an action. An action without successors stops
    play, and is its state's only one. Any other action's probabilities add up to exactly 1. Its
    successors are distinct, and in order if every state is among them.
    """

    state_ptr: Ints
    indptr: Ints
    indices: Ints
    probability: Floats
    reward: Floats
    is_max: Bools
    exact_discount: Fraction
    rounding: float
    ending: Ending | None
    """None if the discount is below 1."""
    has_stops: bool
    """Whether any action stops play."""
    make_exact: Callable[[], ExactNumbers] | None = None
    """None in the working copies that solvers derive. A stopping action has the total 1."""

    def __post_init__(self) -> None:
        # numba compiles writable and read-only arrays separately, so allow it only one kind.
        for array in (self.state_ptr, self.indptr, self.indices):
            frozen(array)
        frozen(self.probability), frozen(self.reward), frozen(self.is_max)

    @property
    def size(self) -> int:
        """The number of states."""
        return len(self.is_max)

    @property
    def discount(self) -> float:
        """The discount, rounded."""
        return self.exact_discount.numerator / self.exact_discount.denominator

    @property
    def leak(self) -> float:
        """One minus the discount, rounded only after subtracting."""
        numerator, denominator = self.exact_discount.as_integer_ratio()
        return (denominator - numerator) / denominator

    @property
    def is_deterministic(self) -> bool:
        """Whether every action has exactly one successor."""
        return len(self.indices) == len(self.reward) and not self.has_stops

    @cached_property
    def exact(self) -> ExactNumbers:
        """The numbers that the doubles approximate."""
        assert self.make_exact is not None
        return self.make_exact()

    @cached_property
    def graph(self) -> Graph:
        """The problem without its numbers."""
        return Graph(self.state_ptr, self.indptr, self.indices)

    @property
    def state_of(self) -> Ints:
        """The state of each action."""
        return self.graph.state_of

    @property
    def arrays(self) -> tuple[Ints, Ints, Ints, Floats, Floats]:
        """The offsets and numbers, in the order in which kernels take them."""
        return self.state_ptr, self.indptr, self.indices, self.probability, self.reward

    def actions_against(self, choice: Ints, held: Bools) -> Bools:
        """Return the actions that are left when the `held` states keep to `choice`."""
        allowed = ~held[self.state_of]
        allowed[choice] = True
        return allowed

    def matrix(self) -> Any:
        """Return the probabilities as a `scipy.sparse.csr_array` of actions by states."""
        from scipy.sparse import csr_array

        shape = len(self.reward), self.size
        return csr_array((self.probability, self.indices, self.indptr), shape=shape)

    def with_reward(self, reward: Floats) -> Self:
        """Return the problem with other rewards."""
        other = replace(self, reward=reward, make_exact=None)
        vars(other)["graph"] = self.graph  # With all that it has already worked out.
        return other


class Estimate(NamedTuple):
    """Values, and each state's action as a position among all of a problem's actions."""

    values: Floats
    choice: Ints
    error: float = np.inf
    """A proven bound on the values' error and the strategies' loss, if one came for free."""
