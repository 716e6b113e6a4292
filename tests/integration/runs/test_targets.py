"""A steady difference between two targets is no flakiness, and a new key or port is no new target."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from dryrig import replay
from dryrig.config import find_config
from dryrig.pipelines.settings import pipeline_from
from dryrig.runs.targets import pipeline_name
from support import DATA, dryrig_command, write
from support.endpoints import endpoint
from support.mock_pipeline import crayon, fixture
from support.team import WRONG

ROUNDS = ("good", "broken") * 3


def assert_kept_apart(team, runs):
    """`runs` passed and failed by turns, and the last one failed."""
    history = team.json("history")
    assert (history["flaky"], history["broken"], set(history["trends"]["pass_rate"])) == ([], [], {0})
    good, broken = dict.fromkeys(run["target"] for run in history["runs"])
    assert team.json("history", "--target", good)["trends"]["runs"] == runs[::2]
    across = team.json("compare", "latest~1", "latest", status=1)
    assert across["new_failures"][0]["verdict"] == "unconfirmed"
    assert "different targets" in across["notes"][0]
    assert (across["before"]["target"], across["after"]["target"]) == (good, broken)
    plain = " ".join(team.command("compare").output.split())
    assert f"From {runs[-3]} to {runs[-1]}" in plain
    assert f"{runs[-2]}, tested another target" in plain


@pytest.mark.parametrize(
    "settings",
    [
        'url = "URL"\nbody = { model = "${WHICH}", query = "{query}" }',
        'url = "URL"\nbody = { options = [{ llm = "vendor/${WHICH}" }], query = "{query}" }',
        'url = "URL/${WHICH}"',
        'url = "URL?arm=${WHICH}"',
        'url = "URL"\nheaders = { X-Model = "${WHICH}" }',
    ],
)
def test_two_pipelines(team, monkeypatch, settings):
    team.write(fixture("a"))
    write(team.folder, {"dryrig.toml": "[pipeline]\n" + settings.replace("URL", team.mock.url)})
    team.mock.answer = lambda call: WRONG if "broken" in repr(call) else crayon()
    runs = []
    for which in ROUNDS:
        monkeypatch.setenv("WHICH", f"{which}-private")
        runs.append(Path(replay(project=team.folder).run_dir).name)
    assert_kept_apart(team, runs)
    assert "-private" not in team.command("history", "--json").output


def test_new_keys_and_another_port_ask_the_same_target(tmp_path, monkeypatch):
    settings = """[pipeline]
        url = "http://127.0.0.1:${PORT}/v1?key=${KEY}"
        headers = { Authorization = "Bearer ${KEY}", X-Model-Token = "${KEY}", X-Request = "${PORT}" }
        body = { model = "small", auth = { api_key = "${KEY}" }, query = "{query}" }"""
    names = set()
    for number in (1, 2):
        monkeypatch.setenv("PORT", f"800{number}")
        monkeypatch.setenv("KEY", f"hunter{number}-AbC123456")
        names.add(pipeline_name(pipeline_from(find_config(write(tmp_path, {"dryrig.toml": settings})))))
    (name,) = names
    assert name.startswith("localhost/v1 small#")


def repeated(run, number, version):
    """The name of a copy of the run, as if it had been made later. Only one version of the CLI is installed."""
    copy = shutil.copytree(run, run.with_name(f"20300101T00000{number}000Z"))
    results, trial = (json.loads((copy / name).read_text()) for name in ("results.json", "trials.jsonl"))
    results["started_at"] = f"2030-01-01T00:00:0{number}+00:00"
    trial["result"]["latency_ms"] += number
    for event in trial["trace"]["events"]:
        if event["type"] == "session":
            event["version"] = version
    write(copy, {"results.json": results, "trials.jsonl": json.dumps(trial) + "\n"})
    return copy.name


@pytest.mark.sandbox
def test_two_versions_of_a_cli(team):
    agent = {"prompt": "hello", "script": [{"text": "hi"}], "plugin": "project"}
    team.write({"id": "a", "agent": agent, "checks": [{"request_contains": "house rule"}]})
    made = {}
    for which, rule in (("good", "house rule"), ("broken", "nothing")):
        write(team.folder, {"fixtures/project/CLAUDE.md": rule})
        made[which] = Path(replay("fixtures/all.json", project=team.folder).run_dir)
    assert re.fullmatch(r"claude [\d.]+", team.json("compare", status=1)["after"]["target"])
    runs = [repeated(made[which], number, which) for number, which in enumerate(ROUNDS)]
    for run in made.values():
        shutil.rmtree(run)
    team.json("history", "--rebuild")
    assert_kept_apart(team, runs)


@pytest.mark.sandbox
def test_a_new_version_of_a_cli_leaves_a_fixture_its_past(team):
    agent = {
        "id": "agent",
        "agent": {"prompt": "hello", "script": [{"text": "hi"}]},
        "checks": [{"output_equals": "hi"}],
    }
    team.write(agent, fixture("a"))
    trials = team.run() / "trials.jsonl"
    trials.write_text(trials.read_text().replace('"version":"', '"version":"older-'))
    team.run(wrong="a")
    history = team.json("history")
    assert len({run["target"] for run in history["runs"]}) == 2
    assert [case["id"] for case in history["regressed"]] == ["a"]


@pytest.mark.parametrize(("name", "path"), [("{}", ""), ("one-model", "/{}")])
@pytest.mark.sandbox
def test_two_models_of_an_eval(team, name, path):
    team.write({"id": "a", "agent": {"prompt": "hello"}, "checks": [{"output_equals": "good"}]})
    environment = {"PATH": os.environ["PATH"], "HOME": str(team.folder.parent), "ANTHROPIC_API_KEY": "dummy-key"}
    runs = []
    for which in ROUNDS[:4]:
        with endpoint(lambda seen, which=which: {"text": which}) as model:
            options = ("--model", name.format(which), "--base-url", model.url + path.format(which))
            command = dryrig_command("eval", *options, "--json")
            done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        runs.append(Path(json.loads(done.stdout)["run_dir"]).name)
    assert_kept_apart(team, runs)


def test_runs_of_the_first_release_stay_in_their_pipelines_history(team):
    shutil.copytree(DATA / "formats/store-1/shard", team.folder / ".dryrig/runs/old")
    write(team.folder, {"dryrig.toml": f'[pipeline]\nurl = "{team.mock.url}"'})
    team.write(fixture("a"))
    team.run(wrong="a")
    history = team.json("history", "--target", "localhost")
    assert [run["target"] for run in history["runs"]] == ["localhost", "localhost/dispatch"]
    assert [case["id"] for case in history["regressed"]] == ["a"]
    assert "--target" not in team.command("history").output
    found = team.json("compare", status=1)
    assert (found["before"]["name"], found["notes"]) == ("old", [])
