"""One turn of a conversation."""

from __future__ import annotations

import json
import re
from typing import Any

import msgspec

from dryrig.core.errors import InvalidInput, unknown
from dryrig.files.validation import inside

SEEDS = "seed_thread_messages"
# Beside the keys of the input: the whole input, the conversation so far in the chat APIs' form, and a fresh id.
_EXTRA_PLACEHOLDERS = ("input", SEEDS, "messages", "run_id")


class Turn(msgspec.Struct, frozen=True):
    """`input` is the fixture's, less its seeds."""

    input: dict[str, Any]
    seeds: list[dict[str, Any]]

    @property
    def thread(self) -> str | None:
        return _name(self.input.get("thread_id"))

    @property
    def user(self) -> str | None:
        return _name(self.input.get("user_id"))


def read_turn(written: dict[str, Any]) -> Turn:
    try:
        if set(map(type, written.values())) != {str}:
            json.dumps(written, allow_nan=False)
    except ValueError:
        raise InvalidInput("the input holds a number that JSON cannot carry, such as .nan or .inf") from None
    if SEEDS not in written:
        for key in written:
            if key.startswith("seed") and re.search("thread|mes+age", key, re.IGNORECASE):
                raise InvalidInput(unknown("key", key, [SEEDS]), path=(key,))
        return Turn(written, [])
    seeds = [] if written[SEEDS] is None else written[SEEDS]
    if seeds != []:
        from dryrig.pipelines.memory.seeds import read_seeds

        with inside(SEEDS):
            read_seeds(seeds)
    return Turn({key: value for key, value in written.items() if key != SEEDS}, seeds)


def check_placeholders(names: set[str], turn: Turn, where: str) -> None:
    known = {*turn.input, *_EXTRA_PLACEHOLDERS}
    if "messages" in names and "messages" not in turn.input:
        names = names | {"query"}
    for name in sorted(names - known):
        raise InvalidInput(f"{where} needs a value that the input lacks: {unknown('key', name, known)}")


def _name(value: Any) -> str | None:
    return str(value) if type(value) in (str, int) and value != "" else None
