"""Race `tb.solve` against the fastest peer on discounted games, to 1e-6 of the largest value."""

from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import harness
import peers
from harness import Arrays, Race, Timing, print_header, print_row

import tbsg_lp as tb
from tbsg_lp import generators


def shuffled(family):
    return lambda states, **options: generators.shuffled(family(states, **options), rng=1)


# Each game's generator, its states, and the peer to try first with one player and with two.
# That order only saves waiting: every peer runs until it can no longer be the fastest.
FAMILIES = {
    "garnet": (generators.garnet, 100_000, "VI", "VI"),
    "dense": (generators.dense, 1_000, "(k=20)", "VI"),
    "deterministic": (generators.deterministic, 200_000, "VI", "VI"),
    "grid": (generators.grid, 90_000, "(k=200)", "VI"),
    "queue": (generators.queue, 50_000, "PI", "PI"),
    "layered": (generators.layered, 200_000, "(k=200)", "MPI"),
}
SHAPES = {
    "shuffled_grid": (shuffled(generators.grid), 20_000, "(k=200)", "VI"),
    "shuffled_queue": (shuffled(generators.queue), 50_000, "PI", "PI"),
    "clusters": (generators.clusters, 10_000, "(k=200)", "MPI"),
    "hubs": (generators.hubs, 30_000, "PI", "PI"),
    "tandem_queue": (generators.tandem_queue, 20_000, "PI", "PI"),
    "inventory": (generators.inventory, 10_000, "PI", "PI"),
    "uneven": (generators.uneven, 50_000, "VI", "VI"),
    "tied": (generators.tied, 100_000, "VI", "MPI"),
}
MEMORY_BOUND = ("garnet", "dense")
REMATCHES, REMATCH_SECONDS = 2, 0.3
PUBLIC_DISCOUNT = 0.999


class Result(NamedTuple):
    name: str
    players: int
    ours: Timing
    best: Timing

    @property
    def ratio(self):
        return self.best.seconds / self.ours.seconds


def generated(table, name, options):
    """Yield a family's game for each number of players, with the peer to try first."""
    family, states, *likely = table[name]
    game = family(max(round(states * options.scale), 10), rng=options.seed)
    arrays = Arrays.of(game)
    for players in options.players:
        yield arrays._replace(is_max=arrays.is_max | (players == 1)), players, likely[players - 1]


def public(name, options):
    """Yield a public game, discounted, with a reward of 1 for each action of a target."""
    arrays = Arrays.of(harness.public_game(options.public, name)[0])
    reward = arrays.is_target[arrays.state_of].astype(float)
    arrays = arrays._replace(reward=reward, objective=tb.Discounted(PUBLIC_DISCOUNT))
    # The peers for MDPs maximise, so one in which only Min chooses races as a game.
    players = 1 if peers.only_max_chooses(arrays) else 2
    if players in options.players:
        yield arrays, players, "Storm" if players == 1 else "VI"


def rivals(players, likely, words):
    """Return the peers whose names hold any of the words, with the likely fastest first."""
    offered = peers.FOR_MDPS if players == 1 else peers.FOR_GAMES
    wanted = [peer for peer in offered if any(w.lower() in peer.name.lower() for w in words)]
    first = next((peer for peer in wanted if likely in peer.name.split()), None)
    return sorted(wanted, key=lambda peer: peer is not first)


def run(name, arrays, players, field, options):
    """Print one game's row, and return its result."""
    race = Race(arrays, warm_up(players))
    ours = race.time(harness.product(), options.limit)
    timings = race.time_peers(field, options.limit)
    best, notes = harness.fastest(timings), []
    rival = next(peer for peer in field if peer.name == best.name)
    for _ in range(REMATCHES):  # A shared machine's speed drifts from one second to the next.
        if best.finished and best.seconds < REMATCH_SECONDS:
            ours = harness.fastest([ours, race.time(harness.product(), options.limit)])
            best = harness.fastest([best, race.time(rival, options.limit)])
    if name in MEMORY_BOUND and ours.finished:
        read = race.time(peers.STREAMING_READ, options.limit, checked=False)
        notes.append(f"tbsg_lp takes {ours.over(read)} one streaming read ({read})")
    notes += [f"{peer.name}: {peer}" for peer in timings if peer.fault or options.all]
    winner = best.name if best.finished else "none finished"
    size = f"{arrays.size:,}", f"{arrays.transitions.nnz:,}"
    print_row(name, players, *size, ours, winner, best, best.over(ours), "; ".join(notes))
    return Result(name, players, ours, best)


def warm_up(players):
    return Arrays.of(generators.garnet(50, players=players, discount=0.9, rng=0))


def run_group(title, games, options):
    """Print a group's table, and return the results that give a ratio."""
    print_header(
        title, "Players", "States", "Transitions",
        "tbsg_lp", "Fastest peer", "Its time", "Speed-up", "Notes",
    )  # fmt: skip
    results = [
        run(name, arrays, players, field, options)
        for name, versions in games.items()
        for arrays, players, likely in versions(name, options)
        if (field := rivals(players, likely, options.peers))
    ]
    rated = [result for result in results if result.ours.finished and not result.best.fault]
    if rated:
        mean = geometric_mean(result.ratio for result in rated)
        shown = harness.show_ratio(mean, any(result.best.cut_off for result in rated))
        print(f"\nGeometric mean, over {len(rated)} of {len(results)} games: {shown}", flush=True)
    return rated


def plot(groups, path):
    """Draw each speed-up as a bar on a logarithmic axis, with a panel for each group."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    colours = {1: "#9ec3e0", 2: "#1f5f99"}
    names = {title: list(dict.fromkeys(r.name for r in group)) for title, group in groups.items()}
    heights = [len(rows) for rows in names.values()]
    figure = Figure((7.5, 1 + 0.4 * len(heights) + 0.32 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, group) in zip(panels, groups.items(), strict=True):
        for result in group:
            paired = sum(other.name == result.name for other in group) == 2
            row = names[title].index(result.name) + paired * 0.42 * (result.players - 1.5)
            axes.barh(row, result.ratio - 1, 0.38, left=1, color=colours[result.players])
            axes.annotate(
                result.best.over(result.ours), (max(result.ratio, 1), row),
                (3, 0), textcoords="offset points", va="center", fontsize=8,
            )  # fmt: skip
        axes.axvline(1, color="0.2", linewidth=0.8)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axes.set_yticks(range(len(names[title])), names[title], fontsize=9)
        axes.set(xscale="log", ylim=(len(names[title]) - 0.5, -0.5), axisbelow=True)
        axes.grid(axis="x", color="0.9")
        axes.tick_params(which="both", length=0)
        axes.spines[:].set_visible(False)
    ratios = [result.ratio for group in groups.values() for result in group]
    axes.set_xlim(0.9 * min(1, *ratios), max(10, 2 * max(ratios)))
    axes.xaxis.set_major_formatter("{x:,g}x")
    axes.xaxis.set_minor_formatter("")
    axes.set_xlabel("The fastest peer's time over tbsg_lp's (> where every peer timed out)")
    keys = [Patch(color=colours[1], label="One player"), Patch(color=colours[2], label="Two")]
    figure.legend(handles=keys, loc="outside upper right", ncols=2, frameon=False, fontsize=9)
    with rc_context({"svg.hashsalt": "tbsg_lp"}):  # The same ratios then give the same file.
        figure.savefig(path, dpi=130, metadata={"Date": None})


def main():
    parser = harness.command_line(__doc__, limit=15)
    parser.add_argument("--players", type=int, nargs="+", choices=(1, 2), default=(1, 2))
    parser.add_argument("--peers", nargs="+", default=[""], help="words of the peers' names")
    parser.add_argument("--all", action="store_true", help="show every peer's time")
    parser.add_argument("--public", type=Path, metavar="FOLDER", help="add the public games")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw the speed-ups")
    options = parser.parse_args()
    groups = {
        "Families": dict.fromkeys(FAMILIES, partial(generated, FAMILIES)),
        "Shapes": dict.fromkeys(SHAPES, partial(generated, SHAPES)),
        "Public": dict.fromkeys(harness.public_facts(options.public), public),
    }
    known = [*map(str.lower, groups), *(name for games in groups.values() for name in games)]
    names = harness.chosen(parser, options.names, known)
    field = {players: rivals(players, "", options.peers) for players in options.players}
    if not any(field.values()):
        parser.error(f"no peer has {' or '.join(options.peers)} in its name")
    for players, entrants in field.items():
        peers.preload(entrants, warm_up(players))
    results = {}
    for title, games in groups.items():
        games = {name: games[name] for name in games if {name, title.lower()} & set(names)}
        if games and (rated := run_group(title, games, options)):
            results[title] = rated
    if options.plot and results:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
