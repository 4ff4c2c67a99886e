"""Generates reports in batches and appends them to a file, from which a killed run resumes."""

import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from radtrack.data.fields import as_text
from radtrack.errors import InputError
from radtrack.hashing import digest, files_digest
from radtrack.models.base import Case, Generator
from radtrack.private_files import open_private, write_atomically
from radtrack.records import Notice

logger = logging.getLogger(__name__)

_LOG_EVERY_SECONDS = 30  # where stderr is a log file and can show no bar


@dataclass(frozen=True)
class Generated:
    reports: list[str]
    resumed: int
    seconds: float
    warnings: list[Notice]


def generate(generator: Generator, cases: Sequence[Case], file: Path, batch_size: int, seed: int) -> Generated:
    inputs = {case.id: digest([files_digest(case.image_paths), case.prompt, dict(case.context)]) for case in cases}
    reports = _still_valid(file, inputs)
    if resumed := len(reports):
        logger.info("Reusing %d of %d reports from %s.", resumed, len(cases), file)
    write_atomically(file, _lines(reports, inputs))
    pending = [case for case in cases if case.id not in reports]
    started = logged = perf_counter()
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with open_private(file, "ab") as journal, Progress(*columns, console=console, redirect_stdout=False) as progress:
        bar = progress.add_task("Generating", total=len(cases), completed=resumed)
        for start in range(0, len(pending), batch_size):
            # Fresh copies, so that the images that a case keeps are freed with its batch.
            batch = [replace(case) for case in pending[start : start + batch_size]]
            # The seed follows the studies, so a resumed run samples what an undisturbed one would.
            batch_seed = int(digest([seed, batch[0].id]), 16) % 2**31
            written = _checked(generator.generate(batch, batch_seed), batch)
            journal.write(_lines(written, inputs))
            journal.flush()
            os.fsync(journal.fileno())
            reports |= written
            progress.advance(bar, len(batch))
            if not console.is_terminal and perf_counter() - logged > _LOG_EVERY_SECONDS:
                logger.info("Generated %d of %d reports.", len(reports), len(cases))
                logged = perf_counter()
    message = (
        f"{resumed} reports come from an interrupted run, and radtrack cannot see whether the model has changed "
        "since. If it has, delete the run folder and start again."
    )
    warnings = [Notice("resumed_unverified", message)] if resumed and not generator.description.verifiable else []
    return Generated([reports[case.id] for case in cases], resumed, perf_counter() - started, warnings)


def _checked(output: object, batch: Sequence[Case]) -> dict[str, str]:
    is_list = isinstance(output, Iterable) and not isinstance(output, str | bytes | Mapping | Set)
    reports = list(output) if is_list and isinstance(output, Iterable) else []
    if len(reports) != len(batch) or not all(isinstance(report, str) for report in reports):
        kinds = "/".join(sorted({type(report).__name__ for report in reports}))
        got = f"{len(reports)} items ({kinds})" if is_list else f"a {type(output).__name__}"
        raise InputError(
            f"The generator returned {got} for {len(batch)} cases, starting with {batch[0].id}. "
            "It takes a list of cases and must return a list with one str for each."
        )
    return {case.id: as_text(str(report), case.id) or "" for case, report in zip(batch, reports, strict=True)}


def _lines(reports: Mapping[str, str], inputs: Mapping[str, str]) -> bytes:
    rows = ({"id": study_id, "prediction": report, "input": inputs[study_id]} for study_id, report in reports.items())
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _still_valid(file: Path, inputs: Mapping[str, str]) -> dict[str, str]:
    """Saved reports, less a line torn by a kill and those whose images or prompt have changed."""
    reports = {}
    for line in file.read_bytes().splitlines() if file.exists() else []:
        try:
            row = json.loads(line)
            if inputs[row["id"]] == row["input"] and isinstance(row["prediction"], str):
                reports[row["id"]] = row["prediction"]
        except (ValueError, KeyError, TypeError):
            continue
    return reports
