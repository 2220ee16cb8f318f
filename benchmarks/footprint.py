"""Measure what solving costs apart from large solves: overhead, start-up, contention, memory."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import harness
import numpy as np
import scipy.sparse as sp
from harness import Arrays, print_header, print_row, show_seconds, timed

import tbsg_lp as tb
from tbsg_lp import generators

MODEL = Path(__file__).parents[1] / "models" / "market_entry.json"
SOLVE_COMMAND = Path(sysconfig.get_path("scripts"), "tbsg-lp"), "solve", MODEL
SEEDS = 200
DISCOUNT = 0.99


def small(_):
    for players in (1, 2):
        # The first pass loads the kernels. Each game is new, so it has nothing cached.
        for _ in range(2):
            games = [generators.garnet(10, players=players, rng=seed) for seed in range(SEEDS)]
            times = [timed(tb.solve, game)[1] for game in games]
        kind = "an MDP" if players == 1 else "a game"
        yield f"A warm solve of {kind} of 10 states", f"{show_seconds(median(times))} (median)"


def process_seconds(command, **variables):
    environment = os.environ | variables
    return timed(subprocess.run, command, env=environment, check=True, capture_output=True)[1]


def command(_):
    commands = SOLVE_COMMAND, (sys.executable, "-c", "import cvxpy")
    ours, theirs = np.min([list(map(process_seconds, commands)) for _ in range(4)], axis=0)
    yield (
        f"`tbsg-lp solve models/{MODEL.name}`, whole process",
        f"{show_seconds(ours)}, {ours / theirs:.2f}x importing CVXPY ({show_seconds(theirs)})",
    )


def compiling(_):
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (process_seconds(SOLVE_COMMAND, NUMBA_CACHE_DIR=cache) for _ in range(3))
    yield "Compiling, on that command's first run", f"{show_seconds(first - min(later))} more"


def busy(scale):
    def typical_seconds(arrays):
        # The median, since the best run would be one that the other process happened to spare.
        games = (arrays.game() for _ in range(5))
        return median(timed(tb.solve, game, tol=harness.TOLERANCE)[1] for game in games)

    spin = sys.executable, "-c", "print(flush=True)\nwhile True: pass"
    for name, states in (("garnet", 100_000), ("grid", 40_000)):
        arrays = Arrays.of(getattr(generators, name)(max(round(states * scale), 10), rng=0))
        harness.reference(arrays)
        idle = typical_seconds(arrays)
        with subprocess.Popen(spin, stdout=subprocess.PIPE) as rival:
            try:
                rival.stdout.readline()
                shared = typical_seconds(arrays)
            finally:
                rival.kill()
        yield (
            f"Beside one busy process: {name}, {arrays.size:,} states",
            f"{show_seconds(shared)}, {shared / idle:.2f}x the idle time ({show_seconds(idle)})",
        )


def save_garnet(folder, states):
    game = generators.garnet(states, discount=DISCOUNT, rng=0)
    arrays = Arrays(game.state_ptr, game.transitions, game.reward, game.is_max, game.objective)
    for number, buffer in enumerate(arrays.buffers):
        np.save(folder / f"{number}.npy", buffer)
    tb.solve(arrays.game())  # Any compiling then happens here, and not in the measured process.


def solve_saved(folder):
    buffers = [np.load(path) for path in sorted(folder.glob("*.npy"))]
    state_ptr, indptr, indices, probability, reward, is_max = buffers
    matrix = sp.csr_array((probability, indices, indptr), (len(reward), len(is_max)))
    arrays = Arrays(state_ptr, matrix, reward, is_max, tb.Discounted(DISCOUNT))
    solution, seconds = timed(tb.solve, arrays.game())
    peak, size = harness.peak_memory(), sum(buffer.nbytes for buffer in buffers)
    harness.confirm(arrays, solution.value.to_numpy())
    return (
        f"Peak memory: garnet, {arrays.size:,} states, {matrix.nnz:,} transitions",
        f"{peak / 1e9:.2f} GB, {peak / size:.2f}x its arrays; solved in {show_seconds(seconds)}",
    )


def memory(scale):
    # Each step gets a new process, so that generating the game does not count towards the peak.
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        pool.submit(save_garnet, Path(folder), max(round(2_000_000 * scale), 10)).result()
        yield pool.submit(solve_saved, Path(folder)).result()


def main():
    parts = {part.__name__: part for part in (small, command, compiling, busy, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--scale", type=float, default=1.0, help="times the usual states")
    options = parser.parse_args()
    names = harness.chosen(parser, options.names, parts)
    print_header("Measure", "Result")
    for name in names:
        for row in parts[name](options.scale):
            print_row(*row)


if __name__ == "__main__":
    main()
