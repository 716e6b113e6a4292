"""`Profile`: what dryrig knows about one agent CLI over a range of its versions."""

from __future__ import annotations

import functools
import importlib.util
import os
import pkgutil
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from dryrig.config import find_config
from dryrig.core.errors import SetupError

if TYPE_CHECKING:
    from dryrig.agents.components import ComponentSupport
    from dryrig.agents.declarations import DeclarationSupport
    from dryrig.agents.effects import Effects
    from dryrig.agents.hooks.dialect import HookDialect
    from dryrig.agents.install.installer import Installer
    from dryrig.agents.loader.layout import Layout
    from dryrig.agents.recorded_session import SessionFormat
    from dryrig.llm.wires.base import Wire

_T = TypeVar("_T")
_resolve_name = functools.cache(pkgutil.resolve_name)
Feature = Literal[
    "prompt-hooks",
    "http-hooks",
    "markdown-agents",
    "other-permission-modes",
    "hook-subjects",
    "hook-output",
    "end-of-stop-loop",
    "tool-descriptions",
    "shell-sandbox",
]


class NotInstalled(SetupError):
    """Raised when a CLI is not found, and nothing says where it should be."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a CLI, or one run of it, cannot do or show. Each field maps a name to the reason, as a sentence.

    A check that depends on a limit is inconclusive, and gives the reason. A profile sets the first four fields. The
    others describe a single run, so a driver reports them.

    Args:
        events: Hook events that never fire.
        tools: Tools that do not exist, by their names in the trace.
        arguments: Arguments of `run_agent` that the CLI cannot use. A run that sets one is rejected.
        features: Other abilities that are missing.
        unfired_hooks: Events for which some declared hook could not fire. The empty name means any event.
        hook_subjects: Tools whose hooks fired under another tool's name.
        substituted_calls: Ids of scripted calls that were run through another tool.
        missing_servers: MCP tools that were called, but that no server provides.
        added_final_newlines: Files to which the CLI added a final newline.
        dropped_carriage_returns: Files from which the CLI removed carriage returns.
    """

    events: dict[str, str] = field(default_factory=dict)
    tools: dict[str, str] = field(default_factory=dict)
    arguments: dict[str, str] = field(default_factory=dict)
    features: dict[Feature, str] = field(default_factory=dict)
    unfired_hooks: dict[str, str] = field(default_factory=dict)
    hook_subjects: dict[str, str] = field(default_factory=dict)
    substituted_calls: dict[str, str] = field(default_factory=dict)
    missing_servers: dict[str, str] = field(default_factory=dict)
    added_final_newlines: dict[str, str] = field(default_factory=dict)
    dropped_carriage_returns: dict[str, str] = field(default_factory=dict)

    def for_trace(self) -> dict[str, str]:
        """Return the limits as `Trace.limits` stores them, under keys such as `event:Notification`."""
        by_prefix: dict[str, dict[Any, str]] = {
            "event": self.events,
            "tool": self.tools,
            "argument": self.arguments,
            "feature": self.features,
            "every-hook": self.unfired_hooks,
            "subject": self.hook_subjects,
            "stand-in": self.substituted_calls,
            "no-server": self.missing_servers,
            "last-line-end": self.added_final_newlines,
            "carriage-returns": self.dropped_carriage_returns,
        }
        return {f"{prefix}:{name}": reason for prefix, reasons in by_prefix.items() for name, reason in reasons.items()}


@dataclass(frozen=True, kw_only=True)
class SkillUse:
    """How a model invokes a skill under one CLI. Trigger evals need it.

    Args:
        folder: Where a project keeps its own skills, each in a subfolder.
        asks_for: Takes a tool's name, the call's input and a skill's name. Returns whether the call invokes the skill.
        allowed_tools: The tools that must be allowed for the CLI to permit that call.
        caveat: What a reader of a trigger rate should know, if the CLI does not itself report that a skill was used.
    """

    folder: str
    asks_for: Callable[[str, Mapping[str, Any], str], bool]
    allowed_tools: tuple[str, ...] = ()
    caveat: str = ""


@dataclass(frozen=True, kw_only=True)
class Profile:
    """One agent CLI over a range of its versions. Make a newer one with `dataclasses.replace` of an older one.

    The parts from `driver` to `sessions`, except `limits`, are each an object or its path, as `"package.module:NAME"`.
    A path is imported on first use, so that a hook test does not load the driver, the model server or the loader.

    Args:
        name: What users pass as `cli`.
        title: What messages call the CLI.
        tested_version: The version that the conformance tests run against.
        min_version: The oldest version that this profile describes. It applies up to the next profile's.
        bundled: The Python package that ships the executable, and its path inside that package.
        driver: The `Driver` subclass that runs the CLI, for `run_agent`. None if dryrig cannot run it.
        dry_run_driver: A driver under which the CLI decides each call's permission and carries none out, for
            `run_permissions`. None if the CLI cannot do that.
        wire: The model API that the CLI speaks.
        limits: What the CLI cannot do or show.
        hooks: How the CLI runs hooks, for `run_hook` and the audit. None if it has no hooks.
        layout: How the CLI loads plugins, for `load_plugin` and the audit. None if it has no plugins.
        components: How the audit calls a plugin's skills, agents and MCP servers. None if it cannot.
        declarations: How the audit tries permission rules, instructions, mods and output styles. None if it cannot.
        effects: Which front matter, settings and rules have an effect, for `dryrig diff`. None if that is not known.
        installer: How the CLI installs a plugin from a marketplace, for `install`. None if it cannot.
        sessions: How the CLI records its sessions, for `dryrig import`. None if dryrig cannot read them.
        skill_use: How a model invokes a skill. None if the CLI has no skills.
        endpoint_variable: The environment variable in which users name the CLI's model endpoint.
    """

    name: str
    title: str
    tested_version: str
    min_version: str = "0"
    bundled: tuple[str, str] | None = None
    driver: type | str | None = None
    dry_run_driver: type | str | None = None
    wire: Wire | str | None = None
    limits: Limits = field(default_factory=Limits)
    hooks: HookDialect | str | None = None
    layout: Layout | str | None = None
    components: ComponentSupport | str | None = None
    declarations: DeclarationSupport | str | None = None
    effects: Effects | str | None = None
    installer: Installer | str | None = None
    sessions: SessionFormat | str | None = None
    skill_use: SkillUse | None = None
    endpoint_variable: str = ""

    def find_program(self) -> Path:
        """Return the first of $DRYRIG_NAME, `cli.NAME.path` in dryrig.toml, the bundled copy, and `name` on PATH.

        Raises:
            SetupError: If there is none, or if the one that is named is not an executable file.
        """
        name, variable = self.name, f"DRYRIG_{self.name.upper().replace('-', '_')}"
        if named := os.environ.get(variable):
            return self._executable(Path(shutil.which(named) or named), variable)
        config = find_config()
        if (cli := config.settings.cli.get(name)) and cli.path:
            return self._executable(config.resolve(cli.path), f"cli.{name}.path in {config.file}")
        # The package is located but not imported, since importing it is slow.
        if self.bundled and (package := importlib.util.find_spec(self.bundled[0])) and package.origin:
            copy = Path(package.origin).parent / self.bundled[1]
            if copy.is_file():
                return self._executable(copy, f"the {name} extra")
        if on_path := shutil.which(name):
            return Path(on_path).resolve()
        remedy = f"Install dryrig with its `{name}` extra, put" if self.bundled else "Put"
        raise NotInstalled(
            f"{self.title} ({name}) was not found. {remedy} `{name}` on PATH, or name the program in {variable}"
        )

    def _executable(self, path: Path, named_by: str) -> Path:
        if not path.is_file() or not os.access(path, os.X_OK):
            raise SetupError(f"{named_by} names {path} as {self.title}, but that is not an executable file")
        return path.resolve()

    def load_driver(self, *, dry_run: bool = False) -> type:
        if dry_run:
            return self._load(self.dry_run_driver, "way to decide a call without carrying it out")
        return self._load(self.driver, "driver")

    def load_wire(self) -> Wire:
        return self._load(self.wire, "model API")

    def load_hooks(self) -> HookDialect:
        return self._load(self.hooks, "hooks")

    def load_layout(self) -> Layout:
        return self._load(self.layout, "plugins")

    def load_installer(self) -> Installer:
        return self._load(self.installer, "marketplaces that dryrig can install from")

    def load_sessions(self) -> SessionFormat:
        return self._load(self.sessions, "transcripts that dryrig can read")

    def load_components(self) -> ComponentSupport | None:
        """Return the component dialect. Without one, the audit still reviews the files and runs the hooks."""
        return self._load(self.components, "components") if self.components else None

    def load_declarations(self) -> DeclarationSupport | None:
        """Return how to try permission rules and instructions. Without that, the audit does not list them."""
        return self._load(self.declarations, "declarations") if self.declarations else None

    def load_effects(self) -> Effects:
        return self._load(self.effects, "description of its components that a diff can use")

    def _load(self, part: _T | str | None, what: str) -> _T:
        """Return a part of the profile, importing it if it is a path. Raises SetupError if the CLI has none."""
        if part is None:
            raise SetupError(f"{self.title} has no {what}")
        return cast(_T, _resolve_name(part)) if isinstance(part, str) else part
