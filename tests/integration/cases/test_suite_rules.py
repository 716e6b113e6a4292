"""What holds for every fixture: the ban list, and [pipeline.asserts]."""

import json
import subprocess
import sys

import pytest

from dryrig import InvalidInput
from support import dryrig, write
from support.mock_pipeline import card, crayon, event, fixture, verdicts

TONE = "tone.banned_phrases.must_be_absent"
SALESY = card(why="She wrote the playbook.")
ROUTED = {"classification": {"class": "find_investors"}}
OURS = {"tone": {"banned": ["synergy"]}}


def answer(*more, **options):
    return "".join(crayon(more=more, **options).pieces)


@pytest.mark.parametrize(
    ("body", "options", "keys", "outcome"),
    [
        (answer(SALESY), {}, {}, "fail"),
        (answer(SALESY), {}, {"checks": [{"tone": {"fields": ["content"]}}]}, "fail"),
        ({**ROUTED, "data": {"people": [{"why": ["the playbook"]}]}}, {}, {}, "fail"),
        ({**ROUTED, "body": json.dumps([{"why": "the playbook"}])}, {}, {}, "inconclusive"),
        (answer(*(event("row", {"why": piece}) for piece in ("play", "book"))), {}, {}, "inconclusive"),
        (answer(SALESY), {}, {"asserts": {TONE: False}, "min_results": 1}, "pass"),
        (answer(SALESY), {"asserts": {TONE: False}}, {}, "pass"),
        (answer(SALESY), {"asserts": {TONE: False}}, {"asserts": {TONE: True}}, "fail"),
        (answer(SALESY), {"tone": {"defaults": False}}, {}, "pass"),
        (answer(text="Lock the door."), {}, {}, "pass"),
        (ROUTED, {}, {}, "pass"),
        (ROUTED, OURS, {}, "pass"),
        (answer(text="Pure synergy."), OURS, {}, "fail"),
        (answer(card(why="Pure synergy.")), OURS, {}, "fail"),
        ({**ROUTED, "data": {"answer": "Pure synergy."}}, OURS, {}, "inconclusive"),
        (answer(text="Pure synergy."), OURS, {"asserts": {TONE: False}, "min_results": 1}, "pass"),
    ],
)
def test_the_ban_list_holds_unless_a_fixture_opts_out(judge, body, options, keys, outcome):
    case = judge(body, options, **keys)
    assert case.outcome == outcome
    assert [check.note for check in case.checks if check.name == "tone" and check.note] == []


SUITE = """
[pipeline.asserts]
"events.tpl.required_fields" = ["name", "firm"]
classification.class = ["find_investors", "find_talent"]
classification.confidence = { min = 0.5 }
events.tpl.count_min = 2
events.tpl.schema = "card.json"
"""


def test_suite_asserts_hold_unless_a_fixture_sets_the_same_key(mock, run, tmp_path):
    write(tmp_path, {"dryrig.toml": SUITE, "card.json": {"required": ["why"]}})
    own = {"events.tpl.required_fields": ["name"]}
    mock.by_query(one=crayon(cards=1), fewer=crayon(cards=1), talent=crayon("find_talent"))
    result = run(
        {"id": "bare", "input": {"query": "q"}},
        fixture("own", asserts=own),
        fixture("one", asserts=own),
        fixture("fewer", asserts={**own, "events.tpl.count_min": 1}),
        fixture("talent", asserts=own, class_expected="find_investors"),
    )
    assert {case.id: [check.name for check in case.unmet] for case in result.cases} == {
        "bare": ["events.tpl.required_fields"],
        "own": [],
        "one": ["events.tpl.count_min"],
        "fewer": [],
        "talent": ["class_expected"],
    }
    assert verdicts(run(fixture("a"), asserts={"usage.cost_max": 1})) == {"a": "fail"}


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('[pipeline.asserts]\na = 1\n"latency_p95_max" = 1', "did you mean 'latency_ms_p95_max'"),
        ('[pipeline.asserts]\na = 1\n"$.rows[?@.a == 1]" = { mni = 1 }', "did you mean 'min'"),
        ('[pipeline.asserts]\na = 1\nevents.tpl.schema = { requierd = ["a"] }', "did you mean 'required'"),
        ('[pipeline.asserts]\na = 1\ndiffers_from = "b"', "belongs in one of them"),
        ('[pipeline.tone]\ndefaults = true\nbanned = ["$5M"]', "dollar sign"),
    ],
)
def test_a_bad_rule_names_its_line(mock, run, tmp_path, lines, cause):
    write(tmp_path, {"dryrig.toml": lines})
    with pytest.raises(InvalidInput, match=rf"dryrig\.toml:3: pipeline\..*{cause}"):
        run(fixture("a"))
    assert not mock.calls


def test_a_new_rule_reaches_rescore_resume_pytest_and_capture(mock, tmp_path):
    config = f'[pipeline]\nurl = "{mock.url}"\n'
    write(tmp_path, {"dryrig.toml": config, "fixtures/a.dryrig.json": fixture("a")})
    assert dryrig("run", cwd=tmp_path).returncode == 0
    (folder,) = (tmp_path / ".dryrig/runs").iterdir()
    write(tmp_path, {"dryrig.toml": config + '[pipeline.asserts]\n"events.tpl.required_fields" = ["firm"]\n'})
    assert "firm is missing" in dryrig("rescore", folder, cwd=tmp_path).stdout
    assert len(mock.calls) == 1
    assert "firm is missing" in dryrig("run", "--resume", folder, cwd=tmp_path).stdout
    assert "firm is missing" in dryrig("capture", "who?", cwd=tmp_path).stdout
    write(tmp_path, {"own/dryrig.toml": config + "[pipeline.asserts]\nevents.tpl.contact_card.count_min = 6\n"})
    assert "at least 6" in dryrig("capture", "who?", cwd=tmp_path / "own").stdout
    done = subprocess.run([sys.executable, "-m", "pytest", "fixtures"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "firm is missing" in done.stdout
