"""`Scenario`, the input of one run of a hook: its events, and the state in which they find it."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import msgspec

from dryrig.explore.observation import Line

# An event as `run_hook` takes it, or the complete payload that is built from one.
HookEvent = dict[str, Any]
# A field of a scenario, and the keys that lead to a value inside it.
Address = tuple[str | int, ...]
# Runs are repeatable, so they all have this session.
SESSION_ID = "5d1c7a52-3b0e-4c8f-9a61-0e2f7b4d8c93"
# Most hooks assume a git repository, and guards let more through on a feature branch.
BRANCH = "work"
FILE_FIELDS = ("files", "home", "temp")
REMOVED: Any = object()


class Assumption(NamedTuple):
    """Something that a hook expects and its CLI never provides. What a hook does only with it shows a mistake.

    `name` is what the hook asked for or compared with, and `real` is what the CLI has in its place, if anything.
    """

    kind: Literal["field", "variable", "tool", "event", "relative-path", "shape", "patch", "own-file", "system"]
    name: str
    real: str
    at: Line

    @property
    def is_likely(self) -> bool:
        """Whether the hook shows that it expects this, by asking for it and not for the real thing."""
        return self.kind == "patch" or (self.kind in ("field", "variable") and bool(self.real))


class Scenario(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    """Before `sent`, each field is the argument of `run_hook` with that name. `earlier` and `event` are its `event`."""

    event: HookEvent
    earlier: tuple[HookEvent, ...] = ()  # All the hooks of the plugin get these first, in the same session.
    files: dict[str, Any] = {}
    home: dict[str, Any] = {}
    env: dict[str, str] = {}
    git: dict[str, Any] = {}
    fake_programs: dict[str, Any] = {}
    transcript: tuple[dict[str, Any], ...] = ()
    temp: dict[str, Any] = {}
    sent: HookEvent = {}  # Merged into the payload after the CLI's rules have shaped it.
    stdin: str | None = None  # Sent in place of the payload.
    assumed: tuple[Assumption, ...] = ()  # Empty if the scenario can really happen.

    @functools.cached_property
    def key(self) -> bytes:
        """Equal for equal scenarios. Its length is the scenario's size."""
        return msgspec.json.encode(self, order="sorted")

    @property
    def state(self) -> list[Address]:
        """The parts other than the event, each of which can be removed by itself."""
        named = [(field, key) for field in (*FILE_FIELDS, "env", "git", "fake_programs") for key in self.get(field)]
        return [*named, *((field,) for field in ("earlier", "transcript") if self.get(field))]

    @property
    def file_names(self) -> list[str]:
        """The paths of its files, as a user would write them."""
        return [*self.files, *(f"~/{path}" for path in self.home), *(f"$TMPDIR/{path}" for path in self.temp)]

    def replace(self, **changes: Any) -> Scenario:
        return msgspec.structs.replace(self, **changes)

    def get(self, field: str | int) -> Any:
        return getattr(self, str(field))

    def put(self, address: Address, value: Any) -> Scenario:
        """Return a copy with `value` at `address`, or with nothing there if it is REMOVED."""
        field, *keys = address
        changed = put_into(self.get(field), keys, value)
        return self.replace(**{str(field): type(self.get(field))() if changed is REMOVED else changed})

    def assuming(self, assumption: Assumption) -> Scenario:
        return self if assumption in self.assumed else self.replace(assumed=(*self.assumed, assumption))


def put_into(holder: Any, keys: list[str | int], value: Any) -> Any:
    """Return a copy of nested data with one value replaced. What is on the way is created, "0" being a list's item."""
    if not keys:
        return value
    key, *rest = keys
    if isinstance(key, int) or key == "0":
        items = list(holder) if isinstance(holder, list | tuple) and holder else [None]
        item = put_into(items[int(key)], rest, value)
        items[int(key) : int(key) + 1] = [] if item is REMOVED else [item]
        return tuple(items) if isinstance(holder, tuple) else items
    mapping = holder if isinstance(holder, dict) else {}
    changed = {**mapping, key: put_into(mapping.get(key), rest, value)}
    return {name: item for name, item in changed.items() if item is not REMOVED}


def leaves(value: Any, address: Address = ()) -> Iterator[tuple[Address, Any]]:
    """Yield each scalar of nested data with its address."""
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*address, key))
    else:
        yield address, value


def merged(base: Any, changes: Any) -> Any:
    """Return nested data with `changes` laid over it."""
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {key: merged(base.get(key), value) for key, value in changes.items()}
    return changes
