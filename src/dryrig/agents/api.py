"""run_agent: the real CLI, in a throwaway workspace, against a scripted model."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from dryrig.agents.given_secrets import with_secrets
from dryrig.agents.inline_scripts import files_to_show, hidden_from, local_servers
from dryrig.agents.registry import DEFAULT_CLI, adapter_for, is_confined
from dryrig.agents.sources import resolve_source
from dryrig.agents.spec import AgentSpec, Source, agent_spec
from dryrig.config import find_config
from dryrig.core.errors import InvalidInput
from dryrig.core.trace import Trace
from dryrig.llm.live import LiveModel
from dryrig.llm.script import Turn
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
    plugin: Source | None = None,
    plugin_dir: Source | Sequence[Source] | None = None,
    settings: Mapping[str, Any] | None = None,
    files: Mapping[str | os.PathLike[str], Any] | Mapping[str, Any] | None = None,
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
    """Send one prompt, or several in a row, to the real CLI while the model plays `script`.

    `plugin` is copied into the workspace, and `plugin_dir` is installed beside it.
    `settings` and `files` layer on top. `subagents` gives each agent its own script, and `verdict` answers prompt and
    agent hooks. `on_permission` plays a person who answers permission prompts after `permission_delay` seconds.

    The run is confined unless `sandbox` is False, or dryrig.toml trusts those folders or, with none, the project.
    A confined run's connections are refused and recorded. `egress` is "record", "deny" or a list of allowed
    `host:port`, and giving it makes the run confined.

    With `live`, a real model answers in place of the script, and the run costs money. It is asked nothing more after
    a call whose name and input satisfy `stop_at`. `timeout` is 120 s by default, or 600 s with `live`.

    Raises RunError, with the trace so far, if the run passes `timeout`, a plugin does not load or a settings file is
    dropped: no check may pass on such a run.
    """
    spec = agent_spec(locals())
    __tracebackhide__ = True
    return run_agent_spec(spec)


def run_agent_spec(spec: AgentSpec) -> Trace:
    __tracebackhide__ = True
    given = (spec.prompt, spec.env, spec.settings, spec.files, spec.mcp_servers, spec.cli_args)
    return with_secrets(lambda: _run(spec), *given)


def _run(spec: AgentSpec) -> Trace:
    # pytest would show the arguments of these frames, and so `env`.
    __tracebackhide__ = True
    adapter = adapter_for(spec.cli)
    refuse_arguments(spec, adapter.limits)
    folders = [source for source in spec.sources if isinstance(source, Path)]
    # Nobody has read what a real model will run, so it is unconfined only among trusted folders.
    foreign = len(folders) < len(spec.sources) or (spec.live is not None and not folders)
    # Inline hooks and a script's commands are the code of the project that the test belongs to.
    confined = is_confined(spec.sandbox, folders or [find_config().root], foreign=foreign, egress=spec.egress)
    # Refused before anything is downloaded or copied.
    adapter.find_program()
    if confined:
        find_bubblewrap()
    local = dataclasses.replace(
        spec,
        plugin=resolve_source(spec.plugin) if spec.plugin else None,
        plugin_dir=tuple(map(resolve_source, spec.plugin_dir)),
    )
    egress = spec.egress
    if confined and egress is None and spec.sandbox == "auto":
        egress = local_servers(spec) or None
    with Workspace(confined=confined, keep=spec.keep, egress=egress) as workspace:
        shown = files_to_show(spec) if confined else []
        for path in shown:
            workspace.allow_reading(path)
        trace = with_limits(adapter.run(local, workspace), adapter.limits)
    notes = (*trace.notes, *hidden_from(trace, shown)) if confined else trace.notes
    unused = _unused_calls(spec, trace)
    return msgspec.structs.replace(trace, scripted=spec.live is None, unused_calls=unused, notes=notes)


def _unused_calls(spec: AgentSpec, trace: Trace) -> int:
    if spec.strict or "tools" not in trace.observed:
        return 0
    scripted = sum(len(step.calls) for step in spec.script if isinstance(step, Turn))
    return max(scripted - sum(call.agent_id is None for call in trace.tool_calls), 0)


_T = TypeVar("_T", bound=Trace)
_OF_AGENTS = ("hooks", "tools", "requests", "output", "session", "files", "egress")


def refuse_arguments(spec: AgentSpec, limits: Mapping[str, str]) -> None:
    """Raise InvalidInput for an argument that is not at its default, and that the CLI has no use for."""
    names = [key.removeprefix("argument:") for key in limits if key.startswith("argument:")]
    plain = agent_spec({"prompt": "any", "cli": spec.cli}) if names else spec
    for name in names:
        if getattr(spec, name, None) != getattr(plain, name, None):
            raise InvalidInput(f"{name} cannot be used with {spec.cli}: {limits[f'argument:{name}']}", path=(name,))


def with_limits(trace: _T, limits: Mapping[str, str]) -> _T:
    """`trace` with the limits that checks consult. They are saved with it, so that it scores the same later."""
    unreported = dict.fromkeys(_OF_AGENTS, f"the adapter of {trace.cli} does not report them")
    unobserved = {name: why for name, why in (unreported | trace.unobserved).items() if name not in trace.observed}
    return msgspec.structs.replace(trace, limits={**limits, **trace.limits}, unobserved=unobserved)
