"""The Bellman equation in doubles, in each of the forms that solvers need.

Positions are cast to unsigned integers, which spares numba's check for negative ones.
"""

import numpy as np
from numpy import uint32 as unsigned

from tbsg_lp.arrays import EPSILON, Bools, Floats, Ints
from tbsg_lp.kernels.jit import kernel, summing_kernel

UNDERFLOW = 1e-312
"""More than a sum of 2**31 products can lose to underflow."""
_NOISE = 4 * EPSILON


@summing_kernel
def _dot(probability: Floats, first: int, values: Floats) -> float:
    total = 0.0
    for k in range(len(values)):
        total += probability[np.uint64(first + k)] * values[k]
    return total


@kernel
def _mean(action: int, indptr: Ints, indices: Ints, probability: Floats, values: Floats) -> float:
    first, end = indptr[unsigned(action)], indptr[unsigned(action + 1)]
    if end - first == len(values):  # A full row is in order, so its indices need no reading.
        return _dot(probability, first, values)
    total = 0.0
    k = np.int64(first)
    while k < end:
        total += probability[unsigned(k)] * values[unsigned(indices[unsigned(k)])]
        k += 1
    return total


@kernel
def first_step(
    first: int, end: int, state_ptr: Ints, reward: Floats, is_max: Bools,
    values: Floats, choice: Ints,
) -> None:  # fmt: skip
    """Choose each state's best reward: a backup of zeros that reads no transition."""
    for s in range(unsigned(first), unsigned(end)):
        sign = 2.0 * is_max[s] - 1.0
        best, best_action = -np.inf, 0
        for a in range(state_ptr[s], state_ptr[s + 1]):
            worth = sign * reward[unsigned(a)]
            best_action = a if worth > best else best_action
            best = max(best, worth)
        values[s], choice[s] = sign * best, best_action


@kernel
def backup(
    first: int, end: int, state_ptr: Ints, indptr: Ints, indices: Ints, probability: Floats,
    reward: Floats, is_max: Bools, discount: float, values: Floats, held: Bools, margin: float,
    ceiling: Floats, fresh: bool, rise: float, fall: float, out: Floats, choice: Ints,
) -> tuple[float, float, float, int, int]:  # fmt: skip
    """Switch each state that is not `held` to its best action, if that gains over `margin`.

    `out` gets the chosen actions' worth. Unless `ceiling` is empty, action a is worth at most
    `ceiling[a] + rise` to Max, or `ceiling[a] + fall` to Min, who counts values negated. It is
    skipped if that cannot beat the best so far. A `fresh` ceiling is filled from the rewards.

    Returns the least and greatest change of a value, the greatest gain not taken, the number of
    switches, and a hash of the strategy.
    """
    low, high, forgone, switches, signature = np.inf, -np.inf, 0.0, 0, 0
    skipping = len(ceiling) > 0
    for s in range(unsigned(first), unsigned(end)):
        sign = 2.0 * is_max[s] - 1.0
        action = best_action = np.int64(choice[s])
        mean = _mean(action, indptr, indices, probability, values)
        worth = best = sign * (reward[unsigned(action)] + discount * mean)
        if skipping:
            drift = rise if is_max[s] else fall
            for a in range(state_ptr[s], state_ptr[s + 1]):
                bound = sign * reward[unsigned(a)] if fresh else ceiling[unsigned(a)]
                if bound + drift >= best and a != action:
                    mean = _mean(a, indptr, indices, probability, values)
                    rival = sign * (reward[unsigned(a)] + discount * mean)
                    bound = rival - drift
                    best_action = a if rival > best else best_action
                    best = max(best, rival)
                ceiling[unsigned(a)] = bound
            ceiling[unsigned(action)] = worth - drift
        else:
            for a in range(state_ptr[s], state_ptr[s + 1]):
                mean = _mean(a, indptr, indices, probability, values)
                rival = sign * (reward[unsigned(a)] + discount * mean)
                best_action = a if rival > best else best_action
                best = max(best, rival)
        switch = (best - worth > margin + _NOISE * abs(best)) & ~held[s]
        action, worth = (best_action, best) if switch else (action, worth)
        choice[s], out[s] = action, sign * worth
        change = sign * worth - values[s]
        low, high, forgone = min(low, change), max(high, change), max(forgone, best - worth)
        switches += switch
        signature += (action * 2654435761) & 0xFFFFFFFF ^ action
    return low, high, forgone, switches, signature


@kernel
def follow(
    first: int, end: int, indptr: Ints, indices: Ints, probability: Floats, reward: Floats,
    discount: float, choice: Ints, values: Floats, out: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Take one step with the chosen actions. Return the least and greatest change of a value."""
    low, high = np.inf, -np.inf
    for s in range(unsigned(first), unsigned(end)):
        mean = _mean(choice[s], indptr, indices, probability, values)
        out[s] = reward[s] + discount * mean
        low, high = min(low, out[s] - values[s]), max(high, out[s] - values[s])
    return low, high


@kernel
def settle_in_order(
    states: Ints, state_ptr: Ints, indptr: Ints, indices: Ints, probability: Floats,
    reward: Floats, is_max: Bools, discount: float, leak: float, margin: float,
    values: Floats, choice: Ints,
) -> None:  # fmt: skip
    """Solve each state's own equation in turn, in place. One pass solves an acyclic game."""
    for state in states:
        s = unsigned(state)
        sign = 2.0 * is_max[s] - 1.0
        best, best_worth, best_action = -np.inf, 0.0, np.int64(choice[s])
        for a in range(state_ptr[s], state_ptr[s + 1]):
            total = leaving = 0.0
            looping = False
            for k in range(unsigned(indptr[unsigned(a)]), unsigned(indptr[unsigned(a + 1)])):
                successor = unsigned(indices[k])
                if successor == s:
                    looping = True
                else:
                    total += probability[k] * values[successor]
                    leaving += probability[k]
            worth = sign * (reward[unsigned(a)] + discount * total)
            if looping:
                if leak + leaving == 0:  # Staying for ever is never best where values are finite.
                    continue
                worth /= leak + discount * leaving
            appeal = worth + (margin + _NOISE * abs(worth)) * (a == choice[s])
            if appeal > best:
                best, best_worth, best_action = appeal, worth, a
        values[s], choice[s] = sign * best_worth, best_action


@kernel
def extent(values: Floats, earlier: Floats) -> tuple[float, float, float, float]:
    """Return the least and greatest value, and the least and greatest change since `earlier`."""
    least, most, low, high = np.inf, -np.inf, np.inf, -np.inf
    for s in range(len(values)):
        change = values[s] - earlier[s]
        least, most = min(least, values[s]), max(most, values[s])
        low, high = min(low, change), max(high, change)
    return least, most, low, high


@kernel
def advantages(
    first: int, end: int, state_ptr: Ints, indptr: Ints, indices: Ints, probability: Floats,
    reward: Floats, discount: float, leak: float, rounding: float, coarse: Floats, fine: Floats,
    advantage: Floats, slack: Floats,
) -> None:  # fmt: skip
    """Find how much each action is worth above its state's value, `coarse + fine`.

    The true advantage lies within `slack`. Since probabilities add up to exactly 1, only
    differences of values enter, so the slack is far below the values' own rounding error, and
    exactly 0 for a free move among equal values.
    """
    for s in range(unsigned(first), unsigned(end)):
        for a in range(state_ptr[s], state_ptr[s + 1]):
            if indptr[a] == indptr[a + 1]:
                gap = reward[a] - coarse[s]  # The reward for stopping is exact.
                advantage[a], slack[a] = gap - fine[s], _NOISE * (abs(gap) + abs(fine[s]))
                continue
            total = size = spread = 0.0
            for k in range(unsigned(indptr[a]), unsigned(indptr[a + 1])):
                successor = unsigned(indices[k])
                large, small = coarse[successor] - coarse[s], fine[successor] - fine[s]
                total += probability[k] * (large + small)
                size += probability[k] * (abs(large) + abs(small))
                spread += abs(large) + abs(small)
            own = abs(coarse[s]) + abs(fine[s])
            advantage[a] = reward[a] + discount * total - leak * (coarse[s] + fine[s])
            slack[a] = (rounding + _NOISE) * (abs(reward[a]) + size + leak * own)
            if slack[a] < 1e-290 * (1 + spread) and (reward[a] or spread or (leak and own)):
                slack[a] += UNDERFLOW * (1 + spread + own)
