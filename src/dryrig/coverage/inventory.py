"""`Inventory`: all that one plugin or project declares under one CLI, and what a trace shows to be reached."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from dryrig.agents.declarations import Project
from dryrig.agents.hooks.matching import why_skipped
from dryrig.agents.loader.api import load_plugin
from dryrig.agents.plugin import Hook, McpServer
from dryrig.agents.registry import profile_for
from dryrig.audit.hooks.names import hook_names
from dryrig.core.batch import once_per_batch
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.events import HookFiring, ModelRequest, Session, SkillLoad, SubagentStart, ToolCall
from dryrig.core.placeholders import fill_placeholder
from dryrig.core.trace import Trace
from dryrig.coverage.matchers import Alternative, alternatives
from dryrig.coverage.reach import Item
from dryrig.coverage.scripts import Code, code_in

_PLUGIN_ROOT = re.compile(r"\$\{?(?:CLAUDE_)?PLUGIN_ROOT\b\}?")
_CANNOT_START = (126, 127)
_real = once_per_batch(os.path.realpath)


class Inventory:
    """The items of a plugin or project. Raises InvalidInput if it cannot be loaded."""

    def __init__(self, root: Path, cli: str) -> None:
        self.plugin = plugin = load_plugin(root, cli=cli)
        profile = profile_for(cli)
        self._dialect = profile.load_hooks()
        support, components = profile.load_declarations(), profile.load_components()
        self._support = support if components and not plugin.rejected else None
        if support and components:
            self._project = Project(plugin, profile.load_layout(), self._dialect, components.review)
            self._project.hide_personal_settings()

        named = [("hook", *pair) for pair in zip(hook_names(plugin.hooks), plugin.hooks, strict=True)]
        named += [("statusline", line.event[0].lower() + line.event[1:], line) for line in plugin.status_lines]
        self.hooks = [(hook, self._item(kind, name, hook.place, hook.command_text)) for kind, name, hook in named]
        self._matchers = {hook: self._matcher_items(hook) for hook, _ in self.hooks}
        parts = [*plugin.components(), *(("output-style", style) for style in plugin.output_styles)]
        self._parts = [self._item(kind, part.name, Place(str(part.path))) for kind, part in parts]
        self._parts += [self._item("mod", mod.name, mod.place) for mod in plugin.mods]
        self._servers = [(server, self._item("mcp", server.name, server.place)) for server in plugin.mcp_servers]
        rules = self._support.rules(self._project, None) if self._support else []
        self._rules = [(rule, self._item("permission", rule.name, rule.place, rule.text)) for rule in rules]
        files = self._support.instructions(self._project) if self._support else []
        self._instructions = [(file, self._item("instructions", file.name, file.place)) for file in files if file.path]

    @property
    def items(self) -> list[Item]:
        hooks = (item for hook, own in self.hooks for item in (own, *self._matchers[hook].values()))
        others = (item for _, item in (*self._servers, *self._rules, *self._instructions))
        return list(dict.fromkeys([*hooks, *self._parts, *others]))

    def scripts(self, among: Collection[Item] | None = None) -> dict[str, Code]:
        """Return the scripts that the hooks lead to without a run, or only the hooks `among` some items."""
        hooks = (hook for hook, item in self.hooks if hook.kind == "command" and (among is None or item in among))
        return {path: self.code_of(hook) for hook in hooks for path in self.code_of(hook).named([hook.command_text])}

    def code_of(self, hook: Hook) -> Code:
        # The hook of a project's skill finds its scripts in the skill's own folder.
        return code_in(_real(hook.plugin_root or self.plugin.root))

    def fired(self, trace: Trace, only: Hook | None = None) -> Iterator[Item]:
        """Yield the hooks that ran, and the alternatives that started them. `only` is the one hook that was given."""
        for firing in trace.of_type(HookFiring):
            for hook, item in self._hooks_behind(firing, trace, only):
                yield from [item] if has_started(firing) else ()
                subject = firing.native_subject or firing.subject
                if subject and (only is None or only.matcher == hook.matcher):
                    matchers = self._matchers[hook].items()
                    yield from (item for choice, item in matchers if choice.matches(self._dialect, subject))

    def used(self, trace: Trace, *, is_project: bool, faked_servers: Collection[str]) -> Iterator[Item]:
        """Yield what an agent's run reached, other than hooks. Being loaded or listed is not being reached."""
        requests, calls = trace.of_type(ModelRequest), trace.of_type(ToolCall)
        aliases = {name: listed for session in trace.of_type(Session) for name, listed in session.skill_aliases.items()}
        loaded = {load.name for load in trace.of_type(SkillLoad)}
        loaded |= {name for name, listed in aliases.items() if listed in loaded}
        styles = self._support and self._support.styles
        names: dict[str, Collection[str | None]] = {
            "skill": loaded,
            "command": loaded,
            "agent": {start.agent for start in trace.of_type(SubagentStart)},
            "mod": {firing.command for firing in trace.of_type(HookFiring) if firing.kind == "mod"},
            "output-style": set(map(styles.style_in, requests)) if styles else (),
        }
        yield from (item for item in self._parts if item.name in names[item.kind])
        for server, item in self._servers:
            if server.name not in faked_servers and any(_is_call_of(server, call) for call in calls):
                yield item
        if not (is_project and self._support):
            return
        by_rule = {call.permission for call in calls if call.permission.by == "rule"}
        for rule, item in self._rules:
            own = (one for one in by_rule if one.decision == rule.decision and one.name in (rule.text, rule.alias))
            if any(one.name and _names_file(one.file, item.file) for one in own):
                yield item
        for request in requests if self._instructions else ():
            is_carried = self._support.carried_by(self._project, trace, request)
            yield from (item for file, item in self._instructions if is_carried(file))

    def _hooks_behind(self, firing: HookFiring, trace: Trace, only: Hook | None) -> Sequence[tuple[Hook, Item]]:
        same = [
            (hook, item)
            for hook, item in self.hooks
            if firing.event in (hook.event, hook.owner and f"Subagent{hook.event}")
            and _PLUGIN_ROOT.sub("", firing.command) in _spellings(hook, trace.cwd)
        ]
        if only:
            return [(hook, item) for hook, item in same if (hook.place, hook.entry) == (only.place, only.entry)][:1]
        # One command may be registered several times, and in several plugins.
        active = {load.name for load in trace.of_type(SkillLoad)} | {start.agent for start in trace.events}
        return [
            (hook, item)
            for hook, item in same
            if (not hook.owner or hook.owner in active) and self.would_start(hook, firing, trace)
        ]

    def would_start(self, hook: Hook, firing: HookFiring, trace: Trace) -> bool:
        """Return whether the hook's matcher and `if` let the event of a firing through."""
        event = self._dialect.events.get(hook.event)
        if not (event and event.subject):
            return True
        payload = {event.subject: firing.native_subject or firing.subject}
        with contextlib.suppress(ValueError, TypeError):
            payload |= json.loads(firing.stdin or "")
        payload["hook_event_name"] = hook.event
        # The input of a call may not be known, and only the CLI can evaluate some matchers.
        is_undecided = hook.condition and "tool_input" not in payload
        with contextlib.suppress(InvalidInput):
            if not is_undecided:
                return not why_skipped(self._dialect, hook, payload, project=trace.cwd, home=trace.home_folder)
        return sum((other.event, other.command_text) == (hook.event, hook.command_text) for other, _ in self.hooks) == 1

    def _matcher_items(self, hook: Hook) -> dict[Alternative, Item]:
        place = hook.place and Place(hook.place.file, hook.matcher_line or hook.place.line)
        return {
            choice: self._item("matcher", f"{hook.event} {choice.pattern or choice.text}", place, choice.text)
            for choice in alternatives(self._dialect, hook)
        }

    def _item(self, kind: str, name: str, place: Place | None, text: str = "") -> Item:
        file = os.path.realpath(place.file if place else self.plugin.root)
        return Item(kind, name, file, (place and place.line) or 0, text)


@once_per_batch
def inventory_of(root: str, cli: str) -> Inventory | None:
    """Return the inventory of a real folder, or None if it does not load."""
    try:
        return Inventory(Path(root), cli)
    except InvalidInput:
        return None


def has_started(firing: HookFiring) -> bool:
    """Return whether a hook got to run its code, as opposed to lacking its program or a package."""
    return not (firing.effect.crash and (firing.effect.missing_dependency or firing.exit_code in _CANNOT_START))


def _spellings(hook: Hook, cwd: str) -> set[str]:
    """Return the forms in which a firing may have a hook's command, without the plugin's root."""
    forms = (
        hook.command_text,
        shlex.join([hook.command, *(hook.args or ())]),
        fill_placeholder(hook.command, "cwd", cwd),
    )
    # A project's skill gets its own folder as that root.
    folder = f"{cwd}/{os.path.relpath(hook.plugin_root, hook.origin)}" if hook.owner and hook.plugin_root else ""
    return {_PLUGIN_ROOT.sub(root.replace("\\", r"\\"), form) for form in forms for root in ("", folder)}


def _is_call_of(server: McpServer, call: ToolCall) -> bool:
    prefix = server.tool_prefix or f"mcp__{server.name}__"
    return call.ran and (call.name.startswith(prefix) or call.native_name.startswith(prefix))


def _names_file(reported: str, file: str) -> bool:
    """Return whether the source of a rule, as `Permission.file` has it, is the project's own file."""
    return any(file.endswith(f"/{name.lstrip('/')}") for name in reported.split(" and "))
