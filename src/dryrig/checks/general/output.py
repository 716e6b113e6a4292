"""Checks on the output: an agent's last answer, a status line, or the text of a pipeline's response."""

from __future__ import annotations

import re

from dryrig.checks.evidence.response.unread_text import NO_TEXT, TextAbsence, implied_absence
from dryrig.checks.framework.base import Assessment, Check, Text, pattern_of, show
from dryrig.core.text import quote
from dryrig.core.trace import Trace

# The escape character, and how a regular expression spells it.
_ESCAPE = r"(?i)\x1b|\\(?:x1b|033|u001b)"


class OutputContains(Check, key="output_contains"):
    """Passes when the agent's last answer, a status line or the text of a pipeline's response contains this text.

    A pattern that forbids something, such as `^(?!.*password)`, needs the same evidence as `output_lacks`.

    Args:
        text: The text to find.
    """

    text: Text

    def expectation(self) -> str:
        return f"{show(self.text)} in the output"

    def examine(self, trace: Trace) -> Assessment:
        pattern = pattern_of(self.text)
        output = _output_for(self.text, trace)
        absence = None if isinstance(self.text, str) else implied_absence(pattern, output)
        return Assessment(bool(pattern.search(output)), f"the output is {quote(output)}", absence=absence)


class OutputLacks(Check, key="output_lacks"):
    """Passes when the agent's last answer, a status line or the text of a pipeline's response lacks this text.

    The check is inconclusive if a response has no text, or has this text in a part that was not read.

    Args:
        text: The text that must be absent.
    """

    text: Text

    def expectation(self) -> str:
        return f"{show(self.text)} not to be in the output"

    def examine(self, trace: Trace) -> Assessment:
        absence = TextAbsence(finds=pattern_of(self.text).search)
        output = _output_for(self.text, trace)
        return Assessment(not absence.is_in(output), f"the output is {quote(output)}", absence=absence)


class OutputEquals(Check, key="output_equals"):
    """Passes when the agent's last answer, a status line or the text of a pipeline's response is this text.

    For an empty text, the check is inconclusive if a response has prose in a part that was not read.

    Args:
        text: The whole output. White space around it is ignored.
    """

    text: str

    def expectation(self) -> str:
        return f"the output to be {quote(self.text)}"

    def examine(self, trace: Trace) -> Assessment:
        absence = None if self.text.strip() else NO_TEXT
        output = _output_for(self.text, trace)
        return Assessment(output.strip() == self.text.strip(), f"the output is {quote(output)}", absence=absence)


def _output_for(text: Text, trace: Trace) -> str:
    """Return the output to compare with `text`. A status line keeps its colours only if `text` has an escape too."""
    output = trace.output
    if trace.target == "hook" and re.search(_ESCAPE, pattern_of(text).pattern):
        return next(firing.stdout or "" for firing in reversed(trace.hooks) if firing.event.endswith("StatusLine"))
    return output
