"""The Markov chain of the chosen actions."""

import math

import numpy as np

from tbsg_lp.arrays import Floats, Ints, frozen, offsets
from tbsg_lp.kernels import bellman
from tbsg_lp.kernels.threads import in_parallel, split
from tbsg_lp.solving.problem import Problem

_CACHED = 2**16  # This many transitions stay in the processor's cache wherever they lie.
LONG_ROW = 48
_NO_ROOM = np.empty(0, np.int32), np.empty(0)


class Chain:
    """One action of each state. Short ones are copied side by side, to be read much faster."""

    def __init__(self, problem: Problem) -> None:
        size, transitions = problem.size, len(problem.indices)
        self.problem, self.discount = problem, problem.discount
        self.transitions = size * transitions // len(problem.reward)
        """About how many transitions one step reads."""
        self._borders = split(problem.state_ptr, self.transitions + 2 * size)
        self.gain = 0.0
        """Roughly what the last step added to every value."""
        self._choice: Ints | None = None
        self._selected, ends = np.full((2, size), -1, np.int32)
        starts: Ints
        if transitions <= _CACHED or self.transitions >= LONG_ROW * size:
            starts, room, source = ends.copy(), _NO_ROOM, (problem.indices, problem.probability)
        else:
            bellman.longest_actions(problem.state_ptr, problem.indptr, ends)
            slots = offsets(ends)
            starts, room = slots[:-1], (np.empty(slots[-1], np.int32), np.empty(slots[-1]))
            source = frozen(room[0][:]), frozen(room[1][:])
        reward = np.empty(size)
        self._writable = starts, ends, reward, *room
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
        self.gain = (least + most) / 2
        return out, most - least
