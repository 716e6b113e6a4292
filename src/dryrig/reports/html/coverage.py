"""The coverage section of an HTML report. It needs no script."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from dryrig.core.text import count
from dryrig.reports.coverage import missed_ranges, place_of, threshold_verdict, totals
from dryrig.reports.phrases import escape_markup
from dryrig.runs.results import Coverage, CoveredComponent, CoveredFile

# The characters of source that a page holds.
SOURCE_BUDGET = 4 * 2**20
_NO_SOURCE = "The source is left out: git ignores the file, or it is too long."


def coverage_section(coverage: Coverage, sources: Mapping[str, str]) -> str:
    """Return the section. `sources` has the masked text of each file that may be shown."""
    parts = [f"<h2>{totals(coverage)}</h2>"]
    if verdict := threshold_verdict(coverage):
        parts.append(f'<p class="note {coverage.outcome}">{verdict}</p>')
    parts += [f'<p class="note soft">{escape_markup(note)}</p>' for note in coverage.notes]
    for is_covered in (False, True):
        if components := [one for one in coverage.components if one.covered is is_covered]:
            label = _pill("pass", "covered") if is_covered else _pill("fail", "not covered")
            summary = f'{label}<span class="name">{count(len(components), "component")}</span>'
            parts.append(_folded(summary, _table(components), is_open=not is_covered))
    budget = SOURCE_BUDGET
    for file in sorted(coverage.files, key=lambda file: not file.missed):
        text = sources.get(file.path)
        budget -= len(text or "")
        parts.append(_file(file, text if budget >= 0 else None))
    for unknown in coverage.not_measured:
        summary = f'{_pill("inconclusive", "not measured")}<span class="name">{escape_markup(unknown.path)}</span>'
        parts.append(_folded(summary, f"<p>{escape_markup(unknown.reason)}</p>", is_open=True))
    return f'<section class="card" id="coverage">{"".join(parts)}</section>'


def _file(file: CoveredFile, text: str | None) -> str:
    ran = len(file.statements) - len(file.missed)
    summary = (
        _pill("fail" if file.missed else "pass", f"{ran:,} of {count(len(file.statements), 'line')}")
        + f'<span class="name">{escape_markup(file.path)}</span>'
        + (f'<span class="gist soft">missed: {missed_ranges(file)}</span>' if file.missed else "")
    )
    if text is None:
        return _folded(summary, f'<p class="soft">{_NO_SOURCE}</p>')
    return _folded(summary, f'<ol class="source">{"".join(_lines(file, text))}</ol>')


def _lines(file: CoveredFile, text: str) -> Iterator[str]:
    classes = dict.fromkeys(file.statements, ' class="pass"') | dict.fromkeys(file.missed, ' class="fail"')
    for number, line in enumerate(text.replace("\r\n", "\n").removesuffix("\n").split("\n"), start=1):
        yield f"<li{classes.get(number, '')}>{escape_markup(line)}</li>"


def _table(components: Sequence[CoveredComponent]) -> str:
    rows = (
        f'<tr><td>{escape_markup(one.kind)}</td><td class="mono">{escape_markup(one.name)}</td>'
        f'<td class="soft">{escape_markup(place_of(one))}</td></tr>'
        for one in components
    )
    return (
        f"<table><thead><tr><th>kind</th><th>name</th><th>place</th></tr></thead><tbody>{''.join(rows)}</tbody></table>"
    )


def _folded(summary: str, content: str, *, is_open: bool = False) -> str:
    return (
        f'<details class="case"{" open" if is_open else ""}><summary>{summary}</summary><div>{content}</div></details>'
    )


def _pill(outcome: str, label: str) -> str:
    return f'<span class="pill {outcome}">{label}</span>'
