"""What dryrig needs from an agent CLI. Everything that is true of only one CLI stands behind this."""

from __future__ import annotations

import functools
import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from dryrig.agents.profile import Profile, SkillUse
from dryrig.config import find_config
from dryrig.core.errors import InvalidInput, SetupError, unknown
from dryrig.sandbox.policy import must_confine

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from importlib.metadata import EntryPoint

    from dryrig.agents.hooks.dialect import HookRules
    from dryrig.agents.inspection import Inspector
    from dryrig.agents.plugin import Plugin
    from dryrig.agents.spec import AgentSpec
    from dryrig.core.trace import Trace
    from dryrig.sandbox.workspace import Workspace

DEFAULT_CLI = "claude"
ENTRY_POINT_GROUP = "dryrig.adapters"

_MODULES = {"claude": "dryrig.agents.clis.claude.adapter", "codex": "dryrig.agents.clis.codex.adapter"}
# The built-in ones. `known_clis` adds those that other packages register.
CLIS = tuple(_MODULES)
_MEMBERS = ("name", "title", "tested_version", "limits", "hooks", "inspector", "load", "find_program", "run")


class Adapter(Protocol):
    """`name` is what users pass as `cli`, and `title` is what messages call the program."""

    name: str
    title: str
    tested_version: str

    @property
    def limits(self) -> Mapping[str, str]:
        """What the CLI cannot do or show, each with the reason as a sentence.

        A key is `event:NAME` (a hook event), `tool:NAME` (a tool, by its name in the trace), `argument:NAME` (an
        argument of run_agent, which is then refused) or `feature:NAME`.
        """

    @property
    def hooks(self) -> HookRules: ...

    @property
    def inspector(self) -> Inspector: ...

    def load(self, root: Path) -> Plugin: ...

    def find_program(self) -> Path:
        """The CLI's executable. Raises SetupError, with the remedy, if there is none."""

    def run(self, spec: AgentSpec, workspace: Workspace) -> Trace:
        """Run the real CLI against the scripted model. Raises RunError if the run proves nothing."""


def known_clis() -> tuple[str, ...]:
    return tuple(dict.fromkeys([*CLIS, *(point.name for point in _registered())]))


def profile_for(cli: str) -> Profile:
    """Return the profile of the named CLI."""
    if not isinstance(cli, str) or cli not in CLIS:
        raise InvalidInput(unknown("cli", cli, known_clis()), path=("cli",))
    return cast(Profile, importlib.import_module(f"dryrig.agents.clis.{cli}.profile").PROFILES[-1])


def adapter_for(cli: str) -> Adapter:
    if not isinstance(cli, str) or (cli not in CLIS and cli not in known_clis()):
        raise InvalidInput(unknown("cli", cli, known_clis()), path=("cli",))
    return _adapter(cli)


@functools.cache
def _adapter(cli: str) -> Adapter:
    if cli in _MODULES:
        return cast(Adapter, importlib.import_module(_MODULES[cli]).ADAPTER)
    point, *rivals = (point for point in _registered() if point.name == cli)
    whose = f"the adapter {cli!r} ({point.value}, of the package {point.dist.name if point.dist else 'unknown'})"
    if rivals:
        raise SetupError(f"{whose} is also registered as {rivals[0].value}; uninstall one of the two")
    try:
        found = point.load()
        adapter = found() if isinstance(found, type) else found
    except Exception as error:
        raise SetupError(f"{whose} could not be loaded: {type(error).__name__}: {error}") from error
    # Looked up by name, since reading a member may import much or be refused.
    if missing := [member for member in _MEMBERS if member not in dir(adapter)]:
        raise SetupError(f"{whose} lacks {', '.join(missing)}; see dryrig.adapters.Adapter")
    if adapter.name != cli:
        raise SetupError(f"{whose} calls itself {adapter.name!r}; its name must be that of its entry point")
    return cast(Adapter, adapter)


def _registered() -> list[EntryPoint]:
    """This reads the metadata of every installed package, so the built-in adapters never come here."""
    from importlib.metadata import entry_points

    return sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: (point.name, point.value))


def is_confined(sandbox: object, folders: Iterable[Path] = (), *, foreign: bool = False, egress: object = None) -> bool:
    """The policy, applied to the folders whose code will run and to what the project's configuration trusts."""
    sources = [folder.resolve() for folder in folders]
    trusted = []
    if sources:
        config = find_config()
        trusted = [config.resolve(path) for path in config.settings.sandbox.trusted]
    return must_confine(sandbox, sources=sources, trusted=trusted, foreign=foreign, egress=egress)


def skill_use(cli: str) -> SkillUse:
    """Return how a model invokes a skill under the named CLI. Raises InvalidInput if its profile does not say."""
    found = profile_for(cli).skill_use
    if found is None:
        raise InvalidInput(f"the adapter of {cli} does not say how skills are used", path=("cli",))
    return found
