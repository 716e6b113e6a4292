"""What a project's `.gitignore` and `.gitattributes` files say, whatever the user's own git configuration does."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from dryrig.core.errors import SetupError
from dryrig.files.git import repository_root
from dryrig.sandbox import trees

# A copy that is sent to a worker has this file in place of the repository around it.
SENT_RULES = ".dryrig/inherited-ignore"

_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin"


def inherited_rules(project: Path) -> str:
    """Return the rules that apply to `project` from the folders above it in its repository, relative to it."""
    if (sent := trees.read_regular_file(project / SENT_RULES, trees.MAX_FILE_BYTES)) is not None:
        return sent
    top = repository_root(project)
    folders = [folder for folder in reversed(project.parents) if top and folder.is_relative_to(top)]
    return "".join(f"{rule}\n" for folder in folders for rule in _rules_for(project, folder))


def _rules_for(project: Path, folder: Path) -> Iterator[str]:
    lines = (trees.read_regular_file(folder / ".gitignore", trees.MAX_FILE_BYTES) or "").splitlines()
    # A file that ignores everything says nothing about the project's own files.
    if "*" in lines:
        return
    for line in lines:
        negation, pattern = ("!", line[1:]) if line.startswith("!") else ("", line)
        if "/" not in pattern.rstrip("/ "):
            yield line
        elif not line.startswith("#"):
            yield from (f"{negation}/{rest}" for rest in _below(pattern, project.relative_to(folder).parts))


def _below(pattern: str, folders: tuple[str, ...]) -> list[str]:
    """Return the patterns that match, inside the nested `folders`, what an anchored pattern matches from above."""
    rests = {pattern.lstrip("/")}
    for name in folders:
        # `**` matches no folder, or this one and perhaps more.
        steps = (rest.removeprefix("**/").partition("/") for rest in rests)
        deeper = {rest for first, _, rest in steps if rest.strip() and fnmatchcase(name, first)}
        rests = deeper | {rest for rest in rests if rest.startswith("**/")}
    return sorted(rests)


def ignored_paths(paths: Collection[str], rules: Mapping[str, bytes], project: Path | None) -> set[str]:
    """Return those of the relative `paths` that are ignored by the files of `rules`."""
    return {name.removeprefix("./") for name in _ask(["check-ignore", "--no-index"], paths, rules, project)}


def crlf_paths(paths: Collection[str], rules: Mapping[str, bytes], project: Path) -> set[str]:
    """Return those of the relative `paths` that are checked out with CRLF, by the attributes in `rules`."""
    if not any(b"crlf" in text for text in rules.values()):
        return set()
    fields = _ask(["check-attr", "text", "eol"], paths, rules, project)
    rows = zip(fields[::6], fields[2::6], fields[5::6], strict=False)
    return {name.removeprefix("./") for name, text, eol in rows if text != "unset" and eol == "crlf"}


def _ask(command: list[str], paths: Collection[str], rules: Mapping[str, bytes], project: Path | None) -> list[str]:
    """Run a command on `paths` in a new repository, which holds nothing but the files of `rules`."""
    env = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1", "GIT_FLUSH": "0", "PATH": _SYSTEM_PATH}
    # With `./`, a name that starts with a colon is not read as an option of the path.
    stdin = b"".join(b"./%b\0" % os.fsencode(path) for path in paths)
    repository = {".git/HEAD": b"ref: refs/heads/main\n", ".git/objects/none": b"", ".git/refs/.none": b""}
    try:
        with tempfile.TemporaryDirectory(prefix="dryrig-rules-") as folder:
            for name, content in {**rules, **repository}.items():
                trees.write_below(folder, name, content)
            argv = [_find_git(project), "-C", folder, command[0], "-z", "--stdin", *command[1:]]
            result = subprocess.run(argv, cwd="/", env=env, input=stdin, capture_output=True, timeout=60)
    except (OSError, subprocess.SubprocessError) as error:
        raise SetupError(f"git {command[0]} cannot apply the project's rules: {error}") from None
    # check-ignore exits with 1 if none is ignored.
    if result.returncode not in (0, 1):
        cause = result.stderr.decode(errors="replace").strip()
        raise SetupError(f"git {command[0]} cannot apply the project's rules: {cause}")
    return os.fsdecode(result.stdout).split("\0")


def _find_git(project: Path | None) -> str:
    """Return the system's git, or else one on PATH that is not the project's."""
    for folder in (*_SYSTEM_PATH.split(":"), *os.get_exec_path()):
        found = os.path.isabs(folder) and shutil.which("git", path=folder)
        if found and not (
            project and any(path.is_relative_to(project) for path in (Path(found), Path(found).resolve()))
        ):
            return found
    raise SetupError("`git` needs git to apply the project's .gitignore, and git is not on PATH")
