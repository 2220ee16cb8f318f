"""Build the dice game Pig from its rules, and ask when to stop rolling."""

from typing import NamedTuple

import tbsg_lp as tb

GOAL = 50


class Position(NamedTuple):
    mover: str
    own: int
    other: int
    turn_total: int


def player(state):
    return state.mover if isinstance(state, Position) else "terminal"


def actions(state):
    return ["roll", "hold"] if state.turn_total else ["roll"]


def outcomes(state, action):
    mover, own, other, total = state
    opponent = "min" if mover == "max" else "max"
    if action == "hold":
        yield Position(opponent, other, own + total, 0), 1
        return
    yield Position(opponent, other, own, 0), "1/6"
    for face in range(2, 7):
        won = own + total + face >= GOAL
        yield f"{mover} wins" if won else Position(mover, own, other, total + face), "1/6"


start = Position("max", 0, 0, 0)
game = tb.from_rules(start, player, actions, outcomes, objective=tb.Reachability(["max wins"]))
solution = tb.solve(game)
print(game)
print(f"The first player wins with probability {solution.value[start]:.10f}.")

for own, other in ((0, 0), (10, 0), (0, 10), (0, 30)):
    totals = range(2, GOAL - own)
    holds = [t for t in totals if solution.strategy["max", own, other, t] == "hold"]
    advice = f"hold at {holds[0]}" if holds else "roll until you win"
    print(f"With {own} points against {other}, {advice}.")
