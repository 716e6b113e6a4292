"""Searching a pipeline's response for results that were not counted, because they were not read as cards."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from dryrig.checks.absence import Absence
from dryrig.checks.raw_calls import RawCall, calls_in
from dryrig.checks.raw_response import METADATA, PROTOCOLS, has_named_source, named_as_metadata, part_name, sections
from dryrig.checks.typos import is_same_name, near_miss
from dryrig.checks.unread_rows import UNNAMED_TEMPLATES, Rows, has_result_list
from dryrig.core.events import StreamEvent
from dryrig.core.text import count, quote, shorten
from dryrig.core.trace import Trace

_PENDING = ("queued", "pending", "accepted", "processing", "running", "in_progress")


class CardAbsence(Absence, frozen=True):
    """No more than `most` cards came, of the template `name` or of any."""

    most: int = 0
    # Off where the check is about what the cards hold, and not about whether a tool was called.
    counts_calls: bool = True


class EventAbsence(Absence, frozen=True):
    """No event called `name` came."""


def gaps(absence: CardAbsence, trace: Trace) -> Iterator[str]:
    name, templates = absence.name, Counter(card.template for card in trace.cards)
    found = templates[name] if name else templates.total()
    calls = calls_in(trace)
    if name and has_named_source(trace, name):
        return
    if name and not found:
        yield from _name_gaps(name, templates, calls, trace)
    yield from _call_gaps(absence, templates, calls, trace)
    search = Rows(trace, name)
    rows = search.unread()
    if found + len(rows) > absence.most:
        where = Counter(rows.values()).most_common(1)[0][0]
        part = quote(part_name(where), 120)
        remap = f'"events.tpl.{name or "NAME"}" = "{shorten(where, 120)}"'
        yield (
            f"the response has {count(len(rows), 'item')} not read as cards, as at {shorten(where, 120)}; if they are "
            f"results, write {remap} under [pipeline.fields], and if not, add {part} to `metadata`"
        )
    elif not (calls or _has_answer(trace, search)):
        yield (
            "the response has no class, no text and no list of results, so it does not show that there are none; "
            "if it is an answer, name its parts under [pipeline.fields]"
        )


def _has_answer(trace: Trace, search: Rows) -> bool:
    if trace.cards or trace.route or search.is_place_known:
        return True
    # The message of a job that has only been taken on is no answer.
    if trace.response.status == 202 or str(trace.fields.get("status")).lower() in _PENDING:
        return trace.output not in ("", trace.fields.get("message"))
    return bool(trace.output.strip()) or search.saw_answer


def event_gaps(absence: EventAbsence, trace: Trace) -> Iterator[str]:
    name, events = absence.name or "", dict.fromkeys(event.name for event in trace.of_type(StreamEvent))
    results = [*(card.template for card in trace.cards), *(call.name for call in calls_in(trace))]
    if other := near_miss(name, events):
        yield f"no event is called {quote(name)}, but one is called {quote(other)}; is that meant?"
    elif other := next((one for one in results if is_same_name(name, one)), None):
        yield f"{quote(other)} is a template or a tool, and no event; count it as events.tpl.{shorten(other)}"
    elif trace.fields.get(name):
        yield f"{quote(name)} is a field of the response, and no event; leave out `events.`"


def _name_gaps(name: str, templates: Counter[str], calls: list[RawCall], trace: Trace) -> Iterator[str]:
    if name in METADATA or name in named_as_metadata(trace):
        yield f"{quote(name)} is metadata, and never a card; assert on the field {shorten(name)}"
    elif other := near_miss(name, [*templates, *(call.name for call in calls)]):
        yield (
            f"no card has the template {quote(name)}, but the response has {quote(other)}; is that meant? "
            "If both exist, assert the count of that one, and events.tpl.count"
        )
    elif unnamed := next((one for one in UNNAMED_TEMPLATES if templates[one]), None):
        yield (
            f"the response has {count(templates[unnamed], 'card')} with no template but {quote(unnamed)}; "
            f'count events.tpl.{unnamed}, or name the path of "events.tpl.{shorten(name)}" under [pipeline.fields]'
        )
    elif name in _part_names(trace):
        yield f"the response has a part called {quote(name)} that is no card, as it is transient or holds no object"


def _part_names(trace: Trace) -> set[str]:
    parts = [one for one in sections(trace) if type(one.value) is dict and trace.response.dialect in PROTOCOLS]
    data = {one.name.removeprefix("data-") for one in parts if one.name.startswith("data-") and one.value.get("data")}
    return data | {str(one.value.get("name")) for one in parts if one.name == "CUSTOM" and one.value.get("value")}


def _call_gaps(absence: CardAbsence, templates: Counter[str], calls: list[RawCall], trace: Trace) -> Iterator[str]:
    name = absence.name
    if not name or not absence.counts_calls:
        # An empty list of results was read in full.
        calls = [call for call in calls if call.output != []]
    if name:
        calls = [call for call in calls if call.name in (name, "")]
        if len(calls) > absence.most:
            tool = f"the tool {quote(name)}" if all(call.name for call in calls) else "a tool"
            hint = f"; for an empty list, assert {shorten(name)}.count_max" if calls[0].output == [] else ""
            yield f"the response has {count(len(calls), 'call')} of {tool}, and not each gave a card{hint}"
    elif trace.response.dialect in PROTOCOLS or not _has_place_for_results(trace):
        metadata = METADATA | named_as_metadata(trace)
        lost = Counter(call.name for call in calls if not call.is_built_in and call.name not in metadata) - templates
        if templates.total() + lost.total() > absence.most:
            yield f"a call of {quote(next(iter(lost)) or 'a tool')} gave no card, and so was not counted"


def _has_place_for_results(trace: Trace) -> bool:
    """Where cards have a place of their own, a tool call is a step on the way to them."""
    return has_result_list(trace) or bool(trace.cards) or trace.response.dialect in ("crayon", "events")
