"""Bounds on how many times something must happen."""

from __future__ import annotations

import msgspec

from dryrig.core.errors import InvalidInput
from dryrig.core.text import count


class Bounds(msgspec.Struct, frozen=True):
    """An exact count or a range. With neither, it means at least once."""

    exactly: int | None
    at_least: int | None
    at_most: int | None

    def validate(self) -> None:
        if self.exactly is not None and (self.at_least, self.at_most) != (None, None):
            raise InvalidInput("give an exact count or bounds, not both")
        if self.at_least == 0 and self.at_most is None:
            raise InvalidInput("at_least: 0 always holds; give at_most too", path=("at_least",))
        if self.at_most is not None and (self.at_least or 0) > self.at_most:
            raise InvalidInput("at_least is above at_most", path=("at_least",))

    @property
    def has_maximum(self) -> bool:
        return self.exactly is not None or self.at_most is not None

    def __contains__(self, number: int) -> bool:
        if self.exactly is not None:
            return number == self.exactly
        if self.at_most is None:
            return number >= (self.at_least or 1)
        return (self.at_least or 0) <= number <= self.at_most

    def describe(self, noun: str) -> str:
        if self.exactly is not None:
            return f"exactly {count(self.exactly, noun)}"
        if self.at_most is None:
            return f"at least {count(self.at_least or 1, noun)}"
        if self.at_least:
            return f"{self.at_least} to {count(self.at_most, noun)}"
        return f"at most {count(self.at_most, noun)}"
