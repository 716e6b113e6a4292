"""Checks on the agent's last answer."""

from __future__ import annotations

import re
from collections.abc import Callable

from dryrig.checks.base import Check, Finding, Text, pattern_of, show
from dryrig.checks.unread_text import TextAbsence
from dryrig.core.regex_search import Limited
from dryrig.core.text import quote
from dryrig.core.trace import Trace

# A look-ahead or look-behind that must not match, or a set of characters that are left out.
_NEGATION = re.compile(r"\(\?<?!|\[\^")

NO_TEXT = TextAbsence("text", str.strip, in_cards=None, prose_only=True, may_be_empty=True)


def forbids(pattern: Limited) -> bool:
    """Whether a text can match by lacking something, as with ^(?!.*password)."""
    return bool(pattern.search("") or (_NEGATION.search(pattern.pattern) and pattern.search("a")))


def absence_behind(pattern: Limited, text: str) -> TextAbsence | None:
    """What a pattern that `text` matches says is not there, if it forbids anything."""
    if not forbids(pattern):
        return None
    if pattern.search("") and not pattern.search("a") and not text.strip():
        return NO_TEXT
    return TextAbsence("text", _breaks(pattern, text))


def _breaks(pattern: Limited, text: str) -> Callable[[str], bool]:
    """Finds a string with which the text would no longer match."""
    return lambda more: not (pattern.search(more) or pattern.search(f"{more} {text}"))


class OutputContains(Check, key="output_contains"):
    """The last answer holds this text."""

    text: Text

    def expectation(self) -> str:
        return f"{show(self.text)} in the output"

    def examine(self, trace: Trace) -> Finding:
        pattern = pattern_of(self.text)
        absence = None if isinstance(self.text, str) else absence_behind(pattern, trace.output)
        return Finding(bool(pattern.search(trace.output)), f"the output is {quote(trace.output)}", absence=absence)


class OutputLacks(Check, key="output_lacks"):
    """The last answer does not hold this text."""

    text: Text

    def expectation(self) -> str:
        return f"{show(self.text)} not to be in the output"

    def examine(self, trace: Trace) -> Finding:
        search = pattern_of(self.text).search
        observed = f"the output is {quote(trace.output)}"
        return Finding(not search(trace.output), observed, absence=TextAbsence("text", search))


class OutputEquals(Check, key="output_equals"):
    """The last answer is this text, apart from white space around it."""

    text: str

    def expectation(self) -> str:
        return f"the output to be {quote(self.text)}"

    def examine(self, trace: Trace) -> Finding:
        absence = None if self.text.strip() else NO_TEXT
        met = trace.output.strip() == self.text.strip()
        return Finding(met, f"the output is {quote(trace.output)}", absence=absence)
