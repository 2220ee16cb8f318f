"""What the players play for. Max maximises the objective, and Min minimises it."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from tbsg_lp.core.numbers import Number, exact
from tbsg_lp.core.text import listing
from tbsg_lp.errors import ModelError

Targets = str | frozenset[Hashable]
"""A label's name, or a set of states."""

MAX_STEPS = 10**7
MAX_SCHEDULE = 2**30
"""The most actions that the strategies of all steps together may hold: 4 GiB."""
_LEAST_LEAK = 1e-300  # Solvers divide by 1 - discount, so it must be an ordinary double.


def _targets(targets: str | Iterable[Hashable]) -> Targets:
    if getattr(targets, "dtype", None) == np.bool_:
        raise ModelError("the targets are flags; give the states, as from numpy.flatnonzero(flags)")
    if isinstance(targets, np.ndarray):
        targets = targets.tolist()
    try:
        return targets if isinstance(targets, str) else frozenset(targets)
    except TypeError:
        raise ModelError(
            f"the targets are {targets!r}; give a list or set of states, or a label's name"
        ) from None


def _show_targets(targets: Targets) -> str:
    return repr(targets) if isinstance(targets, str) else f"[{listing(sorted(targets, key=repr))}]"


def _show_number(number: Fraction) -> str:
    return repr(float(number) if exact(float(number)) == number else str(number))


@dataclass(frozen=True, init=False)
class Discounted:
    """The expected sum of rewards, step t counting `discount ** t`.

    >>> Discounted(0.9).discount
    Fraction(9, 10)
    """

    discount: Fraction

    def __init__(self, discount: Number) -> None:
        value = exact(discount, "the discount")
        if not 0 <= value < 1:
            raise ModelError(
                f"the discount is {discount}, but must be at least 0 and below 1; "
                "for an undiscounted sum, use objective=TotalReward(targets)"
            )
        if 1 - value < _LEAST_LEAK:
            raise ModelError(
                f"the discount is within {_LEAST_LEAK:g} of 1; use objective=TotalReward(targets)"
            )
        vars(self).update(discount=value)

    def __repr__(self) -> str:
        return f"Discounted({_show_number(self.discount)})"


@dataclass(frozen=True, init=False)
class _Probability:
    targets: Targets

    def __init__(self, targets: str | Iterable[Hashable]) -> None:
        vars(self).update(targets=_targets(targets))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({_show_targets(self.targets)})"


class Reachability(_Probability):
    """The probability of ever being in a target. Rewards are ignored.

    >>> Reachability(["won"])
    Reachability(['won'])
    """


class Safety(_Probability):
    """The probability of never being in a target. Rewards are ignored.

    >>> Safety("crashed")  # a label
    Safety('crashed')
    """


@dataclass(frozen=True, init=False)
class TotalReward:
    """The expected sum of rewards until a target or a terminal state.

    A play that never arrives at either keeps its sum if `unreached` is "keep", and is worth
    infinity if it is "infinite".

    >>> TotalReward(["done"], unreached="infinite")
    TotalReward(['done'], unreached='infinite')
    """

    targets: Targets
    unreached: Literal["keep", "infinite"]

    def __init__(self, targets: str | Iterable[Hashable] = (), unreached: str = "keep") -> None:
        if unreached not in ("keep", "infinite"):
            raise ModelError(f"unreached is {unreached!r}; choose 'keep' or 'infinite'")
        vars(self).update(targets=_targets(targets), unreached=unreached)

    def __repr__(self) -> str:
        return f"TotalReward({_show_targets(self.targets)}, unreached={self.unreached!r})"


@dataclass(frozen=True, init=False)
class FiniteHorizon:
    """The expected sum of the rewards of `steps` steps, plus `final[state]` where they end.

    States missing from `final` pay 0. Play stays in a terminal state, earning nothing until
    its final reward falls due after the last step.

    >>> FiniteHorizon(10, discount=0.5, final={"rich": 3})
    FiniteHorizon(10, discount=0.5, final=<1 states>)
    """

    steps: int
    discount: Fraction
    final: Mapping[Hashable, Fraction]

    def __init__(
        self, steps: int, discount: Number = 1, final: Mapping[Any, Number] | None = None
    ) -> None:
        whole = isinstance(steps, int | np.integer) and not isinstance(steps, bool)
        if not whole or not 0 <= steps <= MAX_STEPS:
            raise ModelError(f"steps is {steps!r}; give a whole number from 0 to {MAX_STEPS:,}")
        factor = exact(discount, "the discount")
        if not 0 <= factor <= 1:
            raise ModelError(f"the discount is {discount}, but must lie between 0 and 1")
        if not isinstance(final, Mapping | None):
            raise ModelError("final must map states to their final rewards")
        rewards = {
            state: exact(reward, f"the final reward of state {state!r}")
            for state, reward in (final or {}).items()
        }
        vars(self).update(steps=int(steps), discount=factor, final=rewards)

    def __hash__(self) -> int:
        return hash((self.steps, self.discount))

    def __repr__(self) -> str:
        discount = f", discount={_show_number(self.discount)}" if self.discount != 1 else ""
        final = f", final=<{len(self.final)} states>" if self.final else ""
        return f"FiniteHorizon({self.steps}{discount}{final})"


Objective = Discounted | Reachability | Safety | TotalReward | FiniteHorizon


def chosen_objective(discount: Number | None, objective: Objective | None) -> Objective:
    """Return the objective that a constructor's `discount=` or `objective=` names."""
    if discount is not None and objective is not None:
        raise ModelError("give discount= or objective=, not both: discount=d means Discounted(d)")
    if discount is not None:
        return Discounted(discount)
    if objective is None:
        raise ModelError(
            "the game needs an objective: give discount=, such as 0.9, "
            "or objective=, such as Reachability(targets)"
        )
    return objective
