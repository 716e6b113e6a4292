"""run_hook under Codex's rules, where the conformance tests do not reach."""

import json
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig import InvalidInput, RunError, checks, load_plugin, run_hook
from dryrig.agents.clis.codex.hooks import HOOKS
from dryrig.agents.hooks.matching import diagnose_hook, why_skipped
from dryrig.agents.plugin import Hook
from support import hooks, write
from support.hook_outputs import interpret_output

MANIFEST = {".claude-plugin/plugin.json": {"name": "demo"}}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(tool, **given):
    return {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": given}


effect_of = partial(interpret_output, HOOKS, tool_name="Bash")


def plugin_with(folder, *commands, event="PreToolUse"):
    group = {"hooks": [{"type": "command", "command": command} for command in commands]}
    return load_plugin(write(folder, {**MANIFEST, "hooks/hooks.json": {"hooks": {event: [group]}}}), cli="codex")


def test_a_mute_exit_2_blocks_only_under_claude_code():
    assert run_hook("exit 2", "PreToolUse").blocked
    trace = run_hook("exit 2", "PreToolUse", cli="codex")
    assert not trace.blocked
    for check in (checks.blocked(), checks.allowed()):
        with pytest.raises(AssertionError, match="ignores exit status 2 when stderr is empty"):
            trace.expect(check)


KEYS = st.sampled_from(
    [
        *("hookSpecificOutput", "hookEventName", "decision", "behavior", "reason", "continue", "updatedInput"),
        *("message", "additionalContext", "permissionDecision", "systemMessage", "stopReason"),
    ]
)
WORDS = st.sampled_from([None, True, False, 1, "", "block", "deny", "allow", "PreToolUse", "\ud800"])
ANSWERS = st.recursive(WORDS, lambda inner: st.dictionaries(KEYS, inner, max_size=4) | st.lists(inner, max_size=2))


@settings(max_examples=150)
@given(st.sampled_from(list(HOOKS.events)), ANSWERS, st.sampled_from([0, 0, 0, 1, 2]), st.booleans())
def test_any_answer_is_read_and_none_blocks_with_a_failing_status(event, answer, exit_code, is_async):
    effect = effect_of(event, json.dumps(answer), "", exit_code, is_async=is_async)
    assert not (effect.blocked and (exit_code or is_async))
    assert len(effect.lost) == len(effect.lost_codes)


@settings(max_examples=150)
@given(st.text("aB(|)[]{}*+?\\^$:i<>=!p1,-", max_size=8))
def test_a_matcher_that_never_fires_matches_no_tool(matcher):
    hook = Hook(event="PreToolUse", command="", matcher=matcher)
    if diagnose_hook(HOOKS, hook):
        assert all(why_skipped(HOOKS, hook, {"tool_name": tool}) for tool in ("Bash", "Write", "Agent"))


def test_a_write_is_sent_as_a_patch_and_checked_as_a_write():
    trace = run_hook("cat", call("Write", file_path=".env", content="A=1\n"), cli="codex", matcher="Write")
    assert trace.json["tool_name"] == "apply_patch"
    assert trace.json["tool_input"] == {"command": "*** Begin Patch\n*** Add File: .env\n+A=1\n*** End Patch\n"}
    trace.expect(checks.hook_fired("PreToolUse", subject="Write"), checks.hook_fired(subject="apply_patch"))


def test_a_plugins_mcp_tool_loses_the_plugins_name():
    trace = run_hook("cat", call("mcp__plugin_demo_my-notes__save", text="a"), cli="codex")
    assert trace.json["tool_name"] == "mcp__my_notes__save"
    trace.expect(checks.hook_fired(subject="mcp__plugin_demo_my-notes__save"))


@pytest.mark.parametrize(
    ("event", "words"), [("Notification", "no Notification event"), (call("Read"), "no Read tool")]
)
def test_what_codex_lacks_never_fires_and_decides_no_check(event, words, tmp_path):
    trace = run_hook("touch fired", event, cli="codex")
    assert not (tmp_path / "fired").exists()
    results = trace.score(checks.blocked(), checks.hook_not_fired(), checks.file_absent("fired"))
    assert [(result.outcome, words in result.message) for result in results] == [("inconclusive", True)] * 3


def test_if_is_ignored_and_a_timeout_lets_the_call_through():
    trace = run_hook("echo no >&2; exit 2", call("Bash", command="ls"), cli="codex", condition="Bash(git *)")
    assert trace.blocked
    assert any("ignores a hook's `if`" in note for note in trace.notes)
    late = run_hook("sleep 30; echo no >&2; exit 2", "PreToolUse", cli="codex", hook_timeout=0.2)
    assert (late.blocked, late.hooks[0].effect.lost_codes) == (False, ("timeout",))


def test_a_plugins_hook_gets_codexs_variables(tmp_path):
    line = """echo '${PLUGIN_ROOT}' "$CLAUDE_PLUGIN_ROOT" "<$CLAUDE_PROJECT_DIR>"; read line || echo unterminated"""
    trace = run_hook(plugin_with(tmp_path / "p", line, event="SessionStart"), "SessionStart", trusted=True)
    assert trace.cli == "codex"
    assert trace.model_text.split() == [str(tmp_path / "p")] * 2 + ["<>", "unterminated"]


def test_identical_hooks_all_start_and_the_first_block_gives_the_reason(tmp_path):
    plugin = plugin_with(tmp_path / "p", *["echo first >&2; exit 2"] * 2, "echo second >&2; exit 2")
    trace = run_hook(plugin, "PreToolUse", trusted=True)
    assert (len(trace.hooks), trace.blocked, trace.model_text) == (3, True, "first")


def test_what_was_loaded_for_claude_code_is_loaded_again(tmp_path):
    files = {**MANIFEST, "hooks/hooks.json": {"$schema": "x", **hooks(PreToolUse="echo no >&2; exit 2")}}
    plugin = load_plugin(write(tmp_path / "p", files))
    assert run_hook(plugin, "PreToolUse", trusted=True).blocked
    for loaded in (plugin, plugin.hooks[0]):
        with pytest.raises(RunError, match=r"Codex takes no key '\$schema'"):
            run_hook(loaded, "PreToolUse", cli="codex", trusted=True)


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ("PreTooluse", "did you mean 'PreToolUse'"),
        ({"hook_event_name": "UserPromptSubmit", "promt": "x"}, "did you mean 'prompt'"),
        ({"hook_event_name": "SessionStart", "source": "start"}, "startup"),
        ({"hook_event_name": "SubagentStop", "agent_typ": "x"}, "did you mean 'agent_type'"),
        (call("Write", path="a"), "Write needs 'file_path'"),
    ],
)
def test_a_mistaken_event_is_rejected(event, words):
    with pytest.raises(InvalidInput, match=words):
        run_hook("true", event, cli="codex")
