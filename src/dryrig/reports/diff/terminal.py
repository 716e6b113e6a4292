"""A diff as a report for the terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import click

from dryrig.changes.result import Change, Diff
from dryrig.core.text import count
from dryrig.reports.audit.terminal import one_line, wrap
from dryrig.reports.diff import outline
from dryrig.reports.diff.outline import Group, brief
from dryrig.reports.diff.texts import Line, Piece, text_diff

_COLOURS = {"-": "red", "+": "green"}
_VERDICT_COLOURS = {"changed": "yellow", "undecided": "yellow", "unchanged": "green"}
_COLUMN = 13
# Without --verbose: how many groups of a section are shown in full and by name, and how much of each list.
_MAX_IN_FULL, _MAX_NAMED = 15, 30
_MAX_LINES = 12
_MAX_GAPS = 15
_MAX_LISTED = 6


def diff_report(diff: Diff, width: int = sys.maxsize, *, verbose: bool = False) -> list[str]:
    """Return the lines of the report: what loosens something, the other changes, the gaps and a summary."""
    sources = " and ".join(map(outline.source_name, (diff.old, diff.new)))
    title = f"{'Partial diff' if diff.is_partial else 'Diff'} of {sources}"
    findings = _findings(diff, width, verbose)
    lines = [*(click.style(line, bold=True) for line in wrap(title, width)), *findings, ""]
    lines += wrap(outline.extent(diff), width)
    for label, files in outline.file_lists(diff):
        if verbose or diff.verdict == "unchanged":
            shown, more = outline.names(files, None if verbose else _MAX_LISTED)
            lines += wrap(f"{label}: {', '.join(shown)}{more}", width, "", "  ")
    if not verbose and findings != _findings(diff, width, True):
        lines.append("--verbose shows all that is folded or cut.")
    headline = outline.headline(diff)
    colour = "red" if any(change.loosens for change in diff.changes) else _VERDICT_COLOURS[diff.verdict]
    return [*lines, click.style(headline[0].upper() + headline[1:], fg=colour, bold=True)]


def _findings(diff: Diff, width: int, verbose: bool) -> list[str]:
    def limit(number: int) -> int | None:
        return None if verbose else number

    lines = []
    for heading, groups in outline.sections(diff):
        lines += ["", click.style(heading, fg="red" if heading == outline.LOOSENS else None, bold=True)]
        in_full = groups[: limit(_MAX_IN_FULL)]
        for group in in_full:
            lines += ["", *_group_lines(group, width, verbose)]
        # Nothing that loosens a guard goes unnamed.
        named = groups[len(in_full) :][: None if heading == outline.LOOSENS else _MAX_NAMED]
        lines += [""] if named else []
        for group in named:
            kinds = ", ".join(dict.fromkeys(change.kind for change in group.changes))
            when = f", when {brief(group.when, 80)}" if group.when else ""
            lines += wrap(f"{group.title}: {kinds}{when}", width, "  ", "    ")
        if rest := groups[len(in_full) + len(named) :]:
            lines.append(f"  and {count(sum(len(group.changes) for group in rest), 'more change')}")
    if diff.gaps:
        lines += ["", click.style("Undecided", fg="yellow", bold=True), ""]
        for gap in diff.gaps[: limit(_MAX_GAPS)]:
            lines += wrap(f"{outline.gap_place(gap, limit(12))}: {brief(gap.reason, 1000)}", width, "  ", "    ")
        if not verbose and len(diff.gaps) > _MAX_GAPS:
            lines.append(f"  and {len(diff.gaps) - _MAX_GAPS:,} more")
    return lines


def _group_lines(group: Group, width: int, verbose: bool) -> Iterator[str]:
    *first, last = wrap(group.title, width, "  ")
    yield from (click.style(line, bold=True) for line in first)
    yield f"{click.style(last, bold=True)}  {click.style(one_line(group.place), dim=True)}"
    if group.when:
        yield from _labelled("when", brief(group.when, 4000 if verbose else 300), width)
    for change in group.changes:
        yield from _change_lines(change, width, verbose)
    others, more = outline.names(group.others, None if verbose else 2)
    for index, other in enumerate(others):
        yield from _labelled("" if index else "also when", other + (more if index == len(others) - 1 else ""), width)


def _change_lines(change: Change, width: int, verbose: bool) -> Iterator[str]:
    size, values = outline.size(change), outline.inline(change)
    if change.old == change.new:
        yield from _labelled(change.kind, outline.MASKED if change.old else size, width)
    elif values:
        old, new = (value or "(nothing)" for value in values)
        text = values[0] or values[1] if change.kind in ("added", "removed") and not all(values) else f"{old} → {new}"
        yield from _labelled(change.kind, f"{text} ({size.partition(' (')[0]})" if size else text, width)
    else:
        yield from _labelled(change.kind, size, width)
        yield from map(_diff_line, text_diff(change.old, change.new, None if verbose else _MAX_LINES))


def _diff_line(line: Line) -> str:
    colour, pieces = _COLOURS.get(line.mark), line.pieces
    if "##[" in line.text:
        pieces = (Piece(line.text.replace("##[", "## [")),)  # A CI runner takes this for a command.
    is_partly = not all(piece.is_changed for piece in pieces)
    # False would reset the other style.
    dim = None if colour else True
    texts = (click.style(text, fg=colour, dim=dim, bold=(is_partly and changed) or None) for text, changed in pieces)
    # The bar keeps a line from starting with ::, which is one too.
    return f"      {click.style('|', dim=True)} {click.style(line.mark, fg=colour)} {''.join(texts)}"


def _labelled(label: str, text: str, width: int) -> list[str]:
    first, *rest = wrap(text, width, " " * (4 + _COLUMN))
    return [f"    {click.style(label, fg='cyan')}{first[4 + len(label) :]}".rstrip(), *rest]
