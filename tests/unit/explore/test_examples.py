import fnmatch
import re

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig.explore.examples import glob_example, regex_examples


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"rm\s+-rf\s+.*", ["rm -rf x"]),
        (r"\bgit\s+(push|reset)\b.*--(force|hard)", ["git push --force", "git reset --hard"]),
        (r"curl[^|]*\|\s*(ba)?sh", ["curl | sh", "curl | bash"]),
        (r"^.*\.(py|ts)$", ["x.py", "x.ts"]),
        (r"^(?=.*\bdrop\b)(?=.*\btable\b).*$", ["drop table"]),
        (r"(?<=key=)\d{3}", ["key=111"]),
        (r"(['\"])a\1", ["'a'", '"a"']),
        (r"sudo[[:space:]]+(?<name>\p{L}+)", ["sudo x"]),
        (r"(?i)AKIA[0-9A-Z]{4}", ["AKIA1111"]),
    ],
)
def test_examples_look_typed(pattern, expected):
    assert regex_examples(pattern) == expected


@pytest.mark.parametrize(
    "pattern", [r"^(?!x)\w+$", r"\Bing\b", r"\b\.env\b", r"^(?=.*\d)(?=.*[A-Z])\w{8}$", r"a(?=b)", r"(a)?(?(1)b|c)"]
)
def test_assertions_are_honoured(pattern):
    examples = regex_examples(pattern)
    assert examples
    assert all(re.search(pattern, text) for text in examples)


@pytest.mark.parametrize("pattern", ["(", "a^b", "x|(a{9999}){9999}", "(" * 900 + ")" * 900, "a" * 5000, r"\x00"])
def test_a_pattern_that_is_invalid_impossible_or_huge_has_none(pattern):
    assert regex_examples(pattern) == []


def test_the_limit_holds():
    assert regex_examples("one|two|six|ten", 3) == ["one", "two", "six"]


def patterns(atoms):
    return st.recursive(
        st.sampled_from(atoms),
        lambda inner: (
            st.lists(inner, min_size=2, max_size=3).map("".join)
            | st.lists(inner, min_size=2, max_size=3).map(lambda parts: f"({'|'.join(parts)})")
            | st.builds("(?:{}){}".format, inner, st.sampled_from(["?", "*", "+", "{2}", "+?"]))
        ),
        max_leaves=8,
    )


PLAIN = ["rm", "-f", r"\.", r"\s+", r"\s*", ".*", ".+", r"\w", r"\d{2,}", "[^/]+", "[;&]", r"\S*"]


@settings(deadline=None, max_examples=60)
@given(patterns(PLAIN))
def test_a_pattern_without_assertions_always_has_examples(pattern):
    examples = regex_examples(pattern)
    assert examples
    assert all(text.isprintable() and regex.search(pattern, text) for text in examples)


@settings(deadline=None, max_examples=60)
@given(patterns([*PLAIN, "^", "$", r"\b", "(?=a)", "(?!x)", "(?<=b)"]) | st.text(r"ab()[]{}*+?|\^$1,:<P", max_size=12))
def test_every_example_matches(pattern):
    assert all(regex.search(pattern, text) for text in regex_examples(pattern))


@settings(deadline=None, max_examples=40)
@given(st.lists(st.text("abc", min_size=1, max_size=4), min_size=1, max_size=8))
def test_every_alternative_is_covered(words):
    assert set(regex_examples(f"^go ({'|'.join(words)})$")) == {f"go {word}" for word in words}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", "x.py"),
        ("*git*push*", "git push"),
        ("src/**/*.{ts,js}", "src/x/x.ts"),
        ("rm *", "rm x"),
        ("@(yes|no)[[:digit:]]", "yes1"),
        (r"a\*", "a*"),
    ],
)
def test_glob_examples_look_typed(pattern, expected):
    assert glob_example(pattern) == expected


@settings(deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(["*", "**", "?", "[a-c]", "[!x]", "/", ".", "ab", " "]), max_size=8).map("".join))
def test_a_glob_example_matches(pattern):
    assert fnmatch.fnmatchcase(glob_example(pattern), pattern)
