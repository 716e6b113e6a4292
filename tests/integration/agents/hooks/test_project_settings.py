"""What a hook gets of its project's settings: their `env`, and nothing that is personal."""

import json
import subprocess
from pathlib import Path

import pytest

from dryrig import load_plugin, run_agent, run_hook
from support import hooks, serving, write

SETTINGS, LOCAL = ".claude/settings.json", ".claude/settings.local.json"
PRINTS_ENV = hooks(UserPromptSubmit={"type": "command", "command": "env", "args": ["-0"]})
ENV = {"RULE": "it's $HOME, `x` and {cwd}\r\n", "COUNT": 5, "WHOLE": 2.0, "ON": True, "NOTHING": None, "EMPTY": ""}
ENV |= {"LIST": ["a", None, 1], "TABLE": {}, "A=B": "c", "NUL": "a\0b", "LANG": "C", "PATH": "/usr/bin:/bin:/mine"}
ENV |= dict.fromkeys(("HOME", "tmpdir", "XDG_CONFIG_HOME", "OTEL_X", "CLAUDE_CONFIG_DIR", "CLAUDECODE"), "/mine")
ENV |= dict.fromkeys(("CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT", "XDG_DATA_DIRS"), "/mine")


def variables(trace):
    return dict(pair.split("=", 1) for pair in trace.hooks[0].stdout.split("\0") if pair)


@pytest.mark.sandbox
def test_a_hook_gets_the_variables_that_the_cli_gives_it(tmp_path):
    write(tmp_path, {SETTINGS: {"env": ENV | {"LATER": "no"}, **PRINTS_ENV}, LOCAL: {"env": {"LATER": "yes"}}})
    project, names = load_plugin(tmp_path), [*ENV, "A", "LATER"]
    real = variables(run_agent("hello", plugin=tmp_path))
    assert (real["RULE"], real["LATER"]) == (ENV["RULE"], "yes")
    for target in (project, project.hooks[0]):
        ours = variables(run_hook(target, "UserPromptSubmit"))
        assert {name: ours.get(name) for name in names} == {name: real.get(name) for name in names}
    unsandboxed = variables(run_hook(project, "UserPromptSubmit", sandbox=False, env={"COUNT": "6"}))
    assert (unsandboxed["RULE"], unsandboxed["COUNT"]) == (ENV["RULE"], "6")
    assert unsandboxed["HOME"] != "/mine"


@pytest.mark.sandbox
def test_a_plugins_own_settings_apply_only_where_it_is_the_project(tmp_path):
    write(tmp_path, {SETTINGS: {"env": {"RULE": "tabs"}}, "hooks/hooks.json": PRINTS_ENV})
    plugin = load_plugin(tmp_path)
    for trace in (run_agent("hello", plugin_dir=tmp_path), run_hook(plugin, "UserPromptSubmit")):
        assert "RULE" not in variables(trace)
    for trace in (run_agent("hello", plugin=tmp_path), run_hook(plugin, "UserPromptSubmit", cwd=tmp_path)):
        assert variables(trace)["RULE"] == "tabs"


def test_codex_gives_a_hook_nothing_of_its_shell_policy(tmp_path):
    policy = '[shell_environment_policy]\nset = {RULE = "tabs"}\n'
    write(tmp_path, {".codex/config.toml": policy, ".codex/hooks.json": hooks(SessionStart='echo "rule=$RULE."')})
    real = run_agent("hello", cli="codex", plugin=tmp_path, sandbox=False)
    ours = run_hook(load_plugin(tmp_path, cli="codex"), "SessionStart", sandbox=False)
    assert ours.model_text == "rule=."
    assert "rule=." in real.model_requests[0].text


def test_a_header_is_filled_in_from_the_projects_variables(tmp_path):
    received = []
    with serving(lambda request, _: received.append(request.headers["x-team"]) or (200, {}, b"")) as server:
        entry = {"type": "http", "url": server.url, "headers": {"x-team": "$TEAM"}, "allowedEnvVars": ["TEAM"]}
        write(tmp_path, {SETTINGS: {"env": {"TEAM": "blue"}, **hooks(UserPromptSubmit=entry)}})
        run_hook(load_plugin(tmp_path), "UserPromptSubmit", sandbox=False)
        run_agent("hello", plugin=tmp_path, sandbox=False)
    assert received == ["blue", "blue"]


@pytest.mark.sandbox
def test_no_process_of_the_host_gets_the_projects_variables(tmp_path):
    # With these, each program that the dynamic linker starts writes a file. Only one on the host can write it there.
    (host_only := tmp_path / "host").mkdir()
    env = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": f"{host_only}/started"}
    command = 'test -n "$LD_DEBUG" && ! grep -qs LD_DEBUG_OUTPU[T] /proc/1/cmdline && echo inside >&2'
    project = write(tmp_path / "project", {SETTINGS: {"env": env, **hooks(SessionStart=command)}})
    assert run_hook(load_plugin(project), "SessionStart").stderr.endswith("inside\n")
    assert list(host_only.iterdir()) == []


@pytest.fixture
def with_personal_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        SETTINGS: hooks(SessionStart=f'echo "shared$MINE"; cat {LOCAL} 2>/dev/null || true'),
        LOCAL: {"env": {"MINE": "-mine"}, **hooks(PreToolUse="exit 2")},
        "CLAUDE.md": "Shared. @CLAUDE.local.md",
        "CLAUDE.local.md": "Mine.",
        "AGENTS.md": "Shared.",
        "AGENTS.override.md": "Mine.",
        ".codex/hooks.json": hooks(PreToolUse="exit 2"),
        ".gitignore": "*.local.*\n*.override.md\n.codex/\n",
    }
    subprocess.run(["git", "init", "-q", write(tmp_path / "project", files)], check=True)
    return tmp_path / "project"


@pytest.mark.parametrize(("cli", "shared"), [("claude", "CLAUDE.md"), ("codex", "AGENTS.md")])
def test_personal_settings_are_not_loaded(cli, shared, with_personal_files):
    project = load_plugin(with_personal_files, cli=cli)
    assert [file.path.name for file in project.instructions] == [shared]
    assert "PreToolUse" not in [hook.event for hook in project.hooks]
    trace = run_hook(project, "PreToolUse", sandbox=False)
    assert not trace.blocked
    assert sum(f"{LOCAL} is left out" in note for note in trace.notes) == 1


def test_personal_settings_reach_a_hook_only_when_asked_for(with_personal_files):
    assert run_hook(load_plugin(with_personal_files), "SessionStart", sandbox=False).model_text == "shared"
    Path("dryrig.toml").write_text("[sandbox]\npersonal_settings = true\n")
    project = load_plugin(with_personal_files)
    first_line, _, file = run_hook(project, "SessionStart", sandbox=False).model_text.partition("\n")
    assert (first_line, json.loads(file)["env"]) == ("shared-mine", {"MINE": "-mine"})
    assert run_hook(project, "PreToolUse", sandbox=False).blocked
