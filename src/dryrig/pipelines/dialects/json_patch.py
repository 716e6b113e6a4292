"""JSON Patch (RFC 6902), in which AG-UI sends changes to its state."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from dryrig.core.text import quote
from dryrig.pipelines.dialects.values import Malformed, Object, decode, required

# Each `copy` can double a document, so a short patch could otherwise fill the memory.
MAX_COPIED_BYTES = 4 * 2**20

_INDEX = re.compile("0|[1-9][0-9]{0,9}")


class Patcher:
    """Applies the patches of one response."""

    def __init__(self) -> None:
        self._copied_bytes = 0

    def apply(self, document: Any, operations: list[Object]) -> Any:
        """Change `document` in place and return it, or what has replaced it."""
        root = {"": document}
        try:
            for operation in operations:
                self._apply(root, operation)
        except RecursionError:
            raise Malformed("the patched state is nested too deeply") from None
        return root.get("")

    def _apply(self, root: Object, operation: Object) -> None:
        kind, path = required(operation, "op", str), required(operation, "path", str)
        if kind in ("add", "replace", "test") and "value" not in operation:
            raise Malformed("`value` is missing")
        if kind == "add":
            _add(root, path, clone(operation["value"]))
        elif kind == "move":
            holder, key = _locate(root, required(operation, "from", str))
            _add(root, path, holder.pop(key))
        elif kind == "copy":
            holder, key = _locate(root, required(operation, "from", str))
            encoded = msgspec.json.encode(holder[key])
            self._copied_bytes += len(encoded)
            if self._copied_bytes > MAX_COPIED_BYTES:
                raise Malformed(f"patches copy more than the limit of {MAX_COPIED_BYTES // 2**20} MiB")
            _add(root, path, decode(encoded))
        elif kind == "replace":
            holder, key = _locate(root, path)
            holder[key] = clone(operation["value"])
        elif kind == "remove":
            holder, key = _locate(root, path)
            del holder[key]
        elif kind == "test":
            holder, key = _locate(root, path)
            if holder[key] != operation["value"]:
                raise Malformed(f"the patch's test of {quote(path)} fails")
        else:
            raise Malformed(f"unknown patch operation {quote(kind)}")


def clone(value: Any) -> Any:
    """A copy to patch, so that the event it came in stays as it was sent."""
    return msgspec.json.decode(msgspec.json.encode(value))


def _add(root: Object, path: str, value: Any) -> None:
    holder, key = _locate(root, path, adding=True)
    if type(holder) is list:
        holder.insert(key, value)
    else:
        holder[key] = value


def _locate(root: Object, path: str, *, adding: bool = False) -> tuple[Any, Any]:
    """The container that `path` ends in, and the key or index there."""
    steps = path.split("/")
    holder: Any = None
    key: Any = None
    for number, step in enumerate(steps, start=1):
        holder = root if number == 1 else holder[key]
        may_be_new = adding and number == len(steps) and (number > 1 or not step)
        if type(holder) is dict:
            key = step.replace("~1", "/").replace("~0", "~")
            found = may_be_new or key in holder
        elif type(holder) is list and (step == "-" or _INDEX.fullmatch(step)):
            key = len(holder) if step == "-" else int(step)
            found = key < len(holder) + may_be_new
        else:
            found = False
        if not found:
            raise Malformed(f"the patch names {quote(path)}, which does not exist")
    return holder, key
