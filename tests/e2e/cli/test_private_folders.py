"""Traces hold what a hook or a pipeline said, so only their owner may read them."""

import shutil
import stat
import subprocess

import pytest

from support import DATA, dryrig_command, write

CASE = {"id": "a", "hook": {"command": "true", "event": "Stop"}, "checks": ["allowed"]}


def run(project, *args, umask=0):
    subprocess.run(dryrig_command(*args), cwd=project, umask=umask, check=True, capture_output=True, timeout=180)


def modes(folder):
    paths = [path for path in (folder, *folder.rglob("*")) if not path.is_symlink()]
    return {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in paths}


PRIVATE = {(True, 0o700), (False, 0o600)}


def test_runs_are_private_whatever_the_umask_and_reports_are_the_users_to_share(tmp_path):
    fixture = {"id": "f", "input": {"query": "q"}, "class_expected": "a"}
    write(tmp_path, {"a.dryrig.json": CASE, "fixtures/f.json": fixture})
    run(tmp_path, "run", "a.dryrig.json", "--gate", "block", "--output", "out")
    run(tmp_path, "rescore", "latest")
    run(tmp_path, "history")
    run(tmp_path, "sync")
    run(tmp_path, "merge", "latest", umask=0o277)
    assert modes(tmp_path / ".dryrig") == PRIVATE
    assert modes(tmp_path / "out") == {(True, 0o777), (False, 0o666)}


@pytest.mark.parametrize("arguments", [[], ["--resume", "latest"]], ids=["new", "resumed"])
def test_folders_that_a_release_left_open_are_closed_and_links_are_not_followed(tmp_path, arguments):
    write(tmp_path, {"a.dryrig.json": CASE, "shared/notes.txt": ""})
    shutil.copytree(DATA / "formats/1/run", tmp_path / ".dryrig/runs/old")
    (tmp_path / ".dryrig/folder").symlink_to(tmp_path / "shared")
    (tmp_path / ".dryrig/file").symlink_to(tmp_path / "shared/notes.txt")
    subprocess.run(["chmod", "-R", "go+rX", tmp_path], check=True)
    before = modes(tmp_path / "shared")
    run(tmp_path, "run", *arguments)
    assert modes(tmp_path / ".dryrig") == PRIVATE
    assert modes(tmp_path / "shared") == before
