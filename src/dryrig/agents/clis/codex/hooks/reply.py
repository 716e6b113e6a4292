"""Reads a hook's stdout as Codex does. Its schema is strict: one key that it does not know voids the whole answer."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from dryrig.agents.clis.claude.hooks.reply import parse_json
from dryrig.agents.clis.codex.hooks.events import EVENTS, Shapes
from dryrig.agents.loader.folder import near_miss
from dryrig.core.errors import nearest
from dryrig.core.text import quote, shorten

# What Rust's trim() removes. Python's strip() also takes \x1c to \x1f.
_WHITESPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_TYPE_NAMES = {str: "a string", bool: "true or false"}
_SYNONYMS = {"deny": "block", "block": "deny", "defer": "deny"}
_REQUIRED = ("hookEventName", "behavior")
_SPECIFIC = "hookSpecificOutput"


@dataclass(frozen=True)
class Reply:
    """`data` has no nulls, since Codex takes a null for a key left out. `fault` has the cause and the fix."""

    kind: Literal["empty", "text", "json", "malformed", "misfit"]
    text: str = ""
    data: Mapping[str, Any] = field(default_factory=dict)
    fault: str = ""

    @property
    def specific(self) -> Mapping[str, Any]:
        found = self.data.get(_SPECIFIC)
        return found if isinstance(found, dict) else {}


def trim(text: object) -> str:
    return text.strip(_WHITESPACE) if isinstance(text, str) else ""


def read_reply(event: str, stdout: str) -> Reply:
    text = trim(stdout)
    if not text.startswith(("{", "[")):
        return Reply("text" if text else "empty", text)
    if text[0] == "[":
        return Reply("malformed", text, fault="it starts with [, so Codex takes it for broken JSON; start with a word")
    try:
        data = parse_json(text)
        json.dumps(data, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        several = getattr(error, "msg", "") == "Extra data"
        fault = "more follows the first object; print exactly one" if several else f"{error}; build it with an encoder"
        return Reply("malformed", text, fault=f"it is not valid JSON: {fault}")
    shapes = EVENTS[event].answer or {}
    fault = next(_misfits(event, data, shapes, ""), "")
    return Reply("misfit" if fault else "json", text, _without_nulls(data, shapes), fault)


def _without_nulls(data: Mapping[str, Any], shapes: Shapes) -> dict[str, Any]:
    return {
        key: _without_nulls(value, shapes[key])
        if isinstance(value, dict) and isinstance(shapes.get(key), dict)
        else value
        for key, value in data.items()
        if value is not None
    }


def _misfits(event: str, data: Mapping[str, Any], shapes: Shapes, prefix: str) -> Iterator[str]:
    for key, value in data.items():
        shape = shapes.get(key)
        if shape is None:
            where = f" in {prefix[:-1]}" if prefix else f" on {event}"
            yield f"Codex knows no key {quote(key, 60)}{where}; {_fix_for_key(event, key, shapes)}"
        elif value is None and shape is not bool:
            continue
        elif isinstance(shape, dict):
            if isinstance(value, dict):
                yield from _misfits(event, value, shape, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key} is {_show(value)}; make it an object or leave the key out"
        elif isinstance(shape, tuple):
            if value not in shape:
                fix = _fix_for_word(event, value, shape)
                yield f"{prefix}{key} is {_show(value)}, which Codex does not take; {fix}"
        elif not isinstance(value, shape):
            yield f"{prefix}{key} is {_show(value)}; make it {_TYPE_NAMES[shape]} or leave the key out"
    for key in _REQUIRED:
        if key in shapes and data.get(key) is None:
            yield f'{prefix[:-1]} has no {key}; add "{key}": "{event if event in shapes[key] else shapes[key][-1]}"'


def _fix_for_word(event: str, value: object, words: tuple[str, ...]) -> str:
    word = str(value).lower()
    guess = event if event in words else _SYNONYMS[word] if _SYNONYMS.get(word) in words else nearest(word, words)
    return f'write "{guess}"' if guess else "leave the key out"


def _fix_for_key(event: str, key: str, shapes: Shapes) -> str:
    top = EVENTS[event].answer or {}
    if key == _SPECIFIC and "decision" in top:
        return 'answer with {"decision": "block", "reason": "..."} or with nothing'
    if meant := near_miss(key, shapes):
        return f'write "{meant}"'
    if shapes is top and (meant := near_miss(key, top.get(_SPECIFIC, ()))):
        return f'write "{meant}" inside {_SPECIFIC}, beside "hookEventName": "{event}"'
    return "move it to the top level" if key in top else "remove it"


def _show(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return shorten(json.dumps(value), 60)
