"""`run_pipeline`: one call to a pipeline, from Python."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import msgspec

from dryrig.config import Config, MemoryConfig, PipelineConfig, find_config
from dryrig.core.errors import InvalidInput
from dryrig.core.event_loop import run_coroutine
from dryrig.core.secrets.redactor import Redactor, secrets_in
from dryrig.core.trace import Trace
from dryrig.files.validation import as_json, convert
from dryrig.http.credentials import reject_unpaired_keys
from dryrig.pipelines.conversation import send_turn
from dryrig.pipelines.settings import pipeline_from
from dryrig.pipelines.turns import read_turn


class _PipelineTrace(Trace, frozen=True, kw_only=True, dict=True):
    """A trace whose messages mask the pipeline's secrets. The redactor is not a field, so it is never saved."""

    def _masked(self, text: str) -> str:
        return self.redactor(vars(self).get("configured")).text(text)


def run_pipeline(input: Mapping[str, Any] | str, *, memory: Mapping[str, Any] | None = None, **options: Any) -> Trace:
    """Send one request to a pipeline, and return its trace.

    Args:
        input: The `input` of a fixture, or just the text of a query.
        memory: Keys of `[memory]` in dryrig.toml, which replace the configured values.
        **options: Keys of `[pipeline]`, such as `url` and `headers`, which replace the configured values.

    Returns:
        The trace of the call, for checks to read.

    Raises:
        InvalidInput: The input, an option or the configuration is invalid. Nothing was sent.
        RunError: The call failed, or its answer reports an error. The exception's `trace` has what was received.
    """
    # pytest would show this frame's arguments, which include the headers.
    __tracebackhide__ = True
    data = {"query": input} if isinstance(input, str) else as_json(input, "input")
    if not isinstance(data, dict):
        raise InvalidInput("input must be a mapping, or the text of a query")
    turn = read_turn(data)
    pipeline = pipeline_from(override_config(find_config(), options, memory))
    trace = _PipelineTrace(**msgspec.structs.asdict(run_coroutine(send_turn(pipeline, turn))))
    vars(trace)["configured"] = Redactor(pipeline.secrets | secrets_in(turn.input, is_input=True), pipeline.credentials)
    return trace


def override_config(config: Config, pipeline: Mapping[str, Any], memory: Mapping[str, Any] | None) -> Config:
    """Return `config` with these keys of `[pipeline]` and `[memory]` replaced."""
    tables = {"pipeline": _override(config, "pipeline", PipelineConfig, pipeline, may_hold_keys=("headers", "body"))}
    if memory is not None:
        tables["memory"] = _override(config, "memory", MemoryConfig, memory, may_hold_keys=("key",))
    return dataclasses.replace(config, settings=msgspec.structs.replace(config.settings, **tables))


def _override(config: Config, name: str, table_type: Any, overrides: object, may_hold_keys: tuple[str, ...]) -> Any:
    """Return one table with `overrides`. Raises InvalidInput if that would send a configured key to another URL."""
    if not isinstance(overrides, Mapping):
        raise InvalidInput(f"{name} must be a mapping")
    configured = msgspec.to_builtins(getattr(config.settings, name)) or {}
    if configured and "url" in overrides:
        kept = {f"{name}.{key}": configured[key] for key in may_hold_keys if key not in overrides}
        reject_unpaired_keys(config, kept, str(overrides["url"]), configured["url"])
    return convert({**configured, **as_json(overrides, name)}, table_type, name)
