"""Plots of how a solver converged, and of what learning knows."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from tbsg_lp.core.solution import Solution
from tbsg_lp.drawing.style import (
    COLOURS,
    INK,
    MAX_COLOUR,
    MIN_COLOUR,
    MOST_MARKERS,
    name_lines,
    styled_axes,
)
from tbsg_lp.errors import ModelError

_PALETTE = (MAX_COLOUR, MIN_COLOUR, "#16866b", "#8a4fb0")
_MOST_NAMES = 40


def plot_convergence(*solutions: Solution, ax: Any = None) -> Any:
    """Plot each solution's Bellman residual, round by round, against time. Return the axes.

    A triangle on the lower edge marks a round that left no residual.

    >>> import pytest, tbsg_lp as tb; _ = pytest.importorskip("matplotlib")
    >>> plot_convergence(tb.solve(tb.generators.forest(), method="lp")).get_yscale()
    'log'
    """
    if not solutions or not all(isinstance(solution, Solution) for solution in solutions):
        raise ModelError("plot_convergence takes one or more Solutions, each as an argument")
    ax = styled_axes(ax)
    ax.set_yscale("log")
    brief = all(step.seconds < 1 for solution in solutions for step in solution.history)
    rounds = [
        np.array([(step.seconds, step.residual) for step in solution.history]).reshape(-1, 2).T
        for solution in solutions
    ]
    residuals = np.hstack(rounds)[1]
    floor = residuals[residuals > 0].min(initial=1) / 30
    for number, (solution, (seconds, residual)) in enumerate(zip(solutions, rounds, strict=True)):
        time, colour = seconds * (1000 if brief else 1), _PALETTE[number % len(_PALETTE)]
        marker = "o" if len(time) <= MOST_MARKERS else ""
        label = f"{solution.method}, {len(time):,} round{'s' * (len(time) != 1)}"
        ax.plot(time, np.maximum(residual, floor), marker=marker, ms=4, color=colour, label=label)
        if len(settled := time[residual == 0]):
            ax.plot(settled, np.full(len(settled), floor), "v", ms=9, color=colour, clip_on=False)
    if (residuals == 0).any():
        ax.set_ylim(bottom=floor)
    ax.set_xlim(left=0)
    ax.set(xlabel="milliseconds" if brief else "seconds", ylabel="Bellman residual")
    ax.legend(frameon=False)
    return ax


def plot_intervals(
    fit: Any,
    truth: Solution | None = None,
    *,
    states: Iterable[Hashable] | None = None,
    ax: Any = None,
) -> Any:
    """Plot the interval that `learn` gives for each state's value, and return the axes.

    `truth`, the solution of the true game, adds the true values. Up to 40 states get a named row
    each. More are drawn as one band, in the order of their values.

    >>> import pytest, tbsg_lp as tb; _ = pytest.importorskip("matplotlib")
    >>> simulator = tb.Simulator.from_game(tb.generators.forest())
    >>> plot_intervals(tb.learn(simulator, samples_per_pair=1000, rng=0)).get_xlabel()
    'value'
    """
    if not all(hasattr(fit, name) for name in ("game", "lower", "upper")):
        raise ModelError(f"plot_intervals takes what learn returns, not a {type(fit).__name__}")
    names = list(fit.game.states if states is None else states)
    lower, upper = (np.array([ends[s] for s in names], float) for ends in (fit.lower, fit.upper))
    true = None if truth is None else np.array([truth.value[state] for state in names])
    new, ax = ax is None, styled_axes(ax)
    if len(names) > _MOST_NAMES:
        order, rank = np.argsort(lower + upper), np.arange(len(names))
        band = lower[order], upper[order]
        ax.fill_between(rank, *band, color=MAX_COLOUR, alpha=0.3, lw=0, label="learned interval")
        if true is not None:
            ax.plot(rank, true[order], ".", ms=2, color=INK, label="true value")
        ax.set(xlabel="states, in order of value", ylabel="value", xlim=(0, len(names) - 1))
    else:
        owners = np.array([fit.game.player(state) for state in names])
        for player in (player for player in COLOURS if player in owners):
            rows = np.flatnonzero(owners == player)
            ends, colour = (lower[rows], upper[rows]), COLOURS[player]
            ax.hlines(rows, *ends, colour, lw=7, alpha=0.45, label=f"interval, {player} state")
            # The end marks keep an interval of no width in sight.
            ax.plot(np.concatenate(ends), np.tile(rows, 2), "|", ms=11, mew=1.5, color=colour)
        if true is not None:
            ax.plot(true, range(len(names)), "o", ms=4, color=INK, label="true value")
        labels = [" ".join(name_lines(state)) for state in names]
        ax.set_yticks(range(len(names)), labels, parse_math=False)
        ax.set(xlabel="value", ylim=(len(names) - 0.4, -0.6))
        if new:
            ax.figure.set_figheight(1.4 + 0.3 * len(names))
    ax.legend(frameon=False, ncols=4, loc="lower left", bbox_to_anchor=(0, 1), fontsize="small")
    return ax
