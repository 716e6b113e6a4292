"""`fake_programs`: programs with scripted answers, which take the place of the real ones."""

from __future__ import annotations

import contextlib
import json
import marshal
import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, BinaryIO, Self

import msgspec
from msgspec.structs import replace

from dryrig.agents.arguments import checked_files
from dryrig.agents.world.answers import Answer, Times, checked_output, parse_answers
from dryrig.agents.world.fake_server import FakeServer, read_field
from dryrig.checks.agents.programs import ArgumentFilter, Arguments, argument_filter, arguments_match
from dryrig.checks.framework.base import as_data, map_leaves
from dryrig.core.errors import InvalidInput
from dryrig.core.events import ProgramCall
from dryrig.core.text import shorten
from dryrig.core.typos import word_set
from dryrig.files.validation import convert, inside, reject_unknown_keys
from dryrig.sandbox.workspace import Workspace

MAX_CALLS = 10_000
MAX_RECORD_BYTES = 64 * 2**20
NO_ANSWER_STATUS = 127

_NAME = re.compile(r"[\w@+][\w@+.,:-]{0,99}")
# A shell runs these itself, so a fake would never see their calls.
_SHELL_BUILTINS = word_set(
    "alias bg break builtin cd command continue declare echo eval exec exit export false fg getopts hash jobs kill let "
    "local printf pwd read readonly return set shift source test time times trap true type ulimit umask unset wait"
)
_TYPED_KEYS: dict[str, Any] = {
    "installed": bool,
    "exit_code": Annotated[int, msgspec.Meta(ge=0, le=255)],
    "times": Times,
    "delay": Annotated[float, msgspec.Meta(ge=0, le=3600)],
}


class ProgramAnswer(Answer, frozen=True, kw_only=True):
    """What a fake program does for the calls that match `args`, at most `times` times."""

    args: ArgumentFilter = ()
    stdout: Any = ""
    stderr: Any = ""
    exit_code: int = 0
    files: dict[str, Any] = msgspec.field(default_factory=dict)
    delay: float = 0.0
    installed: bool = True

    def covers(self, other: Self) -> bool:
        if isinstance(self.args, tuple) and isinstance(other.args, tuple):
            return other.args[: len(self.args)] == self.args
        return self.args in ((), other.args)


FakePrograms = dict[str, tuple[ProgramAnswer, ...]]


def parse_fake_programs(value: object) -> FakePrograms:
    """Validate the `fake_programs` argument. The path of an error starts inside it."""
    if not isinstance(value, Mapping):
        raise InvalidInput("fake_programs must map the name of each program to its answer, as in {gh: OPEN}")
    programs = {}
    for name, written in value.items():
        with inside(str(name)):
            if not isinstance(name, str) or not _NAME.fullmatch(name):
                advice = "give it without a folder, and its arguments as `args`"
                raise InvalidInput(f"fake_programs: {shorten(repr(name), 80)} is not the name of a program; {advice}")
            if name in _SHELL_BUILTINS:
                raise InvalidInput(f"fake_programs: {name} is built into the shell, so a fake would never be called")
            is_list = isinstance(written, list | tuple)
            programs[name] = parse_answers(written, _parse_answer) if is_list else (_parse_answer(written),)
            if not all(answer.installed for answer in programs[name]) and written != {"installed": False}:
                raise InvalidInput(f"fake_programs: {name} is not installed, so it can have no answer or other key")
    return programs


def _parse_answer(written: object) -> ProgramAnswer:
    if not isinstance(written, Mapping):
        return ProgramAnswer(stdout=checked_output(written, "stdout"))
    reject_unknown_keys(written, ProgramAnswer.__struct_fields__, "key of an answer")
    fields = {key: value for key, value in written.items() if value is not None}
    for key, value in fields.items():
        if key == "files":
            fields[key] = checked_files(value)
            continue
        with inside(key):
            if key == "args":
                fields[key] = argument_filter(convert(map_leaves(as_data, value), Arguments, key))
            else:
                fields[key] = (
                    convert(value, _TYPED_KEYS[key], key) if key in _TYPED_KEYS else checked_output(value, key)
                )
    return ProgramAnswer(**fields)


class ProgramServer(FakeServer):
    """Answers and records the calls of fake programs.

    Attributes:
        calls: The calls so far. Their `at_ms` is by the monotonic clock, not from the start of the run.
        is_cli_call: Given a call's command line and environment, returns whether the CLI made it for itself. Such a
            call goes to the real program.
        is_paused: Whether every call goes to the real program.
    """

    def __init__(self, programs: FakePrograms, workspace: Workspace) -> None:
        super().__init__()
        self.calls: list[ProgramCall] = []
        self.is_cli_call: Callable[[Sequence[str], Mapping[str, str]], bool] = lambda argv, env: False
        self.is_paused = False
        self._programs, self._workspace = programs, workspace
        self._recorded_bytes = 0

    def serve(self, stream: BinaryIO) -> None:
        at_ms = time.monotonic() * 1000
        command_line, environment = read_field(stream), read_field(stream)
        name, *args = _decode(command_line).split("\0")
        if name not in self._programs:
            raise EOFError
        env = dict(pair.partition("=")[::2] for pair in _decode(environment).split("\0"))
        if self.is_paused or self.is_cli_call([name, *args], env):
            stream.write(marshal.dumps(None))
            return
        call = ProgramCall(at_ms=at_ms, name=name, args=tuple(args), stdin_complete=False)
        shown, folders = f"the call `{shorten(str(call))}`", self._workspace.folders
        matching = (answer for answer in self._programs[name] if arguments_match(answer.args, args, folders))
        found = self.take(matching, shown)
        message = f"dryrig: no answer in fake_programs matches {shown}\n"
        answer = found or ProgramAnswer(stderr=message, exit_code=NO_ANSWER_STATUS)
        call = replace(call, exit_code=answer.exit_code, answered=found is not None)
        with self._lock:
            index = len(self.calls)
            if is_recorded := self._has_room(len(command_line), calls=1):
                self.calls.append(call)
        stream.write(marshal.dumps(self._reply(answer)))
        stream.flush()
        # A fake that is killed while it reads its input has still been called.
        with contextlib.suppress(EOFError):
            stdin, is_complete = read_field(stream), bool(read_field(stream))
            with self._lock:
                if is_recorded and self._has_room(len(stdin)):
                    self.calls[index] = replace(call, stdin=_decode(stdin), stdin_complete=is_complete)

    def _has_room(self, size: int, calls: int = 0) -> bool:
        self._recorded_bytes += size
        if len(self.calls) + calls <= MAX_CALLS and self._recorded_bytes <= MAX_RECORD_BYTES:
            return True
        self.gap = f"the fakes got more than {MAX_CALLS:,} calls, or {MAX_RECORD_BYTES // 2**20} MiB of input"
        return False

    def _reply(self, answer: ProgramAnswer) -> dict[str, Any]:
        fill = self._workspace.fill
        return {
            "stdout": _encode(fill(answer.stdout)),
            "stderr": _encode(fill(answer.stderr)),
            "files": {path: _encode(fill(content)) for path, content in answer.files.items()},
            "exit_code": answer.exit_code,
            "delay": answer.delay,
            "project": self._workspace.inner_project,
        }


def _encode(output: Any) -> bytes:
    if isinstance(output, bytes):
        return output
    text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False) + "\n"
    return text.encode(errors="replace")


def _decode(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
