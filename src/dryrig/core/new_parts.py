"""What is new in a model request. Each request repeats the whole conversation, so most of it is not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from dryrig.core.events import ModelRequest, Part


def new_parts(request: ModelRequest, previous: ModelRequest | None = None) -> tuple[Part, ...]:
    """Return the parts that follow the model's last answer, and any other that `previous` did not have.

    The model's own answers are never new. Without `previous`, all that precedes the last answer is history, as it is
    in a resumed session. A request with no answer in it starts a conversation, so all of it is new.
    """
    last_answer = max((index for index, part in enumerate(request.parts) if part.role == "assistant"), default=-1)
    history = request.parts[: last_answer + 1]
    unmatched = Counter((part.role, part.text) for part in (previous.parts if previous else history))
    changed = []
    for part in history:
        unmatched[part.role, part.text] -= 1
        if unmatched[part.role, part.text] < 0 and part.role != "assistant":
            changed.append(part)
    return (*changed, *request.parts[last_answer + 1 :])


def with_new_parts(requests: Iterable[ModelRequest]) -> list[tuple[ModelRequest, tuple[Part, ...]]]:
    """Return each request with the parts that are new since the same agent's previous request."""
    previous: dict[str | None, ModelRequest] = {}
    pairs = []
    for request in requests:
        pairs.append((request, new_parts(request, previous.get(request.agent_id))))
        if request.kind in ("main", "subagent"):
            previous[request.agent_id] = request
    return pairs
