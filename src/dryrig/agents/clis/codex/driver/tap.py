"""Recording what each hook reads and prints, which Codex does not report.

Codex starts a hook as `bash -c COMMAND`, and bash first reads the file that BASH_ENV names. Ours copies the three
streams to files and then lets the command run in that same process, so neither the command nor its parent changes.
"""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dryrig.sandbox.trees import read_regular_file

SCRIPT, FOLDER = "dryrig-tap.sh", "dryrig-hooks"
# For each thread, a file says where its last command that had one of these words, and succeeded, ended up.
_MOVES, LAST_FOLDER = ("cd", "pushd"), "dryrig-folder"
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


@dataclass(frozen=True)
class Record:
    """A stream is None if it was too long to keep. `at` is wall-clock time."""

    command: str
    plugin_root: str
    at: float
    payload: dict[str, Any]
    stdout: str | None
    stderr: str | None
    exit_code: int | None


def script(commands: Sequence[str], unreported: Collection[str], inner_state: str, own_file: str | None) -> str:
    """Codex says how a hook ended, unless it is among `unreported`. `own_file` is the caller's BASH_ENV."""
    lines = [f"export BASH_ENV={shlex.quote(own_file)}" if own_file else "unset BASH_ENV"]
    lines.append(_FUNCTION.format(folder=shlex.quote(f"{inner_state}/{FOLDER}"), blocks=MAX_STREAM_BYTES // 1024 + 1))
    # Only the model's own commands have a thread.
    lines.append('[ -n "${CODEX_THREAD_ID-}" ] || case ${BASH_EXECUTION_STRING-} in')
    for index, command in enumerate(commands):
        lines.append(f"  {shlex.quote(command)}) _dryrig_tap {index} '{'status' * (command in unreported)}';;")
    lines.append("esac")
    moves, last_folder = "|".join(f"*{word}*" for word in _MOVES), shlex.quote(f"{inner_state}/{LAST_FOLDER}")
    on_exit = shlex.quote(f'[ $? != 0 ] || pwd -P >{last_folder}-"$CODEX_THREAD_ID"')
    lines.append(f"case ${{CODEX_THREAD_ID:+${{BASH_EXECUTION_STRING-}}}} in {moves}) trap {on_exit} EXIT;; esac")
    lines += ["unset -f _dryrig_tap _dryrig_copy", *(['. "$BASH_ENV"'] if own_file else [])]
    return "\n".join(lines) + "\n"


def may_move(command: str) -> bool:
    return any(word in command for word in _MOVES)


def have_ended(state: Path, indexes: Sequence[int]) -> bool:
    started = (path for index in indexes for path in (state / FOLDER).glob(f"{index}-*.root"))
    return all(os.path.lexists(path.with_suffix(".status")) for path in started)


def read_records(state: Path, commands: Sequence[str]) -> list[Record]:
    """In the order in which the hooks started."""
    folder = state / FOLDER
    if folder.is_symlink() or not folder.is_dir():
        return []
    records = []
    for path in folder.glob("*.in"):
        root, payload, stdout, stderr, status = (
            read_regular_file(path.with_suffix(suffix), MAX_STREAM_BYTES)
            for suffix in (".root", ".in", ".out", ".err", ".status")
        )
        try:
            command, event = commands[int(path.name.partition("-")[0])], dict(json.loads(payload or ""))
            exit_code = int(status) if status else None
            records.append(Record(command, root or "", os.lstat(path).st_mtime, event, stdout, stderr, exit_code))
        except (ValueError, TypeError, IndexError, RecursionError, OSError):
            continue
    return sorted(records, key=lambda record: record.at)
