"""The messages that a fixture puts into memory before its query."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec

from dryrig.files.validation import convert

MESSAGES_PER_CALL = 30
CHARACTERS_PER_MESSAGE = 4096


class Seed(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One message to store in memory."""

    role: Literal["user", "assistant", "system", "function", "tool", "norole"]
    content: str
    name: str | None = None
    created_at: str | None = None
    metadata: Annotated[dict[str, Any], msgspec.Meta(max_length=10)] | None = None


def read_seeds(messages: object) -> list[Seed]:
    """Validate a fixture's seed messages. The path of an InvalidInput is relative to the list."""
    if isinstance(messages, Sequence) and not isinstance(messages, str):
        messages = [_with_standard_names(message) for message in messages]
    seeds: list[Seed] = convert(messages, list[Seed], "seed_thread_messages")
    return seeds


def split_long(seeds: Sequence[Seed]) -> list[Seed]:
    """Split each message that is over Zep's length limit into consecutive messages."""
    return [msgspec.structs.replace(seed, content=piece) for seed in seeds for piece in _split_text(seed.content)]


def _with_standard_names(message: object) -> object:
    """Translate the field names of other Zep versions, which a fixture may also use."""
    if not isinstance(message, Mapping):
        return message
    renamed = {} if "created_at" in message else {"reference_time": "created_at"}
    if "role_type" in message:
        renamed |= {"role_type": "role", "role": "name"}
    return {renamed.get(key, key): value for key, value in message.items()}


def _split_text(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > CHARACTERS_PER_MESSAGE:
        limit = start + CHARACTERS_PER_MESSAGE
        gaps = (text.rfind(gap, limit - CHARACTERS_PER_MESSAGE // 2, limit) for gap in ("\n", ". ", " "))
        end = next((gap + 1 for gap in gaps if gap >= 0), limit)
        yield text[start:end]
        start = end
    yield text[start:]
