"""Regular expressions that would never end."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from dryrig import InvalidInput
from dryrig.core import regex_search as patterns
from dryrig.core.regex_search import Limited
from dryrig.core.value_paths import find


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    monkeypatch.setattr(patterns, "MAX_SECONDS", 0.05)


@pytest.mark.parametrize(
    ("source", "length"),
    [("(a+)+b", 60), ("(a|aa)*b", 90), ("a?" * 40 + "a" * 40 + "b", 41), (".*.*.*.*b", 2000), ("(?=(a*)*b)", 60)],
    ids=["nested", "ambiguous", "optional", "in-a-row", "lookahead"],
)
def test_a_search_is_stopped_on_any_thread_and_the_next_one_works(source, length):
    pattern = Limited(re.compile(source))
    with ThreadPoolExecutor() as pool, pytest.raises(InvalidInput, match=f"takes too long on {length:,} characters"):
        pool.submit(pattern.search, "a" * length).result()
    assert Limited(re.compile("(very )+good")).search("\ud800 very very good").span() == (2, 16)


@pytest.mark.parametrize("path", ["$[?@ =~ /(a+)+b/]", "$[?search(@, '(a+)+b')]"])
def test_in_a_jsonpath(path):
    with pytest.raises(InvalidInput, match="takes too long"):
        find(["a" * 60], path)


def test_usual_patterns_need_no_other_process(monkeypatch):
    monkeypatch.setattr(patterns, "_tester", None)
    for source in ("plain text", r"\block (the|in)\b", r"\bworth a (\d+[- ]?min(ute)?|quick) call\b"):
        assert Limited(re.compile(source)).search("word " * 500) is None
