import sqlite3
from pathlib import Path

import pytest

from support import write
from support.sync import SqlRows


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "project", {"dryrig.toml": ""}))
    return Path.cwd()


@pytest.fixture
def sqlite(project, tmp_path):
    file = tmp_path / "team.sqlite"
    rows = SqlRows(lambda: sqlite3.connect(file, isolation_level=None), "?", f"sqlite:///{file}")
    write(project, {"dryrig.toml": rows.config})
    return rows
