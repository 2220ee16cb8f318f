"""What the benchmark scripts share: clocks, tables, games as arrays, and races in child processes.

A solver runs in a forked child, so it inherits the loaded game, can be cut off, and leaves no
spinning threads behind. OpenMP and HiGHS do not survive a fork: never run them in the parent.
"""

import argparse
import json
import math
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

import tbsg_lp as tb

TOLERANCE = 1e-6  # Of the largest value, for every solver.
MOST_RUNS, ENOUGH_SECONDS = 5, 1.0
REFERENCE_SECONDS = 120


def timed(function, *arguments, **options):
    """Return a call's result and its seconds."""
    began = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - began


def peak_memory():
    """Return this process's peak resident size in bytes."""
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|", flush=True)


def show_seconds(seconds):
    return f"{_three_digits(seconds)} s" if seconds >= 1 else f"{_three_digits(1e3 * seconds)} ms"


def show_ratio(ratio, at_least=False):
    return f"{'> ' if at_least else ''}{ratio:,.{int(ratio < 100)}f}x"


def _three_digits(number):
    return f"{number:.3g}" if number < 100 else f"{number:.0f}"


def command_line(description, limit):
    """Return a parser of the options that every race takes."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="GAME", help="run only these games")
    parser.add_argument("--scale", type=float, default=1.0, help="times the usual states")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=limit, help=f"seconds a solve ({limit})")
    return parser


def chosen(parser, names, known):
    """Return the names asked for, or else all the known ones."""
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no {unknown[0]!r}; choose from {', '.join(known)}")
    return list(names or known)


class Arrays(NamedTuple):
    """A game in the form from which every solver loads it. Each state has an action."""

    state_ptr: np.ndarray
    transitions: sp.csr_array
    reward: np.ndarray
    is_max: np.ndarray
    objective: object

    @classmethod
    def of(cls, game):
        # Some peers cannot read the game's own arrays, which are read-only.
        parts = game.state_ptr, game.transitions, game.reward, game.is_max
        return cls(*(part.copy() for part in parts), game.objective)

    def game(self):
        return tb.Game.from_arrays(*self[:4], objective=self.objective)

    @property
    def size(self):
        return len(self.is_max)

    @property
    def discount(self):
        return float(getattr(self.objective, "discount", 1))

    @property
    def state_of(self):
        return np.repeat(np.arange(self.size), np.diff(self.state_ptr))

    @property
    def is_target(self):
        return np.isin(np.arange(self.size), list(getattr(self.objective, "targets", ())))

    @property
    def buffers(self):
        """Every array, in the order in which a sweep uses them."""
        matrix = self.transitions
        return self.state_ptr, matrix.indptr, matrix.indices, matrix.data, self.reward, self.is_max

    def q(self, values):
        return self.reward + self.discount * (self.transitions @ values)


def public_facts(folder):
    """Return what is published about each public game, or nothing if there is no folder."""
    return json.loads((folder / "expected.json").read_text()) if folder else {}


def public_game(folder, name):
    """Return a public game, with its own objective, and its initial state."""
    facts = public_facts(folder)[name]
    with np.load(folder / f"{name}.npz") as file:
        data = dict(file)
    targets = np.flatnonzero(data["target"])
    if facts["objective"] == "reachability":
        objective, reward = tb.Reachability(targets), np.zeros(len(data["reward"]))
    else:
        objective, reward = tb.TotalReward(targets, facts["unreached"]), data["reward"]
    shape = len(reward), len(data["is_max"])
    matrix = sp.csr_array((data["data"], data["indices"], data["indptr"]), shape)
    game = tb.Game.from_arrays(
        data["state_ptr"], matrix, reward, data["is_max"], objective=objective
    )
    return game, data["initial"].item()


def distance(values, others):
    """Return the largest difference. Equal infinities have none."""
    differ = values != others
    return np.abs(values[differ] - others[differ]).max(initial=0)


def largest(values):
    return np.abs(values[np.isfinite(values)]).max(initial=0)


def reference(arrays):
    """Return confirmed values, far more precise than those of a race."""
    solution = tb.solve(arrays.game(), tol=TOLERANCE / 1000, time_limit=REFERENCE_SECONDS)
    return confirm(arrays, solution.value.to_numpy())


def confirm(arrays, values):
    """Return the values, if a Bellman residual computed without tbsg_lp confirms them.

    With a discount, the residual proves them to a tenth of the tolerance. Without one it is only
    a necessary condition, so they must also be compared with a published value or a sound peer.
    """
    q, firsts = arrays.q(values), arrays.state_ptr[:-1]
    best = np.where(arrays.is_max, np.maximum.reduceat(q, firsts), np.minimum.reduceat(q, firsts))
    best[arrays.is_target] = isinstance(arrays.objective, tb.Reachability)
    residual, leak = distance(best, values), (1 - arrays.discount) or 1
    if not residual / leak <= TOLERANCE / 10 * largest(values):
        sys.exit(f"tbsg_lp's values leave a Bellman residual of {residual:.2g}")
    return values


class Solver(NamedTuple):
    """Only `solve(load(arrays), epsilon)` is timed; `read` turns its result into values."""

    name: str
    load: Callable
    solve: Callable
    read: Callable = np.asarray
    remembers: bool = False
    """Whether solving leaves work in the model, so that each run needs a new one."""
    start_method: str = "fork"


def product(**options):
    """Return `tb.solve` with these options, as a solver."""
    solve = partial(tb.solve, **{"tol": TOLERANCE} | options)
    return Solver(
        "tbsg_lp", Arrays.game, lambda game, _: solve(game), lambda s: s.value.to_numpy(), True
    )


class Timing(NamedTuple):
    """A solver's best time. A cut-off gives a lower bound, and a fault an infinite time."""

    name: str
    seconds: float
    cut_off: bool = False
    fault: str = ""

    def __str__(self):
        return self.fault or f"{'> ' if self.cut_off else ''}{show_seconds(self.seconds)}"

    @property
    def finished(self):
        return not (self.cut_off or self.fault)

    def over(self, ours):
        """Show this time as a multiple of ours."""
        if self.fault or not ours.finished:
            return "-"
        return show_ratio(self.seconds / ours.seconds, self.cut_off)


def fastest(timings):
    return min(timings, key=lambda timing: timing.seconds)


class Race:
    """Times solvers on one game, and checks each answer against the reference values."""

    def __init__(self, arrays, warm_up):
        self.arrays, self.warm_up = arrays, warm_up
        self.values = reference(arrays)
        self.epsilon = TOLERANCE * largest(self.values)
        self._models = {}

    def time(self, solver, limit, checked=True):
        """Return the best of a few runs, each of at most `limit` seconds."""
        if solver.load not in self._models:  # Settings of one library share its model.
            self._models = {solver.load: solver.load(self.arrays)}
        context = multiprocessing.get_context(solver.start_method)
        context.set_forkserver_preload(["numba", "scipy.sparse", "tbsg_lp.generators"])
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=self._run, args=(solver, checked, sender), daemon=True)
        child.start()
        sender.close()
        runs = []
        try:
            while receiver.recv() == "started":
                if not receiver.poll(limit):
                    runs.append(Timing(solver.name, limit, cut_off=True))
                    break
                seconds, error = receiver.recv(), receiver.recv()
                if not error <= 1.1 * self.epsilon:  # The reference may be a tenth off.
                    fault = f"off by {error / self.epsilon:.2g} tolerances"
                    return Timing(solver.name, math.inf, fault=fault)
                runs.append(Timing(solver.name, seconds))
        except EOFError:
            return Timing(solver.name, math.inf, fault="failed")
        finally:
            child.kill()
            child.join()
        return fastest(runs)

    def time_peers(self, peers, limit):
        """Time the peers in this order, cutting each off once it cannot be the fastest."""
        timings = []
        for peer in peers:
            timings.append(self.time(peer, limit))
            limit = min(limit, 1.1 * timings[-1].seconds + 0.05)
        return timings

    def _run(self, solver, checked, sender):
        # numba makes a lock, which under any other start method would outlive a killed child.
        multiprocessing.set_start_method("fork", force=True)
        solver.solve(solver.load(self.warm_up), 1e-3)
        model, spent = self._models[solver.load], 0.0
        for run in range(MOST_RUNS):
            if run and solver.remembers:
                model, loading = timed(solver.load, self.arrays)
                spent += loading / 2
            sender.send("started")
            result, seconds = timed(solver.solve, model, self.epsilon)
            sender.send(seconds)
            sender.send(distance(solver.read(result), self.values) if checked else 0.0)
            if (spent := spent + seconds) > ENOUGH_SECONDS:
                break
        sender.send("done")
