"""Example texts that match a pattern. The regular expressions of grep, Python and JavaScript are read alike."""

from __future__ import annotations

import re

_MAX_EXAMPLES = 6
_MAX_PATTERN = 600
_MAX_GROUPS = 40
_MAX_REPEAT = 100
_MAX_LENGTH = 400
_ESCAPES = {"s": " ", "S": "x", "w": "x", "W": " ", "d": "1", "D": "x", "t": " ", "n": "\n", "h": " "}
_ANCHORS = "bBAZz<>"
_POSIX_CLASSES = {"space": r"\s", "blank": " ", "digit": r"\d", "upper": "A-Z", "lower": "a-z", "punct": "!-/"}
_CLASS_RANGES = {r"\w": [("a", "z"), ("A", "Z"), ("0", "9")], r"\d": [("0", "9")]}
_CLASS = re.compile(r"\[(\^?)(\]?(?:\[:\w+:\]|\\.|[^\]\\])*+)\]")
_GROUP = re.compile(r"\((?:\?(?:(?P<look><?[=!])|P?<\w+>|[a-z-]*:|[a-z]+(?=\))|>))?")
_REPEAT = re.compile(r"(?:(?P<sign>[*+?])|\{(?P<least>\d{0,4})(?:,\d*)?\})[?+]?")


def from_regex(pattern: str) -> list[str]:
    """Return one matching text for each of the first alternatives. Lookaheads and lookbehinds are ignored."""
    if len(pattern) > _MAX_PATTERN or pattern.count("(") > _MAX_GROUPS:
        return []
    if r"\|" in pattern and not re.search(r"(?<!\\)[|(+]|\\s", pattern):
        pattern = re.sub(r"\\([|(){}+?])", r"\1", pattern)  # The basic syntax of grep and sed.
    return list(dict.fromkeys(_RegexParser(pattern).alternatives()))


def from_glob(pattern: str) -> str:
    """Return a text that matches a glob. A star at either end is dropped, unless a path needs a name there."""
    text = re.sub(r"\[!?(.)[^\]]*\]", r"\1", pattern.replace("**/", "").replace("\\", ""))
    text = re.sub(r"^\*+(?=\.\w+$)|(?<=/)\*+$", "example", text)
    return re.sub(r"\*+", " ", text.strip("*")).replace("?", "x")


class _RegexParser:
    """A recursive descent parser. Each method consumes one construct and returns texts that match it."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.offset = 0

    def alternatives(self) -> list[str]:
        texts = self.sequence()
        while self.pattern.startswith("|", self.offset):
            self.offset += 1
            texts += self.sequence()
        return texts[: 4 * _MAX_EXAMPLES]

    def sequence(self) -> list[str]:
        parts = []
        while self.offset < len(self.pattern) and self.pattern[self.offset] not in "|)":
            parts.append(self.repetition())
        variants = range(min(max(map(len, parts), default=1), _MAX_EXAMPLES))
        return ["".join(part[index % len(part)] for part in parts)[:_MAX_LENGTH] for index in variants]

    def repetition(self) -> list[str]:
        is_dot = self.pattern[self.offset] == "."
        texts = self.atom()
        if not (repeat := self.consume(_REPEAT)):
            return texts
        if repeat["sign"] == "*" and (is_dot or texts == [" "]):
            return [" "]
        times = 1 if repeat["sign"] == "+" else min(int(repeat["least"] or 0), _MAX_REPEAT)
        return [(text * times)[:_MAX_LENGTH] for text in texts]

    def atom(self) -> list[str]:
        if group := self.consume(_GROUP):
            texts = self.alternatives()
            self.next_character()
            return [""] if group["look"] else texts
        if members := self.consume(_CLASS):
            return [_class_member(members[2], negated=bool(members[1]))]
        character = self.next_character()
        if character == "\\":
            escaped = self.next_character()
            return ["" if escaped in _ANCHORS else _ESCAPES.get(escaped, escaped)]
        return ["" if character in "^$" else character]

    def consume(self, construct: re.Pattern[str]) -> re.Match[str] | None:
        if match := construct.match(self.pattern, self.offset):
            self.offset = match.end()
        return match

    def next_character(self) -> str:
        self.offset += 1
        return self.pattern[self.offset - 1 : self.offset]


def _class_member(members: str, *, negated: bool) -> str:
    """Return a character that a bracket expression matches, and a space if possible."""
    members = re.sub(r"\[:(\w+):\]", lambda match: _POSIX_CLASSES.get(match[1], "a-zA-Z0-9"), members)
    ranges: list[tuple[str, str]] = []
    for low, high in re.findall(r"(\\.|.)(?:-(\\.|.))?", members, re.DOTALL):
        first = _ESCAPES.get(low[1], low[1]) if len(low) == 2 else low
        ranges += _CLASS_RANGES.get(low, [(first, high[-1:] or first)])
    if negated:
        return next((char for char in "x 1_-" if not any(low <= char <= high for low, high in ranges)), "~")
    if (" ", " ") in ranges:
        return " "
    return ranges[0][0] if ranges else ""
