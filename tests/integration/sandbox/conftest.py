import os
import socket
import tempfile

import pytest

from support.sandbox import web_server


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A made-up home, and the system's tools first on PATH."""
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PATH", f"/usr/bin:/bin:{os.environ['PATH']}")
    for name in ("PYENV_ROOT", "PYENV_VERSION", "XDG_DATA_HOME", "UV_PYTHON_INSTALL_DIR", "RUSTUP_HOME"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    folder = tmp_path / "here"
    (folder / ".git").mkdir(parents=True)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def temp(tmp_path, monkeypatch):
    """Where workspaces are made."""
    folder = tmp_path / "temp"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return folder


@pytest.fixture
def server():
    with web_server() as started:
        yield started


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """This process's resolver: it knows the names put here and localhost, and asks nobody else."""
    known = {"localhost": "127.0.0.1", "127.0.0.1": "127.0.0.1", "127.0.0.2": "127.0.0.2"}

    def look_up(host, port, *_, **__):
        if host not in known:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        address = known[host]() if callable(known[host]) else known[host]
        return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (address, port))]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return known
