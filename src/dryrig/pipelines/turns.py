"""One turn of a conversation."""

from __future__ import annotations

import json
import re
from typing import Any

import msgspec

from dryrig.core.errors import InvalidInput
from dryrig.core.typos import unknown
from dryrig.files.validation import inside

SEEDS = "seed_thread_messages"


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
    if seeds != []:
        from dryrig.pipelines.memory.seeds import read_seeds

        with inside(SEEDS):
            read_seeds(seeds)
    return PipelineTurn({key: value for key, value in data.items() if key != SEEDS}, seeds)


def _as_id(value: Any) -> str | None:
    return str(value) if type(value) in (str, int) and value != "" else None
