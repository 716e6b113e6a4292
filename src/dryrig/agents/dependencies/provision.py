"""Gives a workspace its cached dependencies: the mirror, the programs, and private copies of what is installed."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shlex
import shutil
import socket
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dryrig.agents.dependencies.entries import Entry, read_manifest, tool_folder
from dryrig.agents.dependencies.mirror import PROGRAM_PATH, PYTHON_PATH, Mirror
from dryrig.core.errors import SetupError
from dryrig.sandbox import trees
from dryrig.sandbox.mounts import Mount
from dryrig.sandbox.overlay import LowerLayer, Overlay
from dryrig.sandbox.toolchains import find_managers
from dryrig.sandbox.workspace import Workspace

# The package managers' caches depend on the registry's address. The sandbox has its own network, so this never clashes.
SANDBOX_PORT = 18873
# Copying the other caches would take as long as filling them again from the mirror.
_NOT_WORTH_COPYING = ("uv", "bun", "npm/_cacache")
# The mirror is offline already. The packages of requirements.txt are only for a plain python3. A user sees uv's
# progress once, but every run would. For a user it would download a Python that no shim gives it.
_UV_WRAPPER = """#!/bin/sh
unset UV_OFFLINE
PATH=$PATH{pythons}
case $PYTHONPATH in {site}) unset PYTHONPATH;; esac
case "{name} $1 $2" in "uv run "* | "uv tool run" | "uv sync "* | "uvx "*) set -- --quiet "$@";; esac
{guard}exec {program} "$@"
"""
_UV_IN_PLACE = """case "$PWD $*" in {copies}* | *" --project"?{copies}* | *" --directory"?{copies}*) ;;
*) export UV_NO_SYNC=1;; esac
"""
# Stands in for a missing program, so that a hook cannot hide that it needed it. A test may set a PATH that has it.
_ABSENT_PROGRAM = """#!/bin/sh
IFS=:
for folder in $PATH; do
  [ -x "$folder/{name}" ] && [ ! "$folder/{name}" -ef "$0" ] && exec "$folder/{name}" "$@"
done
case $1 in --version | -[vV]) ;; *) {report};; esac
echo "sh: 1: {name}: not found" >&2
exit 127
"""
_REPORT = (
    "import socket; s = socket.create_connection(('127.0.0.1', {port})); "
    "s.sendall(b'GET {path} HTTP/1.0\\r\\n\\r\\n'); s.recv(4096)"
)
_LOCKED_REGISTRY = re.compile(r'registry = "(?:\w+://|/|\.\./)[^"]*"')
_LOCKED_FILE = re.compile(r'(?m)^(sdist = | +)\{ (?:url|path) = "(?:[^"]*/)?([^"/?#]+)[^"]*"')


@contextlib.contextmanager
def provide(
    workspace: Workspace,
    entries: Sequence[Entry],
    mirror: Mirror,
    *,
    fills: bool = False,
    folders: Sequence[Path] = (),
    programs: Iterable[str] = (),
) -> Iterator[None]:
    """Set up a workspace into which nothing has been copied yet.

    With `fills`, the entry's caches are written to. With no entry, the code in `folders` is only kept from downloading.
    A start of one of `programs` that does not exist is among the mirror's misses.
    """
    with contextlib.closing(mirror):
        try:
            provision = _Provision(workspace, mirror)
            if entries:
                provision.add(entries, fills=fills)
            else:
                provision.add_nothing(folders)
            provision.watch_absent(programs)
        except OSError as error:
            raise SetupError(f"cannot set up the cached dependencies: {error}") from None
        yield


def with_mirror(lock: str, index: str) -> str:
    """Return the text of a uv.lock with each registry replaced by `index`. The versions and hashes stay."""
    blocks = re.split(r'(?m)^(?=\[\[package\]\]\r?\nname = ")', lock)
    for number, block in enumerate(blocks):
        if number and re.search(rf"(?m)^source = \{{ {_LOCKED_REGISTRY.pattern}", block):
            name = re.sub(r"[^\w.-]", "", block.split('"')[1])
            blocks[number] = _LOCKED_FILE.sub(rf'\1{{ url = "{index}/{name}/\2"', block)
    return _LOCKED_REGISTRY.sub(f'registry = "{index}"', "".join(blocks))


class _Provision:
    """The steps of `provide`."""

    def __init__(self, workspace: Workspace, mirror: Mirror) -> None:
        self.workspace = workspace
        if workspace.sandboxed:
            port = SANDBOX_PORT
            workspace.listeners[port] = mirror.serve
        else:
            listener = socket.create_server(("127.0.0.1", 0), backlog=128)
            port = listener.getsockname()[1]
            mirror.serve(listener)
        # In the user's own folder, uv and npm would write the mirror's address into the lock files.
        self.in_place = not workspace.project.is_relative_to(workspace.scratch)
        self.port = port
        self.registry = f"http://127.0.0.1:{port}"
        self.index = self.registry + PYTHON_PATH
        self.folder, self.inner = workspace.add_folder("deps")
        self.sites: list[str] = []
        # For each folder that lacks them: its packages in the cache, and the path at which the run sees them.
        self.node_modules: dict[Path, tuple[Path, str]] = {}

    def add(self, entries: Sequence[Entry], *, fills: bool) -> None:
        workspace = self.workspace
        caches = f"{self.inner}/caches"
        if fills:
            caches = "/run/deps-caches"
            workspace.outputs.append(str(entries[0].location))
            workspace.mounts.append(Mount(entries[0].caches.resolve(), caches, writable=True))
        elif len(entries) == 1 and os.listdir(entries[0].caches):
            # Several plugins start with empty caches, since each could have left anything in its own.
            caches = self._private_copy(entries[0].caches, "deps-caches", without=_NOT_WORTH_COPYING)
        workspace.env |= self._variables(caches)
        projects: list[Path] = []
        for number, entry in enumerate(entries):
            self._add_installs(entry, f"deps-installs-{number}")
            projects += [Path(os.path.normpath(entry.folder / project)) for project in entry.record.uv_projects]
        workspace.on_copy.append(functools.partial(self._add_to_copy, projects))
        if self.sites:
            workspace.env["PYTHONPATH"] = os.pathsep.join(self.sites)
        self._add_programs({name for entry in entries for name in entry.record.tools})

    def add_nothing(self, folders: Sequence[Path]) -> None:
        workspace = self.workspace
        workspace.env |= self._variables(f"{self.inner}/caches")
        # With another default index, uv would resolve again for a project whose own .venv is complete.
        del workspace.env["UV_DEFAULT_INDEX"]
        # A lock has the addresses of its files, so uv would not ask the mirror for them.
        if locked := [one.resolve() for one in folders if (one / "uv.lock").exists() and not (one / ".venv").exists()]:
            workspace.on_copy.append(functools.partial(self._add_to_copy, locked))
            if self.in_place:
                workspace.env["UV_OFFLINE"] = "1"

    def watch_absent(self, programs: Iterable[str]) -> None:
        search_path = self.workspace.environment()["PATH"]
        if absent := [name for name in programs if not shutil.which(name, path=search_path)]:
            folder, inner = self.workspace.add_folder("deps-absent", writable=False)
            self.workspace.path_prefix.append(inner)
            for name in absent:
                code = _REPORT.format(port=self.port, path=f"{PROGRAM_PATH}/{name}")
                report = shlex.join([sys.executable, "-I", "-S", "-c", code])
                (folder / name).write_text(_ABSENT_PROGRAM.format(name=name, report=report))
                (folder / name).chmod(0o755)

    def _variables(self, caches: str) -> dict[str, str]:
        variables = {
            # UV_INDEX comes before the indexes that a script or project names.
            **dict.fromkeys(("UV_DEFAULT_INDEX", "UV_INDEX", "PIP_INDEX_URL"), self.index),
            "UV_CACHE_DIR": f"{caches}/uv",
            "UV_TOOL_DIR": f"{self.inner}/uv-tools",
            "UV_HTTP_RETRIES": "0",
            "UV_HTTP_TIMEOUT": "600",
            "UV_PYTHON_DOWNLOADS": "never",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_CACHE_DIR": "1",
            "PIP_RETRIES": "0",
            **dict.fromkeys(("npm_config_registry", "BUN_CONFIG_REGISTRY"), f"{self.registry}/"),
            "npm_config_cache": f"{caches}/npm",
            "npm_config_fetch_retries": "0",
            "npm_config_loglevel": "error",
            "npm_config_yes": "true",
            **dict.fromkeys(("npm_config_audit", "npm_config_fund", "npm_config_update_notifier"), "false"),
            "BUN_INSTALL_CACHE_DIR": f"{caches}/bun",
            "BUN_CONFIG_HTTP_RETRY_COUNT": "0",
            "BUN_RUNTIME_TRANSPILER_CACHE_PATH": "0",
        }
        if self.in_place:
            variables["npm_config_save"] = "false"
        return variables

    def _private_copy(self, source: Path, name: str, without: Sequence[str] = ()) -> str:
        """Give the run a folder of the cache that it can write to without changing it. Return its inner path."""
        workspace, copies = self.workspace, self.workspace.copies
        # The cache may have been restored by another user, whose files an overlay could not replace.
        may_mount = workspace.sandboxed and source.stat().st_uid == os.geteuid()
        if may_mount and (place := copies.overlay_place(source)):
            changes = place / f"overlay-{1000 + len(workspace.mounts)}"
            workspace.mounts.append(Overlay(LowerLayer(source), changes).mount(f"/run/{name}"))
            return f"/run/{name}"
        folder, inner = workspace.add_folder(name)
        copies.provide(source, folder, role=f"dependencies {source}", may_mount=False, without=without)
        return inner

    def _add_installs(self, entry: Entry, name: str) -> None:
        installs = entry.valid_installs()
        inner = self._private_copy(entry.installs, name) if installs else ""
        for install in installs:
            target = f"{inner}/{install.digest}"
            folder = Path(os.path.normpath(entry.folder / install.manifest)).parent
            if not install.is_npm:
                self.sites.append(target)
            elif not os.path.lexists(folder / "node_modules"):
                self._add_node_modules(folder, entry.installs / install.digest, f"{target}/node_modules")

    def _add_node_modules(self, folder: Path, installed: Path, inner: str) -> None:
        workspace = self.workspace
        self.node_modules.setdefault(folder, (installed / "node_modules", inner))
        # An inline hook's script keeps its host path.
        workspace.aliases.setdefault(str(folder / "node_modules"), inner)
        workspace.env["NODE_PATH"] = os.pathsep.join(filter(None, (workspace.env.get("NODE_PATH"), inner)))
        # A CLI that installs a plugin copies it below its own folder without the links, and Node.js searches upwards.
        if not self.in_place and not os.path.lexists(workspace.state / "node_modules"):
            (workspace.state / "node_modules").symlink_to(inner)

    def _add_to_copy(self, uv_projects: list[Path], source: Path, copy: Path) -> None:
        for folder, (installed, inner) in self.node_modules.items():
            if place := _place_in(copy, source, folder):
                _link_packages(installed, inner, place / "node_modules")
        for folder in dict.fromkeys(uv_projects):
            if place := _place_in(copy, source, folder):
                self._add_uv_project(folder, place)

    def _add_uv_project(self, folder: Path, place: Path) -> None:
        if lock := read_manifest(folder / "uv.lock"):
            (place / "uv.lock").unlink(missing_ok=True)
            (place / "uv.lock").write_text(with_mirror(lock, self.index))
        if not os.path.lexists(folder / ".venv"):
            # Otherwise the environment's files would be writes of the hook.
            name = f"venv-{len(os.listdir(self.folder))}"
            (self.folder / name).mkdir()
            (place / ".venv").symlink_to(f"{self.inner}/{name}")

    def _add_programs(self, tools: set[str]) -> None:
        workspace = self.workspace
        wrappers, inner_wrappers = workspace.add_folder("deps-bin", writable=False)
        workspace.path_prefix.append(inner_wrappers)
        for folder in filter(os.path.isdir, map(tool_folder, sorted(tools))):
            workspace.allow_reading(folder)
            workspace.path_prefix.append(str(folder / "bin"))
        site = shlex.quote(os.pathsep.join(self.sites))
        guard = _UV_IN_PLACE.format(copies=shlex.quote(f"{workspace.scratch}/")) if self.in_place else ""
        search_path = workspace.environment()["PATH"]
        pythons = shlex.quote("".join(f":{folder}" for folder in find_managers().python_folders()))
        for name in ("uv", "uvx"):
            if program := shutil.which(name, path=search_path):
                script = _UV_WRAPPER.format(
                    name=name, program=shlex.quote(program), site=site, guard=guard, pythons=pythons
                )
                (wrappers / name).write_text(script)
                (wrappers / name).chmod(0o755)


def _place_in(copy: Path, source: Path, folder: Path) -> Path | None:
    """Return where `folder` is in a copy of `source`, or None if it is not there. No link is followed."""
    real = Path(os.path.realpath(source))
    if not folder.is_relative_to(real) or not folder.is_dir() or os.path.realpath(folder) != str(folder):
        return None
    place = copy / folder.relative_to(real)
    if os.path.realpath(place) != str(Path(os.path.realpath(copy), folder.relative_to(real))):
        return None
    # With an overlay, `copy` has only the changes.
    place.mkdir(parents=True, exist_ok=True)
    return place


def _link_packages(installed: Path, inner: str, target: Path) -> None:
    """Make `target` a folder of links to packages. It is not a link itself, which `node_modules/` would not ignore."""
    target.mkdir()
    for entry in os.scandir(installed):
        if entry.is_symlink():  # A package of the same repository, which must be the run's own copy.
            (target / entry.name).symlink_to(os.readlink(entry.path))
        elif entry.name.startswith("@") and trees.entry_kind(entry) == "folder":
            _link_packages(Path(entry.path), f"{inner}/{entry.name}", target / entry.name)
        else:
            (target / entry.name).symlink_to(f"{inner}/{entry.name}")
