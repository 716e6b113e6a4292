"""`ScriptedModel`: a scripted model on loopback, for clients that the user starts."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

from dryrig.core.errors import DryrigError, RunError
from dryrig.core.events import ModelRequest
from dryrig.llm.script import parse_script, parse_subagents, parse_verdict_source
from dryrig.llm.script_backend import ScriptBackend
from dryrig.llm.server import ModelServer
from dryrig.llm.wires.messages import MESSAGES
from dryrig.llm.wires.responses import RESPONSES

WIRES = (MESSAGES, RESPONSES)


class ScriptedModel:
    """A scripted model on loopback, for any client of Anthropic Messages or OpenAI Responses. Use it in a `with` block.

    Args:
        script: The model's turns, in order, as for `run_agent`.
        subagents: A script for each subagent, by name.
        verdict: The answer to prompt and agent hooks.
        strict: Whether the client must use exactly the turns of the script.

    Raises:
        InvalidInput: If a script is invalid.
        AssertionError: On leaving the block, if `strict` is set and the client did not follow the script.
        RunError: On leaving the block, if a function in the script failed.
    """

    def __init__(
        self,
        script: Sequence[Any] | None = None,
        *,
        subagents: Mapping[str, Sequence[Any]] | None = None,
        verdict: Any = None,
        strict: bool = True,
    ) -> None:
        scripts = parse_script(script), parse_subagents(subagents)
        self._backend = ScriptBackend(WIRES, *scripts, parse_verdict_source(verdict))
        self._strict = strict
        self._servers = contextlib.ExitStack()
        self._url = ""

    @property
    def url(self) -> str:
        """The base URL to give the client."""
        if not self._url:
            raise DryrigError("the model has no URL until it runs: use it in a `with` block")
        return self._url

    @property
    def requests(self) -> list[ModelRequest]:
        """The requests that the model has received so far."""
        return list(self._backend.requests)

    def __enter__(self) -> Self:
        self._url = self._servers.enter_context(ModelServer(self._backend.respond)).url
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        __tracebackhide__ = True
        self._servers.close()
        if failure := self._backend.failure:
            raise RunError(failure.message) from failure.cause
        if self._strict and error_type is None and (faults := list(self._backend.script_faults())):
            raise AssertionError("\n".join(fault.message for fault in faults))
