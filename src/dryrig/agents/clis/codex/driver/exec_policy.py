"""The `prefix_rule`s of a run's `.rules` files. Codex applies them, but does not say which one decided a command."""

from __future__ import annotations

import ast
import contextlib
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dryrig.core.errors import InvalidInput, Place
from dryrig.core.events import Decision
from dryrig.core.text import shorten
from dryrig.sandbox.trees import read_regular_file

if TYPE_CHECKING:
    from dryrig.agents.driver import RunContext

RULES_FOLDER = ".codex/rules"
_MAX_FILE_BYTES = 2**20
VERDICTS: dict[str, Decision] = {"allow": "allow", "prompt": "ask", "forbidden": "deny"}
_MISTAKEN_KEYS = ("reason", "message", "description", "action", "command", "prefix", "patterns")
_SEPARATOR = re.compile(r"&&|\|\||[;|\n]")


class PrefixRule(NamedTuple):
    """One rule. Each item of `pattern` holds the words that may stand in that position."""

    pattern: list[list[str]]
    decision: Decision
    file: str
    line: int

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
    folders = {f"~/{RULES_FOLDER}": run.workspace.state / "rules"}
    if run.spec.plugin:
        folders[RULES_FOLDER] = Path(run.spec.plugin, RULES_FOLDER)
    for name, folder in folders.items():
        texts |= {f"{name}/{path.name}": read_regular_file(path, _MAX_FILE_BYTES) for path in folder.glob("*.rules")}
    for name, text in run.spec.files.items():
        if name.startswith(f"{RULES_FOLDER}/"):
            texts[name] = text.decode(errors="replace") if isinstance(text, bytes) else text
    return [
        rule for file, text in sorted(texts.items()) if isinstance(text, str) for rule in parse_rules(text, file)[0]
    ]


def parse_rules(text: str, file: str) -> tuple[list[PrefixRule], InvalidInput | None]:
    """Return the rules of a file, and the first error that reading shows, for which Codex drops every rule."""
    # The files are Starlark, whose syntax is a subset of Python's.
    try:
        calls = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)]
    except SyntaxError as error:
        return [], InvalidInput(f"this is not Starlark: {error.msg}", Place(file, error.lineno))
    except (ValueError, RecursionError, MemoryError):
        return [], None
    rules, errors = [], []
    for call in calls:
        if isinstance(call.func, ast.Name) and call.func.id == "prefix_rule":
            try:
                rules.append(_read_rule(call, file))
            except InvalidInput as error:
                errors.append(error)
            except (ValueError, TypeError, KeyError):
                continue  # The file computes this rule.
    return rules, next(iter(errors), None)


def _read_rule(call: ast.Call, file: str) -> PrefixRule:
    nodes = dict(zip(("pattern", "decision"), call.args, strict=False))
    nodes |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    place = Place(file, call.lineno)
    if key := next(filter(nodes.__contains__, _MISTAKEN_KEYS), None):
        raise InvalidInput(f"prefix_rule has no argument `{key}`", place)
    verdict, words = ast.literal_eval(nodes.get("decision", "'allow'")), ast.literal_eval(nodes["pattern"])
    if verdict not in VERDICTS:
        raise InvalidInput(f"a decision is {', '.join(VERDICTS)}, not {shorten(repr(verdict), 40)}", place)
    if isinstance(words, str) or not words or [] in words:
        raise InvalidInput("a pattern is a list of words that is not empty", place)
    pattern = [[word] if isinstance(word, str) else list(map(str, word)) for word in words]
    return PrefixRule(pattern, VERDICTS[verdict], file, call.lineno)
