"""The location of dryrig's cache."""

import os
from pathlib import Path


def cache_root() -> Path:
    if chosen := os.environ.get("DRYRIG_CACHE_DIR"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    shared = os.environ.get("XDG_CACHE_HOME", "")
    return Path(shared if os.path.isabs(shared) else os.path.expanduser("~/.cache"), "dryrig")
