"""The errors of a run, with their causes as data, and the masking of the run's secrets in them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dryrig.core.errors import RunError
from dryrig.core.secrets.redactor import Redactor, secrets_in
from dryrig.core.trace import Trace

_T = TypeVar("_T", bound=Trace)


class AgentRunError(RunError):
    """Raised when an agent run cannot be scored. The message is `summary`, followed by notes on the set-up.

    Attributes:
        summary: What went wrong, one problem to a line.
        reasons: The CLI's own explanations, if it gave any.
        file: The settings file at fault, as the user knows it. None for inline settings and for other faults.
    """

    def __init__(
        self, summary: str, trace: Trace | None = None, *, reasons: Sequence[str] = (), file: str | None = None
    ) -> None:
        super().__init__(summary, trace)
        self.summary, self.reasons, self.file = summary, tuple(reasons), file


class PluginRejected(AgentRunError):
    """Raised when the CLI does not load a plugin at all."""


class SettingsRejected(AgentRunError):
    """Raised when the CLI drops a whole settings file."""


def with_secrets(run: Callable[[], _T], *arguments: Any) -> _T:
    """Call `run`, and tell its trace the secrets in `arguments`, which are never saved. A RunError has them masked."""
    __tracebackhide__ = True
    secrets = frozenset(secret for value in arguments if value for secret in secrets_in(value))
    try:
        return run().with_secrets(secrets)
    except RunError as error:
        redactor = error.trace.with_secrets(secrets).redactor() if error.trace else Redactor(secrets)
        error.args = (redactor.text(str(error)),)
        if isinstance(error, AgentRunError):
            error.summary = redactor.text(error.summary)
            error.reasons = tuple(map(redactor.text, error.reasons))
        # pytest would show the arguments of each inner frame.
        raise error.with_traceback(None) from error.__cause__
