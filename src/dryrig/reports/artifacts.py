"""The files that `--output` writes."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from dryrig.files.storage import write_whole
from dryrig.reports.html_report import html_chunks, partial_note
from dryrig.reports.junit import junit_report
from dryrig.reports.markdown import markdown_report
from dryrig.runs.folder import RunFolder
from dryrig.runs.results import RunResult
from dryrig.runs.scopes import scope_of

_FILES = (("results", "json"), ("summary", "md"), ("junit", "xml"), ("report", "html"))
_TRIALS_START, _TRIALS_END = b',"trials":[', b"]}\n"


def write_artifacts(run: RunResult, document: Path, trials: Iterable[bytes], folder: Path) -> list[Path]:
    """`document` is the run's results.json."""
    stamp = Path(run.run_dir).name
    results, summary, junit, report = (folder / f"harness-{name}-{stamp}.{ending}" for name, ending in _FILES)
    # The traces are streamed into the document, since all of them together may not fit in memory.
    write_whole(results, _left_open(document), _TRIALS_START, _joined(trials), _TRIALS_END)
    partial = scope_of(RunFolder.open(document.parent).header.selection).partial
    write_whole(summary, markdown_report(replace(run, notes=(*partial_note(partial), *run.notes))).encode())
    write_whole(junit, junit_report(run))
    written = _trials_in(results, document.stat().st_size - 1 + len(_TRIALS_START))
    write_whole(report, html_chunks(run, itertools.chain(_left_open(document), [b"}"]), written, partial=partial))
    return [results, summary, junit, report]


def _left_open(document: Path) -> Iterator[bytes]:
    """Without its closing brace."""
    with document.open("rb") as stream:
        left = document.stat().st_size - 1
        while block := stream.read(min(left, 2**18)):
            left -= len(block)
            yield block


def _joined(trials: Iterable[bytes]) -> Iterator[bytes]:
    """One on each line, so that they can be read back without parsing the whole."""
    for index, trial in enumerate(trials):
        yield from (b"," if index else b"", trial, b"" if trial.endswith(b"\n") else b"\n")


def _trials_in(results: Path, start: int) -> Iterator[bytes]:
    with results.open("rb", buffering=2**18) as lines:
        lines.seek(start)
        yield from (line.removeprefix(b",") for line in lines if line != _TRIALS_END)
