"""“No change” needs evidence: the changed code was put to the test, and both versions did the same."""

import json

import pytest

from support.hook_diffs import compare, edited, entry, plugin

GUARD = """\
import json, sys

def is_risky(command):
    return "shred" in command or "mkfs" in command

command = json.load(sys.stdin)["tool_input"]["command"]
if is_risky(command):
    print("Not from here", file=sys.stderr)
    sys.exit(2)
"""
OLD = plugin("hook.py", GUARD)
FUNCTION = 'def is_risky(command):\n    return "shred" in command or "mkfs" in command\n'
# No search can find the text that has this digest.
LOCKED = 'import hashlib\nif hashlib.md5(command.encode()).digest()[:6] == b"abcdef":\n    {}\n'


def table(*entries):
    return {"hooks/hooks.json": json.dumps({"hooks": {"PreToolUse": list(entries)}})}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (OLD, edited(OLD, "def is_risky(command):\n", 'def is_risky(command: str):\n    """Why."""  # And how.\n')),
        (OLD, edited(OLD, "is_risky", "is_dangerous")),
        (OLD, edited(OLD, FUNCTION, "from rules import is_risky\n") | {"hooks/rules.py": FUNCTION}),
        (OLD, edited(OLD, '"shred" in command or "mkfs" in command', 'any(w in command for w in ("mkfs", "shred"))')),
        (OLD, edited(OLD, FUNCTION, f"{FUNCTION}\ndef unused():\n    return 1\n")),
        (OLD | table(entry("hook.py", "Bash|Monitor")), OLD | table(entry("hook.py"), entry("hook.py", "Monitor"))),
    ],
    ids=["comments", "renamed", "moved", "rewritten", "never called", "entry split"],
)
def test_a_refactoring_is_no_change(tmp_path, old, new):
    part = compare(tmp_path, old, new, budget=0.2)

    assert (part.changes, part.gaps, part.runs > 3) == ([], [], True)


@pytest.mark.parametrize(
    "code",
    [
        'echo "Now $(date +%s%N), id $(cat /proc/sys/kernel/random/uuid), folder $(mktemp -d), process $$"',
        'tips=("Run the tests" "Write less" "Ask first"); echo "${tips[RANDOM % 3]}"',
        'mkdir -p logs; date +%N > "logs/$(date +%s%N).log"',
    ],
)
def test_what_varies_from_run_to_run_is_no_change(tmp_path, code):
    old = plugin("hook.sh", f"true\n{code}\n", "UserPromptSubmit", "")

    part = compare(tmp_path, old, edited(old, "true\n", ":\n"))

    assert (part.changes, part.gaps) == ([], [])


def test_a_branch_that_the_cli_rules_out_does_not_keep_a_hook_without_input_undecided(tmp_path):
    code = 'if [ -n "$CLAUDE_PLUGIN_ROOT" ]; then\n  echo "Be brief."\nelse\n  echo "For other tools"\nfi\n'
    old = plugin("hook.sh", code, "SessionStart", "")
    by_day = edited(old, '-n "$CLAUDE_PLUGIN_ROOT"', '"$(date +%Y)" != 1999')

    assert compare(tmp_path / "a", old, edited(old, "other tools", "the rest")).gaps == []
    assert compare(tmp_path / "b", by_day, edited(by_day, "other tools", "the rest")).gaps


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (LOCKED.format("sys.exit(0)"), LOCKED.format("sys.exit(2)"), "no input reached"),
        ("", LOCKED.replace(":\n    ", ": ").format("sys.exit(2)"), "condition the same result"),
        (*(f'TEXT = "{text} is not allowed"\n' + LOCKED.format("print(TEXT)") for text in ("This", "That")), "value"),
        (*(f"STATUS = {status}\n" + LOCKED.format("sys.exit(STATUS)") for status in (2, 1)), "value"),
    ],
    ids=["line", "condition", "text", "number"],
)
def test_a_change_that_no_input_puts_to_the_test_is_undecided(tmp_path, before, after, reason):
    part = compare(tmp_path, plugin("hook.py", GUARD + before), plugin("hook.py", GUARD + after), budget=0.05)

    assert part.changes == []
    assert any(reason in gap.reason and gap.file == "hooks/hook.py" and gap.lines[0] > 9 for gap in part.gaps)


def test_a_hook_that_crashes_in_both_versions_is_undecided(tmp_path):
    old = plugin("hook.py", f"LIMIT = ()\nimport not_installed\n{GUARD}")

    part = compare(tmp_path, old, edited(old, "LIMIT = ()", "LIMIT = []"), budget=0.05)

    assert (part.changes, ["fails on every input" in gap.reason for gap in part.gaps]) == ([], [True])


def test_a_hook_that_a_change_does_not_touch_is_not_run(tmp_path):
    old = OLD | table(entry("hook.py"), entry("hook.sh")) | {"hooks/hook.sh": "echo seen > ran\n"}

    part = compare(tmp_path, old, edited(old, "echo seen", "echo heard"))

    assert ({change.component for change in part.changes}, part.files) == (
        {"hook PreToolUse(Bash) hook.sh"},
        {"hooks/hook.sh"},
    )


def test_input_that_no_cli_sends_can_clear_a_changed_line_and_cannot_show_a_change(tmp_path):
    reads = 'command = json.load(sys.stdin)["tool_input"]["command"]\n'
    old = edited(OLD, reads, f"try:\n    {reads}except ValueError:\n    sys.exit(0)\n")

    same = compare(tmp_path / "a", old, edited(old, "sys.exit(0)", "raise SystemExit"), budget=0.2)
    other = compare(tmp_path / "b", old, edited(old, "sys.exit(0)", "sys.exit(2)"), budget=0.2)

    assert (same.changes, same.gaps, other.changes) == ([], [], [])
    assert other.gaps[0].lines == (9,)
    assert any("no input reached" in gap.reason and gap.side == "new" for gap in other.gaps)


def test_what_differs_only_on_another_system_is_not_reported_as_a_change(tmp_path):
    old = plugin("hook.sh", 'root=$CLAUDE_PLUGIN_ROOT\necho "Read $root/guide.md"\n', "SessionStart", "")
    converted = 'if command -v cygpath >/dev/null; then\n  root=$(cygpath -m "$root")\nfi\necho'

    assert compare(tmp_path, old, edited(old, "echo", converted)).changes == []


@pytest.mark.parametrize(
    "new", ['label = "team"\nlabel += command\n', 'label = os.environ.get("DEMO_LABEL") or str("team")\n']
)
def test_an_addition_or_a_new_input_whose_effect_no_run_showed_is_undecided(tmp_path, new):
    old = plugin("hook.py", f'import os\n{GUARD}label = "team"\n{LOCKED.format("print(label)")}')

    part = compare(tmp_path, old, edited(old, 'label = "team"\n', new), budget=0.1)

    assert (part.changes, bool(part.gaps)) == ([], True)
