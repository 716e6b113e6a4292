"""Finds reasons why a response may hold more results or events than a check counted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from dryrig.checks.evidence.absence import CardAbsence, EventAbsence
from dryrig.checks.evidence.response.calls import RawCall, find_calls
from dryrig.checks.evidence.response.tree import METADATA, PROTOCOLS, RawResponse, part_name
from dryrig.checks.evidence.response.unread_rows import UNNAMED_TEMPLATES, RowSearch, has_result_list
from dryrig.core.events import StreamEvent
from dryrig.core.text import count, quote, shorten
from dryrig.core.trace import Trace
from dryrig.core.typos import is_same_name, near_miss

_PENDING_STATUSES = ("queued", "pending", "accepted", "processing", "running", "in_progress")


def card_gaps(absence: CardAbsence, trace: Trace) -> Iterator[str]:
    """Yield each reason why the response may have more than `absence.most` results."""
    response, name = RawResponse(trace), absence.name
    if name and response.has_configured_source(name):
        return
    templates = Counter(card.template for card in trace.cards)
    counted = templates[name] if name else templates.total()
    calls = find_calls(response)
    if name and not counted:
        yield from _template_gaps(name, templates, calls, response)
    yield from _call_gaps(absence, templates, calls, response)
    search = RowSearch(response, name)
    paths = search.unread_paths()
    if counted + len(paths) > absence.most:
        path = Counter(paths).most_common(1)[0][0]
        remap = f'"events.tpl.{name or "NAME"}" = "{shorten(path, 120)}"'
        yield (
            f"the response has {count(len(paths), 'item')} not read as cards, as at {shorten(path, 120)}; if they are "
            f"results, write {remap} under [pipeline.fields], and if not, add {quote(part_name(path), 120)} to "
            "`metadata`"
        )
    elif not (calls or _has_answer(trace, search)):
        yield (
            "the response has no class, no text and no list of results, so it does not show that there are none; "
            "if it is an answer, name its parts under [pipeline.fields]"
        )


def event_gaps(absence: EventAbsence, trace: Trace) -> Iterator[str]:
    """Yield the reason why the name of an absent event may be a mistake."""
    name = absence.name or ""
    events = dict.fromkeys(event.name for event in trace.of_type(StreamEvent))
    results = [*(card.template for card in trace.cards), *(call.name for call in find_calls(RawResponse(trace)))]
    if other := near_miss(name, events):
        yield f"no event is called {quote(name)}, but one is called {quote(other)}; is that meant?"
    elif other := next((result for result in results if is_same_name(name, result)), None):
        yield f"{quote(other)} is a template or a tool, not an event; count it as events.tpl.{shorten(other)}"
    elif trace.fields.get(name):
        yield f"{quote(name)} is a field of the response, not an event; leave out `events.`"


def _has_answer(trace: Trace, search: RowSearch) -> bool:
    if trace.cards or trace.route or search.knows_location:
        return True
    # The message of a job that has only been accepted is not an answer.
    if trace.response.status == 202 or str(trace.fields.get("status")).lower() in _PENDING_STATUSES:
        return trace.output not in ("", trace.fields.get("message"))
    return bool(trace.output.strip()) or search.saw_answer


def _template_gaps(name: str, templates: Counter[str], calls: list[RawCall], response: RawResponse) -> Iterator[str]:
    """Yield the reason why the name of a template that no card has may be a mistake."""
    if name in METADATA or name in response.configured_metadata:
        yield f"{quote(name)} is metadata, and never a card; assert on the field {shorten(name)}"
    elif other := near_miss(name, [*templates, *(call.name for call in calls)]):
        yield (
            f"no card has the template {quote(name)}, but the response has {quote(other)}; is that meant? "
            "If both exist, assert the count of that one, and events.tpl.count"
        )
    elif unnamed := next((template for template in UNNAMED_TEMPLATES if templates[template]), None):
        yield (
            f"the response has {count(templates[unnamed], 'card')} with no template but {quote(unnamed)}; "
            f'count events.tpl.{unnamed}, or name the path of "events.tpl.{shorten(name)}" under [pipeline.fields]'
        )
    elif response.dialect in PROTOCOLS and name in _custom_part_names(response):
        yield f"the response has a part called {quote(name)} that is not a card, as it is transient or holds no object"


def _custom_part_names(response: RawResponse) -> Iterator[str]:
    for node in response.roots():
        if type(node.value) is not dict:
            continue
        if node.key.startswith("data-") and node.value.get("data"):
            yield node.key.removeprefix("data-")
        elif node.key == "CUSTOM" and node.value.get("value"):
            yield str(node.value.get("name"))


def _call_gaps(
    absence: CardAbsence, templates: Counter[str], calls: list[RawCall], response: RawResponse
) -> Iterator[str]:
    """Yield a reason if tool calls that gave no card would exceed the bound."""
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
        return
    # Where cards have a place of their own, a tool call is only a step on the way to them.
    has_own_place = templates or has_result_list(response.trace) or response.dialect in ("crayon", "events")
    if response.dialect in PROTOCOLS or not has_own_place:
        metadata = METADATA | response.configured_metadata
        called = Counter(call.name for call in calls if not call.is_built_in and call.name not in metadata)
        uncounted = called - templates
        if templates.total() + uncounted.total() > absence.most:
            yield f"a call of {quote(next(iter(uncounted)) or 'a tool')} gave no card, and so was not counted"
