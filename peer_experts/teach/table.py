"""Reading a user's table of facts: a row for each entity, with its name and its fields."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from common.study import UsageError
from peer_experts.serving.directory import folded

SEPARATORS = "\t;|,"  # the comma loses a tie, being the likeliest to occur within a value
# Markdown's code fences, and its rule below a header
MARKUP = re.compile(r"^[ \t]*(?:(?:```|~~~).*|[ \t:-]*\|[ \t|:-]*---[ \t|:-]*)$", re.MULTILINE)
NUMBER = re.compile(r"[^\w]*\d[\d .,:/%-]*")  # or a date, or a price
NO_VALUE = ("na", "n/a", "nan", "none", "null", "unknown")
MAX_TITLES = 4  # A header that has "name" is looked for in this many lines.
MAX_BYTES, MAX_FACTS, MAX_FIELDS, MAX_CELL = 16 << 20, 20_000, 64, 200


class _Line(NamedTuple):
    number: int
    cells: list[str]
    spaced: bool = False  # whether a space follows each separator, as in a sentence

    @property
    def name_column(self) -> int | None:
        """The column headed "name", if this is a header that has one."""
        return next((n for n, cell in enumerate(self.cells) if folded(cell) == "name"), None)

    @property
    def filled(self) -> list[int]:
        """The columns that are not empty."""
        return [column for column, cell in enumerate(self.cells) if cell]


def read_table(path: Path) -> pd.DataFrame:
    """The facts, indexed by name, with an empty string for no value. Repeated rows are merged."""
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB.")
    try:
        text = MARKUP.sub("", path.read_text(encoding="utf-8-sig"))
        separator = max(SEPARATORS, key=lambda candidate: _regularity(_lines(text, candidate)))
        facts = _facts(_lines(text, separator, strict=True))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except ValueError as error:
        raise UsageError(f"{path}: {error}.") from None
    if not 0 < (count := int((facts != "").to_numpy().sum())) <= MAX_FACTS:
        raise UsageError(f"{path} has {count:,} facts, and needs 1 to {MAX_FACTS:,}.")
    return facts


def _lines(text: str, separator: str, strict: bool = False) -> list[_Line]:
    """Split the text into cells, leaving out the lines that hold nothing."""
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict
    )
    lines, number, typed = [], 1, text.split("\n")
    try:
        for cells in reader:
            spaced = typed[number - 1].count(f"{separator} ") >= len(cells) - 1
            lines.append(_Line(number, [" ".join(cell.split()) for cell in cells], spaced))
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise ValueError(
                f"line {number} has a quote that does not end its cell ({error})"
            ) from None
    return [line for line in lines if line.filled]


def _regularity(lines: Sequence[_Line]) -> tuple[int, int]:
    """A separator's score. The right one splits the most lines, and into the same widths."""
    widths = Counter(len(line.cells) for line in lines if len(line.cells) > 1)
    return widths.total(), max(widths.values(), default=0)


def _facts(lines: Sequence[_Line]) -> pd.DataFrame:
    header, *rows = _from_header(lines)
    first = min(line.filled[0] for line in (header, *rows))
    if first < header.filled[0] and len(header.filled) > 1 and _is_numbered(rows, first):
        rows = [_Line(n, [""] * (first + 1) + cells[first + 1 :]) for n, cells, _ in rows]
        first, rows = header.filled[0], [line for line in rows if line.filled]
    if header.name_column is not None:
        first = header.name_column
    fields = {column: header.cells[column] for column in header.filled if column != first}
    for key, count in Counter(map(folded, fields.values())).items():
        if count > 1:
            raise ValueError(f"line {header.number} has the heading '{key}' twice")
    if len(fields) > MAX_FIELDS:
        raise ValueError(f"it has {len(fields)} fields; the limit is {MAX_FIELDS}")

    names: dict[str, str] = {}
    values: dict[str, dict[str, tuple[str, int]]] = {}  # with the line that gave each
    for line in rows:
        if line.cells == header.cells:
            continue
        _check_row(line, first, fields, header)
        name = names.setdefault(folded(line.cells[first]), line.cells[first])
        by_field = values.setdefault(name, {})
        for column in fields.keys() & line.filled:
            field, value = fields[column], line.cells[column]
            earlier, where = by_field.setdefault(field, (value, line.number))
            if folded(earlier) != folded(value):
                raise ValueError(
                    f"line {line.number} gives {name} the {field} '{value}', but line {where} "
                    f"gives '{earlier}'. Keep one of them"
                )
    table = [
        [by_field.get(field, [""])[0] for field in fields.values()] for by_field in values.values()
    ]
    return pd.DataFrame(table, index=[*values], columns=[*fields.values()])


def _is_numbered(rows: Sequence[_Line], column: int) -> bool:
    """Whether the column holds only numbers, like the index that pandas and R write."""
    return all("".join(line.cells[column : column + 1]).isdecimal() for line in rows)


def _from_header(lines: Sequence[_Line]) -> Sequence[_Line]:
    """The lines from the header on. A title may be as wide as the table."""
    lines = _without_narrow_titles(lines)
    for index, line in enumerate(lines[:MAX_TITLES]):
        if line.name_column is not None:
            return lines[index:]
    top, *below = lines
    if len(below) > 2 and (top.spaced > below[0].spaced or _heads_numbers(below[0], below[1:])):
        raise ValueError(
            f"line {top.number} may be a title, and line {below[0].number} the header. If so, "
            "delete the title; if not, head the column of names 'name'"
        )
    return lines


def _heads_numbers(line: _Line, below: Sequence[_Line]) -> bool:
    """Whether some columns hold only numbers below `line`, and it has words in all of those."""
    columns = zip(line.cells, *(other.cells for other in below), strict=False)
    tops = [top for top, *cells in columns if all(map(NUMBER.fullmatch, cells))]
    return bool(tops) and all(top[:1].isalpha() and folded(top) not in NO_VALUE for top in tops)


def _without_narrow_titles(lines: Sequence[_Line]) -> Sequence[_Line]:
    """Skip any lines that hold only a first cell, or fewer cells than the lines below."""
    for index, line in enumerate(lines):
        below = lines[index + 1 : index + 4]
        narrow = len(below) > 1 and len(line.cells) <= min(other.filled[-1] for other in below)
        alone = len(line.filled) == 1 and all(line.filled[0] <= other.filled[0] for other in below)
        # A header that lacks a heading is narrow too, but by less than a title is.
        if not (alone or (narrow and len(line.cells) + 1 < len(below[0].cells))):
            return lines[index:]
    raise ValueError("it needs a header, and a column of names with fields beside it")


def _check_row(line: _Line, first: int, fields: dict[int, str], header: _Line) -> None:
    if first not in line.filled:
        raise ValueError(f"line {line.number} has values but no name")
    for column in line.filled:
        if column != first and column not in fields:
            raise ValueError(
                f"line {line.number} has a value in column {column + 1}, which has no heading in "
                f"line {header.number}. Delete that line if it is a title; quote a value that "
                "holds the separator"
            )
        if len(line.cells[column]) > MAX_CELL:
            raise ValueError(f"line {line.number} has a cell of more than {MAX_CELL} characters")
