"""Tells which runs come from the same system."""

import re
from collections.abc import Mapping

from radtrack.hosts import without_passwords
from radtrack.records import Result


def system_source(result: Result) -> str:
    """The checkpoint or the predictions file, if the run names one."""
    source = result.parameters.get("checkpoint.name") or result.parameters.get("predictions.file")
    return without_passwords(str(source or ""))


def system_name(result: Result) -> str:
    return short_name(system_source(result))


def short_name(source: str) -> str:
    """Without the folder and the ending."""
    last = re.split(r"[/\\]", source.rstrip("/\\"))[-1]
    return re.sub(r"\.(pth|csv|tsv|jsonl?|parquet|txt)$", "", last)


def system_rows(runs: Mapping[str, Result]) -> dict[str, list[str]]:
    """The runs of each row of a leaderboard, by the row's label. A row has at most one run per signature."""
    rows: list[list[str]] = []
    for name, result in runs.items():
        free = [
            row
            for row in rows
            if _source(result)
            and _source(result) == _source(runs[row[0]])
            and all(runs[other].signature != result.signature for other in row)
        ]
        if free:
            max(free, key=lambda row: _settings(result) == _settings(runs[row[0]])).append(name)
        else:
            rows.append([name])
    labels = [_label(row, runs[row[0]]) for row in rows]
    return {
        label if label and labels.count(label) == 1 and (label in row or label not in runs) else row[0]: row
        for label, row in zip(labels, rows, strict=True)
    }


def _label(row: list[str], first: Result) -> str:
    """What the runs' names share before any parenthesis, or else the system's own name."""
    if len(row) == 1:
        return row[0]
    stems = {name.partition(" (")[0] for name in row}
    return stems.pop() if len(stems) == 1 else system_name(first)


def _source(result: Result) -> tuple[object, ...] | None:
    names = ("checkpoint.fingerprint", "predictions.file", "predictions.column")
    source = tuple(result.parameters.get(name) for name in names)
    return source if any(source) else None


def _settings(result: Result) -> dict[str, object]:
    return {name: value for name, value in result.parameters.items() if name.startswith("generation.")}
