"""A log of (state, action, reward, next state) as columns of codes, wherever it came from."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import count
from math import isnan
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from tbsg_lp.arrays import Floats, Ints
from tbsg_lp.core.numbers import Numbers
from tbsg_lp.core.text import listing
from tbsg_lp.errors import FormatError, ModelError
from tbsg_lp.formats.files import FilePath

Log = FilePath | Iterable[Sequence[Any]] | Any
"""A CSV file, rows, or a DataFrame."""

COLUMNS = ("state", "action", "reward", "next_state")


class Coded(NamedTuple):
    """Row i holds `names[codes[i]]`."""

    codes: Ints
    names: Sequence[Hashable]


class Records(NamedTuple):
    """The rows of a log."""

    state: Coded
    action: Coded
    reward: Floats
    successor: Coded
    player: Coded | None
    where: Callable[[int], str]
    """Names a row, for a message."""
    is_text: bool
    """Whether all names are text, whatever they stand for."""


def read_records(log: Log) -> Records:
    """Read a log."""
    if isinstance(log, str | os.PathLike):
        return _from_file(log)
    if hasattr(log, "columns") and hasattr(log, "iloc"):
        return _from_frame(log)
    if not np.iterable(log) or isinstance(log, Mapping | bytes):
        raise ModelError("the log must be a CSV file's path, a DataFrame, or a list of rows")
    return _from_rows(log.tolist() if isinstance(log, np.ndarray) else list(log))


def _from_file(path: FilePath) -> Records:
    from tbsg_lp.formats.spreadsheet import read_sheet

    sheet = read_sheet(path, COLUMNS, ["player"], rounded="reward")
    if sheet.ends_abruptly:
        raise FormatError(f"line {sheet.line(len(sheet) - 1)} is cut off; complete or remove it")

    def coded(column: str, blank: bool = False) -> Coded:
        (codes,), names = sheet.names(column, blank=blank)
        return Coded(codes, names)

    return Records(
        coded("state"), coded("action"), sheet.numbers("reward").floats, coded("next_state"),
        coded("player", blank=True) if "player" in sheet else None,
        lambda row: f"line {sheet.line(row)}", True,
    )  # fmt: skip


def _from_frame(frame: Any) -> Records:
    def spelling(heading: object) -> str:
        return re.sub(r"[\W_]", "", str(heading).casefold())

    def column(name: str) -> Any:
        found = [i for i, head in enumerate(frame.columns) if spelling(head) == spelling(name)]
        if len(found) > 1 or (not found and name in COLUMNS):
            raise ModelError(
                f"the log needs exactly one column {name!r}; it has {listing(list(frame.columns))}"
            )
        return frame.iloc[:, found[0]] if found else None

    def where(row: int) -> str:
        return f"row {frame.index[row : row + 1].tolist()[0]!r}"

    def coded(name: str) -> Coded:
        try:
            codes, names = column(name).factorize(use_na_sentinel=name != "player")
        except TypeError:
            raise ModelError(f"the column {name!r} holds lists; use tuples as names") from None
        if codes.min(initial=0) < 0:
            raise _missing(where(int(codes.argmin())), name)
        return Coded(codes, names.tolist())

    reward = Numbers.parse(column("reward").to_numpy(), lambda row: f"{where(row)}: the reward")
    player = None if column("player") is None else coded("player")
    state, action, successor = map(coded, ("state", "action", "next_state"))
    return Records(state, action, reward.floats, successor, player, where, False)


def _from_rows(rows: list[Any]) -> Records:
    def where(row: int) -> str:
        return f"row {row + 1}"

    if not set(map(type, rows)) <= {tuple, list} or set(map(len, rows)) - {len(COLUMNS)}:
        for number, row in enumerate(rows):
            if isinstance(row, str) or not isinstance(row, Sequence) or len(row) != len(COLUMNS):
                raise ModelError(
                    f"{where(number)} is {row!r}; write (state, action, reward, next state)"
                )

    def coded(field: int) -> Coded:
        table: dict[Hashable, int] = defaultdict(count().__next__)
        try:
            codes = np.fromiter(map(table.__getitem__, map(itemgetter(field), rows)), np.intp)
        except TypeError:
            raise ModelError(f"each {COLUMNS[field]} must be hashable, such as a tuple") from None
        for code in (
            code for name, code in table.items() if isinstance(name, float) and isnan(name)
        ):
            raise _missing(where(int(np.argmax(codes == code))), COLUMNS[field])
        return Coded(codes, list(table))

    reward = Numbers.parse(list(map(itemgetter(2), rows)), lambda row: f"{where(row)}: the reward")
    return Records(coded(0), coded(1), reward.floats, coded(3), None, where, False)


def _missing(row: str, column: str) -> ModelError:
    return ModelError(f"{row}: the {column} is missing; if play ended there, name a terminal state")
