"""From a report to its labels."""

import re
from collections.abc import Sequence

from radtrack.scorers.labels import Label, Labels, Status

_MENTIONS = {
    "Enlarged Cardiomediastinum": r"widened mediastinum",
    "Cardiomegaly": r"cardiomegaly|heart is enlarged",
    "Lung Opacity": r"opacit(?:y|ies)|infiltrates?|airspace disease",
    "Lung Lesion": r"nodules?|mass(?:es)?",
    "Edema": r"o?edema",
    "Consolidation": r"consolidations?",
    "Pneumonia": r"pneumonia",
    "Atelectasis": r"atelectasis",
    "Pneumothorax": r"pneumothorax",
    "Pleural Effusion": r"effusions?",
    "Pleural Other": r"pleural thickening",
    "Fracture": r"fractures?",
    "Support Devices": r"tubes?|catheters?|pacemaker",
}
_CUES = {"stop": r"[.;]", "negation": r"\b(?:no|without)\b", "hedge": r"\b(?:may|possible)\b"}
_CUE_STATUS = {"negation": Status.NEGATIVE, "hedge": Status.UNCERTAIN}
_NAMES = [*_MENTIONS, *_CUES]
_PATTERN = re.compile("|".join(f"({p})" for p in [*_MENTIONS.values(), *_CUES.values()]), re.IGNORECASE)


class RuleLabeler:
    """Labels reports by rule, with no model and no download."""

    @property
    def fingerprint(self) -> str:
        return "rules-0"

    def label(self, reports: Sequence[str]) -> list[Labels]:
        return [_label_report(report) for report in reports]


def _label_report(report: str) -> Labels:
    labels: Labels = {}
    status, cue_start = Status.POSITIVE, None
    for match in _PATTERN.finditer(report):
        name = _NAMES[(match.lastindex or 1) - 1]
        if name == "stop":
            status, cue_start = Status.POSITIVE, None
        elif name in _CUE_STATUS:
            status, cue_start = _CUE_STATUS[name], match.start()
        else:
            labels[name] = Label(status, (match.start() if cue_start is None else cue_start, match.end()))
    present = {name for name, label in labels.items() if label.status is not Status.NEGATIVE}
    if present <= {"Support Devices"} and any(character.isalpha() for character in report):
        labels["No Finding"] = Label(Status.POSITIVE)
    return labels
