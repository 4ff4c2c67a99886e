"""Paths as users type them."""

import os
from pathlib import Path


def user_path(name: str | os.PathLike[str]) -> Path:
    """Path.expanduser would raise on a name such as ~$reports.csv."""
    return Path(os.path.expanduser(name))  # noqa: PTH111
