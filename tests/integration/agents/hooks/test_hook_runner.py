"""HookRunner, as the audit uses it: in the caller's workspace, and without raising for a hook that goes wrong."""

import json

import pytest

from dryrig.agents.clis.claude.hooks import HOOKS
from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.hooks.hook_runner import HookRunner
from dryrig.agents.hooks.portable import shell_event
from dryrig.agents.plugin import Hook
from dryrig.sandbox.workspace import Workspace


@pytest.fixture
def site():
    with Workspace(sandboxed=False) as workspace:
        yield HookSite(
            workspace=workspace, project_root=workspace.inner_project, plugin_root=None, plugin_name="", env={}
        )


def runner_at(site, timeout=30):
    return HookRunner(HOOKS, site.workspace, shell_event("ls"), timeout=timeout)


def test_an_altered_payload_is_sent_in_place_of_the_real_one(site):
    runner = runner_at(site)
    firing = runner.fire(
        Hook(event="PreToolUse", command="cat"), site, stdin={**runner.payload, "tool_name": "x"}
    ).firing
    assert (json.loads(firing.stdout)["tool_name"], firing.subject) == ("x", "Bash")


@pytest.mark.parametrize(("own_limit", "aborted", "codes"), [(0.2, None, ("timeout",)), (20, "timeout", ())])
def test_only_the_runners_own_limit_aborts_a_hook(site, own_limit, aborted, codes):
    outcome = runner_at(site, 0.2).fire(Hook(event="PreToolUse", command="sleep 30", timeout=own_limit), site)
    assert (outcome.aborted, outcome.firing.effect.lost_codes) == (aborted, codes)
    assert outcome.firing.effect.crash


@pytest.mark.parametrize(
    ("command", "args", "started", "missing"),
    [
        ("no_such_program", (), False, "no_such_program"),
        ("./plain.txt", (), False, ""),
        ("${CLAUDE_PLUGIN_ROOT}/guard", None, False, ""),
        ("no_such_program", None, True, ""),
    ],
)
def test_a_hook_that_cannot_start_is_a_crash_with_its_cause(site, command, args, started, missing):
    (site.workspace.project / "plain.txt").write_text("text")
    outcome = runner_at(site).fire(Hook(event="PreToolUse", command=command, args=args), site)
    assert (outcome.started, outcome.missing_program) == (started, missing)
    assert outcome.firing.effect.crash
