"""An editor that changes fixtures in a file's text, and preserves its comments, layout and other cases."""

from __future__ import annotations

import contextlib
import io
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ruamel.yaml import YAML, events
from ruamel.yaml.representer import SafeRepresenter

from dryrig.core.errors import InvalidInput
from dryrig.files.documents import parse_documents
from dryrig.integrations.sync.state import FixtureData, same_json

# The start and end of a range of text, and its replacement.
_Edit = tuple[int, int, str]

_REMOVED: Any = object()
_JSON_TOKEN = re.compile(r'//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)|"(?:[^"\\]++|\\.)*+"|[{}\[\]]|[^\s{}\[\],:"/]++')
_DASH = re.compile(r"^ *(-)(?=\s)", re.MULTILINE)
_COMMENT = r"(?://[^\n]*+|#[^\n]*+|/\*(?s:.*?)\*/)"
_COMMA = re.compile(rf"(?:\s|{_COMMENT})*+,")
_REST_OF_LINE = re.compile(rf"(?:[ \t]|{_COMMENT})*+(?=\n|\Z)")


def edit_fixtures(text: str, file: Path, changes: Mapping[str, FixtureData | None]) -> str | None:
    """Return `text` with each fixture in `changes` replaced, or removed for None. It is empty if no case is left.

    The result is parsed again to verify it. If it holds any other change, as when a YAML anchor is shared, return None.
    """

    def changed(case: Any) -> Any:
        new = changes.get(str(case.get("id")), case) if isinstance(case, dict) else case
        return _REMOVED if new is None else new

    old = [document.data for document in parse_documents(text, file)]
    new = [list(map(changed, data)) if isinstance(data, list) else changed(data) for data in old]
    wanted = [case for case in cases_in(new) if case is not _REMOVED]
    if not wanted:
        return ""
    editor = _Editor(text, yaml=file.suffix.lower() in (".yaml", ".yml"))
    with contextlib.suppress(InvalidInput):
        result = editor.apply(old, new)
        if same_json(_parse_cases(result, file), wanted):
            return result
    return None


def cases_in(documents: list[Any]) -> list[Any]:
    """Return the cases in parsed documents, each of which is a case or a list of cases."""
    return [case for data in documents for case in (data if isinstance(data, list) else [data])]


def fixtures_in(text: str, file: Path) -> dict[str, FixtureData]:
    """Return the cases in a file's text, by id."""
    return {str(case.get("id")): case for case in _parse_cases(text, file) if isinstance(case, dict)}


def _parse_cases(text: str, file: Path) -> list[Any]:
    return cases_in([document.data for document in parse_documents(text, file)])


def as_json_text(value: Any, indent: int | str | None = None) -> str:
    """Return JSON text, escaping the characters that YAML or a text editor would hide or treat as a line break."""
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda match: f"\\u{ord(match[0]):04x}", text)


class _Editor:
    """Rewrites only the spans whose values differ, in the style of the text around them."""

    def __init__(self, text: str, *, yaml: bool) -> None:
        self._text = text
        self._roots = _document_spans(text, _yaml_tokens(text) if yaml else _json_tokens(text))
        self._indent = match[1] if (match := re.search(r"\n([ \t]+)\S", text)) else "  "

    def apply(self, old: list[Any], new: list[Any]) -> str:
        """Return the text with its documents changed from `old` to `new`."""
        edits: list[_Edit] = []
        for root, before, after in zip(self._roots, old, new, strict=False):
            kept = [case for case in after if case is not _REMOVED] if isinstance(after, list) else after
            if before and (kept is _REMOVED or kept == []):
                edits.append(self._removal(root.start, root.end))
            elif (inner := self._edits_within(root, before, after)) is not None:
                edits += inner
            else:
                edits.append((root.start, root.end, self._render(root, root, kept)))
        pieces, position = [], 0
        for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [self._text[position:start], text]
            position = max(position, end)
        result = "".join([*pieces, self._text[position:]])
        return result if self._text.startswith("\n") else result.lstrip("\n")

    def _edits_within(self, span: _Span, old: Any, new: Any) -> list[_Edit] | None:
        """Return the edits inside a value, or None if the whole value must be rewritten."""
        if old is new or (_REMOVED not in cases_in([new]) and same_json(old, new)):
            return []
        if not span.children or type(old) is not type(new):
            return None
        before, after = _entries(old), _entries(new)
        after = {key: value for key, value in after.items() if value is not _REMOVED}
        kept = [key for key in span.children if key in after or key == "<<"]
        # A key that YAML merges in with `<<` can be overridden, but not removed.
        if not kept or any(key not in after and key not in span.children for key in before):
            return None
        edits: list[_Edit] = []
        for key, child in span.children.items():
            if key in after and key in before:
                inner = self._edits_within(child, before[key], after[key])
                edits += [self._replacement(span, key, child, after[key])] if inner is None else inner
        added = {
            key: value
            for key, value in after.items()
            if key not in span.children and not (key in before and same_json(before[key], value))
        }
        edit_entries = self._edit_block if span.block else self._edit_brackets
        return [*edits, *edit_entries(span, kept, added)]

    def _replacement(self, parent: _Span, key: str | int, child: _Span, value: Any) -> _Edit:
        if parent.block:
            return child.lead, child.end, self._render_entry(parent, child, key, value)
        return child.start, child.end, self._render(child if child.children else parent, child, value)

    def _edit_block(self, span: _Span, kept: list[str | int], added: dict[Any, Any]) -> Iterator[_Edit]:
        """Yield the edits that remove and add the entries of an indented YAML collection."""
        keep, last = set(kept), span.children[kept[-1]]
        for key, child in span.children.items():
            if key in keep:
                continue
            if self._line_prefix(child.lead).strip():
                # The first key of a list item shares its line with the dash, so the next key must move up.
                yield child.lead, span.children[kept[0]].lead, ""
            else:
                yield self._removal(child.lead, child.end)
        margin, end = "\n" + " " * len(self._line_prefix(last.lead)), self._line_end(last.end) or last.end
        yield end, end, "".join(margin + self._render_entry(span, last, key, value) for key, value in added.items())

    def _edit_brackets(self, span: _Span, kept: list[str | int], added: dict[Any, Any]) -> Iterator[_Edit]:
        """Yield the edits that remove and add the entries of a bracketed collection, and keep its commas right."""
        keep, last = set(kept), span.children[kept[-1]]
        commas = {
            key: match.end() for key, child in span.children.items() if (match := _COMMA.match(self._text, child.end))
        }
        trailing = next(reversed(span.children)) in commas
        for key, child in span.children.items():
            if key not in keep:
                yield self._removal(child.lead, commas.get(key, child.end))
        comma = commas.get(kept[-1])
        if added:
            line_end = None if self._line_prefix(last.lead).strip() else self._line_end(comma or last.end)
            gap = " " if line_end is None else "\n" + self._line_prefix(last.lead)
            entries = ",".join(gap + self._render_entry(span, last, key, value) for key, value in added.items())
            if not comma:
                yield last.end, last.end, ","
            place = line_end or comma or last.end
            yield place, place, f"{entries}," if trailing else entries
        elif comma and not trailing:
            yield comma - 1, comma, ""

    def _render_entry(self, parent: _Span, near: _Span, key: str | int, value: Any) -> str:
        if parent.block:
            return self._render(parent, near, [value] if isinstance(key, int) else {key: value})
        return ("" if isinstance(key, int) else f"{as_json_text(key)}: ") + self._render(parent, near, value)

    def _render(self, like: _Span, near: _Span, value: Any) -> str:
        """Return the text of a value in the style of `like`, indented to the position of `near`."""
        before = self._line_prefix(near.lead)
        if like.block:
            return _as_yaml(value).replace("\n", "\n" + " " * len(before))
        flat = isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)
        if flat or self._text.find("\n", like.start, like.end) < 0:
            return as_json_text(value)
        return as_json_text(value, self._indent).replace("\n", "\n" + before[: len(before) - len(before.lstrip())])

    def _removal(self, start: int, end: int) -> _Edit:
        """Return the edit that removes a range, along with its lines if nothing else is on them."""
        before, line_end = self._line_prefix(start), self._line_end(end)
        if before.strip() or line_end is None:
            return start, end + 1 if self._text.startswith(" ", end) else end, ""
        # Remove the preceding line break, because another edit may insert text just before the following one.
        return max(start - len(before) - 1, 0), line_end, ""

    def _line_prefix(self, index: int) -> str:
        return self._text[self._text.rfind("\n", 0, index) + 1 : index]

    def _line_end(self, index: int) -> int | None:
        """Return the end of the line, or None if more than a comment follows `index`."""
        return match.end() if (match := _REST_OF_LINE.match(self._text, index)) else None


def _entries(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else dict(enumerate(value))


class _SingleLineRepresenter(SafeRepresenter):
    def represent_scalar(self, tag: Any, value: Any, style: Any = None, anchor: Any = None) -> Any:
        return super().represent_scalar(tag, value, style if value.isprintable() else '"', anchor)


def _as_yaml(value: Any) -> str:
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = _SingleLineRepresenter
    yaml.default_flow_style, yaml.width = False, 2**30
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(value, stream)
    return stream.getvalue().rstrip("\n")


@dataclass
class _Span:
    """The position of a token, or of a whole value, in a file's text."""

    kind: Literal["scalar", "mapping", "list", "end"]
    start: int
    end: int
    name: str = ""
    # Whether the value is a YAML collection that is laid out by indentation, not by brackets.
    block: bool = False
    # Where the value's key or dash starts.
    lead: int = 0
    children: dict[str | int, _Span] = field(default_factory=dict)


def _json_tokens(text: str) -> Iterator[_Span]:
    for match in _JSON_TOKEN.finditer(text):
        if match[0] in ("{", "["):
            yield _Span("mapping" if match[0] == "{" else "list", *match.span())
        elif match[0] in ("}", "]"):
            yield _Span("end", *match.span())
        elif not match[0].startswith("/"):
            yield _Span("scalar", *match.span(), json.loads(match[0]) if match[0].startswith('"') else match[0])


def _yaml_tokens(text: str) -> Iterator[_Span]:
    for event in YAML(typ="safe", pure=True).parse(text):
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, events.CollectionStartEvent):
            is_mapping = isinstance(event, events.MappingStartEvent)
            yield _Span("mapping" if is_mapping else "list", start, end, block=not event.flow_style)
        elif isinstance(event, events.CollectionEndEvent):
            yield _Span("end", start, end)
        elif isinstance(event, events.NodeEvent):
            yield _Span("scalar", start, start + len(text[start:end].rstrip()), getattr(event, "value", ""))


def _document_spans(text: str, tokens: Iterator[_Span]) -> list[_Span]:
    """Return the tree of spans of each document that is not empty. The text is known to be valid."""

    def read_value(span: _Span) -> _Span:
        span.lead, previous_end = span.start, span.start
        while span.kind != "scalar":
            token = next(tokens)
            if token.kind == "end":
                # The parser ends a block at the next token, which would include the comments before that token.
                span.end = previous_end if span.block else token.end
                break
            child = read_value(token)
            if span.kind == "mapping":
                child = span.children[token.name] = read_value(next(tokens))
                child.lead = token.start
                if child.start == child.end:
                    # An omitted YAML value has no position, so it is placed after its key and colon.
                    child.start = child.end = token.end + 1 if text.startswith(":", token.end) else token.end
            else:
                if span.block and not span.children and text.startswith("-", span.start):
                    child.lead = span.start
                elif span.block and (dash := _DASH.search(text, previous_end)):
                    child.lead = dash.start(1)
                span.children[len(span.children)] = child
            previous_end = child.end
        return span

    return [read_value(token) for token in tokens if token.kind != "scalar"]
