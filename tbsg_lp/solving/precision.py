"""Turn a method's estimate into an answer with a proven error, at rising working precision.

Most answers are proven by their last backup. Otherwise come a finer proof, refinement in two
doubles, refinement against the exact numbers, and last of all exact strategy iteration.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import numpy as np

from tbsg_lp.arrays import EPSILON, Floats, Ints, magnitude
from tbsg_lp.errors import SolverError
from tbsg_lp.kernels.bellman import UNDERFLOW, holds_at_own_scale
from tbsg_lp.solving.attractors import keep_playable
from tbsg_lp.solving.backups import Backups, Target
from tbsg_lp.solving.evaluation import TooSlow
from tbsg_lp.solving.methods import Method, auto, careful, first_estimate
from tbsg_lp.solving.monitor import Monitor
from tbsg_lp.solving.problem import Estimate, Problem
from tbsg_lp.solving.proof import Advantages, Attempt, Enclosure, advantages
from tbsg_lp.solving.subgames import Cutter

BLURRED = 1000
"""A state is solved again at its own scale if its error may be this many times `tol` of that."""
_ASSUMED_STEPS = 1e4  # How long undiscounted play is first taken to last; the proof finds out.
_EXACT_IS_CHEAP = 300  # States.
_SHARP = 1e-12
_TINY = 1e-290


def target_for(problem: Problem, tol: float) -> Target:
    """Return the residual that should make the error at most `tol` of the largest value."""
    return Target(0.9 * tol * (problem.leak if problem.ending is None else 1 / _ASSUMED_STEPS))


def _attempts(
    problem: Problem, tol: float, start: Estimate | None
) -> Iterator[tuple[Estimate | None, Target]]:
    """Yield where to start and what to ask for, until an attempt succeeds.

    A start that is far out of scale can drown the rewards in rounding. And without a discount,
    iterative evaluation can mistake play that lasts for ages for a gain.
    """
    yield start, (target := target_for(problem, tol))
    if start is not None:
        yield None, target
    if problem.ending is not None:
        yield None, target._replace(outright=True)


def solve_problem(
    problem: Problem, tol: float, start: Estimate | None = None, method: Method = auto,
    monitor: Monitor | None = None,
) -> Estimate:  # fmt: skip
    """Return an estimate whose proven error is at most `tol` times its largest value."""
    monitor, choice = monitor or Monitor(), None
    if start is not None:
        monitor.latest[problem] = start
    for first, target in _attempts(problem, tol, start):
        if target.outright and problem.size <= _EXACT_IS_CHEAP:
            break
        with suppress(ArithmeticError, TooSlow), np.errstate(all="ignore"):
            monitor.latest[problem] = estimate = method(problem, first, target, monitor)
            choice = estimate.choice
            if proven := _proven(problem, estimate, tol, monitor):
                sharp = _sharpen(problem, proven, tol, monitor)
                if proven := sharp if sharp is proven else _proven(problem, sharp, tol, monitor):
                    return proven
    return _exactly(problem, first_estimate(problem).choice if choice is None else choice, monitor)


def _proven(problem: Problem, estimate: Estimate, tol: float, monitor: Monitor) -> Estimate | None:
    """Return the estimate or a refinement of it, with an error that meets the tolerance."""
    if estimate.error <= tol * magnitude(estimate.values) < math.inf:
        return estimate
    thorough = problem.size > _EXACT_IS_CHEAP
    for enclosure, centre in _enclosures(problem, estimate, tol, monitor, thorough):
        lower, upper = (large + (small + excess) for large, small, excess in enclosure[1:])
        values = centre.clip(lower, upper)
        error = enclosure.width() * (1 + EPSILON) + 2 * EPSILON * magnitude(values)
        if error <= tol * magnitude(values):
            return Estimate(values, enclosure.choice, error)
    return None


def enclose(
    problem: Problem, tol: float, start: Estimate | None = None, monitor: Monitor | None = None
) -> Enclosure:
    """Return an enclosure at most `tol` times the largest value wide."""
    monitor = monitor or Monitor()
    for first, target in _attempts(problem, tol / 4, start):
        with suppress(ArithmeticError, TooSlow), np.errstate(all="ignore"):
            estimate = auto(problem, first, target, monitor)
            for enclosure, _ in _enclosures(problem, estimate, tol, monitor, thorough=True):
                if enclosure.width() <= tol * magnitude(enclosure.upper[0]):
                    return enclosure
    raise SolverError(f"this game is too ill-conditioned to enclose its values within {tol:g}")


def _enclosures(
    problem: Problem, estimate: Estimate, tol: float, monitor: Monitor, thorough: bool
) -> Iterator[tuple[Enclosure, Floats]]:
    """Yield ever narrower enclosures, with the values they surround, by iterative refinement.

    The game whose rewards are the advantages at v has the same optimal strategies as the
    original, and its values are the error of v.
    """
    measures: list[Advantages] = [advantages] * 3
    if thorough and problem.make_exact is not None:
        measures += [_exact_advantages] * 2
    coarse, choice, _ = estimate
    fine = np.zeros(problem.size)
    for attempt, measure in enumerate(measures):
        if not math.isfinite(width := 0.9 * tol * magnitude(coarse)):
            return
        if attempt:
            errors = problem.with_reward(measure(problem, coarse, fine)[0])
            start = Estimate(np.zeros(problem.size), choice)
            # Chasing gains too small to matter could lead into play that lasts for ages.
            enough = width * (problem.leak or 1e-4) / 1e4**attempt
            target = target_for(problem, 1e-6)._replace(absolute=enough)
            correction, choice, _ = careful(errors, start, target, monitor)
            fine = fine + correction
            total = coarse + fine
            fine, width = (coarse - total) + fine, 0.9 * tol * magnitude(total)
            blur = min(width, 1e-6 * magnitude(correction))
            coarse, choice, _ = _sharpen(problem, Estimate(total, choice, blur), tol, monitor)
            fine = np.where(coarse == total, fine, 0.0)
        if not problem.reward[choice].any():  # Only exact zeros are near enough to 0.
            coarse = fine = np.zeros(problem.size)
        enclosure = Attempt(problem, coarse, fine, choice, width, monitor, measure).prove()
        monitor.record(
            "proof", problem.size, 0, math.inf if enclosure is None else enclosure.width()
        )
        if enclosure is not None:
            yield enclosure, coarse


def _exact_advantages(problem: Problem, coarse: Floats, fine: Floats) -> tuple[Floats, Floats]:
    from tbsg_lp.solving.exact import exact_advantages

    advantage = exact_advantages(problem, [coarse, fine])
    slack = advantages(problem, coarse, fine)[1]
    return advantage, np.minimum(slack, EPSILON * np.abs(advantage) + UNDERFLOW)


def _sharpen(problem: Problem, estimate: Estimate, tol: float, monitor: Monitor) -> Estimate:
    """Solve again, at their own scale, the states whose values are small against the error.

    The result has a proven error if no value moves far, and if there is a discount or no switch.
    """
    small = estimate.error / (BLURRED * tol)
    blurred = np.abs(estimate.values) < small
    if not np.count_nonzero(blurred):
        return estimate
    if problem.has_stops and not (blurred := blurred & ~problem.graph.stops[estimate.choice]).any():
        return estimate
    states = blurred.nonzero()[0].astype(np.int32)
    # A residual allows an error 1 / leak times its size, so near 1 even rounding could hide a blur.
    share = max(min(tol, 1e-9) * problem.leak, 4 * problem.rounding)
    if share <= BLURRED * tol * problem.leak and holds_at_own_scale(
        states, problem.arrays, problem.is_max, problem.discount, estimate.values, estimate.choice,
        share,
    ):  # fmt: skip
        return estimate
    (values, choice, _), cutter = estimate.copied(), Cutter(problem)
    while len(states) and small > _TINY:
        part = cutter.subgame(states, values)
        start = part.restrict(Estimate(values, choice))
        start.values[:] = 0  # The old values may be nothing but the error.
        solved = auto(part.problem, start, target_for(problem, _SHARP), monitor)
        part.write_back(solved, Estimate(values, choice))
        small = min(small / 10, magnitude(solved.values) * 1e-6)
        states = states[np.abs(values[states]) < small]
    choice = keep_playable(problem, choice, estimate.choice)
    if problem.ending is None and not np.array_equal(choice, estimate.choice):
        everyone = np.ones(problem.size, bool)
        estimate = Backups(problem)(values, choice, everyone).estimate(problem)
    error = estimate.error + magnitude(values - estimate.values)
    if np.array_equal(choice, estimate.choice) and error <= tol * magnitude(values):
        return Estimate(values, choice, error * (1 + 2 * EPSILON))
    return Estimate(values, choice)


def _exactly(problem: Problem, choice: Ints, monitor: Monitor) -> Estimate:
    from tbsg_lp.solving.exact import TooLargeError, exact_solution

    try:
        fractions, choice = exact_solution(problem, choice, monitor.check)
    except TooLargeError as refusal:
        raise TooLargeError(
            f"doubles cannot prove this tolerance, as when play can last 1e13 steps or more, and "
            f"{refusal}; try a larger tol, or a discount further from 1"
        ) from None
    monitor.record("exact arithmetic", problem.size, 0, 0.0)
    values, error = rounded(fractions)
    return Estimate(values, choice, error)


def rounded(fractions: list[Fraction]) -> tuple[Floats, float]:
    """Return the nearest doubles, and a bound on their error."""
    try:
        values = np.array([float(fraction) for fraction in fractions])
    except OverflowError:
        raise SolverError("a value is beyond the range of doubles; rescale the rewards") from None
    return values, math.ulp(magnitude(values)) if any(fractions) else 0.0
