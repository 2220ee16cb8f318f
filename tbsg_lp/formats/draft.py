"""What a reader finds in a file: a game that may still lack its objective."""

from collections.abc import Hashable
from typing import NamedTuple

from tbsg_lp.core.arena import Arena
from tbsg_lp.core.game import Game, LabelSets
from tbsg_lp.core.objectives import Objective
from tbsg_lp.core.text import listing
from tbsg_lp.errors import FormatError


class Draft(NamedTuple):
    """The parts of a game."""

    arena: Arena
    objective: Objective | None
    initial: Hashable | None
    labels: LabelSets

    def game(self, objective: Objective | None = None, initial: Hashable | None = None) -> Game:
        """Return the game. The arguments replace what the file says."""
        objective = self.objective if objective is None else objective
        if objective is None:
            labels = f"; its labels are {listing(self.labels)}" if self.labels else ""
            raise FormatError(
                "the file holds no objective; give discount= or objective= "
                f"(in the command: --discount, --reach, --avoid, --total or --horizon){labels}"
            )
        return Game(
            self.arena, objective, self.initial if initial is None else initial, self.labels
        )
