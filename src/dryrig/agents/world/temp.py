"""The `temp` argument: the files that a hook finds in its temporary folder."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dryrig.core.errors import SetupError
from dryrig.sandbox.process import run_process
from dryrig.sandbox.workspace import Workspace

_SECONDS = 30.0


def write_temp(workspace: Workspace, files: Mapping[str, Any]) -> None:
    for path, content in files.items():
        # Only a command can reach the sandbox's temporary folder.
        argv = ["/bin/sh", "-c", 'mkdir -p "${1%/*}" && cat >"$1"', "sh", f"{workspace.inner_temp}/{path}"]
        env, data = workspace.environment(), workspace.encode(content)
        if (result := run_process(workspace, argv, env=env, timeout=_SECONDS, stdin=data)).exit_code != 0:
            raise SetupError(f"cannot write {path} into the temporary folder: {result.stderr.strip()}")
