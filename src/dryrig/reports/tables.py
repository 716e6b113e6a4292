"""`Table`, which lays out every table in terminal and Markdown reports."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from dryrig.core.text import printable
from dryrig.reports.markup import cell

Alignment = Literal["left", "right"]

_GAP = "  "
_MIN_LABEL_WIDTH = 16


class Table(NamedTuple):
    """A header and rows of equal length. The first column holds labels, and is always aligned left."""

    head: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def text_lines(self, width: int = 78, align: Alignment = "right") -> list[str]:
        """Return the header and one line for each row. Labels are truncated to fit in `width`."""
        rows = [[printable(str(value)).replace("\n", " ") for value in row] for row in (self.head, *self.rows)]
        label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        available = width - sum(widths) - len(_GAP) * len(widths)
        label_width = min(label_width, max(available, _MIN_LABEL_WIDTH))
        pad = str.rjust if align == "right" else str.ljust
        return [_GAP.join([_fit(label, label_width), *map(pad, values, widths)]).rstrip() for label, *values in rows]

    def markdown_lines(self, align: Alignment = "right") -> list[str]:
        """Return the table as Markdown. Cells are written as they are, so escape any text that is not dryrig's."""
        head, *rows = (f"| {' | '.join(map(str, row))} |" for row in (self.head, *self.rows))
        rule = "--:|" if align == "right" else "---|"
        return [head, "|---|" + rule * (len(self.head) - 1), *rows]

    def escaped(self) -> Table:
        """Return a copy whose header and labels are escaped for Markdown."""
        head = [cell(name) if name else "" for name in self.head]
        return Table(head, [[cell(str(label)), *values] for label, *values in self.rows])


def _fit(label: str, width: int) -> str:
    return label.ljust(width) if len(label) <= width else f"{label[: width - 3]}..."
