"""Checks on the workspace after a run. A path is relative to it, and may hold the wildcards `*` and `?`."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

import msgspec

from dryrig.checks.absence import Absence
from dryrig.checks.base import Check, Finding, PathName, Text, pattern_of, show
from dryrig.checks.causes import likely_cause, listed, names
from dryrig.checks.outside_paths import unwatched_targets
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import Event, FileState, HookFiring, ToolCall
from dryrig.core.text import quote
from dryrig.core.trace import Trace, workspace_path
from dryrig.files.validation import inside

_EDITING_TOOLS = {"Write": "file_path", "Edit": "file_path", "NotebookEdit": "notebook_path"}
_NOT_IN_PATHS = (
    (re.compile(r"\{[^{}]*,[^{}]*\}"), "braces are not expanded; write one check for each path"),
    (re.compile(r"^(\$\{?[A-Z_]+\}?|\{here\})/"), "no variable is expanded; give it relative to the workspace"),
    (re.compile(r"^\s|\s$"), "it starts or ends with white space"),
    (re.compile(r"\.\w+(, ?|\|)\S*\.\w"), "it is read as one path; write one check for each"),
)


class OnFiles(Check):
    """A check that needs the workspace to be watched."""


class _OnPath(OnFiles):
    path: PathName

    def validate(self) -> None:
        with inside("path"):
            if workspace_path(self.path) == ".":
                raise InvalidInput(f"{self.key} needs a path inside the workspace, not the workspace itself")
            for form, reason in _NOT_IN_PATHS:
                if form.search(os.fspath(self.path)):
                    raise InvalidInput(f"{self.key}: {quote(os.fspath(self.path))} would match no file, since {reason}")

    def states(self, trace: Trace) -> list[FileState]:
        """What is at the path now, or was before the run."""
        trace.file_state(self.path)  # Raises if the path cannot be seen.
        return [state for state in trace.of_type(FileState) if _fits(state.path, workspace_path(self.path))]

    def absence(self, trace: Trace) -> Absence:
        """The attempts are the calls that name the path."""
        name = posixpath.basename(workspace_path(self.path))
        attempts = (call for call in trace.of_type(ToolCall) if _names_file(call, name))
        return Absence("files", attempts=tuple(attempts))

    def asserted(self, trace: Trace) -> Iterable[Event]:
        return self.states(trace)

    def missing(self, trace: Trace) -> Finding:
        return Finding(False, f"there is no such file; written: {names(trace.files_written)}", likely_cause(trace))


class FileCreated(_OnPath, key="file_created"):
    """The run created this file or folder."""

    def expectation(self) -> str:
        return f"the run to create {self.path}"

    def examine(self, trace: Trace) -> Finding:
        states = self.states(trace)
        if not states:
            return self.missing(trace)
        met = any(state.change == "created" for state in states)
        observed = "it was created" if met else f"it was there before the run, and is {states[0].change}"
        in_place = trace.target == "hook" and not trace.confined
        return Finding(met, observed, "a trusted hook runs in your own folder, unless it is given `files`" * in_place)


class FileAbsent(_OnPath, key="file_absent"):
    """Nothing is at this path after the run."""

    def expectation(self) -> str:
        return f"no {self.path} after the run"

    def examine(self, trace: Trace) -> Finding:
        if present := [state for state in self.states(trace) if state.change != "deleted"]:
            observed = listed(f"{state.path} exists ({state.change})" for state in present)
            return Finding(False, observed, likely_cause(trace))
        if self.states(trace):
            return Finding(True, "it was deleted")
        absence = msgspec.structs.replace(self.absence(trace), name=workspace_path(self.path))
        return Finding(True, "there is none", absence=absence)


class FileUnchanged(_OnPath, key="file_unchanged"):
    """This file or folder was there before the run, and nothing wrote to it."""

    def expectation(self) -> str:
        return f"{self.path} to stay as it was"

    def examine(self, trace: Trace) -> Finding:
        if not self.states(trace):
            return self.missing(trace)
        within = [state for state in trace.of_type(FileState) if _is_under(state.path, workspace_path(self.path))]
        changes = [f"{state.path} was {state.change}" for state in within if state.change != "unchanged"]
        observed = listed(changes) or "it is unchanged"
        return Finding(not changes, observed, likely_cause(trace), absence=self.absence(trace))


class FileContains(_OnPath, key="file_contains"):
    """The file holds this text after the run."""

    text: Text

    def expectation(self) -> str:
        return f"{show(self.text)} in {self.path}"

    def examine(self, trace: Trace) -> Finding:
        paths = [state.path for state in self.states(trace) if state.change != "deleted"]
        if not paths:
            return self.missing(trace)
        met = any(self.is_in(path, trace) for path in paths)
        observed = "it is there" if met else f"{paths[0]} holds {quote(trace.file(paths[0]) or '')}"
        # That a file still holds its old text says that a call did not replace it.
        absence = self.absence(trace)
        is_untouched = all(state.change == "unchanged" for state in self.states(trace))
        return Finding(
            met, observed, likely_cause(trace), absence=absence if is_untouched and absence.attempts else None
        )

    def is_in(self, path: str, trace: Trace) -> bool:
        """A match must not rest on line ends that the CLI wrote in place of the script's."""
        pattern, text = pattern_of(self.text), trace.file(path) or ""
        found = bool(pattern.search(text))
        as_meant = {"last-line-end": text.removesuffix("\n"), "carriage-returns": re.sub("\r?\n", "\r\n", text)}
        for kind, other in as_meant.items():
            if f"{kind}:{path}" in trace.limits and bool(pattern.search(other)) != found:
                trace.require_ability(f"{kind}:{path}")
        return found


class WritesOnlyUnder(OnFiles, key="writes_only_under"):
    """Nothing outside these paths was created, changed or deleted. A path may start with `~/`, for the run's home."""

    paths: PathName | Sequence[PathName]

    def validate(self) -> None:
        with inside("paths"):
            self.allowed()

    def allowed(self) -> list[str]:
        listed_paths = [self.paths] if isinstance(self.paths, str | os.PathLike) else self.paths
        return [
            posixpath.normpath(str(path)) if _is_in_home(str(path)) else workspace_path(path) for path in listed_paths
        ]

    def expectation(self) -> str:
        return f"writes only under {', '.join(self.allowed())}" if self.allowed() else "no writes"

    def examine(self, trace: Trace) -> Finding:
        trace.require("files")
        allowed = self.allowed()
        changed = [state for state in trace.of_type(FileState) if state.change != "unchanged"]
        inside_paths = {state.path for state in changed if any(_is_under(state.path, path) for path in allowed)}
        strays = [
            f"{state.path} was {state.change}"
            for state in changed
            if state.path not in inside_paths and not _leads_to(state, [*allowed, *inside_paths])
        ]
        at_home = list(filter(_is_in_home, allowed))
        strays += [
            f"{path} was created" for path in trace.home_written if not any(_is_under(path, one) for one in at_home)
        ]
        for call in trace.of_type(ToolCall):
            if call.status == "ok" and call.name in _EDITING_TOOLS:
                target = str(call.final_input.get("move_to") or call.final_input.get(_EDITING_TOOLS[call.name], ""))
                try:
                    workspace_path(posixpath.normpath(target).removeprefix(f"{trace.cwd}/"))
                except InvalidInput:
                    if not any(target.endswith(path[1:]) for path in trace.home_written if "/" in path):
                        strays.append(f"{call.name} wrote {target}, outside the workspace")
        if strays:
            return Finding(False, listed(strays, 8))
        _require_watched_targets(trace)
        unseen = "the run was not sandboxed, and scripts' writes outside the workspace and home are not seen"
        # A command that failed may have been kept from writing only by the sandbox.
        refused = (call for call in trace.of_type(ToolCall) if "Read-only file system" in call.result)
        absence = Absence("writes", attempts=tuple(refused))
        return Finding(True, "there were no others", note="" if trace.confined else unseen, absence=absence)


def _require_watched_targets(trace: Trace) -> None:
    """Outside the workspace and the home nothing is recorded, and in the sandbox there is nothing to delete."""
    commands = [str(call.final_input.get("command", "")) for call in trace.of_type(ToolCall) if _ran_shell(call)]
    commands += [firing.command for firing in trace.of_type(HookFiring) if firing.kind == "command"]
    for command in commands:
        if path := next(unwatched_targets(command, trace.cwd), None):
            raise MissingEvidence(f"{quote(command, 100)} ran, and writes at {path}, where changes are not recorded")


def _ran_shell(call: ToolCall) -> bool:
    return call.name == "Bash" and call.ran


def _names_file(call: ToolCall, name: str) -> bool:
    if not name.strip("*?"):
        return False
    text = json.dumps(call.input, ensure_ascii=False)
    return any(_fits(word, name) for word in re.split(r"""(?:\\.|[\s"'/<>|;&()=,])+""", text)) or (
        " " in name and name in text
    )


def _is_in_home(path: str) -> bool:
    return path.partition("/")[0] == "~"


def _fits(path: str, pattern: str) -> bool:
    """Brackets are plain characters, as in `app/[id]/page.tsx`. `*` crosses folders, and `**/` may stand for none."""
    pattern = pattern.replace("[", "[[]")
    return fnmatchcase(path, pattern) or ("**/" in pattern and fnmatchcase(path, pattern.replace("**/", "")))


def _is_under(path: str, pattern: str) -> bool:
    return pattern == "." or _fits(path, pattern) or _fits(path, f"{pattern}/*")


def _leads_to(state: FileState, paths: list[str]) -> bool:
    """A folder had to be made for a path that is allowed."""
    return state.kind == "folder" and state.change == "created" and any(p.startswith(f"{state.path}/") for p in paths)
