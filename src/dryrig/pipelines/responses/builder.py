"""`AnswerBuilder`, which every dialect writes to, so that all share the rules for text, cards and fields."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import msgspec

from dryrig.checks.evidence.response.tree import METADATA
from dryrig.core.events import Card, StreamEvent
from dryrig.core.text import quote
from dryrig.pipelines.responses.answer import Answer
from dryrig.pipelines.responses.failures import ERROR_EVENTS, describe_failure, failure_in, tool_failed
from dryrig.pipelines.responses.json_values import JsonObject, Malformed, decode, excerpt, expect

MAX_NOTES = 10


class PendingCard(msgspec.Struct):
    """A tool call, data part or custom event. Later events may change it, so it becomes cards only at the end.

    Attributes:
        name: The name of the tool or part, which becomes the template.
        at_ms: When it first appeared.
        value: Its arguments or data.
        arguments: Pieces of JSON that replace `value` once they have all arrived.
        output: The tool's output.
        is_visible: False for a part that is only a field.
        not_a_card_because: What went wrong with a tool call, such as "failed" or "is waiting for approval".
        discarded: Whether a later event withdrew it, so that it is neither a card nor a field.
    """

    name: str
    at_ms: float
    value: Any = None
    arguments: list[str] = []
    output: Any = None
    is_visible: bool = True
    not_a_card_because: str = ""
    discarded: bool = False


class AnswerBuilder:
    """Collects the parts of an `Answer` while a response is being read."""

    def __init__(self, metadata: Collection[str], remaps: Mapping[str, str]) -> None:
        self.remaps = remaps
        self.events: list[StreamEvent] = []
        self.fields: JsonObject = {}
        # The time of the event that is being read.
        self.now = 0.0
        self.first_content_ms: float | None = None
        self._metadata = metadata
        self._texts: dict[Hashable, list[str]] = {}
        self._results: list[Card | PendingCard] = []
        self._copied_fields: dict[str, JsonObject] = {}
        self._notes: list[str] = []
        self._reported: str | None = None
        self._status: int | None = None
        self._problem: str | None = None

    @property
    def text(self) -> str:
        """The text so far. A line break separates passages, so that their words do not run together."""
        joined: list[str] = []
        for passage in map("".join, self._texts.values()):
            if joined and not joined[-1][-1].isspace() and not passage[0].isspace():
                joined.append("\n")
            joined.append(passage)
        return "".join(joined)

    def add_text(self, piece: str, passage: Hashable = None) -> None:
        """Append text to a passage. Without `passage`, a new one starts after each card."""
        if piece:
            self._texts.setdefault(len(self._results) if passage is None else passage, []).append(piece)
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

    @property
    def has_results(self) -> bool:
        return bool(self._results)

    def add_card(self, card: Card) -> None:
        self._results.append(card)
        if self.first_content_ms is None:
            self.first_content_ms = self.now

    def add_pending(self, name: str, value: Any = None) -> PendingCard:
        """Add a tool call or data part, and return it for later events to change."""
        part = PendingCard(name, self.now, value)
        self._results.append(part)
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
        if len(self._notes) < MAX_NOTES and note not in self._notes:
            self._notes.append(note)

    def report_failure(self, failure: Any) -> None:
        """Record that the pipeline reported a failure. This takes precedence over any damage to the response."""
        if self._reported is None:
            message, self._status = describe_failure(failure)
            status = f" {self._status}" if self._status else ""
            self._reported = f"the response reports an error{status}: {message}"

    def mark_damaged(self, problem: str) -> None:
        """Record that the response is truncated or malformed. The first problem is kept."""
        self._problem = self._problem or problem

    def finish(self, dialect: str) -> Answer:
        """Turn the pending tool calls and data parts into cards, and return the answer."""
        cards: list[Card] = []
        for result in self._results:
            if isinstance(result, Card):
                cards.append(result)
                continue
            try:
                cards += self._cards_of(result)
            except Malformed as error:
                self.mark_damaged(f"{quote(result.name)}: {error}")
        text = self.text
        if text:
            self.fields.setdefault("text", text)
        return Answer(
            dialect=dialect,
            text=text,
            cards=cards,
            fields=self.fields,
            events=self.events,
            first_content_ms=self.first_content_ms,
            error=self._reported or self._problem,
            error_status=self._status,
            notes=self._notes,
        )

    def _cards_of(self, part: PendingCard) -> list[Card]:
        if part.discarded:
            return []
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
            return []
        self.set_field(part.name, value)
        if why := part.not_a_card_because or (tool_failed(part.output) and f"failed: {excerpt(part.output)}"):
            self.note(f"a call of the tool {quote(part.name)} does not count as a card, because it {why}")
            return []
        if not part.is_visible or part.name in METADATA or part.name in self._metadata:
            return []
        items = value if type(value) is list else [value]
        cards = [as_card(item, part.name) for item in items if type(item) is dict]
        if cards and (self.first_content_ms is None or part.at_ms < self.first_content_ms):
            self.first_content_ms = part.at_ms
        return cards


def as_card(item: JsonObject, template: str) -> Card:
    """Return an object as a card of `template`, unless the object names its own template."""
    if "templateProps" in item:
        return crayon_card(item)
    if type(item.get("template")) is str and type(item.get("props")) is dict:
        return Card(template=item["template"], props=item["props"])
    return Card(template=template, props=item)


def crayon_card(item: JsonObject) -> Card:
    """Return the card for an object of the form `{name, templateProps}`."""
    name, props = item.get("name"), item.get("templateProps")
    if not name or type(name) is not str:
        raise Malformed("a template needs a `name`")
    return Card(template=name, props={} if props is None else expect(props, dict, "`templateProps`"))
