"""Masking of the secrets in a run's arguments, in every message about that run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from dryrig.agents.errors import AgentRunError
from dryrig.core.errors import RunError
from dryrig.core.secrets.redactor import Redactor, secrets_in
from dryrig.core.trace import Trace

_T = TypeVar("_T", bound=Trace)


def with_secrets(run: Callable[[], _T], *arguments: Any) -> _T:
    """Call `run`, and tell its trace the secrets in `arguments`, which are never saved. A RunError has them masked."""
    __tracebackhide__ = True
    secrets = frozenset(secret for value in arguments for secret in secrets_in(value))
    try:
        return run().with_secrets(secrets)
    except RunError as error:
        redactor = error.trace.with_secrets(secrets).redactor() if error.trace else Redactor(secrets)
        error.args = (redactor.text(str(error)),)
        if isinstance(error, AgentRunError):
            error.mask(redactor.text)
        # pytest would show the arguments of each inner frame.
        raise error.with_traceback(None) from error.__cause__
