"""The passages in which two texts differ."""

from __future__ import annotations

import difflib
from typing import NamedTuple

from dryrig.core.text import estimate_tokens

_BETWEEN = "\n...\n"
# With more pairs of lines than this, frequent lines are not matched first, which is quadratic.
_MAX_EXACT = 4_000_000


class Passages(NamedTuple):
    """The changed lines of each text, and their size. `start` is the index of the first change in the new text."""

    old: str
    new: str
    tokens: tuple[int, int]
    start: int


def changed_passages(old: str, new: str) -> Passages | None:
    """Return None if the texts differ at most in their line endings, and in the white space around them."""
    before, after = _lines(old), _lines(new)
    if before == after:
        return None
    matcher = difflib.SequenceMatcher(None, before, after, autojunk=len(before) * len(after) > _MAX_EXACT)
    hunks = [hunk[1:] for hunk in matcher.get_opcodes() if hunk[0] != "equal"]
    removed = ["\n".join(before[start:end]) for start, end, _, _ in hunks if start < end]
    added = ["\n".join(after[start:end]) for _, _, start, end in hunks if start < end]
    tokens = estimate_tokens("\n".join(removed)), estimate_tokens("\n".join(added))
    return Passages(_joined(removed), _joined(added), tokens, hunks[0][2])


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").strip().split("\n") if text.strip() else []


def _joined(passages: list[str]) -> str:
    visible = [passage.strip("\n") for passage in passages if passage.strip()]
    return _BETWEEN.join(visible) or ("(an empty line)" if passages else "")


def line_of(passages: Passages, text: str) -> int | None:
    """Return the line of a file's text at which the new passages start."""
    first = passages.new.partition("\n")[0]
    lines = text.replace("\r\n", "\n").split("\n")
    return next((at + 1 for at in range(passages.start, len(lines)) if first and first in lines[at]), None)
