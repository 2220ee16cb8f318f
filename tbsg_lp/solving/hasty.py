"""Evaluation that bets on the easiest structure, and gives up as soon as that seems wrong."""

from functools import cached_property

import numpy as np

from tbsg_lp.arrays import Floats, Ints, scratch
from tbsg_lp.kernels import paths, structure
from tbsg_lp.kernels.threads import in_parallel, split
from tbsg_lp.solving.backups import Target, best_rewards
from tbsg_lp.solving.evaluation import Elimination, Evaluator, Single, Sweeps
from tbsg_lp.solving.monitor import Monitor
from tbsg_lp.solving.problem import Estimate, Problem

_STEPS = 16
_FEW = 0.03  # Once a smaller share of the values moves, only their predecessors are backed up.
_QUEUE = 0.2  # Of the states. Moves that go on for longer come from a cycle, so evaluate that.


class Hasty(Single):
    """Sweeps alone, for play that mixes or ends quickly."""

    kind: type[Evaluator] = Sweeps
    passes, rounds = 40, 64

    def start(self, given: Estimate | None) -> Estimate:
        """Return where to begin."""
        return given or best_rewards(self.chain.problem)


class Lookahead(Hasty):
    """For deterministic problems: follows the paths, and then takes steps of value iteration.

    Those are cheap here, and find long detours far sooner than switching one action at a time.
    """

    kind, rounds, looks_ahead = Elimination, 20, True

    def __init__(self, problem: Problem, monitor: Monitor, target: Target) -> None:
        super().__init__(problem, monitor)
        self._target = target
        self._borders = split(problem.state_ptr, 2 * len(problem.reward))
        self._room = scratch(problem.size, problem.size)

    def start(self, given: Estimate | None) -> Estimate:
        """Return where to begin."""
        values, choice, _ = super().start(given)
        return Estimate(self._look_ahead(values), choice)

    def __call__(self, choice: Ints, values: Floats, goal: float) -> tuple[Floats, Ints, str]:
        """Return values some steps beyond those of `choice`, `choice`, and what was used."""
        values, choice, step = super().__call__(choice, values, goal)
        return self._look_ahead(values), choice, f"{step}, lookahead"

    def _look_ahead(self, values: Floats) -> Floats:
        problem, (out, spare) = self.chain.problem, self._room
        scale = max(values.max(), -values.min())  # `magnitude` would copy them all.
        least = max(max(self._target.relative, problem.rounding) * scale, self._target.absolute) / 4
        rules = problem.arrays, problem.is_max, problem.discount, least
        for _ in range(_STEPS):
            self.monitor.check()
            moves = sum(in_parallel(paths.sweep, self._borders, *rules, values, out))
            if moves < _FEW * problem.size:
                if moves:
                    queue = np.empty(int(_QUEUE * problem.size), np.int32)
                    queue[:moves] = np.flatnonzero(np.abs(out - values) > least)
                    budget = _STEPS * len(problem.reward)
                    paths.pass_on(queue, moves, self._predecessors, *rules, out, budget)
                return out.copy()
            values, out, spare = out, spare, out
        return values.copy()

    @cached_property
    def _predecessors(self) -> tuple[Ints, Ints]:
        problem = self.chain.problem
        entry_ptr, entries = np.zeros(problem.size + 2, np.int32), np.empty_like(problem.indices)
        structure.transpose(problem.state_ptr, problem.indices, entry_ptr, entries)
        return entry_ptr, entries
