"""A folder whose only fixture is invalid is not taken for other data."""

import pytest

from support import write


@pytest.mark.parametrize(
    ("key", "config"), [("class_expcted", None), ("chekcs", None), ("want", '[pipeline]\nurl = "${URL}"')]
)
def test_the_only_fixture_has_an_unknown_key(pytester, key, config):
    files = {"fixtures/a.json": {"id": "a", "input": {"query": "q"}, key: "a"}, "test_it.py": "def test_it(): pass"}
    write(pytester.path, files | ({"dryrig.toml": config} if config else {}))
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([f"*unknown key '{key}'*"])


def test_another_tools_queries_are_left_alone(pytester):
    data = {"id": 2, "input": {"query": "q"}, "expected": "a"}
    write(pytester.path, {"fixtures/a.json": data, "test_it.py": "def test_it(): pass"})
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
