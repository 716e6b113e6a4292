import re

import pytest

from dryrig.config import find_config
from dryrig.pipelines.settings import pipeline_from
from dryrig.runs.reader import SavedRun, find_baseline
from dryrig.runs.targets import pipeline_name
from support import write
from support.mock_pipeline import Answer, crayon, fixture
from support.team import WRONG


def ids(rows):
    return [row["id"] for row in rows]


def test_flaky_cases_are_distinguished_from_regressed_and_edited_ones(team):
    either = fixture("drifts", class_expected=["find_investors", "find_talent"])
    runs = []
    wavering = ["flips", "drifts"]
    for number, wrong in enumerate(
        ([], [*wavering, "edited1", "fixed"], [], [*wavering, "edited3"], ["broke"], ["broke"])
    ):
        team.write(*map(fixture, ("fixed", "flips", "broke")), either, fixture("edited", f"edited{number}"))
        runs.append(team.run(wrong=wrong).name)
        if number == 2:
            assert team.json("history")["flaky"] == []
            team.mock.answer = lambda call: Answer(status=500)
            runs.append(team.run(wrong=None).name)
    history = team.json("history")
    assert ids(history["runs"]) == runs == history["trends"]["runs"]
    assert history["trends"]["pass_rate"] == [1, 0.4, 1, 0, 0.6, 0.8, 0.8]
    assert ids(history["flaky"]) == ["drifts", "flips"]
    assert history["regressed"] == [{"id": "broke", "since": runs[5], "runs": 2}]
    assert team.json("history", "--last", 2)["flaky"] == []
    text = team.command("history").output
    assert all(words in text for words in (*runs, "flips: changed 4 times in 6 runs", "broke: failing since"))


def test_what_has_just_broken_is_listed_with_the_latest_cause(team):
    names = ("flaky", "errs", "worse", "deleted", "never", "steady")
    cases = [fixture(name, class_expected="find_investors", min_results=5) for name in names]
    team.write(*cases)
    for wrong in ([], ["flaky"], [], ["flaky"], ["worse", "deleted"]):
        team.run(wrong=["never", *wrong])
    team.write(*(case for case in cases if case["id"] != "deleted"))
    team.mock.by_query(flaky=WRONG, never=WRONG, errs=Answer(status=500), worse=crayon("x" * 900, cards=1))
    latest = team.run(wrong=None).name
    team.run(filter="steady")
    history = team.json("history")
    errs, flaky, worse = history["broken"]
    assert ids(history["broken"]) == ["errs", "flaky", "worse"]
    assert ids(history["regressed"]) == ["worse"]
    assert (errs["outcome"], flaky["flaky"], worse["runs"], worse["latest"]) == ("error", True, 2, latest)
    assert "HTTP 500" in errs["cause"]
    assert "xxx" in worse["cause"]
    assert "min_results: 1" in worse["cause"]


def test_targets_are_kept_apart(team):
    team.write(fixture("a"))
    runs = [team.run(wrong=wrong) for wrong in ("", "a", "", "a", "", "a")]
    for run, target in zip(runs, ("live", "staging") * 2 + ("live", "live"), strict=True):
        (run / "plan.json").write_text((run / "plan.json").read_text().replace('"localhost/dispatch"', f'"{target}"'))
    history = team.json("history")
    assert (history["target"], history["trends"]["pass_rate"], history["flaky"]) == ("live", [1, 1, 1, 0], [])
    assert len(history["runs"]) == 6
    assert "--target shows another: staging" in team.command("history").output
    assert team.json("history", "--target", "staging")["trends"]["pass_rate"] == [0, 0]
    assert team.command("history", "--target", "stagin").exit_code == 2
    assert team.json("compare", status=1)["before"]["name"] == runs[4].name
    assert "different targets" in team.json("compare", runs[3], runs[4])["notes"][0]
    assert [find_baseline(SavedRun(runs[n]), team.folder).name for n in (1, 3, 4)] == [runs[n].name for n in (0, 1, 2)]


@pytest.mark.parametrize(
    ("url", "target"),
    [
        ("http://127.0.0.1:8123/dispatch", "localhost/dispatch"),
        ("http://localhost/hooks/hunter2-AbC123456", "localhost/#[0-9a-f]{6}"),
        ("https://rig:hunter2-long@API.example:8443/v1/?key=hunter2-long", r"api\.example:8443/v1"),
        ("https://api.example/hooks/hunter2-AbC123456", r"api\.example#[0-9a-f]{6}"),
        ("https://${SECRET_HOST}/v1", "#[0-9a-f]{6}"),
    ],
)
def test_a_targets_name_holds_no_secret(url, target, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET_HOST", "hunter2.example")
    config = find_config(write(tmp_path, {"dryrig.toml": f'[pipeline]\nurl = "{url}"'}))
    assert re.fullmatch(target, pipeline_name(pipeline_from(config)))


def test_trials_that_disagree_are_flaky_in_one_run(team):
    team.write(fixture("a", trials=2))
    team.mock.answers(crayon(), WRONG)
    team.run(wrong=None)
    assert [(case["id"], case["mixed_runs"]) for case in team.json("history")["flaky"]] == [("a", 1)]
