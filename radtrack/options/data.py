"""Options that choose the studies."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from radtrack.options.base import Options, UserPath


def _split_name(value: object) -> object:
    return "val" if value in ("valid", "validate", "validation", "dev") else value


class DataOptions(Options):
    data: UserPath | None = Field(
        None,
        description="A dataset's folder or annotation.json, or a root that holds several. "
        "Default: $RADTRACK_DATA, then ./data.",
    )
    dataset: str | None = Field(
        None, description="iu-xray, mimic-cxr, chexpert-plus, or a name for your own. Default: detected."
    )
    split: Annotated[Literal["train", "val", "test"], BeforeValidator(_split_name)] = Field(
        "test", description="The split to score."
    )
    section: Literal["findings", "impression", "findings+impression"] | None = Field(
        None, description="The part of the report to score. Default: what the data holds, usually findings."
    )
