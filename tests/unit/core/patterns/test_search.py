"""Users' regular expressions: their time limit, and that they mean what they mean in `re`."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from dryrig import InvalidInput
from dryrig.core.patterns import search as regex_search
from dryrig.core.patterns.search import TimedPattern
from dryrig.core.value_paths import find


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    monkeypatch.setattr(regex_search, "MAX_SECONDS", 0.02)
    monkeypatch.setattr(regex_search, "_timed_out", set())


@pytest.mark.parametrize(
    ("source", "length"),
    [(r"(a+)+\d", 3000), (r"(a|aa)*\d", 90), (r".*.*.*.*\d", 20_000), (r"(?=(a|a)*\d)", 60)],
    ids=["nested", "ambiguous", "in-a-row", "lookahead"],
)
def test_a_search_is_stopped_on_any_thread_and_the_next_one_works(source, length):
    pattern = TimedPattern(re.compile(source))
    with ThreadPoolExecutor() as pool, pytest.raises(InvalidInput, match=f"takes too long on {length:,} characters"):
        pool.submit(pattern.search, "a" * length).result()
    assert TimedPattern(re.compile("(very )+good")).search("\ud800 very very good").span() == (2, 16)


@pytest.mark.parametrize("source", ["(a+)+b", "(a|aa)*b", "a?" * 40 + "a" * 40 + "b", ".*.*.*.*b", "(?=(a*)*b)"])
def test_patterns_that_would_hang_in_re_end(source):
    assert TimedPattern(re.compile(source)).search("a" * 90) is None


def test_the_limit_covers_all_the_matches_in_a_text():
    with pytest.raises(InvalidInput, match="takes too long"):
        TimedPattern(re.compile("(a|aa)+[bc]|!")).finditer(("a" * 16 + "!") * 3000)


def test_a_pattern_that_timed_out_gets_less_time_afterwards(monkeypatch):
    pattern = TimedPattern(re.compile("(a|a)+b"))
    for seconds in (0.02, 3600):
        monkeypatch.setattr(regex_search, "MAX_SECONDS", seconds)
        with pytest.raises(InvalidInput, match="takes too long"):
            pattern.search("a" * 60)


@pytest.mark.parametrize("path", ["$[?@ =~ /(a|a)+b/]", "$[?search(@, '(a|a)+b')]"])
def test_in_a_jsonpath(path):
    with pytest.raises(InvalidInput, match="takes too long"):
        find(["a" * 60], path)


def test_usual_patterns_are_within_the_limit():
    for source in ("plain text", r"\block (the|in)\b", r"\bworth a (\d+[- ]?min(ute)?|quick) call\b"):
        assert TimedPattern(re.compile(source)).search("word " * 500) is None


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("source", "text"),
    [
        (r"\b(Warning)\b", "\u26a0\ufe0fWarning"),
        (r"\w+", "x\u00b2 e\u0301"),
        (r"[^\W\d]+", "x\u00b2 e\u0301 1"),
        (r"\s+", "a\x1c b"),
        (r"(?a)\w+", "café"),
        (r"(?a:\w+)\w", "café"),
        ("id{s}", "id{s} ix"),
        ("a{,2}b{}", "aab{}"),
        ("[[:alpha:]]+", "a] x"),
        ("[a&&b]+[]|-]", "a&&b]"),
        ("(?i)stra(ß)e", "STRASSE Straße"),
        ("(?x) a+  # not a set: [\n b [ #]", "aab#"),
    ],
)
def test_a_pattern_means_what_it_means_in_re(source, text):
    pattern = re.compile(source)
    expected = [found.span() for found in pattern.finditer(text)]
    assert expected
    assert [found.span() for found in TimedPattern(pattern).finditer(text)] == expected
