"""The engine follows a dialect's data, so that it can describe other versions of a CLI."""

import re
from dataclasses import replace

import pytest

from dryrig.agents.clis.claude.hooks import HOOKS as CLAUDE
from dryrig.agents.clis.codex.hooks import HOOKS as CODEX
from dryrig.agents.hooks.matching import diagnose_hook, why_skipped
from dryrig.agents.hooks.payloads import check_event
from dryrig.agents.plugin import Hook
from support import REPOSITORY
from support.hook_outputs import interpret_output, nested


def with_event(dialect, event, **changes):
    return replace(dialect, events={**dialect.events, event: replace(dialect.events[event], **changes)})


@pytest.mark.parametrize("dialect", [CLAUDE, CODEX], ids=lambda dialect: dialect.title)
class TestAnotherVersion:
    def test_it_can_add_an_event(self, dialect):
        stop = dialect.events["Stop"]
        newer = replace(dialect, events={**dialect.events, "Pause": stop})
        assert check_event(newer, {"hook_event_name": "Pause"}) == []
        assert interpret_output(newer, "Pause", {"decision": "block", "reason": "no"}).blocked
        assert diagnose_hook(newer, Hook(event="Pause", command="")) is None
        assert "unknown hook event" in diagnose_hook(dialect, Hook(event="Pause", command="")).message

    def test_it_can_drop_a_key_of_an_answer(self, dialect):
        older = with_event(dialect, "SessionStart", answer={"systemMessage": str})
        answer = nested("SessionStart", additionalContext="hint")
        assert interpret_output(dialect, "SessionStart", answer).model_text == "hint"
        assert interpret_output(older, "SessionStart", answer).lost_codes == ("invalid-output",)

    def test_it_can_change_a_limit(self, dialect):
        class Generous(dialect.output):
            context_limit = 30_000

        newer = replace(dialect, output=Generous)
        assert interpret_output(dialect, "SessionStart", "x" * 20_000).lost_codes == ("context-too-long",)
        assert interpret_output(newer, "SessionStart", "x" * 20_000).lost_codes == ()

    def test_it_can_rename_a_tool(self, dialect):
        newer = replace(dialect, tools=replace(dialect.tools, former_names={"Terminal": "Bash"}))
        hook = Hook(event="PreToolUse", command="", matcher="Terminal")
        assert why_skipped(dialect, hook, {"tool_name": "Bash"})
        assert why_skipped(newer, hook, {"tool_name": "Bash"}) is None


@pytest.mark.parametrize("dialect", [CLAUDE, CODEX], ids=lambda dialect: dialect.title)
def test_a_diagnostic_keeps_the_hooks_text_out_of_its_fix(dialect):
    (status,) = interpret_output(dialect, "PreToolUse", stderr="Blocked; use trash", exit_code=1).diagnostics
    assert '"Blocked; use trash"' in status.message
    assert status.fix == dialect.events["PreToolUse"].how_to_block
    (key,) = interpret_output(dialect, "SessionStart", {"additionalContext": "hint"}).diagnostics
    assert key.data == {"key": "additionalContext"}


def test_the_engine_uses_no_vocabulary_of_a_cli():
    words = re.compile(r"CLAUDE|CODEX|Claude|Codex|hookSpecificOutput|permissionDecision|additionalContext|apply_patch")
    modules = sorted((REPOSITORY / "src/dryrig/agents/hooks").glob("*.py"))
    assert modules
    assert [module.name for module in modules if words.search(module.read_text())] == []
