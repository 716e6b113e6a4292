"""Claude Code's side of run_hook."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dryrig.agents.clis.claude.config_folder import CONFIG_FOLDER
from dryrig.agents.clis.claude.hooks import combining, matching, output, payloads, samples, starting
from dryrig.agents.clis.claude.hooks.events import EVENTS
from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.plugin import Hook
from dryrig.core.events import HookEffect
from dryrig.sandbox.process import Finished

if TYPE_CHECKING:
    from dryrig.agents.hooks.probes import HookProbing


class ClaudeHooks:
    events = tuple(EVENTS)
    config_folder = CONFIG_FOLDER
    check_event = staticmethod(payloads.check_event)
    payload = staticmethod(payloads.build_payload)
    sample_event = staticmethod(samples.sample_event)
    start = staticmethod(starting.start)
    combine = staticmethod(combining.combine)

    @property
    def probing(self) -> HookProbing:
        from dryrig.agents.clis.claude.hooks.probing import ClaudeProbing

        return ClaudeProbing()

    def subject(self, payload: Mapping[str, Any]) -> str:
        return matching.subject_of(payload) or ""

    def why_skipped(self, hook: Hook, payload: Mapping[str, Any], site: HookSite) -> str | None:
        workspace = site.workspace
        home = site.env.get("HOME", workspace.inner_home)
        return matching.why_skipped(hook, payload, project=workspace.inner_project, home=home)

    def time_limit(self, hook: Hook) -> float | None:
        return None if hook.is_async else hook.timeout or EVENTS[hook.event].default_timeout

    def interpret(self, hook: Hook, payload: Mapping[str, Any], finished: Finished) -> HookEffect:
        return output.interpret(
            hook,
            payload,
            exit_code=finished.exit_code,
            stdout=finished.stdout,
            stderr=finished.stderr,
            timed_out=finished.stopped == "timeout",
        )
