"""One turn of a conversation, and the body of the request that it becomes."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from dryrig.core.errors import InvalidInput, unknown
from dryrig.core.shapes import inside

SEEDS = "seed_thread_messages"
# Beside the keys of the input: the whole input, the conversation so far in the chat APIs' form, and a fresh id.
_EXTRA_PLACEHOLDERS = ("input", SEEDS, "messages", "run_id")
_PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")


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


def placeholders(template: Any) -> set[str]:
    if isinstance(template, dict | list):
        return set().union(*map(placeholders, template.values() if isinstance(template, dict) else template))
    return set(_PLACEHOLDER.findall(template)) if isinstance(template, str) else set()


def check_placeholders(names: set[str], turn: Turn) -> None:
    known = {*turn.input, *_EXTRA_PLACEHOLDERS}
    if "messages" in names and "messages" not in turn.input:
        names = names | {"query"}
    for name in sorted(names - known):
        raise InvalidInput(f"pipeline.body needs a value that the input lacks: {unknown('key', name, known)}")


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """A placeholder that is a whole string keeps the type of its value."""
    if isinstance(template, dict):
        return {key: fill(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return values[whole[1]]
    return _PLACEHOLDER.sub(lambda found: as_text(values[found[1]]), template)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _name(value: Any) -> str | None:
    return str(value) if type(value) in (str, int) and value != "" else None
