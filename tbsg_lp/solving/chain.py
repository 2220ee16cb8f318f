"""The Markov chain of the chosen actions."""

import math

import numpy as np

from tbsg_lp.arrays import Floats, Ints, frozen, scratch
from tbsg_lp.kernels import bellman
from tbsg_lp.kernels.threads import in_parallel, split
from tbsg_lp.solving.problem import Problem

_CACHED = 2**16  # This many transitions stay in the processor's cache wherever they lie.
LONG_ROW = 48


def work_of(transitions: int, rows: int) -> int:
    """Return what reading these rows costs, in transitions of short ones."""
    return transitions // (4 if transitions >= LONG_ROW * rows else 1) + 2 * rows


class Chain:
    """One action of each state. Short ones are copied side by side, to be read much faster."""

    def __init__(self, problem: Problem) -> None:
        size, transitions = problem.size, len(problem.indices)
        self.problem, self.discount = problem, problem.discount
        self.transitions = size * transitions // len(problem.reward)
        """About how many transitions one step reads."""
        self._borders = split(problem.state_ptr, work_of(self.transitions, size))
        self._choice: Ints | None = None
        longest = np.zeros(size, np.int32)
        if copying := transitions > _CACHED and self.transitions < LONG_ROW * size:
            bellman.longest_actions(problem.state_ptr, problem.indptr, longest)
        self.paths = copying and problem.is_deterministic
        """Whether state s has the one successor `rows[2][s]`."""
        room = int(longest.sum()) if copying else 0
        self._selected, starts, ends, indices = scratch(size, size, size, room, dtype=np.int32)
        reward, probability = scratch(size, room)
        self._selected.fill(-1)
        self._writable = starts, ends, reward, indices, probability
        source = problem.indices, problem.probability
        if copying:  # Each state gets room for its longest action.
            np.cumsum(longest, out=starts)
            starts -= longest
            source = frozen(indices[:]), frozen(probability[:])
        self.rows: bellman.Rows = frozen(starts[:]), frozen(ends[:]), *source, reward

    def select(self, choice: Ints) -> None:
        """Switch to these actions. `choice` must not change later."""
        if choice is not self._choice:
            self._choice = choice
            arguments = self.problem.arrays, choice, self._selected, *self._writable
            in_parallel(bellman.select, self._borders, *arguments)

    def paying(self, reward: Floats) -> bellman.Rows:
        """Return the rows with other rewards."""
        return *self.rows[:4], reward

    def follow(self, values: Floats, reward: Floats | None = None) -> tuple[Floats, float]:
        """Take one step. Return the new values, and the spread of their changes."""
        rows, out = self.rows if reward is None else self.paying(reward), np.empty(len(values))
        least, most = (0.0, 0.0) if self.problem.has_stops else (math.inf, -math.inf)
        for low, high in in_parallel(
            bellman.follow, self._borders, rows, self.discount, values, out
        ):
            least, most = min(least, low), max(most, high)
        if not math.isfinite(most - least):
            raise OverflowError
        return out, most - least
