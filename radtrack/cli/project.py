"""What MLproject runs: turns MLflow's `--name value` pairs into radtrack's command line."""

import os
import sys
from collections.abc import Iterator, Sequence

from radtrack.cli import main
from radtrack.cli.flags import is_switch
from radtrack.options import ModelOptions, ScoringOptions, flag

UNSET = ("", "auto")  # MLproject needs a default for every parameter
_POSITIONAL = ("predictions", "spec")
_FIELDS = ScoringOptions.model_fields | ModelOptions.model_fields
_SWITCHES = {name: field.default for name, field in _FIELDS.items() if is_switch(field)} | dict.fromkeys(
    ("json", "no_track", "no_cache"), False
)


def translate(pairs: Sequence[str]) -> Iterator[str]:
    for name, value in zip(pairs[::2], pairs[1::2], strict=True):
        name = name.removeprefix("--").replace("-", "_")
        if name == "workdir":
            # MLflow starts us in the project's folder, but relative paths are meant from the caller's.
            os.chdir(value)
        elif name in _POSITIONAL:
            yield from [value] if value else []
        elif name == "runs":
            yield from filter(None, (run.strip() for run in value.split(",")))
        elif name in _SWITCHES and value.lower() in ("true", "yes", "1"):
            yield flag(name)
        elif name in _SWITCHES and value.lower() in ("false", "no", "0"):
            yield from [flag(f"no_{name}")] if _SWITCHES[name] is not False else []
        elif value not in UNSET:
            yield f"{flag(name)}={value}"


if __name__ == "__main__":
    sys.argv[2:] = translate(sys.argv[2:])
    main()
