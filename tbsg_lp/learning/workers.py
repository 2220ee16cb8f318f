"""Run independent jobs here or on an executor, with results that do not depend on which."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future
from functools import partial
from typing import TypeVar

import numpy as np

from tbsg_lp.core.arguments import Seed, whole
from tbsg_lp.errors import ModelError
from tbsg_lp.learning.arguments import entropy, stream
from tbsg_lp.progress import ProgressOption, Reporter

Result = TypeVar("Result")

_IN_FLIGHT = 1024


def run_jobs(
    jobs: Iterable[Callable[[], Result]],
    executor: Executor | None,
    receive: Callable[[Result], object],
    salvage: Callable[[Result], object] | None = None,
) -> None:
    """Pass each result to `receive`, in order. After a failure, `salvage` gets those done."""
    if executor is None:
        for job in jobs:
            receive(job())
        return
    if not hasattr(executor, "submit"):
        raise ModelError(f"executor is {executor!r}; give a concurrent.futures.Executor")
    pending: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            pending.append(executor.submit(job))
            if len(pending) >= _IN_FLIGHT:
                receive(pending.popleft().result())
        while pending:
            receive(pending.popleft().result())
    finally:
        for future in [future for future in pending if future.done() or not future.cancel()]:
            if salvage and future.done() and not future.cancelled() and not future.exception():
                salvage(future.result())


def repeat(
    experiment: Callable[[np.random.Generator], Result],
    runs: int,
    *,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: ProgressOption = False,
) -> list[Result]:
    """Return `experiment(generator)` for `runs` independent generators.

    A seed gives the same list with any executor and any number of workers.

    >>> first, second = repeat(lambda rng: rng.random(), 2, rng=0)
    >>> first != second and repeat(lambda rng: rng.random(), 1, rng=0) == [first]
    True
    """
    runs, seed = whole(runs, "runs"), entropy(rng)
    results: list[Result] = []
    with Reporter(progress, "repeating", "runs", runs) as reporter:

        def receive(result: Result) -> None:
            results.append(result)
            reporter.update(len(results))

        jobs = (partial(_run, experiment, seed, run) for run in range(runs))
        run_jobs(jobs, executor, receive)
    return results


def _run(experiment: Callable[[np.random.Generator], Result], seed: int, run: int) -> Result:
    return experiment(stream(seed, run))
