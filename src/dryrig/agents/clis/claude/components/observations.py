"""Recognises, in a trace of Claude Code, whether the plugin and each invoked skill, command and agent worked."""

import contextlib
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dryrig.agents.clis.claude.components.invocations import CLEAR, INLINE_COMMAND
from dryrig.agents.clis.claude.components.servers import unknown_server_tools
from dryrig.agents.components import Invocation, Observation, rule_names
from dryrig.agents.loader.common_format import PLUGIN_ROOT
from dryrig.agents.loader.folder import listed, place_of
from dryrig.agents.plugin import Component, Plugin
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.events import ModelRequest, Prompt, Reply, Session, SkillLoad, ToolCall
from dryrig.core.text import count, quote, shorten
from dryrig.core.trace import Trace
from dryrig.files.documents import read_text
from dryrig.rules import components, plugins, startup

_SHELL_FAILURE = re.compile(r'Shell command (permission check )?failed for pattern "(.*?(?:`|```))": (.*)', re.DOTALL)
_MISSING_FILE = re.compile(r"(?:^|[ '])(/plugins/[^:'\n]*)'?: .*(?:No such file|Permission denied|not found)", re.M)
_BAD_SYNTAX = re.compile(r"syntax error|unexpected EOF|bad interpreter|SyntaxError")
_NEEDS_INPUT = re.compile(r"\$(ARGUMENTS|\d|\{(ARGUMENTS|\d))")
_HARMLESS = re.compile(r"Missing environment variables|Plugin option .* isn't set|Duplicate hooks file|[Dd]ependenc")


def is_harmless(complaint: str) -> bool:
    """Return whether an error that Claude Code reports shows no fault of the plugin."""
    return bool(_HARMLESS.search(complaint))


def context_sizes(plugin: Plugin, trace: Trace) -> dict[str, int]:
    """Return the characters that the plugin adds to the first request, and so to every request."""
    session, listing = trace.of_type(Session)[-1], trace.model_requests[0].skills
    callables = {component.name for kind, component in plugin.components(plugin.kind) if kind != "agent"}
    agents = [agent for agent in plugin.agents if agent.scope == plugin.kind and agent.name in session.agents]
    prefixes = tuple(server.tool_prefix for server in plugin.mcp_servers)
    return {
        "skills and commands": sum(len(name) + len(text) for name, text in listing.items() if name in callables),
        "agents": sum(len(agent.name) + len(agent.description) for agent in agents),
        "MCP tool names": sum(len(tool) for tool in session.tools if tool.startswith(prefixes)),
        "instructions": sum(
            len(file.text) for file in plugin.instructions if plugin.kind == "project" and not file.paths
        ),
    }


def observe_session(plugin: Plugin, trace: Trace) -> Iterator[Diagnostic]:
    """Yield the problems that belong to no single skill, command, agent or server."""
    session, listing = trace.of_type(Session)[-1], trace.model_requests[0].skills
    callables = (*plugin.skills, *plugin.commands)
    if bare := [item.name for item in callables if item.description and listing.get(item.name) == ""]:
        yield components.DESCRIPTION_CUT.report(
            f"the list of skills is over its size limit, so the model is told only the names of {len(bare):,} of "
            f"{len(callables):,}",
            evidence=f"without a description: {listed(bare, 5)}",
            fix=f"write shorter descriptions, or split the {plugin.kind}",
        )
    for hook in plugin.hooks:
        if hook.matcher and re.fullmatch(r"[\w|, -]+", hook.matcher):
            names = re.findall(r"[\w-]+", hook.matcher)
            yield from unknown_server_tools(plugin, session, f"the {hook.event} hook", names, hook.place)
    for complaint in session.plugin_errors:
        if not is_harmless(complaint):
            message = f"Claude Code reports an error in the plugin: {shorten(complaint, 400)}"
            yield plugins.LOAD_ERROR.report(message, evidence=complaint)
    for complaint in session.skipped_settings:
        stem, _, cause = complaint.partition(".json: ")
        # The loader has already reported each hook that is left out, with its line.
        if not (cause.startswith("hooks") and plugin.hooks_left_out):
            message = f"Claude Code skips a setting: {shorten(cause, 400)}"
            yield plugins.SETTING_SKIPPED.report(message, _place_quoted(f"{stem}.json", cause), evidence=complaint)


def _place_quoted(file: str, complaint: str) -> Place:
    """Return the line of the value that a complaint quotes."""
    if quoted := re.search(r'"[^"]+"', complaint):
        with contextlib.suppress(InvalidInput, ValueError):
            text = read_text(Path(file))
            return Place(file, text.count("\n", 0, text.index(quoted[0])) + 1)
    return Place(file)


def observe(plugin: Plugin, trace: Trace, invocations: Sequence[Invocation]) -> list[Observation | None]:
    """Return what a run shows of each invocation, or None if it ended before that one had an answer."""
    return list(map(_TraceReader(plugin, trace).observe, invocations))


class _TraceReader:
    def __init__(self, plugin: Plugin, trace: Trace) -> None:
        self.plugin, self.trace = plugin, trace
        self.session = trace.of_type(Session)[-1]
        self.listing = trace.model_requests[0].skills
        self.loaded = {load.name for load in trace.of_type(SkillLoad)}
        self.calls = {
            (call.name, call.input.get("skill") or call.input.get("subagent_type")): call
            for call in trace.of_type(ToolCall)
        }
        self.all_sent = _text_of(trace.model_requests)

    def observe(self, invocation: Invocation) -> Observation | None:
        component, route = invocation.component, invocation.route
        if not route:
            waits = component.front_matter.get("paths")
            return Observation("it is offered only once a file in its `paths` is read" if waits else "nothing calls it")
        if route == "slash":
            start, end = self._turn_of(component)
            replies = [reply.text for reply in self.trace.of_type(Reply) if start <= reply.at_ms < end]
            if not replies and end == math.inf:
                return None
            # Components often share lines, so only the requests of its own turn count.
            sent = _text_of(request for request in self.trace.model_requests if start <= request.at_ms < end)
            return self._callable(invocation, "\n".join(replies), sent)
        call = self.calls.get((route, component.name))
        if call is None or call.status == "unfinished":
            return None
        if call.status == "denied":
            return Observation(f"the settings deny the call: {shorten(call.result)}")
        if route == "Agent":
            return self._agent(invocation, call.result)
        return self._callable(invocation, call.result, self.all_sent)

    def _turn_of(self, component: Component) -> tuple[float, float]:
        """Return when a slash command was sent, and when the next was. The CLI's clock counts whole milliseconds."""
        prompts = [prompt for prompt in self.trace.of_type(Prompt) if prompt.text != CLEAR]
        start = next((prompt.at_ms for prompt in prompts if prompt.text == f"/{component.name}"), math.inf)
        return start - 1, next((prompt.at_ms for prompt in prompts if prompt.at_ms > start), math.inf) - 1

    def _callable(self, invocation: Invocation, answer: str, sent: str) -> Observation:
        name, subject = invocation.component.name, _subject(invocation)
        if failure := _SHELL_FAILURE.search(answer):
            return _failed_inline_command(self.plugin, invocation, failure)
        if name not in self.loaded:
            if "worktree" in answer or "would be spawned with zero tools" in answer:
                return Observation(f"the agent that it forks did not start: {shorten(answer)}")
            message = f"calling {subject} does not load it"
            return Observation.of(components.CALL_FAILED.report(message, evidence=_quoted(answer)))
        found = [*self._listing_problems(invocation), *_lost_body(invocation, sent)]
        if notice := re.search(r"the agent .* that this skill names is not loaded", answer):
            message = f"{subject} forks an agent that is not loaded, so a general agent runs instead"
            found.append(components.UNKNOWN_AGENT.report(message, evidence=_quoted(notice[0])))
        how = "expands as a slash command" if invocation.route == "slash" else "loads when called"
        return Observation(f"is offered, and {how}" if name in self.listing else how, True, found)

    def _listing_problems(self, invocation: Invocation) -> Iterator[Diagnostic]:
        component = invocation.component
        name, description = component.name, self.listing.get(component.name)
        if not component.offered or not self.listing:
            return
        if description is None:
            if f"\n- {name}" not in self.all_sent and name not in self.plugin.settings.get("skillOverrides", {}):
                message = f"{_subject(invocation)} is missing from the list that the model chooses from"
                yield components.NOT_OFFERED.report(message, evidence=f"{count(len(self.listing), 'other')} are listed")
        elif description.endswith("…") and not component.description.partition("\n")[0].rstrip().endswith("…"):
            message = f"the model sees only the first {len(description):,} characters of the description of {name}"
            yield components.DESCRIPTION_CUT.report(message, evidence=f"it ends with {quote(description[-60:])}")

    def _agent(self, invocation: Invocation, answer: str) -> Observation:
        agent, subject = invocation.component, _subject(invocation)
        tools = rule_names(agent.front_matter.get("tools"))
        if requests := [request for request in self.trace.model_requests if request.agent == agent.name]:
            found = list(_lost_body(invocation, _text_of(requests)))
            found += unknown_server_tools(self.plugin, self.session, subject, tools)
            return Observation(f"starts on {requests[0].model}, with its prompt", True, found)
        if "worktree" in answer:
            return Observation("it needs a git repository with a commit, for its worktree")
        message = f"{subject} does not start"
        if "zero tools" in answer:
            if any(map(self._may_exist_elsewhere, tools)):
                return Observation("its tools all come from MCP servers that are not connected here")
            message += f": none of its `tools` ({shorten(', '.join(tools), 100)}) is a tool that it can be given"
        return Observation.of(components.CALL_FAILED.report(message, evidence=_quoted(answer)))

    def _may_exist_elsewhere(self, tool: str) -> bool:
        """Return whether a tool belongs to an MCP server that is not connected in this run."""
        states = self.session.mcp_servers
        connected = [server for server in self.plugin.mcp_servers if states.get(server.registered_name) == "connected"]
        prefixes = tuple(prefix for server in connected for prefix in (server.tool_prefix, f"mcp__{server.name}__"))
        return tool.startswith("mcp__") and not tool.startswith(prefixes)


def _lost_body(invocation: Invocation, sent: str) -> Iterator[Diagnostic]:
    """Yield an error if none of the component's plain lines is in the text that the model got."""
    component = invocation.component
    plain = re.findall(r"^[^$!@\n]{12,}$", INLINE_COMMAND.split(component.body)[0], re.MULTILINE)
    if plain and not any(line.strip() in sent for line in plain):
        message = f"{_subject(invocation)} is called, but its text does not reach the model"
        if re.search(rf"Workflow\(.{{0,20}}{re.escape(component.name)}", sent):
            message += ": a workflow of the same name takes its place"
        yield components.BODY_LOST.report(message, evidence=f"no request contains {quote(plain[0], 80)}")


def _failed_inline_command(plugin: Plugin, invocation: Invocation, failure: re.Match[str]) -> Observation:
    """Judge a failed inline command. It ran in an empty project with no arguments, so it may not be at fault."""
    component, was_denied = invocation.component, bool(failure[1])
    output = failure[3].removeprefix("[stderr]").strip() or "nothing"
    is_own_fault = _MISSING_FILE.search(output) or _BAD_SYNTAX.search(output)
    root = re.compile(rf"[^\s\"'`]*{re.escape(str(plugin.root))}")
    command, output = (root.sub(PLUGIN_ROOT, text[:2000]) for text in (failure[2], output))
    lead = f"{_subject(invocation)} does not expand: its inline command {shorten(command, 100)}"
    place, evidence = _place_of_command(component, command), _quoted(output, 300)
    all_commands = "".join(INLINE_COMMAND.findall(component.body))
    if was_denied:
        if not _NEEDS_INPUT.search(all_commands):
            message = f"{lead} is not approved by its `allowed-tools`"
            return Observation.of(components.INLINE_COMMAND_REFUSED.report(message, place, evidence=evidence))
    elif is_own_fault:
        message = f"{lead} fails: {shorten(output.splitlines()[-1], 160)}"
        return Observation.of(components.INLINE_COMMAND_FAILED.report(message, place, evidence=evidence))
    elif file := _own_file_not_found(plugin, component, all_commands, output):
        message, fix = f"{lead} looks for {file} in the user's project", f"write {PLUGIN_ROOT}/{file}"
        return Observation.of(startup.RELATIVE_PATH.report(message, place, evidence=evidence, fix=fix))
    return Observation(f"its inline command needs more than an empty project gives: {shorten(output, 160)}")


def _own_file_not_found(plugin: Plugin, component: Component, commands: str, output: str) -> str | None:
    """Return the plugin's file that a failed command named by a relative path."""
    if component.scope != "plugin" or not re.search("No such file|not found|Cannot find module", output):
        return None
    for name in re.findall(r"[\w.-]+(?:/[\w.-]+)+", commands):
        for path in (plugin.root / name, component.path.parent / name):
            if name.removeprefix("./") in output and ".." not in name and os.path.isfile(path):
                return os.path.relpath(path, plugin.root)
    return None


def _place_of_command(component: Component, command: str) -> Place:
    """Return the line of this inline command, or else of the first one."""
    path = component.path
    lines = path.read_text(errors="replace").split("\n") if os.path.isfile(path) else []
    numbers = [number for number, line in enumerate(lines, 1) if INLINE_COMMAND.search(line)]
    exact = [number for number in numbers if command in lines[number - 1]]
    return place_of(path, next(iter(exact + numbers), None))


def _subject(invocation: Invocation) -> str:
    return f"the {invocation.kind} {invocation.component.name}"


def _quoted(answer: str, limit: int = 200) -> str:
    return f"Claude Code said {quote(answer, limit)}"


def _text_of(requests: Iterable[ModelRequest]) -> str:
    return "\n".join(dict.fromkeys(part.text for request in requests for part in request.parts))
