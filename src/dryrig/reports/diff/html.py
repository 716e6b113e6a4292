"""A diff as one self-contained HTML page, which needs no script."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

from dryrig.changes.result import Change, Diff
from dryrig.reports.diff import outline
from dryrig.reports.diff.outline import Group
from dryrig.reports.diff.texts import Line, text_diff, visible
from dryrig.reports.html.page import csp_hash, read_assets
from dryrig.reports.phrases import escape_markup

_CLASSES = {"-": "removed", "+": "added", " ": "kept", "…": "soft"}
_TONES = {"changed": "accent", "undecided": "inconclusive", "unchanged": "pass"}
_MAX_OPEN = 25
_MAX_FILES = 2000


def diff_html(diff: Diff) -> str:
    """Return the page. It has every change in full."""
    style = read_assets("theme.css") + read_assets("diff.css", folder=Path(__file__).parent)
    policy = f"default-src 'none'; style-src {csp_hash(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">\n'
        f"<title>dryrig diff: {outline.headline(diff)}</title>\n<style>{style}</style></head>\n"
        f"<body><main>{''.join(_body(diff))}</main></body></html>\n"
    )


def _body(diff: Diff) -> Iterator[str]:
    headline = outline.headline(diff)
    tone = "fail" if any(change.loosens for change in diff.changes) else _TONES[diff.verdict]
    sources = " → ".join(_text(outline.source_name(name)) for name in (diff.old, diff.new))
    yield f'<header><p class="crumbs"><span class="brand">dryrig diff</span> {sources}</p>'
    yield f'<h1 class="toned {tone}">{headline[0].upper()}{headline[1:]}</h1>'
    yield f'<p class="soft">{escape_markup(outline.extent(diff))}</p></header>\n'
    for heading, groups in outline.sections(diff):
        yield f'<section class="card {"fail loosens" if heading == outline.LOOSENS else "accent"}"><h2>{heading}</h2>'
        for number, group in enumerate(groups):
            yield from _group(group, is_open=number < _MAX_OPEN)
        yield "</section>\n"
    if diff.gaps:
        yield '<section class="card inconclusive"><h2>Undecided</h2>'
        for gap in diff.gaps:
            yield f'<p class="note">{_code(outline.gap_place(gap, None))}<br>{_text(gap.reason)}</p>'
        yield "</section>\n"
    for label, files in outline.file_lists(diff):
        shown, more = outline.names(files, _MAX_FILES)
        listing = _text("\n".join([*shown, more.strip()]))
        is_open = " open" if diff.verdict == "unchanged" else ""
        yield f'<details class="card"{is_open}><summary>{label}: {len(files):,}</summary><pre>{listing}</pre></details>'


def _group(group: Group, *, is_open: bool) -> Iterator[str]:
    kinds = dict.fromkeys(change.kind for change in group.changes)
    pills = "".join(f' <span class="pill">{kind}</span>' for kind in kinds)
    yield f'<details class="group"{" open" if is_open else ""}><summary><b>{_text(group.title)}</b>{pills}'
    yield f' <code class="soft">{_text(group.place)}</code></summary><dl>'
    if group.when:
        yield f"<dt>when</dt><dd>{_code(group.when)}</dd>"
    for change in group.changes:
        yield f"<dt>{change.kind}</dt><dd>{_values(change)}</dd>"
    if group.others:
        yield f"<dt>also when</dt><dd>{'<br>'.join(map(_code, group.others))}</dd>"
    if arguments := group.changes[0].input:
        text = _text(json.dumps(arguments, indent=2, ensure_ascii=False, default=str))
        yield f"<dt>input</dt><dd><details><summary>as JSON</summary><pre>{text}</pre></details></dd>"
    yield "</dl></details>\n"


def _values(change: Change) -> str:
    size, values = f'<span class="soft">{outline.size(change)}</span>', outline.inline(change)
    if change.old == change.new:
        return outline.MASKED if change.old else size
    if values:
        old, new = (
            f"<{tag}>{_code(text)}</{tag}>" if text else "" for tag, text in zip(("del", "ins"), values, strict=True)
        )
        is_one_sided = change.kind in ("added", "removed") and not all(values)
        return f"{old + new if is_one_sided else ' → '.join(text or 'nothing' for text in (old, new))} {size}"
    return f'{size}<pre class="lines">{"".join(map(_line, text_diff(change.old, change.new, None)))}</pre>'


def _line(line: Line) -> str:
    is_partly = not all(piece.is_changed for piece in line.pieces)
    texts = (f"<mark>{_text(text)}</mark>" if changed and is_partly else _text(text) for text, changed in line.pieces)
    return f'<span class="{_CLASSES[line.mark]}">{line.mark} {"".join(texts)}\n</span>'


def _code(text: str) -> str:
    return f"<code>{_text(text)}</code>"


def _text(text: str) -> str:
    return escape_markup(visible(text))
