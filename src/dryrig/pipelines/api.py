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
    settings = config.settings
    if "url" in pipeline:
        _reject_keys_for_other_url(config, "pipeline", pipeline, ("headers", "body"))
    if settings.memory and isinstance(memory, Mapping) and "url" in memory:
        _reject_keys_for_other_url(config, "memory", memory, ("key",))
    settings = msgspec.structs.replace(
        settings,
        pipeline=_merge_table(settings.pipeline, pipeline, PipelineConfig, "pipeline"),
        memory=settings.memory if memory is None else _merge_table(settings.memory, memory, MemoryConfig, "memory"),
    )
    return dataclasses.replace(config, settings=settings)


def _reject_keys_for_other_url(
    config: Config, table: str, overrides: Mapping[str, Any], names: tuple[str, ...]
) -> None:
    """Raise InvalidInput if a key that the table holds under `names` would go to a URL that it was not meant for."""
    configured = getattr(config.settings, table)
    kept = {f"{table}.{name}": getattr(configured, name) for name in names if name not in overrides}
    reject_unpaired_keys(config, kept, str(overrides["url"]), configured.url)


def _merge_table(configured: object, overrides: Mapping[str, Any], table_type: Any, name: str) -> Any:
    if not isinstance(overrides, Mapping):
        raise InvalidInput(f"{name} must be a mapping")
    return convert({**(msgspec.to_builtins(configured) or {}), **as_json(overrides, name)}, table_type, name)
