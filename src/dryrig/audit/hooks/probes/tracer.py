"""Instrumentation that exposes a hook's hidden failures: missing programs, discarded stderr and caught exceptions."""

from __future__ import annotations

import json
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dryrig.sandbox.trees import read_regular_file
from dryrig.sandbox.workspace import Workspace

_MAX_LOG = 2**20
# The stderr of these programs is kept even if the hook discards it.
_WRAPPED_PROGRAMS = ("grep", "egrep", "jq", "sed", "awk", "cat", "python3", "node")
_PYTHON_TRACER = """
import os, sys

def trace(frame, event, argument):
    file = frame.f_code.co_filename
    if not os.path.abspath(file).startswith(ROOT) or file.startswith("<"):
        return None
    frame.f_trace_lines = False
    if event == "exception":
        text = " ".join(str(argument[1]).split())[:200]
        with open(LOG, "a") as log:
            print(file, frame.f_lineno, argument[0].__name__, text, sep="\\t", file=log)
    return trace

sys.settrace(trace)
"""
_NODE_TRACER = """
try {
  const session = new (require("inspector").Session)();
  const files = new Map();
  session.connect();
  session.on("Debugger.scriptParsed", ({ params }) => files.set(params.scriptId, params.url));
  session.on("Debugger.paused", ({ params }) => {
    const own = params.callFrames.find((frame) => (files.get(frame.location.scriptId) || "").includes(ROOT));
    const [first] = String((params.data || {}).description).split("\\n");
    const [kind, ...text] = first.split(": ");
    if (own) {
      const fields = [files.get(own.location.scriptId), own.location.lineNumber + 1, kind, text.join(": ")];
      require("fs").appendFileSync(LOG, fields.join("\\t").slice(0, 600) + "\\n");
    }
  });
  session.post("Debugger.enable");
  session.post("Debugger.setPauseOnExceptions", { state: "all" });
} catch {}
"""


class TracerLog(NamedTuple):
    """What the tracer saw in one run."""

    missing_calls: Sequence[str] = ()
    exceptions: Sequence[tuple[str, int, str]] = ()  # The base name of the file, the line, and "Type: message".
    stderr: Sequence[str] = ()  # One text for each call of a helper.


def install_tracer(workspace: Workspace, root: str, missing: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    """Write the tracer for the code under `root`, and return the variables that switch it on, added to `env`'s.

    Each of the `missing` programs gets a stub that logs the call and fails.
    """
    folder, inner = workspace.state / "tracing", f"{workspace.inner_state}/tracing"
    search_path = workspace.environment()["PATH"]
    stubs = {name: f"echo {name} >>{shlex.quote(inner)}/called\nexit 127" for name in missing}
    for name in _WRAPPED_PROGRAMS:
        if real := shutil.which(name, path=search_path):
            # A form feed separates the stderr of one call from that of the next.
            call = f'exec 2>>{shlex.quote(inner)}/stderr\nprintf "\\f" >&2\nexec {shlex.quote(real)} "$@"'
            stubs[name] = f"PATH={shlex.quote(search_path)}:$PATH\n{call}"
    (folder / "bin").mkdir(parents=True)
    for name, script in stubs.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o755)
    root, log, preload = map(json.dumps, (root, f"{inner}/raised", f"{inner}/preload.cjs"))
    (folder / "sitecustomize.py").write_text(f"ROOT, LOG = {root}, {log}\n{_PYTHON_TRACER}")
    (folder / "preload.cjs").write_text(f"const ROOT = {root}, LOG = {log};\n{_NODE_TRACER}")
    return {
        "PATH": f"{inner}/bin{os.pathsep}{env.get('PATH', search_path)}",
        "PYTHONPATH": os.pathsep.join(filter(None, (inner, env.get("PYTHONPATH", workspace.env.get("PYTHONPATH"))))),
        "NODE_OPTIONS": f"--require {preload} {env.get('NODE_OPTIONS', '')}".rstrip(),
    }


def read_tracer_log(workspace: Workspace) -> TracerLog:
    """Return what the tracer recorded. The hook can write to the log too, so malformed lines are skipped."""
    folder = workspace.state / "tracing"
    if folder.is_symlink():  # The hook may have replaced the folder with a link.
        return TracerLog()
    logs = {name: read_regular_file(folder / name, _MAX_LOG) or "" for name in ("called", "raised", "stderr")}
    exceptions = [
        (os.path.basename(row[0]), int(row[1]), f"{row[2]}: {row[3]}")
        for row in (line.split("\t", 3) for line in logs["raised"].splitlines())
        if len(row) == 4 and row[1].isdecimal() and len(row[1]) < 9
    ]
    return TracerLog(logs["called"].split(), list(dict.fromkeys(exceptions)), logs["stderr"].split("\f"))
