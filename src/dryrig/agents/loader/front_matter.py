"""The YAML in the front matter of a skill, command or agent, read as agent CLIs read it."""

from __future__ import annotations

import itertools
import json
import re
import warnings
from typing import Any

from dryrig.core.errors import InvalidInput, Place
from dryrig.files.documents import MAX_DEPTH, Document, KeyPath

MAX_CHARACTERS = 64 * 1024
MAX_VALUES = 20_000
_SIMPLE_LINE = re.compile(r"([A-Za-z_-]++):[ \t]++(.+)")
_NEEDS_QUOTES = re.compile(r"[{}\[\]*&#!|>%@`]|: |^,")
# The CLI's parser takes these inside text; ours would stop at them or see a line break.
_ODD_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
# Before a key, one is part of its name.
_ODD_START = re.compile(rf"^{_ODD_CHARACTERS.pattern}(?=\w)", re.MULTILINE)
_TAB_IN_TEXT = re.compile(r"(?<=\w)\t(?=\w)|(?<=['\"])\t(?=['\"])")
_TAB = "\U0010fffd"
_NUMBER = re.compile(r"[-+]?(?:\d{1,30}(\.\d*)?|(\.\d+))([eE][-+]?\d{1,2})?", re.ASCII)


def flag(value: Any) -> bool:
    return str(value).strip().lower() in ("true", "yes", "on", "1")


def as_text(value: Any) -> str:
    """A number or a truth value counts as text; a list or mapping does not."""
    if isinstance(value, str):
        return value.strip()
    return json.dumps(value) if isinstance(value, int | float) else ""


def repair_line(line: str) -> str:
    """The CLI's second try: tabs that indent become spaces, and unquoted top-level values get quotes."""
    text = line.lstrip("\t")
    found = _SIMPLE_LINE.fullmatch(line)
    if not found:
        return "  " * (len(line) - len(text)) + text
    key, value = found.groups()
    if (value[0] in "'\"" and value[-1] == value[0]) or not _NEEDS_QUOTES.search(value) or _is_list(value):
        return line
    return f"{key}: {json.dumps(value, ensure_ascii=False)}"


def _is_list(value: str) -> bool:
    try:
        return value[0] + value[-1] == "[]" and isinstance(parse_header(f"key: {value}", "", 1).data["key"], list)
    except InvalidInput:
        return False


def parse_header(source: str, file: str, first_line: int, *, must_indent: bool = True) -> Document:
    """Unlike our own YAML files: a repeated key takes its last value, and tags are ignored.

    With `must_indent`, a quoted or bracketed value may not go on at the start of a line.
    """
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if "\0" in source:
        place = Place(file, first_line + source.count("\n", 0, source.index("\0")))
        raise InvalidInput("invalid YAML: it holds a NUL character", place)
    source = source.replace("\r\n", "\n").replace("\r", "\n")
    source = _ODD_START.sub("\ufffd", source)
    rows = [_without_inner_tabs(row) for row in _ODD_CHARACTERS.sub(" ", source).split("\n")]
    lines: dict[KeyPath, int] = {(): first_line}
    values = itertools.count()

    def refuse(cause: str, row: int = 0) -> InvalidInput:
        return InvalidInput(f"invalid YAML: {cause}", Place(file, first_line + row))

    def build(node: Any, path: KeyPath, row: int) -> Any:
        lines[path] = first_line + row
        if next(values) > MAX_VALUES or len(path) > MAX_DEPTH:
            raise refuse(f"past the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels")
        if must_indent and path and (getattr(node, "flow_style", False) or getattr(node, "style", None) in ("'", '"')):
            for number in range(node.start_mark.line + 1, node.end_mark.line + 1):
                if rows[number][:1] not in ("", " ", "#", "]", "}"):
                    raise refuse("a value that goes on to this line must be indented", number)
        if node.id == "sequence":
            return [build(item, (*path, index), item.start_mark.line) for index, item in enumerate(node.value)]
        if node.id == "scalar":
            text = node.value.replace(_TAB, "\t")
            return text if node.style else _plain(text)
        named = [(key, value) for key, value in node.value if key.id == "scalar"]
        mapping = {key.value: build(value, (*path, key.value), key.start_mark.line) for key, value in named}
        return {**mapping.pop("<<"), **mapping} if isinstance(mapping.get("<<"), dict) else mapping

    try:
        with warnings.catch_warnings(action="ignore"):
            root = YAML(typ="safe", pure=True).compose("\n".join(rows))
        data = {} if root is None else build(root, (), 0)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise refuse(getattr(error, "problem", None) or "it cannot be parsed", mark.line if mark else 0) from None
    except InvalidInput:
        raise
    except (RecursionError, ValueError, OverflowError, AssertionError):
        # The parser lets these out for deep nesting, escapes out of range and versions that it does not know.
        raise refuse("a value cannot be read") from None
    if not isinstance(data, dict):
        raise refuse("expected lines of `key: value`")
    return Document(file, data, lambda: lines)


def _without_inner_tabs(row: str) -> str:
    """Our parser stops at any tab outside quotes, the CLI's only at one that indents."""
    text = row.lstrip("\t")
    return row[: len(row) - len(text)] + _TAB_IN_TEXT.sub(_TAB, text).replace("\t", " ") if text.strip() else ""


def _plain(text: str) -> Any:
    if text in ("", "~", "null", "Null", "NULL"):
        return None
    if text in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return text[0] in "tT"
    if number := _NUMBER.fullmatch(text):
        return float(text) if any(number.groups()) else int(text)
    return text
