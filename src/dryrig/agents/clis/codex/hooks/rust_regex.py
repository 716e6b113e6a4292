"""Matchers are in the dialect of Rust's regex crate. This rewrites one for the engine that reads JavaScript's."""

from __future__ import annotations

import functools
import re

from dryrig.agents.hooks import js_regex
from dryrig.agents.hooks.js_regex import InvalidRegex, UnsupportedRegex

_TOKEN = re.compile(
    r"""(?P<escape>\\(?:[pP](?:\{[^}]*\}|.)|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[bxuU]\{[^}]*\}|.))
      | (?P<set>\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^\]\\])*\])
      | (?P<flags>\(\?(?P<letters>[a-zA-Z-]+)(?P<ending>[:)]))
      | (?P<around>\(\?<?[=!])
      | (?P<group>\((?:\?(?::|P?<[A-Za-z_][\w.\[\]]*>))?)
      | (?P<repeat>(?:[*+?]|\{\s*\d+\s*(?:,\s*\d*\s*)?\})\??)
      | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
# Names of tools and agents are ASCII, so the ASCII part of each class will do.
_CLASSES = {
    **dict.fromkeys(("alpha", "L"), "a-zA-Z"),
    **dict.fromkeys(("upper", "Lu"), "A-Z"),
    **dict.fromkeys(("lower", "Ll"), "a-z"),
    **dict.fromkeys(("digit", "N", "Nd"), "0-9"),
    "alnum": "a-zA-Z0-9",
    "word": r"\w",
    "space": r"\s",
}
_ESCAPES = {r"\A": "^", r"\z": "$", r"\<": r"\b(?=\w)", r"\>": r"\b(?!\w)", r"\a": r"\x07"}


def check_regex(source: str) -> None:
    """Raises InvalidRegex or UnsupportedRegex if `search` would."""
    js_regex.check_regex(_rewritten(source))


def search(source: str, text: str) -> bool:
    return js_regex.search(_rewritten(source), text)


@functools.lru_cache(maxsize=256)
def _rewritten(source: str) -> str:
    """Each atom and group becomes one piece, so that a repeat can follow any of them, even another repeat."""
    # For each open group: its pieces, and whether case is ignored in it.
    groups: list[tuple[list[str], bool]] = [([], False)]
    for token in _TOKEN.finditer(source):
        text, (pieces, any_case) = token[0], groups[-1]
        if token["around"]:
            raise InvalidRegex("Codex's dialect has no look-ahead or look-behind")
        if token["flags"]:
            switched = _ignores_case(token["letters"], any_case)
            if token["ending"] == ")":
                groups[-1] = [*pieces, ""], switched
            else:
                groups.append(([], switched))
        elif token["group"]:
            groups.append(([], any_case))
        elif token["repeat"]:
            if not pieces or pieces[-1] in ("|", ""):
                raise InvalidRegex(f"{text} has nothing to repeat")
            pieces[-1] = f"(?:{pieces[-1]}){''.join(text.split())}"
        elif text == ")":
            if len(groups) == 1:
                raise InvalidRegex("a ) closes nothing")
            groups.pop()
            groups[-1][0].append(f"(?:{''.join(pieces)})")
        elif text == "|":
            pieces.append(text)
        else:
            pieces.append(f"(?i:{_atom(token)})" if any_case else _atom(token))
    if len(groups) > 1:
        raise InvalidRegex("a ( is not closed")
    return "".join(groups[0][0])


def _ignores_case(letters: str, before: bool) -> bool:
    added, _, removed = letters.partition("-")
    if set(added + removed) - set("imsUuxR"):
        raise InvalidRegex(f"(?{letters} has an unknown flag")
    if "x" in added:
        raise UnsupportedRegex("it has the flag x")
    return "i" in added or (before and "i" not in removed)


def _atom(token: re.Match[str]) -> str:
    text = token[0]
    if text in ("{", "[", "\\"):
        raise InvalidRegex(
            {"{": "a { must start a count, as in {1,2}", "[": "a [ is not closed"}.get(text, "it ends in \\")
        )
    if token["set"]:
        negated = text[1] == "^"
        inside = re.sub(r"\[:(\w+):\]|\\p\{?(\w+)\}?", lambda name: _class(name[1] or name[2]), text[1 + negated : -1])
        if re.search(r"(?<!\\)\[|&&|--|~~", inside):
            raise UnsupportedRegex("it has sets within a set")
        return f"[{'^' * negated}{chr(92) * inside.startswith(']')}{inside}]"
    if not token["escape"] or text in _ESCAPES:
        return _ESCAPES.get(text, text)
    if text[1] in "pP":
        return f"[{'^' * (text[1] == 'P')}{_class(text[2:].strip('{}'))}]"
    if "{" in text[2:]:
        raise UnsupportedRegex(f"it has the escape {text}")
    if len(text) == 2 and text[1].isalnum() and text[1] not in "bBdDsSwWfnrtv":
        raise InvalidRegex(f"Codex's dialect has no {text}")
    return text


def _class(name: str) -> str:
    if name not in _CLASSES:
        raise UnsupportedRegex(f"it has the class {name}")
    return _CLASSES[name]
