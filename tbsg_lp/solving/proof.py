"""Prove bounds on the values around an estimate, with or without a discount.

If u >= T u while Min keeps to a strategy, that strategy concedes at most u; likewise from below.
Writing u = v + e turns this into e >= advantage + discount * P e, the Bellman equation of an MDP
whose rewards are the advantages at v. So a rough solution of that MDP, checked, is a proof.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tbsg_lp.arrays import EPSILON, Bools, Floats, Ints, frozen, group_of, offsets
from tbsg_lp.kernels import bellman
from tbsg_lp.kernels.threads import in_parallel, split
from tbsg_lp.solving.attractors import end_components
from tbsg_lp.solving.backups import Target
from tbsg_lp.solving.graph import Graph
from tbsg_lp.solving.methods import auto
from tbsg_lp.solving.monitor import Monitor
from tbsg_lp.solving.problem import Ending, Problem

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


def prove(
    problem: Problem, coarse: Floats, fine: Floats, choice: Ints, width: float, monitor: Monitor,
    measure: Advantages = advantages,
) -> Enclosure | None:  # fmt: skip
    """Try to enclose the values, near `coarse + fine`, within about `width`."""
    measured, states = measure(problem, coarse, fine), np.arange(problem.size, dtype=np.int32)
    # An action that loses more than the width cannot matter, as the last check confirms.
    gain = _rounded_up(np.where(problem.is_max[problem.state_of], 1, -1) * measured[0], measured[1])
    gain[choice] = _rounded_up(np.abs(measured[0][choice]), measured[1][choice])
    close = gain >= -2 * width
    if _always_ends(problem) or problem.graph.ends_surely(close).all():
        # One excess serves both sides, if the close actions of both players cannot go on for ever.
        everything = np.ones_like(close)
        excess = _excess(
            problem.with_reward(gain), everything, close, states, choice, width, monitor
        )
        if excess is None:
            return None
        return Enclosure(choice, [coarse, fine, -excess], [coarse, fine, excess])
    assert problem.ending is not None
    sides = []
    for sign in (-1, 1):
        allowed = problem.actions_against(choice, problem.is_max != (sign > 0))
        centre, (advantage, slack), merged, kept = [coarse, fine], measured, states, close & allowed
        if problem.ending.leader_is_max == (sign > 0):
            # Where the leader can idle for free, only exactly level bounds can hold.
            level = _steepest(problem, coarse) <= 4 * width
            merged, staying = end_components(problem.graph, kept & level & problem.ending.idle)
            centre, kept = [coarse[merged], fine[merged]], kept & ~staying
            advantage, slack = measure(problem, *centre)
        gains = problem.with_reward(_rounded_up(sign * advantage, slack))
        if (excess := _excess(gains, allowed, kept, merged, choice, width, monitor)) is None:
            return None
        sides.append([*centre, sign * excess])
    return Enclosure(choice, *sides)


def _steepest(problem: Problem, values: Floats) -> Floats:
    """Return each action's largest difference between a successor's value and its state's."""
    action = group_of(problem.indptr)
    steepest = np.zeros(len(problem.reward))
    np.maximum.at(
        steepest, action, np.abs(values[problem.indices] - values[problem.state_of[action]])
    )
    return steepest


def _always_ends(problem: Problem) -> bool:
    return problem.ending is None or not problem.graph.endless.any()


def _rounded_up(amount: Floats, slack: Floats) -> Floats:
    return amount + (slack + 2 * EPSILON * (np.abs(amount) + slack))


def _excess(
    gains: Problem, allowed: Bools, close: Bools, merged: Ints, choice: Ints, width: float,
    monitor: Monitor,
) -> Floats | None:  # fmt: skip
    """Return e with e >= reward + discount * P e for every allowed action, or None."""
    zeros, stops = np.zeros(gains.size), gains.graph.stops
    greatest = float(gains.reward.max(where=allowed, initial=0.0))
    if greatest == 0:
        return zeros
    if 4 * greatest <= width * gains.leak:
        uniform = greatest / gains.leak * (1 + 4 * EPSILON)
        return np.where(stops[choice], gains.reward[choice].clip(0), uniform)
    # A bonus for each step leaves room for the error of solving. A smaller one is more work.
    found = None
    for bonus in (greatest, greatest * 1e-6):
        padded = np.where(stops, gains.reward, gains.reward + bonus)
        mdp, group = _merged_mdp(gains.with_reward(padded), close, merged)
        excess = auto(mdp, None, Target(0.0, bonus / 4), monitor).values[group]
        excess[stops[choice]] = gains.reward[choice[stops[choice]]]
        advantage, slack = advantages(gains, excess, zeros)
        if not (advantage + slack <= 0).all(where=allowed):
            break
        found = excess
        if excess.max() <= width / 2:
            break
    return found


def _merged_mdp(problem: Problem, kept: Bools, merged: Ints) -> tuple[Problem, Ints]:
    """Return the maximiser's MDP of the kept actions, with each state joined to `merged[state]`."""
    everyone = np.ones(problem.size, bool)
    if _always_ends(problem):  # The other actions do no harm, and the graph is already analysed.
        return problem.with_reward(problem.reward, is_max=everyone), merged

    from scipy.sparse import csr_array

    is_first = merged == np.arange(problem.size)
    group, size = offsets(is_first)[merged], int(is_first.sum())
    actions = np.flatnonzero(kept)
    owner = group[problem.state_of[actions]]
    actions = actions[np.argsort(owner, kind="stable")]
    rows = problem.matrix()[actions]
    rows = csr_array((rows.data, group[rows.indices], rows.indptr), (len(actions), size))
    rows.sum_duplicates()
    graph = Graph(frozen(offsets(np.bincount(owner))), frozen(rows.indptr), frozen(rows.indices))
    everyone, nothing = everyone[:size], np.zeros(len(actions), bool)
    safe = graph.attractor(everyone, ~nothing, graph.stops).witness
    ending = Ending(True, nothing, nothing, safe)
    mdp = Problem(
        graph.state_ptr, graph.indptr, graph.indices, rows.data, problem.reward[actions], everyone,
        problem.exact_discount, problem.rounding, ending, problem.has_stops,
    )  # fmt: skip
    return mdp, group
