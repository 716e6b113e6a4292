"""A change to one fixture leaves the rest of its file as it was."""

from pathlib import Path

from dryrig.integrations.sync.editor import edit_fixtures
from support.fixture_texts import FILES, JSONC, YAML, cases


def change(name, which, **values):
    old = next(case for case in cases(FILES[name], name) if case["id"] == which)
    new = {key: value for key, value in {**old, **values}.items() if value is not None}
    return edit_fixtures(FILES[name], Path(name), {which: new})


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
    assert edit_fixtures(YAML, Path("x.yaml"), {"a": None}) == "# Investors\n" + YAML[YAML.index("\n# about b") :]
    assert edit_fixtures(YAML, Path("x.yaml"), {"a": None, "b": None}) == ""


def test_a_shared_anchor_is_never_changed_behind_another_fixture():
    text = "- id: a\n  asserts: &usual {x: 1, y: 2}\n- id: b\n  asserts: *usual\n- id: c\n  asserts:\n    <<: *usual\n"
    file, other = Path("x.yaml"), {"x": 5, "y": 2}
    assert edit_fixtures(text, file, {"a": {"id": "a", "asserts": other}}) is None
    assert edit_fixtures(text, file, {"a": None}) is None
    assert edit_fixtures(text, file, {"c": {"id": "c", "asserts": other}}) == text + "    x: 5\n"
    result = edit_fixtures(text, file, {"b": {"id": "b", "asserts": other}, "c": {"id": "c", "asserts": {"x": 1}}})
    assert [case["asserts"] for case in cases(result, "x.yaml")] == [{"x": 1, "y": 2}, other, {"x": 1}]
