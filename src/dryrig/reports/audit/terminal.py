"""An audit as a report for the terminal."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

import click

from dryrig.audit.observations import KIND_NOUNS, ComponentResult
from dryrig.audit.result import Audit, Fixes, list_names
from dryrig.core.diagnostics import SEVERITIES, Diagnostic
from dryrig.core.text import count, printable, shorten
from dryrig.reports.phrases import duration
from dryrig.rules import components, layout, notes, rule_of

_T = TypeVar("_T")
_K = TypeVar("_K", bound=Hashable)

_COLOURS = {
    **dict.fromkeys(("error", "broken", "not-loaded"), "red"),
    **dict.fromkeys(("warning", "suspect"), "yellow"),
    **dict.fromkeys(("not-exercised", "partly-exercised", "-"), "cyan"),
    "working": "green",
    "note": "blue",
}
_STATUSES = ("working", "partly-exercised", "not-exercised", "suspect", "broken")
_LABELS = {"partly-exercised": "in part", "not-exercised": "not exercised", "not-loaded": "not loaded"}
_COLUMN = 15
# Without --verbose: how many components get a line each, and how many findings of one code are shown in full.
_MAX_LISTED = 12
_MAX_IN_FULL = {"error": 10, "warning": 3, "note": 4}
# Notes of these rules are shown only with --verbose.
_QUIET = (
    *(notes.NOT_AUDITED, notes.NEEDS_MODEL, notes.NEEDS_TRUST, notes.PROJECT_ONLY, layout.IGNORED_KEY),
    *(components.HIDDEN, components.UNKNOWN_TOOL, components.MISSING_FILE),
)


def audit_report(audit: Audit, width: int, *, verbose: bool = False, strict: bool = False) -> Iterator[str]:
    """Yield the lines of the report: the components, the findings, and a summary."""
    what = f"a marketplace of {count(len(audit.plugins), 'plugin')}" if audit.is_marketplace else audit.plugins[0].name
    title = f"{'Partial audit' if audit.is_partial else 'Audit'} of {what} ({audit.source})"
    yield from (click.style(line, bold=True) for line in wrap(title, width))
    yield ""
    if audit.is_marketplace:
        yield from _plugin_rows(audit, width, verbose)
    elif not audit.components:
        yield "  Nothing loads that the audit tries, such as a hook, a skill, a permission rule or instructions."
    elif audit.compares_clis:
        yield from _comparison_rows(audit, width, verbose)
    else:
        yield from _component_rows(audit, width, verbose)
    findings = [finding.replace(cli="") for finding in audit.findings]
    if audit.compares_clis:
        # Findings that are identical under several CLIs become one that names them all.
        alike = _group(audit.findings, lambda item: (item.code, item.severity, item.plugin, item.place, item.message))
        findings = [same[0].replace(cli=", ".join(dict.fromkeys(item.cli for item in same))) for same in alike.values()]
    shown = [finding for finding in findings if verbose or not _is_quiet(finding, audit)]
    hidden = len(findings) - len(shown)
    if any(finding.severity == "note" for finding in shown):
        yield ""
    # The most severe come last, next to the summary, where the reader looks first.
    shown.sort(key=lambda finding: -finding.rank)
    for (severity, code), group in _group(shown, lambda finding: (finding.severity, finding.code)).items():
        limit = len(group) if verbose else _MAX_IN_FULL[severity]
        for finding in group[:limit]:
            yield from _finding_lines(finding, audit.components_to_name(finding), width, verbose)
        if rest := group[limit:]:
            hidden += len(rest)
            places = "" if severity == "note" else f": {list_names(dict.fromkeys(str(item.place) for item in rest))}"
            yield from wrap(f"and {len(rest):,} more of {code}{places}", width, "  ", "    ")
    # Not wrapped, so that they can be copied.
    for command in dict.fromkeys(filter(None, (finding.data.get("fetch_command") for finding in findings))):
        yield from ("", f"To fetch what is missing, run: {printable(command)}")
    if audit.fixes:
        yield ""
        yield from _fix_lines(audit.fixes, width)
    yield ""
    yield from _summary(audit, width, hidden, audit.why_undecided(strict=strict))


def _fix_lines(fixes: Fixes, width: int) -> Iterator[str]:
    fixed = _coloured("working", "would fix" if fixes.dry_run else "fixed")
    lines = [(fixed, finding, shorten(finding.message)) for finding in fixes.fixed]
    lines += [(_coloured("warning", "not fixed"), finding, reason) for finding, reason in fixes.rejected]
    # Under several CLIs, one fix may be found once for each.
    for label, text in dict.fromkeys((label, f"{item.code} {item.place}: {text}") for label, item, text in lines):
        yield from _labelled(f"{label} ", text, width)
    if not lines:
        yield "No finding has a mechanical fix."


def _finding_lines(finding: Diagnostic, named: str, width: int, verbose: bool) -> Iterator[str]:
    cli = f" ({finding.cli})" if finding.cli else ""
    if finding.severity == "note" and not verbose:
        plugin = f" ({finding.plugin})" if finding.plugin and finding.code == notes.AUDIT_INCOMPLETE.code else ""
        text = f"{finding.code}{plugin}{cli}: {shorten(finding.message, 400)}"
        if finding.others:
            text += f" ({count(len(finding.components), 'component')})"
        yield from _labelled(f"{_coloured('note', 'note')} ", text, width)
        return
    label = f"{_coloured(finding.severity, finding.severity.upper())} {click.style(finding.code, bold=True)}{cli}"
    place = one_line(str(finding.place or ""))
    yield ""
    if len(click.unstyle(f"{label}  {place}")) <= width:
        yield f"{label}  {place}"
    else:
        yield from (label, *wrap(place, width, "  "))
    yield from wrap(shorten(finding.message, 700), width, "  ")
    for name, text in (("for: ", named), ("seen:", finding.evidence), ("fix: ", finding.fix)):
        if text:
            yield from wrap(shorten(text, 500), width, f"  {name} ", " " * 8)


def _is_quiet(finding: Diagnostic, audit: Audit) -> bool:
    is_optional = finding.severity == "note" and finding.code != notes.AUDIT_INCOMPLETE.code
    return is_optional and (audit.is_marketplace or rule_of(finding) in _QUIET)


def _component_rows(audit: Audit, width: int, verbose: bool) -> Iterator[str]:
    lists_each = verbose or (len(audit.components) <= _MAX_LISTED and not audit.static)
    kinds = list(KIND_NOUNS)
    ordered = sorted(audit.components, key=lambda item: (_STATUSES.index(item.status), kinds.index(item.kind)))
    for (status, noun), group in _group(ordered, lambda item: (item.status, KIND_NOUNS[item.kind])).items():
        if lists_each or (group[0].kind == "hook" and not audit.static):
            for component in group:
                name = f"{noun} {component.name}"
                yield from _row([status], describe_component(component, name, audit.findings, verbose=verbose), width)
        elif status == "not-exercised":
            for reason, alike in _group(group, lambda item: item.detail).items():
                subject = f"{noun} {alike[0].name}" if len(alike) == 1 else count(len(alike), noun)
                yield from _row([status], f"{subject}: {shorten(reason)}", width)
        else:
            names = "" if status == "working" else f": {list_names(component.name for component in group)}"
            yield from _row([status], count(len(group), noun) + names, width)


def _comparison_rows(audit: Audit, width: int, verbose: bool) -> Iterator[str]:
    """Yield a line for each component. If there are many, those with the same statuses are only counted."""
    rows = _group(audit.components, lambda component: component.row)
    lines: dict[tuple[tuple[str, ...], str], list[str]] = {}
    for row in rows.values():
        named = next((component for component in row if component.loaded), row[0])
        by_cli = {component.cli: component.status if component.loaded else "not-loaded" for component in row}
        statuses = tuple(by_cli.get(cli, "-") for cli in audit.clis)
        lines.setdefault((statuses, KIND_NOUNS[named.kind]), []).append(named.name + _lines_reached(named))
    yield "  " + "".join(shorten(cli, _COLUMN - 2).ljust(_COLUMN) for cli in audit.clis).rstrip()
    # Working components come first, and those that differ between the CLIs last.
    for statuses, noun in sorted(lines, key=lambda key: (len(set(key[0])) > 1, set(key[0]) != {"working"})):
        names = lines[statuses, noun]
        if verbose or len(rows) <= _MAX_LISTED or len(names) == 1:
            for name in names:
                yield from _row(statuses, f"{noun} {name}", width)
        else:
            examples = f": {list_names(names)}" if len(set(statuses)) > 1 else ""
            yield from _row(statuses, count(len(names), noun) + examples, width)


def _plugin_rows(audit: Audit, width: int, verbose: bool) -> Iterator[str]:
    ordered = sorted(audit.plugins, key=lambda plugin: _STATUSES.index(plugin.status))
    for (status, reason), group in _group(ordered, lambda plugin: (plugin.status, plugin.skipped)).items():
        limit = _MAX_LISTED if status in ("broken", "suspect") else 4
        names = list_names((plugin.name for plugin in group), len(group) if verbose else limit)
        why = f" ({shorten(reason)})" if reason else ""
        yield from _row([status], f"{count(len(group), 'plugin')}{why}: {names}", width)
    if verbose and not audit.static:
        for component in audit.components:
            if component.status == "not-exercised" or component.kind == "hook":
                name = f"{KIND_NOUNS[component.kind]} {component.name} of {component.plugin}"
                yield from _row([component.status], describe_component(component, name, audit.findings), width)


def describe_component(
    component: ComponentResult, name: str, findings: Sequence[Diagnostic] = (), *, verbose: bool = False
) -> str:
    """Return a component's name with the lines reached. One that was not exercised gets the reason and its warnings."""
    text = name + _lines_reached(component)
    if component.detail and (component.status == "not-exercised" or (verbose and component.status == "working")):
        text += f": {shorten(component.detail, 400)}"
    if component.status == "not-exercised":
        own = (item for item in findings if item.plugin == component.plugin and component.name in item.components)
        if codes := dict.fromkeys(item.code for item in own if item.severity == "warning"):
            text += f"; it also has a warning ({', '.join(codes)})"
    return text


def _lines_reached(component: ComponentResult) -> str:
    lines = component.lines
    return f" ({lines.reached:,} of {count(lines.total, 'line')})" if lines else ""


def _summary(audit: Audit, width: int, hidden: int, why_undecided: str | None) -> Iterator[str]:
    for cli in audit.clis:
        statuses = Counter[str](item.status for item in audit.components if item.cli == cli or not audit.compares_clis)
        if counts := ", ".join(f"{statuses[name]:,} {status_label(name)}" for name in _STATUSES if statuses[name]):
            yield from wrap(f"Components{audit.under(cli)}: {counts}.", width)
    if audit.compares_clis:
        if differences := sum(bool(item.works_in) and item.severity != "note" for item in audit.findings):
            yield f"{count(differences, 'difference')} between the CLIs found."
        elif not audit.why_undecided():
            yield "No difference between the CLIs found."
    if audit.static:
        yield "Nothing was run, so nothing is shown to work."
    elif unsandboxed := [plugin.name for plugin in audit.plugins if not plugin.sandboxed]:
        yield from wrap(f"Ran without the sandbox: {list_names(unsandboxed)}.", width)
    if hidden:
        yield f"--verbose shows {count(hidden, 'more finding')}."
    if not audit.fixes and not audit.is_remote and (fixable := sum(item.is_fixable for item in audit.findings)):
        yield f"--fix tries to fix {count(fixable, 'finding')}."
    if why_undecided:
        yield from (_coloured("warning", line) for line in wrap(f"Undecided: {why_undecided}.", width))
    severities = audit.severities
    outcome = "warning" if severities["warning"] or why_undecided else "working"
    totals = ", ".join(count(severities[severity], severity) for severity in SEVERITIES)
    ignored = f", {len(audit.ignored):,} ignored" if audit.ignored else ""
    yield f"{_coloured('error' if severities['error'] else outcome, totals)}{ignored} in {duration(audit.duration_ms)}"


def _group(items: Iterable[_T], key: Callable[[_T], _K]) -> dict[_K, list[_T]]:
    groups: dict[_K, list[_T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _row(statuses: Sequence[str], text: str, width: int) -> list[str]:
    cells = "".join(_coloured(status, status_label(status).ljust(_COLUMN)) for status in statuses)
    return _labelled(f"  {cells}", text, width)


def _labelled(label: str, text: str, width: int) -> list[str]:
    """Wrap text to the right of a coloured label."""
    first, *rest = wrap(text, width, " " * len(click.unstyle(label)))
    return [label + first.lstrip(), *rest]


def wrap(text: str, width: int, first: str = "", indent: str = "") -> list[str]:
    lines = textwrap.wrap(
        one_line(text), width, initial_indent=first, subsequent_indent=indent or first, break_on_hyphens=False
    )
    # A CI runner takes a line that starts with :: or contains ##[ for a command to itself.
    return [line.replace("::", ": :", 1) if line.lstrip().startswith("::") else line for line in lines] or [first]


def status_label(status: str) -> str:
    return _LABELS.get(status, status)


def one_line(text: str) -> str:
    """Return untrusted text as one line that controls neither a terminal nor a CI runner."""
    return " ".join(printable(text).split()).replace("##[", "## [")


def _coloured(status: str, text: str) -> str:
    return click.style(text, fg=_COLOURS[status], bold=status != "note")
