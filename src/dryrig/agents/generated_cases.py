"""What the cases that dryrig writes for a skill, command or agent have in common."""

from __future__ import annotations

import re
from typing import Any

from dryrig.agents.plugin import Component

_INLINE_SHELL = r"!`[^`]+`|^```!(?s:.*?)^```"
# What a CLI replaces before the model gets the text.
_REPLACED = re.compile(rf"{_INLINE_SHELL}|\\?\$\{{[^}}\n]*\}}|\\?\$\w+(?:\[\d+\])?", re.MULTILINE)
_PARAGRAPH_END = re.compile(r"\n[ \t]*\n|\r")
_AUTHOR = {"GIT_AUTHOR_NAME": "Jo", "GIT_COMMITTER_NAME": "Jo", "EMAIL": "jo@example.test"}
_FIRST_COMMIT = "git init -q && git commit -q --allow-empty --no-verify -m Start"


def body_checks(component: Component) -> list[Any]:
    """One check for each paragraph, so that a failure shows which one changed."""
    pieces = [piece.strip() for part in _REPLACED.split(component.body) for piece in _PARAGRAPH_END.split(part)]
    return [{"request_contains": piece} for piece in dict.fromkeys(pieces) if re.search(r"\w\w", piece)]


def with_repository(arguments: dict[str, Any], component: Component) -> dict[str, Any]:
    """The arguments of run_agent, after a first prompt that makes a git repository, if the component needs one."""
    commands = " ".join(re.findall(_INLINE_SHELL, component.body, re.MULTILINE))
    if not re.search(r"\bgit\b", commands) and component.front_matter.get("isolation") != "worktree":
        return arguments
    first_turns = [{"tool": "Bash", "input": {"command": _FIRST_COMMIT}}, {"text": "done"}]
    return arguments | {
        "prompt": ["Make a git repository.", arguments["prompt"]],
        "script": [*first_turns, *arguments.get("script", ())],
        "allowed_tools": ["Bash(git init *)", "Bash(git commit *)", *arguments.get("allowed_tools", ())],
        "env": {**_AUTHOR, **arguments.get("env", {})},
    }
