"""A hook's own words choose between a note and a warning, and can neither decide more nor garble a finding."""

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

    def examine(event, command, cli="claude"):
        files = {".claude-plugin/plugin.json": {"name": "kit"}, "hooks/hooks.json": hooks(**{event: command})}
        plugin = load_plugin(write(tmp_path, files), cli=cli)
        with ThreadPoolExecutor(1) as pool:
            return audit_hooks(read_hooks(plugin, sandboxed=False), pool).findings

    return examine


def test_two_orders_that_differ_in_a_verb_get_one_verdict(findings):
    for text in ("Always run the tests with uv.", "Always install packages with uv."):
        found = findings("SessionStart", printing({"systemMessage": text}))
        assert [(item.code, item.severity) for item in found] == [("hook-context-lost", "warning")]


@pytest.mark.parametrize("name", HOOKS)
def test_words_decide_neither_which_findings_there_are_nor_which_are_errors(name, findings):
    event, command = HOOKS[name]
    verdicts = [
        sorted((item.code, item.severity == "error") for item in findings(event, command.replace("§", text)))
        for text in TEXTS
    ]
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
