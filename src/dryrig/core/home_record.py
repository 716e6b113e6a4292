"""`HomeRecord`, the part of a trace that describes the run's home folder."""

from __future__ import annotations

import os
import posixpath
import re

import msgspec

from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import FileState

# Tools write to these on their own, and the CLI keeps its logs there.
CACHES = ("~/.cache/", "~/.npm/", "~/Library/Caches/")

_HOME_NAMES = ("~", "{home}")
_TOOL_FOLDERS = re.compile(
    r"(?:^|/)(?:\.git|__pycache__|\.npm|\.bun|\.yarn|node_modules|\.venv|\.(?:mypy|pytest|ruff)_cache"
    r"|\.cache/(?:uv|pip|node[\w-]*|deno|yarn|pnpm|mise|go-build|typescript|prettier|claude-cli[\w-]*))(?:/|$)"
)


class HomeRecord(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The run's home after the run. Every path starts with `~`.

    Attributes:
        files: The state of each file and folder, other than those below.
        given: The files of the test's `home`.
        cli_files: The files and folders that the CLI writes itself, so that a change to one proves nothing.
        unlisted: The folders whose content is not known, such as a large cache.
        workspace: The path of the workspace, if it lies in the home, as it does without the sandbox.
    """

    files: tuple[FileState, ...] = ()
    given: tuple[str, ...] = ()
    cli_files: tuple[str, ...] = ()
    unlisted: tuple[str, ...] = ()
    workspace: str | None = None

    def require_recorded(self, path: str) -> None:
        """Raise MissingEvidence if what is at `path` is not known."""
        if path in self.cli_files:
            raise MissingEvidence(f"the CLI writes {path} itself, so changes to it are not recorded")
        if self.workspace and f"{path}/".startswith(f"{self.workspace}/"):
            raise MissingEvidence(f"without the sandbox, {self.workspace} is the workspace")
        for folder in self.unlisted:
            if f"{path}/".startswith(f"{folder}/"):
                raise MissingEvidence(f"what is in {folder} was not recorded: it is too large, or cannot be listed")

    def changes(self) -> dict[str, str]:
        """Return what the run did to each file that it wrote or deleted, except in caches."""
        changed = (state for state in self.files if state.change != "unchanged" and state.kind != "folder")
        return {state.path: state.change for state in changed if not is_in_cache(state.path)}

    def without_unchanged_text(self) -> HomeRecord:
        """Return the record without the content of the files that the run did not write."""
        replace = msgspec.structs.replace
        files = (replace(state, text=None) if state.change == "unchanged" else state for state in self.files)
        return replace(self, files=tuple(files))


def is_in_cache(path: str) -> bool:
    """Return whether `~/path` is one of the `CACHES`, or lies in one."""
    return f"{path}/".startswith(CACHES)


def is_incidental(path: str) -> bool:
    """Return whether a path, in the project or the home, is in a folder that tools write to on their own."""
    return bool(_TOOL_FOLDERS.search(path))


def is_in_home(path: str | os.PathLike[str]) -> bool:
    """Return whether a path that a user wrote starts at the run's home."""
    return os.fspath(path).partition("/")[0] in _HOME_NAMES


def home_path(path: str | os.PathLike[str]) -> str:
    """Return a path in the home as traces store it, such as `~/.claude/flag`. Raise InvalidInput if it leads out."""
    text = os.fspath(path)
    normal = posixpath.normpath("./" + text.partition("/")[2] if is_in_home(text) else text)
    if not text or normal.startswith("/") or normal.partition("/")[0] == ".." or "\0" in normal:
        raise InvalidInput(f"{text!r} is not a path inside the run's home; write it as in ~/.config/tool")
    return "~" if normal == "." else f"~/{normal}"
