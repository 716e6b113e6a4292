"""Which of a project's files its `.gitignore` files exclude, whatever the user's own git configuration says."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from dryrig.core.errors import SetupError
from dryrig.files.git import repository_root
from dryrig.sandbox import trees

_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin"


def inherited_rules(project: Path) -> str:
    """Return the rules that apply to `project` from the folders above it in its repository, relative to it."""
    top = repository_root(project)
    folders = [folder for folder in reversed(project.parents) if top and folder.is_relative_to(top)]
    return "".join(f"{rule}\n" for folder in folders for rule in _rules_for(project, folder))


def _rules_for(project: Path, folder: Path) -> Iterator[str]:
    prefix = f"{project.relative_to(folder)}/"
    lines = (trees.read_regular_file(folder / ".gitignore", trees.MAX_FILE_BYTES) or "").splitlines()
    # A file that ignores everything says nothing about the project's own files.
    if "*" in lines:
        return
    for line in lines:
        negation, pattern = ("!", line[1:]) if line.startswith("!") else ("", line)
        if "/" not in pattern.rstrip("/ ") or pattern.startswith("**/"):
            yield line
        elif pattern.lstrip("/").startswith(prefix) and (rest := pattern.lstrip("/").removeprefix(prefix)):
            yield f"{negation}/{rest}"


def ignored_paths(paths: Collection[str], rules: Mapping[str, bytes], folder: Path, project: Path | None) -> set[str]:
    """Return those of the relative `paths` that are ignored.

    Git is asked in a new repository at `folder`, which holds nothing but the files of `rules`.
    """
    folder.mkdir()
    for name, content in {**rules, ".git/HEAD": b"ref: refs/heads/main\n"}.items():
        trees.write_below(str(folder), name, content)
    for name in ("objects", "refs"):
        (folder / ".git" / name).mkdir()
    argv = [_find_git(project), "-C", str(folder), "check-ignore", "--no-index", "-z", "--stdin"]
    env = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_FLUSH": "0", "PATH": _SYSTEM_PATH}
    # With `./`, a name that starts with a colon is not read as an option of the path.
    stdin = b"".join(b"./%b\0" % os.fsencode(path) for path in paths)
    try:
        result = subprocess.run(argv, cwd="/", env=env, input=stdin, capture_output=True, timeout=60)
    except (OSError, subprocess.SubprocessError) as error:
        raise SetupError(f"git cannot apply the project's .gitignore: {error}") from None
    # git exits with 1 if none is ignored.
    if result.returncode not in (0, 1):
        raise SetupError(f"git cannot apply the project's .gitignore: {result.stderr.decode(errors='replace').strip()}")
    return {name.removeprefix("./") for name in os.fsdecode(result.stdout).split("\0")}


def _find_git(project: Path | None) -> str:
    """Return the system's git, or else one on PATH that is not the project's."""
    for folder in (*_SYSTEM_PATH.split(":"), *os.get_exec_path()):
        found = os.path.isabs(folder) and shutil.which("git", path=folder)
        if found and not (
            project and any(path.is_relative_to(project) for path in (Path(found), Path(found).resolve()))
        ):
            return found
    raise SetupError("`git` needs git to apply the project's .gitignore, and git is not on PATH")
