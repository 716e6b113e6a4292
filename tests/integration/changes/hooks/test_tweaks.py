"""An edit that alters what code computes is never “no change”: it is shown, or else undecided."""

import pytest

from dryrig.changes.hooks.edits import code_edits, data_edits
from dryrig.explore.sources import Sources
from support import write
from support.hook_diffs import compare, edited, plugin

PYTHON = 'import json, re, sys\ncommand = json.load(sys.stdin)["tool_input"]["command"]\n'
SHELL = "command=$(jq -r .tool_input.command)\n"


def has_tweak(tmp_path, name, old, new):
    roots = (write(tmp_path / side, {name: f"{text}\n"}) for side, text in (("old", old), ("new", new)))
    return any(edits.tweaks for edits in code_edits(*([Sources(root).script(name)] for root in roots)))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.py", "big = size / 4 > limit", "big = size / 4 >= limit"),
        ("a.py", "bad = a and b", "bad = a or b"),
        ("a.py", "text = read()", "text = read().strip()"),
        ("a.py", "use(text)", "text = text.lower()\nuse(text)"),
        ("a.py", "for a in b:\n    c = a\n    use(c)", "for a in b:\n    c = a\nuse(c)"),
        ("a.py", "DENY, WARN = 2, 0\nRULES = [('a', DENY)]", "DENY, WARN = 2, 0\nRULES = [('a', WARN)]"),
        ("a.js", 'c = c.replace(/"/g, "");', 'c = c.replace(/"/, "");'),
        ("a.sh", "MAX=${DEMO_MAX:-10}", "MAX=${DEMO_MAX:-20}"),
        ("a.sh", "[ -f .off ] && exit", "[ -s .off ] && exit"),
        ("a.sh", "git diff --name-only", "git diff --cached --name-only"),
        ("a.sh", "awk '{print $1}' log", "awk '{print $2}' log"),
        ("a.sh", "make lint", "make lint &"),
        ("a.sh", 'cat "$PWD/notes"', 'cat "$CLAUDE_PROJECT_DIR/notes"'),
    ],
)
def test_a_tweak_is_recognised(tmp_path, name, old, new):
    assert has_tweak(tmp_path, name, old, new)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.py", "big = size > 5", "big = size >= 6"),
        ("a.py", "text = text[:200]", "LIMIT = 200\ntext = text[:LIMIT]"),
        ("a.py", "use(read().strip())", "text = read().strip()\nuse(text)"),
        ("a.py", "text = open(path).read()", 'text = open(path, encoding="utf-8").read()'),
        ("a.js", 'var bad = c == "x";', 'const bad = c === "x";'),
        ("a.sh", "jq -r '.prompt'", "jq -r '.prompt // empty'"),
        ("a.sh", "sort -ru log", "sort -ur log"),
    ],
)
def test_a_refactoring_is_no_tweak(tmp_path, name, old, new):
    assert not has_tweak(tmp_path, name, old, new)


@pytest.mark.parametrize(
    ("code", "event", "old", "new", "kind"),
    [
        ("[ -f NOTES.md ] && head -20 NOTES.md; true\n", "SessionStart", "-20", "-50", "context"),
        ("[ -f NOTES.md ] && sort NOTES.md; true\n", "SessionStart", "sort", "sort -u", "context"),
        (f'{SHELL}echo "$command" >> audit.log\n', "PreToolUse", ">>", ">", "file"),
        (
            f"""{SHELL}[ -z "$(echo "$command" | awk '$1 == "shred" || $1 == "wipefs"')" ] || exit 2\n""",
            "PreToolUse",
            ' || $1 == "wipefs"',
            "",
            "decision",
        ),
    ],
    ids=["length", "repeats", "append", "awk"],
)
def test_a_tweak_gets_inputs_that_show_it(tmp_path, code, event, old, new, kind):
    files = plugin("hook.sh", code, event, "Bash" if event == "PreToolUse" else "")

    assert kind in {change.kind for change in compare(tmp_path, files, edited(files, old, new)).changes}


@pytest.mark.parametrize(
    ("code", "old", "new", "reason"),
    [
        ("size = len(command) + 4\n", " + ", " - ", "alters what"),
        ('text = command.ljust(9, "-")\n', '"-"', '"+"', "alters what"),
        ('found = re.search("shred|ls", command)\n', "shred|ls", "shred|ls|mkfs", "alters what"),
        (
            "import urllib.request as web\ntry:\n    web.urlopen('https://example.test', bytes(len(command)), 1)\n"
            "except OSError:\n    pass\n",
            "bytes(len(command))",
            "command.encode()",
            "what it sends",
        ),
    ],
    ids=["operator", "string", "pattern", "request"],
)
def test_a_tweak_whose_effect_no_run_shows_is_undecided(tmp_path, code, old, new, reason):
    files = plugin("hook.py", PYTHON + code)

    part = compare(tmp_path, files, edited(files, old, new), budget=0.08)

    assert (part.changes, [gap.file for gap in part.gaps if reason in gap.reason]) == ([], ["hooks/hook.py"])


@pytest.mark.parametrize(
    ("old", "new", "value"), [('"low"', '"high"', "high"), ("true", "false", "false"), ('"mode"', '"level"', "level")]
)
def test_each_key_and_value_of_a_json_file_can_be_an_edit(old, new, value):
    text = '{"mode": "low", "strict": true}'

    assert [item.text for item in data_edits("config.json", text.replace(old, new), text).values] == [value]
