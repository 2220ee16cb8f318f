"""Budgets, trade-off curves and gradients, against the same LP written by hand in CVXPY.

Usage: python benchmarks/optimisation.py [STATES] [FAMILY ...]
"""

import sys
import warnings
from time import perf_counter

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import tbsg_lp as tb

BUDGETS, POINTS, DISCOUNT = 3, 20, 0.95
PATIENCE = 10.0  # Seconds for HiGHS. A time-out counts as a lower bound.


def timed(work, repeats=1):
    best = np.inf
    for _ in range(repeats):
        began = perf_counter()
        result = work()
        best = min(best, perf_counter() - began)
    return best, result


def by_hand(game, against, costs, limits):
    """Return the optimum of Max's occupancy LP, or None if HiGHS runs out of time."""
    size = len(game.states)
    state_of = np.repeat(np.arange(size), np.diff(game.state_ptr))
    held = (game.state_ptr[:-1] + against.to_numpy())[state_of]
    kept = np.flatnonzero(game.is_max[state_of] | (held == np.arange(len(held))))
    leaves = sp.csr_array((np.ones(len(kept)), (state_of[kept], np.arange(len(kept)))))
    flow = leaves - game.discount * game.transitions[kept].T
    x = cp.Variable(len(kept), nonneg=True)
    # One unit from each state, not 1 / size, keeps the occupancy well above HiGHS's tolerances.
    budgets = [cost[kept] @ x <= size * limit for cost, limit in zip(costs, limits, strict=True)]
    problem = cp.Problem(cp.Maximize(game.reward[kept] @ x), [flow @ x == 1, *budgets])
    with warnings.catch_warnings(action="ignore"):
        problem.solve(solver="HIGHS", time_limit=PATIENCE)
    return problem.value / size if problem.status == cp.OPTIMAL else None


def row(family, size):
    game = getattr(tb.generators, family)(size, discount=DISCOUNT, rng=1)
    solving, solution = timed(lambda: tb.solve(game), 3)
    against = solution.strategy.of("min")
    start = dict.fromkeys(game.states, 1 / len(game.states))
    costs = np.random.default_rng(2).random((BUDGETS, len(game.reward)))
    free = tb.modeling.Counterstrategy(game, against, start).solve()
    limits = [0.9 * free.total(cost) for cost in costs]

    def budgeted():
        lp = tb.modeling.Counterstrategy(game, against, start)
        return lp.solve([lp.total(cost) <= b for cost, b in zip(costs, limits, strict=True)])

    ours, plan = timed(budgeted)
    theirs, optimum = timed(lambda: by_hand(game, against, costs, limits))
    assert optimum is None or abs(plan.value - optimum) <= 1e-6 * abs(optimum)
    curve, _ = timed(lambda: tb.modeling.tradeoff(game, costs[0], against, start, points=POINTS))
    gradient, _ = timed(lambda: tb.analysis.gradient(game, 0).probability.to_scipy(), 3)
    over = "" if optimum is not None else "> "
    return (
        f"| {family} | {over}{theirs:.2f} s | {ours:.2f} s ({over}{theirs / ours:.1f}x) "
        f"| {curve:.2f} s ({over}{POINTS * theirs / curve:.0f}x) "
        f"| {1000 * gradient:.1f} ms ({gradient / solving:.1f} of `tb.solve`) |"
    )


def main():
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    row("garnet", 50)  # Load every kernel and library first.
    print(f"{size:,} states, discount {DISCOUNT}\n")
    print(f"| Game | CVXPY by hand | {BUDGETS} budgets | {POINTS}-point curve | Full gradient |")
    print("|---|---|---|---|---|")
    for family in sys.argv[2:] or ["garnet", "grid", "queue", "layered", "deterministic"]:
        print(row(family, size), flush=True)


if __name__ == "__main__":
    main()
