"""Ready-made games, for experiments, tests and benchmarks.

The seeded families take a size first, and the keywords `players` (1 gives Max every state, which
makes an MDP of the same transitions), `discount`, and `rng` (a seed or a NumPy generator).
"""

from tbsg_lp.generators.classics import forest, hard_instance
from tbsg_lp.generators.dice import pig, piglet
from tbsg_lp.generators.shuffling import shuffled
from tbsg_lp.generators.structured import grid, inventory, layered, queue, tandem_queue
from tbsg_lp.generators.unstructured import (
    clusters,
    dense,
    deterministic,
    garnet,
    hubs,
    tied,
    uneven,
)

__all__ = [
    "clusters",
    "dense",
    "deterministic",
    "forest",
    "garnet",
    "grid",
    "hard_instance",
    "hubs",
    "inventory",
    "layered",
    "pig",
    "piglet",
    "queue",
    "shuffled",
    "tandem_queue",
    "tied",
    "uneven",
]
