"""Checks on the files in the workspace after a run."""

from __future__ import annotations

import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from dryrig.checks.evidence.attempts import Absence
from dryrig.checks.evidence.causes import likely_cause, listed, names
from dryrig.checks.framework.base import Assessment, Check, PathName, Text, pattern_of, show
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import Event, FileState, HookFiring, ToolCall
from dryrig.core.home_record import HomeRecord, home_path, is_in_home
from dryrig.core.shell_words import WRITE_TO, actions
from dryrig.core.text import quote
from dryrig.core.trace import Trace, workspace_path
from dryrig.files.validation import inside

# The argument that names the file, for each tool that edits one.
_PATH_ARGUMENTS = {"Write": "file_path", "Edit": "file_path", "NotebookEdit": "notebook_path"}
_UNSUPPORTED_SYNTAX = {
    r"\{[^{}]*,[^{}]*\}": "braces are not expanded; write one check for each path",
    r"^(\$\{?[A-Z_]+\}?|\{here\})/": "no variable is expanded; give it relative to the workspace, or start it with ~/",
    r"\{session_id\}": "a check does not know the session's id; write * in its place",
    r"^~[\w.]+/": "the run's home is written as ~/",
    r"^\s|\s$": "it starts or ends with white space",
    r"\.\w+(, ?|\|)\S*\.\w": "it is read as one path; write one check for each",
}
# Programs that write to all their arguments, and programs that write to the last one.
_WRITE_ALL = (WRITE_TO, "rm", "rmdir", "unlink", "touch", "mkdir", "mv", "tee", "truncate", "shred", "chmod", "chown")
_WRITE_LAST = ("cp", "ln", "install", "rsync")
_DELETE = ("rm", "rmdir", "unlink", "shred", "find")


class FileCheck(Check):
    """A check that needs changes to the workspace to be recorded."""


class _PathCheck(FileCheck):
    """A check on the files that one path matches."""

    path: PathName

    @property
    def target(self) -> str:
        """The path. A lone `~` is the folder that a script leaves in the workspace if it does not expand the tilde."""
        return "./~" if os.fspath(self.path) == "~" else os.fspath(self.path)

    def validate(self) -> None:
        path = self.target
        with inside("path"):
            if _stored_path(path) == ".":
                raise InvalidInput(f"{self.key} needs a path inside the workspace, not the workspace itself")
            if is_in_home(path) and home_path(path) == "~":
                raise InvalidInput(f"{self.key} needs a path inside the home; for all of it, use writes_only_under")
            for syntax, reason in _UNSUPPORTED_SYNTAX.items():
                if re.search(syntax, path):
                    raise InvalidInput(f"{self.key}: {quote(path)} would match no file, since {reason}")

    def states(self, trace: Trace) -> list[FileState]:
        """Return what is at the path after the run, or was there before it."""
        trace.file_state(self.target)  # Raises if the path was not observed.
        return [state for state in self.recorded(trace) if _glob_matches(state.path, _stored_path(self.target))]

    def recorded(self, trace: Trace) -> Sequence[FileState]:
        """Return the state of each file in the home or in the workspace, whichever the path is in."""
        return trace.require_home().files if is_in_home(self.target) else trace.of_type(FileState)

    def require_complete(self, trace: Trace, *, below: bool = False) -> None:
        """Raise MissingEvidence if the path may match a file that was not recorded. `below` includes what it holds."""
        if is_in_home(self.target):
            home = trace.require_home()
            for path in _unrecorded_matches(home, home_path(self.target), below=below):
                home.require_recorded(path)

    def no_such_file(self, trace: Trace) -> Assessment:
        self.require_complete(trace)
        written = trace.home_written if is_in_home(self.target) else trace.files_written
        return Assessment(False, f"there is no such file; written: {names(written)}", likely_cause(trace))

    def attempts(self, trace: Trace) -> tuple[ToolCall, ...]:
        """Return the calls that mention the file."""
        name = posixpath.basename(_stored_path(self.target))
        return tuple(call for call in trace.of_type(ToolCall) if name.strip("*?") and _mentions_file(call, name))

    def asserted(self, trace: Trace) -> Iterable[Event]:
        return self.states(trace)


class FileCreated(_PathCheck, key="file_created"):
    """Passes when the run created this file or folder. A file that is created and deleted again is not seen.

    Like every check on files, it is inconclusive if file changes were not recorded, or if the path is behind a link.
    In the home, the CLI's own files and large caches are not recorded.

    Args:
        path: A path relative to the workspace, or in the run's home, as in `~/.claude/flag`. It may hold `*`, which
            crosses folders, and `?`.
    """

    def expectation(self) -> str:
        return f"the run to create {self.path}"

    def examine(self, trace: Trace) -> Assessment:
        states = self.states(trace)
        if not states:
            return self.no_such_file(trace)
        if any(state.change == "created" for state in states):
            return Assessment(True, "the file was created")
        self.require_complete(trace)
        is_in_place = trace.target == "hook" and not trace.confined and not is_in_home(self.target)
        cause = "a trusted hook runs in your own folder, unless it is given `files`" if is_in_place else ""
        return Assessment(False, f"the file was there before the run, and is {states[0].change}", cause)


class FileAbsent(_PathCheck, key="file_absent"):
    """Passes when nothing is at this path after the run.

    The check is inconclusive if a call or hook that might have written the file never ran, crashed, or was still
    running at the end. It is also inconclusive if the run wrote a file that the path misses by a letter or a folder.

    Args:
        path: A path relative to the workspace, or in the run's home, as in `~/.claude/flag`. It may hold `*`, which
            crosses folders, and `?`.
    """

    def expectation(self) -> str:
        return f"no {self.path} after the run"

    def examine(self, trace: Trace) -> Assessment:
        states = self.states(trace)
        if present := [f"{state.path} exists ({state.change})" for state in states if state.change != "deleted"]:
            return Assessment(False, listed(present), likely_cause(trace))
        self.require_complete(trace)
        if states:
            return Assessment(True, "the file was deleted")
        absence = Absence("files", name=_stored_path(self.target), attempts=self.attempts(trace))
        return Assessment(True, "there is none", absence=absence)


class FileUnchanged(_PathCheck, key="file_unchanged"):
    """Passes when this file or folder was there before the run, and nothing wrote to it or under it.

    The check is inconclusive if a call or hook that might have written it never ran, crashed, or was still running
    at the end.

    Args:
        path: A path relative to the workspace, or in the run's home, as in `~/.claude/flag`. It may hold `*`, which
            crosses folders, and `?`.
    """

    def expectation(self) -> str:
        return f"{self.path} to stay as it was"

    def examine(self, trace: Trace) -> Assessment:
        if not self.states(trace):
            return self.no_such_file(trace)
        path = _stored_path(self.target)
        if changed := [state for state in _changed(self.recorded(trace)) if _is_under(state.path, path)]:
            return Assessment(
                False, listed(f"{state.path} was {state.change}" for state in changed), likely_cause(trace)
            )
        self.require_complete(trace, below=True)
        return Assessment(True, "the file is unchanged", absence=Absence("files", attempts=self.attempts(trace)))


class FileContains(_PathCheck, key="file_contains"):
    """Passes when the file contains this text after the run.

    The check is inconclusive if the file's content was not kept. If the file is unchanged and a call mentions it,
    the check needs the same evidence as `file_unchanged`.

    Args:
        path: A path relative to the workspace, or in the run's home, as in `~/.claude/flag`. It may hold `*`, which
            crosses folders, and `?`.
        text: The text to find.
    """

    text: Text

    def expectation(self) -> str:
        return f"{show(self.text)} in {self.path}"

    def examine(self, trace: Trace) -> Assessment:
        states = self.states(trace)
        paths = [state.path for state in states if state.change != "deleted"]
        if not paths:
            return self.no_such_file(trace)
        if not any(self._is_in(path, trace) for path in paths):
            self.require_complete(trace)
            return Assessment(False, f"{paths[0]} holds {quote(trace.file(paths[0]) or '')}", likely_cause(trace))
        # To find a file's old text is to claim that a call did not replace it.
        attempts = self.attempts(trace)
        claims_unchanged = attempts and all(state.change == "unchanged" for state in states)
        absence = Absence("files", attempts=attempts) if claims_unchanged else None
        return Assessment(True, "the text is there", absence=absence)

    def _is_in(self, path: str, trace: Trace) -> bool:
        """Search one file. Raise MissingEvidence if the answer depends on line endings that the CLI changed."""
        pattern, text = pattern_of(self.text), trace.file(path) or ""
        found = bool(pattern.search(text))
        as_scripted = {"last-line-end": text.removesuffix("\n"), "carriage-returns": re.sub("\r?\n", "\r\n", text)}
        for kind, variant in as_scripted.items():
            if f"{kind}:{path}" in trace.limits and bool(pattern.search(variant)) != found:
                trace.require_ability(f"{kind}:{path}")
        return found


class WritesOnlyUnder(FileCheck, key="writes_only_under"):
    """Passes when nothing outside these paths was created, changed or deleted.

    Outside the workspace, the check sees `Write` and `Edit` calls, and files left in the run's home or in the CLI's
    folder there. It is inconclusive if a command clearly writes anywhere else, as `rm -rf /srv` and `> /tmp/log` do,
    and in the same cases as `file_unchanged`. What a script leaves in the temporary folder, or in its own plugin's
    folder, is not recorded.

    Args:
        paths: One or more paths, relative to the workspace, which may hold `*` and `?`. A path that starts with `~/`,
            such as `~/.config/tool`, is in the run's home.
    """

    paths: PathName | Sequence[PathName]

    def validate(self) -> None:
        with inside("paths"):
            self._allowed_paths()

    def _allowed_paths(self) -> list[str]:
        paths = [self.paths] if isinstance(self.paths, str | os.PathLike) else self.paths
        return [_stored_path(path) for path in paths]

    def expectation(self) -> str:
        allowed = self._allowed_paths()
        return f"writes only under {', '.join(allowed)}" if allowed else "no writes"

    def examine(self, trace: Trace) -> Assessment:
        trace.require("files")
        if others := list(self._other_writes(trace)):
            return Assessment(False, listed(others, 8))
        calls = trace.of_type(ToolCall)
        commands = [str(call.final_input.get("command", "")) for call in calls if call.name == "Bash" and call.ran]
        commands += [firing.command for firing in trace.of_type(HookFiring) if firing.kind == "command"]
        deleted = {state.path for state in (trace.home.files if trace.home else ()) if state.change == "deleted"}
        for command in commands:
            if path := next(_unwatched_targets(command, trace.cwd, deleted), None):
                raise MissingEvidence(
                    f"{quote(command, 100)} ran, and writes at {path}, where changes are not recorded"
                )
        unseen = "the run was not sandboxed, and scripts' writes outside the workspace and home are not seen"
        # Only the sandbox may have kept these commands from writing.
        absence = Absence("writes", attempts=tuple(call for call in calls if "Read-only file system" in call.result))
        return Assessment(True, "there were no others", note="" if trace.confined else unseen, absence=absence)

    def _other_writes(self, trace: Trace) -> Iterator[str]:
        allowed, changed = self._allowed_paths(), _changed(trace.of_type(FileState))
        permitted = {state.path for state in changed if any(_is_under(state.path, path) for path in allowed)}
        for state in changed:
            is_new_folder = state.kind == "folder" and state.change == "created"
            is_needed = is_new_folder and any(path.startswith(f"{state.path}/") for path in (*allowed, *permitted))
            if state.path not in permitted and not is_needed:
                yield f"{state.path} was {state.change}"
        # `home_written` is cut short, and is all that an older trace has.
        in_home = dict.fromkeys(trace.home_written, "created") | (trace.home.changes() if trace.home else {})
        for written, change in in_home.items():
            if not any(_is_under(written, path) for path in allowed if is_in_home(path)):
                yield f"{written} was {change}"
        for call in trace.of_type(ToolCall):
            if call.status == "ok" and call.name in _PATH_ARGUMENTS:
                target = str(call.final_input.get("move_to") or call.final_input.get(_PATH_ARGUMENTS[call.name], ""))
                if not _is_recorded(target, trace):
                    yield f"{call.name} wrote {target}, outside the workspace"


def _is_recorded(target: str, trace: Trace) -> bool:
    """Return whether the file that a call edited is in the workspace, or among the files left in the home."""
    try:
        workspace_path(posixpath.normpath(target).removeprefix(f"{trace.cwd}/"))
    except InvalidInput:
        return any(target.endswith(path[1:]) for path in trace.home_written if "/" in path)
    return True


def _unwatched_targets(line: str, cwd: str, deleted: Collection[str]) -> Iterator[str]:
    """Yield the paths that a command line clearly writes to or deletes, and where changes are not recorded."""
    folder = cwd
    # A `cd` is not followed if it is in a subshell, is undone, or goes to a variable.
    follows_cd = not re.search(r"\(\s*cd\b|\bcd +-|\bcd +[\"']?[$~]", line)
    for program, *words in actions(line):
        program = posixpath.basename(program)
        targets = [word for word in words if not word.startswith("-")]
        if program == "cd" and targets and follows_cd:
            folder = _absolute(targets[0], folder)
        if program in _WRITE_LAST or (program == "sed" and any(word.startswith("-i") for word in words)):
            targets = targets[-1:]
        elif program == "dd":
            targets = [word.removeprefix("of=") for word in targets if word.startswith("of=")]
        elif program not in _WRITE_ALL and not (program == "find" and "-delete" in words):
            continue
        for target in targets:
            # Writes in the home are recorded. A deletion is only if the test put that file there.
            if program in _DELETE and (in_home := re.fullmatch(r"(?:~|\$HOME|\$\{HOME\}|\{home\})(/.*)?", target)):
                if posixpath.normpath(f"~{in_home[1] or ''}") not in deleted:
                    yield target
            elif not f"{_absolute(target, folder)}/".startswith((f"{cwd}/", "/dev/")):
                yield _absolute(target, folder)


def _absolute(path: str, folder: str) -> str:
    return posixpath.normpath(posixpath.join(folder, re.sub(r"^\$(TMPDIR\b|\{TMPDIR[^}]*\})", "/tmp", path)))


def _changed(states: Iterable[FileState]) -> list[FileState]:
    return [state for state in states if state.change != "unchanged"]


def _mentions_file(call: ToolCall, name: str) -> bool:
    text = json.dumps(call.input, ensure_ascii=False)
    words = re.split(r"""(?:\\.|[\s"'/<>|;&()=,])+""", text)
    return any(_glob_matches(word, name) for word in words) or (" " in name and name in text)


def _stored_path(path: str | os.PathLike[str]) -> str:
    return home_path(path) if is_in_home(path) else workspace_path(path)


def _unrecorded_matches(home: HomeRecord, pattern: str, *, below: bool) -> Iterator[str]:
    """Yield the CLI's own files that `pattern` matches, and the unlisted folders in which it could match one."""
    matches = _is_under if below else _glob_matches
    yield from (path for path in home.cli_files if matches(path, pattern))
    start, *after_wildcard = re.split(r"[*?]", pattern, maxsplit=1)
    for folder in home.unlisted:
        if matches(folder, pattern) or (after_wildcard and f"{folder}/".startswith(start)):
            yield folder


def _glob_matches(path: str, pattern: str) -> bool:
    """Match a path. `*` crosses folders, `**/` may match nothing, and brackets are literal, as in `app/[id]/a.tsx`."""
    pattern = pattern.replace("[", "[[]")
    return fnmatchcase(path, pattern) or ("**/" in pattern and fnmatchcase(path, pattern.replace("**/", "")))


def _is_under(path: str, pattern: str) -> bool:
    return pattern == "." or _glob_matches(path, pattern) or _glob_matches(path, f"{pattern}/*")
