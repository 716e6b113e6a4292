"""Finds the files that a shell script may source or start."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from dryrig.explore.languages.shell import words
from dryrig.explore.languages.shell.syntax import Code, Command, descendants

_EXTENSIONS = ("", ".sh", ".py", ".js", ".mjs", ".cjs", ".ts")
# A script that is named in their arguments is not run.
_PASSIVE = re.compile("echo|printf|e?grep|sed|jq|cat|git|cp|mv|rm|ln|chmod|mkdir|touch|test|diff|cmp|dirname|basename")
_PATH = re.compile(r"[\w.@+-][\w.@+/ -]{0,200}")


def references(code: Code, folder: str, variables: dict[str, str] | None = None) -> Iterator[str]:
    """Yield relative paths, most of which need not exist. `folder` is the script's own."""
    variables = {} if variables is None else variables
    folders = [""]  # Where a bare name may be: beside a launcher, after a `cd`, or on a search path.
    for node in descendants(code.root):
        if node.type == "variable_assignment":
            name, _, word = code.source(node).partition("=")
            variables[name] = _resolve(word, folder, variables)[:500]
            if name.endswith("PATH"):
                folders += filter(None, map(_relative, variables[name].split(":")))
        elif node.type == "command" and not _PASSIVE.fullmatch((command := Command(code, node)).program):
            if command.inline_script:
                yield from references(command.inline_script, folder, variables)
            argv = [_resolve(code.source(word), folder, variables) for word in command.nodes]
            yield from _named(argv, folders, command.program)


def _named(argv: list[str], folders: list[str], program: str) -> Iterator[str]:
    beside: list[str] = []
    for before, word in zip(["", *argv], argv, strict=False):
        if not (path := _relative(word)) or path.startswith("-"):
            continue
        if before in ("cd", "pushd", "--directory", "--project", "--cwd"):
            folders.append(path)
        elif before == "-m" and program != "git":
            module = path.replace(".", "/")
            for folder in (*folders[-5:], "src"):
                yield from (os.path.join(folder, module + ending) for ending in (".py", "/__main__.py"))
        else:
            yield from (os.path.join(folder, path + extension) for folder in beside for extension in _EXTENSIONS)
            if "/" in word or "." in word:
                yield from (os.path.join(folder, path) for folder in ("", *folders[-5:]))
                beside = beside or [os.path.dirname(path)]


def _resolve(word: str, folder: str, variables: dict[str, str]) -> str:
    parts = []
    for piece in words.split(word):
        if not piece.is_expansion:
            parts.append(piece.text)
        elif piece.variable in variables:
            parts.append(variables[piece.variable])
        elif piece.variable in ("CLAUDE_PLUGIN_ROOT", "CLAUDE_PROJECT_DIR"):
            parts.append(words.UNKNOWN)
        elif piece.default:
            parts.append(_resolve(piece.default, folder, variables))
        elif found := re.match(
            r"\$\(.*?\b(?:cd|realpath|readlink -f) +(?:-[-P] +)*(.*?)\s*(?:&&|;|\d?>|\)$)", piece.text
        ):
            parts.append(_resolve(found[1], folder, variables))
        elif found := re.fullmatch(r"\$\(dirname +(?:-- +)?(.*)\)|\$\{(0|BASH_SOURCE.*)%/\*\}", piece.text):
            is_own = found[2] or (re.search(r"\$\{?(0|BASH_SOURCE)", found[1]) and "dirname" not in found[1])
            parts.append(f"{words.UNKNOWN}/{folder}" if is_own else f"{_resolve(found[1], folder, variables)}/..")
        else:
            parts.append(words.UNKNOWN)
    return "".join(parts)


def _relative(path: str) -> str:
    """Return what follows the unknown part of a path, or "" if that is no path."""
    tail = path.rpartition(words.UNKNOWN)[2].lstrip("/")
    return os.path.normpath(tail) if _PATH.fullmatch(tail) and not path.startswith("/") else ""
