"""Edits change what they name and nothing else, and reach the disk all together or not at all."""

import json
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig.agents.loader.front_matter import parse_markdown
from dryrig.audit.fixes.changes import CannotFix, Conflict, Plan, write_changes
from dryrig.audit.fixes.patches import patch_of
from dryrig.audit.fixes.repairs import repaired
from dryrig.audit.fixes.replacements import spans_for
from dryrig.core.edits import MakeExecutable, Move, Repair, Replace
from support import write


def replaced(file, text, old, new, line=None):
    for span in sorted(spans_for(Replace(file, line, old, new), text), reverse=True):
        text = text[: span.start] + span.text + text[span.end :]
    return text


def planned(root, *fixes):
    plan = Plan(root)
    for edits in fixes:
        plan.add(edits)
    return plan.changes()


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file())
    return {str(path.relative_to(root)): (path.read_bytes(), path.stat().st_mode & 0o100) for path in files}


@pytest.mark.parametrize(
    ("file", "text", "old", "new", "expected"),
    [
        ("a.json", r'["caf\u00e9\/x y"]', "café/x y", '"café/x" y', r'["\"café/x\" y"]'),
        ("a.json", r'["\u00e9\nexit 1"]', "exit 1", "exit 2", r'["\u00e9\nexit 2"]'),
        ("a.json", '{"matcher":"bash","command":"bash x"}', "bash", "Bash", '{"matcher":"Bash","command":"bash x"}'),
        ("a.sh", "exit 10\r\nexit 1\r\nexit 1\r\n", "exit 1", "a\nb", "exit 10\r\na\r\nb\r\nexit 1\r\n"),
        ("a.md", "---\nrun: $R/a b # why\n---\n", "$R/a b", '"$R/a" b', '---\nrun: "\\"$R/a\\" b" # why\n---\n'),
        ("a.md", "---\nrun: 'it''s'\n---\n", "it's", "it's 'x'", "---\nrun: 'it''s ''x'''\n---\n"),
        ("a.md", "---\ntools: [read, 'grep']\n---\n", "read", "Read", "---\ntools: [Read, 'grep']\n---\n"),
        ("a.md", "See $1-notes and $10.", "$1", "$0", "See $0-notes and $10."),
        ("a.md", 'Say "a".', "a", '"b"', 'Say ""b"".'),
    ],
)
def test_a_replacement_is_written_as_its_place_needs(file, text, old, new, expected):
    assert replaced(file, text, old, new) == expected


TEXT = st.text("ab \"'\\\n:#$é😀", min_size=1, max_size=6)


@given(TEXT, TEXT, st.booleans())
def test_any_string_of_json_can_be_replaced_by_any_other(old, new, is_ascii):
    text = json.dumps({"first": 1, "command": old}, ensure_ascii=is_ascii)
    assert json.loads(replaced("a.json", text, old, new)) == {"first": 1, "command": new}


@pytest.mark.parametrize(
    "description",
    ["Use it: now.\n\nContext: x\nuser: hi\nassistant: 'ok'", '"Tidy" it: "now" ok', "Fixes issue #12", "a: b\n  c: d"],
)
def test_repaired_front_matter_has_the_text_as_it_was_written(description):
    text = f"---\nname: a # kept\ndescription: {description}\nmodel: opus\n---\nBody: x\n"
    fixed = repaired(Repair("a.md", "front-matter"), text.encode()).decode()
    markdown = parse_markdown(fixed, "a.md")
    assert markdown.front_matter.data == {"name": "a", "description": description, "model": "opus"}
    assert fixed.startswith("---\nname: a # kept\n")
    assert markdown.body == "Body: x\n"


def test_a_repair_of_front_matter_takes_no_key_for_text():
    text = "---\ndescription: Scans.\nflags:\n  - description: Format (default: json)\n---\n"
    fixed = parse_markdown(repaired(Repair("a.md", "front-matter"), text.encode()).decode(), "a.md")
    assert fixed.front_matter.data == {"description": "Scans.", "flags": [{"description": "Format (default: json)"}]}


def test_a_replacement_in_code_stays_on_its_line():
    assert replaced("a.sh", "exit $status\nexit 1\n", "exit 1", "exit 2", line=1) == "exit $status\nexit 1\n"


@pytest.mark.parametrize(
    ("what", "before", "after"),
    [
        ("trailing-commas", '{"a": [",]",\r\n],\r\n}', '{"a": [",]"\r\n]\r\n}'),
        ("trailing-commas", '{"a": 1, // a comment is not deleted\n}', None),
        ("wrap-hooks", '{"a":1,"Stop":[{"x":"},"}],"b":2}', '{"a":1,"hooks": {"Stop":[{"x":"},"}]},"b":2}'),
        ("wrap-hooks", '{\r\n\t"Stop": [\r\n\t]\r\n}', '{\r\n\t"hooks": {\r\n\t\t"Stop": [\r\n\t\t]\r\n\t}\r\n}'),
        ("wrap-hooks", '{"Stop":[],"env":{},"Setup":[]}', None),
        ("encoding", "\ufeff{}\r\n", "{}\r\n"),
    ],
)
def test_a_repair_keeps_the_rest_of_the_file(what, before, after):
    assert repaired(Repair("a", what), before.encode()).decode() == (after or before)


def test_the_same_edit_from_two_findings_is_made_once_and_different_ones_conflict(tmp_path):
    write(tmp_path, {"a.sh": "exit 1\nexit 1\n"})
    edit = Replace("a.sh", 1, "exit 1", "exit 2")
    assert planned(tmp_path, [edit], [edit])[0].new.content == b"exit 2\nexit 1\n"
    with pytest.raises(Conflict):
        planned(tmp_path, [edit], [Replace("a.sh", 1, "exit 1", "exit 0")])


@pytest.mark.parametrize(
    ("name", "text"), [("a.json", '{"Stop": [1], "stop": [2]}'), ("a.md", "---\nStop: 1\nstop: 2\n---\n")]
)
def test_a_key_is_not_renamed_to_one_that_exists(tmp_path, name, text):
    with pytest.raises(CannotFix, match="would be lost"):
        planned(write(tmp_path, {name: text}), [Replace(name, 1, "stop", "Stop")])


@pytest.mark.parametrize(
    "edit",
    [MakeExecutable("out/a"), MakeExecutable("../outside/a"), MakeExecutable(".git/a"), Move("own", "out/b")],
    ids=str,
)
def test_no_edit_leaves_the_source(tmp_path, edit):
    write(tmp_path, {"outside/a": "", "source/own": "", "source/.git/a": ""})
    (tmp_path / "source/out").symlink_to("../outside")
    with pytest.raises(CannotFix, match="leads out"):
        planned(tmp_path / "source", [edit])


def test_writing_keeps_modes_and_links(tmp_path):
    write(tmp_path, {"real": "old"})
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    write_changes(tmp_path, planned(tmp_path, [Replace("link", 1, "old", "new"), MakeExecutable("link")]))
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "real").read_text(), (tmp_path / "real").stat().st_mode & 0o777) == ("new", 0o750)


@pytest.mark.parametrize("meanwhile", [{"b": "old, edited"}, {"c": "in the way"}])
def test_nothing_is_written_if_one_file_has_changed(tmp_path, meanwhile):
    changes = planned(write(tmp_path, {"a": "old", "b": "old"}), [Replace("a", 1, "old", "new"), Move("b", "c")])
    before = contents(write(tmp_path, meanwhile))
    with pytest.raises(CannotFix, match="changed while"):
        write_changes(tmp_path, changes)
    assert contents(tmp_path) == before


@pytest.mark.needs("git")
def test_git_makes_the_same_changes_from_the_patch(tmp_path):
    files = {'my "é".sh': "a\r\nold\r\n\fb", "deep/skill/a b.md": "old\n", "deep/skill/empty": "", "run": "x\n"}
    edits = [Replace('my "é".sh', 2, "old", "new"), Replace("deep/skill/a b.md", 1, "old", "new")]
    edits += [Move("deep/skill", "skills/a"), MakeExecutable("run"), Repair("wide", "encoding")]
    for name in ("written", "patched"):
        (write(tmp_path / name, files) / "wide").write_bytes(os.urandom(99).hex().encode("utf-16"))
    (tmp_path / "patched/wide").write_bytes((tmp_path / "written/wide").read_bytes())
    changes = planned(tmp_path / "written", edits)
    write_changes(tmp_path / "written", changes)
    subprocess.run(["git", "apply"], input=patch_of(changes).encode(), cwd=tmp_path / "patched", check=True)
    assert contents(tmp_path / "patched") == contents(tmp_path / "written")
    assert sorted(os.listdir(tmp_path / "written")) == ['my "é".sh', "run", "skills", "wide"]
