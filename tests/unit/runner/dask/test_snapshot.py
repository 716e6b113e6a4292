"""What a snapshot of the project holds, and what it rejects."""

import os

import pytest

from dryrig import InvalidInput
from dryrig.config import find_config
from dryrig.runner.dask import snapshot
from support import write


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "project", {"dryrig.toml": "", "a.txt": "a"}))
    return tmp_path / "project"


def test_a_copy_keeps_modes_and_inner_links_and_nothing_private(project, tmp_path):
    write(tmp_path, {"private": "secret"})
    write(project, {"run.sh": "#!/bin/sh", "venv/pyvenv.cfg": "", ".dryrig/x": "", "sub/.env.local": "", "sub/b": ""})
    (project / "sub/in").symlink_to(project / "a.txt")
    (project / "out").symlink_to(tmp_path / "private")
    os.mkfifo(project / "pipe")
    packer = snapshot.Packer(find_config())

    copy = snapshot.unpack(packer.packed(), tmp_path / "copy")

    names = sorted(str(path.relative_to(copy)) for path in copy.rglob("*"))
    assert names == ["a.txt", "dryrig.toml", "run.sh", "sub", "sub/b", "sub/in"]
    assert os.access(copy / "run.sh", os.X_OK)
    assert not os.access(copy / "a.txt", os.X_OK)
    assert (copy / "sub/in").resolve() == copy / "a.txt"
    assert packer.notes[0].endswith("without them: out, sub/.env.local")


def test_the_workers_settings_point_into_the_copy_and_hold_nothing_else(project, tmp_path):
    settings = '[sandbox]\ntrusted = ["."]\nread = ["a.txt", "~/tools", "/opt"]\n[eval]\nkey = "private-key"'
    write(project, {"dryrig.toml": settings})
    copy = snapshot.unpack(snapshot.Packer(find_config()).packed(), tmp_path / "copy")
    config = find_config(copy)
    sandbox = config.settings.sandbox
    assert [config.resolve(path) for path in (*sandbox.trusted, sandbox.read[0])] == [copy, copy / "a.txt"]
    assert (sandbox.read[1:], config.settings.eval.key) == (("~/tools", "/opt"), None)


def test_what_cannot_be_sent_is_rejected(project, monkeypatch):
    write(project, {"venv/pyvenv.cfg": "", "venv/bin/python": ""})
    with pytest.raises(InvalidInput, match="sends no virtualenv"):
        snapshot.Packer(find_config()).add({"command": "venv/bin/python hook.py"}, project)
    with (project / "large").open("wb") as large:
        large.truncate(snapshot.MAX_BYTES + 1)
    with pytest.raises(InvalidInput, match=r"at most 256 MiB .* large exceeds that"):
        snapshot.Packer(find_config())
    monkeypatch.setenv("HOME", str(project))
    with pytest.raises(InvalidInput, match="whole home folder"):
        snapshot.Packer(find_config())
