"""A reader of everyday YAML that uses libyaml, and so takes a twentieth of the time that `yaml_documents` does.

libyaml follows YAML 1.1. Whatever 1.2 may read differently is left to `yaml_documents`, and so is every error.
"""

from __future__ import annotations

import re
from typing import Any

import yaml  # type: ignore[import-untyped]

from dryrig.core.errors import InvalidInput
from dryrig.files.parsed import MAX_DEPTH, MAX_YAML_CHARACTERS, Document, KeyPath, check_size

# Characters that only one version takes for a space or a break, directives, explicit keys, and odd starts of a block.
_UNUSUAL = re.compile(
    r"(?m)[\t\r\x85\u2028\u2029\ufeff]|^(?:%|\.\.\.|--- +\S)|^[ -]*[?:](?:\s|$)|[|>][-+\d]{0,2}(?:#|\n +\n)"
)
_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]+)?")
_MAY_BE_A_NUMBER = re.compile(r"[-+]?(?:\.?[\d_][\da-fA-Fxo_.+-]*|\.(?i:inf|nan))|=|<<")


class _NotPlain(Exception):
    pass


def parse_plain_yaml(text: str, file: str) -> list[Document] | None:
    """Return what `parse_yaml` would, or None if only that can tell."""
    if not yaml.__with_libyaml__ or len(text) > MAX_YAML_CHARACTERS or _UNUSUAL.search(text):
        return None
    parser, documents = yaml.CBaseLoader(text), []
    try:
        while event := parser.get_event():
            if isinstance(event, yaml.DocumentStartEvent):
                root = parser.get_event()
                lines: dict[KeyPath, int] = {(): root.start_mark.line + 1}
                if (data := _read(parser, root, (), lines, in_flow=False)) is not None:
                    check_size(data, None)
                    documents.append(Document(file, data, lines.copy))
    except (_NotPlain, yaml.YAMLError, InvalidInput, UnicodeError):
        return None
    return documents


def _read(parser: Any, event: Any, path: KeyPath, lines: dict[KeyPath, int], *, in_flow: bool) -> Any:
    """Return the value that starts with `event`, and add the line of each value in it to `lines`."""
    if isinstance(event, yaml.ScalarEvent):
        text = _text(event, in_flow=in_flow)
        return text if event.style else _resolve(text)
    if event.anchor or event.tag or len(path) >= MAX_DEPTH:
        raise _NotPlain
    in_flow = event.flow_style
    if isinstance(event, yaml.SequenceStartEvent):
        items: list[Any] = []
        while not isinstance(item := parser.get_event(), yaml.SequenceEndEvent):
            lines[*path, len(items)] = item.start_mark.line + 1
            items.append(_read(parser, item, (*path, len(items)), lines, in_flow=in_flow))
        return items
    mapping = {}
    while isinstance(key := parser.get_event(), yaml.ScalarEvent):
        if (name := _text(key, in_flow=in_flow)) in mapping or name in ("<<", ""):
            raise _NotPlain
        lines[*path, name] = key.start_mark.line + 1
        mapping[name] = _read(parser, parser.get_event(), (*path, name), lines, in_flow=in_flow)
    if not isinstance(key, yaml.MappingEndEvent):
        raise _NotPlain
    return mapping


def _text(event: Any, *, in_flow: bool) -> str:
    text: str = event.value
    is_doubtful = in_flow and not event.style and (not text or "?" in text or ":" in (text[0], text[-1]))
    if event.anchor or event.tag or is_doubtful:
        raise _NotPlain
    return text


def _resolve(text: str) -> Any:
    """Return the value of a scalar that has no quotes."""
    if decimal := _DECIMAL.fullmatch(text):
        return float(text) if decimal[1] else int(text)
    if _MAY_BE_A_NUMBER.fullmatch(text):
        from dryrig.files.yaml_documents import parse_yaml

        return parse_yaml(f"- {text}", "")[0].data[0]
    return _CONSTANTS.get(text, text)
