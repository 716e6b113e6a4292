"""Validation of the arguments that `run_agent` and `run_hook` share."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from dryrig.core.errors import InvalidInput
from dryrig.core.text import quote
from dryrig.core.trace import workspace_path
from dryrig.files.validation import inside

# The limits of Linux, less room for the workspace's own path.
_MAX_NAME_BYTES, _MAX_PATH_BYTES = 255, 3072
_RULE_IN_LIST = re.compile(r"[^\s,(]+(?:\(.*?\)(?=[\s,]|$))?")


def rules_in(allowed_tools: Iterable[str]) -> list[str]:
    """Return each rule by itself. One item may hold several, as on a command line."""
    return [text for item in allowed_tools for text in _RULE_IN_LIST.findall(item)]


def checked_files(
    files: object, name: str = "files", *, normalize: Callable[[Any], str] = workspace_path, may_delete: bool = False
) -> dict[str, Any]:
    """Validate an argument that maps paths to contents, and return it with normalised paths.

    With `may_delete`, a content may be None.
    """
    if not isinstance(files, Mapping | None):
        raise InvalidInput(f"{name} must map paths to their content", path=(name,))
    checked: dict[str, Any] = {}
    written: dict[str, str] = {}
    for path, content in (files or {}).items():
        with inside(name, str(path)):
            if not isinstance(path, str | os.PathLike) or (normal := normalize(path)) == normalize("."):
                raise InvalidInput(f"{name}: {path!r} is not the path of a file")
            if problem := _path_problem(str(path), normal, written):
                raise InvalidInput(f"{name}: {quote(str(path))} {problem}")
            if not isinstance(content, str | bytes | Mapping | list) and not (may_delete and content is None):
                problem = f"{name}: the content of {path} must be text, or a mapping or list to write as JSON"
                raise InvalidInput(f"{problem}; put it in quotes")
            try:
                if isinstance(content, Mapping | list):
                    json.dumps(dict(content) if isinstance(content, Mapping) else content)
            except (TypeError, ValueError, RecursionError) as error:
                raise InvalidInput(f"{name}: {path} cannot be written as JSON: {error}") from None
            checked[normal], written[normal] = content, str(path)
    for normal, path in written.items():
        if other := file_in_the_way(normal, checked):
            raise InvalidInput(f"{name}: {other} cannot be both a file and the folder of {normal}", path=(name, path))
    return checked


def _path_problem(path: str, normal: str, earlier: Mapping[str, str]) -> str | None:
    encoded = normal.encode(errors="replace")
    if len(encoded) > _MAX_PATH_BYTES or max(map(len, encoded.split(b"/"))) > _MAX_NAME_BYTES:
        return "is too long for a path"
    if path.endswith("/"):
        return "is a folder; name a file in it"
    if normal.startswith("{home}/"):
        return "is not in the workspace; give it in `home`"
    return f"is the same file as {quote(earlier[normal])}" if normal in earlier else None


def file_in_the_way(path: str, files: Collection[str]) -> str | None:
    """Return the one of `files` that `path` needs as a folder, if there is one."""
    while path := path.rpartition("/")[0]:
        if path in files:
            return path
    return None
