"""The claims that a response has no more cards or events than a check counted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from dryrig.checks.evidence.attempts import Absence
from dryrig.checks.evidence.response.calls import RawCall, find_calls
from dryrig.checks.evidence.response.tree import METADATA, PROTOCOLS, RawResponse, ResponseNode, part_name
from dryrig.checks.evidence.response.unread_rows import UNNAMED_TEMPLATES, RowSearch, has_result_list
from dryrig.core.events import StreamEvent
from dryrig.core.text import count, quote, shorten
from dryrig.core.trace import Trace
from dryrig.core.typos import is_same_name, near_miss

_PENDING_STATUSES = ("queued", "pending", "accepted", "processing", "running", "in_progress")


class CardAbsence(Absence, frozen=True):
    """A claim that the response has at most `most` cards, of the template `name` or of any."""

    most: int = 0
    # False if the check is about the content of cards, and not about whether a tool was called.
    counts_calls: bool = True

    def response_gaps(self, trace: Trace) -> Iterator[str]:
        response, name = RawResponse(trace), self.name
        if name and response.has_configured_source(name):
            return
        templates, calls = Counter(card.template for card in trace.cards), find_calls(response)
        counted = templates[name] if name else templates.total()
        if name and not counted:
            yield from _template_gaps(name, templates, calls, response)
        yield from self._call_gaps(templates, calls, response)
        search = RowSearch(response, name)
        paths = search.unread_paths()
        if counted + len(paths) > self.most:
            path = Counter(paths).most_common(1)[0][0]
            yield (
                f"the response has {count(len(paths), 'item')} not read as cards, as at {shorten(path, 120)}; if they "
                f'are results, write "events.tpl.{name or "NAME"}" = {quote(path, 120)} under [pipeline.fields], '
                f"and if not, add {quote(part_name(path), 120)} to `metadata`"
            )
        elif not (calls or templates or trace.route or search.knows_location or _has_answer(trace, search)):
            yield (
                "the response has no class, no text and no list of results, so dryrig cannot confirm that there are "
                "none; if it is an answer, map its fields under [pipeline.fields]"
            )

    def _call_gaps(self, templates: Counter[str], calls: list[RawCall], response: RawResponse) -> Iterator[str]:
        """Yield a reason if tool calls that gave no card would exceed the bound."""
        if not self.name or not self.counts_calls:
            # An empty list of results was read in full.
            calls = [call for call in calls if call.output != []]
        # Where cards have a place of their own, a tool call is only a step on the way to them.
        has_own_place = templates or has_result_list(response.trace) or response.dialect in ("crayon", "events")
        if self.name:
            calls = [call for call in calls if call.name in (self.name, "")]
            if len(calls) > self.most:
                tool = f"the tool {quote(self.name)}" if all(call.name for call in calls) else "a tool"
                hint = f"; for an empty list, assert {shorten(self.name)}.count_max" if calls[0].output == [] else ""
                yield f"the response has {count(len(calls), 'call')} of {tool}, and some produced no card{hint}"
        elif response.dialect in PROTOCOLS or not has_own_place:
            metadata = METADATA | response.configured_metadata
            uncounted = Counter(call.name for call in calls if not call.is_built_in and call.name not in metadata)
            uncounted -= templates
            if templates.total() + uncounted.total() > self.most:
                yield f"a call of {quote(next(iter(uncounted)) or 'a tool')} gave no card, and so was not counted"


class EventAbsence(Absence, frozen=True):
    """A claim that the response has no event called `name`."""

    def response_gaps(self, trace: Trace) -> Iterator[str]:
        name = self.name or ""
        results = [*(card.template for card in trace.cards), *(call.name for call in find_calls(RawResponse(trace)))]
        if other := near_miss(name, (event.name for event in trace.of_type(StreamEvent))):
            yield f"no event is called {quote(name)}, but one is called {quote(other)}; did you mean that?"
        elif other := next((result for result in results if is_same_name(name, result)), None):
            yield f"{quote(other)} is a template or a tool, not an event; count it as events.tpl.{shorten(other)}"
        elif trace.fields.get(name):
            yield f"{quote(name)} is a field of the response, not an event; leave out `events.`"


def _has_answer(trace: Trace, search: RowSearch) -> bool:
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
            f"no card has the template {quote(name)}, but the response has {quote(other)}; did you mean that? "
            "If both exist, assert the count of that one, and events.tpl.count"
        )
    elif unnamed := next((template for template in UNNAMED_TEMPLATES if templates[template]), None):
        yield (
            f"the response has {count(templates[unnamed], 'card')} with no template but {quote(unnamed)}; "
            f'count events.tpl.{unnamed}, or name the path of "events.tpl.{shorten(name)}" under [pipeline.fields]'
        )
    elif response.dialect in PROTOCOLS and any(_is_custom_part(node, name) for node in response.roots()):
        yield f"the response has a part called {quote(name)} that is not a card, as it is transient or holds no object"


def _is_custom_part(node: ResponseNode, name: str) -> bool:
    part = node.value if type(node.value) is dict else {}
    if node.key == "CUSTOM":
        return str(part.get("name")) == name and bool(part.get("value"))
    return node.key == f"data-{name}" and bool(part.get("data"))
