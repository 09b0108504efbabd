"""The commands' arguments and their help."""

from argparse import ArgumentParser
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

TABLE = "a table: CSV, TSV, whitespace-separated text, Parquet or xlsx"
SHEET = "the worksheet of FILE, if several hold a table"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"jhofd: error: {message} (see {self.prog} --help)\n")


def make_parser() -> ArgumentParser:
    """The parser. `command` names a function in `commands`."""
    parser = _Parser(
        prog="jhofd",
        description="Find which inputs and interactions drive an output, "
        "when the inputs depend on each other.",
    )
    parser.add_argument("--version", action="version", version=f"jhofd {version('jhofd')}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str, usage: str | None = None) -> ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, usage=usage)

    command("demo", "Analyse a built-in model of a river flood.")
    _add_fit(
        command(
            "fit",
            "Compute the sensitivity indices of a table.",
            "jhofd fit FILE [YFILE] --target COLUMNS [options]",
        )
    )
    _add_predict(command("predict", "Apply a saved model to new rows."))
    return parser


def _add_fit(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help=TABLE)
    parser.add_argument(
        "y_file",
        metavar="YFILE",
        type=Path,
        nargs="?",
        help="the outputs, if they have a file of their own, as with SALib",
    )

    add = parser.add_argument_group(
        "columns",
        "Give names, positions from 1 (-1 is the last) or ranges such as 2-5. "
        "For several, join them with commas or repeat the option.",
    ).add_argument
    for option, purpose in {
        "--target": "the outputs to explain (with YFILE, all of its columns by default)",
        "--inputs": "the inputs (default: the rest, bar row numbers, identifiers, text and dates)",
        "--ignore": "columns to leave out",
        "--categorical": "inputs whose values are labels, even if they are numbers",
    }.items():
        add(option, metavar="COLUMNS", action="append", default=[], help=purpose)
    add("--weights", metavar="COLUMN", help="the rows' sampling weights")
    add("--sheet", metavar="NAME", help=SHEET)

    add = parser.add_argument_group("analysis").add_argument
    add(
        "--order",
        type=int,
        choices=(1, 2, 3),
        default=2,
        help="1 for main effects only, 2 to add pairs (the default), 3 to add triples",
    )
    add(
        "--reference",
        metavar="FILE",
        type=Path,
        help="a large sample of the inputs alone, on which the indices are taken",
    )
    add("--bootstrap", metavar="N", type=int, default=0, help="replicates for 95%% intervals")
    add("--seed", metavar="N", type=int, default=0, help="of the bootstrap (default: 0)")
    for option, form, purpose in [
        ("--pair", "A,B", "let only the pairs given interact"),
        ("--exclude", "A,B", "keep this pair from interacting"),
        ("--group", "NAME=A,B", "also sum the indices over this group of inputs"),
    ]:
        add(option, metavar=form, action="append", default=[], help=f"{purpose}; may be repeated")
    add(
        "--missing",
        choices=("drop", "raise"),
        default="drop",
        help="drop rows with missing values (the default), or stop at them",
    )

    add = parser.add_argument_group("results").add_argument
    for option, purpose in {
        "--csv": "write the indices, a row for each term",
        "--json": "write the indices, each input's importance and the notes",
        "--save": "write the model, for jhofd predict and jhofd.load",
        "--report": "write an HTML page with plots and a reading of the result",
    }.items():
        add(option, metavar="OUT", type=Path, help=purpose)
    add("--quiet", action="store_true", help="print only warnings and errors")


def _add_predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path, help="a file from jhofd fit --save")
    add("file", metavar="FILE", type=Path, help=TABLE)
    add("--sheet", metavar="NAME", help=SHEET)
    add("--csv", metavar="OUT", type=Path, help="write the predictions here, and do not print them")
