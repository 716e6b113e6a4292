"""A typo for a built-in assert is rejected, and any other key is a path."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig import InvalidInput
from dryrig.cases.asserts import parse_assert
from support import DATA
from support.asserts import BUILT_IN, CARDS


@given(st.sampled_from(sorted(BUILT_IN)), st.data())
def test_no_typo_of_one_letter_turns_a_built_in_assert_into_a_path(key, data):
    template = range(key.find("contact_card"), key.rfind(".") + 1) if CARDS in key else ()
    at = data.draw(st.sampled_from([n for n, letter in enumerate(key) if letter.isalpha() and n not in template]))
    typed = key[:at] + data.draw(st.sampled_from(["", key[at] * 2, "q"])) + key[at + 1 :]
    with pytest.raises(InvalidInput, match="did you mean"):
        parse_assert(typed, BUILT_IN[key], DATA)


@pytest.mark.parametrize(
    "key",
    [
        *("classification.subclass", "classification.reasoning", "classification.confidence_max", "memory.facts_min"),
        *("tone.score_min", "usage.cost_max", f"{CARDS}.amount_min", f"{CARDS}.country", "$.classification.clas"),
        *(
            "latency.db_max",
            "classification.flags",
            "timing.latency_ms_max",
            "events.tool.count_min",
            "classification.count_min",
        ),
    ],
)
def test_other_keys_are_paths(key):
    assert parse_assert(key, 1, DATA).check.key == "field"


@pytest.mark.parametrize("key", ["latency_budget", "latency_class", "first_content_type", "max_latency_reason"])
def test_a_field_that_starts_like_a_time_is_a_path(key):
    assert parse_assert(key, 1, DATA).check.key == "field"


@pytest.mark.parametrize(
    ("key", "value", "cause", "path"),
    [
        ("score_min", "high", "score_min: expected a number, got text", ()),
        ("score", {"regex": "a|"}, "score: /a|/ cannot be used: it matches any text", ("regex",)),
        ("score", {}, "score: the path needs a condition", ()),
        ("stability_mn", 1, "unknown assert 'stability_mn'; did you mean 'stability_min'?", ()),
    ],
)
def test_an_error_names_the_key_once_and_no_argument_of_a_check(key, value, cause, path):
    with pytest.raises(InvalidInput) as raised:
        parse_assert(key, value, DATA)
    assert raised.value.cause.startswith(cause)
    assert raised.value.path == path
