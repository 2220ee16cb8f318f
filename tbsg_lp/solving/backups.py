"""Bellman backups that skip hopeless actions, and what one backup proves."""

import math
from typing import NamedTuple

import numpy as np

from tbsg_lp.arrays import EPSILON, Bools, Floats, Ints, frozen, scratch
from tbsg_lp.kernels import bellman
from tbsg_lp.kernels.threads import in_parallel, split
from tbsg_lp.solving.chain import LONG_ROW, Chain, work_of
from tbsg_lp.solving.problem import SAMPLE, Estimate, Problem

_SKIPPING_PAYS = 5  # Transitions an action; below that, reading beats deciding whether to read.
_FEW_RIVALS = 0.3
_FEW_TRANSITIONS = 20_000


class Target(NamedTuple):
    """The residual to reach: a share of the largest value, or an absolute amount."""

    relative: float
    absolute: float = 0.0
    ceiling: float = math.inf
    """Values far beyond this are of no use, and count as an overflow."""
    effort: float = math.inf
    """The most passes that one evaluation is worth."""


class Backup(NamedTuple):
    """One step of the Bellman equation from some values."""

    values: Floats
    choice: Ints
    switches: int
    signature: int
    """A hash of `choice`."""
    unsettled: float
    """The spread of the changes that the chosen actions made."""
    forgone: float
    """The most that any state could still gain by switching."""
    noise: float
    """A bound on the rounding error of any change."""
    shift: float
    """What the remaining steps are sure to add to every value, roughly."""
    scale: float
    """Roughly the largest absolute value after that shift."""

    @property
    def residual(self) -> float:
        """The spread of the changes under the best and the chosen actions alike."""
        return self.unsettled + 2 * self.forgone

    def goal(self, target: Target) -> float:
        """Return the residual that meets the target, or that rounding leaves if that is more."""
        wanted = max(target.relative * self.scale - 2 * self.noise, target.absolute)
        return max(wanted, self.noise / 2, bellman.UNDERFLOW)

    def estimate(self, problem: Problem) -> Estimate:
        """Return the values and strategies, with MacQueen's bound on their error.

        If a step changes every value by between low and high, all later steps together add
        between low and high, times discount / (1 - discount). That holds for the game and for
        each player's chosen strategy alike.
        """
        values = self.values + self.shift if self.shift else self.values
        if problem.ending is not None:
            return Estimate(values, self.choice)
        error = (problem.discount * (self.residual + 2 * self.noise)) / problem.leak
        error += 2 * (self.forgone + self.noise) + 4 * EPSILON * abs(self.shift)
        return Estimate(values, self.choice, error * (1 + 16 * EPSILON))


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
        self._problem, self._discount = problem, problem.discount
        transitions, actions = len(problem.indices), len(problem.reward)
        self._borders = split(problem.state_ptr, work_of(transitions, actions))
        worthwhile = transitions >= max(_SKIPPING_PAYS * actions, _FEW_TRANSITIONS)
        self._chain = chain if worthwhile else None
        (self._ceiling,) = scratch(actions)
        self._nobody = np.zeros(problem.size, bool)
        self._earlier: Floats | None = None
        self._drifts = np.zeros(2)

    def __call__(
        self, values: Floats, choice: Ints, held: Bools | None = None, margin: float = 0.0
    ) -> Backup:
        """Improve on `choice` in every state that is not held. `values` must not change later."""
        problem, discount, fresh = self._problem, self._discount, self._earlier is None
        least, most, fell, rose = bellman.extent(
            values, values if self._earlier is None else self._earlier
        )
        if fresh:
            fell, rose = least, most
        largest, self._earlier = max(most, -least), values
        out, improved = np.empty(problem.size), choice.copy()
        held = self._nobody if held is None else held
        arguments = (
            problem.arrays, problem.is_max, discount, values, held, margin, out, improved,
            self._ceiling, self._drifts,
        )  # fmt: skip
        if self._chain is not None:
            # The allowance covers the rounding of a worth when it is stored and when it is skipped.
            fall, rise = self._drifts.tolist()
            allowance = 8 * problem.rounding * (largest + abs(rise) + abs(fall))
            self._drifts[:] = fall + allowance - discount * fell, rise + allowance + discount * rose
        if self._chain is not None and self._worth_skipping(values, choice, fresh):
            self._chain.select(choice)
            parts = in_parallel(
                bellman.backup_skipping, self._borders, *arguments, self._chain.rows, fresh
            )
        else:
            parts = in_parallel(bellman.backup, self._borders, *arguments, problem.is_deterministic)
        low, high, forgone, switches, signature = parts[0]
        for part in parts[1:]:
            low, high, forgone = min(low, part[0]), max(high, part[1]), max(forgone, part[2])
            switches, signature = switches + part[3], signature + part[4]
        if not math.isfinite(least + most + low + high):
            raise OverflowError
        if problem.has_stops:  # A state that stops will not change again.
            low, high = min(low, 0.0), max(high, 0.0)
        # Only an action near its state's best counts, and its reward cannot be far beyond that.
        size = 3 * largest + max(high, -low) + forgone
        noise = problem.rounding * size + bellman.UNDERFLOW if size else 0.0
        leak = problem.leak
        shift = 0.0 if low <= 0 <= high or not leak else (low + high) / 2 * discount / leak
        scale = max(most + low + shift, -(least + high + shift), 0.0)
        return Backup(out, improved, switches, signature, high - low, forgone, noise, shift, scale)

    def _worth_skipping(self, values: Floats, choice: Ints, fresh: bool) -> bool:
        """Tell from a sample whether to pick out the rivals. Short rows are faster read in turn."""
        problem = self._problem
        if len(problem.indices) >= LONG_ROW * len(problem.reward) or problem.size < SAMPLE:
            return True
        actions, states = problem.sample
        chosen, owners, worths = choice[states], problem.is_max[states], np.empty(len(states))
        _, indptr, indices, probability, reward = problem.arrays
        rows = (
            frozen(indptr[chosen]),
            frozen(indptr[chosen + 1]),
            indices,
            probability,
            reward[chosen],
        )
        bellman.follow(0, len(states), rows, problem.discount, values, worths)
        signs = np.where(owners, 1.0, -1.0)
        bounds = signs * reward[actions] if fresh else self._ceiling[actions]
        rivals = bounds + self._drifts[owners.view(np.uint8)] >= signs * worths
        return bool(np.count_nonzero(rivals & (actions != chosen)) < _FEW_RIVALS * len(actions))
