"""A run's folder: `run.json` says what was asked for, and `trials.jsonl` gains a line as each trial finishes.

`spending.jsonl` gains a line before each attempt that may cost money, so that the attempt is still known after a kill.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from dryrig.core.errors import InvalidInput, Place
from dryrig.core.events import FileState, SentEvent, StreamEvent
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.trace import Trace
from dryrig.core.version import __version__
from dryrig.files.documents import display_path
from dryrig.files.storage import (
    STATE_FOLDER,
    make_state_folder,
    write_atomically,
)
from dryrig.runs.jsonl import decode_document, decode_lines
from dryrig.runs.results import TrialResult
from dryrig.runs.selection import Selection

FOLDER_FORMAT = 1
# Rescored runs are kept in this folder instead of `runs`, since they are not new evidence.
RESCORED = "rescored"
# Given with `--resume`, these options apply from then on. Those that choose cases or trials apply to one command.
_LASTING_OPTIONS = ("url", "model", "base_url", "judge_model", "judge_url", "max_cost", "is_max_cost_known")


class Header(msgspec.Struct, frozen=True, kw_only=True):
    """The content of `run.json`."""

    format: int
    version: str = ""
    started_at: str = ""
    selection: Selection = Selection()


class _ResumedOptions(msgspec.Struct, frozen=True):
    """The content of `resumed.json`: the options that a resumed run was given instead of its first ones."""

    format: int
    options: Selection


class SavedTrial(msgspec.Struct, frozen=True):
    """One line of `trials.jsonl`. The trace is decoded on demand, since traces are most of a folder."""

    result: TrialResult
    trace: msgspec.Raw = msgspec.Raw(b"null")

    def read_trace(self) -> Trace | None:
        return msgspec.json.decode(self.trace, type=Trace | None)


class Expense(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One line of `spending.jsonl`: an attempt at a trial or, if `case` is empty, one request to a model."""

    conversation: str
    case: str = ""
    trial: int = 0
    # A request's cost is negative if it corrects an estimate for earlier requests.
    cost_usd: float | None = None


class RunFolder:
    """The folder of one run, under `.dryrig/runs`."""

    def __init__(self, path: Path, header: Header) -> None:
        self.path = path
        self.header = header
        self.first_selection = header.selection
        self.trials_file = path / "trials.jsonl"
        self.expenses_file = path / "spending.jsonl"

    @classmethod
    def create(cls, project: Path, selection: Selection, under: str = "runs") -> Self:
        now = datetime.now(UTC)
        name = f"{now:%Y%m%dT%H%M%S}{now.microsecond // 1000:03}Z-{os.urandom(3).hex()}"
        path = make_state_folder(project, under, name)
        header = Header(
            format=FOLDER_FORMAT,
            version=__version__,
            started_at=now.isoformat(timespec="seconds"),
            selection=replace(selection, paths=tuple(os.path.relpath(source, path) for source in selection.paths)),
        )
        write_atomically(path / "run.json", Redactor().encode(header))
        return cls(path, header)

    @classmethod
    @contextlib.contextmanager
    def derive(cls, project: Path, selection: Selection, under: str, sources: Iterable[RunFolder]) -> Iterator[Self]:
        """Create a folder for the block to fill from `sources`, and remove it if the block raises.

        The new run has spent all that they did, even on the trials that it drops.
        """
        expenses: dict[tuple[str, str], Expense] = {}
        for source in sources:
            expenses |= source.expenses()
            for result in (saved.result for saved in source.saved_trials() if saved.result.conversation):
                key = result.conversation, result.case
                expenses[key] = Expense(*key, result.trial, result.cost_usd)
        folder = cls.create(project, selection, under)
        try:
            write_atomically(folder.expenses_file, msgspec.json.Encoder().encode_lines(expenses.values()))
            yield folder
        except BaseException:
            shutil.rmtree(folder.path, ignore_errors=True)
            raise

    @classmethod
    def open(cls, path: Path) -> Self:
        """Open an existing folder. Raises InvalidInput if it is damaged, or from a newer dryrig."""
        file = path / "run.json"
        header = decode_document(file, Header, FOLDER_FORMAT) if os.path.isfile(file) else None
        if not header:
            raise InvalidInput("not a run folder: it has no run.json", Place(display_path(path)))
        if (trials := path / "trials.jsonl").exists() and not trials.is_file():
            raise InvalidInput("not a regular file", Place(display_path(trials)))
        folder = cls(Path(os.path.abspath(path)), header)
        if resumed := decode_document(path / "resumed.json", _ResumedOptions, FOLDER_FORMAT):
            folder._apply_options(resumed.options)
        return folder

    def save_options(self, selection: Selection) -> None:
        """Save the lasting options of a resumed run, if they differ from those that it had."""
        before = self.header
        self._apply_options(selection)
        if self.header != before:
            options = Selection(**{name: getattr(selection, name) for name in _LASTING_OPTIONS})
            write_atomically(self.path / "resumed.json", Redactor().encode(_ResumedOptions(FOLDER_FORMAT, options)))

    def _apply_options(self, selection: Selection) -> None:
        options = {name: getattr(selection, name) for name in _LASTING_OPTIONS}
        self.header = replace(self.header, selection=replace(self.header.selection, **options))

    @property
    def selection(self) -> Selection:
        """The run's selection, with absolute paths."""
        return self._selection_at(self.path)

    def selection_in(self, project: Path) -> Selection:
        """Return the selection that the run would have if it had been made in `project`."""
        return self._selection_at(project / STATE_FOLDER / "runs" / self.path.name)

    def _selection_at(self, folder: Path) -> Selection:
        stored = self.header.selection
        return replace(stored, paths=tuple(os.path.normpath(folder / path) for path in stored.paths))

    def saved_trials(self) -> Iterator[SavedTrial]:
        """Yield the trials in the order in which they finished."""
        return decode_lines(self.trials_file, SavedTrial)

    def expenses(self) -> dict[tuple[str, str], Expense]:
        """Return the last expense of each conversation and case."""
        return {(expense.conversation, expense.case): expense for expense in decode_lines(self.expenses_file, Expense)}


def mask_trial(result: TrialResult, trace: Trace | None, redactor: Redactor) -> tuple[TrialResult, bytes]:
    """Return the masked result, and the trial's line for `trials.jsonl`."""
    if trace and "response" not in trace.observed:
        redactor, trace = trace.redactor(redactor), _without_unchanged_files(trace)
    if line := redactor.encoded_if_clean({"result": result, "trace": trace}):
        return result, line
    if trace and "response" in trace.observed:
        trace = _without_split_secrets(trace, redactor)
    # Both are masked together, since a check may quote a secret whose name only the trace has.
    masked, trace = redactor.clean((result, trace))
    # Trials are compared by their class, so its mask must not depend on what else the response held.
    masked = replace(masked, route=result.route and redactor.label(result.route))
    return masked, msgspec.json.encode({"result": masked, "trace": trace})


def _without_split_secrets(trace: Trace, redactor: Redactor) -> Trace:
    """Drop the stream's data if the answer holds a secret, which cannot be masked where it is split across events."""
    if not redactor.holds_secret_in([trace.final_text, *(card.props for card in trace.cards)]):
        return trace
    events = (replace(event, data=None) if isinstance(event, StreamEvent) else event for event in trace.events)
    return replace(trace, events=tuple(events))


def _without_unchanged_files(trace: Trace) -> Trace:
    """Drop the content of the files that the run did not write. They are the user's own, and may include .env."""

    def reduced(event: Any) -> Any:
        if isinstance(event, SentEvent):
            return replace(event, files=tuple(map(reduced, event.files)))
        return replace(event, text=None) if isinstance(event, FileState) and event.change == "unchanged" else event

    events = tuple(map(reduced, trace.events))
    return replace(trace, events=events, home=trace.home and trace.home.without_unchanged_text())
