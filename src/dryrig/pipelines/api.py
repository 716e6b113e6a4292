"""One call to a pipeline, from Python."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import msgspec

from dryrig.config import Config, MemoryConfig, PipelineConfig, find_config
from dryrig.core.errors import InvalidInput
from dryrig.core.event_loop import run_to_end
from dryrig.core.redaction import Redactor, secrets_in
from dryrig.core.trace import Trace
from dryrig.files.validation import as_json, convert
from dryrig.http.credentials import refuse_unpaired
from dryrig.pipelines.conversation import Conversation, replaying
from dryrig.pipelines.settings import pipeline_from
from dryrig.pipelines.turns import read_turn


class _PipelineTrace(Trace, frozen=True, kw_only=True, dict=True):
    """Checks see the real response. The redactor is no field, so the secrets are never saved with the trace."""

    def _masked(self, text: str) -> str:
        return self.redactor(vars(self).get("configured")).text(text)


def run_pipeline(input: Mapping[str, Any] | str, *, memory: Mapping[str, Any] | None = None, **options: Any) -> Trace:
    """Send a fixture's `input`, or just a query, and return the trace. A fault raises RunError.

    `options` are the keys of [pipeline] in dryrig.toml, such as `url` and `headers`, and `memory` holds those of
    [memory]. Each takes the place of what the project configures.
    """
    # pytest would show this frame's arguments, and so the headers.
    __tracebackhide__ = True
    written = {"query": input} if isinstance(input, str) else as_json(input, "input")
    if not isinstance(written, dict):
        raise InvalidInput("input must be a mapping, or the text of a query")
    turn = read_turn(written)
    pipeline = pipeline_from(overridden(find_config(), options, memory))
    pipeline.check_turn(turn)

    async def play() -> Trace:
        async with replaying(pipeline) as replayer, Conversation(replayer, [turn]) as conversation:
            trace = await conversation.ask(turn)
        return _PipelineTrace(**{**msgspec.structs.asdict(trace), "notes": (*trace.notes, *replayer.leftovers)})

    trace = run_to_end(play())
    vars(trace)["configured"] = Redactor(pipeline.secrets | secrets_in(turn.input, is_input=True), pipeline.credentials)
    return trace


def _refuse_unpaired_keys(config: Config, table: str, given: Mapping[str, Any], names: tuple[str, ...]) -> None:
    """What the table holds under `names` would go to the URL that `given` names."""
    written = getattr(config.settings, table)
    kept = {f"{table}.{name}": getattr(written, name) for name in names if name not in given}
    refuse_unpaired(config, kept, str(given["url"]), written.url)


def overridden(config: Config, options: Mapping[str, Any], memory: Mapping[str, Any] | None) -> Config:
    def merged(configured: object, given: Mapping[str, Any], kind: Any, name: str) -> Any:
        if not isinstance(given, Mapping):
            raise InvalidInput(f"{name} must be a mapping")
        return convert({**(msgspec.to_builtins(configured) or {}), **as_json(given, name)}, kind, name)

    settings = config.settings
    if "url" in options:
        _refuse_unpaired_keys(config, "pipeline", options, ("headers", "body"))
    if settings.memory and isinstance(memory, Mapping) and "url" in memory:
        _refuse_unpaired_keys(config, "memory", memory, ("key",))
    settings = msgspec.structs.replace(
        settings,
        pipeline=merged(settings.pipeline, options, PipelineConfig, "pipeline"),
        memory=settings.memory if memory is None else merged(settings.memory, memory, MemoryConfig, "memory"),
    )
    return dataclasses.replace(config, settings=settings)
