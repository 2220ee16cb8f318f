"""Turn a game and its objective into a Problem on the same states, and map answers back."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial

import numpy as np

from tbsg_lp.arrays import Bools, Floats, Ints, members, offsets
from tbsg_lp.core.arena import Arena, ExactNumbers
from tbsg_lp.core.game import Game
from tbsg_lp.core.objectives import Discounted, FiniteHorizon
from tbsg_lp.solving.problem import Ending, Problem
from tbsg_lp.solving.qualitative import Verdict, analyse


@dataclass(frozen=True, eq=False)
class Lowered:
    """A game's problem. States whose value needs no numbers have become stopping actions."""

    arena: Arena
    problem: Problem
    verdict: Verdict | None
    kept: Ints | None
    """Like `source`, but None where the problem has just the game's actions."""

    @cached_property
    def source(self) -> Ints:
        """Each of the problem's actions as a position in the game, or -1 for a stop."""
        return np.arange(len(self.arena.reward), dtype=np.int32) if self.kept is None else self.kept

    @cached_property
    def settled_choice(self) -> Ints:
        """The game's action in each settled state that has one, and -1 elsewhere."""
        if self.verdict is None:
            return np.full(self.problem.size, -1, np.int32)
        return np.where(self.verdict.settled, self.verdict.choice, -1)

    @cached_property
    def infinite(self) -> Ints:
        """The sign of each state's value where that is infinite, and 0 elsewhere."""
        values = np.zeros(self.problem.size) if self.verdict is None else self.verdict.values
        return np.where(np.isinf(values), np.sign(values), 0).astype(np.int8)

    @property
    def value_range(self) -> tuple[float, float]:
        """Bounds on every value that hold before any solving."""
        return (-math.inf, math.inf) if self.verdict is None else self.verdict.value_range

    def game_values(self, values: Floats) -> Floats:
        """Return the game's values, given the problem's."""
        if self.verdict is None:
            return values
        return np.where(self.verdict.settled, self.verdict.values, values.clip(*self.value_range))

    def game_choice(self, choice: Ints) -> Ints:
        """Return the game's actions, given the problem's."""
        if self.kept is None:
            return choice
        chosen = self.kept[choice]
        return np.where(chosen < 0, self.settled_choice, chosen)

    def problem_choice(self, choice: Ints) -> Ints:
        """Return the problem's actions, given the game's. One that it lacks gets a stand-in.

        Without a discount, the result still has to pass through `keep_playable`.
        """
        problem = self.problem
        position = np.full(len(self.arena.reward) + 1, -1, np.int32)
        position[self.source] = np.arange(len(self.source))
        position[-1] = -1
        default = problem.state_ptr[:-1] if problem.ending is None else problem.ending.safe
        return np.where(position[choice] < 0, default, position[choice])


def lower(game: Game) -> Lowered:
    """Return the problem of a game whose objective has no horizon."""
    arena, objective = game.arena, game.objective
    assert not isinstance(objective, FiniteHorizon)
    if not isinstance(objective, Discounted):
        verdict = analyse(game)
        payoff = np.where(np.isinf(verdict.values), 0.0, verdict.values)
        return _stopping(arena, Fraction(1), verdict.settled, payoff, verdict)
    return lower_discounted(arena, objective.discount)


def lower_discounted(arena: Arena, discount: Fraction) -> Lowered:
    """Return the problem in which only terminal states stop."""
    if arena.has_terminals:
        return _stopping(arena, discount, arena.is_terminal, np.zeros(len(arena.states)), None)
    problem = Problem(
        arena.state_ptr, arena.indptr, arena.indices, arena.probability, arena.reward, arena.is_max,
        discount, arena.rounding, ending=None, has_stops=False, make_exact=lambda: arena.exact,
    )  # fmt: skip
    return Lowered(arena, problem, None, None)


def _stopping(
    arena: Arena, discount: Fraction, settled: Bools, payoff: Floats, verdict: Verdict | None
) -> Lowered:
    """Give each settled state just one action, which stops play and pays `payoff`."""
    kept = ~settled[arena.state_of]
    if verdict is not None:
        kept &= verdict.allowed
    state_ptr = offsets(np.diff(offsets(kept)[arena.state_ptr]) + settled)
    moves = np.ones(state_ptr[-1], bool)
    moves[state_ptr[:-1][settled]] = False
    actions = np.flatnonzero(kept)
    source = np.full(len(moves), -1, np.int32)
    source[moves] = actions
    lengths = np.zeros(len(moves), np.int32)
    lengths[moves] = np.diff(arena.indptr)[actions]
    transitions = slice(None) if kept.all() else members(arena.indptr, actions)[0]
    counted = verdict is None or verdict.counts_rewards
    reward = np.zeros(len(moves))
    reward[moves] = arena.reward[actions] if counted else 0
    reward[~moves] = payoff[settled]
    ending = None
    if verdict is not None:
        position = np.zeros(len(kept) + 1, np.int32)
        position[actions] = np.flatnonzero(moves)
        ending = Ending(
            verdict.leader_is_max,
            paying=moves & (reward != 0) & verdict.rewards_are_progress,
            idle=moves & (reward == 0),
            safe=np.where(settled, state_ptr[:-1], position[verdict.choice]),
            certain=verdict.ends,
        )
    problem = Problem(
        state_ptr, offsets(lengths), arena.indices[transitions], arena.probability[transitions],
        reward, arena.is_max, discount, arena.rounding, ending, has_stops=True,
        make_exact=partial(_exact_numbers, arena, source, reward, counted),
    )  # fmt: skip
    return Lowered(arena, problem, verdict, source)


def _exact_numbers(arena: Arena, source: Ints, reward: Floats, counted: bool) -> ExactNumbers:
    weights, totals, rewards = arena.exact
    transitions, _ = members(arena.indptr, source[source >= 0])
    actions, plain = source.tolist(), {0.0: Fraction(0), 1.0: Fraction(1)}
    return ExactNumbers(
        [weights[k] for k in transitions.tolist()],
        [totals[a] if a >= 0 else 1 for a in actions],
        [
            rewards[a] if a >= 0 and counted else plain[amount]
            for a, amount in zip(actions, reward.tolist(), strict=True)
        ],
    )
