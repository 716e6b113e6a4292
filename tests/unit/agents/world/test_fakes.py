"""Reading `fake_programs` and `fake_mcp`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig import InvalidInput
from dryrig.agents.world.fakes import parse_fakes


@pytest.mark.parametrize(
    ("programs", "path", "message"),
    [
        (["gh"], (), "must map"),
        *(({name: ""}, (name,), "not the name") for name in ("../gh", "/bin/gh", "..", "gh pr", "", "-x", "a\n")),
        ({"echo": ""}, ("echo",), "built into the shell"),
        ({"gh": {"stdot": ""}}, ("gh", "stdot"), "did you mean 'stdout'"),
        ({"gh": [{}, {"exit_code": 256}]}, ("gh", 1, "exit_code"), "255"),
        ({"gh": {"times": 0}}, ("gh", "times"), ">= 1"),
        ({"gh": [{"stdout": "a"}, {"stdout": "b"}]}, ("gh", 1), "never used"),
        ({"gh": [{"args": "pr"}, {"args": "pr checks", "exit_code": 1}]}, ("gh", 1), "never used"),
        ({"gh": [{}, {"args": {"regex": "a"}}]}, ("gh", 1), "never used"),
        ({"gh": {"files": {"a": "", "a/b": ""}}}, ("gh", "files", "a/b"), "both a file and the folder"),
        ({"node": 18.2}, ("node",), "in quotes"),
        ({"gh": {"args": ["pr", True]}}, ("gh", "args", 1), "true or false"),
        ({"gh": {"args": "pr 'view"}}, ("gh", "args"), "cannot be split"),
        ({"gh": {"args": [{"regex": "("}]}}, ("gh", "args", 0), "not a valid regular expression"),
        ({"gh": {"files": {"../x": ""}}}, ("gh", "files", "../x"), "inside the workspace"),
    ],
)
def test_a_bad_program_is_rejected_with_its_path(programs, path, message):
    with pytest.raises(InvalidInput, match=message) as raised:
        parse_fakes({"fake_programs": programs})
    assert raised.value.path == ("fake_programs", *path)


@pytest.mark.parametrize(
    ("tool", "path", "message"),
    [
        ({"description": "d", "reslt": "a"}, ("reslt",), "did you mean 'result'"),
        ({"ok": False, "error": "a"}, ("ok",), "put it under `result`"),
        ({"result": "a", "error": "b"}, ("error",), "not both"),
        ([{"args": {"a": 1}, "result": "a"}, {"args": {"a": 1, "b": 2}, "error": "b"}], (1,), "never used"),
        ({"error": True}, ("error",), "the text of the error"),
        ({"answers": [], "result": "a"}, (), "belongs in one of the answers"),
        ([{"args": "query", "result": "a"}], (0, "args"), "a mapping"),
        ({"content": [{"type": "txt"}]}, ("content", 0, "type"), "did you mean 'text'"),
        ([{"type": "image", "data": "?", "mimeType": "image/png"}], (0, "data"), "base64"),
        ({"input_schema": {"query": "string"}}, ("input_schema",), "JSON Schema of an object"),
    ],
)
def test_a_bad_tool_is_rejected_with_its_path(tool, path, message):
    with pytest.raises(InvalidInput, match=message) as raised:
        parse_fakes({"fake_mcp": {"notes": {"search": tool}}})
    assert raised.value.path == ("fake_mcp", "notes", "search", *path)


@pytest.mark.parametrize(
    ("tool", "text"),
    [
        (None, ""),
        (3, "3"),
        ([], "[]"),
        ({"results": []}, '{"results": []}'),
        ({"title": "a", "description": "b"}, '{"title": "a", "description": "b"}'),
        ([{"id": 1, "content": "a"}], '[{"id": 1, "content": "a"}]'),
        ({"result": {"error": "a"}}, '{"error": "a"}'),
        ({"content": [{"type": "text", "text": "a"}], "isError": False}, "a"),
    ],
)
def test_data_is_told_from_a_description_of_the_tool(tool, text):
    [answer] = parse_fakes({"fake_mcp": {"notes": {"search": tool}}})["fake_mcp"]["notes"]["search"].answers
    assert answer.result == {"content": [{"type": "text", "text": text}]}


WORDS = st.sampled_from(
    ["args", "stdout", "times", "files", "regex", "result", "error", "content", "answers", "type", "text", "resource"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | st.integers(0, 1), inner, max_size=3),
    max_leaves=6,
)


@given(VALUES)
def test_any_value_is_read_or_rejected_at_its_place(value):
    for name, written in (("fake_programs", {"a": value}), ("fake_mcp", {"a": {"b": value}})):
        try:
            found = tuple(parse_fakes({name: written})[name])
        except InvalidInput as error:
            found = error.path[1:2]
        assert found == ("a",)
