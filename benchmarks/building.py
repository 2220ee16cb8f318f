"""Time building games from their rules: Pig, and OpenSpiel beside its own value iteration.

Run: python benchmarks/building.py [pig] [openspiel]
"""

import sys

from harness import peak_memory, timed

import tbsg_lp as tb


def pig():
    print("| Pig to | States | Transitions | Build | Peak memory | Solve | Value |")
    print("|---|---|---|---|---|---|---|")
    for goal in (50, 100):
        game, building = timed(tb.generators.pig, goal)
        peak = peak_memory() / 1e9
        solution, solving = timed(tb.solve, game)
        print(
            f"| {goal} | {len(game.states):,} | {game.transitions.nnz:,} | {building:.1f} s "
            f"| {peak:.2f} GB | {solving:.2f} s | {solution.value[game.initial]:.10f} |"
        )


def openspiel():
    import pyspiel
    from open_spiel.python.algorithms.value_iteration import value_iteration

    sys.setrecursionlimit(100_000)  # OpenSpiel lists the states by recursion.
    print("| OpenSpiel game | Load | Solve | Its value iteration | Speed-up | Difference |")
    print("|---|---|---|---|---|---|")
    for name in ("pig(winscore=20)", "tic_tac_toe", "connect_four(rows=3,columns=4,x_in_row=3)"):
        rules = pyspiel.load_game(name)
        game, loading = timed(tb.adapters.from_openspiel, rules)
        solution, solving = timed(tb.solve, game)
        # With cyclic_game it visits each state once, which is also its fastest way without cycles.
        values, theirs = timed(value_iteration, rules, -1, threshold=1e-9, cyclic_game=True)
        difference = abs(solution.value[game.initial] - values[str(rules.new_initial_state())])
        print(
            f"| `{name}` | {loading:.2f} s | {solving:.2f} s | {theirs:.2f} s "
            f"| {theirs / (loading + solving):.1f}x | {difference:.0e} |"
        )


if __name__ == "__main__":
    small = tb.generators.pig(10)
    for objective in (small.objective, tb.FiniteHorizon(3), tb.TotalReward()):
        tb.solve(small.with_objective(objective))  # Loads the compiled kernels.
    for part in (pig, openspiel):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
            print()
