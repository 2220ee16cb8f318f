"""How often a strategy pair visits each state: the transpose of finding its values."""

import math
from typing import Any

import numpy as np

from tbsg_lp.arrays import Floats, Ints, group_of, offsets
from tbsg_lp.core.game import Game
from tbsg_lp.errors import SolverError
from tbsg_lp.solving.lowering import lower
from tbsg_lp.solving.problem import Problem

_SETTLED = 1e-13
_WORST_CASE = 1e-7  # The error that sweeps must prove; they are usually a million times closer.
_BATCH, _MOST_SWEEPS = 4, 600
_SLOW_LEAK = 1e-4  # Below it, the factors have lost enough digits to need refinement.
_REFINEMENTS = 40


def pair_occupancy(game: Game, choice: Ints, start: Floats) -> Floats:
    """Return the occupancy of a discounted game's actions under a pure strategy pair."""
    lowered = lower(game)
    occupancy = pure_occupancy(lowered.problem, lowered.problem_choice(choice), start)
    return occupancy if lowered.kept is None else occupancy[lowered.kept >= 0]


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
    loss = np.where(np.diff(chain.indptr) > 0, problem.leak, 1.0)
    chain.data *= problem.discount
    swept = _by_sweeps(chain.T, loss, start) if problem.leak else None
    return _by_factors(chain, loss, start) if swept is None else swept


def _by_sweeps(inflow: Any, loss: Floats, start: Floats) -> Floats | None:
    """Push the visits forward, or return None once it is clear that play mixes too slowly."""
    visits, changes = start, []
    for batch in range(_MOST_SWEEPS // _BATCH):
        # In the end as much is lost as starts. Imposing that spares waiting for the discount.
        for _ in range(_BATCH):
            earlier = visits / (loss * visits).sum()
            visits = start + inflow @ earlier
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


def _by_factors(chain: Any, loss: Floats, start: Floats) -> Floats:
    from scipy.sparse import csgraph, diags_array
    from scipy.sparse.linalg import splu

    visits, reached = np.zeros(len(start)), np.arange(len(start))
    if np.count_nonzero(start) == 1:
        reached = csgraph.breadth_first_order(chain, int(start.argmax()), True, False)
        chain, loss, start = chain[reached][:, reached], loss[reached], start[reached]
    source = group_of(chain.indptr)
    chain.data[chain.indices == source] = 0
    leaving = diags_array(loss + np.bincount(source, chain.data, len(loss)), format="csr")
    try:
        factors = splu((leaving - chain).T, diag_pivot_thresh=0, relax=1, panel_size=1)
    except RuntimeError:  # A pivot has cancelled.
        raise _too_slow() from None
    found = factors.solve(start)
    for _ in range(_REFINEMENTS):
        if loss.min() >= _SLOW_LEAK:
            break
        correction = factors.solve(_imbalance(chain, source, found) + (start - loss * found))
        found = found + correction
        if np.abs(correction).sum() <= _SETTLED * found.sum() < math.inf:
            break
    else:
        raise _too_slow()
    visits[reached] = found.clip(min=0)
    return visits


def _imbalance(chain: Any, source: Ints, visits: Floats) -> Floats:
    """Return each state's inflow less its outflow, so that rounding creates no flow."""
    flow, size = chain.data * visits[source], len(visits)
    grid = 4 * np.abs(flow).sum()
    coarse = (flow + grid) - grid  # Sums of these are exact.
    net = [
        np.bincount(chain.indices, part, size) - np.bincount(source, part, size)
        for part in (coarse, flow - coarse)
    ]
    return np.add(*net, dtype=np.float64)


def _too_slow() -> SolverError:
    return SolverError(
        "play lasts too long (about 1e15 steps or more) to count visits in doubles; "
        "certify(game).lp(player) gives exact ones"
    )
