"""CSV, TSV and one-report-a-line files, as spreadsheets and scripts write them."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from radtrack.data.fields import column_name
from radtrack.data.files import read_text
from radtrack.errors import InputError, examples, repeated

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 10  # rows
_HEADING = re.compile(
    r"0|(\w+[ _])?(text|report|prediction|reference|output|truth|answer|result|label|caption|finding)s?", re.IGNORECASE
)
Row = tuple[int, list[str]]  # line number, cells


class _Header(NamedTuple):
    row: int
    delimiter: str
    cells: list[str]


def read_delimited(path: Path, wanted: Collection[str]) -> list[tuple[int, dict[str, str]]]:
    """Records with their line numbers. The header is the first row that names a `wanted` column.

    A file with one column and no header, such as R2Gen's res.csv, gives records with the key `report`.
    """
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    header = _find_header(text, wanted)
    if header is None:
        return _without_header(_rows(text, "\t" if path.suffix.lower() == ".tsv" else ",", path), path, wanted)
    # A space after the separator is layout only if the header has one too; otherwise it is the report's.
    rows = _rows(text, header.delimiter, path, spaced=any(cell.startswith(" ") for cell in header.cells[1:]))
    names = [column_name(cell) for cell in rows[header.row][1]]
    if twice := repeated(filter(None, names)):
        raise InputError(f"{path}: more than one column is named {examples(twice)}. Keep one.")
    # In a table of one column, `""` is an empty report; in a wider one, empty cells are an empty row.
    body = [
        (line, cells)
        for line, cells in rows[header.row + 1 :]
        if (cells if len(names) == 1 else any(map(str.strip, cells)))
    ]
    return [(line, _record(names, cells, f"{path}, line {line}")) for line, cells in body]


def read_lines(path: Path) -> list[str]:
    """A blank line is an empty report, except at the end of the file."""
    lines = read_text(path).split("\n")
    while lines and not lines[-1].strip():
        lines.pop()
    if _has_heading_or_columns(lines):
        raise InputError(f"{path}: it seems to have a heading or columns. Keep one report a line, or save it as CSV.")
    return lines


def _has_heading_or_columns(lines: list[str]) -> bool:
    """Scoring a heading, or an id before each report, as if it were text would go unnoticed."""
    heading = bool(lines) and _HEADING.fullmatch(lines[0].strip())
    return bool(heading) or (bool(lines) and all(re.match(r"\S+\t", line) for line in lines))


def _find_header(text: str, wanted: Collection[str]) -> _Header | None:
    candidates = [
        _Header(index, delimiter, cells)
        for delimiter in _DELIMITERS
        for index, cells in enumerate(islice(csv.reader(io.StringIO(text), delimiter=delimiter), _HEADER_WITHIN))
        if any(column_name(cell) in wanted for cell in cells) and all(len(cell.split()) <= 6 for cell in cells)
    ]
    # The widest, because a title such as "Predictions" also looks like a column's name.
    return max(candidates, key=lambda header: (sum(map(bool, header.cells)), -header.row), default=None)


def _rows(text: str, delimiter: str, path: Path, spaced: bool = False) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=spaced)
    rows: list[Row] = []
    line = 1
    try:
        for cells in reader:
            rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}, line {line}: a quotation mark is not closed, or text follows it. "
            'Put each report in double quotes and write a quote inside it as "".'
        ) from None
    return rows


def _record(names: list[str], cells: list[str], place: str) -> dict[str, str]:
    named = max(index for index, name in enumerate(names) if name) + 1
    if len(cells) < named or any(map(str.strip, cells[named:])):
        raise InputError(
            f"{place}: {len(cells)} cells under {named} column names. "
            "Put reports that hold the separator or a line break in double quotes."
        )
    return dict(zip(names[:named], cells[:named], strict=True))


def _without_header(rows: list[Row], path: Path, wanted: Collection[str]) -> list[tuple[int, dict[str, str]]]:
    rows = [(line, cells) for line, cells in rows if len(cells) == 1 or any(cells)]
    if any(any(cells[1:]) for _, cells in rows) or _has_heading_or_columns([cells[0] for _, cells in rows]):
        raise InputError(
            f"{path}: no header names a column of reports ({examples(wanted, most=4)}). "
            f"Start the file with a row such as: id,{next(iter(wanted))}"
        )
    return [(line, {"report": cells[0]}) for line, cells in rows]
