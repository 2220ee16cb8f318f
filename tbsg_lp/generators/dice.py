"""The dice game Pig and its coin variant, built from their rules."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from tbsg_lp.core.arguments import whole
from tbsg_lp.core.game import Game
from tbsg_lp.core.objectives import Reachability
from tbsg_lp.errors import ModelError
from tbsg_lp.progress import ProgressOption
from tbsg_lp.rules import from_rules

_Position = tuple[str, int, int, int]
_OTHER = {"max": "min", "min": "max"}
_MAX_GOAL = 250


def pig(goal: int = 100, sides: int = 6, *, progress: ProgressOption = False) -> Game:
    """Return Pig, whose value is the probability that Max, who starts, wins.

    A player may "roll" again and again, adding up a turn total, and "hold" to bank it. A 1 loses
    the turn and its total. The first whose score and turn total reach `goal` wins. A state is
    (player to move, their score, the other's score, turn total), "max wins" or "min wins".
    There are about `goal ** 3` states.

    >>> game = pig(10)
    >>> game.initial, game.actions(("min", 0, 4, 6))
    (('max', 0, 0, 0), ('roll', 'hold'))
    """
    return _jeopardy(goal, range(2, whole(sides, "sides", 2) + 1), progress)


def piglet(goal: int = 10, *, progress: ProgressOption = False) -> Game:
    """Return `pig` played with a coin: heads adds 1 to the turn total, and tails loses the turn.

    >>> len(piglet(2).states)
    14
    """
    return _jeopardy(goal, [1], progress)


def _jeopardy(goal: int, gains: Sequence[int], progress: ProgressOption) -> Game:
    """Return the game of a fair die with one face for each gain, and one that loses the turn."""
    goal = whole(goal, "goal", 1)
    if goal > _MAX_GOAL:
        raise ModelError(
            f"the goal is {goal}, which makes too many states; the most is {_MAX_GOAL}"
        )
    chance = Fraction(1, len(gains) + 1)

    def player(state: _Position | str) -> str:
        return "terminal" if isinstance(state, str) else state[0]

    def actions(state: _Position) -> tuple[str, ...]:
        # Passing is never better than a first roll, and without it every play ends.
        return ("roll", "hold") if state[3] else ("roll",)

    def outcomes(state: _Position, action: str) -> list[tuple[Any, Fraction | int]]:
        mover, own, other, total = state
        if action == "hold":
            return [((_OTHER[mover], other, own + total, 0), 1)]
        needed = goal - own - total
        return [((_OTHER[mover], other, own, 0), chance)] + [
            ((mover, own, other, total + gain) if gain < needed else f"{mover} wins", chance)
            for gain in gains
        ]

    return from_rules(
        ("max", 0, 0, 0),
        player,
        actions,
        outcomes,
        objective=Reachability(["max wins"]),
        max_states=(goal + 1) ** 3,
        progress=progress,
    )
