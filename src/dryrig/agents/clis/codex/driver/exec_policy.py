"""The `prefix_rule`s of a run's `.rules` files. Codex applies them, but does not say which one decided a command."""

from __future__ import annotations

import ast
import contextlib
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.driver import RunContext
from dryrig.core.events import Decision
from dryrig.sandbox.trees import read_regular_file

_FOLDER = ".codex/rules"
_MAX_FILE_BYTES = 2**20
_DECISIONS: dict[str, Decision] = {"allow": "allow", "prompt": "ask", "forbidden": "deny"}
_SEPARATOR = re.compile(r"&&|\|\||[;|\n]")


class PrefixRule(NamedTuple):
    """One rule. Each item of `pattern` holds the words that may stand in that position."""

    pattern: list[list[str]]
    decision: Decision
    file: str

    @property
    def text(self) -> str:
        return " ".join("|".join(choices) for choices in self.pattern)

    def covers(self, command: str) -> bool:
        """Return whether any part of a command starts with the pattern."""
        for part in _SEPARATOR.split(command):
            with contextlib.suppress(ValueError):
                pairs = zip(shlex.split(part)[: len(self.pattern)], self.pattern, strict=True)
                if all(word in choices for word, choices in pairs):
                    return True
        return False


def read_rules(run: RunContext) -> list[PrefixRule]:
    """Return the rules that are written out in full. One that the file computes is left out."""
    texts: dict[str, object] = {}
    folders = {f"~/{_FOLDER}": run.workspace.state / "rules"}
    if run.spec.plugin:
        folders[_FOLDER] = Path(run.spec.plugin, _FOLDER)
    for name, folder in folders.items():
        texts |= {f"{name}/{path.name}": read_regular_file(path, _MAX_FILE_BYTES) for path in folder.glob("*.rules")}
    texts |= {name: text for name, text in run.spec.files.items() if name.startswith(f"{_FOLDER}/")}
    return [rule for file, text in sorted(texts.items()) if isinstance(text, str) for rule in _parse(text, file)]


def _parse(text: str, file: str) -> Iterator[PrefixRule]:
    # The files are Starlark, whose syntax is a subset of Python's.
    try:
        calls = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for call in calls:
        if isinstance(call.func, ast.Name) and call.func.id == "prefix_rule":
            nodes = dict(zip(("pattern", "decision"), call.args, strict=False))
            nodes |= {str(keyword.arg): keyword.value for keyword in call.keywords}
            with contextlib.suppress(ValueError, TypeError, KeyError):
                decision = _DECISIONS[ast.literal_eval(nodes.get("decision", "'allow'"))]
                words = ast.literal_eval(nodes["pattern"])
                yield PrefixRule(
                    [[word] if isinstance(word, str) else list(map(str, word)) for word in words], decision, file
                )
