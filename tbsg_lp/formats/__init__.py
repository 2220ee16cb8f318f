"""Read and write games and their results."""

from typing import Any

from tbsg_lp.core.objectives import chosen_objective
from tbsg_lp.formats import documents, files, json_games


def read(path: Any, discount: Any = None, *, objective: Any = None) -> Any:
    """Read a game."""
    given = discount is not None or objective is not None
    with files.reading(path):
        text = files.read_bytes(path).decode("utf-8-sig")
        _, body = documents.opened(documents.parse(text), ["game"])
        draft = json_games.read_game(body)
        return draft.game(chosen_objective(discount, objective) if given else None)


def write(thing: Any, path: Any, *, description: str | None = None) -> None:
    """Write a game."""
    files.write_lines(path, documents.lines("game", json_games.game_members(thing), description))
