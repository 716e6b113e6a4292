"""The operators that change what a plugin or project declares. Each yields its breaks of one of them."""

from __future__ import annotations

import ast
import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.loader.front_matter import parse_markdown
from dryrig.agents.plugin import Hook, Plugin
from dryrig.agents.registry import profile_for
from dryrig.audit.components.declared import read_declarations
from dryrig.audit.fixes.changes import applied
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import shorten
from dryrig.explore.languages.python.syntax import parse
from dryrig.files.documents import KeyPath, read_text
from dryrig.mutation.code_operators import regex_alternatives
from dryrig.mutation.data_files import REMOVED, DataFile

# It matches nothing in any flavour of regex. Not all of them have lookarounds.
_NEVER = "a^"


class Break(NamedTuple):
    """A file's new text. `subject` is the name or rule that it is about."""

    path: Path
    line: int
    change: str
    subject: str
    text: str


class Declarations:
    """A loaded plugin or project, and where in its files each part is declared."""

    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin
        self._files: dict[Path, DataFile | None] = {}

    def file(self, name: str | Path) -> DataFile | None:
        path = Path(os.path.abspath(name))
        if path not in self._files:
            self._files[path] = None
            with contextlib.suppress(InvalidInput):
                self._files[path] = DataFile(path)
        return self._files[path]

    def find(self, place: Place | None, is_it: Callable[[KeyPath, object], bool]) -> Iterator[tuple[DataFile, KeyPath]]:
        """Yield the values in the file of `place` that pass a test."""
        if place and (file := self.file(place.file)):
            yield from ((file, at) for at, value in file.values.items() if at and is_it(at, value))

    @functools.cached_property
    def hooks(self) -> list[tuple[Hook, DataFile, KeyPath]]:
        """Each hook and status line, with the place of its entry."""
        events, found = profile_for(self.plugin.cli).load_hooks().events, {}
        for hook in self.plugin.hooks:
            event = events[hook.event].native_name or hook.event
            for file, at in self.find(hook.place, lambda at, _: at[-2:-1] == ("hooks",) and len(at) > 3):
                if (at[-4], file.values[at], file.values[at[:-2]].get("matcher")) == (event, hook.entry, hook.matcher):
                    found[file, at] = hook
        for hook in self.plugin.status_lines:
            for file, at in self.find(hook.place, lambda at, _: at[-1] == "command" and len(at) > 1):
                if str(at[-2]).lower() == hook.event.lower():
                    found[file, at[:-1]] = hook
        return [(hook, file, at) for (file, at), hook in found.items()]

    @property
    def matchers(self) -> Iterator[tuple[Hook, DataFile, KeyPath]]:
        """Each matcher that the CLI heeds, with the first hook of its group."""
        events = profile_for(self.plugin.cli).load_hooks().events
        heeded = [item for item in self.hooks if item[0].matcher and events[item[0].event].subject]
        return iter({(file, at[:-2]): (hook, file, (*at[:-2], "matcher")) for hook, file, at in heeded}.values())


DeclarationOperator = Callable[[Declarations], Iterator[Break]]
DECLARATION_OPERATORS: dict[str, DeclarationOperator] = {}


def _operator(name: str) -> Callable[[DeclarationOperator], DeclarationOperator]:
    return lambda function: DECLARATION_OPERATORS.setdefault(name, function)


@_operator("drop-registration")
def drop_registration(declared: Declarations) -> Iterator[Break]:
    """A hook, a status line or an MCP server is no longer declared."""
    for hook, file, at in declared.hooks:
        change = f"remove the {hook.event} hook `{shorten(' '.join(hook.command_text.split()), 90)}`"
        line = (hook.place and hook.place.line) or file.line(at)
        yield Break(file.path, line, change, hook.event, file.changed(at, REMOVED))
    for server in declared.plugin.mcp_servers:
        for file, at in declared.find(server.place, lambda at, value: len(at) < 3 and isinstance(value, dict)):
            if at[-1] == server.name:
                change = f"remove the MCP server {server.name}"
                yield Break(file.path, file.line(at), change, server.name, file.changed(at, REMOVED))


@_operator("break-matcher")
def break_matcher(declared: Declarations) -> Iterator[Break]:
    """A matcher matches nothing."""
    for hook, file, at in declared.matchers:
        change = f"make the {hook.event} matcher `{shorten(hook.matcher or '', 70)}` match nothing"
        yield Break(file.path, file.line(at), change, hook.event, file.changed(at, _NEVER))


@_operator("drop-matcher-alternative")
def drop_matcher_alternative(declared: Declarations) -> Iterator[Break]:
    """A matcher loses one alternative."""
    for hook, file, at in declared.matchers:
        matcher = hook.matcher or ""
        for start, end, spans in regex_alternatives(matcher):
            name, text = matcher[start:end], file.changed(at, applied(matcher, set(spans)))
            yield Break(file.path, file.line(at), f"remove `{name}` from the {hook.event} matcher", name, text)


@_operator("empty-component")
def empty_component(declared: Declarations) -> Iterator[Break]:
    """A skill, command, agent, output style or file of instructions has no text. Its front matter stays."""
    plugin = declared.plugin
    parts = [(f"the {kind} {item.name}", item.name, item.path, item.body) for kind, item in plugin.components()]
    parts += [(f"the output style {item.name}", item.name, item.path, item.body) for item in plugin.output_styles]
    parts += [("the instructions", item.path.name, item.path, item.text) for item in plugin.instructions]
    for title, name, path, body in parts:
        if not body.strip():
            continue
        if path.suffix in (".json", ".toml"):
            for file, at in declared.find(Place(str(path)), lambda _, value: isinstance(value, str)):
                if file.values[at].strip() == body.strip():
                    yield Break(path, file.line(at), f"empty {title}", name, file.changed(at, ""))
            continue
        with contextlib.suppress(InvalidInput):
            text = read_text(path)
            kept = text.removesuffix(parse_markdown(text, str(path)).body)
            yield Break(path, kept.count("\n") + 1, f"empty {title}", name, kept)


@_operator("remove-rule")
def remove_rule(declared: Declarations) -> Iterator[Break]:
    """A permission rule is no longer declared."""
    groups = [group for group in read_declarations(declared.plugin)[0] if group.kind == "permission"]
    for rule in (rule for group in groups for rule in group.support.rules(group.project, None)):
        change, path = f"remove the {rule.decision} rule `{shorten(rule.text, 70)}`", Path(rule.place.file).absolute()
        if path.suffix == ".rules":
            yield from (Break(path, line, change, rule.text, text) for line, text in _without_call(rule.place))
        for file, at in declared.find(rule.place, lambda at, _: at[0] == "permissions" and len(at) == 3):
            if (at[1], file.values[at]) == (rule.decision, rule.text):
                yield Break(path, file.line(at), change, rule.text, file.changed(at, REMOVED))


def _without_call(place: Place) -> Iterator[tuple[int, str]]:
    """Yield a Starlark file without the statement that starts on a line."""
    text = read_text(Path(place.file))
    lines = re.split(r"\r\n?|\n", text)
    for node in tree.body if isinstance(tree := parse(text), ast.Module) else ():
        if node.lineno == place.line:
            yield node.lineno, "\n".join(lines[: node.lineno - 1] + lines[node.end_lineno :])
