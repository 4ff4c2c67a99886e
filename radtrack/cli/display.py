"""Results go to stdout; everything said about them goes to stderr."""

import json
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from radtrack.benchmarks import find_benchmark
from radtrack.records import Result
from radtrack.reports.wording import UNRELIABLE, headline, interval, skipped_by_reason, title

SCHEMA = 1


def show_result(result: Result, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"schema": SCHEMA, "results": [result.to_dict()]}, allow_nan=False))
    else:
        _print_scores([result], ["Score"])
    for notice in result.warnings:
        _say(f"Warning: {notice.message}")
    for line in skipped_by_reason(result):
        _say(line)
    _say(f"Run folder: {result.folder}")
    if result.run_id:
        _say_where(result.run_id)


def show_demo(results: Mapping[str, Result]) -> None:
    _print_scores(list(results.values()), list(results))
    last = list(results.values())[-1]
    for line in skipped_by_reason(last):
        _say(line)
    _say("The demo's data is synthetic; its scores say nothing about real radiographs.")
    _say_where(str(last.run_id))


def show_facts(facts: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps({"schema": SCHEMA, **facts}))
        return
    for name, value in facts.items():
        if isinstance(value, Mapping):
            value = ", ".join(f"{key}={setting}" for key, setting in value.items())
        elif isinstance(value, bool):
            value = "yes" if value else "no"
        elif isinstance(value, int):
            value = f"{value:,}"
        for number, line in enumerate((value or ["nothing else"]) if isinstance(value, list) else [value]):
            print(f"{'' if number else name.replace('_', ' ').capitalize():20}{line}")


def _print_scores(results: Sequence[Result], headings: Sequence[str]) -> None:
    first = results[0]
    table = Table("Metric", *(f"{heading} [95% interval]" for heading in headings), box=box.SIMPLE_HEAD, pad_edge=False)
    for key, estimate in headline(first).items():
        cells = [Text(f"{result[key].value:.3f} {interval(result[key])}") for result in results]
        table.add_row(estimate.name, *cells, style="bold" if key == find_benchmark(first.benchmark).primary else None)
    console = Console(highlight=False, markup=False)
    console.print(title(first), style="bold", soft_wrap=True)
    console.print(table)
    if any(not estimate.reliable for result in results for estimate in headline(result).values()):
        console.print(UNRELIABLE)


def _say_where(run_id: str) -> None:
    from radtrack.tracking.ui import locate_run

    location = locate_run(run_id)
    if location.store:
        # Under `make demo` or conda, the environment that ran this is not the user's active one.
        script = Path(sys.executable).with_name("radtrack")
        program = str(script) if script.exists() else "radtrack" if shutil.which("radtrack") else None
        command = [program] if program else [sys.executable, "-m", "radtrack"]
        _say(f"Start the UI: {shlex.join([*command, 'ui', '--store', location.store])}")
    _say(f"See the runs: {location.link}")


def _say(message: str) -> None:
    print(message, file=sys.stderr)
