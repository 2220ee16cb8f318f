"""The Bellman equation in doubles, in each of the forms that solvers need."""

import numpy as np

from tbsg_lp.arrays import EPSILON, Bools, Floats, Ints
from tbsg_lp.kernels.chains import Gathered, follow, select
from tbsg_lp.kernels.jit import (
    AHEAD,
    UNCACHED,
    either,
    inner,
    kernel,
    prefetch,
    prefetch_once,
    prefetch_row,
    prefetch_to_write,
    signed,
    tight_kernel,
    unsigned,
)
from tbsg_lp.kernels.rows import LEAD, STREAM, Actions, Rows, fetch_values, mean, prefetch_values

Report = tuple[float, float, float, int, int]
"""The least and greatest change, the greatest gain forgone, the switches, and a hash of actions."""
Ceilings = tuple[Floats, Floats, Floats]
"""What is known of the actions' worth without reading them: `drifts`, `runner_up` and `ceiling`.

Min counts values negated, and has `drifts[0]`; Max has `drifts[1]`. To its owner, action a is
worth at most `ceiling[a]` plus that drift, and `runner_up[s]` is the highest ceiling among the
actions that state s has not chosen.
"""

UNDERFLOW = 1e-312
"""More than a sum of 2**31 products can lose to underflow."""
_BLOCK, _QUEUE = 64, 512
NOISE = 4 * EPSILON
# Tables, because a branch on each state's owner would be mispredicted half of the time.
SIGN = np.array([-1.0, 1.0])
_BARRIER = np.array([0.0, np.inf])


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


@inner
def _decide(
    s: int, state_ptr: Ints, is_max: Bools, worths: Floats, base: int, held: Bools, margin: float,
    out: Floats, choice: Ints, ceilings: Ceilings,
) -> tuple[float, bool]:  # fmt: skip
    """Let a state choose, given that action a is worth `worths[a - base]`, and renew its ceilings.

    Returns the gain that it forgoes, and whether it switched.
    """
    drifts, runner_up, ceiling = ceilings
    sign, drift = SIGN[unsigned(is_max[s])], drifts[unsigned(is_max[s])]
    worth, best, second = sign * worths[unsigned(choice[s] - base)], -np.inf, -np.inf
    action = best_action = signed(state_ptr[s])
    after = state_ptr[unsigned(s + 1)]
    while action < after:
        rival = sign * worths[unsigned(action - base)]
        ceiling[unsigned(action)] = rival - drift
        best_action = either(rival > best, action, best_action)
        best, second = max(best, rival), max(second, min(best, rival))
        action += 1
    switch = best - worth > margin + NOISE * abs(best) + _BARRIER[unsigned(held[s])]
    action, worth = either(switch, best_action, signed(choice[s])), either(switch, best, worth)
    choice[s], out[s] = action, sign * worth
    runner_up[s] = either(action == best_action, second, best) - drift
    return best - worth, switch


@inner
def _tally(
    first: int, end: int, values: Floats, out: Floats, choice: Ints
) -> tuple[float, float, int]:
    low, high, signature = np.inf, -np.inf, 0
    for s in range(unsigned(first), unsigned(end)):
        low, high = min(low, out[s] - values[s]), max(high, out[s] - values[s])
        signature += ((choice[s] * 2654435761) ^ (signed(choice[s]) << 13)) & 0xFFFFFFFF
    return low, high, signature


@tight_kernel
def backup(
    first: int, end: int, actions: Actions, is_max: Bools, discount: float, values: Floats,
    held: Bools, margin: float, out: Floats, choice: Ints, ceilings: Ceilings, gathered: Gathered,
    deterministic: bool,
) -> Report:  # fmt: skip
    """Switch each state that is not `held` to its best action, if that gains over `margin`.

    `out` gets the chosen actions' worth. They are also `gathered`, if there is room for that. In a
    `deterministic` problem, each action has one successor.
    """
    state_ptr, indptr, indices, probability, reward = actions
    far = fetch_values(
        first, end, indptr[state_ptr[first]], indptr[state_ptr[end]], indices, values
    )
    forgone, switches, worths = 0.0, 0, ceilings[2]
    # Simple loops over a block of states are faster than one that does everything.
    for block in range(first, end, _BLOCK):
        last = min(block + _BLOCK, end)
        least, most = unsigned(state_ptr[block]), unsigned(state_ptr[last])
        if deterministic:
            if far:
                prefetch_values(least + LEAD, most + LEAD, indices, values)
            for a in range(least, most):
                worths[a] = reward[a] + discount * values[unsigned(indices[a])]
        else:
            for a in range(least, most):
                start, stop = indptr[a], indptr[unsigned(a + 1)]
                if len(indices) > UNCACHED:
                    prefetch_once(probability, start + STREAM)
                    prefetch_once(indices, start + 2 * STREAM)
                    prefetch_once(reward, signed(a) + STREAM // 2)
                    prefetch_once(indptr, signed(a) + STREAM)
                    prefetch_to_write(worths, signed(a) + STREAM // 2)
                if far:
                    prefetch_values(start + LEAD, stop + LEAD, indices, values)
                worths[a] = reward[a] + discount * mean(start, stop, indices, probability, values)
        for s in range(unsigned(block), unsigned(last)):
            prefetch_to_write(out, signed(s) + STREAM)
            gain, switch = _decide(
                s, state_ptr, is_max, worths, signed(0), held, margin, out, choice, ceilings
            )
            forgone, switches = max(forgone, gain), switches + switch
        if len(gathered[0]):
            select(block, last, actions, choice, gathered)
    low, high, signature = _tally(first, end, values, out, choice)
    return low, high, forgone, switches, signature


@kernel
def backup_skipping(
    first: int, end: int, actions: Actions, is_max: Bools, discount: float, values: Floats,
    held: Bools, margin: float, out: Floats, choice: Ints, ceilings: Ceilings, gathered: Gathered,
    rows: Rows, fresh: bool,
) -> Report:  # fmt: skip
    """Do as `backup`, but read only the actions that might beat the chosen ones, which are `rows`.

    A `fresh` problem has no ceilings yet but its rewards.
    """
    state_ptr, indptr, indices, probability, reward = actions
    drifts, runner_up, ceiling = ceilings
    follow(first, end, rows, discount, values, out)
    forgone, switches, room = 0.0, 0, 0
    for block in range(first, end, _QUEUE):
        room = max(room, state_ptr[min(block + _QUEUE, end)] - state_ptr[block])
    states, rivals, worths = np.empty(_QUEUE, np.int32), np.empty(room, np.int32), np.empty(room)
    # Contested states and their rivals are queued, so that they can be loaded ahead of their use.
    for block in range(first, end, _QUEUE):
        last, base, contested, count = min(block + _QUEUE, end), signed(state_ptr[block]), 0, 0
        for s in range(unsigned(block), unsigned(last)):
            owner, states[unsigned(contested)] = unsigned(is_max[s]), s
            contested += runner_up[s] + drifts[owner] >= SIGN[owner] * out[s]
        for i in range(contested):
            prefetch(ceiling, state_ptr[unsigned(states[min(i + AHEAD, contested - 1)])] + 4)
            s = unsigned(states[i])
            sign, drift = SIGN[unsigned(is_max[s])], drifts[unsigned(is_max[s])]
            action, after, chosen = signed(state_ptr[s]), state_ptr[unsigned(s + 1)], choice[s]
            worth = sign * out[s]
            while action < after:
                # An action that is not read is taken to be worth its bound, rounded up.
                bound = sign * reward[unsigned(action)] if fresh else ceiling[unsigned(action)]
                bound += drift + NOISE * abs(bound)
                worths[unsigned(action - base)], rivals[unsigned(count)] = sign * bound, action
                count += (bound >= worth) & (action != chosen)
                action += 1
            worths[unsigned(chosen - base)] = out[s]
        for i in range(count):
            ahead = unsigned(rivals[min(i + AHEAD, count - 1)])
            prefetch_row(indptr[ahead], indices, probability)
            prefetch(indptr, rivals[min(i + 2 * AHEAD, count - 1)])
            prefetch(reward, ahead)
            a = unsigned(rivals[i])
            expected = mean(indptr[a], indptr[unsigned(a + 1)], indices, probability, values)
            worths[unsigned(a - base)] = reward[a] + discount * expected
        for i in range(contested):
            gain, switch = _decide(
                unsigned(states[i]), state_ptr, is_max, worths, base, held, margin, out, choice,
                ceilings,
            )  # fmt: skip
            forgone, switches = max(forgone, gain), switches + switch
        select(block, last, actions, choice, gathered)
    low, high, signature = _tally(first, end, values, out, choice)
    return low, high, forgone, switches, signature


@tight_kernel
def count_rivals(
    sample: tuple[Ints, Ints], actions: Actions, is_max: Bools, discount: float, values: Floats,
    choice: Ints, ceilings: Ceilings, fresh: bool,
) -> int:  # fmt: skip
    """Count the actions in a sample, given with their states, that might beat the chosen ones.

    The ceilings of a `fresh` problem are its rewards.
    """
    indptr, indices, probability, reward = actions[1:]
    count, drifts, ceiling = 0, ceilings[0], ceilings[2]
    for i in range(len(sample[0])):
        a, s = sample[0][i], sample[1][i]
        sign, drift, chosen = SIGN[unsigned(is_max[s])], drifts[unsigned(is_max[s])], choice[s]
        expected = mean(indptr[chosen], indptr[chosen + 1], indices, probability, values)
        bound = drift + (sign * reward[a] if fresh else ceiling[a])
        count += a != chosen and bound >= sign * (reward[chosen] + discount * expected)
    return count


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
def holds_at_own_scale(
    states: Ints, actions: Actions, is_max: Bools, discount: float, values: Floats, choice: Ints,
    share: float,
) -> bool:  # fmt: skip
    """Tell whether these states' choices and values are right to a `share` of their own terms."""
    state_ptr, indptr, indices, probability, reward = actions
    for s in states:
        for a in range(state_ptr[s], state_ptr[s + 1]):
            worth, terms = reward[a], abs(reward[a])
            for k in range(unsigned(indptr[a]), unsigned(indptr[a + 1])):
                term = discount * probability[k] * values[unsigned(indices[k])]
                worth, terms = worth + term, terms + abs(term)
            gain = SIGN[unsigned(is_max[s])] * (worth - values[s])
            if not (abs(gain) if a == choice[s] else gain) <= share * terms:
                return False
    return True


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
