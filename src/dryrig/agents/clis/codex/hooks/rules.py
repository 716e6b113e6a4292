"""Codex's side of run_hook."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dryrig.agents.clis.codex.config_folder import CONFIG_FOLDER
from dryrig.agents.clis.codex.hooks import combining, matching, output, payloads, starting, tools
from dryrig.agents.clis.codex.hooks.events import EVENTS
from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.plugin import Hook
from dryrig.core.events import HookEffect
from dryrig.sandbox.process import Finished

if TYPE_CHECKING:
    from dryrig.agents.hooks.probes import HookProbing


class CodexHooks:
    events = tuple(EVENTS)
    config_folder = CONFIG_FOLDER
    starts_repeats = True
    check_event = staticmethod(payloads.check_event)
    payload = staticmethod(payloads.build_payload)
    start = staticmethod(starting.start)
    time_limit = staticmethod(output.time_limit)
    combine = staticmethod(combining.combine)

    @property
    def probing(self) -> HookProbing:
        from dryrig.agents.clis.codex.hooks.probing import CodexProbing

        return CodexProbing()

    def sample_event(self, hook: Hook) -> dict[str, Any] | None:
        return next(iter(self.probing.ordinary_events(hook, ())), None)

    def subject(self, payload: Mapping[str, Any]) -> str:
        """A tool or agent is named as in traces, so that one check holds for both CLIs."""
        rules = EVENTS.get(payload.get("hook_event_name", ""))
        subject = str(payload.get(rules.subject) or "") if rules and rules.subject else ""
        if rules and rules.subject == "agent_type":
            return next((name for name, own in tools.AGENT_TYPES.items() if own == subject), subject)
        return tools.trace_name(subject, payload.get("tool_input")) if rules and rules.about_tool else subject

    def why_skipped(self, hook: Hook, payload: Mapping[str, Any], site: HookSite) -> str | None:
        reason = matching.why_skipped(hook, payload)
        if hook.condition and not reason:
            site.workspace.note("Codex ignores a hook's `if`, so the hook starts for whatever its matcher matches")
        return reason

    def interpret(self, hook: Hook, payload: Mapping[str, Any], finished: Finished) -> HookEffect:
        return output.interpret(
            hook,
            payload,
            exit_code=finished.exit_code,
            stdout=finished.stdout,
            stderr=finished.stderr,
            timed_out=finished.stopped == "timeout",
        )
