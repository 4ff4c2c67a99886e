"""Every metric by key, and the family that measures it."""

from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

from radtrack.errors import unknown
from radtrack.metrics.base import Family, Metric
from radtrack.records import REGIONS
from radtrack.scorers.installation import Installer

_NAMES = "bleu rouge meteor cider clinical rexrank_bleu bertscore sembscore radgraph radcliq ratescore green fineradscore diversity heatmaps mean_gaze"  # noqa: E501
_MODULES = [
    import_module(f"radtrack.metrics.{name}") for name in _NAMES.split() if find_spec(f"radtrack.metrics.{name}")
]

FAMILIES: dict[str, Family] = {family.name: family for module in _MODULES for family in getattr(module, "FAMILIES", ())}
METRICS: dict[str, Metric] = {metric.key: metric for family in FAMILIES.values() for metric in family.metrics}
INSTALLERS: dict[str, Installer] = {
    each.name: each for module in _MODULES for each in getattr(module, "INSTALLERS", ())
}


def find_metric(key: str) -> Metric:
    """A key of METRICS, or one followed by an FG-CXR region, such as `cider/upper_left`."""
    whole, _, region = key.rpartition("/")
    if region in REGIONS and whole in METRICS:
        name = f"{METRICS[whole].name}: {region.replace('_', ' ')}"
        return replace(METRICS[whole], key=key, name=name, region=region, per_study=False)
    if key not in METRICS:
        raise unknown("metric", key, METRICS)
    return METRICS[key]
