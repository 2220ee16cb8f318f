"""One persistent HiGHS model of a linear program with equality constraints."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import highspy
import numpy as np

from tbsg_lp.arrays import Floats, Ints
from tbsg_lp.errors import SolverError

_OPTIONS = {
    "output_flag": False,
    "solver": "simplex",
    "small_matrix_value": 1e-12,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-10,
}
_PRIMAL_SIMPLEX = 4
_QUICK_ROWS = 100  # Such a model is solved before anyone could interrupt it.
_POLL_SECONDS = 0.05


class Optimum(NamedTuple):
    """HiGHS's answer, good to its own absolute tolerances only."""

    primal: Floats
    dual: Floats
    pivots: int


def _checked(status: Any, call: str) -> None:
    if status == highspy.HighsStatus.kError:
        raise SolverError(f"HiGHS refused {call}")


class LinearProgram:
    """Optimise `cost @ x` subject to `matrix @ x == rhs` and `0 <= x <= upper`.

    HiGHS drops coefficients up to 1e-12, so callers must check what it returns.
    """

    def __init__(self, matrix: Any, cost: Floats, rhs: Floats, maximise: bool) -> None:
        self._highs = highspy.Highs()
        for name, value in _OPTIONS.items():
            _checked(self._highs.setOptionValue(name, value), f"the option {name}")
        self._rows, columns = matrix.shape
        self._upper = np.full(columns, np.inf)
        sense = highspy.ObjSense.kMaximize if maximise else highspy.ObjSense.kMinimize
        status = self._highs.passModel(
            columns, self._rows, matrix.nnz, int(highspy.MatrixFormat.kColwise), int(sense), 0.0,
            cost, np.zeros(columns), self._upper, rhs, rhs,
            matrix.indptr, matrix.indices, matrix.data, np.zeros(columns, np.int32),
        )  # fmt: skip
        _checked(status, "the model")

    def set_upper(self, upper: Floats) -> None:
        """Change the upper bounds, keeping the basis."""
        changed = np.flatnonzero(upper != self._upper).astype(np.int32)
        zeros = np.zeros(len(changed))
        _checked(
            self._highs.changeColsBounds(len(changed), changed, zeros, upper[changed]), "bounds"
        )
        self._upper = upper

    def set_basis(self, columns: Ints) -> None:
        """Start the next solve from a feasible basis: these columns, one for each row."""
        status = highspy.HighsBasisStatus
        statuses = np.full(len(self._upper), status.kLower, object)
        statuses[columns] = status.kBasic
        basis = highspy.HighsBasis()
        basis.col_status, basis.row_status = statuses.tolist(), [status.kLower] * self._rows
        basis.alien = False  # Otherwise HiGHS factorises it once more, just to check it.
        _checked(self._highs.setBasis(basis), "the basis")
        _checked(self._highs.setOptionValue("simplex_strategy", _PRIMAL_SIMPLEX), "an option")

    def solve(self, check: Callable[[], None]) -> Optimum | None:
        """Return the optimum, or None if HiGHS finds none. `check` may raise, to stop it."""
        if self._rows <= _QUICK_ROWS:
            self._highs.run()
        else:
            self._run_interruptibly(check)
        if self._highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        solution, pivots = self._highs.getSolution(), self._highs.getInfo().simplex_iteration_count
        return Optimum(np.array(solution.col_value), np.array(solution.row_dual), pivots)

    def _run_interruptibly(self, check: Callable[[], None]) -> None:
        # HiGHS looks at no clock while it factorises, so it runs on a thread that can be left.
        self._highs.HandleUserInterrupt = True
        worker: threading.Thread = self._highs.startSolve()
        try:
            while worker.is_alive():
                check()
                worker.join(_POLL_SECONDS)
        except BaseException:
            self._highs.cancelSolve()
            worker.join(10 * _POLL_SECONDS)
            raise
