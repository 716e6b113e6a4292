"""What a check says did not happen."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import msgspec


class Absence(msgspec.Struct, frozen=True):
    of: Literal["action", "text", "cards"]
    # For text: whether a string holds what the check looks for.
    finds: Callable[[str], object] | None = None
    # For cards: the template, if the check names one.
    name: str | None = None
