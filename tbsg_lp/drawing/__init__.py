"""Pictures: a game's graph by Graphviz, and plots by matplotlib, which is an extra."""

from tbsg_lp.drawing.graph import draw
from tbsg_lp.drawing.picture import Picture
from tbsg_lp.drawing.plots import plot_convergence, plot_intervals

__all__ = ["Picture", "draw", "plot_convergence", "plot_intervals"]
