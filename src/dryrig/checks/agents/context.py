"""The check on how much text hooks add to the model's context."""

from __future__ import annotations

import math
import re
from dataclasses import KW_ONLY

from dryrig.checks.evidence.attempts import Absence
from dryrig.checks.evidence.causes import describe_firing, listed, skipped_hooks
from dryrig.checks.framework.base import Assessment, Check, Count
from dryrig.core.errors import InvalidInput, MissingEvidence
from dryrig.core.escapes import identifying_prefix, pattern_with_entities
from dryrig.core.events import HookFiring, Prompt, Reply, SentEvent, ToolCall
from dryrig.core.new_parts import with_new_parts
from dryrig.core.text import count
from dryrig.core.trace import Trace

_BYTES_PER_TOKEN = 4
# The events of each list come in this order with no request between them, so one request carries the text of all.
_BEFORE_ONE_REQUEST = (
    ["Setup", "SessionStart", "UserPromptExpansion", "UserPromptSubmit"],
    ["PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure", "PostToolBatch"],
)


class ContextBudget(Check, key="context_budget"):
    """Passes when hooks add at most this much text to any one model request.

    A hook's text counts in the first request that carries it, without the CLI's framing. Output so long that the CLI
    replaces it by a preview counts in full. The check is inconclusive if no hook fired, or if a hook crashed, did not
    load or has output that is not known.

    Args:
        max_chars: The limit in characters.
        max_tokens: The limit in tokens, estimated as one for every 4 bytes of UTF-8.
    """

    max_chars: Count | None = None
    _: KW_ONLY
    max_tokens: Count | None = None

    def validate(self) -> None:
        if (self.max_chars is None) == (self.max_tokens is None):
            raise InvalidInput("context_budget needs either max_chars or max_tokens")

    @property
    def _limit(self) -> int:
        return self.max_chars or self.max_tokens or 0

    def _describe(self, size: int) -> str:
        return count(size, "character" if self.max_tokens is None else "token")

    def _size(self, firing: HookFiring) -> int:
        text = _added_text(firing)
        if self.max_tokens is None:
            return len(text)
        return math.ceil(len(text.encode(errors="replace")) / _BYTES_PER_TOKEN)

    def expectation(self) -> str:
        return f"hooks to add at most {self._describe(self._limit)} to any request"

    def examine(self, trace: Trace) -> Assessment:
        if not trace.hooks:
            raise MissingEvidence(listed(["no hook fired, so there was nothing to measure", *skipped_hooks(trace)]))
        by_request = _group_by_events(trace) if trace.target == "hook" else _group_by_requests(trace)
        sizes = {request: sum(map(self._size, firings)) for request, firings in by_request.items()}
        largest = max(sizes, key=lambda request: sizes[request], default="any request")
        observed = f"hooks add {self._describe(sizes.get(largest, 0))} to {largest}"
        if sizes.get(largest, 0) > self._limit:
            sources = sorted(filter(self._size, by_request[largest]), key=self._size, reverse=True)
            return Assessment(False, observed, listed(map(self._describe_source, sources)))
        for firing in trace.hooks:
            # A CLI may repeat the output of a compaction's hooks in the next request, and report it nowhere else.
            if not firing.certain or (firing.stdout is None and "Compact" in firing.event):
                raise MissingEvidence(
                    f"the CLI does not show what {describe_firing(firing)} adds; test it with run_hook"
                )
        if trace.target != "hook" and not trace.model_requests:
            raise MissingEvidence("no request was sent, so there was nothing to measure")
        return Assessment(True, observed, absence=Absence("requests"))

    def _describe_source(self, firing: HookFiring) -> str:
        preview = ", of which the model gets only a preview" if _is_previewed(firing) else ""
        return f"{describe_firing(firing)} adds {self._describe(self._size(firing))}{preview}"


def _is_previewed(firing: HookFiring) -> bool:
    return "context-too-long" in firing.effect.lost_codes


def _delivered_text(firing: HookFiring) -> str:
    return "\n".join(filter(None, (firing.effect.model_text, firing.effect.later_text)))


def _added_text(firing: HookFiring) -> str:
    """Return the text that counts. Otherwise a hook would come within its budget by printing even more."""
    text = _delivered_text(firing)
    if text and _is_previewed(firing):
        return max((firing.stdout or "").strip(), (firing.stderr or "").strip(), text, key=len)
    return text


def _group_by_events(trace: Trace) -> dict[str, list[HookFiring]]:
    """Return the firings of a hook session, under a name for the request that would carry their text."""
    groups: dict[str, list[HookFiring]] = {}
    name, number, last_event = "the next request", 0, ""
    firings: list[HookFiring] = []
    for event in trace.events:
        if isinstance(event, SentEvent):
            number += 1
            if not _share_a_request(last_event, event.event):
                firings = []
            else:
                groups.pop(name, None)
            name, last_event = f"the request after event {number} ({event.event})", event.event
        elif isinstance(event, HookFiring):
            firings.append(event)
        groups[name] = firings
    return groups


def _share_a_request(earlier: str, later: str) -> bool:
    return any(earlier in order and later in order[order.index(earlier) + 1 :] for order in _BEFORE_ONE_REQUEST)


def _group_by_requests(trace: Trace) -> dict[str, list[HookFiring]]:
    """Return the firings of an agent run that add text, under a name for the first request that carries it."""
    requests = [
        (f"request {number} ({request.agent or request.kind})", request, "\n".join(part.text for part in parts))
        for number, (request, parts) in enumerate(with_new_parts(trace.model_requests), start=1)
        if request.kind not in ("hook", "side")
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
