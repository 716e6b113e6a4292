"""Loads the instrument. The interpreter compiles this file in every process, so it is short."""

import _imp
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_FOLDER = os.path.dirname(os.path.dirname(__file__)) + "/runtime"
_CACHE, _LOG = os.environ.get("DRYRIG_TRACE_CACHE"), os.environ.get("DRYRIG_TRACE_LOG", "")


def cached(key: bytes, build: "Callable[[], Any]") -> "Any":
    """Return the code that `build` compiles. An earlier run may have left it for this version of Python."""
    name = _imp.source_hash(sys.hexversion, key).hex()
    try:
        with open(f"{_CACHE}/{name}.cache", "rb") as kept:
            return marshal.loads(kept.read())
    except (OSError, EOFError, ValueError):
        pass
    code, path = build(), f"{os.path.dirname(_LOG)}/{name}"
    try:
        with open(f"{path}.{os.getpid()}", "wb") as file:
            file.write(marshal.dumps(code))
        os.rename(file.name, f"{path}.cache")
    except OSError:
        pass
    return code


def load(name: str) -> "Any":
    def build() -> "Any":
        with open(f"{_FOLDER}/{name}.py", "rb") as file:
            return compile(file.read(), file.name, "exec")

    module = sys.modules[f"_dryrig.{name}"] = type(sys)(f"_dryrig.{name}")
    module.__package__ = "_dryrig"
    setattr(sys.modules["_dryrig"], name, module)
    exec(cached(name.encode(), build), vars(module))
    return module


if _LOG and "_dryrig" not in sys.modules and sys.hexversion >= 0x030800F0:
    sys.modules["_dryrig"] = type(sys)("_dryrig")
    for _name in ("log", "comparisons", "documents", "system", "calls", "probe"):
        load(_name)
    load("launch").install(cached, load)
    if "names" in globals():  # A script's own first statement started this file.
        sys.modules["_dryrig.launch"].resume(globals()["names"])

# Make way for the module of the same name that this one hides.
if globals().get("__name__") == "sitecustomize":
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    _own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
        sys.modules[__name__] = _own
