"""Budgets, trade-off curves and gradients, against the same LP written by hand in CVXPY."""

import warnings

import cvxpy as cp
import harness
import numpy as np
import scipy.sparse as sp
from harness import print_header, print_row, show_ratio, show_seconds, timed

import tbsg_lp as tb

BUDGETS, POINTS, DISCOUNT = 3, 20, 0.95
FAMILIES = "garnet", "grid", "queue", "layered", "deterministic"
STATES = 10_000


def best_of_five(work):
    return min(timed(work)[1] for _ in range(5))


def by_hand(game, against, costs, limits, patience):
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
        problem.solve(solver="HIGHS", time_limit=patience)
    return problem.value / size if problem.status == cp.OPTIMAL else None


def row(family, size, options):
    game = getattr(tb.generators, family)(size, discount=DISCOUNT, rng=options.seed)
    against = tb.solve(game).strategy.of("min")
    start = dict.fromkeys(game.states, 1 / len(game.states))
    costs = np.random.default_rng(2).random((BUDGETS, len(game.reward)))
    free = tb.modeling.Counterstrategy(game, against, start).solve()
    limits = [0.9 * free.total(cost) for cost in costs]

    def budgeted():
        lp = tb.modeling.Counterstrategy(game, against, start)
        return lp.solve([lp.total(cost) <= b for cost, b in zip(costs, limits, strict=True)])

    plan, ours = timed(budgeted)
    optimum, theirs = timed(by_hand, game, against, costs, limits, options.limit)
    assert optimum is None or abs(plan.value - optimum) <= 1e-6 * abs(optimum)
    _, curve = timed(tb.modeling.tradeoff, game, costs[0], against, start, points=POINTS)
    solving = best_of_five(lambda: tb.solve(game))
    gradient = best_of_five(lambda: tb.analysis.gradient(game, 0).probability.to_scipy())
    cut_off = optimum is None  # A time-out counts as a lower bound.
    return (
        family,
        f"{len(game.states):,}",
        harness.Timing("CVXPY", theirs, cut_off),
        f"{show_seconds(ours)} ({show_ratio(theirs / ours, cut_off)})",
        f"{show_seconds(curve)} ({show_ratio(POINTS * theirs / curve, cut_off)})",
        f"{show_seconds(gradient)} ({gradient / solving:.1f} of `tb.solve`)",
    )


def main():
    parser = harness.command_line(__doc__, limit=10)
    options = parser.parse_args()
    families = harness.chosen(parser, options.names, FAMILIES)
    row("garnet", 300, options)  # Load every kernel and library first.
    print_header(
        "Game", "States", "CVXPY by hand", f"{BUDGETS} budgets", f"{POINTS}-point curve",
        "Full gradient",
    )  # fmt: skip
    for family in families:
        print_row(*row(family, max(round(STATES * options.scale), 10), options))


if __name__ == "__main__":
    main()
