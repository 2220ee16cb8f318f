"""Optimisation beyond the value: budgets, trade-offs, reward design, robustness and LP files.

Names load on first use. Only `Counterstrategy` needs CVXPY, from the extra "modeling".
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
