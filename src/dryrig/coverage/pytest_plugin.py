"""`pytest --dryrig-coverage`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import pytest

from dryrig.config import find_config
from dryrig.core.batch import Batch, default_observers
from dryrig.core.errors import DryrigError
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import printable
from dryrig.coverage.reach import Reach
from dryrig.coverage.recorder import Recorder
from dryrig.coverage.summary import Summary, configured_sources
from dryrig.files.storage import write_atomically, writing
from dryrig.reports.coverage import coverage_lines, lcov_report
from dryrig.reports.html.coverage import coverage_section
from dryrig.reports.html.page import static_page
from dryrig.runs.results import RESULT_FORMAT, Coverage

_WORKER_KEY = "dryrig_coverage"


class CoveragePlugin:
    """Observes every run of every test. Under xdist, each worker sends what it reached to the controller."""

    def __init__(self, config: pytest.Config) -> None:
        self._pytest, self._batch, self._reach = config, Batch(), Reach()
        self._fail_under: float | None = config.option.dryrig_fail_under
        if self._fail_under is not None and not 0 <= self._fail_under <= 100:
            raise pytest.UsageError("--dryrig-fail-under must be from 0 to 100")
        output = config.option.dryrig_coverage_output
        self._output: Path | None = config.invocation_params.dir / output if output else None
        with _as_usage_error():
            self._config = find_config(config.invocation_params.dir)
            configured_sources(self._config)
            if self._output:
                with writing(self._output):
                    self._output.mkdir(parents=True, exist_ok=True)
        if self._fail_under is None:
            self._fail_under = self._config.settings.coverage.fail_under
        self._coverage: Coverage | None = None
        self._written: list[Path] = []

    # It is outside pytest-timeout's wrapper, so that measuring uses none of a test's time.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        recorder = Recorder(self._batch, item.nodeid, surroundings=_present_surroundings)
        default_observers.append(recorder)
        yield
        default_observers.remove(recorder)
        self._reach.add(recorder.finish())

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if sent := getattr(node, "workeroutput", {}).get(_WORKER_KEY):
            self._reach.add(msgspec.json.decode(sent, type=Reach))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(self._pytest, "workeroutput"):
            self._pytest.workeroutput[_WORKER_KEY] = msgspec.json.encode(self._reach).decode()
            return
        if self._pytest.option.collectonly or session.exitstatus == pytest.ExitCode.INTERRUPTED:
            return
        with self._batch.joined(), _as_usage_error():
            summary = Summary(self._config, self._reach, Redactor())
            self._coverage = coverage = summary.coverage(self._fail_under)
            if self._output:
                self._write(self._output, coverage, summary.sources())
        if coverage.outcome != "pass" and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._coverage:
            terminalreporter.section("dryrig coverage")
            writer = self._pytest.get_terminal_writer()
            for line in coverage_lines(self._coverage, writer.fullwidth, is_styled=writer.hasmarkup):
                terminalreporter.write_line(line)
            for path in self._written:
                terminalreporter.write_line(printable(f"Wrote {path}"))

    def _write(self, folder: Path, coverage: Coverage, sources: Mapping[str, str]) -> None:
        reports = {
            "coverage.json": msgspec.json.encode({"format": RESULT_FORMAT, "coverage": coverage}),
            "coverage.lcov": lcov_report(coverage),
            "coverage.html": static_page("coverage", coverage_section(coverage, sources)),
        }
        for name, content in reports.items():
            write_atomically(folder / name, content)
            self._written.append(folder / name)


def _present_surroundings() -> contextlib.AbstractContextManager[None]:
    """Return a block with the present folder and variables, which a test's fixtures will have restored by then."""
    return _surroundings(os.getcwd(), dict(os.environ))


@contextlib.contextmanager
def _surroundings(folder: str, variables: dict[str, str]) -> Generator[None]:
    with pytest.MonkeyPatch.context() as patch:
        if os.path.isdir(folder):
            patch.chdir(folder)
        for name in os.environ.keys() - variables.keys():
            patch.delenv(name)
        for name, value in variables.items() - os.environ.items():
            patch.setenv(name, value)
        yield


@contextlib.contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except DryrigError as error:
        raise pytest.UsageError(printable(str(error))) from None
