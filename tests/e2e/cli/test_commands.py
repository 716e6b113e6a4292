"""`dryrig init`, `doctor` and `schema`."""

import json

import pytest

from support import dryrig, hooks, write

PLUGIN = {
    ".claude-plugin/plugin.json": {"name": "demo"},
    "hooks/hooks.json": hooks(
        "Edit|Write", PreToolUse={"type": "command", "command": 'sh "${CLAUDE_PLUGIN_ROOT}/a.sh"', "if": "Write(*.env)"}
    ),
    "a.sh": "true",
    "skills/notes/SKILL.md": "---\ndescription: For notes.\n---\nBody.",
    "commands/greet.md": "Greet.",
    "agents/checker.md": "---\nname: checker\ndescription: Checks.\n---\nYou check.",
}


def test_init_writes_a_case_for_each_part_that_passes_until_the_part_breaks(tmp_path):
    assert dryrig("init", "--trust", cwd=write(tmp_path, PLUGIN)).returncode == 0

    def outcomes():
        cases = json.loads(dryrig("run", "--json", cwd=tmp_path).stdout)["cases"]
        return {(case["id"].split("/")[1].split("-")[0], case["outcome"]) for case in cases}

    parts = ["pretooluse", "skill", "command", "agent"]
    assert outcomes() == {(part, "pass") for part in (*parts, "names", "other")}
    for name in ("a.sh", "skills/notes/SKILL.md", "commands/greet.md", "agents/checker.md"):
        (tmp_path / name).unlink()
    assert outcomes() >= {(part, "fail") for part in parts}


def test_init_in_an_empty_folder_gives_an_example_and_overwrites_nothing(tmp_path):
    assert dryrig("init", cwd=tmp_path).returncode == 0
    assert dryrig("run", cwd=tmp_path).returncode == 0
    write(tmp_path, {"tests/starter.dryrig.yaml": "mine"})
    assert dryrig("init", cwd=tmp_path).returncode == 2
    assert (tmp_path / "tests/starter.dryrig.yaml").read_text() == "mine"


@pytest.mark.sandbox
def test_doctor_on_a_machine_that_has_everything(tmp_path):
    done = dryrig("doctor", cwd=tmp_path)
    assert done.returncode == 0
    assert "2.1.358 completed a scripted turn" in done.stdout


def test_doctor_gives_the_fix_for_what_is_missing(tmp_path):
    done = dryrig("doctor", "--json", cwd=tmp_path, env={"PATH": str(tmp_path), "DRYRIG_CLAUDE": "/no/claude"})
    missing = {row["name"]: row["detail"] for row in json.loads(done.stdout)["checks"] if row["status"] == "missing"}
    assert done.returncode == 3
    assert "/no/claude" in missing["claude"]
    assert "sandbox=False" in missing["sandbox"]


def test_schema_prints_json(tmp_path):
    assert "file_absent" in str(json.loads(dryrig("schema", cwd=tmp_path).stdout))
    assert "trusted" in str(json.loads(dryrig("schema", "--config", cwd=tmp_path).stdout))
