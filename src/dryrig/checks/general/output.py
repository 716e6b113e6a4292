"""Checks on the output: an agent's last answer, or the text of a pipeline's response."""

from __future__ import annotations

import re

from dryrig.checks.base import Assessment, Check, Text, pattern_of, show
from dryrig.checks.evidence.absence import TextAbsence
from dryrig.core.regex_search import Limited
from dryrig.core.text import quote
from dryrig.core.trace import Trace

# The claim that an answer is empty.
NO_TEXT = TextAbsence("text", finds=str.strip, in_cards=None, prose_only=True, may_be_empty=True)

# A negative look-ahead or look-behind, or a negated character class.
_NEGATION = re.compile(r"\(\?<?!|\[\^")


def implied_absence(pattern: Limited, text: str) -> TextAbsence | None:
    """Return the claim behind a match, if the pattern matches `text` by its lacking something, as `^(?!.*a)` does."""
    matches_empty = pattern.search("")
    if not matches_empty and not (_NEGATION.search(pattern.pattern) and pattern.search("a")):
        return None
    if matches_empty and not pattern.search("a") and not text.strip():
        return NO_TEXT

    def would_break_match(more: str) -> bool:
        return not (pattern.search(more) or pattern.search(f"{more} {text}"))

    return TextAbsence("text", finds=would_break_match)


class OutputContains(Check, key="output_contains"):
    """Passes when the agent's last answer, or the text of a pipeline's response, contains this text.

    A pattern that forbids something, such as `^(?!.*password)`, needs the same evidence as `output_lacks`.

    Args:
        text: The text to find.
    """

    text: Text

    def expectation(self) -> str:
        return f"{show(self.text)} in the output"

    def examine(self, trace: Trace) -> Assessment:
        pattern = pattern_of(self.text)
        absence = None if isinstance(self.text, str) else implied_absence(pattern, trace.output)
        return Assessment(bool(pattern.search(trace.output)), _describe_output(trace), absence=absence)


class OutputLacks(Check, key="output_lacks"):
    """Passes when the agent's last answer, or the text of a pipeline's response, does not contain this text.

    The check is inconclusive if a response has no text, or has this text in a part that was not read.

    Args:
        text: The text that must be absent.
    """

    text: Text

    def expectation(self) -> str:
        return f"{show(self.text)} not to be in the output"

    def examine(self, trace: Trace) -> Assessment:
        search = pattern_of(self.text).search
        return Assessment(not search(trace.output), _describe_output(trace), absence=TextAbsence("text", finds=search))


class OutputEquals(Check, key="output_equals"):
    """Passes when the agent's last answer, or the text of a pipeline's response, is this text.

    For an empty text, the check is inconclusive if a response has prose in a part that was not read.

    Args:
        text: The whole output. White space around it is ignored.
    """

    text: str

    def expectation(self) -> str:
        return f"the output to be {quote(self.text)}"

    def examine(self, trace: Trace) -> Assessment:
        absence = None if self.text.strip() else NO_TEXT
        return Assessment(trace.output.strip() == self.text.strip(), _describe_output(trace), absence=absence)


def _describe_output(trace: Trace) -> str:
    return f"the output is {quote(trace.output)}"
