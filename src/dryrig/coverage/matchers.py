"""The alternatives of a hook's matcher."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.hooks.js_regex import InvalidRegex, UnsupportedRegex
from dryrig.agents.plugin import Hook

_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\((?:\?(?:<?[=!]|<\w+>|[a-z]*:))?|.", re.DOTALL)


class Alternative(NamedTuple):
    """One alternative, as it is written. `pattern` is the matcher without the others, and "" if it lists names."""

    text: str
    pattern: str = ""

    def matches(self, dialect: HookDialect, subject: str) -> bool:
        spellings = dialect.tools.spellings(subject)
        if not self.pattern:
            return self.text in spellings
        with contextlib.suppress(InvalidRegex, UnsupportedRegex):
            return any(dialect.search(self.pattern, spelling) for spelling in spellings)
        return False


def alternatives(dialect: HookDialect, hook: Hook) -> list[Alternative]:
    """Return the alternatives of a hook's matcher. One that matches everything, or that the CLI ignores, has none."""
    event = dialect.events.get(hook.event)
    if not hook.matcher or hook.matcher in ("*", ".*") or not (event and event.subject):
        return []
    names = dialect.listed_names(hook.event, hook.matcher)
    return list(dict.fromkeys(_expanded(hook.matcher) if names is None else map(Alternative, names)))


def _expanded(pattern: str) -> Iterator[Alternative]:
    """Split a regular expression at each `|`, also in a group that is matched exactly once, as in `^(a|b)$`."""
    for branch in _branches(_TOKEN.findall(pattern)):
        found = [
            Alternative("".join(choice), "".join([*branch[:start], *choice, *branch[end + 1 :]]))
            for start, end in _groups(branch)
            if branch[start] in ("(", "(?:") and branch[end + 1 : end + 2] not in (["*"], ["+"], ["?"], ["{"])
            if len(choices := _branches(branch[start + 1 : end])) > 1
            for choice in choices
        ]
        yield from found or ([Alternative("".join(branch), "".join(branch))] if branch else [])


def _groups(tokens: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the positions of each outermost pair of parentheses."""
    opened: list[int] = []
    for index, token in enumerate(tokens):
        if token[0] == "(":
            opened.append(index)
        elif token == ")" and opened:
            start = opened.pop()
            if not opened:
                yield start, index


def _branches(tokens: list[str]) -> list[list[str]]:
    nested = {index for start, end in _groups(tokens) for index in range(start, end)}
    bars = [index for index, token in enumerate(tokens) if token == "|" and index not in nested]
    return [tokens[start + 1 : end] for start, end in zip([-1, *bars], [*bars, len(tokens)], strict=True)]
