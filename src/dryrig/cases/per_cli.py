"""A case whose `cli` is a list stands for one case under each of them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from dryrig.core.errors import InvalidInput


def per_cli(data: Any, sections: Iterable[str]) -> list[tuple[str, Any]]:
    """Each CLI, with the case as it would be written for that one alone. Any other case comes back with no name."""
    for key in sections if isinstance(data, dict) else ():
        if isinstance(section := data.get(key), dict) and isinstance(names := section.get("cli"), list):
            if not names or not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
                raise InvalidInput("cli is one name, or a list of different names", path=(key, "cli"))
            return [(name, {**data, key: {**section, "cli": name}}) for name in names]
    return [("", data)]
