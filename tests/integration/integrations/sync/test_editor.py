"""A change to one fixture leaves the rest of its file as it was."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig.integrations.sync.editor import edit_fixtures
from support.fixture_texts import FILES, cases

TEXT = st.text("a 1:#-'\"\\\n/*,{]\u2028\x85\0é😀", max_size=6) | st.sampled_from(["true", "null", "2026-01-01", "1e3"])
KEYS = st.sampled_from(["input", "query", "tags", "notes", "empty", "min_results"]) | TEXT
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.sampled_from([0.5, 1e-7]) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=20)
@given(st.sampled_from("ab"), st.dictionaries(KEYS, VALUES, max_size=3), st.booleans(), st.booleans())
def test_any_change_reads_back_as_asked(name, which, values, keeps_the_rest, removes_the_other):
    old = {case["id"]: case for case in cases(FILES[name], name)}
    changes = {which: {**(old[which] if keeps_the_rest else {}), **values, "id": which}}
    changes |= dict.fromkeys(old.keys() - {which} if removes_the_other else ())
    result = edit_fixtures(FILES[name], Path(name), changes)
    assert cases(result, name) == [case for case in {**old, **changes}.values() if case]
