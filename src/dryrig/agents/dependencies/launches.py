"""A quick reading of a run's hooks, for the programs that download packages and the versions that they name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dryrig.agents.command_lines import SCRIPT_ENDING
from dryrig.agents.hooks.launchers import FETCHED_PROGRAMS
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.sandbox.trees import read_regular_file

_MAX_FILES = 30
_MAX_FILE_BYTES = 2**18
_LAUNCHER = lazy_pattern(r"\b(?:uvx|npx|bunx?|uv\W+(?:run|sync|tool|pip)|(?:npm|pip3?)\W+(?:install|i|ci|exec))\b")
_PACKAGE_MANAGER = lazy_pattern(r"\b(?:uvx?|np[mx]|bunx?|pipx?|pip3|pnpm|yarn)\b")
# A look for a launcher, or for a program whose name is in a variable.
_PROBE = lazy_pattern(r"""\b(?:command -[vV]|which\w*|type|hash)(?: -\w)?(?:\(\w| "?\$|[ ("',\[]+(?:uvx?|bunx?)\b)""")
_WORD = lazy_pattern(r"[\w./${}-]+")
_VARIABLE = lazy_pattern(r"^\$\{?\w+\}?")


def names_launcher(code: str) -> bool:
    return bool(_LAUNCHER.search(code))


def names_package_manager(code: str) -> bool:
    return bool(_PACKAGE_MANAGER.search(code))


def needed_programs(code: str) -> set[str]:
    """Return the launchers that `dryrig deps` can fetch, and that the code starts without looking for them."""
    named = {re.split(r"\W", launch)[0] for launch in _LAUNCHER.findall(code)}
    return set() if _PROBE.search(code) else named & FETCHED_PROGRAMS.keys()


def pinned_versions(code: str, package: str) -> list[str]:
    """Return the versions of a package that the code gives to a launcher, or lists in a script's header."""
    name = "[-_.]".join(map(re.escape, re.split("[-_.]", package)))
    pin = re.compile(rf"(?i)(?<![\w/@.-]){name}(?:\[[\w,-]*\])? ?(?:== ?|@)(\d+(?:\.\d+)*)(?![\w.*+-])")
    lines = (line for line in code.splitlines() if names_launcher(line) or re.match(r"""#.*["']""", line))
    return [version for line in lines for version in pin.findall(line)]


def code_of(commands: Iterable[str], folders: Sequence[Path]) -> str:
    """Return the commands, with the scripts under `folders` that they lead to by name."""
    return "\n".join(_texts(commands, folders))


def _texts(commands: Iterable[str], folders: Sequence[Path]) -> Iterator[str]:
    pending = [(command, "") for command in commands]
    seen: set[str] = set()
    for text, origin in pending:
        yield text
        for word in dict.fromkeys(_WORD.findall(text)):
            if not (SCRIPT_ENDING.search(word) or (not origin and "/" in word)):
                continue
            # A variable at the start of a path mostly stands for one of these folders.
            name = _VARIABLE.sub("", word)
            places = (f"{folder}/{name}" for folder in (*folders, os.path.dirname(origin)))
            for path in (name, *places) if name.startswith("/") else places:
                if path not in seen and len(seen) < _MAX_FILES and os.path.isfile(path):
                    seen.add(path)
                    pending.append((read_regular_file(os.path.realpath(path), _MAX_FILE_BYTES) or "", path))
