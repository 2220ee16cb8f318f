"""Games as GraphML, by networkx."""

import io
from collections.abc import Hashable
from functools import cache
from pathlib import Path
from typing import Any

from tbsg_lp.core.game import Game
from tbsg_lp.core.objectives import Discounted
from tbsg_lp.core.rows import arena_from_rows, transpose
from tbsg_lp.errors import FormatError
from tbsg_lp.formats import documents, json_games, numerals
from tbsg_lp.formats.draft import Draft
from tbsg_lp.formats.files import FilePath, atomic_write, compressing, read_bytes

_SETTING = "tbsg_lp"
"""The graph's attribute that holds the objective, the initial state and the labels, as JSON."""


def read_graphml(path: FilePath) -> Draft:
    """Read a graph with the attributes of `Game.from_networkx`."""
    graph = _graph(read_bytes(path))
    about = graph.graph
    name = cache(_from_json) if about.get("names") == "json" else lambda text: text
    edges = list(graph.edges(keys=True, data=True))
    if _SETTING in about and all(type(key) is int for _, _, key, _ in edges):
        edges.sort(key=lambda edge: edge[2])  # networkx groups them by target.
    defaults = {"probability": 1, "reward": 0} | about.get("edge_default", {})
    number = cache(_number)
    rows = []
    for source, target, _, data in edges:
        edge = defaults | data
        numbers = [edge["probability"], edge["reward"]]
        rows.append((
            name(source), name(edge.get("action", target)), name(target),
            *[number(given) if isinstance(given, str) else given for given in numbers],
        ))  # fmt: skip
    nodes = graph.nodes(data="player", default=about.get("node_default", {}).get("player"))
    arena = arena_from_rows(transpose(rows), {name(node): player for node, player in nodes})
    if _SETTING in about:
        setting = documents.parse(str(about[_SETTING]))
        documents.fields(setting, f"the attribute {_SETTING}", (), json_games.OPTIONAL)
        return json_games.read_setting(setting, arena)
    objective = Discounted(about["discount"]) if "discount" in about else None
    return Draft(arena, objective, str(about["initial"]) if "initial" in about else None, {})


def _graph(data: bytes) -> Any:
    import networkx as nx

    if b"<!ENTITY" in data.replace(b"\0", b""):
        raise FormatError("XML entities can expand without bound, so they are not read")
    try:
        graph = nx.read_graphml(io.BytesIO(data), force_multigraph=True)
    except RecursionError:
        raise FormatError("its groups of nodes nest too deep") from None
    # networkx passes on whatever its parser and its conversions raise.
    except (SyntaxError, nx.NetworkXError, ValueError, LookupError, TypeError) as error:
        raise FormatError(f"this is not valid GraphML, or is cut off ({error})") from None
    if not graph.is_directed():
        raise FormatError('the graph is undirected; set edgedefault="directed"')
    return graph


def _from_json(text: object) -> Hashable:
    return documents.read_name(documents.parse(str(text)))


def _number(text: str) -> object:
    try:
        return numerals.decimal(text)
    except ValueError:
        return json_games.long_number(text)


def write_graphml(game: Game, path: FilePath) -> None:
    """Write a graph that holds all of the game."""
    import networkx as nx

    names = [*game.states, *set(game.arena.action_names or [0])]
    plain = all(isinstance(name, str) and name and name.isprintable() for name in names)
    name = str.__str__ if plain else lambda value: documents.escaped(documents.name_text(value))
    members = json_games.setting_members(game, list(map(documents.name_text, game.states)))
    setting = documents.escaped(
        " ".join(map(str.strip, "".join(documents.nested(members)).split("\n")))
    )
    graph = nx.MultiDiGraph(names="text" if plain else "json", **{_SETTING: setting})
    states = list(map(name, game.states))
    for state, player in zip(states, game.players.values(), strict=True):
        graph.add_node(state, player=player)
    rows = json_games.text_rows(game.arena, states, name, numerals.spell)
    for key, (state, action, successor, probability, reward) in enumerate(rows):
        graph.add_edge(state, successor, key, action=action, probability=probability, reward=reward)
    with atomic_write(path) as file, compressing(file, Path(path).suffix.lower()) as packed:
        nx.write_graphml_xml(graph, packed)
