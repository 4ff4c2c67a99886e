"""The METEOR 1.5 jar that pycocoevalcap ships, kept running between calls."""

import atexit
import os
import shutil
import subprocess
import threading
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from pathlib import Path

from radtrack.errors import RadtrackError

STATISTICS = 23  # numbers in each of the jar's answers
_JAVA_OPTIONS = (
    "-Xmx2G",
    "-XX:+UseSerialGC",
    # Otherwise the user's locale changes how the jar reads text and lower-cases it.
    "-Dfile.encoding=UTF-8",
    "-Duser.language=en",
    "-Duser.country=US",
)
_lock = threading.Lock()


def find_java() -> str | None:
    """A Java that starts. macOS has a `java` on the PATH even when none is installed."""
    java_home = os.environ.get("JAVA_HOME")
    candidates = (shutil.which("java"), java_home and shutil.which("java", path=Path(java_home, "bin")))
    return next((java for java in candidates if java and _starts(java)), None)


def alignment_statistics(pairs: Iterable[tuple[str, str]]) -> list[list[float]]:
    """The jar's statistics for each (prediction, reference)."""
    with _lock:
        process = _jar()
        try:
            return [_ask(process, prediction, reference) for prediction, reference in pairs]
        except BaseException:
            # An answer left unread would be taken for that of the next question.
            _stop(process)
            _jar.cache_clear()
            raise


@cache
def _starts(java: str) -> bool:
    try:
        return subprocess.run([java, "-version"], capture_output=True, timeout=60).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


@cache
def _jar() -> subprocess.Popen[bytes]:
    command = [find_java() or "java", *_JAVA_OPTIONS, "-jar", "meteor-1.5.jar", "-", "-", "-stdio", "-l", "en", "-norm"]
    process = subprocess.Popen(
        command,
        cwd=str(files("pycocoevalcap") / "meteor"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # a stack trace could quote a report
    )
    atexit.register(_stop, process)
    return process


def _ask(process: subprocess.Popen[bytes], prediction: str, reference: str) -> list[float]:
    assert process.stdin and process.stdout
    try:
        process.stdin.write(f"SCORE ||| {_one_field(reference)} ||| {_one_field(prediction)}\n".encode())
        process.stdin.flush()
        numbers = [float(number) for number in process.stdout.readline().split()]
    except (OSError, ValueError):
        numbers = []
    if len(numbers) != STATISTICS:
        raise RadtrackError(
            "METEOR's Java process gave no usable answer. It needs Java 8 or newer and 2 GB of memory. "
            "Run the same command again, or leave meteor out with --metrics."
        )
    return numbers


def _one_field(text: str) -> str:
    """Without the line breaks and field separators of the jar's protocol."""
    return " ".join(text.replace("|||", "").split())


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        process.kill()
        process.communicate()
