"""Progress reports and the time limit of one call of `certify`."""

import time

import numpy as np

from tbsg_lp.core.solution import Solution
from tbsg_lp.core.views import StateMap
from tbsg_lp.errors import TimeLimitError
from tbsg_lp.progress import Reporter

_SECONDS_BETWEEN_REPORTS = 0.25


class Watch:
    """Call it often: it reports the current stage, and raises once time has run out."""

    def __init__(self, reporter: Reporter, solution: Solution, deadline: float) -> None:
        self._reporter, self._solution, self._deadline = reporter, solution, deadline
        self._stages, self._note, self._next_report = 0, "", 0.0

    def begin(self, note: str) -> None:
        """Start another stage."""
        self._stages, self._note, self._next_report = self._stages + 1, note, 0.0
        self()

    def __call__(self) -> None:
        now = time.monotonic()
        if now > self._deadline:
            raise self._timeout()
        if now >= self._next_report:
            self._reporter.update(self._stages, self._note)
            self._next_report = now + _SECONDS_BETWEEN_REPORTS

    def _timeout(self) -> TimeLimitError:
        solution = self._solution
        error = TimeLimitError(
            f"time ran out while {self._note}; allow more, or ask for kind='enclosure'"
        )
        arena, values = solution.game.arena, solution.value.to_numpy()
        error.lower, error.upper = (
            StateMap[float](
                arena,
                np.where(
                    np.isinf(values),
                    values,
                    np.nextafter(values + side * solution.error_bound, side * np.inf),
                ),
            )
            for side in (-1, 1)
        )
        error.strategy, error.error_bound = solution.strategy, solution.error_bound
        return error
