"""Every option, declared once for the command line, `mlflow run` and the Python API."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from radtrack.errors import InputError, unknown
from radtrack.paths import user_path


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _split_name(value: object) -> object:
    return "val" if value in ("valid", "validate", "validation", "dev") else value


def _text(value: object) -> object:
    return str(value) if isinstance(value, Path) else value


UserPath = Annotated[Path, AfterValidator(user_path)]
Source = Annotated[str, BeforeValidator(_text)]  # a folder, a file or a hub id
Views = Literal["frontal", "all", "averaged"]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Validate a user's values. None stands for the default."""
        for name in values.keys() - cls.model_fields.keys():
            raise unknown("option", name, cls.model_fields)
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            raise InputError(f"{flag(name)} {values.get(name)}: {problem['msg']}.") from None

    def parameters(self) -> dict[str, Any]:
        """The options that are set, as plain values for a run's record."""
        values = self.model_dump(mode="json", exclude_none=True)
        return {name: ",".join(value) if isinstance(value, list) else value for name, value in values.items()}


class ScoringOptions(Options):
    """What is scored, and how."""

    bench: str = Field("emrrg", description="The benchmark: emrrg or cxpmrg.")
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
    text_prep: str | None = Field(
        None, description="r2gen-iu, r2gen-mimic, r2gengpt-mimic or none. Default: the benchmark's for the dataset."
    )
    reference_cut: Literal["none", "r2gen", "tokenizer"] = Field(
        "none", description="Shorten references as a paper did."
    )
    tokenizer: Source | None = Field(
        None, description="Hub id or folder for --reference-cut tokenizer. Default: the checkpoint's."
    )
    metrics: Annotated[tuple[str, ...], BeforeValidator(_split_commas), Field(min_length=1)] | None = Field(
        None, description="Metric keys, separated by commas. Default: the benchmark's."
    )
    labeler: str = Field("rules", description="The labeler behind the clinical scores.")
    uncertain: Literal["negative", "positive"] = Field("negative", description="How uncertain findings count.")
    limit: int | None = Field(None, ge=1, description="Score only the split's first N studies.")
    seed: int = Field(0, ge=0, description="Seeds the bootstrap, and sampling.")


class Decoding(Options):
    """Under transformers' names. What is left unset comes from the checkpoint."""

    num_beams: int | None = Field(None, ge=1, description="Beams; 1 is greedy.")
    min_new_tokens: int | None = Field(None, ge=0, description="Shortest report, in tokens.")
    max_new_tokens: int | None = Field(None, ge=1, description="Longest report, in tokens.")
    repetition_penalty: float | None = Field(None, gt=0, description="Above 1 discourages repeated tokens.")
    length_penalty: float | None = Field(None, description="Above 0 favours longer beams.")
    no_repeat_ngram_size: int | None = Field(None, ge=0, description="Forbid repeats of this many tokens.")
    temperature: float | None = Field(None, ge=0, description="Above 0 samples; 0 does not.")
    top_p: float | None = Field(None, gt=0, le=1, description="Nucleus size when sampling.")


class ModelOptions(Decoding):
    """How a checkpoint is loaded and run."""

    images: UserPath | None = Field(None, description="The image folder, if it is not beside annotation.json.")
    prompt: str | None = Field(
        None, description="The instruction. It may hold {indication}, {comparison}, {age} and {sex}."
    )
    views: Views | None = Field(None, description="Which of a study's images the model sees, and how.")
    batch_size: int = Field(8, ge=1, description="Studies generated at once.")
    device: str = Field("auto", description="auto, cpu, mps, cuda or cuda:N.")
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = Field(
        "auto", description="auto is float32 on a CPU, and the weights' own type on a GPU."
    )
    image_splitting: bool | None = Field(
        None, description="Whether a chat model's processor tiles each image. Default: the checkpoint's."
    )
    base: Source | None = Field(None, description="The model under a PEFT adapter. Default: the one it names.")
    llm: Source | None = Field(None, description="A .pth file's language model. Default: the one it names.")
    encoder: Source | None = Field(None, description="A .pth file's base encoder. Default: the one it names.")
    partial_lora: Literal["released", "intended"] | None = Field(
        None, description="EMRRG's Partial LoRA as its released code behaves (the default), or as intended."
    )
    served_model: str | None = Field(None, description="The model's name on a server. Default: its only one.")
    allow_remote: bool = Field(False, description="Allow sending images to a server on another machine.")
    trust_remote_code: bool = Field(False, description="Run Python code that comes with a model.")


def parse_run_options(values: dict[str, Any]) -> tuple[ScoringOptions, ModelOptions]:
    scoring = {name: value for name, value in values.items() if name in ScoringOptions.model_fields}
    model = {name: value for name, value in values.items() if name in ModelOptions.model_fields}
    for name in values.keys() - scoring.keys() - model.keys():
        raise unknown("option", name, [*ScoringOptions.model_fields, *ModelOptions.model_fields])
    return ScoringOptions.parse(scoring), ModelOptions.parse(model)
