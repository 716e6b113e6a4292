"""Repeated runs share an overlay's lower layer and its git objects. Each must find what a plain copy would give."""

import gc
import os

import pytest

from dryrig.agents.world.world import parse_world
from dryrig.core.batch import Batch
from dryrig.sandbox import copies
from dryrig.sandbox.probe import probe_sandbox
from dryrig.sandbox.process import run_process
from dryrig.sandbox.workspace import Workspace
from support.sandbox import program, write

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("git")]

LOOK = """git fsck --no-dangling && git log --all --format='%H %D' && git ls-files -s && git diff-files --name-only
git status --short --ignored; git remote | xargs -r git ls-remote
git add -A && git -c user.name=a commit -qm more --allow-empty && git show --name-status --format=
echo changed > top; rm src/a; mkdir -p new/deep; echo > new/deep/file; : >> tool; chmod 600 src.txt"""
WORLDS = [
    {"git": {}},
    {"git": {}, "files": {"src/a": "replaced", "added/file": "new", "more.log": "ignored"}},
    {"git": {}, "files": {".gitignore": "src/deep\n"}},
    {"git": {"dirty": {"top": "x", "src/b": None}, "staged": {"src/new": "y"}, "untracked": {"tool": "z"}}},
    {"git": {"commits": [{"message": "a"}, {"message": "b", "files": {"src/deep/c": None}}], "remote": {"ahead": 1}}},
]


@pytest.fixture
def project(tmp_path, monkeypatch):
    if not {feature.name: feature.works for feature in probe_sandbox()}["overlay"]:
        pytest.skip("needs overlays")
    monkeypatch.setattr(copies, "_SMALL_REPEATED_FOLDER", 0)
    for name in ("top", "src/a", "src/b", "src/deep/c", "src.txt", "old.log", ".git/HEAD"):
        os.utime(write(tmp_path / "project" / name, name), (5, 5))
    write(tmp_path / "project/.gitignore", "*.log\n")
    program(tmp_path / "project/tool", "true")
    (tmp_path / "project/link").symlink_to("src/a")
    return tmp_path / "project"


def look(project, world, *, repeated):
    with Workspace(sandboxed=True, repeated=repeated) as workspace:
        workspace.copy_in(project, without=[".git"])
        parse_world({**world, "git": {"branch": "work", **world["git"]}}).build(workspace)
        assert bool(workspace.copies.mounted) == repeated
        workspace.changes.watch()
        seen = run_process(workspace, ["sh", "-ec", LOOK], env=workspace.environment(), timeout=60)
        assert (seen.exit_code, seen.stderr) == (0, "")
        states = workspace.changes.file_states(changed_only=True) if repeated else workspace.file_states()
        changed = [state for state in states if not state.path.startswith(".git/")]
        return seen.stdout, [state for state in changed if repeated or state.change != "unchanged"]


def test_each_run_of_a_batch_finds_the_repository_that_a_copy_has(project):
    expected = [look(project, world, repeated=False) for world in WORLDS]
    assert len({stdout for stdout, _ in expected}) == len(WORLDS)
    with Batch().joined():
        assert [look(project, world, repeated=True) for world in [*WORLDS, WORLDS[0]]] == [*expected, expected[0]]


def test_the_shared_objects_are_read_only_and_end_with_the_batch(project):
    with Batch().joined(), Workspace(sandboxed=True, repeated=True) as workspace:
        workspace.copy_in(project, without=[".git"])
        parse_world({"git": {"branch": "work"}}).build(workspace)
        script = "cd $(cat .git/objects/info/alternates) && ls pack/*.pack && ! touch pack/new"
        assert run_process(workspace, ["sh", "-c", script], env=workspace.environment(), timeout=30).exit_code == 0
        shared = workspace.mounts[-1].host
    gc.collect()
    assert not shared.exists()
