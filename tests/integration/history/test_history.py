import re
import shutil
import subprocess
import sys

import pytest

from dryrig.config import find_config
from dryrig.pipelines.settings import pipeline_from
from dryrig.runs.plan import target_of
from dryrig.runs.reader import SavedRun, latest_like
from dryrig.runs.trends import Sighting, flakiness, regression
from support import write
from support.mock_pipeline import Answer, crayon, fixture
from support.team import WRONG, kill


def ids(rows):
    return [row["id"] for row in rows]


def test_flaky_cases_are_told_from_regressed_and_edited_ones(team):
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


def test_what_has_just_broken_is_listed_with_todays_cause(team):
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
    assert ids(history["broken"]) == ["errs", "flaky", "worse"] and ids(history["regressed"]) == ["worse"]
    assert (errs["outcome"], flaky["flaky"], worse["runs"], worse["latest"]) == ("error", True, 2, latest)
    assert "HTTP 500" in errs["cause"] and "xxx" in worse["cause"] and "min_results: 1" in worse["cause"]


def test_targets_are_kept_apart(team):
    team.write(fixture("a"))
    runs = [team.run(wrong=wrong) for wrong in ("", "a", "", "a", "", "a")]
    for run, target in zip(runs, ("live", "staging") * 2 + ("live", "live"), strict=True):
        (run / "plan.json").write_text((run / "plan.json").read_text().replace('"localhost/dispatch"', f'"{target}"'))
    history = team.json("history")
    assert (history["target"], history["trends"]["pass_rate"], history["flaky"]) == ("live", [1, 1, 1, 0], [])
    assert len(history["runs"]) == 6 and "--target shows another: staging" in team.command("history").output
    assert team.json("history", "--target", "staging")["trends"]["pass_rate"] == [0, 0]
    assert team.command("history", "--target", "stagin").exit_code == 2
    assert team.json("compare", status=1)["before"]["name"] == runs[4].name
    assert "different targets" in team.json("compare", runs[3], runs[4])["notes"][0]
    assert [latest_like(SavedRun(runs[n]), team.folder).name for n in (1, 3, 4)] == [runs[n].name for n in (0, 1, 2)]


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
    assert re.fullmatch(target, target_of(pipeline_from(config)))


def test_trials_that_disagree_are_flaky_in_one_run(team):
    team.write(fixture("a", trials=2))
    team.mock.answers(crayon(), WRONG)
    team.run(wrong=None)
    assert [(case["id"], case["mixed_runs"]) for case in team.json("history")["flaky"]] == [("a", 1)]


@pytest.mark.parametrize(
    ("past", "is_flaky"),
    [
        *((past, False) for past in ("PPFF", "FFPP", "PFFFP", "PFP", "PEP", "PFFP", "FPFP", "PFPF", "PFFFPFFFP")),
        *((past, True) for past in ("PFPFP", "PEPFP", "FPFPF", "PFPPPPFP")),
    ],
)
def test_what_counts_as_flaky(past, is_flaky):
    words = {"P": "pass", "F": "fail", "E": "error"}
    assert bool(flakiness("a", [Sighting("", words[letter], None, False, "", "") for letter in past])) is is_flaky


def test_a_flaky_case_can_regress():
    past = [Sighting(str(n), {"P": "pass", "F": "fail"}[one], None, False, "", "") for n, one in enumerate("PFPFFF")]
    assert regression("a", past[:-1], is_flaky=True) is None and regression("a", past, is_flaky=True).since == "3"


def test_no_runs_leave_no_store(team):
    assert team.json("history")["runs"] == [] and "No runs yet" in team.command("history").output
    assert not list(team.folder.iterdir())


def test_a_killed_run_is_indexed_again_once_resumed(team):
    team.write(*map(fixture, "abc"))
    run = team.run(wrong=["a"], concurrency=1)
    kill(run, keep=2)
    (entry,) = team.json("history")["runs"]
    assert not entry["finished"] and (entry["counts"]["fail"], entry["counts"]["skipped"]) == (1, 2)
    team.json("run", "--resume", run, "--url", team.mock.url, status=1)
    (entry,) = team.json("history")["runs"]
    assert entry["finished"] and (entry["counts"]["fail"], entry["counts"]["pass"]) == (1, 2)


def test_a_damaged_folder_stops_no_other(team):
    team.write(fixture("a"))
    good = team.run()
    damage = [
        ("results.json", b"{"),
        ("results.json", b'{"format":1,"cases":3}'),
        ("results.json", b'{"format":2}'),
        ("results.json", (good / "results.json").read_bytes().replace(b'"trials":1', b'"trials":%d' % 2**62)),
        ("results.json", (good / "results.json").read_bytes().replace(b'"started_at":"', b'"started_at":"x')),
        ("trials.jsonl", b"\xff\n"),
        ("trials.jsonl", (good / "trials.jsonl").read_bytes().replace(b'"case":"a"', b'"case":"\xff"')),
        ("plan.json", b"[]"),
        ("run.json", b""),
    ]
    for number, (name, content) in enumerate(damage):
        (shutil.copytree(good, good.with_name(f"damaged-{number}")) / name).write_bytes(content)
    history = team.json("history")
    assert ids(history["runs"]) == [good.name] and len(history["notes"]) == len(damage)
    assert all(f"damaged-{number}" in note for number, note in enumerate(history["notes"]))


def test_the_index_outlives_folders_and_can_be_rebuilt(team):
    team.write(fixture("a"))
    gone, kept = team.run(), team.run()
    team.json("history")
    shutil.rmtree(gone)
    assert [entry["run_dir"] for entry in team.json("history")["runs"]] == [None, str(kept)]
    assert ids(team.json("history", "--rebuild")["runs"]) == [kept.name]
    (team.folder / ".dryrig/store.sqlite").write_text("not a database" * 100)
    done = team.command("history")
    assert done.exit_code == 3 and "--rebuild" in done.stderr
    assert ids(team.json("history", "--rebuild")["runs"]) == [kept.name]
    assert len(list(team.folder.glob(".dryrig/store.damaged-*"))) == 1


def test_a_store_that_is_down_loses_nothing(team, down_url, monkeypatch):
    team.write(fixture("a"))
    write(team.folder, {"dryrig.toml": '[store]\nurl = "${TEAM_STORE}"\n'})
    monkeypatch.setenv("TEAM_STORE", down_url)
    run, history = team.command("run", "--url", team.mock.url), team.command("history")
    assert (run.exit_code, history.exit_code) == (0, 3)
    assert all("Nothing is lost" in done.stderr and "hunter2" not in done.output for done in (run, history))
    monkeypatch.setenv("DRYRIG_STORE", "sqlite:///other.db")
    assert len(team.json("history")["runs"]) == 1 and (team.folder / "other.db").exists()


@pytest.mark.parametrize(
    "url",
    [
        "rig:hunter2@db/x",
        "mysql://rig:hunter2@db/x",
        "postgresql://rig:hunter2/x",
        "postgres://a:b@hunter2@db",
        "sqlite://",
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(team, url):
    done = team.command("history", "--store", url)
    assert done.exit_code == 2 and "hunter2" not in done.output


def test_a_plain_run_imports_no_database_library(team):
    team.write(fixture("a"))
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import dryrig.cli.main as m; m.main()"
    command = [sys.executable, "-c", program, "run", "--url", team.mock.url, "--gate", "block", "--output", "out"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True, timeout=180).stdout.split()
    assert "aiohttp" in loaded and not {"sqlalchemy", "alembic", "sqlite3", "psycopg"}.intersection(loaded)
