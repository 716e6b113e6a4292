"""The terminal and Markdown reports of a comparison of two runs."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

import click

from dryrig.core.text import count, printable
from dryrig.reports.markup import block, code
from dryrig.reports.phrases import PAST_TENSE, duration, rerun_line
from dryrig.reports.terminal import single_line, wrapped
from dryrig.runs.comparison.changes import Change, LatencyDrift, RunComparison, RunSummary

_MAX_LISTED = 30
_MAX_EXPLAINED = 10

_Changes = Sequence[Change | LatencyDrift]


def headline(comparison: RunComparison) -> str:
    """Return the counts of each kind of change. It needs no escaping, and says "no change" only if none is listed."""
    added, removed = _membership_labels(comparison)
    groups: list[tuple[_Changes, str, str]] = [
        (comparison.new_failures, "new failure", "new failures"),
        (comparison.fixes, "fix", "fixes"),
        (comparison.undecided, "undecided", "undecided"),
        (comparison.class_changes, "class change", "class changes"),
        (comparison.rate_changes, "rate change", "rate changes"),
        (comparison.latency_drift, "latency drift", "latency drifts"),
        (comparison.added, added, added),
        (comparison.removed, removed, removed),
    ]
    parts = []
    for is_noise, suffix in ((False, ""), (True, " within noise")):
        for changes, singular, plural in groups:
            if number := sum((change.verdict == "noise") == is_noise for change in changes):
                parts.append(f"{number:,} {singular if number == 1 else plural}{suffix}")
    parts = parts or ["no change"]
    if comparison.still_failing:
        parts.append(f"{len(comparison.still_failing):,} still failing")
    return f"{', '.join(parts)} ({count(comparison.compared, 'case')} compared)"


def description(run: RunSummary) -> str:
    """Return a run's counts, scope and target."""
    counts = ", ".join(f"{number:,} {PAST_TENSE[outcome]}" for outcome, number in run.counts.items() if number)
    parts = (counts, run.partial and f"partial ({run.partial})", run.target and f"against {run.target}")
    return "; ".join(filter(None, parts)) or "no cases"


def comparison_terminal(comparison: RunComparison, width: int, *, explain: bool = True) -> Iterator[str]:
    """Yield the lines of the terminal report. With `explain`, the first failures also show their cause."""

    def dimmed(text: str) -> list[str]:
        return [click.style(line, dim=True) for line in wrapped(single_line(text), width)]

    yield printable(f"From {comparison.before.name} to {comparison.after.name}")
    yield from wrapped(single_line(f"  before: {description(comparison.before)}"), width)
    yield from wrapped(single_line(f"  after:  {description(comparison.after)}"), width)
    for title, colour, changes in sections(comparison):
        yield from ("", click.style(f"{title} ({len(changes):,})", fg=colour, bold=True))
        if shared := _shared_reason(changes):
            yield from dimmed(f"  Each is {shared}")
        for index, change in enumerate(changes[:_MAX_LISTED]):
            name, before, after, reason = cells(change)
            yield from wrapped(single_line(f"  {name}: {before} -> {after}"), width)
            if reason and not shared:
                yield from dimmed(f"    {reason}")
            if explain and index < _MAX_EXPLAINED and changes is not comparison.added:
                yield from _explanation_lines(change, width)
        if len(changes) > _MAX_LISTED:
            yield f"  and {len(changes) - _MAX_LISTED:,} more; --json lists them all"
    yield ""
    for line in (*(f"Note: {note}" for note in comparison.notes), *advice(comparison)):
        yield from wrapped(printable(line), width)
    colour = {0: "green", 1: "red"}.get(comparison.exit_status, "yellow")
    yield from (click.style(line, fg=colour, bold=True) for line in wrapped(headline(comparison), width))


def _explanation_lines(change: Change | LatencyDrift, width: int) -> Iterator[str]:
    if isinstance(change, Change) and change.rerun:
        for line in printable(textwrap.indent(_cause(change), "    ")).splitlines():
            yield from wrapped(line, width)
        # A command is never wrapped, so that it can be copied.
        yield textwrap.indent(rerun_line(change.rerun), "    ")


def comparison_markdown(comparison: RunComparison, *, level: int = 1) -> str:
    """Return the Markdown report, whose first heading has the given level."""
    heading = "#" * level
    lines = [
        f"{heading} Changes: {headline(comparison)}",
        "",
        f"From {code(comparison.before.name)} to {code(comparison.after.name)}.",
        "",
        f"- Before: {code(description(comparison.before))}",
        f"- After: {code(description(comparison.after))}",
    ]
    for title, _, changes in sections(comparison):
        lines += ["", f"{heading}# {title} ({len(changes):,})", ""]
        if shared := _shared_reason(changes):
            lines += [f"Each is {code(shared)}.", ""]
        for index, change in enumerate(changes[:_MAX_LISTED]):
            name, before, after, reason = cells(change)
            suffix = f", {code(reason)}" if reason and not shared else ""
            lines.append(f"- {code(name)}: {code(before)} to {code(after)}{suffix}")
            if index < _MAX_EXPLAINED and changes is not comparison.added and (details := explanation(change)):
                lines.append(textwrap.indent(block(details), "  "))
        if len(changes) > _MAX_LISTED:
            lines.append(f"- and {len(changes) - _MAX_LISTED:,} more")
    for line in (*(f"Note: {code(note)}" for note in comparison.notes), *advice(comparison)):
        lines += ["", line]
    return "\n".join(lines) + "\n"


def sections(comparison: RunComparison) -> list[tuple[str, str | None, _Changes]]:
    """Return the title, terminal colour and changes of each section that is not empty."""
    added, removed = _membership_labels(comparison)
    all_sections: list[tuple[str, str | None, _Changes]] = [
        ("New failures", "red", comparison.new_failures),
        ("Undecided", "magenta", comparison.undecided),
        ("Class changes", "yellow", comparison.class_changes),
        ("Rate changes", "yellow", comparison.rate_changes),
        ("Latency drift", "yellow", comparison.latency_drift),
        ("Fixes", "green", comparison.fixes),
        (added.capitalize(), None, comparison.added),
        (removed.capitalize(), None, comparison.removed),
    ]
    return [(title, colour, changes) for title, colour, changes in all_sections if changes]


def cells(change: Change | LatencyDrift) -> tuple[str, str, str, str]:
    """Return a change's case, its state before and after, and its verdict with the reasons."""
    if isinstance(change, LatencyDrift):
        return change.id or "(the whole run)", duration(change.before_ms), duration(change.after_ms), _reason(change)
    return change.id, change.before, change.after, _reason(change)


def explanation(change: Change | LatencyDrift) -> str:
    """Return why a case does not pass and how to rerun it, or nothing for other changes."""
    if isinstance(change, LatencyDrift) or not change.rerun:
        return ""
    return f"{_cause(change)}\n{rerun_line(change.rerun)}"


def advice(comparison: RunComparison) -> list[str]:
    """Return advice on how to settle unconfirmed changes, if there are any."""
    if any(change.verdict == "unconfirmed" for change in (*comparison.new_failures, *comparison.class_changes)):
        return ["Unconfirmed means too few trials to rule out chance. Run both with --trials 5 to settle it."]
    return []


def _membership_labels(comparison: RunComparison) -> tuple[str, str]:
    """Return what to call the cases that are only in the later run, and those that are only in the earlier one."""
    added = "not run before" if comparison.before.partial else "added"
    removed = "not run" if comparison.after.partial else "removed"
    return added, removed


def _cause(change: Change) -> str:
    return f"checks:   {', '.join(change.checks)}\n{change.message}"


def _reason(change: Change | LatencyDrift) -> str:
    parts = [change.reason]
    if change.p_value is not None:
        parts.append(f"p = {change.p_value:.2g}" if change.p_value >= 1e-4 else "p < 0.0001")
    if isinstance(change, Change) and change.edited:
        parts.append("its input was edited" if change.edited == "input" else "its checks were edited")
    reason = ", ".join(filter(None, parts))
    return f"{change.verdict}: {reason}" if change.verdict else reason


def _shared_reason(changes: _Changes) -> str:
    """Return the verdict and reason of several changes if all have the same, so that it is printed once."""
    reasons = set(map(_reason, changes))
    return reasons.pop() if len(changes) > 1 and len(reasons) == 1 and changes[0].verdict else ""
