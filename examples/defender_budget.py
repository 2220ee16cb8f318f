"""A defender with a budget asks what their policy loses, what more buys, and what to measure."""

from importlib.util import find_spec
from pathlib import Path

import tbsg_lp as tb

game = tb.read(Path(__file__).parent.parent / "models" / "network_defence.json")
start = game.initial
policy = {"desktop alert": "ignore", "server alert": "change keys", "breach": "patch"}
hours = {
    ("desktop alert", "scan"): 2,
    ("desktop alert", "reinstall"): 6,
    ("server alert", "change keys"): 1,
    ("server alert", "rebuild"): 12,
    ("breach", "patch"): 4,
    ("breach", "rebuild"): 20,
}

print("1. What does today's policy lose?\n")
equilibrium, attack = tb.solve(game), tb.best_response(game, policy)
intruder = attack.strategy.of("min")
print(f"The intruder's best answer to it is {intruder}.")
print(f"It then earns {attack.value[start]:.2f}; the best earns {equilibrium.value[start]:.2f}.")
print(f"From the worst state it loses {tb.exploitability(game, policy):.2f}.")

print("\n2. What does a larger budget of staff hours buy, against that intruder?\n")
curve = tb.modeling.tradeoff(game, hours, against=intruder)
print(curve)
budget = 12
lp = tb.modeling.Counterstrategy(game, against=intruder)
plan = lp.solve([lp.total(hours) <= budget])
print(f"\nWith {budget} hours, one more is worth {plan.prices[0]:.2f}.\n{plan}")
exposure = plan.against_adaptive(hours)
print(
    f"\nIf the intruder adapts, the plan earns {exposure.value:.2f} and takes "
    f"{exposure.cost:.1f} hours; one who only wants to waste them forces {exposure.worst_cost:.1f}."
)

print("\n3. Which estimates matter most?\n")
slopes = tb.analysis.gradient(game)
print(slopes)
state, action = max(slopes.leverage, key=slopes.leverage.get)
print(f"\nMeasure the odds of {action!r} in {state!r} first.")
span = tb.analysis.reward_range(game, "server alert", "rebuild")
print(
    f"The equilibrium holds while a rebuild's reward is between {span.low:.2f} and {span.high:.2f}."
)
robust = tb.modeling.solve_robust(game, radius=0.1)
print(
    "If up to 5 points of each action's odds are misplaced, the value lies between "
    f"{robust.worst[start]:.2f} and {robust.best[start]:.2f}."
)

if find_spec("matplotlib"):
    tb.drawing.plot_tradeoff(curve, budget=budget).figure.savefig("defender_budget.png", dpi=120)
