"""Every key of a hook's entry, against the real Codex: which values it loads, and what the key then does."""

import json
import re

import pytest

from dryrig import RunError, load_plugin, run_agent, run_hook
from dryrig.agents.clis.claude.layout.hook_tables import HOOK_TYPES as CLAUDE_TYPES
from dryrig.agents.clis.codex.layout.hook_tables import HOOK_TYPES
from support import hooks, write
from support.hook_entries import CALL, MCP_SERVER, SAYS_NO, VALUES, Case
from support.hook_outputs import TOUCH

CONTEXT = {"hookEventName": "PreToolUse", "additionalContext": "%0400dZQ%s%0400d"}
LONG_CONTEXT = f"printf '{json.dumps({'hookSpecificOutput': CONTEXT})}' 0 no 0"
IDLE = {"statusMessage": "Checking", "timeout": 30}
CASES = [
    Case("command", {"type": "command", "command": SAYS_NO, "commandWindows": "exit 0", **IDLE}, blocks=True),
    Case("command", {"timeout": 1}, blocks=False, also={"command": "sleep 30; echo no >&2; exit 2"}),
    Case("command", {"async": True}, blocks=False),
    Case("command", {"additionalContextLimit": 0}, blocks=False, also={"command": LONG_CONTEXT}),
    Case("command", {"additionalContextLimit": 100}, blocks=False, also={"command": LONG_CONTEXT}),
    Case("mcp_tool", {"type": "mcp_tool", "server": "s", "tool": "deny", **IDLE}, blocks=True),
    Case("mcp_tool", {"timeout": 1}, blocks=False, also={"tool": "hang"}),
    Case("mcp_tool", {"input": {"seen": "${tool_input.command}"}}, blocks=True, also={"tool": "compare"}),
]
# Codex ignores these keys of Claude Code's.
FOREIGN = [
    Case("command", {"if": "Bash(rm *)", "shell": "powershell", "once": True, "args": ["x"]}, blocks=True),
    Case("command", {"asyncRewake": True, "rewakeMessage": "Look:", "rewakeSummary": "Feedback"}, blocks=True),
    Case("command", {"onFailure": "block"}, blocks=False, also={"command": "echo no >&2; exit 1"}),
]


def test_every_key_that_a_loader_knows_has_a_case():
    known = {(kind, key) for kind, (_, keys) in HOOK_TYPES.items() for key in keys}
    assert known == {(case.kind, key) for case in CASES for key in case.keys}
    foreign = CLAUDE_TYPES["command"][1].keys() - HOOK_TYPES["command"][1].keys()
    assert foreign == {key for case in FOREIGN for key in case.keys}


@pytest.mark.parametrize("kind", ["command", "mcp_tool"])
def test_the_same_values_load(kind, tmp_path):
    plainest = Case(kind, {}, blocks=True).entry()
    entries = [{**plainest, key: value} for key in HOOK_TYPES[kind][1] for value in [*VALUES, -1]]
    # Codex's parser takes a number with decimals for a mapping, which nobody can mean.
    entries = [entry for entry in entries if entry.get("input") != 1.5]
    # A bad entry voids its file, so each has a file of its own.
    files = {f"./{number}.json": hooks(PreToolUse=entry) for number, entry in enumerate(entries)}
    write(tmp_path, {".codex-plugin/plugin.json": {"name": "demo", "hooks": list(files)}, **files})
    with pytest.raises(RunError) as refusal:
        run_agent("hello", cli="codex", plugin_dir=tmp_path, sandbox=False)

    def named_in(complaints):
        return {int(number) for number in re.findall(r"/(\d+)\.json", " ".join(complaints))}

    real = named_in(refusal.value.trace.session.plugin_errors)
    faults = load_plugin(tmp_path, cli="codex").faults
    ours = named_in(fault for fault in faults if fault.code in ("hooks-file-void", "hook-dropped"))
    assert 0 < len(real) < len(entries)
    assert [entries[number] for number in real ^ ours] == []


@pytest.mark.parametrize("case", [*CASES, *FOREIGN], ids=str)
def test_a_key_has_the_same_effect(case, tmp_path):
    write(tmp_path, {".codex/hooks.json": hooks(PreToolUse=case.entry()), "server.py": MCP_SERVER})
    servers = {"s": {"command": "python3", "args": ["server.py"]}} if case.kind == "mcp_tool" else {}
    arguments = {"script": [TOUCH], "allowed_tools": ["Bash"], "mcp_servers": servers, "strict": False}
    real = run_agent("hello", cli="codex", plugin=tmp_path, sandbox=False, **arguments)
    assert ("ran" not in real.files_written) == case.blocks
    assert any(firing.blocked for firing in real.hooks) == case.blocks
    if case.kind == "command":
        ours = run_hook(load_plugin(tmp_path, cli="codex"), CALL, sandbox=False)
        assert ours.blocked == case.blocks
        assert ("ZQno" in ours.model_text) == ("ZQno" in real.model_requests[-1].text)
