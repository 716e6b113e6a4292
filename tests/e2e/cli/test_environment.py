"""The real command with a closed pipe, a full disk, a deleted folder or an ASCII locale."""

import os
import resource
import subprocess

import pytest

from support import dryrig, dryrig_command, write


def case(command, check):
    return {"id": "guard", "hook": {"command": command, "event": "Stop", "sandbox": False}, "checks": [check]}


@pytest.fixture
def project(tmp_path):
    return write(tmp_path, {".git/HEAD": "", "a.dryrig.json": case("true", "allowed")})


def run(project, *args, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, **options}
    done = subprocess.run(dryrig_command(*args), cwd=project, text=True, timeout=180, **options)
    return done.returncode, done.stderr


def test_a_closed_pipe_changes_neither_the_status_nor_what_is_saved(project):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as closed:
        assert run(project, "run", "--json", "--gate", "block", stdout=closed)[0] == 0
    assert list(project.glob(".dryrig/runs/*/gate.json"))


def test_output_to_a_full_disk_is_an_error(project):
    with open("/dev/full", "wb") as full:
        assert run(project, "schema", stdout=full) == (3, "error: cannot write the output: No space left on device\n")


def test_a_run_that_cannot_be_saved_leaves_the_earlier_one_whole(project):
    assert run(project, "run") == (0, "")
    before = {file: file.read_bytes() for file in project.rglob("*") if file.is_file()}
    status, output = run(project, "run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600)))
    assert (status, output.startswith("error: cannot write .dryrig/runs/")) == (3, True), output
    assert {file: file.read_bytes() for file in before} == before


def test_a_deleted_folder(tmp_path):
    (gone := tmp_path / "gone").mkdir()
    status, output = run(gone, "run", preexec_fn=gone.rmdir)
    assert (status, output) == (3, "error: the current folder no longer exists; change to one that does\n")


def test_accents_under_the_c_locale(project):
    write(project, {"a.dryrig.json": case("echo café >&2; exit 2", {"blocked": {"reason": "café"}})})
    done = dryrig("run", cwd=project, env={"LC_ALL": "C"})
    assert done.returncode == 0, done.stdout + done.stderr


def test_accents_give_no_traceback_when_utf8_mode_is_turned_off(project):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    prints_an_accent = case(r"printf 'caf\303\251' >&2; exit 2", {"blocked": {"reason": "café"}})
    write(project, {"a.dryrig.json": {**prints_an_accent, "id": "café"}, "é.dryrig.json": case("true", "allowed")})
    done = dryrig("run", "--output", "out", cwd=project, env=ascii_only)
    assert done.returncode == 0, done.stdout + done.stderr

    write(project, {"a.dryrig.json": case("echo café", "allowed")})
    done = dryrig("run", "a.dryrig.json", cwd=project, env=ascii_only)
    assert (done.returncode, done.stderr.startswith("error: a.dryrig.json:")) == (2, True), done.stderr
