"""Puts instrumented code in the place of the hook's own, whether that is a script, a module or an inline program.

The original is always compiled first, so that syntax errors, warnings and `__pycache__` are as in a plain run.
"""

from __future__ import annotations

import _imp
import _io
import atexit
import os
import sys

from . import comparisons, log, system
from .probe import Probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_LOADER = sys.modules["_frozen_importlib_external"].SourceFileLoader
_get_code = _LOADER.get_code
_INLINE = ("<string>", "<stdin>")
_MAX_SOURCE, _MAX_FILES = 2**20, 200
# The constant that stands for the file's Probe in rewritten code, which thus needs no name in the hook's namespace.
PROBE = "\0probe"

_cached: Any = None
_load: Any = None


def install(cached: Any, load: Any) -> None:
    global _cached, _load
    _cached, _load = cached, load
    _LOADER.get_code = _get_instrumented_code
    sys.addaudithook(_audit)
    atexit.register(log.end)


def instrumented(source: str | bytes, plain: CodeType, is_inline: bool = False) -> CodeType:
    """Return the code to run in place of `plain`, which was compiled from `source`."""
    name = plain.co_filename
    file = "" if is_inline else system.own_path(name) if os.path.isfile(name) else None
    if file is None or len(source) > _MAX_SOURCE:
        return plain
    key = (source.encode(errors="replace") if isinstance(source, str) else source) + bytes([sys.flags.optimize])
    code = _cached(key, lambda: _rewrite(source))
    if code is None:
        return plain
    log.files[name] = file
    _imp._fix_co_filename(code, name)  # type: ignore[attr-defined]
    return _bind(code, Probe(file))


def _rewrite(source: str | bytes) -> CodeType | None:
    rewriter = sys.modules.get("_dryrig.rewriter") or _load("rewriter")
    # The compiler has already shown its warnings.
    stderr, sys.stderr = sys.stderr, _io.StringIO()
    try:
        return rewriter.compile_rewritten(source, PROBE)  # type: ignore[no-any-return]
    except (SyntaxError, RecursionError, ValueError):
        return None  # It nests too deeply for one more level.
    finally:
        sys.stderr = stderr


def _bind(code: CodeType, probe: Probe) -> CodeType:
    constants = list(code.co_consts)
    for index, constant in enumerate(constants):
        kind = type(constant)
        if kind is str:
            comparisons.literals.add(constant)
            if constant == PROBE:
                constants[index] = probe
        elif kind is type(code):
            constants[index] = _bind(constant, probe)
        elif kind is tuple or kind is frozenset:
            comparisons.literals.update([member for member in constant if type(member) is str])
    return code.replace(co_consts=tuple(constants))


def _get_instrumented_code(loader: Any, name: str) -> Any:
    try:
        code = _get_code(loader, name)
    except BaseException as error:
        # Python hides the frames of its importer only if no other is among them.
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        raise
    # What a test runner imports is the project's code, even if the hook lies in the same folder.
    is_under_test = not log.files and ("pytest" in sys.modules or "unittest.main" in sys.modules)
    if is_under_test or len(log.files) >= _MAX_FILES or not (file := system.own_path(loader.path)):
        return code
    log.record("moduleloaded", log.last[0] or (file, 1), name=os.path.abspath(loader.path), found=True)
    return instrumented(loader.get_data(loader.path), code)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS:
        _EVENTS[event](*arguments)


def _requester() -> Any:
    """Return the frame that caused the present audit event."""
    return sys._getframe(2).f_back


def _opened(path: Any, mode: Any, flags: int) -> None:
    if log.files and (at := log.caller(_requester())):
        log.safely(system.used, at, path, "write" if flags & (os.O_WRONLY | os.O_RDWR) else "read", "file")


def _renamed(source: Any, target: Any, *_: Any) -> None:
    if at := log.caller(_requester()):
        log.safely(system.used, at, target, "write")


def _run_file(path: str) -> None:
    if system.own_path(path) and os.path.isfile(path):
        with open(path, "rb") as file:
            source = file.read()
        try:
            plain = compile(source, path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            return
        _run(instrumented(source, plain), __file__=path, __cached__=None, __loader__=_LOADER("__main__", path))


def _run_command(source: str) -> None:
    try:
        plain = compile(source, _INLINE[0], "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return
    code = instrumented(source, plain, True)
    if sys.version_info >= (3, 13):
        # Tracebacks show the program's lines. The first argument has changed within 3.13.
        register = __import__("linecache")._register_code
        register(code if register.__code__.co_varnames[0] == "code" else _INLINE[0], source, _INLINE[0])
    _run(code)


def _run_stdin() -> None:
    if sys.stdin and not sys.stdin.isatty() and not sys.flags.interactive:
        source = sys.stdin.buffer.read()
        try:
            plain = compile(source, _INLINE[1], "exec", dont_inherit=True)
        except SyntaxError as error:
            failure = error.with_traceback(None)
        else:
            _run(instrumented(source, plain, True), __file__=_INLINE[1], __cached__=None)
        _fail(failure)


def resume(names: dict[str, Any]) -> None:
    """Start a script anew from its BOOTSTRAP, before which it has done nothing but import the standard library."""
    frame = sys._getframe()
    while frame.f_globals is not names and frame.f_back:
        frame = frame.f_back
    if names.get("__name__") == "__main__" and (plain := frame.f_code).co_filename not in log.files:
        with open(plain.co_filename, "rb") as file:
            source = file.read()
        if (code := instrumented(source, plain)) is not plain:
            _run(code)


def _run(code: CodeType, **names: Any) -> None:
    """Run the main program and exit, as the interpreter was about to."""
    namespace = vars(sys.modules["__main__"])
    namespace.update(names)
    try:
        exec(code, namespace)
    except Exception as error:
        failure = error
    else:
        raise SystemExit
    _fail(failure)


def _fail(error: BaseException) -> None:
    log.safely(log.raised, error)
    sys.excepthook(type(error), error, error.__traceback__)
    raise SystemExit(1)


_EVENTS: dict[str, Any] = {
    "open": _opened,
    "os.rename": _renamed,
    "cpython.run_file": _run_file,
    "cpython.run_command": _run_command,
    "cpython.run_stdin": _run_stdin,
    "sys.excepthook": lambda hook, kind, error, traceback: log.safely(log.raised, error),
}
