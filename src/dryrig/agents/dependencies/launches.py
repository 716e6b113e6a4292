"""A quick guess, for a run with no cache, at whether its hooks start a program that downloads packages."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from dryrig.agents.command_lines import SCRIPT_ENDING
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.sandbox.trees import read_regular_file

_MAX_FILES = 30
_MAX_FILE_BYTES = 2**18
_LAUNCHER = lazy_pattern(r"\b(?:uvx|npx|bunx?|uv\W+(?:run|sync|tool|pip)|(?:npm|pip3?)\W+(?:install|i|ci|exec))\b")
_WORD = lazy_pattern(r"[\w./${}-]+")
_VARIABLE = lazy_pattern(r"^\$\{?\w+\}?")


def names_launcher(commands: Iterable[str], folders: Sequence[Path]) -> bool:
    """Return whether a launcher is in the commands, or in a script under `folders` that they lead to by name."""
    pending = [(command, "") for command in commands]
    seen: set[str] = set()
    for text, origin in pending:
        if _LAUNCHER.search(text):
            return True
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
    return False
