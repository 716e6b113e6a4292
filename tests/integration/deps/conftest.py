import os
import shutil
import sys

import pytest

from support.registries import running_registry, use_only


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """The only registry, with the packages greet (Python and npm). PATH has this Python, its uv, and the system."""
    with running_registry() as running:
        running.add_python("greet")
        running.add_npm("greet")
        folders = [os.path.dirname(path) for path in (sys.executable, shutil.which("npm") or "/usr/bin/npm")]
        use_only(running, tmp_path / "home", monkeypatch)
        monkeypatch.setenv("PATH", os.pathsep.join([*folders, "/usr/bin", "/bin"]))
        monkeypatch.chdir(tmp_path)
        yield running
