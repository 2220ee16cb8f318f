"""Time loading games from files and graphs, each beside what it should be compared with."""

import argparse
import tempfile
import warnings
from json import loads
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import scipy.sparse as sp
from harness import chosen, print_header, print_row, show_ratio, show_seconds, timed

import tbsg_lp as tb
from tbsg_lp.formats import LossWarning

ACTIONS, SUCCESSORS = 2, 2


def best(work, repeats=3):
    return min(timed(work)[1] for _ in range(repeats))


def table(states, digits=2):
    """Return the rows of a random game, with numbers of so many digits (None for all)."""
    rng, pairs = np.random.default_rng(0), states * ACTIONS
    first, reward = rng.uniform(0.01, 0.99, pairs), rng.uniform(-10, 10, pairs)
    second = 1 - first
    if digits is not None:
        first, second, reward = (x.round(digits) for x in (first, 1 - first.round(digits), reward))
    state = np.arange(states).repeat(ACTIONS * SUCCESSORS)
    return pd.DataFrame(
        {
            "state": state,
            "player": np.where(rng.random(states) < 0.5, "max", "min")[state],
            "action": np.tile(np.repeat(["left", "right"], SUCCESSORS), states),
            "next_state": rng.integers(states, size=len(state)),
            "probability": np.column_stack([first, second]).ravel(),
            "reward": reward.repeat(SUCCESSORS),
        }
    )


def game_of(rows):
    states, each = rows.state.max() + 1, slice(None, None, SUCCESSORS)
    pair = np.arange(len(rows)) // SUCCESSORS
    return tb.Game.from_arrays(
        np.arange(states + 1) * ACTIONS,
        sp.csr_array((rows.probability, (pair, rows.next_state)), (states * ACTIONS, states)),
        rows.reward[each].to_numpy(),
        (rows.player[:: ACTIONS * SUCCESSORS] == "max").to_numpy(),
        discount=0.9,
        actions=rows.action[each].tolist(),
    )


def umb(folder):
    path = folder / "game.umb"
    tb.write(game_of(table(10**6)), path)
    yield "UMB, 1,000,000 states, 4,000,000 transitions", best(lambda: tb.read(path, 0.9)), "", None


def csv(folder):
    path = folder / "game.csv"
    numbered = table(250_000)
    named = numbered.assign(
        state="room " + numbered.state.astype(str),
        next_state="room " + numbered.next_state.astype(str),
    )
    for kind, rows in (
        ("numbered states", numbered),
        ("named states", named),
        ("17-digit numbers", table(250_000, None)),
    ):
        rows.to_csv(path, index=False)
        ours, theirs = best(lambda: tb.read(path, 0.9)), best(lambda: pd.read_csv(path))
        yield f"CSV, 1,000,000 rows, {kind}", ours, "pandas.read_csv", theirs


def networkx(_):
    frame = table(50_000)
    rows = list(zip(*(frame[column].tolist() for column in frame), strict=True))

    def build():
        graph = nx.MultiDiGraph()
        for state, player, *_ in rows[:: ACTIONS * SUCCESSORS]:
            graph.add_node(state, player=player)
        for state, _, action, successor, probability, reward in rows:
            graph.add_edge(state, successor, action=action, probability=probability, reward=reward)
        return graph

    theirs, graph = best(build), build()
    ours = best(lambda: tb.Game.from_networkx(graph, 0.9))
    yield "from_networkx, 200,000 edges", ours, "building the graph", theirs


def json(folder):
    path = folder / "game.json"
    tb.write(game_of(table(50_000)), path)
    ours, theirs = best(lambda: tb.read(path)), best(lambda: loads(path.read_text()))
    yield "JSON, 200,000 transitions", ours, "json.loads", theirs


def main():
    parts = {"umb": umb, "csv": csv, "networkx": networkx, "json": json}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PART", help=", ".join(parts))
    names = chosen(parser, parser.parse_args().names, parts)
    warnings.simplefilter("ignore", LossWarning)
    print_header("Task", "Time", "Compared with", "Its time", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            for task, ours, peer, theirs in parts[name](Path(folder)):
                compared = (show_seconds(theirs), show_ratio(ours / theirs)) if theirs else ("", "")
                print_row(task, show_seconds(ours), peer, *compared)


if __name__ == "__main__":
    main()
