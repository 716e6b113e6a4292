"""What Claude Code must be told for a run's fakes to take the place of the real programs and servers."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dryrig.agents.driver import RunContext
from dryrig.agents.spec import AgentSpec
from dryrig.core.errors import InvalidInput
from dryrig.files.parsed import MAX_BYTES
from dryrig.sandbox.trees import read_regular_file

if TYPE_CHECKING:  # A run without fakes does not import them.
    from dryrig.agents.world.fakes import Fakes

# In the Bash tool these are shell functions, which come before any program.
_SHELL_FUNCTIONS = frozenset({"find", "grep", "pkill", "rg"})
# Hooks, tools and servers get the first of these, and the commands of a mod get the second.
_SESSION_VARIABLES = frozenset({"CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS"})
_PROJECT_SETTINGS = (".claude/settings.local.json", ".claude/settings.json")


def with_fakes(run: RunContext, fakes: Fakes, settings: dict[str, Any]) -> AgentSpec:
    """Return the run's spec with its fakes, and add to its inline `settings`. The plugins must have been read."""
    spec = run.spec
    if "env" in fakes.program_names:
        cause = "Claude Code runs env itself, in a way that cannot be told from a call by the Bash tool"
        raise InvalidInput(f"fake_programs: {cause}", path=("fake_programs", "env"))
    fakes.programs.is_cli_call = _is_own_call
    # Inline settings override all others, so their PATH must be the one that would have applied.
    if isinstance(env := settings.get("env", {}), dict) and (path := env.get("PATH") or _path_in_settings_files(run)):
        settings["env"] = env | {"PATH": run.workspace.with_path_prefix(str(path))}
    variables = {"CLAUDE_ENV_FILE": fakes.shell_script} if _SHELL_FUNCTIONS.intersection(fakes.program_names) else {}

    _use_fakes_in_subagents(run, fakes.server_names)
    # A server on the command line overrides any other that is listed under the same name.
    faked = {server.registered_name: name for name, _, server in fakes.replaced_servers(run.plugins)}
    faked |= {name: name for name in fakes.server_names if name not in faked.values() or name in spec.mcp_servers}
    servers = {name: fakes.with_path(config) for name, config in spec.mcp_servers.items()}
    servers |= {listed_as: fakes.server_config(name, listed_as) for listed_as, name in faked.items()}
    rules = [f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', name)}" for name in faked] if spec.fake_tool_rules else []
    return dataclasses.replace(
        spec, mcp_servers=servers, allowed_tools=(*spec.allowed_tools, *rules), env=variables | spec.env
    )


def _use_fakes_in_subagents(run: RunContext, names: Sequence[str]) -> None:
    """In the project's copy, make an agent that defines a faked server refer to it, or it would start the real one."""
    agents = (agent for plugin in run.plugins for agent in plugin.agents if agent.scope == "project")
    for agent in agents:
        declared = agent.front_matter.get("mcpServers")
        if not isinstance(declared, list) or not run.spec.plugin or not agent.path.is_relative_to(run.spec.plugin):
            continue
        servers = [
            next((name for name in item if name in names), item) if isinstance(item, dict) else item
            for item in declared
        ]
        path = str(agent.path.relative_to(run.spec.plugin))
        if servers != declared and path not in run.spec.world.files:
            fields = agent.front_matter | {"mcpServers": servers}
            header = "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items())
            run.workspace.write_files({path: f"---\n{header}---\n{agent.body}"})


def _is_own_call(argv: Sequence[str], env: Mapping[str, str]) -> bool:
    """The CLI's own commands inherit the variables that dryrig starts it with, but are not told of the session."""
    return "CLAUDE_CODE_GATEWAY_HINT_HEADERS" in env and _SESSION_VARIABLES.isdisjoint(env)


def _path_in_settings_files(run: RunContext) -> object:
    for path in (*map(run.workspace.locate, _PROJECT_SETTINGS), run.workspace.state / "settings.json"):
        text = read_regular_file(path, MAX_BYTES)
        try:
            return json.loads((text or "").removeprefix("\ufeff"))["env"]["PATH"]
        except (ValueError, LookupError, TypeError, RecursionError):
            continue
    return None
