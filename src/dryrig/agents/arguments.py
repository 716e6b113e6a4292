"""Validation of the arguments that `run_agent` and `run_hook` share."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from dryrig.core.errors import InvalidInput
from dryrig.core.trace import workspace_path
from dryrig.files.validation import inside


def checked_files(files: object) -> dict[str, Any]:
    """Validate the `files` argument, and return it with normalised paths."""
    if not isinstance(files, Mapping | None):
        raise InvalidInput("files must map paths to their content", path=("files",))
    checked = {}
    for name, content in (files or {}).items():
        with inside("files", str(name)):
            if not isinstance(name, str | os.PathLike) or workspace_path(name) == ".":
                raise InvalidInput(f"files: {name!r} is not the path of a file")
            if not isinstance(content, str | bytes | Mapping | list):
                raise InvalidInput(f"files: the content of {name} must be text, or a mapping or list to write as JSON")
            try:
                if isinstance(content, Mapping | list):
                    json.dumps(dict(content) if isinstance(content, Mapping) else content)
            except (TypeError, ValueError, RecursionError) as error:
                raise InvalidInput(f"files: {name} cannot be written as JSON: {error}") from None
            checked[workspace_path(name)] = content
    return checked
