"""The version of an installed CLI."""

from __future__ import annotations

import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

from dryrig.agents.registry import CLIS, adapter_for
from dryrig.core.errors import DryrigError


def installed_version(cli: str) -> str | None:
    """None if the CLI is not installed, or does not say. Only a built-in one is known to take `--version`."""
    try:
        program = adapter_for(cli).find_program() if cli in CLIS else None
        return _version(program, program.stat().st_mtime_ns) if program else None
    except (DryrigError, OSError, subprocess.SubprocessError):
        return None


@functools.cache
def _version(program: Path, _changed_at: int) -> str | None:
    with tempfile.TemporaryDirectory(prefix="dryrig-version-") as home:
        env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home}
        done = subprocess.run(
            [program, "--version"], cwd=home, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
    found = re.search(rb"\d+\.\d+[\w.+-]*", done.stdout)
    return found[0].decode() if found and done.returncode == 0 else None
