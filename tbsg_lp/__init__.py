"""Solve, certify and learn two-player zero-sum turn-based stochastic games.

Names load on first use, so importing the package costs next to nothing.
"""

import lazy_loader

# The stub file beside this one lists the public names, for type checkers and for loading alike.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
