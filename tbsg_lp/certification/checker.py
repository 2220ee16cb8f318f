"""Check a certificate, on standard-library arithmetic and with no code of the solvers.

To audit it, read bellman.py and then this file; docs/certificates.md has the argument.
"""

from collections.abc import Mapping

from tbsg_lp.certification.bellman import (
    ONE,
    ZERO,
    Bellman,
    Bounds,
    Ratio,
    Staying,
    difference,
    reduced,
    weighted_sum,
)
from tbsg_lp.certification.claims import Reader
from tbsg_lp.core.certificate import Certificate, Rank
from tbsg_lp.core.digest import game_digest
from tbsg_lp.core.game import Game
from tbsg_lp.core.objectives import Discounted, FiniteHorizon
from tbsg_lp.errors import CertificateError, ModelError

_STEPS_UNREDUCED = 64  # Reducing long fractions costs many times a step.


def verify(game: Game, certificate: Certificate) -> None:
    """Return only if the certificate proves everything that it says about this game.

    Raises CertificateError otherwise, naming the first state at which the proof fails.

    >>> import dataclasses, tbsg_lp as tb
    >>> game = tb.Game.from_arrays([0, 2], [[1.0], [1.0]], [3, 4], [True], discount=0.5)
    >>> certificate = tb.certify(game)
    >>> tb.verify(game, certificate)
    >>> tb.verify(game, dataclasses.replace(certificate, strategy={0: 0}))
    Traceback (most recent call last):
    tbsg_lp.errors.CertificateError: state 0: it should be worth at least 8, but its action 0 is ...
    """
    if not isinstance(game, Game):
        raise ModelError(f"verify needs a Game and then a Certificate, not a {type(game).__name__}")
    if not isinstance(certificate, Certificate):
        raise CertificateError(f"a {type(certificate).__name__} is not a Certificate; use certify")
    if not isinstance(certificate.digest, str) or certificate.digest != game_digest(game):
        raise CertificateError(
            "the certificate is for another game: "
            "the states, actions, owners, numbers or objective differ"
        )
    _check_unused(game, certificate)
    bellman = Bellman(game)
    read = Reader(bellman)
    if certificate.exact:
        low = high = read.every("value", certificate.value, read.number)
    else:
        intervals = read.every("bounds", certificate.bounds, read.interval)
        low, high = [pair[0] for pair in intervals], [pair[1] for pair in intervals]
    field = "strategy" if certificate.exact else "play"
    play = read.play(field, getattr(certificate, field))

    following = low, high
    if isinstance(game.objective, FiniteHorizon):
        following = _check_horizon(bellman, read, certificate, (low, high), play)
    else:
        max_rank = read.some("max_rank", certificate.max_rank, read.rank)
        min_rank = read.some("min_rank", certificate.min_rank, read.rank)
        _check_side(bellman, 1, low, play, max_rank)
        _check_side(bellman, -1, high, play, min_rank)
    if not certificate.exact:
        _check_proven(bellman, read, certificate, (low, high), following, play)
    if certificate.occupancy is not None or certificate.lp_objective is not None:
        _check_duality(bellman, read, certificate, low, play)


def _check_unused(game: Game, certificate: Certificate) -> None:
    """Refuse a field that this kind of certificate gives no meaning."""
    horizon = isinstance(game.objective, FiniteHorizon)
    unused = ["occupancy", "lp_objective"] if horizon or not certificate.exact else []
    unused += ["play"] * certificate.exact + ["schedule"] * (not horizon)
    for field in unused:
        if getattr(certificate, field) is not None:
            raise CertificateError(f"this kind of certificate cannot have .{field}")
    if horizon or isinstance(game.objective, Discounted):
        for ranks in (certificate.max_rank, certificate.min_rank):
            if not isinstance(ranks, Mapping) or ranks:
                raise CertificateError("this kind of certificate cannot have ranks")


def _check_side(
    bellman: Bellman, side: int, x: list[Ratio], play: list[int], ranks: dict[int, Rank]
) -> None:
    """Check that a player who follows `play` secures the bounds x, whatever the other does."""
    for state, action, staying in bellman.duties(side, x, play):
        level, distance = ranks.get(state, (0, 0))
        successors = bellman.successors(action)
        # An infinite bound can rest only on other infinite ones.
        ahead = [ranks.get(t, (0, 0)) for t in successors if x[state][1] or not x[t][1]]
        if min(ahead)[0] < level:
            continue
        stays = len(ahead) == len(successors) and max(ahead)[0] == level
        closer = staying is Staying.IF_CLOSER and min(ahead)[1] < distance
        if not (stays and (staying is Staying.ALWAYS or closer)):
            bellman.fail(
                state,
                f"nothing shows that {bellman.name(action)} makes progress, so "
                f"{'Max' if side == 1 else 'Min'} may never get what the state is said to be worth",
            )


def _check_horizon(
    bellman: Bellman, read: Reader, certificate: Certificate, claimed: Bounds, first: list[int]
) -> Bounds:
    """Redo the backward induction, and return the bounds after the first step."""
    schedule, steps = certificate.schedule, bellman.steps
    if not isinstance(schedule, tuple) or len(schedule) != steps:
        raise CertificateError(f"its .schedule must have a strategy for each of {steps} steps")
    following = low, high = bellman.final(), bellman.final()
    for step in reversed(range(steps)):
        following, play = (low, high), read.play(f"schedule[{step}]", schedule[step])
        if step == 0 and play != first:
            state = next(s for s in range(len(play)) if play[s] != first[s])
            bellman.fail(state, f"{bellman.name(first[state])} is not the one in .schedule[0]")
        low = bellman.step_back(1, low, play, certificate.exact)
        high = bellman.step_back(-1, high, play, certificate.exact)
        if certificate.exact:
            for state, action in enumerate(play):
                if difference(low[state], high[state]):
                    bellman.fail(state, f"{bellman.name(action)} is not optimal at step {step}")
            low = high = low if step % _STEPS_UNREDUCED else list(map(reduced, low))
    for side, bounds, secured in ((1, claimed[0], low), (-1, claimed[1], high)):
        for state, (bound, worth) in enumerate(zip(bounds, secured, strict=True)):
            if side * difference(worth, bound) < 0:
                bellman.refute(side, state, bound, "the schedule secures", worth)
    return following


def _check_proven(
    bellman: Bellman,
    read: Reader,
    certificate: Certificate,
    bounds: Bounds,
    following: Bounds,
    play: list[int],
) -> None:
    """Check the exact values and optimal actions that an enclosure claims."""
    low, high = bounds
    for state, value in read.some("value", certificate.value, read.number).items():
        if not low[state] == value == high[state]:
            bellman.fail(state, "its bounds do not prove its exact value")
    for state, action in read.some("strategy", certificate.strategy, read.action).items():
        if action != play[state] or not bellman.proves(state, action, bounds, following):
            bellman.fail(state, f"the bounds do not prove {bellman.name(action)} optimal")


def _check_duality(
    bellman: Bellman, read: Reader, certificate: Certificate, values: list[Ratio], play: list[int]
) -> None:
    """Check that the occupancy is feasible for the dual LPs, with the values' objective."""
    visits = read.some("occupancy", certificate.occupancy, read.finite)
    playing = {s for s, payoff in enumerate(bellman.payoff) if payoff is None and values[s][1]}
    for state, (top, _) in visits.items():
        if state not in playing or top < 0:
            bellman.fail(state, "it cannot have this occupancy")
    idle = playing - visits.keys()
    for state in sorted(idle):
        stays = idle.issuperset(bellman.successors(play[state]))
        if bellman.discount != ONE or bellman.rewards[play[state]][0] or not stays:
            bellman.fail(state, "it is missing from .occupancy")

    inflow = {state: [(1, ONE)] for state in visits}
    for state, (top, bottom) in visits.items():
        action = play[state]
        share = top * bellman.discount[0], bottom * bellman.discount[1] * bellman.totals[action]
        for k in range(bellman.indptr[action], bellman.indptr[action + 1]):
            inflow.get(bellman.indices[k], []).append((bellman.weights[k], share))
    for state, terms in inflow.items():
        if difference(weighted_sum(terms), visits[state]):
            bellman.fail(state, "its occupancy is not 1 plus what flows into it")

    # States without an occupancy are constants of the LP, and count as part of the reward.
    constants = [ZERO if state in visits else value for state, value in enumerate(values)]
    rewards = ((x, bellman.q(1, play[state], constants)) for state, x in visits.items())
    dual = weighted_sum((r[0], (x[0], x[1] * r[1])) for x, r in rewards)
    primal = weighted_sum((1, values[state]) for state in visits)
    try:
        objective = read.finite(0, certificate.lp_objective)
    except ValueError as error:
        raise CertificateError(f"its .lp_objective {error}") from None
    if difference(primal, objective) or difference(dual, objective):
        raise CertificateError("its .lp_objective is not that of the primal and dual solutions")
