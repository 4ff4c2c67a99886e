"""Generates reports in batches and appends them to a journal, from which a killed run resumes."""

import gc
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any

from radtrack.data.fields import as_text
from radtrack.data.gaze import checked_map
from radtrack.errors import InputError, RadtrackError, examples
from radtrack.hashing import digest, file_sha256
from radtrack.journal import Entry, Journal
from radtrack.models.base import Case, Generator
from radtrack.models.saliency import derive_heatmaps, heatmap_source
from radtrack.progress import progress
from radtrack.records import Heatmaps, Notice

logger = logging.getLogger(__name__)

_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory")  # CUDA's and MPS's, then the CPU's


@dataclass(frozen=True)
class Generated:
    reports: list[str]
    heatmaps: Heatmaps | None
    resumed: int
    seconds: float
    warnings: list[Notice]


@dataclass(frozen=True)
class Sources:
    """Run folders of the same generator and settings, whose reports need not be written again."""

    found: Sequence[Path] = ()
    just_made: Sequence[Path] = ()  # by this process, so the model cannot have changed since


def generate(
    generator: Generator,
    cases: Sequence[Case],
    folder: Path,
    batch_size: int,
    seed: int,
    with_heatmaps: bool,
    sources: Sources,
) -> Generated:
    journal, started = Journal(folder), perf_counter()
    inputs = _inputs(generator, cases)
    entries = journal.valid(inputs)
    fresh = _borrowed(journal, inputs, entries.keys(), sources.just_made)
    entries |= fresh
    entries |= _borrowed(journal, inputs, entries.keys(), sources.found)
    batches = _batches(cases, entries.keys(), batch_size, _in_whole_batches(generator, cases, entries.keys()))
    for case in (case for batch in batches for case in batch):
        entries.pop(case.id, None)
    if resumed := len(entries):
        logger.info("Reusing %d of %d reports.", resumed, len(cases))
    if not generator.description.verifiable:  # the mark goes with a report into the runs that borrow it
        entries |= {study: replace(entries[study], unverified=True) for study in entries.keys() - fresh.keys()}
    journal.rewrite(entries.values())

    def write(batch: Sequence[Case]) -> list[Entry]:
        # The seed follows the studies, so a resumed run samples what an undisturbed one would.
        outputs = _checked(generator.generate(batch, int(digest([seed, batch[0].id]), 16) % 2**31), batch)
        return [_entry(journal, case.id, inputs[case.id], *output) for case, output in zip(batch, outputs, strict=True)]

    def derive(batch: Sequence[Case]) -> list[Entry]:
        maps = derive_heatmaps(generator, batch, [entries[case.id].prediction for case in batch])
        return [journal.with_heatmap(entries[case.id], heatmap) for case, heatmap in zip(batch, maps, strict=True)]

    _work("Generating", write, batches, journal, entries, len(cases))
    if derived := with_heatmaps and heatmap_source(generator):
        mapped = {study for study, entry in entries.items() if entry.heatmap}
        _work("Deriving heatmaps", derive, _batches(cases, mapped, batch_size, False), journal, entries, len(cases))
    ordered = [entries[case.id] for case in cases]
    journal.rewrite(ordered)
    unverified = sum(bool(entry.unverified) for entry in ordered)
    return Generated(
        [entry.prediction for entry in ordered],
        saved_heatmaps(journal, ordered, derived or "model output") if with_heatmaps else None,
        resumed,
        perf_counter() - started,
        [_unverified(unverified, [str(other) for other in sources.found if other != folder])] if unverified else [],
    )


def _unverified(count: int, lenders: Sequence[str]) -> Notice:
    first = f"delete the unfinished {examples(lenders)}, and " if lenders else ""
    return Notice(
        "resumed_unverified",
        f"{count} reports come from an interrupted run, and radtrack cannot see whether the model has changed since. "
        f"If it has, {first}run this again.",
    )


def saved_heatmaps(journal: Journal, entries: Sequence[Entry], source: str) -> Heatmaps | None:
    absent = [entry.id for entry in entries if not entry.heatmap]
    if 0 < len(absent) < len(entries):
        raise InputError(
            f"{len(absent)} of {len(entries)} studies have no predicted heatmap ({examples(absent)}). "
            "Give one for every study, or choose --metrics that need none."
        )
    return None if absent else Heatmaps(list(map(journal.heatmap, entries)), source)


def _inputs(generator: Generator, cases: Sequence[Case]) -> dict[str, str]:
    content = cache(file_sha256)
    is_code = generator.description.family == "python"  # any other generator sees the context only in its prompt
    return {
        case.id: digest(
            [digest(list(map(content, case.image_paths))), case.prompt, dict(case.context) if is_code else {}]
        )
        for case in cases
    }


def _borrowed(
    journal: Journal, inputs: Mapping[str, str], present: Set[str], folders: Sequence[Path]
) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for other in map(Journal, folders):
        wanted = {study: value for study, value in inputs.items() if study not in present and study not in entries}
        for study, entry in other.valid(wanted).items() if wanted else ():
            entries[study] = journal.with_heatmap(entry, other.heatmap(entry)()) if entry.heatmap else entry
    return entries


def _in_whole_batches(generator: Generator, cases: Sequence[Case], done: Set[str]) -> bool:
    """Whether a report may depend on its neighbours, so that a torn batch must be written again as it was."""
    interrupted = all(case.id in done for case in cases[: len(done)])
    described = generator.description
    return bool(described.settings.get("temperature")) or (described.family == "python" and interrupted)


def _batches(cases: Sequence[Case], done: Set[str], size: int, whole: bool) -> list[list[Case]]:
    chosen = cases if whole else [case for case in cases if case.id not in done]
    batches = (list(chosen[start : start + size]) for start in range(0, len(chosen), size))
    return [batch for batch in batches if any(case.id not in done for case in batch)]


def _work(
    activity: str,
    step: Callable[[Sequence[Case]], list[Entry]],
    batches: Sequence[Sequence[Case]],
    journal: Journal,
    entries: dict[str, Entry],
    total: int,
) -> None:
    with progress(activity, total, total - sum(map(len, batches))) as advance:
        for finished in _within_memory(step, batches):
            journal.append(finished)
            entries |= {entry.id: entry for entry in finished}
            advance(len(finished))


def _within_memory(
    step: Callable[[Sequence[Case]], list[Entry]], batches: Sequence[Sequence[Case]]
) -> Iterator[list[Entry]]:
    """Halves a batch that does not fit, and keeps the smaller size from then on."""
    most = sys.maxsize
    for batch in batches:
        while batch:
            try:
                # Fresh copies, so that the images that a case keeps are freed with its batch.
                finished = step([replace(case) for case in batch[:most]])
            except (MemoryError, RuntimeError) as error:
                if not isinstance(error, MemoryError) and not any(sign in str(error) for sign in _OUT_OF_MEMORY):
                    raise
                finished = []
            if finished:
                yield finished
                batch = batch[len(finished) :]
            else:
                most = _smaller(min(most, len(batch)), batch[0].id)


def _smaller(size: int, study: str) -> int:
    if size == 1:
        raise RadtrackError(
            f"Out of memory on {study} alone. Try fewer --num-beams, a smaller --dtype or another --device."
        )
    logger.warning("Out of memory with %d studies at once; going on with %d.", size, size // 2)
    gc.collect()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    return size // 2


def _checked(output: object, batch: Sequence[Case]) -> list[tuple[str, Any]]:
    is_list = isinstance(output, Iterable) and not isinstance(output, str | bytes | Mapping | Set)
    items = list(output) if is_list and isinstance(output, Iterable) else []
    pairs = [tuple(item) if isinstance(item, tuple | list) and len(item) == 2 else (item, None) for item in items]
    if len(items) != len(batch) or not all(isinstance(report, str) for report, _ in pairs):
        kinds = "/".join(sorted({type(item).__name__ for item in items}))
        got = f"{len(items)} items ({kinds})" if is_list else f"a {type(output).__name__}"
        raise InputError(
            f"The generator returned {got} for {len(batch)} cases, starting with {batch[0].id}. It takes a list of "
            "cases and must return a list with one str for each, or one (report, heatmap) pair."
        )
    return [(str(report), heatmap) for report, heatmap in pairs]


def _entry(journal: Journal, study: str, inputs: str, report: str, heatmap: Any) -> Entry:
    entry = Entry(study, as_text(report, study) or "", inputs)
    return entry if heatmap is None else journal.with_heatmap(entry, checked_map(heatmap, f"The generator, on {study}"))
