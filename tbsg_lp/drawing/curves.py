"""Plots of the broken lines that optimisation gives."""

import math
from typing import Any

from tbsg_lp.analysis.ranging import ValueCurve
from tbsg_lp.drawing.style import COLOURS, INK, MAX_COLOUR, MOST_MARKERS, name_lines, styled_axes
from tbsg_lp.errors import ModelError
from tbsg_lp.modeling.frontier import Tradeoff


def plot_tradeoff(curve: Tradeoff, *, budget: float | None = None, ax: Any = None) -> Any:
    """Plot the best value against the budget, with a dot on each corner. Return the axes.

    `budget` marks one point, with its shadow price.

    >>> import pytest, tbsg_lp as tb; _ = pytest.importorskip("matplotlib")
    >>> game = tb.Game.from_arrays([0, 3], [[1], [1], [1]], [0, 3, 4], [True], discount=0.5)
    >>> plot_tradeoff(tb.modeling.tradeoff(game, [0, 1, 3])).lines[0].get_xydata().tolist()
    [[0.0, 0.0], [2.0, 6.0], [6.0, 8.0]]
    """
    if not isinstance(curve, Tradeoff):
        raise ModelError("plot_tradeoff takes the result of tb.modeling.tradeoff")
    ax = styled_axes(ax)
    costs, values, _ = zip(*curve.corners, strict=True)
    marker = "o" if len(costs) <= MOST_MARKERS else ""
    style = "-" if curve.complete else "--"
    ax.plot(costs, values, linestyle=style, marker=marker, ms=4, color=COLOURS[curve.player])
    if budget is not None:
        point, shift = (budget, curve(budget)), (10, -14 if curve.player == "max" else 8)
        ax.plot(*point, "D", ms=6, color=INK)
        note = f"budget {budget:g}: each further unit buys {curve.price(budget):.3g}"
        ax.annotate(note, point, shift, textcoords="offset points", color=INK)
    ax.set(xlabel="budget (expected discounted cost)", ylabel="best value")
    return ax


def plot_value_curve(curve: ValueCurve, *, ax: Any = None) -> Any:
    """Plot the value against one reward, with a dot where the equilibrium changes.

    >>> import pytest, tbsg_lp as tb; _ = pytest.importorskip("matplotlib")
    >>> game = tb.Game.from_arrays([0, 2], [[1.0], [1.0]], [3, 4], [True], discount=0.5)
    >>> plot_value_curve(tb.analysis.value_curve(game, 0, 0)).lines[0].get_xydata().tolist()
    [[3.0, 8.0], [4.0, 8.0], [5.0, 10.0]]
    """
    if not isinstance(curve, ValueCurve):
        raise ModelError("plot_value_curve takes the result of tb.analysis.value_curve")
    ax = styled_axes(ax)
    low, high, bends = curve.pieces[0].low, curve.pieces[-1].high, curve.breakpoints
    known = [reward for reward in (low, *bends, high) if math.isfinite(reward)] or [0.0]
    room = (known[-1] - known[0] or abs(known[0]) or 4.0) / 4
    rewards = [max(low, known[0] - room), *bends, min(high, known[-1] + room)]
    marker = "o" if len(bends) <= MOST_MARKERS else ""
    values = list(map(curve, rewards))
    ax.plot(rewards, values, marker=marker, markevery=slice(1, -1), ms=4, color=MAX_COLOUR)
    state, action = (" ".join(name_lines(name)) for name in (curve.state, curve.action))
    ax.set_xlabel(f"reward of {action} in {state}", parse_math=False)
    ax.set_ylabel("value")
    return ax
