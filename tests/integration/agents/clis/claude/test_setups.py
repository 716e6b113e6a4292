"""Plugins, projects, settings and files, and set-ups that must not pass."""

import os
import select
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from dryrig import RunError, SetupError, checks, load_plugin, run_agent
from support import DATA, bash, hooks, is_running, start_agent, write

pytestmark = pytest.mark.sandbox

PLUGIN = {
    ".claude-plugin/plugin.json": {"name": "demo"},
    "hooks/hooks.json": hooks(SessionStart='"${CLAUDE_PLUGIN_ROOT}/say.sh"'),
    "say.sh": '#!/bin/sh\necho from-plugin\necho log > "$CLAUDE_PLUGIN_ROOT/log"\n',
    "skills/notes/SKILL.md": "---\ndescription: Use for release notes.\n---\nNotes about $ARGUMENTS.",
    "skills/forked/SKILL.md": "---\ndescription: Forks.\ncontext: fork\nagent: demo:checker\n---\nForked body.",
    "commands/greet.md": "Greet $ARGUMENTS warmly.",
    "agents/checker.md": "---\nname: checker\ndescription: Checks.\n---\nYou check things.",
    "server.py": (DATA / "faults/mcp-relative-path/fixed/server.py").read_text(),
    ".mcp.json": {"mcpServers": {"files": {"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/server.py"]}}},
}
MARK = "mcp__plugin_demo_files__mark"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("sandbox", [False, pytest.param("auto", marks=pytest.mark.sandbox)])
@pytest.mark.parametrize("way", ["plugin", "plugin_dir"])
def test_every_part_of_a_plugin_works_and_its_folder_is_not_written(tmp_path, way, sandbox):
    before = contents(write(tmp_path, PLUGIN))
    run = run_agent(
        ["go", "/demo:greet Bob", "/demo:forked"],
        sandbox=sandbox,
        allowed_tools=["Write", MARK],
        script=[
            {"tool": "Skill", "input": {"skill": "demo:notes", "args": "v2"}},
            start_agent("demo:checker"),
            {"tool": MARK, "input": {"name": "marked"}},
            {"tool": "Write", "input": {"file_path": "{cwd}/new.txt", "content": "new"}},
            "one",
            "two",
        ],
        subagents={"demo:checker": ["checked"]},
        **{way: tmp_path},
    )
    run.expect(
        checks.request_contains("from-plugin", first=True),
        checks.skill_offered("demo:notes", description="release notes"),
        checks.skill_resolved("demo:notes"),
        checks.request_contains("Notes about v2."),
        checks.skill_resolved("demo:greet"),
        checks.request_contains("Greet Bob warmly."),
        checks.skill_resolved("demo:forked"),
        checks.subagent("demo:checker", [checks.request_contains("You check things.")]),
        checks.mcp_connected("files"),
        checks.tool_used(MARK, result="marked"),
        checks.output_equals("checked"),
    )
    assert run.files_written == ["marked", "new.txt"]
    assert run.confined == bool(sandbox)
    assert run.notes == ()
    assert contents(tmp_path) == before


def test_a_project_is_copied_and_inline_settings_and_files_override_it(tmp_path):
    settings = {**hooks(UserPromptSubmit="echo project-$WHO"), "env": {"WHO": "a"}, "permissions": {"allow": ["Bash"]}}
    write(tmp_path, {".claude/settings.json": settings, "CLAUDE.md": "old rule", "keep.txt": "kept"})
    run = run_agent(
        "go",
        plugin=load_plugin(tmp_path),
        sandbox=False,
        settings={**hooks(UserPromptSubmit="{cwd}/mine.sh"), "env": {"WHO": "b"}},
        files={"CLAUDE.md": "new rule", "mine.sh": "#!/bin/sh\necho inline-hook"},
        script=[bash("rm keep.txt")],
    )
    run.expect(
        *map(checks.request_contains, ["project-b", "inline-hook", "new rule"]), checks.request_lacks("old rule")
    )
    assert run.file("keep.txt") is None
    assert (tmp_path / "keep.txt").read_text() == "kept"


def test_a_link_back_into_the_project_does_not_lead_to_the_users_folder(tmp_path):
    write(tmp_path, {"CLAUDE.md": "x", "data/file": "mine"})
    (tmp_path / "link").symlink_to(tmp_path / "data")
    run = run_agent("go", plugin=tmp_path, sandbox=False, settings=hooks(SessionStart="echo changed > link/file"))
    assert run.files_written == ["data/file"]
    assert (tmp_path / "data/file").read_text() == "mine"


def test_a_skill_that_resolves_need_not_be_offered():
    script = [{"tool": "Skill", "input": {"skill": "demo:notes"}}]
    run = run_agent("go", plugin_dir=DATA / "faults/skill-invalid-yaml/broken", sandbox=False, script=script)
    assert checks.skill_resolved("demo:notes")(run)
    assert not checks.skill_offered("demo:notes")(run)


def test_an_unknown_slash_command_resolves_nothing():
    assert not checks.skill_resolved("nope")(run_agent("/nope"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({".claude-plugin/plugin.json": '{"name": "demo",\n}'}, r"(?s)did not load the plugin.*plugin.json:2"),
        ({".claude-plugin/plugin.json": {"name": "demo"}, "hooks/hooks.json": "{"}, "did not load the hooks of"),
    ],
)
def test_a_plugin_that_does_not_load_is_an_error(tmp_path, files, message):
    with pytest.raises(RunError, match=message):
        run_agent("go", plugin_dir=write(tmp_path, files), sandbox=False)


BAD_GUARD = hooks(PreToolUse={"type": "command", "command": "true", "timeout": "5"})


@pytest.mark.parametrize(
    ("arguments", "file"),
    [
        ({"settings": BAD_GUARD}, "the inline settings"),
        ({"files": {".claude/settings.json": BAD_GUARD}}, ".claude/settings.json"),
        ({"files": {".claude/settings.local.json": "{,"}}, ".claude/settings.local.json"),
    ],
)
def test_a_dropped_settings_file_is_an_error_and_gets_no_prompt(arguments, file):
    with pytest.raises(RunError, match=f"silently drops all of {file}") as raised:
        run_agent("go", **arguments)
    assert raised.value.trace.model_requests == []


def test_a_single_dropped_entry_is_named_when_a_check_fails():
    with pytest.raises(AssertionError, match=r"skipped a setting: the inline settings.*Stopp"):
        run_agent("go", settings=hooks(Stopp="true")).expect(checks.hook_fired())


@pytest.mark.parametrize("source", ["project", "local", "inline", "env"])
def test_no_setting_sends_the_run_elsewhere(source):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        url = f"http://127.0.0.1:{decoy.getsockname()[1]}"
        env = dict.fromkeys(
            [
                "ANTHROPIC_BASE_URL",
                "ANTHROPIC_BEDROCK_BASE_URL",
                "HTTP_PROXY",
                "http_proxy",
                "HTTPS_PROXY",
                "ALL_PROXY",
            ],
            url,
        )
        env |= {"CLAUDE_CODE_USE_BEDROCK": "1", "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1", "NO_PROXY": "", "no_proxy": ""}
        env["CLAUDE_CODE_GATEWAY_HINT_HEADERS"] = "0"
        arguments = {
            "project": {"files": {".claude/settings.json": {"env": env}}},
            "local": {"files": {".claude/settings.local.json": {"env": env}}},
            "inline": {"settings": {"env": env}},
            "env": {"env": env},
        }[source]
        run = run_agent(["a", "/compact", "b"], script=["one", "scripted"], timeout=30, **arguments)
        run.expect(checks.output_equals("scripted"))
        assert select.select([decoy], [], [], 0)[0] == []


def test_nothing_of_the_callers_reaches_a_run(tmp_path, monkeypatch):
    home = write(tmp_path / "home", {".claude/CLAUDE.md": "home-rule", ".claude/settings.json": hooks(Stop="true")})
    above = {"CLAUDE.md": "parent-rule", ".claude/skills/stray/SKILL.md": "---\ndescription: parent-skill\n---\nx"}
    monkeypatch.setattr(tempfile, "tempdir", str(write(tmp_path / "temp", above)))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "callers-own-key")
    monkeypatch.setenv("CANARY", "callers-own-variable")
    run = run_agent("go", settings=hooks(SessionStart="env; ls -A $HOME"))
    run.expect(checks.request_contains("CLAUDECODE=1"), checks.hook_not_fired("Stop"))
    run.expect(*map(checks.request_lacks, ["callers-own", "home-rule", "parent-rule", "parent-skill"]))


def test_the_workspace_is_removed_unless_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    run_agent("go")
    with pytest.raises(RunError):
        run_agent("go", settings=BAD_GUARD)
    assert os.listdir(tmp_path) == []
    run = run_agent("go", keep=True, settings=hooks(Stop="echo x > left"))
    assert Path(run.workspace, "left").read_text() == "x\n"


def test_a_hung_hook_is_named_and_leaves_no_process(tmp_path):
    settings = hooks(UserPromptSubmit=f"sleep 600 & echo $! > {tmp_path}/pid; wait")
    with pytest.raises(RunError, match="limit of 5 s; it was waiting for a UserPromptSubmit hook"):
        run_agent("go", timeout=5, settings=settings, sandbox=False)
    assert not is_running(int((tmp_path / "pid").read_text()))


def test_a_hook_with_endless_output_ends_within_the_limit():
    with pytest.raises(RunError, match=r"limit of 4 s|printed more than"):
        run_agent("go", timeout=4, settings=hooks(UserPromptSubmit="yes"))


def test_a_missing_cli_says_how_to_get_one(monkeypatch, tmp_path):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match="`claude` extra"):
        run_agent("go")


def test_a_named_cli_comes_first_and_its_failure_is_shown(monkeypatch, tmp_path):
    write(
        tmp_path,
        {"fake": "#!/bin/sh\necho cannot start today >&2; exit 7", "dryrig.toml": '[cli.claude]\npath = "fake"'},
    )
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RunError, match=r"status 7 .*cannot start today"):
        run_agent("go")
    monkeypatch.setenv("DRYRIG_CLAUDE", str(tmp_path / "gone"))
    with pytest.raises(SetupError, match="DRYRIG_CLAUDE names"):
        run_agent("go")


def test_without_bubblewrap_only_trusted_plugins_run(monkeypatch, tmp_path):
    real_which = shutil.which
    monkeypatch.setattr(
        shutil, "which", lambda name, **options: None if name == "bwrap" else real_which(name, **options)
    )
    monkeypatch.chdir(write(tmp_path, PLUGIN))
    with pytest.raises(SetupError, match="sandbox=False"):
        run_agent("go", plugin_dir=".")
    write(tmp_path, {"dryrig.toml": '[sandbox]\ntrusted = ["."]'})
    run_agent("go", plugin_dir=".").expect(checks.request_contains("from-plugin"))
    with pytest.raises(SetupError, match="must be sandboxed"):
        run_agent("go", plugin_dir=".", sandbox="strict")


def test_a_fault_in_a_replaced_file_is_not_reported(tmp_path):
    write(tmp_path, {".claude-plugin/plugin.json": {"name": "demo"}, "hooks/hooks.json": hooks(Stopp="true")})
    run = run_agent("go", plugin=tmp_path, sandbox=False, files={"hooks/hooks.json": hooks(Stop="true")})
    assert (len(run.hooks), run.not_loaded, run.notes) == (1, (), ())
