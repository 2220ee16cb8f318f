"""Write every model and its certificate again: python models/build.py"""

import warnings
from fractions import Fraction
from pathlib import Path

import tbsg_lp as tb


def market_entry():
    """A newcomer (Max) enters the market of an incumbent (Min). Rewards are its yearly profit."""
    players = {
        "outside": "max",
        "small rival": "min",
        "squeezed": "max",
        "big rival": "min",
        "price war": "max",
        "leader": "max",
        "gone": "terminal",
    }
    rows = [
        ("outside", "open a shop", "small rival", 1, -2),
        ("outside", "build a plant", "big rival", 1, -10),
        ("small rival", "tolerate", "small rival", 1, 1),
        ("small rival", "undercut", "squeezed", 1, -1),
        ("squeezed", "close", "gone", 1, 1),
        ("squeezed", "hang on", "small rival", 1, -1),
        ("big rival", "share", "big rival", 1, 2),
        ("big rival", "undercut", "price war", 1, -1),
        ("price war", "sell up", "gone", 1, 4),
        ("price war", "hold on", "price war", 0.5, -2),
        ("price war", "hold on", "leader", 0.5, -2),
        ("leader", "collect", "leader", 0.9, 5),
        ("leader", "collect", "big rival", 0.1, 5),
    ]
    return tb.Game.from_transitions(rows, players, discount=0.9, initial="outside")


def network_defence():
    """A defender (Max) answers alerts while an intruder (Min) works towards a database.

    Rewards are a day's income, less the cost of responses and of stolen data.
    """
    moves = {
        ("secure", "min"): {
            "phish": (1, {"on desktop": 0.3, "desktop alert": 0.2, "secure": 0.5}),
            "attack server": (1, {"on server": 0.05, "server alert": 0.15, "secure": 0.8}),
        },
        ("on desktop", "min"): {
            "creep": (1, {"on server": 0.2, "desktop alert": 0.1, "on desktop": 0.7}),
            "rush": (1, {"on server": 0.4, "desktop alert": 0.6}),
        },
        ("on server", "min"): {
            "steal logs": (-1, {"server alert": 0.25, "on server": 0.75}),
            "raid database": (0, {"breach": 0.3, "server alert": 0.7}),
        },
        ("desktop alert", "max"): {
            "ignore": (1, {"on desktop": 1}),
            "scan": (0, {"secure": 0.6, "on desktop": 0.4}),
            "reinstall": (-3, {"secure": 1}),
        },
        ("server alert", "max"): {
            "change keys": (-1, {"on desktop": 0.6, "on server": 0.4}),
            "rebuild": (-5, {"secure": 1}),
        },
        ("breach", "max"): {
            "patch": (-15, {"on desktop": 1}),
            "rebuild": (-20, {"secure": 1}),
        },
    }
    rows = [
        (state, action, successor, probability, reward)
        for (state, _), actions in moves.items()
        for action, (reward, successors) in actions.items()
        for successor, probability in successors.items()
    ]
    return tb.Game.from_transitions(rows, dict(moves.keys()), discount=0.95, initial="secure")


def inventory():
    """A shop (Max) with room for 4 units orders from a hostile supplier (Min).

    A unit costs 2, sells for 6 and costs 1/2 to keep; a delivery costs 2. The supplier may hold
    back an order, but then pays a penalty of 1 a unit. Demand is 0, 1 or 2 units.
    """
    room, demand = 4, {0: 0.25, 1: 0.5, 2: 0.25}
    players = {f"stock {stock}": "max" for stock in range(room + 1)}
    rows = []
    for stock in range(room + 1):
        for order in range(room - stock + 1):
            waiting = f"stock {stock}, ordered {order}"
            players[waiting] = "min"
            rows.append((f"stock {stock}", f"order {order}", waiting, 1, 0))
            replies = {"deliver": (order, -2 * order - 2), "hold back": (0, order)}
            for reply, (units, cash) in (replies if order else {"idle": (0, 0)}).items():
                for wanted, chance in demand.items():
                    left = max(stock + units - wanted, 0)
                    profit = cash + 6 * (stock + units - left) - Fraction(left, 2)
                    rows.append((waiting, reply, f"stock {left}", chance, profit))
    return tb.Game.from_transitions(rows, players, discount=0.95, initial="stock 0")


def pursuit_evasion():
    """A guard (Max) hunts a thief (Min) through five rooms. The value is the chance of a catch.

    A door stops the guard one time in ten and the thief three times in ten. In the yard and in
    the cellar the thief may try to flee, which works one time in three.
    """
    doors = {
        "lobby": ["gallery", "yard"],
        "gallery": ["lobby", "vault"],
        "vault": ["gallery", "cellar", "yard"],
        "cellar": ["vault"],
        "yard": ["lobby", "vault"],
    }

    def player(state):
        return "terminal" if isinstance(state, str) else "max" if state[0] == "guard" else "min"

    def actions(state):
        mover, guard, thief = state
        exits = ["flee"] if mover == "thief" and thief in ("yard", "cellar") else []
        return ["wait", *doors[guard if mover == "guard" else thief], *exits]

    def outcomes(state, action):
        mover, guard, thief = state
        other = "thief" if mover == "guard" else "guard"
        stuck = (other, guard, thief)
        if action == "wait":
            return {stuck: 1}
        if action == "flee":
            return {"escaped": "1/3", stuck: "2/3"}
        if mover == "guard":
            return {"caught" if action == thief else (other, action, thief): 0.9, stuck: 0.1}
        return {"caught" if action == guard else (other, guard, action): 0.7, stuck: 0.3}

    start = ("guard", "lobby", "vault")
    return tb.from_rules(start, player, actions, outcomes, objective=tb.Reachability(["caught"]))


def forest():
    """When to cut a stand of trees that may burn down first. An MDP; states are ages."""
    return tb.generators.forest()


def pig():
    """Pig to 10 with a two-sided die. The value is the chance that Max, who starts, wins.

    A state is the player to move, their score, the other's score and the turn total.
    """
    return tb.generators.pig(10, sides=2)


def wage_talks():
    """A union (Max) bargains with an employer (Min). Rewards are what the workers gain."""
    players = {
        "opening": "max",
        "modest claim": "min",
        "bold claim": "min",
        "deadlock": "max",
        "strike": "min",
        "settled": "terminal",
    }
    rows = [
        ("opening", "ask for 4", "modest claim", 1, 0),
        ("opening", "ask for 9", "bold claim", 1, 0),
        ("modest claim", "accept", "settled", 1, 4),
        ("modest claim", "refuse", "deadlock", 1, 0),
        ("bold claim", "accept", "settled", 1, 9),
        ("bold claim", "refuse", "deadlock", 1, 0),
        ("deadlock", "give in", "settled", 1, 2),
        ("deadlock", "mediate", "settled", 0.4, 5),
        ("deadlock", "mediate", "opening", 0.6, -1),
        ("deadlock", "walk out", "strike", 1, -1),
        ("strike", "concede", "settled", 1, 7),
        ("strike", "sit it out", "settled", 0.3, 12),
        ("strike", "sit it out", "deadlock", 0.7, -1),
    ]
    return tb.Game.from_transitions(rows, players, discount=0.95)


MODELS = {
    "market_entry.json": market_entry,
    "network_defence.json": network_defence,
    "inventory.json": inventory,
    "pursuit_evasion.json": pursuit_evasion,
    "forest.json": forest,
    "pig.json": pig,
    "wage_talks.csv": wage_talks,
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* does not hold the objective")  # README.md states it.
    for name, make in MODELS.items():
        path, game = Path(__file__).with_name(name), make()
        description = " ".join(make.__doc__.split()) if path.suffix == ".json" else None
        tb.write(game, path, description=description)
        tb.write(tb.certify(game), path.with_suffix(".certificate.json"))
        print(f"{name}: {game}")
