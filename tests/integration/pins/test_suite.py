"""Writing pins, failing them, and updating them."""

import json
import re
import shutil
import time

import pytest
from ruamel.yaml import YAML

from dryrig.cases.parser import read_cases
from dryrig.pins.api import update_pins
from support import dryrig, hooks, write

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("jq")]

GUARD = """#!/bin/sh
command=$(jq -r .tool_input.command)
if echo "$command" | grep -qE '^kubectl get'; then exit 0; fi
if echo "$command" | grep -qE '^(dropdb|kubectl|git (stash|branch) (drop|-D))( |$)'; then
  echo "Not allowed: $command" >&2
  exit 2
fi
"""
PLUGIN = {
    ".claude-plugin/plugin.json": {"name": "kit"},
    "hooks/hooks.json": hooks("Bash", PreToolUse='"${CLAUDE_PLUGIN_ROOT}/guard.sh"'),
    "guard.sh": GUARD,
}
FILE = "tests/audit-kit.dryrig.yaml"
MINE = "\n# My own case.\n- {id: mine,   hook: {plugin: .., event: Stop}, checks: [{pinned: not-fired}]}\n"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = write(tmp_path_factory.mktemp("pins") / "kit", PLUGIN)
    assert dryrig("audit", "--write-cases", cwd=root).returncode == 0
    return root


@pytest.fixture
def root(written, tmp_path):
    return shutil.copytree(written, tmp_path / "another name")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def failures(root):
    results = [(case.id, case.checks[0].check.evaluate(case.run())) for case in read_cases(root / FILE)]
    return {name: result for name, result in results if result.outcome != "pass"}


def update(root):
    return [change for result in update_pins(read_cases(root / FILE)) for change in result.changes]


def pins(root):
    return {case["id"]: case for case in YAML(typ="safe").load(root / FILE)}


def test_answers_that_only_repeat_their_input_share_a_case(root):
    [blocks] = [case for name, case in pins(root).items() if "/blocks" in name]
    assert blocks["checks"] == [{"pinned": {"decision": "block", "to_both": "Not allowed: {input}"}}]
    assert len(pins(root)) == 4
    assert failures(root) == {}


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        *(("guard.sh", old, "") for old in ("dropdb|", "|branch", "|-D", "( |$)")),
        ("guard.sh", "'^kubectl get'", "'^never'"),
        ("guard.sh", "exit 2", "exit 1"),
        ("guard.sh", 'allowed: $command"', 'allowed: $command, sorry"'),
        ("guard.sh", "then exit 0", "then touch seen; exit 0"),
        ("hooks/hooks.json", '"Bash"', '"Bash|Read"'),
        (
            "hooks/hooks.json",
            '"PreToolUse"',
            '"Stop": [{"hooks": [{"type": "command", "command": ":"}]}], "PreToolUse"',
        ),
    ],
)
def test_a_change_fails_a_case_that_names_the_command(root, file, old, new):
    edit(root / file, old, new)
    assert "dryrig run --update-pins" in next(iter(failures(root).values())).cause


def test_the_file_is_the_same_in_another_folder_and_a_new_rule_changes_no_id(root):
    before, ids = (root / FILE).read_text(), set(pins(root))
    shutil.rmtree(root / "tests")
    dryrig("audit", "--write-cases", cwd=root)
    assert (root / FILE).read_text() == before
    write(root, {"guard.sh": f"{GUARD}case $command in *shutdown*) echo 'Stay up.' >&2; exit 2; esac\n"})
    assert "added" in dryrig("audit", "--write-cases", cwd=root).stdout
    assert [path.name for path in (root / "tests").iterdir()] == ["audit-kit.dryrig.yaml"]
    assert [name.split("/")[2][:-7] for name in set(pins(root)) ^ ids] == ["blocks-stay-up"]


def test_an_update_shows_the_difference_and_changes_only_the_pin(root):
    edit(root / FILE, "      decision: block\n", "      decision: block  # On purpose.\n")
    edit(root / FILE, "'Not allowed: {input}'\n", "'Not allowed: {input}'\n  # Mine:\n  - exit_code: 2\n")
    write(root, {FILE: (before := (root / FILE).read_text() + MINE)})
    edit(root / "guard.sh", "Not allowed", "Refused")
    done = dryrig("run", "--update-pins", cwd=root)
    assert done.returncode == 0
    assert "  - to_both: Not allowed: {input}\n  + to_both: Refused: {input}\n" in done.stdout
    moved = before.replace(
        "- pinned:\n      decision: block  # On purpose.", "# On purpose.\n  - pinned:\n      decision: block"
    )
    assert (root / FILE).read_text() == moved.replace("Not allowed", "Refused")


def test_an_input_with_another_answer_moves_to_the_case_that_has_it(root):
    ids = set(pins(root))
    edit(root / "guard.sh", "dropdb|", "")
    [change] = update(root)
    assert ("/is-silent" in change.case, "+ decision: continue" in change.lines) == (True, True)
    assert set(change.inputs) <= set(pins(root)[change.case]["hook"]["inputs"])
    assert (set(pins(root)), failures(root)) == (ids, {})


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("guard.sh", "command=", "set -e; no-such-program; command=", "crashes"),
        ("guard.sh", "$(jq ", "$(no-such-jq ", "not found"),
        ("guard.sh", "exit 2", "exit 1", "ignores its answer"),
        ("hooks/hooks.json", '"hooks"', "hooks", "does not load"),
        ("hooks/hooks.json", '"Bash"', '"bash"', "no longer fires"),
    ],
)
def test_a_fault_is_never_pinned(root, file, old, new, reason):
    before = (root / FILE).read_text()
    edit(root / file, old, new)
    [refusal, *_] = update(root)
    assert (refusal.kind, reason in refusal.lines[0]) == ("refused", True), refusal
    assert (root / FILE).read_text() == before


def test_a_case_under_another_id_is_left_alone(root):
    write(root, {FILE: (before := re.sub(r"(?m)^(- id: .*/blocks.*)", r"\1-mine", (root / FILE).read_text()))})
    edit(root / "guard.sh", "Not allowed", "Refused")
    assert (update(root), (root / FILE).read_text()) == ([], before)


def test_the_cases_of_a_hook_that_is_gone_are_removed(root):
    write(root, {"hooks/hooks.json": hooks(SessionEnd=":")})
    assert [change.kind for change in update(root)] == ["removed"] * 2
    assert failures(root) == {}


def test_rules_instructions_styles_status_lines_and_temporary_state_are_pinned(tmp_path):
    stop = 'if [ -f "$TMPDIR/busy" ]; then notify-send "Still busy"; fi'
    settings = hooks(Stop=stop) | {"permissions": {"deny": ["Bash(terraform apply:*)"]}}
    files = {
        ".claude/settings.json": settings | {"statusLine": {"type": "command", "command": "echo ready"}},
        ".claude/output-styles/terse.md": "---\nname: terse\n---\nAnswer in one line.",
        "CLAUDE.md": "# Rules\n\nIndent with tabs.\n",
    }
    root = write(tmp_path / "app", files)
    dryrig("audit", "--write-cases", cwd=root)
    for old, new in ("deny", "ask"), ("ready", "ready now"), ("Still busy", "Busy"):
        edit(root / ".claude/settings.json", old, new)
    write(root, {name: f"{text}\nBe kind." for name, text in files.items() if name.endswith(".md")})
    cases = json.loads(dryrig("run", "--json", cwd=root).stdout)["cases"]
    failed = [case["id"].split("/")[1].split("-")[0] for case in cases if case["outcome"] == "fail"]
    assert set(failed) == {"instructions", "names", "output", "permissions", "statusline", "stop"}
    edit(root / ".claude/settings.json", '"Bash(terraform', '"Bash(helm:*)", "Bash(terraform')
    done = dryrig("audit", "--write-cases", cwd=root)
    assert (done.returncode, "+     Be kind." in done.stdout, "ask by Bash(helm:*)" in done.stdout) == (0, True, True)


def test_state_that_holds_the_time_is_left_by_an_earlier_event(tmp_path):
    once = 'if [ -f seen ]; then echo "Seen at $(cat seen)."; else date +%FT%T > seen; fi'
    root = write(tmp_path / "app", {".claude/settings.json": hooks(UserPromptSubmit=once)})
    dryrig("audit", "--write-cases", cwd=root)
    saved = (root / "tests/audit-project.dryrig.yaml").read_text()
    assert ("Seen at {time}." in saved, time.strftime("%Y-%m") in saved) == (True, False)
