"""The same store on SQLite and on a real PostgreSQL."""

import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from dryrig.config import Config
from dryrig.history import database, migrations
from dryrig.history.index import index_runs
from dryrig.history.tables import dispatch_fixtures, harness_results, metadata
from support.mock_pipeline import crayon, fixture
from support.team import kill

# Forked once everything is imported, so that the writers really meet.
WRITERS = """
import os, sys, traceback
from pathlib import Path
import alembic.command, psycopg, sqlalchemy.dialects.postgresql.psycopg
from dryrig.config import Config
from dryrig.runs.reader import run_folders
from dryrig.history.database import open_store
from dryrig.history.index import index_runs

start, go = os.pipe()
for number in range(4):
    if not os.fork():
        os.close(go)
        os.read(start, 1)
        try:
            folders = run_folders(Path.cwd())[:: 1 if number % 2 else -1]
            index_runs(open_store(Config(Path.cwd()), sys.argv[1]), folders, force=number < 2)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
os.close(go)
sys.exit(any([os.wait()[1] for _ in range(4)]))
"""


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres_server").new_database()


def opened(team, url):
    return database.open_store(Config(team.folder), url)


def test_concurrent_writers_migrate_once_and_write_each_row_once(team, url):
    team.write(*map(fixture, "abcde"))
    runs = [team.run().name for _ in range(4)]
    done = subprocess.run([sys.executable, "-c", WRITERS, url], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    with opened(team, url).transaction() as connection:
        rows = connection.execute(sa.select(harness_results.c.run, harness_results.c.case_id)).all()
        assert sorted(rows) == [(run, case) for run in runs for case in "abcde"]
        context = MigrationContext.configure(connection, opts={"version_table": database.VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_odd_text_comes_back_as_it_went_in(team, url):
    odd = "nul\0 \uffff0041 '); DROP TABLE harness_runs;-- %s :x \\ \U0001f600"
    team.write(fixture(odd, "a"), fixture(odd.replace("\0", ""), "b"))
    for answer in (*(crayon(), crayon(odd)) * 2, crayon()):
        team.mock.by_query(a=answer)
        team.run(wrong=None)
    history = team.json("history", "--store", url)
    assert [(case["id"], case["classes"][1]) for case in history["flaky"]] == [(odd, odd)]
    assert "s3cret" not in json.dumps(history)

    now = datetime.now(timezone(timedelta(hours=5)))
    row = {
        "id": odd + "\ud800",
        "class_expected": None,
        "body": {"z": odd, "a": 1.0},
        "content_hash": "",
        "updated_at": now,
    }
    with opened(team, url).transaction() as connection:
        connection.execute(dispatch_fixtures.insert(), row)
        stored = connection.execute(dispatch_fixtures.select()).one()
    assert stored._asdict() == row
    assert list(stored.body) == ["z", "a"]
    assert stored.updated_at.tzinfo is UTC


def test_an_older_copy_of_a_run_does_not_replace_the_finished_one(team, url, tmp_path):
    team.write(*map(fixture, "ab"))
    run = team.run()
    kill(older := shutil.copytree(run, tmp_path / run.name), keep=1)
    store = opened(team, url)
    for folder, outcome in ((older, "skipped"), (run, "pass"), (run, "pass"), (older, "pass")):
        assert index_runs(store, [folder]) == []
        with store.transaction() as connection:
            assert connection.scalars(sa.select(harness_results.c.outcome)).all() == [outcome, outcome]


def test_a_newer_schema_is_rejected(team, url):
    with opened(team, url).transaction() as connection:
        connection.exec_driver_sql(f"UPDATE {database.VERSION_TABLE} SET version_num = '0999'")
    done = team.command("history", "--rebuild", "--store", url)
    assert done.exit_code == 2
    assert "newer dryrig" in done.stderr


def test_a_run_reaches_a_named_store_at_once(team, postgres_server):
    url = postgres_server.new_database()
    team.write(fixture("a"))
    team.json("run", "--url", team.mock.url, "--store", url.replace("postgresql:", "postgres:"))
    shutil.rmtree(team.folder / ".dryrig")
    assert len(team.json("history", "--rebuild", "--store", url)["runs"]) == 1
    refused = team.command("history", "--store", url.replace("s3cret", "wr0ng"))
    assert refused.exit_code == 3
    assert "authentication failed" in refused.stderr
    assert "wr0ng" not in refused.output


def test_the_list_of_revisions_is_that_of_the_scripts():
    scripts = ScriptDirectory(migrations.__path__[0]).walk_revisions()
    assert tuple(script.revision for script in scripts)[::-1] == database.REVISIONS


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
def test_a_bad_url_is_rejected_without_being_repeated(team, url):
    done = team.command("history", "--store", url)
    assert done.exit_code == 2
    assert "hunter2" not in done.output
