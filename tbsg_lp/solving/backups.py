"""Bellman backups that skip hopeless actions."""

import math
from typing import NamedTuple

import numpy as np

from tbsg_lp.arrays import Bools, Floats, Ints, scratch
from tbsg_lp.kernels import bellman, bounds, chains
from tbsg_lp.kernels.threads import in_parallel, split
from tbsg_lp.solving.chain import LONG_ROW, Chain, work_of
from tbsg_lp.solving.problem import SAMPLE, Estimate, Problem

_FEW_RIVALS = 0.15  # Beyond this share of the actions, it is faster to read them all in turn.
_FEW_TRANSITIONS = 20_000
_MOST_DRIFT = 1e290  # Any double plus or minus this is still finite.


class Target(NamedTuple):
    """The residual to reach: a share of the largest value, or an absolute amount."""

    relative: float
    absolute: float = 0.0
    ceiling: float = math.inf
    """Values far beyond this are of no use, and count as an overflow."""
    effort: float = math.inf
    """The most passes that one evaluation is worth."""
    outright: bool = False
    """Whether to evaluate by elimination alone, since a small residual has proved misleading."""


class Backup(NamedTuple):
    """One step of the Bellman equation from some values."""

    values: Floats
    choice: Ints
    gap: bounds.Gap

    def goal(self, target: Target) -> float:
        """Return the residual that meets the target, or that rounding leaves if that is more."""
        return bounds.goal_of(self.gap, target.relative, target.absolute)

    def estimate(self, problem: Problem) -> Estimate:
        """Return the values and strategies, with a bound on their error if there is a discount."""
        values = self.values + self.gap.shift if self.gap.shift else self.values
        if problem.ending is not None:
            return Estimate(values, self.choice)
        return Estimate(
            values, self.choice, bounds.error_of(self.gap, problem.discount, problem.leak)
        )


def best_rewards(problem: Problem) -> Estimate:
    """Return each state's best reward, and its action."""
    values, choice = np.empty(problem.size), np.empty(problem.size, np.int32)
    in_parallel(
        bellman.first_step, split(problem.state_ptr, len(problem.reward)),
        problem.state_ptr, problem.reward, problem.is_max, values, choice,
    )  # fmt: skip
    return Estimate(values, choice)


class Backups:
    """Successive backups of one problem.

    When no value rises by more than d, no action's worth does either. So an action that was far
    behind need not be read again until the values have moved far enough for it to catch up.
    That takes a `chain`, to hold the chosen actions.
    """

    def __init__(self, problem: Problem, chain: Chain | None = None) -> None:
        self._problem = problem
        transitions, actions = len(problem.indices), len(problem.reward)
        self._borders = split(problem.state_ptr, work_of(transitions, actions))
        self._chain = chain if transitions >= _FEW_TRANSITIONS else None
        self._ceilings = np.zeros(2), np.full(problem.size, np.inf), scratch(actions)[0]
        self._nobody = np.zeros(problem.size, bool)
        self._earlier: tuple[Floats, Ints] | None = None

    def __call__(
        self, values: Floats, choice: Ints, held: Bools | None = None, margin: float = 0.0
    ) -> Backup:
        """Improve on `choice` in every state that is not held. No array may change later."""
        problem, fresh = self._problem, self._earlier is None
        least, most = self._move_to(values, choice)
        chain, out, improved = self._chain, np.empty(problem.size), choice.copy()
        self._earlier = values, improved
        arguments = (
            problem.arrays, problem.is_max, problem.discount, values,
            self._nobody if held is None else held, margin, out, improved, self._ceilings,
            chains.NOWHERE if chain is None else chain.gathered,
        )  # fmt: skip
        if chain is not None and self._worth_skipping(values, choice, fresh):
            chain.select(choice)
            parts = in_parallel(
                bellman.backup_skipping, self._borders, *arguments, chain.rows, fresh
            )
        else:
            parts = in_parallel(bellman.backup, self._borders, *arguments, problem.is_deterministic)
        if chain is not None:
            chain.choice = improved
        low, high, forgone, switches, signature = parts[0]
        for part in parts[1:]:
            low, high, forgone = min(low, part[0]), max(high, part[1]), max(forgone, part[2])
            switches, signature = switches + part[3], signature + part[4]
        if not math.isfinite(least + most + low + high):
            raise OverflowError
        report = low, high, forgone, switches, signature
        return Backup(out, improved, bounds.gap_of(report, least, most, problem.numbers))

    def _move_to(self, values: Floats, choice: Ints) -> tuple[float, float]:
        """Keep the ceilings true of these values and actions. Return the extreme values."""
        problem, (drifts, runner_up, _) = self._problem, self._ceilings
        earlier, chosen = self._earlier or (values, choice)
        least, most, fell, rose = bellman.extent(values, earlier)
        if self._chain is not None:
            if self._earlier is None:
                fell, rose = least, most
            # The allowance covers the rounding of a worth when it is stored and when it is skipped.
            fall, rise = drifts.tolist()
            allowance = 8 * problem.rounding * (max(most, -least) + abs(rise) + abs(fall))
            drifts[0] = fall = fall + allowance - problem.discount * fell
            drifts[1] = rise = rise + allowance + problem.discount * rose
            if not abs(fall) + abs(rise) < _MOST_DRIFT:  # Ceilings may overflow, so skip no more.
                self._chain = None
            if choice is not chosen:
                runner_up[choice != chosen] = np.inf
        return least, most

    def _worth_skipping(self, values: Floats, choice: Ints, fresh: bool) -> bool:
        """Tell from a sample whether to pick out the rivals. Short rows are faster read in turn."""
        problem = self._problem
        if len(problem.indices) >= LONG_ROW * len(problem.reward):
            return True
        rivals = bellman.count_rivals(
            problem.sample, problem.arrays, problem.is_max, problem.discount, values, choice,
            self._ceilings, fresh,
        )  # fmt: skip
        # At first, the chain is yet to be gathered.
        return rivals < _FEW_RIVALS * SAMPLE / (1 + fresh)
