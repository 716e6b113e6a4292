"""Recognises, in a trace of Claude Code, whether the plugin and each invoked skill, command and agent worked."""

import contextlib
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dryrig.agents.clis.claude.components import agent_tools, inline_commands
from dryrig.agents.clis.claude.components.arguments import INLINE_COMMAND, argument_faults, marked_arguments
from dryrig.agents.clis.claude.components.invocations import CLEAR, slash_commands
from dryrig.agents.clis.claude.components.servers import unknown_server_tools
from dryrig.agents.clis.claude.components.variables import variable_faults
from dryrig.agents.components import Invocation, Observation, place_in_body, rule_names
from dryrig.agents.loader.folder import listed
from dryrig.agents.plugin import Plugin
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.events import ModelRequest, Prompt, Reply, Session, SkillLoad, ToolCall
from dryrig.core.text import count, quote, shorten
from dryrig.core.trace import Trace
from dryrig.files.documents import read_text
from dryrig.rules import components, plugins

_SERVER_TOOL = re.compile(r"\bmcp__[\w-]++(?<![_-])(?![*<{$\[])")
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
        # The loader has already reported each hook that is left out, and each permission rule is a component.
        if not (cause.startswith("permissions.") or (cause.startswith("hooks") and plugin.hooks_left_out)):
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
            return self._typed(invocation)
        call = self.calls.get((route, component.name))
        if call is None or call.status == "unfinished":
            return None
        if call.status == "denied":
            return Observation(f"the settings deny the call: {shorten(call.result)}")
        if route == "Agent":
            return self._agent(invocation, call.result)
        return self._callable(invocation, call.result, self.all_sent)

    def _typed(self, invocation: Invocation) -> Observation | None:
        seen = []
        for command in slash_commands(invocation.component):
            start, end = self._turn_of(command)
            replies = [reply.text for reply in self.trace.of_type(Reply) if start <= reply.at_ms < end]
            if not replies and end == math.inf:
                return None
            # Components often share lines, so only the requests of its own turn count.
            sent = _text_of(request for request in self.trace.model_requests if start <= request.at_ms < end)
            seen.append(self._callable(invocation, "\n".join(replies), sent))
        marked, bare = seen[0], seen[-1]
        refusals = [found for found in bare.diagnostics if found.code == components.INLINE_COMMAND_REFUSED.code]
        if refusals and not marked.diagnostics:
            # A placeholder without an argument stays in the command, where it looks like a variable.
            message = f"{_subject(invocation)} does not expand without arguments, since its inline command is refused"
            note = refusals[0].replace(severity="note", message=message, fix="use $ARGUMENTS, which may be empty")
            return marked._replace(diagnostics=[note])
        return bare if bare.worked and not marked.worked and not marked.diagnostics else marked

    def _turn_of(self, command: str) -> tuple[float, float]:
        """Return when a slash command was sent, and when the next was. The CLI's clock counts whole milliseconds."""
        prompts = [prompt for prompt in self.trace.of_type(Prompt) if prompt.text != CLEAR]
        start = next((prompt.at_ms for prompt in prompts if prompt.text == command), math.inf)
        return start - 1, next((prompt.at_ms for prompt in prompts if prompt.at_ms > start), math.inf) - 1

    def _callable(self, invocation: Invocation, answer: str, sent: str) -> Observation:
        name, subject = invocation.component.name, _subject(invocation)
        if failure := inline_commands.FAILURE.search(answer):
            return inline_commands.judge(self.plugin, invocation.kind, invocation.component, failure)
        if name not in self.loaded:
            if "worktree" in answer or "would be spawned with zero tools" in answer:
                return Observation(f"the agent that it forks did not start: {shorten(answer)}")
            message = f"calling {subject} does not load it"
            return Observation.of(components.CALL_FAILED.report(message, evidence=_quoted(answer)))
        found = [
            *self._listing_problems(invocation),
            *_lost_body(invocation, sent),
            *self._text_faults(invocation, sent),
        ]
        if notice := re.search(r"the agent .* that this skill names is not loaded", answer):
            message = f"{subject} forks an agent that is not loaded, so a general agent runs instead"
            found.append(components.UNKNOWN_AGENT.report(message, evidence=_quoted(notice[0])))
        how = "expands as a slash command" if invocation.route == "slash" else "loads when called"
        return Observation(f"is offered, and {how}" if name in self.listing else how, True, found)

    def _text_faults(self, invocation: Invocation, sent: str) -> Iterator[Diagnostic]:
        """Yield the faults of arguments and variables that the expanded text shows, and calls of unknown tools."""
        kind, component = invocation.kind, invocation.component
        how = "started" if kind == "agent" else f"called with {' '.join(marked_arguments(component))}"
        for fault in (*argument_faults(kind, component), *variable_faults(self.plugin, kind, component)):
            if (text := fault.data["arrives"]) and text in sent:
                yield fault.replace(evidence=f"{how}, it gives the model {quote(text, 160)}")
        in_text = {found[0]: found.start() for found in reversed([*_SERVER_TOOL.finditer(component.body)])}
        for name in in_text.keys() - {*self.session.tools, *rule_names(component.front_matter.get("tools"))}:
            place = place_in_body(component, in_text[name])
            yield from unknown_server_tools(self.plugin, self.session, _subject(invocation), [name], place)
        approved = rule_names(component.front_matter.get("allowed-tools"))
        unknown = [name for name in approved if name not in in_text]
        yield from unknown_server_tools(self.plugin, self.session, _subject(invocation), unknown)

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
            sent = _text_of(requests)
            found = [*_lost_body(invocation, sent), *self._text_faults(invocation, sent)]
            found += agent_tools.observed_faults(self.plugin, agent, requests[0], self.session)
            found += unknown_server_tools(self.plugin, self.session, subject, tools)
            return Observation(f"starts on {requests[0].model}, with its prompt", True, found)
        if failure := inline_commands.FAILURE.search(answer):
            return Observation(f"the inline command of a skill that it preloads fails: {shorten(failure[3], 160)}")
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


def _subject(invocation: Invocation) -> str:
    return f"the {invocation.kind} {invocation.component.name}"


def _quoted(answer: str, limit: int = 200) -> str:
    return f"Claude Code said {quote(answer, limit)}"


def _text_of(requests: Iterable[ModelRequest]) -> str:
    return "\n".join(dict.fromkeys(part.text for request in requests for part in request.parts))
