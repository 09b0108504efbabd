"""From lines of text to rows of cells."""

import csv
import re
from collections.abc import Iterator

from .cells import has_number, is_number
from .layout import SAMPLE_ROWS, Row

# A tie goes to the earlier one: commas and spaces also occur inside values.
SEPARATORS = "\t;,| "
SAMPLE_WIDTH = 1000
_RULE = re.compile(r"[+|:\s]*(---|===)[-=+|:\s]*|```\w*")  # as in a printed or Markdown table
_COMMENT = re.compile(r"\s*[#%!]+(\s|$)")


def split(lines: list[str], separator: str) -> Iterator[Row]:
    """The rows that hold anything. A space stands for any run of spaces and tabs."""
    texts = (line.replace("\t", " ").strip() for line in lines) if separator == " " else lines
    reader = csv.reader((f"{text}\n" for text in texts), delimiter=separator, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            if reader.line_num > start + 1 and _are_rows(lines[start : reader.line_num], separator):
                raise csv.Error
            if any(map(str.strip, cells)) and not _RULE.fullmatch(lines[start]):
                yield Row(start + 1, cells, _is_comment(lines[start], cells, separator))
            start = reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {start + 1} opens a quote that swallows the rows below") from error


def _is_comment(line: str, cells: list[str], separator: str) -> bool:
    """Whether a line starts with a comment's marker, and not with a column named "#"."""
    if not _COMMENT.match(line):
        return False
    return separator == " " or len(cells) == 1 or bool(cells[0].strip("#%! \t"))


def _are_rows(lines: list[str], separator: str) -> bool:
    """Whether lines that a quote joins have numbers in the same places, as rows would."""
    first, second = (
        list(map(is_number, line.replace('"', "").split(separator.strip() or None)))
        for line in lines[:2]
    )
    return first == second and any(first)


def find_separator(lines: list[str], decimal: str | None) -> str:
    """The first separator that sets numbers apart, or failing that splits the lines at all."""
    texts = (line[:SAMPLE_WIDTH] for line in lines if not _COMMENT.match(line))
    sample = [text for text, _ in zip(filter(str.strip, texts), range(SAMPLE_ROWS))]
    unquoted = re.sub(r'(?<!\w)"[^"]*"', _mask, "\n".join(sample))
    sample = [line for line in unquoted.split("\n") if line.strip(SEPARATORS)]
    sample = sample[len(sample) // 2 :]  # below any titles

    def merit(separator: str) -> tuple[bool, bool]:
        rows = [line.split(separator.strip(" ") or None) for line in sample]
        rows = [row for row in rows if len(row) > 1 or separator == " "]
        # In "1.5 2.5<tab>3.5" the tab is only more white space; in "1,5 2,5" no comma separates.
        numeric = [row for row in rows if has_number(row) and not any(map(_is_run, row[:2]))]
        return 2 * len(numeric) > len(sample), 2 * len(rows) > len(sample)

    return max(sorted(SEPARATORS, key=lambda separator: separator == decimal), key=merit)


def _mask(quoted: re.Match) -> str:
    """A stand-in for a quoted cell, which may hold any separator."""
    return "0" if is_number(quoted[0][1:-1]) else "text"


def _is_run(cell: str) -> bool:
    parts = cell.split()
    return len(parts) > 1 and all(map(is_number, parts)) and not is_number(cell)
