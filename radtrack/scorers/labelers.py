"""The labelers by name."""

from collections.abc import Callable
from dataclasses import dataclass

from radtrack.errors import InputError, unknown
from radtrack.options import ScoringOptions
from radtrack.scorers.labels import Labeler
from radtrack.scorers.rules import RuleLabeler


@dataclass(frozen=True)
class LabelerKind:
    title: str
    load: Callable[[ScoringOptions], Labeler]
    why_unavailable: Callable[[ScoringOptions], str | None]


LABELERS = {"rules": LabelerKind("Rules", lambda _: RuleLabeler(), lambda _: None)}


def load_labeler(name: str, options: ScoringOptions) -> Labeler:
    if name not in LABELERS:
        raise unknown("labeler", name, LABELERS)
    if reason := LABELERS[name].why_unavailable(options):
        raise InputError(reason)
    return LABELERS[name].load(options)
