"""`ClaudeMods`: what the mods under test did in a run, from the recorder's files, the debug log and the stream."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from msgspec.structs import replace

from dryrig.agents.clis.claude.driver import mod_recorder
from dryrig.agents.clis.claude.driver.mod_effects import effect_of
from dryrig.agents.clis.claude.driver.mod_log import Failure, ModLog
from dryrig.agents.clis.claude.driver.mod_recorder import Dispatch, Link, ModRecorder
from dryrig.agents.clis.claude.driver.transcript import ClaudeTranscript, tool_name
from dryrig.agents.clis.claude.hooks.event_specs import EVENTS
from dryrig.agents.clis.claude.hooks.mod_events import (
    AFTER_CALL,
    AROUND_CALL,
    HOOK_EVENTS,
    SESSION_EVENTS,
    events_matching,
)
from dryrig.agents.driver import RunContext
from dryrig.agents.errors import AgentRunError
from dryrig.agents.hooks.deciders import guards_a_call
from dryrig.agents.profile import Feature, Limits
from dryrig.core.escapes import is_missing_from
from dryrig.core.events import HookEffect, HookFiring, ModelRequest, Session, ToolCall
from dryrig.rules.hook_output import NOT_CARRIED, OVERRULED

_OWN_MODS = (mod_recorder.NAME, "dryrig-dry-run")
_FAILED_OUTCOMES = ("skipped", "kept", "expired", "caught")
_SUBJECT_KEYS = {"agent.spawn": "subagentType", "command.run": "command", "skill.prompt": "skill"}
_SHOWN_TO_USER = ("ui_log", "ui_toast", "ui_status")
_SEES_RESULT = "a mod's hook around the call also ran after it; to ask about another hook, give its command"
# A mod does not wait for what it shows, so that may arrive this many milliseconds after its hook has ended.
_DISPLAY_DELAY_MS = 5.0


class ClaudeMods:
    """The mods of one run. Those that are built into Claude Code, and dryrig's own, are left out.

    Attributes:
        events: The events that each loaded mod hooks, by its plugin's name.
        firings: Each hook of a mod that ran.
        gap: Why some firings may be missing, or "".
    """

    def __init__(
        self,
        run: RunContext,
        recorder: ModRecorder,
        log: ModLog,
        transcript: ClaudeTranscript,
        requests: Sequence[ModelRequest],
    ) -> None:
        self._run, self._log, self._transcript = run, log, transcript
        self._requests = [request for request in requests if request.kind not in ("hook", "side")]
        self._calls = {call.id: call for call in transcript.calls}
        self.events = {
            plugin: tuple(dict.fromkeys([*events_matching(patterns), *filter(_is_name, patterns)]))
            for plugin, patterns in log.loaded.items()
            if plugin not in _OWN_MODS
        }
        self._failures = [failure for failure in log.failures if failure.plugin in self.events]
        self._withheld: set[str] = set()
        dispatches = recorder.dispatches()
        self.firings = self._find_firings(dispatches or [])
        self._background_errors = [error for error in log.background_errors if error.plugin in ("", *self.events)]
        self._blame_hooks()

        hooked = {event for events in self.events.values() for event in events}
        # Mods load from the outermost, and the recorder sees only those beneath it.
        first = next((name for name in log.loaded if name == mod_recorder.NAME or name in self.events), None)
        recorded = recorder.events if first == mod_recorder.NAME else set()
        has_failed = not log.unloaded and any(failure.plugin == mod_recorder.NAME for failure in log.failures)
        self.gap = ""
        if missed := sorted(hooked.intersection(SESSION_EVENTS) - recorded):
            self.gap = f"a mod's {missed[0]} hooks were not recorded; name the mod's folder in plugin or plugin_dir"
        elif dispatches is None or has_failed:
            self.gap = "the record of what mods did is incomplete or too large"

    def describe(self, session: Session) -> Session:
        """Return the session with its mods, and without the recorder."""
        aliases = {event: HOOK_EVENTS[event] for own in self.events.values() for event in own if event in HOOK_EVENTS}
        plugins = tuple(name for name in session.plugins if name != mod_recorder.NAME)
        errors = (*session.plugin_errors, *(error.summary for error in self.load_errors()))
        return replace(session, plugins=plugins, plugin_errors=errors, mods=self.events, event_aliases=aliases)

    def update_calls(self, calls: Sequence[ToolCall]) -> list[ToolCall]:
        """Return the calls with the rewrites and refusals of mods, which the stream does not tell from others."""
        updated = {call.id: replace(call, status="ok") if call.id in self._withheld else call for call in calls}
        # A mod's rewrite comes before those of other hooks, so each is put in front, from the innermost.
        for firing in reversed(self.firings):
            if not guards_a_call(firing) or not (call := updated.get(firing.call_id)):
                continue
            if firing.effect.updated_input is not None:
                call = replace(call, rewrites=(firing.effect.updated_input, *call.rewrites))
            if firing.blocked:
                call = replace(call, status="blocked", stopped_by="hook")
            updated[call.id] = call
        return list(updated.values())

    def limits(self, features: dict[Feature, str]) -> Limits:
        """Return the run's limits: its missing `features`, and the events on which a mod's work could be missed."""
        hooked = {event for events in self.events.values() for event in events}
        unrecorded = {event: f"a mod's {event} hooks are not recorded" for event in hooked - set(SESSION_EVENTS)}
        around = (self._calls.get(firing.call_id) for firing in self.firings if firing.native_event in AROUND_CALL)
        saw_result = any(call and call.ran for call in around)
        after_call = dict.fromkeys(AFTER_CALL, _SEES_RESULT) if saw_result else {}
        return Limits(events=unrecorded, unfired_hooks=unrecorded | after_call, features=features)

    def load_errors(self) -> Iterator[AgentRunError]:
        for plugin, error in self._log.load_errors.items():
            if plugin not in _OWN_MODS:
                reason = self._run.with_user_paths(error)
                yield AgentRunError(f"Claude Code did not load the mod of {plugin}: {reason}", reasons=[reason])

    def not_loaded(self) -> Iterator[str]:
        """Yield a sentence for each mod that was left out without an error, or unloaded during the run."""
        for mod in (mod for plugin in self._run.plugins for mod in plugin.mods):
            if mod.name not in self._log.loaded:
                yield f"Claude Code did not load the mod of {mod.name}"
        for name, reason in self._log.unloaded.items():
            yield f"Claude Code unloaded the mod of {name}: {reason}"
        for error in self._background_errors:
            if self._last_hook_before(error) is None:
                yield f"a mod failed before any of its hooks ran: {error.cause}"

    def notes(self) -> Iterator[str]:
        for firing in self.firings:
            if firing.effect.crash:
                yield f"the {firing.native_event} hook of the mod {firing.command} failed: {firing.effect.crash}"
        crashes = {firing.effect.crash for firing in self.firings}
        yield from (f"a mod failed: {error.cause}" for error in self._background_errors if error.cause not in crashes)

    def _blame_hooks(self) -> None:
        """Count an error in work that a mod left running as a crash of its latest hook, unless that one refused."""
        for error in self._background_errors:
            index = self._last_hook_before(error)
            if index is not None and not (effect := self.firings[index].effect).stops and not effect.crash:
                self.firings[index] = replace(self.firings[index], effect=replace(effect, crash=error.cause))

    def _last_hook_before(self, error: Failure) -> int | None:
        at_ms = self._run.elapsed_ms(error.at) + 1
        own = ((index, firing) for index, firing in enumerate(self.firings) if error.plugin in ("", firing.command))
        return max((index for index, firing in own if firing.at_ms <= at_ms), default=None)

    def _find_firings(self, dispatches: list[Dispatch]) -> list[HookFiring]:
        spans = [(firing, dispatch.end) for dispatch in dispatches for firing in self._firings_in(dispatch)]
        spans.sort(key=lambda span: span[0].at_ms)
        firings = [firing for firing, _ in spans]
        self._add_user_text(firings, [self._run.elapsed_ms(end / 1000) for _, end in spans])
        # These hooks have no record: their event is not recorded, or they took the recorder down with them.
        for failure in self._failures:
            firing = self._firing(failure.at, failure.plugin, failure.event)
            if firing.event == "PreToolUse" and len(calls := self._calls_at(firing.at_ms)) == 1:
                firing = self._with_subject(firing, {"tool": calls[0].name, "tool_use_id": calls[0].id})
            firings.append(replace(firing, effect=HookEffect(crash=failure.cause)))
        return firings

    def _calls_at(self, at_ms: float) -> list[ToolCall]:
        results = self._transcript.tool_results
        started = (call for call in self._calls.values() if call.at_ms <= at_ms)
        return [call for call in started if call.id not in results or at_ms <= results[call.id].at_ms]

    def _firings_in(self, dispatch: Dispatch) -> Iterator[HookFiring]:
        links = [link for link in dispatch.links if not link.reason]
        for link, beneath in zip_longest(links, links[1:]):
            if link.plugin not in self.events:
                continue
            firing = self._with_subject(self._firing(dispatch.start / 1000, link.plugin, dispatch.event), link.received)
            effect = self._correct(effect_of(dispatch.event, link, beneath), firing, links)
            if link.outcome in _FAILED_OUTCOMES or (link.outcome == "rejected" and beneath is None):
                effect = replace(effect, crash=self._take_failure(dispatch, link))
            yield replace(
                firing,
                effect=effect,
                timed_out=link.outcome == "expired",
                duration_ms=link.ms,
                stdin=json.dumps(link.received, ensure_ascii=False),
                stdout=json.dumps(link.returned, ensure_ascii=False) if link.outcome != "skipped" else "",
            )

    def _firing(self, at: float, plugin: str, event: str) -> HookFiring:
        at_ms = self._run.elapsed_ms(at)
        return HookFiring(
            at_ms=at_ms, event=HOOK_EVENTS.get(event, event), native_event=event, kind="mod", command=plugin
        )

    def _with_subject(self, firing: HookFiring, event: Mapping[str, Any]) -> HookFiring:
        """Return the firing with what it was about, and the subagent in which it happened."""
        spec = EVENTS.get(firing.event)
        key = _SUBJECT_KEYS.get(firing.native_event) or (spec and spec.subject) or ""
        call = self._calls.get(event.get("tool_use_id", ""))
        if call is None and "tool_input" in event:
            # A permission request has no id.
            call = next((one for one in self._calls_at(firing.at_ms + 1) if one.input == event["tool_input"]), None)
        agent_id = call.agent_id if call else event.get("agentId") or event.get("agent_id")
        if call:
            # The log's clock is coarser than the order of events, and a firing follows its call.
            firing = replace(firing, call_id=call.id, at_ms=max(firing.at_ms, call.at_ms))
        if agent_id and firing.native_event == "turn.complete":
            firing = replace(firing, event="SubagentStop")
        subject = tool_name(str(event.get("tool") or event.get(key) or ""))
        return replace(firing, subject=subject, agent_id=agent_id, agent=self._transcript.agent_names.get(agent_id))

    def _correct(self, effect: HookEffect, firing: HookFiring, links: list[Link]) -> HookEffect:
        """Return the effect without what did not happen, since a mod above it or a later step has the last word."""
        call = self._calls.get(firing.call_id)
        if call and guards_a_call(firing):
            is_around = firing.native_event in AROUND_CALL
            if is_around and effect.blocked and not effect.model_text:
                effect = replace(effect, model_text=call.result)
            if is_around and "too-late" in effect.lost_codes and _has_run(links[-1]):
                self._withheld.add(call.id)
            # The stream reports a subagent that was refused as a call that failed.
            has_run = call.status == "ok" if firing.native_event == "agent.spawn" else call.ran
            if (effect.blocked and has_run and not is_around) or (effect.approved and not call.ran):
                overruled = OVERRULED.report("a permission rule or another hook decided the call")
                effect = effect.with_diagnostics(overruled, blocked=False, approved=False)
        elif effect.blocked and not effect_of(firing.native_event, links[0], None).blocked:
            effect = effect.with_diagnostics(OVERRULED.report("a mod above it let the action go on"), blocked=False)
        if is_missing_from(self._requests, effect.model_text):
            effect = effect.with_diagnostics(NOT_CARRIED.report("no request carried the hook's text"), model_text="")
        return effect

    def _take_failure(self, dispatch: Dispatch, link: Link) -> str:
        """Return why a hook failed. Only the log says that, in the order of the failures."""
        candidates = (found for found in self._failures if (found.plugin, found.event) == (link.plugin, dispatch.event))
        failure: Failure | None = next(candidates, None)
        if failure is None:
            return "it failed"
        self._failures.remove(failure)
        return self._run.with_user_paths(failure.cause)

    def _add_user_text(self, firings: list[HookFiring], ends: list[float]) -> None:
        """Give each text that a mod showed to its latest hook that was running then, or else to its latest of all."""
        for at_ms, message in self._transcript.messages:
            if message.get("subtype") not in _SHOWN_TO_USER or not message.get("text"):
                continue
            own = [index for index, firing in enumerate(firings) if firing.command == message.get("plugin")]
            started = [index for index in own if firings[index].at_ms <= at_ms + 1]
            running = [index for index in started if at_ms <= ends[index] + _DISPLAY_DELAY_MS]
            # Hooks on one call run inside each other, and any of them may have shown it.
            latest = (running or started)[-1:]
            calls = {firings[index].call_id for index in latest} - {""}
            for index in {*latest, *(index for index in running if firings[index].call_id in calls)}:
                effect = firings[index].effect
                text = f"{effect.user_text}\n{message['text']}".lstrip("\n")
                firings[index] = replace(firings[index], effect=replace(effect, user_text=text))


def _is_name(pattern: str) -> bool:
    return "*" not in pattern and not pattern.startswith("!")


def _has_run(last: Link) -> bool:
    """Return whether a call's chain ended with the tool's own result."""
    return last.tier == "core" and not last.returned.get("isError") and "deny" not in last.returned
