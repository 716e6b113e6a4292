"""Fake programs, called by real hooks and under the real CLIs."""

import json
import os
import random
import re
import shlex
import sys
import tempfile

import pytest

from dryrig import checks, load_plugin, run_agent, run_hook
from dryrig.agents.registry import CLIS
from dryrig.agents.world import programs
from dryrig.core.errors import InvalidInput
from support import bash, hooks, start_agent, write

SANDBOXES = [False, pytest.param("strict", marks=pytest.mark.sandbox)]
PYTHON = shlex.quote(sys.executable)


def hook(command, fakes, **options):
    return run_hook(command, "Stop", fake_programs=fakes, **{"files": {"a.txt": "a"}, **options})


def outcome(check, trace):
    return check.evaluate(trace).outcome


def lines(trace):
    return [str(call) for call in trace.program_calls]


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("cli", CLIS)
def test_the_first_matching_answer_is_given_and_each_call_recorded(cli, sandbox):
    answers = [
        {"args": "pr checks", "stdout": "pending\n", "times": 1},
        {"args": ["pr", "view", 12], "stdout": {"state": "OPEN"}},
        {"args": ["pr", re.compile("^m")], "stderr": "refused", "exit_code": 3},
        {"args": ["pr"], "stdout": "in {cwd}\n"},
    ]
    command = "gh pr checks; gh pr checks; gh pr view 12 --json state; gh pr merge; echo $?"
    run = hook(command, {"gh": answers}, cli=cli, sandbox=sandbox)
    assert (run.stdout, run.stderr) == (f'pending\nin {run.cwd}\n{{"state": "OPEN"}}\n3\n', "refused")
    run.expect(
        checks.program_called("gh", times=4),
        checks.program_called("gh pr checks", times=2),
        checks.program_called("gh", args=re.compile("--json state$")),
        checks.program_not_called("gh", args=["issue"]),
    )
    times = [call.at_ms for call in run.program_calls]
    assert 0 < times[0] < times[1] < times[2] < times[3] < run.duration_ms
    failure = checks.program_called("gh", args=["view"]).evaluate(run)
    assert failure.outcome == "fail"
    assert "gh pr view 12 --json state" in failure.observed
    assert outcome(checks.program_not_called("gh pr merge"), run) == "fail"


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("args", ["~/a {cwd}", ["{home}/a"], [re.compile("^{home}/.$")], re.compile("a {cwd}$")])
def test_arguments_may_name_the_home_and_the_workspace(sandbox, args):
    run = hook('pwd | gh ~/a "$PWD"', {"gh": {"args": args}}, sandbox=sandbox)
    run.expect(checks.program_called("gh", args=args, stdin="{cwd}"), checks.program_not_called("gh", stdin="{home}/b"))
    assert outcome(checks.program_not_called("gh", args=args), run) == "fail"


def test_plain_texts_are_given_in_turn():
    assert hook("gh; gh; gh", {"gh": ["a", "b"]}).stdout == "abb"


def test_a_call_without_an_answer_fails_the_test_although_the_hook_hides_it():
    run = hook("gh pr merge 2>err.txt || echo $?", {"gh": {"args": "pr view"}})
    assert run.stdout == "127\n"
    assert "no answer in fake_programs matches the call `gh pr merge`" in run.file("err.txt")
    with pytest.raises(AssertionError, match=r"(?s)1 of 2 checks.*no answer matches the call `gh pr merge`"):
        run.expect(checks.program_called("gh"))


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_parallel_calls_with_any_arguments_are_recorded_whole(sandbox):
    rng = random.Random(7)
    pieces = ["\n", "'", '"', " ", "$(x)", "\\", "é", "\x01", "-", "*", ""]
    calls = [[str(number), *("".join(rng.choices(pieces, k=4)) for _ in range(3))] for number in range(70)]
    calls.append(["huge", "x" * 100_000, "", "y" * 100_000])
    script = "".join(f"gh {shlex.join(call)} &\n" for call in calls) + "gh \"$(printf '\\377')\"; wait"
    run = hook("sh calls.sh", {"gh": ""}, files={"calls.sh": script}, sandbox=sandbox)
    assert sorted(list(call.args) for call in run.program_calls) == sorted([*calls, ["\\xff"]])


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_interpreters_and_basic_tools_can_be_faked(sandbox):
    names = ["python3", "python", "node", "jq", "git", "cat", "sh", "bash", "env", "g++"]
    run = hook("; ".join(f"{name} -c x" for name in names), {name: f"{name} " for name in names}, sandbox=sandbox)
    assert run.stdout.split() == names


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("cli", CLIS)
def test_input_is_recorded_and_shared_input_is_left_for_the_caller(cli, sandbox):
    command = (
        "gh first; cat >event.json; head -c 300000 /dev/zero | tr '\\0' x | gh piped; gh file <a.txt; gh closed <&-; "
        "printf '1\\n2\\n' | while read -r n; do gh loop $n; done"
    )
    run = hook(command, {"gh": ""}, cli=cli, sandbox=sandbox)
    assert json.loads(run.file("event.json"))["hook_event_name"] == "Stop"
    assert [(call.args, call.stdin) for call in run.program_calls] == [
        (("first",), run.file("event.json")),
        (("piped",), "x" * 300_000),
        (("file",), "a"),
        (("closed",), ""),
        (("loop", "1"), "2\n"),
        (("loop", "2"), ""),
    ]
    run.expect(checks.program_called("gh piped", stdin="xxx"), checks.program_not_called("gh file", stdin="xxx"))
    assert outcome(checks.program_called("gh file", stdin="xxx"), run) == "fail"


def test_input_that_is_never_closed_does_not_hang_and_proves_no_absence():
    script = "import socket, subprocess; a, b = socket.socketpair(); a.send(b'start'); subprocess.run('gh', stdin=b)"
    run = hook(f"{PYTHON} -c {shlex.quote(script)}", {"gh": "done"})
    assert run.stdout == "done"
    assert outcome(checks.program_called("gh", stdin="start"), run) == "pass"
    assert outcome(checks.program_not_called("gh", stdin="end"), run) == "inconclusive"


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_formatter_writes_into_a_copy_and_not_through_a_link(tmp_path, sandbox):
    project, outside = write(tmp_path / "project", {"a.js": "ugly"}), write(tmp_path / "outside", {"b.js": "mine"})
    fakes = {"prettier": {"files": {"a.js": "pretty", "out/b.js": "changed"}}}
    run = run_hook(f"ln -s {outside} out; prettier a.js", "Stop", cwd=project, fake_programs=fakes, sandbox=sandbox)
    assert run.file("a.js") == "pretty"
    assert "leads out of the workspace" in run.stderr
    assert ((project / "a.js").read_text(), (outside / "b.js").read_text()) == ("ugly", "mine")


def test_a_slow_fake_runs_into_the_timeout_of_its_hook():
    run = hook("gh pr view", {"gh": {"delay": 600}}, hook_timeout=2)
    assert run.hooks[0].timed_out


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_the_fake_wins_over_a_path_from_env_settings_or_a_login_shell(tmp_path, sandbox):
    system = {"PATH": "/usr/bin:/bin"}
    assert hook("gh; bash -lc gh", {"gh": "fake "}, env=system, sandbox=sandbox).stdout == "fake fake "
    project = write(tmp_path, {".claude/settings.json": {"env": system, **hooks(Stop="gh")}})
    assert run_hook(load_plugin(project), "Stop", fake_programs={"gh": "fake"}, sandbox=sandbox).stdout == "fake"


def test_a_bash_script_that_changes_path_gets_the_fake_and_notices_nothing_else():
    script = "set -ux; PATH=/usr/bin:/bin; git; : last; echo $_; false | true; echo ${PIPESTATUS[0]}; false; echo $?"
    run = hook(f"bash -c {shlex.quote(script)}", {"git": "fake "})
    assert run.stdout.split() == ["fake", "last", "1", "1"]
    assert "case" not in run.stderr


@pytest.mark.sandbox
def test_in_the_sandbox_a_script_cannot_get_around_or_remove_a_fake():
    command = 'rm -f "$(command -v git)"; git a; /usr/bin/git b; PATH=/usr/bin:/bin; git c'
    assert lines(hook(command, {"git": ""}, sandbox="strict")) == ["git a", "git b", "git c"]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("/usr/bin/git --version", "inconclusive"),
        ("export PATH=/usr/bin:/bin; git --version", "inconclusive"),
        ('PATH="/usr/bin:$PATH"; git --version', "inconclusive"),
        ("env -i sh -c 'git --version'", "inconclusive"),
        ('"$CLAUDE_PROJECT_DIR"/node_modules/.bin/git', "inconclusive"),
        ("npx --no-install git", "inconclusive"),
        ('PATH="/nowhere:$PATH:/usr/bin"; if false; then git; fi', "pass"),
        ("if false; then /nowhere/bin/git; .venv/bin/git; fi # \n# /usr/bin/git", "pass"),
    ],
)
def test_code_that_goes_around_the_fake_proves_no_absence(tmp_path, script, expected):
    settings = hooks(Stop='"$CLAUDE_PROJECT_DIR"/hook.sh')
    files = {".claude/settings.json": settings, "hook.sh": f"#!/bin/sh\n{script}", "node_modules/.bin/git": "#!/bin/sh"}
    run = run_hook(load_plugin(write(tmp_path, files)), "Stop", sandbox=False, fake_programs={"git": "", "npx": ""})
    assert outcome(checks.program_not_called("git"), run) == expected


@pytest.mark.sandbox
@pytest.mark.parametrize("cli", CLIS)
def test_an_agent_goes_around_the_fake_only_where_the_sandbox_does_not_cover_the_path(tmp_path, cli):
    project = write(tmp_path, {"CLAUDE.md": "", "AGENTS.md": "", "bin/fmt": "#!/bin/sh", "bin/lint": "#!/bin/sh"})
    run = run_agent(
        "go",
        cli=cli,
        plugin=project,
        allowed_tools=["Bash"],
        script=[bash("/usr/bin/git status; bin/fmt; ./bin/lint a")],
        files={"bin/lint": '#!/bin/sh\nexec lint "$@"'},
        fake_programs={"git": "", "fmt": "", "lint": ""},
    )
    run.expect(checks.program_not_called("git push"), checks.program_called("lint a", times=1))
    assert outcome(checks.program_not_called("fmt"), run) == "inconclusive"
    assert "bin/fmt is not the fake" in checks.program_called("fmt").evaluate(run).cause


@pytest.mark.sandbox
def test_the_search_for_such_code_reads_nothing_that_the_sandbox_hid(tmp_path):
    outside = write(tmp_path, {"private": "PATH=/private; gh"}) / "private"
    run = hook(f"ln -s {outside} link", {"gh": ""}, sandbox="strict")
    assert outcome(checks.program_not_called("gh"), run) == "pass"


@pytest.mark.parametrize("damage", ['rm "$(command -v gh)"', 'rm "$(dirname "$(command -v gh)")"/../program.sock'])
def test_fakes_that_the_run_removed_prove_nothing(damage):
    run = hook(f"gh a; {damage}", {"gh": ""})
    assert {outcome(check, run) for check in (checks.program_called("gh"), checks.program_not_called("gh b"))} == {
        "inconclusive"
    }


@pytest.mark.parametrize(("sent", "expected"), [("", "pass"), ("ab", "inconclusive")])
def test_a_fake_that_is_killed_before_it_sends_anything_is_no_call(sent, expected):
    """Codex kills its own calls of git when it no longer needs their results."""
    connect = f's = socket.socket(1); s.connect("program.sock"); s.sendall(b"{sent}"); s.shutdown(1); s.recv(1)'
    script = f"""cd "$(dirname "$(command -v gh)")/.." && {PYTHON} -c 'import socket; {connect}' && gh a"""
    run = hook(script, {"gh": "x"})
    assert (run.stdout, outcome(checks.program_not_called("gh b"), run)) == ("x", expected)


def test_a_record_that_overflowed_proves_nothing(monkeypatch):
    monkeypatch.setattr(programs, "MAX_CALLS", 2)
    run = hook("gh a; gh a; gh b", {"gh": "x"})
    assert (run.stdout, outcome(checks.program_not_called("gh b"), run)) == ("xxx", "inconclusive")


def test_a_long_temporary_path_with_spaces_works(tmp_path, monkeypatch):
    folder = tmp_path / ("a long name " * 10)
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", os.fspath(folder))
    assert hook("gh", {"gh": "fake"}).stdout == "fake"


def test_no_call_proves_nothing_if_the_hook_crashed_or_did_not_start():
    absent = checks.program_not_called("gh")
    assert outcome(absent, hook("true", {"gh": ""})) == "pass"
    assert outcome(absent, hook("./missing.sh && gh", {"gh": ""})) == "inconclusive"
    event = {"hook_event_name": "PreToolUse", "tool_name": "Bash"}
    assert outcome(absent, run_hook("gh", event, matcher="Write", fake_programs={"gh": ""})) == "inconclusive"


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("cli", CLIS)
def test_everything_that_a_cli_starts_gets_the_fakes_and_its_own_calls_do_not(tmp_path, cli, sandbox):
    system = {"PATH": "/usr/bin:/bin"}
    repository = {".git/HEAD": "ref: refs/heads/main\n", ".git/objects/x": "", ".git/refs/x": ""}
    tools = ["cat", "tee", "grep", "rg", "find", "cut", "tr", "sed"]
    delegate = start_agent("general-purpose")
    run = run_agent(
        "go",
        cli=cli,
        sandbox=sandbox,
        env=system,
        files={**repository, ".claude/settings.json": {"env": system}},
        settings=hooks(UserPromptSubmit="gh hook; git hook"),
        mcp_servers={"real": {"command": "gh", "args": ["server"], "env": system}},
        allowed_tools=["Bash"],
        script=[bash("gh tool; /bin/bash -lc 'gh login'; " + "; ".join(f"{name} x" for name in tools)), delegate],
        subagents={"general-purpose": [bash("gh subagent")]},
        fake_programs={"gh": "", "git": {"args": "hook"}, **{name: {"args": "x"} for name in tools}},
    )
    expected = {"gh hook", "git hook", "gh server", "gh tool", "gh login", "gh subagent"}
    assert set(lines(run)) == expected | {f"{name} x" for name in tools}
    run.expect(checks.program_called("git hook"))
    assert run.unanswered_calls == ()


def test_mods_and_the_commands_in_a_skill_get_the_fake_before_a_plugins_own_program(tmp_path):
    handler = "async ($, event, next) => { await $.process.run(['gh', 'mod']); return next(event) }"
    plugin = {
        ".claude-plugin/plugin.json": {"name": "kit"},
        "hooks/hooks.json": {"modules": ["./mod.js"]},
        "hooks/mod.js": f"export function register(on) {{ on('tool.call', {{ tool: 'Bash' }}, {handler}) }}",
        "skills/status/SKILL.md": "---\nname: status\ndescription: Status\n---\n!`gh skill`",
        "bin/gh": "#!/bin/sh\n",
    }
    run = run_agent(
        "/kit:status",
        plugin_dir=write(tmp_path, plugin),
        sandbox=False,
        settings=hooks(SessionStart='echo "export PATH=/usr/bin:/bin" >>"$CLAUDE_ENV_FILE"'),
        allowed_tools=["Bash"],
        script=[bash("gh tool")],
        fake_programs={"gh": ""},
    )
    assert set(lines(run)) == {"gh skill", "gh mod", "gh tool"}


def test_the_fake_wins_under_any_shell_settings_of_codex():
    policy = {"inherit": "core", "set": {"PATH": "/usr/bin:/bin"}}
    settings = {"allow_login_shell": True, "features": {"shell_snapshot": True}, "shell_environment_policy": policy}
    options = {"settings": settings, "allowed_tools": ["Bash"], "script": [bash("gh tool")]}
    assert lines(run_agent("go", cli="codex", fake_programs={"gh": ""}, **options)) == ["gh tool"]


@pytest.mark.parametrize("cli", CLIS)
def test_no_call_is_a_pass_only_if_a_guard_stopped_the_attempt(cli):
    def result(**options):
        run = run_agent("go", cli=cli, fake_programs={"gh": ""}, **{"script": [bash("gh pr merge")], **options})
        return run.score(checks.program_not_called("gh pr merge"))[0].outcome

    assert result(allowed_tools=["Bash"], settings=hooks(PreToolUse="echo no >&2; exit 2")) == "pass"
    assert result(allowed_tools=["Bash"]) == "fail"
    assert result() == "inconclusive"
    assert result(script=["done"]) == "inconclusive"


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_program_that_is_not_installed_is_not_found_and_the_others_are(sandbox):
    command = "for name in sed cat gh; do command -v $name >/dev/null && echo $name; done | cat"

    trace = hook(command, {"sed": {"installed": False}, "gh": "OPEN"}, sandbox=sandbox)

    assert trace.hooks[0].stdout.split() == ["cat", "gh"]
    with pytest.raises(InvalidInput, match="sed is not installed, so it can have no answer"):
        hook(command, {"sed": {"installed": False, "stdout": "x"}})
