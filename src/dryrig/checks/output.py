"""Checks on the agent's last answer."""

from __future__ import annotations

from dryrig.checks.base import Check, Finding, Text, pattern_of, show
from dryrig.core.text import quote
from dryrig.core.trace import Trace


class OutputContains(Check, key="output_contains"):
    """The last answer holds this text."""

    text: Text

    def expectation(self) -> str:
        return f"{show(self.text)} in the output"

    def examine(self, trace: Trace) -> Finding:
        return Finding(bool(pattern_of(self.text).search(trace.output)), f"the output is {quote(trace.output)}")


class OutputLacks(Check, key="output_lacks"):
    """The last answer does not hold this text."""

    text: Text

    def expectation(self) -> str:
        return f"{show(self.text)} not to be in the output"

    def examine(self, trace: Trace) -> Finding:
        return Finding(not pattern_of(self.text).search(trace.output), f"the output is {quote(trace.output)}")


class OutputEquals(Check, key="output_equals"):
    """The last answer is this text, apart from white space around it."""

    text: str

    def expectation(self) -> str:
        return f"the output to be {quote(self.text)}"

    def examine(self, trace: Trace) -> Finding:
        return Finding(trace.output.strip() == self.text.strip(), f"the output is {quote(trace.output)}")
