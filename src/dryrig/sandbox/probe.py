"""A self-test of the sandbox on this machine, with real processes."""

import os
import socket
import sys
from typing import NamedTuple

from dryrig.sandbox import bubblewrap
from dryrig.sandbox.process import ChildProcess
from dryrig.sandbox.workspace import Workspace

# Exits 0 only if it cannot see the host's files, has no capabilities and runs under a seccomp filter.
_SELF_TEST = """test ! -e "$1" || { echo "the host's files are visible" >&2; exit 1; }
while read -r key value; do case $key$value in CapEff:*[!0]* | Seccomp:0) echo "$key $value" >&2; exit 1; esac
done </proc/self/status"""
_NAME, _PORT = "dryrig-probe.test", 8080


class Feature(NamedTuple):
    """One feature of the sandbox, and whether it works on this machine."""

    name: str
    works: bool
    detail: str


def probe_sandbox() -> list[Feature]:
    """Test each feature of the sandbox. Raise SetupError, with the fix, if there is no working sandbox at all."""
    with Workspace(sandboxed=True) as workspace:
        argv = ["/bin/sh", "-c", _SELF_TEST, "probe", str(workspace.scratch)]
        finished = _run(workspace, argv).finished()
        if finished.exit_code != 0:
            raise bubblewrap.setup_error(finished.stderr)
        detail = "a real process ran with no host files, no capabilities and a seccomp filter"
        return [Feature("sandbox", True, detail), _egress(workspace), _overlay(workspace)]


def _overlay(workspace: Workspace) -> Feature:
    if workspace.copies.overlay_place(workspace.project):
        return Feature("overlay", True, "large folders are mounted, not copied")
    needs = "overlays need Linux 5.11, and a temp folder that is not itself on an overlay"
    return Feature("overlay", False, f"large folders are copied once and then kept in sync; {needs}")


def _egress(workspace: Workspace) -> Feature:
    if gap := workspace.egress.gap:
        return Feature("egress", False, f"{gap}. The scripted model is still reached. {bubblewrap.REMEDY}")
    python = os.path.abspath(sys.executable)
    _run(workspace, [python, "-I", "-S", "-c", f"import socket; socket.create_connection(({_NAME!r}, 443), 5)"])
    if [(attempt.host, attempt.port) for attempt in workspace.egress.events()] != [(_NAME, 443)]:
        return Feature("egress", False, 'a connection was refused, but not recorded by name; use egress="deny"')
    return Feature("egress", True, "a connection was refused, and its host and port recorded")


def _run(workspace: Workspace, argv: list[str]) -> ChildProcess:
    listeners = {_PORT: socket.socket.close}
    with ChildProcess(workspace, argv, env=workspace.environment(), timeout=30, listeners=listeners) as child:
        while child.wait():
            pass
    return child
