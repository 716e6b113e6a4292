"""Why a run of Claude Code cannot be scored: settings, plugins, a session or a model that it could not use."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from dryrig.agents.clis.claude.driver.conversation import ClaudeConversation
from dryrig.agents.clis.claude.driver.transcript import ClaudeTranscript
from dryrig.agents.driver import RunContext
from dryrig.agents.errors import AgentRunError, PluginRejected, SettingsRejected
from dryrig.core.text import shorten
from dryrig.llm.backend import ModelBackend

_NO_PLUGIN = "it found none there; for a project, pass plugin= in place of plugin_dir="


def settings_errors(run: RunContext, conversation: ClaudeConversation) -> Iterator[AgentRunError]:
    settings = conversation.settings
    # The first error about a file is the cause. The others restate it.
    first_errors = {error.get("file"): error for error in reversed(settings.get("errors") or ())}
    for error in first_errors.values():
        file = run.with_user_paths(error.get("file", "a settings file"))
        reason = f"{error['path']}: {error.get('message')}" if error.get("path") else str(error.get("message"))
        summary = f"Claude Code silently drops all of {file}: {reason}"
        yield SettingsRejected(summary, reasons=[reason], file=file if file.endswith(".json") else None)
    if conversation.has_bad_settings and not first_errors:
        provider = settings["applied"]["apiProvider"]
        yield AgentRunError(f"the settings select the provider {provider}, which would bypass dryrig's model")


def plugin_errors(run: RunContext, transcript: ClaudeTranscript, installed: Sequence[str]) -> Iterator[AgentRunError]:
    if not transcript.inits:
        if installed:
            yield AgentRunError("Claude Code never said which plugins it had loaded")
        return
    errors = transcript.inits[0].get("plugin_errors", [])
    loaded = [Path(plugin.get("path", "")) for plugin in transcript.inits[0].get("plugins", ())]
    reason = "; ".join(run.with_user_paths(error.get("message", "")) for error in errors)
    for inner_path in installed:
        # A folder of plugins is loaded as its children.
        if not any(path.is_relative_to(inner_path) for path in loaded):
            name, reason = run.path_names[inner_path], reason or _NO_PLUGIN
            yield PluginRejected(f"Claude Code did not load the plugin {name}: {reason}", reasons=[reason])
            return
    for error in errors:
        message = error.get("message", "")
        is_about_hooks = error.get("type") == "hook-load-failed" or message.endswith("(hooks)")
        if is_about_hooks and "Duplicate hooks file" not in message:
            summary = f"Claude Code did not load the hooks of {error.get('plugin')}: {reason}"
            yield AgentRunError(summary, reasons=[reason])


def start_errors(transcript: ClaudeTranscript) -> Iterator[AgentRunError]:
    """Yield the error with which the CLI ended before it had a session, as it does if it cannot resume one."""
    for result in transcript.turn_results:
        if result.get("subtype") == "error_during_execution" and not transcript.inits:
            reason = shorten("; ".join(map(str, result.get("errors") or ())), 400) or "it gave no reason"
            yield AgentRunError(f"Claude Code could not start the session: {reason}", reasons=[reason])


def model_errors(transcript: ClaudeTranscript, model: ModelBackend) -> list[AgentRunError]:
    for result in transcript.turn_results:
        if result.get("terminal_reason") == "api_error" and not model.errors_sent:
            return [AgentRunError(f"Claude Code could not use the model: {shorten(str(result.get('result')), 400)}")]
    models = {message["message"].get("model") for message in transcript.of_type("assistant")}
    if models - {"<synthetic>"} and not model.requests:
        return [AgentRunError("Claude Code got its answers from somewhere other than dryrig")]
    return []
