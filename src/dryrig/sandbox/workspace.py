"""The workspace: the temporary folders, environment and mounts of one run."""

import contextlib
import functools
import glob
import json
import os
import select
import shutil
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

from dryrig.core.batch import once_per_batch
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.core.events import FileState
from dryrig.core.placeholders import Folders, fill_placeholder
from dryrig.core.trace import Truncation, workspace_path
from dryrig.sandbox import bubblewrap, trees
from dryrig.sandbox.changes import ChangeWatcher
from dryrig.sandbox.copies import Copies
from dryrig.sandbox.egress.log import EgressLog
from dryrig.sandbox.egress.rules import EgressMode
from dryrig.sandbox.home import ConfigFolder, Home
from dryrig.sandbox.mounts import Mount, reject_home
from dryrig.sandbox.overlay import Overlay
from dryrig.sandbox.supervisor import Supervisor, unlink_tree
from dryrig.sandbox.temp_folder import TempFolder
from dryrig.sandbox.toolchains import find_managers

# The host folders that the sandboxes of this thread show, read-only, whatever their run names.
also_readable: ContextVar[tuple[str, ...]] = ContextVar("also_readable", default=())


class Workspace:
    """The temporary folders of one run, as a context manager. They are removed even if this process is killed.

    Attributes that are paths refer to the host. Those that start with `inner_` are the paths that a command
    sees. With an overlay, `project` stays empty on the host: use `holds` and `file_states` instead.

    Args:
        sandboxed: Whether commands run in the sandbox.
        keep: Keep the folders after the run.
        in_place: A folder of the user's to run in, without the sandbox, instead of a new and empty one.
        egress: What to do with the connections of sandboxed commands.
        config: The CLI's folder in the home, which is then `state`.
        in_memory: Keep a sandboxed run's folders in memory if there is room. All that is copied in must be small.
        repeated: The run is one of many in a batch, during which the folders that it copies do not change. They are
            then read once, and all but the smallest are mounted as overlays.

    Attributes:
        home: The run's home, which lasts as long as the workspace.
        changes: What the run does to the project's files.
        left_out_of_plugins: Relative paths that the copy of a plugin lacks.
        env: Further variables for every command.
        path_prefix: Folders, as a command sees them, that go first on PATH.
        listeners: Maps a loopback port of every sandboxed command to a function that takes over its listening socket.
        cleanup: What to close when the workspace ends.
        outputs: Host folders that outlast the run, and count toward the limit on what a command writes.
        on_copy: Functions to call with each project or plugin that is copied in, and the host folder for its changes.
        substitutes: The content that an installed plugin has in place of each of these files, by its real path.
    """

    def __init__(
        self,
        *,
        sandboxed: bool,
        keep: bool = False,
        in_place: Path | None = None,
        egress: EgressMode = None,
        config: ConfigFolder | None = None,
        in_memory: bool = False,
        repeated: bool = False,
    ) -> None:
        if sandboxed and in_place:
            raise ValueError("a sandboxed run works on a copy")
        self.sandboxed = sandboxed
        self.keep = keep
        self.repeated = repeated
        self.notes: list[str] = []
        self.truncated: set[Truncation] = set()
        self.mounts: list[Mount] = []
        self.reads = list(also_readable.get())
        # Host folders whose paths must resolve, in the sandbox, to the run's own copy.
        self.aliases: dict[str, str] = {}
        self.left_out_of_plugins: Sequence[str] = ()
        self.env: dict[str, str] = {}
        self.path_prefix: list[str] = []
        self.cleanup = contextlib.ExitStack()
        self.temp = TempFolder()
        # A descriptor of the init of the latest sandbox, which ends a moment after its command.
        self.last_sandbox: int | None = None
        self.listeners: dict[int, Callable[[socket.socket], None]] = {}
        self.outputs: list[str] = []
        self.on_copy: list[Callable[[Path, Path], None]] = []
        self.substitutes: Mapping[str, bytes] = {}
        self.egress = EgressLog(egress, sandboxed=sandboxed, notes=self.notes)
        # The folder that the project is a copy of.
        self.source: Path | None = None
        self._overlay: Overlay | None = None
        self._plugins: dict[str, str] = {}
        self._in_place = in_place
        self._config = config
        self._in_memory = in_memory and sandboxed and not keep
        self._fills_home = False

    def __enter__(self) -> Self:
        self.supervisor = Supervisor.lease()
        with contextlib.ExitStack() as undo, _as_setup_error("create the workspace"):
            undo.callback(self.supervisor.close)
            self.copies = Copies(
                self.supervisor,
                self.notes,
                sandboxed=self.sandboxed,
                keep=self.keep,
                in_memory=self._in_memory,
                repeated=self.repeated,
            )
            self._scratch = self.copies.folders[0]
            self._create_folders()
            undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()
        self.temp.close()
        if self.last_sandbox is not None:
            os.close(self.last_sandbox)
        removed: list[int] = []
        if not self.keep:
            self.copies.return_spares()
            for folder in self.copies.folders:
                unlink_tree(folder, None if self.copies.in_memory else removed)
        self.supervisor.release(removed)

    def wait_for_last_sandbox(self) -> None:
        """Wait until the latest sandbox is gone with all of its processes and mounts."""
        if self.last_sandbox is not None:
            ended = select.poll()
            ended.register(self.last_sandbox, select.POLLIN)
            ended.poll(10_000)
            os.close(self.last_sandbox)
            self.last_sandbox = None

    @functools.cached_property
    def scratch(self) -> Path:
        """The folder that holds all the others."""
        return Path(self._scratch)

    @functools.cached_property
    def state(self) -> Path:
        """The CLI's configuration and logs: its folder in the home, if it has one there."""
        return Path(self._state)

    @functools.cached_property
    def logs(self) -> tuple[Path, str]:
        """A folder for a driver's evidence, as `add_folder` returns it. A run that wipes its home leaves it intact."""
        return self.add_folder("logs")

    @property
    def folders(self) -> Folders:
        """The project and the home, as a command sees them."""
        return Folders(self.inner_project, self.inner_home)

    def _create_folders(self) -> None:
        home, config = f"{self._scratch}/home", self._config
        # A CLI looks for skills and agents in every folder from the project up to the home, so nest them directly.
        is_nested = not self.sandboxed and not self._in_place
        self.home = Home(home, config, project="~/project" if is_nested else None)
        self._state = f"{home}/{config.name}" if config else f"{self._scratch}/config"
        if not config:
            os.mkdir(self._state)
        if self.sandboxed:
            self.project = self.scratch / "project"
            self.inner_project, self.inner_home, self.inner_temp = "/project", bubblewrap.HOME, "/tmp"
            self.inner_state = f"{self.inner_home}/{config.name}" if config else "/config"
            self.mounts.append(Mount(self.project, self.inner_project, writable=True))
            self.mounts.append(Mount(Path(home), self.inner_home, writable=True))
            # The host reads and writes there. As a mount point, it cannot be replaced by a link.
            self.mounts.append(Mount(self.state, self.inner_state, writable=True))
        else:
            self.inner_home, self.inner_temp = home, f"{self._scratch}/tmp"
            os.mkdir(self.inner_temp)
            self.project = self._in_place or Path(home, "project")
            self.inner_project, self.inner_state = str(self.project), self._state
        self.changes = ChangeWatcher(self.project, self.home, in_place=bool(self._in_place))
        if self._in_place:
            return
        self.project.mkdir()
        # The caller's `.python-version` and the like go above the project, so that the project's own still win.
        for name, path in find_managers().version_files().items():
            if text := trees.read_regular_file(path, 2**16):
                (self.scratch / name).write_text(text)
                if self.sandboxed:
                    self.mounts.append(Mount(self.scratch / name, f"/{name}"))

    def write_state(self, path: str, content: bytes) -> None:
        """Write a file into `state`, creating its folders. It follows no link, and is not a write of the run.

        Raises InvalidInput if the test's `home` has that file, unless `take_state` was called for it.
        """
        with _as_setup_error("create the workspace"):
            if self._config:
                self.home.write(f"~/{self._config.name}/{path}", content)
            else:
                trees.write_below(self._state, path, content)

    def write_log(self, path: str, content: bytes) -> None:
        """Write a file into `logs`, creating its folders. It follows no link."""
        with _as_setup_error("create the workspace"):
            trees.write_below(str(self.logs[0]), path, content)

    def take_state(self, path: str) -> bytes | None:
        """Return the file that the test's `home` put at `path` in `state`, if any. The caller must merge it."""
        return self.home.given.pop(f"~/{self._config.name}/{path}", None) if self._config else None

    def note(self, text: str) -> None:
        """Add a note for the trace, unless it is already there."""
        if text not in self.notes:
            self.notes.append(text)

    def environment(self) -> dict[str, str]:
        """Return the base environment of a command. It inherits only PATH and the selection of toolchains."""
        path = bubblewrap.search_path() if self.sandboxed else os.environ.get("PATH", os.defpath)
        env = {
            "PATH": self.with_path_prefix(path),
            "HOME": self.inner_home,
            "TMPDIR": self.inner_temp,
            "USER": bubblewrap.USER,
            "LOGNAME": bubblewrap.USER,
            "SHELL": bubblewrap.SHELL,
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            **find_managers().environment(),
            **self.env,
        }
        if not self.sandboxed and not self._in_place:
            # Otherwise git would find a repository that happens to contain the temp folder.
            env["GIT_CEILING_DIRECTORIES"] = self._scratch
        return env

    def with_path_prefix(self, path: str) -> str:
        """Return a value of PATH that starts with `path_prefix`. Every command's own PATH is passed through this."""
        if not self.path_prefix:
            return path
        return os.pathsep.join([*self.path_prefix, *(part for part in path.split(":") if part not in self.path_prefix)])

    def fill(self, value: Any) -> Any:
        """Return `value` with `{cwd}` replaced by the project folder in every string.

        `{home}` is replaced only after `write_home`, since it is also common in scripts that tests hold.
        """
        if isinstance(value, str):
            if self._fills_home:
                value = fill_placeholder(value, "home", self.inner_home)
            return fill_placeholder(value, "cwd", self.inner_project)
        if isinstance(value, Mapping):
            return {key: self.fill(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.fill(item) for item in value]
        return value

    def copy_in(self, source: Path, *, without: Sequence[str] = ()) -> None:
        """Copy `source` into the project folder, which must be empty, except the relative paths in `without`."""
        with _as_setup_error(f"copy {source}"):
            self.source = Path(os.path.realpath(source))
            role = f"project {os.path.abspath(source)}"
            self._overlay = self.changes.overlay = self.copies.provide(source, self.project, role=role, without=without)
        if self._overlay:
            self.mounts[0] = self._overlay.mount(self.inner_project)
        self._keep_venv_working(source, self.inner_project)
        for callback in self.on_copy:
            callback(source, self._overlay.upper if self._overlay else self.project)

    def _keep_venv_working(self, source: Path, inner: str) -> None:
        """Alias the host path of a folder with a venv, because its scripts and editable installs use that path."""
        if self.sandboxed and _has_venv(source):
            self.aliases.setdefault(os.path.realpath(source), inner)

    def holds(self, path: str) -> bool:
        """Return whether the project has this relative path. Nothing may have run in the workspace yet."""
        return self.locate(path).exists()

    def locate(self, path: str) -> Path:
        """Return the host path from which to read a file of the project. Nothing may have run in the workspace yet."""
        return self._overlay.locate(path) if self._overlay else self.project / path

    def written_at(self, path: str) -> Path:
        """Return the host path of what `write_files` wrote at this relative path."""
        return (self._overlay.upper if self._overlay else self.project) / path

    def remove_file(self, path: str) -> None:
        """Remove a file of the project. No link may be on the way to it."""
        if self._overlay:
            self._overlay.remove(path)
        else:
            trees.remove_below(self.project, path)

    def mount_plugin(self, root: Path, *, content: Path | None = None) -> str:
        """Give the run a private copy of a plugin, and return the path that a command sees.

        That path ends with the whole of `root`, so that a name or a space in it has the same effect as on the host.

        Args:
            root: The plugin's folder. It is never written to.
            content: A folder to take the files from instead of `root`.
        """
        content = content or root
        tail = os.path.abspath(root).lstrip("/")
        if tail in self._plugins:
            return self._plugins[tail]
        # A nested plugin gets a separate parent, because no copy or mount point may be inside another plugin.
        nested = any(Path(tail).is_relative_to(other) or Path(other).is_relative_to(tail) for other in self._plugins)
        parent = f"plugins-{len(self._plugins)}" if nested else "plugins"
        # Only the path that a command sees needs the whole of it.
        copy = self.scratch / (f"plugin-{len(self._plugins)}" if self.sandboxed else f"{parent}/{tail}")
        inner = self._plugins[tail] = f"/{parent}/{tail}" if self.sandboxed else str(copy)
        with _as_setup_error(f"copy {content}"):
            if content == self.project and self._overlay:
                mounted: Overlay | None = self.copies.fork(self._overlay)
            else:
                is_project, role = content == self.project, f"plugin {tail}"
                without = () if is_project else self.left_out_of_plugins
                mounted = self.copies.provide(content, copy, role=role, may_mount=not is_project, without=without)
        if self.sandboxed:
            self.mounts.append(mounted.mount(inner) if mounted else Mount(copy, inner, writable=True))
        self._keep_venv_working(root, inner)
        if content != self.project:
            for callback in self.on_copy:
                callback(content, mounted.upper if mounted else copy)
        return inner

    def allow_reading(self, path: Path, inner: str | None = None) -> None:
        """Let sandboxed commands read a host file or folder, at `inner` or else at its own path."""
        if self.sandboxed:
            reject_home(path)
            if inner:
                self.mounts.append(Mount(Path(os.path.realpath(path)), inner))
            else:
                self.reads += [str(path.absolute()), os.path.realpath(path)]

    def add_folder(self, name: str, *, writable: bool = True) -> tuple[Path, str]:
        """Create a folder beside the project, where writes are not recorded. Return its host path and its inner one."""
        folder = self.scratch / "shared" / name
        with _as_setup_error("create the workspace"):
            folder.mkdir(parents=True)
        if not self.sandboxed:
            return folder, str(folder)
        self.mounts.append(Mount(folder, f"/run/{name}", writable=writable))
        return folder, f"/run/{name}"

    def encode(self, content: Any) -> bytes:
        """Return the bytes of a file that a test gave as text, as bytes, or as a mapping or list for JSON."""
        text = content if isinstance(content, str | bytes) else json.dumps(self.fill(content), indent=2)
        return text.encode(errors="replace") if isinstance(text, str) else text

    def write_home(self, files: Mapping[str, Any]) -> None:
        """Write a test's files into the home, as `write_files` does into the project. Each path starts with `~/`."""
        self._fills_home = True
        for path, content in files.items():
            with _as_setup_error(f"write {path} into the home"):
                self.home.give(path, self.encode(content))

    def write_files(self, files: Mapping[str, Any]) -> None:
        """Write files into the project. Text that starts with `#!` is made executable; a mapping or list is JSON."""
        if self._in_place and files:
            raise InvalidInput("files are only written into a throwaway workspace, never into your own folder")
        for name, content in files.items():
            data = self.encode(content)
            with _as_setup_error(f"write {name} into the workspace"):
                if self._overlay:
                    target, old = self._overlay.prepare_write(workspace_path(name))
                else:
                    target = old = self.copies.create_parents(self.project, workspace_path(name))
                was_executable = old.is_file() and not old.is_symlink() and os.access(old, os.X_OK)
                target.unlink(missing_ok=True)
                target.write_bytes(data)
                target.chmod(0o755 if was_executable or data.startswith(b"#!") else 0o644)
                os.utime(target, (time.time() - 1,) * 2)

    def file_states(self) -> list[FileState]:
        """Return the state of each file after the run. Raise MissingEvidence if it cannot be known in full."""
        return self.changes.file_states()

    def watch_config(self) -> None:
        """Count later changes to `state` as writes of the run. Only the first call has an effect."""
        try:
            # A run in place has nothing there yet except what `write_state` and `write_home` wrote.
            self.home.watch_config(is_listed=bool(self._in_place))
        except (OSError, trees.TooManyEntries):
            self.note("the CLI's folder is too large to list, so writes to it are not recorded")


@once_per_batch
def _has_venv(folder: Path) -> bool:
    return bool(glob.glob("*/pyvenv.cfg", root_dir=folder, include_hidden=True))


@contextlib.contextmanager
def _as_setup_error(action: str) -> Iterator[None]:
    try:
        yield
    except (OSError, shutil.Error) as error:
        raise SetupError(f"cannot {action}: {error}") from None
