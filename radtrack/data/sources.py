"""Recognises the files and folders that hold a dataset, and gives each to its layout's reader."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from radtrack.data.columns import REFERENCE
from radtrack.data.files import file_kind, read_json
from radtrack.data.layouts import annotation, manifest, rexrank
from radtrack.data.listing import Listing
from radtrack.data.mapping import ColumnMap
from radtrack.data.split import FG_CXR, dataset_named_in, known_split, split_named_in
from radtrack.data.tables import KINDS, as_table, read_table
from radtrack.errors import InputError

ANNOTATION, REXRANK, PUBLISHER, MANIFEST = "annotation", "rexrank", "publisher", "manifest"
Reader = Callable[[Path, ColumnMap], Listing]


def read_file(path: Path, mapping: ColumnMap) -> Listing:
    """By content, so that a file may have any name."""
    if file_kind(path) == ".json":
        content = read_json(path)
        if annotation.lists_by_split(content):
            return annotation.read_annotation(path, content, mapping)
        table = as_table(content, str(path))
    else:
        table = read_table(path, [*REFERENCE.names, *mapping.headings])
    if rexrank.is_rexrank(table):
        return rexrank.read_rexrank(path, table)
    return manifest.read_manifest(path, table, mapping)


@dataclass
class Source:
    """What a name tells about a file, which is read only if that is not enough, and only once."""

    path: Path
    mapping: ColumnMap
    layout: str
    split: str | None = None
    dataset: str | None = None
    read: Reader = read_file

    @cached_property
    def listing(self) -> Listing:
        return self.read(self.path, self.mapping)


def sources_at(location: Path, mapping: ColumnMap) -> list[Source]:
    """Those directly in a folder, in order of preference, or the one that a file is."""
    if not location.is_dir():
        return [Source(location, mapping, MANIFEST)]
    try:
        names = sorted(name for name in os.listdir(location) if not name.startswith((".", "~$")))  # noqa: PTH208
    except OSError as error:
        raise InputError(f"{location}: cannot read it ({error.strerror}). Check the path.") from None
    return list(_sources_in(location, names, mapping))


def _sources_in(folder: Path, names: Sequence[str], mapping: ColumnMap) -> Iterator[Source]:
    files = [folder / name for name in names if name.lower().removesuffix(".gz").endswith(KINDS)]
    jsons = [file for file in files if file_kind(file) == ".json"]
    annotations = [file for file in jsons if "annotation" in file.name.lower()]
    for file in [file for file in annotations if file.name == "annotation.json"] or annotations:
        yield Source(file, mapping, ANNOTATION)
    rexranks = [file for file in jsons if "rexrank" in file.name.lower() and file not in annotations]
    for file in [file for file in rexranks if "submission" not in file.name.lower()] or rexranks:
        yield Source(file, mapping, REXRANK, split_named_in(file), dataset_named_in(file))
    if "full.json" in names:
        yield Source(folder / "full.json", mapping, PUBLISHER, dataset=FG_CXR, read=_refuse_fgcxr)
    for file in files:
        stem = file.name.lower().partition(".")[0]
        if file_kind(file) != ".txt" and (stem in ("manifest", "metadata", "dataset") or known_split(stem)):
            yield Source(file, mapping, MANIFEST, known_split(stem))


def _refuse_fgcxr(path: Path, _: ColumnMap) -> Listing:
    raise InputError(f"{path.parent} holds FG-CXR, which has a report for each region. Pass --bench fgcxr.")
