"""The commands' arguments and their help."""

import math
from argparse import ArgumentParser
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

TABLE = "a table: CSV, TSV or other text, which may be compressed, or Parquet, xlsx or npy"
LAW = "the inputs' law: a .toml law file, or a SALib parameter file"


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
    _add_design(command("design", "Plan the runs of a simulator, from the law of its inputs."))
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
    add("--weights", metavar="COLUMN", default=(), help="the rows' sampling weights")
    add(
        "--clusters",
        metavar="COLUMN",
        default=(),
        help="labels that rows share if they depend on each other, such as a site or a run",
    )
    _add_reading(parser)

    analysis = parser.add_argument_group("analysis")
    add = analysis.add_argument
    add(
        "--order",
        type=int,
        choices=(1, 2, 3),
        default=2,
        help="1 for main effects only, 2 to add pairs (the default), 3 to add triples",
    )
    measure = analysis.add_mutually_exclusive_group()
    measure.add_argument("--law", metavar="FILE", type=Path, help=f"{LAW}, to take the indices on")
    measure.add_argument(
        "--reference",
        metavar="FILE",
        type=Path,
        help="a large sample of the inputs alone, on which the indices are taken",
    )
    event = analysis.add_mutually_exclusive_group()
    for side in ("above", "below"):
        purpose = f"also give the chance that the output is {side} T, and what drives it"
        event.add_argument(f"--{side}", metavar="T", type=threshold, help=purpose)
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
        choices=("auto", "drop", "keep", "raise"),
        default="auto",
        help="for gaps in the inputs: drop their rows, keep them as a value, or stop; "
        "auto (the default) drops them while that costs under 5%% of the rows",
    )
    add(
        "--infinite",
        choices=("raise", "drop"),
        default="raise",
        help="stop at an infinite output (the default), or drop its row as a failed run",
    )

    add = parser.add_argument_group("results").add_argument
    for option, purpose in {
        "--csv": "write the indices, a row for each term",
        "--sensitivity": "write each input's first-order and total index and Shapley effect",
        "--shares": "write each input's share of each output, a row for each output",
        "--json": "write all these tables, each input's importance and the notes",
        "--save": "write the model, for jhofd predict and jhofd.load",
        "--report": "write an HTML page with plots and a reading of the result",
    }.items():
        add(option, metavar="OUT", type=Path, help=purpose)
    add("--quiet", action="store_true", help="print only warnings and errors")


def _add_predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path, help="a file from jhofd fit --save")
    add("file", metavar="FILE", type=Path, help=TABLE)
    add("--csv", metavar="OUT", type=Path, help="write the predictions here, and do not print them")
    _add_reading(parser)


def _add_design(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("law", metavar="LAW", type=Path, help=LAW)
    add("-n", "--runs", metavar="N", type=int, required=True, help="how many runs to plan")
    add("--seed", metavar="N", type=int, default=0, help="of the design (default: 0)")
    add("--csv", metavar="OUT", type=Path, help="write the runs here, and do not print them")


def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading", "Needed only if a guess is wrong.").add_argument
    add("--sheet", metavar="NAME", help="the worksheet of FILE, if several hold a table")
    add("--sep", metavar="CHAR", help="the character between fields, or the word tab or space")
    add("--decimal", metavar="MARK", choices=(".", ","), help="the decimal mark: . or ,")
    add(
        "--header",
        metavar="LINE",
        type=header_lines,
        default=(None, None),
        help="the line of FILE's column names, or 0 if it has none; 7,1 gives YFILE's too",
    )


def header_lines(text: str) -> tuple[int | None, int | None]:
    """The lines of FILE's and YFILE's names. Either may be left to a guess."""
    first, _, second = text.partition(",")
    return int(first) if first else None, int(second) if second else None


def threshold(text: str) -> float:
    """A finite number."""
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value
