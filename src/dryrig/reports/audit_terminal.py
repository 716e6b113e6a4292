"""An audit, for a person at a terminal."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import click

from dryrig.audit.findings import Component, Finding
from dryrig.audit.result import Audit
from dryrig.core.errors import Place
from dryrig.core.text import count, printable, shorten
from dryrig.reports.phrases import duration

_COLOURS = {
    **dict.fromkeys(("error", "broken", "not-loaded"), "red"),
    **dict.fromkeys(("warning", "suspect"), "yellow"),
    **dict.fromkeys(("not-exercised", "partly-exercised", "-"), "cyan"),
    "working": "green",
    "note": "blue",
}
_STATUSES = ("broken", "suspect", "not-exercised", "partly-exercised", "working")
_NOUNS = {"hook": "hook", "skill": "skill", "command": "command", "agent": "agent", "mcp": "MCP server"}
# Without --verbose: how many components get a line each, and how many findings of one code are given in full.
_LISTED = 12
_IN_FULL = {"error": 10, "warning": 3, "note": 4}
_QUIET_NOTES = (
    "needs-model",
    "project-only",
    "ignored-key",
    "hidden",
    "unknown-tool",
    "missing-file",
    "not-audited",
    "needs-trust",
)


def audit_report(audit: Audit, width: int, *, verbose: bool = False, strict: bool = False) -> Iterator[str]:
    what = f"a marketplace of {count(len(audit.plugins), 'plugin')}" if audit.is_marketplace else audit.plugins[0].name
    yield from (click.style(line, bold=True) for line in _fold(f"Audit of {what} ({audit.source})", width))
    yield ""
    is_comparison = len(audit.clis) > 1
    table = _plugins if audit.is_marketplace else _side_by_side if is_comparison else _components
    yield from table(audit, width, verbose)
    every = _once_for_all(audit.findings) if is_comparison else [replace(one, cli="") for one in audit.findings]
    shown = [one for one in every if verbose or one.severity != "note" or _is_worth_a_line(one, audit)]
    left_out = len(every) - len(shown)
    # The worst come last, next to the summary, where the eye lands.
    for severity in ("note", "warning", "error"):
        by_code: dict[str, list[Finding]] = {}
        for finding in shown:
            if finding.severity == severity:
                by_code.setdefault(finding.code, []).append(finding)
        if by_code and severity == "note":
            yield ""
        for findings in by_code.values():
            limit = len(findings) if verbose else _IN_FULL[severity]
            for finding in findings[:limit]:
                yield from (
                    _note(finding, width) if severity == "note" and not verbose else finding_lines(finding, width)
                )
            if rest := findings[limit:]:
                left_out += len(rest)
                places = f": {_names(dict.fromkeys(map(_place, rest)), 4)}" if severity != "note" else ""
                yield from _fold(f"and {len(rest):,} more of {rest[0].code}{places}", width, "  ", "    ")
    yield ""
    yield from _summary(audit, width, left_out, audit.gap(strict=strict))


def finding_lines(finding: Finding, width: int) -> Iterator[str]:
    under = f" ({finding.cli})" * bool(finding.cli)
    label = f"{_styled(finding.severity, finding.severity.upper())} {click.style(finding.code, bold=True)}{under}"
    place = _one_line(_place(finding))
    fits = len(finding.severity) + len(finding.code) + len(under) + len(place) + 3 <= width
    yield from ["", f"{label}  {place}"] if fits else ["", label, *_fold(place, width, "  ")]
    yield from _fold(shorten(finding.message, 700), width, "  ")
    for name, text in (("seen:", finding.evidence), ("fix: ", finding.fix)):
        if text:
            yield from _fold(shorten(text, 500), width, f"  {name} ", " " * 8)


def _is_worth_a_line(note: Finding, audit: Audit) -> bool:
    return note.code == "audit-incomplete" or not (audit.is_marketplace or note.code in _QUIET_NOTES)


def _note(note: Finding, width: int) -> Iterator[str]:
    where = f" ({note.plugin})" if note.code == "audit-incomplete" else ""
    where += f" ({note.cli})" * bool(note.cli)
    first, *rest = _fold(f"{note.code}{where}: {shorten(note.message, 400)}", width, "note ", " " * 5)
    yield from (_styled("note", "note") + first.removeprefix("note"), *rest)


def _components(audit: Audit, width: int, verbose: bool) -> Iterator[str]:
    components = audit.components
    if not components:
        yield "  No hook, skill, command, agent or MCP server loads."
    for status in reversed(_STATUSES):
        for kind, noun in _NOUNS.items():
            alike = [one for one in components if (one.status, one.kind) == (status, kind)]
            if verbose or (len(components) <= _LISTED and not audit.static):
                for one in alike:
                    yield from _row(status, f"{noun} {one.name}{_why(one, verbose)}", width)
            elif status == "not-exercised":
                for reason in dict.fromkeys(one.detail for one in alike):
                    names = [one.name for one in alike if one.detail == reason]
                    subject = f"{noun} {names[0]}" if len(names) == 1 else count(len(names), noun)
                    yield from _row(status, f"{subject}: {shorten(reason)}", width)
            elif alike:
                names_shown = "" if status == "working" else f": {_names([one.name for one in alike], 4)}"
                yield from _row(status, count(len(alike), noun) + names_shown, width)


def _once_for_all(findings: Sequence[Finding]) -> list[Finding]:
    """What is so under several CLIs is said once, with all their names."""
    alike: dict[object, list[Finding]] = {}
    for one in findings:
        alike.setdefault((one.code, one.severity, one.plugin, one.file, one.line, one.message), []).append(one)
    return [replace(same[0], cli=", ".join(dict.fromkeys(one.cli for one in same))) for same in alike.values()]


def _side_by_side(audit: Audit, width: int, verbose: bool) -> Iterator[str]:
    """One line for each component. Where there are many, those that fare alike under every CLI are only counted."""
    rows: dict[int | None, dict[str, Component]] = {}
    for component in audit.components:
        rows.setdefault(component.row, {})[component.cli] = component
    lines: dict[tuple[tuple[str, ...], str], list[str]] = {}
    for row in rows.values():
        first = next((one for one in row.values() if one.loaded), next(iter(row.values())))
        cells = tuple(
            "-" if cli not in row else row[cli].status if row[cli].loaded else "not-loaded" for cli in audit.clis
        )
        lines.setdefault((cells, _NOUNS[first.kind]), []).append(first.name)
    if not lines:
        yield "  No hook, skill, command, agent or MCP server loads."
        return
    yield "  " + "".join(f"{shorten(cli, 13):<15}" for cli in audit.clis).rstrip()
    for (cells, noun), names in sorted(
        lines.items(), key=lambda line: (len(set(line[0][0])) > 1, line[0][0] != ("working",) * len(line[0][0]))
    ):
        texts = [f"{noun} {name}" for name in names]
        if not verbose and len(rows) > _LISTED and len(names) > 1:
            texts = [count(len(names), noun) + f": {_names(names, 4)}" * (len(set(cells)) > 1)]
        styled = "".join(_styled(cell, f"{cell.replace('-', ' ') if cell != '-' else cell:<15}") for cell in cells)
        for text in texts:
            head, *rest = _fold(text, width, " " * (2 + 15 * len(cells)))
            yield from (f"  {styled}{head.lstrip()}", *rest)


def _why(component: Component, verbose: bool) -> str:
    explained = component.status == "not-exercised" or (verbose and component.status == "working")
    return f": {shorten(component.detail)}" if explained and component.detail else ""


def _plugins(audit: Audit, width: int, verbose: bool) -> Iterator[str]:
    for status in reversed(_STATUSES):
        alike = [plugin for plugin in audit.plugins if plugin.status == status]
        for reason in dict.fromkeys(plugin.skipped for plugin in alike):
            names = [plugin.name for plugin in alike if plugin.skipped == reason]
            why = f" ({shorten(reason)})" if reason else ""
            listed = _names(names, len(names) if verbose else _LISTED if status in ("broken", "suspect") else 4)
            yield from _row(status, f"{count(len(names), 'plugin')}{why}: {listed}", width)
    for one in audit.components if verbose and not audit.static else ():
        if one.status == "not-exercised":
            yield from _row(one.status, f"{_NOUNS[one.kind]} {one.name} of {one.plugin}{_why(one, verbose)}", width)


def _summary(audit: Audit, width: int, left_out: int, gap: str | None) -> Iterator[str]:
    severities, is_comparison = audit.severities, len(audit.clis) > 1
    for cli in audit.clis:
        statuses = Counter[str](one.status for one in audit.components if one.cli == cli or not is_comparison)
        states = ", ".join(f"{statuses[one]:,} {one.replace('-', ' ')}" for one in reversed(_STATUSES) if statuses[one])
        if states:
            yield from _fold(f"Components{f' under {cli}' * is_comparison}: {states}.", width)
    if is_comparison:
        lost = sum(bool(one.works_in) and one.severity != "note" for one in audit.findings)
        if lost or not audit.gap():
            yield f"{count(lost, 'difference') if lost else 'No difference'} between the CLIs found."
    if audit.static:
        yield "Nothing was run, so nothing is shown to work."
    elif unconfined := [plugin.name for plugin in audit.plugins if not plugin.confined]:
        yield from _fold(f"Ran without the sandbox: {_names(unconfined, 4)}.", width)
    if left_out:
        yield f"--verbose shows {count(left_out, 'more finding')}."
    if gap:
        yield from (_styled("warning", line) for line in _fold(f"Undecided: {gap}.", width))
    tally = ", ".join(count(severities[severity], severity) for severity in ("error", "warning", "note"))
    mood = "error" if severities["error"] else "warning" if severities["warning"] or gap else "working"
    ignored = f", {len(audit.ignored):,} ignored" if audit.ignored else ""
    yield f"{_styled(mood, tally)}{ignored} in {duration(audit.duration_ms)}"


def _row(status: str, text: str, width: int) -> Iterator[str]:
    label = "in part" if status == "partly-exercised" else status.replace("-", " ")
    first, *rest = _fold(text, width, " " * 17)
    yield from (f"  {_styled(status, f'{label:<13}')}  {first.lstrip()}", *rest)


def _names(names: Iterable[str], limit: int) -> str:
    every: Sequence[str] = [shorten(name, 100) for name in names]
    return ", ".join(every[:limit]) + (f" and {len(every) - limit:,} more" if len(every) > limit else "")


def _place(finding: Finding) -> str:
    return str(Place(finding.file, finding.line))


def _fold(text: str, width: int, first: str = "", later: str | None = None) -> list[str]:
    indent = first if later is None else later
    lines = textwrap.wrap(
        _one_line(text), width, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False
    )
    # A CI runner takes a line that starts with :: or holds ##[ for a command to itself.
    return [line.replace("::", ": :", line.lstrip().startswith("::")) for line in lines] or [first]


def _one_line(text: str) -> str:
    return " ".join(printable(text).split()).replace("##[", "## [")


def _styled(mood: str, text: str) -> str:
    return click.style(text, fg=_COLOURS[mood], bold=mood != "note")
