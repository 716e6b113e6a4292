"""Taking a plugin through the real Codex. One run shows all its skills, agents and servers."""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dryrig.agents.clis.claude.inspection import servers as shared
from dryrig.agents.inspection import Kind, Problem, Run, Survey, Visit
from dryrig.agents.plugin import Component, McpServer, Plugin, Scope
from dryrig.core.errors import Place, RunError
from dryrig.core.events import Egress, Session
from dryrig.core.text import count, shorten
from dryrig.core.trace import Trace
from dryrig.files.documents import display_path

_OPENING = "hello"
_SECONDS = 90.0
_MAX_AGENTS = 6
# A Stop loop would make every other component look broken, and many bodies in one request must cause no compaction.
_SETTINGS = {"disableAllHooks": True, "model_auto_compact_token_limit": 10**9}
# A download cannot succeed, so it should fail at once.
_OFFLINE = {"npm_config_offline": "true", "UV_OFFLINE": "1", "PIP_RETRIES": "0"}
_REFUSED = re.compile(r"Codex did not load the plugin .*?: (.*)")
_MENTIONABLE = re.compile(r"[A-Za-z0-9_:-]+")


def refusal(root: Path, run: Run) -> str | None:
    try:
        run(_OPENING, plugin_dir=root, settings=_SETTINGS, strict=False, timeout=_SECONDS)
    except RunError as error:
        if found := _REFUSED.search(str(error)):
            return found[1]
        raise
    return None


def survey(plugin: Plugin, run: Run) -> Survey:
    result = Survey()
    scopes: tuple[Scope, ...] = ("plugin", "project")
    for scope in scopes:
        tour = _Tour(plugin, scope, result)
        if tour.skills or tour.agents or tour.servers:
            tour.go(run)
    return result


class _Tour:
    def __init__(self, plugin: Plugin, scope: Scope, result: Survey) -> None:
        self.plugin, self.scope, self.result = plugin, scope, result
        kinds: tuple[tuple[Kind, list[Component]], ...] = (("skill", plugin.skills), ("command", plugin.commands))
        self.skills = [(kind, one) for kind, components in kinds for one in components if one.scope == scope]
        self.agents = [one for one in plugin.agents if one.scope == scope]
        self.servers = [one for one in plugin.mcp_servers if one.scope == scope]

    def go(self, run: Run) -> None:
        prompt = " ".join([_OPENING, *(f"${skill.name}" for _, skill in self.skills)])
        source = {"plugin_dir" if self.scope == "plugin" else "plugin": self.plugin.root}
        script = [_call(agent) for agent in self.agents[:_MAX_AGENTS]]
        try:
            trace = run(
                prompt, **source, script=script, settings=_SETTINGS, env=_OFFLINE, strict=False, timeout=_SECONDS
            )
        except RunError as error:
            self._give_up(shorten(str(error).partition("\nnote: ")[0], 400))
            return
        self.result.visits += [self._skill(kind, skill, trace) for kind, skill in self.skills]
        self.result.visits += [self._agent(agent, trace) for agent in self.agents]
        self.result.visits += [self._server(server, trace, functools.partial(run, **source)) for server in self.servers]
        self.result.hosts.update(map(str, trace.of_type(Egress)))
        if "files" in trace.observed:
            self.result.files.update(trace.files_written)
        if self.scope == self.plugin.kind:
            self.result.context = {what: size for what, size in self._context(trace) if size}

    def _give_up(self, reason: str) -> None:
        if refused := _REFUSED.search(reason):
            message = f"Codex rejects the whole plugin: {refused[1]}"
            self.result.problems.append(Problem("plugin-rejected", "error", message, reason))
        else:
            self.result.gaps.append(reason)
        self.result.visits += [self._visit(kind, skill, reason) for kind, skill in self.skills]
        self.result.visits += [self._visit("agent", agent, reason) for agent in self.agents]
        self.result.visits += [Visit("mcp", server.name, server.place, reason) for server in self.servers]

    def _visit(self, kind: Kind, component: Component, detail: str, *problems: Problem, worked: bool = False) -> Visit:
        if kind == "agent":
            arguments: dict[str, Any] = {"prompt": _OPENING, "script": [_call(component)]}
            checks = [{"subagent": component.name}]
        else:
            arguments = {"prompt": f"${component.name}"}
            checks = [{"skill_resolved": component.name}] * bool(_MENTIONABLE.fullmatch(component.name))
            checks += [{"skill_offered": component.name}] * component.offered
        arguments |= {"settings": {"disableAllHooks": True}, "strict": False}
        place = Place(display_path(component.path))
        return Visit(kind, component.name, place, detail, worked, problems, arguments, tuple(checks), self.scope)

    def _skill(self, kind: Kind, skill: Component, trace: Trace) -> Visit:
        request, subject = trace.model_requests[0], f"the {kind} {skill.name}"

        def faulty(code: str, severity: Any, message: str, evidence: str) -> Visit:
            return self._visit(kind, skill, message, Problem(code, severity, message, evidence))

        if skill.name not in trace.session.skills:
            said = [one for one in trace.session.plugin_errors if f"/{skill.path.parent.name}/" in one]
            return faulty(
                "skill-dropped", "error", f"Codex does not load {subject}", "; ".join(said) or "it is not listed"
            )
        if skill.offered and skill.name not in request.skills:
            message = f"{subject} loads, but Codex leaves it out of the list that the model gets"
            return faulty("not-offered", "warning", message, f"the list has {count(len(request.skills), 'skill')}")
        if f"<name>{skill.name}</name>" in request.text:
            return self._visit(kind, skill, f"${skill.name} puts its body into the request", worked=True)
        if skill.offered:
            return self._visit(kind, skill, "it is listed for the model, though a prompt cannot name it", worked=True)
        return faulty(
            "body-lost", "error", f"{subject} is not offered, and a prompt cannot name it", "no request has it"
        )

    def _agent(self, agent: Component, trace: Trace) -> Visit:
        if agent not in self.agents[:_MAX_AGENTS]:
            return self._visit("agent", agent, f"Codex starts at most {_MAX_AGENTS} agents in a session")
        requests = [one for one in trace.model_requests if one.kind == "subagent"]
        call = next((one for one in trace.tool_calls if one.input.get("subagent_type") == agent.name), None)
        if call and call.status == "ok" and any(agent.body in request.text for request in requests):
            return self._visit("agent", agent, "it starts, with its own instructions", worked=True)
        said = [note for note in trace.notes if agent.path.name in note] or [call.result if call else ""]
        message = f"Codex does not start the agent {agent.name} with its instructions"
        return self._visit("agent", agent, message, Problem("call-failed", "error", message, shorten(said[0], 400)))

    def _server(self, server: McpServer, trace: Trace, run: Run) -> Visit:
        session: Session = trace.session
        name = f"plugin:{self.plugin.name}:{server.name}" if self.scope == "plugin" else server.name
        said = session.mcp_errors.get(name, "")

        def visit(detail: str, *problems: Problem, worked: bool = False) -> Visit:
            checks = ({"mcp_connected": server.name},)
            arguments = {"prompt": _OPENING, "settings": {"disableAllHooks": True}}
            return Visit("mcp", server.name, server.place, detail, worked, problems, arguments, checks, self.scope)

        if session.mcp_servers.get(name) == "connected" and not said:
            tools = [
                alias.rpartition("__")[2]
                for alias in (*session.tool_aliases, *session.tools)
                if alias.startswith(server.tool_prefix)
            ]
            tools = list(dict.fromkeys(tools))
            return visit(
                f"connects, with {count(len(tools), 'tool')}: {shorten(', '.join(tools))}".rstrip(": "), worked=True
            )
        evidence = (
            f"in the real CLI it does not connect: {shorten(said.rpartition('failed: ')[2] or 'it is not listed')}"
        )
        if not any(one.severity == "error" and one.place == server.place for one in self.plugin.warnings):
            said = self._last_words(server, run) or said
            if need := self._need(server, said, trace):
                return visit(f"it needs {need}")
        is_sure = "timed out" not in said and not shared.MISSING_PACKAGE.search(said)
        message = f"the MCP server {server.name!r} does not start: {shorten(shared.telling_line(said))}"
        return visit(message, Problem("mcp-failed", "error" if is_sure else "warning", message, evidence))

    def _last_words(self, server: McpServer, run: Run) -> str:
        """Codex keeps a server's stderr to itself, so the server is started once more, from the agent's shell."""
        config = server.config
        if "command" not in config:
            return ""
        enters = ['cd "$CODEX_HOME"/plugins/cache/*/*/*/'] * (self.scope == "plugin" and "cwd" in config)
        variables = [f"{name}={value}" for name, value in config.get("env", {}).items()]
        starts = shlex.join(["timeout", "5", "env", *variables, config["command"], *config.get("args", [])])
        command = " && ".join(
            [*enters, f"cd {shlex.quote(config.get('cwd', '.'))}", f"{starts} </dev/null 2>&1 >/dev/null"]
        )
        call = {"script": [{"tool": "Bash", "input": {"command": command}}], "allowed_tools": ["Bash"]}
        try:
            trace = run(_OPENING, **call, settings=_SETTINGS, env=_OFFLINE, strict=False, timeout=_SECONDS)
        except RunError:
            return ""
        return "".join(call.result.rpartition("Output:\n")[2] for call in trace.tool_calls).strip()

    def _need(self, server: McpServer, said: str, trace: Trace) -> str | None:
        if "command" not in server.config:
            return "the network"
        if wanted := server.config.get("env_vars"):
            return f"a value for {shorten(', '.join(map(str, wanted)), 100)}"
        return shared.need_of(self.plugin, replace(server, config={**server.config, "type": "stdio"}), said, trace)

    def _context(self, trace: Trace) -> Iterator[tuple[str, int]]:
        listed = trace.model_requests[0].skills
        yield "skills", sum(len(one.name + listed[one.name]) for _, one in self.skills if one.name in listed)
        yield "instructions", sum(len(one.text) for one in self.plugin.instructions if self.scope == "project")


def _call(agent: Component) -> dict[str, Any]:
    return {"tool": "Agent", "input": {"subagent_type": agent.name, "description": "start", "prompt": "Say hello."}}
