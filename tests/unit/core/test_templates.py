"""Placeholders leave open what they name, and no more."""

import pytest

from dryrig.core.templates import difference, matches, with_placeholders_of


@pytest.mark.parametrize(
    ("pinned", "same", "other"),
    [
        ("At {time}.", "At Mon Jan  4 17:00:48 UTC 2027.", "At 17:00, and mind the gap."),
        ("Took {number} ms", "Took 1,200.5 ms", "Took 12 long ms"),
        ("Id {word}", "Id a-1", "Id a-1 and more"),
        ("Tip: {line}\nEnd", "Tip: any words\nEnd", "Tip: two\nlines\nEnd"),
        ("Start{any}", "Start\nand all the rest", "Before. Start"),
        ("Write {time} there", "Write {time} there", "Write this there"),
        ({"logs/{time}.log": "a"}, {"logs/2027-01-04.log": "a"}, {"logs/2027-01-04.log": "a", "b": "a"}),
        ({"files": "{any}", "exit_code": 1}, {"exit_code": 1}, {"exit_code": True}),
        (["a", "{word}"], ["a", "b"], ["a", "b", "c"]),
    ],
)
def test_what_matches(pinned, same, other):
    assert (matches(pinned, same), matches(pinned, other)) == (True, False)


def test_a_difference_has_only_the_lines_that_do_not_match():
    pinned, observed = {"text": "At {time}\nOld rule"}, {"text": "At 12:30\nNew rule"}
    assert with_placeholders_of(pinned, observed) == {"text": "At {time}\nNew rule"}
    assert [line for line in difference(pinned, observed) if line[0] != " "] == ["-   Old rule", "+   New rule"]
