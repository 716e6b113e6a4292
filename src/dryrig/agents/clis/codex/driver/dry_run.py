"""`CodexDryRun`: Codex decides each shell command's permission, and then cannot start the command."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from dryrig.agents.clis.codex.driver.driver import CodexDriver
from dryrig.agents.clis.codex.driver.names import SHELL
from dryrig.agents.clis.codex.driver.translator import CodexTranslator
from dryrig.agents.clis.codex.hooks.tool_map import PATCH
from dryrig.agents.driver import Observations, RunContext
from dryrig.agents.errors import SettingsRejected
from dryrig.agents.permissions import call_id, scripted_calls
from dryrig.core.events import AnyEvent, HookFiring, ModelRequest, Permission, ToolCall
from dryrig.llm.backend import ModelBackend
from dryrig.llm.script import Call
from dryrig.llm.wires.base import TurnRequest
from dryrig.sandbox.process import ProcessResult

# No folder can have this path. Codex runs hooks, applies rules and asks the user before it enters a command's folder.
_NO_FOLDER = "/dev/null/dry-run"
_ONLY_COMMANDS = "Codex can decide only a shell command without carrying it out"
# A hook may rewrite a command to a patch, which needs no folder. If Codex asks about that, this hook refuses it.
_REFUSE_PATCH = "echo This is a dry run. >&2; exit 2"
_PATCH_GUARD = f'hooks.PermissionRequest=[{{matcher="{PATCH}", hooks=[{{type="command", command="{_REFUSE_PATCH}"}}]}}]'
_RULES_DROPPED = "Error parsing rules"


class _DryRunTranslator(CodexTranslator):
    """Sends `commands` in place of the script's calls, each with a working directory in which it cannot start.

    They go one at a time, since Codex would decide the calls of one answer side by side.
    """

    commands: list[Call]
    fill: Callable[[Any], Any]

    def native_calls(self, calls: Mapping[str, Call], request: ModelRequest) -> dict[str, Call]:
        if not self.commands:
            return {}
        call = self.commands.pop(0)
        self.scripted[call_id(call)] = filled = Call(call.tool, self.fill(call.input))
        return {call_id(call): Call(SHELL, {"cmd": filled.input["command"], "shell": "bash", "workdir": _NO_FOLDER})}

    def follow_up_calls(self, request: TurnRequest) -> dict[str, Call]:
        return self.native_calls({}, request.event) if self.scripted else {}


class CodexDryRun(CodexDriver):
    """Drives Codex through the shell commands among the calls, and declines whatever it asks about."""

    def __init__(self, run: RunContext) -> None:
        mode = run.spec.permission_mode or "default"
        flags = ("-c", _PATCH_GUARD)
        run.spec = dataclasses.replace(run.spec, permission_mode=mode, on_permission="deny", cli_args=flags)
        super().__init__(run)
        if self._setup.permissions.policy == "never":
            # Codex then asks about no patch, but refuses one that its sandbox would not let it write.
            self._setup.permissions.sandbox = "read-only"
        calls = scripted_calls(run.spec)
        self._unsupported = [call for call in calls if _why_unsupported(call)]
        translator = _DryRunTranslator(self._names, self._conversation, run.profile.limits.tools)
        translator.commands = [call for call in calls if not _why_unsupported(call)]
        translator.fill = run.workspace.fill
        self.client = self._translator = translator

    def observe(self, model: ModelBackend, finished: ProcessResult) -> Observations:
        seen = super().observe(model, finished)
        left_out = [
            ToolCall(
                id=call_id(call),
                name=call.tool,
                input=call.input,
                status="unfinished",
                permission=Permission(reason=_why_unsupported(call)),
            )
            for call in self._unsupported
        ]
        errors = list(seen.run_errors)
        for _, _, params in self._conversation.of("configWarning"):
            if str(params.get("summary")).startswith(_RULES_DROPPED):
                reason = self.run.with_user_paths(str(params.get("details")))
                errors = [SettingsRejected(f"Codex drops all of its rules: {reason}", reasons=[reason])]
        fired = (event for event in seen.events if not _is_own_firing(event))
        items = (params["item"] for _, _, params in self._conversation.of("item/started"))
        patches = {item["id"] for item in items if item["type"] == "fileChange"}
        events = [_unless_patch(event, patches) if isinstance(event, ToolCall) else event for event in fired]
        declared = [command for command in seen.declared_hooks or () if command != _REFUSE_PATCH]
        return dataclasses.replace(seen, events=[*events, *left_out], declared_hooks=declared, run_errors=errors)


def _unless_patch(call: ToolCall, patches: set[str]) -> ToolCall:
    """Return the call, without its permission if a hook made it a patch, since the dry run then refused it."""
    is_patch = call.blocked and call.id in patches
    if not is_patch and not _why_unsupported(Call(call.name, call.final_input)):
        return call
    undecided = Permission(reason=f"{_ONLY_COMMANDS}, and a hook rewrote it to a patch")
    return replace(call, status="unfinished", stopped_by="", result="", permission=undecided)


def _is_own_firing(event: AnyEvent) -> bool:
    return isinstance(event, HookFiring) and event.command == _REFUSE_PATCH


def _why_unsupported(call: Call) -> str:
    command = call.input.get("command")
    if call.tool != "Bash" or not isinstance(command, str):
        return _ONLY_COMMANDS
    # Codex applies such a command itself, with no process.
    return f"{_ONLY_COMMANDS}, and a patch is not one" if "apply_patch" in command or "applypatch" in command else ""
