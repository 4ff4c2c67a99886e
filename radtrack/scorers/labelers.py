"""The labelers by name."""

from collections.abc import Callable

from radtrack.errors import unknown
from radtrack.scorers.labels import Labeler
from radtrack.scorers.rules import RuleLabeler

LABELERS: dict[str, Callable[[], Labeler]] = {"rules": RuleLabeler}


def load_labeler(name: str) -> Labeler:
    if name not in LABELERS:
        raise unknown("labeler", name, LABELERS)
    return LABELERS[name]()
