"""`inputs` in a `hook:` section: a table whose rows each change the event or its world, and each get a run."""

from __future__ import annotations

import contextvars
import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from msgspec.structs import replace

from dryrig.agents.hooks.status_lines import dialect_for
from dryrig.agents.registry import DEFAULT_CLI, profile_for
from dryrig.checks.agents.snapshots import snapshot_of
from dryrig.core.errors import InvalidInput
from dryrig.core.events import AnyEvent, FileState, SentEvent
from dryrig.core.trace import Trace
from dryrig.files.validation import inside

MAX_ROWS = 2000
# The keys of a row that are not fields of the event. The first add to the section's own, and the others replace it.
MERGED_KEYS = ("files", "home", "temp", "env", "fake_programs")
WORLD_KEYS = (*MERGED_KEYS, "git", "transcript")
EARLIER = "earlier"

_WORKERS = 4


class TableRow(NamedTuple):
    """`text` is the command, path or prompt of the row's event, and `section` the section that runs it alone."""

    label: str
    text: str
    section: dict[str, Any]


def read_rows(section: dict[str, Any]) -> list[TableRow]:
    """Return each row of a section's table. A section without one is its own only row."""
    if "inputs" not in section:
        return [TableRow("", "", section)]
    rows, shared = section["inputs"], {name: value for name, value in section.items() if name != "inputs"}
    if not isinstance(rows, list) or not 0 < len(rows) <= MAX_ROWS:
        raise InvalidInput(f"inputs must be a list of 1 to {MAX_ROWS:,} rows", path=("inputs",))
    if not isinstance(section.get("event"), str | dict):
        raise InvalidInput("a table needs one `event`; give those before it as `earlier` in a row", path=("event",))
    found = []
    for index, row in enumerate(rows):
        with inside("inputs", index):
            found.append(_read_row(shared, row))
    return found


def _read_row(shared: dict[str, Any], row: object) -> TableRow:
    event = shared["event"] if isinstance(shared["event"], dict) else {"hook_event_name": shared["event"]}
    cli = shared.get("cli") or DEFAULT_CLI
    if isinstance(row, str) and row:
        if not (address := text_address(event, cli)):
            raise InvalidInput("this event has no command, path or prompt for a text to replace; give a mapping")
        if len(address) == 1:
            return TableRow(row, row, shared | {"event": event | {address[0]: row}})
        tool_input = {**_sample_input(event, cli), **(event.get("tool_input") or {}), address[1]: row}
        return TableRow(row, row, shared | {"event": event | {"tool_input": tool_input}})
    if not isinstance(row, dict):
        raise InvalidInput("a row is a command, path or prompt, or a mapping; put a text in quotes")
    section = dict(shared)
    for key in (key for key in WORLD_KEYS if key in row):
        is_merged = key in MERGED_KEYS and isinstance(row[key], dict) and isinstance(shared.get(key), dict)
        section[key] = row[key]
        if is_merged:
            section[key] = {name: value for name, value in (shared[key] | row[key]).items() if value is not None}
        if section[key] is None:
            del section[key]
    fields = {key: value for key, value in row.items() if key not in (*WORLD_KEYS, EARLIER)}
    if "tool_name" in fields:
        event = {key: value for key, value in event.items() if key != "tool_input"}
    elif isinstance(fields.get("tool_input"), dict) and isinstance(event.get("tool_input"), dict):
        fields["tool_input"] = event["tool_input"] | fields["tool_input"]
    event = event | fields
    if not isinstance(earlier := row.get(EARLIER, []), list):
        raise InvalidInput("earlier must be a list of events", path=(EARLIER,))
    section["event"] = [*earlier, event] if earlier else event
    return TableRow(json.dumps(row, ensure_ascii=False, default=str), text_of(event, cli), section)


def text_address(event: dict[str, Any], cli: str) -> tuple[str, ...]:
    """Return the keys that lead to an event's command, path or prompt, or else to what its matcher is compared with."""
    dialect = dialect_for(profile_for(cli).load_hooks(), event)
    spec = dialect.events.get(str(event.get("hook_event_name")))
    if spec and spec.about_tool:
        tool = dialect.tools.specs.get(str(event.get("tool_name", "Bash")))
        return ("tool_input", tool.target_key) if tool else ()
    return (field,) if spec and (field := spec.text_field or spec.subject) else ()


def text_of(event: dict[str, Any], cli: str) -> str:
    value: Any = event
    for key in text_address(event, cli) or [""]:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""


def _sample_input(event: dict[str, Any], cli: str) -> dict[str, Any]:
    return dict(profile_for(cli).load_hooks().tools.specs[event.get("tool_name", "Bash")].sample_input)


def run_table(rows: Sequence[TableRow], runs: Sequence[Callable[[], Trace]]) -> Trace:
    """Make the run of each row, and return one trace in which each starts with a `SentEvent`."""
    context = contextvars.copy_context()
    pool = ThreadPoolExecutor(min(_WORKERS, os.cpu_count() or 1))
    try:
        traces = list(pool.map(lambda run: _without_unchanged_files(context.copy().run(run)), runs))
    finally:
        pool.shutdown(cancel_futures=True)
    events: list[AnyEvent] = []
    elapsed = 0.0
    for row, trace in zip(rows, traces, strict=True):
        event = row.section["event"]
        name = (event[-1] if isinstance(event, list) else event)["hook_event_name"]
        own: dict[str, Any] = {"row": row.label, "text": row.text, "cwd": trace.cwd, "snapshot": snapshot_of(trace)}
        events.append(SentEvent(at_ms=elapsed, event=name, **own))
        timed = (event for event in trace.events if not isinstance(event, FileState))
        events += (replace(event, at_ms=event.at_ms + elapsed) for event in timed)
        elapsed += trace.duration_ms
    merged = ("notes", "not_loaded", "unplayed", "truncated", "unanswered_calls", "faked_programs")
    fields = {name: tuple(dict.fromkeys(item for one in traces for item in getattr(one, name))) for name in merged}
    observed = tuple(name for name in traces[0].observed if all(name in trace.observed for trace in traces))
    unobserved = {name: why for trace in traces for name, why in trace.unobserved.items()}
    secrets = frozenset().union(*(vars(trace).get("secrets", ()) for trace in traces))
    whole = {"events": tuple(events), "observed": observed, "unobserved": unobserved, "duration_ms": elapsed}
    return replace(traces[0], home=None, **whole, **fields).with_secrets(secrets)


def _without_unchanged_files(trace: Trace) -> Trace:
    """A large project's files, once for each row, would fill the memory."""
    events: list[AnyEvent] = []
    for event in trace.events:
        if isinstance(event, SentEvent):
            events.append(replace(event, files=()))
        elif not isinstance(event, FileState) or event.change != "unchanged":
            events.append(event)
    return replace(trace, events=tuple(events)).with_secrets(vars(trace).get("secrets", frozenset()))
