"""The files that a component's text refers to, and copies of skills that do not load."""

import pytest

from dryrig import load_plugin
from dryrig.audit.components import review
from support import write

KIT = {".claude-plugin/plugin.json": {"name": "kit"}}


def skill(body, head=""):
    return f"---\ndescription: Guides\n{head}---\n{body}\n"


def reviewed(root, files):
    return [found for found in review(load_plugin(write(root, KIT | files))) if found.severity != "note"]


def links(names):
    return "\n".join(f"See [it]({name})." for name in names)


def test_every_broken_link_is_named_in_one_finding_for_each_cause(tmp_path):
    moved, gone = [f"part{number}.md" for number in range(12)], [f"gone{number}.md" for number in range(6)]
    files = {f"skills/a/resources/{name}": "" for name in moved} | {"skills/a/Forms.md": ""}
    elsewhere, case, absent = reviewed(
        tmp_path, files | {"skills/a/SKILL.md": skill(links([*moved, "forms.md", *gone]))}
    )
    assert all(name in elsewhere.message for name in [*moved, "skills/a/resources/"])
    assert [(edit.line, edit.new) for edit in elsewhere.edits] == [(4 + n, f"resources/part{n}.md") for n in range(12)]
    assert case.fix == "write Forms.md"
    assert all(name in absent.message for name in gone)


@pytest.mark.parametrize(
    ("file", "body", "fix"),
    [
        ("skills/a/SKILL.md", "Run ~/.claude/skills/a/run.py", "write ${CLAUDE_SKILL_DIR}/run.py"),
        ("commands/b.md", "Run `python3 skills/a/run.py`", "write ${CLAUDE_PLUGIN_ROOT}/skills/a/run.py"),
        ("commands/b.md", "Run ${CLAUDE_PLUGIN_ROOT}/a/run.py", "write skills/a/run.py"),
        ("commands/b.md", "Run `python3 tools/theirs.py`, and write [a report](report.md).", None),
    ],
)
def test_a_path_to_a_file_of_the_plugin_must_lead_there(tmp_path, file, body, fix):
    found = reviewed(tmp_path, {"skills/a/SKILL.md": skill("Go."), "skills/a/run.py": "", file: skill(body)})
    assert [finding.fix for finding in found] == ([fix] if fix else [])


def test_a_variable_is_not_expanded_in_a_file_that_the_model_reads(tmp_path):
    files = {"skills/a/SKILL.md": skill(links(["more.md"])), "skills/a/more.md": "Run `sh ${CLAUDE_PLUGIN_ROOT}/x.sh`"}
    assert reviewed(tmp_path, files) == []
    (found,) = reviewed(tmp_path, {"x.sh": ""})
    assert (found.code, found.component, found.line) == ("unexpanded-variable", "kit:a", 1)


def test_a_projects_skill_without_a_description_is_still_offered_and_so_no_error(tmp_path):
    (found,) = reviewed(tmp_path, {".claude/skills/a/SKILL.md": "Go.", "skills/b/SKILL.md": skill("Go.")})
    assert (found.code, found.severity) == ("no-description", "warning")


def test_a_copy_of_a_skill_that_loads_is_no_fault(tmp_path):
    files = dict.fromkeys(("skills/a/SKILL.md", ".claude-plugin/skills/a/SKILL.md"), skill("Go."))
    assert reviewed(tmp_path, files) == []
    assert [found.code for found in reviewed(tmp_path, {".claude-plugin/skills/b/SKILL.md": skill("Go.")})] == [
        "misplaced"
    ]


def test_a_skill_that_nobody_can_call_may_be_read_by_another(tmp_path):
    shared = {"skills/shared-rules/SKILL.md": skill("Go.", "disable-model-invocation: true\nuser-invocable: false\n")}
    assert [found.code for found in reviewed(tmp_path, shared)] == ["hidden"]
    assert reviewed(tmp_path, {"skills/a/SKILL.md": skill(links(["../shared-rules/SKILL.md"]))}) == []


@pytest.mark.parametrize(("author", "codes"), [("us", ["reserved-name"]), ("Anthropic", [])])
def test_a_reserved_name(tmp_path, author, codes):
    manifest = {".claude-plugin/plugin.json": {"name": "claude-kit", "author": {"name": author}}}
    assert [found.code for found in reviewed(tmp_path, manifest | {"skills/a/SKILL.md": skill("Go.")})] == codes
