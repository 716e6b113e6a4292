"""`run --watch`. Each run is a process of its own, so that nothing cached can outlive an edit."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

import msgspec
import watchfiles

from dryrig.cli.console import echo, warn
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.core.file_references import mentions_in
from dryrig.core.text import printable, shorten
from dryrig.files.documents import display_path
from dryrig.runner.inputs.snapshot import InputSnapshot, take_snapshot
from dryrig.runs.reader import SavedRun
from dryrig.runs.selection import Selection
from dryrig.runs.targets import is_on_this_machine
from dryrig.sandbox.trees import read_regular_file

KEPT_RUNS = 10

_SOURCE_ENDINGS = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".md", "hooks.json", "settings.json")
# A file that changes during this many unsandboxed runs in a row is taken for their output.
_RUNS_FOR_SOURCE, _RUNS_FOR_DATA = 4, 2
_MAX_SCRIPT_BYTES = 2**18
_TICK_MS = 200


class _EventHead(msgspec.Struct):
    command: str = ""


class _TraceHead(msgspec.Struct):
    target: str
    confined: bool = False
    events: tuple[_EventHead, ...] = ()


class Watcher:
    """Runs `dryrig` with `arguments` whenever an input of `selection` changes. `max_cost` is for all the runs."""

    def __init__(self, arguments: list[str], selection: Selection, output: Path | None, max_cost: float | None) -> None:
        self._arguments, self._selection, self._output, self._max_cost = arguments, selection, output, max_cost
        self._spent = 0.0
        self._runs: deque[SavedRun] = deque()
        self._snapshot = take_snapshot(selection, InputSnapshot())
        # For each file, during how many runs in a row it changed, and the files that the runs themselves write.
        self._streaks: Counter[Path] = Counter()
        self._outputs: set[Path] = set()

    def watch(self) -> NoReturn:
        """Run and wait, in turn, until Ctrl-C. Raises SetupError if another run would spend more than was allowed."""
        while True:
            run = self._run_once()
            if run:
                self._account_for(run)
            changed = self._edits_during(run)
            if changed is None:
                echo("Watching for changes. Press Ctrl-C to stop.", err=True)
                changed = self._wait_for_edits()
            names = shorten(", ".join(sorted(map(display_path, changed))), 200)
            echo(printable(f"\nChanged: {names or 'the cases'}"), err=True)

    def _run_once(self) -> SavedRun | None:
        """Return the run, or None if it saved none, as with an invalid case file."""
        with tempfile.NamedTemporaryFile(prefix="dryrig-watch-") as record:
            options = ["--watched", record.name]
            if self._max_cost is not None:
                options += ["--max-cost", repr(self._max_cost - self._spent)]
            end = [*self._arguments, "--"].index("--")
            command = [sys.executable, "-P", "-m", "dryrig", *self._arguments[:end], *options, *self._arguments[end:]]
            # In a group of its own, it gets one Ctrl-C from here, and not a second from the terminal.
            with subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0) as child:
                try:
                    child.wait()
                except KeyboardInterrupt:
                    child.send_signal(signal.SIGTERM)
                    child.wait()
                    raise
            run_dir = os.fsdecode(record.read())
        with contextlib.suppress(InvalidInput):
            return SavedRun(Path(run_dir)) if run_dir else None
        return None

    def _account_for(self, run: SavedRun) -> None:
        """Remove the oldest of this watcher's runs, and stop if there is no money for another."""
        self._runs.append(run)
        if len(self._runs) > KEPT_RUNS:
            oldest = self._runs.popleft()
            shutil.rmtree(oldest.path, ignore_errors=True)
            for report in self._output.glob(f"harness-*-{glob.escape(oldest.name)}.*") if self._output else ():
                report.unlink(missing_ok=True)
        self._spent += run.result.known_cost_usd
        if self._max_cost is not None:
            if self._spent and self._spent >= self._max_cost:
                raise SetupError(f"--watch stopped: its runs have spent {self._spent:.4f} USD, which is the limit")
            return
        advice = "give --max-cost with the most that all its runs may spend, or --max-cost inf for no limit"
        if self._spent:
            raise SetupError(f"--watch stopped: this run cost {self._spent:.4f} USD; {advice}")
        if run.plan.target and run.result.cost_usd is None and not is_on_this_machine(run.plan.target):
            raise SetupError(f"--watch stopped: the pipeline is on another machine, and its cost is unknown; {advice}")

    def _edits_during(self, run: SavedRun | None) -> set[Path] | None:
        """Return the files that were edited while `run` ran, or None if the inputs are as they were."""
        before = self._snapshot
        after = self._snapshot = take_snapshot(self._selection, before)
        changed = after.changed_files(before)
        self._streaks = Counter({path: self._streaks[path] + 1 for path in changed})
        candidates = changed - after.definitions - before.definitions - self._outputs
        commands = _unsandboxed_commands(run) if run and candidates else None
        if commands is not None:
            written = _names_written_by(commands, filter(_is_source, after.files))
            for path in candidates:
                is_source = _is_source(path)
                if not is_source and (path not in before.files or path.name in written):
                    self._outputs.add(path)
                elif self._streaks[path] >= (_RUNS_FOR_SOURCE if is_source else _RUNS_FOR_DATA):
                    self._outputs.add(path)
                    warn(f"{display_path(path)} changes during every run; if that was you, save it again")
        changed -= self._outputs
        return changed if changed or after.checks != before.checks else None

    def _wait_for_edits(self) -> set[Path]:
        before = self._snapshot
        while True:
            folders = self._snapshot.folders
            # Only these folders are watched, since a recursive watch would take in node_modules and the runs.
            batches = watchfiles.watch(
                *folders,
                recursive=False,
                watch_filter=None,
                rust_timeout=_TICK_MS,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )
            with contextlib.closing(batches), contextlib.suppress(FileNotFoundError):
                # The first batch may be empty, but an edit can have come just before the watch started.
                for number, batch in enumerate(batches):
                    if batch or not number:
                        self._snapshot = after = take_snapshot(self._selection, self._snapshot)
                        if (changed := after.changed_files(before)) or after.checks != before.checks:
                            self._streaks.clear()
                            return changed
                        if after.folders != folders:
                            break
            self._snapshot.folders = {folder for folder in self._snapshot.folders if folder.is_dir()} or {Path.cwd()}


def _is_source(path: Path) -> bool:
    return path.name.endswith(_SOURCE_ENDINGS) or os.access(path, os.X_OK)


def _unsandboxed_commands(run: SavedRun) -> set[str] | None:
    """Return the commands of the hooks that ran without the sandbox, or None if nothing could write to the host."""
    heads = (msgspec.json.decode(saved.trace, type=_TraceHead | None) for saved in run.folder.saved_trials())
    unsandboxed = [head for head in heads if head and head.target != "pipeline" and not head.confined]
    return {event.command for head in unsandboxed for event in head.events} if unsandboxed else None


def _names_written_by(commands: Iterable[str], scripts: Iterable[Path]) -> set[str]:
    """Return the names of the files that these commands and scripts appear to write."""
    texts = [*commands, *(read_regular_file(script, _MAX_SCRIPT_BYTES) or "" for script in scripts)]
    return {os.path.basename(path) for text in texts for path in mentions_in(text).written}
