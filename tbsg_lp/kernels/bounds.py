"""What one backup proves, and how closely to evaluate after it: formulas for Python and kernels."""

import math
from typing import NamedTuple

from tbsg_lp.arrays import EPSILON
from tbsg_lp.kernels.bellman import UNDERFLOW, Report
from tbsg_lp.kernels.jit import portable

Numbers = tuple[float, float, float, bool]
"""A problem's discount, leak and rounding, and whether any action stops play."""


class Gap(NamedTuple):
    """How far some values are from satisfying the Bellman equation."""

    switches: int
    signature: int
    """A hash of the chosen actions."""
    unsettled: float
    """The spread of the changes that the chosen actions made."""
    forgone: float
    """The most that any state could still gain by switching."""
    residual: float
    """The spread of the changes under the best and the chosen actions alike."""
    noise: float
    """A bound on the rounding error of any change."""
    shift: float
    """What the remaining steps are sure to add to every value, roughly."""
    scale: float
    """Roughly the largest absolute value after that shift."""


@portable
def gap_of(report: Report, least: float, most: float, numbers: Numbers) -> Gap:
    """Sum up a backup of values between `least` and `most`."""
    low, high, forgone, switches, signature = report
    discount, leak, rounding, has_stops = numbers
    if has_stops:  # A state that stops will not change again.
        low, high = min(low, 0.0), max(high, 0.0)
    # Only an action near its state's best counts, and its reward cannot be far beyond that.
    size = 3 * max(most, -least) + max(high, -low) + forgone
    noise = rounding * size + UNDERFLOW if size else 0.0
    shift = 0.0 if low <= 0 <= high or not leak else (low + high) / 2 * discount / leak
    scale = max(most + low + shift, -(least + high + shift), 0.0)
    return Gap(
        switches, signature, high - low, forgone, high - low + 2 * forgone, noise, shift, scale
    )


@portable
def goal_of(gap: Gap, relative: float, absolute: float) -> float:
    """Return the residual that meets a target, or that rounding leaves if that is more."""
    wanted = max(relative * gap.scale - 2 * gap.noise, absolute)
    return max(wanted, gap.noise / 2, UNDERFLOW)


@portable
def error_of(gap: Gap, discount: float, leak: float) -> float:
    """Return MacQueen's bound on the error of the new values plus the shift, and of the strategies.

    If a step changes every value by between low and high, all later steps together add between low
    and high, times discount / (1 - discount). That holds for the game and for each player's chosen
    strategy alike.
    """
    error = discount * (gap.residual + 2 * gap.noise) / leak
    error += 2 * (gap.forgone + gap.noise) + 4 * EPSILON * abs(gap.shift)
    return error * (1 + 16 * EPSILON)


@portable
def rough_share(switches: int, size: int, cheap: bool) -> float:
    """Return the share of the residual that the next evaluation may leave.

    The more states switch, the sooner its values will be out of date. After very few switches,
    though, there are likely to be no more, and a `cheap` evaluation may as well be the last.
    """
    if cheap and switches < size ** (1 / 3):
        return 0.0
    return min(0.2 * math.sqrt(switches / size), 0.1)
