"""From networkx graphs to transitions, and back."""

from collections.abc import Hashable
from fractions import Fraction
from typing import Any

from tbsg_lp.core.arena import Arena
from tbsg_lp.core.rows import Rows, arena_from_rows
from tbsg_lp.errors import ModelError

_ORDER = "tbsg_row"  # networkx groups edges by target, which would reorder a state's actions.


def arena_from_graph(graph: Any, player: str, action: str, probability: str, reward: str) -> Arena:
    """Read a directed graph whose attributes have these names."""
    import networkx as nx

    if not isinstance(graph, nx.Graph) or not graph.is_directed():
        raise ModelError("a game's graph must be a networkx DiGraph or MultiDiGraph")
    sources: list[Hashable] = []
    targets: list[Hashable] = []
    edges: list[dict[str, Any]] = []
    parallel = graph.is_multigraph()
    for source, neighbours in graph.adjacency():
        if parallel:
            for target, keyed in neighbours.items():
                for edge in keyed.values():
                    targets.append(target)
                    edges.append(edge)
        else:
            targets += neighbours
            edges += neighbours.values()
        sources += [source] * (len(edges) - len(sources))
    if edges and _ORDER in edges[0]:
        order = sorted(range(len(edges)), key=lambda k: edges[k].get(_ORDER, len(edges)))
        sources, targets = [sources[k] for k in order], [targets[k] for k in order]
        edges = [edges[k] for k in order]
    rows = Rows(
        sources,
        [edge.get(action, target) for edge, target in zip(edges, targets, strict=True)],
        targets,
        [edge.get(probability, 1) for edge in edges],
        [edge.get(reward, 0) for edge in edges],
    )
    return arena_from_rows(rows, dict(graph.nodes(data=player)))


def graph_of(players: dict[Hashable, str], rows: Any, **attributes: object) -> Any:
    """Return a MultiDiGraph with one edge for each transition."""
    import networkx as nx

    graph = nx.MultiDiGraph(**attributes)
    graph.add_nodes_from((state, {"player": player}) for state, player in players.items())
    for row, (state, action, successor, probability, reward) in enumerate(rows):
        numbers = {"probability": _plain(probability), "reward": _plain(reward), _ORDER: row}
        graph.add_edge(state, successor, action=action, **numbers)
    return graph


def _plain(number: Fraction) -> int | Fraction:
    return number.numerator if number.denominator == 1 else number
