"""What is the same in an agent run of any CLI: its process, and how a run that proves nothing is reported."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from dryrig.agents.errors import AgentRunError
from dryrig.agents.personal_settings import copy_project
from dryrig.agents.spec import AgentSpec
from dryrig.core.errors import RunError
from dryrig.core.events import HookFiring
from dryrig.core.text import count
from dryrig.core.trace import Trace
from dryrig.llm.live import ModelRefused
from dryrig.llm.port import ModelPort
from dryrig.llm.relay import Relay
from dryrig.llm.scripted import Stage
from dryrig.sandbox.process import Child
from dryrig.sandbox.workspace import Workspace

MAX_STREAM_BYTES = 64 * 2**20


def lay_out_files(spec: AgentSpec, workspace: Workspace) -> None:
    """Fill the workspace with the project, less its personal settings, and with `files`."""
    if spec.plugin:
        copy_project(Path(spec.plugin), workspace, in_subfolders=True)
    workspace.write_files(spec.files)


def cli_process(
    workspace: Workspace, argv: Sequence[str], env: Mapping[str, str], port: ModelPort, timeout: float
) -> Child:
    return Child(
        workspace, argv, env=env, timeout=timeout, max_output=MAX_STREAM_BYTES, listeners=port.listeners, sockets=True
    )


def raise_if_any(
    problems: Sequence[str | AgentRunError], notes: Sequence[str], stage: Stage | Relay, trace: Trace
) -> None:
    if problems:
        cause = stage.failure[1] if stage.failure else None
        summary = "\n".join(map(str, problems))
        error: RunError = problems[0] if isinstance(problems[0], AgentRunError) else AgentRunError(summary)
        vars(error)["summary"] = summary
        if isinstance(cause, ModelRefused):
            error = type(cause)(summary)
        error.args, error.trace = ("\n".join([summary, *(f"note: {note}" for note in notes[:10])]),), trace
        raise error from cause


def unreadable(program: Path, error: Exception) -> RunError:
    return AgentRunError(
        f"the output of {program} is not in the form that dryrig knows ({error!r}); run `dryrig doctor`"
    )


def script_faults(stage: Stage | Relay, hooks: Sequence[HookFiring]) -> tuple[str, ...]:
    """Each with the hook that most likely brought it about."""
    blocked = [firing.event for firing in hooks if firing.blocked]
    return tuple(_explained(fault, blocked) for fault in stage.faults())


def _explained(fault: str, blocked: list[str]) -> str:
    stop = "Stop" if fault.startswith("the agent") else "SubagentStop"
    if "after its script" in fault and (times := blocked.count(stop)):
        advice = "it should let the agent stop once stop_hook_active is true" if times > 2 else "add a turn"
        return f"{fault}: a {stop} hook refused the stop {count(times, 'time')}; {advice}"
    on_prompt = [event for event in blocked if event in ("UserPromptSubmit", "UserPromptExpansion")]
    if "unused" in fault and on_prompt:
        return f"{fault}; a {on_prompt[0]} hook blocked the prompt"
    return fault
