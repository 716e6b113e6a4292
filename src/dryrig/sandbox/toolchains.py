"""Discovery of the interpreters and tools outside the system's folders, so that the sandbox mounts only those."""

import contextlib
import functools
import glob
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

import msgspec

from dryrig.core.batch import once_per_batch
from dryrig.sandbox.mounts import contains_home, is_system

# These are mounted from any folder on PATH. Other programs are mounted only from known layouts.
_TOOL = r"(python|pip|pypy)[\d.]*|uvx?|node|np[mx]|pnpm|yarn|bunx?|deno|ruby|go|jq|yq|rg|git|bash|mise"
# Folders under the home into which installers put programs and nothing else.
_PROGRAM_FOLDERS = (".local/bin", ".cargo/bin", ".bun/bin", ".deno/bin", "go/bin")
# What identifies the parent of a `bin` as an installation, and its parts to mount. `etc` may hold tokens.
_PREFIX_MARKS = ("pyvenv.cfg", "conda-meta", "Cellar", "lib/node_modules", "lib/python3*/os.py", "lib/pypy3*/os.py")
_PREFIX_PARTS = ("pyvenv.cfg", "bin", "lib", "lib64", "libexec", "include", "ssl", "Cellar", "opt")
_SHARED_PARTS = ("share/nodejs", "share/zoneinfo", "share/git-core")
# npm and pip keep an installation's registry settings inside it, and these may hold tokens.
_REGISTRY_FILES = ("etc/npmrc", ".npm/etc/npmrc", "pip.conf")
# With this, pyenv rewrites its shims after each `pip install`, and fails the command since they are read-only.
_REHASH_HOOK = "pyenv.d/exec/pip-rehash.bash"
# Where the installations are in a manager's root.
_INSTALLATIONS = ("*/", "versions/*/", "installs/*/*/", "tools/image/*/*/")
_MAX_LINKS = 40


class _Manager(msgspec.Struct, frozen=True):
    """A version manager. Its shims look for `root` under the home, unless `variable` is set."""

    variable: str
    root: str
    selectors: str = ""
    version_files: tuple[str, ...] = ()


_MANAGERS = (
    _Manager("PYENV_ROOT", ".pyenv", "PYENV_VERSION", (".python-version",)),
    _Manager("NODENV_ROOT", ".nodenv", "NODENV_VERSION", (".node-version",)),
    _Manager("RBENV_ROOT", ".rbenv", "RBENV_VERSION", (".ruby-version",)),
    _Manager("ASDF_DATA_DIR", ".asdf", r"ASDF_\w+_VERSION", (".tool-versions",)),
    _Manager("MISE_DATA_DIR", ".local/share/mise", r"MISE_\w+_VERSION", (".tool-versions",)),
    _Manager("VOLTA_HOME", ".volta"),
)
# Data that a tool needs, wherever the tool itself lies.
_COMPANIONS = {
    "uv": _Manager("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    "rustup": _Manager("RUSTUP_HOME", ".rustup", "RUSTUP_TOOLCHAIN"),
}
_ALL_MANAGERS = (*_MANAGERS, *_COMPANIONS.values())
_RELEVANT_VARIABLES = ("PATH", "HOME", "XDG_DATA_HOME", *(manager.variable for manager in _ALL_MANAGERS))


class Toolchains(msgspec.Struct, eq=False):
    """The `paths` to mount read-only and the `links` to recreate, each at its host path."""

    paths: list[str] = []
    links: dict[str, str] = {}
    # The folders of PATH in which something will be found.
    folders: set[str] = set()
    roots: dict[_Manager, str] = {}
    # The installations that are mounted whole, each as a mount and a folder in it.
    prefixes: list[tuple[str, str]] = []

    @once_per_batch
    def registry_files(self) -> list[str]:
        """Return the files among the mounts that must be hidden. One behind a link is not part of its mount."""
        files = [(root, f"{folder}{name}") for root, folder in self.prefixes for name in _REGISTRY_FILES]
        files += ((root, _REHASH_HOOK) for root in self.roots.values())
        return [
            path
            for root, file in files
            if os.path.isfile(path := f"{root}/{file}") and os.path.realpath(path) == f"{os.path.realpath(root)}/{file}"
        ]

    @once_per_batch
    def python_folders(self) -> list[str]:
        """Return the `bin` of each Python that a manager has installed, selected or not, with the newest first."""
        folders = [
            os.path.join(root, os.path.dirname(path))
            for root in self.roots.values()
            for pattern in _INSTALLATIONS
            for path in glob.glob(f"{pattern}bin/python3", root_dir=root)
        ]
        return sorted(folders, key=lambda folder: list(map(int, re.findall(r"\d+", folder))), reverse=True)

    @once_per_batch
    def environment(self) -> dict[str, str]:
        """Return the variables with which the managers select the caller's versions under another home."""
        env = {manager.variable: root for manager, root in self.roots.items()}
        for selector in (manager.selectors for manager in self.roots if manager.selectors):
            # Only a pattern requires scanning the whole environment.
            names = [selector] if selector.isidentifier() else filter(re.compile(selector).fullmatch, os.environ)
            env |= {name: value for name in names if (value := os.environ.get(name)) is not None}
        return env

    @once_per_batch
    def version_files(self) -> dict[str, str]:
        """Return the files, such as `.python-version`, that select versions in the current folder, by name."""
        found = {}
        with contextlib.suppress(OSError):
            for name in {name for manager in self.roots for name in manager.version_files}:
                candidates = (os.path.join(folder, name) for folder in (Path.cwd(), *Path.cwd().parents, Path(_home())))
                if path := next(filter(os.path.lexists, candidates), None):
                    found[name] = path
        return found


def find_managers() -> Toolchains:
    """Return only the version managers' `roots`, which is all that an unsandboxed run needs."""
    return _managers(_cache_key())


def find_toolchains() -> Toolchains:
    """Return the toolchains on the caller's PATH, and the Python that runs dryrig."""
    return _toolchains(_cache_key())


@once_per_batch
def _cache_key() -> tuple[str, ...]:
    return tuple(os.environ.get(name, "") for name in _RELEVANT_VARIABLES)


@functools.lru_cache(maxsize=8)
def _managers(values: tuple[str, ...]) -> Toolchains:
    env = dict(zip(_RELEVANT_VARIABLES, values, strict=True))
    folders, roots = _path_folders(env), {}
    for manager in _MANAGERS:
        root = _root_of(manager, env)
        # A manager in an unusual place, with its variable unset, is recognised by the name of its folder.
        named = [os.path.dirname(folder) for folder in folders if re.search(f"/\\.?{manager.root[1:]}/shims$", folder)]
        if any(folder.startswith(f"{root}/") for folder in folders):
            roots[manager] = root
        elif named:
            roots[manager] = named[0]
    for tool, manager in _COMPANIONS.items():
        if any(os.path.exists(os.path.join(folder, tool)) for folder in folders):
            roots[manager] = _root_of(manager, env)
    return Toolchains(
        roots={manager: root for manager, root in roots.items() if os.path.isdir(root) and _is_tools_only(root)}
    )


@functools.lru_cache(maxsize=8)
def _toolchains(values: tuple[str, ...]) -> Toolchains:
    found = Toolchains(roots=_managers(values).roots, prefixes=[("/usr", ""), ("/usr", "local/")])
    for root in found.roots.values():
        found.paths.append(root)
        found.prefixes += ((root, folder) for pattern in _INSTALLATIONS for folder in glob.glob(pattern, root_dir=root))
    for folder in _path_folders(dict(zip(_RELEVANT_VARIABLES, values, strict=True))):
        try:
            names = os.listdir(folder)
        except OSError:
            continue
        if any(folder.startswith(f"{root}/") for root in found.roots.values()) or _add_prefix(found, folder):
            names = [name for name in names if os.path.islink(os.path.join(folder, name))]
        elif folder in (os.path.join(_home(), own) for own in _PROGRAM_FOLDERS) and _is_tools_only(folder):
            found.paths.append(folder)
        elif not (names := list(filter(re.compile(_TOOL).fullmatch, names))):
            continue
        found.folders.add(folder)
        for name in names:
            _add_program(found, os.path.join(folder, name))
    _add_program(found, sys.executable)
    found.paths = list(dict.fromkeys(found.paths))
    return found


def _add_program(found: Toolchains, path: str) -> None:
    """Add a program and each link on the way to it. If one dangled, the shell would silently use another tool."""
    if not os.path.isfile(path) or not os.access(path, os.X_OK):
        return
    for _ in range(_MAX_LINKS):
        folder = os.path.dirname(path)
        if not is_system(path):
            package = re.match(r"(.*/lib)/node_modules/", path)
            _add_prefix(found, package[1] if package else folder)
        if not os.path.islink(path):
            if not is_system(path):
                found.paths.append(path)
            return
        target = os.readlink(path)
        if not is_system(path):
            found.links[path] = target
        path = os.path.normpath(os.path.join(folder, target))
        if not os.path.lexists(path):
            # `..` led through a linked folder.
            found.paths.append(path := os.path.normpath(os.path.join(os.path.realpath(folder), target)))


def _add_prefix(found: Toolchains, folder: str) -> bool:
    """Add the installation that `folder` belongs to. Return False if it belongs to none."""
    prefix = os.path.dirname(folder)
    if os.path.basename(folder) not in _PREFIX_PARTS or is_system(folder) or not _is_tools_only(prefix):
        return False
    if os.path.join(prefix, "bin") in found.paths:
        return True
    if not any(glob.glob(mark, root_dir=prefix) for mark in _PREFIX_MARKS):
        return False
    parts = (os.path.join(prefix, part) for part in (*_PREFIX_PARTS, *_SHARED_PARTS))
    found.paths += [part for part in parts if os.path.exists(part) and _is_tools_only(part)]
    # A venv may hold a copy of its interpreter, and then only this file names the base.
    with contextlib.suppress(OSError), open(os.path.join(prefix, "pyvenv.cfg"), errors="replace") as settings:
        if base := re.search(r"^home\s*=\s*(/.*?)\s*$", settings.read(2**16), re.MULTILINE):
            _add_prefix(found, os.path.normpath(base[1]))
    if (real := os.path.realpath(folder)) != folder:
        _add_prefix(found, real)
    return True


def _is_tools_only(path: str) -> bool:
    """Return False for a folder, such as the home or `~/.local`, that holds more than tools."""
    shared = (os.path.realpath(os.path.join(_home(), name)) for name in (".local", ".local/share", ".config", ".cargo"))
    return not contains_home(path) and os.path.realpath(path) not in shared


def _root_of(manager: _Manager, env: Mapping[str, str]) -> str:
    if os.path.isabs(env[manager.variable]):
        return os.path.normpath(env[manager.variable])
    if env["XDG_DATA_HOME"] and manager.root.startswith(".local/share/"):
        return os.path.join(os.path.abspath(env["XDG_DATA_HOME"]), manager.root.removeprefix(".local/share/"))
    return os.path.join(_home(), manager.root)


def _path_folders(env: Mapping[str, str]) -> list[str]:
    return list(dict.fromkeys(os.path.normpath(path) for path in env["PATH"].split(os.pathsep) if os.path.isabs(path)))


def _home() -> str:
    return os.path.normpath(os.path.expanduser("~"))
