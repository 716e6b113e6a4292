"""Splits a shell word into its literal text and its expansions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

# Stands for the value of an expansion that only a run can tell.
UNKNOWN = "\ue000"
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?[-=](.*))?\}", re.DOTALL | re.ASCII)
_PARAMETER = re.compile(r"\$(?:[A-Za-z_]\w*|[0-9@*#?$!-])", re.ASCII)
_QUOTED = {opening: re.compile(r"(?:\\.|[^\\%s])*" % opening[-1], re.DOTALL) for opening in ("$'", "`")}  # noqa: UP031
_PLAIN = re.compile(r".[^\\$`'\"]*", re.DOTALL)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|[0-7]{1,3}|[abeEfnrtv\\'\"])")
_ESCAPED = dict(zip("abeEfnrtv", "\a\b\x1b\x1b\f\n\r\t\v", strict=True))


class Piece(NamedTuple):
    """Part of a word. `start` is its offset in the word, and `quote` is the quoting that it is in, or ""."""

    text: str
    start: int
    quote: str = ""
    is_expansion: bool = False

    @property
    def variable(self) -> str:
        """The variable's name, if this is one with at most a default."""
        found = _VARIABLE.fullmatch(self.text) if self.is_expansion else None
        return (found[1] or found[2]) if found else ""

    @property
    def default(self) -> str:
        found = _VARIABLE.fullmatch(self.text)
        return (found and found[3]) or ""


def split(word: str) -> list[Piece]:
    return list(_pieces(word))


def value(word: str, variables: Mapping[str, str] | None = None) -> str:
    """Return a word without its quotes, with UNKNOWN for each expansion that is not one of `variables`."""
    known = variables or {}
    return "".join(known.get(piece.variable, UNKNOWN) if piece.is_expansion else piece.text for piece in _pieces(word))


def masked(text: str) -> str:
    """Return a text of the same length with underscores for all that is quoted or expanded, and so ends no word."""
    plain = ["_"] * len(text)
    for piece in _pieces(text):
        if not (piece.quote or piece.is_expansion):
            plain[piece.start : piece.start + len(piece.text)] = piece.text
    for found in re.finditer(r"(?<=[ |])\\\n", text):
        plain[found.start() : found.end()] = "  "
    return "".join(plain)


def is_glob(pieces: Iterable[Piece]) -> bool:
    return any(not (piece.quote or piece.is_expansion) and re.search(r"[*?]|\[.+\]", piece.text) for piece in pieces)


def harmless_copy(word: str) -> str | None:
    """Return a quoted word with the same value, whose expansion cannot fail or have an effect, if there is one."""
    parts = []
    for piece in _pieces(word):
        if not piece.is_expansion:
            text = re.sub(r'[\\"$`]', r"\\\g<0>", piece.text)
            parts.append(re.sub("^~(?=/|$)", "${HOME-}", text) if piece.start == 0 else text)
        elif piece.variable and (default := harmless_copy(piece.default)) and ":=" not in piece.text:
            parts.append(f"${{{piece.variable}:-{default[1:-1]}}}")
        else:
            return None
    copy = "".join(parts)
    return None if UNKNOWN in copy or "\n" in copy else f'"{copy}"'


def unescape(text: str) -> str:
    """Resolve backslash escapes, as `$'...'` and `printf` do."""

    def character(found: re.Match[str]) -> str:
        code = found[1]
        if code[0] in "xu" or code.isdigit():
            return chr(int(code, 8) if code.isdigit() else int(code[1:], 16)).encode(errors="replace").decode()
        return _ESCAPED.get(code, code)

    return _ESCAPE.sub(character, text)


def _pieces(word: str) -> Iterator[Piece]:
    at, quote = 0, ""
    while at < len(word):
        char, following, end = word[at], word[at + 1 : at + 2], at + 1
        if char == '"':
            quote = "" if quote else '"'
        elif char == "\\" and (not quote or following in '\\"$`\n'):
            end = at + 2
            if following != "\n":
                yield Piece(following, at, quote or "\\")
        elif not quote and (char == "'" or char + following == "$'"):
            end = _end_of(word, at)
            text = word[at + 1 : end - 1]
            yield Piece(text, at + 1, "'") if char == "'" else Piece(unescape(text[1:]), at + 2, "$'")
        elif (end := _end_of(word, at) if char in "$`" else at) > at + 1:
            yield Piece(word[at:end], at, quote, is_expansion=True)
        else:
            end = plain.end() if (plain := _PLAIN.match(word, at)) else at + 1
            yield Piece(word[at:end], at, quote)
        at = end


def _end_of(word: str, start: int) -> int:
    """Return the end of the quotation or expansion at `start`, or else of that character."""
    if word[start] == "'":
        return word.find("'", start + 1) + 1 or len(word)
    for opening, body in _QUOTED.items():
        if word.startswith(opening, start) and (found := body.match(word, start + len(opening))):
            return found.end() + 1 if opening == "`" or word[start - 1 : start] != '"' else start + 1
    if found := _PARAMETER.match(word, start):
        return found.end()
    if not word.startswith(("${", "$("), start):
        return start + 1
    closers, at = ["}" if word[start + 1] == "{" else ")"], start + 2
    while closers and at < len(word):
        char = word[at]
        if char == closers[-1]:
            closers.pop()
        elif char == '"' or (char == "(" and closers[-1] == ")"):
            closers.append(char.replace("(", ")"))
        elif char == "\\":
            at += 1
        elif word.startswith(("${", "$(", "`"), at) or (char == "'" and closers[-1] != '"'):
            at = _end_of(word, at) - 1
        at += 1
    return at
