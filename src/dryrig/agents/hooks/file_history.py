"""`FileHistory`: what each event of a hook session did to the files, and what the session did as a whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from dryrig.core.events import AnyEvent, FileState, SentEvent
from dryrig.core.home_record import HomeRecord, is_in_home
from dryrig.sandbox.home import written


class FileHistory:
    """The states of the workspace and the home after each event. Each change is relative to the event before."""

    def __init__(self) -> None:
        # All the states after the first event, and only the changes after the others.
        self._states: list[list[FileState]] = []
        self._homes: list[HomeRecord] = []
        # Each path's latest change, or else its first state.
        self._latest: dict[str, FileState] = {}

    def add(self, files: list[FileState], home: HomeRecord) -> None:
        if self._homes:
            files = [state for state in files if state.change != "unchanged"]
            home = replace(home, files=tuple(state for state in home.files if state.change != "unchanged"))
        # A script that does not expand the tilde makes a folder named `~`, which must not pass for the home.
        files = [replace(state, path=f"./{state.path}") if is_in_home(state.path) else state for state in files]
        self._states.append([*files, *home.files])
        self._homes.append(home)
        self._latest |= {state.path: state for state in self._states[-1]}

    def with_files(self, events: Iterable[AnyEvent]) -> Iterator[AnyEvent]:
        """Yield the events of the session, with the files filled in in each `SentEvent`."""
        records = zip(self._states, self._homes, strict=True)
        for event in events:
            if isinstance(event, SentEvent):
                states, home = next(records)
                files = tuple(state for state in states if self._latest[state.path].change != "unchanged")
                yield replace(event, files=files, home_written=written(home))
            else:
                yield event

    def overall(self) -> tuple[list[FileState], HomeRecord]:
        """Return the final states of the workspace and the home, with each change relative to the session's start."""
        at_start = {state.path for state in self._states[0] if state.change != "created"}
        files: list[FileState] = []
        in_home: list[FileState] = []
        for path, state in sorted(self._latest.items()):
            if state.change in ("created", "modified"):
                state = replace(state, change="modified" if path in at_start else "created")
            if state.change != "deleted" or path in at_start:
                if is_in_home(path):
                    in_home.append(state)
                else:
                    files.append(replace(state, path=path.removeprefix("./")))
        unlisted = sorted({folder for home in self._homes for folder in home.unlisted})
        return files, replace(self._homes[-1], files=tuple(in_home), unlisted=tuple(unlisted))
