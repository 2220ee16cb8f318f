"""Models as model checkers hold them: numbered states, several players, several rewards."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tbsg_lp.arrays import Bools, Floats, Ints, group_of, offsets
from tbsg_lp.core.arena import Arena, normalised
from tbsg_lp.core.columns import Columns, arena_from_columns
from tbsg_lp.core.game import Game
from tbsg_lp.core.matrices import arena_from_arrays
from tbsg_lp.core.numbers import Numbers, Ratio
from tbsg_lp.core.text import listing
from tbsg_lp.errors import FormatError, UnknownNameError
from tbsg_lp.formats.draft import Draft

MIN_LABEL, TERMINAL_LABEL = "tbsg_min", "tbsg_terminal"
"""The labels by which our own files keep what these formats have no place for."""
_CHECKED_TRANSITIONS = 100_000  # Up to here, exact numbers are cheap enough to compare.


class Choices(NamedTuple):
    """What the user decides about such a model."""

    max_players: Iterable[str | int] | str | int | None = None
    reward: str | None = None
    constants: Mapping[str, Any] | str | None = None
    variables: bool = False


Reward = Mapping[str, Numbers]
"""Amounts by what they are paid for: "states", "choices" or "branches"."""


@dataclass(frozen=True, eq=False)
class Explicit:
    """A model whose arrays have the lengths that its offsets call for."""

    state_ptr: Ints
    indptr: Ints
    indices: Ints
    probability: Numbers
    owner: Ints
    players: Sequence[Hashable]
    action: Ints
    action_names: Sequence[str]
    """The name for each code in `action`, where "" is none."""
    is_initial: Bools
    labels: Mapping[str, Bools]
    rewards: Mapping[str, Callable[[], Reward]]
    states: Sequence[str] | None = None


def draft_of(model: Explicit, choices: Choices) -> Draft:
    """Return the two-player game that the user's choices make of a model."""
    labels = dict(model.labels)
    is_min, is_terminal = labels.pop(MIN_LABEL, None), labels.pop(TERMINAL_LABEL, None)
    players = choices.max_players
    if players is not None:
        is_max = _flags(model.players, players)[model.owner]
    else:
        is_max = np.ones(len(model.owner), bool) if is_min is None else ~is_min
    name = choices.reward
    if name is None and len(model.rewards) == 1:
        (name,) = model.rewards
    if name is not None and name not in list(model.rewards):
        known = f"the rewards are {listing(model.rewards, 30)}" if model.rewards else "it has none"
        raise UnknownNameError(f"there is no reward {name!r}; {known}")
    arena = _arena(model, is_max, {} if name is None else model.rewards[name]())
    arena = replace(arena, action_names=_action_names(model))
    if is_terminal is not None:
        arena = replace(arena.keeping(~is_terminal[arena.state_of]), is_max=is_max & ~is_terminal)
    starts = np.flatnonzero(model.is_initial)
    if len(starts) > 1:
        labels["init"] = model.is_initial
    matters = len(model.players) > 1 and np.diff(model.state_ptr).max() > 1
    undecided = matters and players is None and is_min is None
    return Draft(
        arena,
        None,
        arena.states[starts[0]] if len(starts) == 1 else None,
        labels,
        tuple(model.players) if undecided else (),
        tuple(model.rewards) if name is None else (),
    )


def _flags(players: Sequence[Hashable], chosen: Iterable[str | int] | str | int) -> Bools:
    """Flag the chosen players, who go by name or by their number in the file."""
    places: dict[object, int] = {str(place): place for place in range(len(players))}
    places |= {str(player): place for place, player in enumerate(players)}
    flags = np.zeros(len(players), bool)
    for player in (
        [chosen] if isinstance(chosen, str) or not isinstance(chosen, Iterable) else chosen
    ):
        if str(player) not in places:
            raise UnknownNameError(
                f"there is no player {player!r}; the players are {listing(players, 30)}"
            )
        flags[places[str(player)]] = True
    return flags


def _arena(model: Explicit, is_max: Bools, reward: Reward) -> Arena:
    from scipy.sparse import csr_array

    shape = len(model.indptr) - 1, len(is_max)
    if not np.diff(model.indptr).all():
        raise FormatError(f"choice {np.argmin(np.diff(model.indptr))} has no successor")
    state, terminal = group_of(model.state_ptr), np.diff(model.state_ptr) == 0
    paid = reward.get("choices", Numbers(np.zeros(shape[0])))
    if "states" in reward:
        paid = _added(paid, reward["states"].take(state))
    if "branches" not in reward and model.probability.originals is None:
        matrix = csr_array(
            (model.probability.floats, model.indices, model.indptr), shape, copy=True
        )
        matrix.sort_indices()
        amounts = paid.floats if paid.originals is None else paid.originals
        return arena_from_arrays(model.state_ptr, matrix, amounts, is_max, terminal, model.states)
    choice = group_of(model.indptr)
    paid = paid.take(choice)
    table = Columns(
        states=range(shape[1]) if model.states is None else tuple(model.states),
        is_max=is_max,
        is_terminal=terminal,
        action_names=range(shape[0]),
        source=state[choice],
        action=choice - model.state_ptr[state[choice]],
        target=model.indices,
        probability=model.probability,
        reward=_added(paid, reward["branches"]) if "branches" in reward else paid,
    )
    return arena_from_columns(table)


def _added(first: Numbers, second: Numbers) -> Numbers:
    """Add exactly: a rounded sum need not mean the sum of what its terms mean."""
    both = np.flatnonzero((first.floats != 0) & (second.floats != 0))
    floats = first.floats + second.floats
    if first.originals is None and second.originals is None:
        terms = np.array([first.floats[both], second.floats[both]])
        both = both[((terms != terms.round()) | (np.abs(terms) > 1e14)).any(axis=0)]
        if not len(both):
            return Numbers(floats)

    @cache
    def total(one: Ratio, other: Ratio) -> Fraction:
        return Fraction(*one) + Fraction(*other)

    given = [
        n.floats.astype(object) if n.originals is None else n.originals for n in (first, second)
    ]
    originals = np.where(first.floats != 0, *given)
    originals[both] = list(map(total, first.take(both).ratios(), second.take(both).ratios()))
    floats[both] = Numbers.parse(originals[both], lambda _: "a sum of rewards").floats
    return Numbers(floats, originals)


def _action_names(model: Explicit) -> tuple[Hashable, ...] | None:
    """Name a choice by its action, by its number if it has none, or by both if that is shared."""
    texts, merged = np.unique(np.array(model.action_names, object), return_inverse=True)
    if not any(texts):
        return None
    state, code = group_of(model.state_ptr), merged[model.action]
    number = np.arange(len(state)) - model.state_ptr[state]
    names, unnamed = texts[code], (texts == "")[code]
    names[unnamed] = number[unnamed]
    key = state.astype(np.int64) * len(texts) + code
    order = np.argsort(key, kind="stable")
    tied = np.flatnonzero(np.diff(key[order]) == 0)
    shared = np.zeros(len(key), bool)
    shared[order[tied]] = shared[order[tied + 1]] = True
    shared &= ~unnamed
    pairs = zip(names[shared].tolist(), number[shared].tolist(), strict=True)
    names[shared] = np.fromiter(pairs, object)
    return tuple(names.tolist())


def explicit_of(game: Game, fits: Callable[[str], object]) -> tuple[Explicit, list[str]]:
    """Return a game as such a model, and what that loses. `fits` tells which names can stay."""
    arena = game.arena
    probability, reward, lost = _doubles(arena)
    if list(arena.states) != list(range(len(arena.states))):
        lost.append("the states' names, which become 0, 1, ...")
    action, action_names = _action_codes(arena, fits, lost)
    labels = _labels(game, fits, lost)

    # Model checkers want a choice in every state, so a terminal state gets a free loop.
    ends = np.flatnonzero(arena.is_terminal)
    choices = arena.state_ptr[ends]
    branches = arena.indptr[choices]
    paid = {"choices": Numbers(np.insert(reward, choices, 0))}
    is_min = labels[MIN_LABEL]
    both = is_min.any() and arena.is_max.any()
    model = Explicit(
        state_ptr=offsets(np.maximum(np.diff(arena.state_ptr), 1)),
        indptr=offsets(np.insert(np.diff(arena.indptr), choices, 1)),
        indices=np.insert(arena.indices, branches, ends),
        probability=Numbers(np.insert(probability, branches, 1)),
        owner=(is_min & both).astype(np.int32),
        players=("max", "min") if both else ("max",),
        action=np.insert(action, choices, 0),
        action_names=action_names,
        is_initial=game.labels.mask([] if game.initial is None else [game.initial]),
        labels=labels,
        rewards={"reward": lambda: paid},
    )
    return model, lost


def _doubles(arena: Arena) -> tuple[Floats, Floats, list[str]]:
    """Return the probabilities and rewards, and whether reading them back would change them."""
    if len(arena.indices) > _CHECKED_TRANSITIONS:
        return arena.probability, arena.reward, ["any digits beyond double precision"]
    weights, totals, rewards = arena.exact
    owners = group_of(arena.indptr).tolist()
    probability = np.array([w / totals[a] for w, a in zip(weights, owners, strict=True)], float)
    reward = np.array(list(map(float, rewards)), float)
    back = normalised(Numbers(probability).ratios(), arena.indptr, Numbers(reward).ratios())
    return probability, reward, [] if back == arena.exact else ["digits beyond double precision"]


def _action_codes(
    arena: Arena, fits: Callable[[str], object], lost: list[str]
) -> tuple[Ints, list[str]]:
    if arena.action_names is None:
        return np.zeros(len(arena.reward), np.int32), [""]
    kept = [n for n in dict.fromkeys(arena.action_names) if isinstance(n, str) and fits(n)]
    places: dict[Hashable, int] = {name: code for code, name in enumerate(kept, 1)}
    codes = np.array([places.get(name, 0) for name in arena.action_names], np.int32)
    numbers = (np.arange(len(codes)) - arena.state_ptr[arena.state_of]).tolist()
    changed = dict.fromkeys(
        arena.action_names[a]
        for a in np.flatnonzero(codes == 0).tolist()
        if arena.action_names[a] != numbers[a]
    )
    if changed:
        lost.append(f"the action names {listing(changed, 3)}, which become numbers")
    return codes, ["", *kept]


def _labels(game: Game, fits: Callable[[str], object], lost: list[str]) -> dict[str, Bools]:
    arena, labels = game.arena, {}
    for name in game.labels:
        if fits(name) and name not in (MIN_LABEL, TERMINAL_LABEL, "init"):
            labels[name] = game.labels.mask(name)
        else:
            lost.append(f"the label {name!r}")
    if game.is_target.any() and not isinstance(getattr(game.objective, "targets", ""), str):
        labels.setdefault("target", game.is_target)
    if arena.is_terminal.any():
        labels[TERMINAL_LABEL] = arena.is_terminal
    return labels | {MIN_LABEL: ~(arena.is_max | arena.is_terminal)}


def state_names(variables: Sequence[str], rows: Iterable[Iterable[object]]) -> list[str]:
    """Name each state by the values of the model's variables, as in "x=1,done=false"."""
    names = [",".join(map("{}={}".format, variables, row)) for row in rows]
    if len(set(names)) < len(names):
        raise FormatError("the variables do not tell all states apart, so they cannot name them")
    return names
