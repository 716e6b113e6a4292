"""Status lines against the real Claude Code, which draws them only in a terminal."""

import json

import pytest

from dryrig import run_agent, run_hook
from dryrig.agents.clis.claude.driver.driver import ClaudeDriver
from dryrig.agents.driver import Driver, Launch, Observations
from dryrig.core.text import without_escapes
from support import bash, write

pytestmark = pytest.mark.sandbox

# Runs the CLI in a terminal, sends one prompt, and then has the status line fail once before it prints its last text.
# The CLI redraws only the characters that change, so no two texts share a letter.
TERMINAL = """
import fcntl, os, pty, select, struct, sys, termios
pid, terminal = pty.fork()
if not pid:
    os.execv(sys.argv[1], sys.argv[1:])
fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 120, 0, 0))
screen = b""
def wait_for(condition):
    global screen
    while not condition():
        if select.select([terminal], [], [], 0.05)[0]:
            screen += os.read(terminal, 65536)
            open("screen", "wb").write(screen)
wait_for(lambda: b"QQQQ" in screen)
os.write(terminal, b"JJJJ")
wait_for(lambda: b"JJJJ" in screen)
os.write(terminal, b"\\r")
wait_for(lambda: b"ZZZZ" in screen and b"XXXX" in screen)
os.mkdir("fail")
wait_for(lambda: b"YYYY" in screen)
os.kill(pid, 9)
"""
MAIN = r"""
input=$(cat)
if [ -e failed ]; then printf '\n  \033[31mVVVV\033[0m  \n\n  YYYY\n'; exit; fi
if [ -e fail ]; then touch failed; echo KKKK; exit 1; fi
printf %s "$input" > main.json; env > main.env; echo WWWW >&2
case $input in *'"current_usage":null'*) echo QQQQ;; *) echo XXXX;; esac
"""
ROWS = r"""
[ -e rows.json ] || cat > rows.json
sed 's/.*"tasks":\[{\("id":"[^"]*"\).*/{\1,"content":"ZZZZ"}/' rows.json
"""
ONLY_FOR_PRINTING = ("-p", "--verbose", "--include-hook-events", "--forward-subagent-text")


def setting(command):
    return {"type": "command", "command": command, "refreshInterval": 1}


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    prepare = ClaudeDriver.prepare

    def in_terminal(driver, model_url):
        launch = prepare(driver, model_url)
        argv = [word for word in launch.argv if word not in ONLY_FOR_PRINTING and "stream-json" not in word]
        return Launch(["python3", "-c", TERMINAL, *argv], launch.env)

    plugin = write(
        tmp_path_factory.mktemp("plugin"),
        {
            ".claude-plugin/plugin.json": {"name": "demo"},
            "settings.json": {"subagentStatusLine": setting('sh "$CLAUDE_PLUGIN_ROOT/rows.sh"')},
            "rows.sh": ROWS,
        },
    )
    task = {"subagent_type": "general-purpose", "description": "task", "prompt": "do it", "run_in_background": True}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ClaudeDriver, "prepare", in_terminal)
        patch.setattr(ClaudeDriver, "converse", Driver.converse)
        patch.setattr(ClaudeDriver, "observe", lambda *_: Observations(answered=True))
        return run_agent(
            "go",
            plugin_dir=plugin,
            sandbox="strict",
            strict=False,
            timeout=25,
            allowed_tools=["Bash", "Agent"],
            files={"main.sh": MAIN, ".claude/settings.json": {"statusLine": setting("sh main.sh")}},
            home={
                ".claude.json": {
                    "hasCompletedOnboarding": True,
                    "customApiKeyResponses": {"approved": ["dryrig-dummy-key"]},
                }
            },
            env={"TERM": "xterm-256color", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1"},
            script=[{"tool": "Agent", "input": task}, "done", "done"],
            subagents={"general-purpose": [bash("until [ -e fail ]; do sleep 0.1; done"), "ok"]},
        )


def shape(value):
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [shape(item) for item in value]
    return float if type(value) is int else type(value)


def test_the_session_tried_no_other_host(session):
    assert session.egress == []


@pytest.mark.parametrize(("event", "file"), [("StatusLine", "main.json"), ("SubagentStatusLine", "rows.json")])
def test_the_input_has_the_same_fields(session, event, file):
    assert shape(json.loads(run_hook("cat", event).stdout)) == shape(json.loads(session.file(file)))


def test_the_variables_are_the_same(session):
    ours, real = run_hook("env", "StatusLine", sandbox="strict").stdout, session.file("main.env")
    wanted = (
        "CLAUDECODE=",
        "CLAUDE_CODE_ENTRYPOINT=",
        "CLAUDE_PROJECT_DIR=",
        "CLAUDE_CONFIG_DIR=",
        "COLUMNS=",
        "LINES=",
    )
    variables = {line for line in ours.splitlines() if line.startswith(wanted)}
    assert len(variables) == len(wanted)
    assert variables <= set(real.splitlines())


def test_the_same_text_is_shown(session):
    screen = without_escapes(session.file("screen"))
    assert [word for word in ("VVVV", "KKKK", "WWWW") if word in screen] == ["VVVV"]
    failing, working = ({"main.sh": MAIN, name: ""} for name in ("fail", "failed"))
    assert run_hook("sh main.sh", "StatusLine", files=failing).effect.user_text == ""
    assert run_hook("sh main.sh", "StatusLine", files=working).output == "VVVV\nYYYY"
