"""What run_hook needs to know about a CLI's hooks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from dryrig.agents.hooks.probes import HookProbing
    from dryrig.agents.plugin import Hook
    from dryrig.core.events import HookEffect, HookFiring
    from dryrig.sandbox.home import ConfigFolder
    from dryrig.sandbox.process import Finished
    from dryrig.sandbox.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class HookSite:
    """Where hooks run. The paths are those that a hook sees, and `env` is the caller's own variables."""

    workspace: Workspace
    project_root: str
    plugin_root: str | None
    plugin_name: str
    env: Mapping[str, str]
    # Whether the plugin's own folder is the project too, so that the settings in it apply to the plugin's hooks.
    plugin_is_project: bool = False


class HookRules(Protocol):
    """An adapter may also set `starts_repeats = True`, if its CLI starts each of several identical hooks."""

    events: tuple[str, ...]
    config_folder: ConfigFolder

    @property
    def probing(self) -> HookProbing: ...

    def sample_event(self, hook: Hook) -> dict[str, Any] | None:
        """An event that `hook` fires on, as the argument of run_hook; None if none is found."""

    def check_event(self, event: Mapping[str, Any]) -> list[str]:
        """Raise InvalidInput for an event that is surely a mistake, and return notes on a doubtful one."""

    def payload(self, event: Mapping[str, Any], workspace: Workspace) -> dict[str, Any]:
        """`event` as the CLI would send it. The files that it names are created."""

    def subject(self, payload: Mapping[str, Any]) -> str:
        """What matchers are compared with."""

    def why_skipped(self, hook: Hook, payload: Mapping[str, Any], site: HookSite) -> str | None: ...

    def time_limit(self, hook: Hook) -> float | None:
        """The seconds after which the CLI carries on without the hook; None if it never stops it."""

    def start(self, hook: Hook, payload: Mapping[str, Any], site: HookSite, timeout: float) -> Finished:
        """Run the hook as the CLI would. Raises InvalidInput for one that only the CLI can run."""

    def interpret(self, hook: Hook, payload: Mapping[str, Any], finished: Finished) -> HookEffect: ...

    def combine(self, firings: Sequence[HookFiring]) -> list[HookFiring]:
        """The firings of one event, less the effects that one hook's answer takes from another's."""
