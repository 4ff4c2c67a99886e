"""What the scored studies and their predictions share with another split."""

import string
from collections.abc import Iterable, Sequence

from radtrack.records import Study
from radtrack.text import PREPARATIONS, has_words

_NOT_LETTERS = bytes(set(range(128)) - set(string.ascii_letters.encode()))


def copied_reports(reports: Iterable[str], training: Sequence[Study]) -> set[str]:
    """Those that repeat a training report, whatever their case, spacing and punctuation."""
    by_letters: dict[bytes, list[str]] = {}
    for report in filter(has_words, set(reports)):
        by_letters.setdefault(_letters(report), []).append(report)
    # Letters alone are quick to compare. The few reports that agree in them are then compared in their numbers too.
    originals = {study.reference for study in training if _letters(study.reference) in by_letters}
    known = {spelling for original in originals for spelling in _spellings(original)}
    return {report for group in by_letters.values() for report in group if _letters_and_digits(report) in known}


def shared_with(studies: Sequence[Study], others: Sequence[Study]) -> list[bool]:
    """Per study: its patient is among the others', or the study itself is."""
    patients = {other.patient for other in others if other.patient}
    # An id alone proves nothing, since some datasets number each split from 0.
    same = {(other.id, other.reference) for other in others}
    return [study.patient in patients or (study.id, study.reference) in same for study in studies]


def count_patients(studies: Iterable[Study]) -> int:
    """A study whose patient is unknown counts as one."""
    return len({study.patient or (study.id,) for study in studies})


def _letters(report: str) -> bytes:
    return report.lower().encode(errors="replace").translate(None, _NOT_LETTERS)


def _letters_and_digits(report: str) -> str:
    return "".join(filter(str.isalnum, report.lower()))


def _spellings(report: str) -> set[str]:
    """A model that was trained on cleaned reports repeats them without their list numbers."""
    return {_letters_and_digits(PREPARATIONS[name](report)) for name in ("none", "r2gen-iu", "r2gen-mimic")}
