"""`Installer`, which runs package managers in the sandbox, where a mirror is all that they can reach."""

from __future__ import annotations

import contextlib
import json
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from dryrig.agents.dependencies.entries import NPM_LOCKS, Entry, read_manifest, read_package_json
from dryrig.agents.dependencies.provision import provide
from dryrig.agents.personal_settings import copy_project
from dryrig.core.errors import SetupError
from dryrig.core.text import shorten
from dryrig.deps.staging import discarded_on_interrupt
from dryrig.deps.upstream import FetchingMirror
from dryrig.sandbox.mounts import Mount
from dryrig.sandbox.process import run_process
from dryrig.sandbox.workspace import Workspace

STEP_SECONDS = 900.0
OUTPUT = "/run/output"

# Without this, node-gyp downloads the headers for a native module, though most installations of Node.js have them.
_OWN_HEADERS = """prefix=$(node -p 'path.resolve(process.execPath, "../..")' 2>/dev/null)
[ ! -e "$prefix/include/node/node.h" ] || export npm_config_nodedir="$prefix"
"""
_NPM_INSTALL = f"""cd "$1" || exit
{_OWN_HEADERS}
if command -v bun >/dev/null && {{ [ -e bun.lock ] || ! command -v npm >/dev/null; }}; then bun install $2
else npm install $2; fi && mkdir -p node_modules && cp -a node_modules {OUTPUT}/"""
_PIP_INSTALL = f"""cd "$1" || exit
if uv --version >/dev/null 2>&1; then
    uv pip install --python "$(command -v python3)" --link-mode copy --compile-bytecode --target {OUTPUT} -r "$2"
else python3 -m pip install --quiet --target {OUTPUT} -r "$2"; fi"""
# Each downloads a package as its launcher would. bunx cannot do so without starting it.
LAUNCHES = {
    "npx": f'{_OWN_HEADERS}npm exec --package "$1" --call true',
    "uvx": 'uvx --from "$1" python -c ""',
    "bunx": 'timeout 60 bunx "$1" --version',
}
# An environment would keep a package that its script no longer declares, and bun's pages list what was not downloaded.
PRUNE_CACHES = """cd "$(dirname "$UV_CACHE_DIR")" && chmod -R u+rwX . && rm -rf uv/environments-* npm/_logs bun/*.npm"""


class StepFailed(SetupError):
    """Raised when a package manager fails. The message is the end of its output."""


class Installer:
    """Runs shell scripts that fill one entry.

    Attributes:
        refused: The hosts that the scripts tried to reach.
    """

    def __init__(self, entry: Entry, mirror: FetchingMirror) -> None:
        self.entry, self.mirror = entry, mirror
        self.refused: list[str] = []

    @contextlib.contextmanager
    def workspace(self, source: Path | None = None, output: Path | None = None) -> Iterator[Workspace]:
        """Yield a sandbox with a copy of `source`, in which `output` is writable at `OUTPUT`."""
        with Workspace(sandboxed=True) as workspace, provide(workspace, [self.entry], self.mirror, fills=True):
            if source:
                copy_project(source, workspace)
            if output:
                output.mkdir(parents=True)
                workspace.mounts.append(Mount(output.resolve(), OUTPUT, writable=True))
            try:
                with discarded_on_interrupt(workspace.copies.folders):
                    yield workspace
            finally:
                self.refused += map(str, workspace.egress.events())

    def run(self, workspace: Workspace, script: str, *arguments: str) -> None:
        argv = ["/bin/sh", "-c", script, "sh", *arguments]
        result = run_process(workspace, argv, env=workspace.environment(), timeout=STEP_SECONDS)
        if result.stopped:
            raise StepFailed(f"it was stopped at the limit on {'time' if result.stopped == 'timeout' else 'output'}")
        if result.exit_code:
            raise StepFailed(error_summary(result.stderr or result.stdout) or f"it exited with {result.exit_code}")

    def succeeds(self, script: str) -> bool:
        with contextlib.suppress(StepFailed), self.workspace() as workspace:
            self.run(workspace, script)
            return True
        return False

    def install_requirements(self, root: Path, manifest: Path, output: Path) -> None:
        with self.workspace(root, output) as workspace:
            self.run(workspace, _PIP_INSTALL, f"./{manifest.parent.relative_to(root)}", manifest.name)

    def install_package_json(self, root: Path, manifest: Path, output: Path, *, dev: bool) -> None:
        folder = manifest.parent.relative_to(root)
        with self.workspace(root, output) as workspace:
            files = _for_the_mirror(manifest)
            workspace.write_files({str(folder / name): text for name, text in files})
            self.run(workspace, _NPM_INSTALL, f"./{folder}", "" if dev else "--omit=dev")
        # Later runs list this folder on the host.
        if not os.path.lexists(output / "node_modules") or not stat.S_ISDIR((output / "node_modules").lstat().st_mode):
            raise StepFailed("its node_modules is not a folder")


def error_summary(output: str) -> str:
    """Return the informative part of a package manager's or an interpreter's error."""
    noise = r"\s*$|\s+at |\s+File |npm (?:warn|notice|error\s*$|error A complete log)|Node\.js v|Traceback"
    lines = [line for line in output[-20_000:].splitlines() if not re.match(noise, line)]
    first = next((index for index, line in enumerate(lines) if re.search(r"(?i)error\b|\u00d7", line)), 0)
    return shorten("\n".join(lines[first : first + 4]), 400)


def _for_the_mirror(manifest: Path) -> Iterator[tuple[str, str]]:
    """Yield the files of an npm project that must change for it to install from the mirror, with their new text."""
    package = read_package_json(manifest)
    # These scripts build the project itself, with its development tools.
    if isinstance(scripts := package.get("scripts"), dict):
        kept = {name: line for name, line in scripts.items() if not re.fullmatch("(pre|post)?prepare|prepublish", name)}
        package["scripts"] = kept
    # pnpm gives the root only its own packages, and npm cannot read the members' `workspace:` versions.
    if manifest.with_name("pnpm-workspace.yaml").exists():
        package.pop("workspaces", None)
    yield manifest.name, json.dumps(package)
    if settings := read_manifest(manifest.with_name(".npmrc")):
        yield ".npmrc", re.sub(r"(?m)^\s*(?:@\S+:)?registry\s*=.*", "", settings)
    for name in NPM_LOCKS:
        lock = read_package_json(manifest.with_name(name))
        if isinstance(packages := lock.get("packages"), dict):
            # Without an address, npm takes the locked version from its registry, and still checks its integrity.
            for fields in packages.values():
                if isinstance(fields, dict) and re.match("https?:", str(fields.get("resolved"))):
                    del fields["resolved"]
            yield name, json.dumps(lock)
