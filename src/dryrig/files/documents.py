"""Reading JSON, JSON Lines, YAML and TOML as people save them, and finding the line of any value in them."""

from __future__ import annotations

import functools
import json
import math
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from dryrig.core.errors import InvalidInput, Place
from dryrig.core.lazy_regex import lazy_pattern
from dryrig.core.text import SURROGATE

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 2_000_000

KeyPath = tuple[str | int, ...]

_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?'
_COMMENT = lazy_pattern(_STRING + r"|//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)")
_TRAILING_COMMA = lazy_pattern(_STRING + r"|,(?=\s*+[\]}])")
_TOKEN = lazy_pattern(_STRING + r'|[{}\[\],:]|[^\s{}\[\],:"]++')
_SURROGATE_ESCAPE = lazy_pattern(r"\\u[dD][89a-fA-F]")
_TOML_STEP = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_LONG_TOML_KEY = rf"(?m)(?:^|[\[{{,])(?:{_TOML_STEP}){{{MAX_DEPTH + 1}}}"
_STRAY = {
    ("```",): "remove the Markdown fence (```) around the content",
    ("\u201c", "\u201d", "\u201e", "\u2018", "\u2019"): "replace the typographic quotes with plain ones",
    ("\u00a0", "\u202f", "\u3000"): "replace the no-break or wide space there with a plain one",
    ("\u200b", "\ufeff"): "remove the invisible character there",
    ("<<<",): "the file holds a merge conflict",
}


class Document(msgspec.Struct, frozen=True, dict=True):
    """Parsed data. Lines are looked up only when an error needs one, so that valid files load fast."""

    file: str
    data: Any
    find_lines: Callable[[], dict[KeyPath, int]]

    @functools.cached_property
    def _lines(self) -> dict[KeyPath, int]:
        return self.find_lines()

    def place(self, path: KeyPath = ()) -> Place:
        """Where the value at `path` stands, or else the closest value that holds it."""
        lines = self._lines
        while path and path not in lines:
            path = path[:-1]
        return Place(self.file, lines.get(path))

    def blame(self, path: KeyPath = ()) -> _Blame:
        """Give a file and line to the InvalidInput raised while the value at `path` is being read."""
        return _Blame(self, path)


class _Blame(msgspec.Struct):
    document: Document
    path: KeyPath

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, InvalidInput) and not error.place:
            raise InvalidInput(error.cause, self.document.place(self.path + error.path)) from None


def display_path(path: str | os.PathLike[str]) -> str:
    """`path` as a person in the current folder would type it."""
    absolute = os.path.abspath(path)
    try:
        return absolute.removeprefix(os.getcwd().rstrip("/") + "/")
    except OSError:
        return absolute


def read_bytes(path: Path) -> bytes:
    """The content of a regular file within the size limit."""

    def refuse(cause: str) -> InvalidInput:
        return InvalidInput(cause, Place(display_path(path)))

    try:
        # Opened without blocking, so that a named pipe is refused and not waited for.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise refuse("not a regular file")
            if status.st_size > MAX_BYTES:
                raise refuse(f"larger than the limit of {MAX_BYTES // 2**20} MiB")
            content = os.read(descriptor, status.st_size + 1)
            if len(content) == status.st_size:
                return content
            # It has changed meanwhile, or its size says nothing, as under /proc.
            with open(descriptor, "rb", buffering=0, closefd=False) as stream:
                return content + stream.read()
        finally:
            os.close(descriptor)
    except OSError as error:
        raise refuse(f"cannot be read: {error.strerror}") from None
    except InvalidInput:
        raise
    except ValueError:
        raise refuse("cannot be read: no file can have this name") from None


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, and with any line ending."""
    raw = read_bytes(path)
    encoding = json.detect_encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        place = Place(display_path(path), raw.count(b"\n", 0, error.start) + 1)
        raise InvalidInput(f"not valid {encoding.upper()} text; save the file as UTF-8", place) from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_documents(path: Path) -> list[Document]:
    """The documents in a file, chosen by its ending: one for each JSON line or YAML document."""
    return parse_documents(read_text(path), path)


def parse_documents(text: str, path: Path) -> list[Document]:
    file, ending = display_path(path), path.suffix.lower()
    # One value that is spread over many lines is plain JSON, whatever the file is called.
    if ending in (".jsonl", ".ndjson") and not re.match(r"\s*+[\[{][ \t{]*+\n", text):
        lines = enumerate(_blank_comments(text).split("\n"), start=1)
        return [parse_json(line, file, first_line=number) for number, line in lines if line.strip()]
    if ending in (".yaml", ".yml"):
        from dryrig.files.yaml_documents import parse_yaml

        return parse_yaml(text, file)
    return [parse_json(text, file)] if text.strip() else []


def parse_json(text: str, file: str, *, first_line: int = 1, forgiving: bool = True) -> Document:
    """Parse JSON. `forgiving` reads a file of ours: it may have comments and trailing commas, but no key twice.

    Without it the rules are those of JavaScript's JSON.parse, which is how other programs read their files.
    """

    def refuse(cause: str, line: int) -> InvalidInput:
        return InvalidInput(cause, Place(file, first_line + line - 1))

    def no_constant(name: str) -> None:
        raise json.JSONDecodeError(f"{name} is not a JSON value", text, max(text.find(name), 0))

    def finite(number: str) -> float:
        if math.isinf(value := float(number)):
            raise json.JSONDecodeError("the number is too large", text, max(text.find(number), 0))
        return value

    def load() -> Any:
        if not forgiving:
            return json.loads(text, parse_constant=no_constant)
        return _read_quickly(text) or json.loads(
            text, object_pairs_hook=_unique_keys, parse_constant=no_constant, parse_float=finite
        )

    try:
        try:
            data = load()
        except json.JSONDecodeError:
            if not forgiving:
                raise
            text = _TRAILING_COMMA.sub(lambda found: " " if found[0] == "," else found[0], _blank_comments(text))
            data = load()
    except json.JSONDecodeError as error:
        cut = "; the file seems to be cut short" if error.pos >= len(text.rstrip()) or "Unterm" in error.msg else ""
        if forgiving and error.msg == "Extra data" and text[error.pos] == "{":
            cut = "; put several cases in a list, or one on each line of a .jsonl file"
        cause = f"invalid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
        raise refuse(cause + (stray_character(text[error.pos : error.pos + 3]) or cut), error.lineno) from None
    except _RepeatedKey:
        path, line = _first_repeat(text)
        raise refuse(f"the key {path[-1]!r} appears twice, so one of its values would be lost", line) from None
    except RecursionError:
        raise refuse(f"nested deeper than the limit of {MAX_DEPTH} levels", 1) from None
    except ValueError:
        raise refuse("a number has more digits than can be read", 1) from None
    document = Document(file, data, lambda: {path: first_line + line - 1 for path, line in _json_lines(text)})
    if len(text) > 2 * MAX_VALUES or text.count("[") + text.count("{") > MAX_DEPTH:
        check_size(data, Place(file, first_line))
    if forgiving and "\\" in text and _SURROGATE_ESCAPE.search(text):
        check_scalars(document)
    return document


def parse_toml(text: str, file: str) -> Document:
    import tomllib

    # The parser's time and memory grow with the square of a key's length.
    if text.count(".") > MAX_DEPTH and (found := re.search(_LONG_TOML_KEY, text)):
        place = Place(file, text.count("\n", 0, found.end()) + 1)
        raise InvalidInput(f"nested deeper than the limit of {MAX_DEPTH} levels", place)
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        lines, at = text.split("\n"), re.search(r"at line (\d+), column (\d+)\)$", str(error))
        line, column = (int(at[1]), int(at[2])) if at else (text.rstrip().count("\n") + 1, 1)
        hint = stray_character(lines[line - 1][column - 1 :])
        if "Unescaped" in str(error) or "hex value" in str(error):
            hint = "; put a regular expression or a Windows path in 'single quotes'"
        raise InvalidInput(f"invalid TOML: {error}{hint}", Place(file, line)) from None
    except (RecursionError, ValueError):
        raise InvalidInput("a value is too long or nested too deeply", Place(file)) from None
    check_size(data, Place(file))
    return Document(file, data, lambda: _toml_lines(text))


def stray_character(rest: str) -> str:
    """The end of a syntax error's message, if the text from its place on shows what an editor or a chat left there."""
    return next((f"; {cause}" for starts, cause in _STRAY.items() if rest.startswith(starts)), "")


def check_scalars(document: Document) -> None:
    """Refuse values that could be neither sent nor saved."""

    def walk(value: Any, path: KeyPath) -> None:
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                walk(key, (*path, key))
                walk(item, (*path, key))
        elif isinstance(value, str) and (half := SURROGATE.search(value)):
            cause = f"\\u{ord(half[0]):x} is a lone surrogate: half of a character, as when an emoji is cut in two"
            raise InvalidInput(cause, document.place(path))
        elif isinstance(value, int | float) and not abs(value) <= sys.float_info.max:
            raise InvalidInput("the number is too large, or is not a number", document.place(path))

    walk(document.data, ())


def check_size(data: Any, place: Place | None) -> None:
    """Refuse data past the limits. A value that is referred to many times counts each time."""
    level, values = [data], 0
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict | list | tuple):
                values += len(value)
                if values > MAX_VALUES:
                    raise InvalidInput(f"holds more than the limit of {MAX_VALUES:,} values", place)
                below.extend(value.values() if isinstance(value, dict) else value)
        if not below:
            return
        level = below
    raise InvalidInput(f"nested deeper than the limit of {MAX_DEPTH} levels", place)


class _RepeatedKey(Exception):
    pass


def _read_quickly(text: str) -> Any:
    """Flawless JSON, or else None. Files read this way share their keys, which counts with thousands of them."""
    try:
        data = msgspec.json.decode(text)
        # A key that appears twice loses its colon. Only an escape could bring in another.
        return data if "\\u003" not in text and msgspec.json.encode(data).count(b":") == text.count(":") else None
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise _RepeatedKey
    return mapping


def _blank_comments(text: str) -> str:
    """Comments become spaces, so that every other character keeps its line and column."""
    return _COMMENT.sub(lambda found: found[0] if found[0][0] == '"' else re.sub(r"[^\n]", " ", found[0]), text)


def _first_repeat(text: str) -> tuple[KeyPath, int]:
    seen = set()
    for path, line in _json_lines(text):
        if path in seen:
            return path, line
        seen.add(path)
    raise AssertionError("the parser saw a key twice")


def _json_lines(text: str) -> Iterator[tuple[KeyPath, int]]:
    """The line of each key and list item of valid JSON."""
    path: list[str | int] = []
    line, counted, previous = 1, 0, ""
    for found in _TOKEN.finditer(text):
        token = found[0]
        line += text.count("\n", counted, found.start())
        counted = found.start()
        if token in ("}", "]"):
            path.pop()
        elif token not in (",", ":") and previous != ":":
            if path:
                path[-1] = path[-1] + 1 if isinstance(path[-1], int) else json.loads(token)
            yield tuple(path), line
        if token in ("{", "["):
            path.append("" if token == "{" else -1)
        previous = token


def _toml_lines(text: str) -> dict[KeyPath, int]:
    lines: dict[KeyPath, int] = {}
    table: KeyPath = ()
    for number, line in enumerate(text.split("\n"), start=1):
        found = re.match(r"""\s*+(?:\[++([^\]=]++)\]++\s*+(?:#|$)|((?:"[^"]*+"|'[^']*+'|[^=#\["'])++)=)""", line)
        if found:
            keys = tuple(key.strip(" \t\"'") for key in (found[1] or found[2]).split("."))
            table, path = (keys, keys) if found[1] else (table, table + keys)
            for length in range(1, len(path) + 1):
                lines.setdefault(path[:length], number)
    return lines
