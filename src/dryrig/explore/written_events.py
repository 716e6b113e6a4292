"""Finds the hook events that are written in a text: as JSON, also inside quotes, or as Python, JavaScript or jq."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from dryrig.explore.scenario import HookEvent

_KEY = re.compile(
    r"""\b(?:hook_event_name|tool_input|prompt|stop_hook_active|last_assistant_message|notification_type)(\\?)["']?\s*:"""
)
_TOKEN = re.compile(
    r"""\s*(?:(?P<prefix>[rf]?)(?P<quote>["'`])(?P<string>(?:\\.|(?!(?P=quote))[^\\])*+)(?P=quote)|(?P<other>[\w.$-]+|\S))""",
    re.DOTALL,
)
_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_PLACEHOLDER = re.compile(r"""%s|\$\{[^}]*\}|^['"]*\$\w+['"]*$|^\$\(.*\)$""")
_MAX_KEYS, _MAX_LENGTH, _MAX_SIBLINGS, _MAX_DEPTH = 200, 3_000, 4, 12
_UNKNOWN = object()


def written_events(text: str) -> Iterator[tuple[int, HookEvent]]:
    """Yield each object that has a field of an event, with its offset. Values that are not literals are left out."""
    done = 0
    for key, _ in zip(_KEY.finditer(text), range(_MAX_KEYS), strict=False):
        start = key.start()
        # The nearest brace may open an earlier member, not the event.
        for _ in range(_MAX_SIBLINGS):
            if (start := text.rfind("{", max(done, key.start() - _MAX_LENGTH), start)) < 0:
                break
            source = text[start : start + _MAX_LENGTH]
            reader = _Reader(re.sub(r'\\(["\\])', r"\1", source) if key[1] else source)
            value = reader.value(0)
            if isinstance(value, dict) and start + reader.offset > key.start():
                done = start + reader.offset
                yield start, value
                break


class _Reader:
    """Reads the literals that those languages share, and skips any other expression."""

    def __init__(self, text: str) -> None:
        self.text, self.offset = text, 0

    def peek(self) -> str | None:
        """Return the next token, "" at the end, and None if it is a string."""
        token = _TOKEN.match(self.text, self.offset)
        return token["other"] if token else ""

    def take(self) -> Any:
        """Consume a token, and return its value as a string or a word."""
        if not (token := _TOKEN.match(self.text, self.offset)):
            return _UNKNOWN
        self.offset = token.end()
        if (string := token["string"]) is None:
            return token["other"]
        if _PLACEHOLDER.search(string) or (token["prefix"] == "f" and "{" in string):
            return _UNKNOWN
        return string if token["prefix"] == "r" else re.sub(r"(?s)\\(u[0-9a-fA-F]{4}|.)", _unescape, string)

    def value(self, depth: int) -> Any:
        word = self.peek()
        if word in ("", ",", "}", "]"):
            return _UNKNOWN
        if word in ("{", "[") and depth < _MAX_DEPTH:
            self.take()
            result = self.members(depth + 1, is_object=word == "{")
        elif word is None:
            result = self.take()
        elif word in _WORDS or re.fullmatch(r"-?\d{1,15}", word):
            result = _WORDS[word] if word in _WORDS else int(word)
            self.take()
        else:
            result = _UNKNOWN
        return _UNKNOWN if depth and self.skip() else result

    def members(self, depth: int, *, is_object: bool) -> Any:
        found = []
        while self.peek() not in ("", "}", "]"):
            key = self.take() if is_object else ""
            if is_object and self.peek() != ":":
                self.skip()
            else:
                if is_object:
                    self.take()
                found.append((key, self.value(depth)))
            if self.peek() == ",":
                self.take()
        if self.take() is _UNKNOWN:
            return _UNKNOWN
        known = [(key, value) for key, value in found if _UNKNOWN not in (key, value)]
        return dict(known) if is_object else [value for _, value in known]

    def skip(self) -> bool:
        """Move to the end of a member, and return whether there was anything before it."""
        start, depth = self.offset, 0
        while (word := self.peek()) != "" and (depth or word not in (",", "}", "]")):
            depth = max(depth + (word in ("(", "[", "{")) - (word in (")", "]", "}")), 0)
            self.take()
        return self.offset > start


def _unescape(escape: re.Match[str]) -> str:
    with contextlib.suppress(ValueError):
        return str(json.loads(f'"{escape[0]}"')).encode(errors="ignore").decode()
    return escape[1] if escape[1] in "'`$" else escape[0]
