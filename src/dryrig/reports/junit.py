"""The JUnit XML report. An inconclusive case is written as an error, so that no CI system shows it as green."""

from __future__ import annotations

from collections.abc import Iterator

from dryrig.core.text import shorten
from dryrig.reports.phrases import escape_markup, explanation
from dryrig.reports.tables import measurements, rate_label, text_lines
from dryrig.runs.results import CaseResult, RunResult

_OUTCOME_TAGS = {"fail": "failure", "error": "error", "inconclusive": "error", "skipped": "skipped"}


def junit_report(run: RunResult) -> bytes:
    """Return the document. It is written as text, which takes a fraction of ElementTree's time and memory."""
    counts = run.counts
    totals = (
        f'name="dryrig" tests="{len(run.cases)}" failures="{counts["fail"]}" '
        f'errors="{counts["error"] + counts["inconclusive"]}" skipped="{counts["skipped"]}" '
        f'time="{run.duration_ms / 1000:.3f}"'
    )
    start = f"<testsuites {totals}>\n  <testsuite {totals} timestamp={_quoted(run.started_at)}>\n"
    cases = "".join(map(_test_case, run.cases))
    return f"<?xml version='1.0' encoding='utf-8'?>\n{start}{cases}  </testsuite>\n</testsuites>\n".encode()


def _test_case(case: CaseResult) -> str:
    names = f"name={_quoted(case.id)} classname={_quoted(_class_name(case.file))} file={_quoted(case.file)}"
    children = "".join(f"\n      {element}" for element in _children(case))
    return f'    <testcase {names} time="{case.duration_ms / 1000:.3f}">{children}</testcase>\n'


def _children(case: CaseResult) -> Iterator[str]:
    if overall := [rate for rate in case.rates if not rate.prompt and rate.rate is not None]:
        yield "<properties>"
        yield from (f'  <property name={_quoted(rate_label(rate, case))} value="{rate.rate:g}" />' for rate in overall)
        yield "</properties>"
    if tag := _OUTCOME_TAGS.get(case.outcome):
        message = shorten("; ".join(f"{check.name}: {check.message}" for check in case.unmet), 300)
        yield f'<{tag} message={_quoted(message)} type="{case.outcome}">{escape_markup(explanation(case))}</{tag}>'
    if case.rates:
        tables = "\n\n".join("\n".join(text_lines(table)) for table in measurements(case))
        yield f"<system-out>{escape_markup(tables)}</system-out>"


def _class_name(file: str) -> str:
    """Return the path in dotted form, as pytest does. Jenkins reads the last part as a class, the rest as a package."""
    *folders, name = file.split("/")
    stem = name.rpartition(".")[0].removesuffix(".dryrig") or name
    return ".".join(filter(None, [part.strip(".").replace(".", "_") for part in (*folders, stem)]))


def _quoted(text: str) -> str:
    value = escape_markup(text).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#09;")
    return f'"{value}"'
