"""Time games that end: public games beside PRISM-games, and large MDPs against sound Storm."""

from pathlib import Path

import harness
import numpy as np
import peers
import scipy.sparse as sp
from harness import Arrays, Race, Timing, print_header, print_row

import tbsg_lp as tb
from tbsg_lp import generators

LARGE = 50_000
DEFAULT_TOLERANCE = 1e-9
PUBLISHED_ACCURACY = 1e-8  # Relative.


def slippery_grid(states, seed):
    """Reach a goal before falling into a pit, on a square: one large, slowly mixing component."""
    arrays = Arrays.of(generators.grid(states, players=1, rng=seed))
    order = np.random.default_rng(seed).permutation(arrays.size)
    goals, pits = np.split(order[: arrays.size // 100 + 2], [arrays.size // 1000 + 1])
    stuck = np.isin(arrays.state_of, pits)[:, None]
    stay = sp.eye_array(arrays.size, format="csr")[arrays.state_of]
    return arrays._replace(
        transitions=sp.csr_array(arrays.transitions * ~stuck + stay * stuck),
        reward=np.zeros_like(arrays.reward),
        objective=tb.Reachability(goals),
    )


def random_routes(states, seed):
    """Arrive at one state in a thousand at the least cost, in a random graph that mixes fast."""
    arrays = Arrays.of(generators.garnet(states, 4, 4, players=1, rng=seed))
    objective = tb.TotalReward(range(0, arrays.size, 1000), "infinite")
    return arrays._replace(is_max=~arrays.is_max, objective=objective)


def stages(states, seed):
    """Earn the most on the way through 200 stages, without cycles."""
    arrays = Arrays.of(generators.layered(states, players=1, rng=seed))
    first_successor = arrays.transitions.indices[arrays.transitions.indptr[arrays.state_ptr[:-1]]]
    last_stage = np.flatnonzero(first_successor == np.arange(arrays.size))
    objective = tb.TotalReward(last_stage, "infinite")
    return arrays._replace(reward=np.abs(arrays.reward), objective=objective)


GENERATED = {
    "random_routes": (random_routes, 100_000),
    "stages": (stages, 100_000),
    "slippery_grid": (slippery_grid, 62_500),
}


def beside_prism(names, options, warm_up):
    print("\nPRISM-games' times were published from one core of another machine, not taken in this")
    print("run, so those ratios are a rough guide. tbsg_lp runs at its default settings.")
    print_header("Public game", "States", "Value", "tbsg_lp", "PRISM-games (published)", "Ratio")
    for name in names:
        facts = harness.public_facts(options.public)[name]
        game, initial = harness.public_game(options.public, name)
        race = Race(Arrays.of(game), warm_up)
        value = race.values[initial]
        if not abs(value - facts["value"]) <= PUBLISHED_ACCURACY * harness.largest(race.values):
            raise SystemExit(f"{name} is worth {facts['value']}, but tbsg_lp gives {value}")
        ours = race.time(harness.product(tol=DEFAULT_TOLERANCE), options.limit)
        prism = Timing("PRISM-games", facts["prism_games_seconds"])
        compared = (prism, prism.over(ours)) if prism.seconds else ("-", "-")
        print_row(name, f"{len(game.states):,}", f"{value:.9g}", ours, *compared)


def against_storm(mdps, options, warm_up):
    print("\nBoth solve for every state, to 1e-6 of the largest value, in this run.")
    print_header(
        "MDP", "Objective", "States", "Transitions",
        "tbsg_lp", "Storm's fastest sound method", "Its time", "Speed-up", "Notes",
    )  # fmt: skip
    peers.preload(peers.SOUND_STORM, warm_up)
    for name, arrays in mdps:
        race = Race(arrays, warm_up)
        ours = race.time(harness.product(), options.limit)
        timings = race.time_peers(peers.SOUND_STORM, options.limit)
        best = harness.fastest(timings)
        print_row(
            name, type(arrays.objective).__name__, f"{arrays.size:,}",
            f"{arrays.transitions.nnz:,}", ours, best.name if best.finished else "none finished",
            best, best.over(ours), "; ".join(f"{t.name}: {t}" for t in timings if t.fault),
        )  # fmt: skip


def mdp(name, options):
    if name in GENERATED:
        build, states = GENERATED[name]
        return build(max(round(states * options.scale), 400), options.seed)
    return Arrays.of(harness.public_game(options.public, name)[0])


def main():
    parser = harness.command_line(__doc__, limit=15)
    parser.add_argument("--public", type=Path, metavar="FOLDER", help="add the public games")
    options = parser.parse_args()
    facts = harness.public_facts(options.public)
    names = harness.chosen(parser, options.names, [*facts, *GENERATED])
    large = [name for name in facts if name.startswith("mdp_") and facts[name]["states"] > LARGE]
    warm_up = random_routes(50, 0)
    if public := [name for name in names if name in facts]:
        beside_prism(public, options, warm_up)
    if mdps := [name for name in names if name in GENERATED or name in large]:
        against_storm(((name, mdp(name, options)) for name in mdps), options, warm_up)


if __name__ == "__main__":
    main()
