from .curves import plot_tradeoff as plot_tradeoff
from .curves import plot_value_curve as plot_value_curve
from .graph import draw as draw
from .picture import Picture as Picture
from .plots import plot_convergence as plot_convergence
from .plots import plot_intervals as plot_intervals
