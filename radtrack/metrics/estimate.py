"""Turns per-study statistics into scores with intervals."""

import math
from collections.abc import Mapping, Sequence

from radtrack.metrics.base import Measurement, Metric
from radtrack.records import Estimate
from radtrack.stats import Array, padded_interval, percentile_interval, resample_totals

RELIABLE_FROM = 10  # positives, and independent patients


def estimate(
    metrics: Sequence[Metric], measurements: Mapping[str, Measurement], clusters: Sequence[str], seed: int
) -> dict[str, Estimate]:
    """`clusters` names each study's patient; studies of one patient are resampled together."""
    statistics = {family: measurement.statistics for family, measurement in measurements.items()}
    totals = {family: rows.sum(axis=0) for family, rows in statistics.items()}
    resampled = resample_totals(statistics, clusters, seed)
    patients = len(set(clusters))
    estimates = {}
    for metric in metrics:
        value = float(metric.score(totals[metric.family]))
        low, high = _interval(metric, value, resampled[metric.family], seed) if patients > 1 else (math.nan, math.nan)
        positives = float(metric.positives(totals[metric.family])) if metric.positives else math.inf
        estimates[metric.key] = Estimate(
            metric.name,
            value,
            low,
            high,
            n=len(clusters),
            signature=measurements[metric.family].signature,
            reliable=min(positives, patients) >= RELIABLE_FROM,
        )
    return estimates


def _interval(metric: Metric, value: float, resampled: Array, seed: int) -> tuple[float, float]:
    if metric.padding:
        low, high = padded_interval(metric.score, resampled, *metric.padding, seed)
    else:
        low, high = percentile_interval(metric.score, resampled)
    # Resamples of a very small set can all fall on one side of its own score.
    return min(low, value), max(high, value)
