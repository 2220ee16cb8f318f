"""The Bellman equation in doubles, in each of the forms that solvers need."""

import numpy as np

from tbsg_lp.arrays import EPSILON, Bools, Floats, Ints
from tbsg_lp.kernels.jit import (
    AHEAD,
    UNCACHED,
    either,
    inner,
    inner_sum,
    kernel,
    prefetch,
    prefetch_once,
    prefetch_row,
    signed,
    tight_kernel,
    unsigned,
)

Actions = tuple[Ints, Ints, Ints, Floats, Floats]
"""A problem's state_ptr, indptr, indices, probability and reward."""
Rows = tuple[Ints, Ints, Ints, Floats, Floats]
"""Each state's chosen action: where its transitions start and end, those, and its reward."""
Report = tuple[float, float, float, int, int]
"""The least and greatest change, the greatest gain forgone, the switches, and a hash of actions."""

UNDERFLOW = 1e-312
"""More than a sum of 2**31 products can lose to underflow."""
_STREAM = 128  # How far ahead to prefetch what is read in order.
_BLOCK = 128
_QUEUE = 1024
NOISE = 4 * EPSILON
# Tables, because a branch on each state's owner would be mispredicted half of the time.
SIGN = np.array([-1.0, 1.0])
_BARRIER = np.array([0.0, np.inf])


@inner_sum
def _dot(probability: Floats, first: int, values: Floats) -> float:
    total = 0.0
    for k in range(len(values)):
        total += probability[np.uint64(first + k)] * values[k]
    return total


@inner
def _mean(first: int, end: int, indices: Ints, probability: Floats, values: Floats) -> float:
    if end - first == 1:
        return float(values[unsigned(indices[unsigned(first)])])
    if end - first == len(values):  # A full row is in order, so its indices need no reading.
        return _dot(probability, first, values)
    total = 0.0
    for k in range(unsigned(first), unsigned(end)):
        total += probability[k] * values[unsigned(indices[k])]
    return total


@tight_kernel
def first_step(
    first: int, end: int, state_ptr: Ints, reward: Floats, is_max: Bools,
    values: Floats, choice: Ints,
) -> None:  # fmt: skip
    """Choose each state's best reward: a backup of zeros that reads no transition."""
    for s in range(unsigned(first), unsigned(end)):
        sign = SIGN[unsigned(is_max[s])]
        best, best_action = -np.inf, 0
        for a in range(state_ptr[s], state_ptr[s + 1]):
            worth = sign * reward[unsigned(a)]
            best_action = either(worth > best, signed(a), best_action)
            best = max(best, worth)
        values[s], choice[s] = sign * best, best_action


@tight_kernel
def select(
    first: int, end: int, actions: Actions, choice: Ints, selected: Ints,
    starts: Ints, ends: Ints, rewards: Floats, own_indices: Ints, own_probability: Floats,
) -> None:  # fmt: skip
    """Bring rows up to date with `choice`. With room of their own, copy the transitions there."""
    _, indptr, indices, probability, reward = actions
    for s in range(unsigned(first), unsigned(end)):
        if len(own_indices):
            ahead = unsigned(min(s + AHEAD, end - 1))
            if choice[ahead] != selected[ahead]:
                prefetch_row(indptr[unsigned(choice[ahead])], indices, probability)
        if choice[s] == selected[s]:
            continue
        action = selected[s] = choice[s]
        start, stop = indptr[unsigned(action)], indptr[unsigned(action + 1)]
        rewards[s] = reward[unsigned(action)]
        if len(own_indices):
            slot = signed(starts[s])
            for k in range(unsigned(start), unsigned(stop)):
                own_indices[unsigned(slot)] = indices[k]
                own_probability[unsigned(slot)] = probability[k]
                slot += 1
            ends[s] = slot
        else:
            starts[s], ends[s] = start, stop


@tight_kernel
def longest_actions(state_ptr: Ints, indptr: Ints, lengths: Ints) -> None:
    """Find the most transitions that an action of each state has."""
    for s in range(len(lengths)):
        longest = 0
        for a in range(unsigned(state_ptr[s]), unsigned(state_ptr[s + 1])):
            longest = max(longest, indptr[unsigned(a + 1)] - indptr[a])
        lengths[s] = longest


@tight_kernel
def follow(
    first: int, end: int, rows: Rows, discount: float, values: Floats, out: Floats
) -> tuple[float, float]:
    """Take one step with the chosen actions. Return the least and greatest change of a value."""
    starts, ends, indices, probability, reward = rows
    low, high = np.inf, -np.inf
    for s in range(unsigned(first), unsigned(end)):
        prefetch(probability, starts[s] + _STREAM)
        prefetch(indices, starts[s] + 2 * _STREAM)
        mean = _mean(starts[s], ends[s], indices, probability, values)
        out[s] = reward[s] + discount * mean
    for s in range(unsigned(first), unsigned(end)):
        low, high = min(low, out[s] - values[s]), max(high, out[s] - values[s])
    return low, high


@inner
def _decide(
    s: int, sign: float, worth: float, best: float, best_action: int, margin: float, held: Bools,
    values: Floats, out: Floats, choice: Ints, report: Report,
) -> Report:  # fmt: skip
    """Switch a state to its best action if that is allowed and gains enough, and report it."""
    low, high, forgone, switches, signature = report
    switch = best - worth > margin + NOISE * abs(best) + _BARRIER[unsigned(held[s])]
    action, worth = either(switch, best_action, signed(choice[s])), either(switch, best, worth)
    choice[s], out[s] = action, sign * worth
    change = sign * worth - values[s]
    return (
        min(low, change), max(high, change), max(forgone, best - worth),
        switches + switch, signature + (((action * 2654435761) ^ (action << 13)) & 0xFFFFFFFF),
    )  # fmt: skip


@tight_kernel
def backup(
    first: int, end: int, actions: Actions, is_max: Bools, discount: float, values: Floats,
    held: Bools, margin: float, out: Floats, choice: Ints,
    ceiling: Floats, drifts: Floats, deterministic: bool,
) -> Report:  # fmt: skip
    """Switch each state that is not `held` to its best action, if that gains over `margin`.

    `out` gets the chosen actions' worth, and `ceiling` is filled for `backup_skipping`. In a
    `deterministic` problem, each action has one successor.
    """
    state_ptr, indptr, indices, probability, reward = actions
    report = np.inf, -np.inf, 0.0, 0, 0
    while first < end:
        # Two simple loops over a block of states are faster than one that does everything.
        last = min(first + _BLOCK, end)
        if deterministic:
            for a in range(unsigned(state_ptr[first]), unsigned(state_ptr[last])):
                ceiling[a] = reward[a] + discount * values[unsigned(indices[a])]
        else:
            for a in range(unsigned(state_ptr[first]), unsigned(state_ptr[last])):
                start, stop = indptr[a], indptr[unsigned(a + 1)]
                if len(indices) > UNCACHED:
                    prefetch_once(probability, start + _STREAM)
                    prefetch_once(indices, start + 2 * _STREAM)
                    prefetch_once(reward, signed(a) + _STREAM // 2)
                    prefetch_once(indptr, signed(a) + _STREAM)
                mean = _mean(start, stop, indices, probability, values)
                ceiling[a] = reward[a] + discount * mean
        for s in range(unsigned(first), unsigned(last)):
            sign, drift = SIGN[unsigned(is_max[s])], drifts[unsigned(is_max[s])]
            worth, best, best_action = sign * ceiling[unsigned(choice[s])], -np.inf, 0
            action, after = signed(state_ptr[s]), state_ptr[s + 1]
            while action < after:
                rival = sign * ceiling[unsigned(action)]
                ceiling[unsigned(action)] = rival - drift
                best_action = either(rival > best, action, best_action)
                best = max(best, rival)
                action += 1
            report = _decide(
                s, sign, worth, best, best_action, margin, held, values, out, choice, report
            )
        first = last
    return report


@kernel
def backup_skipping(
    first: int, end: int, actions: Actions, is_max: Bools, discount: float, values: Floats,
    held: Bools, margin: float, out: Floats, choice: Ints,
    ceiling: Floats, drifts: Floats, rows: Rows, fresh: bool,
) -> Report:  # fmt: skip
    """Do as `backup`, but read only the actions that might beat the chosen ones, which are `rows`.

    Action a is worth at most `ceiling[a] + drifts[1]` to Max, or `ceiling[a] + drifts[0]` to Min,
    who counts values negated. A `fresh` ceiling is filled from the rewards.
    """
    state_ptr, indptr, indices, probability, reward = actions
    follow(first, end, rows, discount, values, out)
    report = np.inf, -np.inf, 0.0, 0, 0
    queue, owner = np.empty(_QUEUE, np.int32), np.empty(_QUEUE, np.int32)
    best, best_action = np.empty(_QUEUE), np.empty(_QUEUE, np.int32)
    while first < end:
        # Queue the rivals of some states, so that they can be loaded ahead of their use.
        last, count = first, 0
        while last < end and last - first < _QUEUE:
            s = unsigned(last)
            if count + state_ptr[s + 1] - state_ptr[s] > len(queue):
                if last > first:
                    break
                queue = np.empty(state_ptr[s + 1] - state_ptr[s], np.int32)
                owner = np.empty_like(queue)
            sign, drift = SIGN[unsigned(is_max[s])], drifts[unsigned(is_max[s])]
            worth, action = sign * out[s], unsigned(choice[s])
            best[unsigned(last - first)], best_action[unsigned(last - first)] = worth, action
            start, stop, bar = unsigned(state_ptr[s]), unsigned(state_ptr[s + 1]), worth - drift
            if fresh:
                for a in range(start, stop):
                    ceiling[a] = sign * reward[a]
            ceiling[action] = highest = -np.inf
            k = signed(start)
            while k < stop:
                highest = max(highest, ceiling[unsigned(k)])
                k += 1
            if highest >= bar:
                for a in range(start, stop):
                    queue[unsigned(count)], owner[unsigned(count)] = a, last
                    count += ceiling[a] >= bar
            ceiling[action] = bar
            last += 1
        for i in range(count):
            ahead = unsigned(queue[min(i + AHEAD, count - 1)])
            prefetch_row(indptr[ahead], indices, probability)
            prefetch(indptr, queue[min(i + 2 * AHEAD, count - 1)])
            prefetch(reward, ahead)
            rival, s, slot = unsigned(queue[i]), unsigned(owner[i]), unsigned(owner[i] - first)
            mean = _mean(indptr[rival], indptr[unsigned(rival + 1)], indices, probability, values)
            worth = SIGN[unsigned(is_max[s])] * (reward[rival] + discount * mean)
            ceiling[rival] = worth - drifts[unsigned(is_max[s])]
            best_action[slot] = either(worth > best[slot], queue[i], best_action[slot])
            best[slot] = max(best[slot], worth)
        for s in range(unsigned(first), unsigned(last)):
            sign, slot = SIGN[unsigned(is_max[s])], unsigned(s - first)
            report = _decide(
                s, sign, sign * out[s], best[slot], signed(best_action[slot]),
                margin, held, values, out, choice, report,
            )  # fmt: skip
        first = last
    return report


@tight_kernel
def extent(values: Floats, earlier: Floats) -> tuple[float, float, float, float]:
    """Return the least and greatest value, and the least and greatest change since `earlier`."""
    least, most, low, high = np.inf, -np.inf, np.inf, -np.inf
    for s in range(len(values)):
        change = values[s] - earlier[s]
        least, most = min(least, values[s]), max(most, values[s])
        low, high = min(low, change), max(high, change)
    return least, most, low, high


@tight_kernel
def advantages(
    first: int, end: int, actions: Actions, discount: float, leak: float, rounding: float,
    coarse: Floats, fine: Floats, advantage: Floats, slack: Floats,
) -> None:  # fmt: skip
    """Find how much each action is worth above its state's value, `coarse + fine`.

    The true advantage lies within `slack`. Since probabilities add up to exactly 1, only
    differences of values enter, so the slack is far below the values' own rounding error, and
    exactly 0 for a free move among equal values.
    """
    state_ptr, indptr, indices, probability, reward = actions
    for s in range(unsigned(first), unsigned(end)):
        for a in range(state_ptr[s], state_ptr[s + 1]):
            if indptr[a] == indptr[a + 1]:
                gap = reward[a] - coarse[s]  # The reward for stopping is exact.
                advantage[a], slack[a] = gap - fine[s], NOISE * (abs(gap) + abs(fine[s]))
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
            slack[a] = (rounding + NOISE) * (abs(reward[a]) + size + leak * own)
            if slack[a] < 1e-290 * (1 + spread) and (reward[a] or spread or (leak and own)):
                slack[a] += UNDERFLOW * (1 + spread + own)
