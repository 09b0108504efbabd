"""The command line. Nothing slow is imported until the arguments are parsed."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from .arguments import make_parser
from .interrupts import stop_at_once

# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED, PIPE_CLOSED = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status.

    >>> main(["fit", "absent.csv", "--target", "y"])
    1
    """
    try:
        options = make_parser().parse_args(argv)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has every letter
        with stop_at_once(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", str(message))
            from . import commands

            getattr(commands, options.command)(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return PIPE_CLOSED
    except (ValueError, OSError, MemoryError, ArithmeticError) as error:
        _say("error", _cause(error))
        return 1
    return 0


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or ("out of memory" if isinstance(error, MemoryError) else repr(error))


def _say(kind: str, message: str) -> None:
    from .._results.summary import printable

    print(f"jhofd: {kind}: {printable(' '.join(message.splitlines()))}", file=sys.stderr)
