"""run_hook, through real processes."""

import http.server
import json
import os
import threading
from pathlib import Path

import pytest

from dryrig import InvalidInput, MissingEvidence, RunError, load_plugin, run_hook
from dryrig.agents.plugin import Hook

GUARD = "#!/bin/sh\ngrep -q 'push -f' && { echo 'no force' >&2; exit 2; }\nexit 0\n"
FORCE_PUSH = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "git push -f"}}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path / "here"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text))
    path.chmod(0o755)
    return path


def command(line, **entry):
    return {"type": "command", "command": line, **entry}


def plugin_with(root, event, *hooks, matcher=""):
    write(root / ".claude-plugin/plugin.json", {"name": "demo"})
    write(root / "hooks/hooks.json", {"hooks": {event: [{"matcher": matcher, "hooks": list(hooks)}]}})
    write(root / "guard.sh", GUARD)
    return load_plugin(root)


def test_a_script_runs_in_the_current_folder(here):
    script = write(here / "my hooks/guard.sh", GUARD)
    for given in ("'./my hooks/guard.sh'", script, Path("my hooks/guard.sh")):
        trace = run_hook(given, FORCE_PUSH)
        assert (trace.blocked, trace.model_text, trace.exit_code, trace.confined) == (True, "no force", 2, False)
    assert not run_hook(script, "PreToolUse").blocked


def test_the_environment_is_clean_and_the_home_is_thrown_away(here, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "secret")
    lines = run_hook("env", "SessionStart", env={"MINE": "{cwd}/x"}).stdout.splitlines()
    env = dict(line.split("=", 1) for line in lines)
    assert (env["CLAUDE_PROJECT_DIR"], env["MINE"], env["CLAUDECODE"]) == (str(here), f"{here}/x", "1")
    assert "ANTHROPIC_API_KEY" not in env
    assert "CLAUDE_PLUGIN_ROOT" not in env
    assert "CLAUDE_ENV_FILE" in env
    assert not os.path.exists(env["HOME"])


def test_paths_arrive_absolute_and_the_event_is_left_alone(here):
    event = {
        "hook_event_name": "PostToolUse",
        "tool_name": "Write",
        "tool_input": {"file_path": "a", "content": "é{cwd}"},
    }
    trace = run_hook("cat", event)
    assert trace.json["tool_input"] == {"file_path": f"{here}/a", "content": f"é{here}"}
    assert trace.json["tool_response"]["filePath"] == f"{here}/a"
    assert "é" in trace.stdout
    assert event["tool_input"]["file_path"] == "a"


def test_the_transcript_holds_the_last_answer():
    read_transcript = """tail -n 1 "$(sed 's/.*"transcript_path":"\\([^"]*\\)".*/\\1/')" """
    trace = run_hook(read_transcript, {"hook_event_name": "Stop", "last_assistant_message": "all done"})
    assert trace.json["message"]["content"] == [{"type": "text", "text": "all done"}]


def test_a_skipped_hook_does_not_run_and_says_why(here):
    trace = run_hook("touch ran; exit 2", FORCE_PUSH, matcher="Write")
    assert (trace.fired, trace.blocked, trace.lost) == (False, False, ['the matcher "Write" does not match "Bash"'])
    assert not (here / "ran").exists()


def test_the_hooks_own_timeout_is_a_result_and_ours_is_an_error():
    trace = run_hook("echo no >&2; sleep 30; exit 2", FORCE_PUSH, hook_timeout=0.2)
    assert trace.hooks[0].timed_out
    assert not trace.blocked
    assert "timed out" in trace.effect.crash
    with pytest.raises(RunError, match=r"limit of 0\.5 s") as raised:
        run_hook("echo begun; sleep 30", FORCE_PUSH, timeout=0.5, hook_timeout=20)
    assert raised.value.trace.stdout == "begun\n"


def test_endless_output_is_an_error():
    with pytest.raises(RunError, match="printed more than"):
        run_hook("yes", "SessionStart")


def test_a_child_that_holds_stdout_neither_delays_the_verdict_nor_survives():
    trace = run_hook("sleep 60 & echo $!", "SessionStart", timeout=10)
    with pytest.raises(ProcessLookupError):
        os.kill(int(trace.model_text), 0)


def test_a_hook_that_ignores_a_large_event_is_fine():
    assert run_hook("exit 2", {"hook_event_name": "UserPromptSubmit", "prompt": "x" * 2_000_000}).blocked


def test_files_go_into_a_throwaway_workspace(here):
    trace = run_hook("cp a.txt b.txt", "Stop", files={"a.txt": "text"})
    assert (trace.files_written, trace.file("b.txt"), os.listdir(here)) == (["b.txt"], "text", [])


def test_a_large_folder_is_watched_only_on_request(here):
    write(here / ".env", "KEY=secret")
    small = run_hook("touch one", "Stop")
    assert small.files_written == ["one"]
    assert small.file_state(".env").text is None
    for number in range(250):
        (here / str(number)).touch()
    with pytest.raises(MissingEvidence, match="watch_files=True"):
        run_hook("touch two", "Stop").file("two")
    assert run_hook("touch three", "Stop", watch_files=True).files_written == ["three"]


def test_a_plugins_hooks_get_its_root_and_are_combined(tmp_path):
    allow = json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}})
    guard = command("${CLAUDE_PLUGIN_ROOT}/guard.sh", args=[])
    keeps_data = command(f"""test -d "$CLAUDE_PLUGIN_DATA" && touch "$CLAUDE_PLUGIN_ROOT/x" && echo '{allow}'""")
    plugin = plugin_with(tmp_path / "my plugin", "PreToolUse", keeps_data, guard, guard, matcher="Bash")
    trace = run_hook(plugin, FORCE_PUSH, trusted=True)
    assert (len(trace.hooks), trace.blocked, trace.model_text, trace.effect.approved) == (2, True, "no force", False)
    assert run_hook(plugin, "PreToolUse", trusted=True).effect.approved
    assert run_hook(plugin, "Stop", trusted=True).lost == ["demo has no Stop hook; it has hooks for PreToolUse"]
    assert not (plugin.root / "x").exists()


@pytest.mark.parametrize(
    ("event", "first", "second", "blocked", "model_text"),
    [
        ("UserPromptSubmit", "echo context", "exit 2", True, ""),
        ("UserPromptSubmit", "echo one", "echo two", False, "one\ntwo"),
        ("PreToolUse", "sleep 0.6; echo slow >&2; exit 2", "echo quick >&2; exit 2", True, "slow"),
        ("Stop", "echo more >&2; exit 2", """echo '{"continue": false}'""", False, ""),
    ],
)
def test_one_hooks_answer_bears_on_anothers(tmp_path, event, first, second, blocked, model_text):
    trace = run_hook(plugin_with(tmp_path / "p", event, command(first), command(second)), event, trusted=True)
    assert (trace.blocked, trace.model_text) == (blocked, model_text)


def test_a_projects_hook_finds_the_projects_files_and_leaves_them_alone(tmp_path):
    hooks = {"PreToolUse": [{"hooks": [command('touch ran; "$CLAUDE_PROJECT_DIR/.claude/guard.sh"')]}]}
    write(tmp_path / "project/.claude/settings.json", {"hooks": hooks})
    write(tmp_path / "project/.claude/guard.sh", GUARD)
    trace = run_hook(load_plugin(tmp_path / "project"), FORCE_PUSH, trusted=True)
    assert (trace.model_text, trace.files_written) == ("no force", ["ran"])
    assert not (tmp_path / "project/ran").exists()


def test_a_hook_that_needs_the_cli_is_rejected(tmp_path):
    plugin = plugin_with(tmp_path / "p", "Stop", {"type": "prompt", "prompt": "Is it done?"})
    with pytest.raises(InvalidInput, match=r"type prompt.*use run_agent"):
        run_hook(plugin, "Stop", trusted=True)


@pytest.mark.parametrize(
    ("status", "body", "blocked", "crashed"),
    [
        (200, '{"decision": "block"}', True, False),
        (200, "block", False, False),
        (500, '{"decision": "block"}', False, True),
    ],
)
def test_an_http_hook_is_posted_the_event(status, body, blocked, crashed):
    received = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.headers["X-Key"], json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        entry = {"headers": {"X-Key": "$A-${B}"}, "allowedEnvVars": ["A"]}
        hook = Hook(event="PreToolUse", kind="http", command=f"http://127.0.0.1:{server.server_port}/", entry=entry)
        trace = run_hook(hook, FORCE_PUSH, env={"A": "a", "B": "b"})
    [(key, payload)] = received
    assert (key, payload["tool_input"]) == ("a-", FORCE_PUSH["tool_input"])
    assert (trace.blocked, bool(trace.effect.crash)) == (blocked, crashed)


@pytest.mark.sandbox
def test_a_loaded_plugin_is_sandboxed_unless_the_project_trusts_it(here):
    plugin = plugin_with(here / "plugin", "PreToolUse", command('"${CLAUDE_PLUGIN_ROOT}/guard.sh"'))
    for given in (plugin, plugin.hooks[0]):
        trace = run_hook(given, FORCE_PUSH)
        assert (trace.confined, trace.model_text) == (True, "no force")
    write(here / "dryrig.toml", '[sandbox]\ntrusted = ["plugin"]\n')
    assert not run_hook(plugin, FORCE_PUSH).confined
    assert run_hook(plugin, FORCE_PUSH, sandbox="strict").confined


@pytest.mark.sandbox
@pytest.mark.parametrize("form", ["{script} {secret}", "sh -e {script} {secret}", "A=1 /bin/sh {script} {secret}"])
def test_an_untrusted_script_can_be_read_but_nothing_beside_it(tmp_path, form):
    secret = write(tmp_path / "secret.txt", "hidden")
    script = write(tmp_path / "hook.sh", '#!/bin/sh\necho started; cat "$1"\n')
    assert run_hook(form.format(script=script, secret=secret), "Stop", trusted=False).stdout == "started\n"
    for reader in (f"cat {secret}", f"sh -c 'cat {secret}'", f"sh < {secret}"):
        assert "hidden" not in run_hook(reader, "Stop", trusted=False).stdout


@pytest.mark.sandbox
def test_a_sandboxed_hook_works_on_a_copy(here):
    write(here / "guard.sh", GUARD)
    trace = run_hook("touch {cwd}/ran; ./guard.sh", FORCE_PUSH, trusted=False, cwd=".")
    assert (trace.model_text, trace.files_written, os.listdir(here)) == ("no force", ["ran"], ["guard.sh"])
    empty = run_hook("./guard.sh", FORCE_PUSH, trusted=False)
    assert empty.effect.crash
    assert 'pass cwd="."' in empty.notes[0]


def test_run_folders_are_not_taken_for_a_hooks_writes(tmp_path):
    run = run_hook("mkdir .dryrig; touch .dryrig/trials made", "Stop", cwd=tmp_path, trusted=True, watch_files=True)
    assert run.files_written == ["made"]
