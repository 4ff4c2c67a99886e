"""The values of a record: ids, reports and patients."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from radtrack.errors import InputError

CONTEXT = ("indication", "comparison", "age", "sex")
FRONTAL_VIEWS = ("frontal", "pa", "ap")
PATIENT = ("patient_id", "subject_id", "patient")


@lru_cache(maxsize=256)
def column_name(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


def with_plain_names(record: Mapping[Any, Any]) -> dict[str, Any]:
    return {column_name(str(name)): value for name, value in record.items()}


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


def study_of(record: Mapping[str, Any]) -> str | None:
    """MIMIC-CXR has a record per image; without a patient, at least those of one study must move together."""
    return None if is_missing(record.get("study_id")) else f"study {record['study_id']}"
