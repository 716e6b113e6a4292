"""run_hook under Codex's rules: what the conformance test does not reach, and the words for each loss."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig import InvalidInput, RunError, checks, load_plugin, run_hook
from dryrig.agents.clis.codex.hooks.events import EVENTS
from dryrig.agents.clis.codex.hooks.matching import why_never, why_skipped
from dryrig.agents.clis.codex.hooks.output import interpret
from dryrig.agents.plugin import Hook
from support import hooks, write

MANIFEST = {".claude-plugin/plugin.json": {"name": "demo"}}
DENY = {"permissionDecision": "deny", "permissionDecisionReason": "no"}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(tool, **given):
    return {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": given}


def specific(event="PreToolUse", **fields):
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def effect_of(event, stdout="", stderr="", exit_code=0, **keys):
    text = stdout if isinstance(stdout, str) else json.dumps(stdout)
    hook = Hook(event=event, command="", **keys)
    return interpret(hook, {"tool_name": "Bash"}, exit_code=exit_code, stdout=text, stderr=stderr)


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


@pytest.mark.parametrize(
    ("event", "output", "code", "words"),
    [
        ("PreToolUse", (specific(permissionDecision="deny"),), "block-without-reason", "permissionDecisionReason"),
        ("PreToolUse", (specific(**DENY), "", 2), "block-without-reason", "stdout is not read"),
        ("PreToolUse", (specific(**DENY), "", 1), "output-with-failure", "exit with status 0"),
        ("PreToolUse", (specific(permissionDecision="ask"),), "ask-ignored", 'use "deny"'),
        ("PreToolUse", ({**specific(**DENY), "version": 1},), "invalid-output", '"version" on PreToolUse; remove it'),
        ("PreToolUse", ({**specific(**DENY), "suppressOutput": True},), "invalid-output", "suppressOutput"),
        ("PreToolUse", ({"continue": False},), "halt-voids", "exit with status 2"),
        ("PreToolUse", (specific(permissionDecision="allow"),), "approval-ignored", "leave it out"),
        ("PreToolUse", (specific(permissionDecision="allow", additionalContext="x"),), "invalid-output", '"allow"'),
        ("PostToolUse", ({"suppressOutput": True},), "void-output", "remove it"),
        ("SessionStart", ({"additionalContext": "x"},), "invalid-output", "inside hookSpecificOutput"),
        ("SessionStart", ("[notes] Be brief.",), "context-undelivered", "starts with ["),
        ("Stop", (specific("Stop", additionalContext="x"),), "invalid-output", '"decision": "block"'),
        ("PreCompact", ("", "no", 2), "cannot-block", '{"continue": false}'),
        ("SessionEnd", ("bye",), "plain-stdout", "reads no output"),
    ],
)
def test_each_loss_has_a_code_a_cause_and_a_fix(event, output, code, words):
    effect = effect_of(event, *output)
    assert (effect.blocked, effect.model_text, effect.lost_codes) == (False, "", (code,))
    assert words in effect.lost[0]
    assert "; " in effect.lost[0]


def test_an_async_hook_decides_nothing_and_speaks_late():
    effect = effect_of("PreToolUse", specific(**DENY, additionalContext="later"), is_async=True)
    assert (effect.blocked, effect.model_text, effect.later_text) == (False, "", "later")
    assert effect.lost_codes == ("async-verdict", "async-context")


def test_the_limit_of_context_is_the_hooks_own_to_set():
    assert "middle" not in effect_of("SessionStart", "middle".center(10_001, "x")).model_text
    assert "middle" in effect_of("SessionStart", "middle".center(10_000, "x")).model_text
    assert (
        "middle" in effect_of("SessionStart", "middle".center(20_000), entry={"additionalContextLimit": 0}).model_text
    )


KEYS = st.sampled_from(
    [
        *("hookSpecificOutput", "hookEventName", "decision", "behavior", "reason", "continue", "updatedInput"),
        *("message", "additionalContext", "permissionDecision", "systemMessage", "stopReason"),
    ]
)
WORDS = st.sampled_from([None, True, False, 1, "", "block", "deny", "allow", "PreToolUse", "\ud800"])
ANSWERS = st.recursive(WORDS, lambda inner: st.dictionaries(KEYS, inner, max_size=4) | st.lists(inner, max_size=2))


@settings(max_examples=150)
@given(st.sampled_from(list(EVENTS)), ANSWERS, st.sampled_from([0, 0, 0, 1, 2]), st.booleans())
def test_any_answer_is_read_and_none_blocks_with_a_failing_status(event, answer, exit_code, is_async):
    effect = effect_of(event, json.dumps(answer), "", exit_code, is_async=is_async)
    assert not (effect.blocked and (exit_code or is_async))
    assert len(effect.lost) == len(effect.lost_codes)


@settings(max_examples=150)
@given(st.text("aB(|)[]{}*+?\\^$:i<>=!p1,-", max_size=8))
def test_a_matcher_that_never_fires_matches_no_tool(matcher):
    hook = Hook(event="PreToolUse", command="", matcher=matcher)
    if why_never(hook):
        assert all(why_skipped(hook, {"tool_name": tool}) for tool in ("Bash", "Write", "Agent"))


@pytest.mark.parametrize(
    ("matcher", "words"),
    [
        ("Read|Grep", "no Read tool"),
        ("Edit, Write", 'write "Edit|Write"'),
        ("exec_command", "write Bash"),
        ("^(?!Read)", "look-ahead"),
        ("mcp__plugin_demo_notes__.*", "without its plugin"),
        ("mcp__my-notes__.*", "writes _ for each -"),
        ("Bash(git *)", "only the tool's name"),
    ],
)
def test_a_dead_matcher_is_explained(matcher, words):
    assert words in why_never(Hook(event="PreToolUse", command="", matcher=matcher))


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


def test_identical_hooks_all_start_and_the_first_refusal_speaks(tmp_path):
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
        (call("Write", path="a"), "Write needs 'file_path'"),
    ],
)
def test_a_mistaken_event_is_refused(event, words):
    with pytest.raises(InvalidInput, match=words):
        run_hook("true", event, cli="codex")
