"""Finds shell commands that write outside the workspace and the throwaway home, where nothing is recorded."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from dryrig.core.shell_words import WRITE_TO, actions

# Programs that write to all their arguments, and programs that write to the last one.
_WRITE_ALL = (WRITE_TO, "rm", "rmdir", "unlink", "touch", "mkdir", "mv", "tee", "truncate", "shred", "chmod", "chown")
_WRITE_LAST = ("cp", "ln", "install", "rsync")
_DELETE = ("rm", "rmdir", "unlink", "shred", "find")
_TEMP_FOLDER = re.compile(r"^\$(TMPDIR\b|\{TMPDIR[^}]*\})")
_HOME = re.compile(r"(~|\$HOME|\$\{HOME\})(/|$)")


def unwatched_targets(line: str, cwd: str) -> Iterator[str]:
    """Yield the paths outside `cwd` that a command line clearly writes to or deletes."""
    folder = cwd
    # A `cd` is not followed if it is in a subshell, is undone, or goes to a variable.
    follows_cd = not re.search(r"\(\s*cd\b|\bcd +-|\bcd +[\"']?[$~]", line)
    for program, *words in actions(line):
        program = posixpath.basename(program)
        arguments = [word for word in words if not word.startswith("-")]
        if program == "cd" and arguments and follows_cd:
            folder = _absolute(arguments[0], folder)
        for target in _targets(program, words, arguments):
            # Writes in the home are recorded, but deletions are not, because the home starts empty.
            if _HOME.match(target) and program in _DELETE:
                yield target
            elif not f"{_absolute(target, folder)}/".startswith((f"{cwd}/", "/dev/")):
                yield _absolute(target, folder)


def _targets(program: str, words: list[str], arguments: list[str]) -> list[str]:
    if program in _WRITE_ALL or (program == "find" and "-delete" in words):
        return arguments
    if program in _WRITE_LAST or (program == "sed" and any(word.startswith("-i") for word in words)):
        return arguments[-1:]
    return [word.removeprefix("of=") for word in arguments if program == "dd" and word.startswith("of=")]


def _absolute(path: str, folder: str) -> str:
    return posixpath.normpath(posixpath.join(folder, _TEMP_FOLDER.sub("/tmp", path)))
