"""Chooses the loader for a checkpoint. Heavy libraries are imported only by the one that needs them."""

from radtrack.loading import require_model_packages
from radtrack.loading.sources import find_source, torch_file
from radtrack.models.base import Generator, TrainingSampler
from radtrack.models.plugin import ReportWriter, from_callable, load_plugin
from radtrack.options import ModelOptions


def is_endpoint(checkpoint: str) -> bool:
    return checkpoint.lower().startswith(("http://", "https://"))


def load_generator(checkpoint: str | ReportWriter, options: ModelOptions, training: TrainingSampler) -> Generator:
    if not isinstance(checkpoint, str):
        return from_callable(checkpoint, options)
    if checkpoint.startswith("python:"):
        return load_plugin(checkpoint, options)
    if is_endpoint(checkpoint):
        from radtrack.models.endpoint import EndpointGenerator

        return EndpointGenerator(checkpoint, options)
    require_model_packages()
    if path := torch_file(checkpoint):
        from radtrack.models.r2gengpt.load import load_r2gengpt

        return load_r2gengpt(path, options, training)
    source = find_source(checkpoint)
    from radtrack.models.huggingface import load_huggingface

    return load_huggingface(source, options)
