"""Which variables a hook may expect follows from the variables that each dialect sets."""

import pytest

from dryrig.agents.plugin import Hook
from dryrig.agents.registry import profile_for
from dryrig.audit.hooks.detectors.static import unknown_variables
from dryrig.audit.hooks.static_analysis.scripts import HookSource, SourceFile
from dryrig.explore.events import EventFactory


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
def test_a_variable_is_reported_with_what_to_read_instead(cli, event, name, intended):
    events = EventFactory(profile_for(cli).load_hooks(), Hook(event=event, command="hook.sh"))
    findings = unknown_variables(events, HookSource((SourceFile("hook.sh", f'echo "${name}"', "shell"),)))
    assert [finding.data["intended"] for finding in findings] == ([] if intended is None else [intended])


def test_the_fix_for_another_clis_variable_works_under_both():
    events = EventFactory(profile_for("codex").load_hooks(), Hook(event="Stop", command="hook.sh"))
    [finding] = unknown_variables(events, HookSource((SourceFile("hook.sh", 'cd "$CLAUDE_PROJECT_DIR"', "shell"),)))
    assert finding.fix == "give it a default, as in ${CLAUDE_PROJECT_DIR:-$PWD}"
