"""Checks of the counts and seeds that many functions take."""

import numpy as np

from tbsg_lp.core.numbers import Number, exact
from tbsg_lp.errors import ModelError

Seed = int | np.random.SeedSequence | np.random.Generator | None


def whole(value: Number, name: str, least: int = 0, most: int | None = None) -> int:
    """Return a count, which may be written as a float such as 1e6."""
    number = exact(value, name)
    if number.denominator != 1 or number < least or (most is not None and number > most):
        upto = "" if most is None else f" to {most:,}"
        raise ModelError(f"{name} is {value}; give a whole number from {least}{upto}")
    return int(number)


def generator(rng: Seed) -> np.random.Generator:
    """Return the generator that an `rng=` argument means."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ModelError(
            f"rng is {rng!r}; give a whole number from 0, or a numpy Generator"
        ) from None
