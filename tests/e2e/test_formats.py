"""What an earlier release stored keeps opening, and what a later one stored is refused.

The samples are real output, less the CLIs' own prompts, and are never rewritten: a new format gets a sample of its own.
tests/evals/test_lock.py and tests/sync/test_sync.py open those of the lock and of the sync record.
"""

import contextlib
import json
import shutil
import sqlite3

import pytest

from dryrig import checks
from dryrig.runs.folder import RunFolder
from support import DATA
from support.team import outcomes

SAMPLES = DATA / "formats"
RUN = dict.fromkeys(("hook", "agent", "codex", "pipeline"), "pass")


@pytest.fixture
def stored(team):
    """A project with the runs `run` and `eval`."""
    shutil.copytree(SAMPLES / "1", team.folder, dirs_exist_ok=True)
    team.runs = team.folder / ".dryrig/runs"
    team.runs.mkdir(parents=True)
    for name in ("run", "eval"):
        (team.folder / name).rename(team.runs / name)
    return team


def keys(value, path=""):
    if isinstance(value, dict):
        return {path}.union(*(keys(item, f"{path}.{key}") for key, item in value.items()))
    return {path}.union(*(keys(item, path) for item in value)) if isinstance(value, list) else {path}


def test_every_kind_of_trace_opens_whole(stored):
    traces = {saved.result.case: saved.read_trace() for saved in RunFolder.open(stored.runs / "run").saved_trials()}
    for name in ("hook", "agent", "codex"):
        traces[name].expect(checks.blocked("PreToolUse", reason="off limits"))
    traces["agent"].expect(checks.request_contains("Review it."), checks.skill_offered("demo:notes"))
    traces["pipeline"].expect(checks.card_shape(["name", "why"]), checks.output_equals("Here you are."))
    assert traces["codex"].tool_calls[0].native_name == "exec_command"


@pytest.mark.parametrize(("name", "expected"), [("run", RUN), ("eval", {"trigger": "pass"})])
@pytest.mark.parametrize("command", ["rescore", "merge"])
def test_a_run_is_scored_again_and_its_document_loses_no_key(stored, command, name, expected):
    document = stored.json(command, stored.runs / name)
    assert outcomes(document) == expected
    assert keys(json.loads((stored.runs / name / "results.json").read_text())) <= keys(document)


def test_a_run_resumes_with_nothing_left_to_run(stored):
    before = (stored.runs / "run/trials.jsonl").read_bytes()
    assert outcomes(stored.json("run", "--resume", stored.runs / "run", "--url", stored.mock.url)) == RUN
    assert (stored.runs / "run/trials.jsonl").read_bytes() == before


def test_runs_are_listed_compared_and_published(stored):
    assert [run["id"] for run in stored.json("history")["runs"]] in (["run", "eval"], ["eval", "run"])
    assert stored.command("compare", "run", "run").exit_code == 0
    shutil.copytree(SAMPLES / "store-1/shard", "shard")
    assert outcomes(stored.json("merge", "shard", status=3)) == {"a": "pass", "b": "skipped"}
    results = stored.runs / "run/results.json"
    results.write_text(results.read_text().replace('"outcome":"pass"', '"outcome":"inconclusive"'))
    assert "it is set to block" in stored.command("publish", "run", "--to", "summary", "--dry-run").stdout


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("run.json", ["rescore"]),
        ("plan.json", ["rescore"]),
        ("trials.jsonl", ["rescore"]),
        ("results.json", ["merge"]),
        ("gate.json", ["publish", "--to", "summary", "--dry-run"]),
    ],
)
def test_a_newer_file_of_a_run_is_refused(stored, file, command):
    path = stored.runs / "run" / file
    path.write_text(path.read_text().replace('"format":1', '"format":99'))
    done = stored.command(*command, path.parent)
    assert done.exit_code == 2
    assert "newer dryrig" in done.stderr


def test_a_store_opens_and_a_newer_one_is_refused(stored):
    def change(script):
        with contextlib.closing(sqlite3.connect("first.db")) as database:
            database.executescript(script)

    shutil.rmtree(stored.runs)
    change((SAMPLES / "store-1/store.sql").read_text())
    history = stored.json("history", "--store", "sqlite:///first.db")
    assert (history["target"], history["trends"]["pass_rate"], history["flaky"]) == ("localhost", [1, 0.5, 1], [])
    stored.json("sync", "--store", "sqlite:///first.db")
    assert json.loads((stored.folder / "fixtures/a.json").read_text())["class_expected"] == "find_investors"
    change("UPDATE dryrig_schema_version SET version_num = '9999'")
    done = stored.command("history", "--store", "sqlite:///first.db")
    assert done.exit_code == 2
    assert "newer dryrig" in done.stderr
