"""Making hidden failures show: missing programs, discarded complaints, and exceptions that are caught in silence."""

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
# Their stderr is kept even where the hook throws it away.
_HELPERS = ("grep", "egrep", "jq", "sed", "awk", "cat", "python3", "node")
_FOR_PYTHON = """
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
_FOR_NODE = """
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


class Raised(NamedTuple):
    """`file` is the name alone."""

    file: str
    line: int
    kind: str
    text: str


def instrument(workspace: Workspace, root: str, missing: Sequence[str], own: Mapping[str, str]) -> dict[str, str]:
    """The variables under which a hook is traced, each added to the hook's `own` value for it.

    A stand-in for each `missing` program fails as that one would.
    """
    folder, inner = workspace.state / "tracing", f"{workspace.inner_state}/tracing"
    (folder / "bin").mkdir(parents=True)
    for name in missing:
        (folder / "bin" / name).write_text(f"#!/bin/sh\necho {name} >>{shlex.quote(inner)}/called\nexit 127\n")
        (folder / "bin" / name).chmod(0o755)
    search_path = workspace.environment()["PATH"]
    for name in _HELPERS:
        if real := shutil.which(name, path=search_path):
            redirected = f'exec {shlex.quote(real)} "$@" 2>>{shlex.quote(inner)}/complaints'
            (folder / "bin" / name).write_text(f"#!/bin/sh\nPATH={shlex.quote(search_path)}:$PATH\n{redirected}\n")
            (folder / "bin" / name).chmod(0o755)
    root, log = json.dumps(root), json.dumps(f"{inner}/raised")
    (folder / "sitecustomize.py").write_text(f"ROOT, LOG = {root}, {log}\n{_FOR_PYTHON}")
    (folder / "preload.cjs").write_text(f"const ROOT = {root}, LOG = {log};\n{_FOR_NODE}")
    preload = json.dumps(f"{inner}/preload.cjs")
    return {
        "PATH": f"{inner}/bin{os.pathsep}{own.get('PATH', search_path)}",
        "PYTHONPATH": os.pathsep.join(filter(None, (inner, own.get("PYTHONPATH")))),
        "NODE_OPTIONS": f"--require {preload} {own.get('NODE_OPTIONS', '')}".rstrip(),
    }


def called(workspace: Workspace) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_log(workspace, "called")))


def complaints(workspace: Workspace) -> str:
    return "\n".join(_log(workspace, "complaints"))


def raised(workspace: Workspace) -> tuple[Raised, ...]:
    rows = (line.split("\t", 3) for line in _log(workspace, "raised"))
    whole = (row for row in rows if len(row) == 4 and row[1].isdecimal() and len(row[1]) < 9)
    return tuple(dict.fromkeys(Raised(os.path.basename(row[0]), int(row[1]), row[2], row[3]) for row in whole))


def _log(workspace: Workspace, name: str) -> list[str]:
    folder = workspace.state / "tracing"
    # The hook may have put a link in the folder's place.
    return [] if folder.is_symlink() else (read_regular_file(folder / name, _MAX_LOG) or "").splitlines()
