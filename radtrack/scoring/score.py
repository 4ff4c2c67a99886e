"""Prepare, measure, estimate."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from radtrack.metrics.base import Measurement, Metric, Pairs
from radtrack.metrics.estimate import estimate
from radtrack.records import LazyMap, Notice, Result, clusters_of
from radtrack.scoring.checks import data_warnings, diagnose, interval_warnings, prediction_warnings
from radtrack.scoring.task import Task
from radtrack.stats import Array
from radtrack.text import CLINICAL_PREPARATIONS


def score_predictions(
    task: Task, predictions: Sequence[str], notices: Sequence[Notice] = (), heatmaps: Sequence[LazyMap] = ()
) -> Result:
    """`predictions` and `heatmaps` follow the order of `task.studies`."""
    pairs = _pairs(task, predictions, heatmaps)
    for family, measure in task.measures.items():
        pairs.measured[family] = measure(pairs)
    measurements = pairs.measured
    samples = _sample_table(task, predictions, pairs, measurements)
    estimates = estimate(task.metrics, measurements, clusters_of(samples), task.options.seed, samples)
    return Result(
        task.signature,
        estimates,
        samples,
        statistics={family: measurement.statistics for family, measurement in measurements.items()},
        skipped=task.skipped,
        warnings=(
            *notices,
            *data_warnings(task),
            *prediction_warnings(task, predictions, pairs.predictions),
            *(notice for measurement in measurements.values() for notice in measurement.warnings),
            *interval_warnings(estimates),
        ),
        diagnostics={
            **diagnose(task, predictions),
            **{name: value for each in measurements.values() for name, value in each.diagnostics.items()},
        },
        parameters=task.parameters,
    )


def _pairs(task: Task, predictions: Sequence[str], heatmaps: Sequence[LazyMap]) -> Pairs:
    scored = len(task.studies)
    by_text = {text: task.prepare(text) for text in set(predictions)}
    prepared = [by_text[text] for text in predictions]
    written = [study.reference for study in task.studies]
    keeps_meaning = task.options.text_prep in CLINICAL_PREPARATIONS
    return Pairs(
        predictions=prepared,
        references=task.references[:scored],
        clinical_predictions=prepared if keeps_meaning else predictions,
        clinical_references=list(map(task.prepare_reference, written)) if keeps_meaning else written,
        preparation=task.preparation,
        other_references=task.references[scored:],
        clinical_preparation=f"prep:{task.options.text_prep}" if keeps_meaning else None,
        studies=task.studies,
        heatmaps=heatmaps,
    )


def _sample_table(
    task: Task, predictions: Sequence[str], pairs: Pairs, measurements: Mapping[str, Measurement]
) -> pd.DataFrame:
    regions = [study.region for study in task.studies]
    # MLflow's table view joins runs on the first column and compares the second.
    return pd.DataFrame(
        {
            "id": [study.id for study in task.studies],
            "prediction": predictions,
            "reference": [study.reference for study in task.studies],
            **({"region": regions} if any(regions) else {}),
            **{m.key: _per_study(m, measurements[m.family].statistics) for m in task.metrics if m.per_study},
            **{name: column for each in measurements.values() for name, column in each.columns.items()},
            "prepared_prediction": pairs.predictions,
            "prepared_reference": pairs.references,
            "patient": [study.patient or "" for study in task.studies],
        }
    )


def _per_study(metric: Metric, statistics: Array) -> Array:
    return np.where(metric.rows(statistics, None), metric.score(statistics), np.nan)
