"""Checks on the cards that a pipeline gave: how many, and what they hold."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Any

from dryrig.checks.base import Check, Count, Finding, Name
from dryrig.checks.causes import listed, names
from dryrig.checks.fields import CARDS_PATH
from dryrig.checks.raw_calls import cards_as_asked
from dryrig.checks.unread_cards import CardAbsence
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import Card, StreamEvent
from dryrig.core.text import count, quote, shorten
from dryrig.core.trace import Trace
from dryrig.core.value_paths import MISSING, follow, shown

NOTHING_TO_CHECK = "there was nothing to check, as the fixture expects no results"


class Cards(Check, key="cards"):
    """The response has this many cards, of one template or of any. With no bound given, it means at least one."""

    min: Count | None = None
    _: KW_ONLY
    max: Count | None = None
    template: Name | None = None

    dimension = "yield"

    def validate(self) -> None:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise InvalidInput("cards: min is above max", path=("min",))
        if self.min == 0 and self.max is None:
            raise InvalidInput("cards: at least 0 cards always holds; for none, give max: 0")

    @functools.cached_property
    def least(self) -> int:
        """An upper bound alone does not let an empty response through, unless it is zero."""
        return self.min if self.min is not None else int(self.max != 0)

    def expectation(self) -> str:
        noun = f"{self.template} card" if self.template else "card"
        if self.max is None:
            return f"at least {count(self.least, noun)}"
        return f"{'exactly' if self.least == self.max else f'{self.least} to'} {count(self.max, noun)}"

    def examine(self, trace: Trace) -> Finding:
        number = len(_of_template(trace, self.template))
        where = f"{CARDS_PATH}.{self.template}" if self.template else CARDS_PATH
        if number >= self.least and (self.max is None or number <= self.max):
            absence = None if self.max is None else CardAbsence("cards", name=self.template, most=self.max)
            return Finding(True, count(number, "card"), where=where, absence=absence)
        cards = trace.cards
        kinds = Counter(card.template for card in cards)
        cause = f"the response has: {names(f'{n} {shorten(name, 60)}' for name, n in kinds.items())}"
        if not cards and trace.response.dialect == "json":
            cause = f'if the results are a list in the body, name it in [pipeline.fields]: "{CARDS_PATH}.NAME" = "PATH"'
        elif not cards and trace.response.dialect in ("sse", "ndjson"):
            events = names(dict.fromkeys(shorten(event.name, 60) for event in trace.of_type(StreamEvent)))
            remap = f'"{CARDS_PATH}.NAME" = "events.EVENT"'
            cause = f"the stream has the events: {events}; if one holds the results, write {remap} in [pipeline.fields]"
        return Finding(False, count(number, "card"), cause if number < len(cards) or not cards else "", where=where)


class MayHaveNoCards(Cards):
    """A lower bound of 0, which lets a fixture's other checks pass with no cards. Alone, it is inconclusive."""

    def validate(self) -> None:
        pass

    def examine(self, trace: Trace) -> Finding:
        raise MissingEvidence(
            "a minimum of 0 always holds, and the fixture checks nothing else; for none, give count_max: 0"
        )


class CardShape(Check, key="card_shape"):
    """Every card, of one template or of any, has these fields, none of them empty, and fits this JSON Schema."""

    required_fields: Sequence[Name] = ()
    _: KW_ONLY
    schema: dict[str, Any] | None = None
    template: Name | None = None
    may_be_empty: bool = False

    dimension = "schema"

    def validate(self) -> None:
        if not self.required_fields and not self.schema:
            raise InvalidInput("give required fields or a schema; with neither, the check could not fail")
        if self.schema:
            self._validator  # noqa: B018 (built now, so that a bad schema is refused before any call)

    @functools.cached_property
    def _validator(self) -> Any:
        from dryrig.checks.json_schemas import validator_for

        return validator_for(self.schema or {})

    def expectation(self) -> str:
        wants = [f"have {', '.join(self.required_fields)}, none of them empty"] if self.required_fields else []
        wants += ["fit the JSON Schema"] if self.schema else []
        return f"every {f'{self.template} ' if self.template else ''}card to {' and '.join(wants)}"

    def examine(self, trace: Trace) -> Finding:
        cards = _of_template(trace, self.template)
        if not cards:
            if self.may_be_empty:
                absence = CardAbsence("cards", name=self.template, counts_calls=False)
                return Finding(True, "no cards", note=NOTHING_TO_CHECK, absence=absence)
            raise MissingEvidence(f"the response has no {f'{self.template} ' if self.template else ''}card to check")
        problems = [self._faults(card.props) for card in cards]
        if not any(problems):
            if self.schema:
                self._doubt_schema(cards, trace)
            return Finding(True, count(len(cards), "card"))
        faults = [(*place, *fault) for place, found in zip(numbered(cards), problems, strict=True) for fault in found]
        observed = listed(f"{card_name(index, card)}: {problem}" for index, card, _, problem in faults)
        index, card, field, _ = faults[0]
        return Finding(False, observed, where=card_path(index, card, field))

    def _doubt_schema(self, cards: list[Card], trace: Trace) -> None:
        """Raise MissingEvidence if the cards fit only because the schema did not see a value."""
        from dryrig.checks.json_schemas import misspelt_property, violations

        if typo := misspelt_property(self._validator, [card.props for card in cards]):
            raise MissingEvidence(f"no card has {quote(typo[0])}, which the schema names; did you mean {typo[1]!r}?")
        for card in cards_as_asked(trace) or ():
            if self.template in (None, card.template):
                # A call that gave no card lacks the fields of its output, which is a fault of no one field.
                for path, problem in violations(self._validator, card.props):
                    if path:
                        raise MissingEvidence(f"the cards fit, but not the arguments of a call: {problem}")

    def _faults(self, props: dict[str, Any]) -> list[tuple[str, str]]:
        faults = []
        for name in self.required_fields:
            if type(value := props.get(name)) is str and value[:1].isalnum():
                continue
            for where, value in [(name, props[name])] if name in props else follow(props, name.split("."), ""):
                if value is MISSING:
                    faults.append((where, f"{where} is missing"))
                elif _is_empty(value):
                    faults.append((where, f"{where} is empty ({shown(value)})"))
        if self.schema:
            from dryrig.checks.json_schemas import violations

            faults += violations(self._validator, props)
        return faults


def _of_template(trace: Trace, template: str | None) -> list[Card]:
    trace.require("response")
    return [event for event in trace.events if type(event) is Card and template in (None, event.template)]


def numbered(cards: Sequence[Card]) -> Iterator[tuple[int, Card]]:
    """Each card with its position among those of its template, from 0."""
    seen: dict[str, int] = {}
    for card in cards:
        seen[card.template] = seen.get(card.template, -1) + 1
        yield seen[card.template], card


def card_name(index: int, card: Card) -> str:
    title = card.props.get("name") or card.props.get("title")
    return f"{shorten(card.template, 60)} {index + 1}" + (f" ({quote(title, 60)})" if isinstance(title, str) else "")


def card_path(index: int, card: Card, field: str) -> str:
    return shorten(f"{CARDS_PATH}.{card.template}[{index}]" + (f".{field}" if field else ""))


def _is_empty(value: Any) -> bool:
    """A list or an object of nothing but blanks shows the reader as little as a blank does."""
    if isinstance(value, list | dict):
        return all(map(_is_empty, value.values() if isinstance(value, dict) else value))
    return value is None or (isinstance(value, str) and not value.replace("\u200b", "").replace("\ufeff", "").strip())
