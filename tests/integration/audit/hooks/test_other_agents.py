"""A hook that serves several agents is judged by its branch for the CLI under test."""

from support.hook_audit import BASH, START, faults, plugin_with, run_audit

SCRIPT = """if [ -n "${COPILOT_CLI:-}" ]; then
  echo '{"additionalContext": "Indent with tabs."}'
else
  echo '{"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": "Indent with tabs."}}'
fi
"""


def test_the_answer_for_another_agent_is_no_fault(tmp_path):
    part = run_audit(tmp_path, plugin_with(START, BASH + SCRIPT))

    assert (faults(part), [component.status for component in part.components]) == ([], ["working"])
