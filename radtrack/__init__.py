"""Benchmark chest X-ray report generators. The names in `__all__` are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from radtrack.errors import InputError, RadtrackError
from radtrack.records import Estimate, Result

if TYPE_CHECKING:
    from radtrack.api import evaluate, load, log, score
    from radtrack.models.base import Case

__all__ = ["Case", "Estimate", "InputError", "RadtrackError", "Result", "evaluate", "load", "log", "score"]


def __getattr__(name: str) -> Any:
    # On first use, so that importing radtrack is instant.
    if name in __all__:
        return getattr(import_module("radtrack.api"), name)
    raise AttributeError(f"module 'radtrack' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
