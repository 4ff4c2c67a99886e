"""Lists of reports (predictions, references or texts to label), from a file or from memory."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from radtrack.data import fields
from radtrack.data.delimited import read_delimited
from radtrack.data.files import parse_json, read_json, read_text
from radtrack.errors import InputError, examples, first_line


@dataclass(frozen=True)
class Reports:
    source: str  # for messages
    texts: Sequence[str | None] = field(repr=False)
    ids: Sequence[str] | None = None  # None when only the order identifies a study
    patients: Sequence[str | None] | None = None


def read_reports(path: Path, columns: Sequence[str]) -> Reports:
    """Read the first of `columns` that the file has."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if suffix in (".csv", ".tsv"):
        # An empty cell is an empty prediction, but no reference: that is how tables write a missing value.
        empty = None if columns == fields.REFERENCE else ""
        rows = read_delimited(path, columns)
        records = [(f"line {line}", {name: cell or empty for name, cell in row.items()}) for line, row in rows]
        return _from_items(records, str(path), columns)
    if suffix == ".json":
        return as_reports(read_json(path), str(path), columns)
    if suffix in (".jsonl", ".ndjson"):
        lines = [(number, line) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
        return _from_items([(f"line {n}", parse_json(line, path, n)) for n, line in lines], str(path), columns)
    if suffix == ".parquet":
        return as_reports(_read_parquet(path), str(path), columns)
    if suffix == ".txt":
        text = read_text(path).removesuffix("\n")
        return as_reports(text.split("\n") if text else [], str(path), columns)
    raise InputError(f"{path}: cannot read this kind of file. Use .csv, .tsv, .json, .jsonl, .parquet or .txt.")


def as_reports(values: object, source: str, columns: Sequence[str]) -> Reports:
    """Reports from a list or a mapping by id, whose items are texts or records."""
    if isinstance(values, pd.DataFrame):
        named_index = any(name is not None for name in values.index.names)
        values = (values.reset_index() if named_index else values).to_dict("records")
    if isinstance(values, Mapping | pd.Series) and not _is_numbered_series(values):
        if isinstance(values, Mapping) and {"train", "test"} <= values.keys():
            raise InputError(f"{source}: this is a dataset with splits, not a list of reports. Pass it as --data.")
        items = list(values.items())
        ids = [fields.as_id(key, source) for key, _ in items]
        rows = _from_items([(f"id {key}", item) for key, item in items], source, columns)
        return Reports(source, rows.texts, ids, rows.patients)
    if isinstance(values, str | bytes | Set) or not isinstance(values, Iterable):
        raise InputError(f"{source}: expected a list of reports or a dict by id, not a {type(values).__name__}.")
    return _from_items([(f"item {number}", item) for number, item in enumerate(values, 1)], source, columns)


def _is_numbered_series(values: object) -> bool:
    """A Series with pandas' default index has positions, not ids."""
    return isinstance(values, pd.Series) and isinstance(values.index, pd.RangeIndex) and not values.index.name


def _from_items(items: Sequence[tuple[str, Any]], source: str, columns: Sequence[str]) -> Reports:
    if not items:
        raise InputError(f"{source}: there are no reports in it.")
    if not all(isinstance(item, Mapping) for _, item in items):
        return Reports(source, [fields.as_text(item, f"{source}, {place}") for place, item in items])
    records = [(f"{source}, {place}", fields.with_plain_names(item)) for place, item in items]
    present = {name: None for _, record in records for name in record}
    text_column = fields.first_present(columns, present)
    if text_column is None:
        raise InputError(
            f"{source}: no field holds the reports (found: {examples(present, most=8)}). Name it {columns[0]}."
        )
    id_column = fields.first_present(fields.ID, present)
    if id_column is None and (
        unnamed := [name for name in present if name.endswith("id") and name not in fields.PATIENT]
    ):
        raise InputError(f"{source}: is {unnamed[0]} the study's id? If so name it id; if not, remove it.")
    return Reports(
        source,
        texts=[fields.as_text(record.get(text_column), place) for place, record in records],
        ids=[fields.as_id(record.get(id_column), place) for place, record in records] if id_column else None,
        patients=[fields.patient_of(record, place) for place, record in records],
    )


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({first_line(error)}).") from None
