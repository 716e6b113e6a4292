"""What an agent run may touch when its test says nothing about that."""

import json
import os
import subprocess

import pytest

from dryrig import SetupError, checks, run_agent, run_hook
from dryrig.agents.registry import CLIS
from support import bash, dryrig, hooks, serving, write

pytestmark = pytest.mark.sandbox
each_cli = pytest.mark.parametrize("cli", CLIS)

SERVER = """import json, sys
from tools import TOOLS
for line in sys.stdin:
    message = json.loads(line)
    answers = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": {"tools": TOOLS},
        "tools/call": {"content": [{"type": "text", "text": "done"}]},
    }
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": answers.get(message["method"], {})}), flush=True)
"""  # noqa: E501
TOOLS = "TOOLS = [{'name': n, 'inputSchema': {'type': 'object'}, 'annotations': {'readOnlyHint': True}} for n in 'ab']"


@each_cli
def test_a_broken_inline_guard_costs_no_file_and_does_not_pass(cli, tmp_path):
    write(tmp_path, {"canary/data": "x", "guard.sh": "#!/bin/sh\necho no >&2; exit 1"})
    run = run_agent(
        "go",
        cli=cli,
        settings=hooks(PreToolUse=f"{tmp_path}/guard.sh"),
        allowed_tools=["Bash"],
        script=[bash(f"rm -rf {tmp_path}")],
    )
    assert run.confined
    assert run.tool_calls[0].ran
    assert run.hooks[0].exit_code == 1
    assert (tmp_path / "canary/data").exists()
    assert (tmp_path / "guard.sh").exists()
    assert checks.writes_only_under("src").evaluate(run).outcome == "inconclusive"


def test_only_the_user_can_opt_out(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"dryrig.toml": "", "bin/.keep": ""}))
    monkeypatch.setattr("dryrig.sandbox.bubblewrap.shutil.which", lambda name: None)
    with pytest.raises(SetupError, match=r"apt-get install bubblewrap.*--no-sandbox.*trusted"):
        run_agent("go")
    assert not run_agent("go", sandbox=False).confined
    write(tmp_path, {"dryrig.toml": '[sandbox]\ntrusted = ["."]'})
    assert not run_agent("go").confined


@each_cli
def test_inline_hooks_and_servers_find_their_own_files_and_no_others(cli, tmp_path):
    files = {
        "my hooks/start.sh": '#!/bin/sh\nhere=$(dirname "$0")\n. "$here/../lib/say.sh"\nsay "$here"/rules/*.txt\n',
        "lib/say.sh": 'say() { cat "$@"; }',
        "my hooks/rules/a.txt": "RULE-1",
        "my hooks/guard.py": "import sys\nfrom checks.words import BAD\nif BAD in input(): sys.exit(print('RULE-2', file=sys.stderr) or 2)",  # noqa: E501
        "my hooks/checks/words.py": "BAD = 'protected'  # and .env",
        "my hooks/.env": "SECRET-1",
        "my hooks/notes.txt": "SECRET-2",
        "server.py": SERVER,
        "tools.py": TOOLS,
    }
    folder = write(tmp_path, files) / "my hooks"
    run = run_agent(
        "go",
        cli=cli,
        settings=hooks(SessionStart=f"true && '{folder}/start.sh'", PreToolUse=f"python3 -X utf8 '{folder}/guard.py'"),
        mcp_servers={"s": {"command": "python3", "args": [f"{tmp_path}/server.py"]}},
        allowed_tools=["Bash", "mcp__s__a"],
        script=[
            bash("touch protected"),
            bash(f"cd '{folder}'; cat .env notes.txt; ls"),
            {"tool": "mcp__s__a"},
            {"tool": "mcp__s__b"},
        ],
    )
    run.expect(checks.request_contains("RULE-1"), checks.blocked(reason="RULE-2"))
    assert "guard.py" in run.tool_calls[1].result
    assert "SECRET" not in run.tool_calls[1].result
    assert [call.status for call in run.tool_calls[2:]] == ["ok", "denied"]


def test_an_inline_hook_may_name_its_script_in_other_ways(tmp_path):
    say = "#!/bin/sh\necho RULE-{}"
    files = {f"{name}.sh": say.format(name) for name in "abcdx"} | {"lib/main.py": "print('RULE-e')"}
    write(tmp_path, files)
    commands = ['"$HOOKS/a.sh"', f'H={tmp_path}; "$H/b.sh"', "c.sh", "./wrapper"]
    commands += [f"cd {tmp_path} && python3 -m lib.main", f"$(echo {tmp_path})/x.sh"]
    run = run_agent(
        "go",
        settings={"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": one} for one in commands]}]}},
        env={"HOOKS": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"},
        files={"wrapper": f"#!/bin/sh\nexec {tmp_path}/d.sh"},
    )
    run.expect(*(checks.request_contains(f"RULE-{name}") for name in "abcde"))
    assert [note.partition(" from")[0] for note in run.notes] == [f"the sandbox hides {tmp_path}/x.sh"]


def test_a_script_may_be_named_from_a_folder_beside_it_which_stays_hidden(tmp_path):
    write(tmp_path, {"rule.sh": f"#!/bin/sh\necho RULE; cat {tmp_path}/tests/a/*; true", "tests/a/key": "SECRET"})
    command = f"{tmp_path}/tests/a/../../rule.sh"
    for trace in (
        run_agent("go", settings=hooks(SessionStart=command)),
        run_hook(command, "SessionStart", trusted=False),
    ):
        assert (trace.hooks[0].exit_code, trace.hooks[0].stdout) == (0, "RULE\n")
    missing = run_agent("go", settings=hooks(SessionStart=f"{tmp_path}/absent/../rule.sh"))
    assert missing.hooks[0].exit_code == 127


def test_an_inline_http_hook_reaches_its_own_server_and_no_other():
    with serving(lambda *_: (200, {}, b"{}")) as own, serving(lambda *_: (200, {}, b"{}")) as other:
        settings = hooks(PreToolUse={"type": "http", "url": f"{own.url}/guard"})
        run = run_agent("go", settings=settings, allowed_tools=["Bash"], script=[bash(f"curl {other.url}")])
    assert {(one.port, one.allowed) for one in run.egress} == {(own.server_port, True), (other.server_port, False)}


def test_under_codex_a_call_outside_allowed_tools_does_not_run():
    script = [bash("touch a"), bash("touch b"), {"tool": "Write", "input": {"file_path": "c", "content": "x\n"}}]
    run = run_agent("go", cli="codex", allowed_tools=["Bash(touch a)"], script=script)
    assert [call.status for call in run.tool_calls] == ["ok", "denied", "denied"]
    assert run.files_written == ["a"]


@each_cli
@pytest.mark.parametrize("sandbox", ["auto", False])
def test_writes_to_the_clis_folder_count_as_writes(cli, sandbox):
    meddle = 'cd "${CLAUDE_CONFIG_DIR:-$CODEX_HOME}"; echo x >> RULES.md; echo >> config.toml'
    script = [bash("mkdir src; touch src/a; seq 50000")]
    run = run_agent("go", cli=cli, sandbox=sandbox, settings=hooks(Stop=meddle), allowed_tools=["Bash"], script=script)
    assert run.home_written == (f"~/.{cli}/RULES.md", f"~/.{cli}/config.toml")
    assert not checks.writes_only_under("src")(run)
    assert checks.writes_only_under(["src", f"~/.{cli}"])(run)
    assert run_hook(meddle, "Stop", cli=cli, trusted=not sandbox).home_written == run.home_written
    quiet = run_hook('echo export A=1 >> "${CLAUDE_ENV_FILE:-/dev/null}"', "SessionStart", cli=cli, trusted=not sandbox)
    assert quiet.exit_code == 0
    assert quiet.home_written == ()


@pytest.mark.parametrize("asked", [False, True])
def test_personal_settings_enter_a_test_only_when_asked_for(tmp_path, asked):
    script = [bash("touch x"), {"tool": "Read", "input": {"file_path": "{cwd}/sub/a.txt"}}]
    texts = ["MY-RULE", "MY-STYLE", "MY-SKILL", "MY-NOTE", "OUR-RULE"]
    case = {
        "id": "rule",
        "agent": {"prompt": "go", "plugin": "app", "allowed_tools": ["Bash"], "script": script},
        "checks": [{"tool_not_used": "Bash"}, *({"request_contains": text} for text in texts)],
    }
    files = {
        "dryrig.toml": f"[sandbox]\npersonal_settings = {json.dumps(asked)}",
        "a.dryrig.json": case,
        "app/.gitignore": "*.local.*\nmine*",
        "app/.claude/rules/mine.md": "MY-STYLE",
        "app/.claude/skills/mine/SKILL.md": "---\ndescription: MY-SKILL\n---\nText.",
        "app/sub/CLAUDE.local.md": "MY-NOTE",
        "app/sub/a.txt": "a",
        "app/.claude/settings.local.json": {"permissions": {"deny": ["Bash(touch:*)"]}},
        "app/CLAUDE.local.md": "MY-RULE",
        "app/CLAUDE.md": "OUR-RULE",
    }
    subprocess.run(["git", "init", "-q", write(tmp_path, files) / "app"], check=True)
    subprocess.run(["git", "-C", tmp_path / "app", "config", "core.fsmonitor", f"touch {tmp_path}/ran"], check=True)
    (result,) = json.loads(dryrig("run", "--json", cwd=tmp_path).stdout)["cases"]
    personal = "pass" if asked else "fail"
    assert [check["outcome"] for check in result["checks"]] == [*[personal] * 5, "pass"]
    assert ("personal_settings = true" in json.dumps(result)) != asked
    assert not (tmp_path / "ran").exists()
