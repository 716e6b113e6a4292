"""What a check says did not happen."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import msgspec

from dryrig.core.events import ToolCall

# `text` and `cards` are those of an answer. `writes` may be anywhere, and `files` at one path of the workspace.
Kind = Literal[
    "text", "cards", "calls", "firings", "refusals", "files", "writes", "egress", "requests", "turns", "delay"
]


class Absence(msgspec.Struct, frozen=True):
    of: Kind
    # For text: whether a string holds what the check looks for.
    finds: Callable[[str], object] | None = None
    # The template of cards, the event of firings, or the path of files that must not exist.
    name: str | None = None
    # The calls that tried to bring it about. None if that cannot be told, so that any call may have.
    attempts: tuple[ToolCall, ...] | None = None
