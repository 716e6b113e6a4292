"""A way around the shim of a Python version manager, which takes about as long as Python itself to start."""

import os
import shutil
from collections.abc import Callable

from dryrig.core.batch import once_per_batch
from dryrig.sandbox.mounts import is_within
from dryrig.sandbox.process import run_process
from dryrig.sandbox.toolchains import find_managers
from dryrig.sandbox.workspace import Workspace


def skip_python_shim(workspace: Workspace, has_file: Callable[[str], bool]) -> None:
    """Put the Python that the shim would choose before it on PATH, unless the run `has_file` that chooses another."""
    if not any(has_file(name) for manager in find_managers().roots for name in manager.version_files):
        workspace.env["PATH"] = _path_with_chosen_python(sandboxed=workspace.sandboxed)


@once_per_batch
def _path_with_chosen_python(*, sandboxed: bool) -> str:
    with Workspace(sandboxed=sandboxed, egress="deny") as workspace:
        env, roots = workspace.environment(), tuple(find_managers().roots.values())
        found = shutil.which("python3", path=env["PATH"]) or ""
        if (shims := os.path.dirname(found)) not in (f"{root}/shims" for root in roots):
            return env["PATH"]
        ask = [found, "-I", "-S", "-c", "import sys; print(sys.executable)"]
        chosen = os.path.dirname(run_process(workspace, ask, env=env, timeout=30).stdout)
    folders = env["PATH"].split(os.pathsep)
    # The system's folder would hide the shims of other programs.
    if is_within(chosen, roots) and shims in folders:
        folders.insert(folders.index(shims), chosen)
    return os.pathsep.join(folders)
