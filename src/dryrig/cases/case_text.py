"""Writes cases as YAML."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString, SingleQuotedScalarString

_MAX_FLOW = 110
_AMBIGUOUS = re.compile(r"(?i)^(?:y|n|yes|no|on|off|=|<<|\d[\d:_.]*)$|^:|\?")
# A pin and a table get one line for each entry, so that a change to one is a change to that line alone.
_IN_BLOCKS = ("checks", "pinned", "inputs", "calls", "declared", "hook", "agent", "permissions")


def cases_text(cases: Sequence[dict[str, Any]], header: str = "", *, compact: bool = False) -> str:
    """Return the cases as a YAML file. With `compact`, a short mapping or list is written on one line."""
    return "\n".join([header, *(yaml_text([case], compact=compact) for case in cases)])


def yaml_text(value: list[Any] | dict[str, Any], *, compact: bool = True) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 2**20
    # The JSON round trip copies shared values, which YAML would otherwise write as aliases.
    yaml.dump(_styled(json.loads(json.dumps(value)), compact, is_block=True), text)
    return text.getvalue()


def _styled(value: Any, compact: bool, *, is_block: bool = False) -> Any:
    if not isinstance(value, dict | list):
        return SingleQuotedScalarString(value) if compact and _is_ambiguous(value) else _as_block(value)
    text = json.dumps(value, ensure_ascii=False)
    is_flow = compact and not is_block and len(text) <= _MAX_FLOW and not _is_structure(value)
    if isinstance(value, dict):
        items = (
            (key, _styled(item, compact, is_block=key in _IN_BLOCKS and not is_flow)) for key, item in value.items()
        )
        styled: CommentedMap | CommentedSeq = CommentedMap(items)
    else:
        styled = CommentedSeq(_styled(item, compact) for item in value)
    if is_flow:
        styled.fa.set_flow_style()
    return styled


def _is_structure(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict) for item in value)
    return (
        "pinned" in value
        or "checks" in value
        or any(isinstance(one, list) and _is_structure(one) for one in value.values())
    )


def _is_ambiguous(value: Any) -> bool:
    """Return whether a tool that reads YAML 1.1 would take a text without quotes for something else."""
    return isinstance(value, str) and value.isprintable() and bool(_AMBIGUOUS.search(value))


def _as_block(value: Any) -> Any:
    """Mark a text of several lines to be written as a literal block, or with escapes if a block would change it."""
    if not isinstance(value, str) or value.isprintable():
        return value
    is_plain = (
        value.removesuffix("\n") == value.strip() != "" and value.replace("\n", "").replace("\t", "").isprintable()
    )
    return LiteralScalarString(value) if is_plain and "\n" in value else DoubleQuotedScalarString(value)
