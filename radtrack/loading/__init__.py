"""Finds weights and loads them safely and strictly. It knows no model family."""

import os
from importlib.util import find_spec

from radtrack.errors import InputError

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def require_model_packages() -> None:
    if absent := [name for name in ("torch", "transformers", "peft") if find_spec(name) is None]:
        raise InputError(
            f"This needs {', '.join(absent)}. In radtrack's folder, run: pip install -c constraints.txt '.[models]'"
        )
