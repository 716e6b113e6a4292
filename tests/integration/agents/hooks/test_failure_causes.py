"""A failure leads with the cause that is most likely to matter."""

from dryrig import checks, load_plugin, run_hook
from support import write


def test_an_event_that_no_hook_saw_is_given_its_cause():
    events = [{"hook_event_name": "PreToolUse", "tool_name": name} for name in ("Read", "Bash")]
    result = checks.blocked().evaluate(run_hook("echo no >&2; exit 2", events, matcher="Bash"))
    assert 'the matcher "Bash" does not match "Read"' in result.observed


def test_a_crash_comes_before_a_hook_that_was_not_meant_to_start(tmp_path):
    groups = [{"matcher": name, "hooks": [{"type": "command", "command": f"./{name}.sh"}]} for name in ("Read", "Bash")]
    project = write(tmp_path, {".claude/settings.json": {"hooks": {"PreToolUse": groups}}})
    result = checks.file_created("log").evaluate(run_hook(load_plugin(project), "PreToolUse", sandbox=False))
    assert result.cause.startswith("the PreToolUse hook [./Bash.sh]")
