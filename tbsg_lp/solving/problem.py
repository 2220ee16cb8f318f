"""The one form of game that solvers see, whatever the objective was."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tbsg_lp.arrays import Bools, Floats, Ints
from tbsg_lp.core.arena import ExactNumbers
from tbsg_lp.solving.graph import Graph

SAMPLE = 200
_SPREAD = np.sort(np.arange(SAMPLE) * 0.6180339887 % 1)  # Even, and in step with no pattern.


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
    certain: bool = False
    """Whether play is already known to stop almost surely, so that every strategy is sound."""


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

    size: int = field(init=False)
    discount: float = field(init=False)
    leak: float = field(init=False)
    """One minus the discount, rounded only after subtracting."""
    arrays: tuple[Ints, Ints, Ints, Floats, Floats] = field(init=False)
    """The offsets and numbers, as kernels take them."""
    numbers: tuple[float, float, float, bool] = field(init=False)
    """Likewise the discount, the leak, the rounding and `has_stops`."""

    def __post_init__(self) -> None:
        arrays = self.state_ptr, self.indptr, self.indices, self.probability, self.reward
        # numba compiles writable and read-only arrays separately, so allow it only one kind.
        for array in (*arrays, self.is_max):
            array.setflags(write=False)
        top, bottom = self.exact_discount.as_integer_ratio()
        discount, leak = top / bottom, (bottom - top) / bottom
        numbers = discount, leak, self.rounding, self.has_stops
        vars(self).update(
            size=len(self.is_max), discount=discount, leak=leak, arrays=arrays, numbers=numbers
        )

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

    @cached_property
    def endless(self) -> Bools:
        """Whether the players together can keep play from ever stopping, from each state."""
        if self.ending is None or self.ending.certain:
            return np.zeros(self.size, bool)
        return self.graph.endless

    @cached_property
    def sample(self) -> tuple[Ints, Ints]:
        """A few actions from all over the problem, and their states."""
        actions = (_SPREAD * len(self.reward)).astype(np.int32)
        return actions, self.state_ptr.searchsorted(actions, "right") - 1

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

    def with_reward(self, reward: Floats, is_max: Bools | None = None) -> Self:
        """Return the problem with other rewards, and perhaps other owners."""
        owners = self.is_max if is_max is None else is_max
        other = replace(self, reward=reward, is_max=owners, make_exact=None)
        vars(other)["graph"] = self.graph  # With all that it has already worked out.
        return other


class Estimate(NamedTuple):
    """Values, and each state's action as a position among all of a problem's actions."""

    values: Floats
    choice: Ints
    error: float = np.inf
    """A proven bound on the values' error and the strategies' loss, if one came for free."""

    def copied(self) -> "Estimate":
        """Return a copy that may be changed, and so has no proven error."""
        return Estimate(self.values.copy(), self.choice.copy())
