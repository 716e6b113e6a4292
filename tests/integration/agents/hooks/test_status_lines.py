"""Status lines as events of `run_hook`. tests/conformance compares their input and output with the real CLI."""

import json
import subprocess

import pytest

from dryrig import checks, load_plugin, run_hook
from dryrig.core.errors import InvalidInput
from support import write

RED = r"printf '\n  \033[31m[on]\033[0m main  \n\n second\n'"


def outcome(check, trace):
    return check.evaluate(trace).outcome


def setting(command):
    return {"type": "command", "command": command}


def sent(**fields):
    return json.loads(run_hook("cat", {"hook_event_name": "StatusLine", **fields}).output)


def test_the_output_is_the_text_that_is_shown():
    trace = run_hook(RED, "StatusLine")
    assert trace.output == "[on] main\nsecond"
    trace.expect(checks.output_contains("[on] main"), checks.output_lacks("31"), checks.understood())
    assert outcome(checks.output_lacks("main"), trace) == "fail"


@pytest.mark.parametrize("colour", ["\x1b[31m[on]", {"regex": r"\x1b\[3\dm"}])
def test_a_text_with_an_escape_is_compared_with_the_colours(colour):
    trace = run_hook(RED, "StatusLine")
    assert outcome(checks.output_contains(colour), trace) == "pass"
    assert outcome(checks.output_lacks(colour), trace) == "fail"
    assert outcome(checks.output_contains(colour), run_hook("echo '[on]'", "StatusLine")) == "fail"


@pytest.mark.parametrize("command", ["echo text; exit 1", "echo text; exit 2", "no-such-program", "kill -9 $$"])
def test_a_status_line_that_fails_passes_no_check_on_its_output(command):
    trace = run_hook(command, "StatusLine")
    for check in (checks.output_contains("text"), checks.output_lacks("other"), checks.output_equals("")):
        result = check.evaluate(trace)
        assert (result.outcome, "the status line is broken" in result.observed) == ("inconclusive", True)
    assert outcome(checks.understood(), trace) == "fail"


def test_a_field_overrides_only_what_it_names():
    payload = sent(model="Haiku", cost={"total_cost_usd": 3}, context_window={"used_percentage": 90}, vim={"mode": "X"})
    assert (payload["model"]["display_name"], payload["vim"]) == ("Haiku", {"mode": "X"})
    assert (payload["cost"]["total_cost_usd"], payload["cost"]["total_lines_added"]) == (3, 0)
    assert payload["context_window"]["remaining_percentage"] == 10
    assert payload["workspace"]["current_dir"] == payload["cwd"]
    assert sent()["cost"]["total_cost_usd"] != 3


def test_misspellings_are_named():
    with pytest.raises(InvalidInput, match="did you mean 'StatusLine'"):
        run_hook("true", "statusLine")
    with pytest.raises(InvalidInput, match="did you mean 'context_window'"):
        sent(context_windw={})
    with pytest.raises(InvalidInput, match="did you mean 'used_percentage'"):
        sent(context_window={"used_percentge": 5})


@pytest.mark.sandbox
def test_a_project_status_line_runs_in_the_world_of_the_test(tmp_path):
    command = 'echo "$TEAM $(git branch --show-current) $(cat ~/.claude/flag) $(sh line.sh)"'
    hooks = {"SessionStart": [{"hooks": [setting("echo set > ~/.claude/flag")]}]}
    settings = {"statusLine": setting(command), "env": {"TEAM": "blue"}, "hooks": hooks}
    write(tmp_path, {".claude/settings.json": settings, "line.sh": "echo script"})
    trace = run_hook(load_plugin(tmp_path), ["SessionStart", "StatusLine"], git={"branch": "topic"})
    assert (trace.confined, trace.output) == (True, "blue topic set script")
    assert trace.turn(-1).output == trace.output


@pytest.mark.sandbox
@pytest.mark.parametrize(
    "files",
    [
        {".claude/settings.json": {"model": "opus"}},
        {".claude/settings.json": {"statusLine": setting("echo x"), "disableAllHooks": True}},
        {".claude-plugin/plugin.json": {"name": "demo"}, "settings.json": {"statusLine": setting("echo x")}},
    ],
)
def test_a_missing_status_line_passes_no_check_on_its_output(files, tmp_path):
    write(tmp_path, files)
    result = checks.output_lacks("y").evaluate(run_hook(load_plugin(tmp_path), "StatusLine"))
    assert (result.outcome, "has no StatusLine" in result.observed) == ("inconclusive", True)


@pytest.mark.sandbox
def test_a_plugin_draws_the_rows_of_subagents(tmp_path):
    settings = {"subagentStatusLine": setting('cat "$CLAUDE_PLUGIN_ROOT/rows"')}
    row = json.dumps({"id": "t1", "content": "reviewing"})
    write(tmp_path, {".claude-plugin/plugin.json": {"name": "demo"}, "settings.json": settings, "rows": row})
    plugin, event = load_plugin(tmp_path), {"hook_event_name": "SubagentStatusLine"}
    assert run_hook(plugin, event | {"tasks": [{"id": "t1"}]}).output == "reviewing"
    other_task = run_hook(plugin, event)
    assert outcome(checks.understood(), other_task) == "fail"
    assert outcome(checks.output_lacks("x"), other_task) == "inconclusive"


def test_codex_has_none():
    result = checks.output_lacks("x").evaluate(run_hook("echo y", "StatusLine", cli="codex"))
    assert (result.outcome, "Codex has no StatusLine" in result.observed) == ("inconclusive", True)


def test_each_status_line_of_a_session_has_its_own_output():
    trace = run_hook("printf x >> ~/n; cat ~/n; test $(cat ~/n) != xxx", ["StatusLine", "Stop", *["StatusLine"] * 2])
    results = [outcome(checks.turn(number, [checks.output_contains("x")]), trace) for number in (1, 2, 3, 4)]
    assert results == ["pass", "inconclusive", "inconclusive", "pass"]
    assert (trace.turn(1).output, trace.output) == ("x", "xxxx")
    ends_with_a_hook = run_hook("echo on", ["StatusLine", "SessionStart"])
    assert outcome(checks.turn(2, [checks.output_equals("on")]), ends_with_a_hook) == "inconclusive"


@pytest.mark.parametrize(("as_text", "install"), [(False, False), (True, True)])
def test_a_plugin_runs_beside_the_status_line_that_its_user_set(tmp_path, as_text, install):
    start = {"hooks": {"SessionStart": [{"hooks": [setting("echo terse > ~/mode")]}]}}
    plugin = load_plugin(write(tmp_path, {"hooks/hooks.json": start}))
    subprocess.run("git init -q && git add .", shell=True, cwd=tmp_path, check=True)
    settings = {"statusLine": setting('cat ~/mode; ls; echo "$CLAUDE_PLUGIN_ROOT"')}
    home = {".claude/settings.json": json.dumps(settings) if as_text else settings, "mode": "off\n"}
    options = {"home": home, "files": {"a": ""}, "trusted": True, "install": install}
    assert run_hook(plugin, ["SessionStart", "StatusLine"], **options).output == "terse\na"
    assert run_hook(plugin, "StatusLine", **options).output == "off\na"


def test_a_status_line_says_nothing_of_what_the_model_gets(tmp_path):
    settings = {"statusLine": setting("echo rule"), "hooks": {"SessionStart": [{"hooks": [setting("echo rule")]}]}}
    project = load_plugin(write(tmp_path, {".claude/settings.json": settings}))
    session = run_hook(project, ["SessionStart", "StatusLine"], sandbox=False)
    assert outcome(checks.request_lacks("other"), session) == "pass"
    assert outcome(checks.request_lacks("rule", last=True), session) == "inconclusive"
    assert outcome(checks.context_budget(1), session.turn(2)) == "inconclusive"
