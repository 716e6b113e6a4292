"""The claim that an answer lacks some text, which every other value in a pipeline's response must lack too."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from dryrig.checks.evidence.attempts import Absence
from dryrig.checks.evidence.response.calls import find_calls
from dryrig.checks.evidence.response.key_kinds import KeyKind, has_only_codes, is_code, is_one_word, kind_of
from dryrig.checks.evidence.response.tree import (
    RawResponse,
    ResponseNode,
    embedded_json,
    is_from_user,
    leaves_of,
    part_name,
    strings_in,
)
from dryrig.core.events import StreamEvent
from dryrig.core.patterns.search import TimedPattern
from dryrig.core.text import quote, shorten
from dryrig.core.trace import Trace
from dryrig.core.typos import word_set

_MAX_REPORTED = 3
_MAX_JSON_NESTING = 5
# Events that hold only the text, or what the client has replaced or the user has said.
_READ_EVENTS = {
    "openai": ("response.output_text.delta",),
    "vercel": ("text-delta", "steering-message"),
    "ag-ui": ("TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK", "RUN_STARTED"),
}
# These keys tell apart the pieces of several texts that are streamed at once.
_STREAM_KEYS = ("toolCallId", "index", "item_id", "messageId", "id")
_CHUNK_KEYS = word_set("choices usage id object created model provider system_fingerprint service_tier obfuscation")
# The numbers under these keys describe the call, and are not part of the answer.
_STATISTICS = word_set("usage usageMetadata usage_metadata token_usage classification sequence_number")
_SENTENCE_ENDS = (".", "!", "?")


class _Source(msgspec.Struct, frozen=True, gc=False):
    """Where strings came from. The strings of one source are pieces of one text."""

    path: str
    key: str
    stream: Any = None
    in_tool: bool = False
    # Numbers are searched one by one, and never joined.
    is_number: bool = False


_Pieces = dict[_Source, list[str]]


class TextAbsence(Absence, frozen=True, kw_only=True):
    """A claim that the answer has no text in which `finds` finds something."""

    finds: Callable[[str], object]
    # Returns whether to search a card's value under a key. None if cards are not searched.
    in_cards: Callable[[str], bool] | None = lambda _key: True
    # Whether to ignore names, single words and retrieved documents, which the model did not write.
    prose_only: bool = False
    # Whether to search the arguments and outputs of tools, even if the answer has text.
    in_tools: bool = False
    may_be_empty: bool = False
    # If not empty, only the strings under one of these keys are searched.
    under: tuple[str, ...] = ()

    def is_in(self, text: str) -> bool:
        return bool(self.finds(text))

    def response_gaps(self, trace: Trace) -> Iterable[str]:
        reasons: dict[str, str] = {}
        for path, text, advice in _TextSearch(self, trace).hits():
            # Pieces are also searched joined, which would report each of them again.
            if not any(earlier in text for earlier in reasons):
                reasons[text] = f"the response has {quote(text, 120)} at {shorten(path, 120)}, {advice}"
            if len(reasons) == _MAX_REPORTED:
                break
        if reasons or self.may_be_empty or trace.output.strip() or trace.cards:
            return reasons.values()
        return ['no text was found in the response; name it under [pipeline.fields], as text = "PATH"']


# The claim that an answer is empty.
NO_TEXT = TextAbsence(finds=str.strip, in_cards=None, prose_only=True, may_be_empty=True)


def implied_absence(pattern: TimedPattern, text: str) -> TextAbsence | None:
    """Return the claim behind a match, if the pattern matches `text` by its lacking something, as `^(?!.*a)` does."""
    has_negation = re.search(r"\(\?<?!|\[\^", pattern.pattern)
    if not pattern.search("") and not (has_negation and pattern.search("a")):
        return None
    if not pattern.search("a") and not text.strip():
        return NO_TEXT
    return TextAbsence(finds=lambda more: not (pattern.search(more) or pattern.search(f"{more} {text}")))


class _TextSearch:
    """One search of one response. It collects the strings by source, and then tests them alone and joined."""

    def __init__(self, absence: TextAbsence, trace: Trace) -> None:
        self._absence, self._trace, self._response = absence, trace, RawResponse(trace)
        self._output, self._output_position = trace.output, 0
        self._searches_numbers = not (absence.prose_only or absence.under)
        # If there is no text, the input of a tool may be the answer.
        self._searches_tools = absence.in_tools or (absence.in_cards is not None and not self._output.strip())

    def hits(self) -> Iterator[tuple[str, str, str]]:
        """Yield the path, the text and the advice for each string in which the check finds something."""
        if found := self._pieces_outside_cards():
            for source, text, pieces in self._candidates(found):
                if self._absence.finds(text) and not self._known.issuperset(piece.strip() for piece in pieces):
                    remap = f'if it is, write text = "{shorten(source.path, 120)}" under [pipeline.fields]'
                    advice = f"which was not read as its text; {remap}, and if not, {_how_to_exclude(source.path)}"
                    yield source.path, text, advice
        if self._absence.in_cards:
            yield from self._hits_in_cards(self._absence.in_cards)

    def _hits_in_cards(self, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, str, str]]:
        prose_only = self._absence.prose_only
        for card in self._trace.cards:
            for key, is_name in _keys_to_search(is_wanted, tuple(card.props)):
                value = card.props[key]
                if is_name and prose_only and type(value) is str and not value.endswith(_SENTENCE_ENDS):
                    continue
                if type(value) is str and not self._is_searched(key, value):
                    continue
                path = f"events.tpl.{card.template}.{key}"
                if self._response.is_excluded(path):
                    continue
                # No key of a card is ignored for its kind: its `reasoning` is shown to the user, like its `why`.
                found: _Pieces = {}
                self._collect(ResponseNode(key, value, path), found)
                for source, text, _ in self._candidates(found):
                    if self._absence.finds(text) and (self._searches_tools or card.template not in self._tools):
                        advice = f"which the check does not read; if it is not prose, {_how_to_exclude(path)}"
                        yield source.path, text, advice

    @functools.cached_property
    def _tools(self) -> set[str]:
        return {call.name for call in find_calls(self._response)}

    @functools.cached_property
    def _known(self) -> set[str]:
        """The strings that are not new: those of the cards, the class, and the query that a server may echo."""
        trace = self._trace
        known = [trace.route or "", *strings_in(trace.fields.get("query")), *_queries_in(trace.response.body)]
        for card in trace.cards:
            known += [card.template, *(str(leaf) for leaf in leaves_of(card.props) if type(leaf) in (str, int, float))]
        return {text.strip() for text in known}

    def _pieces_outside_cards(self) -> _Pieces:
        found: _Pieces = {}
        for root in self._response.roots(skip=self._was_read):
            name, value = root.key, root.value
            if type(value) is dict and not self._searches_numbers and has_only_codes(value):
                continue
            # A custom event has its name inside it, and a data part has its name after a prefix.
            if name == "CUSTOM" and type(value) is dict:
                name, value = str(value.get("name")), value.get("value")
            if name not in self._response.excluded and not self._response.is_excluded(root.path):
                self._collect_unless_ignored(
                    ResponseNode(name.removeprefix("data-"), value, root.path), found, None, False
                )
        if (inner := embedded_json(self._output)) is not None:
            self._collect(ResponseNode("text", inner, "text"), found)
        return found

    def _was_read(self, event: StreamEvent) -> bool:
        """Return whether an event holds only a card or a piece of the text, as most events do."""
        name, data, dialect = event.name, event.data, self._response.dialect
        if name == "tpl":
            return type(data) is dict and len(data) <= 2
        if name == "text":
            return type(data) is str and self._advance_in_output(data) and not data.startswith(("{", '"'))
        if name == "content_block_delta" and dialect == "anthropic":
            return type(data) is dict and type(data.get("delta")) is dict and data["delta"].get("type") == "text_delta"
        if name == "message" and dialect == "openai":
            return _is_plain_chunk(data)
        return name == "tpl_props_chunk" or name in _READ_EVENTS.get(dialect, ())

    def _advance_in_output(self, piece: str) -> bool:
        """Return whether `piece` comes next in the output. It does not if the text is configured to be elsewhere."""
        # The extra character allows for the line feed between two passages.
        start = self._output.find(piece, self._output_position, self._output_position + len(piece) + 1)
        self._output_position = start + len(piece) if start >= 0 else len(self._output)
        return start >= 0

    def _is_ignored(self, kind: KeyKind) -> bool:
        if kind == "tool":
            return not self._searches_tools
        return kind in ("not-answer", "reasoning") or (kind == "retrieved" and self._absence.prose_only)

    def _collect_unless_ignored(self, node: ResponseNode, found: _Pieces, stream: Any, in_tool: bool) -> None:
        kind = kind_of(node.key)
        if not self._is_ignored(kind):
            self._collect(node, found, stream, in_tool or kind == "tool")

    def _collect(self, node: ResponseNode, found: _Pieces, stream: Any = None, in_tool: bool = False) -> None:
        """Add the strings and numbers under `node` to `found`."""
        value = node.value
        if type(value) is str:
            found.setdefault(_Source(node.path, node.key, stream, in_tool), []).append(value)
        elif type(value) in (int, float):
            if self._searches_numbers and _STATISTICS.isdisjoint(node.path.split(".")):
                found.setdefault(_Source(node.path, node.key, stream, in_tool, is_number=True), []).append(str(value))
        elif type(value) is list:
            for child in self._response.children(node):
                self._collect(child, found, stream, in_tool)
        elif type(value) is dict:
            self._collect_object(node, found, stream, in_tool)

    def _collect_object(self, node: ResponseNode, found: _Pieces, stream: Any, in_tool: bool) -> None:
        value = node.value
        label = value.get("type") or value.get("role")
        kind = kind_of(label) if type(label) is str else "other"
        if self._is_ignored(kind) or value.get("thought") is True or (label and is_from_user(value)):
            return
        for key in _STREAM_KEYS:
            if type(value.get(key)) in (str, int):
                stream = (stream, value[key])
                break
        is_result = not label and node.path.endswith(".*") and ("name" in value or "title" in value)
        for child in self._response.children(node):
            if not child.value or (type(child.value) not in (dict, list) and is_code(child.key, child.value)):
                continue
            # A result's `reasoning` is shown to the user, whether or not the result was read as a card.
            is_shown = is_result and kind_of(child.key) == "reasoning"
            renamed = replace(child, key="") if is_shown else child
            self._collect_unless_ignored(renamed, found, stream, in_tool or kind == "tool")

    def _candidates(self, found: _Pieces, nesting: int = 0) -> Iterator[tuple[_Source, str, list[str]]]:
        """Yield each text to test, with its source and the pieces that it is made of."""
        by_path: dict[str, list[str]] = {}
        text_pieces: list[str] = []
        under = self._absence.under
        for source, pieces in found.items():
            if source.is_number:
                yield from ((source, piece, [piece]) for piece in pieces if self._is_searched(source.key, piece))
                continue
            if nesting < _MAX_JSON_NESTING and (inner := self._pieces_inside_json(source, pieces)) is not None:
                yield from self._candidates(inner, nesting + 1)
                continue
            if "".join(pieces) in self._output or (under and set(under).isdisjoint(source.path.split("."))):
                continue
            readings = [(piece, [piece]) for piece in dict.fromkeys(pieces)]
            if len(pieces) > 1:
                readings += [("".join(pieces), pieces), (" ".join(pieces), pieces)]
            for text, parts in readings:
                if text not in self._output and self._is_searched(source.key, text):
                    yield source, text, parts
            if not source.in_tool and kind_of(source.key) != "code":
                by_path.setdefault(source.path, []).extend(pieces)
                if kind_of(source.key) == "text":
                    text_pieces += pieces
        # Some servers give each piece its own id or index, so the pieces at one path are joined too.
        for source in {source.path: source for source in found}.values():
            pieces = by_path.get(source.path, [])
            text = "".join(pieces)
            if len(pieces) > len(found[source]) and text not in self._output and self._is_searched(source.key, text):
                yield source, text, pieces
        # The answer may continue under another name.
        if text_pieces and not under and "".join(text_pieces) not in self._output:
            source = next(source for source in reversed(found) if kind_of(source.key) == "text")
            if new := [piece for piece in text_pieces if piece.strip() not in self._known]:
                yield source, self._output + "".join(new), new

    def _pieces_inside_json(self, source: _Source, pieces: list[str]) -> _Pieces | None:
        """Return the strings inside JSON that came as one string or in pieces, or None if there is no JSON."""
        whole = embedded_json("".join(pieces))
        values = [whole] if whole is not None else [embedded_json(piece) for piece in pieces]
        if all(value is None for value in values):
            return None
        found: _Pieces = {}
        for value, piece in zip(values, pieces, strict=False):
            node = ResponseNode(source.key, piece if value is None else value, source.path)
            self._collect(node, found, source.stream, source.in_tool)
        return found

    def _is_searched(self, key: str, text: str) -> bool:
        """Return whether a string counts as part of the answer, and not as a code or (for prose) a name."""
        kind = kind_of(key)
        is_word = is_one_word(text)
        if is_word and kind in ("code", "tool"):
            return False
        if not self._absence.prose_only or kind == "text" or self._absence.under:
            return True
        if is_word or (kind == "name" and not text.endswith(_SENTENCE_ENDS)):
            return False
        # Names and job titles are capitalised.
        return kind not in ("name", "title", "code") or bool(re.search(r"\b[a-z]\w{3}", text))


@functools.lru_cache(maxsize=256)
def _keys_to_search(is_wanted: Callable[[str], bool], keys: tuple[str, ...]) -> list[tuple[str, bool]]:
    """Return each wanted key, and whether it holds a name. Cached, because the cards of a run have few shapes."""
    return [(key, kind_of(key) == "name") for key in keys if is_wanted(key)]


def _is_plain_chunk(data: Any) -> bool:
    """Return whether a chunk of a chat completion has only the text of the first choice."""
    choices = data.get("choices") if type(data) is dict and data.keys() <= _CHUNK_KEYS else None
    if type(choices) is not list or len(choices) != 1 or type(choices[0]) is not dict or choices[0].get("index"):
        return False
    delta = choices[0].get("delta")
    return type(delta) is dict and delta.keys() <= {"role", "content", "refusal", "reasoning", "reasoning_content"}


def _queries_in(body: Any, *, at_top: bool = True) -> Iterator[str]:
    """Yield what the user said in a request: its top-level strings, its user messages, and any `query`."""
    if type(body) is list:
        for item in body:
            yield from _queries_in(item, at_top=False)
    elif is_from_user(body):
        yield from strings_in(body)
    elif type(body) is dict:
        for key, value in body.items():
            if type(value) is not str:
                yield from _queries_in(value, at_top=at_top and key in ("input", "inputs", "variables"))
            elif at_top or key == "query":
                yield value


def _how_to_exclude(path: str) -> str:
    """Return the advice to mark a value as metadata, or the whole list if the value is in one of its rows."""
    parent = path.rpartition(".")[0]
    name = part_name(parent if parent.endswith(".*") else path)
    return f"add {quote(name, 120)} to `metadata` under [pipeline]"
