"""Reports on long work, as a bar on standard error or to a user's function."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Self


class Progress(NamedTuple):
    """How far a task has come. `total` is None where the end is not known."""

    task: str
    done: int
    total: int | None
    note: str


ProgressOption = bool | Callable[[Progress], object]

_QUIET_SECONDS = 1.0


class Reporter:
    """A context that passes progress on as a `progress=` argument asks."""

    def __init__(
        self, option: ProgressOption, task: str, unit: str, total: int | None = None
    ) -> None:
        self._listener = option if callable(option) else None
        self._task, self._total = task, total
        self._bar: Any = None
        if option is True:
            from tqdm import tqdm

            self._bar = tqdm(
                desc=task,
                total=total,
                unit=f" {unit}",
                delay=_QUIET_SECONDS,
                leave=False,
                miniters=0,
                smoothing=0,
            )
            self._ended = threading.Event()
            self._clock = threading.Thread(target=self._tick, daemon=True)
            self._clock.start()

    def _tick(self) -> None:
        """Keep the bar's clock running through a long round."""
        while not self._ended.wait(_QUIET_SECONDS):
            self._bar.update(0)

    def update(self, done: int, note: str = "") -> None:
        """Report that `done` units are finished in all."""
        if self._listener is not None:
            self._listener(Progress(self._task, done, self._total, note))
        elif self._bar is not None:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(done - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._ended.set()
            self._clock.join()
            self._bar.close()
