"""What the explorer makes up is never held against a hook, and never passes for its work."""

import pytest

from integration.audit.hooks.test_api import (
    BASH,
    BASH_CALL,
    COMMAND,
    PYTHON,
    START,
    STOP,
    faults,
    plugin_with,
    run_audit,
)
from support import hooks

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("jq", "git"), pytest.mark.usefixtures("without_battery")]

NO_FAULT = {
    "a folder that lacks its programs": (STOP, "#!/bin/sh\n[ -d .venv ] || exit 0\n.venv/bin/black .\n"),
    "a file that it only tests for": (
        STOP,
        PYTHON + 'import os\nif os.path.exists("state"):\n    open("state").read()\n',
    ),
    "a list of the folders that may be written": (
        ("PreToolUse", "Write"),
        "#!/bin/sh\ncase $(jq -r .tool_input.file_path) in */out/*) exit 0;; esac\necho 'Only in out/' >&2\nexit 2\n",
    ),
    "a commit, which prints what it did": (
        ("SessionEnd", None),
        "#!/bin/sh\ngit diff --quiet || git -c user.name=a -c user.email=a@b commit -am 'Save the work in progress'\n",
    ),
    "a failure of a stand-in": (START, "#!/bin/sh\nset -e\ncommand -v rsync >/dev/null || exit 0\nrsync -a a/ b/\n"),
    "a place that the sandbox protects": (START, "#!/bin/sh\ntouch /usr/marker || exit 1\n"),
    "a field of an MCP tool": (
        ("PreToolUse", "mcp__cards__save"),
        BASH + 'set -e\njq -e .tool_input.labels <<<"$input" >/dev/null || exit 0\n'
        "jq -r '.tool_input.labels[]' <<<\"$input\" >/dev/null\n",
    ),
    "an exit code that it only checks": (
        ("PostToolUse", "Bash"),
        COMMAND + '[[ $(jq ".tool_response.exit_code // 0" <<<"$input") == 0 ]] || exit 0\n'
        'if [[ $cmd == *"git commit"* ]]; then echo "Update the changelog." >&2; exit 2; fi\n',
    ),
}


@pytest.mark.parametrize("name", NO_FAULT)
def test_a_failure_that_no_user_would_have_is_no_fault(name, tmp_path):
    assert faults(run_audit(tmp_path, plugin_with(*NO_FAULT[name]))) == []


def test_a_hook_may_rely_on_the_start_of_its_session(tmp_path):
    stop = "set -e; cat /tmp/prepared >/dev/null 2>&1"
    alone = run_audit(tmp_path / "alone", {"hooks/hooks.json": hooks(Stop=stop)})
    prepared = run_audit(tmp_path / "both", {"hooks/hooks.json": hooks(Stop=stop, SessionStart="date >/tmp/prepared")})
    assert ([item.code for item in faults(alone)], faults(prepared)) == (["hook-crashed"], [])


def test_a_guard_that_works_only_with_an_option_shows_what_it_loses_without(tmp_path):
    script = COMMAND + (
        '[[ $cmd == *worktree* ]] || exit 0\nif [ "$STRICT_GUARD" = yes ]; then echo no >&2; exit 2; fi\n'
        'echo "Leave the worktrees of other sessions alone."\n'
    )
    assert [item.code for item in faults(run_audit(tmp_path, plugin_with(BASH_CALL, script)))] == ["hook-context-lost"]


@pytest.mark.parametrize(("field", "codes"), [("tool_response", ["hook-unknown-field"]), ("error", [])])
def test_a_log_of_failures_takes_them_from_the_field_that_has_them(field, codes, tmp_path):
    script = PYTHON + f'print(event.get(sys.argv[0] and "{field}"), file=open("log", "a"))\n'
    part = run_audit(tmp_path, plugin_with(("PostToolUseFailure", "Bash"), script))
    assert [item.code for item in faults(part)] == codes


def test_a_report_that_nobody_gets_is_a_warning_though_a_branch_was_not_reached(tmp_path):
    script = '#!/bin/sh\necho "Checks of the project:"\nif [ -e /opt/app ]; then\n  echo found\nfi\n'
    script += 'echo "1. Layout"\necho "2. Notes"\n'
    assert [item.code for item in faults(run_audit(tmp_path, plugin_with(STOP, script)))] == ["hook-context-lost"]


def test_a_scan_of_what_is_written_must_see_edits_too_however_small_the_budget(tmp_path):
    script = "#!/bin/sh\nif jq -r .tool_input.content | grep -q AKIA; then echo no >&2; exit 2; fi\n"
    part = run_audit(tmp_path, plugin_with(("PreToolUse", "Write|Edit"), script), budget=0.06)
    assert ["for Edit" in item.message for item in faults(part)] == [True]


def test_a_git_command_that_only_reads_is_no_effect_whatever_its_arguments(tmp_path):
    part = run_audit(
        tmp_path, plugin_with(("SessionEnd", None), "#!/bin/sh\ngit -C . cat-file commit HEAD >/dev/null\n")
    )
    assert [item.status for item in part.components] == ["not-exercised"]


def test_advice_that_nobody_gets_is_a_warning_beside_a_file(tmp_path):
    advice = "Check each figure against its source before you go on.\\n" * 3
    script = f"#!/bin/sh\ncase $(jq -r .tool_input.file_path) in *.csv) date >pending; printf '{advice}';; esac\n"
    found = faults(run_audit(tmp_path, plugin_with(("PostToolUse", "Write"), script)))
    assert [item.code for item in found] == ["hook-context-lost"]


def test_a_block_that_a_made_up_program_causes_is_no_evidence(tmp_path):
    script = '#!/bin/sh\n[ -n "$CHECKER" ] || exit 0\n"$CHECKER" 2>/dev/null || { echo failed >&2; exit 2; }\n'
    assert [item.status for item in run_audit(tmp_path, plugin_with(STOP, script)).components] == ["not-exercised"]


@pytest.mark.parametrize(("pattern", "codes"), [("clerk", ["hook-misreads-input"]), ("*clerk", [])])
def test_a_plugins_agent_has_the_plugins_name_in_front(pattern, codes, tmp_path):
    script = f"#!/bin/sh\ncase $(jq -r .tool_input.subagent_type) in {pattern}) echo no >&2; exit 2;; esac\n"
    files = plugin_with(("PreToolUse", "Agent"), script) | {"agents/clerk.md": "---\ndescription: Files.\n---\nFile.\n"}
    assert [item.code for item in faults(run_audit(tmp_path, files))] == codes


@pytest.mark.parametrize(("names", "codes"), [("Task", ["hook-misreads-input"]), ("Task|Agent", [])])
def test_a_tool_is_sent_under_its_present_name(names, codes, tmp_path):
    script = f"#!/bin/sh\ncase $(jq -r .tool_name) in\n{names})\n  date >>agents.log\n;;\nesac\n"
    assert [item.code for item in faults(run_audit(tmp_path, plugin_with(("PostToolUse", "Task"), script)))] == codes
