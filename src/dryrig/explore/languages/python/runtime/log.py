"""Appends steps to the log, and knows which frames belong to the hook's own code."""

from __future__ import annotations

import os
import sys
from _json import encode_basestring

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    At = tuple[str, int]

MAX_TEXT, MAX_REPEATS, MAX_BYTES = 2_000, 200, 3 * 2**20
# High enough that the hook's own descriptors get their usual numbers, and below the default limit of macOS.
_DESCRIPTOR = 211

PATH = os.environ.get("DRYRIG_TRACE_LOG", "")
# The file name in each instrumented code object, with its path in steps. An inline program has "".
files: dict[str, str] = {}
_seen: set[tuple[Any, ...]] = set()
_repeats: dict[At, int] = {}
_bytes_written = 0


def record(kind: str, at: At, /, **fields: Any) -> None:
    """Append a step, unless this process has already recorded it."""
    global _bytes_written
    key = (kind, at, *fields.values())
    if key in _seen:
        return
    if kind not in ("reached", "ended", "exited"):
        _repeats[at] = _repeats.get(at, 0) + 1
        # One line may try a whole table of patterns on several texts, and each pattern is to be seen once.
        test = (at, fields.get("pattern"), fields.get("matched"))
        limit = MAX_REPEATS if test in _seen else 10 * MAX_REPEATS
        if _repeats[at] > limit or _bytes_written > MAX_BYTES:
            return
        _seen.add(test)
    _seen.add(key)
    members = "".join([f',"{name}":{_encode(value)}' for name, value in fields.items()])
    line = f'\x1e{{"type":"{kind}","at":[{encode_basestring(at[0])},{at[1] if at[0] else 0}]{members}}}'
    try:
        if not _bytes_written:
            descriptor = os.open(PATH, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
            os.dup2(descriptor, _DESCRIPTOR, inheritable=False)
            os.close(descriptor)
        _bytes_written += os.write(_DESCRIPTOR, line.encode(errors="replace"))
    except OSError:
        pass


def _encode(value: Any) -> str:
    if isinstance(value, str):
        return encode_basestring(value[:MAX_TEXT])
    if isinstance(value, tuple):
        return f"[{','.join(map(_encode, value))}]"
    return "null" if value is None else str(value).lower()


def text(value: Any) -> str | None:
    """Return a scalar as steps write it, and None for anything else. It calls no method of the hook's."""
    kind = type(value)
    if kind is str:
        return value[:MAX_TEXT]  # type: ignore[no-any-return]
    if value is None:
        return ""
    if kind is bool or kind is int or kind is float:
        return str(value).lower()
    if issubclass(kind, str):
        return str.__getitem__(value, slice(MAX_TEXT))
    if kind is bytes:
        return bytes.decode(value[:MAX_TEXT], errors="replace")
    return str(value) if str(kind.__module__).startswith("pathlib") else None


def caller(frame: FrameType | None) -> At | None:
    """Return the innermost line of the hook's own code, unless an import or the instrument is at work below it."""
    while frame:
        name = frame.f_code.co_filename
        if name in files:
            return files[name], frame.f_lineno or 0
        if name.startswith("<frozen importlib") or frame.f_globals.get("__name__") in _QUIET_MODULES:
            return None
        frame = frame.f_back
    return None


_QUIET_MODULES = frozenset({__name__, "_dryrig.launch", "_dryrig.system", "linecache", "zipimport", "tempfile"})


def raised(error: BaseException) -> None:
    """Record an exception, and take the instrument's frames out of its traceback before the hook can print it."""
    at, kept, entry = None, [], error.__traceback__
    while entry:
        if entry.tb_frame.f_globals.get("__package__") != __package__:
            kept.append(entry)
        if entry.tb_frame.f_code.co_filename in files:
            at = files[entry.tb_frame.f_code.co_filename], entry.tb_lineno or 0
        entry = entry.tb_next
    for entry in kept:
        entry.tb_next = None
    for index in range(1, len(kept)):
        kept[index - 1].tb_next = kept[index]
    error.__traceback__ = kept[0] if kept else None
    if at:
        if isinstance(error, ModuleNotFoundError) and error.name:
            record("moduleloaded", at, name=error.name, found=False)
        record("raised", at, name=type(error).__name__, message=str(error)[:MAX_TEXT])


def safely(observe: Any, *arguments: Any) -> None:
    """Call an observer. The hook's values are arbitrary, and no surprise in them may change what it does."""
    try:
        observe(*arguments)
    except Exception:
        return


# The last statement that ran, and the last one that tested a condition or ran because of one.
last: list[At | None] = [None, None]


def end() -> None:
    if at := last[1] or last[0]:
        record("ended", at)


def loaded(name: str) -> Any:
    """Return a module that the hook has imported."""
    return sys.modules[name]
