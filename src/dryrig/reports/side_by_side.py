"""Cases that name several CLIs, with one column for each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dryrig.core.text import printable, shorten
from dryrig.runs.results import CaseResult, RunResult

_MOST_CASES = 200
_NOT_RUN = "-"


class _Row(NamedTuple):
    label: str
    outcomes: Sequence[str]
    is_check: bool = False


def terminal_lines(run: RunResult, width: int) -> Iterator[str]:
    clis, rows = _table(run)
    if not rows:
        return
    widths = [max(len(cli), *(len(row.outcomes[column]) for row in rows)) for column, cli in enumerate(clis)]
    room = max(width - sum(widths) - 2 * len(widths), 16)
    labels = ["  " * row.is_check + shorten(printable(row.label), room - 2 * row.is_check) for row in rows]
    first = max(len("Side by side"), *map(len, labels))
    yield ""
    for label, cells in [("Side by side", clis), *zip(labels, (row.outcomes for row in rows), strict=True)]:
        yield "  ".join([label.ljust(first), *map(str.ljust, cells, widths)]).rstrip()


def markdown_lines(run: RunResult) -> list[str]:
    # Imported here because that module calls this one.
    from dryrig.reports.markdown import code

    def cell(text: str) -> str:
        return code(shorten(text, 80).replace("|", "\u00a6"))

    clis, rows = _table(run)
    lines = [f"| {'↳ ' * row.is_check}{cell(row.label)} | {' | '.join(row.outcomes)} |" for row in rows]
    head = [f"| case | {' | '.join(map(cell, clis))} |", f"|{'---|' * (len(clis) + 1)}"]
    return ["", "## Side by side", "", *head, *lines] if rows else []


def _table(run: RunResult) -> tuple[list[str], list[_Row]]:
    """Each case, followed by those of its checks on which the CLIs differ. Cases that differ come first."""
    groups: dict[tuple[str, str], dict[str, CaseResult]] = {}
    for case in run.cases:
        if case.cli:
            groups.setdefault((case.file, case.id.removesuffix(f"[{case.cli}]")), {})[case.cli] = case
    clis = list(dict.fromkeys(cli for group in groups.values() for cli in group))
    if len(clis) < 2:
        return [], []
    rows = []
    ordered = sorted(groups.items(), key=lambda item: len({case.outcome for case in item[1].values()}) == 1)
    for (_, name), group in ordered[:_MOST_CASES]:
        rows.append(_Row(name, [group[cli].outcome if cli in group else _NOT_RUN for cli in clis]))
        rows += _differing_checks([_by_check(group[cli]) if cli in group else None for cli in clis])
    if more := len(ordered[_MOST_CASES:]):
        rows.append(_Row(f"and {more:,} more", [""] * len(clis)))
    return [shorten(printable(cli), 20) for cli in clis], rows


def _by_check(case: CaseResult) -> dict[str, str]:
    """A name that comes again is numbered."""
    outcomes: dict[str, str] = {}
    seen: list[str] = []
    for check in case.checks:
        seen.append(check.name)
        outcomes[check.name + (f" #{seen.count(check.name)}" if seen.count(check.name) > 1 else "")] = check.outcome
    return outcomes


def _differing_checks(columns: Sequence[dict[str, str] | None]) -> Iterator[_Row]:
    ran = [column for column in columns if column is not None]
    for name in dict.fromkeys(name for column in ran for name in column):
        if len({column.get(name) for column in ran}) > 1:
            yield _Row(name, [(column or {}).get(name, _NOT_RUN) for column in columns], is_check=True)
