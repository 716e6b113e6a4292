"""`Answer`, which every dialect writes to, so that all share the rules for text, cards and fields."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import Any

import msgspec

from dryrig.checks.evidence.response.tree import METADATA
from dryrig.core.events import Card, StreamEvent
from dryrig.core.text import quote
from dryrig.pipelines.responses.failures import ERROR_EVENTS, describe_failure, failure_in, tool_failed
from dryrig.pipelines.responses.json_values import JsonObject, Malformed, decode, excerpt, expect

MAX_NOTES = 10


class PendingCard(msgspec.Struct):
    """A tool call, data part or custom event. Later events may change it, so it becomes cards only at the end."""

    name: str
    at_ms: float
    value: Any = None
    # Pieces of JSON that replace `value` once they have all arrived.
    arguments: list[str] = []
    output: Any = None
    is_only_a_field: bool = False
    # What went wrong with a tool call, such as "is waiting for approval".
    not_a_card_because: str = ""
    discarded: bool = False


class Answer:
    """A pipeline's response in the same form for every dialect. Its cards and its error are complete after `finish`."""

    def __init__(self) -> None:
        self.dialect = ""
        self.events: list[StreamEvent] = []
        self.cards: list[Card] = []
        # The values that the dotted keys of a fixture address.
        self.fields: JsonObject = {}
        self.notes: list[str] = []
        # Why the response cannot be scored, and the HTTP status that an error inside it names.
        self.error: str | None = None
        self.error_status: int | None = None
        # When the event that is being read arrived, and when the first text or card did.
        self.now = 0.0
        self.first_content_ms: float | None = None
        self.results: list[Card | PendingCard] = []
        self._texts: dict[Hashable, list[str]] = {}
        self._copied_fields: dict[str, JsonObject] = {}
        self._has_reported_failure = False

    @property
    def text(self) -> str:
        """The text that a client would show. A line break separates passages, so that words do not run together."""
        joined: list[str] = []
        for passage in map("".join, self._texts.values()):
            if joined and not joined[-1][-1].isspace() and not passage[0].isspace():
                joined.append("\n")
            joined.append(passage)
        return "".join(joined)

    def add_text(self, piece: str, passage: Hashable = None) -> None:
        """Append text to a passage. Without `passage`, a new one starts after each card."""
        if piece:
            self._texts.setdefault(len(self.results) if passage is None else passage, []).append(piece)
            if self.first_content_ms is None:
                self.first_content_ms = self.now

    def replace_text(self, text: str, passage: Hashable) -> None:
        """Replace the text of a passage, which keeps its position. Empty text discards the passage."""
        if not text:
            self._texts.pop(passage, None)
        elif passage in self._texts:
            self._texts[passage] = [text]
        else:
            self.add_text(text, passage)

    def add_card(self, card: Card) -> None:
        self.results.append(card)
        if self.first_content_ms is None:
            self.first_content_ms = self.now

    def add_pending(self, name: str, value: Any = None) -> PendingCard:
        """Add a tool call or data part, and return it for later events to change."""
        part = PendingCard(name, self.now, value)
        self.results.append(part)
        return part

    def set_field(self, name: str, value: Any) -> None:
        """Set a field. An object is merged into an earlier one that it does not contradict; anything else replaces."""
        earlier = self.fields.get(name)
        if type(earlier) is dict and type(value) is dict:
            if name == "usage" or all(earlier.get(key, item) == item for key, item in value.items()):
                if self._copied_fields.get(name) is not earlier:
                    # Copy first, because the earlier value still belongs to its event.
                    earlier = self.fields[name] = self._copied_fields[name] = dict(earlier)
                earlier.update((key, item) for key, item in value.items() if item is not None or key not in earlier)
                return
        elif value is None and name == "usage" and earlier is not None:
            return
        self.fields[name] = value

    def set_fields(self, data: JsonObject) -> None:
        """Set a field for each key of an object that describes the whole answer, and report any failure in it."""
        if failure := failure_in(data):
            self.report_failure(failure)
        for name, value in data.items():
            self.set_field(name, value)

    def note(self, note: str) -> None:
        if len(self.notes) < MAX_NOTES and note not in self.notes:
            self.notes.append(note)

    def report_failure(self, failure: Any) -> None:
        """Record that the pipeline reported a failure. This takes precedence over any damage to the response."""
        if not self._has_reported_failure:
            message, self.error_status = describe_failure(failure)
            status = f" {self.error_status}" if self.error_status else ""
            self.error, self._has_reported_failure = f"the response reports an error{status}: {message}", True

    def mark_damaged(self, problem: str) -> None:
        """Record that the response is truncated or malformed. The first problem is kept."""
        self.error = self.error or problem

    def finish(self, metadata: Collection[str]) -> None:
        """Turn the pending tool calls and data parts into cards, except those that `metadata` names."""
        for result in self.results:
            if isinstance(result, Card):
                self.cards.append(result)
                continue
            try:
                self._resolve(result, metadata)
            except Malformed as error:
                self.mark_damaged(f"{quote(result.name)}: {error}")
        if self._texts:
            self.fields.setdefault("text", self.text)

    def _resolve(self, part: PendingCard, metadata: Collection[str]) -> None:
        if part.discarded:
            return
        if not part.name:
            raise Malformed("a tool call or data part has no name")
        value = part.value
        if (arguments := "".join(part.arguments)).strip():
            value = expect(decode(arguments), dict, "the arguments of a tool call")
        if type(part.output) is dict:
            value = {**value, **part.output} if type(value) is dict else part.output
        elif type(part.output) is list and all(type(item) is dict for item in part.output):
            value = part.output
        elif part.output is not None and type(value) is dict:
            value = {**value, "output": part.output}

        if part.name in ERROR_EVENTS:
            self.report_failure(value)
            return
        self.set_field(part.name, value)
        if why := part.not_a_card_because or (tool_failed(part.output) and f"failed: {excerpt(part.output)}"):
            self.note(f"a call of the tool {quote(part.name)} does not count as a card, because it {why}")
        elif not (part.is_only_a_field or part.name in METADATA or part.name in metadata):
            items = value if type(value) is list else [value]
            cards = [as_card(item, part.name) for item in items if type(item) is dict]
            self.cards += cards
            if cards and (self.first_content_ms is None or part.at_ms < self.first_content_ms):
                self.first_content_ms = part.at_ms


def as_card(item: JsonObject, template: str) -> Card:
    """Return an object as a card of `template`, unless the object names its own template."""
    if "templateProps" in item:
        return crayon_card(item)
    if type(item.get("template")) is str and type(item.get("props")) is dict:
        return Card(template=item["template"], props=item["props"])
    return Card(template=template, props=item)


def crayon_card(item: JsonObject) -> Card:
    """Return the card for `{name, templateProps}`. Its props are a copy, which later chunks may add to."""
    name, props = item.get("name"), item.get("templateProps")
    if not name or type(name) is not str:
        raise Malformed("a template needs a `name`")
    return Card(template=name, props={} if props is None else expect(props, dict, "`templateProps`").copy())
