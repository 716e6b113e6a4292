"""`Decoder`, which turns the records of runtime.sh into steps."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

import msgspec

from dryrig.explore.languages.shell import programs, tests, words
from dryrig.explore.languages.shell.programs import Started
from dryrig.explore.languages.shell.sites import Call, Case, Note, Site, Test
from dryrig.explore.observation import (
    MAX_REPEATS,
    MAX_TEXT,
    Ended,
    Exited,
    FileUsed,
    Line,
    ModuleLoaded,
    ProgramUsed,
    Reached,
    Step,
    VariableRead,
)

# The CLI sets these, beside the environment that it was given.
_CLI_VARIABLE = re.compile("CLAUDE|CODEX|PLUGIN_")


class Decoder:
    """Reads the records of one run, in order. `event` is the hook's input, and `env` its environment."""

    def __init__(self, sites: Mapping[str, Site], event: str, env: Mapping[str, str]) -> None:
        self._sites, self._event, self._env = sites, event, env
        self._started: dict[tuple[str, str], Started] = {}
        self._running: list[Started] = []
        self._last: dict[str, Line] = {}  # The last statement of each process, the latest process last.
        self._delegated: set[str] = set()
        self._unfinished: list[str] = []
        self._reads: set[tuple[str, int]] = set()
        self._seen: set[Step] = set()

    @property
    def current_line(self) -> Line | None:
        """The line of the latest command that is still running, and may have an inline program."""
        interpreters = [started for started in self._running if programs.is_interpreter(started)]
        return next((started.call.at for started in reversed(interpreters or self._running)), None)

    def child_ended(self) -> None:
        """Note that another instrument saw a process end. A shell that only waited for it decided nothing."""
        self._delegated.update(self._last)

    def finish(self) -> Iterator[Step]:
        """Yield what is left when the hook has ended."""
        for started in self._running:
            if started.call.mode != "t":
                yield ProgramUsed(at=started.call.at, argv=tuple(started.argv), found=True)
        yield from self._end_processes(after=None)

    def read(self, text: str) -> Iterator[Step]:
        """Yield the new steps in what follows a record's start. A long record may be interrupted by another's."""
        self._unfinished.append("")
        for index, part in enumerate(text.split("\x1d")):
            if index:
                for step in map(_shortened, self._read_record(self._unfinished.pop()) if self._unfinished else ()):
                    if step not in self._seen:
                        self._seen.add(step)
                        yield step
            if self._unfinished:
                self._unfinished[-1] += part

    def _read_record(self, record: str) -> list[Step]:
        is_bash = record.startswith("q")
        fields = list(map(_unquote, record[1:].split("\x1f"))) if is_bash else record[2:].split("\0")
        try:
            return list(self._steps(*fields[:-1], is_bash=is_bash))
        except (ValueError, TypeError, LookupError):  # The hook can write to the log too.
            return []

    def _steps(self, process: str, folder: str, kind: str, name: str, *fields: str, is_bash: bool) -> Iterator[Step]:
        site = self._sites[name]
        if isinstance(site, Note):
            if not site.is_cleanup:
                yield from self._reach(process, site.at)
            yield from self._note(site, folder, fields[0], fields[1:])
        elif isinstance(site, Case):
            yield from tests.case(site, fields[2:])
        elif isinstance(site, Test):
            if fields[0] == "127":
                yield ProgramUsed(at=site.at, argv=("[[",), found=False, exit_code=127)
            else:
                yield from map(
                    self._with_env, tests.double_brackets(site, int(fields[0]), fields[1], fields[2:], folder)
                )
        elif kind == "start":
            started = self._started[process, name] = Started(site, list(fields[1:]), fields[0], folder, is_bash)
            if site.mode not in ("q", "t") or fields[1] == "exec":
                self._running.append(started)
            yield from map(self._with_env, programs.before(started))
        elif kind == "file":
            self._started[process, name].files[fields[0]] = fields[1]
        else:
            yield from self._end_command(process, site, self._started[process, name], list(fields))

    def _end_command(self, process: str, site: Call, started: Started, fields: list[str]) -> Iterator[Step]:
        self._running = [other for other in self._running if other is not started]
        if programs.is_interpreter(started) or "/" in started.argv[0]:
            yield from self._end_processes(after=process)
        if upstream := self._started.get((process, site.upstream)):
            fields[2] = upstream.output()
        if "r" in site.mode:  # A loop over the lines of the input ends with a `read` that finds nothing.
            if (process, id(site)) in self._reads:
                return
            self._reads.add((process, id(site)))
        yield from programs.after(started, fields, self._event, self._env)

    def _reach(self, process: str, at: Line) -> Iterator[Step]:
        yield from self._end_processes(after=process)
        self._last[process] = at
        self._delegated.discard(process)

    def _end_processes(self, after: str | None) -> Iterator[Step]:
        """End the processes that started after one that is running again."""
        while self._last and (after is None or (after in self._last and after != next(reversed(self._last)))):
            process, at = self._last.popitem()
            if process not in self._delegated:
                yield Ended(at=at)
            self.child_ended()

    def _note(self, note: Note, folder: str, kinds: str, values: tuple[str, ...]) -> Iterator[Step]:
        at, operands = note.at, {}
        yield Reached(at=at)
        for probe, kind, value in zip(note.probes, kinds, (value[1:] for value in values), strict=False):
            path, found = os.path.normpath(os.path.join(folder, value)), kind != "-"
            if probe.kind == "variable":
                # One that is set, and did not come with the environment, is another script's.
                if not value or probe.name in self._env or _CLI_VARIABLE.match(probe.name):
                    yield VariableRead(at=at, name=probe.name, found=bool(value))
            elif probe.kind == "number":
                operands[probe.name] = value
            elif probe.kind == "source":
                yield ModuleLoaded(at=at, name=path, found=found)
            elif probe.kind == "program":
                arguments = [
                    each[1:] for other, each in zip(note.probes, values, strict=True) if other.kind == "argument"
                ]
                yield ProgramUsed(at=at, argv=(value, *arguments), found=found)
            elif value and probe.kind != "argument":
                yield FileUsed(
                    at=at, path=path, found=found, use=probe.kind, kind="any" if probe.kind == "list" else "file"
                )
        if note.arithmetic:
            yield from tests.arithmetic(at, note.arithmetic, operands)
        if note.returned is not None:
            yield Exited(at=at, status=note.returned)

    def _with_env(self, step: Step) -> Step:
        if isinstance(step, VariableRead):
            return VariableRead(at=step.at, name=step.name, found=step.name in self._env)
        return step


def _shortened(step: Step) -> Step:
    values = ((name, getattr(step, name, None)) for name in ("subject", "pattern", "text", "stdout", "stderr"))
    long = {name: text[:MAX_TEXT] for name, text in values if text and len(text) > MAX_TEXT}
    if isinstance(step, ProgramUsed):
        long["argv"] = tuple(word[:MAX_TEXT] for word in step.argv[:MAX_REPEATS])
    return msgspec.structs.replace(step, **long) if long else step


def _unquote(field: str) -> str:
    """Undo bash's `printf %q`."""
    if not field.startswith("$'"):
        return "" if field == "''" else re.sub(r"\\(.)", r"\1", field) if "\\" in field else field
    # An octal escape is one byte of a character.
    raw = words.unescape(field[2:].removesuffix("'").encode().decode("latin-1"))
    return raw.encode("latin-1", "replace").decode(errors="replace")
