"""Unusual files, read through the features that use them."""

import os
import shutil
from pathlib import Path

import pytest

from dryrig import InvalidInput, load_plugin, run_agent
from dryrig.audit.components import read_marketplace
from dryrig.config import Config
from dryrig.evals.lock import read_lock
from dryrig.files.documents import read_bytes
from dryrig.runs.reader import SavedRun
from support import DATA, write


def test_names_that_no_file_can_have(tmp_path):
    with pytest.raises(InvalidInput, match="no file can have"):
        Config(tmp_path).resolve("a\0")
    with pytest.raises(InvalidInput, match="no file can have"):
        read_bytes(tmp_path / "a\0")
    with pytest.raises(InvalidInput, match="is not UTF-8"):
        load_plugin("caf\udce9")


def test_a_lock_that_powershell_saved_opens_and_a_damaged_one_names_its_line(tmp_path):
    sample, copy = DATA / "formats/lock-1/dryrig.lock.json", tmp_path / "lock.json"
    copy.write_text(sample.read_text(), encoding="utf-16")
    assert read_lock(copy) == read_lock(sample)
    copy.write_text('{\n"format": 1,\n?}')
    with pytest.raises(InvalidInput, match=r"lock\.json:3: the lock is damaged"):
        read_lock(copy)


def test_a_pipe_in_a_run_folder_is_not_waited_for(tmp_path):
    folder = Path(shutil.copytree(DATA / "formats/store-1/shard", tmp_path / "run"))
    (folder / "plan.json").unlink()
    os.mkfifo(folder / "plan.json")
    with pytest.raises(InvalidInput, match=r"plan\.json: not a regular file"):
        _ = SavedRun(folder).plan


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_control_characters_in_front_matter_count_as_they_do_for_the_cli(cli, tmp_path):
    forms = ("description: one{}two", "x: y{}description: one", "{}description: one", "description: one\n# a{}")
    headers = [form.format(character) for form in forms for character in "\0\x01\r\x1b\x85\u2028"]
    skills = {f"skills/s{number}/SKILL.md": f"---\n{header}\n---\nBody\n" for number, header in enumerate(headers)}
    root = write(tmp_path, {".claude-plugin/plugin.json": {"name": "demo"}, **skills})
    offered = run_agent("hello", cli=cli, plugin_dir=root, sandbox=False, strict=False).model_requests[0].skills
    expected = {skill.name for skill in load_plugin(root, cli=cli).skills if skill.offered}
    assert 0 < len(expected) < len(headers)
    assert {name for name in offered if name.startswith("demo:")} == expected


@pytest.mark.parametrize(
    "change",
    [{"name": "My Market"}, {"name": ""}, {"name": "a..b"}, {"owner": {}}, {"metadata": None}, {"version": 1}],
    ids=str,
)
def test_a_marketplace_that_claude_code_cannot_add(change, tmp_path):
    """As `claude plugin marketplace add` of 2.1.358 answered."""
    sound = {"name": "A.b_c-1", "owner": {"name": "us"}, "plugins": [{"name": "demo", "source": "./"}]}
    for listing, codes in ((sound, []), (sound | change, ["marketplace-invalid"])):
        write(tmp_path, {".claude-plugin/marketplace.json": listing})
        assert [warning.code for warning in read_marketplace(tmp_path, "claude").diagnostics] == codes


def test_a_command_beside_the_manifest_is_not_also_taken_for_a_skill(tmp_path):
    files = {"plugin.json": {"name": "demo"}, "commands/go.md": "---\nname: go\ndescription: Go\n---\nGo"}
    write(tmp_path / ".claude-plugin", files)
    (message,) = [warning.message for warning in load_plugin(tmp_path).warnings if warning.code == "misplaced"]
    assert "SKILL.md" not in message
