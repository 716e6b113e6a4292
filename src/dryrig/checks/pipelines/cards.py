"""Checks on a pipeline's cards: how many there are, and what they hold."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any

from dryrig.checks.evidence.causes import listed, names
from dryrig.checks.evidence.response.calls import cards_with_arguments
from dryrig.checks.evidence.response.tree import leaves_of
from dryrig.checks.evidence.response.unread_cards import CardAbsence
from dryrig.checks.framework.base import Assessment, Check, Count, Name
from dryrig.checks.pipelines.fields import CARDS_PATH
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.events import Card, StreamEvent
from dryrig.core.text import count, quote, shorten
from dryrig.core.trace import Trace
from dryrig.core.value_paths import MISSING, follow, format_value

if TYPE_CHECKING:
    from dryrig.checks.pipelines.json_schemas import CardSchema

NOTHING_TO_CHECK = "there was nothing to check, as the fixture expects no results"


class Cards(Check, key="cards"):
    """Passes when a pipeline's response has this many cards, at least one by default. For none, pass `max=0`.

    An upper bound is inconclusive if the response has possible results, or tool calls, that were not read as cards,
    or if the template is a typo for one in the response.

    Args:
        min: The minimum number of cards.
        max: The maximum number. Unless it is 0, at least one card is still needed by default.
        template: Only cards of this template count.
    """

    min: Count | None = None
    _: KW_ONLY
    max: Count | None = None
    template: Name | None = None

    dimension = "yield"

    @functools.cached_property
    def least(self) -> int:
        """The effective minimum."""
        if self.min is not None:
            return self.min
        return 0 if self.max == 0 else 1

    def validate(self) -> None:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise InvalidInput("cards: min is above max", path=("min",))
        if self.min == 0 and self.max is None:
            raise InvalidInput("cards: at least 0 cards always holds; for none, give max: 0")

    def expectation(self) -> str:
        noun = _card_noun(self.template)
        if self.max is None:
            return f"at least {count(self.least, noun)}"
        lower = "exactly" if self.least == self.max else f"{self.least} to"
        return f"{lower} {count(self.max, noun)}"

    def examine(self, trace: Trace) -> Assessment:
        number = len(_of_template(trace, self.template))
        where = f"{CARDS_PATH}.{self.template}" if self.template else CARDS_PATH
        if number >= self.least and (self.max is None or number <= self.max):
            absence = None if self.max is None else CardAbsence(name=self.template, most=self.max)
            return Assessment(True, count(number, "card"), where=where, absence=absence)
        counted_all = 0 < number == len(trace.cards)
        return Assessment(False, count(number, "card"), "" if counted_all else _describe_results(trace), where=where)


class MayHaveNoCards(Cards):
    """A lower bound of 0, which lets a fixture's other checks pass with no cards. Alone, it is inconclusive."""

    def validate(self) -> None:
        pass

    def examine(self, trace: Trace) -> Assessment:
        raise MissingEvidence(
            "a minimum of 0 always holds, and the fixture checks nothing else; for none, give count_max: 0"
        )


class CardShape(Check, key="card_shape"):
    """Passes when every card has these fields, none of them empty, and fits this JSON Schema.

    The check is inconclusive if there is no card, or if a property of the schema is a typo for a key of the cards.

    Args:
        required_fields: The names, or dotted paths, of the fields that each card must have.
        schema: A JSON Schema that each card must fit. A schema that would check less than it says is rejected.
        template: Only cards of this template are checked.
        may_be_empty: Whether the check passes if there is no card.
    """

    required_fields: Sequence[Name] = ()
    _: KW_ONLY
    schema: dict[str, Any] | None = None
    template: Name | None = None
    may_be_empty: bool = False

    dimension = "schema"

    @functools.cached_property
    def _schema(self) -> CardSchema | None:
        if not self.schema:
            return None
        # jsonschema is slow to import.
        from dryrig.checks.pipelines.json_schemas import CardSchema

        return CardSchema(self.schema)

    def validate(self) -> None:
        if not self._schema and not self.required_fields:
            raise InvalidInput("give required fields or a schema; with neither, the check could not fail")

    def expectation(self) -> str:
        demands = []
        if self.required_fields:
            demands.append(f"have {', '.join(self.required_fields)}, none of them empty")
        if self.schema:
            demands.append("fit the JSON Schema")
        return f"every {_card_noun(self.template)} to {' and '.join(demands)}"

    def examine(self, trace: Trace) -> Assessment:
        cards = _of_template(trace, self.template)
        if not cards:
            if not self.may_be_empty:
                raise MissingEvidence(f"the response has no {_card_noun(self.template)} to check")
            absence = CardAbsence(name=self.template, counts_calls=False)
            return Assessment(True, "no cards", note=NOTHING_TO_CHECK, absence=absence)
        problems = [(index, *problem) for index, card in enumerate(cards) for problem in self._problems(card.props)]
        if problems:
            labels = card_labels(cards)
            observed = listed(f"{labels[index][0]}: {problem}" for index, _, problem in problems)
            index, field, _ = problems[0]
            return Assessment(False, observed, where=shorten(labels[index][1] + (f".{field}" if field else "")))
        if self._schema:
            self._require_effective_schema(self._schema, cards, trace)
        return Assessment(True, count(len(cards), "card"))

    def _problems(self, props: dict[str, Any]) -> list[tuple[str, str]]:
        """Return the path and the description of each problem in one card."""
        problems = []
        for name in self.required_fields:
            # The common case, which needs no further work.
            if type(value := props.get(name)) is str and value[:1].isalnum():
                continue
            matches = [(name, value)] if name in props else follow(props, name.split("."), "")
            for where, value in matches:
                if value is MISSING:
                    problems.append((where, f"{where} is missing"))
                elif all(map(_is_blank, leaves_of(value))):
                    problems.append((where, f"{where} is empty ({format_value(value)})"))
        if self._schema:
            problems += self._schema.violations(props)
        return problems

    def _require_effective_schema(self, schema: CardSchema, cards: list[Card], trace: Trace) -> None:
        """Raise MissingEvidence if the cards fit only because the schema did not see a value."""
        if typo := schema.misspelled_property([card.props for card in cards]):
            raise MissingEvidence(f"no card has {quote(typo[0])}, which the schema names; did you mean {typo[1]!r}?")
        for card in cards_with_arguments(trace):
            if self.template in (None, card.template):
                for path, problem in schema.violations(card.props):
                    # A violation without a path is expected: a call that gave no card lacks its output's fields.
                    if path:
                        raise MissingEvidence(f"the cards fit, but not the arguments of a call: {problem}")


def card_labels(cards: Sequence[Card]) -> list[tuple[str, str]]:
    """Return a name for each card, such as `contact 2 ("Ada")`, and its path, such as `events.tpl.contact[1]`."""
    labels = []
    seen: Counter[str] = Counter()
    for card in cards:
        index = seen[card.template]
        seen[card.template] += 1
        name = f"{shorten(card.template, 60)} {index + 1}"
        if isinstance(title := card.props.get("name") or card.props.get("title"), str):
            name += f" ({quote(title, 60)})"
        labels.append((name, f"{CARDS_PATH}.{card.template}[{index}]"))
    return labels


def _of_template(trace: Trace, template: str | None) -> list[Card]:
    trace.require("response")
    return [event for event in trace.events if type(event) is Card and template in (None, event.template)]


def _card_noun(template: str | None) -> str:
    return f"{template} card" if template else "card"


def _describe_results(trace: Trace) -> str:
    """Return which cards the response has, or how to configure where its results are."""
    templates = Counter(card.template for card in trace.cards)
    if not templates and trace.response.dialect == "json":
        return f'if the results are a list in the body, name it in [pipeline.fields]: "{CARDS_PATH}.NAME" = "PATH"'
    if not templates and trace.response.dialect in ("sse", "ndjson"):
        events = names(shorten(event.name, 60) for event in trace.of_type(StreamEvent))
        remap = f'"{CARDS_PATH}.NAME" = "events.EVENT"'
        return f"the stream has the events: {events}; if one holds the results, write {remap} in [pipeline.fields]"
    return f"the response has: {names(f'{number} {shorten(name, 60)}' for name, number in templates.items())}"


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.replace("\u200b", "").replace("\ufeff", "").strip())
