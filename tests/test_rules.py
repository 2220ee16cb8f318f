import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import brute_force, small_game

import tbsg_lp as tb

OTHER = {"max": "min", "min": "max"}


def one_step(outcomes, actions=("go",), player="max", **options):
    return tb.from_rules(
        "s",
        lambda state: player if state == "s" else "terminal",
        lambda state: actions,
        lambda state, action: outcomes,
        discount=0.5,
        **options,
    )


def test_three_stones_lose_for_the_first_player():
    game = tb.from_rules(
        (3, "max"),
        lambda state: state[1] if state[0] else "terminal",
        lambda state: range(1, min(state[0], 2) + 1),
        lambda state, take: [((state[0] - take, OTHER[state[1]]), 1)],
        objective=tb.Reachability("won"),
        labels={"won": lambda state: state == (0, "min")},
    )
    value = tb.solve(game).value
    assert (value[game.initial], value[1, "max"], value[1, "min"]) == (0, 1, 0)


def test_cyclic_rules_end():
    game = tb.from_rules(
        "max",
        lambda state: state if state in OTHER else "terminal",
        lambda state: ["flip"],
        lambda state, _: {f"{state} wins": 0.5, OTHER[state]: 0.5},
        objective=tb.Reachability(["max wins"]),
    )
    assert brute_force(game)["max"] == tb.certify(game).value["max"] == Fraction(2, 3)


@given(st.integers(0, 10**6))
def test_rules_give_the_reachable_part_of_a_table(seed):
    table, asked = small_game(seed), []

    def outcomes(state, action):
        asked.append((state, action))
        return (row[2:] for row in table.rows() if row[:2] == (state, action))

    game = tb.from_rules(0, table.player, table.actions, outcomes, objective=table.objective)
    reached = {0}
    for _ in table.states:
        reached |= {row[2] for row in table.rows() if row[0] in reached}
    assert game.players == {state: table.player(state) for state in reached}
    assert set(game.rows()) == {row for row in table.rows() if row[0] in reached}
    assert len(asked) == len(set(asked))


def test_depth_needs_no_recursion_and_is_reported():
    reports = []
    game = tb.from_rules(
        0,
        lambda n: "max" if n < 20_000 else "terminal",
        lambda n: ["on"],
        lambda n, _: [(n + 1, 1, 1)],
        objective=tb.TotalReward(),
        max_states=20_001,
        progress=reports.append,
    )
    assert tb.solve(game).value[0] == pytest.approx(20_000)
    assert 1 < len(reports) < 100 and reports[-1].done == 20_001


def test_endless_rules_stop_at_the_limit():
    with pytest.raises(tb.ModelError, match=r"more than 500 states.*max_states"):
        tb.from_rules(
            0, lambda n: "max", lambda n: [1], lambda n, _: {n + 1: 1}, 0.9, max_states=500
        )


@pytest.mark.parametrize("zero", [0, 0.0, Fraction(0), "0/4"])
def test_impossible_outcomes_are_not_explored(zero):
    game = one_step([("end", 1, 2), ("off the board", zero, 9)])
    assert game.states == ("s", "end")
    assert list(game.rows()) == [("s", "go", "end", 1, 2)]


def test_numbers_keep_their_exact_meaning():
    binary = Fraction(0.1)
    game = one_step([("a", 0.1), ["b", binary, 0], ("c", Fraction(9, 10) - binary, 0)])
    assert [row[3] for row in game.rows()][:2] == [Fraction(1, 10), binary]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outcomes": []}, "state 's', action 'go': it has no outcome"),
        ({"outcomes": None}, "action 'go': the outcomes are None"),
        ({"outcomes": "end"}, "action 'go': the outcomes are 'end'"),
        ({"outcomes": ("ab", 1)}, "action 'go': 'ab' is not an outcome"),
        ({"outcomes": [("a", 1, 0, 0)]}, "is not an outcome"),
        ({"outcomes": [("a", 0.5)]}, "action 'go': the probabilities add up to 0.5"),
        ({"outcomes": [("a", 1.5), ("b", -0.5)]}, "action 'go': the probability -0.5 is negative"),
        ({"outcomes": [("a", "half")]}, "action 'go': the probability is 'half'"),
        ({"outcomes": [("a", 1, float("nan"))]}, "action 'go': the reward is nan"),
        ({"outcomes": [([1], 1)]}, r"action 'go': the next state \[1\] cannot be a name"),
        ({"outcomes": itertools.repeat(("a", 0))}, "1 to 1,000,000"),
        ({"actions": []}, "state 's' has no action"),
        ({"actions": "go"}, "state 's' has the actions 'go'"),
        ({"actions": itertools.count()}, "1 to 1,000,000"),
        ({"actions": ["go", "go"]}, "two actions of one name"),
        ({"actions": [["go"]]}, "cannot be a name"),
        ({"player": 0}, "state 's' has the player 0"),
        ({"player": "chance"}, "belongs to chance"),
        ({"labels": {"won": ["end"]}}, "must be functions"),
    ],
)
def test_faulty_rules_are_refused_clearly(arguments, message):
    with pytest.raises(tb.ModelError, match=message):
        one_step(**{"outcomes": [("end", 1)], **arguments})


def test_an_error_in_the_rules_names_its_state():
    with pytest.raises(ZeroDivisionError) as caught:
        tb.from_rules(2, lambda n: "max", lambda n: [1], lambda n, _: [(n - 1, n / n)], 0.9)
    assert caught.value.__notes__ == ["while following the rules in state 0"]


@pytest.mark.parametrize(
    ("share", "most", "message"),
    [(np.ones(2), 5, "state 0, action 0: the probability"), (1, None, "max_states is None")],
)
def test_arguments_of_the_wrong_type_are_explained(share, most, message):
    with pytest.raises(tb.ModelError, match=message):
        tb.from_rules(
            0, lambda _: "max", lambda _: [0], lambda *_: [(0, share)], 0.9, max_states=most
        )
