"""What a reader finds in a file: a game that may still lack its objective and other choices."""

from collections.abc import Hashable
from typing import NamedTuple

from tbsg_lp.core.arena import Arena
from tbsg_lp.core.game import Game, LabelSets
from tbsg_lp.core.objectives import Objective, Reachability, Safety
from tbsg_lp.core.text import listing
from tbsg_lp.errors import FormatError


class Draft(NamedTuple):
    """The parts of a game."""

    arena: Arena
    objective: Objective | None
    initial: Hashable | None
    labels: LabelSets
    open_players: tuple[Hashable, ...] = ()
    """The file's players, if the user has yet to say which of them maximise."""
    open_rewards: tuple[str, ...] = ()
    """The file's rewards, if the user has yet to pick one."""
    description: str | None = None

    def game(self, objective: Objective | None = None, initial: Hashable | None = None) -> Game:
        """Return the game, or list every choice still open. Arguments replace the file's word."""
        objective = self.objective if objective is None else objective
        questions = []
        if self.open_players:
            questions.append(
                f"say which of the players {listing(self.open_players, 30)} maximise, "
                "with max_players= (--max-player)"
            )
        if self.open_rewards and not isinstance(objective, Reachability | Safety):
            questions.append(
                f"pick one of the rewards {listing(self.open_rewards, 30)} with reward= (--reward)"
            )
        if objective is None:
            labels = f"; the labels are {listing(self.labels, 30)}" if self.labels else ""
            questions.append(
                "it holds no objective, so give discount= or objective= "
                f"(--discount, --reach, --avoid, --total or --horizon){labels}"
            )
        if questions or objective is None:
            raise FormatError(";\n  and ".join(questions))
        return Game(
            self.arena, objective, self.initial if initial is None else initial, self.labels
        )
