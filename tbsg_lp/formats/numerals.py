"""Numbers as text in files."""

import re
from decimal import Decimal
from fractions import Fraction

import numpy as np

from tbsg_lp.arrays import Bools
from tbsg_lp.core.numbers import float_ratio
from tbsg_lp.errors import FormatError

MAX_DIGITS = 200_000
FLOAT_DIGITS = 17
"""A decimal of up to this many digits is read as a float; a longer one is exact."""
SMALLEST_FLOAT, LARGEST_FLOAT = 1e-300, 2.0**53
"""Outside these, a float's shortest decimal need not be the decimal that it was read from."""
_CACHED_BYTES = 2**18
_OVERLAP = 64
_RATIO = re.compile(r"([-+]?[0-9]+)(?:/(0*[1-9][0-9]*))?")


def decimal(text: str) -> float | str:
    """Return what an unquoted decimal means: a float, or the text itself where that is exact.

    >>> decimal("0.3333333333333333"), decimal("0.333333333333333333333")
    (0.3333333333333333, '0.333333333333333333333')
    """
    number = float(text)
    ordinary = SMALLEST_FLOAT < abs(number) < LARGEST_FLOAT
    if ordinary and len(text) <= FLOAT_DIGITS:
        return number
    digits = len(text.lower().partition("e")[0].replace(".", "").strip("+-0"))
    if text.lstrip("+-").isdigit():
        return text if digits else number
    return number if ordinary * FLOAT_DIGITS >= digits or _printed_float(number, digits) else text


def _printed_float(number: float, digits: int) -> bool:
    return FLOAT_DIGITS - 1 <= digits <= FLOAT_DIGITS and 0 < abs(number) < float("inf")


def may_exceed_floats(data: bytes) -> bool:
    """Tell whether text may hold a decimal that is too long or too small to be read as a float.

    >>> may_exceed_floats(b"0.012345678901234567,1e-99"), may_exceed_floats(b"1e-400")
    (False, True)
    """
    for start in range(0, len(data), _CACHED_BYTES):
        text = np.frombuffer(data, np.uint8)[start : start + _CACHED_BYTES + _OVERLAP]
        if len(text) < _CACHED_BYTES + _OVERLAP:
            text = np.pad(text, (0, _OVERLAP))
        digit = text - ord("0") < 10
        with_point = _starts_run(digit | (text == ord(".")), FLOAT_DIGITS + 2)
        long = _starts_run(digit, FLOAT_DIGITS + 1)[:-1] | with_point
        if (long & (text[: len(long)] > ord("0"))).any():
            return True
        # A tiny number has an exponent of three digits, or enough zeros to show in a sample.
        exponent = ((text[:-4] | 32) == ord("e")) & (text[1:-3] == ord("-"))
        if exponent.any() and (exponent & _starts_run(digit[2:], 3)).any():
            return True
        if _starts_run(with_point[::16], 2).any():
            return True
    return False


def _starts_run(flags: Bools, length: int) -> Bools:
    """Flag each place from which `length` flags in a row are set."""
    covered = 1
    while step := min(covered, length - covered):
        flags, covered = flags[:-step] & flags[step:], covered + step
    return flags


def ratio(text: str) -> Fraction | None:
    """Return the fraction that "p" or "p/q" spells, however long, or None for other text."""
    if not (match := _RATIO.fullmatch(text)):
        return None
    if max(map(len, match.groups(""))) > MAX_DIGITS:
        raise FormatError(f"a number can have at most {MAX_DIGITS:,} digits")
    return Fraction(_integer(match[1]), _integer(match[2] or "1"))


def spell(value: Fraction | int) -> str:
    """Return a number as text that reads back exactly: a decimal, if short.

    >>> spell(3), spell(Fraction(1, 4)), spell(Fraction(-1, 3))
    ('3', '0.25', '-1/3')
    """
    numerator, denominator = value.as_integer_ratio()
    if denominator == 1:
        return _digits(numerator)
    if abs(numerator) < 10**FLOAT_DIGITS and not 10**300 % denominator:
        number, wanted = numerator / denominator, (numerator, denominator)
        if Decimal(repr(number)).as_integer_ratio() == wanted == float_ratio(number):
            return repr(number)
    return f"{_digits(numerator)}/{_digits(denominator)}"


# Decimal is exempt from the interpreter's limit on digits, which is never below 640.
def _integer(text: str) -> int:
    return int(text) if len(text) < 640 else int(Decimal(text))


def _digits(integer: int) -> str:
    if integer.bit_length() > MAX_DIGITS * 3.32:
        raise FormatError(f"a number can have at most {MAX_DIGITS:,} digits")
    return str(integer) if integer.bit_length() < 2000 else str(Decimal(integer))
