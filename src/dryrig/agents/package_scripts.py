"""The scripts of a project's package.json files and the targets of its makefiles, and commands that run them."""

import functools
import json
import os
import re
from collections.abc import Iterator

from dryrig.agents.declarations import Project
from dryrig.sandbox.trees import read_regular_file

_MAX_FILES = 500
_MAX_BYTES = 2**20
_NAME = r"[A-Za-z][\w-]*+(?::[\w-]++)*+"
# Without `run`, or under yarn and bun, a name may be that of a program. One with a colon can only be a script.
_RUNS_SCRIPT = re.compile(rf"(?:(?:npm|pnpm) run(?:-script)? |(?:pnpm|yarn|bun)(?: run)? (?=[\w-]+:))({_NAME})")
_MAY_RUN_SCRIPT = re.compile(rf"(?:npm run|(?:pnpm|yarn|bun)(?: run)?) ({_NAME})")
_RUNS_TARGET = re.compile(r"make ([a-z][\w-]*+)")
# With one of these, a makefile has targets that it does not spell out.
_COMPUTED_TARGETS = re.compile(r"(?m)^(?:-?s?include |[^\s#=:]*[%$][^=\n]*:(?!=)|\$\((?:eval|foreach|call))")


def script_run_by(command: str) -> str:
    """Return the name that a whole command passes to a package manager, or ""."""
    found = _MAY_RUN_SCRIPT.fullmatch(command)
    return found[1] if found else ""


@functools.lru_cache(maxsize=1)
def package_scripts(project: Project) -> list[str]:
    """Return the scripts of all the project's packages, since a command may be run in any of them."""
    names: list[str] = []
    for text in _texts(project, "package.json"):
        try:
            names += json.loads(text.removeprefix("\ufeff"))["scripts"].keys()
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            continue
    return names


@functools.lru_cache(maxsize=1)
def make_targets(project: Project) -> list[str]:
    """Return the targets of all the project's makefiles, or none if they cannot all be told by reading."""
    text = "\n".join(_texts(project, "Makefile", "makefile", "GNUmakefile"))
    heads = () if _COMPUTED_TARGETS.search(text) else re.findall(r"(?m)^([^\s#=:][^#=:\n]*+):(?!=)", text)
    return [name for head in heads for name in head.split()]


def unknown_script(project: Project, command: str) -> tuple[str, str, list[str]] | None:
    """If a command runs a script or target that the project lacks, return its name, its kind, and those that exist."""
    kinds = ((_RUNS_SCRIPT, "script in package.json", package_scripts), (_RUNS_TARGET, "make target", make_targets))
    for pattern, kind, names in kinds:
        found = pattern.match(command)
        is_whole = found and re.match(r"$|\s(?!.*(?:-C |-f |--prefix|--if-present))", command[found.end() :])
        if found and is_whole and (known := names(project)) and found[1] not in known:
            return found[1], kind, known
    return None


def _texts(project: Project, *names: str) -> Iterator[str]:
    paths = [project.root / file for file in project.files if os.path.basename(file) in names]
    if any(os.path.basename(file) in names for file in project.own_files) and len(paths) <= _MAX_FILES:
        yield from (read_regular_file(path, _MAX_BYTES) or "" for path in paths)
