"""Three ways to find the values of a strategy pair, and the rule that chooses among them.

Each evaluator keeps an estimate of its cost, in passes over the chosen actions. The cheapest runs,
and may spend twice the estimate of the next cheapest. Whether it finishes or gives up, what it
measured becomes its estimate. Costs are counted, never timed, so that results are repeatable.
"""

import math
from functools import cached_property
from operator import attrgetter

import numpy as np

from tbsg_lp.arrays import Floats, Ints
from tbsg_lp.solving.chain import Chain
from tbsg_lp.solving.factors import Factors
from tbsg_lp.solving.monitor import Monitor
from tbsg_lp.solving.problem import Problem

_CALL = 3000  # What calling a kernel costs, in transitions.
_FORGETTING = 0.9  # Strategies change, so an idle evaluator's estimate fades until it is retried.
_HASTY_ROUNDS = 64
_HASTY_TRIAL = 10
_DIVERGED = 1e30
_DROP = 0.03  # Incomplete factors leave out weights below this share of their row.


class Evaluator:
    """One way to find the values of a chain."""

    name: str
    cost: float

    def __init__(self, evaluation: "Evaluation") -> None:
        self.shared = evaluation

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

    def __init__(self, evaluation: "Evaluation") -> None:
        super().__init__(evaluation)
        problem = evaluation.chain.problem
        worst = problem.size**3 / 3 / evaluation.work_per_pass
        self.cost = 3.0 if problem.is_deterministic else min(worst, 20.0)

    def run(self, values: Floats, goal: float, allowance: float) -> tuple[Floats, bool]:
        factors, unit = self.shared.factors, self.shared.work_per_pass
        done, work = factors.compute(0.0, allowance * unit)
        self.cost = 2 + work / unit if done else max(work / unit, 2 * allowance)
        return (factors.solve(self.shared.chain.rows[4]) if done else values), done


class Krylov(Evaluator):
    """BiCGSTAB on incomplete factors. Best where play mixes slowly and exact factors fill in."""

    name, cost = "krylov", 30.0

    def run(self, values: Floats, goal: float, allowance: float) -> tuple[Floats, bool]:
        factors, unit = self.shared.factors, self.shared.work_per_pass
        ready, work = factors.compute(_DROP, allowance * unit)
        self.cost = max(work / unit, 2 * allowance)
        if not ready:
            return values, False
        spent, per_step = work / unit, 2 * (3 + factors.fill / unit)
        best, least = values, math.inf
        while True:
            residual = self.shared.chain.follow(values)[0] - values
            size = _largest(residual)
            if size <= goal / 2 or least / 2 <= size <= 8 * goal:  # The latter is rounding's floor.
                self.cost = spent
                return values, True
            if size >= least or spent >= allowance:
                return (values if size < least else best), False
            best, least = values, size
            steps = math.ceil((allowance - spent) / per_step)
            change, steps = self._bicgstab(residual / size, goal / 2 / size, steps)
            values, spent = values + size * change, spent + steps * per_step

    def _bicgstab(self, rest: Floats, goal: float, most: int) -> tuple[Floats, int]:
        """Return the values of the rewards `rest`, approximately, and the steps taken."""
        shared, nothing = self.shared, np.zeros_like(rest)

        def advance(direction: Floats) -> tuple[Floats, Floats]:
            shared.monitor.check()
            step = shared.factors.solve(direction)
            return step, step - shared.chain.follow(step, nothing)[0]

        shadow, direction, total = rest, rest, nothing.copy()
        alignment, steps = _dot(shadow, rest), 0
        while steps < most and alignment:
            steps += 1
            step, effect = advance(direction)
            if not (overlap := _dot(shadow, effect)):
                break
            length = alignment / overlap
            total += length * step
            rest = rest - length * effect
            if not goal < _largest(rest) < _DIVERGED:
                break
            polish, polish_effect = advance(rest)
            if not (pull := _dot(polish_effect, rest)):
                break
            weight = pull / _dot(polish_effect, polish_effect)
            total += weight * polish
            rest -= weight * polish_effect
            if _largest(rest) <= goal:
                break
            earlier, alignment = alignment, _dot(shadow, rest)
            direction = rest + alignment / earlier * length / weight * (direction - weight * effect)
        return total, steps


def _dot(left: Floats, right: Floats) -> float:
    return float(np.einsum("i,i", left, right))  # BLAS would start threads of its own.


def _largest(values: Floats) -> float:
    return float(max(values.max(), -values.min()))


class SlowMixing(Exception):
    """Evaluating without regard to the game's structure would take long."""


class Evaluation:
    """Finds the values of one strategy pair after another, each by the cheapest evaluator."""

    def __init__(self, problem: Problem, monitor: Monitor, hasty: bool = False) -> None:
        """A `hasty` one raises SlowMixing as soon as an evaluator gives up, or after many calls."""
        self.chain, self.monitor = Chain(problem), monitor
        self.work_per_pass = self.chain.transitions + 2 * problem.size + _CALL
        self._evaluators = [Sweeps(self), Elimination(self), Krylov(self)]
        self._hasty, self._calls = hasty, 0
        self.trial = _HASTY_TRIAL if hasty else 3
        """How many sweeps show their pace. Play that soon ends shows none until it does."""
        self.cost = 0.0
        """What the last evaluation took, in passes over the chosen actions."""

    @cached_property
    def factors(self) -> Factors:
        """Room for one factorisation."""
        return Factors(self.chain, self.monitor)

    def __call__(self, choice: Ints, values: Floats, goal: float) -> tuple[Floats, Ints, str]:
        """Return values whose residual is about `goal` at most, `choice`, and what was used."""
        self.chain.select(choice)
        self._calls += 1
        while True:
            cheapest, second, _ = sorted(self._evaluators, key=attrgetter("cost"))
            values, done = cheapest.run(values, goal, 2 * max(second.cost, 20))
            if self._hasty and (not done or self._calls > _HASTY_ROUNDS):
                raise SlowMixing
            if done:
                self.cost = cheapest.cost
                for idle in self._evaluators:
                    if idle is not cheapest and idle.cost > 3 * cheapest.cost:
                        idle.cost *= _FORGETTING
                return values, choice, cheapest.name
