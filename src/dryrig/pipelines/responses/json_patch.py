"""JSON Patch (RFC 6902), with a limit on `copy`. Import this module lazily, because the library is slow to load."""

from __future__ import annotations

from typing import Any

import msgspec
from jsonpath import JSONPatch, JSONPatchError, JSONPointer, JSONPointerError, JSONPointerKeyError

from dryrig.core.text import quote, shorten
from dryrig.pipelines.responses.json_values import JsonObject, Malformed, clone, required

# Each `copy` can double a document, so a short patch could otherwise fill the memory.
MAX_COPIED_BYTES = 4 * 2**20


class _StandardPointer(JSONPointer):
    """A pointer without the library's extension, by which `#name` and `~name` resolve to the name of a key."""

    def _getitem(self, obj: Any, key: str) -> Any:
        if key.startswith(("#", "~")) and not (type(obj) is dict and key in obj):
            raise JSONPointerKeyError(key)
        return super()._getitem(obj, key)


class Patcher:
    """Applies the patches of one response, which share the limit on `copy`."""

    def __init__(self) -> None:
        self._copied_bytes = 0

    def apply(self, document: Any, operations: list[JsonObject]) -> Any:
        """Change `document` in place. Return it, or the value that replaced it."""
        # In a wrapper, a document that is a string is not parsed, and the whole document can be removed.
        root = {"": document}
        for operation in operations:
            try:
                self._build(operation, root).apply(root)
            except (JSONPatchError, JSONPointerError, ValueError) as error:
                path = quote(operation["path"])
                raise Malformed(f"the patch does not apply at {path}: {shorten(str(error))}") from None
            except RecursionError:
                raise Malformed("the patched state is nested too deeply") from None
        return root.get("")

    def _build(self, operation: JsonObject, root: JsonObject) -> JSONPatch:
        kind, path = required(operation, "op", str), _pointer(operation, "path")
        if kind == "remove":
            return JSONPatch().remove(path)
        if kind == "move":
            return JSONPatch().move(_pointer(operation, "from"), path)
        if kind == "copy":
            encoded = msgspec.json.encode(_pointer(operation, "from").resolve(root))
            self._copied_bytes += len(encoded)
            if self._copied_bytes > MAX_COPIED_BYTES:
                raise Malformed(f"patches copy more than the limit of {MAX_COPIED_BYTES // 2**20} MiB")
            return JSONPatch().add(path, msgspec.json.decode(encoded))
        build = {"add": JSONPatch.add, "replace": JSONPatch.replace, "test": JSONPatch.test}.get(kind)
        if build is None:
            raise Malformed(f"unknown patch operation {quote(kind)}")
        if "value" not in operation:
            raise Malformed("`value` is missing")
        return build(JSONPatch(), path, clone(operation["value"]))


def _pointer(operation: JsonObject, key: str) -> JSONPointer:
    path = required(operation, key, str)
    if path and not path.startswith("/"):
        raise Malformed(f"`{key}` must start with a slash, not {quote(path)}")
    return _StandardPointer(f"/{path}", unicode_escape=False)
