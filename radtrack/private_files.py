"""Writes files that only their owner can read, since they hold patient text."""

import os
from pathlib import Path
from typing import IO, Literal


def open_private(path: Path, mode: Literal["wb", "ab"]) -> IO[bytes]:
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


def write_atomically(path: Path, content: bytes) -> None:
    """A reader finds the old content or the new, even after a crash."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with open_private(partial, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
