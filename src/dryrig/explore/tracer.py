"""`Tracer`, which switches on every language's instrument for one run, and reads what they recorded.

All instruments append to one log, so that it has their steps in order. Each record starts with the character RS. One
that continues with `{` is a step as JSON, in which a file may also be absolute.
"""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import functools
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.plugin import Hook
from dryrig.explore.languages import LANGUAGES
from dryrig.explore.observation import Line, Observation, Step
from dryrig.explore.script import Script, Tracing
from dryrig.explore.sources import Sources
from dryrig.sandbox.trees import read_regular_file, write_below
from dryrig.sandbox.workspace import Workspace

MAX_LOG_BYTES = 8 * 2**20
_DECODER = msgspec.json.Decoder(Step)


class Tracer:
    """Traces one run. Create it before the plugin or project is copied into the workspace."""

    def __init__(self, workspace: Workspace, sources: Sources, scripts: Iterable[Script]) -> None:
        self._workspace, self._sources = workspace, sources
        self._copies = {script.path: text for script in scripts if script.path and (text := _rewritten(script))}
        self._folder, self._inner = workspace.add_folder("trace")
        self._root = ""
        workspace.allow_reading(_tools())
        workspace.on_copy.append(self._write_copies)

    def instrument(self, hook: Hook, site: HookSite) -> tuple[Hook, HookSite]:
        """Return the hook and the site to fire in their place."""
        self._root = site.plugin_root or site.project_root
        tracing = Tracing(self._root, str(_tools()), f"{self._inner}/log")
        own_env = {} if hook.plugin_root else hook.project_env
        env = self._workspace.environment() | own_env | dict(site.env)
        added = {name: value for language in LANGUAGES for name, value in language.environment(tracing, env)}
        added |= {"DRYRIG_TRACE_LOG": tracing.log, "DRYRIG_TRACE_ROOT": tracing.root}
        # Bubblewrap runs on the host with a site's variables, so no value from the project may go there.
        inside = {name: added.pop(name) for name in own_env.keys() & added.keys()}
        hook = dataclasses.replace(hook, project_env=hook.project_env | inside)
        return hook, msgspec.structs.replace(site, env={**site.env, **added})

    def read(self, stdin: str) -> Observation:
        """Return the steps since the last call. `stdin` is the event that the hook was sent."""
        log = self._folder / "log"
        text = read_regular_file(log, MAX_LOG_BYTES) or ""
        log.unlink(missing_ok=True)
        return Observation(list(self._steps(text.split("\x1e"))))

    def _steps(self, records: Iterable[str]) -> Iterator[Step]:
        for record in records:
            # The hook can write to the log too.
            with contextlib.suppress(msgspec.DecodeError):
                step = _DECODER.decode(record)
                yield msgspec.structs.replace(
                    step, at=Line(step.at.file.removeprefix(f"{self._root}/"), step.at.number)
                )

    def _write_copies(self, source: Path, folder: Path) -> None:
        if os.path.realpath(source) == self._sources.root:
            for path, text in self._copies.items():
                (folder / path).unlink(missing_ok=True)
                write_below(str(folder), path, text.encode(errors="replace"))
                shutil.copymode(source / path, folder / path)


_rewrites: dict[tuple[str, str], str | None] = {}


def _rewritten(script: Script) -> str | None:
    if (key := (script.path, script.text)) not in _rewrites:
        _rewrites[key] = script.language.rewrite(script)
    return _rewrites[key]


@functools.cache
def _tools() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="dryrig-tools-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for language in LANGUAGES:
        for name, text in language.tools().items():
            write_below(str(folder), name, text.encode())
            (folder / name).chmod(0o755)
    return folder
