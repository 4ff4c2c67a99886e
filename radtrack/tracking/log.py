"""Copies a result into an MLflow run."""

import json
import logging
import math
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag
from mlflow.utils import name_utils
from mlflow.utils.mlflow_tags import (
    MLFLOW_DATASET_CONTEXT,
    MLFLOW_LOGGED_ARTIFACTS,
    MLFLOW_PARENT_RUN_ID,
    MLFLOW_RUN_NAME,
    MLFLOW_RUN_NOTE,
)

from radtrack import store
from radtrack.data.split import SYNTHETIC
from radtrack.hashing import digest
from radtrack.metrics.catalog import METRICS
from radtrack.records import Parameters, Result
from radtrack.reports.figures import figures
from radtrack.reports.wording import title
from radtrack.tracking.checkpoints import link_checkpoint, source_note

logger = logging.getLogger(__name__)

_TABLE = "samples.json"
_PACKAGES = ("radtrack", "mlflow", "numpy", "pycocoevalcap", "torch", "transformers", "peft")


def log_as_run(result: Result, name: str, parameters: Parameters, opened_run: str | None = None) -> str:
    """In a run of its own: the one that `mlflow run` opened, or else a new one."""
    if opened_run and mlflow.active_run():
        mlflow.end_run()
    with mlflow.start_run(opened_run, nested=mlflow.active_run() is not None) as active:
        client = MlflowClient()
        run = client.get_run(active.info.run_id)
        tags = {MLFLOW_RUN_NOTE: _description(result)}
        if _is_generated(run.info.run_name or ""):
            tags[MLFLOW_RUN_NAME] = name
        client.log_batch(run.info.run_id, tags=[RunTag(key, value) for key, value in tags.items()])
        _log(client, run, result, {**parameters, **result.parameters}, step=None)
    return str(run.info.run_id)


def log_into_active_run(result: Result, step: int | None) -> str:
    with _run_for(result) as run:
        _log(MlflowClient(), run, result, result.parameters, step)
    return str(run.info.run_id)


@contextmanager
def _run_for(result: Result) -> Iterator[Run]:
    """Scores that do not compare must not share a curve, so those of another task go to a child run."""
    active, child = mlflow.active_run(), None
    if active:
        run = mlflow.get_run(active.info.run_id)
        if _takes(run, result):
            if run.data.tags.get("radtrack.signature", str(result.signature)) != str(result.signature):
                logger.warning("This run already holds scores of other studies; its steps do not compare.")
            yield run
            return
        query = f"tags.{MLFLOW_PARENT_RUN_ID} = '{run.info.run_id}' and tags.radtrack.benchmark = '{result.benchmark}'"
        children = MlflowClient().search_runs([run.info.experiment_id], query)
        child = next((child.info.run_id for child in children if _takes(child, result)), None)
        if child is None:
            logger.warning("This run holds scores of another split or protocol, so these go to a child run.")
    with mlflow.start_run(child, run_name=None if child else title(result), nested=active is not None) as started:
        yield mlflow.get_run(started.info.run_id)


def _takes(run: Run, result: Result) -> bool:
    return all(run.data.tags.get(key, value) == value for key, value in _task_tags(result).items())


def _log(client: MlflowClient, run: Run, result: Result, parameters: Parameters, step: int | None) -> None:
    run_id, now = run.info.run_id, int(time.time() * 1000)
    folder = "" if step is None else f"step-{step}/"
    _log_artifacts(client, run_id, result, folder)
    client.log_inputs(run_id, datasets=[_dataset_input(result)])
    link_checkpoint(client, run_id, result.parameters)
    tables = json.loads(run.data.tags.get(MLFLOW_LOGGED_ARTIFACTS, "[]"))
    table = {"path": folder + _TABLE, "type": "table"}
    tags = {**_tags(result), MLFLOW_LOGGED_ARTIFACTS: json.dumps(tables if table in tables else [*tables, table])}
    client.log_batch(
        run_id,
        metrics=[Metric(key, value, now, step or 0) for key, value in _metrics(result) if math.isfinite(value)],
        # MLflow refuses a second value, and `mlflow run` has logged its own in shell quotes.
        params=[Param(key, str(value)) for key, value in parameters.items() if key not in run.data.params],
        tags=[RunTag(key, value) for key, value in tags.items()],
    )


def _metrics(result: Result) -> Iterator[tuple[str, float]]:
    for key, estimate in result.metrics.items():
        yield from ((key, estimate.value), (f"ci/{key}_low", estimate.low), (f"ci/{key}_high", estimate.high))
    for key, value in {"studies": result.n, **result.diagnostics}.items():
        yield f"diagnostics/{key}", value


def _task_tags(result: Result) -> dict[str, str]:
    task = {name: getattr(result.signature, name) for name in ("benchmark", "dataset", "split", "section")}
    task |= {name: result.parameters[f"scoring.{name}"] for name in ("text_prep", "reference_cut", "uncertain")}
    return {f"radtrack.{name}": str(value) for name, value in task.items()}


def _tags(result: Result) -> dict[str, str]:
    tags = {
        **_task_tags(result),
        "radtrack.signature": str(result.signature),
        **{f"radtrack.signature.{METRICS[key].family}": each.signature for key, each in result.metrics.items()},
        "radtrack.synthetic": str(result.dataset == SYNTHETIC).lower(),
        "radtrack.warnings": ",".join(notice.code for notice in result.warnings),
        "radtrack.skipped": ",".join(result.skipped),
        "radtrack.unreliable": ",".join(key for key, estimate in result.metrics.items() if not estimate.reliable),
        "radtrack.folder": str(result.folder or ""),
        "version.python": platform.python_version(),
    }
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            tags[f"version.{package}"] = version(package)
    return {key: value for key, value in tags.items() if value}


def _dataset_input(result: Result) -> DatasetInput:
    """It names and fingerprints the studies; it holds none of their text."""
    signature = result.signature
    dataset = Dataset(
        name=f"{signature.dataset}/{signature.split}",
        digest=digest([signature.ids, signature.references]),
        source_type="local",
        source=json.dumps({"uri": str(result.parameters.get("scoring.references", "in memory"))}),
        profile=json.dumps({"num_rows": result.n}),
    )
    return DatasetInput(dataset, [InputTag(MLFLOW_DATASET_CONTEXT, "evaluation")])


def _log_artifacts(client: MlflowClient, run_id: str, result: Result, folder: str) -> None:
    # Not log_table: it appends to an earlier table, and stages patient text in the system's temporary folder.
    files = {
        **store.result_files(result),
        store.PREDICTIONS: store.predictions_jsonl(result),
        _TABLE: result.samples.to_json(orient="split", index=False).encode(),
    }
    parent = result.folder if result.folder and result.folder.is_dir() else None
    with TemporaryDirectory(dir=parent, prefix=".upload-") as staging:
        for name, content in files.items():
            Path(staging, name).write_bytes(content)
        for name, figure in figures(result).items():
            figure.savefig(Path(staging, name), dpi=130)
        client.log_artifacts(run_id, staging, folder.rstrip("/") or None)


def _description(result: Result) -> str:
    lines = [f"**{title(result)}**", "", *source_note(result.parameters)]
    lines += [f"- {notice.message}" for notice in result.warnings]
    lines += [f"- Skipped {key}: {reason}" for key, reason in result.skipped.items()]
    return "\n".join(lines)[:5000]


def _is_generated(run_name: str) -> bool:
    """Such as "brave-owl-12". MLflow keeps no other record of whether the user chose the name."""
    words = run_name.split("-")
    adjectives, nouns = (getattr(name_utils, name, ()) for name in ("_GENERATOR_PREDICATES", "_GENERATOR_NOUNS"))
    return len(words) == 3 and words[0] in adjectives and words[1] in nouns and words[2].isdigit()
