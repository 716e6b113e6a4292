"""The sketches of Copilot and Gemini, registered as adapters. Nothing outside a sketch knows about them."""

import dataclasses

import pytest

from dryrig import SetupError, load_plugin, run_agent, run_hook
from dryrig.adapters import profile_for
from dryrig.agents.registry import profiles_of
from dryrig.audit.api import audit
from support import hooks, write
from support.entry_points import registered
from support.sketches import gemini

SKILL = "---\nname: greet\ndescription: Greets the user by name\n---\nSay hello.\n"
GUARD = """#!/bin/sh
if grep -q 'rm -rf'; then
  echo '%s'
fi
"""
# Claude Code's form of a denial, which Gemini ignores and Copilot obeys.
NESTED_DENIAL = (
    '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny", '
    '"permissionDecisionReason": "no deleting"}}'
)
# Gemini's form, which Copilot ignores.
DECISION = '{"decision": "deny", "reason": "no deleting"}'
DELETE = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "rm -rf /"}}


@pytest.fixture(autouse=True)
def sketches(tmp_path, monkeypatch):
    entry_points = {name: f"support.sketches.{name}:PROFILES" for name in ("copilot", "gemini")}
    with registered(tmp_path / "site", monkeypatch, **entry_points):
        yield


def guard_plugin(folder, cli, answer):
    """A plugin in the CLI's own format, with a skill, and a shell guard that prints `answer` to block."""
    if cli == "gemini":
        manifest = "gemini-extension.json"
        table = hooks("run_shell_command", BeforeTool="${extensionPath}/guard.sh")
    else:
        manifest = ".claude-plugin/plugin.json"
        table = hooks("Bash", PreToolUse="${CLAUDE_PLUGIN_ROOT}/guard.sh")
    files = {"hooks/hooks.json": table, "guard.sh": GUARD % answer, "skills/greet/SKILL.md": SKILL}
    return write(folder / "guard", {manifest: {"name": "guard", "version": "1.0.0"}, **files})


@pytest.mark.parametrize("cli", ["copilot", "gemini"])
def test_a_plugin_loads(tmp_path, cli):
    plugin = load_plugin(guard_plugin(tmp_path, cli, DECISION), cli=cli)
    assert (plugin.name, plugin.kind, plugin.faults) == ("guard", "plugin", [])
    assert [hook.event for hook in plugin.hooks] == ["PreToolUse"]
    assert [skill.name for skill in plugin.skills] == ["greet"]


@pytest.mark.parametrize(
    ("cli", "answer", "blocked"),
    [
        ("gemini", DECISION, True),
        ("gemini", NESTED_DENIAL, False),
        ("copilot", DECISION, False),
        ("copilot", NESTED_DENIAL, True),
    ],
)
def test_a_hook_has_the_effect_that_it_would_have_in_that_cli(tmp_path, cli, answer, blocked):
    plugin = load_plugin(guard_plugin(tmp_path, cli, answer), cli=cli)
    assert run_hook(plugin.hooks[0], DELETE, cli=cli, sandbox=False).blocked is blocked


def test_the_audit_tells_a_broken_guard_from_a_fixed_one(tmp_path):
    broken, fixed = (
        audit(guard_plugin(tmp_path / name, "gemini", answer), cli="gemini", sandbox=False)
        for name, answer in (("broken", NESTED_DENIAL), ("fixed", DECISION))
    )
    assert [finding.code for finding in broken.findings if finding.severity == "error"] == ["hook-block-ignored"]
    assert [finding for finding in fixed.findings if finding.severity != "note"] == []
    for result, status in ((broken, "broken"), (fixed, "working")):
        assert [component.status for component in result.components if component.kind == "hook"] == [status]


def test_a_sketch_cannot_be_run(monkeypatch):
    monkeypatch.setenv("DRYRIG_GEMINI", "false")
    with pytest.raises(SetupError, match="Gemini CLI has no driver"):
        run_agent("hello", cli="gemini", sandbox=False)


def test_a_new_version_changes_only_what_differs(tmp_path, monkeypatch):
    table = hooks(BeforeTool={"type": "command", "command": "true", "timeout": 10})
    project = write(tmp_path / "project", {".gemini/settings.json": table})
    assert load_plugin(project, cli="gemini").hooks[0].timeout == 0.01

    old = gemini.GEMINI_0_72
    in_seconds = dataclasses.replace(old.load_hooks(), timeout_unit=1.0)
    new = dataclasses.replace(old, min_version="1.0", tested_version="1.0.0", hooks=in_seconds)
    monkeypatch.setattr(gemini, "PROFILES", (old, new))
    profiles_of.cache_clear()
    assert (profile_for("gemini", "0.80"), profile_for("gemini")) == (old, new)
    assert load_plugin(project, cli="gemini").hooks[0].timeout == 10
