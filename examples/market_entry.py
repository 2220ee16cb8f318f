"""Find out why the dear way into a market beats the cheap one, and draw market_entry.svg."""

from pathlib import Path

import tbsg_lp as tb

game = tb.read(Path(__file__).parent.parent / "models/market_entry.json")
solution = tb.solve(game)
print(solution, end="\n\n")

for state in ("outside", "small rival", "big rival"):
    options = (f"{action} {solution.q[state, action]:.2f}" for action in game.actions(state))
    print(f"{state}: {', '.join(options)}")
print("The incumbent drives out a shop, but would lose a price war against a plant.")

tb.draw(solution).save("market_entry.svg")
