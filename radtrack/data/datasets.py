"""Finds the dataset that `--data` and `--dataset` name."""

import os
from pathlib import Path

from radtrack.data.annotation import Annotation
from radtrack.data.split import CUSTOM, Split, dataset_name, known_dataset
from radtrack.errors import InputError, examples
from radtrack.options.data import DataOptions
from radtrack.paths import user_path


def load_split(options: DataOptions, prefer_rexrank: bool = False) -> Split:
    wanted = dataset_name(options.dataset) if options.dataset else None
    annotation = _choose(_location(options.data), wanted)
    detected = annotation.detect_dataset()
    if wanted and detected not in (wanted, CUSTOM):
        raise InputError(
            f"{annotation.path} is {detected}, not {wanted}. Point --data at {wanted}, or leave --dataset out."
        )
    return annotation.split(options.split, wanted or detected, options.section)


def _location(data: Path | None) -> Path:
    from_environment = os.environ.get("RADTRACK_DATA")
    location = data or user_path(from_environment or "data")
    if location.exists():
        return location
    if data or from_environment:
        origin = "--data" if data else "RADTRACK_DATA"
        raise InputError(f"{location}: no such file or folder. Point {origin} at a dataset's annotation.json.")
    raise InputError("No data: pass --data with the folder that holds annotation.json, or set RADTRACK_DATA.")


def _choose(location: Path, wanted: str | None) -> Annotation:
    if location.is_file():
        return Annotation(location)
    if own := _annotation_files(location):
        return _only(own, "Pass one of them as --data.")
    files = [file for folder in sorted(location.iterdir()) if folder.is_dir() for file in _annotation_files(folder)]
    if not files:
        raise InputError(f"{location}: no annotation.json in it or in its folders. Pass the file itself as --data.")
    if wanted is None:
        return _only(files, "Choose one with --dataset, or pass its folder as --data.")
    by_folder = [file for file in files if wanted in (file.parent.name, known_dataset(file.parent.name))]
    matches = by_folder or [file for file in files if Annotation(file).detect_dataset() == wanted]
    if not matches:
        found = examples([file.parent.name for file in files], most=10)
        raise InputError(f"{location}: it holds no {wanted} dataset, only: {found}. Check --data and --dataset.")
    return _only(matches, "Pass one of them as --data.")


def _annotation_files(folder: Path) -> list[Path]:
    usual = folder / "annotation.json"
    return [usual] if os.access(usual, os.F_OK) else sorted(folder.glob("*annotation*.json"))


def _only(files: list[Path], way_out: str) -> Annotation:
    if len(files) > 1:
        raise InputError(f"Several datasets were found: {examples([str(f) for f in files], most=10)}. {way_out}")
    return Annotation(files[0])
