"""Properties of a hook's `if` under Claude Code's rules."""

from hypothesis import given
from hypothesis import strategies as st

from dryrig.agents.clis.claude.hooks import HOOKS
from dryrig.agents.hooks.matching import why_skipped
from dryrig.agents.plugin import Hook


def hook(event="PreToolUse", **options):
    return Hook(event=event, command="true", **options)


def call(tool, **tool_input):
    return {"hook_event_name": "PreToolUse", "cwd": "/project", "tool_name": tool, "tool_input": tool_input}


@given(st.text(alphabet="ab $`'\"\\(){}<>|&;#\n=*", max_size=30))
def test_a_command_that_comes_first_is_seen_whatever_follows(rest):
    assert why_skipped(HOOKS, hook(condition="Bash(git push *)"), call("Bash", command=f"git push; {rest}")) is None
