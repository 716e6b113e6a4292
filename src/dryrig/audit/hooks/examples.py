"""Turning a pattern into texts that match it. The dialects of grep, Python and JavaScript are read alike."""

from __future__ import annotations

import re

MAX_EXAMPLES = 6
_MAX_PATTERN = 600
_MAX_NESTING = 20
_MAX_REPEAT = 100
_MAX_LENGTH = 400
_ESCAPES = {"s": " ", "S": "x", "w": "x", "W": " ", "d": "1", "D": "x", "t": " ", "n": "\n", "h": " "}
_ANCHORS = "bBAZz<>"
_POSIX = {"space": r"\s", "blank": " ", "digit": r"\d", "upper": "A-Z", "lower": "a-z", "punct": "!-/"}
_CLASS = re.compile(r"\[(\^?)(\]?(?:\[:\w+:\]|\\.|[^\]\\])*+)\]")
_GROUP = re.compile(r"\((?:\?(?:(?P<look><?[=!])|P?<\w+>|[a-z-]*:|[a-z]+(?=\))|>))?")
_REPEAT = re.compile(r"(?:(?P<sign>[*+?])|\{(?P<least>\d{0,4})(?:,\d*)?\})[?+]?")


def from_regex(pattern: str) -> list[str]:
    """One text for each alternative, as far as MAX_EXAMPLES goes. Look-arounds are not honoured."""
    if len(pattern) > _MAX_PATTERN or pattern.count("(") > _MAX_NESTING * 2:
        return []
    if r"\|" in pattern and not re.search(r"(?<!\\)[|(+]|\\s", pattern):
        pattern = re.sub(r"\\([|(){}+?])", r"\1", pattern)  # The basic syntax of grep and sed.
    return list(dict.fromkeys(_Reader(pattern).alternatives()))


def from_glob(pattern: str) -> str:
    """Stars at the ends stand for nothing, unless a name needs a stem or a folder a file."""
    text = re.sub(r"\[!?(.)[^\]]*\]", r"\1", pattern.replace("**/", "").replace("\\", ""))
    text = re.sub(r"^\*+(?=\.\w+$)|(?<=/)\*+$", "example", text)
    return re.sub(r"\*+", " ", text.strip("*")).replace("?", "x")


class _Reader:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.at = 0

    def alternatives(self) -> list[str]:
        texts = self.sequence()
        while self.pattern.startswith("|", self.at):
            self.at += 1
            texts += self.sequence()
        return texts[: 4 * MAX_EXAMPLES]

    def sequence(self) -> list[str]:
        parts = []
        while self.at < len(self.pattern) and self.pattern[self.at] not in "|)":
            parts.append(self.repeated())
        variants = range(min(max(map(len, parts), default=1), MAX_EXAMPLES))
        return ["".join(part[index % len(part)] for part in parts)[:_MAX_LENGTH] for index in variants]

    def repeated(self) -> list[str]:
        is_any = self.pattern[self.at] == "."
        texts = self.atom()
        if not (repeat := _REPEAT.match(self.pattern, self.at)):
            return texts
        self.at = repeat.end()
        if repeat["sign"] == "*" and (is_any or texts == [" "]):
            return [" "]
        times = int(repeat["sign"] == "+") if repeat["sign"] else min(int(repeat["least"] or 0), _MAX_REPEAT)
        return [(text * times)[:_MAX_LENGTH] for text in texts]

    def atom(self) -> list[str]:
        if group := _GROUP.match(self.pattern, self.at):
            self.at = group.end()
            inner = self.alternatives()
            self.at += 1
            return [""] if group["look"] else inner
        if members := _CLASS.match(self.pattern, self.at):
            self.at = members.end()
            return [_member(members[2], negated=bool(members[1]))]
        character = self.pattern[self.at]
        self.at += 1
        if character == "\\":
            escaped = self.pattern[self.at : self.at + 1]
            self.at += 1
            return ["" if escaped in _ANCHORS else _ESCAPES.get(escaped, escaped)]
        return [{".": ".", "^": "", "$": ""}.get(character, character)]


def _member(members: str, *, negated: bool) -> str:
    members = re.sub(r"\[:(\w+):\]", lambda found: _POSIX.get(found[1], "a-zA-Z0-9"), members)
    ranges = []
    for low, high in re.findall(r"(\\.|.)(?:-(\\.|.))?", members, re.DOTALL):
        if low == r"\w":
            ranges += [("a", "z"), ("A", "Z"), ("0", "9")]
        elif low == r"\d":
            ranges.append(("0", "9"))
        else:
            first = _ESCAPES.get(low[1], low[1]) if len(low) == 2 else low
            ranges.append((first, high[-1] if high else first))
    if not negated:
        return " " if (" ", " ") in ranges else ranges[0][0] if ranges else ""
    return next((one for one in "x 1_-" if not any(low <= one <= high for low, high in ranges)), "~")
