"""Checks on the output: an agent's last answer, or the text of a pipeline's response."""

from __future__ import annotations

from dryrig.checks.evidence.response.unread_text import NO_TEXT, TextAbsence, implied_absence
from dryrig.checks.framework.base import Assessment, Check, Text, pattern_of, show
from dryrig.core.text import quote
from dryrig.core.trace import Trace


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
        return Assessment(bool(pattern.search(trace.output)), f"the output is {quote(trace.output)}", absence=absence)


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
        absence = TextAbsence(finds=pattern_of(self.text).search)
        return Assessment(not absence.is_in(trace.output), f"the output is {quote(trace.output)}", absence=absence)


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
        met = trace.output.strip() == self.text.strip()
        return Assessment(met, f"the output is {quote(trace.output)}", absence=absence)
