"""Every option, declared once for the command line, `mlflow run`, sweep specs and the Python API."""

from typing import Any

from radtrack.errors import unknown
from radtrack.options.base import Options, flag
from radtrack.options.model import Decoding, ModelOptions, Views
from radtrack.options.scoring import ScoringOptions

__all__ = ["Decoding", "ModelOptions", "Options", "ScoringOptions", "Views", "flag", "parse_run_options"]


def parse_run_options(values: dict[str, Any]) -> tuple[ScoringOptions, ModelOptions]:
    scoring = {name: value for name, value in values.items() if name in ScoringOptions.model_fields}
    model = {name: value for name, value in values.items() if name in ModelOptions.model_fields}
    for name in values.keys() - scoring.keys() - model.keys():
        raise unknown("option", name, [*ScoringOptions.model_fields, *ModelOptions.model_fields])
    return ScoringOptions.parse(scoring), ModelOptions.parse(model)
