"""The studies that a benchmark takes from a dataset."""

from radtrack.data.datasets import load_split
from radtrack.data.fgcxr import fgcxr_annotation, read_fgcxr
from radtrack.data.fgcxr_plain import with_gaze
from radtrack.data.split import Split
from radtrack.errors import InputError
from radtrack.options import ScoringOptions


def benchmark_split(scoring: ScoringOptions, by_region: bool = False) -> Split:
    """`by_region` is fgcxr's unit where the user has named none."""
    if scoring.bench.lower() != "fgcxr":
        return load_split(scoring, prefer_rexrank=scoring.bench.lower() == "rexrank")
    if annotation := fgcxr_annotation(scoring):
        return read_fgcxr(annotation, scoring, scoring.unit or ("region" if by_region else "report"))
    if scoring.unit == "region":
        raise InputError("--unit region needs a dataset in FG-CXR's layout, with full.json. Leave --unit out.")
    return with_gaze(load_split(scoring))
