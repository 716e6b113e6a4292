"""The arguments of run_agent, checked without running anything."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from dryrig.agents.arguments import checked_files
from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import DEFAULT_CLI, adapter_for
from dryrig.agents.sources import is_remote, resolve_source
from dryrig.core.errors import InvalidInput
from dryrig.files.validation import as_json, convert, inside
from dryrig.llm.live import LiveModel
from dryrig.llm.script import Judge, NonEmpty, Step, parse_judge, parse_script, parse_subagents
from dryrig.sandbox.egress.rules import EgressMode, checked_egress
from dryrig.sandbox.policy import SandboxMode, must_confine
from dryrig.sandbox.process import checked_environment, checked_timeout

Source = str | os.PathLike[str] | Plugin
Word = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]+$")]


@dataclass(frozen=True, kw_only=True)
class AgentSpec:
    """A source is a folder, or the text of a remote one, which is not fetched until the run."""

    prompt: tuple[str, ...]
    script: tuple[Step, ...]
    subagents: dict[str, tuple[Step, ...]]
    verdict: Judge
    plugin: Path | str | None
    plugin_dir: tuple[Path | str, ...]
    settings: dict[str, Any]
    files: dict[str, Any]
    mcp_servers: dict[str, dict[str, Any]]
    allowed_tools: tuple[str, ...]
    permission_mode: str
    on_permission: Literal["allow", "deny"] | None
    permission_delay: float
    model: str | None
    cli: str
    cli_args: tuple[str, ...]
    env: dict[str, str]
    timeout: float
    sandbox: SandboxMode
    egress: EgressMode
    keep: bool
    strict: bool
    live: LiveModel | None = None
    stop_at: Callable[[str, dict[str, Any]], object] | None = None
    # The folder of the case file that the arguments come from.
    case_folder: Path | None = None

    @property
    def sources(self) -> tuple[Path | str, ...]:
        return (*([self.plugin] if self.plugin else ()), *self.plugin_dir)

    @property
    def steps(self) -> list[Step]:
        """Those of the script, and of every subagent's."""
        return [step for script in (self.script, *self.subagents.values()) for step in script]


# The arguments that need no more than their type checked, with their defaults.
PLAIN_ARGUMENTS: dict[str, tuple[Any, Any]] = {
    "settings": (dict[str, Any], {}),
    "mcp_servers": (dict[str, dict[str, Any]], {}),
    "allowed_tools": (tuple[Word, ...], ()),
    "permission_mode": (Word, "default"),
    "on_permission": (Literal["allow", "deny"] | None, None),
    "permission_delay": (Annotated[float, msgspec.Meta(ge=0, le=3600)], 0.0),
    "model": (Word | None, None),
    "cli": (str, DEFAULT_CLI),
    "cli_args": (tuple[Word, ...], ()),
    "keep": (bool, False),
    "strict": (bool, True),
}
# Those that a case file may have: a file cannot make a run spend.
ARGUMENTS = tuple(field.name for field in fields(AgentSpec) if field.name not in ("live", "stop_at", "case_folder"))
DEFAULT_TIMEOUT, LIVE_TIMEOUT = 120.0, 600.0


def agent_spec(arguments: Mapping[str, Any]) -> AgentSpec:
    """Takes the arguments of run_agent by name. The `path` of an InvalidInput starts with the argument's name."""
    given = {name: value for name, value in arguments.items() if value is not None}
    plain = {}
    for name, (kind, default) in PLAIN_ARGUMENTS.items():
        with inside(name):
            plain[name] = convert(as_json(given.get(name, default), name), kind, name)
    adapter_for(plain["cli"])
    _check_live(given)
    must_confine(given.get("sandbox", "auto"))
    with inside("prompt"):
        prompts = convert(
            given.get("prompt"), NonEmpty | Annotated[tuple[NonEmpty, ...], msgspec.Meta(min_length=1)], "prompt"
        )
    with inside("script"):
        script = parse_script(given.get("script"))
    with inside("subagents"):
        subagents = parse_subagents(given.get("subagents"))
    with inside("verdict"):
        verdict = parse_judge(given.get("verdict"))
    with inside("plugin"):
        plugin = _source(given["plugin"], "plugin") if "plugin" in given else None
    with inside("plugin_dir"):
        listed = given.get("plugin_dir", ())
        installed = [_source(one, "plugin_dir") for one in (listed if isinstance(listed, list | tuple) else [listed])]
    return AgentSpec(
        prompt=(prompts,) if isinstance(prompts, str) else prompts,
        script=script,
        subagents=subagents,
        verdict=verdict,
        plugin=plugin,
        plugin_dir=tuple(installed),
        files=checked_files(given.get("files")),
        env=checked_environment(given.get("env")),
        timeout=checked_timeout(given.get("timeout", LIVE_TIMEOUT if "live" in given else DEFAULT_TIMEOUT)),
        live=given.get("live"),
        stop_at=given.get("stop_at"),
        sandbox=given.get("sandbox", "auto"),
        egress=checked_egress(given.get("egress"), given.get("sandbox")),
        **plain,
    )


def _check_live(given: Mapping[str, Any]) -> None:
    if "live" not in given:
        if "stop_at" in given:
            raise InvalidInput("stop_at is for a run with `live`; a script ends where it ends", path=("stop_at",))
        return
    if not isinstance(given["live"], LiveModel):
        raise InvalidInput("live must be a dryrig.LiveModel", path=("live",))
    if not callable(given.get("stop_at", callable)):
        raise InvalidInput("stop_at must be a function of a tool's name and input", path=("stop_at",))
    for name in given.keys() & {"script", "subagents", "verdict"}:
        raise InvalidInput(f"a real model follows no {name}; give either that or `live`", path=(name,))


def _source(source: object, name: str) -> Path | str:
    if isinstance(source, Plugin):
        return source.root
    if not isinstance(source, str | os.PathLike) or source == "":
        raise InvalidInput(f"{name} must be a folder, npm:NAME@VERSION or git+URL@COMMIT, not {source!r}")
    if is_remote(source):
        return os.fspath(source)
    try:
        return resolve_source(source)
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from None
