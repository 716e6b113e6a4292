"""JUnit XML, one test case for each of ours. An inconclusive case is an error there, so that no CI shows it green."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dryrig.core.text import printable, shorten
from dryrig.reports import phrases
from dryrig.reports.eval_tables import as_text, label, tables
from dryrig.runs.results import CaseResult, RunResult

_PLAIN = re.compile(r"[\w ./-]*", re.ASCII)
_ELEMENTS = {"fail": "failure", "error": "error", "inconclusive": "error", "skipped": "skipped"}


def junit_report(run: RunResult) -> bytes:
    """Written as text, since a tree of elements would be the peak of a large run's memory."""
    counts = run.counts
    totals = (
        f'name="dryrig" tests="{len(run.cases)}" failures="{counts["fail"]}" '
        f'errors="{counts["error"] + counts["inconclusive"]}" skipped="{counts["skipped"]}" '
        f'time="{run.duration_ms / 1000:.3f}"'
    )
    return b"".join(
        [
            f"<?xml version='1.0' encoding='utf-8'?>\n<testsuites {totals}>\n".encode(),
            f"  <testsuite {totals} timestamp={_quoted(run.started_at)}>\n".encode(),
            *(_test_case(case).encode() for case in run.cases),
            b"  </testsuite>\n</testsuites>\n",
        ]
    )


def _test_case(case: CaseResult) -> str:
    file, seconds = _quoted(case.file), case.duration_ms / 1000
    start = f'    <testcase name={_quoted(case.id)} classname={_class_name(case.file)} file={file} time="{seconds:.3f}"'
    details = "".join([f"      {line}\n" for line in _details(case)])
    return f"{start}>\n{details}    </testcase>\n" if details else f"{start} />\n"


def _class_name(file: str) -> str:
    """Dotted, as pytest writes it. Jenkins takes what follows the last dot as the class, and the rest as a package."""
    *folders, name = file.split("/")
    stem = name.rpartition(".")[0].removesuffix(".dryrig") or name
    steps = [step.strip(".").replace(".", "_") for step in (*folders, stem)]
    return _quoted(".".join(filter(None, steps)))


def _details(case: CaseResult) -> Iterator[str]:
    if overall := [rate for rate in case.rates if not rate.prompt and rate.rate is not None]:
        yield "<properties>"
        yield from (f'  <property name={_quoted(label(rate, case))} value="{rate.rate:g}" />' for rate in overall)
        yield "</properties>"
    if case.outcome != "pass":
        message = _quoted(shorten("; ".join(f"{check.name}: {check.message}" for check in case.unmet), 300))
        element = _ELEMENTS[case.outcome]
        yield f'<{element} message={message} type="{case.outcome}">{_escaped(phrases.explanation(case))}</{element}>'
    if case.rates:
        text = "\n\n".join("\n".join(as_text(one)) for one in tables(case))
        yield f"<system-out>{_escaped(text)}</system-out>"


def _escaped(text: str) -> str:
    return printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _quoted(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return f'"{text}"'
    return '"' + _escaped(text).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#09;") + '"'
