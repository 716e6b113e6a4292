"""The JSON and JSON Lines parsers, with line numbers.

Comments and trailing commas are blanked out for the standard parser. The JSON5 libraries are either far slower, or
silently drop a repeated key and the backslash of a regular expression.
"""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Iterator
from typing import Any

from dryrig.core.errors import InvalidInput, Place
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.files.parsed import (
    MAX_DEPTH,
    MAX_VALUES,
    TOO_DEEP,
    Document,
    KeyPath,
    check_scalars,
    check_size,
    syntax_hint,
)

_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?'
_COMMENT = r"//[^\n]*+|/\*(?>(?s:.*?)(?:\*/|\Z))"
# A stretch of plain JSON, and then the comment or trailing comma that ends it.
_EXTENSION = lazy_pattern(rf'((?:[^",/]++|{_STRING}|,(?!(?:\s|{_COMMENT})*+[\]}}])|/(?![/*]))*+)({_COMMENT}|,|\Z)')
_TRAILING_COMMA = lazy_pattern(r",\s*+[\]}]")
_TOKEN = lazy_pattern(_STRING + r'|[{}\[\],:]|[^\s{}\[\],:"]++')


class _RepeatedKey(Exception):
    """Raised by the parser's hook, which does not know the line."""


class _BadNumber(Exception):
    """Raised by the parser's hooks, with the number's text and the cause."""


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Interned, because thousands of fixtures have the same keys.
    mapping = {sys.intern(key): value for key, value in pairs}
    if len(mapping) != len(pairs):
        raise _RepeatedKey
    return mapping


def _reject_constant(name: str) -> None:
    raise _BadNumber(name, f"{name} is not a JSON value")


def _finite_float(number: str) -> float:
    if math.isinf(value := float(number)):
        raise _BadNumber(number, "the number is too large")
    return value


_OWN_FILES = json.JSONDecoder(
    object_pairs_hook=_unique_keys, parse_constant=_reject_constant, parse_float=_finite_float
)
_OTHER_FILES = json.JSONDecoder(parse_constant=_reject_constant)


def parse_json(text: str, file: str, *, first_line: int = 1, forgiving: bool = True) -> Document:
    """Parse one JSON value, which starts at `first_line` of `file`. Raises InvalidInput.

    dryrig's own files are `forgiving`: they may have comments and trailing commas, but no repeated key. Other
    programs' files follow the rules of JavaScript's `JSON.parse`.
    """
    if forgiving:
        text = _blank_extensions(text)
    try:
        data = (_OWN_FILES if forgiving else _OTHER_FILES).decode(text)
    except json.JSONDecodeError as error:
        raise InvalidInput(_describe(error, forgiving), Place(file, first_line + error.lineno - 1)) from None
    except _BadNumber as error:
        number, cause = error.args
        line = first_line + text.partition(number)[0].count("\n")
        raise InvalidInput(f"invalid JSON: {cause}", Place(file, line)) from None
    except _RepeatedKey:
        seen = set()
        for path, line in _key_lines(text, first_line):
            if path in seen:
                cause = f"the key {path[-1]!r} appears twice, so one of its values would be lost"
                raise InvalidInput(cause, Place(file, line)) from None
            seen.add(path)
        raise
    except RecursionError:
        raise InvalidInput(TOO_DEEP, Place(file, first_line)) from None
    except ValueError:
        raise InvalidInput("a number has more digits than can be read", Place(file, first_line)) from None

    document = Document(file, data, lambda: dict(_key_lines(text, first_line)))
    # Walking the data is slow, so it is done only if the text could break a rule.
    if len(text) > 2 * MAX_VALUES or text.count("[") + text.count("{") > MAX_DEPTH:
        check_size(data, Place(file, first_line))
    if forgiving and ("\\ud" in text or "\\uD" in text):
        check_scalars(document)
    return document


def parse_json_lines(text: str, file: str) -> list[Document]:
    """Parse each line that is not blank or a comment."""
    lines = enumerate(_blank_extensions(text).split("\n"), start=1)
    return [parse_json(line, file, first_line=number) for number, line in lines if line.strip()]


def without_trailing_commas(text: str) -> str:
    """Remove the commas before a closing bracket, and nothing else."""
    return "".join(plain + ("" if extra == "," else extra) for plain, extra in _EXTENSION.findall(text))


def _blank_extensions(text: str) -> str:
    """Replace comments and trailing commas with spaces, so that everything else keeps its line and column."""
    if "//" not in text and "/*" not in text and not _TRAILING_COMMA.search(text):
        return text
    return "".join(plain + (extra and re.sub(r"[^\n]", " ", extra)) for plain, extra in _EXTENSION.findall(text))


def _describe(error: json.JSONDecodeError, is_own_file: bool) -> str:
    cause = f"invalid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
    rest = error.doc[error.pos :]
    if not rest.strip() or error.msg.startswith("Unterminated"):
        return f"{cause}; the file seems to be cut short"
    if is_own_file and error.msg == "Extra data" and rest[0] == "{":
        return f"{cause}; put several cases in a list, or one on each line of a .jsonl file"
    if rest[0] in "]}" and error.doc[: error.pos].rstrip().endswith(","):
        return f"{cause}; there is a trailing comma before {rest[0]!r}"
    return cause + syntax_hint(rest)


def _key_lines(text: str, first_line: int) -> Iterator[tuple[KeyPath, int]]:
    """Yield the path and line of each key and list item in valid JSON."""
    path: list[str | int] = []
    line, counted, previous = first_line, 0, ""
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
