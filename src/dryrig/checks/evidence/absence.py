"""The claims that something did not happen, which `require_evidence` verifies."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Literal

import msgspec

from dryrig.core.events import ToolCall
from dryrig.core.patterns.search import TimedPattern

# `text` and `cards` are those of an answer. `writes` may be anywhere, and `files` are at one path in the workspace.
AbsenceKind = Literal[
    "text", "cards", "calls", "firings", "refusals", "files", "writes", "egress", "requests", "turns", "delay"
]


class Absence(msgspec.Struct, frozen=True):
    """A check's claim that something did not happen.

    Attributes:
        of: The kind of thing that is absent.
        name: The template of the cards, the event of the hooks, or the path of the files that must not exist.
        attempts: The calls that tried to cause it. None if that is unknown, so that any call may have.
    """

    of: AbsenceKind
    name: str | None = None
    attempts: tuple[ToolCall, ...] | None = None


class TextAbsence(Absence, frozen=True, kw_only=True):
    """A claim that the answer lacks some text.

    Attributes:
        finds: Returns whether a string contains what the check looks for.
        in_cards: Returns whether to search a card's value under a key. None if cards are not searched.
        prose_only: Whether to ignore names, single words and retrieved documents, which the model did not write.
        in_tools: Whether to search the arguments and outputs of tools, even if the answer has text.
        may_be_empty: Whether a response with no text at all is evidence.
        under: If not empty, only the strings under one of these keys are searched.
    """

    finds: Callable[[str], object]
    in_cards: Callable[[str], bool] | None = lambda _key: True
    prose_only: bool = False
    in_tools: bool = False
    may_be_empty: bool = False
    under: tuple[str, ...] = ()


class CardAbsence(Absence, frozen=True):
    """A claim that the response has at most `most` cards, of the template `name` or of any."""

    most: int = 0
    # False if the check is about the content of cards, and not about whether a tool was called.
    counts_calls: bool = True


class EventAbsence(Absence, frozen=True):
    """A claim that the response has no event called `name`."""


# The claim that an answer is empty.
NO_TEXT = TextAbsence("text", finds=str.strip, in_cards=None, prose_only=True, may_be_empty=True)

# A negative look-ahead or look-behind, or a negated character class.
_NEGATION = re.compile(r"\(\?<?!|\[\^")


def implied_absence(pattern: TimedPattern, text: str) -> TextAbsence | None:
    """Return the claim behind a match, if the pattern matches `text` by its lacking something, as `^(?!.*a)` does."""
    matches_empty = pattern.search("")
    if not matches_empty and not (_NEGATION.search(pattern.pattern) and pattern.search("a")):
        return None
    if matches_empty and not pattern.search("a") and not text.strip():
        return NO_TEXT

    def would_break_match(more: str) -> bool:
        return not (pattern.search(more) or pattern.search(f"{more} {text}"))

    return TextAbsence("text", finds=would_break_match)
