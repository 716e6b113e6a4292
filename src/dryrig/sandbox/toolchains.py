"""Finding the interpreters and tools that live outside the system's folders, and no more of their surroundings."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from dryrig.sandbox.mounts import holds_home, is_system

# Taken from any folder of PATH. Other programs are taken only from the layouts that we know.
_TOOL = re.compile(r"(python|pip|pypy)[\d.]*|uvx?|node|np[mx]|pnpm|yarn|bunx?|deno|ruby|go|jq|yq|rg|git|bash|mise")
# Folders under the home into which installers put programs and nothing else.
_PROGRAM_FOLDERS = (".local/bin", ".cargo/bin", ".bun/bin", ".deno/bin", "go/bin")
# What marks the parent of a `bin` as one installation, and the parts of it that programs need: `etc` holds tokens.
_PREFIX_MARKS = ("pyvenv.cfg", "conda-meta", "Cellar", "lib/node_modules", "lib/python3*/os.py", "lib/pypy3*/os.py")
_PREFIX_PARTS = ("pyvenv.cfg", "bin", "lib", "lib64", "libexec", "include", "ssl", "Cellar", "opt")
_SHARED_PARTS = ("share/nodejs", "share/zoneinfo", "share/git-core")
_MAX_LINKS = 40


@dataclass(frozen=True)
class _Manager:
    """A version manager, whose shims look for its `root` under the home unless `variable` names it."""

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
_DECIDING = ("PATH", "HOME", "XDG_DATA_HOME", *(one.variable for one in (*_MANAGERS, *_COMPANIONS.values())))


@dataclass
class Toolchains:
    """`paths` are to be readable, and `links` recreated, each where it is on the host."""

    paths: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    # The folders of PATH in which something will be found.
    folders: set[str] = field(default_factory=set)
    roots: dict[_Manager, str] = field(default_factory=dict)

    def environment(self) -> dict[str, str]:
        """What the managers need in order to work, and to choose the caller's versions, under another home."""
        env = {manager.variable: root for manager, root in self.roots.items()}
        for selector in (manager.selectors for manager in self.roots if manager.selectors):
            # Only a pattern needs a look at every variable.
            names = [selector] if selector.isidentifier() else filter(re.compile(selector).fullmatch, os.environ)
            env |= {name: value for name in names if (value := os.environ.get(name)) is not None}
        return env

    def version_files(self) -> dict[str, str]:
        """The files, by name, that choose versions in the current folder."""
        found = {}
        with contextlib.suppress(OSError):
            for name in {name for manager in self.roots for name in manager.version_files}:
                candidates = (os.path.join(folder, name) for folder in (*_upwards(os.getcwd()), _home()))
                if path := next(filter(os.path.lexists, candidates), None):
                    found[name] = path
        return found


def find_managers() -> Toolchains:
    """Only `roots`, which is all that an unconfined run needs."""
    return _managers(_deciding())


def find_toolchains() -> Toolchains:
    """Those on the caller's PATH, and the Python that runs dryrig."""
    return _toolchains(_deciding())


def _deciding() -> tuple[str, ...]:
    return tuple(os.environ.get(name, "") for name in _DECIDING)


@functools.lru_cache(maxsize=8)
def _managers(values: tuple[str, ...]) -> Toolchains:
    env = dict(zip(_DECIDING, values, strict=True))
    folders, roots = list(_path_folders(env)), {}
    for manager in _MANAGERS:
        root = _root_of(manager, env)
        # A manager in another place than its usual one, with nothing exported, is still known by its name.
        named = [os.path.dirname(folder) for folder in folders if re.search(f"/\\.?{manager.root[1:]}/shims$", folder)]
        if any(folder.startswith(f"{root}/") for folder in folders):
            roots[manager] = root
        elif named:
            roots[manager] = named[0]
    for tool, manager in _COMPANIONS.items():
        if any(os.path.exists(os.path.join(folder, tool)) for folder in folders):
            roots[manager] = _root_of(manager, env)
    return Toolchains(roots={manager: root for manager, root in roots.items() if os.path.isdir(root) and _narrow(root)})


@functools.lru_cache(maxsize=8)
def _toolchains(values: tuple[str, ...]) -> Toolchains:
    found = Toolchains(roots=_managers(values).roots)
    found.paths += found.roots.values()
    for folder in _path_folders(dict(zip(_DECIDING, values, strict=True))):
        try:
            names = os.listdir(folder)
        except OSError:
            continue
        if any(folder.startswith(f"{root}/") for root in found.roots.values()) or _add_prefix(found, folder):
            names = [name for name in names if os.path.islink(os.path.join(folder, name))]
        elif folder in (os.path.join(_home(), own) for own in _PROGRAM_FOLDERS) and _narrow(folder):
            found.paths.append(folder)
        elif not (names := list(filter(_TOOL.fullmatch, names))):
            continue
        found.folders.add(folder)
        for name in names:
            _add_program(found, os.path.join(folder, name))
    _add_program(found, sys.executable)
    found.paths = list(dict.fromkeys(found.paths))
    return found


def _add_program(found: Toolchains, path: str) -> None:
    """Follow its links one by one: where one dangles, the shell silently takes the system's tool instead."""
    if not os.path.isfile(path) or not os.access(path, os.X_OK):
        return
    for _ in range(_MAX_LINKS):
        folder = os.path.dirname(path)
        if not is_system(path):
            package = re.match(r"(.*/lib)/node_modules/", path)
            _add_prefix(found, package[1] if package else folder)
        if not os.path.islink(path):
            found.paths += [] if is_system(path) else [path]
            return
        target = os.readlink(path)
        if not is_system(path):
            found.links[path] = target
        path = os.path.normpath(os.path.join(folder, target))
        if not os.path.lexists(path):
            # `..` led through a linked folder.
            found.paths.append(path := os.path.normpath(os.path.join(os.path.realpath(folder), target)))


def _add_prefix(found: Toolchains, folder: str) -> bool:
    """Add the installation of which `folder` is a part, if it is one."""
    prefix = os.path.dirname(folder)
    if os.path.basename(folder) not in _PREFIX_PARTS or is_system(folder) or not _narrow(prefix):
        return False
    if os.path.join(prefix, "bin") in found.paths:
        return True
    if not any(glob.glob(mark, root_dir=prefix) for mark in _PREFIX_MARKS):
        return False
    parts = (os.path.join(prefix, part) for part in (*_PREFIX_PARTS, *_SHARED_PARTS))
    found.paths += [part for part in parts if os.path.exists(part) and _narrow(part)]
    # A venv may hold a copy of its interpreter, and then only this file names the base.
    with contextlib.suppress(OSError), open(os.path.join(prefix, "pyvenv.cfg"), errors="replace") as settings:
        if base := re.search(r"^home\s*=\s*(/.*?)\s*$", settings.read(2**16), re.MULTILINE):
            _add_prefix(found, os.path.normpath(base[1]))
    if (real := os.path.realpath(folder)) != folder:
        _add_prefix(found, real)
    return True


def _narrow(path: str) -> bool:
    """False for a folder that holds much besides tools."""
    shared = (os.path.realpath(os.path.join(_home(), name)) for name in (".local", ".local/share", ".config", ".cargo"))
    return not holds_home(path) and os.path.realpath(path) not in shared


def _root_of(manager: _Manager, env: Mapping[str, str]) -> str:
    if os.path.isabs(env[manager.variable]):
        return os.path.normpath(env[manager.variable])
    if env["XDG_DATA_HOME"] and manager.root.startswith(".local/share/"):
        return os.path.join(os.path.abspath(env["XDG_DATA_HOME"]), manager.root.removeprefix(".local/share/"))
    return os.path.join(_home(), manager.root)


def _path_folders(env: Mapping[str, str]) -> Iterator[str]:
    yield from dict.fromkeys(os.path.normpath(one) for one in env["PATH"].split(os.pathsep) if os.path.isabs(one))


def _upwards(folder: str) -> Iterator[str]:
    yield folder
    while folder != (folder := os.path.dirname(folder)):
        yield folder


def _home() -> str:
    return os.path.normpath(os.path.expanduser("~"))
