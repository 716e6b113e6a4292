"""Where each value of a JSON or YAML file stands in its text. The text is already known to be valid."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field

_JSON_TOKEN = re.compile(r'//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)|"(?:[^"\\]++|\\.)*+"|[{}\[\]]|[^\s{}\[\],:"/]++')
_DASH = re.compile(r"^ *(-)(?=\s)", re.MULTILINE)


@dataclass
class Span:
    """`lead` is where the value's key or dash starts. A `block` is YAML that is laid out by indentation."""

    lead: int
    start: int
    end: int
    block: bool = False
    # None for a scalar or an alias.
    children: dict[str | int, Span] | None = None


@dataclass
class _Tree:
    text: str
    roots: list[Span] = field(default_factory=list)
    # Each collection that is still open, and whether it is a mapping.
    _open: list[tuple[Span, bool]] = field(default_factory=list)
    _key: tuple[str, int, int] | None = None

    def scalar(self, name: str, start: int, end: int) -> None:
        if self._open and self._open[-1][1] and self._key is None:
            self._key = name, start, end
            return
        if start == end and self._key:
            # A value that is left out has no place of its own.
            start = end = self._key[2] + self.text.startswith(":", self._key[2])
        self._attach(Span(start, start, end))

    def open(self, start: int, *, mapping: bool, block: bool = False) -> None:
        span = Span(start, start, start, block, {})
        self._attach(span)
        self._open.append((span, mapping))

    def close(self, end: int) -> None:
        span, _ = self._open.pop()
        # The parser ends a block at whatever comes next, which would take in the comments before that.
        span.end = next(reversed(span.children.values())).end if span.block and span.children else end

    def _attach(self, span: Span) -> None:
        if not self._open:
            self.roots.append(span)
            return
        parent, _ = self._open[-1]
        assert parent.children is not None
        name: str | int = len(parent.children)
        if self._key:
            (name, span.lead, _), self._key = self._key, None
        elif parent.block:
            earlier = next(reversed(parent.children.values()), None)
            if not earlier and self.text.startswith("-", parent.start):
                span.lead = parent.start
            elif dash := _DASH.search(self.text, earlier.end if earlier else parent.start):
                span.lead = dash.start(1)
        parent.children[name] = span


def json_spans(text: str) -> list[Span]:
    """One for each line of JSON Lines."""
    tree = _Tree(text)
    for found in _JSON_TOKEN.finditer(text):
        token = found[0]
        if token in ("{", "["):
            tree.open(found.start(), mapping=token == "{")
        elif token in ("}", "]"):
            tree.close(found.end())
        elif token[0] != "/":
            tree.scalar(json.loads(token) if token[0] == '"' else token, *found.span())
    return tree.roots


def yaml_spans(text: str) -> list[Span]:
    """One for each document that is not empty."""
    from ruamel.yaml import YAML, events

    tree = _Tree(text)
    for event in YAML(typ="safe", pure=True).parse(text):
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, events.CollectionStartEvent):
            tree.open(start, mapping=isinstance(event, events.MappingStartEvent), block=not event.flow_style)
        elif isinstance(event, events.CollectionEndEvent):
            tree.close(end)
        elif isinstance(event, events.NodeEvent):
            tree.scalar(getattr(event, "value", ""), start, start + len(text[start:end].rstrip()))
    return [root for root in tree.roots if root.children is not None]
