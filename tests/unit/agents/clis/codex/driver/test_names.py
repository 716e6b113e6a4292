"""Codex's names for skills."""

import pytest

from dryrig.agents.clis.codex.driver.names import CodexNames


@pytest.mark.parametrize(
    ("command", "read"),
    [
        ("cat /s/one/notes/SKILL.md", ["one:notes"]),
        ("cd /s/two/notes && head -n 99 SKILL.md", ["two:notes"]),
        ("pwd\nsed -n '1,9p' r0/plan/SKILL.md | nl", ["plan"]),
        ("cat notes/SKILL.md", []),
        ("ls /s/plan/SKILL.md; echo cat /s/plan/SKILL.md", []),
        ("cat a > /s/plan/SKILL.md", []),
        ("sed -i s/a/b/ /s/plan/SKILL.md", []),
    ],
)
def test_a_skill_is_read_only_if_its_file_is_printed(command, read):
    folders = {"one:notes": "one/notes", "two:notes": "two/notes", "plan": "plan"}
    names = CodexNames("/p", skills={name: f"/s/{folder}/SKILL.md" for name, folder in folders.items()})
    assert names.skills_read(command) == read
