"""From an adapter's warnings, problems and visits to the audit's findings and components."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from dryrig.agents.inspection import Problem, Survey, Visit
from dryrig.agents.plugin import LoadWarning
from dryrig.audit.codes import FIXES
from dryrig.audit.findings import Component, Examination, Finding, Probe, Status
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import shorten
from dryrig.files.documents import read_bytes

# Conditions that the audit meets itself, so that they hide nothing.
_ONLY_NOTES = ("needs-plugins", "disabled-by-default")
_ADVICE = re.compile(r"; ((?:move|use|write|rename|save|copy|list|wrap|add|put|remove|ask|`chmod) [^;]*)$")
# Messages give a plugin's own text in quotes.
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)""")
_CHARACTERS_PER_TOKEN = 4


def from_warning(warning: LoadWarning, root: Path) -> Finding:
    severity = "note" if warning.code in _ONLY_NOTES else warning.severity
    evidence = _written_at(warning.place, root) or "in the files, without running them"
    message, fix = split_advice(warning.message, _ADVICE)
    return from_problem(Problem(warning.code, severity, message, evidence, warning.place, fix=fix))


def split_advice(sentence: str, advice: re.Pattern[str] = re.compile("; (.*)")) -> tuple[str, str]:
    """The cause and the fix in an adapter's sentence. A semicolon in quoted text parts nothing."""
    masked = _QUOTED.sub(lambda quoted: quoted[0].replace(";", ","), sentence)
    found = advice.search(masked)
    return (sentence[: found.start()], sentence[found.start(1) :]) if found else (sentence, "")


def from_problem(problem: Problem, visit: Visit | None = None) -> Finding:
    place = problem.place or (visit.place if visit else None)
    return Finding(
        code=problem.code,
        severity=problem.severity,
        message=problem.message,
        file=place.file if place else "",
        line=place.line if place else None,
        evidence=problem.evidence,
        fix=problem.fix or FIXES.get(problem.code, ""),
        component=visit.name if visit else "",
    )


def from_visit(visit: Visit) -> Component:
    is_broken = any(problem.severity == "error" for problem in visit.problems)
    unless_faulty: Status = "working" if visit.worked else "not-exercised"
    return Component(
        kind=visit.kind,
        name=visit.name,
        status="broken" if is_broken else "suspect" if visit.problems else unless_faulty,
        detail=visit.detail,
        exercised=visit.worked or bool(visit.problems),
        file=visit.place.file if visit.place else "",
        line=visit.place.line if visit.place else None,
    )


def from_survey(survey: Survey) -> Examination:
    findings = [from_problem(problem, visit) for visit in survey.visits for problem in visit.problems]
    findings += map(from_problem, [*survey.problems, *_footprint(survey)])
    findings += map(incomplete, dict.fromkeys(survey.gaps))
    probes = [_probe(visit) for visit in survey.visits if visit.checks and (visit.worked or visit.problems)]
    return Examination(findings, list(map(from_visit, survey.visits)), probes)


def incomplete(reason: str) -> Finding:
    return from_problem(Problem("audit-incomplete", "note", f"the audit could not finish: {shorten(reason, 500)}"))


def _probe(visit: Visit) -> Probe:
    return Probe(
        id=f"{visit.kind}-{visit.name}",
        target="agent",
        arguments=visit.arguments,
        checks=list(visit.checks),
        source_key="plugin_dir" if visit.scope == "plugin" else "plugin",
        shows_error=any(problem.severity == "error" for problem in visit.problems),
    )


def _footprint(survey: Survey) -> Iterator[Problem]:
    if total := sum(survey.context.values()):
        tokens = -(-total // _CHARACTERS_PER_TOKEN)
        message = f"apart from hooks, it adds {total:,} characters (about {tokens:,} tokens) to every request"
        parts = ", ".join(f"{what} {size:,}" for what, size in survey.context.items())
        yield Problem("context-size", "note", message, parts)
    for verb, names in (("try to reach", survey.hosts), ("write", survey.files)):
        if names:
            message = f"its MCP servers or inline commands {verb} {shorten(', '.join(sorted(names)), 300)}"
            yield Problem("startup-footprint", "note", message, "in a run with its hooks switched off")


def _written_at(place: Place | None, root: Path) -> str:
    """The line itself. A link out of the source is not followed, since its target may be private."""
    if place and place.line and Path(os.path.realpath(place.file)).is_relative_to(os.path.realpath(root)):
        with contextlib.suppress(InvalidInput, IndexError):
            line = read_bytes(Path(place.file)).split(b"\n", place.line)[place.line - 1]
            if text := line.decode(errors="replace").strip("\ufeff-{[ \t\r"):
                return f"line {place.line} reads: {shorten(text, 160)}"
    return ""
