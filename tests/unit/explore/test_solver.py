"""The solver finds the slot that a tested value came from, and a value that turns the test round."""

import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig.explore.names import intended_name
from dryrig.explore.observation import Compared, Line
from dryrig.explore.scenario import REMOVED, Scenario
from dryrig.explore.slots import Slot
from dryrig.explore.solver import holds, solutions, sources_of

WORDS = st.text("abcdefg-", min_size=2, max_size=8).filter(lambda word: word[0] != "-")
OPERATORS = st.sampled_from(["equals", "contains", "prefix", "suffix"])


def slot(value, kind="line"):
    return Slot(("event", "tool_input", kind), value, kind, lambda new: None)


def failed(operator, subject, pattern):
    return Compared(at=Line("hook", 1), operator=operator, subject=subject, pattern=pattern, matched=False)


def solve(test, source, kept=()):
    [found] = sources_of(test.subject, [slot("something unrelated"), source], "/project")
    return [value for group in solutions(test, found, kept, "/project") for value in group]


@given(OPERATORS, WORDS, st.sampled_from([str, posixpath.basename, lambda path: path.removeprefix("/project/")]))
def test_every_solution_for_a_path_passes_the_test(operator, pattern, view):
    path = "/project/docs/notes.txt"
    pattern = f"/project/{pattern}" if view is str and operator in ("equals", "prefix") else pattern
    test = failed(operator, view(path), pattern)
    values = solve(test, slot(path, "path"))
    assert values
    assert all(holds(test, view(value)) for value in values)


@given(WORDS, WORDS)
def test_a_solution_keeps_what_earlier_tests_found(first, second):
    text = f"x{first} run"
    kept = [Compared(at=Line("hook", 1), operator="prefix", subject=text, pattern=f"x{first}", matched=True)]
    best = solve(failed("contains", text, f"z{second}"), slot(text), kept)[0]
    assert best.startswith(f"x{first}")
    assert f"z{second}" in best


def test_a_pattern_for_the_raw_event_loses_its_key():
    assert solve(failed("contains", '{"command":"ls"}', '"command":"halt'), slot("ls"))[0] == "halt"


def test_no_absolute_path_equals_a_relative_one():
    assert solve(failed("equals", "/project/notes.txt", "NOTICE.md"), slot("/project/notes.txt", "path")) == []


def test_putting_a_value_creates_what_leads_to_it_and_changes_no_other_scenario():
    empty = Scenario(event={})
    filled = empty.put(("files", "a.json", "items", "0", "done"), True)
    assert (empty.files, filled.files) == ({}, {"a.json": {"items": [{"done": True}]}})
    assert filled.put(("files", "a.json"), REMOVED) == empty


@pytest.mark.parametrize(
    ("name", "meant"),
    [("user_prompt", "prompt"), ("filePath", "file_path"), ("transcript", "transcript_path"), ("timestamp", "")],
)
def test_a_wrong_name_is_matched_by_its_words(name, meant):
    assert intended_name(name, ["prompt", "file_path", "transcript_path", "tool_name"]) == meant
