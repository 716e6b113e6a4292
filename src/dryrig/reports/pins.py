"""What `--write-cases` and `--update-pins` changed, for the terminal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from dryrig.checks.evidence.causes import listed
from dryrig.core.text import count, printable, shorten
from dryrig.files.documents import display_path
from dryrig.reports.terminal import single_line

if TYPE_CHECKING:
    from dryrig.pins.api import PinResult

_COLOURS = {"updated": "yellow", "added": "green", "removed": "red", "refused": "red", "+": "green", "-": "red"}
_MAX_INPUTS = 8


def pin_report(result: PinResult) -> Iterator[str]:
    """Yield each change to a file with its difference, and then a line that counts them."""
    path = printable(display_path(result.path))
    if result.is_new:
        yield f"Wrote {count(result.cases, 'case')} to {path}"
        return
    shown: dict[tuple[str, ...], str] = {}
    for change in result.changes:
        label = "NOT UPDATED" if change.kind == "refused" else change.kind.upper()
        yield f"{click.style(label, fg=_COLOURS[change.kind], bold=True)} {single_line(change.case)}"
        if change.inputs:
            inputs = (f"`{shorten(text, 80)}`" for text in change.inputs)
            yield single_line(f"  on {listed(inputs, _MAX_INPUTS, ', ')}")
        if len(change.lines) > 3 and (first := shown.setdefault(tuple(change.lines), change.case)) != change.case:
            yield f"  as for {single_line(first)}"
            continue
        for line in change.lines:
            yield "  " + click.style(single_line(line), fg=_COLOURS.get(line[:1]))
    kinds = [change.kind.replace("refused", "not updated") for change in result.changes]
    tally = ", ".join(f"{kinds.count(kind)} {kind}" for kind in dict.fromkeys(kinds))
    yield f"{path}: {tally or 'nothing to update'}"
