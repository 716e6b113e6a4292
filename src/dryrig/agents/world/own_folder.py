"""What a test owes to its author's own folder: the scripts that a command names, and the branch that it is on."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from dryrig.agents.command_lines import started_script
from dryrig.files.git import repository_root
from dryrig.sandbox import trees
from dryrig.sandbox.workspace import Workspace

_STOP_FILE = "not-the-repository-of-this-test"
_VARIABLE = r"\$\{?(\w+_PROJECT_DIR|\w*PLUGIN_ROOT|PWD)(:-[^}]*)?\}?"
_PROJECT_PREFIX = rf"""({_VARIABLE}|\{{cwd\}}|\$\((pwd|git rev-parse --show-toplevel)\))"?/"""


def files_named(command: str, folder: Path, provided: Collection[str] = ()) -> Iterator[str]:
    """Yield each file that a command line names, as it would in `folder`, except the relative paths `provided`."""
    command = re.sub(_PROJECT_PREFIX, "./", command)
    quoted = re.findall(r"""(?<=["'])[^"']+(?=["'])""", command)
    modules = [f"{name.replace('.', '/')}.py" for name in re.findall(r"-m +([\w.]+)", command)]
    for word in (*re.split(r"""[\s"'`;|&<>()=]+""", command), *quoted, *modules, started_script(command) or ""):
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
    # What is in `.git` comes from the test's own repository.
    return any(not path.startswith(("/", "../", ".git/")) for path in files_named(command, folder, provided))


def branch_note(folder: Path, commands: Iterable[str] | None = None) -> str | None:
    """Return a note that a run sees the branch of the repository at `folder`, if there is one.

    `commands` are those of a run in place, which also sees a repository above `folder`, if one of them uses git.
    """
    if commands is not None:
        if not any(_uses_git(command, folder) for command in commands):
            return None
        folder = repository_root(folder) or folder
    # A copy lacks a `.git` that is a file.
    repository = folder / ".git" if commands is None else git_folder(folder)
    head = trees.read_regular_file(repository / "HEAD", 4096)
    if not head:
        return None
    branch = re.fullmatch(r"ref: refs/heads/(\S+)\s*", head)
    state = f"the branch {branch[1]}" if branch else "a detached HEAD"
    return f"the run saw the project's own repository, on {state}; give `git` to test with a fixed one"


def close_repositories(paths: Iterable[Path], workspace: Workspace) -> None:
    """Make git fail in the repositories around these host paths, which a run without the sandbox can reach."""
    tops = filter(None, (repository_root(os.path.realpath(path)) for path in paths))
    patterns = {re.sub(r"[^A-Za-z0-9_/.-]+", "*", os.path.realpath(git_folder(top))) for top in tops}
    if patterns:
        stop = workspace.scratch / _STOP_FILE
        stop.write_text("This is not a configuration, so git stops here.\n")
        os.utime(stop, (0, 0))
        path = str(stop).replace("'", "'\\''")
        settings = (f"'includeIf.gitdir:{pattern}.path={path}'" for pattern in sorted(patterns))
        workspace.env["GIT_CONFIG_PARAMETERS"] = " ".join(settings)


def closed_repository_uses(workspace: Workspace) -> tuple[str, ...]:
    """Return a reason for `Trace.unplayed` if git was run in a closed repository, and so read the stop file."""
    with contextlib.suppress(OSError):
        if "GIT_CONFIG_PARAMETERS" in workspace.env and os.stat(workspace.scratch / _STOP_FILE).st_atime:
            advice = "name the script relative to the project, and give that as `cwd` or `plugin`"
            return (f"git was run in your own repository, not in the one of `git`, and was stopped; {advice}",)
    return ()


def git_folder(top: Path) -> Path:
    """Return the folder that holds the index and HEAD of the repository or work tree at `top`."""
    link = trees.read_regular_file(top / ".git", 4096)
    return top / (link.removeprefix("gitdir:").strip() if link else ".git")


# It only decides a note, and reading the scripts would slow down every run in place.
@functools.lru_cache(maxsize=256)
def _uses_git(command: str, folder: Path) -> bool:
    return any(re.search(r"\bgit\b", text) for text in with_scripts(command, folder))
