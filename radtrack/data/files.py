"""Text and JSON files, in the encodings that editors and spreadsheets save."""

import codecs
import json
from pathlib import Path
from typing import Any

from radtrack.errors import InputError, examples, repeated

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_text(path: Path) -> str:
    """The file's text, with every kind of line end turned into a newline."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror}). Check the path.") from None
    marked = [encoding for mark, encoding in _BYTE_ORDER_MARKS if content.startswith(mark)]
    for encoding in marked[:1] or ["utf-8", "cp1252"]:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{path}: not a text file in a known encoding. Save it as UTF-8.")


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        # json keeps only the last of two equal keys, which would hide a repeated study.
        members = dict(pairs)
        if len(members) < len(pairs):
            twice = repeated(key for key, _ in pairs)
            raise InputError(f"{path}: repeated keys in one object ({examples(twice)}). Keep one of each.")
        return members

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{path}, {place}: not valid JSON ({error.msg}). Repair it or save it again.") from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply to be a list of reports.") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)
