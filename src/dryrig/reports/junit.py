"""The JUnit XML report. An inconclusive case is written as an error, so that no CI system shows it as green."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dryrig.core.text import shorten
from dryrig.reports.phrases import escape_markup, explanation
from dryrig.reports.tables import measurements, rate_label, text_lines
from dryrig.runs.results import CaseResult, RunResult

_PLAIN = re.compile(r"[\w ./-]*", re.ASCII)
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
    children = "".join(_children(case)) if case.rates or case.outcome != "pass" else ""
    return f'    <testcase {names} time="{case.duration_ms / 1000:.3f}">{children}</testcase>\n'


def _children(case: CaseResult) -> Iterator[str]:
    if overall := [rate for rate in case.rates if not rate.prompt and rate.rate is not None]:
        rates = (f'<property name={_quoted(rate_label(rate, case))} value="{rate.rate:g}" />' for rate in overall)
        yield f"<properties>{''.join(rates)}</properties>"
    if tag := _OUTCOME_TAGS.get(case.outcome):
        message = shorten("; ".join(f"{check.name}: {check.message}" for check in case.unmet), 300)
        yield f'<{tag} message={_quoted(message)} type="{case.outcome}">{escape_markup(explanation(case))}</{tag}>'
    if case.rates:
        tables = "\n\n".join("\n".join(text_lines(table)) for table in measurements(case))
        yield f"<system-out>{escape_markup(tables)}</system-out>"


def _class_name(file: str) -> str:
    """Return the path in dotted form, as pytest does. Jenkins reads the last part as a class, the rest as a package."""
    parts = file.split("/")
    parts[-1] = parts[-1].rpartition(".")[0].removesuffix(".dryrig") or parts[-1]
    return ".".join([name.replace(".", "_") for part in parts if (name := part.strip("."))])


def _quoted(text: str) -> str:
    if not _PLAIN.fullmatch(text):
        text = escape_markup(text).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#09;")
    return f'"{text}"'
