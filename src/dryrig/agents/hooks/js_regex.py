"""Evaluates a matcher as a JavaScript regular expression without flags, and translates patterns to Python's syntax.

In a matcher, Python's own engine matches only single characters: a plugin's pattern could hang it.
"""

from __future__ import annotations

import functools
import itertools
import math
import re
import warnings
from collections.abc import Iterable

import msgspec

_MAX_LENGTH = 10_000
_MAX_NESTING = 30
_MAX_STEPS = 200_000
_MAX_DIGITS = 20
_QUANTIFIERS = {"*": (0, math.inf), "+": (1, math.inf), "?": (0, 1)}
_BEHIND = ("(?<=", "(?<!")
_SPACE = r"\s\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_TOKEN = r"""(?sx)
        (?P<escape>\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|c[a-zA-Z]|k<\w+>|.))
      | (?P<set>\[(?:\\.|[^\]\\])*\])
      | (?P<group>\((?:\?(?:[:=!]|<[=!]|<[A-Za-z_]\w*>|(?:[ims]+|[ims]*-[ims]+):))?)
      | (?P<repeat>(?:[*+?]|\{\d+(?:,\d*)?\})\??)
      | (?P<other>.)"""
_IN_SET = r"(?s)\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|c[a-zA-Z]|.)|."
_PLAIN = {".": r"[^\n\r\u2028\u2029]", "$": r"\Z", "^": "^"}


class InvalidRegex(ValueError):
    """Raised when the CLI would reject a pattern. `fix` is advice for the pattern's author."""

    def __init__(self, cause: str, fix: str = "correct it, or list names as in A|B") -> None:
        super().__init__(cause)
        self.fix = fix


class UnsupportedRegex(ValueError):
    """Raised when the CLI would accept a pattern that dryrig cannot evaluate."""


class _Group(msgspec.Struct, eq=False):
    """A group of alternatives, each a sequence of nodes. `opening` is the text that starts it, such as `(?=`."""

    opening: str
    flags: str
    options: list[list[_Node]] = msgspec.field(default_factory=lambda: [[]])


class _Repeat(msgspec.Struct, eq=False):
    """A node with a quantifier."""

    node: _Node
    least: int
    most: float


# A pattern here matches one character, or a position such as `^`.
_Node = re.Pattern[str] | _Group | _Repeat


def search(source: str, text: str) -> bool:
    """Return the result of `new RegExp(source).test(text)`. Raises InvalidRegex or UnsupportedRegex."""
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
        """Return every position at which `node` can end. Following all of them at once avoids backtracking."""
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


@functools.lru_cache(maxsize=4096)
def translate(source: str, flags: str = "") -> str:
    """Return Python's pattern for `new RegExp(source, flags)`. Raises UnsupportedRegex.

    Classes such as \\w and \\s are kept as they are, so the two agree only on ASCII text.
    """
    if len(source) > _MAX_LENGTH or "v" in flags:
        raise UnsupportedRegex("it is too long, or has nested classes")
    if "u" in flags:
        source = re.sub(r"\\u\{(10[0-9a-fA-F]{4}|[0-9a-fA-F]{1,5})\}|\\.", _code_point, source)
    pieces = [f"(?{kept})"] if (kept := "".join(flag for flag in "ims" if flag in flags)) else []
    for token in re.finditer(_TOKEN, source):
        text = token[0]
        if token.lastgroup == "group":
            pieces.append(re.sub(r"<(?=\w)", "P<", text))
        elif text.startswith(r"\k<"):
            pieces.append(f"(?P={text[3:-1]})")
        elif token.lastgroup == "repeat" or text in (")", "|", ".", r"\s", r"\S") or (text == "$" and "m" in flags):
            pieces.append(text)
        else:
            pieces.append(_atom(token).replace(_SPACE, r"\s"))
    return "".join(pieces)


def _code_point(escape: re.Match[str]) -> str:
    if escape[0] in (r"\p", r"\P"):
        raise UnsupportedRegex("it has a Unicode property")
    return re.escape(chr(int(escape[1], 16))) if escape[1] else escape[0]


@functools.lru_cache(maxsize=256)
def _parse(source: str) -> _Group:
    """Return the syntax tree of a pattern."""
    if len(source) > _MAX_LENGTH:
        raise UnsupportedRegex(f"it is longer than {_MAX_LENGTH:,} characters")
    opened = [_Group("(", "")]
    can_repeat = False
    for token in re.finditer(_TOKEN, source):
        text, group = token[0], opened[-1]
        sequence = group.options[-1]
        if token.lastgroup == "repeat":
            if not can_repeat:
                raise InvalidRegex(f"{text} has nothing to repeat", fix='write ".*" for any text')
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
    """Return the least and the most repetitions that a quantifier allows."""
    if repeat[0] in _QUANTIFIERS:
        return _QUANTIFIERS[repeat[0]]
    least, comma, most = (part[:_MAX_DIGITS] for part in repeat.strip("{}?").partition(","))
    bounds = int(least), math.inf if comma and not most else int(most or least)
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
    """Return Python's pattern for a token that matches one character or position."""
    text = token[0]
    if token.lastgroup == "set":
        return _character_set(text[1:-1])
    if text in (r"\s", r"\S"):
        return f"[{_SPACE}]" if text == r"\s" else f"[^{_SPACE}]"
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
    """Return Python's pattern for a JavaScript character class, given the text between its brackets."""
    negation = "^" if inside.startswith("^") else ""
    members = re.findall(_IN_SET, inside.removeprefix("^"))
    if not members:
        return r"[\s\S]" if negation else "(?!)"
    pieces = []
    for index, member in enumerate(members):
        beside = members[max(index - 1, 0) : index + 2]
        if member == "-" and not any(re.fullmatch(r"\\[dDwWsS]", other) for other in beside):
            pieces.append("-")
        elif member == r"\s":
            pieces.append(_SPACE)
        else:
            pieces.append(_escape(member) if member.startswith("\\") else re.escape(member))
    return f"[{negation}{''.join(pieces)}]"
