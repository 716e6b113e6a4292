"""Trying what the sandbox can do on this machine, with real processes."""

from __future__ import annotations

import os
import socket
import sys
from collections.abc import Iterator
from typing import NamedTuple

from dryrig.sandbox import bubblewrap
from dryrig.sandbox.process import Child
from dryrig.sandbox.workspace import Workspace

# It ends well only if it cannot see the host, has no capability and runs under a filter.
_SELF_TEST = """test ! -e "$1" || { echo "the host's files are visible" >&2; exit 1; }
while read -r key value; do case $key$value in CapEff:*[!0]* | Seccomp:0) echo "$key $value" >&2; exit 1; esac
done </proc/self/status"""
_NAME, _PORT = "dryrig-probe.test", 8080


class Ability(NamedTuple):
    name: str
    works: bool
    detail: str


def abilities() -> Iterator[Ability]:
    """Raises SetupError, with the remedy, if nothing can be confined. The other abilities can be done without."""
    with Workspace(confined=True) as workspace:
        argv = ["/bin/sh", "-c", _SELF_TEST, "probe", str(workspace.scratch)]
        if (finished := _run(workspace, argv).finished()).exit_code != 0:
            raise bubblewrap.refusal(finished.stderr)
        yield Ability("sandbox", True, "a real process ran with no host files, no capabilities and a seccomp filter")
        yield _egress(workspace)
        if workspace.copies.overlay_place(workspace.project):
            yield Ability("overlay", True, "large folders are mounted, not copied")
        else:
            why = "it needs bubblewrap 0.11 and Linux 5.11, and a temp folder that is not itself on an overlay"
            yield Ability("overlay", False, f"large folders are copied once and then kept in step; {why}")


def _egress(workspace: Workspace) -> Ability:
    if gap := workspace.egress.gap:
        return Ability("egress", False, f"{gap}. The scripted model is still reached. {bubblewrap.REMEDY}")
    python = os.path.abspath(sys.executable)
    _run(workspace, [python, "-I", "-S", "-c", f"import socket; socket.create_connection(({_NAME!r}, 443), 5)"])
    if [(attempt.host, attempt.port) for attempt in workspace.egress.events()] != [(_NAME, 443)]:
        return Ability("egress", False, 'a connection was refused, but not recorded by name; use egress="deny"')
    return Ability("egress", True, "a connection was refused, and its host and port recorded")


def _run(workspace: Workspace, argv: list[str]) -> Child:
    listeners = {_PORT: socket.socket.close}
    with Child(workspace, argv, env=workspace.environment(), timeout=30, listeners=listeners) as child:
        while child.wait():
            pass
    return child
