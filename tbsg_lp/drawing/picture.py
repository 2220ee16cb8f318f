"""A drawing as DOT text, and its rendering by Graphviz."""

import shutil
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tbsg_lp.errors import FormatError, MissingExtraError
from tbsg_lp.formats.files import FilePath, atomic_write

LAYOUT_SECONDS = 60
_OPTIONS = {".svg": ["-Tsvg"], ".png": ["-Tpng", "-Gdpi=144"], ".pdf": ["-Tpdf"]}
_SOURCES = (".dot", ".gv")


@dataclass(frozen=True, repr=False)
class Picture:
    """What `draw` returns. It shows itself in a notebook.

    `dot` is the source for Graphviz. All other formats need Graphviz's `dot` program.

    >>> import tbsg_lp as tb
    >>> tb.draw(tb.generators.forest())
    <Picture of 3 states; ...>
    """

    dot: str
    states: int
    """How many states it shows."""

    @cached_property
    def svg(self) -> str:
        """The picture as SVG."""
        return self._render(".svg").decode()

    def save(self, path: FilePath) -> None:
        """Write a .svg, .png, .pdf, .dot or .gv file, atomically."""
        suffix = Path(path).suffix.lower()
        if suffix not in (*_OPTIONS, *_SOURCES):
            endings = ", ".join((*_OPTIONS, *_SOURCES))
            raise FormatError(f"cannot write {path}: a picture's name ends in one of {endings}")
        data = self.dot.encode() if suffix in _SOURCES else self._render(suffix)
        with atomic_write(path) as file:
            file.write(data)

    def _render(self, suffix: str) -> bytes:
        program = shutil.which("dot")
        if program is None:
            raise MissingExtraError(
                "this needs Graphviz's dot program, which is not on the PATH; install the graphviz "
                "package of your system, or save the picture as .dot"
            )
        try:
            return subprocess.run(
                [program, *_OPTIONS[suffix]],
                input=self.dot.encode(),
                capture_output=True,
                check=True,
                timeout=LAYOUT_SECONDS,
            ).stdout
        except subprocess.TimeoutExpired:
            problem = f"it took over {LAYOUT_SECONDS} s"
        except subprocess.CalledProcessError as error:
            problem = error.stderr.decode(errors="replace").strip() or str(error)
        raise FormatError(
            f"Graphviz could not lay out the picture ({problem}); "
            "draw fewer states, or save it as .dot"
        )

    def _repr_svg_(self) -> str | None:
        return self.svg if shutil.which("dot") else None

    def __repr__(self) -> str:
        if shutil.which("dot"):
            return f'<Picture of {self.states:,} states; write it with .save("game.svg")>'
        return f"<Picture of {self.states:,} states; install Graphviz to see it>"
