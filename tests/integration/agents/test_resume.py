"""Turns, transcripts and resumed sessions, through the real CLIs."""

import json
import shutil
from pathlib import Path

import pytest

from dryrig import InvalidInput, MissingEvidence, RunError, checks, run_agent, run_hook
from support import bash, hooks, start_agent, write
from support.endpoints import endpoint
from support.fake_models import agent_case, evaluate, reply

pytestmark = pytest.mark.sandbox
each_cli = pytest.mark.parametrize("cli", ["claude", "codex"])

TRANSCRIPT_PATH = """"$(sed 's/.*"transcript_path":"//; s/".*//')\""""
CONVERSATION = [
    {"user": "fix the tests"},
    {"assistant": "running them", "tool": "Bash", "input": {"command": "touch ran"}, "result": "3 passed"},
    {"tool": "Write", "input": {"file_path": "{cwd}/a.txt", "content": "one"}},
    {"assistant": "all fixed", "usage": {"input_tokens": 1200}},
]


def outcome(check, trace):
    return check.evaluate(trace).outcome


def in_turn(number, check):
    return checks.turn(number, [check])


@each_cli
def test_checks_see_one_turn_and_what_it_added(cli):
    settings = hooks(SessionStart="printf 'rules%0300d' 0", UserPromptSubmit="printf 'brief%0100d' 0")
    script = [bash("echo x > out"), "first answer", "second answer"]
    run = run_agent(["one", "two"], cli=cli, settings=settings, script=script, allowed_tools=["Bash"])
    run.expect(
        checks.request_contains("rules", last=True),
        checks.request_lacks("rules0", last=True, new=True),
        checks.turn(1, [checks.hook_fired("SessionStart"), checks.tool_used("Bash"), checks.turns(2)]),
        checks.turn("last", [checks.request_contains("brief0", new=True), checks.hook_fired(times=1)]),
        in_turn(-2, checks.output_equals("first answer")),
        in_turn(2, checks.context_budget(105)),
        checks.context_budget(410),
    )
    assert outcome(in_turn(2, checks.request_contains("rules0", new=True)), run) == "fail"
    assert outcome(in_turn(2, checks.tool_used("Bash")), run) == "fail"
    assert outcome(in_turn(3, checks.request_lacks("anything")), run) == "fail"
    assert outcome(in_turn(2, checks.file_created("out")), run) == "inconclusive"
    assert outcome(in_turn(1, checks.custom(lambda turn: turn.file("~/flag") is None)), run) == "inconclusive"
    over = checks.context_budget(409).evaluate(run)
    assert (over.outcome, over.observed) == ("fail", "hooks add 410 characters to request 1 (main)")
    assert over.cause.startswith("305 characters from the SessionStart hook")
    with pytest.raises(MissingEvidence, match="the run has 2 turns"):
        run.turn(3)


@each_cli
def test_the_last_request_cannot_show_what_survives_a_later_compaction(cli):
    run = run_agent(["remember this", "/compact"], cli=cli)
    assert outcome(checks.request_contains("remember this", last=True), run) == "inconclusive"


@each_cli
def test_the_cli_resumes_a_written_transcript(cli):
    settings = hooks(SessionStart="echo welcome back", Stop=f"cp {TRANSCRIPT_PATH} copy.jsonl")
    run = run_agent("go on", cli=cli, transcript=CONVERSATION, settings=settings, script=["finished"])
    run.expect(
        *(checks.request_contains(text, new=False) for text in ("fix the tests", "3 passed", "/project/a.txt")),
        checks.request_contains("welcome back", new=True),
        checks.request_lacks("all fixed", new=True),
        checks.hook_fired("SessionStart", subject="resume"),
        checks.file_contains("copy.jsonl", "3 passed"),
        checks.file_absent("ran"),
    )
    assert run.tool_calls == []


@each_cli
def test_a_real_session_file_serves_hooks_and_agents(cli, tmp_path):
    script = [bash("expr 6 '*' 7000"), "the old answer"]
    first = run_agent("the old prompt", cli=cli, script=script, allowed_tools=["Bash"], keep=True)
    scratch = Path(first.workspace).parent
    try:
        (original,) = scratch.glob("**/projects/*/*.jsonl" if cli == "claude" else "**/rollout-*.jsonl")
        file = shutil.copy(original, tmp_path / "session.jsonl")
    finally:
        shutil.rmtree(scratch)
    run = run_agent("go on", cli=cli, transcript=file, script=[bash("true"), "done"], allowed_tools=["Bash"])
    run.expect(checks.request_contains("42000"), checks.request_contains("the old prompt"), checks.tool_used("Bash"))
    assert run_hook(f"cat {TRANSCRIPT_PATH}", "Stop", cli=cli, transcript=file).stdout == file.read_text()
    assert run_hook("cat", "Stop", cli=cli, transcript=file).json["last_assistant_message"] == "the old answer"
    with pytest.raises(InvalidInput, match="holds no message in the format of"):
        run_hook("cat", "Stop", cli="codex" if cli == "claude" else "claude", transcript=file)


@each_cli
def test_a_resumed_session_keeps_the_world_but_not_the_credit(cli, tmp_path):
    on_start = """grep -q '"startup"' && { echo "$$" > "$HOME/flag"; echo said-at-startup; }; true"""
    plugin = {".claude-plugin/plugin.json": {"name": "demo"}, "hooks/hooks.json": hooks(SessionStart=on_start)}
    run = run_agent(
        "go on",
        cli=cli,
        plugin_dir=write(tmp_path / "demo", plugin),
        transcript=[{"user": "long ago"}, {"assistant": "indeed"}],
        resume={"prompt": "take a note", "script": [bash("expr 6 '*' 7000 > notes"), "noted"]},
        script=[bash("cat notes > copy"), "done"],
        allowed_tools=["Bash"],
    )
    run.expect(
        checks.hook_fired("SessionStart", subject="resume", times=1),
        checks.hook_fired(times=1),
        checks.tool_used("Bash", times=1),
        *(checks.request_contains(text) for text in ("long ago", "take a note")),
        checks.file_contains("copy", "42000"),
        checks.file_unchanged("notes"),
    )
    assert outcome(checks.file_created("notes"), run) == "fail"
    assert (run.turn_count, run.home_written) == (1, ())


@each_cli
def test_text_from_an_earlier_hook_is_not_taken_for_this_sessions(cli):
    settings = hooks("startup", SessionStart="""echo on > "$HOME/flag"; echo said-at-startup""")
    run = run_agent("go on", cli=cli, resume="hello", settings=settings)
    assert outcome(checks.request_contains("said-at-startup"), run) == "inconclusive"
    assert outcome(checks.request_contains("said-at-startup", new=True), run) == "fail"
    assert outcome(checks.request_contains("said-at-startup", new=False), run) == "pass"
    assert outcome(checks.hook_fired("SessionStart"), run) == "fail"
    assert (run.file("~/flag"), run.home_written) == ("on\n", ())


def test_an_earlier_session_that_leaves_its_script_is_an_error():
    with pytest.raises(RunError, match="in the earlier session: the agent left 1 turn of its script unused"):
        run_agent("go on", resume={"prompt": "hi", "script": ["one", "two"]})


def test_a_state_file_can_name_the_session_where_the_cli_accepts_an_id():
    arguments = {"files": {"owner": "{session_id}"}, "settings": hooks(Stop="cat > payload")}
    run = run_agent("go", resume="hi", **arguments)
    assert json.loads(run.file("payload"))["session_id"] == run.file("owner")
    with pytest.raises(InvalidInput, match="Codex chooses a session's id itself"):
        run_agent("go", cli="codex", **arguments)
    assert run_agent("go", cli="codex", files={"api": "/s/{{session_id}}"}).file("api") == "/s/{session_id}"


@each_cli
def test_blocked_calls_and_subagents_are_seen_in_a_resumed_session(cli):
    run = run_agent(
        "go on",
        cli=cli,
        resume="hi",
        settings=hooks("Bash", PreToolUse="grep -q 'rm x' && { echo no >&2; exit 2; }; exit 0"),
        allowed_tools=["Bash"],
        script=[bash("rm x"), start_agent("general-purpose"), "done"],
        subagents={"general-purpose": [bash("echo inner"), "finished"]},
    )
    run.expect(
        checks.tool_used("Bash", status="blocked", times=1),
        checks.subagent("general-purpose", [checks.tool_used("Bash", result="inner", times=1)]),
    )


def test_a_session_that_the_cli_cannot_resume_is_an_error(tmp_path):
    (file := tmp_path / "chat.jsonl").write_text(json.dumps({"role": "user", "content": "hi"}))
    with pytest.raises(RunError, match="could not start the session: No conversation found"):
        run_agent("go", transcript=file)
    assert run_agent("go", transcript=[], script=["started afresh"]).output == "started afresh"


def test_a_mod_that_fired_only_earlier_has_not_fired(tmp_path):
    files = {
        ".claude-plugin/plugin.json": {"name": "demo"},
        "hooks/hooks.json": {"modules": ["./register.js"]},
        "hooks/register.js": "export function register(on) { on('tool.call', ($, e, next) => next(e)) }",
    }
    said = {"prompt": "list", "script": [bash("ls")]}
    run = run_agent(["talk", "list"], plugin_dir=write(tmp_path, files), resume=said, script=["ok", bash("ls")])
    assert [len(run.turn(number).hooks) for number in (1, 2)] == [0, 1]
    assert outcome(checks.context_budget(1000), run) == "inconclusive"


@each_cli
def test_a_budget_for_everything_counts_the_instruction_file(cli):
    files = dict.fromkeys(("CLAUDE.md", "AGENTS.md"), "house rule\n" * 2800)
    run = run_agent(["one", "two"], cli=cli, files=files, script=["a", "b"])
    over = checks.context_budget(30_000, everything=True).evaluate(run)
    assert over.outcome == "fail"
    assert " rule </" in over.cause.splitlines()[0]
    run.expect(in_turn(2, checks.context_budget(1000, everything=True)))
    assert outcome(checks.context_budget(30_000), run) == "inconclusive"


@each_cli
def test_an_eval_asks_the_model_only_in_the_resumed_session(cli, tmp_path):
    check = {
        "turn": {"number": "last", "checks": [{"output_contains": "Done"}, {"request_contains": "scripted reply"}]}
    }
    case = agent_case(cli, checks=[check])
    case["a.dryrig.json"]["agent"]["resume"] = {"prompt": "earlier", "script": ["scripted reply"]}
    with endpoint(reply) as server:
        report = evaluate(write(tmp_path, case), "--model", "fake", "--base-url", server.url)
    assert [case["outcome"] for case in report["cases"]] == ["pass"]
    assert len(server.seen) == 1


def test_a_command_is_loaded_only_where_it_is_typed():
    files = {".claude/commands/greet.md": "Greet warmly."}
    loaded = checks.skill_resolved("greet")
    assert outcome(loaded, run_agent("go on", resume="/greet", files=files)) == "fail"
    run = run_agent(["/greet", "/clear", "/greet", "go on"], script=["a", "b", "c"], files=files)
    assert [outcome(in_turn(number, loaded), run) for number in (1, 2, 3, 4)] == ["pass", "fail", "pass", "fail"]
    unanswered = run_agent(["/greet", "go on"], script=[{"error": 400}, "b"], files=files)
    assert [outcome(in_turn(number, loaded), unanswered) for number in (1, 2)] == ["pass", "fail"]


def test_a_command_that_fails_to_expand_is_named_as_the_cause():
    files = {".claude/commands/go.md": "---\nallowed-tools: Bash\n---\n!`no-such-program`"}
    run = run_agent("/go", files=files, allowed_tools=["Bash"], strict=False)
    for check in (checks.skill_resolved("go"), checks.request_contains("anything")):
        assert "no-such-program: command not found" in check.evaluate(run).cause


@each_cli
def test_a_history_that_is_not_there_cannot_lack_text(cli):
    run = run_agent(["one", "two"], script=["a", "b"], cli=cli)
    lacks = checks.request_lacks("secret-marker", new=False)
    assert [outcome(in_turn(number, lacks), run) for number in (1, 2)] == ["inconclusive", "pass"]


def test_a_resumed_session_proves_no_absence_if_the_earlier_one_went_wrong():
    lacks = checks.request_lacks("42000", new=True)
    take_note = {"prompt": "hi", "script": [bash("expr 6 '*' 7000 > notes")]}
    never_approved = lacks.evaluate(run_agent("go", resume=take_note))
    assert never_approved.outcome == "inconclusive"
    assert "Bash was denied permission" in never_approved.observed
    assert outcome(lacks, run_agent("go", resume=take_note, allowed_tools=["Bash"])) == "pass"
    crashes = {"hooks": {"SessionStart": [{"matcher": "startup", "hooks": [{"type": "command", "command": "nosuch"}]}]}}
    assert outcome(lacks, run_agent("go", resume="hi", settings=crashes)) == "inconclusive"
