"""The ways in which papers shorten their references before scoring."""

from dataclasses import dataclass

from radtrack.benchmarks import Protocol
from radtrack.data.split import Split
from radtrack.errors import InputError
from radtrack.hashing import digest
from radtrack.loading import require_model_packages
from radtrack.options import ScoringOptions
from radtrack.text import Transform, unchanged, vocabulary_cut


@dataclass(frozen=True)
class Cut:
    apply: Transform
    name: str


def reference_cut(options: ScoringOptions, split: Split, protocol: Protocol, prepare: Transform) -> Cut:
    if options.reference_cut == "r2gen":
        if split.training is None:
            raise InputError(
                "--reference-cut r2gen builds its vocabulary from the training reports. "
                "Give the references as --data with the dataset's annotation.json."
            )
        training = (prepare(study.reference) for study in split.training().studies)
        return Cut(vocabulary_cut(training, protocol.cut_min_count, protocol.cut_words), "r2gen")
    if options.reference_cut == "tokenizer":
        if options.tokenizer is None:
            raise InputError("--reference-cut tokenizer needs --tokenizer: the language model's hub id or folder.")
        return Cut(_token_cut(options.tokenizer, protocol.cut_tokens), "tokenizer")
    return Cut(unchanged, "none")


def cut_signature(cut: Cut, references: list[str]) -> str:
    """A cut depends on a vocabulary or a tokenizer; the hash of its outcome covers either."""
    return cut.name if cut.apply is unchanged else f"{cut.name}-{digest(sorted(references))}"


def _token_cut(source: str, max_tokens: int) -> Transform:
    require_model_packages()
    from radtrack.loading.pretrained import load_tokenizer

    tokenizer = load_tokenizer(source)

    def cut(reference: str) -> str:
        tokens = tokenizer.encode(reference, add_special_tokens=False)[:max_tokens]
        # Cleaning up spaces would glue each full stop to the word before it.
        return str(tokenizer.decode(tokens, clean_up_tokenization_spaces=False)).strip().replace("<unk>", "")

    return cut
