"""R2Gen's annotation.json: a list of records under each of `train`, `val` and `test`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from radtrack.data import fields
from radtrack.data.files import read_json
from radtrack.data.split import (
    CHEXPERT_PLUS,
    CUSTOM,
    IU_XRAY,
    MIMIC_CXR,
    Split,
    dataset_name,
    known_dataset,
    take_section,
)
from radtrack.errors import InputError, examples
from radtrack.records import Study

_SPLIT_KEYS = {"train": ("train",), "val": ("val", "valid", "validate", "validation"), "test": ("test",)}
_IU_ID = re.compile(r"CXR\d+_")
_MIMIC_PATIENT = re.compile(r"(?:^|/)p(\d{8})/s\d{8}/")
_CHEXPERT_PATIENT = re.compile(r"(patient\d+)[/_]study\d")
Record = Mapping[str, Any]


class Annotation:
    def __init__(self, path: Path) -> None:
        self.path = path
        content = read_json(path)
        self._content = fields.with_plain_names(content) if isinstance(content, dict) else {}
        self._splits = [name for name in _SPLIT_KEYS if self._listed(name)]
        if not self._splits:
            raise InputError(
                f"{path}: not an R2Gen-style annotation, which lists studies under train, val and test. "
                "To score against a plain list of references, pass it as --refs."
            )

    def detect_dataset(self) -> str:
        if isinstance(declared := self._content.get("dataset"), str):
            return dataset_name(declared)
        first = self._listed(self._splits[0])[0]
        record = fields.with_plain_names(first) if isinstance(first, dict) else {}
        paths = str(record.get("image_path")).replace("'", "/")
        if _IU_ID.match(str(record.get("id"))):
            return IU_XRAY
        if _MIMIC_PATIENT.search(paths):
            return MIMIC_CXR
        if _CHEXPERT_PATIENT.search(paths):
            return CHEXPERT_PLUS
        return known_dataset(self.path.resolve().parent.name) or CUSTOM

    def split(self, name: str, dataset: str, section: str | None) -> Split:
        if name not in self._splits:
            raise InputError(f"{self.path}: it has no {name} studies. Its splits: {examples(self._splits)}.")
        places = [f"{self.path}, {name} record {number + 1}" for number in range(len(self._listed(name)))]
        records = [_checked(record, place) for record, place in zip(self._listed(name), places, strict=True)]
        section, references = self._references(records, places, section)
        ids = [fields.as_id(record["id"], place) for record, place in zip(records, places, strict=True)]
        studies = [
            _study(study_id, reference, record, place)
            for study_id, reference, record, place in zip(ids, references, records, places, strict=True)
            if reference is not None
        ]
        return Split(
            str(self.path), dataset, name, section, ids, studies, training=lambda: self.split("train", dataset, section)
        )

    def _listed(self, name: str) -> list[Any]:
        lists = (self._content.get(key) for key in _SPLIT_KEYS[name])
        return next((records for records in lists if isinstance(records, list)), [])

    def _references(
        self, records: list[Record], places: list[str], section: str | None
    ) -> tuple[str, list[str | None]]:
        reports = [fields.as_text(record["report"], place) for record, place in zip(records, places, strict=True)]
        # R2GenGPT's MIMIC-CXR file has both sections under their labels; R2Gen's has Findings alone.
        labelled, references = take_section(reports, section)
        if labelled or section in (None, "findings"):
            return labelled or "findings", list(references)
        raise InputError(
            f"{self.path}: its reports have no 'Impression:' part, so --section {section} cannot be scored. "
            "Leave --section out, or use a file whose reports label both sections."
        )


def _checked(record: object, place: str) -> Record:
    named = fields.with_plain_names(record) if isinstance(record, dict) else {}
    if absent := [key for key in ("id", "report") if key not in named]:
        raise InputError(f"{place}: it has no {' or '.join(absent)}. Each record needs id, report and image_path.")
    return named


def _study(study_id: str, reference: str, record: Record, place: str) -> Study:
    paths = _as_list(record.get("image_path"))
    if not all(isinstance(path, str) and path for path in paths):
        raise InputError(f"{place}: image_path must be a list of file names.")
    paths = [path.replace("\\", "/") for path in paths]
    views = [str(view).lower() for view in _as_list(record.get("views"))]
    frontal = [index for index, view in enumerate(views) if view in fields.FRONTAL_VIEWS]
    return Study(
        study_id,
        reference,
        image_paths=tuple(map(Path, paths)),
        frontal=frontal[0] if frontal and len(views) == len(paths) else None,
        patient=fields.patient_of(record, place) or _patient_from_layout(record, paths),
        context={key: str(record[key]) for key in fields.CONTEXT if not fields.is_missing(record.get(key))},
    )


def _patient_from_layout(record: Record, paths: list[str]) -> str | None:
    if paths and (match := _MIMIC_PATIENT.search(paths[0]) or _CHEXPERT_PATIENT.search(paths[0])):
        return match[1]
    return fields.study_of(record)


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if fields.is_missing(value) else [value]
