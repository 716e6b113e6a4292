"""What is read from shell scripts and jq filters without a hook being run."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig.explore.languages.shell import Shell, filters, jq
from dryrig.explore.observation import Compared, FieldRead, Line
from dryrig.explore.script import Constant


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("", '"${CLAUDE_PLUGIN_ROOT}"/hooks/a.sh', "hooks/a.sh"),
        ("", "uv run $CLAUDE_PROJECT_DIR/.claude/a.py --x", ".claude/a.py"),
        ("", '"$CLAUDE_PLUGIN_ROOT/hooks/run.cmd" start', "hooks/start.sh"),
        ("", "bash -c 'cd \"$CLAUDE_PROJECT_DIR/x\" && python3 -m a.b'", "x/a/b.py"),
        ("", 'R="${CLAUDE_PLUGIN_ROOT:-$HOME/p}/bin"; node "$R/a.js"', "bin/a.js"),
        ("h/a.sh", 'node "$(dirname "$0")/b.js"', "h/b.js"),
        ("h/a.sh", 'D="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"\n. "$D/lib/x.sh"', "lib/x.sh"),
    ],
)
def test_references(path, text, expected):
    assert expected in Shell().parse(path, text).references


def test_a_script_that_is_only_mentioned_is_no_reference():
    assert Shell().parse("", "echo run a.sh; chmod +x b.sh # c.sh").references == ()


def test_constants_exits_and_conditions():
    text = """# no "comment"
if [[ $a == *.env ]] ||
  grep -qE 'rm +-r' f; then
  echo "stop $a"
  exit 2
fi
jq 'select(.name == "Bash")'
"""
    script = Shell().parse("a.sh", text)
    assert set(script.constants) == {
        Constant(2, "*.env", "glob", True),
        Constant(3, r"rm\ +\-r", "regex", True),
        Constant(4, "stop "),
        Constant(7, "Bash", is_tested=True),
    }
    assert (script.exits, script.conditions[4]) == ({5: 2}, range(2, 4))


SHELL_TOKENS = [
    "[[ ",
    " ]]",
    "[ ",
    " ]",
    "$(",
    "${",
    "(",
    ")",
    "}",
    '"',
    "'",
    "`",
    "\\",
    "\n",
    " ",
    "|",
    "&&",
    "a",
    "é",
]
SHELL_TOKENS += ["case a in ", " esac", " =~ ", " == ", "<<E", "jq ", "grep ", "sh -c ", ". ", "if ", "; then ", "; fi"]


@settings(max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(SHELL_TOKENS), max_size=14).map("".join))
def test_any_text_can_be_parsed(text):
    assert Shell().parse("a.sh", text).statements <= set(range(1, text.count("\n") + 2))


EVENT = json.dumps({"name": "Bash", "input": {"command": "ls"}, "todos": [{"status": "done"}]})


def jq_steps(*arguments, text=EVENT):
    return jq.steps(Line("", 1), filters.parse("jq", arguments), [text], EVENT, {})


@pytest.mark.parametrize(
    ("program", "missing"),
    [
        (".input.command // .cmd", []),
        (".cmd // .input.command // .other", ["cmd"]),
        ('.input | .["path"]?, ."a-b"', ["input.path", "input.a-b"]),
        ('.todos[] | select(.status == "done") | .text', ["todos.0.text"]),
        ("(.edits // []) | map(.new) | length", ["edits", "edits.0", "edits.0.new"]),
        ('. as $e | {a: "x \\($e.one)", two}', ["one", "two"]),
        ('if .name == "Edit" then .a elif has("b") then 1 else .c end', ["b", "c"]),
        ("def get(f): .input | f; get(.x)", ["input.x"]),
        (".count = 1 | del(.old)", []),
        (".name | (", []),
    ],
)
def test_jq_fields(program, missing):
    read = [step for step in jq_steps("-r", program) if isinstance(step, FieldRead)]
    assert [".".join(step.path) for step in read if not step.found] == missing


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ('"Edit" != .name', ("equals", "Bash", "Edit", False)),
        (".name == $wanted", ("equals", "Bash", "Read", False)),
        ('.name | ascii_downcase | endswith("sh")', ("suffix", "bash", "sh", True)),
        (r'.input.command | test("^RM\\s"; "i")', ("regex", "ls", r"(?i)^RM\s", False)),
        ('any(.todos[]; .status | contains("on"))', ("contains", "done", "on", True)),
        ("(.todos | length) > 3", ("greater", "1", "3", False)),
    ],
)
def test_jq_comparisons(program, expected):
    compared = [step for step in jq_steps("--arg", "wanted", "Read", program) if isinstance(step, Compared)]
    assert [(step.operator, step.subject, step.pattern, step.matched) for step in compared] == [expected]
