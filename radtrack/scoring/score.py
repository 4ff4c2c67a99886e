"""Prepare, measure, estimate."""

from collections.abc import Mapping, Sequence

import pandas as pd

from radtrack.metrics.base import Measurement, Pairs
from radtrack.metrics.estimate import estimate
from radtrack.records import Notice, Result
from radtrack.scoring.checks import data_warnings, diagnose, interval_warnings, prediction_warnings
from radtrack.scoring.task import Task


def score_predictions(task: Task, predictions: Sequence[str], notices: Sequence[Notice] = ()) -> Result:
    """`predictions` follow the order of `task.studies`."""
    scored = len(task.studies)
    prepared = {text: task.prepare(text) for text in set(predictions)}
    pairs = Pairs(
        predictions=[prepared[text] for text in predictions],
        references=task.references[:scored],
        raw_predictions=predictions,
        raw_references=[study.reference for study in task.studies],
        preparation=task.preparation,
        other_references=task.references[scored:],
    )
    measurements = {family: measure(pairs) for family, measure in task.measures.items()}
    clusters = [f"patient {study.patient}" if study.patient else f"study {study.id}" for study in task.studies]
    estimates = estimate(task.metrics, measurements, clusters, task.options.seed)
    return Result(
        task.signature,
        estimates,
        samples=_sample_table(task, pairs, measurements),
        statistics={family: measurement.statistics for family, measurement in measurements.items()},
        skipped=task.skipped,
        warnings=(
            *notices,
            *data_warnings(task),
            *prediction_warnings(task, predictions, pairs.predictions),
            *interval_warnings(estimates),
        ),
        diagnostics=diagnose(task, predictions),
        parameters=task.parameters,
    )


def _sample_table(task: Task, pairs: Pairs, measurements: Mapping[str, Measurement]) -> pd.DataFrame:
    # MLflow's table view joins runs on the first column and compares the second.
    return pd.DataFrame(
        {
            "id": [study.id for study in task.studies],
            "prediction": pairs.raw_predictions,
            "reference": pairs.raw_references,
            **{m.key: m.score(measurements[m.family].statistics) for m in task.metrics if m.per_study},
            **{name: column for each in measurements.values() for name, column in each.columns.items()},
            "prepared_prediction": pairs.predictions,
            "prepared_reference": pairs.references,
            "patient": [study.patient or "" for study in task.studies],
        }
    )
