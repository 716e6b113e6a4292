"""Several events in one call of `run_hook`, and the transcript that hooks find."""

import json

import msgspec
import pytest

from dryrig import InvalidInput, MissingEvidence, checks, load_plugin, run_hook
from dryrig.agents.hooks.portable import shell_event
from dryrig.core.hook_trace import HookTrace
from support import dryrig, hooks, write

each_cli = pytest.mark.parametrize("cli", ["claude", "codex"])

SHOW_TRANSCRIPT = """cat "$(sed 's/.*"transcript_path":"//; s/".*//')" >&2"""
GUARD = "grep -q 'rm -rf' && { echo no >&2; exit 2; }; exit 0"
EMPTY = {"README": ""}


def outcome(check, trace):
    return check.evaluate(trace).outcome


def payloads(events, **options):
    return [json.loads(firing.stderr) for firing in run_hook("cat >&2", events, **options).hooks]


def records(turn):
    return [json.loads(line) for line in turn.stderr.splitlines()]


@each_cli
@pytest.mark.parametrize("trusted", [True, pytest.param(False, marks=pytest.mark.sandbox)])
def test_state_lasts_from_one_event_to_the_next(tmp_path, cli, trusted):
    command = 'for at in . "$HOME" "$TMPDIR" "$CLAUDE_PLUGIN_DATA"; do printf x >> "$at/n"; cat "$at/n" >&2; done'
    files = {".claude-plugin/plugin.json": {"name": "demo"}, "hooks/hooks.json": hooks(Stop=command)}
    trace = run_hook(load_plugin(write(tmp_path, files), cli=cli), ["Stop"] * 3, trusted=trusted, files=EMPTY)
    assert [len(firing.stderr) for firing in trace.hooks] == [4, 8, 12]
    assert [trace.turn(number).file("~/n") for number in (1, 2, 3)] == ["x", "xx", "xxx"]


def test_each_turn_has_the_files_that_its_event_left():
    command = 'eval "$(sed \'s/.*"prompt":"//; s/".*//\')"'
    steps = ["echo on > flag; touch brief", "rm brief old; touch flag", "echo off > flag; echo 2 > late"]
    events = [{"hook_event_name": "UserPromptSubmit", "prompt": step} for step in steps]
    ran = run_hook(command, events, files={"old": "1", "late": "1", "kept": "1"})
    for trace in (ran, msgspec.json.decode(msgspec.json.encode(ran), type=HookTrace)):
        trace.expect(
            checks.turn(
                1, [checks.file_created("flag"), checks.file_contains("flag", "on"), checks.file_unchanged("old")]
            ),
            checks.turn(2, [checks.file_absent("brief"), checks.file_contains("late", "1")]),
            checks.turn(
                3, [checks.file_contains("flag", "off"), checks.file_absent("old"), checks.file_unchanged("kept")]
            ),
            checks.file_created("flag"),
            checks.file_absent("brief"),
        )
        assert [trace.turn(number).files_written for number in (1, 2, 3)] == [
            ["brief", "flag"],
            ["flag"],
            ["flag", "late"],
        ]
        assert outcome(checks.turn(2, [checks.file_created("flag")]), trace) == "fail"
        assert outcome(checks.file_created("late"), trace) == "fail"


@each_cli
def test_the_events_of_a_session_share_its_ids(cli):
    first, second = shell_event("ls"), shell_event("pwd")
    after_first = {**first, "hook_event_name": "PostToolUse"}
    events = [
        "UserPromptSubmit",
        {**first, "session_id": "mine"},
        second,
        after_first,
        "PostToolUse",
        "UserPromptSubmit",
    ]
    sent = payloads([*events, {"hook_event_name": "Stop", "session_id": "other"}], cli=cli)
    assert [payload["session_id"] for payload in sent] == [*["mine"] * 6, "other"]
    assert len({payload["transcript_path"] for payload in sent}) == 2
    calls = [(payload["tool_use_id"], payload["tool_input"]) for payload in sent[1:5]]
    assert calls[:2] == calls[2:]
    assert calls[0][0] != calls[1][0]
    turns = [payload.get("prompt_id") or payload["turn_id"] for payload in sent[:6]]
    assert turns[:5] == [turns[0]] * 5
    assert turns[5] != turns[0]


def test_a_blocked_stop_makes_the_next_one_active_until_a_prompt():
    trace = run_hook(
        "grep -q 'stop_hook_active.:false' && exit 2; exit 0", ["Stop", "Stop", "UserPromptSubmit", "Stop"]
    )
    assert [firing.blocked for firing in trace.hooks] == [True, False, False, True]


def test_the_transcript_grows_and_keeps_its_usage():
    given = [{"role": "user", "content": "hi"}, {"assistant": "héllo", "usage": {"cache_read_input_tokens": 9}}]
    events = [
        "Stop",
        {"hook_event_name": "UserPromptSubmit", "prompt": "list"},
        shell_event("ls"),
        {"hook_event_name": "PostToolUse", "tool_response": {"stdout": "a.txt"}},
        {"hook_event_name": "Stop", "last_assistant_message": "one file"},
    ]
    trace = run_hook(SHOW_TRANSCRIPT, events, transcript=given)
    assert [len(records(trace.turn(number))) for number in range(1, 6)] == [2, 2, 3, 4, 6]
    assert '"role":"assistant"' in trace.turn(1).stderr
    assert "héllo" in trace.turn(1).stderr
    last = records(trace.turn("last"))
    assert [record["parentUuid"] for record in last] == [None, *(record["uuid"] for record in last[:-1])]
    use, result, answer = (record["message"] for record in last[3:])
    assert (result["content"][0]["tool_use_id"], result["content"][0]["content"]) == (use["content"][0]["id"], "a.txt")
    assert (answer["content"][0]["text"], answer["usage"]["cache_read_input_tokens"]) == ("one file", 9)


@pytest.mark.parametrize("transcript", [[], [{"user": "hi"}]])
def test_a_stop_adds_no_answer_to_a_transcript_that_has_none(transcript):
    assert len(records(run_hook(SHOW_TRANSCRIPT, "Stop", transcript=transcript))) == len(transcript)


@pytest.mark.sandbox
def test_a_link_in_place_of_the_transcript_is_not_followed(tmp_path):
    (target := tmp_path / "target").write_text("mine")
    command = f"""ln -sf {target} "$(sed 's/.*"transcript_path":"//; s/".*//')\""""
    assert run_hook(command, ["Stop", "Stop"], trusted=False).exit_code == 0
    assert target.read_text() == "mine"


def test_the_session_id_is_filled_in_everywhere_but_in_code():
    code = 'print(f"{session_id}")'
    files = {"{session_id}.md": "id: {session_id} ${session_id} {{session_id}}", "hook.py": code}
    event = {"hook_event_name": "Stop", "session_id": "s1"}
    trace = run_hook("echo $ID", event, files=files, home={"s.json": {"{session_id}": 1}}, env={"ID": "{session_id}"})
    assert trace.file("s1.md") == "id: s1 ${session_id} {session_id}"
    assert (trace.file("hook.py"), trace.stdout) == (code, "s1\n")
    assert json.loads(trace.file("~/s.json")) == {"s1": 1}
    with pytest.raises(InvalidInput, match="cannot be a part of the path"):
        run_hook("true", {**event, "session_id": "../s1"}, files=files)


@pytest.mark.parametrize(
    ("events", "check", "expected"),
    [
        (["UserPromptSubmit", shell_event("rm -rf x")], checks.blocked(), "pass"),
        ([shell_event("rm -rf x"), shell_event("rm -rf y")], checks.blocked(), "pass"),
        ([shell_event("ls"), shell_event("rm -rf x")], checks.blocked(), "inconclusive"),
        ([shell_event("rm -rf x"), "Stop"], checks.blocked(), "inconclusive"),
        ([shell_event("rm -rf x"), "Stop"], checks.blocked("PreToolUse"), "pass"),
        ([shell_event("ls"), "Stop"], checks.blocked(), "fail"),
        ([shell_event("rm -rf x"), shell_event("ls")], checks.allowed(), "fail"),
        (["Stop", {"hook_event_name": "PreToolUse", "tool_name": "Write"}], checks.allowed(), "inconclusive"),
        (["Stop", {"hook_event_name": "PreToolUse", "tool_name": "Write"}], checks.exit_code(0), "inconclusive"),
        (
            [shell_event("rm -rf x"), {"hook_event_name": "PreToolUse", "tool_name": "Write"}],
            checks.blocked(subject="Bash"),
            "pass",
        ),
        ([shell_event("rm -rf x"), shell_event("ls")], checks.request_contains("no"), "pass"),
        ([shell_event("rm -rf x"), shell_event("ls")], checks.request_contains("no", last=True), "fail"),
        ([shell_event("rm -rf x"), shell_event("ls")], checks.request_lacks("no", last=True), "pass"),
        (
            ["Stop", {"hook_event_name": "PreToolUse", "tool_name": "Write"}],
            checks.request_lacks("no", last=True),
            "inconclusive",
        ),
        (["Stop", "Stop"], checks.turn(-3, [checks.allowed()]), "fail"),
    ],
)
def test_no_check_passes_on_the_wrong_event(events, check, expected):
    assert outcome(check, run_hook(GUARD, events, matcher="Bash")) == expected


def test_a_hook_on_one_event_is_no_evidence_for_an_event_whose_hook_was_skipped():
    write_call = {"hook_event_name": "PreToolUse", "tool_name": "Write"}
    for events, number in ((["Stop", write_call], 2), ([write_call, "Stop"], 1)):
        trace = run_hook(GUARD, events, matcher="Bash")
        result = checks.request_lacks("no").evaluate(trace)
        assert result.outcome == "inconclusive"
        assert result.observed.startswith(f"no hook ran for event {number}")
        trace.expect(checks.request_lacks("no"), checks.turn(number, [checks.hook_not_fired()]))


def test_only_the_last_event_needs_a_plugin_to_have_a_hook_for_it(tmp_path):
    plugin = load_plugin(write(tmp_path, {"hooks/hooks.json": hooks(Stop="true")}))
    lacks = checks.request_lacks("secret")
    assert outcome(lacks, run_hook(plugin, ["UserPromptSubmit", "Stop"], trusted=True)) == "pass"
    assert outcome(lacks, run_hook(plugin, ["Stop", "UserPromptSubmit"], trusted=True)) == "inconclusive"


def test_a_turn_proves_no_absence_after_a_crash_that_no_check_expects():
    command = "if grep -q SessionStart; then no-such-program > ~/state; else cat ~/state; fi"
    trace = run_hook(command, ["SessionStart", "UserPromptSubmit"])
    silent = checks.turn(2, [checks.request_lacks("secret")])
    assert outcome(silent, trace) == "inconclusive"
    trace.expect(silent, checks.turn(1, [checks.exit_code(127)]))


def test_a_path_with_the_session_id_is_rejected():
    with pytest.raises(InvalidInput, match=r"write \* in its place"):
        checks.file_absent("~/.claude/state-{session_id}")


def test_a_view_that_differs_between_events_needs_a_turn():
    trace = run_hook(GUARD, [shell_event("rm -rf x"), shell_event("ls")])
    assert (trace.fired, trace.turn(1).blocked, trace.turn(2).blocked, trace.model_text) == (True, True, False, "no")
    with pytest.raises(MissingEvidence, match=r"trace.turn\(-1\).blocked"):
        assert trace.blocked


def test_a_failure_that_one_turn_expects_does_not_excuse_another():
    trace = run_hook("exit 1", ["Stop", "Stop"])
    results = trace.score(checks.turn(1, [checks.exit_code(1)]), checks.turn(2, [checks.request_lacks("secret")]))
    assert [result.outcome for result in results] == ["pass", "inconclusive"]


@each_cli
@pytest.mark.parametrize(
    ("command", "events", "expected"),
    [
        ("printf %0100d 0", "UserPromptSubmit", "pass"),
        ("printf %0100d 0", ["UserPromptSubmit"] * 3, "pass"),
        ("printf %0100d 0", ["SessionStart", "UserPromptSubmit"], "fail"),
        ("printf %0100d 0", ["SessionStart", "Stop", "UserPromptSubmit"], "pass"),
        ("printf %08400d 0", "UserPromptSubmit", "fail"),
        ("no-such-program", "UserPromptSubmit", "inconclusive"),
    ],
)
def test_the_budget_is_for_one_request(cli, command, events, expected):
    assert outcome(checks.context_budget(150), run_hook(command, events, cli=cli)) == expected


@pytest.mark.parametrize("between", ["StatusLine", "InstructionsLoaded"])
def test_an_event_that_needs_no_request_does_not_split_the_budget(between):
    trace = run_hook("printf %0100d 0", ["SessionStart", between, "UserPromptSubmit"])
    assert outcome(checks.context_budget(150), trace) == "fail"


def test_a_variable_is_no_placeholder():
    event = {"hook_event_name": "UserPromptSubmit", "prompt": "`${cwd}` {{cwd}} {cwd}"}
    trace = run_hook("cwd=mine; echo ${cwd}; cat >&2", event)
    assert (trace.stdout, json.loads(trace.stderr)["prompt"]) == ("mine\n", f"`${{cwd}}` {{cwd}} {trace.cwd}")


@pytest.mark.parametrize("text", ["in {cwd}", "at {home}/notes", "as {session_id}"])
def test_a_placeholder_in_a_checks_text_does_not_hide_a_match(text):
    options = {"home": {}, "env": {"ID": "{session_id}"}}
    leaks = run_hook('echo "in {cwd} at $HOME/notes as $ID"', "SessionStart", **options)
    assert outcome(checks.request_lacks(text), leaks) == "inconclusive"
    assert outcome(checks.request_lacks(text), run_hook("echo nothing", "SessionStart", **options)) == "pass"


@each_cli
def test_a_preview_does_not_bring_a_hook_within_its_budget(cli):
    result = checks.context_budget(20_000).evaluate(run_hook("printf %050000d 0", "UserPromptSubmit", cli=cli))
    assert result.outcome == "fail"
    assert result.cause.startswith("50,000 characters from the UserPromptSubmit hook")


def test_a_budget_needs_a_hook_that_fired():
    assert outcome(checks.context_budget(10), run_hook("true", "PreToolUse", matcher="Edit")) == "inconclusive"


def test_a_case_runs_again_once_its_transcript_file_changes(tmp_path):
    def said(text):
        return json.dumps({"type": "assistant", "message": {"role": "assistant", "content": text}})

    hook = {"command": "grep -q finished || exit 2", "event": ["Stop"], "transcript": "data/session.jsonl"}
    case = {"id": "a", "hook": hook, "checks": [{"turn": {"number": "last", "checks": ["allowed"]}}]}
    write(tmp_path, {"tests/a.dryrig.json": case, "tests/data/session.jsonl": said("finished")})
    assert dryrig("run", cwd=tmp_path).returncode == 0
    write(tmp_path, {"tests/data/session.jsonl": said("not yet")})
    assert dryrig("run", "--resume", "latest", cwd=tmp_path).returncode == 1


def test_a_folder_named_like_the_home_is_not_the_home():
    trace = run_hook("mkdir -p '~'; echo x >> '~/flag'", ["Stop", "Stop"], files=EMPTY)
    assert (trace.turn(1).files_written, trace.turn(1).file("~/flag")) == (["~/flag"], None)


def test_a_rubric_inside_a_turn_is_skipped_without_a_judge(tmp_path):
    check = {"turn": {"number": 1, "checks": [{"rubric": {"criterion": "It is polite.", "file": "a"}}]}}
    write(tmp_path, {"a.dryrig.json": {"id": "a", "hook": {"command": "true", "event": "Stop"}, "checks": [check]}})
    (case,) = json.loads(dryrig("run", "--json", cwd=tmp_path).stdout)["cases"]
    assert case["outcome"] == "skipped"
