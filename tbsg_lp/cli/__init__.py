"""The `tbsg-lp` command. It parses and prints; the library does the work."""

import atexit
import gc
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from enum import IntEnum

from tbsg_lp.cli.parser import build_parser
from tbsg_lp.errors import CertificateError, MissingExtraError, SolverError, TBSGError


class Exit(IntEnum):
    """The command's exit codes."""

    SUCCESS = 0
    CHECK_FAILED = 1
    BAD_INPUT = 2
    UNFINISHED = 3
    MISSING_EXTRA = 4
    FAULT = 70
    INTERRUPTED = 130
    PIPE_CLOSED = 141


_CODES = {
    CertificateError: Exit.CHECK_FAILED,
    SolverError: Exit.UNFINISHED,
    MissingExtraError: Exit.MISSING_EXTRA,
    TBSGError: Exit.BAD_INPUT,
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command on these arguments, by default the process's, and return its exit code.

    >>> main(["info", "no such file.json"])
    2
    """
    if arguments is None:
        # The process is ours. Collecting while libraries load, and at exit, takes a fifth of a run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        code = _run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = _complain("interrupted", Exit.INTERRUPTED)
    except OSError as error:
        # Python flushes again as it exits, which must not fail a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        closed = isinstance(error, BrokenPipeError)
        code = Exit.PIPE_CLOSED if closed else _complain(str(error), Exit.UNFINISHED)
    return int(code)


def _run(arguments: Sequence[str] | None) -> Exit:
    try:
        options = build_parser().parse_args(arguments)
    except SystemExit as stop:
        return Exit.BAD_INPUT if stop.code else Exit.SUCCESS
    from tbsg_lp.cli import commands, report  # Only now, so that --help does not wait for numpy.

    try:
        with warnings.catch_warnings():
            warnings.showwarning = _note
            outcome = getattr(commands, options.command)(options)
    except (TBSGError, MemoryError) as error:
        code = next((c for kind, c in _CODES.items() if isinstance(error, kind)), Exit.UNFINISHED)
        outcome = report.of_error(error)
        _complain(outcome.data["message"], code)
    except OSError:
        raise
    except Exception:
        traceback.print_exc()
        return _complain("this is a fault in tbsg-lp; please report it", Exit.FAULT)
    else:
        code = Exit.SUCCESS if outcome.passed else Exit.CHECK_FAILED
    outcome.show(options)
    return code


def _note(message: Warning | str, *_: object, **__: object) -> None:
    print(f"tbsg-lp: note: {message}", file=sys.stderr)


def _complain(message: str, code: Exit) -> Exit:
    print(f"tbsg-lp: {message}", file=sys.stderr)
    return code
