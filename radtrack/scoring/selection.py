"""Which metrics a run computes, and which it must skip."""

from collections.abc import Iterator
from functools import cache

from radtrack.benchmarks import Benchmark
from radtrack.errors import InputError
from radtrack.metrics.base import Measure, Metric
from radtrack.metrics.catalog import FAMILIES, METRICS, find_metric
from radtrack.options import ScoringOptions
from radtrack.scorers.label_files import label_paths
from radtrack.scorers.labelers import LABELERS

_ONE_STUDY = "CIDEr weighs words by how few references hold them, so one study always scores 0. Score two or more."


def choose_metrics(
    benchmark: Benchmark, options: ScoringOptions, references: int
) -> tuple[list[Metric], dict[str, str]]:
    """What a user names must be available; the benchmark's own metrics are skipped with a reason."""

    @cache
    def why_not(family: str) -> str | None:
        if family == "cider" and references < 2:
            return _ONE_STUDY
        reasons = [*map(why_not, FAMILIES[family].needs), FAMILIES[family].why_unavailable(options)]
        return " ".join(filter(None, reasons)) or None

    metrics = [find_metric(key) for key in dict.fromkeys(options.metrics or _default_keys(benchmark, options))]
    skipped = {metric.key: reason for metric in metrics if (reason := why_not(metric.family))}
    for metric in metrics:
        if metric.key in skipped and (options.metrics or metric.family == options.labeler):
            raise InputError(f"Cannot compute {metric.key}. {skipped[metric.key]}")
    available = [metric for metric in metrics if metric.key not in skipped]
    return available, {key: reason for key, reason in skipped.items() if "/" not in key}


def load_measures(metrics: list[Metric], options: ScoringOptions) -> dict[str, Measure]:
    """A family comes after those that it needs."""
    names = (name for metric in metrics for name in (*FAMILIES[metric.family].needs, metric.family))
    return {name: FAMILIES[name].load(options) for name in dict.fromkeys(names)}


def _default_keys(benchmark: Benchmark, options: ScoringOptions) -> Iterator[str]:
    for key in benchmark.metrics:
        yield key
        yield from (detail for detail in METRICS if detail.startswith(f"{key.removesuffix('_combined')}/"))
    from_files = label_paths(options)
    for labeler in [*([options.labeler] if options.labeler else ["chexbert", "rules"]), *from_files]:
        if labeler in LABELERS:
            yield from (metric.key for metric in FAMILIES[labeler].metrics)
