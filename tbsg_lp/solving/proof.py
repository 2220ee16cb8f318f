"""Prove bounds on the values around an estimate, with or without a discount.

If u >= T u while Min keeps to a strategy, that strategy concedes at most u; likewise from below.
Writing u = v + e turns this into e >= advantage + discount * P e, the Bellman equation of an MDP
whose rewards are the advantages at v. So a rough solution of that MDP, checked, is a proof.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tbsg_lp.arrays import EPSILON, Bools, Floats, Ints, group_of
from tbsg_lp.kernels import bellman
from tbsg_lp.kernels.threads import in_parallel, split
from tbsg_lp.solving.attractors import end_components
from tbsg_lp.solving.backups import Target
from tbsg_lp.solving.evaluation import TooSlow
from tbsg_lp.solving.methods import auto, careful
from tbsg_lp.solving.monitor import Monitor
from tbsg_lp.solving.problem import Problem
from tbsg_lp.solving.subgames import maximisers_mdp

_QUICK_EFFORT = 500
_PLATEAU = 1e-14  # Values that differ by less than this share count as level.

Advantages = Callable[[Problem, Floats, Floats], tuple[Floats, Floats]]
"""From values in two parts to each action's advantage, and a bound on its error."""


class Enclosure(NamedTuple):
    """Bounds on the values and on what each strategy guarantees, as exact sums of three arrays."""

    choice: Ints
    lower: list[Floats]
    upper: list[Floats]

    def width(self) -> float:
        """Return a bound on the greatest distance between the two."""
        parts = [high - low for low, high in zip(self.lower, self.upper, strict=True)]
        return float(np.max(sum(parts) + 4 * EPSILON * sum(map(np.abs, parts))))


def advantages(problem: Problem, coarse: Floats, fine: Floats) -> tuple[Floats, Floats]:
    """Return each action's advantage at the values `coarse + fine`, and a bound on its error."""
    advantage, slack = np.empty((2, len(problem.reward)))
    in_parallel(
        bellman.advantages, split(problem.state_ptr, len(problem.indices)), problem.arrays,
        problem.discount, problem.leak, problem.rounding, coarse, fine, advantage, slack,
    )  # fmt: skip
    return advantage, slack


@dataclass(frozen=True, eq=False)
class Attempt:
    """An attempt to enclose the values, near `coarse + fine`, within about `width`."""

    problem: Problem
    coarse: Floats
    fine: Floats
    choice: Ints
    width: float
    monitor: Monitor
    measure: Advantages = advantages

    def prove(self) -> Enclosure | None:
        """Return an enclosure, or None if the estimate is not good enough for one."""
        advantage, slack = self.measure(self.problem, self.coarse, self.fine)
        if (excess := self._symmetric(advantage, slack)) is not None:
            centre = self.coarse, self.fine
            return Enclosure(self.choice, [*centre, -excess], [*centre, excess])
        # The leader's own guarantee comes first, as the cheaper way to expose a poor estimate.
        ending, sides = self.problem.ending, {}
        for sign in (-1, 1) if ending is None or ending.leader_is_max else (1, -1):
            side = self._one_side(sign, advantage, slack, plateaus=False)
            if side is None and ending is not None:
                side = self._one_side(sign, advantage, slack, plateaus=True)
            if side is None:
                return None
            sides[sign] = side
        return Enclosure(self.choice, sides[-1], sides[1])

    def _symmetric(self, advantage: Floats, slack: Floats) -> Floats | None:
        """Find one excess for both sides. That is cheap, and enough unless play can last long."""
        problem, choice = self.problem, self.choice
        gain = np.where(problem.is_max[problem.state_of], advantage, -advantage)
        gain[choice] = np.abs(gain[choice])
        gains = problem.with_reward(_rounded_up(gain, slack))
        kept = None
        if problem.endless.any():
            kept = self._close(gains)
            if not problem.graph.ends_surely(kept).all():
                return None
        return self._excess(gains, True, kept, None, quick=True)

    def _one_side(
        self, sign: int, advantage: Floats, slack: Floats, plateaus: bool
    ) -> list[Floats] | None:
        """Find the upper bound (sign 1) or the lower. Errors of opposite signs now cancel."""
        problem, centre, merged = self.problem, [self.coarse, self.fine], None
        allowed = problem.actions_against(self.choice, problem.is_max != (sign > 0))
        gains = problem.with_reward(_rounded_up(sign * advantage, slack))
        kept = allowed & self._close(gains)
        if problem.ending is not None:
            merged, kept = self._level(sign, kept, problem.ending.idle)
            if plateaus:
                merged, kept = self._join_plateaus(merged, kept)
            ended = problem.graph.stops[self.choice]
            coarse = np.where(ended, problem.reward[self.choice], self.coarse)
            centre = [coarse[merged], np.where(ended, 0.0, self.fine)[merged]]
            advantage, slack = self.measure(problem, *centre)
            gains = problem.with_reward(_rounded_up(sign * advantage, slack))
        excess = self._excess(gains, allowed, kept, merged, quick=False)
        return None if excess is None else [*centre, sign * excess]

    def _level(self, sign: int, kept: Bools, idle: Bools) -> tuple[Ints, Bools]:
        """Return the state whose bound each state takes, and the actions that still matter.

        Where the free player can idle for ever, only exactly level bounds can hold. Where it is all
        but sure of its best payoff, it can dawdle for ages, and that payoff is bound enough.
        """
        problem, stops = self.problem, self.problem.graph.stops
        payoff = np.where(stops[self.choice], sign * problem.reward[self.choice], -np.inf)
        best = int(payoff.argmax())
        sure = ~stops[self.choice] & (sign * self.coarse >= payoff[best] - self.width / 3)
        sure &= (idle | stops).all()
        kept = kept & ~sure[problem.state_of]
        flat = _steepest(problem, self.coarse) <= 4 * self.width
        merged, staying = end_components(problem.graph, kept & flat & idle)
        return np.where(sure, best, merged), kept & ~staying

    def _join_plateaus(self, merged: Ints, kept: Bools) -> tuple[Ints, Bools]:
        """Level the states of all but equal value too, among which play can last for ages."""
        problem, values = self.problem, self.coarse[merged]
        playing = np.flatnonzero(~problem.graph.stops[self.choice[merged]])
        playing = playing[np.argsort(values[playing], kind="stable")]
        steps = np.diff(values[playing], prepend=-np.inf) > _PLATEAU * np.abs(values[playing])
        merged = merged.copy()
        merged[playing] = playing[steps][np.cumsum(steps) - 1]
        kept = kept & _leaving(problem, merged)
        # Joined states can form end components that they did not form apart.
        joined, _, group = maximisers_mdp(problem, kept, merged, self.choice)
        component, _ = end_components(joined.graph, ~joined.graph.stops)
        merged = np.flatnonzero(merged == np.arange(problem.size))[component[group]]
        return merged, kept & _leaving(problem, merged)

    def _close(self, gains: Problem) -> Bools:
        """Return the actions that lose so little that they may matter."""
        close = gains.reward >= -2 * self.width
        close[self.choice] = True
        return close

    def _excess(
        self, gains: Problem, allowed: Bools | bool, kept: Bools | None, merged: Ints | None,
        quick: bool,
    ) -> Floats | None:  # fmt: skip
        """Return a small e with e >= reward + discount * P e for every allowed action, or None."""
        zeros, stops = np.zeros(gains.size), gains.graph.stops
        stopped, last = stops[self.choice], gains.reward[self.choice]
        greatest = float(gains.reward.max(where=allowed, initial=0.0))
        if greatest == 0:
            return zeros
        if 4 * greatest <= self.width * gains.leak:
            return np.where(stopped, last.clip(0), greatest / gains.leak * (1 + 4 * EPSILON))
        # A bonus for each step leaves room for the error of solving. A smaller one is more work,
        # and must stay above the rounding of the excess itself, whose size is a guess at first.
        bonus = greatest if quick else 30 * gains.rounding * greatest
        for _ in range(2):
            padded = gains.with_reward(np.where(stops, gains.reward, gains.reward + bonus))
            mdp, start, group = maximisers_mdp(padded, kept, merged, self.choice)
            try:
                target = Target(
                    0.0, bonus / 4, self.width / 2, _QUICK_EFFORT if quick else math.inf
                )
                excess = (auto if quick else careful)(mdp, start, target, self.monitor).values[
                    group
                ]
            except (OverflowError, TooSlow):
                return None
            excess[stopped] = last[stopped]
            advantage, slack = advantages(gains, excess, zeros)
            largest = float(np.abs(excess).max())
            if (advantage + slack <= 0).all(where=allowed):
                return excess if largest <= self.width / 2 else None
            if bonus >= (bonus := 20 * gains.rounding * largest):
                break
        return None


def _leaving(problem: Problem, merged: Ints) -> Bools:
    """Return whether each action stops play, or can leave the states merged with its own."""
    action, leaving = group_of(problem.indptr), problem.graph.stops.copy()
    leaving[action[merged[problem.indices] != merged[problem.state_of[action]]]] = True
    return leaving


def _steepest(problem: Problem, values: Floats) -> Floats:
    """Return each action's largest difference between a successor's value and its state's."""
    action, steepest = group_of(problem.indptr), np.zeros(len(problem.reward))
    differences = values[problem.indices] - values[problem.state_of[action]]
    np.maximum.at(steepest, action, np.abs(differences))
    return steepest


def _rounded_up(amount: Floats, slack: Floats) -> Floats:
    # Scaled before adding, since a reward may be the largest double.
    return amount + (slack + (2 * EPSILON * np.abs(amount) + 2 * EPSILON * slack))
