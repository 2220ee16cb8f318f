"""Time `certify` and `verify` on random games and, optionally, on a folder of public games.

Usage: python benchmarks/certification.py [FOLDER]
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import tbsg_lp as tb

MOST_PUBLIC_STATES = 11_000


def random_game(states, actions, successors, two_digits, seed=0):
    """Return a game at discount 0.99, with probabilities in hundredths or with all 17 digits."""
    rng, rows = np.random.default_rng(seed), states * actions
    if two_digits:
        shares = (1 + rng.multinomial(100 - successors, [1 / successors] * successors, rows)) / 100
        reward = rng.integers(100, size=rows) / 100
    else:
        shares, reward = rng.dirichlet([1] * successors, rows), rng.random(rows)
    targets = (
        rng.integers(1, states // successors, (rows, successors)).cumsum(axis=1)
        + rng.integers(states, size=(rows, 1))
    ) % states
    pointers = np.arange(0, shares.size + 1, successors)
    matrix = sp.csr_array((shares.ravel(), targets.ravel(), pointers), (rows, states))
    owners = rng.random(states) < 0.5
    return tb.Game.from_arrays(np.arange(0, rows + 1, actions), matrix, reward, owners, 0.99)


def public_games(folder):
    """Yield the name and game of each small public game."""
    for name, about in json.loads((folder / "expected.json").read_text()).items():
        if about["states"] <= MOST_PUBLIC_STATES:
            data = np.load(folder / f"{name}.npz")
            shape = len(data["reward"]), len(data["is_max"])
            matrix = sp.csr_array((data["data"], data["indices"], data["indptr"]), shape)
            targets = np.flatnonzero(data["target"])
            if about["objective"] == "reachability":
                objective = tb.Reachability(targets)
            else:
                objective = tb.TotalReward(targets, about["unreached"])
            arrays = data["state_ptr"], matrix, data["reward"], data["is_max"]
            yield name, tb.Game.from_arrays(*arrays, objective=objective)


def measure(name, game):
    """Print one row. The time of `certify` includes solving, and its own check."""
    start = time.perf_counter()
    certificate = tb.certify(game)
    middle = time.perf_counter()
    tb.verify(game, certificate)
    end = time.perf_counter()
    if certificate.exact:
        bits = max(getattr(v, "denominator", 1).bit_length() for v in certificate.value.values())
        result = f"exact, denominators of up to {bits:,} bits"
    else:
        width = certificate.width / max(map(abs, certificate.upper.values()))
        proven = len(certificate.strategy) / len(certificate.play)
        result = f"enclosure, relative width {float(width):.0e}, {proven:.1%} of actions proven"
    size = f"{len(game.states):,} | {game.transitions.nnz:,}"
    print(f"| {name} | {size} | {result} | {middle - start:.2f} | {end - middle:.2f} |", flush=True)


def main():
    warm_up = random_game(300, 2, 3, two_digits=True)
    for objective in (warm_up.objective, tb.Reachability([0]), tb.TotalReward([0])):
        tb.certify(warm_up.with_objective(objective), kind="enclosure")
    print("| Game | States | Transitions | Certificate | certify (s) | verify (s) |")
    print("|---|--:|--:|---|--:|--:|")
    measure("random, two digits", random_game(1000, 4, 5, two_digits=True))
    measure("random, two digits", random_game(100_000, 2, 5, two_digits=True))
    measure("random, 17 digits", random_game(100_000, 2, 5, two_digits=False))
    for name, game in public_games(Path(sys.argv[1])) if len(sys.argv) > 1 else ():
        measure(name, game)


if __name__ == "__main__":
    main()
