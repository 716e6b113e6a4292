"""Repairs of a whole file's form. Each returns the file as it is if it cannot be sure what was meant."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable

from dryrig.agents.loader.front_matter import parse_front_matter
from dryrig.audit.fixes.replacements import Span
from dryrig.core.edits import Repair
from dryrig.core.errors import InvalidInput
from dryrig.files.json_documents import without_trailing_commas

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\],]')
_TEXT_KEYS = "name|description|when_to_use|argument-hint"
# A description often quotes a dialogue, so a line such as `user: ...` in it is not a key.
_KEY = re.compile(r"^(?!user:|assistant:)(?=[a-z][\w-]*:(?:\s|$))", re.MULTILINE)
_NESTED_TEXT = re.compile(rf"^([ \t]+(?:- )?)((?:{_TEXT_KEYS}):[^\r\n]*)", re.MULTILINE)


def repaired(repair: Repair, content: bytes) -> bytes:
    """Return a file's content after a repair."""
    try:
        if repair.what == "encoding":
            is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            return content.decode("utf-16" if is_utf16 else "utf-8-sig").encode()
        if repair.what == "line-endings":
            return content.replace(b"\r\n", b"\n")
        mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        return mark + _OF_TEXT[repair.what](content.decode("utf-8-sig")).encode()
    except (ValueError, RecursionError):
        return content


def _without_commas(text: str) -> str:
    json.loads(text := without_trailing_commas(text))
    return text


def _members(text: str) -> list[tuple[int, int]]:
    """Return where each key of a JSON object starts, and where its value ends."""
    members: list[tuple[int, int]] = []
    depth, start = 0, None
    for token in _JSON_TOKEN.finditer(text):
        if depth == 1 and token[0] in ",}" and start is not None:
            members.append((start, len(text[: token.start()].rstrip())))
            start = None
        elif depth == 1 and start is None:
            start = token.start()
        depth += (token[0] in "{[") - (token[0] in "}]")
    return members


def key_removal(text: str, key: str) -> list[Span]:
    """Return what to delete for a key of a JSON object to go, with the comma on one side of it."""
    members = _members(text)
    for index, (start, end) in enumerate(members):
        if text.startswith(json.dumps(key), start):
            if index:
                return [Span(members[index - 1][1], end, "")]
            return [Span(start, members[1][0] if members[1:] else end, "")]
    return []


def _with_hooks_wrapped(text: str) -> str:
    """Put the events of a JSON object under `hooks`. They are its keys that start with a capital."""
    members = _members(text)
    events = [member for member in members if text[member[0] + 1].isupper()]
    if not events or members.index(events[-1]) - members.index(events[0]) != len(events) - 1:
        return text
    start, end = events[0][0], events[-1][1]
    if line := re.search(r"\r?\n([ \t]*)\Z", text[:start]):
        inside = line[0] + line[1] + re.sub(r"\n(?!\r?\n)", f"\n{line[1]}", text[start:end]) + line[0]
    else:
        inside = text[start:end]
    return f'{text[:start]}"hooks": {{{inside}}}{text[end:]}'


def _with_front_matter_quoted(text: str) -> str:
    found = re.match(r"\s*+(---[ \t]*\r?\n)(.*?^)(?=---)", text, re.DOTALL | re.MULTILINE)
    if not found:
        return text
    header = "".join(map(_quoted_entry, _KEY.split(found[2])))
    parse_front_matter(header, "", 1)
    return found[1] + header + text[found.end() :]


def _quoted_entry(entry: str) -> str:
    """Return a key whose value is text, quoted if YAML would not read that text."""
    found = re.fullmatch(rf"((?:{_TEXT_KEYS}):[ \t]+)(?![|>][+-]?\s)(\S.*?)(\s*)", entry, re.DOTALL)
    if not found:
        is_block = re.match(r"[^\n]*:[ \t]+[|>]", entry)
        return entry if is_block else _NESTED_TEXT.sub(lambda line: line[1] + _quoted_entry(line[2]), entry)
    key, value, end = found.groups()
    try:
        if len(parse_front_matter(entry, "", 1).data) == 1 and (value[0] in "\"'" or not re.search(r" #\w", value)):
            return entry
    except InvalidInput:
        pass
    if value[0] == value[-1] in "\"'" and len(value) > 1:
        value = value[1:-1]
    elif value[0] in "\"'" and value.count(value[0]) == 1:
        value = value[1:]
    if "\n" not in value:
        return key + json.dumps(value, ensure_ascii=False) + end
    newline = "\r\n" if "\r\n" in value else "\n"
    lines = (f"  {line}" if line.strip() else "" for line in re.split(r"\r?\n", value))
    return f"{key}|-{newline}{newline.join(lines)}{end}"


_OF_TEXT: dict[str, Callable[[str], str]] = {
    "trailing-commas": _without_commas,
    "wrap-hooks": _with_hooks_wrapped,
    "front-matter": _with_front_matter_quoted,
}
