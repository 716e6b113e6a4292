"""A run that passes accounts for every case that it was given."""

from xml.etree import ElementTree

import pytest

from dryrig import replay
from support import start_agent, write
from support.mock_pipeline import crayon, fixture
from support.team import outcomes

RUBRIC = {"class_expected": "find_investors", "checks": [{"rubric": "It is polite."}]}
LIVE = {"id": "live", "agent": {"prompt": "go", "live": True}, "checks": [{"turns": 1}]}


@pytest.fixture
def project(team):
    write(team.folder, {"dryrig.toml": f'[pipeline]\nurl = "{team.mock.url}"'})
    return team


def test_what_only_eval_can_pass_is_skipped_in_every_report_and_the_rest_of_it_runs(project):
    project.write(fixture("t1", thread="t", **RUBRIC), fixture("t2", thread="t"), fixture("u"), LIVE)
    expected = {"t1": "skipped", "t2": "pass", "u": "pass"}
    document = project.json("run", "--output", "out")
    assert (outcomes(document), document["left_out"]) == (expected, ["t1", "live"])
    assert sorted(project.mock.queries) == ["t1", "t2", "u"]
    assert document["cases"][0]["rerun"].startswith("dryrig eval ")
    junit = ElementTree.parse(next(project.folder.glob("out/*.xml")))
    assert [case.get("name") for case in junit.iterfind(".//testcase[skipped]")] == ["t1", "live"]
    assert "Carry on" not in project.command("run", "--resume", "latest").output

    assert outcomes({"cases": document["eval_cases"]}) == {"live": "skipped"}
    shards = [project.json("run", "--shard", f"{index}/2")["run_dir"] for index in (1, 2)]
    for again in (project.json("rescore", document["run_dir"]), project.json("merge", *shards, "--output", "all")):
        assert (outcomes(again), again["eval_cases"]) == (expected, document["eval_cases"])
    assert 'name="live"' in next(project.folder.glob("all/*.xml")).read_text()


@pytest.mark.parametrize("pass_rate", [None, 0.5])
def test_a_free_check_beside_a_rubric_fails_the_run(project, pass_rate):
    project.write(fixture("a"), fixture("t1", thread="t", pass_rate=pass_rate, **RUBRIC), fixture("t2", thread="t"))
    project.mock.by_query(t1=crayon("other"))
    result = replay()
    assert ([case.outcome for case in result.cases], result.exit_status) == (["pass", "fail", "inconclusive"], 1)
    assert result.cases[1].rerun.startswith("dryrig run ")


def test_a_run_does_not_pass_on_rubric_cases_alone_or_on_one_that_was_cut_off(project):
    project.write(fixture("a"), fixture("b", **RUBRIC))
    assert outcomes(project.json("run", "--filter", "id=b", status=3)) == {"b": "skipped"}
    project.mock.answer = lambda call: crayon(usage={"cost": 1})
    assert outcomes(project.json("run", "--max-cost", 1, status=3)) == {"a": "pass", "b": "skipped"}


@pytest.mark.sandbox
def test_a_free_check_counts_beside_a_rubric_inside_a_subagent(project):
    inner = [*RUBRIC["checks"], {"output_contains": "never said"}]
    agent = {"prompt": "go", "script": [start_agent("general-purpose")], "subagents": {"general-purpose": ["Done."]}}
    project.write({"id": "a", "agent": agent, "checks": [{"subagent": {"name": "general-purpose", "checks": inner}}]})
    (case,) = replay().cases
    assert [(row.name, row.outcome) for row in case.checks] == [("subagent", "fail"), ("rubric", "skipped")]


def test_a_path_with_no_case_is_rejected_and_a_file_with_none_is_named_in_the_result(project):
    project.write(fixture("a"))
    write(project.folder, {"fixtures/b.json": {"ID": "b", "Input": {}}, "more/notes.json": {"a": 1}})
    done = project.command("run", "fixtures", "more")
    assert (done.exit_code, "more: no cases found here" in done.stderr, project.mock.calls) == (2, True, [])
    assert replay().notes == ("fixtures/b.json is not a case file, and is left out",)
