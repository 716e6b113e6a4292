"""What every report of a diff says, and in which order."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dryrig.changes.groups import by_input
from dryrig.changes.result import Change, Diff, Gap
from dryrig.core.text import count, shorten
from dryrig.reports.diff.texts import visible
from dryrig.reports.phrases import duration

LOOSENS = "Loosens a guard or adds a host"
MASKED = "the difference is in a secret, which is masked"

_MAX_INLINE = 60


class Group(NamedTuple):
    """The changes of one component that one input shows."""

    changes: list[Change]

    @property
    def title(self) -> str:
        first = self.changes[0]
        is_named = not first.plugin or first.component == f"plugin {first.plugin}"
        return brief(first.component if is_named else f"{first.plugin}: {first.component}")

    @property
    def place(self) -> str:
        first = self.changes[0]
        return brief(f"{first.file}:{first.line}" if first.line else first.file)

    @property
    def when(self) -> str:
        first = self.changes[0]
        return first.when or (json.dumps(first.input, ensure_ascii=False, default=str) if first.input else "")

    @property
    def others(self) -> list[str]:
        return list(dict.fromkeys(other for change in self.changes for other in change.others))


def sections(diff: Diff) -> Iterator[tuple[str, list[Group]]]:
    """Yield each heading with its groups."""
    groups = list(map(Group, by_input(diff.changes)))
    loosening = [group for group in groups if group.changes[0].loosens]
    others = [group for group in groups if not group.changes[0].loosens]
    if loosening:
        yield LOOSENS, loosening
    if others:
        yield "Other changes" if loosening else "Changes", others


def inline(change: Change) -> tuple[str, str] | None:
    """Return both values, if they are short enough to stand side by side. "" is nothing."""
    values = change.old, change.new
    if change.tokens and all(values):
        return None  # The wording matters, so it is compared word by word.
    if all(len(text) <= _MAX_INLINE and text == " ".join(text.split()) for text in values):
        return visible(change.old), visible(change.new)
    return None


def size(change: Change) -> str:
    """Return the size of a text that the model receives, such as `+2,100 tokens (120 → 2,220)`."""
    if not change.tokens:
        return ""
    old, new = change.tokens
    difference = f"{'+' if new > old else '-'}{count(abs(new - old), 'token')}"
    return f"{difference} ({old:,} → {new:,})" if old != new else f"{count(new, 'token')}, as before"


def source_name(source: str) -> str:
    return "the working folder" if source == "." else brief(source)


def headline(diff: Diff) -> str:
    loosening = sum(change.loosens for change in diff.changes)
    parts = [count(len(diff.changes), "change")] if diff.changes else []
    if loosening:
        parts.append(
            "1 loosens a guard or adds a host" if loosening == 1 else f"{loosening:,} loosen a guard or add a host"
        )
    if diff.gaps:
        parts.append(f"{len(diff.gaps):,} undecided" if diff.changes else "undecided")
    return ", ".join([*parts, "interrupted"] if diff.is_partial else parts) or "no change in behaviour"


def extent(diff: Diff) -> str:
    """Return what was compared, without any text of the sources."""
    files, inert = len(diff.changed_files), len(diff.inert_files)
    if not files and not diff.changes and not diff.gaps:
        return "The files of both versions are identical, so nothing was run."
    differ = f"{count(files, 'file')} {'differs' if files == 1 else 'differ'}"
    if inert:
        differ += f", of which {inert:,}" if inert < files else ", which" if files == 1 else ", all of which"
        differ += " cannot reach the agent"
    ran = f"{count(diff.runs, 'run')} in the sandbox" if diff.runs else "No run was needed"
    return f"{differ}. {ran}, for {diff.cli}, in {duration(diff.duration_ms)}."


def file_lists(diff: Diff) -> Iterator[tuple[str, list[str]]]:
    """Yield the changed files that show no change and no gap, under a label that says why."""
    shown = {*diff.inert_files, *(change.file for change in diff.changes), *(gap.file for gap in diff.gaps)}
    same = [name for name in diff.changed_files if name not in shown]
    if same and diff.verdict == "unchanged":
        yield "Compared, with the same behaviour", same
    if diff.inert_files:
        yield "Used by nothing that loads", diff.inert_files


def gap_place(gap: Gap, limit: int | None) -> str:
    """Return a gap's file with at most `limit` ranges of lines, such as `guard.py:3-5, 9 (old version)`."""
    ranges = list(_ranges(gap.lines))
    lines = ", ".join(ranges[:limit]) + (", …" if ranges[:limit] != ranges else "")
    file = brief(gap.file if gap.file not in ("", ".") else gap.component or gap.plugin or "the source")
    return f"{file}{f':{lines}' if lines else ''}{' (old version)' if gap.side == 'old' else ''}"


def names(items: Sequence[str], limit: int | None) -> tuple[list[str], str]:
    """Return the first items, and the words for the rest."""
    shown = [brief(item) for item in items[:limit]]
    return shown, f" and {len(items) - len(shown):,} more" if len(shown) < len(items) else ""


def brief(text: str, limit: int = 300) -> str:
    return visible(shorten(text, limit))


def _ranges(numbers: Iterable[int]) -> Iterator[str]:
    for _, run in itertools.groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in run)
        yield f"{first}-{rest[-1]}" if rest else str(first)
