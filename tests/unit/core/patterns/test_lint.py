import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dryrig.core.patterns.lint import why_unusable

UNUSABLE = {
    "any text": ["zzz|", "|a", "a||b", "(a|)", "a*", ".*", "(?i)(sorry)?", "^", "^a*", r"\s*$", "(?:a|b*)"],
    "dollar sign": ["$5M", r"only $\d+", "free|$[0-9]", "$(5|6)", "$HOME"],
    "caret": ["x^2", "(a|b)^"],
    "control character": ["\bSorry\b", "(a)\1"],
    "POSIX": ["rm[^[:space:]]"],
    "slashes": ["/sorry/i"],
    "doubled": [r"\\bsorry\\b", r"rm\\s+-rf"],
}
USABLE = [
    *("^$", r"^\s*$", r"^(?!.*\d{3})", "colou(r|)", r"\$5M", "(?m)a$\n^b", r"(?m)a$\s+b", "(^|/)src($|/)", "[$^]5"),
    *("/tmp/", r"C:\\bin", r"\bsorry\b", r"\x08", "\x1b", "a\tb", "^a|b$"),
]


@pytest.mark.parametrize(("why", "pattern"), [(why, one) for why, patterns in UNUSABLE.items() for one in patterns])
def test_a_pattern_that_tells_nothing_is_named_with_its_cause(why, pattern):
    assert why in why_unusable(pattern)


@pytest.mark.parametrize("pattern", USABLE)
def test_a_look_alike_is_usable(pattern):
    assert why_unusable(pattern) is None


@given(st.lists(st.sampled_from([*"ab|^$", "(a|b)", "(a|)", "a*", "b?", "(?!a)"]), max_size=5), st.text("ab\n"))
def test_a_pattern_reported_to_match_any_text_does(pieces, text):
    pattern = "".join(pieces)
    assume("any text" in (why_unusable(pattern) or ""))
    assert re.search(pattern, text)
