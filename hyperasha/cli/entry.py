"""The entry point: run a subcommand, and turn what goes wrong into a message and an exit code."""

import io
import os
import sys
from collections.abc import Sequence

from hyperasha.cli.console import NoWinner, note, show_json
from hyperasha.cli.parser import parse
from hyperasha.storage.journal import FolderInUse
from hyperasha.tuning.failure_limit import SearchFailed

# An error gets the code of the first class that it is an instance of.
_EXIT_CODES: dict[type[Exception], int] = {
    FolderInUse: 3,
    SearchFailed: 1,
    NoWinner: 1,
    FileNotFoundError: 2,
    IsADirectoryError: 2,
    NotADirectoryError: 2,
    ValueError: 2,
    TypeError: 2,
    OSError: 1,
    ImportError: 1,
    RuntimeError: 1,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = parse(argv)
    try:
        args.action(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # `| head`; without the redirection, Python complains as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except tuple(_EXIT_CODES) as error:
        if args.traceback:
            raise
        code = next(code for kind, code in _EXIT_CODES.items() if isinstance(error, kind))
        note(f"error: {error}")
        if args.json:
            show_json({"error": str(error), "exit_code": code})
        return code
    return 0
