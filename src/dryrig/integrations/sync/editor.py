"""Changing fixtures in the text of a file, so that its comments, its layout and its other cases stay as they are."""

from __future__ import annotations

import contextlib
import io
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dryrig.core.errors import InvalidInput
from dryrig.files.documents import parse_documents
from dryrig.integrations.sync.model import Fixture, same
from dryrig.integrations.sync.spans import Span, json_spans, yaml_spans

# From where to where, and what is to stand there.
_Edit = tuple[int, int, str]

_GONE: Any = object()
_COMMENT = r"(?://[^\n]*+|#[^\n]*+|/\*(?s:.*?)\*/)"
_COMMA = re.compile(rf"(?:\s|{_COMMENT})*+,")
_REST_OF_LINE = re.compile(rf"(?:[ \t]|{_COMMENT})*+(?=\n|\Z)")


def edited(text: str, file: Path, changes: Mapping[str, Fixture | None]) -> str | None:
    """`text` with each fixture replaced, or removed for None. Empty if no case is left.

    The outcome is read back. None means that no edit gave just what was asked, as when a YAML anchor is shared.
    """

    def changed(case: Any) -> Any:
        new = changes.get(str(case.get("id")), case) if isinstance(case, dict) else case
        return _GONE if new is None else new

    old = [document.data for document in parse_documents(text, file)]
    new = [list(map(changed, data)) if isinstance(data, list) else changed(data) for data in old]
    wanted = [case for case in cases_in(new) if case is not _GONE]
    if not wanted:
        return ""
    editor = _Editor(text, yaml=file.suffix.lower() in (".yaml", ".yml"))
    with contextlib.suppress(InvalidInput):
        result = editor.apply(old, new)
        if same(cases_in([document.data for document in parse_documents(result, file)]), wanted):
            return result
    return None


def cases_in(documents: list[Any]) -> list[Any]:
    return [case for data in documents for case in (data if isinstance(data, list) else [data])]


def as_json_text(value: Any, indent: int | str | None = None) -> str:
    # Characters that YAML or an editor takes for a line break, or will not show, are spelt out.
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text)


class _Editor:
    def __init__(self, text: str, *, yaml: bool) -> None:
        self._text = text
        self._roots = yaml_spans(text) if yaml else json_spans(text)
        self._step = found[1] if (found := re.search(r"\n([ \t]+)\S", text)) else "  "

    def apply(self, old: list[Any], new: list[Any]) -> str:
        edits: list[_Edit] = []
        for root, before, after in zip(self._roots, old, new, strict=False):
            if all(case is _GONE for case in cases_in([after])) and before:
                edits.append(self._removal(root.start, root.end))
            elif (inner := self._within(root, before, after)) is not None:
                edits += inner
            else:
                edits.append((root.start, root.end, self._rendered(root, root, _less_gone(after))))
        pieces, done = [], 0
        for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [self._text[done:start], text]
            done = max(done, end)
        result = "".join([*pieces, self._text[done:]])
        return result if self._text.startswith("\n") else result.lstrip("\n")

    def _within(self, span: Span, old: Any, new: Any) -> list[_Edit] | None:
        """None if the value has to be written anew."""
        if old is new or (_GONE not in cases_in([new]) and same(old, new)):
            return []
        if not span.children or type(old) is not type(new):
            return None
        before, after = _entries(old), _entries(new)
        after = {key: value for key, value in after.items() if value is not _GONE}
        kept = [key for key in span.children if key in after or key == "<<"]
        # What YAML merges in with `<<` can be overridden, but not taken away.
        if not kept or any(key not in after and key not in span.children for key in before):
            return None
        edits: list[_Edit] = []
        for key, child in span.children.items():
            if key in after and key in before:
                inner = self._within(child, before[key], after[key])
                edits += [self._replacement(span, key, child, after[key])] if inner is None else inner
        added = {
            key: value
            for key, value in after.items()
            if key not in span.children and not (key in before and same(before[key], value))
        }
        return [*edits, *(self._in_block if span.block else self._in_brackets)(span, kept, added)]

    def _replacement(self, parent: Span, key: str | int, child: Span, value: Any) -> _Edit:
        if parent.block:
            return child.lead, child.end, self._entry(parent, child, key, value)
        return child.start, child.end, self._rendered(child if child.children else parent, child, value)

    def _in_block(self, span: Span, kept: list[str | int], added: dict[Any, Any]) -> Iterator[_Edit]:
        assert span.children
        keep, last = set(kept), span.children[kept[-1]]
        for key, child in span.children.items():
            if key not in keep:
                # The first key of a list item shares its line with the dash, which the next key has to take over.
                after_dash = self._before(child.lead).strip()
                yield (
                    (child.lead, span.children[kept[0]].lead, "")
                    if after_dash
                    else self._removal(child.lead, child.end)
                )
        margin, end = "\n" + " " * len(self._before(last.lead)), self._line_end(last.end) or last.end
        yield end, end, "".join(margin + self._entry(span, last, key, value) for key, value in added.items())

    def _in_brackets(self, span: Span, kept: list[str | int], added: dict[Any, Any]) -> Iterator[_Edit]:
        assert span.children
        keep, last = set(kept), span.children[kept[-1]]
        commas = {key: found.end() for key, child in span.children.items() if (found := self._comma(child))}
        trailing = next(reversed(span.children)) in commas
        for key, child in span.children.items():
            if key not in keep:
                yield self._removal(child.lead, commas.get(key, child.end))
        comma = commas.get(kept[-1])
        if added:
            line_end = None if self._before(last.lead).strip() else self._line_end(comma or last.end)
            gap = " " if line_end is None else "\n" + self._before(last.lead)
            entries = ",".join(gap + self._entry(span, last, key, value) for key, value in added.items())
            if not comma:
                yield last.end, last.end, ","
            place = line_end or comma or last.end
            yield place, place, entries + "," * trailing
        elif comma and not trailing:
            yield comma - 1, comma, ""

    def _entry(self, parent: Span, near: Span, key: str | int, value: Any) -> str:
        if parent.block:
            return self._rendered(parent, near, [value] if isinstance(key, int) else {key: value})
        return ("" if isinstance(key, int) else f"{as_json_text(key)}: ") + self._rendered(parent, near, value)

    def _rendered(self, like: Span, near: Span, value: Any) -> str:
        """In the style of `like`, and indented to stand where `near` does."""
        before = self._before(near.lead)
        if like.block:
            return _as_yaml(value).replace("\n", "\n" + " " * len(before))
        flat = isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)
        if flat or self._text.find("\n", like.start, like.end) < 0:
            return as_json_text(value)
        return as_json_text(value, self._step).replace("\n", "\n" + before[: len(before) - len(before.lstrip())])

    def _removal(self, start: int, end: int) -> _Edit:
        """With its lines, if nothing else stands on them."""
        before, line_end = self._before(start), self._line_end(end)
        if before.strip() or line_end is None:
            return start, end + self._text.startswith(" ", end), ""
        # With the line break before them, since something may be added ahead of the one after.
        return max(start - len(before) - 1, 0), line_end, ""

    def _before(self, index: int) -> str:
        return self._text[self._text.rfind("\n", 0, index) + 1 : index]

    def _line_end(self, index: int) -> int | None:
        """None if more than a comment follows on the line."""
        return found.end() if (found := _REST_OF_LINE.match(self._text, index)) else None

    def _comma(self, span: Span) -> re.Match[str] | None:
        return _COMMA.match(self._text, span.end)


def _entries(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else dict(enumerate(value))


def _less_gone(value: Any) -> Any:
    return [item for item in value if item is not _GONE] if isinstance(value, list) else value


def _as_yaml(value: Any) -> str:
    from ruamel.yaml import YAML
    from ruamel.yaml.representer import SafeRepresenter

    class OnOneLine(SafeRepresenter):
        def represent_scalar(self, tag: Any, value: Any, style: Any = None, anchor: Any = None) -> Any:
            return super().represent_scalar(tag, value, style if value.isprintable() else '"', anchor)

    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = OnOneLine
    yaml.default_flow_style, yaml.width = False, 2**30
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(value, stream)
    return stream.getvalue().rstrip("\n")
