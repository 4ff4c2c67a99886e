"""One split of a dataset: what every dataset reader returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from radtrack.data.reports import Reports
from radtrack.errors import InputError, examples, repeated
from radtrack.records import Study
from radtrack.text import split_sections

IU_XRAY, MIMIC_CXR, CHEXPERT_PLUS, SYNTHETIC, CUSTOM = ("iu-xray", "mimic-cxr", "chexpert-plus", "synthetic", "custom")
REXGRADIENT, FG_CXR = "rexgradient", "fg-cxr"
_SPELLINGS = {
    **dict.fromkeys(("iu", "iuxray", "openi"), IU_XRAY),
    **dict.fromkeys(("mimic", "mimiccxr", "mimiccxrjpg"), MIMIC_CXR),
    "chexpertplus": CHEXPERT_PLUS,
    **dict.fromkeys(("rexgradient", "gradienthealth"), REXGRADIENT),
    "fgcxr": FG_CXR,
}


@dataclass(frozen=True)
class Split:
    source: str
    dataset: str
    name: str
    section: str
    ids: Sequence[str] = field(repr=False)  # in the file's order, with or without a reference
    studies: Sequence[Study] = field(repr=False)  # those that have a reference
    has_ids: bool = True  # false when `ids` are only row numbers
    training: Callable[[], "Split"] | None = None
    unit: str | None = None  # fgcxr's: "region" when each of `studies` is one region of a study

    def __post_init__(self) -> None:
        if twice := repeated(self.ids):
            raise InputError(f"{self.source}: repeated ids ({examples(twice)}). Each study may appear once.")
        if not self.studies:
            raise InputError(f"{self.source}: no study in the {self.name} split has a reference ({self.section}).")


def known_dataset(name: str) -> str | None:
    return _SPELLINGS.get("".join(filter(str.isalnum, name.lower())))


def dataset_name(name: str) -> str:
    """The usual spelling of a known dataset, or a user's own name for theirs."""
    if known := known_dataset(name):
        return known
    # A typing slip would silently select another dataset's text preparation.
    if close := get_close_matches(name.lower(), [IU_XRAY, MIMIC_CXR, CHEXPERT_PLUS], n=1, cutoff=0.8):
        raise InputError(f"Unknown dataset '{name}'. Did you mean {close[0]}? If not, choose a less similar name.")
    if not name.replace("-", "").replace("_", "").replace(".", "").isalnum():
        raise InputError(f"--dataset {name}: use letters, digits, '.', '-' and '_' only.")
    return name


def take_section(reports: Sequence[str | None], section: str | None) -> tuple[str | None, Sequence[str | None]]:
    """Whole reports, as the authors score them, unless one part of labelled reports is asked for.

    Also returns the section that the result holds, or None if the reports have no labels to tell by.
    """
    parts = [split_sections(report or "") for report in reports]
    if sum("impression" in sections for sections in parts) <= len(reports) / 2:
        return None, reports
    if section in ("findings", "impression"):
        return section, [sections.get(section) or None for sections in parts]
    return "findings+impression", reports


def split_from_references(references: Reports, dataset: str | None, name: str, section: str | None) -> Split:
    """A bare list of references, whose dataset, split and section are what the user says."""
    width = len(str(len(references.texts)))
    ids = references.ids or [f"{row:0{width}}" for row in range(len(references.texts))]
    labelled, texts = take_section(references.texts, section)
    patients = references.patients or [None] * len(ids)
    studies = [
        Study(study_id, text, patient=patient)
        for study_id, text, patient in zip(ids, texts, patients, strict=True)
        if text is not None
    ]
    return Split(
        references.source,
        dataset_name(dataset) if dataset else CUSTOM,
        name,
        labelled
        or section
        or ("impression" if references.column in ("impression", "section_impression") else "findings"),
        ids,
        studies,
        has_ids=references.ids is not None,
    )
