"""Reading seed messages."""

import pytest

from dryrig.core.errors import InvalidInput
from dryrig.pipelines.turns import Seed, read_seeds

HELLO = [{"role": "user", "content": "hello"}]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"role": "usr", "content": "x"}, "did you mean 'user'"),
        ({"role": "user", "contnet": "x"}, "did you mean 'content'"),
        ({"role": "user", "content": 3}, "content"),
        ({"role": "user", "content": "x", "metadata": dict.fromkeys("abcdefghijk", 1)}, "metadata"),
        ("hello", "mapping"),
    ],
)
def test_a_bad_seed_is_named(message, cause):
    with pytest.raises(InvalidInput, match=cause) as caught:
        read_seeds([*HELLO, message])
    assert caught.value.path[0] == 1


def test_seeds_may_use_the_field_names_of_any_sdk():
    message = {"role_type": "user", "role": "Ada", "content": "x", "reference_time": "2026-01-01"}
    assert read_seeds([message]) == [Seed("user", "x", name="Ada", created_at="2026-01-01")]
