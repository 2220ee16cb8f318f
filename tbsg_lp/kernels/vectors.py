"""The vector arithmetic of BiCGSTAB, fused so that each vector is read once.

BLAS would start threads of its own, and numpy would take a pass for every operation.
"""

from tbsg_lp.arrays import Floats
from tbsg_lp.kernels.jit import summing_kernel


@summing_kernel
def effect_of(step: Floats, followed: Floats, other: Floats) -> tuple[float, float]:
    """Replace `followed` by `step - followed`. Return its products with `other` and itself."""
    with_other = with_itself = 0.0
    for s in range(len(step)):
        followed[s] = effect = step[s] - followed[s]
        with_other += effect * other[s]
        with_itself += effect * effect
    return with_other, with_itself


@summing_kernel
def move(
    length: float, step: Floats, effect: Floats, total: Floats, rest: Floats, shadow: Floats,
    goal: float,
) -> tuple[int, float]:  # fmt: skip
    """Take a step. Return how many residuals still exceed `goal`, and `rest @ shadow`."""
    exceeding, alignment = 0, 0.0
    for s in range(len(step)):
        total[s] += length * step[s]
        rest[s] = left = rest[s] - length * effect[s]
        exceeding += abs(left) > goal
        alignment += left * shadow[s]
    return exceeding, alignment


@summing_kernel
def turn(direction: Floats, rest: Floats, effect: Floats, keep: float, weight: float) -> None:
    """Find the next direction."""
    for s in range(len(direction)):
        direction[s] = rest[s] + keep * (direction[s] - weight * effect[s])
