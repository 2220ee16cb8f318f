"""Read a certificate's fields into lists in the game's order, refusing whatever is malformed."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tbsg_lp.certification.bellman import Bellman, Ratio, ratio
from tbsg_lp.core.certificate import Rank
from tbsg_lp.core.objectives import TotalReward
from tbsg_lp.errors import CertificateError

Entry = TypeVar("Entry")


class Reader:
    """Turns mappings keyed by state names into ones keyed by positions."""

    def __init__(self, bellman: Bellman) -> None:
        self._bellman, self._states = bellman, bellman.arena.states
        self._positions = {name: state for state, name in enumerate(self._states)}

    def some(
        self, field: str, entries: object, read: Callable[[int, Any], Entry]
    ) -> dict[int, Entry]:
        """Read a field that need not cover every state."""
        if not isinstance(entries, Mapping):
            raise CertificateError(f"its .{field} is a {type(entries).__name__}, not a mapping")
        result = {}
        for name, entry in entries.items():
            if (state := self._positions.get(name)) is None:
                raise CertificateError(f"its .{field} has the state {name!r}, but the game has not")
            try:
                result[state] = read(state, entry)
            except ValueError as error:
                raise CertificateError(f"state {name!r}: its .{field} {error}") from None
        return result

    def every(self, field: str, entries: object, read: Callable[[int, Any], Entry]) -> list[Entry]:
        """Read a field that must cover every state."""
        found = self.some(field, entries, read)
        try:
            return [found[state] for state in range(len(self._states))]
        except KeyError as missing:
            self._bellman.fail(missing.args[0], f"it is missing from .{field}")

    def play(self, field: str, entries: object) -> list[int]:
        """Read an action for every state that has one. The others get -1."""
        found = self.some(field, entries, self.action)
        play = [found.get(state, -1) for state in range(len(self._states))]
        for state, action in enumerate(play):
            if action >= 0 and self._bellman.steps == 0:
                self._bellman.fail(state, "a horizon of 0 steps leaves it no action to take")
            if action < 0 and self._bellman.steps != 0 and self._bellman.actions(state):
                self._bellman.fail(state, f"it is missing from .{field}")
        return play

    def action(self, state: int, name: Any) -> int:
        """Read an action's name."""
        own, names = self._bellman.actions(state), self._bellman.arena.action_names
        try:
            return own[
                (range(len(own)) if names is None else names[own.start : own.stop]).index(name)
            ]
        except ValueError:
            raise ValueError(f"has {name!r}, which is not one of its actions") from None

    def finite(self, _: int, entry: Any) -> Ratio:
        """Read a fraction."""
        if not isinstance(entry, numbers.Rational) or isinstance(entry, bool):
            raise ValueError(f"has a {type(entry).__name__} where a Fraction belongs")
        return ratio(entry)  # type: ignore[arg-type]

    def number(self, state: int, entry: Any) -> Ratio:
        """Read a fraction or, where the objective allows one, an infinity."""
        if not (isinstance(entry, float) and math.isinf(entry)):
            return self.finite(state, entry)
        if not isinstance(self._bellman.objective, TotalReward):
            raise ValueError("is infinite, which only a total reward can be")
        return ratio(entry)

    def interval(self, state: int, entry: Any) -> tuple[Ratio, Ratio]:
        """Read a lower and an upper bound."""
        low, high = _pair(entry)
        return self.number(state, low), self.number(state, high)

    def rank(self, _: int, entry: Any) -> Rank:
        """Read a level and a distance."""
        level, distance = _pair(entry)
        if type(level) is not int or type(distance) is not int:
            raise ValueError("is not a pair of integers")
        return level, distance


def _pair(entry: Any) -> tuple[Any, Any]:
    if not isinstance(entry, tuple | list) or len(entry) != 2:
        raise ValueError("is not a pair")
    return entry[0], entry[1]
