"""The Markov chain of the chosen actions."""

import math

import numpy as np

from tbsg_lp.arrays import Floats, Ints, frozen, scratch
from tbsg_lp.kernels import chains
from tbsg_lp.kernels.rows import Rows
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
        self.problem = problem
        self.transitions = size * transitions // len(problem.reward)
        """About how many transitions one step reads."""
        self._borders = split(problem.state_ptr, work_of(self.transitions, size))
        self.choice: Ints | None = None
        copying = transitions > _CACHED and self.transitions < LONG_ROW * size
        self.paths = copying and problem.is_deterministic
        """Whether state s has the one successor `rows[2][s]`."""
        slots = np.arange(size + 1, dtype=np.int32)
        if copying and not self.paths:
            chains.make_room(problem.state_ptr, problem.indptr, slots)
        room = int(slots[-1]) if copying else 0
        selected, ends, indices = scratch(size, size, room, dtype=np.int32)
        reward, probability = scratch(size, 0 if self.paths else room)
        starts, ends = slots[:-1], slots[1:] if self.paths else ends
        selected.fill(-1)
        self.gathered: chains.Gathered = selected, starts, ends, reward, indices, probability
        self.rows: Rows = (
            frozen(starts[:]),
            frozen(ends[:]),
            frozen(indices[:]) if copying else problem.indices,
            frozen(probability[:]) if len(probability) else problem.probability,
            reward,
        )

    def select(self, choice: Ints) -> None:
        """Switch to these actions. `choice` must not change later."""
        if choice is not self.choice:
            self.choice = choice
            arguments = self.problem.arrays, choice, self.gathered
            in_parallel(chains.select, self._borders, *arguments)

    def paying(self, reward: Floats) -> Rows:
        """Return the rows with other rewards."""
        return *self.rows[:4], reward

    def follow(self, values: Floats, reward: Floats | None = None) -> tuple[Floats, float]:
        """Take one step. Return the new values, and the spread of their changes."""
        rows, out = self.rows if reward is None else self.paying(reward), np.empty(len(values))
        least, most = (0.0, 0.0) if self.problem.has_stops else (math.inf, -math.inf)
        for low, high in in_parallel(
            chains.follow, self._borders, rows, self.problem.discount, values, out
        ):
            least, most = min(least, low), max(most, high)
        if not math.isfinite(most - least):
            raise OverflowError
        return out, most - least
