"""`ActiveRules`: the permission rules of one run, with the file that holds each."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from dryrig.agents.arguments import rules_in
from dryrig.agents.clis.claude.hooks.bash_parser import Opaque, simple_commands
from dryrig.agents.clis.claude.hooks.permission_rules import PermissionRule
from dryrig.agents.driver import RunContext
from dryrig.agents.json_lines import Message
from dryrig.core.events import ToolCall

# The CLI's name for each source of settings, and the user's.
SETTINGS_FILES = {
    "userSettings": "~/.claude/settings.json",
    "projectSettings": ".claude/settings.json",
    "localSettings": ".claude/settings.local.json",
    "flagSettings": "the inline settings",
    "policySettings": "the managed settings",
}
# The tool whose rules decide on a path, for each tool that takes one. The CLI ignores the path of a Write rule.
_PATH_RULES = {"Read": "Read", "Grep": "Read", "Glob": "Read", "Edit": "Edit", "Write": "Edit", "NotebookEdit": "Edit"}
_NAME_KEYS = {"Agent": "subagent_type", "Skill": "skill"}


class ActiveRule(NamedTuple):
    """A rule as it is written, the list that it is in, and where that is."""

    text: str
    decision: str
    file: str
    parsed: PermissionRule


class ActiveRules:
    """The rules in the CLI's report of its `settings`, and in `allowed_tools`."""

    def __init__(self, run: RunContext, settings: Message) -> None:
        self._project, self._home = run.workspace.inner_project, run.workspace.inner_home
        self._tools = run.profile.load_hooks().tools
        listed = [
            (text, decision, SETTINGS_FILES.get(source["source"], source["source"]))
            for source in settings.get("sources", ())
            for decision in ("deny", "ask", "allow")
            for text in source["settings"].get("permissions", {}).get(decision, ())
        ]
        listed += [(text, "allow", "allowed_tools") for text in rules_in(run.workspace.fill(run.spec.allowed_tools))]
        self._rules = [ActiveRule(*rule, PermissionRule.parse(rule[0], self._tools)) for rule in listed]

    def file_of(self, text: str, decision: str) -> str:
        """Return the file that holds a rule, or each of them if several do."""
        files = (rule.file for rule in self._rules if (rule.text, rule.decision) == (text, decision))
        return " and ".join(dict.fromkeys(files))

    def find(self, call: ToolCall, decision: str, file: str = "") -> ActiveRule | None:
        """Return the first rule that gives a call this decision, by dryrig's own matching and not the CLI's."""
        candidates = (rule for rule in self._rules if rule.decision == decision and file in ("", rule.file))
        return next((rule for rule in candidates if self._covers(rule, call)), None)

    def _covers(self, active: ActiveRule, call: ToolCall) -> bool:
        rule, tool_input = active.parsed, call.final_input
        if rule.pattern is None:
            is_server = rule.tool.startswith("mcp__") and call.name.startswith(f"{rule.tool}__")
            return is_server or fnmatch.fnmatchcase(call.name, rule.tool)
        if call.name == "Bash":
            return self._covers_command(active, str(tool_input.get("command", "")))
        if call.name in _PATH_RULES:
            path = tool_input.get("file_path") or tool_input.get("notebook_path") or tool_input.get("path") or "."
            return rule.tool == _PATH_RULES[call.name] and self._covers_path(rule, str(path))
        if rule.tool != call.name:
            return False
        if call.name == "WebFetch":
            return fnmatch.fnmatchcase(f"domain:{_host_of(str(tool_input.get('url')))}", rule.pattern)
        name = tool_input.get(_NAME_KEYS.get(call.name, ""), "general-purpose" if call.name == "Agent" else "")
        return fnmatch.fnmatchcase(str(name).lstrip("/"), re.sub(r"[: ]\*$", "*", rule.pattern))

    def _covers_command(self, active: ActiveRule, command: str) -> bool:
        rule = active.parsed
        try:
            commands = simple_commands(command)
        except Opaque:
            return rule.tool == "Bash" and rule.pattern == command
        if rule.tool == "Bash":
            return rule.matches({"command": command}, self._project, self._home)
        # A rule that keeps a file from being read or edited also stops the commands that name it.
        arguments = (word for simple in commands for word in simple.words[1:])
        guards_files = rule.tool in ("Read", "Edit") and active.decision != "allow"
        return guards_files and any(self._covers_path(rule, word) for word in arguments)

    def _covers_path(self, rule: PermissionRule, path: str) -> bool:
        absolute = posixpath.normpath(absolute_path(path, self._project, self._home))
        return rule.matches({"file_path": absolute}, self._project, self._home)


def absolute_path(path: str, project: str, home: str) -> str:
    """Return a path that may start at the project or with `~/` as an absolute one."""
    if path.startswith("~/"):
        return home + path[1:]
    return path if posixpath.isabs(path) else posixpath.normpath(posixpath.join(project, path))


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
