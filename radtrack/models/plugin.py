"""Any Python callable as a generator, given directly or as `python:module:factory`."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from radtrack.errors import InputError, first_line
from radtrack.hashing import digest, file_sha256
from radtrack.models.base import Case, Description, choose_views, refuse_other_options
from radtrack.options import ModelOptions
from radtrack.records import Parameters

ReportWriter = Callable[[list[Case]], Sequence[str]]


@dataclass(frozen=True)
class CallableGenerator:
    description: Description
    write: ReportWriter

    def generate(self, cases: Sequence[Case], seed: int) -> Sequence[str]:
        return self.write(list(cases))


def callable_name(function: ReportWriter) -> str:
    return str(getattr(function, "__qualname__", type(function).__qualname__))


def from_callable(function: ReportWriter, options: ModelOptions) -> CallableGenerator:
    refuse_other_options(options, set(), "a Python callable")
    return _generator(function, callable_name(function), {}, options)


def load_plugin(specification: str, options: ModelOptions) -> CallableGenerator:
    """Call the factory with those of the options that it names as parameters."""
    location, _, name = specification.removeprefix("python:").rpartition(":")
    if not location or not name:
        raise InputError(f"{specification}: write a plug-in as python:MODULE:FACTORY or python:FILE.py:FACTORY.")
    with _starting(specification):
        module = _import(location)
    factory = getattr(module, name, None)
    if not callable(factory):
        raise InputError(f"{specification}: {location} has no function named {name}.")
    parameters = inspect.signature(factory).parameters
    refuse_other_options(options, set(parameters), f"{name}(), which has no parameter of that name")
    arguments = {key: value for key, value in options if key in parameters and key in options.model_fields_set}
    try:
        inspect.signature(factory).bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"{specification}: cannot call {name}() ({error}). It must be a factory that loads the model "
            "and returns a function from a list of cases to a list of reports."
        ) from None
    with _starting(specification):
        function = factory(**arguments)
    if not callable(function):
        raise InputError(f"{specification}: {name}() must return a function from a list of cases to a list of reports.")
    code = file_sha256(Path(module.__file__)) if module.__file__ else location
    return _generator(function, f"{code}:{name}", {key: options.parameters()[key] for key in arguments}, options)


def _generator(function: ReportWriter, code: str, settings: Parameters, options: ModelOptions) -> CallableGenerator:
    description = Description(
        family="python",
        fingerprint=digest([code, *map(_weights_digest, _torch_modules(function))]),
        views=choose_views(options, ("all", "frontal"), "a Python callable"),
        prompt=options.prompt,
        settings=settings,
        verifiable=False,
    )
    return CallableGenerator(description, function)


@contextmanager
def _starting(specification: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frame = inspect.trace()[-1]
        place = "" if frame.filename.startswith("<") else f" at {frame.filename}, line {frame.lineno}"
        raise InputError(f"{specification}: {type(error).__name__}{place}: {first_line(error)}.") from error


def _import(location: str) -> ModuleType:
    path = Path(location).expanduser().resolve()
    is_file = location.endswith(".py")
    if is_file and not path.is_file():
        raise InputError(f"{location}: no such file. Check the path.")
    # As with `python file.py` or `python -m module`, code beside it can be imported.
    if (folder := str(path.parent if is_file else Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    if not is_file:
        return importlib.import_module(location)
    specification = importlib.util.spec_from_file_location(f"radtrack_plugin_{path.stem}", path)
    assert specification and specification.loader
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def _torch_modules(function: Any) -> list[Any]:
    """The networks that the callable holds, so that new weights do not resume a run of the old ones."""
    torch = sys.modules.get("torch")
    if torch is None:
        return []
    holders = [function, getattr(function, "__self__", None)]
    if isinstance(function, partial):
        holders += [*function.args, *function.keywords.values()]
    if inspect.isfunction(function):
        variables = inspect.getclosurevars(function)
        holders += [*variables.nonlocals.values(), *variables.globals.values()]
    plain = [holder for holder in holders if not isinstance(holder, ModuleType | type)]
    held = [value for holder in plain for value in (holder, *getattr(holder, "__dict__", {}).values())]
    return list(dict.fromkeys(value for value in held if isinstance(value, torch.nn.Module)))


def _weights_digest(network: Any) -> str:
    checksum = hashlib.sha256()
    for parameter in network.parameters():
        if not parameter.is_meta:
            checksum.update(parameter.detach().cpu().reshape(-1).view(sys.modules["torch"].uint8).numpy())
    return checksum.hexdigest()
