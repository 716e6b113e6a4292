"""Runs of `dryrig eval`, made by the real CLI against a stand-in for the model."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import REPOSITORY, dryrig_command, write
from support.endpoints import endpoint, skill
from support.judges import polite
from support.mock_pipeline import crayon, fixture
from support.team import kill, outcomes


def trigger(**keys):
    written = {"plugin_dir": "my-plugin", "skill": "demo:notes", "prompts": ["write the notes"], "min_recall": 0.9}
    return {"a.dryrig.json": {"id": "notes", "trials": 2, "trigger": written | keys}}


def evaluated(team, model, *arguments):
    done = subprocess.run(
        dryrig_command("eval", "--model", "stand-in", "--base-url", model.url, "--json", *arguments),
        env={"PATH": os.environ["PATH"], "HOME": str(team.folder.parent), "ANTHROPIC_API_KEY": "dummy-key-for-a-test"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return json.loads(done.stdout)


def test_saved_grades_are_rescored_and_shards_with_another_judge_do_not_merge(team):
    rubric = {"checks": [{"rubric": "It is polite."}]}
    team.write(*(fixture(name, **rubric) for name in "abcd"))
    team.mock.by_query(c=crayon(text="You idiot."))
    shards = []
    with endpoint(polite) as model:
        for shard, judge in (("1/2", "one"), ("2/2", "other")):
            write(team.folder, {"dryrig.toml": f'[judge]\nmodel = "{judge}"\nbase_url = "{model.url}"'})
            shards.append(evaluated(team, model, "--url", team.mock.url, "--shard", shard)["run_dir"])
    team.write(*(fixture(name, min_results=1, **rubric) for name in "abcd"))
    again = [team.json("rescore", shard, status=status) for shard, status in zip(shards, (1, 0), strict=True)]
    assert outcomes(again[0]) == {"a": "pass", "c": "fail"}
    for parts in (shards, [document["run_dir"] for document in again]):
        done = team.command("merge", *parts)
        assert done.exit_code == 2
        assert "different models or plugin files" in done.stderr
    team.write(*(fixture(name, checks=[{"rubric": "It is short."}]) for name in "abcd"))
    assert outcomes(team.json("rescore", shards[0], status=3)) == {"a": "inconclusive", "c": "inconclusive"}


@pytest.mark.sandbox
def test_an_eval_is_rescored_merged_and_compared(team, tmp_path):
    shutil.copytree(REPOSITORY / "examples/my-plugin", team.folder / "my-plugin")
    write(team.folder, trigger())
    answers = iter([skill("demo:notes")])
    with endpoint(lambda seen: next(answers, {"text": "no"})) as model:
        first = evaluated(team, model, "--concurrency", 1)
    run = Path(first["run_dir"])
    for command in ("rescore", "merge"):
        again = team.json(command, run, status=1)
        assert (again["cases"], again["summary"]) == (first["cases"], first["summary"])

    write(team.folder, trigger(min_recall=0.5))
    lenient = team.json("rescore", run)["run_dir"]
    assert [(fix["id"], fix["edited"]) for fix in team.json("compare", run, lenient)["fixes"]] == [("notes", "checks")]
    copies = [shutil.copytree(lenient, tmp_path / name) / "results.json" for name in ("high", "low")]
    for copy, hits in zip(copies, (20, 10), strict=True):
        copy.write_text(copy.read_text().replace('"hits":1,"trials":2', f'"hits":{hits},"trials":20'))
    (change,) = team.json("compare", *copies)["rate_changes"]
    assert (change["before"], change["after"]) == ("20 of 20", "10 of 20")
    assert "recall fell" in change["reason"]
    write(team.folder, trigger(min_recall=0.5, prompts=["another prompt"]))
    assert outcomes(team.json("rescore", run, status=3)) == {"notes": "skipped"}
    assert team.json("history")["flaky"] == []
    kill(run, keep=2)
    assert outcomes(team.json("merge", run, status=3)) == {"notes": "skipped"}
