"""A diff as Markdown, for a pull-request comment.

Text from the sources is only ever written as code, where it cannot mention anyone, link or add HTML.
"""

from __future__ import annotations

from collections.abc import Iterator

from dryrig.changes.result import Change, Diff
from dryrig.core.text import count
from dryrig.reports.diff import outline
from dryrig.reports.diff.outline import Group, brief
from dryrig.reports.diff.texts import text_diff
from dryrig.reports.markdown import block, code

# GitHub takes 65,536 characters, and whoever posts this may add some.
MAX_BYTES = 60_000

_MAX_IN_FULL = 25
_MAX_LINES = 20
_MAX_GAP_BYTES = 10_000
_MAX_LISTED = 8
_ELSEWHERE = "which the JSON and HTML reports have"


def diff_markdown(diff: Diff) -> str:
    """Return the report, in at most `MAX_BYTES`. What does not fit is named in brief, or else counted."""
    old, new = (outline.source_name(name) if name == "." else _code(name) for name in (diff.old, diff.new))
    head = [f"# dryrig diff: {outline.headline(diff)}", f"From {old} to {new}."]
    foot = [*_undecided(diff), outline.extent(diff), *_file_lists(diff)]
    room = MAX_BYTES - _size(*head, *foot) - 500
    body = []
    for heading, groups in outline.sections(diff):
        body.append(f"## {heading}")
        rows = list(map(_row, groups))
        shown = 0
        for group in groups[:_MAX_IN_FULL]:
            text = "\n\n".join(_paragraphs(group))
            if _size(text) > room - min(_size(*rows[shown + 1 :]), MAX_BYTES // 4):
                break
            body.append(text)
            room, shown = room - _size(text), shown + 1
        if named := _fitting(rows[shown:], room):
            body += ["In brief:", "\n".join(named)]
            room -= _size(*named)
        if rest := groups[shown + len(named) :]:
            body.append(f"And {count(sum(len(group.changes) for group in rest), 'more change')}, {_ELSEWHERE}.")
    return "\n\n".join([*head, *body, *foot]) + "\n"


def _paragraphs(group: Group) -> Iterator[str]:
    yield f"### {_code(group.title)}"
    yield f"In {_code(group.place)}" + (f", when {_code(group.when)}" if group.when else "")
    for change in group.changes:
        yield from _change_paragraphs(change)
    others, more = outline.names(group.others, 3)
    if others:
        yield f"Also when {'; '.join(map(_code, others))}{more}"


def _change_paragraphs(change: Change) -> Iterator[str]:
    size, values = outline.size(change), outline.inline(change)
    label = f"**{change.kind}**" + (f", {size}" if size else "")
    if change.old == change.new:
        yield f"{label}: {outline.MASKED}" if change.old else label
    elif values:
        old, new = (code(value) if value else "nothing" for value in values)
        is_one_sided = change.kind in ("added", "removed") and not all(values)
        yield f"{label}: {code(values[0] or values[1]) if is_one_sided else f'{old} → {new}'}"
    else:
        lines = (f"{line.mark} {line.text}" for line in text_diff(change.old, change.new, _MAX_LINES))
        yield from (label, block("\n".join(lines), "diff"))


def _row(group: Group) -> str:
    kinds = ", ".join(dict.fromkeys(change.kind for change in group.changes))
    return f"- {_code(group.title)}: {kinds}" + (f", when {_code(brief(group.when, 80))}" if group.when else "")


def _undecided(diff: Diff) -> Iterator[str]:
    rows = [f"- {_code(outline.gap_place(gap, 12))}: {_code(gap.reason)}" for gap in diff.gaps[:200]]
    if shown := _fitting(rows, _MAX_GAP_BYTES):
        yield from ("## Undecided", "\n".join(shown))
    if more := len(diff.gaps) - len(shown):
        yield f"And {more:,} more, {_ELSEWHERE}."


def _file_lists(diff: Diff) -> Iterator[str]:
    for label, files in outline.file_lists(diff):
        shown, more = outline.names(files, _MAX_LISTED)
        yield f"{label}: {', '.join(_code(brief(name, 100)) for name in shown)}{more}"


def _fitting(rows: list[str], room: int) -> list[str]:
    kept = []
    for row in rows:
        if (room := room - _size(row)) < 0:
            break
        kept.append(row)
    return kept


def _size(*texts: str) -> int:
    return sum(len(text.encode()) + 2 for text in texts)


def _code(text: str) -> str:
    return code(brief(text) or ".")
