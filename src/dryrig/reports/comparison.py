"""The terminal and Markdown reports of a comparison of two runs."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click

from dryrig.core.text import count, printable
from dryrig.reports.markdown import block, code
from dryrig.reports.phrases import duration, outcome_counts, rerun_line
from dryrig.reports.terminal import single_line, wrapped
from dryrig.runs.comparison.changes import Change, LatencyDrift, RunComparison, RunSummary

_MAX_LISTED = 30
_MAX_EXPLAINED = 10


class ChangeGroup(NamedTuple):
    """The changes of one kind. `colour` is for a terminal."""

    singular: str
    plural: str
    colour: str | None
    changes: Sequence[Change | LatencyDrift]

    @property
    def heading(self) -> str:
        return f"{self.plural.capitalize()} ({len(self.changes):,})"

    @property
    def shared_reason(self) -> str:
        """The verdict and reason of several changes if all have the same, so that it is printed once."""
        reasons = set(map(_reason, self.changes))
        return reasons.pop() if len(self.changes) > 1 and len(reasons) == 1 and self.changes[0].verdict else ""


def change_groups(comparison: RunComparison) -> list[ChangeGroup]:
    """Return the groups that are not empty, in the order in which every report lists them."""
    added = "not run before" if comparison.before.partial else "added"
    removed = "not run" if comparison.after.partial else "removed"
    groups = [
        ChangeGroup("new failure", "new failures", "red", comparison.new_failures),
        ChangeGroup("undecided", "undecided", "magenta", comparison.undecided),
        ChangeGroup("class change", "class changes", "yellow", comparison.class_changes),
        ChangeGroup("rate change", "rate changes", "yellow", comparison.rate_changes),
        ChangeGroup("latency drift", "latency drifts", "yellow", comparison.latency_drift),
        ChangeGroup("fix", "fixes", "green", comparison.fixes),
        ChangeGroup(added, added, None, comparison.added),
        ChangeGroup(removed, removed, None, comparison.removed),
    ]
    return [group for group in groups if group.changes]


def headline(comparison: RunComparison) -> str:
    """Return the counts of each kind of change. It needs no escaping, and says "no change" only if none is listed."""
    parts = []
    for is_noise, suffix in ((False, ""), (True, " within noise")):
        for group in change_groups(comparison):
            if number := sum((change.verdict == "noise") == is_noise for change in group.changes):
                parts.append(f"{number:,} {group.singular if number == 1 else group.plural}{suffix}")
    parts = parts or ["no change"]
    if comparison.still_failing:
        parts.append(f"{len(comparison.still_failing):,} still failing")
    return f"{', '.join(parts)} ({count(comparison.compared, 'case')} compared)"


def description(run: RunSummary) -> str:
    """Return a run's counts, scope and target."""
    parts = (
        outcome_counts(run.counts),
        run.partial and f"partial ({run.partial})",
        run.target and f"against {run.target}",
    )
    return "; ".join(filter(None, parts)) or "no cases"


def comparison_terminal(comparison: RunComparison, width: int, *, explain: bool = True) -> Iterator[str]:
    """Yield the lines of the terminal report. With `explain`, the first failures also show their cause."""

    def lines(text: str, *, dim: bool = False) -> list[str]:
        return [click.style(line, dim=True) if dim else line for line in wrapped(single_line(text), width)]

    yield printable(f"From {comparison.before.name} to {comparison.after.name}")
    yield from lines(f"  before: {description(comparison.before)}")
    yield from lines(f"  after:  {description(comparison.after)}")
    for group in change_groups(comparison):
        yield from ("", click.style(group.heading, fg=group.colour, bold=True))
        if shared := group.shared_reason:
            yield from lines(f"  Each is {shared}", dim=True)
        for index, change in enumerate(group.changes[:_MAX_LISTED]):
            name, before, after, reason = cells(change)
            yield from lines(f"  {name}: {before} -> {after}")
            if reason and not shared:
                yield from lines(f"    {reason}", dim=True)
            is_explained = explain and index < _MAX_EXPLAINED and group.changes is not comparison.added
            if is_explained and isinstance(change, Change) and change.rerun:
                for line in printable(textwrap.indent(_cause(change), "    ")).splitlines():
                    yield from wrapped(line, width)
                # A command is never wrapped, so that it can be copied.
                yield textwrap.indent(rerun_line(change.rerun), "    ")
        if len(group.changes) > _MAX_LISTED:
            yield f"  and {len(group.changes) - _MAX_LISTED:,} more; --json lists them all"
    yield ""
    for note in (*(f"Note: {note}" for note in comparison.notes), *advice(comparison)):
        yield from lines(note)
    colour = {0: "green", 1: "red"}.get(comparison.exit_status, "yellow")
    yield from (click.style(line, fg=colour, bold=True) for line in lines(headline(comparison)))


def comparison_markdown(comparison: RunComparison, *, heading: str = "#", explain: bool = True) -> str:
    """Return the Markdown report. With `explain`, the first failures also show their cause."""
    lines = [
        f"{heading} Changes: {headline(comparison)}\n",
        f"From {code(comparison.before.name)} to {code(comparison.after.name)}.\n",
        f"- Before: {code(description(comparison.before))}",
        f"- After: {code(description(comparison.after))}",
    ]
    for group in change_groups(comparison):
        lines.append(f"\n{heading}# {group.heading}\n")
        if shared := group.shared_reason:
            lines.append(f"Each is {code(shared)}.\n")
        for index, change in enumerate(group.changes[:_MAX_LISTED]):
            name, before, after, reason = cells(change)
            suffix = f", {code(reason)}" if reason and not shared else ""
            lines.append(f"- {code(name)}: {code(before)} to {code(after)}{suffix}")
            if explain and index < _MAX_EXPLAINED and group.changes is not comparison.added and explanation(change):
                lines.append(textwrap.indent(block(explanation(change)), "  "))
        if len(group.changes) > _MAX_LISTED:
            lines.append(f"- and {len(group.changes) - _MAX_LISTED:,} more")
    lines += [f"\nNote: {code(note)}" for note in comparison.notes] + [f"\n{line}" for line in advice(comparison)]
    return "\n".join(lines) + "\n"


def cells(change: Change | LatencyDrift) -> tuple[str, str, str, str]:
    """Return a change's case, its state before and after, and its verdict with the reasons."""
    if isinstance(change, LatencyDrift):
        return change.id or "(the whole run)", duration(change.before_ms), duration(change.after_ms), _reason(change)
    return change.id, change.before, change.after, _reason(change)


def explanation(change: Change | LatencyDrift) -> str:
    """Return why a case does not pass and how to rerun it, or nothing for other changes."""
    return f"{_cause(change)}\n{rerun_line(change.rerun)}" if isinstance(change, Change) and change.rerun else ""


def advice(comparison: RunComparison) -> list[str]:
    """Return advice on how to settle unconfirmed changes, if there are any."""
    if any(change.verdict == "unconfirmed" for change in (*comparison.new_failures, *comparison.class_changes)):
        return ["Unconfirmed means too few trials to rule out chance. Run both with --trials 5 to settle it."]
    return []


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
