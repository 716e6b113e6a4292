"""`AgentSpec`: the validated arguments of `run_agent`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from dryrig.agents.earlier_session import EarlierSession, parse_resume
from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import DEFAULT_CLI, profile_for
from dryrig.agents.sources import is_remote, resolve_source
from dryrig.agents.transcripts import Transcript
from dryrig.agents.world.world import WORLD_ARGUMENTS, World, parse_world
from dryrig.core.errors import InvalidInput
from dryrig.files.validation import as_json, convert, inside
from dryrig.llm.live import LiveModel
from dryrig.llm.script import Step, VerdictSource, parse_prompts, parse_script, parse_subagents, parse_verdict
from dryrig.sandbox.egress.rules import EgressMode, validate_egress
from dryrig.sandbox.policy import SandboxMode, needs_sandbox
from dryrig.sandbox.process import validate_environment, validate_timeout

Source = str | os.PathLike[str] | Plugin
Word = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]+$")]

DEFAULT_TIMEOUT = 120.0
LIVE_TIMEOUT = 600.0


@dataclass(frozen=True, kw_only=True)
class AgentSpec:
    """The validated arguments of `run_agent`. A source is a folder, or the text of a remote source not yet fetched."""

    prompt: tuple[str, ...]
    script: tuple[Step, ...]
    subagents: dict[str, tuple[Step, ...]]
    verdict: VerdictSource
    transcript: Transcript | None
    resume: EarlierSession | None
    plugin: Path | str | None
    plugin_dir: tuple[Path | str, ...]
    settings: dict[str, Any]
    world: World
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
    live: LiveModel | None
    stop_at: Callable[[str, dict[str, Any]], object] | None
    # The folder of the case file that the arguments come from.
    case_folder: Path | None = None
    # Whether the CLI only decides each call's permission. An empty `permission_mode` then leaves it to the settings.
    dry_run: bool = False
    # The id that the session must have, because `{session_id}` was filled in with it.
    session_id: str | None = None

    @property
    def files(self) -> dict[str, Any]:
        """The paths and contents to write over the workspace."""
        return self.world.files

    @property
    def sources(self) -> tuple[Path | str, ...]:
        """`plugin`, if there is one, and each of `plugin_dir`."""
        return (self.plugin, *self.plugin_dir) if self.plugin else self.plugin_dir

    @property
    def steps(self) -> list[Step]:
        """The steps of the main script and of every subagent's, in this session and in an earlier one."""
        scripts = [self.script, *self.subagents.values()]
        if self.resume:
            scripts += [self.resume.script, *self.resume.subagents.values()]
        return [step for script in scripts for step in script]

    @property
    def fake_tool_rules(self) -> tuple[str, ...]:
        """The rules that approve the tools of fake MCP servers. There are none if the test decides about approval."""
        if self.on_permission or self.dry_run or any("mcp__" in rule for rule in self.allowed_tools):
            return ()
        return tuple(f"mcp__{re.sub('[^A-Za-z0-9_-]', '_', name)}" for name in self.world.fake_mcp)

    @property
    def model_name(self) -> str | None:
        """The model that the CLI must be told to use, if any."""
        return self.model or (self.live.name if self.live else None)


_NOT_IN_FILES = ("world", "live", "stop_at", "case_folder", "dry_run", "session_id")
# The arguments that a case file may have. A file cannot make a run cost money.
ARGUMENTS = (
    *(field.name for field in fields(AgentSpec) if field.name not in _NOT_IN_FILES),
    *WORLD_ARGUMENTS,
)
# The arguments that need only a type check: each one's type and default.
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


def agent_spec(values: Mapping[str, Any]) -> AgentSpec:
    """Validate the arguments of `run_agent`, given by name, without running anything. None means the default.

    Raises:
        InvalidInput: If an argument is invalid. The error's `path` starts with the argument's name.
    """
    supplied = {name: value for name, value in values.items() if value is not None}
    plain = {}
    for name, (kind, default) in PLAIN_ARGUMENTS.items():
        with inside(name):
            plain[name] = convert(as_json(supplied[name], name) if name in supplied else default, kind, name)
    profile_for(plain["cli"])
    _check_live(supplied)
    sandbox = supplied.get("sandbox", "auto")
    needs_sandbox(sandbox)
    plugin_dirs = supplied.get("plugin_dir", ())
    if not isinstance(plugin_dirs, list | tuple):
        plugin_dirs = [plugin_dirs]
    if supplied.get("install") is True and "plugin" not in supplied and not plugin_dirs:
        raise InvalidInput("install: there is no plugin to install; give `plugin` or `plugin_dir`", path=("install",))
    return AgentSpec(
        prompt=parse_prompts(supplied.get("prompt")),
        script=parse_script(supplied.get("script")),
        subagents=parse_subagents(supplied.get("subagents")),
        verdict=parse_verdict(supplied.get("verdict")),
        transcript=_parse_transcript(supplied["transcript"], plain["cli"]) if "transcript" in supplied else None,
        resume=parse_resume(supplied["resume"]) if "resume" in supplied else None,
        plugin=_parse_source(supplied["plugin"], "plugin") if "plugin" in supplied else None,
        plugin_dir=tuple(_parse_source(source, "plugin_dir") for source in plugin_dirs),
        world=parse_world(supplied),
        env=validate_environment(supplied.get("env")),
        timeout=validate_timeout(supplied.get("timeout", LIVE_TIMEOUT if "live" in supplied else DEFAULT_TIMEOUT)),
        live=supplied.get("live"),
        stop_at=supplied.get("stop_at"),
        sandbox=sandbox,
        egress=validate_egress(supplied.get("egress"), sandbox),
        **plain,
    )


def _check_live(supplied: Mapping[str, Any]) -> None:
    if "live" not in supplied:
        if "stop_at" in supplied:
            raise InvalidInput("`stop_at` can be used only with `live`", path=("stop_at",))
        return
    if not isinstance(supplied["live"], LiveModel):
        raise InvalidInput("live must be a dryrig.LiveModel", path=("live",))
    if "stop_at" in supplied and not callable(supplied["stop_at"]):
        raise InvalidInput("stop_at must be a function of a tool's name and input", path=("stop_at",))
    for name in ("script", "subagents", "verdict"):
        if name in supplied:
            raise InvalidInput(f"`{name}` cannot be used with `live`", path=(name,))


def _parse_transcript(transcript: object, cli: str) -> Transcript | None:
    from dryrig.agents.transcript_parser import parse_transcript  # It needs the hook engine.

    if not (profile := profile_for(cli)).hooks:
        raise InvalidInput(f"transcript cannot be used with {cli}", path=("transcript",))
    parsed = parse_transcript(transcript, profile.load_hooks())
    # With no message, there is nothing to resume.
    return parsed if parsed.entries or parsed.text else None


def _parse_source(source: object, name: str) -> Path | str:
    if isinstance(source, Plugin):
        return source.root
    with inside(name):
        if not isinstance(source, str | os.PathLike) or source == "":
            raise InvalidInput(f"{name} must be a folder, npm:NAME@VERSION or git+URL@COMMIT, not {source!r}")
        if is_remote(source):
            return os.fspath(source)
        try:
            return resolve_source(source)
        except InvalidInput as error:
            raise InvalidInput(f"{name}: {error}") from None
