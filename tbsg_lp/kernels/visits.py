"""The transposed step of a Markov chain, which counts visits."""

from numpy import uint32 as unsigned

from tbsg_lp.arrays import Floats, Ints
from tbsg_lp.kernels.jit import tight_kernel


@tight_kernel
def gather(pointers: Ints, sources: Ints, weights: Floats, start: Floats, visits: Floats) -> None:
    """Set each state's visits, in turn, to its start plus its inflow: a Gauss-Seidel sweep."""
    for state in range(len(visits)):
        total, k = start[state], pointers[state]
        while k < pointers[state + 1]:
            total += weights[unsigned(k)] * visits[unsigned(sources[unsigned(k)])]
            k += 1
        visits[state] = total
