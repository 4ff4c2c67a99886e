"""Decides what of a result the MLflow store may receive."""

from urllib.parse import parse_qs, urlsplit

import mlflow

from radtrack.data.split import CHEXPERT_PLUS, FG_CXR, MIMIC_CXR, REXGRADIENT
from radtrack.hosts import is_loopback
from radtrack.records import Result
from radtrack.redaction import is_redacted, redacted

__all__ = ["for_store", "is_redacted"]

_CREDENTIALED = (MIMIC_CXR, CHEXPERT_PLUS, REXGRADIENT, FG_CXR)


def for_store(result: Result, artifact_uri: str = "") -> Result:
    """The result itself, or its redacted copy. Whatever is logged must be made from this."""
    wanted = result.parameters.get("scoring.redact")
    if wanted is None:
        local = is_local(str(mlflow.get_tracking_uri())) and is_local(artifact_uri)
        wanted = result.dataset in _CREDENTIALED and not local
    return redacted(result) if wanted else result


def is_local(uri: str) -> bool:
    parts = urlsplit(uri)
    kind = parts.scheme.partition("+")[0]
    if kind in ("http", "https", "postgresql", "mysql", "mssql", "mlflow-artifacts"):
        hosts = [parts.hostname, *parse_qs(parts.query).get("host", [])]
        return all(not host or host.startswith("/") or is_loopback(host) for host in hosts)
    return (len(kind) <= 1 and uri != "databricks") or kind in ("file", "sqlite")  # one letter is a Windows drive
