"""The hook recorder: it saves what hooks read, which Claude Code does not report.

The CLI sends the same text to all the hooks of an event. So the recorder is one more hook beside them, and no hook is
wrapped or changed. An SDK callback would get that text too, but it blocks every tool call once stdin is closed.
"""

from __future__ import annotations

import json
import os
import shlex
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.agents.clis.claude.driver.conversation import TimedMessage
from dryrig.agents.clis.claude.driver.debug_log import RECORDER_PREFIX, LoggedHook
from dryrig.agents.driver import RunContext
from dryrig.agents.hooks.matching import subject_of
from dryrig.agents.json_lines import Message
from dryrig.sandbox.trees import read_regular_file

_MAX_FILE_BYTES = 16 * 2**20
# On these events another hook would change the outcome: its success counts as the work having been done.
_UNRECORDED_EVENTS = ("WorktreeCreate", "WorktreeRemove")
# A manual compaction tells the model of each hook that it ran.
_MATCHERS = {"PreCompact": "auto", "PostCompact": "auto"}
_COMPONENT_FOLDERS = ("skills", "agents", "commands")
_SIGNATURE = "\t \t \n"
# It reports its file's number in binary, as tabs and spaces, since any other output is added to the transcript.
# The number is its process id, plus the largest possible id if that was used before.
_SCRIPT = (
    'folder={folder} number=$$; while [ -e "$folder/$number" ]; do number=$((number + 4194304)); done; '
    "rest=$number digits=; while [ $rest -gt 0 ]; do "
    r'case $((rest % 2)) in 0) digits=" $digits";; 1) digits="\t$digits";; esac; rest=$((rest / 2)); done; '
    r'printf "\t \t \n$digits" >&2; exec 2>/dev/null; '
    'command -p cat >"$folder/$number" || command -p cat >/dev/null; exit 0'
)


class HookInput(NamedTuple):
    """What the hooks of one event read: the text, and the JSON object in it."""

    text: str
    payload: Message


class HookRecorder:
    """Adds the recorder to a run's settings, and afterwards says which input belongs to which hook."""

    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._folder: Path | None = None
        # By file name, in the order in which they were written.
        self._inputs: dict[str, HookInput] = {}
        self._earlier_files: set[str] = set()
        # The input of each recorder in the stream, by hook id, and the ids of hooks that started one after the other.
        self._own: dict[str, HookInput | None] = {}
        self._started_together: list[list[str]] = []
        self._settings_commands: set[str] = set()

    def install(self, settings: dict[str, Any]) -> None:
        """Add the recorder to the inline `settings`, for each event that may have a hook. With none, do nothing."""
        hooks = settings.get("hooks", {})
        # Invalid settings are left as they are, for the CLI to reject.
        if not isinstance(hooks, dict) or not (events := self._declared_events(hooks)):
            return
        logs, inner_logs = self._run.workspace.logs
        self._folder = Path(tempfile.mkdtemp(prefix="hook-input-", dir=logs))
        script = _SCRIPT.format(folder=shlex.quote(f"{inner_logs}/{self._folder.name}"))
        entry = {"type": "command", "command": f"{RECORDER_PREFIX} {script}"}
        settings["hooks"] = hooks = dict(hooks)
        for event in events:
            if isinstance(groups := hooks.get(event, []), list):
                hooks[event] = [*groups, {"matcher": _MATCHERS.get(event, ""), "hooks": [entry]}]

    def read(self, messages: Sequence[TimedMessage], settings: Message) -> list[TimedMessage]:
        """Read the recordings, and return the stream without the recorder's messages. `settings` are as reported."""
        if not self._folder:
            return list(messages)
        # A resumed session shares the folder with the earlier ones.
        self._earlier_files |= self._inputs.keys()
        self._inputs = {name: found for name, found in _read_inputs(self._folder) if name not in self._earlier_files}
        tables = settings.get("effective", {}).get("hooks", {}).values()
        entries = (entry for groups in tables for group in groups for entry in group.get("hooks", ()))
        self._settings_commands = {" ".join([entry.get("command", ""), *entry.get("args", ())]) for entry in entries}
        self._own = {
            message["hook_id"]: self._inputs.get(_file_name(message["stderr"]))
            for _, message in messages
            if message.get("subtype") == "hook_response" and str(message.get("stderr")).startswith(_SIGNATURE)
        }
        runs = groupby((message for _, message in messages), _name_of_start)
        self._started_together = [[start["hook_id"] for start in starts] for name, starts in runs if name]
        return [timed for timed in messages if timed.message.get("hook_id") not in self._own]

    def streamed_inputs(self, entries: Mapping[str, LoggedHook]) -> dict[str, HookInput]:
        """Return the known inputs of the hooks that the stream shows. `entries` and the result are by hook id."""
        found = {}
        for hook_ids in self._started_together:
            # The hooks of parallel calls start one call after the other, so there is a recorder for each call.
            inputs = [self._own[hook_id] for hook_id in hook_ids if hook_id in self._own]
            commands = {hook_id: entries[hook_id].command for hook_id in hook_ids if hook_id in entries}
            runs_in_all, runs_so_far = Counter(commands.values()), Counter[str]()
            recorders_so_far = 0
            for hook_id in hook_ids:
                if hook_id in self._own:
                    recorders_so_far += 1
                    continue
                command = commands.get(hook_id, "")
                if runs_in_all[command] == len(inputs):
                    candidates = inputs[runs_so_far[command] :][:1]
                    runs_so_far[command] += 1
                else:
                    candidates = inputs[max(recorders_so_far - 1, 0) : recorders_so_far + 1]
                if len(candidates) == 2 and hook_id in entries:
                    candidates = self._narrowed(entries[hook_id], *candidates)
                if len(candidates) == 1 and candidates[0]:
                    found[hook_id] = candidates[0]
        return found

    def logged_input(self, entry: LoggedHook, entries: Sequence[LoggedHook]) -> HookInput | None:
        """Return the input of a hook that only the log shows, if it is known. `entries` are all such hooks."""
        dialect = self._run.profile.load_hooks()
        inputs = [
            recorded
            for recorded in self._inputs.values()
            if recorded.payload.get("hook_event_name") == entry.event
            and entry.subject in ("", subject_of(dialect, recorded.payload))
        ]
        key = (entry.event, entry.subject, entry.command)
        runs = [other for other in entries if (other.event, other.subject, other.command) == key]
        if len(runs) != len(inputs):
            return None
        # Runs that overlap cannot be told apart, which matters only if they ended differently.
        took_turns = len({run.batch for run in runs}) == len(runs)
        if not took_turns and len({(run.exit_code, run.timed_out, run.answer) for run in runs}) > 1:
            return None
        return next(recorded for run, recorded in zip(runs, inputs, strict=True) if run is entry)

    def _narrowed(self, entry: LoggedHook, before: HookInput | None, after: HookInput | None) -> list[HookInput | None]:
        """Return the inputs that a hook can have had, if it started between two recorders.

        The commands in settings start first, with the recorder last among them. Then come all other hooks.
        """
        if entry.kind != "command":
            return [before]
        hooks = (hook for plugin in self._run.plugins for hook in plugin.hooks if hook.plugin_root)
        is_in_plugin = any(entry.command == hook.command_text for hook in hooks)
        if is_in_plugin == (entry.command in self._settings_commands):
            return [before, after]
        return [before] if is_in_plugin else [after]

    def _declared_events(self, inline: dict[str, Any]) -> list[str]:
        """Return the events that have a hook, and any that a file which can declare hooks merely names."""
        workspace, dialect = self._run.workspace, self._run.profile.load_hooks()
        declared = {*inline, *(hook.event for plugin in self._run.plugins for hook in plugin.hooks)}
        files = [*_files_with_hooks(workspace.project / ".claude"), *_files_with_hooks(workspace.state)]
        for text in filter(None, (read_regular_file(file, _MAX_FILE_BYTES) for file in files)):
            if "hooks" in text:
                declared.update(event for event in dialect.events if f'"{event}"' in text or f" {event}:" in text)
        # An agent's own Stop hook runs as SubagentStop.
        if "Stop" in declared:
            declared.add("SubagentStop")
        return [event for event in dialect.events if event in declared and event not in _UNRECORDED_EVENTS]


def _files_with_hooks(config: Path) -> Iterator[Path]:
    yield from config.glob("settings*.json")
    for name in _COMPONENT_FOLDERS:
        for folder, _, names in os.walk(config / name):
            yield from (Path(folder, name) for name in names if name.endswith(".md"))


def _name_of_start(message: Message) -> str:
    return str(message["hook_name"]) if message.get("subtype") == "hook_started" else ""


def _file_name(stderr: str) -> str:
    digits = stderr.removeprefix(_SIGNATURE)
    return str(sum(2**power for power, digit in enumerate(reversed(digits[:64])) if digit == "\t"))


def _read_inputs(folder: Path) -> Iterator[tuple[str, HookInput]]:
    # The run may have removed the folder, or replaced it with a link.
    if folder.is_symlink():
        return
    try:
        files = sorted(
            os.scandir(folder),
            key=lambda file: (file.stat(follow_symlinks=False).st_mtime_ns, len(file.name), file.name),
        )
    except OSError:
        return
    for file in files:
        text = read_regular_file(file.path, _MAX_FILE_BYTES) or ""
        try:
            yield file.name, HookInput(text, dict(json.loads(text)))
        except (ValueError, TypeError, RecursionError):
            continue
