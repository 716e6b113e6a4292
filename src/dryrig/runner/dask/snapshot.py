"""The files that hook and agent trials need, packed once for all workers.

A copy keeps each file's whole path below its root, so relative paths and links between folders still work.
"""

from __future__ import annotations

import io
import json
import os
import pickle
import re
import stat
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from dryrig.agents.command_lines import started_script
from dryrig.agents.install.listing import installed_inputs
from dryrig.agents.install.repository import TrackedFile
from dryrig.agents.loader.fields import as_list
from dryrig.agents.personal_settings import personal_files
from dryrig.agents.registry import DEFAULT_CLI, profile_for
from dryrig.agents.sources import is_remote
from dryrig.agents.sources.unpacker import MAX_FILES, Unpacker
from dryrig.agents.world.git_rules import SENT_RULES
from dryrig.cases.target_sections import COMMAND_ARGUMENTS, PATH_ARGUMENTS, resolve_source
from dryrig.checks.evidence.causes import listed
from dryrig.config import Config
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.files.documents import display_path
from dryrig.files.git import ls_files
from dryrig.runner.inputs.reader import ignore_rules
from dryrig.sandbox.mounts import contains_home, is_system

MAX_BYTES = 256 * 2**20

_NEVER_SENT = re.compile(r"(?i:\.git)|\.dryrig|__pycache__|\.(pytest|mypy|ruff)_cache")
_ENV_FILE = re.compile(r"\.envrc|\.env(?!\.(example|sample|template)$)(\..*)?")
_WORD = re.compile(r"[^\s\"'\\;|&<>()=]+")


class Packer:
    """Collects the files to send. `config` is the configuration that decides what is trusted."""

    def __init__(self, config: Config) -> None:
        self._config = config
        # Each real path, with a file's status, a link's destination, or None for a folder.
        self._entries: dict[str, os.stat_result | str | None] = {}
        self._seen: set[tuple[str, bool]] = set()
        self._withheld: set[str] = set()
        self._left_out: set[str] = set()
        # What git tracks of the plugins to install, by the path of the file that tells the workers.
        self._indexes: dict[str, dict[str, TrackedFile]] = {}
        # The ignore rules that a project inherits, likewise.
        self._rules: dict[str, str] = {}
        self._installed: set[tuple[str, str]] = set()
        self._bytes = 0
        self._cwd = os.path.realpath(".")
        self._add_folder(os.path.realpath(config.root), whole=False)
        self._entries.setdefault(self._cwd)
        if os.path.lexists(history := os.path.join(os.path.realpath(config.root), ".git")):
            self._left_out.add(history)

    def withhold(self, file: str) -> None:
        """Never send this file."""
        self._withheld.add(os.path.realpath(file))

    def add(self, arguments: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        """Add the files that a case's arguments name, and return the arguments with local folders made absolute."""
        here = os.path.realpath(folder)
        if here not in self._entries:
            self._add_folder(here, whole=False)
        self._add_script_folder(arguments.get("command"), here)
        resolved = dict(arguments)
        for key, value in arguments.items():
            if key in PATH_ARGUMENTS:
                resolved[key] = self._add_named(value, folder, whole=key != "cwd")
            elif key in COMMAND_ARGUMENTS:
                self._add_scripts(json.dumps(value, default=str, ensure_ascii=False), here)
        if arguments.get("install"):
            self._add_installed(resolved)
        self._rules |= {f"{path}/{SENT_RULES}": rules for path, rules in ignore_rules(arguments, folder).items()}
        return resolved

    @property
    def notes(self) -> list[str]:
        names = sorted(map(display_path, self._left_out))
        return [f"not sent to the workers, so the trials ran without them: {listed(names, 5, ', ')}"] if names else []

    def packed(self) -> bytes:
        """Return the files and the workers' settings, for `unpack`."""
        config, root = self._config, os.path.realpath(self._config.root)
        for readable in map(config.resolve, config.settings.sandbox.read):
            if readable.is_relative_to(root):
                self._add_path(str(readable))
        # The file may hold keys, so workers get only the settings that they need.
        self.withhold(os.path.join(config.root, "dryrig.toml"))
        contents: dict[str, tuple[bytes, bool] | str | None] = {}
        for path, entry in self._entries.items():
            if isinstance(entry, str) and entry not in self._entries:
                self._left_out.add(path)
            elif not isinstance(entry, os.stat_result):
                contents[path] = entry and os.path.relpath(entry, os.path.dirname(path))
            elif path not in self._withheld:
                try:
                    contents[path] = Path(path).read_bytes(), bool(entry.st_mode & stat.S_IXUSR)
                except OSError as error:
                    raise SetupError(f"cannot send {display_path(path)} to the workers: {error.strerror}") from None
        contents |= {path: (json.dumps(files).encode(), False) for path, files in self._indexes.items()}
        contents |= {path: (rules.encode(), False) for path, rules in self._rules.items()}
        contents[f"{root if config.file else ''}/dryrig.toml"] = self._worker_config(root).encode(), False
        return zlib.compress(pickle.dumps((contents, self._cwd)), 1)

    def _worker_config(self, root: str) -> str:
        """Return the workers' dryrig.toml. A path in the copy is relative, and any other is on the worker itself."""
        config, sandbox = self._config, self._config.settings.sandbox

        def in_copy(path: str) -> str:
            return os.path.join(".", os.path.relpath(config.resolve(path), root))

        def locate(path: str) -> str:
            real = str(config.resolve(path))
            if real in self._entries:
                return in_copy(path)
            return path if path.startswith("~") else real

        paths = {"trusted": list(map(in_copy, sandbox.trusted)), "read": list(map(locate, sandbox.read))}
        clis = {name: {"path": locate(cli.path)} for name, cli in config.settings.cli.items() if cli.path}
        return tomli_w.dumps({"sandbox": paths, "cli": clis})

    def _add_named(self, value: Any, folder: Path, *, whole: bool) -> Any:
        if isinstance(value, list):
            return [self._add_named(item, folder, whole=whole) for item in value]
        if not isinstance(value, str) or not value or is_remote(value):
            return value
        named = resolve_source(value, folder)
        # The last component may be a link, whose name is the plugin's.
        path = os.path.join(os.path.realpath(named.parent), named.name)
        self._add_path(path, whole=whole)
        self._add_path(os.path.realpath(path), whole=whole)
        # A worker's copy has no repository, so nothing there could tell that git ignores them.
        for name in personal_files(named):
            self.withhold(str(named / name))
        return path

    def _add_installed(self, arguments: Mapping[str, Any]) -> None:
        """Add what installing the plugins reads, which includes their marketplace and the targets of their links."""
        cli = arguments.get("cli") or DEFAULT_CLI
        for source in (*as_list(arguments.get("plugin", [])), *as_list(arguments.get("plugin_dir", []))):
            if not isinstance(source, str) or is_remote(source) or (source, cli) in self._installed:
                continue
            self._installed.add((source, cli))
            if found := installed_inputs(Path(source), profile_for(cli)):
                repository, files = found
                self._indexes.setdefault(str(repository.top / repository.index_name), {}).update(files)
                for name in files:
                    self._entries |= dict.fromkeys(str(repository.top / folder) for folder in Path(name).parents)
                    self._add_path(str(repository.top / name))

    def _add_script_folder(self, command: object, here: str) -> None:
        """Add the folder of a hook's script, which may need the files beside it."""
        script = started_script(command.replace("{here}", ".")) if isinstance(command, str) else None
        if script and not os.path.isabs(script) and os.path.isfile(path := os.path.join(here, script)):
            folder = os.path.dirname(os.path.realpath(path))
            if not (folder in self._entries or is_system(folder) or contains_home(folder)):
                self._add_folder(folder, whole=False)

    def _add_scripts(self, text: str, here: str) -> None:
        """Add each file that a command names by a relative path, even if git ignores it."""
        for word in set(_WORD.findall(text)):
            path = os.path.join(here, word.removeprefix("{here}/"))
            if not word.startswith("/") and os.path.isfile(path):
                real = os.path.realpath(path)
                if any(os.path.isfile(folder / "pyvenv.cfg") for folder in Path(path).parents):
                    name = display_path(path)
                    raise InvalidInput(f"a case names {name}, but --dask sends no virtualenv to the workers")
                if not is_system(real):
                    self._add_path(os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path)))
                    self._add_path(real)

    def _add_path(self, path: str, *, whole: bool = True) -> None:
        """Add a file, a link or a folder, but never an .env file. Raises InvalidInput over the size limits."""
        try:
            status = os.lstat(path)
        except OSError:
            return
        if stat.S_ISDIR(status.st_mode):
            self._add_folder(path, whole=whole)
        elif _ENV_FILE.fullmatch(os.path.basename(path)):
            self._left_out.add(path)
        elif stat.S_ISLNK(status.st_mode):
            self._entries[path] = os.path.realpath(path)
        elif stat.S_ISREG(status.st_mode) and path not in self._entries:
            self._entries[path] = status
            self._bytes += status.st_size
        if self._bytes > MAX_BYTES or len(self._entries) > MAX_FILES // 2:
            limit = f"{MAX_BYTES // 2**20} MiB and {MAX_FILES // 2:,} files"
            raise InvalidInput(f"--dask sends at most {limit} to the workers, and {display_path(path)} exceeds that")

    def _add_folder(self, folder: str, *, whole: bool) -> None:
        """Add a folder's files. Unless `whole` is set, skip those that git ignores."""
        if (folder, whole) in self._seen or os.path.isfile(os.path.join(folder, "pyvenv.cfg")):
            return
        self._seen.add((folder, whole))
        self._entries[folder] = None
        tracked = None if whole else _not_ignored(folder)
        if tracked is None and contains_home(folder):
            raise InvalidInput(f"--dask would send {folder}, which holds your whole home folder, to the workers")
        if tracked is None:
            # Git knows nothing about the subfolders either, unless one is a repository.
            for name in _names_in(folder):
                if not _NEVER_SENT.fullmatch(name):
                    path = os.path.join(folder, name)
                    self._add_path(path, whole=whole or not os.path.exists(os.path.join(path, ".git")))
            return
        for name in tracked:
            steps = name.rstrip("/").split("/")
            above = [os.path.join(folder, *steps[:depth]) for depth in range(1, len(steps))]
            new = [parent for parent in above if parent not in self._entries]
            if any(map(_NEVER_SENT.fullmatch, steps)) or any(os.path.isfile(f"{parent}/pyvenv.cfg") for parent in new):
                continue
            self._entries |= dict.fromkeys(new)
            self._add_path(os.path.join(folder, *steps), whole=False)


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError as error:
        raise SetupError(f"cannot send {display_path(folder)} to the workers: {error.strerror}") from None


def _not_ignored(folder: str) -> list[str] | None:
    """Return the files that git does not ignore, or None if git knows of no file in the folder."""
    try:
        return ls_files(folder, "--cached", "--others") or None
    except SetupError as error:
        raise SetupError(f"git cannot say which files of {folder} may go to the workers: {error}") from None


def unpack(packed: bytes, root: Path) -> Path:
    """Write a snapshot below `root`, and return the copy of the caller's current folder."""
    contents, cwd = pickle.loads(zlib.decompress(packed))
    unpacker = Unpacker(root, "the project")
    for path, content in contents.items():
        name = path.lstrip("/")
        if content is None:
            unpacker.admit(name).mkdir(parents=True, exist_ok=True)
        elif isinstance(content, str):
            unpacker.add_link(name, content)
        else:
            unpacker.add_file(name, io.BytesIO(content[0]), len(content[0]), executable=content[1])
    unpacker.finish()
    return Path(f"{root}{cwd}")


def map_folders_into(arguments: Mapping[str, Any], root: Path) -> dict[str, Any]:
    """Return the arguments from `Packer.add`, with their folders pointing into the copy at `root`."""

    def map_path(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(map_path, value))
        return f"{root}{value}" if isinstance(value, str) and value.startswith("/") else value

    return {key: map_path(value) if key in PATH_ARGUMENTS else value for key, value in arguments.items()}
