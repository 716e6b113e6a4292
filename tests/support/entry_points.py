"""Registering profiles as another package's adapters would."""

import contextlib

from dryrig.agents import registry
from support import write


@contextlib.contextmanager
def registered(folder, monkeypatch, **entry_points):
    """Install a package in `folder` that has these `dryrig.adapters` entry points."""
    lines = ["[dryrig.adapters]", *(f"{name} = {value}" for name, value in entry_points.items())]
    files = {"METADATA": "Metadata-Version: 2.1\nName: sketches\nVersion: 1.0\n", "entry_points.txt": "\n".join(lines)}
    write(folder / "sketches-1.0.dist-info", files)
    monkeypatch.syspath_prepend(folder)
    try:
        yield
    finally:
        registry.profiles_of.cache_clear()
