import json
import re
import shutil

import pytest

from dryrig.core.stats.intervals import percentile
from support.mock_pipeline import crayon, fixture
from support.team import kill, outcomes


@pytest.fixture
def team(team):
    team.write(*map(fixture, "ebcda"))
    team.mock.answer = lambda call: crayon(usage={"cost": 0.25})
    return team


def test_shards_add_up_without_their_case_files(team, tmp_path, monkeypatch):
    team.mock.answer = lambda call: crayon("x" if call.body["query"] == "b" else "find_investors", usage={"cost": 0.25})
    whole = team.json("run", "--url", team.mock.url, "--trials", 2, status=1)
    latencies = []
    for index in (1, 2, 3):
        shard = team.shard(f"{index}/3", "--trials", 2)
        latencies += [
            json.loads(line)["result"]["latency_ms"] for line in (shard / "trials.jsonl").read_bytes().splitlines()
        ]
        shutil.move(shard, tmp_path / "ci/artifacts" / f"job-{index}" / "run")
    monkeypatch.chdir(tmp_path / "ci")
    shutil.rmtree(team.folder)
    shutil.copytree("artifacts/job-1", "artifacts/copy")
    merged = team.json("merge", "artifacts", "artifacts/job-2/run", "--output", "out", status=1)

    assert list(outcomes(merged).items()) == list(outcomes(whole).items())
    for key in ("pass", "fail", "cost_usd", "confusion", "dimensions"):
        assert merged["summary"][key] == whole["summary"][key]
    assert merged["summary"]["latency_ms"] == {
        f"p{n}": round(percentile(sorted(latencies), n), 1) for n in (50, 95, 99)
    }
    assert merged["cases"][1]["rerun"] == whole["cases"][1]["rerun"]
    (report,) = (tmp_path / "ci/out").glob("harness-results-*.json")
    assert len(json.loads(report.read_text())["trials"]) == 10
    assert team.json("merge", "latest", "artifacts", status=1)["summary"] == merged["summary"]


def test_a_missing_or_killed_shard_does_not_pass(team):
    first, second = team.shard("1/2"), team.shard("2/2")
    partial = team.json("merge", first, first, status=3)
    assert outcomes(partial) == {"a": "pass", "b": "skipped", "c": "pass", "d": "skipped", "e": "pass"}
    assert "not given: shard 2/2" in partial["notes"]
    team.json("merge", partial["run_dir"], status=3)
    for command in ("merge", "rescore"):
        assert team.json(command, partial["run_dir"], "--warn-only")["summary"]["skipped"] == 2
    assert team.json("merge", partial["run_dir"], second)["summary"]["pass"] == 5
    calls = len(team.mock.calls)
    team.json("run", "--resume", partial["run_dir"], "--url", team.mock.url)
    assert sorted(team.mock.queries[calls:]) == ["b", "d"]
    kill(second, keep=2)
    assert team.json("merge", first, second, status=3)["summary"]["skipped"] == 2


def test_more_shards_than_cases(team):
    team.write(fixture("a"))
    assert team.command("run", "--url", team.mock.url, "--shard", "2/2").exit_code == 2
    assert team.json("merge", team.shard("1/2"))["notes"] == ["merged from 1 run"]


def test_a_repeated_shard_hides_no_failure(team):
    first = team.shard("1/2")
    team.mock.by_query(b=crayon("other"))
    failed = team.shard("2/2")
    team.mock.by_query()
    merged = team.json("merge", first, failed, team.shard("2/2"), status=1)
    assert (merged["summary"]["pass"], merged["summary"]["fail"]) == (4, 1)
    assert sum(merged["summary"]["confusion"]["find_investors"].values()) == 5


def test_runs_that_do_not_belong_together_are_rejected(team):
    first = team.shard("1/2")
    others = {"shard 1/2 and shard 2/3": team.shard("2/3"), "differ in `trials`": team.shard("2/2", "--trials", 2)}
    others["lacks trials of 'b'"] = cut = team.shard("2/2")
    (cut / "trials.jsonl").write_text("")
    team.write(*map(fixture, "abcdef"))
    others["only one of them has f"] = team.shard("2/2")
    team.write(fixture("a", min_results=1), *map(fixture, "bcde"))
    others["different versions of 'a'"] = team.shard("2/2")
    for words, other in others.items():
        done = team.command("merge", first, other)
        assert done.exit_code == 2
        assert words in done.stderr
    assert len(list(first.parent.iterdir())) == 6


def test_runs_of_different_cases_merge(team):
    assert outcomes(team.json("merge", team.run(filter="a"), team.run(filter="b"))) == {"a": "pass", "b": "pass"}


def test_a_folder_without_its_plan_is_rejected(team):
    (run := team.run()).joinpath("plan.json").unlink()
    assert "plan.json is missing" in team.command("merge", run).stderr


def test_history_counts_a_merged_run_once(team):
    shards = team.shard("1/2"), team.shard("2/2")
    for file in (shards[0] / "run.json", shards[0] / "results.json"):
        file.write_text(re.sub('"started_at":"[0-9]+', '"started_at":"2001', file.read_text()))
    for _ in range(2):
        team.json("merge", *shards)
    history = team.json("history")
    assert [bool(run["merged"]) for run in history["runs"]] == [False, False, True, True]
    assert history["trends"]["cost_usd"] == [1.25]
    assert team.json("merge", *shards, "--gate", "stable:1")["gate"]["stable"] == 0
