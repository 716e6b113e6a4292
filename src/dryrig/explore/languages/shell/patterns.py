"""Converts POSIX regular expressions to Python's syntax, and shell words to patterns."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal

import regex

from dryrig.explore.languages.shell.words import Piece

Flavor = Literal["basic", "extended", "perl", "fixed"]
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}
_CLASS = re.compile(r"\[:(\w+):\]")
_TOKEN = re.compile(r"\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|\\?\{(?:\d+,?\d*|,\d+)\\?\}|\\.|.", re.DOTALL)
_GNU_ESCAPES = {"<": r"\b(?=\w)", ">": r"\b(?<=\w)", "`": r"\A", "'": r"\Z"}


def to_python(pattern: str, flavor: Flavor, *, escapes: str = "") -> str:
    """Convert a pattern. `escapes` has the letters that stand for a control character after a backslash, as in sed."""
    if flavor == "fixed":
        return re.escape(pattern)
    if flavor == "perl":
        pattern = _CLASS.sub(lambda found: _CLASSES.get(found[1], found[0]), pattern)
        pattern = re.sub(r"\\Q(.*?)(?:\\E|$)", lambda found: re.escape(found[1]), pattern)
        pattern = re.sub(
            r"\\.", lambda found: {r"\K": "", r"\z": r"\Z", r"\h": r"[ \t]"}.get(found[0], found[0]), pattern
        )
        return re.sub(r"\(\?<(?=\w)", "(?P<", pattern)
    is_basic = flavor == "basic"
    tokens = _TOKEN.findall(pattern)
    parts: list[str] = []
    groups: list[int] = []
    atom = -1  # Where in `parts` the last thing that can be repeated starts.
    is_repeated = False
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        bare = token.replace("\\", "")
        is_operator = (bare in ("(", ")", "|", "+", "?") or (bare.startswith("{") and len(bare) > 1)) and (
            token.startswith("\\") == is_basic
        )
        if (token == "*" or (is_operator and bare[0] in "+?{")) and atom >= 0:
            # Python would read a second repetition as making the first lazy or possessive.
            if is_repeated:
                parts[atom:] = ["(?:", *parts[atom:], ")"]
            parts.append(bare)
            is_repeated = True
            continue
        is_first, atom, is_repeated = not parts or parts[-1] in ("(", "|"), len(parts), False
        if is_operator and bare in ("(", "|"):
            if bare == "(":
                groups.append(atom)
            atom = -1
            parts.append(bare)
        elif is_operator and bare == ")" and groups:
            atom = groups.pop()
            parts.append(bare)
        elif not is_basic and (token == "*" or (is_operator and bare != ")")):
            atom = -1  # It repeats nothing, and GNU grep ignores it.
        elif (token == "^" and (is_first or not is_basic)) or (
            token == "$" and (following in ("", r"\)", r"\|") or not is_basic)
        ):
            atom = -1
            parts.append(token)
        else:
            parts.append(_atom(token, escapes))
    return "".join(parts)


def _atom(token: str, escapes: str) -> str:
    if token == ".":
        return token
    if token.startswith("[") and len(token) > 2:
        negation, body = ("^", token[2:-1]) if token[1] == "^" else ("", token[1:-1])

        def member(found: re.Match[str]) -> str:
            if found[1]:
                return _CLASSES.get(found[1], "")
            return found[0] if found[2] and found[2] in escapes else re.sub(r"[\\\[\]^&~|]", r"\\\g<0>", found[0])

        members = re.sub(r"\[:(\w+):\]|\\([a-z])|.", member, body)
        return f"[{negation}{members}]"
    if len(token) == 2 and token[0] == "\\":
        is_kept = token[1] in "bBwWsS123456789" + escapes
        return token if is_kept else _GNU_ESCAPES.get(token[1]) or re.escape(token[1])
    return re.escape(token.replace("\\", "") or token)


def search(pattern: str, text: str) -> bool | None:
    """Return whether a hook's pattern is found in a text, or None if it is invalid or slow."""
    try:
        return bool(regex.search(pattern, text, timeout=0.1))
    except (regex.error, TimeoutError, RecursionError):
        return None


def regex_of(pieces: Iterable[Piece]) -> str:
    """Return the right side of `=~`, whose expansions have been replaced by their values."""
    pattern = ""
    for piece in pieces:
        # What is quoted is literal, and in a bracket expression it already is.
        is_in_brackets = bool(re.search(r"(?<!\\)\[\^?\]?(?:\[:\w+:\]|[^\]])*$", _CLASS.sub("x", pattern)))
        is_literal = piece.quote and not is_in_brackets
        pattern += re.sub(r"[\\.\[()*+?{|^$]", r"\\\g<0>", piece.text) if is_literal else piece.text
    return to_python(pattern, "extended")


def glob_of(pieces: Iterable[Piece]) -> tuple[Literal["equals", "contains", "prefix", "suffix", "glob", "regex"], str]:
    """Return the simplest operator and pattern for a shell pattern. A glob is as `fnmatch` takes it."""
    glob = "".join(re.sub(r"[*?\[]", r"[\g<0>]", piece.text) if piece.quote else piece.text for piece in pieces)
    if found := re.fullmatch(r"(\*?)((?:\[[*?\[]\]|[^*?\[(]|(?<![@+*?!])\()*)(\*?)", glob):
        text = re.sub(r"\[([*?\[])\]", r"\1", found[2])
        if not text and "*" in glob:
            return "glob", "*"
        if found[1]:
            return ("contains" if found[3] else "suffix"), text
        return ("prefix" if found[3] else "equals"), text
    if not re.search(r"[@+*?]\(|\[:\w+:\]", glob):
        return "glob", glob.replace("[^", "[!")
    return "regex", rf"(?s)\A{_extended_glob(glob)}\Z"


def _extended_glob(glob: str) -> str:
    parts: list[str] = []
    repeats: list[str] = []
    for token in re.findall(r"[@+*?]\(|\[[!^]?\]?(?:\[:\w+:\]|[^\]])*\]|.", glob, re.DOTALL):
        if len(token) == 2 and token[1] == "(":
            parts.append("(?:")
            repeats.append(token[0].replace("@", ""))
        elif repeats and token in ("|", ")"):
            parts.append(token if token == "|" else f"){repeats.pop()}")
        elif len(token) > 2:
            parts.append(_atom(token.replace("[!", "[^", 1), ""))
        else:
            parts.append({"*": ".*", "?": "."}.get(token) or re.escape(token))
    return "".join(parts)
