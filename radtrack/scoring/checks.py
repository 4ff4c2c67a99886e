"""Counts and warnings that tell a reader how far to trust a run's scores."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from radtrack.benchmarks import find_benchmark
from radtrack.data.split import SYNTHETIC
from radtrack.errors import examples
from radtrack.metrics.estimate import RELIABLE_FROM
from radtrack.records import Estimate, Notice
from radtrack.scoring.task import Task
from radtrack.text import has_words

_ODD_SPACING = re.compile(r"[^\S ]|^ | $")
_SPECIAL_TOKEN = re.compile(r"</?s>|<pad>|<\|\w+\|>|\[(CLS|SEP|PAD)\]")
_SECTION_LABEL = re.compile(r"\b(findings|impression) ?:", re.IGNORECASE)
_COLLAPSE_FROM_STUDIES = 20
_COLLAPSE_SHARE = 0.1  # of the number of distinct references


def diagnose(task: Task, predictions: Sequence[str]) -> dict[str, float]:
    return {
        "distinct_reports": len(_tally(predictions)),
        "empty_reports": sum(not has_words(prediction) for prediction in predictions),
        "references_cut": task.references_cut,
        "studies_without_reference": len(task.split.ids) - len(task.split.studies),
    }


def data_warnings(task: Task) -> Iterator[Notice]:
    split, scored = task.split, len(task.studies)
    if split.dataset == SYNTHETIC:
        yield Notice("synthetic", "The images and reports are synthetic. These scores say nothing about real data.")
    published = find_benchmark(task.options.bench).protocol(split.dataset).sizes.get(split.name)
    if published and published != len(split.ids):
        message = f"This {split.name} split has {len(split.ids)} studies; the published one has {published}."
        yield Notice("split_size", f"{message} The scores do not compare with papers.")
    if scored < len(split.studies):
        yield Notice("limited", f"Only the first {scored} of {len(split.studies)} studies were scored.")
    with_reference = {study.id for study in split.studies}
    if left_out := [study_id for study_id in split.ids if study_id not in with_reference]:
        yield Notice(
            "no_reference", f"{len(left_out)} studies have no reference and are left out ({examples(left_out)})."
        )
    if empty := [study.id for study in task.studies if not has_words(study.reference)]:
        yield Notice("empty_references", f"{len(empty)} references have no words ({examples(empty)}); they are scored.")
    if task.references_cut:
        message = f"--reference-cut {task.options.reference_cut} changed {task.references_cut} of {scored} references."
        yield Notice("references_cut", message)


def prediction_warnings(task: Task, predictions: Sequence[str], prepared: Sequence[str]) -> Iterator[Notice]:
    scored = len(predictions)
    references = [study.reference for study in task.studies]
    if empty := [study.id for study, text in zip(task.studies, predictions, strict=True) if not has_words(text)]:
        message = f"{len(empty)} of {scored} predictions have no words ({examples(empty)}); they stay in every score."
        yield Notice("empty_reports", message)
    tally = _tally(predictions)
    if scored >= _COLLAPSE_FROM_STUDIES and len(tally) <= max(1, _COLLAPSE_SHARE * len(_tally(references))):
        share = max(tally.values()) / scored
        count = "1 distinct report" if len(tally) == 1 else f"{len(tally)} distinct reports"
        yield Notice("collapse", f"Only {count} for {scored} studies; the commonest covers {share:.0%}.")
    for code, pattern, texts, problem in (
        ("odd_spacing", _ODD_SPACING, prepared, "line breaks, tabs or outer spaces that this text preparation keeps"),
        ("special_tokens", _SPECIAL_TOKEN, predictions, "special tokens such as </s>"),
        ("section_labels", _SECTION_LABEL, predictions if "+" not in task.split.section else [], "section labels"),
    ):
        if hits := sum(bool(pattern.search(text)) for text in texts if has_words(text)):
            yield Notice(code, f"{hits} of {scored} predictions hold {problem}, which lowers their language scores.")
    if list(predictions) == references or list(prepared) == list(task.references[:scored]):
        yield Notice(
            "identical", "Every prediction equals its reference. Check that the right file and column were read."
        )


def interval_warnings(estimates: Mapping[str, Estimate]) -> Iterator[Notice]:
    if unreliable := [key for key, estimate in estimates.items() if not estimate.reliable]:
        yield Notice(
            "unreliable_interval",
            f"{len(unreliable)} of {len(estimates)} intervals are unreliable, with fewer than {RELIABLE_FROM} "
            f"positives or patients ({examples(unreliable)}).",
        )


def _tally(reports: Sequence[str]) -> Counter[str]:
    return Counter(" ".join(report.lower().split()) for report in reports)
