"""The checks and set-up that `dryrig init` and the audit put into the cases that they write."""

from __future__ import annotations

import re
from typing import Any

from dryrig.agents.plugin import Component
from dryrig.files.documents import MAX_BYTES
from dryrig.sandbox.trees import read_regular_file

_INLINE_SHELL = r"!`[^`]+`|^```!(?s:.*?)^```"
# What a CLI replaces before the model gets the text.
_REPLACED = re.compile(rf"{_INLINE_SHELL}|\\?\$\{{[^}}\n]*\}}|\\?\$\w+(?:\[\d+\])?", re.MULTILINE)
_PARAGRAPH_END = re.compile(r"\n[ \t]*\n")
_LINE_END = re.compile(r"[\r\n]")
_AUTHOR = {"GIT_AUTHOR_NAME": "Jo", "GIT_COMMITTER_NAME": "Jo", "EMAIL": "jo@example.test"}
_FIRST_COMMIT = "git commit -q --allow-empty --no-verify -m Start"


def body_checks(component: Component) -> list[Any]:
    """Return one check for each paragraph of the body, so that a failure shows which one changed."""
    # The model gets a file's own line endings, which `body` does not keep.
    separator = _LINE_END if "\r" in (read_regular_file(component.path.resolve(), MAX_BYTES) or "") else _PARAGRAPH_END
    pieces = [piece.strip() for part in _REPLACED.split(component.body) for piece in separator.split(part)]
    return [{"request_contains": piece} for piece in dict.fromkeys(pieces) if re.search(r"\w\w", piece)]


def empty_repository(branch: str) -> dict[str, str]:
    """Return the files of a git repository. It has no commit, since a case file cannot hold one as text."""
    return {".git/HEAD": f"ref: refs/heads/{branch}\n", ".git/objects/.keep": "", ".git/refs/.keep": ""}


def with_repository(arguments: dict[str, Any], component: Component) -> dict[str, Any]:
    """Return the arguments of `run_agent`, with a git repository and a first commit if the component needs them."""
    commands = " ".join(re.findall(_INLINE_SHELL, component.body, re.MULTILINE))
    if not re.search(r"\bgit\b", commands) and component.front_matter.get("isolation") != "worktree":
        return arguments
    first_turns = [{"tool": "Bash", "input": {"command": _FIRST_COMMIT}}, {"text": "done"}]
    return arguments | {
        "prompt": ["Make the first commit.", arguments["prompt"]],
        "script": [*first_turns, *arguments.get("script", ())],
        "allowed_tools": ["Bash(git commit *)", *arguments.get("allowed_tools", ())],
        "files": empty_repository("main"),
        "env": {**_AUTHOR, **arguments.get("env", {})},
    }
