"""`Scenario`, the input of one run of a hook: its events, and the state in which they find it."""

from __future__ import annotations

import functools
from typing import Any

import msgspec

# An event as `run_hook` takes it, or the complete payload that is built from one.
HookEvent = dict[str, Any]
# Runs are repeatable, so they all have this session.
SESSION_ID = "5d1c7a52-3b0e-4c8f-9a61-0e2f7b4d8c93"


class Scenario(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    """Each field is the argument of `run_hook` with that name. `earlier` and `event` together are its `event`."""

    event: HookEvent
    earlier: tuple[HookEvent, ...] = ()  # All the hooks of the plugin get these first, in the same session.
    files: dict[str, Any] = {}
    home: dict[str, Any] = {}
    env: dict[str, str] = {}
    git: dict[str, Any] = {}
    fake_programs: dict[str, Any] = {}
    transcript: tuple[dict[str, Any], ...] = ()

    @functools.cached_property
    def key(self) -> bytes:
        """Equal for equal scenarios. Its length is the scenario's size."""
        return msgspec.json.encode(self, order="sorted")

    def replace(self, **changes: Any) -> Scenario:
        return msgspec.structs.replace(self, **changes)
