"""Turns snapshots into a pin, with a placeholder for what varies, or comes from the clock or the machine."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from dryrig.core.templates import ANY, CLOCK, MONTH, WEEKDAY, map_texts
from dryrig.pins.authors import AuthoredText

_CLOCK_TEXT = re.compile(rf"(?<![^\W_]){CLOCK}(?![^\W_])")
# Digits alone are a time only in one of these forms.
_CLOCK_FORMS = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d|\d/\d\d?/\d\d|\d:\d\d|(?<!\d)20\d\d[01]\d[0-3]\d|(?<!\d)1[6-9]\d{{8}}"
    rf"|{MONTH}\W{{1,2}}\d|\d\W{{1,2}}{MONTH}|{WEEKDAY}"
)
_ID = re.compile(r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|(?<![^\W_])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,64}\b")
_DURATION = re.compile(
    r"(?i)(?<![\w.{])\d+(?:\.\d+)?(?= ?(?:ms|s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?)\b)"
    r"|(?:(?<=ms\": )|(?<=ms\":)|(?<=ms=)|(?<=duration\": )|(?<=elapsed\": ))\d+(?:\.\d+)?"
)
# These are the same in each sandbox, and not on another machine. Each is sought only in code that asks for it.
_OF_THE_MACHINE = (
    (
        r"(?mi)^(?!.*(?:te?mp|lock)).*(?:\$\$|\$\{?(?:PPID|BASHPID)|getp?pid|process\.pp?id)",
        re.compile(r"(?<![^\W_])\d{1,3}(?![^\W_])"),
        "{number}",
    ),
    (
        r"(?i)hostname|whoami|\$\{?USER|getuser|userInfo|uname|platform",
        re.compile(r"\b(?:sandbox|[Ll]inux|x86_64)\b"),
        "{word}",
    ),
    (r"--version|\s-[vV]\b|\.version|uname", re.compile(r"\d+\.\d+\.\d+\S*"), "{word}"),
)
_TOKEN = re.compile(r"\{\w+\}|[^\W_]+|.")
_PRIVATE, _TIME = "\0", "{time}"


class OpenParts:
    """Finds the parts of the answers of some hooks that no pin can hold."""

    def __init__(self, authored: AuthoredText) -> None:
        self._authored = authored
        machine = [(pattern, name) for asks, pattern, name in _OF_THE_MACHINE if re.search(asks, authored.code)]
        self._kinds = [(_ID, "{word}"), (_CLOCK_TEXT, _TIME), (_DURATION, "{number}"), *machine]
        self._forms = re.compile(rf"{_CLOCK_FORMS}|(?<!\d){time.localtime().tm_year}(?!\d)")

    def masked(self, snapshot: dict[str, Any], inputs: str) -> dict[str, Any]:
        """Return a snapshot without what one run already shows to vary. `inputs` holds the texts of its case."""
        masked = dict(map_texts(lambda text: self._masked(text, inputs), snapshot))
        # What a tool or an interpreter logs depends on the machine.
        if "log" in snapshot:
            own = [self._authored.wrote_words_of(line) for line in snapshot["log"].split("\n")]
            lines = masked.pop("log").split("\n")
            if own[0] and len(own) == len(lines):
                masked["log"] = "\n".join(line if is_own else "{line}" for line, is_own in zip(lines, own, strict=True))
        return masked

    def _masked(self, text: str, inputs: str) -> str:
        authored = self._authored
        for line in authored.private_lines:
            text = text.replace(line, _PRIVATE)
        for word in authored.private_words:
            text = text.replace(word, _PRIVATE)
        text = re.sub(rf"\s*{_PRIVATE}[\s{_PRIVATE}]*", ANY, text)
        for pattern, placeholder in self._kinds:
            text = pattern.sub(functools.partial(self._opened, placeholder, inputs), text)
        return text

    def _opened(self, placeholder: str, inputs: str, found: re.Match[str]) -> str:
        is_kind = placeholder != _TIME or self._forms.search(found[0])
        return placeholder if is_kind and not self._authored.has_in_context(found, inputs) else found[0]

    def merged(self, values: Sequence[Any]) -> Any:
        """Return the value that all of several have in common. An absent one is None."""
        first = values[0]
        if all(value == first for value in values):
            return first
        if all(isinstance(value, str) for value in values):
            return self._merged_text(values)
        if all(isinstance(value, list) and len(value) == len(first) for value in values):
            return [self.merged(items) for items in zip(*values, strict=True)]
        if not all(isinstance(value, dict) for value in values):
            return ANY
        if all(len(value) == len(first) for value in values) and "decision" not in first:
            return dict(
                self.merged([list(pair) for pair in pairs]) for pairs in zip(*(v.items() for v in values), strict=True)
            )
        keys = dict.fromkeys(key for value in values for key in value)
        return {key: self.merged([value.get(key) for value in values]) for key in keys} if "decision" in first else ANY

    def _merged_text(self, texts: Sequence[str]) -> str:
        samples = [text.split("\n") for text in texts]
        if all(len(lines) == len(samples[0]) for lines in samples):
            return "\n".join(map(_merged_line, zip(*samples, strict=True)))
        head, tail = _common_ends(samples)
        # The lines around those that came or went are likely to be of the same listing.
        while head and not self._authored.wrote_words_of(head[-1]):
            head.pop()
        while tail and not self._authored.wrote_words_of(tail[0]):
            tail.pop(0)
        return "\n".join(head) + ANY + "\n".join(tail)


def _merged_line(lines: Sequence[str]) -> str:
    if len(set(lines)) == 1:
        return lines[0]
    samples = [_TOKEN.findall(line) for line in lines]
    if all(len(tokens) == len(samples[0]) for tokens in samples):
        columns = [set(tokens) for tokens in zip(*samples, strict=True)]
        varying = [column for column in columns if len(column) > 1]
        if len(varying) == 1 or all(re.search(r"\d", "".join(column)) for column in varying):
            return "".join(map(_merged_token, columns))
    head, tail = _common_ends([re.findall(r"\S+|\s", line) for line in lines])
    return "".join([*head, "{line}", *tail])


def _merged_token(tokens: set[str]) -> str:
    if len(tokens) == 1:
        return next(iter(tokens))
    return "{number}" if all(map(str.isdigit, tokens)) else "{word}" if all(map(str.strip, tokens)) else "{line}"


def _common_ends(samples: Sequence[list[str]]) -> tuple[list[str], list[str]]:
    def start_of(lists: Sequence[list[str]]) -> list[str]:
        return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*lists, strict=False))]

    head = start_of(samples)
    return head, start_of([items[len(head) :][::-1] for items in samples])[::-1]
