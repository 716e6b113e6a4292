"""The hook recorder: it copies what each hook reads and prints, which Codex does not report.

Codex starts a hook as `bash -c COMMAND`, and bash first reads the file that BASH_ENV names. The recorder is that file.
It copies the three streams, and the command then runs in the same process, so neither it nor its parent changes.
"""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.sandbox.trees import read_regular_file

SCRIPT = "dryrig-tap.sh"
FOLDER = "dryrig-hooks"
# For each thread, this file holds the folder in which its last successful command with a `cd` or `pushd` ended.
LAST_FOLDER = "dryrig-folder"
_CD_COMMANDS = ("cd", "pushd")
MAX_STREAM_BYTES = 16 * 2**20

# Each copier is put in the background of a shell that ends at once, or a `wait` in the hook would wait for it.
_FUNCTION = """\
_dryrig_tap() {{
  local record={folder}/$1-$$-$RANDOM
  printf %s "${{CLAUDE_PLUGIN_ROOT-}}" >"$record.root" && command -p cat >"$record.in" || return 0
  exec < <(command -p cat "$record.in" 2>&- &)
  exec 2> >(_dryrig_copy "$record.err" <&0 >&2 &)
  exec > >(_dryrig_copy "$record.out" <&0 &)
  [ -z "$2" ] || trap "echo \\$? >$(printf %q "$record.status")" EXIT
}}
_dryrig_copy() {{ trap '' XFSZ; ulimit -f {blocks}; command -p tee "$1" 2>/dev/null; }}
"""


class HookRecording(NamedTuple):
    """One run of a hook. A stream is None if it was too long to keep, and `at` is a value of `time.time`."""

    command: str
    plugin_root: str
    at: float
    stdin: str
    payload: dict[str, Any]
    stdout: str | None
    stderr: str | None
    exit_code: int | None


def script(commands: Sequence[str], unreported: Collection[str], inner_state: str, user_bash_env: str | None) -> str:
    """Return the recorder's script. For the `unreported` commands, it records the exit status too."""
    lines = [f"export BASH_ENV={shlex.quote(user_bash_env)}" if user_bash_env else "unset BASH_ENV"]
    lines.append(_FUNCTION.format(folder=shlex.quote(f"{inner_state}/{FOLDER}"), blocks=MAX_STREAM_BYTES // 1024 + 1))
    # Only the model's own commands have a thread.
    lines.append('[ -n "${CODEX_THREAD_ID-}" ] || case ${BASH_EXECUTION_STRING-} in')
    for index, command in enumerate(commands):
        status_flag = "status" if command in unreported else ""
        lines.append(f"  {shlex.quote(command)}) _dryrig_tap {index} '{status_flag}';;")
    lines.append("esac")
    has_cd = "|".join(f"*{word}*" for word in _CD_COMMANDS)
    last_folder = shlex.quote(f"{inner_state}/{LAST_FOLDER}")
    on_exit = shlex.quote(f'[ $? != 0 ] || pwd -P >{last_folder}-"$CODEX_THREAD_ID"')
    lines.append(f"case ${{CODEX_THREAD_ID:+${{BASH_EXECUTION_STRING-}}}} in {has_cd}) trap {on_exit} EXIT;; esac")
    lines.append("unset -f _dryrig_tap _dryrig_copy")
    if user_bash_env:
        lines.append('. "$BASH_ENV"')
    return "\n".join(lines) + "\n"


def may_change_folder(command: str) -> bool:
    return any(word in command for word in _CD_COMMANDS)


def have_ended(state: Path, indexes: Sequence[int]) -> bool:
    """Return whether every run of the commands with these indexes has recorded its exit status."""
    started = (path for index in indexes for path in (state / FOLDER).glob(f"{index}-*.root"))
    return all(os.path.lexists(path.with_suffix(".status")) for path in started)


def read_recordings(state: Path, commands: Sequence[str]) -> list[HookRecording]:
    """Return the recordings in the order in which the hooks started."""
    folder = state / FOLDER
    if folder.is_symlink() or not folder.is_dir():
        return []
    recordings = []
    for path in folder.glob("*.in"):
        root, stdin, stdout, stderr, status = (
            read_regular_file(path.with_suffix(suffix), MAX_STREAM_BYTES)
            for suffix in (".root", ".in", ".out", ".err", ".status")
        )
        try:
            command = commands[int(path.name.partition("-")[0])]
            event = dict(json.loads(stdin or ""))
            exit_code = int(status) if status else None
            started_at = os.lstat(path).st_mtime
        except (ValueError, TypeError, IndexError, RecursionError, OSError):
            continue
        recordings.append(HookRecording(command, root or "", started_at, stdin or "", event, stdout, stderr, exit_code))
    return sorted(recordings, key=lambda recording: recording.at)
