"""Case files as pytest items, and traces in pytest's reports."""

from __future__ import annotations

import functools
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import pytest

from dryrig.cases.case import Case
from dryrig.cases.conversations import check_references, with_what_they_need
from dryrig.cases.finding import is_named_as_cases
from dryrig.cases.reading import read_cases, refuse_duplicates
from dryrig.core.config import find_config
from dryrig.core.errors import DryrigError, InvalidInput, RunError
from dryrig.core.redaction import Redactor, secrets_in
from dryrig.core.text import printable
from dryrig.core.trace import Trace
from dryrig.engine.results import CaseResult
from dryrig.engine.runner import DEFAULT_CONCURRENCY, NEEDS_A_MODEL, Run, free_grader, run_case
from dryrig.pipelines.target import pipeline_from
from dryrig.reports.timeline import timeline
from dryrig.reports.wording import explanation, notes

_T = TypeVar("_T", bound=Trace)


class _Fixtures:
    """A fixture is replayed with its whole conversation, whichever items pytest selected, ordered or sent elsewhere."""

    def __init__(self) -> None:
        self._files: dict[Path, list[Case]] = {}
        self._listed: set[Path] = set()
        self._results: dict[tuple[str, str], CaseResult] = {}

    def read(self, file: Path) -> list[Case]:
        if file not in self._files:
            self._files[file] = read_cases(file)
        return self._files[file]

    def result(self, case: Case, file: Path) -> CaseResult:
        """Each result is handed out once, so a test that is run again makes its calls again."""
        if (case.document.file, case.id) not in self._results:
            config = find_config(file.parent)
            known = self._around(file, config.file)
            needed = with_what_they_need([case], known)
            refuse_duplicates(needed)
            check_references(needed, known)
            if any(other.spends for other in needed):
                pytest.skip(f"{case.id} goes with a fixture that has a rubric, so only `dryrig eval` runs it")
            run = Run(needed, pipeline=pipeline_from(config), grader=free_grader(needed, config))
            outcome = run.execute(concurrency=config.settings.concurrency or DEFAULT_CONCURRENCY)
            if outcome.interrupted:
                raise KeyboardInterrupt
            for other, result in zip(needed, outcome.cases, strict=True):
                self._results[other.document.file, other.id] = result
        return self._results.pop((case.document.file, case.id))

    def _around(self, file: Path, config: Path | None) -> list[Case]:
        """The fixtures beside `file`, collected or not, and those collected elsewhere in its project."""
        if file.parent not in self._listed:
            for sibling in sorted(file.parent.iterdir()):
                if is_named_as_cases(sibling.name) and not sibling.name.startswith("."):
                    self.read(sibling)
            self._listed.add(file.parent)
        folders = {folder for folder in {other.parent for other in self._files} if find_config(folder).file == config}
        return [case for other, cases in self._files.items() if other.parent in folders for case in cases if case.turn]


_FIXTURES = pytest.StashKey[_Fixtures]()


class CaseFile(pytest.File):
    def collect(self) -> Iterator[CaseItem]:
        try:
            cases = self.config.stash.setdefault(_FIXTURES, _Fixtures()).read(self.path)
        except InvalidInput as error:
            raise self.CollectError(printable(str(error))) from None
        for case in cases:
            yield CaseItem.from_parent(self, name=printable(case.id), case=case)


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, **node: Any) -> None:
        super().__init__(**node)
        self.case = case
        self.extra_keyword_matches.update((*case.tags, *case.classes))
        if case.spends:
            self.add_marker(pytest.mark.skip(reason=NEEDS_A_MODEL.observed))

    def runtest(self) -> None:
        try:
            result = (
                self.config.stash[_FIXTURES].result(self.case, self.path) if self.case.turn else run_case(self.case)
            )
        except DryrigError as error:
            raise pytest.fail.Exception(printable(Redactor().text(str(error))), pytrace=False) from None
        if result.outcome != "pass":
            rerun = shlex.join(["pytest", f"{result.file}::{self.name}"])
            pytest.fail(explanation(result, rerun=rerun), pytrace=False)
        # That a large folder is an overlay, where a rename gives EXDEV, only ever explains a failure.
        remarks = [note for note in notes(result) if not note.endswith("EXDEV")]
        if remarks and self.case.kind != "pipeline":
            self.warn(pytest.PytestWarning(printable("\n".join(remarks))))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, (self.case.place.line or 1) - 1, self.name


def reporting(runner: Callable[..., _T], item: pytest.Item) -> Callable[..., _T]:
    """`runner`, which also attaches each trace to the test's report. Sections are text, so they cross to xdist."""

    @functools.wraps(runner)
    def run(*args: Any, **options: Any) -> _T:
        __tracebackhide__ = True

        def attach(trace: Trace) -> None:
            redactor = Redactor(secrets_in(options.get("env") or {}))
            item.add_report_section("call", "dryrig", redactor.text(timeline(trace)))

        try:
            trace = runner(*args, **options)
        except RunError as error:
            if error.trace:
                attach(error.trace)
            raise
        attach(trace)
        return trace

    return run
