"""Build an arena from named transitions, folding chance nodes into the actions before them."""

import graphlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from tbsg_lp.arrays import Ints
from tbsg_lp.core.arena import Arena, describe
from tbsg_lp.core.columns import Columns, arena_from_columns, check_signs, check_sums
from tbsg_lp.core.numbers import Numbers, exact
from tbsg_lp.core.text import listing
from tbsg_lp.errors import ModelError

PLAYERS = ("max", "min", "chance", "terminal")
_ROW = "(state, action, next state, probability, reward)"


class Rows(NamedTuple):
    """Transitions by name, one list for each field."""

    state: Sequence[Hashable]
    action: Sequence[Hashable]
    successor: Sequence[Hashable]
    probability: Sequence[Any]
    reward: Sequence[Any]

    def describe(self, row: int) -> str:
        """Name a row's state and action, for a message."""
        return describe(self.state[row], self.action[row])


def transpose(rows: Iterable[Sequence[Any]]) -> Rows:
    """Turn (state, action, next state, probability, reward) rows into columns."""
    if not np.iterable(rows):
        raise ModelError(f"the rows are {rows!r}; give a list of {_ROW}")
    listed = list(rows)
    if not set(map(type, listed)) <= {tuple, list} or set(map(len, listed)) - {5}:
        for number, row in enumerate(listed, 1):
            if isinstance(row, str) or not isinstance(row, Sequence | np.ndarray | np.void):
                raise ModelError(f"row {number} is {row!r}; write a tuple {_ROW}")
            if len(row) != 5:
                raise ModelError(f"row {number} is {row!r}; write {_ROW}")
    return Rows(*(list(map(itemgetter(field), listed)) for field in range(5)))


def player_name(state: Hashable, player: object) -> str:
    """Return the standard spelling of a state's player."""
    name = player.strip().lower() if isinstance(player, str) else None
    if name not in PLAYERS:
        found = "no player" if player is None else f"the player {player!r}"
        raise ModelError(f"state {state!r} has {found}; choose from {listing(PLAYERS)}")
    return name


def arena_from_rows(rows: Rows, players: Mapping[Any, Any]) -> Arena:
    """Validate named transitions. The states keep the order of `players`."""
    if not isinstance(players, Mapping):
        raise ModelError(f"players must map each state to one of {listing(PLAYERS)}")
    owners = {
        state: player if type(player) is str and player in PLAYERS else player_name(state, player)
        for state, player in players.items()
    }
    if "chance" in owners.values():
        rows = _fold_chance(rows, owners)
        owners = {state: player for state, player in owners.items() if player != "chance"}
    positions = dict(zip(owners, count()))
    action_codes: dict[Hashable, int] = defaultdict(count().__next__)
    actions = _encode(rows.action, action_codes, rows.describe)
    return arena_from_columns(
        Columns(
            states=tuple(owners),
            is_max=np.array([player == "max" for player in owners.values()], bool),
            is_terminal=np.array([player == "terminal" for player in owners.values()], bool),
            action_names=tuple(action_codes),
            source=_encode(rows.state, positions, rows.describe),
            action=actions,
            target=_encode(rows.successor, positions, rows.describe),
            probability=_column(rows, "probability"),
            reward=_column(rows, "reward"),
        )
    )


def _column(rows: Rows, field: str) -> Numbers:
    return Numbers.parse(getattr(rows, field), lambda row: f"{rows.describe(row)}: the {field}")


def _encode(
    names: Sequence[Hashable], codes: Mapping[Hashable, int], where: Callable[[int], str]
) -> Ints:
    remaining = iter(names)
    try:
        return np.fromiter(map(codes.__getitem__, remaining), np.int64, len(names))
    except (KeyError, TypeError) as error:
        row = len(names) - 1 - sum(1 for _ in remaining)
        problem = (
            "has no player; check its spelling, or declare it (as 'terminal' if play ends there)"
            if isinstance(error, KeyError)
            else "cannot be a name; use a hashable value, such as a tuple"
        )
        raise ModelError(f"{where(row)}: {names[row]!r} {problem}") from None


class _Lottery(NamedTuple):
    """Where a chance node ends up among the states, and the mean reward on the way."""

    outcomes: dict[Hashable, Fraction]
    reward: Fraction


def _fold_chance(rows: Rows, owners: Mapping[Hashable, str]) -> Rows:
    """Replace each row into a chance node by rows to the states that the node ends up in."""
    positions = dict(zip(owners, count()))
    sources = _encode(rows.state, positions, rows.describe)
    _encode(rows.successor, positions, rows.describe)
    edges: dict[Hashable, list[int]] = {node: [] for node in owners if owners[node] == "chance"}
    for row, node in enumerate(rows.state):
        if node in edges:
            edges[node].append(row)
    probabilities, nodes = _column(rows, "probability").floats, list(edges)
    pays = (_column(rows, "reward").floats != 0).tolist()
    check_signs(probabilities, rows.describe)
    sums = np.bincount(sources, probabilities, len(owners))[[positions[node] for node in nodes]]
    check_sums(sums.astype(np.float64), lambda node: f"chance node {nodes[node]!r}")

    lotteries: dict[Hashable, _Lottery] = {}

    def numbers(row: int) -> tuple[Fraction, Fraction]:
        return exact(rows.probability[row]), exact(rows.reward[row])

    def lottery(node: Hashable) -> _Lottery:
        if node not in lotteries:
            lotteries[node] = _draw(
                [(rows.successor[i], *numbers(i)) for i in edges[node]], lotteries
            )
        return lotteries[node]

    nested = {
        node: inner
        for node, own in edges.items()
        if (inner := [rows.successor[row] for row in own if rows.successor[row] in edges])
    }
    try:
        for node in graphlib.TopologicalSorter(nested).static_order():
            lottery(node)
    except graphlib.CycleError as error:
        raise ModelError(
            f"the chance nodes {listing(error.args[1][1:])} form a cycle, which takes no time; "
            "give one of them to a player, with a single action"
        ) from None

    actions = _encode(rows.action, defaultdict(count().__next__), rows.describe)
    _, pair, sizes = np.unique(
        actions * len(owners) + sources, return_inverse=True, return_counts=True
    )
    is_sure = ((sizes[pair] == 1) & (probabilities == 1)).tolist()
    folded: list[tuple[Any, ...]] = []
    for row, (state, action, node, probability, reward) in enumerate(zip(*rows, strict=True)):
        if state in edges:
            continue
        if node not in edges:
            folded.append((state, action, node, probability, reward))
        elif (
            is_sure[row]
            and node not in nested
            and not (pays[row] and any(pays[i] for i in edges[node]))
        ):
            # The numbers pass through as they are, which spares exact arithmetic.
            for i in edges[node]:
                paid = reward if pays[row] else rows.reward[i]
                folded.append((state, action, rows.successor[i], rows.probability[i], paid))
        else:
            (share, paid), (outcomes, later) = numbers(row), lottery(node)
            folded += [(state, action, end, share * p, paid + later) for end, p in outcomes.items()]
    return transpose(folded)


def _draw(
    edges: list[tuple[Hashable, Fraction, Fraction]], lotteries: Mapping[Hashable, _Lottery]
) -> _Lottery:
    total = sum(probability for _, probability, _ in edges)
    outcomes: dict[Hashable, Fraction] = defaultdict(Fraction)
    mean = Fraction()
    for successor, probability, reward in edges:
        share = probability / total
        ends, later = lotteries.get(successor, ({successor: 1}, 0))
        mean += share * (reward + later)
        for end, chance in ends.items():
            outcomes[end] += share * chance
    return _Lottery(outcomes, mean)
