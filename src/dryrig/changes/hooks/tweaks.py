"""Recognises a tweak: an edit that alters what a statement computes, and that no other edit makes up for.

A refactoring is meant to give equal runs. A tweak is not, so equal runs only show that its input was not found.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Sequence

from dryrig.core.typos import word_set
from dryrig.explore.script import Token

_FILTERS = word_set("awk cut date find gawk git head ls sed sort tail tr uniq wc")
# A text that is given to one of these is a program, of which the instruments see little or nothing.
_INTERPRETERS = word_set("awk gawk jq node perl python python3 ruby sed tr yq")
_TRANSFORMS = word_set(
    "lower upper casefold strip lstrip rstrip toLowerCase toUpperCase trim trimStart trimEnd replace replaceAll sub "
    "sorted reversed reverse Slice slice abspath realpath normpath normalize expanduser basename round floor ceil "
    "cut head sed sort tail tr uniq & await Await"
)
_BOUNDS = tuple(map(word_set, ("Gt GtE", "Lt LtE", "> >=", "< <=", "-gt -ge", "-lt -le")))
_ALTERNATIVES = (
    *_BOUNDS,
    *map(word_set, ("And Or", "&& || ??", "-a -o", "any all", "some every", "min max", "True False", "true false")),
    *map(word_set, ("Break Continue", "break continue", "Add Sub Mult Div FloorDiv", "+ - * /")),
    word_set("> >>"),
    word_set("match search fullmatch startswith endswith startsWith endsWith includes"),
    _TRANSFORMS,
)
_FILE_TESTS = word_set("-d -e -f -r -s -w -x")
_OPTION = re.compile(r"--?\w.*")
_NUMBER, _FLAGS = re.compile(r"-?\d+"), re.compile(r"[gimsy]{1,4}")
_DEFAULTS = ("", "r", "utf8", "utf-8")
# Comments, layout, and what jq is to print for a field that is missing.
_INERT = re.compile(r'(?m)^\s*#.*|// *(?:empty|"")|\s')


def is_tweak(own: Sequence[Token], other: Sequence[Token], unbalanced: Collection[str]) -> bool:
    """Compare two forms of a statement. `unbalanced` has the words that the change as a whole adds or removes."""
    words = {token.text.rpartition("/")[2] for token in (*own, *other) if token.role != "string"}
    if len(own) == len(other):
        swaps = [(a, b) for a, b in zip(own, other, strict=True) if a.text != b.text]
        moves_bound = any({a.text, b.text} in _BOUNDS for a, b in swaps)
        if moves_bound and any(a.role == "number" for a, _ in swaps):
            return False  # As from `> 5` to `>= 6`.
        return any(_is_other_choice(a, b, words) for a, b in swaps if a.text in unbalanced or b.text in unbalanced)
    extra = _inserted(*sorted((own, other), key=len))
    return any(_adds_a_step(token, words) for token in extra if token.text in unbalanced)


def transforms(statement: Sequence[Token]) -> bool:
    """Return whether a statement that is only added or only removed reshapes a value, or decides what is waited for."""
    return any(token.text in _TRANSFORMS for token in statement if token.role == "syntax")


def is_name(word: str) -> bool:
    """Return whether a word is an identifier that is not one of several ways to write the same."""
    return word.isidentifier() and not hasattr(ast, word) and word not in ("const", "let", "echo", "printf")


def is_reworded(text: str, other: str) -> bool:
    return _INERT.sub("", text) != _INERT.sub("", other)


def _is_other_choice(a: Token, b: Token, words: set[str]) -> bool:
    if a.role != b.role:
        return False
    if a.role == "string":
        return not words.isdisjoint(_INTERPRETERS | _TRANSFORMS) and is_reworded(a.text, b.text)
    if {a.text, b.text} <= _FILE_TESTS and not words.isdisjoint(("[", "[[", "test")):
        return True
    if a.role == "number" or _NUMBER.fullmatch(a.text) or any({a.text, b.text} <= group for group in _ALTERNATIVES):
        return True
    return _is_option(a, words) and _is_option(b, words) and sorted(a.text) != sorted(b.text)


def _adds_a_step(token: Token, words: set[str]) -> bool:
    if token.role == "string":
        return token.text.strip("' ").lower() not in _DEFAULTS
    return (token.role == "number" and token.text != "0") or token.text in _TRANSFORMS or _is_option(token, words)


def _is_option(token: Token, words: set[str]) -> bool:
    is_flag = "regex" in words and _FLAGS.fullmatch(token.text)
    return bool(is_flag or (_OPTION.fullmatch(token.text) and not words.isdisjoint(_FILTERS)))


def _inserted(shorter: Sequence[Token], longer: Sequence[Token]) -> list[Token]:
    """Return the tokens that the longer has in addition, or none if it does not have all of the shorter in order."""
    extra, kept = [], 0
    for token in longer:
        if kept < len(shorter) and token.text == shorter[kept].text:
            kept += 1
        else:
            extra.append(token)
    return extra if kept == len(shorter) else []
