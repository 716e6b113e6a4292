"""What one run shows of each skill, command and agent that it called."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Iterator

from dryrig.agents.clis.claude.inspection.stops import CLEAR, INLINE_SHELL, Stop
from dryrig.agents.clis.claude.inspection.tool_names import rule_names
from dryrig.agents.inspection import Problem, Visit
from dryrig.agents.loader.folder import listed
from dryrig.agents.plugin import Plugin
from dryrig.core.errors import Place, nearest
from dryrig.core.events import ModelRequest, Prompt, Reply, Session, SkillLoad, ToolCall
from dryrig.core.text import count, quote, shorten
from dryrig.core.trace import Trace
from dryrig.files.documents import display_path

_SHELL_FAILURE = re.compile(r'Shell command (permission check )?failed for pattern "(.*?(?:`|```))": (.*)', re.DOTALL)
_MISSING_FILE = re.compile(r"(?:^|[ '])(/plugins/[^:'\n]*)'?: .*(?:No such file|Permission denied|not found)", re.M)
_BAD_SYNTAX = re.compile(r"syntax error|unexpected EOF|bad interpreter|SyntaxError")
_NEEDS_INPUT = re.compile(r"\$(ARGUMENTS|\d|\{(ARGUMENTS|\d))")


class Sightings:
    def __init__(self, plugin: Plugin, trace: Trace) -> None:
        self.plugin, self.trace = plugin, trace
        self.session = trace.of_type(Session)[-1]
        self.first = trace.model_requests[0]
        self.loaded = {load.name for load in trace.of_type(SkillLoad)}
        self.calls = {
            (call.name, call.input.get("skill") or call.input.get("subagent_type")): call
            for call in trace.of_type(ToolCall)
        }
        self.sent = _text_of(trace.model_requests)

    def context(self) -> dict[str, int]:
        """The characters that the plugin adds to the first request, and so to every one."""
        plugin, scope = self.plugin, self.plugin.kind
        callables = {one.name for one in (*plugin.skills, *plugin.commands) if one.scope == scope}
        agents = [agent for agent in plugin.agents if agent.scope == scope and agent.name in self.session.agents]
        prefixes = tuple(server.tool_prefix for server in plugin.mcp_servers)
        standing = [file for file in plugin.instructions if scope == "project" and not file.paths]
        sizes = {
            "skills and commands": sum(len(n) + len(text) for n, text in self.first.skills.items() if n in callables),
            "agents": sum(len(agent.name) + len(agent.description) for agent in agents),
            "MCP tool names": sum(len(tool) for tool in self.session.tools if tool.startswith(prefixes)),
            "instructions": sum(len(file.text) for file in standing),
        }
        return {what: size for what, size in sizes.items() if size}

    def crowding(self) -> Iterator[Problem]:
        """The list of skills has a size of its own, past which descriptions are left out."""
        callables = (*self.plugin.skills, *self.plugin.commands)
        if bare := [one.name for one in callables if one.description and self.first.skills.get(one.name) == ""]:
            message = (
                f"the list of skills is over its size, so the model is told only the names of {len(bare):,} of "
                f"{len(callables):,}"
            )
            fix = f"write shorter descriptions, or split the {self.plugin.kind}"
            yield Problem("description-cut", "warning", message, f"without a description: {listed(bare, 5)}", fix=fix)

    def visit(self, stop: Stop) -> Visit | None:
        """None if the run ended before this one had an answer."""
        if stop.route is None:
            waits = stop.component.front_matter.get("paths")
            return stop.visit("it is offered only once a file in its `paths` is read" if waits else "nothing calls it")
        if stop.route == "slash":
            answer = self._answer_to(stop)
            return None if answer is None else self._callable(stop, answer)
        call = self.calls.get((stop.route, stop.name))
        if call is None or call.status == "unfinished":
            return None
        if call.status == "denied":
            return stop.visit(f"the settings refuse the call: {shorten(call.result)}")
        return self._agent(stop, call) if stop.route == "Agent" else self._callable(stop, call.result)

    def _turn_of(self, stop: Stop) -> tuple[float, float]:
        """When its slash command was sent, and when the next one was. The CLI's clock counts whole milliseconds."""
        prompts = [prompt for prompt in self.trace.of_type(Prompt) if prompt.text != CLEAR]
        start = next((prompt.at_ms for prompt in prompts if prompt.text == f"/{stop.name}"), math.inf)
        return start - 1, next((prompt.at_ms for prompt in prompts if prompt.at_ms > start), math.inf) - 1

    def _answer_to(self, stop: Stop) -> str | None:
        start, end = self._turn_of(stop)
        replies = [reply.text for reply in self.trace.of_type(Reply) if start <= reply.at_ms < end]
        return "\n".join(replies) if replies or end < math.inf else None

    def _sent_for(self, stop: Stop) -> str:
        """Components often share lines, so where it can be told, only its own requests count."""
        if stop.route == "slash":
            start, end = self._turn_of(stop)
            return _text_of(request for request in self.trace.model_requests if start <= request.at_ms < end)
        if stop.route == "Agent":
            return _text_of(request for request in self.trace.model_requests if request.agent == stop.name)
        return self.sent

    def _callable(self, stop: Stop, answer: str) -> Visit:
        if failure := _SHELL_FAILURE.search(answer):
            return self._failed_shell(stop, failure)
        if stop.name not in self.loaded:
            if "worktree" in answer or "would be spawned with zero tools" in answer:
                return stop.visit(f"the agent that it forks did not start: {shorten(answer)}")
            message = f"calling the {stop.kind} {stop.name} does not load it"
            return stop.visit(message, Problem("call-failed", "error", message, f"Claude Code said {quote(answer)}"))
        problems = [*self._listing_problems(stop), *self._body_problems(stop)]
        if said := re.search(r"the agent .* that this skill names is not loaded", answer):
            message = f"the {stop.kind} {stop.name} forks an agent that is not loaded, so a general one stands in"
            problems.append(Problem("unknown-agent", "warning", message, f"Claude Code said {quote(said[0])}"))
        how = "expands as a slash command" if stop.route == "slash" else "loads when called"
        return stop.visit(f"is offered, and {how}" if stop.name in self.first.skills else how, *problems, worked=True)

    def _failed_shell(self, stop: Stop, failure: re.Match[str]) -> Visit:
        """The workspace is empty and the call has no arguments, so only some failures are the command's own."""
        refused, command, said = failure[1], failure[2], failure[3].removeprefix("[stderr]").strip() or "nothing"
        is_own_fault = _MISSING_FILE.search(said) or _BAD_SYNTAX.search(said)
        root = re.compile(rf"[^\s\"'`]*{re.escape(str(self.plugin.root))}")
        command, said = (root.sub("${CLAUDE_PLUGIN_ROOT}", text[:2000]) for text in (command, said))
        subject = f"the {stop.kind} {stop.name} does not expand: its inline command {shorten(command, 100)}"
        evidence, place = f"Claude Code said {quote(said, 300)}", self._place_of_shell(stop, command)
        if refused and not _NEEDS_INPUT.search("".join(INLINE_SHELL.findall(stop.component.body))):
            message = f"{subject} is not approved by its `allowed-tools`"
            return stop.visit(message, Problem("inline-command-refused", "warning", message, evidence, place))
        if not refused and is_own_fault:
            message = f"{subject} fails: {shorten(said.splitlines()[-1], 160)}"
            return stop.visit(message, Problem("inline-command-failed", "error", message, evidence, place))
        if not refused and (own := self._shipped_file(stop, said)):
            message = f"{subject} looks for {own} in the user's project"
            fix = f"write ${{CLAUDE_PLUGIN_ROOT}}/{own}"
            return stop.visit(message, Problem("relative-path", "error", message, evidence, place, fix=fix))
        return stop.visit(f"its inline command needs more than an empty project gives: {shorten(said, 160)}")

    def _shipped_file(self, stop: Stop, said: str) -> str | None:
        """The plugin's file that a failed command named by a relative path."""
        if stop.component.scope != "plugin" or not re.search("No such file|not found|Cannot find module", said):
            return None
        for name in re.findall(r"[\w.-]+(?:/[\w.-]+)+", "".join(INLINE_SHELL.findall(stop.component.body))):
            for path in (self.plugin.root / name, stop.component.path.parent / name):
                if name.removeprefix("./") in said and ".." not in name and os.path.isfile(path):
                    return os.path.relpath(path, self.plugin.root)
        return None

    def _place_of_shell(self, stop: Stop, command: str) -> Place:
        path, lines = stop.component.path, []
        if os.path.isfile(path):
            lines = path.read_text(errors="replace").split("\n")
        found = [number for number, line in enumerate(lines, 1) if INLINE_SHELL.search(line)]
        exact = [number for number in found if command in lines[number - 1]]
        return Place(display_path(path), next(iter(exact + found), None))

    def _listing_problems(self, stop: Stop) -> Iterator[Problem]:
        component, told = stop.component, self.first.skills.get(stop.name)
        if not component.offered or not self.first.skills:
            return
        if told is None:
            if f"\n- {stop.name}" not in self.sent and stop.name not in self.plugin.settings.get("skillOverrides", {}):
                message = f"the {stop.kind} {stop.name} is missing from the list that the model chooses from"
                yield Problem("not-offered", "warning", message, f"{count(len(self.first.skills), 'other')} are listed")
        elif told.endswith("…") and not component.description.partition("\n")[0].rstrip().endswith("…"):
            message = f"the model sees only the first {len(told):,} characters of the description of {stop.name}"
            yield Problem("description-cut", "warning", message, f"it ends with {quote(told[-60:])}")

    def _body_problems(self, stop: Stop) -> Iterator[Problem]:
        plain = re.findall(r"^[^$!@\n]{12,}$", INLINE_SHELL.split(stop.component.body)[0], re.MULTILINE)
        sent = self._sent_for(stop)
        if plain and not any(line.strip() in sent for line in plain):
            message = f"the {stop.kind} {stop.name} is called, but its text does not reach the model"
            if re.search(rf"Workflow\(.{{0,20}}{re.escape(stop.name)}", sent):
                message += ": a workflow of the same name takes its place"
            yield Problem("body-lost", "error", message, f"no request holds {quote(plain[0], 80)}")

    def _agent(self, stop: Stop, call: ToolCall) -> Visit:
        asked = rule_names(stop.component.front_matter.get("tools"))
        request = next((one for one in self.trace.model_requests if one.agent == stop.name), None)
        if request:
            problems = [*self._body_problems(stop), *self._missing_mcp_tools(f"the agent {stop.name}", asked)]
            return stop.visit(f"starts on {request.model}, with its prompt", *problems, worked=True)
        if "worktree" in call.result:
            return stop.visit("it needs a git repository with a commit, for its worktree")
        if "zero tools" in call.result and any(self._may_exist_elsewhere(name) for name in asked):
            return stop.visit("its tools all come from MCP servers that are not connected here")
        message = f"the agent {stop.name} does not start"
        if "zero tools" in call.result:
            message += f": none of its `tools` ({shorten(', '.join(asked), 100)}) is a tool that it can be given"
        return stop.visit(message, Problem("call-failed", "error", message, f"Claude Code said {quote(call.result)}"))

    def _may_exist_elsewhere(self, tool: str) -> bool:
        connected = [
            s for s in self.plugin.mcp_servers if self.session.mcp_servers.get(s.registered_name) == "connected"
        ]
        ours = [prefix for server in connected for prefix in (server.tool_prefix, f"mcp__{server.name}__")]
        return tool.startswith("mcp__") and not tool.startswith(tuple(ours))

    def idle_hooks(self) -> Iterator[Problem]:
        for hook in self.plugin.hooks:
            matcher = hook.matcher or ""
            names = re.findall(r"[\w-]+", matcher) if re.fullmatch(r"[\w|, -]+", matcher) else []
            yield from self._missing_mcp_tools(f"the {hook.event} hook", names, hook.place)

    def _missing_mcp_tools(self, subject: str, names: list[str], place: Place | None = None) -> Iterator[Problem]:
        for server in self.plugin.mcp_servers:
            prefix = server.tool_prefix
            offered = [tool.removeprefix(prefix) for tool in self.session.tools if tool.startswith(prefix)]
            for name in (name.removeprefix(prefix) for name in names if offered and name.startswith(prefix)):
                if "*" not in name and name not in offered:
                    guess = nearest(name, offered)
                    message = f"{subject} names the tool {name!r}, which the server {server.name!r} does not have"
                    advice = f"; did you mean {guess!r}?" if guess else ""
                    yield Problem("unknown-tool", "warning", message + advice, f"it lists {listed(offered)}", place)


def _text_of(requests: Iterable[ModelRequest]) -> str:
    return "\n".join({part.text: None for request in requests for part in request.parts})
