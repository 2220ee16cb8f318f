"""Exact or incomplete triangular factors of a strategy pair's equations."""

import math

import numpy as np

from tbsg_lp.arrays import Floats
from tbsg_lp.kernels import elimination, structure
from tbsg_lp.solving.chain import Chain
from tbsg_lp.solving.monitor import Monitor

MAX_FILL = 2**27
"""The most entries that factors may have: 1.5 GiB."""
_SLICE = 10**8  # The work between two looks at the clock.


class Factors:
    """Eliminates states in the order of their numbers, after peeling off those on no cycle."""

    def __init__(self, chain: Chain, monitor: Monitor) -> None:
        size = chain.problem.size
        self._chain, self._monitor, self._leak = chain, monitor, chain.problem.leak
        self._order, self._position, self._marks, self._heap = np.empty((4, size), np.int32)
        self._scale, self._leaks, self._dense = np.empty((3, size))
        self._pointers = np.zeros(2 * size + 1, np.int32)
        self._columns, self._weights = np.empty(12 * size, np.int32), np.empty(12 * size)
        self._core = 0

    @property
    def fill(self) -> int:
        """The number of entries in the factors."""
        return int(self._pointers[2 * self._core])

    def compute(self, drop: float, allowance: float) -> tuple[bool, float]:
        """Factorise, dropping small weights. Return whether that finished, and the work it takes.

        It gives up as soon as its pace shows that it will need more than `allowance`.
        """
        rows, discount = self._chain.rows, self._chain.problem.discount
        self._core = core = structure.peel(
            *rows[:3], self._order, self._position, self._chain.paths
        )
        self._marks[:core] = -1
        row = work = 0
        while True:
            row, spent = elimination.factor(
                row, core, int(min(allowance / 4 + 1, _SLICE)), rows, discount, self._leak,
                self._order, self._position, drop, self._pointers, self._columns, self._weights,
                self._scale, self._leaks, self._dense, self._marks, self._heap,
            )  # fmt: skip
            work += spent
            if row == core:
                return True, work
            if work * core > allowance * row:
                return False, work * core / row
            self._monitor.check()
            if (room := len(self._columns)) < self._pointers[2 * row] + core:
                if room >= MAX_FILL:
                    return False, math.inf
                self._columns = np.concatenate([self._columns, np.empty_like(self._columns)])
                self._weights = np.concatenate([self._weights, np.empty_like(self._weights)])

    def solve(self, reward: Floats) -> Floats:
        """Return the values of a reward for each state, approximately if weights were dropped."""
        chain, values = self._chain, np.empty(len(reward))
        elimination.substitute(
            self._core, chain.paying(reward), chain.problem.discount, self._order, self._pointers,
            self._columns, self._weights, self._scale, self._dense, values, chain.paths,
        )  # fmt: skip
        return values
