"""The JUnit XML report. An inconclusive case is written as an error, so that no CI system shows it as green."""

from __future__ import annotations

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from dryrig.core.text import printable, shorten
from dryrig.reports import phrases
from dryrig.reports.eval_tables import rate_label, tables
from dryrig.runs.results import CaseResult, RunResult

_OUTCOME_TAGS = {"fail": "failure", "error": "error", "inconclusive": "error", "skipped": "skipped"}


def junit_report(run: RunResult) -> bytes:
    """Return the run as a JUnit document, with one `testcase` for each case."""
    counts = run.counts
    totals = {
        "name": "dryrig",
        "tests": str(len(run.cases)),
        "failures": str(counts["fail"]),
        "errors": str(counts["error"] + counts["inconclusive"]),
        "skipped": str(counts["skipped"]),
        "time": _seconds(run.duration_ms),
    }
    root = Element("testsuites", totals)
    suite = _add(root, "testsuite", **totals, timestamp=run.started_at)
    for case in run.cases:
        _add_case(suite, case)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _add_case(suite: Element, case: CaseResult) -> None:
    time = _seconds(case.duration_ms)
    element = _add(suite, "testcase", name=case.id, classname=_class_name(case.file), file=case.file, time=time)
    if overall := [rate for rate in case.rates if not rate.prompt and rate.rate is not None]:
        properties = _add(element, "properties")
        for rate in overall:
            _add(properties, "property", name=rate_label(rate, case), value=f"{rate.rate:g}")
    if case.outcome != "pass":
        message = shorten("; ".join(f"{check.name}: {check.message}" for check in case.unmet), 300)
        _add(element, _OUTCOME_TAGS[case.outcome], phrases.explanation(case), message=message, type=case.outcome)
    if case.rates:
        _add(element, "system-out", "\n\n".join("\n".join(table.text_lines()) for table in tables(case)))


def _add(parent: Element, tag: str, text: str = "", /, **attributes: str) -> Element:
    """Append a child element. ElementTree would write control characters as they are, which XML forbids."""
    element = ElementTree.SubElement(parent, tag, {name: printable(value) for name, value in attributes.items()})
    element.text = printable(text)
    return element


def _class_name(file: str) -> str:
    """Return the path in dotted form, as pytest does. Jenkins reads the last part as a class, the rest as a package."""
    *folders, name = file.split("/")
    stem = name.rpartition(".")[0].removesuffix(".dryrig") or name
    parts = [part.strip(".").replace(".", "_") for part in (*folders, stem)]
    return ".".join(filter(None, parts))


def _seconds(milliseconds: float) -> str:
    return f"{milliseconds / 1000:.3f}"
