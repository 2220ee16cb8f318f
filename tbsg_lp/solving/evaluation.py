"""Four ways to find the values of a strategy pair, and the rule that chooses among them.

Each evaluator keeps an estimate of its cost, in passes over the chosen actions. The cheapest runs,
and may spend a few times the estimate of the next cheapest. Whether it finishes or gives up, what
it measured becomes its estimate. Costs are counted, never timed, so that results are repeatable.
"""

import math
from functools import cached_property
from operator import attrgetter

import numpy as np

from tbsg_lp.arrays import Floats, Ints, magnitude
from tbsg_lp.kernels import vectors
from tbsg_lp.solving.chain import Chain
from tbsg_lp.solving.factors import Factors
from tbsg_lp.solving.monitor import Monitor
from tbsg_lp.solving.problem import SAMPLE, Problem

_CALL = 3000  # What calling a kernel costs, in transitions.
_SERIAL = 4  # How much dearer an entry of the factors is than a transition in a sweep.
_VECTOR_WORK = 10  # What a step of BiCGSTAB spends on each state, in transitions.
_FORGETTING = 0.9  # Strategies change, so an idle evaluator's estimate fades until it is retried.
_DIVERGED = 1e30


class Workspace:
    """What the evaluators of one problem share."""

    def __init__(self, chain: Chain, monitor: Monitor, trial: int) -> None:
        self.chain, self.monitor = chain, monitor
        self.work_per_pass = chain.transitions + 2 * chain.problem.size + _CALL
        self.trial = trial
        """How many sweeps show their pace. Play that soon ends shows none until it does."""

    @cached_property
    def reach(self) -> float:
        """The median distance, in state numbers, that a sample of actions lead."""
        problem = self.chain.problem
        if problem.size <= SAMPLE or not len(problem.indices):
            return problem.size / 2
        actions, states = problem.sample
        starts = problem.indptr[actions]
        middles = (starts + (problem.indptr[actions + 1] - starts) // 2).clip(
            max=len(problem.indices) - 1
        )
        return float(np.sort(np.abs(problem.indices[middles] - states))[SAMPLE // 2])

    @cached_property
    def factors(self) -> Factors:
        """Room for one factorisation."""
        return Factors(self.chain, self.monitor)


class Evaluator:
    """One way to find the values of a chain."""

    name: str
    cost: float

    def __init__(self, shared: Workspace) -> None:
        self.shared = shared

    def run(self, values: Floats, goal: float, allowance: float) -> tuple[Floats, bool]:
        """Return better values, and whether their residual is down to `goal`. Update `cost`."""
        raise NotImplementedError


class Sweeps(Evaluator):
    """Repeat the chosen actions' step, on every core. Best where play mixes or ends quickly."""

    name, cost = "sweeps", 10.0

    def run(self, values: Floats, goal: float, allowance: float) -> tuple[Floats, bool]:
        passes, spreads = 0, []
        while True:
            self.shared.monitor.check()
            values, spread = self.shared.chain.follow(values)
            passes += 1
            spreads.append(spread)
            if spread <= goal:
                self.cost = passes
                return values, True
            if passes >= self.shared.trial:
                window = passes // 2
                pace = math.log(spreads[-1 - window] / spread) / window
                self.cost = passes + math.log(spread / goal) / max(pace, 1e-3 / allowance)
                if not self.cost <= allowance:
                    return values, False


class Elimination(Evaluator):
    """Solve the equations outright. Best for paths, bands, trees and hubs, which stay sparse."""

    name = "elimination"

    def __init__(self, shared: Workspace) -> None:
        super().__init__(shared)
        problem = shared.chain.problem
        # Within a band of width b, eliminating a state takes about b * b steps.
        banded = _SERIAL * problem.size * shared.reach**2 / shared.work_per_pass
        least = 30.0 * (problem.size > SAMPLE)  # Where sweeps do well, they do better.
        self.cost = 2 * _SERIAL if problem.is_deterministic else min(least + banded, 150.0)

    def run(self, values: Floats, goal: float, allowance: float) -> tuple[Floats, bool]:
        factors, unit = self.shared.factors, self.shared.work_per_pass / _SERIAL
        done, work = factors.compute(0.0, allowance * unit)
        self.cost = _SERIAL + work / unit if done else max(work / unit, 2 * allowance)
        return (factors.solve(self.shared.chain.rows[4]) if done else values), done


class Krylov(Evaluator):
    """BiCGSTAB. Best where play mixes fast but for a few slow trends, as between clusters."""

    name, cost = "krylov", 50.0

    def _prepare(self, allowance: float) -> tuple[float, float]:
        """Return the cost of getting ready, and of one call to `_approximate`."""
        return 0.0, 0.0

    def _approximate(self, reward: Floats) -> Floats:
        """Return a guess at the values of these rewards."""
        return reward

    def run(self, values: Floats, goal: float, allowance: float) -> tuple[Floats, bool]:
        spent, per_guess = self._prepare(allowance)
        self.cost = max(spent, 2 * allowance)
        problem = self.shared.chain.problem
        per_step = (
            2 * (1 + per_guess) + _VECTOR_WORK * (problem.size + _CALL) / self.shared.work_per_pass
        )
        best, least = values, math.inf
        while True:
            residual = self.shared.chain.follow(values)[0] - values
            size, goal = magnitude(residual), max(goal, problem.rounding * magnitude(values))
            if size <= goal / 2 or least / 2 <= size <= 8 * goal:  # The latter is rounding's floor.
                self.cost = spent
                return values, True
            if size >= least or spent >= allowance:
                return (values if size < least else best), False
            best, least = values, size
            steps = math.ceil((allowance - spent) / per_step)
            change, steps = self._bicgstab(residual / size, goal / 2 / size, steps)
            values, spent = values + size * change, spent + max(steps, 1) * per_step

    def _bicgstab(self, rest: Floats, goal: float, most: int) -> tuple[Floats, int]:
        """Return the values of the rewards `rest`, approximately, and the steps taken."""
        shared, (nothing, total) = self.shared, np.zeros((2, len(rest)))

        def advance(direction: Floats, other: Floats) -> tuple[Floats, Floats, float, float]:
            shared.monitor.check()
            step = self._approximate(direction)
            effect = shared.chain.follow(step, nothing)[0]
            return step, effect, *vectors.effect_of(step, effect, other)

        shadow, direction, steps = rest.copy(), rest.copy(), 0
        _, alignment = vectors.move(0.0, nothing, nothing, total, rest, shadow, goal)
        while steps < most and 1 / _DIVERGED**4 < abs(alignment) < _DIVERGED:
            steps += 1
            step, effect, overlap, size = advance(direction, shadow)
            if not (size < _DIVERGED and abs(overlap) * _DIVERGED > abs(alignment)):
                break
            length = alignment / overlap
            if not vectors.move(length, step, effect, total, rest, shadow, goal)[0]:
                break
            polish, polish_effect, pull, size = advance(rest, rest)
            if not 0 < size < _DIVERGED * abs(pull):
                break
            weight, earlier = pull / size, alignment
            exceeding, alignment = vectors.move(
                weight, polish, polish_effect, total, rest, shadow, goal
            )
            if not exceeding:
                break
            vectors.turn(direction, rest, effect, alignment / earlier * length / weight, weight)
        return total, steps


class FactoredKrylov(Krylov):
    """BiCGSTAB on incomplete factors. Best for grids, where play is slow and exact factors fill."""

    name, cost = "factored krylov", 60.0
    _factoring = 0.0
    _drop = 0.03  # The factors leave out weights below this share of their row.

    def __init__(self, shared: Workspace) -> None:
        super().__init__(shared)
        # Where moves are as local as on a plane, there are too many slow trends to do without.
        if shared.reach**2 <= 2 * shared.chain.problem.size:
            self.cost = 40.0

    def run(self, values: Floats, goal: float, allowance: float) -> tuple[Floats, bool]:
        values, done = super().run(values, goal, allowance)
        if not done:  # Spend the next attempt on whichever of the two took less of this one.
            self._drop = (
                min(self._drop * 5, 0.03) if self._factoring > allowance / 2 else self._drop / 5
            )
        return values, done

    def _prepare(self, allowance: float) -> tuple[float, float]:
        factors, unit = self.shared.factors, self.shared.work_per_pass / _SERIAL
        ready, work = factors.compute(self._drop, allowance * unit)
        self._factoring = work / unit
        return (
            (work / unit, _SERIAL + factors.fill / unit)
            if ready
            else (max(work / unit, allowance), 0)
        )

    def _approximate(self, reward: Floats) -> Floats:
        return self.shared.factors.solve(reward)


class TooSlow(Exception):
    """An evaluation would take more than its caller wanted to spend."""


class Evaluation:
    """Finds the values of one strategy pair after another, each by the cheapest evaluator."""

    looks_ahead = False
    """Whether the values that it returns go beyond those of the strategies."""

    def __init__(self, problem: Problem, monitor: Monitor, effort: float = math.inf) -> None:
        self.chain, self.monitor = Chain(problem), monitor
        # Without a discount, slow progress means play that lasts for ages, and calls for factors.
        self._effort, self._leeway = effort, 4 if problem.ending is None else 2
        self.cost = 0.0
        """What the last evaluation took, in passes over the chosen actions."""

    @cached_property
    def _evaluators(self) -> list[Evaluator]:
        shared = Workspace(self.chain, self.monitor, trial=3)
        return [kind(shared) for kind in (Sweeps, Elimination, Krylov, FactoredKrylov)]

    def __call__(self, choice: Ints, values: Floats, goal: float) -> tuple[Floats, Ints, str]:
        """Return values whose residual is about `goal` at most, `choice`, and what was used.

        Raises TooSlow if every evaluator would cost more than the `effort`.
        """
        self.chain.select(choice)
        while True:
            cheapest, second, *_ = sorted(self._evaluators, key=attrgetter("cost"))
            if cheapest.cost > self._effort:
                raise TooSlow
            values, done = cheapest.run(values, goal, self._leeway * max(second.cost, 20))
            if done:
                self.cost = cheapest.cost
                for idle in self._evaluators:
                    if idle is not cheapest and idle.cost > 3 * cheapest.cost:
                        idle.cost *= _FORGETTING
                return values, choice, cheapest.name


class Single(Evaluation):
    """Evaluates in one way only, and raises TooSlow if that takes too many passes or rounds."""

    kind: type[Evaluator]
    passes: int
    rounds = math.inf

    def __init__(self, problem: Problem, monitor: Monitor) -> None:
        super().__init__(problem, monitor)
        self._evaluator = self.kind(Workspace(self.chain, monitor, trial=10))

    def __call__(self, choice: Ints, values: Floats, goal: float) -> tuple[Floats, Ints, str]:
        """Return what any evaluation does."""
        self.chain.select(choice)
        values, done = self._evaluator.run(values, goal, self.passes)
        self.cost, self.rounds = self._evaluator.cost, self.rounds - 1
        if not (done and self.rounds):
            raise TooSlow
        return values, choice, self._evaluator.name


class Outright(Single):
    """Elimination alone, which stays accurate however long play lasts."""

    kind, passes = Elimination, 10**5
