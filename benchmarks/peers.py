"""What a user would run instead of tbsg_lp, each library in the settings that suit it best.

No library that we know solves discounted games of two players, so those have baselines written
here: compiled value iteration, and strategy iteration around another library's MDP solver.
"""

from functools import partial
from itertools import pairwise

import numba
import numpy as np
import scipy.sparse as sp
from harness import Solver

import tbsg_lp as tb

UNLIMITED = 10**9
FEW_TRANSITIONS = 5_000  # One core sweeps these in about the time it takes to wake another.
# Importing QuantEcon starts numba's OpenMP layer, which a fork of this process could not use.
_parallel_solver = partial(Solver, start_method="forkserver")


def as_is(arrays):
    return arrays


@numba.njit(parallel=True, fastmath=True, cache=True)
def _sweep_until(epsilon, discount, state_ptr, indptr, indices, probability, reward, is_max):
    old, new = np.zeros(len(is_max)), np.zeros(len(is_max))
    horizon, least, most = discount / (1 - discount), -1e300, 1e300
    while (most - least) / 2 > epsilon / horizon:
        old, new = new, old
        least, most = 1e300, -1e300
        for state in numba.prange(len(is_max)):
            side, best = 1.0 if is_max[state] else -1.0, -1e300
            # Unsigned positions spare numba's test for negative ones.
            for action in range(np.uint32(state_ptr[state]), np.uint32(state_ptr[state + 1])):
                expected = 0.0
                for k in range(np.uint32(indptr[action]), np.uint32(indptr[action + 1])):
                    expected += probability[k] * old[np.uint32(indices[k])]
                best = max(best, side * (reward[action] + discount * expected))
            new[state] = side * best
            change = side * best - old[state]
            least, most = min(least, change), max(most, change)
    return new + horizon * (least + most) / 2


def value_iteration(arrays, epsilon):
    """Sweep on every core until the span of the changes proves the values."""
    few = arrays.transitions.nnz < FEW_TRANSITIONS
    numba.set_num_threads(1 if few else numba.config.NUMBA_NUM_THREADS)
    return _sweep_until(epsilon, arrays.discount, *arrays.buffers)


@numba.njit(parallel=True, cache=True)
def _add_up(words):
    total = np.uint64(0)
    for k in numba.prange(len(words)):
        total += words[k]
    return total


def _as_words(arrays):
    return [np.frombuffer(buffer, np.uint64, buffer.nbytes // 8) for buffer in arrays.buffers]


def _read_all(words, _):
    return list(map(_add_up, words))


STREAMING_READ = _parallel_solver("streaming read", _as_words, _read_all)
"""No solver, but a yardstick: it reads each of the game's arrays once, on every core."""


def strategy_iteration(arrays, epsilon, respond):
    """Hoffman and Karp's method: Max switches wherever that gains, and Min responds optimally.

    `respond(mdp, values, epsilon)` solves the MDP in which Min maximises the negated rewards.
    """
    state_of, firsts, is_max = arrays.state_of, arrays.state_ptr[:-1], arrays.is_max
    state_ptr = np.append(0, np.where(is_max, 1, np.diff(arrays.state_ptr)).cumsum())
    positions, belongs_to_min = np.arange(len(state_of)), ~is_max[state_of]

    def greedy(q):
        is_best = q == np.maximum.reduceat(q, firsts)[state_of]
        return np.maximum.reduceat(positions * is_best, firsts)

    values, choice = np.zeros(arrays.size), greedy(arrays.reward)
    while True:
        kept = np.flatnonzero(belongs_to_min | (positions == choice[state_of]))
        mdp = arrays._replace(
            state_ptr=state_ptr, transitions=arrays.transitions[kept], reward=-arrays.reward[kept]
        )
        values = -respond(mdp, -values, epsilon)
        q = arrays.q(values)
        better = greedy(q)
        gains = is_max & (q[better] - q[choice] > epsilon * (1 - arrays.discount) / 2)
        if not gains.any():
            return values
        choice[gains] = better[gains]


def _load_quantecon(arrays):
    from quantecon.markov import DiscreteDP

    matrix, states = arrays.transitions, arrays.state_of
    if 2 * matrix.nnz > matrix.shape[0] * matrix.shape[1]:
        matrix = matrix.toarray()  # It then runs on BLAS.
    actions = np.arange(len(states)) - arrays.state_ptr[states]
    return DiscreteDP(arrays.reward, matrix, arrays.discount, states, actions)


def _solve_quantecon(model, epsilon, **options):
    return model.solve(epsilon=epsilon, max_iter=UNLIMITED, **options).v


def quantecon(name, **options):
    return Solver(f"QuantEcon {name}", _load_quantecon, partial(_solve_quantecon, **options))


def hoffman_karp(name, **options):
    def respond(mdp, values, epsilon):
        return _solve_quantecon(_load_quantecon(mdp), epsilon, v_init=values, **options)

    solve = partial(strategy_iteration, respond=respond)
    return Solver(f"Hoffman-Karp on QuantEcon {name}", as_is, solve)


def cvxpy_loop(algorithm):
    """Return strategy iteration with one sparse LP a round, built by CVXPY and solved by HiGHS."""
    import cvxpy as cp

    def respond(mdp, *_):
        own_state = sp.eye_array(mdp.size, format="csr")[mdp.state_of]
        values = cp.Variable(mdp.size)
        dominates = (own_state - mdp.discount * mdp.transitions) @ values >= mdp.reward
        problem = cp.Problem(cp.Minimize(cp.sum(values)), [dominates])
        problem.solve(solver=cp.HIGHS, highs_options={"solver": algorithm})
        return values.value

    return Solver(algorithm, as_is, partial(strategy_iteration, respond=respond))


def _load_mdpsolver(arrays):
    from mdpsolver import model

    def split(items, pointers):
        return [items[first:end] for first, end in pairwise(pointers.tolist())]

    def by_state_and_action(entries):
        return split(split(entries.tolist(), arrays.transitions.indptr), arrays.state_ptr)

    loaded = model()
    loaded.mdp(
        discount=arrays.discount,
        rewards=split(arrays.reward.tolist(), arrays.state_ptr),
        tranMatProbs=by_state_and_action(arrays.transitions.data),
        tranMatColumns=by_state_and_action(arrays.transitions.indices),
    )
    return loaded


def mdpsolver(name, **options):
    def solve(model, epsilon):
        model.solve(tolerance=epsilon, **options)
        return model

    def read(model):
        return np.array(model.getValueVector())

    return Solver(f"mdpsolver {name}", _load_mdpsolver, solve, read, remembers=True)


def _load_storm(arrays):
    import stormpy
    from stormpy import models

    entries = arrays.transitions.tocoo()
    builder = stormpy.datastructures.SparseMatrixBuilder[float](
        *entries.shape, entries.nnz, has_custom_row_grouping=True, row_groups=arrays.size
    )
    columns = entries.row, entries.col, entries.data, arrays.state_ptr[:-1]
    builder.add_next_values(*(column.tolist() for column in columns))
    labels = models.StateLabeling(arrays.size)
    for label, states in (("init", [0]), ("target", np.flatnonzero(arrays.is_target).tolist())):
        labels.add_label(label)
        for state in states:
            labels.add_label_to_state(label, state)
    reward = models.SparseRewardModel[float](
        optional_state_action_reward_vector=arrays.reward.tolist()
    )
    parts = models.SparseModelComponents[float](builder.build(), labels, {"reward": reward})
    side = "max" if only_max_chooses(arrays) else "min"
    query = {
        tb.Discounted: f"R{side}=? [Cdiscount={arrays.discount}]",
        tb.Reachability: f'P{side}=? [F "target"]',
        tb.TotalReward: f'R{side}=? [F "target"]',
    }[type(arrays.objective)]
    return models.SparseMdp[float](parts), stormpy.parse_property(query)


def storm(sound_method=None):
    """Return Storm in its default mode, or in its sound mode with the method of this name."""

    def solve(model, epsilon):
        import stormpy

        environment = stormpy.Environment()
        settings = environment.solver().min_max()
        settings.precision = stormpy.Rational(epsilon)
        settings.relative_termination_criterion = False
        if sound_method:
            environment.solver().force_soundness = True
            settings.method = type(settings.method)[sound_method.upper().replace(" ", "_")]
        return stormpy.model_checking(*model, environment=environment)

    def read(result):
        return np.array(result.get_value_vector())

    return Solver(sound_method or "Storm", _load_storm, solve, read)


def only_max_chooses(arrays):
    return arrays.is_max[np.diff(arrays.state_ptr) > 1].all()


def preload(solvers, small):
    """Import and compile here what each child would otherwise have to, short of using OpenMP."""
    for solver in solvers:
        model = solver.load(small)
        if "QuantEcon" in solver.name:
            solver.solve(model, 1e-3)


VALUE_ITERATION = _parallel_solver("compiled VI", as_is, value_iteration)
FOR_MDPS = (
    VALUE_ITERATION,
    quantecon("MPI (k=20)", method="mpi", k=20),
    quantecon("MPI (k=200)", method="mpi", k=200),
    quantecon("PI", method="pi"),
    mdpsolver("MPI", algorithm="mpi"),
    mdpsolver("MPI (Gauss-Seidel)", algorithm="mpi", update="gs"),
    mdpsolver("VI", algorithm="vi"),
    storm(),
)
FOR_GAMES = (
    VALUE_ITERATION,
    hoffman_karp("MPI", method="mpi", k=50),
    hoffman_karp("PI", method="pi"),
)
SOUND_STORM = (
    storm("optimistic value iteration"),
    storm("topological"),
    storm("sound value iteration"),
    storm("interval iteration"),
)
