"""The check on how much text is added to the model's context."""

from __future__ import annotations

import re
from dataclasses import KW_ONLY
from typing import NamedTuple

from dryrig.checks.agents.requests import additions_in
from dryrig.checks.evidence.attempts import Absence
from dryrig.checks.evidence.causes import describe_firing, listed, skipped_hooks
from dryrig.checks.framework.base import Assessment, Check, Count
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.escapes import identifying_prefix, pattern_with_entities
from dryrig.core.events import HookFiring, ModelRequest, Part, Prompt, Reply, SentEvent, ToolCall
from dryrig.core.text import count, estimate_tokens, quote
from dryrig.core.trace import Trace

# The events of each list come in this order with no request between them, so one request carries the text of all.
_BEFORE_ONE_REQUEST = (
    ["Setup", "SessionStart", "UserPromptExpansion", "UserPromptSubmit"],
    ["PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure", "PostToolBatch"],
)
# Each of these follows a request. An event in neither place, such as a status line, can come at any time.
_AFTER_A_REQUEST = ("Stop", "StopFailure", "SubagentStart", "SubagentStop", "PreCompact", "PostCompact")


class _Addition(NamedTuple):
    """Text that is added to a request, and where it comes from."""

    source: str
    text: str


class ContextBudget(Check, key="context_budget"):
    """Passes when hooks add at most this much text to any one model request.

    A hook's text counts in the first request that carries it, without the CLI's framing. Output so long that the CLI
    replaces it by a preview counts in full. The check is inconclusive if no hook fired, or if a hook crashed, did not
    load or has output that is not known.

    Args:
        max_chars: The limit in characters.
        max_tokens: The limit in tokens, estimated as one for every 4 bytes of UTF-8.
        everything: Whether to count all that is new in a request of an agent run, whatever its source: also
            instruction files, descriptions of skills and tools, prompts, results and the CLI's own text.
    """

    max_chars: Count | None = None
    _: KW_ONLY
    max_tokens: Count | None = None
    everything: bool = False

    def validate(self) -> None:
        if (self.max_chars is None) == (self.max_tokens is None):
            raise InvalidInput("context_budget needs either max_chars or max_tokens")

    @property
    def _limit(self) -> int:
        return self.max_chars or self.max_tokens or 0

    def _describe(self, size: int) -> str:
        return count(size, "character" if self.max_tokens is None else "token")

    def _size(self, text: str) -> int:
        return len(text) if self.max_tokens is None else estimate_tokens(text)

    def expectation(self) -> str:
        return (
            f"{'the run' if self.everything else 'hooks'} to add at most {self._describe(self._limit)} to any request"
        )

    def examine(self, trace: Trace) -> Assessment:
        if trace.target != "hook" and not trace.model_requests:
            raise MissingEvidence("no request was sent, so there was nothing to measure")
        by_request = _all_additions(trace) if self.everything else _hook_additions(trace)
        sizes = {request: sum(self._size(one.text) for one in added) for request, added in by_request.items()}
        largest = max(sizes, key=lambda request: sizes[request], default="any request")
        size = sizes.get(largest, 0)
        observed = f"{'the run adds' if self.everything else 'hooks add'} {self._describe(size)} to {largest}"
        if size > self._limit:
            additions = sorted(by_request[largest], key=lambda one: self._size(one.text), reverse=True)
            sources = (f"{self._describe(self._size(one.text))} from {one.source}" for one in additions if one.text)
            return Assessment(False, observed, listed(sources))
        if not self.everything:
            _require_known_text(trace)
        return Assessment(True, observed, absence=Absence("requests"))


def _require_known_text(trace: Trace) -> None:
    for firing in trace.hooks:
        if firing.kind == "mod":
            raise MissingEvidence("a mod fired, and it can add text to any part of a request; give `everything: true`")
        # A CLI may repeat the output of a compaction's hooks in the next request, and report it nowhere else.
        if not firing.certain or (firing.stdout is None and "Compact" in firing.event):
            raise MissingEvidence(f"the CLI does not show what {describe_firing(firing)} adds; test it with run_hook")


def _hook_additions(trace: Trace) -> dict[str, list[_Addition]]:
    """Return the text of each hook, under a name for its request."""
    if not trace.hooks:
        raise MissingEvidence(listed(["no hook fired, so there was nothing to measure", *skipped_hooks(trace)]))
    groups = _group_by_events(trace) if trace.target == "hook" else _group_by_requests(trace)
    return {request: list(map(_addition_by, firings)) for request, firings in groups.items()}


def _all_additions(trace: Trace) -> dict[str, list[_Addition]]:
    """Return each new part, under a name for its request."""
    return {
        name: [_Addition(f"{part.role.replace('_', ' ')} text {quote(part.text, 80)}", part.text) for part in parts]
        for name, _, parts in _conversation(trace)
    }


def _conversation(trace: Trace) -> list[tuple[str, ModelRequest, tuple[Part, ...]]]:
    """Return each request that an agent sees, with a name for it and its new parts."""
    return [
        (f"request {number} ({request.agent or request.kind})", request, parts)
        for number, (request, parts) in enumerate(additions_in(trace), start=1)
        if request.kind not in ("hook", "side")
    ]


def _delivered_text(firing: HookFiring) -> str:
    return "\n".join(filter(None, (firing.effect.model_text, firing.effect.later_text)))


def _addition_by(firing: HookFiring) -> _Addition:
    text = _delivered_text(firing)
    if not text or "context-too-long" not in firing.effect.lost_codes:
        return _Addition(describe_firing(firing), text)
    # All of it counts, or a hook would come within its budget by printing even more.
    whole = max((firing.stdout or "").strip(), (firing.stderr or "").strip(), text, key=len)
    return _Addition(f"{describe_firing(firing)}, of which the model gets only a preview", whole)


def _group_by_events(trace: Trace) -> dict[str, list[HookFiring]]:
    """Return the firings of a hook session, under a name for the request that would carry their text."""
    groups: dict[str, list[HookFiring]] = {}
    name, number, last_event = "the next request", 0, ""
    firings: list[HookFiring] = []
    for event in trace.events:
        if isinstance(event, SentEvent):
            number += 1
            is_ordered = any(event.event in events for events in (*_BEFORE_ONE_REQUEST, _AFTER_A_REQUEST))
            if is_ordered and last_event and not _share_a_request(last_event, event.event):
                firings = []
            else:
                groups.pop(name, None)
            name = f"the request after event {number} ({event.event})"
            last_event = event.event if is_ordered else last_event
        elif isinstance(event, HookFiring):
            firings.append(event)
        groups[name] = firings
    return groups


def _share_a_request(earlier: str, later: str) -> bool:
    return any(earlier in order and later in order[order.index(earlier) + 1 :] for order in _BEFORE_ONE_REQUEST)


def _group_by_requests(trace: Trace) -> dict[str, list[HookFiring]]:
    """Return the firings of an agent run that add text, under a name for the first request that carries it."""
    requests = [
        (name, request, "\n".join(part.text for part in parts)) for name, request, parts in _conversation(trace)
    ]
    triggers = [event.at_ms for event in trace.events if isinstance(event, Prompt | Reply | ToolCall)]
    groups: dict[str, list[HookFiring]] = {}
    for firing in trace.hooks:
        if start := identifying_prefix(_delivered_text(firing)):
            # Requests and hooks are timed by different clocks, so the bound is well clear of either neighbour.
            trigger = max((at_ms for at_ms in triggers if at_ms <= firing.at_ms), default=0.0)
            earliest, pattern = (trigger + firing.at_ms) / 2, re.compile(pattern_with_entities(start))
            carriers = [
                (request.agent_id != firing.agent_id, position, name)
                for position, (name, request, new_text) in enumerate(requests)
                if request.at_ms >= earliest and pattern.search(new_text)
            ]
            groups.setdefault(min(carriers)[2] if carriers else "the next request", []).append(firing)
    return groups
