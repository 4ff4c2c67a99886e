"""Turns studies into the cases that a generator sees: its choice of views, and its prompt."""

import re
from collections.abc import Sequence

from radtrack.data.fields import CONTEXT
from radtrack.errors import InputError, unknown
from radtrack.models.base import Case, Description
from radtrack.records import Notice, Study

_PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")  # other braces, as in a JSON example, are plain text
_UNKNOWN = "unknown"


def check_template(template: str | None, studies: Sequence[Study]) -> None:
    for name in _PLACEHOLDER.findall(template or ""):
        if name not in CONTEXT:
            raise unknown("field in --prompt:", name, CONTEXT)
        if not any(study.context.get(name) for study in studies):
            raise InputError(f"--prompt uses {{{name}}}, but no study has one. Add '{name}' to the dataset's records.")


def make_cases(studies: Sequence[Study], description: Description) -> tuple[list[Case], list[Notice]]:
    notices = []
    frontal_only = description.views == "frontal"
    if frontal_only and (count := sum(study.frontal is None and len(study.image_paths) > 1 for study in studies)):
        message = f"No image of {count} studies is marked as frontal, so the first was used; it may be lateral."
        notices.append(Notice("unknown_view", f"{message} List each record's `views` in the dataset."))
    if description.views_assumed and any(len(study.image_paths) > 1 for study in studies):
        message = "The checkpoint does not say how it reads several views, so it was given all of them."
        notices.append(Notice("views_assumed", f"{message} If it was trained on single images, pass --views frontal."))
    for name in dict.fromkeys(_PLACEHOLDER.findall(description.prompt or "")):
        if count := sum(not study.context.get(name) for study in studies):
            notices.append(
                Notice("missing_context", f"{count} studies have no {name}; their prompt says '{_UNKNOWN}'.")
            )
    cases = [
        Case(
            study.id,
            (study.image_paths[study.frontal or 0],) if frontal_only else study.image_paths,
            description.prompt and _fill(description.prompt, study),
            study.context,
        )
        for study in studies
    ]
    return cases, notices


def _fill(template: str, study: Study) -> str:
    return _PLACEHOLDER.sub(lambda match: study.context.get(match[1]) or _UNKNOWN, template)
