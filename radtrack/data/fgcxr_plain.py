"""Finds the experts' gaze for a dataset in any other layout: one map per study."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from radtrack.data.fixations import Fixations, read_fixations, render
from radtrack.data.gaze import read_map
from radtrack.data.images import load_image, split_images
from radtrack.data.split import Split
from radtrack.errors import InputError, examples
from radtrack.records import LazyMap, Study

_FOLDER, _FIXATIONS = "heatmaps", "fixations.csv"
_SUFFIXES = (".png", ".npy", ".npz", ".jpg", ".jpeg")
Tables = Callable[[Path], Mapping[str, Fixations]]


def with_gaze(split: Split, required: bool = True) -> Split:
    """From a `heatmap` column, heatmaps/ID.png or fixations.csv. If `required`, all studies have one, or none."""
    tables = cache(read_fixations)
    studies = [replace(study, gaze=_gaze(study, split, tables)) for study in split.studies]
    if required and 0 < len(absent := [study.id for study in studies if not study.gaze]) < len(studies):
        raise InputError(
            f"{split.source}: {len(absent)} of {len(studies)} studies have no expert heatmap ({examples(absent)}). "
            "Add them, or leave those studies out with --split-file."
        )
    training = split.training
    return replace(
        split, studies=studies, unit="report", training=training and cache(lambda: with_gaze(training(), False))
    )


def _gaze(study: Study, split: Split, tables: Tables) -> LazyMap | None:
    folder = split.folder or Path(split.source).parent
    names = [study.id, *(path.stem for path in study.image_paths[study.frontal or 0 :][:1])]
    if named := study.metadata.get("heatmap"):
        if not (file := Path(named)).is_file():
            raise InputError(f"{file}: no such file, but {split.source} names it as the heatmap of {study.id}.")
    elif split.folder is None:  # a bare list of references: what lies beside it may be a system's maps
        return None
    else:
        beside = (folder / _FOLDER / f"{name}{suffix}" for name in names for suffix in _SUFFIXES)
        file = next(filter(Path.is_file, beside), folder / _FIXATIONS)
    if file.suffix.lower() not in (".csv", ".tsv"):
        return partial(read_map, file)
    table = tables(file) if file.is_file() else {}
    fixations = next((table[name] for name in names if name in table), None)
    return fixations and partial(_rendered, fixations, study, split)


def _rendered(fixations: Fixations, study: Study, split: Split) -> NDArray[np.float32]:
    if fixations.size or not study.image_paths:
        return render(fixations)
    (located,) = split_images(split, [study])
    return render(fixations, load_image(located.image_paths[located.frontal or 0]).size)
