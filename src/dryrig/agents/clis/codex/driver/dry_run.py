"""`CodexDryRun`: Codex decides each shell command's permission, and then cannot start the command."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from dryrig.agents.clis.codex.driver.driver import CodexDriver
from dryrig.agents.clis.codex.driver.names import SHELL
from dryrig.agents.clis.codex.driver.translator import CodexTranslator
from dryrig.agents.driver import Observations, RunContext
from dryrig.agents.errors import SettingsRejected
from dryrig.agents.permissions import call_id, scripted_calls
from dryrig.core.events import ModelRequest, Permission, ToolCall
from dryrig.llm.backend import ModelBackend
from dryrig.llm.script import Call, ModelTurn
from dryrig.sandbox.process import ProcessResult

# No folder can have this path. Codex runs hooks, applies rules and asks the user before it enters a command's folder.
_NO_FOLDER = "/dev/null/dry-run"
_ONLY_COMMANDS = "Codex can decide only a shell command without carrying it out"
_RULES_DROPPED = "Error parsing rules"


class _DryRunTranslator(CodexTranslator):
    """Sends each command with a working directory in which it cannot start."""

    ids: list[str]

    def native_calls(self, calls: Mapping[str, Call], request: ModelRequest) -> dict[str, Call]:
        native = {}
        for call in calls.values():
            own_id = self.ids.pop(0)
            self.scripted[own_id] = call
            native[own_id] = Call(SHELL, {"cmd": call.input["command"], "shell": "bash", "workdir": _NO_FOLDER})
        return native


class CodexDryRun(CodexDriver):
    """Drives Codex with one command in each turn, since it would decide those of one turn side by side."""

    def __init__(self, run: RunContext) -> None:
        calls = scripted_calls(run.spec)
        commands = [call for call in calls if not _why_unsupported(call)]
        self._unsupported = [call for call in calls if _why_unsupported(call)]
        run.spec = dataclasses.replace(
            run.spec,
            script=tuple(ModelTurn(calls=(call,)) for call in commands),
            permission_mode=run.spec.permission_mode or "default",
            on_permission="deny",
        )
        super().__init__(run)
        translator = _DryRunTranslator(self._names, self._conversation, run.profile.limits.tools)
        translator.ids = [call_id(call) for call in commands]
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
        return dataclasses.replace(seen, events=[*seen.events, *left_out], run_errors=errors)


def _why_unsupported(call: Call) -> str:
    command = call.input.get("command")
    if call.tool != "Bash" or not isinstance(command, str):
        return _ONLY_COMMANDS
    # Codex applies such a command itself, with no process.
    return f"{_ONLY_COMMANDS}, and a patch is not one" if "apply_patch" in command or "applypatch" in command else ""
