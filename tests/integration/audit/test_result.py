"""The audit exits with 0 only if each guard could do its work, and under --strict only if every part was exercised."""

import json

import pytest

from dryrig.audit.api import audit
from support import dryrig, hooks, write

pytestmark = [pytest.mark.sandbox, pytest.mark.usefixtures("without_battery")]

SKILL = "---\ndescription: Helps.\n---\nFollow these instructions closely.\n"
SCRIPT = '"${CLAUDE_PLUGIN_ROOT}/guard"'
REFUSAL = "if grep -q halt; then echo no >&2; exit 2; fi\n"
HTTP = {"type": "http", "url": "http://127.0.0.1:8000/guard"}


def plugin(guard, script=None, **manifest):
    """Its other hook works, so that something is always exercised."""
    declared = hooks(PreToolUse=guard, SessionStart="echo Indent with tabs.")
    files = {".claude-plugin/plugin.json": {"name": "kit", **manifest}, "hooks/hooks.json": declared}
    return files | ({"guard": script} if script else {})


def command(line, **keys):
    return {"type": "command", "command": line, **keys}


def faults(result):
    return [finding.code for finding in result.findings if finding.severity != "note"]


OPTION = {"userConfig": {"word": {"type": "string", "title": "Word", "description": "What to refuse"}}}
ITS_OWN_FAULT = {
    "a misspelt interpreter": plugin(SCRIPT, "#!/usr/bin/env pyhton3\nraise SystemExit(2)\n"),
    "a misspelt interpreter by its path": plugin(SCRIPT, f"#!/bin/bahs\n{REFUSAL}"),
    "a misspelt interpreter on the command line": plugin(f"bassh {SCRIPT}", REFUSAL),
    "a misspelt interpreter behind a launcher": plugin(SCRIPT, "#!/bin/sh\nexec ndoe -e 'process.exit(2)'\n"),
    "the author's own interpreter": plugin(SCRIPT, "#!/Users/jo/.venv/bin/python\nraise SystemExit(2)\n"),
    "CRLF in the first line": plugin(SCRIPT, f"#!/usr/bin/env bash\r\n{REFUSAL}"),
    "CRLF under a shell": plugin(f"bash {SCRIPT}", "if grep -q halt; then\r\n  exit 2\r\nfi\r\n"),
    "no execute bit": plugin(SCRIPT, REFUSAL),
    "a launcher whose script is gone": plugin(SCRIPT, '#!/bin/sh\nexec "$(dirname "$0")/dist/main.sh"\n'),
    "an option on a shell's command line": plugin(f"sh {SCRIPT} ${{user_config.word}}", REFUSAL, **OPTION),
}
UNDECIDED = {
    "an interpreter that is not installed": plugin(SCRIPT, "#!/usr/bin/env osascript\nexit 2\n"),
    "an unknown interpreter": plugin(SCRIPT, "#!/usr/bin/env zzlang\nexit 2\n"),
    "a missing program": plugin("osascript guard"),
    "a missing module": plugin(SCRIPT, "#!/usr/bin/env python3\nimport zzpolicy\nzzpolicy.main()\n"),
    "a module that it runs": plugin("python3 -m zzpolicy"),
    "a missing program, where failure blocks": plugin(command("osascript guard", onFailure="block")),
    "a missing program that it hides": plugin(SCRIPT, "#!/bin/sh\nif osascript stdin 2>/dev/null; then exit 2; fi\n"),
    "a missing program that it looks for": plugin(
        SCRIPT, f"#!/bin/sh\ncommand -v osascript >/dev/null || exit 0\n{REFUSAL}"
    ),
    "a launcher that gives up": plugin(SCRIPT, "#!/bin/sh\necho 'Welcome! Run /setup first.' >&2\nexit 1\n"),
    "a launcher that refuses everything": plugin(
        SCRIPT,
        "#!/bin/sh\ncommand -v osascript >/dev/null || { echo 'get osascript' >&2; exit 2; }\nosascript -c true\n",
    ),
    "a launcher that gives up, where failure blocks": plugin(command("git guard", onFailure="block")),
    "a script that its wrapper does without": plugin(
        SCRIPT, '#!/bin/sh\npython3 "$(dirname "$0")/gone.py" 2>/dev/null || exit 0\n'
    ),
    "a secret": plugin(SCRIPT, '#!/usr/bin/env python3\nimport os\nos.environ["POLICY_TOKEN"]\n'),
    "an option among its arguments": plugin(command("grep", args=["-v", "${user_config.word}"]), **OPTION),
}
HEALTHY = {
    "a guard": plugin(SCRIPT, f"#!/usr/bin/env -S bash -u\n{REFUSAL}"),
    "a guard that asks": plugin(
        SCRIPT,
        "#!/bin/sh\ngrep -q halt || exit 0\n"
        """echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}}'\n""",
    ),
    "a guard that blocks by failing": plugin(command(REFUSAL.replace("exit 2", "exit 1"), onFailure="block")),
    "a guard with an optional alert": plugin(
        SCRIPT, "#!/bin/sh\nif grep -q halt; then notify-send no 2>/dev/null; echo no >&2; exit 2; fi\n"
    ),
    "a guard that reads its project's settings": {
        ".claude/settings.json": {
            "env": {"CLAUDE_FILE_PATH": "locked.txt"},
            **hooks("Bash", PreToolUse='if grep -qF "$CLAUDE_FILE_PATH"; then echo no >&2; exit 2; fi'),
        }
    },
}


@pytest.mark.parametrize("name", ITS_OWN_FAULT)
def test_a_guard_that_can_start_nowhere_is_one_error(name, tmp_path):
    result = audit(write(tmp_path, ITS_OWN_FAULT[name]))
    assert (result.exit_status(), len(faults(result))) == (1, 1)


@pytest.mark.parametrize("name", UNDECIDED)
def test_a_guard_that_cannot_start_here_is_undecided(name, tmp_path):
    result = audit(write(tmp_path, UNDECIDED[name]))
    assert result.exit_status() == 3
    assert "a guard could not do its work here: hook PreToolUse" in result.why_undecided()


@pytest.mark.parametrize("name", HEALTHY)
def test_a_guard_that_works_passes_even_under_strict(name, tmp_path):
    result = audit(write(tmp_path, HEALTHY[name]))
    assert (result.exit_status(strict=True), faults(result)) == (0, [])
    assert result.components[0].detail.startswith(("it blocks on", "it asks on"))


def test_reading_shows_a_misspelt_interpreter(tmp_path):
    [finding] = audit(write(tmp_path, ITS_OWN_FAULT["a misspelt interpreter"]), static=True).findings
    assert (finding.severity, finding.file, finding.line, finding.fix) == ("error", "guard", 1, "write python3")


@pytest.mark.parametrize(
    "files",
    [
        ITS_OWN_FAULT["an option on a shell's command line"],
        plugin(REFUSAL) | {"hooks/hooks.json": hooks(SessionEnd={"type": "prompt", "prompt": "Is all well?"})},
        plugin(REFUSAL, lspServers={"go": {"command": "gopls", "extensionToLanguage": {".go": "go"}, "colour": 1}}),
        plugin(REFUSAL, experimental={"monitors": [{"name": "log"}]}),
        plugin(REFUSAL, userConfig={"word": OPTION["userConfig"]["word"] | {"options": ["a"], "default": "b"}}),
    ],
    ids=["an option", "a prompt hook on SessionEnd", "an LSP key", "a monitor", "a default outside the options"],
)
def test_reading_shows_what_claude_code_refuses(files, tmp_path):
    assert audit(write(tmp_path, files), static=True).exit_status() == 1


def test_a_hook_that_fails_on_every_event_is_not_working_and_not_taken_for_a_refusal(tmp_path):
    launcher = "[ -e /opt/zig ] || { echo 'Zig not found. Please install it.' >&2; exit 1; }"
    result = audit(write(tmp_path, {"hooks/hooks.json": hooks(SessionStart=launcher, UserPromptSubmit=launcher)}))
    assert set(faults(result)) == {"hook-crashed"}
    assert [component.exercised for component in result.components] == [False, False]


def test_a_variable_in_the_settings_env_is_not_expanded(tmp_path):
    settings = {"env": {"LOGS": "${CLAUDE_PROJECT_DIR}/logs"}, **hooks(Stop='mkdir -p "$LOGS"')}
    assert faults(audit(write(tmp_path, {".claude/settings.json": settings}))) == ["unexpanded-variable"]


NOT_EXERCISED = {
    "an http guard": (plugin(HTTP), "not-exercised:hooks"),
    "a branch that no input reaches": (plugin("if [ -e /opt/frozen ]; then exit 2; fi"), "not-exercised"),
    "an alert that needs a program": (
        plugin(REFUSAL) | {"hooks/hooks.json": hooks(Stop="osascript -e beep", SessionStart="echo Tabs.")},
        "not-exercised",
    ),
    "a remote server": (
        plugin(REFUSAL) | {".mcp.json": {"far": {"type": "http", "url": "https://mcp.example.test"}}},
        "not-exercised:.mcp.json",
    ),
    "a theme": (plugin(REFUSAL) | {"themes/dark.json": {}}, "not-inspected"),
}


@pytest.mark.parametrize("name", NOT_EXERCISED)
def test_strict_is_undecided_until_the_part_is_excused(name, tmp_path):
    files, excuse = NOT_EXERCISED[name]
    result = audit(write(tmp_path, files))
    assert (result.exit_status(), result.exit_status(strict=True)) == (0, 3)
    assert audit(tmp_path, ignore=[excuse]).exit_status(strict=True) == 0
    assert audit(tmp_path, static=True).exit_status(strict=True) == 0


def test_an_ignored_warning_does_not_hide_that_a_guard_was_not_exercised(tmp_path):
    files = plugin(SCRIPT.strip('"'), "#!/bin/sh\nif [ -e /opt/frozen ]; then exit 2; fi\n")
    result = audit(write(tmp_path, files), ignore=["unquoted-root", "not-exercised:skills"])
    assert (faults(result), result.exit_status(strict=True)) == ([], 3)


def test_strict_covers_each_plugin_of_a_marketplace_under_each_cli(tmp_path):
    entries = [{"name": "kit", "source": "./kit"}, {"name": "far", "source": {"source": "github", "repo": "a/b"}}]
    write(tmp_path, {".claude-plugin/marketplace.json": {"name": "shop", "owner": {"name": "x"}, "plugins": entries}})
    write(tmp_path / "kit", plugin("if [ -e /opt/frozen ]; then echo no >&2; exit 2; fi"))
    done = dryrig("audit", "--strict", "--json", "--cli", "claude,codex", "--plugin", "kit", cwd=tmp_path)
    assert done.returncode == 3
    assert "under codex" in json.loads(done.stdout)["summary"]["undecided"]
    assert audit(tmp_path, ignore=["not-exercised"]).exit_status(strict=True) == 3
    assert audit(tmp_path, static=True).exit_status(strict=True) == 3
    assert audit(tmp_path, static=True, ignore=["not-audited"]).exit_status(strict=True) == 0
