"""The names under which people store ids and reports, and the values found there."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from radtrack.errors import InputError

# In order of preference. A ReXrank submission's `report` is the reference, so it comes late.
ID = ("id", "ids", "study_id", "image_id", "dicom_id", "uid", "study")
_EITHER_SIDE = ("report", "reports", "text", "findings", "caption", "report_impression")
_ONLY_PREDICTION = (
    *("prediction", "predictions", "model_prediction", "pred", "preds", "predicted", "predicted_report"),
    *("generated", "generated_report", "hypothesis", "candidate", "output"),
)
_ONLY_REFERENCE = (
    "reference",
    "references",
    "ref",
    "refs",
    "reference_report",
    "ground_truth",
    "gt",
    "target",
)
PREDICTION = _ONLY_PREDICTION + _EITHER_SIDE
REFERENCE = _ONLY_REFERENCE + _EITHER_SIDE
REPORT = _EITHER_SIDE + _ONLY_PREDICTION + _ONLY_REFERENCE
PATIENT = ("patient_id", "subject_id", "patient")


@lru_cache(maxsize=256)
def column_name(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


def with_plain_names(record: Mapping[Any, Any]) -> dict[str, Any]:
    return {column_name(str(name)): value for name, value in record.items()}


def first_present(names: Iterable[str], columns: Iterable[str]) -> str | None:
    present = set(columns)
    return next((name for name in names if name in present), None)


def is_missing(value: object) -> bool:
    return value is None or value is pd.NA or (isinstance(value, Real) and math.isnan(value))


def as_id(value: object, place: str) -> str:
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        return str(value).removesuffix(".0")
    if isinstance(value, str) and value.strip():
        return value.strip()
    raise InputError(f"{place}: the id is empty, or neither text nor a number. Give every study an id.")


def as_text(value: object, place: str) -> str | None:
    """A report, or None where there is none. COCO-style files wrap each in a list of one."""
    if isinstance(value, list | tuple | np.ndarray):
        if len(value) != 1:
            raise InputError(f"{place}: a list of {len(value)} items where one report belongs. Keep one.")
        value = value[0]
    if is_missing(value):
        return None
    if not isinstance(value, str):
        raise InputError(f"{place}: the report is of type {type(value).__name__}. It must be text.")
    # Half a surrogate pair, left by a cut-off escape, could not be stored or sent to a scorer.
    return value if value.isascii() else value.encode(errors="replace").decode()


def patient_of(record: Mapping[str, Any], place: str) -> str | None:
    known = (record[name] for name in PATIENT if not is_missing(record.get(name)) and record[name] != "")
    return next((as_id(value, place) for value in known), None)
