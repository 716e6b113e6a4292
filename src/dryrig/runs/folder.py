"""A run's folder: `run.json` says what was asked for, and `trials.jsonl` gains a line as each trial finishes."""

from __future__ import annotations

import contextlib
import fcntl
import os
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Self, TypeVar

import msgspec

from dryrig.core.errors import InvalidInput, Place
from dryrig.core.events import FileState, StreamEvent
from dryrig.core.redaction import Redactor
from dryrig.core.trace import Trace
from dryrig.files.documents import display_path, read_bytes
from dryrig.files.storage import (
    STATE_FOLDER,
    make_private,
    make_state_folder,
    open_private,
    read_stored,
    refuse_newer,
    write_whole,
    writing,
)
from dryrig.runs.results import TrialResult

FOLDER_FORMAT = 1
# Given with `--resume`, these hold from then on. Those that choose cases or trials hold for that one command.
_LASTING_OPTIONS = ("url", "model", "base_url", "judge_model", "judge_url", "max_cost", "is_max_cost_known")

_T = TypeVar("_T")


class Selection(msgspec.Struct, frozen=True, kw_only=True):
    """Which cases a run takes. `paths` are relative to the run's folder, so that a project can be moved."""

    paths: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    trials: int | None = None
    shard: tuple[int, int] | None = None
    # What `--url` gave. Empty if it may hold a key, which is never saved.
    url: str | None = None
    # A run of `dryrig eval`, and what its options gave. With `from_lock`, it scored the lock and ran nothing.
    live: bool = False
    from_lock: bool = False
    model: str | None = None
    base_url: str | None = None
    judge_model: str | None = None
    judge_url: str | None = None
    max_cost: Annotated[float, msgspec.Meta(ge=0)] | None = None
    # The first release did not save its limit.
    is_max_cost_known: bool = False


class _Resumed(msgspec.Struct, frozen=True):
    """`resumed.json`: the options that a resumed run was given in place of its first ones."""

    format: int
    options: Selection


class Header(msgspec.Struct, frozen=True, kw_only=True):
    format: int
    version: str = ""
    started_at: str = ""
    selection: Selection = Selection()


class SavedTrial(msgspec.Struct, frozen=True):
    result: TrialResult
    # Left as text until someone asks, since traces are most of a folder.
    trace: msgspec.Raw = msgspec.Raw(b"null")

    def read_trace(self) -> Trace | None:
        return msgspec.json.decode(self.trace, type=Trace | None)


class RunFolder:
    def __init__(self, path: Path, header: Header) -> None:
        self.path, self.header, self.first_selection = path, header, header.selection
        self._trials = path / "trials.jsonl"
        self._lock = threading.Lock()

    @classmethod
    def create(cls, project: Path, selection: Selection, version: str, under: str = "runs") -> Self:
        now = datetime.now(UTC)
        name = f"{now:%Y%m%dT%H%M%S}{now.microsecond // 1000:03}Z-{os.urandom(3).hex()}"
        path = make_state_folder(project, under, name)
        paths = tuple(os.path.relpath(given, path) for given in selection.paths)
        header = Header(
            format=FOLDER_FORMAT,
            version=version,
            started_at=now.isoformat(timespec="seconds"),
            selection=msgspec.structs.replace(selection, paths=paths),
        )
        write_whole(path / "run.json", Redactor().encode(header))
        return cls(path, header)

    @classmethod
    def open(cls, path: Path) -> Self:
        place = Place(display_path(path))
        if not (path / "run.json").is_file():
            raise InvalidInput("not a run folder: it has no run.json", place)
        if (trials := path / "trials.jsonl").exists() and not trials.is_file():
            raise InvalidInput("not a regular file", Place(display_path(trials)))
        text = read_bytes(path / "run.json")
        refuse_newer(text, FOLDER_FORMAT, place)
        try:
            folder = cls(Path(os.path.abspath(path)), msgspec.json.decode(text, type=Header))
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise InvalidInput(f"run.json is damaged: {error}", place) from None
        try:
            if resumed := read_stored(path / "resumed.json", FOLDER_FORMAT):
                folder._take_options(msgspec.json.decode(resumed, type=_Resumed).options)
        except msgspec.MsgspecError as error:
            raise InvalidInput(f"resumed.json is damaged: {error}", place) from None
        return folder

    def keep_options(self, selection: Selection) -> None:
        before = self.header
        self._take_options(selection)
        if self.header != before:
            options = Selection(**{name: getattr(selection, name) for name in _LASTING_OPTIONS})
            write_whole(self.path / "resumed.json", Redactor().encode(_Resumed(FOLDER_FORMAT, options)))

    def _take_options(self, selection: Selection) -> None:
        options = {name: getattr(selection, name) for name in _LASTING_OPTIONS}
        lasting = msgspec.structs.replace(self.header.selection, **options)
        self.header = msgspec.structs.replace(self.header, selection=lasting)

    @property
    def selection(self) -> Selection:
        paths = tuple(os.path.normpath(self.path / stored) for stored in self.header.selection.paths)
        return msgspec.structs.replace(self.header.selection, paths=paths)

    def saved_trials(self) -> Iterator[SavedTrial]:
        """In the order that they finished."""
        return read_lines(self._trials, SavedTrial)

    def lines(self) -> Iterator[bytes]:
        """Each saved trial as JSON, unchecked."""
        with self._trials.open("rb", buffering=2**18) as lines:
            yield from (line for line in lines if line.endswith(b"\n"))

    @contextlib.contextmanager
    def appending(self) -> Iterator[None]:
        """Hold the folder against other writers while trials are added."""
        # A resumed run may be from a release that left its folders open, or may have been copied here.
        if (state := self.path.parent.parent).name == STATE_FOLDER:
            make_private(state)
            make_private(self.path)
        with writing(self._trials):
            self._descriptor = open_private(self._trials, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        try:
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InvalidInput("another dryrig is writing to this run", Place(display_path(self.path))) from None
            except OSError:
                pass  # Some network file systems have no locks.
            with writing(self._trials), self._trials.open("rb") as lines:
                os.ftruncate(self._descriptor, sum(len(line) for line in lines if line.endswith(b"\n")))
            yield
        finally:
            with self._lock:
                os.close(self._descriptor)
                self._descriptor = -1

    def append(self, result: TrialResult, trace: Trace | None, redactor: Redactor) -> TrialResult:
        """Returns the result as it was saved, so that a run and its resumption score the same thing."""
        if trace and "response" not in trace.observed:
            redactor, trace = trace.redactor(redactor), _without_own_files(trace)
        line = redactor.encoded_if_clean({"result": result, "trace": trace})
        if line is None:
            trace = trace and _without_secret_pieces(trace, redactor)
            # Together, since a check may quote a secret whose name only the trace has.
            cleaned, trace = redactor.clean((result, trace))
            result = with_class_of(result, cleaned, redactor)
            line = msgspec.json.encode({"result": result, "trace": trace})
        line += b"\n"
        with self._lock:
            written = 0
            try:
                while written < len(line):
                    written += os.write(self._descriptor, line[written:])
            except OSError:
                with writing(self._trials):
                    os.ftruncate(self._descriptor, os.fstat(self._descriptor).st_size - written)
                    raise
        return result


def with_class_of(real: TrialResult, cleaned: TrialResult, redactor: Redactor) -> TrialResult:
    """Trials are compared by their class, so its mask must not depend on what else one response happened to hold."""
    return msgspec.structs.replace(cleaned, route=real.route and redactor.label(real.route))


def read_lines(file: Path, kind: type[_T]) -> Iterator[_T]:
    """A last line that a crash cut short is left out."""
    if file.exists() and not file.is_file():
        raise InvalidInput("not a regular file", Place(display_path(file)))
    decoder = msgspec.json.Decoder(kind)
    try:
        with file.open("rb") as lines:
            for number, line in enumerate(lines, start=1):
                try:
                    if line.endswith(b"\n"):
                        yield decoder.decode(line)
                except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
                    raise InvalidInput(f"damaged: {error}", Place(display_path(file), number)) from None
    except FileNotFoundError:
        return
    except OSError as error:
        raise InvalidInput(f"cannot be read: {error.strerror}", Place(display_path(file))) from None


def _without_secret_pieces(trace: Trace, redactor: Redactor) -> Trace:
    """A secret that was streamed in pieces can be masked only where they are joined, so the pieces must go."""
    if "response" not in trace.observed:
        return trace
    if not redactor.holds_secret_in([trace.final_text, *(card.props for card in trace.cards)]):
        return trace
    stream = (
        msgspec.structs.replace(event, data=None) if isinstance(event, StreamEvent) else event for event in trace.events
    )
    return msgspec.structs.replace(trace, events=tuple(stream))


def _without_own_files(trace: Trace) -> Trace:
    """Without the content of files that the run did not write: they are the user's own, .env included."""
    events = tuple(
        msgspec.structs.replace(event, text=None)
        if isinstance(event, FileState) and event.change == "unchanged"
        else event
        for event in trace.events
    )
    return msgspec.structs.replace(trace, events=events)
