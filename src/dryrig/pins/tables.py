"""Joins inputs into a `hook:` section with a table. `cases.hook_tables` takes such a section apart again."""

from __future__ import annotations

import contextlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from dryrig.agents.registry import DEFAULT_CLI
from dryrig.cases.hook_tables import EARLIER, MERGED_KEYS, WORLD_KEYS, read_rows, text_address
from dryrig.core.errors import InvalidInput
from dryrig.pins.answers import Section, input_text


def tabulated(sections: Sequence[Section]) -> Section:
    """Return one section for inputs that differ only in their event and their world."""
    if len(sections) == 1:
        return sections[0]
    shared = {key: value for key, value in sections[0].items() if key not in WORLD_KEYS}
    shared["event"] = _shared_event([_last_event(section) for section in sections], shared.get("cli") or DEFAULT_CLI)
    for key in WORLD_KEYS:
        values = [section.get(key) for section in sections]
        if value := _usual_entries(values) if key in MERGED_KEYS else _usual(values):
            shared[key] = value
    return shared | {"inputs": [row_for(shared, section) for section in sections]}


def tables(sections: Sequence[Section]) -> Iterator[Section]:
    """Yield as few sections as hold all the inputs. One that fits in no row, such as for its `only`, starts another."""
    rows = tabulated(sections).get("inputs", [True])
    fitting = [section for section, row in zip(sections, rows, strict=True) if row is not None]
    if len(fitting) == len(sections):
        yield tabulated(sections)
        return
    fitting = fitting or [sections[0]]
    yield from tables(fitting)
    yield from tables([section for section in sections if section not in fitting])


def row_for(table: Section, section: Section) -> Any:
    """Return the shortest row that gives an input in a table, or None if the table cannot hold it."""
    shared = {key: value for key, value in table.items() if key != "inputs"}
    for row in _rows(shared, section):
        with contextlib.suppress(InvalidInput):
            if read_rows(shared | {"inputs": [row]})[0].section == section:
                return row
    return None


def _rows(shared: Section, section: Section) -> Iterator[Any]:
    yield input_text(section)
    event, base = _last_event(section), _last_event(shared)
    world = {key: section.get(key) for key in WORLD_KEYS if section.get(key) != shared.get(key)}
    for key in (key for key in MERGED_KEYS if world.get(key)):
        entries = shared.get(key, {})
        world[key] = _changes(entries, section[key]) | {name: None for name in entries if name not in section[key]}
    world |= {EARLIER: section["event"][:-1]} if isinstance(section["event"], list) else {}
    fields = _changes(base, event)
    if "tool_input" in fields and "tool_name" not in fields:
        yield fields | {"tool_input": _changes(base.get("tool_input", {}), event["tool_input"])} | world
    yield fields | world
    yield {key: value for key, value in event.items() if key in fields or key.startswith("tool_")} | world


def _last_event(section: Section) -> dict[str, Any]:
    event = section["event"][-1] if isinstance(section["event"], list) else section["event"]
    return event if isinstance(event, dict) else {"hook_event_name": event}


def _shared_event(events: Sequence[dict[str, Any]], cli: str) -> dict[str, Any]:
    """Return the fields that all events have, each with its most frequent value, and without the main text."""
    shared = {
        key: _most_frequent([event[key] for event in events]) for key in events[0] if all(key in one for one in events)
    }
    address = text_address(shared, cli)
    if len({event.get("tool_name") for event in events}) == len(events):
        return {key: value for key, value in shared.items() if not key.startswith("tool_")}
    if "tool_input" in shared:
        calls = [event["tool_input"] for event in events if event.get("tool_name") == shared.get("tool_name")]
        keys = (key for key in calls[0] if all(key in call for call in calls) and key not in address)
        shared["tool_input"] = {key: _most_frequent([call[key] for call in calls]) for key in keys}
    elif address and len({json.dumps(event.get(address[0])) for event in events}) > 1:
        shared.pop(address[0], None)
    return {key: value for key, value in shared.items() if (key, value) != ("tool_input", {})}


def _most_frequent(values: Sequence[Any]) -> Any:
    return json.loads(Counter(map(json.dumps, values)).most_common(1)[0][0])


def _usual(values: Sequence[Any]) -> Any:
    """Return the value that saves most if it is shared, or None. Each row that has none must then say so."""
    present = [value for value in values if value is not None]
    value = _most_frequent(present) if present else None
    return value if present.count(value) > len(values) - len(present) + 1 else None


def _usual_entries(mappings: Sequence[Any]) -> dict[str, Any]:
    keys = dict.fromkeys(key for mapping in mappings for key in mapping or ())
    entries = {key: _usual([(mapping or {}).get(key) for mapping in mappings]) for key in keys}
    return {key: value for key, value in entries.items() if value is not None}


def _changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in new.items() if key not in old or old[key] != value}
