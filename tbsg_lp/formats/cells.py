"""What the cells of a spreadsheet mean: names that stay text, and numbers in local spellings."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tbsg_lp.arrays import Floats, Ints
from tbsg_lp.core.numbers import Numbers, exact
from tbsg_lp.errors import FormatError
from tbsg_lp.formats import numerals

Cells = NDArray[Any]
"""UTF-8 bytes: objects, or of a fixed width that is a multiple of 8 and never filled."""

_SAMPLE = 4096
_BULK = 500  # Fewer cells than this are read faster one by one.
_SCATTER = 0x9E3779B97F4A7C15  # Spreads similar words, which collide in pandas' hash tables.
_FORMULA = re.compile(r"'*[-+=@\t\r]")
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([,.' \xa0\u202f\u2019])\d{2,3}(?:\1\d{2,3})*)(?!\d)")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_CURRENCY = re.compile(r"\s*[$\u20ac\xa3\xa5]\s*")
# A mark is decimal if it is a cell's last one and cannot be grouping thousands.
_DECIDES = rb"(?m)^[^\d.,\n]*(?:0?%b\d|\d{4,}%b\d|\d[\d.,]*%b(?:\d{1,2}|\d{4,})(?![\d.,]))"


def distinct(cells: Cells) -> tuple[Ints, Cells]:
    """Return each cell's code, and the distinct cells in order of appearance."""
    import pandas as pd

    if cells.dtype == object:
        codes, unique = pd.factorize(cells)
        return codes, unique
    first, *rest = _words(cells)
    codes, words = pd.factorize(first * _SCATTER, size_hint=_expected_count(first))
    unique = (words * pow(_SCATTER, -1, 2**64)).view("S8")
    for column in filter(np.any, rest):
        inner, words = pd.factorize(column, size_hint=_SAMPLE)
        codes, pairs = pd.factorize(codes * len(words) + inner, size_hint=_SAMPLE)
        unique = np.strings.add(unique[pairs // len(words)], words.view("S8")[pairs % len(words)])
    return codes, unique.astype(cells.dtype)


def _expected_count(words: NDArray[np.uint64]) -> int:
    """Estimate the number of different words from a sample's repeats, to size a hash table."""
    sample = words[:: max(1, len(words) // _SAMPLE)]
    repeats = len(sample) - len(np.unique(sample, return_counts=True)[0])
    return min(len(words), len(sample) + len(sample) ** 2 // (2 * repeats + 2))


def _words(cells: Cells) -> NDArray[np.uint64]:
    return cells.view(np.uint64).reshape(len(cells), cells.itemsize // 8).T


def encoded(texts: list[str]) -> Cells:
    """Return text as cells."""
    return np.fromiter(map(str.encode, texts), object, len(texts))


def decoded(cells: Cells) -> list[str]:
    """Return the cells as text."""
    if cells.dtype == object:
        return list(map(bytes.decode, cells.tolist()))
    characters = cells.view(np.uint8)
    kept = characters != 0
    kept[cells.itemsize - 1 :: cells.itemsize] = True
    return bytes(characters[kept].data).decode().split("\0")[:-1]


def read_names(texts: list[str]) -> list[str]:
    """Return names trimmed, with composed accents, and without the apostrophe of `name_cell`."""
    names = list(map(str.strip, texts))
    if not unicodedata.is_normalized("NFC", joined := "\0".join(names)):
        names = unicodedata.normalize("NFC", joined).split("\0")
    if "'" not in joined:
        return names
    return [name[1:] if name[:1] == "'" and _FORMULA.match(name) else name for name in names]


def look_alikes(names: list[str]) -> tuple[str, str] | None:
    """Return two names that differ only in letter case or width, or in a final full stop."""
    joined = "\0".join(names) + "\0"
    folded = unicodedata.normalize("NFKC", joined).casefold().replace(".\0", "\0")
    seen: dict[str, str] = {}
    for name, key in zip(names, folded.split("\0"), strict=False) if folded != joined else ():
        if seen.setdefault(key, name) is not name:
            return seen[key], name
    return None


def name_cell(name: object) -> str:
    """Return a name as a cell that a spreadsheet will not run as a formula.

    >>> name_cell("=1+1"), name_cell(-3)
    ("'=1+1", '-3')
    """
    text = str(name).strip()
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN.fullmatch(text) else text


def decimal_mark(columns: Sequence[Cells], separator: str) -> str | None:
    """Return the decimal mark that these columns use, or None if they do not settle it."""
    if separator != ";" and not any(_holds(column, b",") for column in columns):
        return "."
    shown = set()
    for column in columns:
        text = b"\n".join(distinct(column)[1].tolist())
        marks = (mark for mark in ".," if mark.encode() in text)
        shown |= {m for m in marks if re.search(_DECIDES % ((f"[{m}]".encode(),) * 3), text)}
    return shown.pop() if len(shown) == 1 else None


def _holds(cells: Cells, character: bytes) -> bool:
    if cells.dtype == object:
        return character in b"".join(cells.tolist())
    return bool((cells.view(np.uint8) == ord(character)).any())


def read_numbers(
    cells: Cells, mark: str | None, default: int | None, what: Callable[[int], str]
) -> Numbers:
    """Return a column's numbers. `what(row)` names a cell in an error."""
    sample = cells[:: max(1, len(cells) // _SAMPLE)].copy()
    counts = np.bincount(distinct(sample)[0])
    varied = np.count_nonzero(counts == 1) > 0.9 * np.count_nonzero(counts)
    codes, unique = runs(cells) if varied else distinct(cells)
    floats = _plain_floats(unique, mark)
    rest = np.flatnonzero(np.isnan(floats))
    numbers: list[float | Fraction] = []
    read = cache(partial(_number, mark=mark, default=default))
    for text in decoded(unique[rest]):
        try:
            numbers.append(read(text))
        except ValueError as error:
            row = int(np.argmax(codes == rest[len(numbers)]))
            raise FormatError(f"{what(row)} {str(error).lstrip()}") from None
    floats[rest] = numbers
    if set(map(type, numbers)) <= {float}:
        return Numbers(floats[codes])
    originals = floats.astype(object)
    originals[rest] = numbers
    return Numbers(floats, originals).take(codes)


def runs(cells: Cells) -> tuple[Ints, Cells]:
    """Return codes like `distinct`, but merging only neighbours, which needs no hashing."""
    if cells.dtype == object:
        return distinct(cells)
    starts = np.zeros(len(cells), bool)
    starts[0] = True
    for words in _words(cells):
        starts[1:] |= words[1:] != words[:-1]
    return np.cumsum(starts) - 1, cells if starts.all() else cells[starts]


def float_options() -> dict[str, str]:
    """Return the arguments with which `pandas.read_csv` rounds decimals correctly."""
    import pandas as pd

    old = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)  # Newer ones need none.
    return {"float_precision": "round_trip"} if old else {}


def _plain_floats(cells: Cells, mark: str | None) -> Floats:
    """Return in bulk the cells that a float holds faithfully, and NaN for the others."""
    import pandas as pd

    if cells.dtype == object or mark is None or len(cells) < _BULK:
        return np.full(len(cells), np.nan)
    lines = np.maximum(cells.view(np.uint8), ord(" "))
    lines[cells.itemsize - 1 :: cells.itemsize] = ord("\n")
    try:
        floats: Floats = pd.read_csv(
            io.BytesIO(lines.data), sep="\t", decimal=mark, header=None, names=[0], dtype=float,
            skipinitialspace=True, skip_blank_lines=False, quoting=csv.QUOTE_NONE,
            **float_options(),
        )[0].to_numpy(copy=True)  # fmt: skip
    except ValueError:
        return np.full(len(cells), np.nan)
    size, characters = np.abs(floats), cells.view(np.uint8).reshape(len(cells), -1)
    # pandas also takes "true" for 1.
    doubtful = ~((size > numerals.SMALLEST_FLOAT) & (size < numerals.LARGEST_FLOAT)) | (size == 1)
    if cells.itemsize > numerals.FLOAT_DIGITS + 2:
        padded = (characters[:, 0] == ord("0")) | (characters[:, 0] == ord("-"))
        beyond = characters[:, numerals.FLOAT_DIGITS + 1], characters[:, numerals.FLOAT_DIGITS + 2]
        long = np.flatnonzero(np.where(padded, beyond[1], beyond[0]))
        digits = np.strings.str_len(np.strings.lstrip(cells[long], b"+-0" + mark.encode()))
        doubtful[long] |= digits - (size[long] >= 1) > numerals.FLOAT_DIGITS
    floats[doubtful] = np.nan
    return floats


def _number(cell: str, mark: str | None, default: int | None) -> float | Fraction:
    """Return what one cell means, or raise a ValueError that completes "the reward ..."."""
    text = cell.strip()
    if not text and default is None:
        raise ValueError("is empty; fill it in")
    if not text:
        return float(default or 0)
    if mark != "." or not _PLAIN.fullmatch(text):
        if (fraction := numerals.ratio(text.replace(" / ", "/"))) is not None:
            return _in_range(fraction)
        text = _CURRENCY.sub("", text.replace("\u2212", "-").removeprefix("'"), count=1)
        if text.startswith("(") and text.endswith(")"):
            text = f"-{text[1:-1]}"
        percent = text.endswith("%")
        text = _with_point(text.removesuffix("%").rstrip(), mark)
        if not _PLAIN.fullmatch(text):
            raise ValueError(
                f"is {cell[:40]!r}, not a number; write one such as 2, 0.25, 25% or 1/3 "
                "(in a cell formatted as text, or a spreadsheet makes a date of it)"
            )
        if percent:
            return _in_range(exact(numerals.decimal(text), "") / 100)
    number = numerals.decimal(text)
    return number if isinstance(number, float) else exact(number, "")


def _in_range(fraction: Fraction) -> float | Fraction:
    small = exact(fraction, "").denominator == 1 and abs(fraction) < 10**15
    return float(fraction) if small else fraction


def _with_point(text: str, mark: str | None) -> str:
    """Drop the grouping of thousands, and make the decimal mark a point."""
    if _AMBIGUOUS.fullmatch(text):
        if mark is None:
            whole = re.sub("[.,]", "", text)
            raise ValueError(
                f"is {text!r}, whose mark may be decimal or may group thousands; "
                f"write {text}0 or {whole}"
            )
        return text.replace(mark, ".") if mark in text else re.sub("[.,]", "", text)
    group = _GROUPED.match(text)
    if group and group[0][-4] == group[1]:
        rest = text[group.end() :]
        lone_mark = (
            group[1] in ".," and group[0].count(group[1]) == 1 and rest[:1] not in (".", ",")
        )
        if not lone_mark and group[1] not in rest:
            text = group[0].replace(group[1], "") + rest
    return text.replace(",", ".")
