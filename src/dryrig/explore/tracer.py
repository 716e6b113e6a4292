"""`Tracer`, which switches on every language's instrument for one run, and reads what they recorded.

All instruments append to one log, so that it has their steps in order. Each record starts with the character RS. One
that continues with `{` is a step as JSON, in which a file may also be absolute. JavaScript's regular expressions
are translated to such steps, and any other record is the shell's.

An instrument may leave what it has compiled beside the log, as NAME.cache. Later traced runs of the same plugin find
it, read-only, in DRYRIG_TRACE_CACHE. The host never loads it, and plain runs never see it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import shutil
import tempfile
import threading
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.plugin import Hook
from dryrig.explore.languages import LANGUAGES
from dryrig.explore.languages.javascript.records import translated
from dryrig.explore.languages.python import needing_copies
from dryrig.explore.languages.shell import SITES
from dryrig.explore.languages.shell.decoder import Decoder
from dryrig.explore.languages.shell.syntax import inline_script_index
from dryrig.explore.observation import Ended, Line, Observation, Reached, Step
from dryrig.explore.script import Script, Tracing
from dryrig.explore.sources import Sources
from dryrig.sandbox.supervisor import Supervisor
from dryrig.sandbox.trees import write_below
from dryrig.sandbox.workspace import Workspace

MAX_LOG_BYTES = 8 * 2**20
_MAX_CACHED_FILES, _MAX_CACHED_BYTES = 500, 4 * 2**20
_MAX_ARGUMENT_BYTES = 2**17  # Linux starts no program with a longer one.
_DECODER = msgspec.json.Decoder(Step)
_creating = threading.Lock()


class TraceLog:
    """The log of one run. Runs with the same `owner` share what the instruments have compiled."""

    def __init__(self, workspace: Workspace, owner: Hashable) -> None:
        # Two first calls at once would each make a folder, and a run could read only one of them.
        with _creating:
            self._cache = _cache(owner)
        self._folder, self._inner = workspace.add_folder("trace")
        self._root = ""
        self._env: Mapping[str, str] = {}
        workspace.allow_reading(_tools())

    def variables(self, env: Mapping[str, str], root: str = "") -> dict[str, str]:
        """Return what to add to `env` to switch the instruments on. `root` holds the hook's own code, if one does."""
        self._root, self._env = root or self._inner, env
        tracing = Tracing(self._root, str(_tools()), f"{self._inner}/log")
        added = {name: value for language in LANGUAGES for name, value in language.environment(tracing, env)}
        added |= {"DRYRIG_TRACE_LOG": tracing.log, "DRYRIG_TRACE_ROOT": tracing.root}
        return added | {"DRYRIG_TRACE_CACHE": str(self._cache)}

    def take(self, stdin: str, limit: int) -> Iterator[Step]:
        """Return the steps since the last call. `stdin` is the event that the hook was sent."""
        self._keep_compiled()
        records = _take(self._folder / "log", limit).decode(errors="replace").split("\x1e")
        return self._steps(records, Decoder(SITES, stdin, self._env))

    def _keep_compiled(self) -> None:
        cache = self._cache
        for file in self._folder.glob("*.cache"):
            content = _take(file, _MAX_CACHED_BYTES)
            if 0 < len(content) < _MAX_CACHED_BYTES and len(os.listdir(cache)) < _MAX_CACHED_FILES:
                # Other runs may be reading the folder.
                with tempfile.NamedTemporaryFile(dir=cache, delete=False) as partial:
                    partial.write(content)
                os.replace(partial.name, cache / file.name)

    def _steps(self, records: Iterable[str], shell: Decoder) -> Iterator[Step]:
        for record in map(translated, records):
            if not record.startswith("{"):
                yield from shell.read(record)
                continue
            try:
                step = _DECODER.decode(record)
            except msgspec.DecodeError:  # The hook can write to the log too.
                continue
            at = Line(step.at.file.removeprefix(f"{self._root}/"), step.at.number)
            if at == Line("", 0):
                at = shell.current_line or Line("", 1)
            if isinstance(step, Ended):
                shell.child_ended()
            yield msgspec.structs.replace(step, at=at)
        yield from shell.finish()


class Tracer:
    """Traces one run. Create it before the plugin or project is copied into the workspace."""

    def __init__(self, workspace: Workspace, sources: Sources, scripts: Iterable[Script]) -> None:
        self._workspace, self._sources = workspace, sources
        scripts = needing_copies(scripts)
        self._copies = {each.path: text for each in scripts if each.path and (text := sources.rewritten(each))}
        self._log = TraceLog(workspace, sources.root)
        self._root = ""
        self._first_steps: list[Step] = []
        workspace.on_copy.append(self._write_copies)

    def instrument(self, hook: Hook, site: HookSite) -> tuple[Hook, HookSite]:
        """Return the hook and the site to fire in their place."""
        self._root = site.plugin_root or site.project_root
        own_env = {} if hook.plugin_root else hook.project_env
        added = self._log.variables(self._workspace.environment() | own_env | dict(site.env), self._root)
        hook = self._command_line(hook)
        return hook, msgspec.structs.replace(site, env={**site.env, **added})

    def read(self, stdin: str) -> Observation:
        """Return the steps since the last call. `stdin` is the event that the hook was sent."""
        return Observation([*self._first_steps, *self._log.take(stdin, MAX_LOG_BYTES)])

    def _command_line(self, hook: Hook) -> Hook:
        self._first_steps = []
        if hook.kind != "command" or hook.entry.get("shell") == "powershell":
            return hook
        if hook.args is None:
            return dataclasses.replace(hook, command=self._inline(hook.command))
        if index := inline_script_index([hook.command, *hook.args]):
            args = (*hook.args[: index - 1], self._inline(hook.args[index - 1]), *hook.args[index:])
            return dataclasses.replace(hook, args=args)
        self._first_steps = [Reached(at=Line("", 1))]  # No shell is there to record it.
        return hook

    def _inline(self, text: str) -> str:
        copy = self._sources.rewritten(self._sources.command_line(text))
        text = copy if copy and len(copy.encode()) < _MAX_ARGUMENT_BYTES else text
        # A command that names the original folder would miss the instrumented scripts.
        return text.replace(f"{self._sources.root}/", f"{self._root}/")

    def _write_copies(self, source: Path, folder: Path) -> None:
        if os.path.realpath(source) == self._sources.root:
            for path, text in self._copies.items():
                # Writing to the path itself would replace a link on the way, and hide what else lies behind it.
                real = os.path.relpath(os.path.realpath(source / path), self._sources.root)
                write_below(str(folder), real, text.encode(errors="replace"))
                shutil.copymode(source / real, folder / real)


def _take(path: Path, limit: int) -> bytes:
    """Return the start of a file, and remove it. The hook may have put a link or a pipe in its place."""
    with contextlib.suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        path.unlink()
        return file.read(min(os.fstat(file.fileno()).st_size, limit))
    return b""


@functools.cache
def _cache(owner: Hashable) -> Path:
    """Return a folder for one plugin, so that what one hook leaves cannot run in place of another author's."""
    return Path(tempfile.mkdtemp(prefix="cache-", dir=_tools()))


@functools.cache
def _tools() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="dryrig-tools-"))
    Supervisor.lease().own(str(folder))  # It is never released, and removes the folder however this process ends.
    for language in LANGUAGES:
        for name, text in language.tools().items():
            write_below(str(folder), name, text.encode())
            (folder / name).chmod(0o755)
    return folder
