"""Counting a Markov chain's visits, and the derivatives that follow from them."""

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


@tight_kernel
def outer(pointers: Ints, columns: Ints, left: Floats, right: Floats, out: Floats) -> None:
    """Write `left[row] * right[column]` at a sparse matrix's entries. `out` starts as zeros."""
    for row in range(len(left)):
        if left[row]:
            for k in range(unsigned(pointers[row]), unsigned(pointers[row + 1])):
                out[k] = left[row] * right[unsigned(columns[k])]
