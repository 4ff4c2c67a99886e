"""Hyperparameter search. Nothing else in radtrack imports Optuna."""

from importlib.util import find_spec

from radtrack.errors import InputError


def require_optuna() -> None:
    if find_spec("optuna") is None:
        raise InputError("A search needs Optuna. In radtrack's folder, run: pip install -c constraints.txt '.[sweep]'")
