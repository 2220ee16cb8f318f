"""How often a strategy pair visits each state: the transpose of finding its values."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from tbsg_lp.arrays import Floats, Ints, group_of, offsets
from tbsg_lp.core.game import Game
from tbsg_lp.errors import SolverError
from tbsg_lp.kernels.visits import push
from tbsg_lp.solving.lowering import lower
from tbsg_lp.solving.problem import Problem

_SETTLED = 1e-13
_WORST_CASE = 1e-7  # The error that sweeps must prove; they are usually a million times closer.
_BATCH, _MOST_SWEEPS = 4, 600
_SLOW_LEAK = 1e-4  # Below it, the factors have lost enough digits to need refinement.
_REFINEMENTS = 40
_NARROW = 16

Solver = Callable[[Floats], Floats]


def pair_occupancy(game: Game, choice: Ints, start: Floats) -> Floats:
    """Return the occupancy of a discounted game's actions under a pure strategy pair."""
    lowered = lower(game)
    if lowered.kept is None:
        return pure_occupancy(lowered.problem, choice, start)
    return pure_occupancy(lowered.problem, lowered.problem_choice(choice), start)[lowered.kept >= 0]


def pure_occupancy(problem: Problem, choice: Ints, start: Floats) -> Floats:
    """Return the expected discounted number of times that each action is taken."""
    occupancy = np.zeros(len(problem.reward))
    occupancy[choice] = _visits(problem, problem.matrix()[choice], start)
    return occupancy


def mixed_occupancy(problem: Problem, shares: Floats, start: Floats) -> Floats:
    """Return the same for a strategy that takes each action with this probability."""
    from scipy.sparse import csr_array

    taken = np.flatnonzero(shares)
    pointers = offsets(shares > 0)[problem.state_ptr]
    mixing = csr_array((shares[taken], taken, pointers), shape=(problem.size, len(shares)))
    return shares * _visits(problem, mixing @ problem.matrix(), start)[problem.state_of]


def _visits(problem: Problem, chain: Any, start: Floats) -> Floats:
    """Solve x = start + discount * chain.T @ x, to a small relative error in each entry."""
    from scipy.sparse import csgraph

    size, loss = len(start), np.where(np.diff(chain.indptr) > 0, problem.leak, 1.0)
    chain.data *= problem.discount
    band = int(np.abs(chain.indices - group_of(chain.indptr)).max(initial=0))
    if band <= _NARROW:
        return _by_factors(chain, loss, start, partial(_banded, band=band))
    if band <= 2 * math.sqrt(size):  # As in a grid, where the factors stay sparse.
        return _by_factors(chain, loss, start, partial(_sparse, order="MMD_AT_PLUS_A"))
    component = csgraph.connected_components(chain, connection="strong")[1]
    if np.bincount(component).max() <= _NARROW or chain.nnz <= size:
        # Component by component, the matrix is all but triangular.
        order, visits = component.argsort(), np.empty(size)
        natural = partial(_sparse, order="NATURAL")
        visits[order] = _by_factors(chain[order][:, order], loss[order], start[order], natural)
        return visits
    swept = _by_sweeps(chain, loss, start) if problem.leak else None
    if swept is None:
        return _by_factors(chain, loss, start, partial(_sparse, order="COLAMD"))
    return swept


def _by_sweeps(chain: Any, loss: Floats, start: Floats) -> Floats | None:
    """Sweep until the visits settle, or return None once it is clear that play mixes too slowly."""
    (visits, inflow), changes, scale = np.zeros((2, len(start))), [], 1.0
    for batch in range(_MOST_SWEEPS // _BATCH):
        for sweep in range(_BATCH):
            if sweep == _BATCH - 1:
                earlier = scale * visits
            push(chain.indptr, chain.indices, chain.data, start, inflow, visits)
            # In the end as much is lost as starts. Imposing that spares waiting for the discount.
            scale = 1 / np.einsum("i,i", loss, visits)
            inflow *= scale
        difference, total = np.abs(visits - earlier), visits.sum()
        change = difference.sum() / total
        if change <= _WORST_CASE * loss.min() and (difference <= _SETTLED * visits).all():
            return visits
        changes.append(change)
        if batch >= 3 and change > _SETTLED:
            window = (batch + 1) // 2
            pace = math.log(changes[-1 - window] / change) / (window * _BATCH)
            if pace * _MOST_SWEEPS < math.log(change / _SETTLED):
                break
    return None


def _banded(chain: Any, leaving: Floats, band: int) -> Solver:
    from scipy.linalg import solve_banded

    source, bands = group_of(chain.indptr), np.zeros((2 * band + 1, len(leaving)))
    bands[band + chain.indices - source, source] = -chain.data
    bands[band] = leaving
    return partial(solve_banded, (band, band), bands, check_finite=False)


def _sparse(chain: Any, leaving: Floats, order: str) -> Solver:
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import splu

    states = np.arange(len(leaving) + 1, dtype=np.int32)
    matrix = csr_array((leaving, states[:-1], states)) - chain
    solver: Solver = splu(matrix.T, order, diag_pivot_thresh=0, relax=1, panel_size=1).solve
    return solver


def _by_factors(
    chain: Any, loss: Floats, start: Floats, factorise: Callable[[Any, Floats], Solver]
) -> Floats:
    source = group_of(chain.indptr)
    chain.data[chain.indices == source] = 0
    with suppress(RuntimeError, np.linalg.LinAlgError):  # A pivot has cancelled.
        solver = factorise(chain, loss + np.bincount(source, chain.data, len(loss)))
        visits = solver(start)
        if loss.min() >= _SLOW_LEAK:
            return visits.clip(min=0)
        for _ in range(_REFINEMENTS):
            correction = solver(_imbalance(chain, source, visits) + (start - loss * visits))
            visits = visits + correction
            balanced = math.isclose((loss * visits).sum(), start.sum(), rel_tol=1e-10)
            if balanced and np.abs(correction).sum() <= _SETTLED * visits.sum():
                return visits.clip(min=0)
    raise SolverError(
        "play lasts too long (about 1e15 steps or more) to count visits in doubles; "
        "certify(game).lp(player) gives exact ones"
    )


def _imbalance(chain: Any, source: Ints, visits: Floats) -> Floats:
    """Return each state's inflow less its outflow, so that rounding creates no flow."""
    flow, size = chain.data * visits[source], len(visits)
    grid = 4 * np.abs(flow).sum()
    coarse = (flow + grid) - grid  # Sums of these are exact.
    net = [
        np.bincount(chain.indices, part, size) - np.bincount(source, part, size)
        for part in (coarse, flow - coarse)
    ]
    return np.asarray(net[0] + net[1], np.float64)
