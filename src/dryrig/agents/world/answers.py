"""What the answers of fake programs and of fake MCP tools have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Self, TypeVar

import msgspec
from msgspec.structs import replace

from dryrig.core.errors import InvalidInput
from dryrig.files.validation import as_json, inside

MAX_ANSWERS = 1000

Times = Annotated[int, msgspec.Meta(ge=1)]


class Answer(msgspec.Struct, frozen=True, kw_only=True):
    """An answer for the calls that match it, which is used at most `times` times."""

    times: int | None = None

    def covers(self, other: Self) -> bool:
        """Return whether this answer clearly matches every call that the other does."""
        raise NotImplementedError


AnswerT = TypeVar("AnswerT", bound=Answer)


def parse_answers(written: Sequence[Any], parse: Callable[[Any], AnswerT]) -> tuple[AnswerT, ...]:
    """Validate a list of answers. One that can never be given is rejected, since its test would skip that situation."""
    if len(written) > MAX_ANSWERS:
        raise InvalidInput(f"a list of answers may have at most {MAX_ANSWERS:,}")
    answers: list[AnswerT] = []
    for index, item in enumerate(written):
        with inside(index):
            answer = parse(item)
            if any(earlier.times is None and earlier.covers(answer) for earlier in answers):
                advice = "put this one first, or give the other `times`"
                raise InvalidInput(f"this answer is never used, since an earlier one matches all its calls; {advice}")
        # Plain values are given in turn, and the last one repeats.
        is_used_once = not isinstance(item, Mapping) and index < len(written) - 1
        answers.append(replace(answer, times=1) if is_used_once else answer)
    return tuple(answers)


def checked_output(value: object, name: str) -> Any:
    """Validate text, or a value that is to be written as JSON."""
    if isinstance(value, float):
        raise InvalidInput(f"{name}: put {value} in quotes, since a number does not keep its zeros, as in 3.10")
    if isinstance(value, bytes):
        return value
    return "" if value is None else as_json(value, name)
