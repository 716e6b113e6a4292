import shutil
import subprocess
import sys

from support import write
from support.mock_pipeline import fixture
from support.team import kill


def ids(rows):
    return [row["id"] for row in rows]


def test_no_runs_leave_no_store(team):
    assert team.json("history")["runs"] == []
    assert "No runs yet" in team.command("history").output
    assert not list(team.folder.iterdir())


def test_a_killed_run_is_indexed_again_once_resumed(team):
    team.write(*map(fixture, "abc"))
    run = team.run(wrong=["a"], concurrency=1)
    kill(run, keep=2)
    (entry,) = team.json("history")["runs"]
    assert not entry["finished"]
    assert (entry["counts"]["fail"], entry["counts"]["skipped"]) == (1, 2)
    team.json("run", "--resume", run, "--url", team.mock.url, status=1)
    (entry,) = team.json("history")["runs"]
    assert entry["finished"]
    assert (entry["counts"]["fail"], entry["counts"]["pass"]) == (1, 2)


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
    assert ids(history["runs"]) == [good.name]
    assert len(history["notes"]) == len(damage)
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
    assert done.exit_code == 3
    assert "--rebuild" in done.stderr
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
    assert len(team.json("history")["runs"]) == 1
    assert (team.folder / "other.db").exists()


def test_a_plain_run_imports_no_database_library(team):
    team.write(fixture("a"))
    program = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import dryrig.cli.main as m; m.main()"
    command = [sys.executable, "-c", program, "run", "--url", team.mock.url, "--gate", "block", "--output", "out"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True, timeout=180).stdout.split()
    assert "aiohttp" in loaded
    assert not {"sqlalchemy", "alembic", "sqlite3", "psycopg"}.intersection(loaded)
