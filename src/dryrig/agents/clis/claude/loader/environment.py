"""The variables that a project's settings give to its hooks."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

# The CLI takes none of these from a project, in any letter case, and keeps telemetry's settings from its hooks.
_WITHHELD = re.compile(
    r"HOME(DRIVE|PATH)?|TMP(DIR)?|TEMP|USERPROFILE|(LOCAL)?APPDATA|PROGRAMDATA|COMSPEC|SYSTEMROOT"
    r"|XDG_(CONFIG_HOME|DATA_HOME|CACHE_HOME|STATE_HOME|RUNTIME_DIR)|CLAUDE_(CONFIG_DIR|CODE_TMPDIR)|OTEL_.*",
    re.IGNORECASE,
)


def project_environment(settings: Mapping[str, Any]) -> dict[str, str]:
    """Values are passed on as written: no variable in them is expanded."""
    env = {}
    for name, value in settings.get("env", {}).items():
        text = _as_text(value)
        if name and "=" not in name and "\0" not in name + text and not _WITHHELD.fullmatch(name):
            env[_well_formed(name)] = _well_formed(text)
    return env


def _as_text(value: Any) -> str:
    """As JavaScript's String() writes it."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, list):
        return ",".join("" if item is None else _as_text(item) for item in value)
    if isinstance(value, dict):
        return "[object Object]"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _well_formed(text: str) -> str:
    """JSON can hold half a surrogate pair, and an environment cannot."""
    return text.encode(errors="replace").decode()
