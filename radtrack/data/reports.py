"""Lists of reports (predictions, references or texts to label), from a file or from memory."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from radtrack.data import fields
from radtrack.data.columns import REFERENCE, Side, are_row_numbers, id_column, text_columns
from radtrack.data.delimited import read_delimited, read_lines
from radtrack.data.files import parse_json, read_json, read_text
from radtrack.errors import InputError, first_line

Items = Sequence[tuple[str, Any]]  # each with its place in the source


@dataclass(frozen=True)
class Reports:
    source: str  # for messages
    texts: Sequence[str | None] = field(repr=False)
    ids: Sequence[str] | None = None  # None when only the order identifies a study
    patients: Sequence[str | None] | None = None
    column: str | None = None


def read_reports(path: Path, side: Side, section: str | None = None) -> Reports:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if suffix in (".csv", ".tsv"):
        rows = read_delimited(path, side.names)
        items = [(f"line {line}", {name: _cell(text, side) for name, text in row.items()}) for line, row in rows]
        return _from_items(items, str(path), side, section)
    if suffix in (".jsonl", ".ndjson"):
        lines = [(number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
        return _from_items([(f"line {n}", parse_json(line, path, n)) for n, line in lines], str(path), side, section)
    readers = {".json": read_json, ".parquet": _read_parquet, ".txt": read_lines}
    if suffix not in readers:
        raise InputError(f"{path}: cannot read this kind of file. Use .csv, .tsv, .json, .jsonl, .parquet or .txt.")
    return as_reports(readers[suffix](path), str(path), side, section)


def as_reports(values: object, source: str, side: Side, section: str | None = None) -> Reports:
    """Reports from a list or a mapping by id, whose items are texts or records."""
    if isinstance(values, pd.DataFrame):
        values = values.reset_index(allow_duplicates=True).to_dict("records")
    if isinstance(values, Mapping):
        values = _unwrapped(values, source)
    if is_keyed(values):
        return _from_mapping(list(values.items()), source, side, section)  # type: ignore[attr-defined]
    if isinstance(values, str | bytes | Set) or not isinstance(values, Iterable):
        raise InputError(f"{source}: expected a list of reports or a dict by id, not a {type(values).__name__}.")
    return _from_items([(f"item {number}", item) for number, item in enumerate(values, 1)], source, side, section)


def is_keyed(values: object) -> bool:
    """A Series with pandas' default index has positions, not ids."""
    if isinstance(values, pd.Series):
        return bool(values.index.name) or not are_row_numbers(list(values.index))
    return isinstance(values, Mapping)


def _cell(text: str, side: Side) -> str | None:
    """An empty cell is an empty prediction, but no reference: that is how tables write a missing value."""
    return None if side is REFERENCE and text.strip().lower() in ("", "nan") else text


def _unwrapped(content: Mapping[Any, Any], source: str) -> object:
    """The list in {"model": ..., "results": [{...}, ...]}."""
    if {"train", "test"} <= content.keys():
        raise InputError(f"{source}: this is a dataset with splits, not a list of reports. Pass it as --data.")
    tables = [value for value in content.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    return tables[0] if len(tables) == 1 else content


def _from_mapping(pairs: Sequence[tuple[Any, Any]], source: str, side: Side, section: str | None) -> Reports:
    keys = [fields.as_id(key, source) for key, _ in pairs]
    items = [
        (f"entry {number}", {"id": key, **item} if isinstance(item, Mapping) else item)
        for number, (key, item) in enumerate(pairs, 1)
    ]
    reports = _from_items(items, source, side, section)
    if reports.ids is None:
        return replace(reports, ids=keys)
    if list(reports.ids) != keys and not are_row_numbers(keys):
        raise InputError(f"{source}: its records have other ids than the keys they stand under. Keep one kind.")
    return reports


def _from_items(items: Items, source: str, side: Side, section: str | None) -> Reports:
    if not items:
        raise InputError(f"{source}: there are no reports in it.")
    places = [f"{source}, {place}" for place, _ in items]
    if not all(isinstance(item, Mapping) for _, item in items):
        return Reports(source, [fields.as_text(item, place) for place, (_, item) in zip(places, items, strict=True)])
    records = [fields.with_plain_names(item) for _, item in items]
    columns, key = text_columns(records, side, section, source), id_column(records, source)
    rows = list(zip(records, places, strict=True))
    return Reports(
        source,
        texts=[_joined([fields.as_text(record.get(name), place) for name in columns]) for record, place in rows],
        ids=None if key is None else [fields.as_id(record.get(key), place) for record, place in rows],
        patients=[
            fields.patient_of(record, place) or (key == "id" and fields.study_of(record)) or None
            for record, place in rows
        ],
        column="+".join(columns),
    )


def _joined(sections: Sequence[str | None]) -> str | None:
    present = [text for text in sections if text is not None]
    return " ".join(filter(None, present)) if present else None


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({first_line(error)}).") from None
