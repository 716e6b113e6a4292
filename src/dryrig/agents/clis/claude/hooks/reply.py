"""Reads a hook's stdout as the CLI does: as nothing, as plain text, or as one JSON object that fits the schema."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from dryrig.agents.clis.claude.hooks.events import EVENTS, PERMISSION_ANSWERS, TOP_LEVEL, Shape
from dryrig.core.errors import nearest
from dryrig.core.text import shorten

# What JavaScript's trim() removes. Python's strip() differs: it keeps a BOM and removes \x1c to \x1f and \x85.
_WHITESPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))
# How the CLI starts its report of JSON that it does not take.
REJECTION_REPORTS = ("Hook JSON output validation failed", "Hook output looks like a JSON object")
_TYPE_NAMES = {str: "a string", bool: "true or false", dict: "an object", list: "a list of strings"}
_SYNONYMS = {"deny": "block", "block": "deny", "allow": "approve", "approve": "allow"}


@dataclass(frozen=True)
class Reply:
    """`data` is set for "json", "misfit" (the schema refuses it) and "misnamed" (it is for another event)."""

    kind: Literal["empty", "text", "json", "malformed", "misfit", "misnamed"]
    text: str = ""
    data: Mapping[str, Any] = field(default_factory=dict)
    fault: str = ""

    @property
    def fields(self) -> Mapping[str, Any]:
        """The top-level keys that take effect."""
        if self.kind == "misnamed" and self.data.get("decision") == "block":
            return {key: value for key, value in self.data.items() if key != "hookSpecificOutput"}
        return self.data if self.kind == "json" else {}

    @property
    def understood(self) -> dict[str, Any]:
        """`data` without the keys that the schema does not know."""
        known = {key: value for key, value in self.data.items() if key in TOP_LEVEL}
        if specific := known.get("hookSpecificOutput"):
            valid = {"hookEventName", *(EVENTS[specific["hookEventName"]].fields or ())}
            known["hookSpecificOutput"] = {key: value for key, value in specific.items() if key in valid}
        return known


def trim(text: str) -> str:
    return text.strip(_WHITESPACE)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse, parse_int=lambda n: int(n) if len(n) < 300 else float(n))


def parse_json(text: str) -> Any:
    """Like JavaScript's JSON.parse, which has no NaN and no limit on digits. Raises ValueError."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def json_object(text: str) -> dict[str, Any] | None:
    text = trim(text)
    try:
        return parse_json(text) if text.startswith("{") and text.endswith("}") else None
    except ValueError:
        return None


def own_output(exit_code: int | None, stdout: str, stderr: str) -> tuple[int | None, str, str]:
    """In a real run the CLI reports rejected JSON in place of the hook's stderr. This recovers what the hook said."""
    if stderr.startswith("Failed to run: Hook returned incorrect event name") and not stdout:
        return 0, stderr.partition("Full stdout: ")[2], ""
    if stderr.startswith(REJECTION_REPORTS):
        return exit_code, stdout, stderr.partition(f"Hook exited {exit_code} with stderr:\n")[2]
    return exit_code, stdout, stderr


def goes_to_background(stdout: str) -> bool:
    """A first line of `{"async": true}` makes the CLI carry on without waiting."""
    return (json_object(stdout.partition("\n")[0]) or {}).get("async") is True


def read_reply(event: str, stdout: str) -> Reply:
    text = trim(stdout)
    if not (text.startswith("{") and text.endswith("}")):
        return Reply("text" if text else "empty", text)
    try:
        data = parse_json(text)
    except ValueError as error:
        if _is_json_log(text):
            return Reply("text", text)
        several = getattr(error, "msg", "") == "Extra data"
        fault = "more follows the first object; print exactly one" if several else f"{error}; build it with an encoder"
        return Reply("malformed", text, fault=fault)
    if data.get("async") is True:
        return Reply("misfit", text, data, '"async": true makes the CLI skip every other key; remove it')
    if fault := next(_faults(data, event), ""):
        return Reply("misfit", text, data, fault)
    named = data.get("hookSpecificOutput", {}).get("hookEventName", event)
    if named != event and not EVENTS[event].aside:
        return Reply("misnamed", text, data, f'hookEventName is "{named}"; on this event it must be "{event}"')
    return Reply("json", text, data)


def _is_json_log(text: str) -> bool:
    """Several lines of JSON count as plain text, provided that none of them is a valid answer."""
    try:
        values = [parse_json(line) for line in set(text.split("\n")) if trim(line)]
    except ValueError:
        return False
    return not any(
        value.get("async") is True or (value.keys() & TOP_LEVEL.keys() and not any(_faults(value, "")))
        for value in values
        if isinstance(value, dict)
    )


def _faults(data: Mapping[str, Any], event: str) -> Iterator[str]:
    """Each way in which `data` misses the schema. The CLI checks it against the event that it names."""
    yield from _misfits(data, TOP_LEVEL, "")
    specific = data.get("hookSpecificOutput")
    if not isinstance(specific, dict):
        return
    named = specific.get("hookEventName")
    shapes = EVENTS[named].fields if isinstance(named, str) and named in EVENTS else None
    if shapes is None:
        if event in EVENTS and EVENTS[event].fields is None:
            yield f"{event} takes no hookSpecificOutput; remove it"
        elif "hookEventName" in specific:
            yield f'hookEventName is {_show(named)}; on this event it must be "{event}"'
        else:
            yield f'hookSpecificOutput has no hookEventName; add "hookEventName": "{event}"'
        return
    yield from _misfits(specific, shapes, "hookSpecificOutput.")
    if named == "WorktreeCreate" and "worktreePath" not in specific:
        yield "hookSpecificOutput.worktreePath is missing; add it"
    if named == "PermissionRequest":
        answer = specific.get("decision")
        behavior = answer.get("behavior") if isinstance(answer, dict) else None
        if isinstance(answer, dict) and behavior in tuple(PERMISSION_ANSWERS):
            yield from _misfits(answer, PERMISSION_ANSWERS[str(behavior)], "hookSpecificOutput.decision.")
        else:
            yield 'hookSpecificOutput.decision must be {"behavior": "allow"} or {"behavior": "deny", "message": "..."}'


def _misfits(data: Mapping[str, Any], shapes: Mapping[str, Shape], prefix: str) -> Iterator[str]:
    for key, shape in shapes.items():
        if key not in data:
            continue
        value = data[key]
        if isinstance(shape, tuple):
            if value not in shape:
                word = str(value).lower()
                guess = _SYNONYMS[word] if _SYNONYMS.get(word) in shape else nearest(word, shape)
                fix = f'write "{guess}"' if guess else "choose one or leave the key out"
                yield f"{prefix}{key} is {_show(value)} but takes only {', '.join(shape)}; {fix}"
        elif not isinstance(value, shape) or (shape is list and any(not isinstance(item, str) for item in data[key])):
            yield f"{prefix}{key} is {_show(value)}; make it {_TYPE_NAMES[shape]} or leave the key out"


def _show(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return shorten(json.dumps(value), 60)
