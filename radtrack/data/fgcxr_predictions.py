"""A system's saved heatmaps, and predictions that name their regions as the authors' predictions.json does."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from radtrack.data import fields
from radtrack.data.fgcxr import merged_text, region_name
from radtrack.data.gaze import checked_map, read_map
from radtrack.data.reports import Reports
from radtrack.errors import InputError, examples, repeated
from radtrack.records import REGIONS

_SUFFIXES = (".png", ".npy", ".npz", ".jpg", ".jpeg")


def regions_of(reports: Reports) -> list[tuple[str, str]] | None:
    """Each row's study and region, if the rows name their regions."""
    if reports.regions is None:
        return None
    if reports.ids is None:
        raise InputError(f"{reports.source}: its rows name regions, but no studies. Add a column study_id.")
    regions = [region_name(name, f"{reports.source}, row {row}") for row, name in enumerate(reports.regions, 1)]
    rows = zip(reports.ids, regions, strict=True)
    keys = [(row_id.removesuffix(f"_{region}"), region) for row_id, region in rows]
    if twice := repeated(f"{study}_{region}" for study, region in keys):
        raise InputError(f"{reports.source}: repeated regions ({examples(twice)}). Keep one prediction for each.")
    return keys


def by_region(reports: Reports) -> Reports:
    """Under the ids STUDY_REGION."""
    keys = regions_of(reports)
    return replace(reports, ids=[f"{study}_{region}" for study, region in keys]) if keys else reports


def by_study(reports: Reports) -> Reports:
    """One report per study. A study that lacks a region has none."""
    if not (keys := regions_of(reports)):
        return reports
    studies: dict[str, dict[str, str]] = {}
    for (study, region), text in zip(keys, reports.texts, strict=True):
        studies.setdefault(study, {}).update({} if text is None else {region: text})
    texts = [merged_text(sentences) if len(sentences) == len(REGIONS) else None for sentences in studies.values()]
    return Reports(reports.source, texts, list(studies), column=reports.column)


def map_files(folder: Path) -> dict[str, Path]:
    files = [file for file in sorted(folder.iterdir()) if file.suffix.lower() in _SUFFIXES]
    if twice := repeated(file.stem for file in files):
        raise InputError(f"{folder}: several heatmaps for {examples(twice)}. Keep one of each.")
    return {file.stem: file for file in files}


def stream_files(files: dict[str, Path]) -> Iterator[tuple[str, NDArray[np.float32]]]:
    return ((name, read_map(file)) for name, file in files.items())


def stream_archive(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """(id, map) from an .npz with `study_ids`, `heatmaps` and perhaps `regions`, or with an array under each id."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            if "heatmaps" not in archive:
                yield from ((name, checked_map(archive[name], f"{path}, {name}")) for name in archive)
                return
            studies = [fields.as_id(value, f"{path}, study_ids") for value in archive["study_ids"].astype(str).tolist()]
            regions = [region_name(name, str(path)) for name in archive["regions"]] if "regions" in archive else None
        yield from _stacked(path, studies, regions)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path}: it must be an .npz file with the arrays study_ids, regions and heatmaps, none of them pickled."
        ) from None


def _stacked(
    path: Path, studies: Sequence[str], regions: Sequence[str] | None
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Reads the array map by map, where np.load would hold it whole."""
    names = [f"{study}_{region}" for study in studies for region in regions] if regions else studies
    if twice := repeated(names):
        raise InputError(f"{path}: repeated ids ({examples(twice)}). Keep one heatmap for each.")
    with zipfile.ZipFile(path) as archive, archive.open("heatmaps.npy") as member:
        read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
        shape, column_major, dtype = read_header(member)
        expected = (len(studies), *([len(regions)] if regions else []))
        if shape[:-2] != expected or column_major or dtype.hasobject:
            raise InputError(
                f"{path}: `heatmaps` has shape {shape}, but its ids and regions need ({', '.join(map(str, expected))}, "
                "height, width), as numbers in C order."
            )
        for name in names:
            values = np.frombuffer(member.read(shape[-2] * shape[-1] * dtype.itemsize), dtype).reshape(shape[-2:])
            yield name, checked_map(values, f"{path}, {name}")
