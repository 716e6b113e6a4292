"""Regular expressions that are compiled at first use. A run uses few of them, so this shortens start-up."""

from __future__ import annotations

import re
from typing import Any, cast


class _LazyPattern:
    def __init__(self, source: str, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, value)
        return value


def lazy_pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    """Return a pattern that compiles itself on demand. Call its methods: the functions of `re` do not accept it."""
    return cast("re.Pattern[str]", _LazyPattern(source, flags))
