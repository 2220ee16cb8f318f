"""Questions about strategies, and about how the answer depends on the game's numbers."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
