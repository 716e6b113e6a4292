"""Checks on what the model was sent."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY

from msgspec.structs import replace

from dryrig.checks.evidence.attempts import Absence, blocked_the_prompt
from dryrig.checks.evidence.causes import describe_firing, hook_problems, likely_cause, listed, names
from dryrig.checks.framework.base import Assessment, Check, Count, Text, pattern_of, show
from dryrig.checks.framework.bounds import Bounds
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.escapes import pattern_with_entities
from dryrig.core.events import Event, HookEffect, HookFiring, ModelRequest, Part, Prompt, RequestKind
from dryrig.core.new_parts import with_new_parts
from dryrig.core.outcomes import CheckResult
from dryrig.core.patterns.search import TimedPattern
from dryrig.core.text import count, excerpt, quote
from dryrig.core.trace import Trace

# The agent does not see the other requests, which a prompt hook or the CLI itself makes.
_CONVERSATION_KINDS = ("main", "subagent", "compaction")


class _RequestCheck(Check):
    """A check that searches the model requests which its arguments select."""

    text: Text
    _: KW_ONLY
    first: bool = False
    kind: RequestKind | None = None
    last: bool = False
    new: bool | None = None

    def validate(self) -> None:
        if self.first and self.last:
            raise InvalidInput(f"{self.key}: give first or last, not both", path=("last",))
        if pattern_of(self.text).search(""):
            raise InvalidInput(f"{self.key}: {show(self.text)} matches any text, even none", path=("text",))

    def describe_request(self, article: str) -> str:
        which = "the first" if self.first else "the last" if self.last else article
        section = {None: "", True: "what is new in ", False: "the history in "}[self.new]
        return f"{section}{which} {self.kind or 'model'} request"

    def evaluate(self, trace: Trace, beside: Sequence[Check] = ()) -> CheckResult:
        if trace.target == "hook" and (self.first or self.last):
            trace = trace.turn("first" if self.first else "last")
        return super().evaluate(trace, beside)

    def requests(self, trace: Trace) -> list[ModelRequest]:
        if trace.target == "hook" and not self.kind:
            if self.new is False:
                raise InvalidInput(f"{self.key}: run_hook sends no request, so there is no history to search")
            texts = [firing.effect.model_text for firing in trace.hooks]
            return [ModelRequest(parts=tuple(Part("system", text) for text in texts if text))]
        if self.kind == "hook":
            trace.require_ability("feature:prompt-hooks")
        kinds = (self.kind,) if self.kind else _CONVERSATION_KINDS
        selected = [request for request in trace.model_requests if request.kind in kinds]
        if self.first:
            selected = selected[:1]
        elif self.last:
            selected = selected[-1:] if self.kind else _last_own_request(trace)
        return selected if self.new is None else _narrowed(selected, trace, new=self.new)

    def matches(self, requests: list[ModelRequest]) -> Iterator[tuple[Part, re.Match[str]]]:
        pattern = pattern_of(self.text)
        if isinstance(self.text, str) and re.search("[<>&]", self.text):
            pattern = TimedPattern(re.compile(f"{pattern.pattern}|{pattern_with_entities(self.text)}"))
        for part in dict.fromkeys(part for request in requests for part in request.parts):
            for match in pattern.finditer(part.text):
                yield part, match


class RequestContains(_RequestCheck, key="request_contains"):
    """Passes when the text reached the model. Where the CLI only quotes it from a hook's command, it does not count.

    The check searches the requests of the agent, its subagents and compaction. Those include your own prompt and
    script, so choose a marker that only the hook says. After `run_hook`, it searches `model_text`.

    Args:
        text: The text to find. Plain text is also found where the CLI has escaped its `<`, `>` or `&`.
        first: Whether to search only the first request.
        kind: Search only the requests of this kind. `hook` selects those of prompt and agent hooks.
        last: Whether to search only the last request of the agent itself. After `run_hook`, that is the last event.
        new: True searches only what each request adds to the conversation, and False only its history.
    """

    def expectation(self) -> str:
        return f"{show(self.text)} in {self.describe_request('a')}"

    def examine(self, trace: Trace) -> Assessment:
        requests = self.requests(trace)
        if parts := self._delivered_parts(requests, trace):
            if self.new is None:
                self._require_own_hook(trace)
            prompts = [prompt.text.strip() for prompt in trace.of_type(Prompt)]
            is_from_test = all(part.role == "assistant" or part.text.strip() in prompts for part in parts)
            note = "the text is only in the test's own prompt or script" if is_from_test else ""
            return Assessment(True, f"the text is in {names(part.role for part in parts)} text", note=note)
        if any(self.matches(requests)):
            observed = "the text appears only where the CLI quotes a hook's command line, not in the hook's output"
        elif trace.target == "hook":
            sent = requests[0].text if requests else ""
            observed = f"the model gets {quote(sent)}" if sent else "nothing from the hook reaches the model"
        elif requests:
            observed = f"the text is in none of {count(len(requests), 'request')}"
        else:
            observed = "no such request was sent"
        return Assessment(False, observed, self._cause(trace))

    def _require_own_hook(self, trace: Trace) -> None:
        """Raise MissingEvidence if the text is there only because a hook added it in the session that was resumed."""

        def adds_the_text(event: Event) -> bool:
            effect = event.effect if isinstance(event, HookFiring) else HookEffect()
            return bool(pattern_of(self.text).search(f"{effect.model_text}\n{effect.later_text}"))

        is_inherited = any(map(adds_the_text, trace.earlier)) and not any(map(adds_the_text, trace.events))
        if is_inherited and not self._delivered_parts(_narrowed(self.requests(trace), trace, new=True), trace):
            raise MissingEvidence(
                "the text is only in the history, where a hook of the earlier session put it; "
                "give `new: true` if this session must add it, or `new: false` if the history is meant"
            )

    def _delivered_parts(self, requests: list[ModelRequest], trace: Trace) -> list[Part]:
        """Return the parts that contain the text outside any quotation of a hook's command."""
        # A shell that cannot parse a command repeats it in its error message.
        shell_errors = [
            firing.stderr.strip()
            for firing in trace.of_type(HookFiring)
            if firing.effect.crash and firing.stderr and pattern_of(self.text).search(firing.command)
        ]
        return [part for part, match in self.matches(requests) if not _is_quoted(part, match, shell_errors)]

    def _cause(self, trace: Trace) -> str:
        firings = trace.of_type(HookFiring)
        printers = [firing for firing in firings if pattern_of(self.text).search(f"{firing.stdout}\n{firing.stderr}")]
        if problems := hook_problems(printers):
            return listed(problems)
        if trace.target != "hook":
            for number, request in enumerate(trace.model_requests, start=1):
                if self._delivered_parts([request], trace):
                    if self.new is not None and not self.first and not self.last and not self.kind:
                        return f"the text is {'only in the history of' if self.new else 'only new in'} request {number}"
                    return f"the text is in request {number} ({request.kind}), which this check does not look at"
        blocks = [f"{describe_firing(firing)} blocked the prompt" for firing in firings if blocked_the_prompt(firing)]
        undelivered = [f"{describe_firing(firing)} printed it, but the CLI did not pass that on" for firing in printers]
        return listed(blocks or undelivered) or likely_cause(trace)


class RequestLacks(_RequestCheck, key="request_lacks"):
    """Passes when the text is nowhere in what the model was sent, not even in a quotation.

    The check searches the same requests as `request_contains`. It is inconclusive if no such request was sent, or if
    a call or hook that might have added the text never ran or crashed.

    Args:
        text: The text that must be absent. Plain text is also found where the CLI has escaped its `<`, `>` or `&`.
        first: Whether to search only the first request.
        kind: Search only the requests of this kind. `hook` selects those of prompt and agent hooks.
        last: Whether to search only the last request of the agent itself. After `run_hook`, that is the last event.
        new: True searches only what each request adds to the conversation, and False only its history.
    """

    def expectation(self) -> str:
        return f"{show(self.text)} not to be in {self.describe_request('any')}"

    def examine(self, trace: Trace) -> Assessment:
        requests = self.requests(trace)
        if first_match := next(self.matches(requests), None):
            part, match = first_match
            cause = "the CLI quotes a hook's command line in its message" if _is_quoted(part, match) else ""
            return Assessment(False, f"the text is in {part.role} text: {quote(excerpt(match, 60))}", cause)
        if not requests and not any(map(blocked_the_prompt, trace.hooks)):
            raise MissingEvidence("no such request was sent, so there was nothing to search")
        if self.new is False and not any(part.role == "assistant" for request in requests for part in request.parts):
            raise MissingEvidence("no such request has a history, so there was nothing to search")
        note = trace.limits.get("feature:tool-descriptions", "")
        # No call comes before the first request.
        absence = Absence("requests", attempts=() if self.first and not self.kind else None)
        return Assessment(True, f"the text is in none of {count(len(requests), 'request')}", note=note, absence=absence)


class Turns(Check, key="turns"):
    """Passes when the agent asked the model this many times. Subagents' requests and side requests do not count.

    An exact count or an upper bound is inconclusive if a hook crashed or did not load, or if dryrig itself had to end
    the loop of a Stop hook.

    Args:
        exactly: The exact number of requests.
        at_least: The minimum number.
        at_most: The maximum number.
    """

    exactly: Count | None = None
    _: KW_ONLY
    at_least: Count | None = None
    at_most: Count | None = None

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.exactly, self.at_least, self.at_most)

    def validate(self) -> None:
        self.bounds.validate()
        if self.bounds == Bounds(None, None, None):
            raise InvalidInput("turns needs a number, at_least or at_most")

    def expectation(self) -> str:
        return self.bounds.describe("model turn")

    def examine(self, trace: Trace) -> Assessment:
        turns = len(own_requests(trace))
        met, absence = turns in self.bounds, None
        if met and self.bounds.has_maximum:
            own_firings = [firing for firing in trace.of_type(HookFiring) if firing.agent_id == trace.agent_id]
            require_end_of_stop_loop(own_firings, trace)
            absence = Absence("turns")
        cause = listed(f"{describe_firing(firing)} blocked" for firing in trace.of_type(HookFiring) if firing.blocked)
        return Assessment(met, count(turns, "model turn"), cause, absence=absence)


def own_requests(trace: Trace) -> list[ModelRequest]:
    """Return the requests of the agent, or subagent, that this trace is about."""
    kind = "subagent" if trace.agent_id else "main"
    return [request for request in trace.model_requests if request.kind == kind and request.agent_id == trace.agent_id]


def _last_own_request(trace: Trace) -> list[ModelRequest]:
    """Return the agent's last request, if it has one. Raise MissingEvidence if the last prompt is not in it."""
    last = own_requests(trace)[-1:]
    later = [event for event in trace.events if last and event.at_ms > last[0].at_ms]
    was_blocked = any(isinstance(event, HookFiring) and blocked_the_prompt(event) for event in later)
    if not was_blocked and (prompts := [event for event in later if isinstance(event, Prompt)]):
        raise MissingEvidence(f"the agent sent no request after the prompt {quote(prompts[0].text, 60)}; add a prompt")
    return last


def additions_in(trace: Trace) -> list[tuple[ModelRequest, tuple[Part, ...]]]:
    """Return each request of a trace with its new parts, given the requests that preceded the trace."""
    earlier = [event for event in trace.earlier if isinstance(event, ModelRequest)]
    return with_new_parts([*earlier, *trace.model_requests])[len(earlier) :]


def _narrowed(requests: list[ModelRequest], trace: Trace, *, new: bool) -> list[ModelRequest]:
    """Return some of a trace's requests with only their new parts, or with only the others."""
    added = {id(request): parts for request, parts in additions_in(trace)}
    narrowed = []
    for request in requests:
        parts = added[id(request)]
        narrowed.append(replace(request, parts=parts if new else tuple(Counter(request.parts) - Counter(parts))))
    return narrowed


def require_end_of_stop_loop(firings: Iterable[HookFiring], trace: Trace) -> None:
    """Raise MissingEvidence if a Stop hook blocked, and the trace does not show where its loop would have ended."""
    if any(firing.blocked and "Stop" in firing.event for firing in firings):
        trace.require_ability("feature:end-of-stop-loop")


def _is_quoted(part: Part, match: re.Match[str], quotations: Sequence[str] = ()) -> bool:
    """Return whether a match is wholly inside a quotation. One that runs on into the hook's own words is not."""
    spans = [*part.quoted, *(found.span() for text in quotations for found in re.finditer(re.escape(text), part.text))]
    return any(start <= match.start() and match.end() <= end for start, end in spans)
