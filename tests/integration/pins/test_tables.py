"""A hook case with `inputs`."""

import pytest

from dryrig.cases.hook_tables import read_rows
from dryrig.cases.parser import cases_from_mappings
from dryrig.config import Config
from dryrig.core.errors import InvalidInput
from dryrig.pins.tables import tables, tabulated
from dryrig.runner.trial import score_trial

GUARD = 'if [ -f lock ] || grep -q "push -f"; then echo no >&2; exit 2; fi; touch lock'


def case_of(inputs, checks, tmp_path):
    section = {"command": GUARD, "event": "PreToolUse", "files": {"a": ""}, "inputs": inputs}
    return cases_from_mappings([{"id": "t", "hook": section, "checks": checks}], Config(tmp_path))[0]


@pytest.mark.parametrize(
    "check", ["blocked", {"request_contains": "no"}, {"pinned": {"decision": "block", "to_both": "no"}}]
)
def test_a_check_must_hold_for_each_row_and_no_row_sees_another(check, tmp_path):
    case = case_of(["ls", "pwd", "git push -f", {"files": {"lock": ""}}], [check], tmp_path)
    [result] = score_trial(case, 1, case.run()).checks
    assert result.outcome == "fail"
    assert result.observed.startswith("2 of 4 inputs did not pass\non `ls`, `pwd`:")


@pytest.mark.parametrize(
    ("inputs", "check", "cause"),
    [
        ([], "blocked", "list of 1 to"),
        ([1], "blocked", "a row is"),
        (["ls", {"files": 3}], "blocked", "files must map"),
        (["ls"], {"file_absent": "lock"}, "needs a case with one input"),
        (["ls"], {"pinned": {}}, "needs `decision`"),
    ],
)
def test_a_mistake_is_reported(inputs, check, cause, tmp_path):
    with pytest.raises(InvalidInput, match=cause):
        case_of(inputs, [check], tmp_path)


def test_a_table_gives_back_the_inputs_that_it_was_made_of():
    def call(tool, **fields):
        return {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": fields}

    sections = [
        {"event": call("Write", file_path="a", content="x"), "git": {"branch": "work"}},
        {"event": call("Write", file_path="b", content="x"), "git": {"branch": "work"}, "files": {"b": "y"}},
        {"event": [call("Read", file_path="c"), call("Write", file_path="c", content="z")], "git": {"branch": "main"}},
        {"event": call("Bash", command="ls"), "git": {"branch": "work"}, "transcript": [{"user": "hi"}]},
    ]
    table = tabulated(sections)
    assert table["inputs"][0] == "a"
    assert [row.section for row in read_rows(table)] == sections


def test_inputs_that_no_one_table_can_hold_are_all_kept():
    def section(command, only):
        event = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}
        return {"only": only, "event": event}

    sections = [section("ls", "a.sh"), section("pwd", ["a.sh", "b.sh"]), section("id", "a.sh")]

    found = [[row.section for row in read_rows(table)] for table in tables(sections)]

    assert found == [[sections[0], sections[2]], [sections[1]]]
