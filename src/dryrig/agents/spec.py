"""The arguments of `run_agent`: as the user gives them (`AgentArguments`), and validated (`AgentSpec`)."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from dryrig.agents.arguments import checked_files
from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import DEFAULT_CLI, profile_for
from dryrig.agents.sources import is_remote, resolve_source
from dryrig.core.errors import InvalidInput
from dryrig.files.validation import as_json, convert, inside
from dryrig.llm.live import LiveModel
from dryrig.llm.script import NonEmpty, Step, VerdictSource, parse_script, parse_subagents, parse_verdict_source
from dryrig.sandbox.egress.rules import EgressArgument, EgressMode, validate_egress
from dryrig.sandbox.policy import SandboxMode, needs_sandbox
from dryrig.sandbox.process import validate_environment, validate_timeout

Source = str | os.PathLike[str] | Plugin
Word = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]+$")]

DEFAULT_TIMEOUT = 120.0
LIVE_TIMEOUT = 600.0


@dataclass(frozen=True, repr=False)
class AgentArguments:
    """The parameters of `run_agent`, which documents them, with their defaults."""

    prompt: str | Sequence[str]
    _: KW_ONLY
    script: Sequence[Any] | None = None
    subagents: Mapping[str, Sequence[Any]] | None = None
    verdict: Any = None
    plugin: Source | None = None
    plugin_dir: Source | Sequence[Source] | None = None
    settings: Mapping[str, Any] | None = None
    files: Mapping[str | os.PathLike[str], Any] | Mapping[str, Any] | None = None
    mcp_servers: Mapping[str, Mapping[str, Any]] | None = None
    allowed_tools: Sequence[str] | None = None
    permission_mode: str = "default"
    on_permission: Literal["allow", "deny"] | None = None
    permission_delay: float = 0.0
    model: str | None = None
    cli: str = DEFAULT_CLI
    cli_args: Sequence[str] | None = None
    env: Mapping[str, Any] | None = None
    timeout: float | None = None
    sandbox: SandboxMode = "auto"
    egress: EgressArgument = None
    keep: bool = False
    strict: bool = True
    live: LiveModel | None = None
    stop_at: Callable[[str, dict[str, Any]], object] | None = None


@dataclass(frozen=True, kw_only=True)
class AgentSpec:
    """The validated arguments of `run_agent`. A source is a folder, or the text of a remote source not yet fetched."""

    prompt: tuple[str, ...]
    script: tuple[Step, ...]
    subagents: dict[str, tuple[Step, ...]]
    verdict: VerdictSource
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
    live: LiveModel | None
    stop_at: Callable[[str, dict[str, Any]], object] | None
    # The folder of the case file that the arguments come from.
    case_folder: Path | None = None

    @property
    def sources(self) -> tuple[Path | str, ...]:
        """`plugin`, if there is one, and each of `plugin_dir`."""
        return (self.plugin, *self.plugin_dir) if self.plugin else self.plugin_dir

    @property
    def steps(self) -> list[Step]:
        """The steps of the main script and of every subagent's."""
        return [step for script in (self.script, *self.subagents.values()) for step in script]

    @property
    def model_name(self) -> str | None:
        """The model that the CLI must be told to use, if any."""
        return self.model or (self.live.name if self.live else None)


# The arguments that a case file may have. A file cannot make a run cost money.
ARGUMENTS = tuple(field.name for field in fields(AgentArguments) if field.name not in ("live", "stop_at"))
# The arguments that need only a type check: each one's type, and the empty value that None stands for.
PLAIN_ARGUMENTS: dict[str, tuple[Any, Any]] = {
    "settings": (dict[str, Any], {}),
    "mcp_servers": (dict[str, dict[str, Any]], {}),
    "allowed_tools": (tuple[Word, ...], ()),
    "permission_mode": (Word, None),
    "on_permission": (Literal["allow", "deny"] | None, None),
    "permission_delay": (Annotated[float, msgspec.Meta(ge=0, le=3600)], None),
    "model": (Word | None, None),
    "cli": (str, None),
    "cli_args": (tuple[Word, ...], ()),
    "keep": (bool, None),
    "strict": (bool, None),
}
_PROMPTS: Any = NonEmpty | Annotated[tuple[NonEmpty, ...], msgspec.Meta(min_length=1)]


def agent_spec(values: Mapping[str, Any]) -> AgentSpec:
    """Validate the arguments of `run_agent`, given by name, without running anything. None means the default.

    Raises:
        InvalidInput: If an argument is invalid. The error's `path` starts with the argument's name.
    """
    supplied: dict[str, Any] = {"prompt": None} | {name: value for name, value in values.items() if value is not None}
    arguments = AgentArguments(**supplied)
    plain = {}
    for name, (kind, empty) in PLAIN_ARGUMENTS.items():
        value = vars(arguments)[name]
        with inside(name):
            plain[name] = convert(as_json(empty if value is None else value, name), kind, name)
    profile_for(plain["cli"])
    _check_live(arguments)
    needs_sandbox(arguments.sandbox)
    with inside("prompt"):
        prompts = convert(arguments.prompt, _PROMPTS, "prompt")
    default_timeout = LIVE_TIMEOUT if arguments.live else DEFAULT_TIMEOUT
    return AgentSpec(
        prompt=(prompts,) if isinstance(prompts, str) else prompts,
        script=parse_script(arguments.script),
        subagents=parse_subagents(arguments.subagents),
        verdict=parse_verdict_source(arguments.verdict),
        plugin=None if arguments.plugin is None else _parse_source(arguments.plugin, "plugin"),
        plugin_dir=_parse_plugin_dirs(arguments.plugin_dir),
        files=checked_files(arguments.files),
        env=validate_environment(arguments.env),
        timeout=validate_timeout(default_timeout if arguments.timeout is None else arguments.timeout),
        live=arguments.live,
        stop_at=arguments.stop_at,
        sandbox=arguments.sandbox,
        egress=validate_egress(arguments.egress, arguments.sandbox),
        **plain,
    )


def _check_live(arguments: AgentArguments) -> None:
    if arguments.live is None:
        if arguments.stop_at is not None:
            raise InvalidInput("`stop_at` can be used only with `live`", path=("stop_at",))
        return
    if not isinstance(arguments.live, LiveModel):
        raise InvalidInput("live must be a dryrig.LiveModel", path=("live",))
    if arguments.stop_at is not None and not callable(arguments.stop_at):
        raise InvalidInput("stop_at must be a function of a tool's name and input", path=("stop_at",))
    for name in ("script", "subagents", "verdict"):
        if vars(arguments)[name] is not None:
            raise InvalidInput(f"`{name}` cannot be used with `live`", path=(name,))


def _parse_plugin_dirs(value: object) -> tuple[Path | str, ...]:
    if value is None:
        return ()
    sources = value if isinstance(value, list | tuple) else [value]
    return tuple(_parse_source(source, "plugin_dir") for source in sources)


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
