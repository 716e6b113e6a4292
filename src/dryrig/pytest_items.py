"""Case files as pytest items, and traces in pytest's reports."""

from __future__ import annotations

import functools
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pytest

from dryrig.cases.case import Case, FixtureCase, is_skipped_rubric
from dryrig.cases.conversations import check_references, with_dependencies
from dryrig.cases.parser import reject_duplicate_ids
from dryrig.cases.project_files import CaseFiles
from dryrig.core.errors import DryrigError, InvalidInput, RunError
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import printable
from dryrig.core.trace import Trace
from dryrig.pipelines.settings import pipeline_from
from dryrig.reports.phrases import explanation, notes
from dryrig.reports.timeline import timeline
from dryrig.runner.api import NEEDS_A_MODEL, run_case, run_fixtures
from dryrig.runs.results import CaseResult

_T = TypeVar("_T", bound=Trace)


_FILES = pytest.StashKey[CaseFiles]()
_FIXTURE_RESULTS = pytest.StashKey[dict[tuple[str, str], CaseResult]]()


def case_files_of(config: pytest.Config) -> CaseFiles:
    return config.stash.setdefault(_FILES, CaseFiles())


def collect_missed_cases(session: pytest.Session, project: Path | None, folders: Sequence[Path]) -> list[pytest.Item]:
    """Collect the project's cases in `folders` that pytest missed because of `testpaths` or `norecursedirs`."""
    files = case_files_of(session.config)
    whole = project is not None and any(project.is_relative_to(folder) for folder in folders)
    candidates = files.of_project(project) if project else ()
    collectors: list[pytest.Collector] = [
        CaseFile.from_parent(session, path=file)
        for file in candidates
        if not files.is_collected(file)
        and (whole or any(file.is_relative_to(folder) for folder in folders))
        and not _is_ignored(session, file)
    ]
    collectors += [_ProjectError.from_parent(session, name="dryrig", cause=cause) for cause in files.faults]
    return [item for collector in collectors for item in session.genitems(collector)]


def _is_ignored(session: pytest.Session, file: Path) -> bool:
    """Return whether `--ignore`, `collect_ignore` or a similar setting excludes the file."""
    config = session.config
    for path in (file, *file.parents):
        if config.rootpath.is_relative_to(path):
            break
        is_unvisited = any(path.match(pattern) for pattern in config.getini("norecursedirs"))
        is_named = any(path == Path(os.path.abspath(ignored)) for ignored in config.getoption("ignore") or ())
        if is_named or (
            not is_unvisited
            and session.gethookproxy(path.parent).pytest_ignore_collect(collection_path=path, config=config)
        ):
            return True
    return False


class _ProjectError(pytest.Collector):
    """A collection error for a project whose cases cannot be located, which must not look like having none."""

    def __init__(self, *, cause: str, **node: Any) -> None:
        super().__init__(**node)
        self._cause = cause

    def collect(self) -> Iterator[CaseItem]:
        raise self.CollectError(printable(self._cause))


class CaseFile(pytest.File):
    """A case file, which yields one item for each case."""

    def __init__(self, **node: Any) -> None:
        super().__init__(**node)
        case_files_of(self.config).mark_collected(self.path)

    def collect(self) -> Iterator[CaseItem]:
        try:
            cases = case_files_of(self.config).read(self.path)
        except InvalidInput as error:
            raise self.CollectError(printable(str(error))) from None
        for case in cases:
            yield CaseItem.from_parent(self, name=printable(case.id), case=case)


class CaseItem(pytest.Item):
    """One case. Its tags and classes are keywords for `-k`."""

    def __init__(self, *, case: Case, **node: Any) -> None:
        super().__init__(**node)
        self.case = case
        self.extra_keyword_matches.update((*case.tags, *case.classes))
        if case.needs_a_model:
            self.add_marker(pytest.mark.skip(reason=NEEDS_A_MODEL.observed))

    def runtest(self) -> None:
        traces: list[Trace] = []
        try:
            result = self._run_fixture() if isinstance(self.case, FixtureCase) else run_case(self.case, traces.append)
        except DryrigError as error:
            raise pytest.fail.Exception(printable(Redactor().text(str(error))), pytrace=False) from None
        if result.outcome == "skipped" and all(map(is_skipped_rubric, result.unmet)):
            pytest.skip(f"the other checks pass; {result.unmet[0].observed}")
        if result.outcome != "pass":
            if traces:
                self.add_report_section("call", "dryrig", timeline(traces[0]))
            rerun = shlex.join(["pytest", f"{result.file}::{self.name}"])
            pytest.fail(explanation(result, rerun=rerun), pytrace=False)
        remarks = list(notes(result))
        if remarks and self.case.kind != "pipeline":
            self.warn(pytest.PytestWarning(printable("\n".join(remarks))))

    def _run_fixture(self) -> CaseResult:
        """Run the fixture with its whole conversation, however pytest selected, ordered or distributed the items."""
        results, key = self.config.stash.setdefault(_FIXTURE_RESULTS, {}), (self.case.document.file, self.case.id)
        if key not in results:
            files = case_files_of(self.config)
            config, known = files.config_of(self.path), files.fixtures_around(self.path)
            needed = with_dependencies([self.case], known)
            reject_duplicate_ids(needed)
            check_references(needed, known)
            run = run_fixtures(needed, pipeline_from(config), config=config)
            for case, result in zip(needed, run.cases, strict=True):
                results[case.document.file, case.id] = result
        # Each result is used only once, so a test that is rerun makes its calls again.
        return results.pop(key)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, (self.case.place.line or 1) - 1, self.name


def with_trace_reports(runner: Callable[..., _T], item: pytest.Item) -> Callable[..., _T]:
    """Wrap `runner` so that it attaches each trace to the test's report, as text, which xdist can transfer."""

    @functools.wraps(runner)
    def run(*args: Any, **options: Any) -> _T:
        __tracebackhide__ = True

        def attach(trace: Trace) -> None:
            item.add_report_section("call", "dryrig", timeline(trace.redactor().clean(trace)))

        try:
            trace = runner(*args, **options)
        except RunError as error:
            if error.trace:
                attach(error.trace)
            raise
        attach(trace)
        return trace

    return run
