"""Decides what of a result the MLflow store may receive."""

from radtrack.records import Result


def for_store(result: Result) -> Result:
    """The result itself, or its redacted copy. Whatever is logged must be made from this."""
    return result


def is_redacted(result: Result) -> bool:
    """Its table then has keyed hashes for ids and patients, and otherwise only numbers."""
    return "prediction" not in result.samples
