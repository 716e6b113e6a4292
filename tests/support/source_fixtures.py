"""Fixtures for the tests of npm and git sources."""

import os

import pytest


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().startswith(("npm_", "git_")) or "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DRYRIG_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
