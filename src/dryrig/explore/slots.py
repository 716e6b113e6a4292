"""`Slot`, one value of a scenario that the search can change, and the slots that a run's input has."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

from dryrig.explore.events import EventFactory
from dryrig.explore.payloads import GENERATED
from dryrig.explore.run import Run
from dryrig.explore.scenario import BRANCH, FILE_FIELDS, Address, Scenario, leaves, put_into

# The stem of each file whose name is made up, and so may be changed.
SAMPLE = "sample"
_NAMES = ("hook_event_name", "tool_name")
_PATH_KEYS = ("file_path", "notebook_path", "path")

# A `line` is a command or a prompt, `lines` the content of a file, and a `name` cannot take further words.
SlotKind = Literal["line", "lines", "path", "name"]


class Slot(NamedTuple):
    """`value` is what the hook sees. `put` returns the scenario with another value, or None if there can be none."""

    address: Address
    value: Any
    kind: SlotKind
    put: Callable[[Any], Scenario | None]
    is_absent: bool = False  # The hook asked for it in vain, and `put` creates it.

    @property
    def text(self) -> str:
        """The value as an instrument writes it."""
        return self.value if isinstance(self.value, str) else "" if self.value is None else json.dumps(self.value)


def slots_of(run: Run, events: EventFactory) -> list[Slot]:
    """Return the slots of a run's scenario, those of its event's main text first."""
    slots = sorted(_event_slots(run, events), key=lambda slot: slot.address != events.text_address(run.event))
    # The file that a call reads or is about to change is no part of its event.
    implied = {path: text for path, text in events.files_for(run.event).items() if path not in run.scenario.files}
    on_disk = [
        Slot(("files", path), text, "lines", partial(run.scenario.put, ("files", path)))
        for path, text in implied.items()
    ]
    return [*slots, *(on_disk if events.is_guard or events.target(run.event) == "read" else ()), *_state_slots(run)]


def _event_slots(run: Run, events: EventFactory) -> Iterator[Slot]:
    scenario = run.scenario
    event = events.completed(run.event, run.payload)
    for address, value in leaves(event):
        if address[0] in GENERATED or address[0] in _NAMES:
            continue
        is_path = address[-1] in _PATH_KEYS and isinstance(value, str)
        if is_path and not value.startswith(("/", "~")):
            value = f"{run.project}/{value}"

        def put(new: Any, address: Address = address, is_path: bool = is_path) -> Scenario | None:
            new = _relative(new, run) if is_path and isinstance(new, str) else new
            changed = {**run.event, str(address[0]): put_into(event[str(address[0])], list(address[1:]), new)}
            return scenario.replace(event=changed) if events.is_possible(changed) else None

        yield Slot(("event", *address), value, "path" if is_path else events.kind_of_text(run.event, address), put)


def _relative(path: str, run: Run) -> str:
    return path.removeprefix(f"{run.project}/").replace(f"{run.home}/", "~/", 1)


def _state_slots(run: Run) -> Iterator[Slot]:
    scenario = run.scenario
    for field in ("sent", "env", *FILE_FIELDS, "fake_programs", "transcript", "git"):
        for address, value in leaves(scenario.get(field), (field,)):
            if address == ("git", "branch") or value is None:
                continue
            is_content = field == "git" or (address[-1] == "stdout" if field == "fake_programs" else len(address) == 2)
            is_content = is_content and field not in ("sent", "env")
            kind: SlotKind = "lines" if is_content else "path" if address[-1] in _PATH_KEYS else "line"
            kind = "name" if address[-1] == "tool" else kind
            yield Slot(address, value, kind, partial(scenario.put, address))
    yield Slot(("git", "branch"), scenario.git.get("branch", BRANCH), "name", partial(scenario.put, ("git", "branch")))
    for name in dict.fromkeys(name for key in ("staged", "untracked") for name in scenario.git.get(key, ())):
        yield Slot(("git", name), name, "path", partial(_with_changed_file, scenario, name))
    for field, folder in run.folders.items():
        for name in scenario.get(field):
            if SAMPLE in name:
                put = partial(_with_renamed_file, scenario, field, folder, name)
                yield Slot((field, name, ""), f"{folder}/{name}", "path", put)


def _with_changed_file(scenario: Scenario, old: str, new: Any) -> Scenario:
    def renamed(files: Any) -> Any:
        return {str(new).lstrip("/"): files[old]} if isinstance(files, dict) and old in files else files

    return scenario.replace(git={key: renamed(files) for key, files in scenario.git.items()})


def _with_renamed_file(scenario: Scenario, field: str, folder: str, old: str, new: Any) -> Scenario | None:
    parent, name = old.rpartition("/")[0], str(new).rpartition("/")[2]
    files = {f"{parent}/{name}".lstrip("/") if key == old else key: item for key, item in scenario.get(field).items()}
    return scenario.replace(**{field: files}) if name else None
