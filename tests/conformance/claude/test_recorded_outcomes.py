"""run_hook against what Claude Code 2.1.358 was seen to do with each of these hooks."""

import json

import pytest

from dryrig import Plugin, run_hook
from dryrig.agents.clis.claude.hooks import HOOKS
from dryrig.agents.plugin import Hook
from support import DATA

ROWS = json.loads((DATA / "claude/2.1.358/hook-outcomes.json").read_text())
PAYLOADS = json.loads((DATA / "claude/2.1.358/hook-payloads.json").read_text())


def replay(row, folder):
    event = {"hook_event_name": row["event"]}
    if HOOKS.events[row["event"]].about_tool:
        event |= {"tool_name": "Bash", "tool_input": {"command": row.get("tool_command", "touch ran")}}
    options = row.get("options", {})
    if "other_commands" in row:
        hooks = [Hook(event=row["event"], command=command) for command in (row["command"], *row["other_commands"])]
        return run_hook(Plugin(name="several", root=folder, kind="project", hooks=hooks), event, trusted=True)
    return run_hook(
        row["command"],
        event,
        cwd=folder,
        matcher=row.get("matcher"),
        condition=options.get("if"),
        hook_timeout=options.get("timeout"),
        is_async=options.get("async"),
    )


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["id"])
def test_agrees_with_the_recording(row, tmp_path):
    trace = replay(row, tmp_path)
    effects = [firing.effect for firing in trace.hooks]
    ours = {
        "fired": trace.fired,
        # The recording is of a headless run, in which a question holds the action back as a refusal does.
        "blocked": trace.blocked or trace.asked,
        "reaches_model": row["marker"] in trace.model_text,
        "reaches_model_next_turn": any(row["marker"] in effect.later_text for effect in effects),
        "halted": any(effect.halted for effect in effects),
        "grants_permission": any(effect.approved for effect in effects),
        "input_replaced": any(effect.updated_input is not None for effect in effects),
    }
    seen = {key: value for key, value in row["observed"].items() if key in ours and value is not None}
    assert {key: ours[key] for key in seen} == seen


@pytest.mark.parametrize("event", HOOKS.events)
def test_a_bare_event_name_gets_the_fields_of_a_real_payload(event, tmp_path):
    stdin = run_hook("cat", event, cwd=tmp_path).stdout
    ours = json.loads(stdin)
    assert stdin == json.dumps(ours, separators=(",", ":")) + "\n"
    assert (ours["hook_event_name"], ours["cwd"]) == (event, str(tmp_path))
    real = PAYLOADS.get(event, {"teammate_name": "", "team_name": ""} if event == "TeammateIdle" else None)
    assert ours.keys() == real.keys() or event == "TeammateIdle"
    for key in real.keys() - {"custom_instructions"}:
        assert type(ours[key]) is type(real[key]), key
