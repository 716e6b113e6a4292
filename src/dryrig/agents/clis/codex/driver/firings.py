"""The hooks that fired in a run of Codex, from its report of each run and the hook recorder's copy of the streams."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from dryrig.agents.clis.codex.driver.conversation import ServerMessage
from dryrig.agents.clis.codex.driver.hook_recorder import HookRecording, read_recordings
from dryrig.agents.clis.codex.driver.inventory import CodexInventory, event_name
from dryrig.agents.clis.codex.driver.names import SHELL, CodexNames
from dryrig.agents.clis.codex.driver.transcript import CodexTranscript, call_id_of
from dryrig.agents.clis.codex.hooks.tool_map import PATCH
from dryrig.agents.driver import RunContext
from dryrig.agents.hooks.output import interpret
from dryrig.agents.hooks.precedence import combine
from dryrig.agents.hooks.stdin import kept_stdin
from dryrig.agents.json_lines import Message
from dryrig.agents.plugin import Hook
from dryrig.core.escapes import is_missing_from
from dryrig.core.events import HookEffect, HookFiring, ModelRequest, ToolCall
from dryrig.llm.script import Call
from dryrig.rules.hook_output import ASYNC_UNFINISHED, BAD_REWRITE, NOT_CARRIED

_SUBJECT_FIELDS = ("tool_name", "source", "trigger", "reason")
_EXIT_CODE = re.compile(r"exited with code (\d+)")


class CodexFirings:
    """Finds each firing. The hook dialect explains its effect, but Codex's report decides whether it blocked."""

    def __init__(
        self, run: RunContext, transcript: CodexTranscript, inventory: CodexInventory, names: CodexNames
    ) -> None:
        # `find` adds hooks' rewrites, and the calls that only a hook saw.
        self.calls = {call.id: call for call in transcript.calls}
        # Whether a hook that left no recording fired for a subject that only its payload names.
        self.lacks_subjects = False
        self._run, self._transcript, self._inventory, self._names = run, transcript, inventory, names
        self._dialect = run.profile.load_hooks()
        self._unmatched = read_recordings(run.workspace.logs[0], inventory.commands)

    def find(self, requests: Sequence[ModelRequest]) -> list[HookFiring]:
        """Return every firing, without any text for the model that none of `requests` holds."""
        firings: list[HookFiring] = []
        for batch in _batches(self._transcript):
            alone, recordings = zip(*map(self._from_report, batch), strict=True)
            for firing, recording, report in zip(combine(self._dialect, alone), recordings, batch, strict=True):
                if firing.event == "PreToolUse" and recording:
                    self._apply_to_call(call_id_of(report.params["run"]), firing, recording.payload)
                firings.append(firing)
        firings += self._unfinished()
        firings += self._unreported()
        return [_without_undelivered_text(firing, requests) for firing in firings]

    def _from_report(self, report: ServerMessage) -> tuple[HookFiring, HookRecording | None]:
        run = report.params["run"]
        hook, recording, firing = self._match(report)
        errors = "; ".join(_entry_texts(run, "error"))
        firing = replace(
            firing,
            exit_code=_exit_code(run, errors, recording),
            timed_out="timed out" in errors,
            duration_ms=run.get("durationMs"),
        )
        effect = _reported_effect(run, errors)
        if recording and (explained := self._interpret(firing, hook, recording)):
            explains_failure = run["status"] != "failed" or explained.crash or explained.lost
            # Codex reports "completed" for a rewrite that it then cannot apply, and rejects the call.
            may_block_silently = effect.halted or BAD_REWRITE.code in explained.lost_codes
            if explains_failure:
                effect = replace(explained, blocked=effect.blocked or (explained.blocked and may_block_silently))
        return replace(firing, effect=effect), recording

    def _unfinished(self) -> Iterator[HookFiring]:
        """Yield the hooks that were still running when the turn was cut short."""
        ended = [(params["threadId"], params["run"]["id"]) for _, _, params in self._transcript.of("hook/completed")]
        for report in self._transcript.of("hook/started"):
            key = (report.params["threadId"], report.params["run"]["id"])
            if key in ended:
                ended.remove(key)
            else:
                _, _, firing = self._match(report)
                yield replace(firing, certain=False)

    def _unreported(self) -> Iterator[HookFiring]:
        """Yield the hooks that only left a recording: async ones, and those that run as Codex shuts down."""
        for recording in self._unmatched:
            hook = next((hook for hook in self._inventory.hooks if _is_recording_of(recording, hook)), None)
            if hook is None:
                continue
            payload, at_ms = recording.payload, self._run.elapsed_ms(recording.at)
            firing = self._firing(hook, recording, str(payload.get("tool_use_id", "")), payload.get("agent_id"), at_ms)
            firing = replace(firing, exit_code=recording.exit_code)
            if effect := self._interpret(firing, hook, recording):
                yield replace(firing, effect=replace(effect, blocked=False))
            else:
                unfinished = ASYNC_UNFINISHED.report("the hook was not seen to end before the run did")
                yield replace(firing, effect=HookEffect().with_diagnostics(unfinished), certain=False)

    def _match(self, report: ServerMessage) -> tuple[Message, HookRecording | None, HookFiring]:
        """Return the listed hook behind a report, its recording, and its firing without an effect."""
        run, thread = report.params["run"], report.params["threadId"]
        keys = ("displayOrder", "eventName", "sourcePath")
        hook = next((hook for hook in self._inventory.hooks if all(hook[key] == run[key] for key in keys)), run)
        recording = self._take_recording(hook, call_id_of(run), thread)
        return hook, recording, self._firing(hook, recording, call_id_of(run), thread, report.at_ms)

    def _take_recording(self, hook: Message, call_id: str, thread: str) -> HookRecording | None:
        agent_id = self._transcript.agent_fields(thread)["agent_id"]
        for recording in self._unmatched:
            if (
                _is_recording_of(recording, hook)
                and recording.payload.get("tool_use_id", call_id) == call_id
                and recording.payload.get("agent_id") == agent_id
                and (hook["source"] != "plugin" or hook["sourcePath"].startswith(f"{recording.plugin_root}/"))
            ):
                self._unmatched.remove(recording)
                return recording
        return None

    def _firing(
        self, hook: Message, recording: HookRecording | None, call_id: str, thread: str | None, at_ms: float
    ) -> HookFiring:
        event, agent = event_name(hook), self._transcript.agent_fields(thread)
        payload = recording.payload if recording else {}
        subject = native_subject = next((str(payload[field]) for field in _SUBJECT_FIELDS if field in payload), "")
        if event.startswith("Subagent"):
            subject, native_subject = agent["agent"] or "", str(payload.get("agent_type", ""))
        elif call := self.calls.get(call_id):
            subject = call.name
        elif not recording and self._dialect.events[event].subjects:
            self.lacks_subjects = True
        is_command = hook["handlerType"] == "command"
        command = hook.get("command", "") if is_command else f"{hook.get('server')}/{hook.get('tool')}"
        return HookFiring(
            at_ms=at_ms,
            event=event,
            subject=subject,
            native_subject=native_subject if native_subject != subject else "",
            kind="command" if is_command else "mcp_tool",
            command=self._inventory.as_declared(command),
            stdin=kept_stdin(recording.stdin) if recording else None,
            stdout=recording.stdout if recording else None,
            stderr=recording.stderr if recording else None,
            **agent,
        )

    def _interpret(self, firing: HookFiring, listed: Message, recording: HookRecording) -> HookEffect | None:
        """Return the effect that the dialect predicts, or None if the output or the exit status is unknown."""
        if recording.stdout is None or recording.stderr is None or (firing.exit_code is None and not firing.timed_out):
            return None
        is_async = bool(listed.get("async"))
        hook = Hook(event=firing.event, command=firing.command, is_async=is_async, timeout=listed.get("timeoutSec"))
        return interpret(
            self._dialect,
            hook,
            recording.payload,
            exit_code=firing.exit_code,
            stdout=recording.stdout,
            stderr=recording.stderr,
            timed_out=firing.timed_out,
        )

    def _apply_to_call(self, call_id: str, firing: HookFiring, payload: Message) -> None:
        tool = str(payload.get("tool_name"))
        if firing.blocked and call_id not in self.calls:
            # A call from JavaScript that a hook blocked shows nowhere else.
            call = self._portable_call(tool, payload.get("tool_input"))
            agent = self._transcript.agent_fields(firing.agent_id)
            self.calls[call_id] = ToolCall(
                at_ms=firing.at_ms, id=call_id, name=call.tool, input=call.input, status="blocked", **agent
            )
        elif firing.effect.updated_input is not None and (original := self.calls.get(call_id)):
            rewrites = original.rewrites or (self._portable_call(tool, firing.effect.updated_input).input,)
            self.calls[call_id] = replace(original, rewrites=rewrites)

    def _portable_call(self, tool: str, tool_input: Any) -> Call:
        """Return the portable form of a call as a hook sees it."""
        fields = tool_input if isinstance(tool_input, dict) else {}
        if tool == "Bash":
            native = Call(SHELL, {"cmd": fields.get("command")})
        elif tool == PATCH:
            native = Call(PATCH, {"input": fields.get("command")})
        else:
            native = Call(self._names.mcp_native.get(tool, tool), fields)
        return self._names.portable(native)[0]


def _batches(transcript: CodexTranscript) -> list[list[ServerMessage]]:
    """Return the reports of finished hooks, grouped by the event that they answered."""
    batches: list[list[ServerMessage]] = []
    latest: dict[object, list[ServerMessage]] = {}
    for report in transcript.of("hook/completed"):
        run = report.params["run"]
        key = (report.params["threadId"], report.params.get("turnId"), run["eventName"], call_id_of(run))
        if key not in latest or any(other.params["run"]["id"] == run["id"] for other in latest[key]):
            latest[key] = []
            batches.append(latest[key])
        latest[key].append(report)
    return batches


def _is_recording_of(recording: HookRecording, hook: Message) -> bool:
    return recording.command == hook.get("command") and recording.payload.get("hook_event_name") == event_name(hook)


def _entry_texts(run: Message, *kinds: str) -> list[str]:
    return [entry["text"] for entry in run["entries"] if entry["kind"] in kinds]


def _exit_code(run: Message, errors: str, recording: HookRecording | None) -> int | None:
    """Return a hook's exit status. Codex names every status but 0, and the 2 with which a hook blocks."""
    if run["handlerType"] != "command":
        return None
    if named := _EXIT_CODE.search(errors):
        return int(named[1])
    if run["status"] == "blocked":
        if not recording or recording.stdout is None or recording.stderr is None:
            return None
        reasons = [text.strip() for text in _entry_texts(run, "feedback")]
        return 2 if recording.stderr.strip() in reasons or not recording.stdout.strip() else 0
    return 0 if run["status"] != "failed" or " returned " in errors or " requested " in errors else None


def _reported_effect(run: Message, errors: str) -> HookEffect:
    """Return a hook's effect as far as Codex's own report shows it."""
    for_model, for_user = ["context"], ["warning", "stop"]
    if run["eventName"] == "userPromptSubmit":
        for_user.append("feedback")
    else:
        for_model.append("feedback")
    return HookEffect(
        blocked=run["status"] == "blocked" and run["eventName"] != "postToolUse",
        halted=run["status"] == "stopped",
        model_text="\n".join(_entry_texts(run, *for_model)),
        user_text="\n".join(_entry_texts(run, *for_user)),
        crash=f"Codex reports: {errors}" if run["status"] == "failed" else "",
    )


def _without_undelivered_text(firing: HookFiring, requests: Sequence[ModelRequest]) -> HookFiring:
    effect = firing.effect
    if not is_missing_from(requests, effect.model_text):
        return firing
    undelivered = NOT_CARRIED.report("no request carried the hook's text")
    effect = effect.with_diagnostics(undelivered, model_text="", user_text=effect.user_text or effect.model_text)
    return replace(firing, effect=effect)
