"""The library functions that are watched when the hook's own code calls them, however it imported them.

Each has an observer, which gets a `Call`. Nothing in the library is patched.
"""

from __future__ import annotations

import os
import sys

from . import comparisons, documents, log, system
from .log import loaded, record, safely, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .log import At

    Observer = Callable[["Call"], object]

_BUILTIN, _FUNCTION, _METHOD = type(len), type(lambda: 0), type(os.environ.get)
_ALIASES = {"genericpath": "path", "posixpath": "path", "posix": "os", "_io": "io", "_sitebuiltins": "builtins"}
_ALIASES.update(regex="re", _regex="re", orjson="json", ujson="json", simplejson="json", _frozen_importlib="importlib")
_SEARCHES = "search match fullmatch findall finditer split sub subn"
# By the function's name, and then by its package or the type of its object: how to run it, and its observer.
_WATCHED: dict[str, dict[str, tuple[Callable[[Call, Observer], Any], Observer]]] = {}


class Call:
    """One call. `owner` is the object of a method, and `has_literal` tells whether its first argument is a literal."""

    arguments: tuple[Any, ...]
    options: dict[str, Any]
    result: Any = None

    def __init__(self, at: At, function: Any, owner: Any, has_literal: bool) -> None:
        self.at, self.function, self.owner, self.has_literal = at, function, owner, has_literal

    @property
    def name(self) -> str:
        return str(self.function.__name__)

    def get(self, index: int, name: str = "", default: Any = None) -> Any:
        return self.arguments[index] if index < len(self.arguments) else self.options.get(name, default)

    def run(self) -> Any:
        self.result = self.function(*self.arguments, **self.options)
        return self.result


def watch(function: Any, at: At, has_literal: bool) -> Any:
    """Return what the hook is to call in place of `function`: nearly always the function itself."""
    kind, owner = type(function), None
    kind = _BUILTIN if kind.__base__ is _BUILTIN else kind
    if kind is _BUILTIN or kind is _METHOD or kind is _FUNCTION or kind is type:
        by_home = _WATCHED.get(getattr(function, "__name__", ""))
    else:
        by_home = _WATCHED["exit"] if kind.__name__ == "Quitter" else None
    if not by_home:
        return function
    home = getattr(function, "__module__", None)
    if kind is _METHOD or (kind is _BUILTIN and home is None):
        owner = function.__self__
        module = type(owner).__module__
        home = type(owner).__name__ if module == "builtins" else module
        home = home if kind is _BUILTIN or owner is os.environ else function.__module__
    package = str(home).partition(".")[0]
    if (entry := by_home.get(_ALIASES.get(package, package))) is None:
        return function
    if kind is _FUNCTION and function.__code__.co_filename in log.files:
        return function

    def watched(*arguments: Any, **options: Any) -> Any:
        call = Call(at, function, owner, has_literal)
        call.arguments, call.options = arguments, options
        return entry[0](call, entry[1])

    return watched


def _after(call: Call, observe: Observer) -> Any:
    call.run()
    safely(observe, call)
    return call.result


def _before(call: Call, observe: Observer) -> Any:
    safely(observe, call)
    return call.run()


def _on(home: str, names: str, observe: Observer, run: Callable[[Call, Observer], Any] = _after) -> None:
    for name in names.split():
        _WATCHED.setdefault(name, {})[home] = run, observe


def _regex(call: Call) -> None:
    index = 1 if call.name.startswith("sub") else 0
    compiled = call.owner
    if compiled is None:
        index += 1
        flags = call.get(index + (2 if call.name in ("sub", "subn", "split") else 1), "flags", 0)
        compiled = loaded(call.function.__module__).compile(call.get(0, "pattern"), flags)
    comparisons.regex(call.at, call.name, compiled, call.get(index, "string"), call.result)


def _glob_test(call: Call) -> None:
    subject, pattern = (call.owner, call.get(0)) if call.owner else (call.get(0, "name"), call.get(1, "pat"))
    comparisons.compared(call.at, "glob", subject, pattern, call.result)


_on("re", _SEARCHES, _regex)
_on(
    "str",
    "startswith endswith removeprefix removesuffix find rfind index count partition rpartition split",
    lambda call: comparisons.string_method(call.at, call.name, call.owner, call.get(0, "sep", "")),
    _before,
)
_on("fnmatch", "fnmatch fnmatchcase", _glob_test)
_on("fnmatch", "filter", lambda call: comparisons.glob_filter(call.at, *call.arguments))
_on("pathlib", "match full_match", _glob_test)
_on("pathlib", "is_relative_to", lambda c: comparisons.compared(c.at, "prefix", c.owner, c.get(0), c.result))
_on(
    "pathlib",
    "relative_to",
    lambda c: comparisons.string_method(c.at, "startswith", str(c.owner), str(c.get(0))),
    _before,
)
for _home in ("set", "frozenset"):
    _on(_home, "intersection isdisjoint issubset issuperset", lambda c: comparisons.overlap(c.at, c.owner, c.get(0)))


class _Reader:
    """Stands in for the file that `json.load` reads, to learn the text."""

    def __init__(self, at: At, file: Any) -> None:
        self.at, self.file = at, file

    def read(self) -> Any:
        self.content = self.file.read()
        safely(system.read, self.at, self.file, self.content, True)
        return self.content


def _with_reader(call: Call, observe: Observer) -> Any:
    if not call.arguments or not hasattr(call.arguments[0], "read"):
        return call.run()
    call.arguments = (_Reader(call.at, call.arguments[0]), *call.arguments[1:])
    return _after(call, observe)


def _get(call: Call) -> None:
    documents.look_up(call.at, os.environ if call.owner is None else call.owner, call.get(0, "key"), call.has_literal)
    documents.stands_in(call.at, call.get(1))


def _expand(call: Call) -> None:
    for part in os.fspath(call.get(0)).split("$")[1:]:
        name = "".join([c if c.isalnum() or c == "_" else " " for c in part.lstrip("{")]).partition(" ")[0]
        if name and call.has_literal:
            documents.look_up(call.at, os.environ, name, True)


_on("json", "loads", lambda call: documents.parsed(call.get(0, "s"), call.result))
_on("json", "load", lambda call: documents.parsed(call.get(0).content, call.result), _with_reader)
_on("dict", "get pop setdefault", _get, _before)
_on("os", "get getenv pop setdefault", _get, _before)
_on("path", "expandvars", _expand)
_on("dict", "copy", lambda call: documents.copied(call.owner, call.result))
_on("builtins", "dict", lambda call: documents.copied(call.get(0), call.result))
_on("copy", "copy deepcopy", lambda call: documents.copied(call.get(0), call.result))


def _path_use(use: str, kind: str) -> Observer:
    return lambda call: system.used(call.at, call.owner or call.get(0, "path", "."), use, kind)


for _home in ("os", "path", "pathlib"):
    _on(_home, "exists lexists stat lstat access getmtime islink is_symlink", _path_use("test", "any"), _before)
    _on(_home, "isfile is_file getsize", _path_use("test", "file"), _before)
    _on(_home, "isdir is_dir chdir", _path_use("test", "folder"), _before)
    _on(_home, "listdir scandir walk iterdir", _path_use("list", "folder"), _before)
    _on(_home, "mkdir makedirs", _path_use("write", "folder"), _before)
    _on(_home, "remove unlink", _path_use("write", "file"), _before)
_on("glob", "glob iglob", lambda call: system.globbed(call.at, call.options.get("root_dir"), call.get(0, "pathname")))
_on("pathlib", "glob", lambda call: system.globbed(call.at, call.owner, call.get(0, "pattern")))
_on("pathlib", "rglob", lambda call: system.globbed(call.at, call.owner / "**", call.get(0, "pattern")))


def _print(call: Call) -> None:
    words = [str(word) if type(word) in (dict, list) else text(word) or "" for word in call.arguments]
    content = call.options.get("sep", " ").join(words) + call.options.get("end", "\n")
    system.printed(call.at, call.options.get("file") or sys.stdout, content)


def _dump(call: Call) -> None:
    if call.get(1, "fp") is sys.stdout or call.get(1, "fp") is sys.stderr:
        system.printed(call.at, call.get(1, "fp"), loaded("json").dumps(call.get(0, "obj"), default=lambda _: None))


def _leave(call: Call) -> None:
    system.exited(call.at, call.get(0))
    log.end()


_on("io", "read readlines", lambda call: system.read(call.at, call.owner, call.result, not call.arguments))
_on("io", "readline read1", lambda call: system.read(call.at, call.owner, call.result, False))
_on("os", "read", lambda call: system.read(call.at, call.get(0), call.result, False))
_on("builtins", "input", lambda call: system.read(call.at, 0, True, False))
_on("builtins", "print", _print)
_on("json", "dump", _dump)
_on("io", "write", lambda call: system.printed(call.at, call.owner, call.get(0)))
_on("os", "write", lambda call: system.printed(call.at, call.get(0), call.get(1)))
_on("sys", "exit", lambda call: system.exited(call.at, call.get(0)), _before)
_on("builtins", "exit SystemExit", lambda call: system.exited(call.at, call.get(0, "code")), _before)
_on("os", "_exit", _leave, _before)


def _waiting(call: Call, observe: Observer) -> Any:
    """Run a program to its end. If that raises, the exception is the result, since it has the status and output."""
    descriptor = system.keep_stderr(call.options)
    try:
        return call.run()
    except Exception as error:
        call.result = error
        raise
    finally:
        if descriptor is not None:
            call.options["discarded"] = os.pread(descriptor, log.MAX_TEXT, 0)
            os.close(descriptor)
        safely(observe, call)


def _finished(call: Call) -> None:
    result, options = call.result, call.options
    status, stdout, stderr = (getattr(result, name, None) for name in ("returncode", "stdout", "stderr"))
    if call.name in ("system", "getoutput", "getstatusoutput"):
        options = {"shell": True}
    if type(result) is int:
        status = os.WEXITSTATUS(result) if call.name == "system" else result
    elif type(result) is tuple:
        status, stdout = result
    elif type(result) in (str, bytes):
        status, stdout = 0 if call.name == "check_output" else None, result
    system.started(call.at, call.get(0, "args"), options, (status, stdout, options.get("discarded", stderr)))


def _communicated(call: Call) -> None:
    command = call.owner.args
    system.started(call.at, command, {"shell": type(command) is str}, (call.owner.returncode, *call.result))


def _exec(call: Call) -> None:
    words = call.get(1) if call.name.startswith("execv") else [w for w in call.arguments[1:] if type(w) is not dict]
    system.started(call.at, [call.get(0), *words[1:]], {})
    log.end()


def _which(call: Call) -> None:
    record("programused", call.at, argv=(text(call.get(0, "cmd")),), found=bool(call.result), is_lookup=True)


_on("subprocess", "run call check_call check_output getoutput getstatusoutput", _finished, _waiting)
_on("os", "system", _finished, _waiting)
_on("subprocess", "Popen", lambda call: system.started(call.at, call.get(0, "args"), call.options), _before)
_on("subprocess", "communicate", _communicated)
_on("os", "popen", lambda call: system.started(call.at, call.get(0), {"shell": True}), _before)
_on("asyncio", "create_subprocess_exec", lambda call: system.started(call.at, call.arguments, call.options), _before)
_on("asyncio", "create_subprocess_shell", lambda call: system.started(call.at, call.get(0), {"shell": True}), _before)
_on("os", "execv execve execvp execvpe execl execle execlp execlpe", _exec, _before)
_on("shutil", "which", _which)
_on("importlib", "find_spec", lambda c: record("moduleloaded", c.at, name=c.get(0, "name"), found=bool(c.result)))


def _compile(source: Any, name: Any, mode: str, *arguments: Any, **options: Any) -> Any:
    """Compile as a dispatcher asks, and instrument the result if it is a whole file of the hook's."""
    if len(arguments) < 2:
        options.setdefault("dont_inherit", True)  # It would inherit this file's future imports.
    code = compile(source, name, mode, *arguments, **options)
    is_file = mode == "exec" and type(source) in (str, bytes) and hasattr(code, "co_code")
    return loaded("_dryrig.launch").instrumented(source, code) if is_file else code


_on(
    "builtins",
    "compile",
    id,
    lambda call, _: _compile(*call.arguments, **call.options) if len(call.arguments) > 2 else call.run(),
)
_on("runpy", "run_path", lambda _: setattr(loaded("runpy"), "compile", _compile), _before)


def _start_thread(_: Call) -> None:
    threading = loaded("threading")
    if (report := threading.excepthook).__module__ == "_thread":

        def excepthook(failure: Any) -> None:
            safely(log.raised, failure.exc_value)
            report(failure)

        threading.excepthook = excepthook


_on("threading", "start", _start_thread, _before)
