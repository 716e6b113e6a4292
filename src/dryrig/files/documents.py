"""The entry points for reading users' files: JSON, JSON Lines, YAML and TOML, in any Unicode encoding."""

from __future__ import annotations

import json
import os
import re
import stat
from pathlib import Path

from dryrig.core.errors import InvalidInput, Place
from dryrig.files.json_documents import parse_json as parse_json
from dryrig.files.json_documents import parse_json_lines
from dryrig.files.parsed import BACKSLASH_HINT, TOO_DEEP, syntax_hint
from dryrig.files.parsed import MAX_BYTES as MAX_BYTES
from dryrig.files.parsed import MAX_DEPTH as MAX_DEPTH
from dryrig.files.parsed import Document as Document
from dryrig.files.parsed import KeyPath as KeyPath
from dryrig.files.parsed import check_size as check_size

_TOML_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_DEEP_TOML_KEY = rf"(?m)(?:^|[\[{{,])(?:{_TOML_KEY_PART}){{{MAX_DEPTH + 1}}}"
# A table header, or the key of an assignment.
_TOML_LINE = r"""\s*+(?:\[++(?P<table>[^\]=]++)\]++\s*+(?:#|$)|(?P<key>(?:"[^"]*+"|'[^']*+'|[^=#\["'])++)=)"""


def display_path(path: str | os.PathLike[str]) -> str:
    """Return `path` as the user would type it: relative if it is inside the current folder, or else absolute."""
    try:
        folder = os.getcwd().rstrip("/") + "/"
    except OSError:
        return os.path.normpath(path)
    return os.path.normpath(os.path.join(folder, path)).removeprefix(folder)


def read_bytes(path: Path) -> bytes:
    """Return the content of a regular file within the size limit. Raises InvalidInput for anything else."""
    try:
        # Opening without blocking keeps a named pipe from hanging the run.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                cause = "not a regular file"
            elif status.st_size > MAX_BYTES:
                cause = f"larger than the limit of {MAX_BYTES // 2**20} MiB"
            else:
                return b"".join(iter(lambda: os.read(descriptor, 2**16), b""))
        finally:
            os.close(descriptor)
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
    except ValueError:
        cause = "cannot be read: no file can have this name"
    raise InvalidInput(cause, Place(display_path(path)))


def read_text(path: Path) -> str:
    """Return the text of a file in UTF-8, UTF-16 or UTF-32, with line feeds for any line ending."""
    raw = read_bytes(path)
    try:
        return raw.decode(json.detect_encoding(raw)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        place = Place(display_path(path), raw.count(b"\n", 0, error.start) + 1)
        raise InvalidInput(f"not valid {error.encoding.upper()} text; save the file as UTF-8", place) from None


def read_documents(path: Path) -> list[Document]:
    """Read a JSON, JSON Lines or YAML file. Each line of JSON Lines is a document, as is each YAML document."""
    return parse_documents(read_text(path), path)


def parse_documents(text: str, path: Path) -> list[Document]:
    """Parse `text` in the format that the extension of `path` names."""
    file, extension = display_path(path), path.suffix.lower()
    # A single value that is spread over many lines is plain JSON, whatever the file is called.
    if extension in (".jsonl", ".ndjson") and not re.match(r"\s*+[\[{][ \t{]*+\n", text):
        return parse_json_lines(text, file)
    if extension in (".yaml", ".yml"):
        from dryrig.files.yaml_documents import parse_yaml

        return parse_yaml(text, file)
    return [parse_json(text, file)] if text.strip() else []


def parse_toml(text: str, file: str) -> Document:
    """Parse TOML. Raises InvalidInput if it is invalid or over a limit."""
    import tomllib

    # The parser needs memory in the square of a key's depth, so a stranger's 100 KB file could use gigabytes.
    if text.count(".") > MAX_DEPTH and (found := re.search(_DEEP_TOML_KEY, text)):
        raise InvalidInput(TOO_DEEP, Place(file, text.count("\n", 0, found.end()) + 1))
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line, hint = text.rstrip().count("\n") + 1, ""
        if position := re.search(r"at line (\d+), column (\d+)\)$", str(error)):
            line = int(position[1])
            if rest := text.split("\n")[line - 1][int(position[2]) - 1 :]:
                hint = syntax_hint(rest)
        if "Unescaped" in str(error) or "hex value" in str(error):
            hint = BACKSLASH_HINT
        raise InvalidInput(f"invalid TOML: {error}{hint}", Place(file, line)) from None
    except (RecursionError, ValueError):
        raise InvalidInput("a value is too long or nested too deeply", Place(file)) from None
    check_size(data, Place(file))
    return Document(file, data, lambda: _toml_lines(text))


def _toml_lines(text: str) -> dict[KeyPath, int]:
    """Return the first line of each table and key."""
    lines: dict[KeyPath, int] = {}
    table: KeyPath = ()
    for number, line in enumerate(text.split("\n"), start=1):
        if not (found := re.match(_TOML_LINE, line)):
            continue
        keys = tuple(key.strip(" \t\"'") for key in (found["table"] or found["key"]).split("."))
        if found["table"]:
            table = path = keys
        else:
            path = table + keys
        for length in range(1, len(path) + 1):
            lines.setdefault(path[:length], number)
    return lines
