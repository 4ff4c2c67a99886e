"""The commands. Each imports its work when it is called, so that --help is instant."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from radtrack.cli.flags import with_options
from radtrack.errors import InputError
from radtrack.options import ModelOptions, ScoringOptions, parse_run_options
from radtrack.paths import user_path

app = typer.Typer(
    help="Benchmark chest X-ray report generators, with confidence intervals, in MLflow.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, and those hold reports
    context_settings={"help_option_names": ["-h", "--help"]},
)

_CHECKPOINT = "A folder, a .pth file, a hub id, runs:/..., models:/..., python:MODULE:FACTORY or a server's URL."
Out = Annotated[Path | None, typer.Option(help="The run folder. Default: one under ./radtrack-runs.")]
NoTrack = Annotated[bool, typer.Option("--no-track", help="Do not log to MLflow.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a table.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"radtrack {version('radtrack')}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
@with_options(Scoring=ScoringOptions, Model=ModelOptions)
def run(
    ckpt: Annotated[str, typer.Option(help=_CHECKPOINT, show_default=False)] = "",
    out: Out = None,
    no_track: NoTrack = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Generate reports with a checkpoint, score them, and log the run."""
    scoring, model = parse_run_options(options)
    if not ckpt:
        raise InputError(f"No checkpoint: pass --ckpt (with `mlflow run`, -P ckpt=...). {_CHECKPOINT}")
    from radtrack import pipeline
    from radtrack.cli.display import show_result

    opened_run = os.environ.get("MLFLOW_RUN_ID")  # a plug-in that uses MLflow would take it
    with redirect_stdout(sys.stderr):  # a plug-in's prints must not spoil --json
        result = pipeline.run(ckpt, scoring, model, out and user_path(out))
        result = result if no_track else pipeline.track(result, opened_run)
    show_result(result, json)


@app.command()
@with_options(Scoring=ScoringOptions)
def score(
    predictions: Annotated[Path, typer.Argument(help="A .csv, .tsv, .json, .jsonl, .parquet or .txt file.")],
    refs: Annotated[Path | None, typer.Option(help="A file of references, in place of --data.")] = None,
    missing: Annotated[
        Literal["error", "empty"], typer.Option(help="What a study without a prediction counts as.")
    ] = "error",
    out: Out = None,
    no_track: NoTrack = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Score predictions that were made elsewhere, and log the run."""
    scoring = ScoringOptions.parse(options)
    from radtrack import pipeline
    from radtrack.cli.display import show_result

    with redirect_stdout(sys.stderr):
        result = pipeline.score_file(
            user_path(predictions), refs and user_path(refs), scoring, missing == "empty", out and user_path(out)
        )
        result = result if no_track else pipeline.track(result)
    show_result(result, json)


@app.command()
def label(
    reports: Annotated[Path, typer.Argument(help="A file of reports, in any format that `score` reads.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    labeler: Annotated[str, typer.Option(help="The labeler.")] = "rules",
    spans: Annotated[bool, typer.Option("--spans", help="Add the words that decided each label.")] = False,
) -> None:
    """Label reports with the 14 CheXpert observations."""
    from radtrack.labelling import label_file

    label_file(user_path(reports), labeler, user_path(out), spans)


@app.command()
def inspect(
    ckpt: Annotated[str, typer.Argument(help="A .pth file, a folder, a hub id, runs:/... or models:/...")],
    trust_remote_code: Annotated[bool, typer.Option("--trust-remote-code", help="Run a model's own code.")] = False,
    json: Json = False,
) -> None:
    """Say what a checkpoint is and what it needs, without loading its language model."""
    from radtrack import pipeline
    from radtrack.cli.display import show_facts

    with redirect_stdout(sys.stderr):
        facts = pipeline.inspect(ckpt, trust_remote_code)
    show_facts(facts, json)


@app.command()
def demo(folder: Annotated[Path, typer.Option(help="Where the demo's files go.")] = Path("radtrack-demo")) -> None:
    """Train two tiny models on synthetic radiographs and evaluate them through `mlflow run`."""
    from radtrack.cli.display import show_demo
    from radtrack.loading import require_model_packages

    require_model_packages()
    from radtrack.demo.walkthrough import run_demo

    show_demo(run_demo(user_path(folder)))


@app.command()
def ui(
    store: Annotated[str | None, typer.Option(help="The store's URI. Default: MLflow's, ./mlflow.db.")] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
) -> None:
    """Start MLflow's UI, for this machine only and with telemetry off."""
    from radtrack.tracking.ui import serve

    serve(store, port)
