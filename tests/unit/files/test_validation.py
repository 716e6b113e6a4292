"""Validation of plain data against a type."""

from typing import Any, Literal

import msgspec
import pytest

from dryrig import InvalidInput
from dryrig.files.validation import convert


class Order(msgspec.Struct):
    size: int | None = None
    sizes: tuple[int, ...] = ()
    by_name: dict[str, int] = {}
    version: Literal[1, 2] = 1
    extra: Any = None


def test_a_whole_number_may_have_a_decimal_point_wherever_an_integer_is_expected():
    data = {"size": 5.0, "sizes": [1, 2.0], "by_name": {"a": 3.0, "b": 4.0}, "version": 2.0, "extra": [6.0]}
    assert repr(convert(data, Order)) == repr(Order(5, (1, 2), {"a": 3, "b": 4}, 2, [6.0]))
    assert repr(data["size"]) == "5.0"


@pytest.mark.parametrize(
    ("data", "message", "path"),
    [
        ({"size": 5.5}, "size: expected a whole number, got a number with a fraction", ("size",)),
        ({"size": 5.0, "sizes": [1, "2"]}, "sizes.1: expected a whole number, got text", ("sizes", 1)),
        ({"by_name": {"a": True}}, "by_name.a: expected a whole number, got true or false", ("by_name", "a")),
        (
            {"by_name": {"a": 1, "b": 0.5}},
            "by_name: expected a whole number, got a number with a fraction",
            ("by_name",),
        ),
    ],
)
def test_nothing_else_counts_as_a_whole_number(data, message, path):
    with pytest.raises(InvalidInput) as caught:
        convert(data, Order)
    assert (str(caught.value), caught.value.path) == (message, path)


@pytest.mark.parametrize("number", ["nan", "inf"])
def test_a_number_must_be_finite_to_be_whole(number):
    with pytest.raises(InvalidInput, match="size: expected a whole number"):
        convert({"size": float(number)}, Order)
