"""A comparison of two runs, for a terminal and in Markdown."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

import click

from dryrig.core.text import count, printable
from dryrig.reports.markdown import block, code
from dryrig.reports.phrases import PAST_TENSE, duration
from dryrig.reports.terminal import wrapped
from dryrig.runs.changes import Change, Comparison, Drift, Side

_MOST_LISTED, _MOST_EXPLAINED = 30, 10
_EDITS = {"input": "its input was edited", "checks": "its checks were edited", "": ""}
_ADVICE = "Unconfirmed means too few trials to rule out chance. Run both with --trials 5 to settle it."


def headline(comparison: Comparison) -> str:
    """Holds no text of a user's or a model's. It says "no change" only if nothing at all is listed."""
    added = "not run before" if comparison.before.partial else "added"
    removed = "not run" if comparison.after.partial else "removed"
    groups: list[tuple[Sequence[Change | Drift], str, str]] = [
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
    for is_noise, ending in ((False, ""), (True, " within noise")):
        for changes, one, many in groups:
            if number := sum((change.verdict == "noise") == is_noise for change in changes):
                parts.append(f"{number:,} {one if number == 1 else many}{ending}")
    parts = parts or ["no change"]
    parts += [f"{len(comparison.still_failing):,} still failing"] if comparison.still_failing else []
    return f"{', '.join(parts)} ({count(comparison.compared, 'case')} compared)"


def description(side: Side) -> str:
    """What tells a run from its neighbours, beside its name."""
    parts = [", ".join(f"{number:,} {PAST_TENSE[outcome]}" for outcome, number in side.counts.items() if number)]
    parts += [f"partial ({side.partial})"] if side.partial else []
    parts += [f"against {side.target}"] if side.target else []
    return "; ".join(filter(None, parts)) or "no cases"


def comparison_terminal(comparison: Comparison, width: int, *, explain: bool = True) -> Iterator[str]:
    yield printable(f"From {comparison.before.name} to {comparison.after.name}")
    for label, side in (("before:", comparison.before), ("after: ", comparison.after)):
        yield from wrapped(printable(f"  {label} {description(side)}").replace("\n", "\\n"), width)
    for title, colour, changes in sections(comparison):
        yield from ("", click.style(f"{title} ({len(changes):,})", fg=colour, bold=True))
        if shared := _shared_reason(changes):
            yield from (click.style(line, dim=True) for line in wrapped(printable(f"  Each is {shared}"), width))
        for position, change in enumerate(changes[:_MOST_LISTED]):
            name, before, after, why = (printable(part).replace("\n", "\\n") for part in cells(change))
            yield from wrapped(f"  {name}: {before} -> {after}", width)
            if why and not shared:
                yield from (click.style(line, dim=True) for line in wrapped(f"    {why}", width))
            if explain and position < _MOST_EXPLAINED and changes is not comparison.added:
                for line in printable(textwrap.indent(explanation(change), "    ")).splitlines():
                    yield from wrapped(line, width)
        if len(changes) > _MOST_LISTED:
            yield f"  and {len(changes) - _MOST_LISTED:,} more; --json lists them all"
    yield ""
    for line in (*(f"Note: {note}" for note in comparison.notes), *advice(comparison)):
        yield from wrapped(printable(line), width)
    colour = {0: "green", 1: "red"}.get(comparison.exit_status, "yellow")
    yield from (click.style(line, fg=colour, bold=True) for line in wrapped(headline(comparison), width))


def comparison_markdown(comparison: Comparison, *, level: int = 1) -> str:
    """`level` is that of its first heading. Other people's text appears only as code."""
    lines = [
        f"{'#' * level} Changes: {headline(comparison)}",
        "",
        f"From {code(comparison.before.name)} to {code(comparison.after.name)}.",
        "",
        f"- Before: {code(description(comparison.before))}",
        f"- After: {code(description(comparison.after))}",
    ]
    for title, _, changes in sections(comparison):
        lines += ["", f"{'#' * (level + 1)} {title} ({len(changes):,})", ""]
        if shared := _shared_reason(changes):
            lines += [f"Each is {code(shared)}.", ""]
        for position, change in enumerate(changes[:_MOST_LISTED]):
            name, before, after, why = cells(change)
            ending = f", {code(why)}" if why and not shared else ""
            lines.append(f"- {code(name)}: {code(before)} to {code(after)}{ending}")
            if position < _MOST_EXPLAINED and changes is not comparison.added and (details := explanation(change)):
                lines.append(textwrap.indent(block(details), "  "))
        if len(changes) > _MOST_LISTED:
            lines.append(f"- and {len(changes) - _MOST_LISTED:,} more")
    for line in (*(f"Note: {code(note)}" for note in comparison.notes), *advice(comparison)):
        lines += ["", line]
    return "\n".join(lines) + "\n"


def sections(comparison: Comparison) -> list[tuple[str, str | None, Sequence[Change | Drift]]]:
    every: list[tuple[str, str | None, Sequence[Change | Drift]]] = [
        ("New failures", "red", comparison.new_failures),
        ("Undecided", "magenta", comparison.undecided),
        ("Class changes", "yellow", comparison.class_changes),
        ("Rate changes", "yellow", comparison.rate_changes),
        ("Latency drift", "yellow", comparison.latency_drift),
        ("Fixes", "green", comparison.fixes),
        ("Not run before" if comparison.before.partial else "Added", None, comparison.added),
        ("Not run" if comparison.after.partial else "Removed", None, comparison.removed),
    ]
    return [section for section in every if section[2]]


def cells(change: Change | Drift) -> tuple[str, str, str, str]:
    p_value = "" if change.p_value is None else f"p = {change.p_value:.2g}" if change.p_value >= 1e-4 else "p < 0.0001"
    edit = _EDITS[change.edited] if isinstance(change, Change) else ""
    why = ", ".join(filter(None, (change.reason, p_value, edit)))
    why = f"{change.verdict}: {why}" if change.verdict else why
    if isinstance(change, Drift):
        return change.id or "(the whole run)", duration(change.before_ms), duration(change.after_ms), why
    return change.id, change.before, change.after, why


def explanation(change: Change | Drift) -> str:
    if isinstance(change, Drift) or not change.rerun:
        return ""
    return f"checks:   {', '.join(change.checks)}\n{change.message}\nrerun:    {change.rerun}"


def advice(comparison: Comparison) -> list[str]:
    doubtful = (*comparison.new_failures, *comparison.class_changes)
    return [_ADVICE] if any(change.verdict == "unconfirmed" for change in doubtful) else []


def _shared_reason(changes: Sequence[Change | Drift]) -> str:
    reasons = {cells(change)[3] for change in changes}
    return reasons.pop() if len(changes) > 1 == len(reasons) and changes[0].verdict else ""
