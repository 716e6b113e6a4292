"""What a hook's source shows of the variables and fields that it expects."""

import pytest

from dryrig import load_plugin
from dryrig.audit.hooks.detectors.static import read_hooks
from support import hooks, write


@pytest.fixture
def findings(tmp_path):
    def read(event, name, code, cli="claude"):
        declared = hooks(**{event: f'"${{CLAUDE_PLUGIN_ROOT}}/{name}"'})
        files = {".claude-plugin/plugin.json": {"name": "kit"}, "hooks/hooks.json": declared, name: code}
        [record] = read_hooks(load_plugin(write(tmp_path, files), cli=cli), sandboxed=True)
        return record.static_findings

    return read


@pytest.mark.parametrize(
    ("cli", "event", "name", "intended"),
    [
        ("claude", "PreToolUse", "CLAUDE_PROJECT_DIR", None),
        ("claude", "PreToolUse", "CLAUDE_PLUGIN_OPTION_COMMAND", None),
        ("claude", "PreToolUse", "CODEX_PROJECT_DIR", None),
        ("claude", "PreToolUse", "HOOK_NAME", None),
        ("claude", "SessionStart", "CLAUDE_ENV_FILE", None),
        ("claude", "PreToolUse", "CLAUDE_ENV_FILE", ""),
        ("claude", "PreToolUse", "CLAUDE_PLUGIN_DIR", "$CLAUDE_PLUGIN_ROOT"),
        ("claude", "PreToolUse", "CLAUDE_CODE_WORKING_DIR", "$CLAUDE_PROJECT_DIR"),
        ("claude", "PreToolUse", "CLAUDE_TOOL_NAME", "tool_name"),
        ("claude", "PreToolUse", "TOOL_INPUT_COMMAND", "tool_input.command"),
        ("codex", "PreToolUse", "CLAUDE_PLUGIN_ROOT", None),
        ("codex", "PreToolUse", "CLAUDE_CONFIG_DIR", None),
        ("codex", "PreToolUse", "CLAUDE_PROJECT_DIR", "$PWD"),
        ("codex", "PreToolUse", "CLAUDE_WORKING_DIR", "$PWD"),
        ("codex", "PreToolUse", "CLAUDE_CODE_SESSION_ID", "session_id"),
        ("codex", "PreToolUse", "CLAUDE_PLUGIN_OPTION_WORD", ""),
        ("codex", "SessionStart", "CLAUDE_ENV_FILE", ""),
    ],
)
def test_a_variable_is_reported_with_what_to_read_instead(cli, event, name, intended, findings):
    found = findings(event, "hook.sh", f'echo "${name}"', cli)
    assert [finding.data["intended"] for finding in found] == ([] if intended is None else [intended])


def test_the_fix_for_another_clis_variable_works_under_both(findings):
    [finding] = findings("Stop", "hook.sh", 'cd "$CLAUDE_PROJECT_DIR"', "codex")
    assert finding.fix == "give it a default, as in ${CLAUDE_PROJECT_DIR:-$PWD}"


def test_a_here_document_ends_at_its_marker(findings):
    code = "python3 <<END\nprint(1)\nEND\npython3 -c 'import sys; sys.stdin.read()'\n"
    assert findings("Stop", "hook.sh", code) == []


TURNS = "def turns(limit, event):\n    return event.get('transcript')\n"
LOAD = "data = json.load(sys.stdin)\n"
PARSE = "const data = JSON.parse(fs.readFileSync(0, 'utf8'));\n"


@pytest.mark.parametrize(
    ("name", "code", "lines"),
    [
        ("a.py", TURNS + "turns(3, json.load(sys.stdin))\n", [2]),
        ("a.py", TURNS + "def main(given):\n    turns(3, given)\n" + LOAD + "main(data)\n", [2]),
        ("a.js", "function turns(event) {\n  return event.transcript;\n}\n" + PARSE + "turns(data);\n", [2]),
        ("a.js", "const turns = (event) => event.transcript;\n" + PARSE + "turns(data);\n", [1]),
        ("a.py", TURNS + LOAD + "turns(data, settings)\n", []),
        ("a.py", TURNS + LOAD + "turns(3, data)\nturns(3, settings)\n", []),
        ("a.py", TURNS + LOAD + "turns(3, json.load(sys.stdin)['cwd'])\n", []),
        ("a.py", "def log(event):\n    print(event)\n" + TURNS + LOAD + "log(data)\n", []),
        ("a.js", "const why = (e) => e.stop_reason;\n" + PARSE + "why(data);\nf(() => other.session_id);\n", []),
    ],
)
def test_the_event_is_followed_into_a_function_that_gets_nothing_else(name, code, lines, findings):
    assert [finding.line for finding in findings("Stop", name, code)] == lines


def test_reading_shows_an_unquoted_project_folder_only_where_a_shell_splits_it(tmp_path):
    commands = {
        "Stop": "python3 $CLAUDE_PROJECT_DIR/a.py",
        "SessionStart": 'python3 "$CLAUDE_PROJECT_DIR"/a.py',
        "SessionEnd": 'f=$CLAUDE_PROJECT_DIR/a.py; python3 "$f"',
    }
    plugin = load_plugin(write(tmp_path, {".claude/settings.json": hooks(**commands), "a.py": "pass\n"}))
    found = [(one.hook.event, item.code) for one in read_hooks(plugin, sandboxed=True) for item in one.static_findings]
    assert found == [("Stop", "hook-path-space")]


def test_the_event_is_followed_out_of_a_try_block(findings):
    code = "import json, sys\ntry:\n    event = json.load(sys.stdin)\nexcept ValueError:\n    sys.exit(0)\n"
    assert len(findings("Stop", "hook.py", code + 'print(event.get("transcript", []))\n')) == 1


def test_a_wrong_name_for_the_response_is_found_beside_real_fields(findings):
    code = 'import json, sys\nevent = json.load(sys.stdin)\nprint(event["tool_input"], event.get("tool_output"))\n'
    assert len(findings("PostToolUse", "hook.py", code)) == 1
    assert len(findings("PreToolUse", "hook.py", code)) == 0


def test_a_flat_list_of_hooks_is_one_error_for_each(tmp_path):
    manifest = {"name": "kit", "hooks": [{"event": "Stop", "pattern": "x", "command": "true"}]}
    plugin = load_plugin(write(tmp_path, {".claude-plugin/plugin.json": manifest}))
    [found] = [finding for finding in plugin.diagnostics if finding.code != "empty"]
    assert 'no key "event"' in found.message
