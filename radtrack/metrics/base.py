"""What a metric is made of: a measure gives one row per study, and a metric scores a sum of rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from radtrack.metrics.ngrams import NgramCounts, count_ngrams
from radtrack.stats import Array, Score, ratio


@dataclass(frozen=True)
class Pairs:
    """Prepared texts for the language metrics, and the reports as written for the clinical ones."""

    predictions: Sequence[str]
    references: Sequence[str]
    raw_predictions: Sequence[str]
    raw_references: Sequence[str]
    preparation: str  # how the prepared texts were made, for signatures
    other_references: Sequence[str] = ()  # the rest of the split, when only a part is scored

    @cached_property
    def ngrams(self) -> NgramCounts:
        return count_ngrams(self.predictions, self.references, self.other_references)


@dataclass(frozen=True)
class Measurement:
    statistics: Array  # (studies, k)
    signature: str
    columns: Mapping[str, Sequence[object]] = field(default_factory=dict)  # for the per-sample table


Measure = Callable[[Pairs], Measurement]


@dataclass(frozen=True, eq=False)
class Metric:
    key: str
    name: str  # as papers print it
    family: str  # metrics of one family share one measurement
    score: Score
    bounds: tuple[float, float] = (0.0, 1.0)
    higher_is_better: bool = True
    per_study: bool = False  # the score of a single row is worth a column in the per-sample table
    positives: Score | None = None  # how many positives the score rests on
    padding: tuple[Array, Array] | None = None  # see stats.padded_interval


def mean_statistics(values: Array) -> Array:
    """Rows whose sum gives a mean: the values, then a 1 that counts the study."""
    return np.column_stack([values, np.ones(len(values))])


def mean_of(column: int = 0) -> Score:
    return lambda totals: ratio(totals[..., column], totals[..., -1])
