"""The report files that `--output` writes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from dryrig.files.storage import write_atomically
from dryrig.reports.html.page import html_chunks
from dryrig.reports.junit import junit_report
from dryrig.reports.markdown import markdown_report
from dryrig.runs.folder import RunFolder
from dryrig.runs.results import RunResult
from dryrig.runs.selection import scope_of

_TRIALS_START = b',"trials":['
_TRIALS_END = b"]}\n"
_BLOCK_BYTES = 2**18


def write_artifacts(run: RunResult, document: Path, trials: Iterable[bytes], folder: Path) -> list[Path]:
    """Write the JSON, Markdown, JUnit, HTML and any LCOV report to `folder`, and return their paths.

    `document` is the run's results.json, and `trials` holds the JSON of each saved trial. The trials are streamed,
    since together they may not fit in memory.
    """
    name = Path(run.run_dir).name
    partial = scope_of(RunFolder.open(document.parent).header.selection).partial
    # The length of the document without its closing brace, after which the trials are added.
    length = document.stat().st_size - 1

    results = folder / f"harness-results-{name}.json"
    write_atomically(results, _read_start(document, length), _TRIALS_START, _array_lines(trials), _TRIALS_END)
    summary = folder / f"harness-summary-{name}.md"
    write_atomically(summary, markdown_report(run, partial).encode())
    junit = folder / f"harness-junit-{name}.xml"
    write_atomically(junit, junit_report(run))
    report = folder / f"harness-report-{name}.html"
    saved_trials = _read_trials(results, offset=length + len(_TRIALS_START))
    write_atomically(report, html_chunks(run, _read_start(document, length + 1), saved_trials, partial=partial))
    if not run.coverage:
        return [results, summary, junit, report]
    from dryrig.reports.coverage import lcov_report

    lcov = folder / f"harness-coverage-{name}.lcov"
    write_atomically(lcov, lcov_report(run.coverage))
    return [results, summary, junit, report, lcov]


def _read_start(file: Path, length: int) -> Iterator[bytes]:
    with file.open("rb") as stream:
        while block := stream.read(min(length - stream.tell(), _BLOCK_BYTES)):
            yield block


def _array_lines(trials: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the items of a JSON array, one per line, so that they can be read back without parsing the file."""
    for index, trial in enumerate(trials):
        if index:
            yield b","
        yield trial if trial.endswith(b"\n") else trial + b"\n"


def _read_trials(results: Path, offset: int) -> Iterator[bytes]:
    with results.open("rb", buffering=_BLOCK_BYTES) as lines:
        lines.seek(offset)
        yield from (line.removeprefix(b",") for line in lines if line != _TRIALS_END)
