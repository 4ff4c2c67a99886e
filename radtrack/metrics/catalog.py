"""Every metric by key, and the measure behind each family."""

from functools import partial

from radtrack.metrics import bleu, cider, clinical, meteor, rouge
from radtrack.metrics.base import Measure, Metric
from radtrack.options import ScoringOptions
from radtrack.scorers.labelers import LABELERS, load_labeler
from radtrack.scorers.meteor import find_java

METRICS: dict[str, Metric] = {
    metric.key: metric
    for metric in (
        *bleu.METRICS,
        *rouge.METRICS,
        *meteor.METRICS,
        *cider.METRICS,
        *clinical.clinical_metrics("rules", "Rules"),
    )
}

_TEXT_MEASURES: dict[str, Measure] = {
    "bleu": bleu.measure_corpus_bleu,
    "sentence_bleu": bleu.measure_sentence_bleu,
    "rouge_l": rouge.measure_rouge_l,
    "meteor": meteor.measure_meteor,
    "cider": cider.measure_cider,
}


def why_unavailable(family: str, references: int) -> str | None:
    """What keeps a family from being measured on a split of this size, and the way out."""
    if family == "meteor" and not find_java():
        return (
            "METEOR needs Java, and none was found. Install it with `conda install -c conda-forge openjdk` "
            "or `apt install default-jre-headless`."
        )
    if family == "cider" and references < 2:
        return "CIDEr weighs words by how few references hold them, so one study always scores 0. Score two or more."
    return None


def load_measure(family: str, options: ScoringOptions) -> Measure:
    if family in LABELERS:
        return partial(clinical.measure_clinical, family, load_labeler(family), options.uncertain)
    return _TEXT_MEASURES[family]
