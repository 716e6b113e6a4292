"""Records what a hook asks of the system: files, programs, its input and its output."""

from __future__ import annotations

import os
import sys

from .log import PATH, record, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .log import At

_ROOT = os.path.join(os.environ.get("DRYRIG_TRACE_ROOT", ""), "")
# If set, the hook's own files are those whose last line starts with this, and goes on with their name in hex.
_MARK = os.environ.get("DRYRIG_TRACE_MARK", "").encode()
_THIRD_PARTY = ("/site-packages/", "/dist-packages/", "/node_modules/")
_DEVNULL = -3  # subprocess.DEVNULL
_has_read_input = False


def own_path(path: str) -> str | None:
    """Return the relative path of a file of the hook's own code, and None for any other."""
    if _MARK:
        return _marked_name(path)
    path = os.path.abspath(path)
    if not path.startswith(_ROOT) or (sys.prefix.startswith(_ROOT) and path.startswith(f"{sys.prefix}/")):
        return None
    relative = path[len(_ROOT) - 1 :]
    return None if any(part in relative for part in _THIRD_PARTY) else relative[1:]


def _marked_name(path: str) -> str | None:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - 8192, 0))
        line = file.read().rpartition(b"\n")[2]
    return bytes.fromhex(line[len(_MARK) :].decode()).decode() if line.startswith(_MARK) else None


def used(at: At, path: Any, use: str, kind: str = "any", found: bool | None = None) -> None:
    if type(path) is not int and (name := text(path)):
        name = os.path.abspath(name)
        if not name.startswith(("/dev/", "/proc/")):
            found = os.path.exists(name) if found is None else found
            record("fileused", at, path=name, found=found, use=use, kind=kind)


def globbed(at: At, folder: Any, pattern: Any) -> None:
    path = os.path.abspath(os.path.join(folder or "", pattern))
    record("fileused", at, path=path, found=_has_match("/", path.split("/"), [2_000]), use="list", kind="any")


def _has_match(folder: str, parts: list[str], budget: list[int]) -> bool:
    """Expand a glob anew, since the hook's result may be a generator. `budget` bounds the folders that are listed."""
    while parts and not set(parts[0]) & set("*?["):
        folder, parts = os.path.join(folder, parts[0]), parts[1:]
    budget[0] -= 1
    if not parts or budget[0] < 0 or not os.path.isdir(folder):
        return not parts and os.path.lexists(folder)
    if parts[0] == "**" and _has_match(folder, parts[1:], budget):
        return True
    names = sys.modules["fnmatch"].filter(os.listdir(folder), parts[0])
    return any(_has_match(f"{folder}/{name}", parts if parts[0] == "**" else parts[1:], budget) for name in names)


def read(at: At, stream: Any, content: Any, is_whole: bool) -> None:
    """Record a read if it was of stdin. A read in parts always ends with an empty one, so only the first counts."""
    global _has_read_input
    is_input = stream == 0 if type(stream) is int else stream.name in ("<stdin>", 0, "/dev/stdin")
    if is_input and (is_whole or not _has_read_input):
        _has_read_input = True
        record("inputread", at, empty=not content)


def printed(at: At, stream: Any, content: Any) -> None:
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        own = getattr(sys, name)
        if stream is own or stream is getattr(own, "buffer", own) or (type(stream) is int and stream == descriptor):
            record("printed", at, text=text(content) or "", stream=name)
            return


def exited(at: At, status: Any) -> None:
    record("exited", at, status=int(status or 0) if status is None or isinstance(status, int) else 1)


def _is_program(name: str, options: dict[str, Any]) -> bool:
    folders = [options.get("cwd") or "."] if "/" in name else os.get_exec_path(options.get("env"))
    return any(os.path.isfile(os.path.join(folder, name)) for folder in folders)


def started(at: At, command: Any, options: dict[str, Any], outcome: tuple[Any, Any, Any] = (None, None, None)) -> None:
    """Record a program, given the arguments of Popen. `outcome` has its status, stdout and stderr."""
    argv = [text(word) or "" for word in (command if type(command) in (list, tuple) else [command])]
    status, stdout, stderr = outcome
    if options.get("shell"):
        words = argv[0].split()
        is_simple = words and not set(words[0]) & set("\"'$=(`{~") and (status == 127 or _is_program(words[0], options))
        argv = [word.strip("\"'") for word in words] if is_simple else ["/bin/sh", "-c", argv[0]]
    for word in argv[:4]:
        if own_path(path := os.path.join(options.get("cwd") or "", word)) and "/" in word and os.path.isfile(path):
            record("moduleloaded", at, name=os.path.abspath(path), found=True)
            break
    stdout, stderr = (None if output is None else text(output) for output in (stdout, stderr))
    found = _is_program(argv[0], options)
    record("programused", at, argv=tuple(argv[:50]), found=found, exit_code=status, stdout=stdout, stderr=stderr)


def keep_stderr(options: dict[str, Any]) -> int | None:
    """Point a stderr that would be discarded at a nameless file. A pipe would wait for the program's daemons."""
    if options.get("stderr") != _DEVNULL:
        return None
    try:
        descriptor = os.open(path := f"{PATH}.{os.getpid()}.{id(options)}", os.O_RDWR | os.O_CREAT)
        os.unlink(path)
    except OSError:
        return None
    options["stderr"] = descriptor
    return descriptor
