"""`run_agent`: the real CLI, in a throwaway workspace, against a scripted or a real model."""

from __future__ import annotations

import dataclasses
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from dryrig.agents.dependencies.api import Dependencies
from dryrig.agents.errors import with_secrets
from dryrig.agents.inline_scripts import hidden_file_notes, local_servers, needed_host_files
from dryrig.agents.registry import DEFAULT_CLI, is_sandboxed, profile_for
from dryrig.agents.sources import resolve_source
from dryrig.agents.spec import AgentSpec, Source, agent_spec
from dryrig.agents.world.session_ids import with_session_id, world_with_session_id
from dryrig.config import find_config
from dryrig.core.batch import observed
from dryrig.core.errors import InvalidInput
from dryrig.core.trace import Trace
from dryrig.llm.live import LiveModel
from dryrig.sandbox.bubblewrap import find_bubblewrap
from dryrig.sandbox.egress.rules import EgressArgument
from dryrig.sandbox.policy import SandboxMode
from dryrig.sandbox.workspace import Workspace


def run_agent(
    prompt: str | Sequence[str],
    *,
    script: Sequence[Any] | None = None,
    subagents: Mapping[str, Sequence[Any]] | None = None,
    verdict: Any = None,
    transcript: Sequence[Mapping[str, Any]] | str | os.PathLike[str] | None = None,
    resume: Mapping[str, Any] | str | Sequence[str] | None = None,
    plugin: Source | None = None,
    plugin_dir: Source | Sequence[Source] | None = None,
    install: bool = False,
    settings: Mapping[str, Any] | None = None,
    files: Mapping[str | os.PathLike[str], Any] | Mapping[str, Any] | None = None,
    git: Mapping[str, Any] | str | bool | None = None,
    home: Mapping[str, Any] | None = None,
    fake_programs: Mapping[str, Any] | None = None,
    fake_mcp: Mapping[str, Mapping[str, Any]] | None = None,
    mcp_servers: Mapping[str, Mapping[str, Any]] | None = None,
    allowed_tools: Sequence[str] | None = None,
    permission_mode: str = "default",
    on_permission: Literal["allow", "deny"] | None = None,
    permission_delay: float = 0.0,
    model: str | None = None,
    cli: str = DEFAULT_CLI,
    cli_args: Sequence[str] | None = None,
    env: Mapping[str, Any] | None = None,
    timeout: float | None = None,
    sandbox: SandboxMode = "auto",
    egress: EgressArgument = None,
    keep: bool = False,
    strict: bool = True,
    live: LiveModel | None = None,
    stop_at: Callable[[str, dict[str, Any]], object] | None = None,
) -> Trace:
    """Send one prompt, or several in a row, to the real CLI while the model follows a script.

    `{cwd}` in settings, MCP servers, `env` and scripted input stands for the workspace.

    Args:
        prompt: One prompt, or a list of them. `/name args` is a slash command.
        script: The model's turns, in order. A turn is a text, a call such as `{"tool": "Bash", "input": {...}}`, a list
            of calls, `{"error": STATUS}`, or a function that takes the request and returns one of those.
        subagents: A script for each subagent, by name. `NAME#2` gives its second start a script of its own.
        verdict: The answer to prompt and agent hooks: True (the default), False, `{"ok": False, "reason": "..."}`, or a
            function that takes the request and returns one of those.
        transcript: A conversation for the CLI to resume: a list of messages, such as `{"user": ...}` and
            `{"assistant": ...}`, or the path of a real session's JSONL file.
        resume: The `prompt`, `script` and `subagents` of an earlier session. It runs first, and a new process of the
            CLI then resumes it. The trace is that of the resumed session.
        plugin: A plugin or project whose files become the workspace. A plugin is installed too.
        plugin_dir: A plugin, or a list of them, to install beside the workspace.
        install: Whether to install the plugins as their users do: only what git tracks, through a marketplace, into
            the CLI's cache.
        settings: The CLI's settings, which override the project's.
        files: Paths and contents to write over the workspace. A mapping or list is written as JSON, and text that
            starts with `#!` is made executable.
        git: A repository to build in the workspace, in place of the project's own: its `branch`, `commits`, `staged`
            and `dirty` files, `remote` and more. False means no repository.
        home: Paths and contents to write into the run's home, which holds the CLI's user-level configuration.
        fake_programs: Programs to replace, each with its answer or a list of answers, such as `{"gh": "OPEN"}`.
        fake_mcp: MCP servers to provide or replace, each with the result of each of its tools.
        mcp_servers: The configuration of each MCP server, by name, as in `.mcp.json`.
        allowed_tools: Permission rules for calls that need no approval. A call that nothing approves is denied.
        permission_mode: The CLI's permission mode.
        on_permission: "allow" or "deny", to answer permission prompts as a person would.
        permission_delay: The seconds before that answer.
        model: A model's name. It changes how the CLI builds requests, not who answers them.
        cli: "claude", "codex", or the name of another package's adapter.
        cli_args: More command-line arguments for the CLI.
        env: More environment variables for the CLI.
        timeout: The limit for the whole run, in seconds. The default is 120, or 600 with `live`.
        sandbox: With "auto", the run is sandboxed unless dryrig.toml trusts its plugins or, if it has none, the
            project. "strict" always sandboxes it, and False opts out.
        egress: "record", "deny" or a list of allowed `host:port`. Giving it makes the run sandboxed. By default, a
            sandboxed run's connections are blocked and recorded.
        keep: Whether to leave the workspace in place, at `Trace.workspace`.
        strict: Whether `expect` fails if the run does not use exactly the turns of its script.
        live: A real model that answers in place of the script. The run then costs money.
        stop_at: With `live`, a function of a tool's name and input. The model is asked nothing more after a call for
            which it returns True.

    Returns:
        The trace of the run.

    Raises:
        InvalidInput: If an argument is invalid, or the CLI cannot use it.
        SetupError: If the CLI or the sandbox is not available.
        RunError: If the run cannot be scored, for example after a timeout, or if a plugin does not load or a settings
            file is dropped. Its `trace` is the trace so far.
    """
    __tracebackhide__ = True
    arguments = {
        "prompt": prompt,
        "script": script,
        "subagents": subagents,
        "verdict": verdict,
        "transcript": transcript,
        "resume": resume,
        "plugin": plugin,
        "plugin_dir": plugin_dir,
        "install": install,
        "settings": settings,
        "files": files,
        "git": git,
        "home": home,
        "fake_programs": fake_programs,
        "fake_mcp": fake_mcp,
        "mcp_servers": mcp_servers,
        "allowed_tools": allowed_tools,
        "permission_mode": permission_mode,
        "on_permission": on_permission,
        "permission_delay": permission_delay,
        "model": model,
        "cli": cli,
        "cli_args": cli_args,
        "env": env,
        "timeout": timeout,
        "sandbox": sandbox,
        "egress": egress,
        "keep": keep,
        "strict": strict,
        "live": live,
        "stop_at": stop_at,
    }
    return run_agent_spec(agent_spec(arguments))


def run_agent_spec(spec: AgentSpec) -> Trace:
    """Do the work of `run_agent`, for arguments that are already validated."""
    __tracebackhide__ = True
    may_hold_secrets = (spec.prompt, spec.env, spec.settings, spec.mcp_servers, spec.cli_args, *spec.world.texts)
    return with_secrets(lambda: observed(run_in_workspace, spec), *may_hold_secrets)


def _with_session_id(spec: AgentSpec) -> AgentSpec:
    """Return the spec with `{session_id}` filled in, and with that id, if it has the placeholder."""

    def filled(session_id: str) -> AgentSpec:
        world, env = world_with_session_id(spec.world, session_id), with_session_id(spec.env, session_id)
        return dataclasses.replace(spec, world=world, env=env)

    session_id = str(uuid.uuid4())
    one, other = filled(session_id), filled("other")
    return one if (one.world, one.env) == (other.world, other.env) else dataclasses.replace(one, session_id=session_id)


def needs_sandbox(spec: AgentSpec) -> bool:
    folders = [source for source in spec.sources if isinstance(source, Path)]
    # Nobody has read what a real model will run, so it may leave the sandbox only among trusted folders.
    foreign = len(folders) < len(spec.sources) or (spec.live is not None and not folders)
    # Inline hooks and a script's commands are code of the project that the test belongs to.
    return is_sandboxed(spec.sandbox, folders or [find_config().root], foreign=foreign, egress=spec.egress)


def run_in_workspace(spec: AgentSpec, prepare: Callable[[Workspace, AgentSpec], AgentSpec] | None = None) -> Trace:
    """Run the CLI. `prepare` is given the empty workspace and the spec, and returns the spec to run in it."""
    # pytest would show the arguments of these frames, including `env`.
    __tracebackhide__ = True
    # The session imports aiohttp, which reading a case file does not need.
    from dryrig.agents.driver import RunContext
    from dryrig.agents.session import AgentSession

    profile = profile_for(spec.cli)
    spec = _with_session_id(spec)
    defaults = agent_spec({"prompt": "any", "cli": spec.cli})
    for name, reason in profile.limits.arguments.items():
        if vars(spec).get(name) != vars(defaults).get(name):
            raise InvalidInput(f"{name} cannot be used with {spec.cli}: {reason}", path=(name,))
    if spec.world.install:
        profile.load_installer()
    sandboxed = needs_sandbox(spec)
    # A missing program or sandbox is reported before anything is downloaded or copied.
    program = profile.find_program()
    if sandboxed:
        find_bubblewrap()
    fetched = dataclasses.replace(
        spec,
        plugin=resolve_source(spec.plugin) if spec.plugin else None,
        plugin_dir=tuple(map(resolve_source, spec.plugin_dir)),
    )
    egress = spec.egress
    if sandboxed and egress is None and spec.sandbox == "auto":
        egress = local_servers(spec) or None
    host_files = needed_host_files(spec) if sandboxed else []
    config = profile.load_hooks().config_folder if profile.hooks else None
    dependencies = Dependencies.of_agent(fetched, sandboxed=sandboxed)
    with (
        Workspace(sandboxed=sandboxed, keep=spec.keep, egress=egress, config=config) as workspace,
        dependencies.provided(workspace),
    ):
        for path in host_files:
            workspace.allow_reading(path)
        fetched = prepare(workspace, fetched) if prepare else fetched
        trace = AgentSession(RunContext(profile=profile, spec=fetched, workspace=workspace, program=program)).run()
    trace = dependencies.explain(trace)
    if not sandboxed:
        return trace
    return msgspec.structs.replace(trace, notes=(*trace.notes, *hidden_file_notes(trace, host_files)))
