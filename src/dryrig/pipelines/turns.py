"""One turn of a conversation, and the messages that it puts into memory before its query."""

from __future__ import annotations

import json
import re
from typing import Annotated, Any, Literal

import msgspec

from dryrig.core.errors import InvalidInput
from dryrig.core.typos import unknown
from dryrig.files.validation import convert, inside

SEEDS = "seed_thread_messages"


class Seed(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One message to store in memory."""

    role: Literal["user", "assistant", "system", "function", "tool", "norole"]
    content: str
    name: str | None = None
    created_at: str | None = None
    metadata: Annotated[dict[str, Any], msgspec.Meta(max_length=10)] | None = None


class PipelineTurn(msgspec.Struct, frozen=True):
    """What one fixture sends: its input without the seed messages, and those messages."""

    input: dict[str, Any]
    seeds: list[dict[str, Any]]

    @property
    def thread(self) -> str | None:
        return _as_id(self.input.get("thread_id"))

    @property
    def user(self) -> str | None:
        return _as_id(self.input.get("user_id"))


def read_turn(data: dict[str, Any]) -> PipelineTurn:
    """Validate a fixture's `input`, and return its turn."""
    try:
        if set(map(type, data.values())) != {str}:
            json.dumps(data, allow_nan=False)
    except ValueError:
        raise InvalidInput("the input holds a number that JSON cannot carry, such as .nan or .inf") from None
    if SEEDS not in data:
        for key in data:
            if key.startswith("seed") and re.search("thread|mes+age", key, re.IGNORECASE):
                raise InvalidInput(unknown("key", key, [SEEDS]), path=(key,))
        return PipelineTurn(data, [])
    seeds = [] if data[SEEDS] is None else data[SEEDS]
    with inside(SEEDS):
        read_seeds(seeds)
    return PipelineTurn({key: value for key, value in data.items() if key != SEEDS}, seeds)


def read_seeds(messages: object) -> list[Seed]:
    """Validate a fixture's seed messages. The path of an InvalidInput is relative to the list."""
    if isinstance(messages, list | tuple):
        messages = [_with_standard_names(message) if isinstance(message, dict) else message for message in messages]
    seeds: list[Seed] = convert(messages, list[Seed], SEEDS)
    return seeds


def _with_standard_names(message: dict[str, Any]) -> dict[str, Any]:
    """Translate the field names of other Zep versions, which a fixture may also use."""
    renamed = {} if "created_at" in message else {"reference_time": "created_at"}
    if "role_type" in message:
        renamed |= {"role_type": "role", "role": "name"}
    return {renamed.get(key, key): value for key, value in message.items()}


def _as_id(value: Any) -> str | None:
    return str(value) if type(value) in (str, int) and value != "" else None
