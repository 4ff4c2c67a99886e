"""The two jobs from end to end: generate and score, or score what was generated elsewhere."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from radtrack import store
from radtrack.data.columns import PREDICTION, REFERENCE
from radtrack.data.datasets import load_split
from radtrack.data.images import locate_images
from radtrack.data.join import join
from radtrack.data.reports import Reports, read_reports
from radtrack.data.split import Split, split_from_references
from radtrack.errors import InputError
from radtrack.generate import generate
from radtrack.hashing import digest
from radtrack.loading import require_model_packages
from radtrack.models.base import Description, Generator, TrainingSampler
from radtrack.models.load import is_endpoint, load_generator
from radtrack.models.plugin import ReportWriter, callable_name
from radtrack.options import ModelOptions, ScoringOptions
from radtrack.private_files import write_atomically
from radtrack.prompts import check_template, make_cases
from radtrack.records import Parameters, Result, Study, prefixed
from radtrack.reports.wording import short_name
from radtrack.resources import peak_memory
from radtrack.scoring.score import score_predictions
from radtrack.scoring.task import Task, check_names, plan
from radtrack.uploads import Parent

Load = Callable[[str | ReportWriter, ModelOptions, TrainingSampler], Generator]


def run(
    checkpoint: str | ReportWriter,
    scoring: ScoringOptions,
    model: ModelOptions,
    out: Path | None,
    load: Load = load_generator,
) -> Result:
    """A caller that runs a checkpoint several times passes a `load` that keeps it in memory."""
    check_names(scoring)
    split = benchmark_split(scoring)
    # The checkpoint's own tokenizer is known only once it is loaded.
    task = None if scoring.reference_cut == "tokenizer" and not scoring.tokenizer else plan(split, scoring)
    check_template(model.prompt, split.studies[: scoring.limit])
    studies = locate_images(split.studies[: scoring.limit], Path(split.source).parent, model.images)

    def training(draw: Callable[[Sequence[Study]], Sequence[Study]]) -> list[Study]:
        assert split.training
        return locate_images(draw(split.training().studies), Path(split.source).parent, model.images)

    started = perf_counter()
    with local_checkpoint(checkpoint) as (local, origin):
        generator = load(local, model, training)
        described = generator.description
        task = task or plan(split, scoring.model_copy(update={"tokenizer": described.tokenizer}))
        load_seconds = perf_counter() - started
        name = checkpoint if isinstance(checkpoint, str) else callable_name(checkpoint)
        about = {"name": name, "family": described.family, "fingerprint": described.fingerprint}
        cases, notices = make_cases(studies, described)
        identity = _identity(task, described, model)
        # A callable in memory can change without a trace, as a model in training does.
        by_name = isinstance(checkpoint, str)
        folder = out or store.default_folder(_folder_name(task, name, identity), described.verifiable, by_name)
        with store.claim(folder, identity):
            store.reopen(folder, task.parameters, keep_predictions=described.verifiable)
            if by_name and out is None:
                store.borrow_predictions(folder, f"*-{digest(identity)[:8]}-*", from_finished=described.verifiable)
            generated = generate(generator, cases, folder / store.PREDICTIONS, model.batch_size, scoring.seed)
            result = score_predictions(task, generated.reports, [*described.warnings, *notices, *generated.warnings])
            costs = {"load_seconds": load_seconds, "generation_seconds": generated.seconds, **peak_memory()}
            result = replace(result, diagnostics={**result.diagnostics, "reports_resumed": generated.resumed, **costs})
            parameters = {
                **prefixed("checkpoint", {**about, **described.details, **origin}),
                **prefixed("generation", {**_generation(described), "batch_size": model.batch_size}),
            }
            return _saved(result, parameters, folder)


def score_file(
    predictions: Path, references: Path | None, scoring: ScoringOptions, missing_as_empty: bool, out: Path | None
) -> Result:
    check_names(scoring)
    listed = read_reports(references, REFERENCE, scoring.section) if references else None
    task = plan(reference_split(listed, scoring), scoring)
    reports = read_reports(predictions, PREDICTION, task.split.section)
    texts, notices = join(reports, task.split, task.studies, missing_as_empty)
    identity = {"studies": str(task.signature), "predictions": digest(texts)}
    folder = out or store.default_folder(_folder_name(task, predictions.stem, identity))
    with store.claim(folder, identity):
        result = score_predictions(task, texts, notices)
        store.reopen(folder, task.parameters)
        write_atomically(folder / store.PREDICTIONS, store.predictions_jsonl(result))
        return _saved(result, prefixed("predictions", {"file": str(predictions), "column": reports.column}), folder)


def benchmark_split(scoring: ScoringOptions) -> Split:
    return load_split(scoring, prefer_rexrank=scoring.bench.lower() == "rexrank")


def reference_split(references: Reports | None, scoring: ScoringOptions) -> Split:
    if references is None:
        return benchmark_split(scoring)
    if scoring.data:
        raise InputError("References were given twice. Pass either --data or --refs.")
    return split_from_references(references, scoring.dataset, scoring.split, scoring.section)


def track(result: Result, opened_run: str | None = None, parent: Parent | None = None) -> Result:
    """Copy a saved result to MLflow, which is imported only now."""
    from radtrack.tracking import upload

    return upload.track(result, opened_run, parent)


def inspect(checkpoint: str, trust_remote_code: bool) -> dict[str, Any]:
    if checkpoint.startswith("python:") or is_endpoint(checkpoint):
        raise InputError("A plug-in or a server has no weights to inspect. Name a file, a folder or a hub id.")
    require_model_packages()
    from radtrack.models.inspection import inspect_checkpoint

    with local_checkpoint(checkpoint) as (local, origin):
        return {**origin, **inspect_checkpoint(local, trust_remote_code)}


@contextmanager
def local_checkpoint(checkpoint: Any) -> Iterator[tuple[Any, Parameters]]:
    """A checkpoint that MLflow holds is copied here for the time of the run."""
    if not (isinstance(checkpoint, str) and checkpoint.startswith(("runs:/", "models:/"))):
        yield checkpoint, {}
        return
    from radtrack.tracking.checkpoints import download_checkpoint

    with TemporaryDirectory(prefix="radtrack-checkpoint-") as folder:
        path, origin = download_checkpoint(checkpoint, Path(folder))
        try:
            yield str(path), origin
        except InputError as error:
            raise InputError(str(error).replace(str(path), checkpoint)) from None


def _saved(result: Result, parameters: Parameters, folder: Path) -> Result:
    result = replace(result, folder=folder.resolve(), parameters={**result.parameters, **parameters})
    store.save(result, folder)
    return result


def _generation(described: Description) -> Parameters:
    return {"views": described.views, "prompt": described.prompt, **described.settings}


def _identity(task: Task, described: Description, model: ModelOptions) -> dict[str, Any]:
    """What must be the same for saved reports to be reused."""
    sampling = bool(described.settings.get("temperature"))
    return {
        "studies": str(task.signature),
        "checkpoint": described.fingerprint,
        "radtrack": version("radtrack"),
        "seed": task.options.seed if sampling or not described.verifiable else None,
        "batch_size": model.batch_size if sampling else None,
        **_generation(described),
    }


def _folder_name(task: Task, system: str, identity: dict[str, Any]) -> str:
    scoring = [task.preparation, task.options.uncertain, task.options.seed, [metric.key for metric in task.metrics]]
    readable = re.sub(r"[^\w.]+", "-", f"{task.signature.benchmark} {task.signature.dataset} {short_name(system)}")
    return f"{readable.strip('-')[:80]}-{digest(identity)[:8]}-{digest(scoring)[:4]}"
