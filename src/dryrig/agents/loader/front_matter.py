"""The YAML front matter of a skill, command or agent, parsed as agent CLIs parse it."""

import functools
import itertools
import json
import re
import warnings
from typing import Any, NamedTuple

from dryrig.core.errors import InvalidInput, Place
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.files.documents import MAX_DEPTH, Document, KeyPath

MAX_CHARACTERS = 64 * 1024
MAX_VALUES = 20_000
_SIMPLE_LINE = lazy_pattern(r"([A-Za-z_-]++):[ \t]++(.+)")
_NEEDS_QUOTES = lazy_pattern(r"[{}\[\]*&#!|>%@`]|: |^,")
# A CLI's parser accepts these inside text. Ours would fail on them, or see a line break.
_ODD = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]"
# Such a character before a key is part of the key's name.
_ODD_START = rf"(?m)^{_ODD}(?=\w)"
_TAB_IN_TEXT = lazy_pattern(r"(?<=\w)\t(?=\w)|(?<=['\"])\t(?=['\"])")
_TAB_PLACEHOLDER = "\U0010fffd"
_NUMBER = lazy_pattern(r"[-+]?(?:\d{1,30}(\.\d*)?|(\.\d+))([eE][-+]?\d{1,2})?", re.ASCII)
_OPENING = lazy_pattern(r"---\s*\n")
_LATE_OPENING = lazy_pattern(r"^[ \t]*+---[^\n]*+\n(?:name|description):", re.MULTILINE)


class Markdown(NamedTuple):
    """A Markdown file in two parts. `error` says why front matter that was evidently meant is empty or cut short."""

    front_matter: Document
    body: str
    error: InvalidInput | None = None


def is_true(value: Any) -> bool:
    """Return whether a value in front matter counts as true."""
    return str(value).strip().lower() in ("true", "yes", "on", "1")


def as_text(value: Any) -> str:
    """Return a value in front matter as text. A number or boolean counts as text, but a list or mapping does not."""
    if isinstance(value, str):
        return value.strip()
    return json.dumps(value) if isinstance(value, int | float) else ""


def parse_markdown(text: str, file: str) -> Markdown:
    """Split a file of the common plugin format. Invalid front matter is ignored, and the rest still loads."""
    empty = Document(file, {}, lambda: {(): 1})
    opening = _OPENING.match(text)
    if not opening:
        late = _LATE_OPENING.search(text[:1000].replace("\r", "\n"))
        if late and text[: late.start()].count("\n") <= 3:
            cause = "it must start at the first character of the file, with a line of just ---"
            return Markdown(empty, text, InvalidInput(cause, Place(file, 1)))
        return Markdown(empty, text)
    # Any three dashes close it, even in the middle of a line.
    end = text.find("---", opening.end())
    if end < 0:
        return Markdown(empty, text, InvalidInput("it has no closing ---", Place(file, 1)))
    source, body, first_line = text[opening.end() : end], text[end + 3 :].lstrip(), opening[0].count("\n") + 1
    if len(source) > MAX_CHARACTERS:
        raise InvalidInput(f"front matter is longer than the limit of {MAX_CHARACTERS:,} characters", Place(file, 1))
    try:
        front_matter = parse_with_repair(source, file, first_line)
    except InvalidInput as error:
        return Markdown(empty, body, error)
    if source.rpartition("\n")[2].strip() and text[end:].partition("\n")[0].strip("- \t"):
        cause = "the --- inside this line ends it, so the rest is read as the body"
        return Markdown(front_matter, body, InvalidInput(cause, Place(file, first_line + source.count("\n"))))
    return Markdown(front_matter, body)


def parse_with_repair(source: str, file: str, first_line: int, *, must_indent: bool = True) -> Document:
    """Parse front matter. If it is invalid, try again with top-level values quoted and tabs turned into spaces."""
    try:
        return parse_front_matter(source, file, first_line, must_indent=must_indent)
    except InvalidInput as first_error:
        repaired = "\n".join(map(_repair_line, source.split("\n")))
        try:
            return parse_front_matter(repaired, file, first_line, must_indent=must_indent)
        except InvalidInput:
            raise first_error from None


def _repair_line(line: str) -> str:
    found = _SIMPLE_LINE.fullmatch(line)
    if not found:
        text = line.lstrip("\t")
        return "  " * (len(line) - len(text)) + text
    key, value = found.groups()
    is_quoted = value[0] in "'\"" and value[-1] == value[0]
    if is_quoted or not _NEEDS_QUOTES.search(value) or _is_list(value):
        return line
    return f"{key}: {json.dumps(value, ensure_ascii=False)}"


def _is_list(value: str) -> bool:
    if not (value.startswith("[") and value.endswith("]")):
        return False
    try:
        return isinstance(parse_front_matter(f"key: {value}", "", 1).data["key"], list)
    except InvalidInput:
        return False


def parse_front_matter(source: str, file: str, first_line: int, *, must_indent: bool = True) -> Document:
    """Parse YAML that starts on `first_line` of a file. A repeated key takes its last value, and tags are ignored.

    With `must_indent`, a quoted or bracketed value may not continue at the start of a line.
    """
    from ruamel.yaml.error import YAMLError

    if "\0" in source:
        place = Place(file, first_line + source.count("\n", 0, source.index("\0")))
        raise InvalidInput("invalid YAML: it contains a NUL character", place)
    source = source.replace("\r\n", "\n").replace("\r", "\n")
    source = re.sub(_ODD_START, "\ufffd", source)
    rows = [_without_inner_tabs(row) for row in re.sub(_ODD, " ", source).split("\n")]
    lines: dict[KeyPath, int] = {(): first_line}
    values = itertools.count()

    def invalid(cause: str, row: int = 0) -> InvalidInput:
        return InvalidInput(f"invalid YAML: {cause}", Place(file, first_line + row))

    def build(node: Any, path: KeyPath, row: int) -> Any:
        lines[path] = first_line + row
        if next(values) > MAX_VALUES or len(path) > MAX_DEPTH:
            raise invalid(f"over the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels")
        if must_indent and path and (getattr(node, "flow_style", False) or getattr(node, "style", None) in ("'", '"')):
            for number in range(node.start_mark.line + 1, node.end_mark.line + 1):
                if rows[number][:1] not in ("", " ", "#", "]", "}"):
                    raise invalid("a value that continues on this line must be indented", number)
        if node.id == "sequence":
            return [build(item, (*path, index), item.start_mark.line) for index, item in enumerate(node.value)]
        if node.id == "scalar":
            text = node.value.replace(_TAB_PLACEHOLDER, "\t")
            return text if node.style else _plain_scalar(text)
        named = [(key, value) for key, value in node.value if key.id == "scalar"]
        mapping = {key.value: build(value, (*path, key.value), key.start_mark.line) for key, value in named}
        return {**mapping.pop("<<"), **mapping} if isinstance(mapping.get("<<"), dict) else mapping

    try:
        root = _compose("\n".join(rows))
        data = {} if root is None else build(root, (), 0)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise invalid(getattr(error, "problem", None) or "it cannot be parsed", mark.line if mark else 0) from None
    except InvalidInput:
        raise
    except (RecursionError, ValueError, OverflowError, AssertionError):
        # The parser raises these for deep nesting, escapes that are out of range, and unknown YAML versions.
        raise invalid("a value cannot be read") from None
    if not isinstance(data, dict):
        raise invalid("expected lines of `key: value`")
    return Document(file, data, lambda: lines)


@functools.lru_cache(maxsize=1024)
def _compose(source: str) -> Any:
    """Return YAML's nodes. This is most of the time that loading takes, and every run loads its plugin again."""
    from ruamel.yaml import YAML

    with warnings.catch_warnings(action="ignore"):
        return YAML(typ="safe", pure=True).compose(source)


def _without_inner_tabs(row: str) -> str:
    """Hide the tabs that do not indent. Our parser fails on any tab outside quotes, but a CLI's does not."""
    text = row.lstrip("\t")
    if not text.strip():
        return ""
    return row.removesuffix(text) + _TAB_IN_TEXT.sub(_TAB_PLACEHOLDER, text).replace("\t", " ")


def _plain_scalar(text: str) -> Any:
    if text in ("", "~", "null", "Null", "NULL"):
        return None
    if text in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return text.lower() == "true"
    if number := _NUMBER.fullmatch(text):
        return float(text) if any(number.groups()) else int(text)
    return text
