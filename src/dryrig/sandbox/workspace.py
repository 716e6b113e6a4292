"""The throwaway folders, environment and mounts of one run."""

from __future__ import annotations

import contextlib
import functools
import glob
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from dryrig.core.errors import InvalidInput, MissingEvidence, RunError, SetupError
from dryrig.core.events import FileState
from dryrig.core.trace import workspace_path
from dryrig.sandbox import bubblewrap, home, trees
from dryrig.sandbox.copies import Copies
from dryrig.sandbox.egress.log import EgressLog
from dryrig.sandbox.egress.rules import EgressMode
from dryrig.sandbox.mounts import Mount, refuse_home
from dryrig.sandbox.overlay import Overlay
from dryrig.sandbox.removal import unlink_made, unlink_tree
from dryrig.sandbox.supervisor import Supervisor
from dryrig.sandbox.supervisor_main import make, remove_tree
from dryrig.sandbox.toolchains import find_managers

# File times move in steps of up to this many seconds, so a write this soon after another may leave them unchanged.
_CLOCK_STEP = 0.01

_crowded = trees.Crowded()


class Workspace:
    """Removed on every exit, even if this process is killed, unless `keep` is set.

    Attributes that are paths name the host's side. Those that start with `inner_` are what the command sees.
    Under an overlay, `project` stays empty: ask `holds` and `file_states` instead.
    `in_place` is a folder of the user's to run in, unconfined, in place of a new and empty one.
    """

    def __init__(
        self, *, confined: bool, keep: bool = False, in_place: Path | None = None, egress: EgressMode = None
    ) -> None:
        if confined and in_place:
            raise ValueError("a confined run works on a copy")
        self.confined = confined
        self.keep = keep
        self.notes: list[str] = []
        self.mounts: list[Mount] = []
        self.reads: list[str] = []
        # Folders of the host whose paths are to lead, inside, to the run's own version of them.
        self.aliases: dict[str, str] = {}
        # Each confined command has a home of its own, which is listed when it ends.
        self.left_in_homes: set[str] = set()
        self.egress = EgressLog(egress, confined=confined, notes=self.notes)
        self._overlay: Overlay | None = None
        self._plugins: dict[str, str] = {}
        self._in_place = in_place
        # What the supervisor was asked to make, in order.
        self._made: dict[str, bytes | None] = {}
        self._before: trees.Snapshot | None = None
        self._unwatched = "the workspace was not watched"
        self._config: home.ConfigFolder | None = None
        self._config_before: Mapping[str, tuple[int, ...]] = {}

    def __enter__(self) -> Self:
        with _as_setup_error("create the workspace"):
            self.scratch = Path(tempfile.mkdtemp(prefix="dryrig-", dir=_real_folder(tempfile.gettempdir())))
        with contextlib.ExitStack() as undo:
            if not self.keep:
                undo.callback(remove_tree, str(self.scratch))
            self.supervisor = Supervisor.lease()
            undo.callback(self.supervisor.close)
            self.supervisor.own([] if self.keep else [self.scratch])
            self.copies = Copies(self.scratch, self.supervisor, self.notes, confined=self.confined, keep=self.keep)
            self._lay_out()
            undo.pop_all()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._made and error_type and not issubclass(error_type, Exception):
            # An interrupt may have cut a message in two, so this supervisor cannot be spoken to again.
            self.supervisor.close()
        with contextlib.suppress(RunError, SetupError):
            self.supervisor.settle()
        removed: list[int] = []
        if not self.keep:
            self.copies.put_away()
            unlink_made(self._made)
            for folder in self.copies.folders:
                unlink_tree(str(folder), removed)
        self.supervisor.release(removed)

    def _lay_out(self) -> None:
        own_home, temp = f"{self.scratch}/home", f"{self.scratch}/tmp"
        # A CLI looks for skills and agents in every folder from the project up to the home, so that way is kept short.
        self.project = self._in_place or Path(self.scratch if self.confined else own_home, "project")
        self._state = f"{self.scratch}/config"
        folders = [] if self.confined else [own_home, temp]
        folders += [] if self._in_place else [str(self.project)]
        self._make(dict.fromkeys([*folders, self._state]))
        if self.confined:
            self.inner_project, self.inner_state = "/project", "/config"
            self.inner_home, self.inner_temp = bubblewrap.HOME, "/tmp"
            self.mounts += [
                Mount(self.project, self.inner_project, writable=True),
                Mount(self.state, self.inner_state, writable=True),
            ]
        else:
            self.inner_project, self.inner_state = str(self.project), self._state
            self.inner_home, self.inner_temp = own_home, temp
        if not self._in_place:
            self._choose_versions()

    def _make(self, entries: dict[str, bytes | None]) -> None:
        """This is much of the time of a run in place, so there the supervisor does it while we go on."""
        if self._in_place:
            self._made |= entries
            self.supervisor.make(entries)
        else:
            with _as_setup_error("create the workspace"):
                make(entries)

    @property
    def state(self) -> Path:
        """The CLI's own configuration and logs, apart from the home so that the home is empty."""
        self.supervisor.settle()
        return Path(self._state)

    def write_state(self, path: str, content: bytes) -> None:
        """Put a file, with its folders, into `state`. Only for a workspace in which nothing has run yet."""
        *steps, name = path.split("/")
        folder = self._state
        entries: dict[str, bytes | None] = {(folder := f"{folder}/{step}"): None for step in steps}
        self._make(entries | {f"{folder}/{name}": content})

    def _choose_versions(self) -> None:
        """Put the caller's .python-version and its like above the workspace, where one inside it still wins."""
        for name, path in find_managers().version_files().items():
            if text := trees.read_regular_file(path, 2**16):
                with _as_setup_error("create the workspace"):
                    (self.scratch / name).write_text(text)
                self.mounts += [Mount(self.scratch / name, f"/{name}")] * self.confined

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def environment(self) -> dict[str, str]:
        """What a command starts with. Of the caller's variables only PATH and the choice of toolchains carry over."""
        env = {
            "PATH": bubblewrap.search_path() if self.confined else os.environ.get("PATH", os.defpath),
            "HOME": self.inner_home,
            "TMPDIR": self.inner_temp,
            "USER": bubblewrap.USER,
            "LOGNAME": bubblewrap.USER,
            "SHELL": bubblewrap.SHELL,
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            **find_managers().environment(),
        }
        if not self.confined and not self._in_place:
            # Or git would find a repository that happens to hold the temp folder.
            env["GIT_CEILING_DIRECTORIES"] = str(self.scratch)
        return env

    def fill(self, value: Any) -> Any:
        """`value` with `{cwd}` replaced by the workspace in all of its text."""
        if isinstance(value, str):
            return value.replace("{cwd}", self.inner_project)
        if isinstance(value, Mapping):
            return {key: self.fill(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.fill(item) for item in value]
        return value

    def copy_in(self, source: Path, *, without: Sequence[str] = ()) -> None:
        """Fill the workspace, which must still be empty, with the content of `source`, less some relative paths."""
        with _as_setup_error(f"copy {source}"):
            role = f"project {os.path.abspath(source)}"
            self._overlay = self.copies.provide(source, self.project, role=role, without=without)
        if self._overlay:
            self.mounts[0] = self._overlay.mount(self.inner_project)
        self._keep_venv_working(source, self.inner_project)

    def _keep_venv_working(self, source: Path, inner: str) -> None:
        """A venv's scripts and editable installs name their folder by its path on the host."""
        if self.confined and glob.glob("*/pyvenv.cfg", root_dir=source, include_hidden=True):
            self.aliases.setdefault(os.path.realpath(source), inner)

    def holds(self, path: str) -> bool:
        """Whether the workspace has this relative path. Only for one in which nothing has run yet."""
        folders = (self._overlay.upper, self._overlay.source) if self._overlay else (self.project,)
        return any((folder / path).exists() for folder in folders)

    def mount_plugin(self, root: Path, *, content: Path | None = None) -> str:
        """Make a plugin available without ever writing to `root`, and return its inner path.

        That path ends with all of `root`, so that a name or a space in it matters as it does on the host.
        `content` is a folder to take the files from in place of `root`.
        """
        content = content or root
        tail = os.path.abspath(root).lstrip("/")
        if tail in self._plugins:
            return self._plugins[tail]
        # A plugin within another gets a place apart: no copy or mount point may lie beneath a plugin's own content.
        nested = any(Path(tail).is_relative_to(other) or Path(other).is_relative_to(tail) for other in self._plugins)
        shelf = f"plugins-{len(self._plugins)}" if nested else "plugins"
        copy = self.scratch / shelf / tail
        inner = self._plugins[tail] = f"/{shelf}/{tail}" if self.confined else str(copy)
        with _as_setup_error(f"copy {content}"):
            if content == self.project and self._overlay:
                layered: Overlay | None = self.copies.fork(self._overlay)
            else:
                layered = self.copies.provide(content, copy, role=f"plugin {tail}", may_mount=content != self.project)
        if self.confined:
            self.mounts.append(layered.mount(inner) if layered else Mount(copy, inner, writable=True))
        self._keep_venv_working(root, inner)
        return inner

    def allow_reading(self, path: Path, inner: str | None = None) -> None:
        """Let a confined command read one more file or folder of the host, by default at its own path."""
        if self.confined:
            refuse_home(path)
            if inner:
                self.mounts.append(Mount(Path(os.path.realpath(path)), inner))
            else:
                self.reads += [os.path.abspath(path), os.path.realpath(path)]

    def write_files(self, files: Mapping[str, Any]) -> None:
        """Lay files over the workspace. Text that starts with `#!` is made executable; a mapping or list is JSON."""
        if self._in_place and files:
            raise InvalidInput("files are only written into a throwaway workspace, never into your own folder")
        for name, content in files.items():
            text = content if isinstance(content, str | bytes) else json.dumps(self.fill(content), indent=2)
            data = text.encode(errors="replace") if isinstance(text, str) else text
            with _as_setup_error(f"write {name} into the workspace"):
                if self._overlay:
                    target, old = self._overlay.make_room(workspace_path(name))
                else:
                    target = old = self._make_room(workspace_path(name))
                was_executable = old.is_file() and not old.is_symlink() and os.access(old, os.X_OK)
                target.unlink(missing_ok=True)
                target.write_bytes(data)
                target.chmod(0o755 if was_executable or data.startswith(b"#!") else 0o644)
                os.utime(target, (time.time() - 1,) * 2)

    def _make_room(self, path: str) -> Path:
        """Create the folders of `path`. A copied link in their place must not lead our write out of the workspace."""
        folder = self.project
        for name in path.split("/")[:-1]:
            folder /= name
            if folder.is_symlink() and not Path(os.path.realpath(folder)).is_relative_to(self.project):
                if self.confined:
                    folder.unlink()
                else:
                    source = folder.resolve()
                    folder.unlink()
                    self.copies.provide(source, folder)
            folder.mkdir(exist_ok=True)
        return self.project / path

    def watch(self, limit: int = trees.MAX_ENTRIES) -> bool:
        """Note the state of every file, so that `file_states` can tell what changed. False if there are too many."""
        too_many = f"{self.project} holds more than {limit:,} files and folders"
        if _crowded.still(self.project, limit):
            self._unwatched = too_many
            return False
        try:
            self._before = self._snapshot(limit)
        except trees.TooManyEntries as error:
            if self._in_place:
                _crowded.note(self.project, limit, error)
            self._unwatched = too_many
            return False
        except OSError as error:
            self._unwatched = f"{error.filename} cannot be listed: {error.strerror}"
            return False
        newest = max((seen.status.st_mtime for seen in self._before.values() if seen.status), default=0.0)
        if 0 <= (age := time.time() - newest) < _CLOCK_STEP:
            time.sleep(_CLOCK_STEP - age)
        return True

    def file_states(self) -> list[FileState]:
        """The workspace after the run. Raises MissingEvidence, with the reason, if it cannot be known in full."""
        if self._before is None:
            raise MissingEvidence(self._unwatched)
        if not self._in_place and os.path.realpath(self.project) != str(self.project):
            raise MissingEvidence("the run replaced the workspace by a link")
        try:
            differs = Overlay.was_written if self._overlay else trees.was_written
            return trees.compare(self._before, self._snapshot(trees.MAX_ENTRIES), differs)
        except trees.TooManyEntries:
            raise MissingEvidence(f"the run left more than {trees.MAX_ENTRIES:,} files and folders") from None
        except OSError as error:
            raise MissingEvidence(f"a folder cannot be listed after the run: {error.strerror}") from None

    def watch_config(self, folder: home.ConfigFolder) -> None:
        """From now on, count what is written to `state` as written to this folder of the home."""
        self._config = folder
        # In place, nothing is there yet but transcripts, and asking for `state` would wait for the supervisor.
        self._config_before = {} if self._in_place else folder.listing(self._state)

    def home_written(self) -> tuple[str, ...]:
        """The files that the run left in its home and in the CLI's folder there, less caches."""
        left = self.left_in_homes
        if not self.confined:
            self.supervisor.settle()
            if os.path.islink(self.inner_home):
                return ("~",)
            left = set(home.files_in(self.inner_home, besides=() if self._in_place else (self.project.name,)))
        if self._config:
            left = {*left, *self._config.written(self._state, self._config_before)}
        return tuple(sorted(left)[: home.MAX_LISTED])

    def _snapshot(self, limit: int) -> trees.Snapshot:
        if self._overlay:
            return self._overlay.snapshot()
        if self._in_place:
            # A hook in the user's own folder did not write the run folders that fill up there meanwhile.
            return trees.snapshot(self.project, limit, without=".dryrig")
        return trees.snapshot(self.project, limit, unlock=True)


@functools.lru_cache(maxsize=1)
def _real_folder(path: str) -> str:
    return os.path.realpath(path)


@contextlib.contextmanager
def _as_setup_error(action: str) -> Iterator[None]:
    try:
        yield
    except (OSError, shutil.Error) as error:
        raise SetupError(f"cannot {action}: {error}") from None
