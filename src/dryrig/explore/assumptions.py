"""Scenarios in which the CLI provides what a hook wrongly expects of it. Acting only there shows the hook's mistake."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from dryrig.agents.hooks.events import EventKind
from dryrig.agents.hooks.tools import is_mcp
from dryrig.explore.events import EventFactory
from dryrig.explore.names import intended_name
from dryrig.explore.observation import Compared, FieldRead, FileUsed, Line, VariableRead
from dryrig.explore.run import Run
from dryrig.explore.runner import Runner
from dryrig.explore.scenario import Address, Assumption, Scenario
from dryrig.explore.slots import Slot
from dryrig.explore.solver import examples_of
from dryrig.explore.state import Request, marker

# A project may well have these too, whatever a plugin ships.
_IN_ANY_PROJECT = re.compile(r"(?i)\.|package|readme|pyproject|changelog|license|claude|agents|docs/|tsconfig")


def _request(scenario: Scenario, assumption: Assumption, address: Address, values: list[Any]) -> Request:
    def put(value: Any) -> Scenario:
        return scenario.assuming(assumption).put(address, value)

    return Request(Slot(address, "", "line", put, is_absent=True), list(map(put, values)))


def for_field(step: FieldRead, run: Run, events: EventFactory) -> Request | None:
    """Return the request for a field that the event lacks. It is no assumption if the CLI may send the field."""
    scenario, path = run.scenario, step.path
    if step.holder == "string" and len(path) > 2:
        return None
    if events.may_send(run.event, path):
        if path[0] == "tool_input" and len(path) == 2:
            base = scenario.put(("event", "tool_input"), events.completed(run.event, run.payload)["tool_input"])
        elif len(path) == 1:
            base = scenario
        else:
            return (
                _optional(scenario, ("event", *path), events)
                if is_mcp(run.tool or "") or not run.payload.get(path[0])
                else None
            )
        return _optional(base, ("event", *path), events)
    wrong = next(path[:size] for size in range(1, len(path) + 1) if not events.may_send(run.event, path[:size]))
    if events.gets_patches and wrong[0] == "tool_input" and events.target(run.event) == "write":
        return None  # `for_patch` supplies the whole input.
    known = next((item for item in scenario.assumed if item.name == ".".join(wrong)), None)
    assumption = known or Assumption("field", ".".join(wrong), intended_field(wrong, run, events), step.at)
    reads = {other.path for other in run.observation.of(FieldRead) if other.found and not other.document}
    # Beside the real field a name is a fallback, and a hook for several tools reads the fields of each.
    is_for_other_tool = not assumption.real and any(events.may_send(call, wrong) for call in events.calls)
    if tuple(assumption.real.split(".")) in reads or is_for_other_tool:
        return None
    real = _value_at(run.payload, assumption.real) if wrong == path else None
    values = [real] if isinstance(real, dict | list) else [marker(path[-1]), 1, True]
    return _request(scenario, assumption, ("sent", *path), values)


def _optional(scenario: Scenario, address: Address, events: EventFactory) -> Request:
    def put(value: Any) -> Scenario | None:
        changed = scenario.put(address, value)
        return changed if events.is_possible(changed.event) else None

    supplied = [put(marker(address[-1])) or put(True)]
    return Request(Slot(address, "", "line", put, is_absent=True), list(filter(None, supplied)))


def intended_field(path: tuple[str, ...], run: Run, events: EventFactory) -> str:
    """Return the real field that a wrong one stands for, as a dotted path, or "" if none is like it."""
    *parents, name = path
    beside = _value_at(run.payload, ".".join(parents))
    siblings = list(beside) if isinstance(beside, dict) else []
    keys = list(run.payload.get("tool_input") or ()) if not parents else []
    tool, tools = events.tool_of(run.event), events.dialect.tools.specs.values()
    if parents == ["tool_input"] and tool and tool.content_key and any(name == other.content_key for other in tools):
        return f"tool_input.{tool.content_key}"
    if path == ("tool_response",) and events.spec.kind is EventKind.AFTER_TOOL_FAILURE and "error" in siblings:
        return "error"
    reads = {step.path for step in run.observation.of(FieldRead) if step.found and not step.document}
    for loosely in (False, True):
        # A field that the hook reads anyway is not what a name with one word in common stands for.
        unread = [other for other in siblings if (*parents, other) not in reads]
        if real := intended_name(name, unread if loosely else siblings, loosely=loosely):
            return ".".join([*parents, real])
        if real := intended_name(name, keys):
            return f"tool_input.{real}"
    return ""


def _value_at(payload: Any, dotted: str) -> Any:
    for key in filter(None, dotted.split(".")):
        payload = payload.get(key) if isinstance(payload, dict) else None
    return payload


def likely_mistakes(run: Run, events: EventFactory) -> list[Scenario]:
    """Return a scenario for each field that a run asked for in place of a real one."""
    missing = (step for step in run.observation.of(FieldRead) if step.path and not step.found and not step.document)
    requests = filter(None, (for_field(step, run, events) for step in missing))
    scenarios = (request.scenarios[0] for request in requests if request.scenarios)
    return [scenario for scenario in scenarios if scenario.assumed and scenario.assumed[-1].is_likely]


def for_variable(step: VariableRead, run: Run, events: EventFactory) -> Request | None:
    """Return the request for a variable that is named after a part of the event, or None for any other."""
    real = events.field_for_variable(step.name)
    if not real or step.name in run.scenario.env:
        return None
    value = _value_at(run.payload, real)
    text = value if isinstance(value, str) and value else run.text or marker(step.name)
    return _request(run.scenario, Assumption("variable", step.name, real, step.at), ("env", step.name), [text])


def for_own_file(step: FileUsed, run: Run, runner: Runner) -> Request | None:
    """Return the request for a file that a plugin ships and its hook looks for in the project, or None for another."""
    if not run.plugin_root or step.found or step.use == "write" or not step.path.startswith(f"{run.project}/"):
        return None
    name = posixpath.relpath(step.path, run.project)
    # A plugin that is used on itself ships the files that its commands create in every project.
    mention = re.compile(rf"(?<![\w/.-])(?:\./)?{re.escape(name)}")
    if _IN_ANY_PROJECT.match(name) or any(mention.search(part.body) for _, part in runner.plugin.components()):
        return None
    for path in (os.path.join(os.path.dirname(step.at.file), name), name):
        if text := runner.sources.text(path):
            assumption = Assumption("own-file", name, os.path.normpath(path), step.at)
            return Request(None, [run.scenario.assuming(assumption).put(("files", name), text)])
    return None


def for_name(test: Compared, run: Run, events: EventFactory) -> Iterator[Scenario]:
    """Yield scenarios for a test of the tool's or the event's name: with that very tool, if the hook fires on it."""
    scenario, payload = run.scenario, run.payload
    former = events.dialect.tools.former_names
    field = "tool_name" if test.subject == payload.get("tool_name") else "hook_event_name"
    for name in examples_of(test):
        if field == "tool_name" and (call := events.call_of(name)):
            yield scenario.replace(event=call)
        elif name and test.operator == "equals" and (name in former or not events.is_served_elsewhere(name)):
            kind: Any = "tool" if field == "tool_name" else "event"
            imagined = scenario.assuming(Assumption(kind, name, test.subject, test.at)).put(("sent", field), name)
            tool = events.dialect.tools.specs.get(name) if kind == "tool" else None
            for key, value in tool.sample_input.items() if tool else ():
                if key not in payload.get("tool_input", ()):
                    imagined = imagined.put(("sent", "tool_input", key), value)
            yield imagined


def for_relative_path(test: Compared, slot: Slot, run: Run) -> Iterator[Scenario]:
    """Yield scenarios for a test that an absolute path fails however it ends."""
    if slot.kind != "path" or slot.address[0] != "event" or test.subject != slot.text:
        return
    assumption = Assumption("relative-path", test.pattern, str(slot.address[-1]), test.at)
    for example in examples_of(test)[:1]:
        if example and not example.startswith(("/", "~", "..", "-")) and ":" not in example:
            path = f"{example}notes.txt" if example.endswith("/") else example
            if real := slot.put(path):
                yield real.assuming(assumption).put(("sent", *slot.address[1:]), path)


def for_patch(run: Run, events: EventFactory) -> Iterator[Scenario]:
    """Yield the scenario in which a change to a file comes as a path and content, under a CLI that sends a patch."""
    if events.gets_patches and events.target(run.event) == "write" and not run.scenario.assumed:
        tool_input = events.completed(run.event, run.payload)["tool_input"]
        call = {"tool_name": run.tool, "tool_input": {**tool_input, "file_path": f"{run.project}/{run.text}"}}
        first = next((step.at for step in run.observation.of(FieldRead) if not step.found), None)
        at = first or next((step.at for step in run.observation.of(Compared)), Line("", 1))
        yield run.scenario.assuming(Assumption("patch", str(run.tool), "", at)).replace(sent=call)


def for_shape(step: FieldRead, run: Run) -> Iterator[Scenario]:
    """Yield scenarios in which the tool's response has another JSON type, as the protocol's own result has."""
    response = run.payload.get("tool_response")
    if step.path != ("tool_response",) or "tool_response" in run.scenario.sent:
        return
    real, imagined = ("a list of blocks", "an object") if isinstance(response, list) else ("an object", "a string")
    value = {"content": response} if isinstance(response, list) else marker("response")
    assumption = Assumption("shape", imagined, real, step.at)
    yield run.scenario.assuming(assumption).put(("sent", "tool_response"), value)
