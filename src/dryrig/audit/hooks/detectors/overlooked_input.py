"""Input that a hook is evidently meant to act on and overlooks, while the rest of the hook may well work."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterator

from dryrig.agents.hooks.tools import ToolSpec
from dryrig.agents.transcripts import Said
from dryrig.audit.hooks.record import HookRecord
from dryrig.core.diagnostics import Diagnostic
from dryrig.explore.observation import Compared, FieldRead, FileUsed
from dryrig.explore.run import Run
from dryrig.explore.scenario import SESSION_ID
from dryrig.explore.search import size_of
from dryrig.explore.solver import has_matched
from dryrig.rules import hooks


def detect_overlooked_input(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the findings. Only a guard that lacks the name of a field of one of its tools takes a further run."""
    yield from _unread_tools(record)
    yield from _unknown_values(record)
    yield from _misplaced_transcript_keys(record)


def _unread_tools(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield a finding if a change that is blocked goes through with another tool that the matcher names."""
    events, specs = record.events, record.events.dialect.tools.specs
    blocks = [run for run in record.runs if run.blocked and events.target(run.event) == "write" and not run.is_ordinary]
    named = [name for name in re.findall(r"\w+", record.hook.matcher or "") if name in specs]
    for name in named if blocks and not events.gets_patches else ():
        other = specs[name]
        if not other.content_key or any(run.tool == name and run.acted for run in record.runs):
            continue
        for run in sorted(blocks, key=size_of):
            if keys := _key_it_lacks(record, run, other):
                yield from _with_other_tool(record, run, name, *keys)
                break


def _key_it_lacks(record: HookRecord, run: Run, other: ToolSpec) -> tuple[str, str] | None:
    """Return the key that a block rests on and the other tool's key for that, if the hook's code never names it."""
    tool, usual = record.events.tool_of(run.event), record.events.call_of(run.tool or "")
    if not tool or not usual:
        return None
    pairs = [(tool.target_key, other.target_key)]
    if run.event["tool_input"].get(tool.content_key) != usual["tool_input"].get(tool.content_key):
        pairs.insert(0, (tool.content_key, other.content_key))
    read = {step.path for step in run.observation.of(FieldRead) if step.found}
    unnamed = (pair for pair in pairs if not any(pair[1] in script.text for script in record.runner.scripts))
    return next((pair for pair in unnamed if ("tool_input", pair[0]) in read), None)


def _with_other_tool(record: HookRecord, blocked: Run, name: str, key: str, real: str) -> Iterator[Diagnostic]:
    events, tool = record.events, record.events.tool_of(blocked.event)
    call, content = events.call_of(name), blocked.event["tool_input"].get(tool and tool.content_key)
    if not call or not (event := events.with_text(call, blocked.text, content)):
        return
    run = record.search.run(blocked.scenario.replace(event=event), "derived")
    missed = [step for step in run.observation.of(FieldRead) if step.path == ("tool_input", key) and not step.found]
    # A hook that tells the tools apart may have a rule for only one of them.
    if missed and not run.acted and not run.effect.crash and _tool_tests(run) == _tool_tests(blocked):
        message = f"the hook blocks {events.describe(blocked.event)}, but not the same with {name}, which has no {key}"
        finding = hooks.HOOK_UNKNOWN_FIELD.report(
            message,
            record.place(missed[0].at),
            severity="warning",
            fix=f"also read tool_input.{real}",
            name=f"tool_input.{key}",
        )
        yield record.cite(finding, run)


def _tool_tests(run: Run) -> set[object]:
    return {test.at for test in run.observation.of(Compared) if test.subject == run.tool and has_matched(test)}


def _unknown_values(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield the tests of a field with few values, such as `source`, for a misspelling of one that is not tested for."""
    spec, run = record.events.spec, record.runs[0]
    if not spec.subjects or not any(step.path == (spec.subject,) for step in run.observation.of(FieldRead)):
        return
    tests = [test for test in run.observation.of(Compared) if test.subject == run.payload.get(spec.subject or "")]
    constants = {item.text for script in record.runner.scripts for item in script.constants}
    untested = [value for value in spec.subjects if value not in {*constants, *(test.pattern for test in tests)}]
    for test in tests:
        if test.operator != "equals" or test.pattern in spec.subjects:
            continue
        for meant in difflib.get_close_matches(test.pattern.lower(), untested, 1):
            cause = f'it compares {spec.subject} with "{test.pattern}", but the CLI sends "{meant}"'
            message, fix = f"a part of the hook never acts: {cause}", f'compare with "{meant}"'
            finding = hooks.HOOK_MISREADS_INPUT.report(message, record.place(test.at), severity="warning", fix=fix)
            yield record.cite(finding, run)


def _misplaced_transcript_keys(record: HookRecord) -> Iterator[Diagnostic]:
    """Yield a finding if the hook looks at the top of a transcript's entries for what they hold one level down."""
    runs = [run for run in record.runs if _reads_transcript(run)]
    if not runs:
        return
    writer = record.events.dialect.transcript_writer(SESSION_ID, runs[0].project)
    writer.add(Said("user", "Hello"))
    writer.add(Said("assistant", "Hello"))
    entries = list(map(json.loads, writer.content().splitlines()))
    starts = tuple(f'{{"{next(iter(entry))}"' for entry in entries)
    # "0" is any entry of a transcript that was read as one list.
    reads = [
        (run, step, key)
        for run in runs
        for step in run.observation.of(FieldRead)
        if step.document.lstrip("[ \n").startswith(starts)
        for key in [key for key in step.path if key != "0"][:1]
    ]
    asked, last = {key for _, _, key in reads}, entries[-1]
    for holder, inner in last.items():
        if not isinstance(inner, dict) or holder in asked:
            continue
        for run, step, key in reads:
            # A key at the top with the same value serves as well.
            if key in inner and not any(key in entry for entry in entries) and inner[key] not in map(last.get, asked):
                message = f"the hook looks for {key} in the transcript's entries, but they have it under {holder}"
                fix = f"read {holder}.{key}"
                finding = hooks.HOOK_MISREADS_INPUT.report(message, record.place(step.at), severity="warning", fix=fix)
                yield record.cite(finding, run)
                return


def _reads_transcript(run: Run) -> bool:
    paths = (run.payload.get("transcript_path"), run.payload.get("agent_transcript_path"))
    return any(step.path in paths and step.found for step in run.observation.of(FileUsed))
