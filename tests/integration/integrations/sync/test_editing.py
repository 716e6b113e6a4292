"""A change to one fixture leaves the rest of its file as it was."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig.files.documents import parse_documents
from dryrig.integrations.sync.editor import cases_in, edited

YAML = """\
# Investors
- id: a   # the first
  # why five
  min_results: 5   # agreed in March
  input:
    query: 'who'
    notes: |
      two
      lines
    empty:
  tags: [x, y]

# about b
-   id: b
    input: {query: "what"}
    tags:
    - one   # kept
    - two
# the end
"""
JSONC = """\
// Investors
[
\t{
\t\t"id": "a", // the first
\t\t/* why five */
\t\t"min_results": 5, // agreed in March
\t\t"input": {"query": "who // not a comment"},
\t\t"tags": ["x", "y"] // last
\t},
\t// about b
\t{"id": "b", "input": {"query": "what"},},
]
"""
FILES = {
    "list.yaml": YAML,
    "list.jsonc": JSONC,
    "documents.yaml": "---\n# one\nid: a\ninput: {query: who}\n---\n---\n- id: b\n  input:\n    query: what\n...\n",
    "flow.yaml": '[{id: a, input: {query: who}}, # c\n {"id": "b", input: {}}]',
    "lines.jsonl": '// c\n{"id": "a", "input": {"query": "who"}}\n\n{"id": "b", "input": {}} // d',
    "plain.json": json.dumps([{"id": "a", "input": {"query": "who"}}, {"id": "b", "tags": [1, [2]]}], indent=2),
}


def cases(text, name):
    return cases_in([document.data for document in parse_documents(text, Path(name))])


def change(name, which, **values):
    old = next(case for case in cases(FILES[name], name) if case["id"] == which)
    new = {key: value for key, value in {**old, **values}.items() if value is not None}
    return edited(FILES[name], Path(name), {which: new})


def test_only_the_value_changes():
    assert change("list.yaml", "a", min_results=3) == YAML.replace("results: 5", "results: 3")
    assert change("list.jsonc", "a", min_results=3) == JSONC.replace('results": 5', 'results": 3')
    assert change("list.jsonc", "b", input={"query": "é"}) == JSONC.replace('"what"', '"é"')


def test_what_is_added_takes_the_style_of_its_neighbours():
    assert change("list.yaml", "b", tags=["one", "two", "3"], asserts={"a.b": True}) == YAML.replace(
        "    - two\n", "    - two\n    - '3'\n    asserts:\n      a.b: true\n"
    )
    assert change("list.jsonc", "a", asserts={"a.b": True}) == JSONC.replace(
        '"y"] // last\n', '"y"], // last\n\t\t"asserts": {\n\t\t\t"a.b": true\n\t\t}\n'
    )


def test_what_is_removed_takes_only_its_own_lines():
    assert change("list.yaml", "a", min_results=None) == YAML.replace("  min_results: 5   # agreed in March\n", "")
    assert change("list.jsonc", "a", tags=None) == JSONC.replace(',\n\t\t"tags": ["x", "y"] // last', "")
    assert edited(YAML, Path("x.yaml"), {"a": None}) == "# Investors\n" + YAML[YAML.index("\n# about b") :]
    assert edited(YAML, Path("x.yaml"), {"a": None, "b": None}) == ""


def test_a_shared_anchor_is_never_changed_behind_another_fixture():
    text = "- id: a\n  asserts: &usual {x: 1, y: 2}\n- id: b\n  asserts: *usual\n- id: c\n  asserts:\n    <<: *usual\n"
    file, other = Path("x.yaml"), {"x": 5, "y": 2}
    assert edited(text, file, {"a": {"id": "a", "asserts": other}}) is None
    assert edited(text, file, {"a": None}) is None
    assert edited(text, file, {"c": {"id": "c", "asserts": other}}) == text + "    x: 5\n"
    result = edited(text, file, {"b": {"id": "b", "asserts": other}, "c": {"id": "c", "asserts": {"x": 1}}})
    assert [case["asserts"] for case in cases(result, "x.yaml")] == [{"x": 1, "y": 2}, other, {"x": 1}]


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
    result = edited(FILES[name], Path(name), changes)
    assert cases(result, name) == [case for case in {**old, **changes}.values() if case]
