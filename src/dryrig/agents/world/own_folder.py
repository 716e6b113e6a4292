"""What a test owes to its author's own folder: the scripts that a command names, and the branch that it is on."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from dryrig.files.git import repository_root
from dryrig.sandbox import trees

_VARIABLE = r"\$\{?(\w+_PROJECT_DIR|\w*PLUGIN_ROOT|PWD)(:-[^}]*)?\}?"
_PROJECT_PREFIX = rf"""({_VARIABLE}|\{{cwd\}}|\$\((pwd|git rev-parse --show-toplevel)\))"?/"""


def files_named(command: str, folder: Path, provided: Collection[str] = ()) -> Iterator[str]:
    """Yield each file that a command line names, as it would in `folder`, except the relative paths `provided`."""
    command = re.sub(_PROJECT_PREFIX, "./", command)
    quoted = re.findall(r"""(?<=["'])[^"']+(?=["'])""", command)
    modules = [f"{name.replace('.', '/')}.py" for name in re.findall(r"-m +([\w.]+)", command)]
    for word in (*re.split(r"""[\s"'`;|&<>()=]+""", command), *quoted, *modules):
        path = os.path.normpath(word)
        if path not in provided and os.path.isfile(os.path.join(folder, path)):
            yield path


def with_scripts(command: str, folder: Path, within: Collection[str | Path] = ("/",)) -> list[str]:
    """Return a command line, and the text of each script that it names in `folder`, if that really is `within`."""
    real = (Path(os.path.realpath(folder / path)) for path in files_named(command, folder))
    paths = (path for path in real if any(map(path.is_relative_to, within)))
    texts = (trees.read_regular_file(path, 2**18) for path in paths)
    return [command, *(text for text in texts if text and "\0" not in text)]


def needs_folder(command: str, folder: Path, provided: Collection[str]) -> bool:
    """Return whether a command line names a file inside `folder` by a relative path, and not one of `provided`."""
    return any(not path.startswith(("/", "../")) for path in files_named(command, folder, provided))


def branch_note(folder: Path, commands: Iterable[str] | None = None) -> str | None:
    """Return a note that a run sees the branch of the repository at `folder`, if there is one.

    `commands` are those of a run in place, which also sees a repository above `folder`, if one of them uses git.
    """
    if commands is not None:
        if not any(_uses_git(command, folder) for command in commands):
            return None
        folder = repository_root(folder) or folder
    git_folder = folder / ".git"
    if commands is not None and (link := trees.read_regular_file(git_folder, 4096)):
        git_folder = folder / link.removeprefix("gitdir:").strip()
    head = trees.read_regular_file(git_folder / "HEAD", 4096)
    if not head:
        return None
    branch = re.fullmatch(r"ref: refs/heads/(\S+)\s*", head)
    state = f"the branch {branch[1]}" if branch else "a detached HEAD"
    return f"the run saw the project's own repository, on {state}; give `git` to test with a fixed one"


# It only decides a note, and reading the scripts would slow down every run in place.
@functools.lru_cache(maxsize=256)
def _uses_git(command: str, folder: Path) -> bool:
    return any(re.search(r"\bgit\b", text) for text in with_scripts(command, folder))
