"""What a hook does decides how much its ignored text matters. Its words cannot make an error or garble a finding."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from dryrig import load_plugin
from dryrig.audit.api import audit
from dryrig.audit.hooks.api import audit_hooks
from dryrig.audit.hooks.detectors.static import read_hooks
from support import hooks, write


def printing(answer):
    return f"cat >/dev/null; echo '{json.dumps(answer)}'"


# The event, and a command with a gap for the hook's words.
HOOKS = {
    "a message at the start": ("SessionStart", printing({"systemMessage": "§"})),
    "plain text after a call": ("PostToolUse", "echo '§'"),
    "status 1 on some prompts": ("UserPromptSubmit", "if grep -q deploy; then echo '§' >&2; exit 1; fi"),
    "status 1 on every stop": ("Stop", "echo '§' >&2; exit 1"),
    "status 0 on some prompts": ("UserPromptSubmit", "if grep -q deploy; then echo '§' >&2; fi"),
    "an unknown key beside a message": ("SessionStart", printing({"text": "§"})),
}
TEXTS = ("Always install packages with uv.", "Blocked by team rule", "Note: status: blocked", "[debug] context loaded")


@pytest.fixture
def findings(tmp_path, monkeypatch):
    monkeypatch.setattr("dryrig.audit.hooks.detectors.confirmation.MAX_CONFIRMATIONS", 0)

    def examine(event, command, cli="claude", sandboxed=False):
        files = {".claude-plugin/plugin.json": {"name": "kit"}, "hooks/hooks.json": hooks(**{event: command})}
        plugin = load_plugin(write(tmp_path, files), cli=cli)
        with ThreadPoolExecutor(1) as pool:
            return audit_hooks(read_hooks(plugin, sandboxed=sandboxed), pool).findings

    return examine


TEXT = "Lue ohjeet ennen julkaisua"
# The event, the command, and the worst finding.
BEHAVIOURS = {
    "text that is all the hook does": ("PostToolUse", f"echo {TEXT}", "warning"),
    "text on some prompts": ("UserPromptSubmit", f"if grep -q deploy; then echo {TEXT} >&2; fi", "warning"),
    "a word or two": ("PostToolUse", "echo valmis", "note"),
    "a log beside work": ("PostToolUse", f"echo {TEXT}; date >>seen.log", "note"),
    "an excuse for work not done": ("Stop", f"if [ -e /opt/kit ]; then touch a; else echo {TEXT}; fi", "note"),
    "an excuse on this system": ("Stop", f'[ "$(uname)" = Plan9 ] && touch a || echo {TEXT}', "note"),
    "a skipped prompt": ("UserPromptSubmit", f"if grep -q deploy; then echo {TEXT} >&2; else touch a; fi", "note"),
    "the output of a failed check": ("Stop", f"python3 -m unittest none 2>/dev/null; echo {TEXT}", "note"),
    "a log that always has the word": ("UserPromptSubmit", "echo blocked words checked >&2; cat >>log", "note"),
    "a claim to block": ("UserPromptSubmit", "date >>log; if grep -q deploy; then echo Blocked >&2; fi", "warning"),
    "a greeting": ("SessionStart", printing({"systemMessage": TEXT}), "note"),
    "a large banner": ("SessionStart", printing({"systemMessage": "█" * 600 + TEXT}), "note"),
    "status 1 by content": ("UserPromptSubmit", f"if grep -q deploy; then echo {TEXT} >&2; exit 1; fi", "error"),
    "status 1 on every stop": ("Stop", f"echo {TEXT} >&2; exit 1", "warning"),
    "status 1 on a first stop": ("Stop", f"grep -q 'active\":true' && exit 0; echo {TEXT} >&2; exit 1", "warning"),
    "status 1 for want of a file": (
        "UserPromptSubmit",
        f"if grep -q deploy && [ ! -e /opt/kit ]; then echo {TEXT} >&2; exit 1; fi",
        "note",
    ),
    "status 1 on a branch": (
        "UserPromptSubmit",
        f'if [ "$(git branch --show-current)" = release ]; then echo {TEXT} >&2; exit 1; fi',
        "warning",
    ),
}


@pytest.mark.sandbox
@pytest.mark.parametrize("name", BEHAVIOURS)
def test_behaviour_decides_how_much_ignored_text_matters(name, findings):
    event, command, severity = BEHAVIOURS[name]
    assert min(findings(event, command, sandboxed=True), key=lambda item: item.rank).severity == severity


@pytest.mark.parametrize("name", HOOKS)
def test_words_do_not_decide_what_is_an_error(name, findings):
    event, command = HOOKS[name]
    verdicts = [[item.severity == "error" for item in findings(event, command.replace("§", text))] for text in TEXTS]
    assert verdicts[0]
    assert verdicts == [verdicts[0]] * len(TEXTS)


@pytest.mark.parametrize("cli", ["claude", "codex"])
@pytest.mark.parametrize("said", ["Blocked; use trash instead", 'No"); to block, ask; really'])
def test_a_semicolon_on_stderr_stays_in_the_message(said, cli, findings):
    [finding] = findings("UserPromptSubmit", f"if grep -q deploy; then echo '{said}' >&2; exit 1; fi", cli)
    assert finding.message.endswith(f'stderr ("{said}") is not for the model')
    assert finding.fix.startswith("to block, ")


def test_a_semicolon_in_an_answer_stays_in_the_message(findings):
    [finding] = findings("Stop", """printf %s '{"decision": "block\\u003b now; or never"}'""")
    assert '"block; now; or never" but takes only' in finding.message
    assert "never" not in finding.fix


def test_a_semicolon_in_a_declaration_is_not_taken_for_advice(tmp_path):
    write(tmp_path, {"hooks/hooks.json": hooks(**{"Stop; use Start": "true"})})
    [finding] = audit(tmp_path, static=True).findings
    assert "Stop; use Start" in finding.message


@pytest.mark.sandbox
def test_a_servers_last_words_are_not_taken_for_advice(tmp_path):
    server = {"command": "sh", "args": ["-c", "echo 'Error: too old; use a newer one' >&2; exit 1"]}
    [finding] = [
        item for item in audit(write(tmp_path, {".mcp.json": {"s": server}})).findings if item.severity != "note"
    ]
    assert finding.message.endswith("too old; use a newer one")
