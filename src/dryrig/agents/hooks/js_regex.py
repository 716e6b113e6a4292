"""Matchers are JavaScript regular expressions without flags. This reads them as JavaScript does.

Python's own engine is used only for single characters: its syntax differs, and a plugin's pattern could hang it.
"""

from __future__ import annotations

import functools
import itertools
import math
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

_MAX_LENGTH = 10_000
_MAX_NESTING = 30
_MAX_STEPS = 200_000
_BEHIND = ("(?<=", "(?<!")
_SPACE = r"\s\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_TOKEN = re.compile(
    r"""(?P<escape>\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|c[a-zA-Z]|k<\w+>|.))
      | (?P<set>\[(?:\\.|[^\]\\])*\])
      | (?P<group>\((?:\?(?:[:=!]|<[=!]|<[A-Za-z_]\w*>|(?:[ims]+|[ims]*-[ims]+):))?)
      | (?P<repeat>(?:[*+?]|\{\d+(?:,\d*)?\})\??)
      | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_IN_SET = re.compile(r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|c[a-zA-Z]|.)|.", re.DOTALL)
_PLAIN = {".": r"[^\n\r\u2028\u2029]", "$": r"\Z", "^": "^"}


class InvalidRegex(ValueError):
    """JavaScript refuses the pattern."""


class UnsupportedRegex(ValueError):
    """JavaScript takes the pattern, but it is beyond this module."""


@dataclass(eq=False)
class _Group:
    """`opening` is the text that starts it, such as `(?=`. Each option is a sequence of nodes."""

    opening: str
    flags: str
    options: list[list[_Node]] = field(default_factory=lambda: [[]])


@dataclass(eq=False)
class _Repeat:
    node: _Node
    least: int
    most: float


# A pattern here matches one character, or a position such as `^`.
_Node = re.Pattern[str] | _Group | _Repeat


def check_regex(source: str) -> None:
    """Raises InvalidRegex or UnsupportedRegex if `search` would."""
    _parse(source)


def search(source: str, text: str) -> bool:
    """What `new RegExp(source).test(text)` gives."""
    root = _parse(source)
    steps = itertools.count()

    def advance(nodes: Iterable[_Node], starts: set[int]) -> set[int]:
        for node in nodes:
            if not starts:
                break
            if next(steps) > _MAX_STEPS:
                raise UnsupportedRegex("it takes too many steps")
            starts = {end for start in starts for end in ends(node, start)}
        return starts

    def through(group: _Group, starts: set[int]) -> set[int]:
        return {end for option in group.options for end in advance(option, starts)}

    @functools.cache
    def ends(node: _Node, start: int) -> set[int]:
        """Every place where `node` can end. Following all of them at once is what avoids backtracking."""
        if isinstance(node, re.Pattern):
            return {found.end()} if (found := node.match(text, start)) else set()
        if isinstance(node, _Repeat):
            # More rounds than there are characters can only be empty ones.
            reached = fresh = advance([node.node] * min(node.least, len(text) + 1), {start})
            rounds = node.least
            while fresh and rounds < node.most:
                fresh = advance([node.node], fresh) - reached
                reached, rounds = reached | fresh, rounds + 1
            return reached
        if node.opening in _BEHIND:
            holds = start in through(node, set(range(start + 1)))
        elif node.opening in ("(?=", "(?!"):
            holds = bool(through(node, {start}))
        else:
            return through(node, {start})
        return {start} if holds == node.opening.endswith("=") else set()

    return bool(through(root, set(range(len(text) + 1))))


@functools.lru_cache(maxsize=256)
def _parse(source: str) -> _Group:
    if len(source) > _MAX_LENGTH:
        raise UnsupportedRegex(f"it is longer than {_MAX_LENGTH:,} characters")
    opened = [_Group("(", "")]
    can_repeat = False
    for token in _TOKEN.finditer(source):
        text, group = token[0], opened[-1]
        sequence = group.options[-1]
        if token.lastgroup == "repeat":
            if not can_repeat:
                raise InvalidRegex(f"{text} has nothing to repeat")
            sequence.append(_Repeat(sequence.pop(), *_bounds(text)))
        elif token.lastgroup == "group":
            if text == "(" and source.startswith("?", token.end()):
                raise InvalidRegex(f"JavaScript has no group that starts with {source[token.start() :][:4]}")
            if len(opened) > _MAX_NESTING:
                raise UnsupportedRegex(f"its groups are nested more than {_MAX_NESTING} deep")
            added, _, removed = text[2:-1].partition("-") if text.endswith(":") else ("", "", "")
            opened.append(_Group(text, "".join(set(group.flags + added) - set(removed))))
            sequence.append(opened[-1])
        elif text == ")":
            if len(opened) == 1:
                raise InvalidRegex("a ) closes nothing")
            opened.pop()
        elif text == "|":
            group.options.append([])
        elif text in ("[", "\\"):
            raise InvalidRegex("a [ is not closed" if text == "[" else "it ends in a backslash")
        else:
            sequence.append(_compile_atom(token, group.flags))
        is_position = text in ("^", "$", "|", r"\b", r"\B") or (text == ")" and group.opening in _BEHIND)
        can_repeat = token.lastgroup not in ("repeat", "group") and not is_position
    if len(opened) > 1:
        raise InvalidRegex("a ( is not closed")
    return opened[0]


def _bounds(repeat: str) -> tuple[int, float]:
    if repeat[0] != "{":
        return int(repeat[0] == "+"), 1 if repeat[0] == "?" else math.inf
    least, comma, most = (part[:20] for part in repeat.strip("{}?").partition(","))
    bounds = int(least), int(most) if most else math.inf if comma else int(least)
    if bounds[0] > bounds[1]:
        raise InvalidRegex("a range runs backwards")
    return bounds


def _compile_atom(token: re.Match[str], flags: str) -> re.Pattern[str]:
    if re.match(r"\\([1-9]|k<)", token[0]):
        raise UnsupportedRegex("it has a back-reference")
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(_atom(token), re.ASCII | (re.IGNORECASE if "i" in flags else 0))
    except re.error as error:
        if str(error).startswith("bad character range"):
            raise InvalidRegex("a range runs backwards") from None
        raise UnsupportedRegex(str(error)) from None


def _atom(token: re.Match[str]) -> str:
    text = token[0]
    if token.lastgroup == "set":
        return _character_set(text[1:-1])
    if text in (r"\s", r"\S"):
        return f"[{'^' if text[1] == 'S' else ''}{_SPACE}]"
    if text == r"\B":
        return r"(?!\b)"  # Python's own \B does not match in empty text.
    if token.lastgroup == "escape":
        return _escape(text)
    return _PLAIN.get(text, re.escape(text))


def _escape(text: str) -> str:
    if text[1] == "c":
        return re.escape(chr(ord(text[2]) % 32) if len(text) == 3 else text)
    # An escape that JavaScript does not know, such as \A, \Z or \p, is the letter itself.
    return text if len(text) > 3 or text[1] in "bdDwWsSfnrtv0123456789" else re.escape(text[1:])


def _character_set(inside: str) -> str:
    negated = inside.startswith("^")
    members = _IN_SET.findall(inside[negated:])
    if not members:
        return r"[\s\S]" if negated else "(?!)"
    pieces = []
    for index, member in enumerate(members):
        beside = members[max(index - 1, 0) : index + 2]
        if member == "-" and not any(re.fullmatch(r"\\[dDwWsS]", other) for other in beside):
            pieces.append("-")
        elif member == r"\s":
            pieces.append(_SPACE)
        else:
            pieces.append(_escape(member) if member.startswith("\\") else re.escape(member))
    return f"[{'^' * negated}{''.join(pieces)}]"
