"""The answer while it is being read. Every dialect writes to one, so the rules for cards and fields are shared."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import msgspec

from dryrig.checks.raw_response import METADATA
from dryrig.core.text import quote
from dryrig.pipelines.answer import Answer, AnswerEvent, Card
from dryrig.pipelines.dialects.failures import ERROR_EVENTS, describe_failure, failure_in, tool_failed
from dryrig.pipelines.dialects.values import Malformed, Object, decode, excerpt, expect

MAX_NOTES = 10


class Part(msgspec.Struct):
    """A tool call, data part or custom event. Later events may still change it, so it becomes cards at the end."""

    name: str
    at_ms: float
    value: Any = None
    # Pieces of JSON that replace `value` once they are all there.
    arguments: list[str] = []
    output: Any = None
    shown: bool = True
    # Why a tool call is no card, such as "failed" or "is waiting for approval".
    unfinished: str = ""
    # A later event took it back, so it is neither a card nor a field.
    discarded: bool = False


class Draft:
    def __init__(self, metadata: Collection[str], remaps: Mapping[str, str]) -> None:
        self.remaps = remaps
        self.events: list[AnswerEvent] = []
        self.fields: Object = {}
        # The time of the event that is being read.
        self.now = 0.0
        self.first_content_ms: float | None = None
        self._metadata = metadata
        self._texts: dict[Hashable, list[str]] = {}
        self._results: list[Card | Part] = []
        self._copied_fields: dict[str, Object] = {}
        self._notes: list[str] = []
        self._reported: str | None = None
        self._status: int | None = None
        self._problem: str | None = None

    @property
    def text(self) -> str:
        """Passages that a client shows apart are kept apart, so that their words do not run together."""
        joined: list[str] = []
        for passage in map("".join, self._texts.values()):
            if joined and not joined[-1][-1].isspace() and not passage[0].isspace():
                joined.append("\n")
            joined.append(passage)
        return "".join(joined)

    def add_text(self, piece: str, passage: Hashable = None) -> None:
        """Without a `passage` of its own, text continues until a card comes between."""
        if piece:
            self._texts.setdefault(len(self._results) if passage is None else passage, []).append(piece)
            if self.first_content_ms is None:
                self.first_content_ms = self.now

    def replace_text(self, text: str, passage: Hashable) -> None:
        """The passage keeps its place. With no text, it is discarded."""
        if not text:
            self._texts.pop(passage, None)
        elif passage in self._texts:
            self._texts[passage] = [text]
        else:
            self.add_text(text, passage)

    @property
    def has_results(self) -> bool:
        return bool(self._results)

    def add_card(self, template: str, props: Object) -> None:
        self._results.append(Card(template, props))
        if self.first_content_ms is None:
            self.first_content_ms = self.now

    def add_part(self, name: str, value: Any = None) -> Part:
        part = Part(name, self.now, value)
        self._results.append(part)
        return part

    def set_field(self, name: str, value: Any) -> None:
        """A later value replaces an earlier one, but an object that contradicts nothing in it adds to it."""
        earlier = self.fields.get(name)
        if type(earlier) is dict and type(value) is dict:
            if name == "usage" or all(earlier.get(key, item) == item for key, item in value.items()):
                if self._copied_fields.get(name) is not earlier:
                    # The first value still belongs to its event.
                    earlier = self.fields[name] = self._copied_fields[name] = dict(earlier)
                earlier.update((key, item) for key, item in value.items() if item is not None or key not in earlier)
                return
        elif value is None and name == "usage" and earlier is not None:
            return
        self.fields[name] = value

    def set_fields(self, data: Object) -> None:
        """Take the keys of an object that speaks for the whole answer."""
        if failure := failure_in(data):
            self.report(failure)
        for name, value in data.items():
            self.set_field(name, value)

    def note(self, note: str) -> None:
        if len(self._notes) < MAX_NOTES and note not in self._notes:
            self._notes.append(note)

    def report(self, failure: Any) -> None:
        """The pipeline says that it failed. That explains more than any damage that comes with it."""
        if self._reported is None:
            message, self._status = describe_failure(failure)
            status = f" {self._status}" if self._status else ""
            self._reported = f"the response reports an error{status}: {message}"

    def refuse(self, problem: str) -> None:
        """The response is cut or damaged."""
        self._problem = self._problem or problem

    def finish(self, dialect: str) -> Answer:
        cards: list[Card] = []
        for result in self._results:
            if isinstance(result, Card):
                cards.append(result)
                continue
            try:
                cards += self._cards_of(result)
            except Malformed as error:
                self.refuse(f"{quote(result.name)}: {error}")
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

    def _cards_of(self, part: Part) -> list[Card]:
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
            self.report(value)
            return []
        self.set_field(part.name, value)
        if why := part.unfinished or (tool_failed(part.output) and f"failed: {excerpt(part.output)}"):
            self.note(f"a call of the tool {quote(part.name)} is no card, as it {why}")
            return []
        if not part.shown or part.name in METADATA or part.name in self._metadata:
            return []
        items = value if type(value) is list else [value]
        cards = [as_card(item, part.name) for item in items if type(item) is dict]
        if cards and (self.first_content_ms is None or part.at_ms < self.first_content_ms):
            self.first_content_ms = part.at_ms
        return cards


def as_card(item: Object, template: str) -> Card:
    """An object as a card of `template`, unless it names its own."""
    if "templateProps" in item:
        return crayon_card(item)
    if type(item.get("template")) is str and type(item.get("props")) is dict:
        return Card(item["template"], item["props"])
    return Card(template, item)


def crayon_card(item: Object) -> Card:
    name, props = item.get("name"), item.get("templateProps")
    if not name or type(name) is not str:
        raise Malformed("a template needs a `name`")
    return Card(name, {} if props is None else expect(props, dict, "`templateProps`"))
