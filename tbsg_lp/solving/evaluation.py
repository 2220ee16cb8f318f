"""Three ways to find the values of a strategy pair, and the rule that chooses among them.

Each evaluator keeps an estimate of its cost, in passes over the chosen actions. The cheapest runs,
and may spend twice the estimate of the next cheapest. Whether it finishes or gives up, what it
measured becomes its estimate. Costs are counted, never timed, so that results are repeatable.
"""

import math
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tbsg_lp.arrays import Floats, Ints
from tbsg_lp.kernels import bellman
from tbsg_lp.kernels.threads import in_parallel, split
from tbsg_lp.solving.factors import Factors
from tbsg_lp.solving.monitor import Monitor
from tbsg_lp.solving.problem import Problem

_CALL = 3000  # What calling a kernel costs, in transitions.
_FORGETTING = 0.9  # Strategies change, so an idle evaluator's estimate fades until it is retried.
DROP = 1e-2


class Task(NamedTuple):
    """Improve `values` until the residual of these actions, with these rewards, is below `goal`."""

    choice: Ints
    reward: Floats
    values: Floats
    goal: float


class Workspace:
    """What the evaluators of one problem share."""

    def __init__(self, problem: Problem, monitor: Monitor) -> None:
        self.problem, self.monitor = problem, monitor
        transitions = problem.size * len(problem.indices) // len(problem.reward)
        self.work_per_pass = transitions + 2 * problem.size + _CALL
        self._borders = split(problem.state_ptr, self.work_per_pass)
        self._chain = problem.indptr, problem.indices, problem.probability
        self._discount = problem.discount

    @cached_property
    def factors(self) -> Factors:
        """Room for one factorisation."""
        return Factors(self.problem, self.monitor)

    def follow(self, choice: Ints, reward: Floats, values: Floats) -> tuple[Floats, float]:
        """Take one step. Return the new values, and the spread of their changes."""
        self.monitor.check()
        out = np.empty(len(values))
        lows, highs = zip(
            *in_parallel(
                bellman.follow, self._borders, *self._chain, reward, self._discount,
                choice, values, out,
            ),
            (0.0, 0.0) if self.problem.has_stops else (math.inf, -math.inf),
            strict=True,
        )  # fmt: skip
        return out, max(highs) - min(lows)


class Evaluator:
    """One way to carry out a Task."""

    name: str
    cost: float

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    def run(self, task: Task, allowance: float) -> tuple[Floats, bool]:
        """Return values no worse than the task's, and whether they are final. Update `cost`."""
        raise NotImplementedError


class Sweeps(Evaluator):
    """Repeat the chosen actions' step, on every core. Best where play mixes or ends quickly."""

    name, cost = "sweeps", 10.0

    def run(self, task: Task, allowance: float) -> tuple[Floats, bool]:
        values, passes, spreads = task.values, 0, []
        while True:
            values, spread = self.workspace.follow(task.choice, task.reward, values)
            passes += 1
            spreads.append(spread)
            if spread <= task.goal:
                self.cost = passes
                return values, True
            if passes > 2:
                window = passes // 2
                pace = math.log(spreads[-1 - window] / spread) / window
                self.cost = passes + math.log(spread / task.goal) / max(pace, 1e-3 / allowance)
                if not self.cost <= allowance:
                    return values, False


class Elimination(Evaluator):
    """Solve the equations outright. Best for paths, bands, trees and hubs, which stay sparse."""

    name = "elimination"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.cost = min(workspace.problem.size**3 / 3 / workspace.work_per_pass, 20.0)

    def run(self, task: Task, allowance: float) -> tuple[Floats, bool]:
        factors, unit = self.workspace.factors, self.workspace.work_per_pass
        done, work = factors.compute(task.choice, 0.0, allowance * unit)
        self.cost = 2 + work / unit if done else max(work / unit, 2 * allowance)
        return (factors.solve(task.reward) if done else task.values), done


class Krylov(Evaluator):
    """BiCGSTAB on incomplete factors. Best where play mixes slowly and exact factors fill in."""

    name, cost = "krylov", 30.0

    def run(self, task: Task, allowance: float) -> tuple[Floats, bool]:
        space, unit = self.workspace, self.workspace.work_per_pass
        ready, work = space.factors.compute(task.choice, DROP, allowance * unit)
        spent, values = work / unit, task.values
        per_step = 2 * (3 + space.factors.fill / unit) if ready else 0
        best, least = values, math.inf
        while ready and spent < allowance:
            residual = space.follow(task.choice, task.reward, values)[0] - values
            size = float(np.abs(residual).max())
            if size <= task.goal / 2 or least / 2 <= size <= 8 * task.goal:  # Or rounding's floor.
                self.cost = spent
                return values, True
            if not size < least:
                break
            best, least = values, size
            steps = math.ceil((allowance - spent) / per_step)
            change, steps = self._bicgstab(
                task.choice, residual / size, task.goal / 2 / size, steps
            )
            values, spent = values + size * change, spent + steps * per_step
        if ready and space.follow(task.choice, task.reward, values)[1] < least:
            best = values
        self.cost = max(spent, 2 * allowance) if ready else max(work / unit, 2 * allowance)
        return best, False

    def _bicgstab(self, choice: Ints, rest: Floats, goal: float, most: int) -> tuple[Floats, int]:
        """Return the values of the rewards `rest`, approximately, and the steps taken."""
        space, nothing = self.workspace, np.zeros_like(rest)

        def advance(direction: Floats) -> tuple[Floats, Floats]:
            step = space.factors.solve(direction)
            return step, step - space.follow(choice, nothing, step)[0]

        def dot(left: Floats, right: Floats) -> float:
            return float(np.einsum("i,i", left, right))  # BLAS would start threads of its own.

        shadow, direction, total = rest, rest, nothing.copy()
        alignment = dot(shadow, rest)
        for count in range(1, most + 1):
            step, effect = advance(direction)
            if not alignment or not (overlap := dot(shadow, effect)):
                break
            length = alignment / overlap
            total += length * step
            rest = rest - length * effect
            if max(rest.max(), -rest.min()) <= goal:
                break
            polish, polish_effect = advance(rest)
            if not (pull := dot(polish_effect, rest)):
                break
            weight = pull / dot(polish_effect, polish_effect)
            total += weight * polish
            rest -= weight * polish_effect
            if not max(rest.max(), -rest.min()) > goal:
                break
            earlier, alignment = alignment, dot(shadow, rest)
            direction = rest + alignment / earlier * length / weight * (direction - weight * effect)
        return total, count


class Evaluation:
    """Finds the values of one strategy pair after another, each by the cheapest evaluator."""

    def __init__(self, problem: Problem, monitor: Monitor) -> None:
        self._reward, workspace = problem.reward, Workspace(problem, monitor)
        self._sweeps = Sweeps(workspace)
        self._evaluators = [self._sweeps, Elimination(workspace), Krylov(workspace)]

    def __call__(self, choice: Ints, values: Floats, goal: float) -> tuple[Floats, Ints, str]:
        """Return values whose residual is about `goal` at most, `choice`, and what was used."""
        reward = self._reward.take(choice)
        while True:
            cheapest, second, _ = sorted(self._evaluators, key=attrgetter("cost"))
            values, done = cheapest.run(
                Task(choice, reward, values, goal), 2 * max(second.cost, 20)
            )
            if done:
                for idle in self._evaluators:
                    idle.cost *= 1 if idle is cheapest else _FORGETTING
                return values, choice, cheapest.name

    def by_sweeps(self, choice: Ints, values: Floats, goal: float) -> tuple[Floats, Ints, str]:
        """Evaluate by sweeps alone, or raise SlowMixing if they do not finish quickly."""
        values, done = self._sweeps.run(Task(choice, self._reward.take(choice), values, goal), 40)
        if not done:
            raise SlowMixing
        return values, choice, self._sweeps.name


class SlowMixing(Exception):
    """Sweeps alone would take long, so a look at the game's structure will pay."""
