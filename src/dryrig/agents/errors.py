"""The errors of an agent run, with their causes as data."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from dryrig.core.errors import RunError
from dryrig.core.trace import Trace


class AgentRunError(RunError):
    """Raised when an agent run cannot be scored. The message is `summary`, followed by notes on the set-up.

    Attributes:
        summary: What went wrong, one problem to a line.
        reasons: The CLI's own explanations, if it gave any.
    """

    def __init__(self, summary: str, trace: Trace | None = None, *, reasons: Sequence[str] = ()) -> None:
        super().__init__(summary, trace)
        self.summary = summary
        self.reasons = tuple(reasons)

    def mask(self, redact: Callable[[str], str]) -> None:
        """Apply `redact` to the text that the error holds beside its message."""
        self.summary = redact(self.summary)
        self.reasons = tuple(map(redact, self.reasons))


class PluginRejected(AgentRunError):
    """Raised when the CLI does not load a plugin at all."""


class SettingsRejected(AgentRunError):
    """Raised when the CLI drops a whole settings file.

    Attributes:
        file: The file, as the user knows it. None for inline settings, or if the CLI does not name it.
    """

    def __init__(
        self, summary: str, trace: Trace | None = None, *, reasons: Sequence[str] = (), file: str | None = None
    ) -> None:
        super().__init__(summary, trace, reasons=reasons)
        self.file = file
