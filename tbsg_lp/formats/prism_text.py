"""PRISM's explicit text files: NAME.tra, with its .lab, .srew, .trew and .sta beside it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tbsg_lp.arrays import Bools, Ints, group_of, offsets
from tbsg_lp.core.game import Game
from tbsg_lp.core.numbers import Numbers
from tbsg_lp.errors import FormatError
from tbsg_lp.formats import cells
from tbsg_lp.formats.draft import Draft
from tbsg_lp.formats.exchange import (
    MIN_LABEL,
    Choices,
    Explicit,
    Reward,
    draft_of,
    explicit_of,
    state_names,
)
from tbsg_lp.formats.files import COMPRESSED, FilePath, read_bytes, reading, write_together
from tbsg_lp.formats.umb import MAX_LABELS, MAX_PLAYERS

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class _Text(NamedTuple):
    """A file, split into its comments, its first other line and the rest."""

    comments: str
    head: str
    body: bytes

    @classmethod
    def read(cls, path: FilePath) -> "_Text":
        stream, comments = io.BytesIO(read_bytes(path)), list[str]()
        for raw in stream:
            line = raw.decode("utf-8-sig").strip()
            if line and not line.startswith("#"):
                body = stream.read()
                if body.strip() and not body.rstrip(b" \t").endswith(b"\n"):
                    # Nothing else would reveal that it has lost digits.
                    raise FormatError(
                        "the last line has no line end; unless it is cut off, add one"
                    )
                return cls("\n".join(comments), line, body)
            comments.append(line)
        raise FormatError("the file is empty or cut off")

    def counts(self, pattern: str, meaning: str) -> list[int]:
        """Return the numbers in the first line, with 0 for an absent one."""
        if not (match := re.fullmatch(pattern.replace("N", "([0-9]{1,10})"), self.head)):
            raise FormatError(f"the first line is {self.head[:60]!r}, but must give {meaning}")
        return [int(number or 0) for number in match.groups()]

    def table(self, limits: dict[str, int], rows: int) -> tuple[dict[str, Ints], Numbers, Any]:
        """Read rows of positions below these limits, a number, and perhaps an action."""
        import pandas as pd

        types = dict.fromkeys(limits, "int64") | dict.fromkeys(("number", "action"), "object")
        try:
            frame = pd.read_csv(
                io.BytesIO(self.body.replace(b":", b" ")), sep=r"\s+", header=None, comment="#",
                names=list(types), dtype=types, na_filter=False, quoting=csv.QUOTE_NONE,
            )  # fmt: skip
        except (ValueError, OverflowError) as error:
            raise FormatError(
                f"each line must hold {', '.join(limits)} and a number; is the file cut off? "
                f"({str(error).strip()})"
            ) from None
        if len(frame) != rows or not isinstance(frame.index, pd.RangeIndex):
            raise FormatError(f"it announces {rows:,} entries, but has {len(frame):,}; cut off?")
        positions = {name: frame[name].to_numpy() for name in limits}
        for name, values in positions.items():
            if rows and not 0 <= values.min() <= values.max() < limits[name]:
                raise FormatError(f"each {name} must lie between 0 and {limits[name] - 1}")
        if not rows:
            return positions, Numbers(np.zeros(0)), frame["action"]
        codes, texts = cells.distinct(frame["number"].to_numpy())
        numbers = cells.read_numbers(
            cells.encoded(texts.tolist()),
            ".",
            None,
            lambda i: f"the number of entry {np.argmax(codes == i) + 1}",
        )
        return positions, numbers.take(codes), frame["action"]


def _stem(path: FilePath) -> Path:
    plain = Path(path).with_suffix("") if Path(path).suffix.lower() in COMPRESSED else Path(path)
    return plain.with_suffix("")


def _companion(stem: Path, ending: str) -> Path | None:
    names = (stem.with_name(stem.name + ending + packed) for packed in ("", *COMPRESSED))
    return next(filter(Path.is_file, names), None)


def read_prism_text(path: FilePath, choices: Choices) -> Draft:
    """Read a game, an MDP or a Markov chain."""
    text, stem = _Text.read(path), _stem(path)
    if kind := re.search(r"Transitions \((?!(?:SMG|MDP|DTMC)\))(\w+)\)", text.comments):
        raise FormatError(f"this is a model of type {kind[1]}; only SMG, MDP and DTMC are read")
    size, players, actions, branches = text.counts(
        r"N(?::N)?(?:\s+N)?\s+N", "states[:players] choices transitions"
    )
    if not 0 < size <= branches or players > MAX_PLAYERS:
        raise FormatError(f"every state needs a transition, with at most {MAX_PLAYERS:,} players")
    limits = {"state": size, "player": players, "choice": actions, "successor": size}
    limits = {name: limit for name, limit in limits.items() if limit}
    columns, probability, action = text.table(limits, branches)
    source, zeros = columns["state"], np.zeros(branches, np.int64)
    owners, local = columns.get("player", zeros), columns.get("choice", zeros)
    counts, owner = np.zeros(size, np.int64), np.zeros(size, np.int64)
    np.maximum.at(counts, source, local + 1)
    owner[source] = owners
    if counts.sum() != (actions or size) or counts.sum() > branches or not counts.all():
        raise FormatError("the choices must be numbered from 0 in each state, as many as announced")
    if (owner[source] != owners).any():
        raise FormatError(f"state {source[np.argmax(owner[source] != owners)]} has two players")
    state_ptr = offsets(counts)
    choice = state_ptr[source] + local
    order = np.argsort(choice * size + columns["successor"], kind="stable")
    codes = np.zeros(state_ptr[-1], np.int32)
    codes[choice], names = cells.distinct(action.to_numpy())
    labels = _labels(stem, size)
    if MIN_LABEL in labels and not np.any(labels.get("deadlock", True)):
        del labels["deadlock"]  # We wrote it only because PRISM's files always have it.
    graph = _Graph(
        state_ptr, offsets(np.bincount(choice)), columns["successor"][order].astype(np.int32)
    )
    model = Explicit(
        *graph,
        probability=probability.take(order),
        owner=owner,
        players=range(max(players, 1)),
        action=codes,
        action_names=names.tolist(),
        is_initial=labels.pop("init", np.zeros(size, bool)),
        labels=labels,
        rewards={name: partial(_reward, files, graph) for name, files in _rewards(stem).items()},
        states=_state_names(stem, size) if choices.variables else None,
    )
    return draft_of(model, choices)


class _Graph(NamedTuple):
    state_ptr: Ints
    indptr: Ints
    indices: Ints


def _labels(stem: Path, size: int) -> dict[str, Bools]:
    if (path := _companion(stem, ".lab")) is None:
        return {}
    with reading(path):
        text = _Text.read(path)
        names = dict(re.findall(r'\b([0-9]{1,9})="([^"]*)"', text.head))
        if not 0 < len(names) <= MAX_LABELS:
            raise FormatError(f'the first line must list 1 to {MAX_LABELS:,} labels, as 0="init"')
        flags = {number: np.zeros(size, bool) for number in names}
        for line in filter(str.strip, text.body.decode().splitlines()):
            state, colon, own = line.partition(":")
            known = colon and re.fullmatch(r"\s*[0-9]{1,10}\s*", state) and int(state) < size
            if not known or not flags.keys() >= set(own.split()):
                raise FormatError(f"the line {line[:60]!r} must give a state and its labels")
            for number in own.split():
                flags[number][int(state)] = True
    return {name: flags[number] for number, name in names.items()}


def _rewards(stem: Path) -> dict[str, dict[str, tuple[Path, _Text]]]:
    """Find NAME.srew and NAME.trew, and NAME1.srew and so on unless NAME1 is another model."""
    rewards: dict[str, dict[str, tuple[Path, _Text]]] = {}
    for number in chain([""], map(str, range(1, MAX_LABELS))):
        paths = {kind: _companion(stem, f"{number}.{kind}") for kind in ("srew", "trew")}
        if number and (not any(paths.values()) or _companion(stem, f"{number}.tra")):
            break
        files = {}
        for kind, path in paths.items():
            if path is not None:
                with reading(path):
                    files[kind] = path, _Text.read(path)
        if files:
            comments = "\n".join(text.comments for _, text in files.values())
            title = re.search(r'Reward structure:? "([^"]+)"', comments)
            rewards[title[1] if title and title[1] not in rewards else number or "0"] = files
    return rewards


def _reward(files: dict[str, tuple[Path, _Text]], graph: _Graph) -> Reward:
    parts = {}
    size, actions = len(graph.state_ptr) - 1, len(graph.indptr) - 1
    for kind, (path, text) in files.items():
        with reading(path):
            states, choices, rows = text.counts(r"N(?:\s+N)?\s+N", "states [choices] entries")
            if (states, choices or (actions if kind == "srew" else size)) != (size, actions):
                raise FormatError("its numbers of states and choices are those of another model")
            limits = {"state": size, "choice": choices, "successor": size * (kind == "trew")}
            columns, amounts, _ = text.table({k: n for k, n in limits.items() if n}, rows)
            if rows and kind == "srew":
                parts["states"] = _spread(amounts, columns["state"], np.arange(size))
            elif rows:
                choice = graph.state_ptr[columns["state"]] + columns.get("choice", 0)
                if (choice >= graph.state_ptr[columns["state"] + 1]).any():
                    raise FormatError("it rewards a choice that the model does not have")
                places = group_of(graph.indptr).astype(np.int64) * size + graph.indices
                given = choice.astype(np.int64) * size + columns["successor"]
                parts["branches"] = _spread(amounts, given, places)
    return parts


def _spread(amounts: Numbers, keys: Ints, places: Ints) -> Numbers:
    """Return the amount whose key each place has, or else 0."""
    order = np.argsort(keys, kind="stable")
    ranked, floats = keys[order], amounts.floats[order]
    if not np.isin(keys, places).all() or ((np.diff(ranked) == 0) & (np.diff(floats) != 0)).any():
        raise FormatError("it rewards a transition that the model lacks, or one thing twice")
    found = order[np.searchsorted(ranked, places).clip(max=len(keys) - 1)]
    spread, absent = amounts.take(found), keys[found] != places
    spread.floats[absent] = 0
    if spread.originals is not None:
        spread.originals[absent] = 0
    return spread


def _state_names(stem: Path, size: int) -> list[str]:
    if (path := _companion(stem, ".sta")) is None:
        raise FormatError(f"naming states by their variables needs {stem.name}.sta beside it")
    with reading(path):
        text = _Text.read(path)
        rows = re.findall(r"(?m)^([0-9]+):\((.*)\)\s*$", text.body.decode())
        if [state for state, _ in rows] != list(map(str, range(size))):
            raise FormatError(f"it must list the states 0 to {size - 1} in order; is it cut off?")
        return state_names(text.head.strip("()").split(","), (row.split(",") for _, row in rows))


def write_prism_text(game: Game, path: FilePath) -> list[str]:
    """Write NAME.tra, .lab, .srew and .trew, and return what they do not hold."""
    model, lost = explicit_of(game, _IDENTIFIER.fullmatch)
    size, actions, stem = len(model.owner), len(model.action), _stem(path)
    choice = group_of(model.indptr)
    state = group_of(model.state_ptr)[choice]
    local = choice - model.state_ptr[state]
    is_game = len(model.players) > 1
    paid = model.rewards["reward"]()["choices"].floats[choice]
    rows, title = np.flatnonzero(paid), '# Reward structure "reward"\n'
    labels = {"init": model.is_initial, "deadlock": np.zeros(size, bool), **model.labels}
    names = np.array([f" {name}".rstrip() for name in model.action_names], object)
    texts = {
        stem.with_name(f"{stem.name}.lab"): _label_lines(labels),
        # Written though empty, so that an earlier model's file cannot be taken for this one's.
        stem.with_name(f"{stem.name}.srew"): [f"{title}# State rewards\n{size} 0\n"],
        stem.with_name(f"{stem.name}.trew"): _lines(
            f"{title}# Transition rewards\n{size} {actions} {len(rows)}\n",
            "{} {} {} {!r}\n",
            *(column[rows] for column in (state, local, model.indices, paid)),
        ),
        Path(path): _lines(
            f"# Transitions ({'SMG' if is_game else 'MDP'})\n"
            f"{size}{':2' * is_game} {actions} {len(choice)}\n",
            "{0}" + ":{1}" * is_game + " {2} {3} {4!r}{5}\n",
            *(state, model.owner[state], local, model.indices, model.probability.floats),
            names[model.action[choice]],
        ),
    }
    write_together(texts)
    return lost


def _lines(head: str, template: str, *columns: Any) -> Iterable[str]:
    return chain([head], map(template.format, *(column.tolist() for column in columns)))


def _label_lines(labels: dict[str, Bools]) -> Iterator[str]:
    yield "# Labels\n" + " ".join(f'{i}="{name}"' for i, name in enumerate(labels)) + "\n"
    states, numbers = np.nonzero(np.column_stack(list(labels.values())))
    for state, own in groupby(zip(states.tolist(), numbers.tolist(), strict=True), itemgetter(0)):
        yield f"{state}: {' '.join(str(number) for _, number in own)}\n"
