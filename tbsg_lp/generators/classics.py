"""Games from the literature, with exact numbers and named actions."""

from fractions import Fraction
from typing import Any

from tbsg_lp.core.arguments import whole
from tbsg_lp.core.game import Game
from tbsg_lp.core.numbers import Number, exact
from tbsg_lp.core.objectives import Discounted
from tbsg_lp.errors import ModelError


def forest(states: int = 3, *, fire: Number = 0.1, discount: Number = 0.9) -> Game:
    """Return the forest management MDP, whose states are the ages of a stand of trees.

    Each year the owner may "wait", and risk a fire, or "cut" and earn 1 (nothing at age 0).
    At the greatest age, waiting pays 4 a year and cutting pays 2.

    >>> forest().actions(0)
    ('wait', 'cut')
    """
    states = whole(states, "states", 2)
    risk, oldest = exact(fire, "the probability of fire"), states - 1
    burns, grows = str(risk), str(1 - risk)
    rows: list[tuple[Any, ...]] = []
    for age in range(states):
        kept, timber = (4, 2) if age == oldest else (0, min(age, 1))
        rows += [
            (age, "wait", 0, burns, kept),
            (age, "wait", min(age + 1, oldest), grows, kept),
            (age, "cut", 0, 1, timber),
        ]
    return Game.from_transitions(rows, dict.fromkeys(range(states), "max"), discount, initial=0)


def hard_instance(discount: Number = 0.9, *, gap: Number = 0) -> Game:
    """Return a game of seven states that is as hard to learn from samples as any.

    In the states "max" and "min", that player picks a private loop, "long" or "short". A loop pays
    1 a step until it falls into "sink". The long ones stay with probability
    p = (4 discount - 1) / (3 discount), and are worth 3 / (4 (1 - discount)). The short ones stay
    with probability p - gap. The construction follows Azar, Munos and Kappen (2013).

    >>> hard_instance(0.9).states
    ('max', 'max long', 'max short', 'min', 'min long', 'min short', 'sink')
    """
    factor, shortfall = Discounted(discount).discount, exact(gap, "the gap")
    if factor <= Fraction(1, 4):
        raise ModelError(f"the discount is {discount}, but the hard instance needs one above 1/4")
    stay = (4 * factor - 1) / (3 * factor)
    if not 0 <= shortfall <= stay:
        raise ModelError(f"the gap is {gap}, but must lie between 0 and {stay} at this discount")
    rows: list[tuple[Any, ...]] = []
    players = {}
    for player in ("max", "min"):
        players[player] = player
        for length, p in (("long", stay), ("short", stay - shortfall)):
            loop = f"{player} {length}"
            players[loop] = player
            rows += [
                (player, length, loop, 1, 0),
                (loop, "stay", loop, p, 1),
                (loop, "stay", "sink", 1 - p, 1),
            ]
    rows.append(("sink", "stay", "sink", 1, 0))
    return Game.from_transitions(rows, players | {"sink": "max"}, factor, initial="max")
