"""`dryrig sync` against SQLite, a real PostgreSQL and the Xano stand-in."""

import codecs
import json
import shutil
import subprocess

import psycopg
import pytest

from dryrig.demo.pipeline import FIXTURES
from dryrig.http import service
from dryrig.integrations.sync import reconcile
from dryrig.integrations.sync.state import SyncRecord
from support import DATA, dryrig_command, wait_until, write
from support.fake_services import HANG_UP, XANO_TOKEN, Clock, Xano
from support.sync import SqlRows, fixture, read, steps, sync


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class XanoRows:
    def __init__(self, server):
        self.server, self.config, self.rows = server, server.config, server.tables[3]

    def all(self):
        bodies = {row["fixture_id"]: row["body"] for row in self.rows.values()}
        assert len(bodies) == len(self.rows)
        return bodies

    def number(self, name):
        return next((number for number, row in self.rows.items() if row["fixture_id"] == name), None)

    def put(self, name, body):
        self.server.put(3, {"fixture_id": name, "body": body}, self.number(name))

    def delete(self, name):
        del self.rows[self.number(name)]


@pytest.fixture
def xano(project, monkeypatch):
    monkeypatch.setattr(service, "time", clock := Clock())
    monkeypatch.setenv("XANO_TOKEN", XANO_TOKEN)
    with Xano(clock) as server:
        server.page_limit = 7
        write(project, {"dryrig.toml": server.config})
        yield XanoRows(server)


@pytest.fixture
def postgres(project, postgres_url):
    rows = SqlRows(lambda: psycopg.connect(postgres_url, autocommit=True), "%s", postgres_url)
    write(project, {"dryrig.toml": rows.config})
    return rows


@pytest.fixture(params=["sqlite", "postgres", "xano"])
def table(request):
    return request.getfixturevalue(request.param)


def test_changes_travel_both_ways_and_conflicts_wait(project, table):
    odd = fixture("c", "'); DROP TABLE dispatch_fixtures; -- \0 😀")
    write(project, {"fixtures/a.json": fixture("a"), "fixtures/more.json": [fixture("b"), odd]})
    assert steps() == dict.fromkeys("abc", "add table")
    assert (table.all()["c"], steps()) == (odd, {})

    write(
        project, {"fixtures/a.json": fixture("a", "mine"), "fixtures/more.json": [fixture("b"), fixture("c", "mine")]}
    )
    for name in "bcd":
        table.put(name, fixture(name, "theirs"))
    before, planned = (snapshot(project), table.all()), steps("--dry-run", status=1)
    assert (snapshot(project), table.all()) == before
    assert steps(status=1) == planned == {"a": "update table", "b": "update file", "c": "conflict", "d": "add file"}
    assert read("fixtures/more.json") == [fixture("b", "theirs"), fixture("c", "mine")]
    assert read("fixtures/d.json") == fixture("d", "theirs")
    assert [table.all()[name]["input"]["query"] for name in "ac"] == ["mine", "theirs"]
    shown = sync("--delete").output
    assert '    input.query\n      file:  "mine"\n      table: "theirs"' in shown
    assert "--use-table c" in shown
    assert steps("--use-table", "c") == {"c": "update file"}

    (project / "fixtures/a.json").unlink()
    table.delete("b")
    table.delete("d")
    write(project, {"fixtures/d.json": fixture("d", "edited")})
    for _ in range(2):
        assert steps(status=1) == {"a": "kept table", "b": "kept file", "d": "conflict"}
    assert steps("--restore", "--dry-run", status=1) == {"a": "add file", "b": "add table", "d": "conflict"}
    assert steps("--delete", "--use-file", "d") == {"a": "delete table", "b": "delete file", "d": "add table"}
    assert (read("fixtures/more.json"), sorted(table.all())) == ([fixture("c", "theirs")], ["c", "d"])
    assert steps() == {}


def test_what_someone_changes_during_a_sync_is_left_alone(project, table, monkeypatch):
    write(project, {f"fixtures/{name}.json": fixture(name) for name in ("row", "gone", "file", "back")})
    steps()
    write(project, {"fixtures/row.json": fixture("row", "mine"), "fixtures/new.json": fixture("new", "mine")})
    (project / "fixtures/gone.json").unlink()
    table.put("file", fixture("file", "theirs"))
    table.delete("back")
    plan = reconcile.plan

    def plan_then_meddle(*arguments):
        planned = plan(*arguments)
        for name in ("row", "gone", "new", "back"):
            table.put(name, fixture(name, "meanwhile"))
        write(project, {"fixtures/file.json": fixture("file", "meanwhile")})
        return planned

    with monkeypatch.context() as patched:
        patched.setattr(reconcile, "plan", plan_then_meddle)
        assert {done.split()[0] for done in steps("--delete", status=3).values()} == {"failed"}
    assert {table.all()[name]["input"]["query"] for name in ("row", "gone", "new")} == {"meanwhile"}
    assert read("fixtures/file.json") == fixture("file", "meanwhile")
    assert steps(status=1) == {**dict.fromkeys(("row", "gone", "new", "file"), "conflict"), "back": "update file"}


def test_a_fresh_clone_gets_the_rows_and_overwrites_nothing(project, table, tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, project / "fixtures")
    assert len(steps()) == len(table.all()) == 40
    row = table.all()["memory_t0"]
    reordered = dict(reversed({**row, "asserts": {**row["asserts"], "latency_ms_p95_max": 3000.0}}.items()))
    files = {"fixtures/same.json": reordered, "fixtures/other.json": fixture("memory_t1"), "dryrig.toml": table.config}
    monkeypatch.chdir(write(tmp_path / "clone", files))
    done = steps("--delete", status=1)
    assert (done.pop("memory_t1"), list(done.values())) == ("conflict", ["add file"] * 38)
    assert read("fixtures/memory_t2.json") == table.all()["memory_t2"]


def test_a_first_dry_run_creates_nothing(project):
    before = snapshot(write(project, {"fixtures/a.json": fixture("a")}))
    assert "add row       a  fixtures/a.json\n\n1 to add" in sync("--dry-run").output
    assert snapshot(project) == before
    assert not (project / ".dryrig").exists()


def test_any_id_gets_a_safe_file_of_its_own(project, sqlite):
    write(project, {"fixtures/taken.json": fixture("first")})
    steps()
    names = ["../../out", "/abs", "Case", "case", "TAKEN", ".hidden", "-rf", "CON", "a\x1b[2J\nb", "投資家", "x" * 200]
    for name in names:
        sqlite.put(name, fixture(name))
    sqlite.put("7", fixture(7))
    assert "\x1b" not in sync().output
    files = [path for path in project.parent.rglob("*.json") if ".dryrig" not in path.parts]
    assert {path.parent for path in files} == {project / "fixtures"}
    assert len({path.name.lower() for path in files}) == len(names) + 2
    assert {read(path)["id"] for path in files} == {*names, 7, "first"}
    assert steps() == {}


def test_a_row_that_run_would_reject_never_reaches_a_file(project, xano):
    guard = {"id": "guard", "hook": {"command": "true", "event": {"hook_event_name": "Stop"}}, "checks": ["blocked"]}
    write(project, {"fixtures/a.json": fixture("a"), "fixtures/guard.json": guard})
    assert steps() == {"a": "add table"}
    bad = {
        "a": "{broken",
        "guard": fixture("guard"),
        "command": {**guard, "id": "command"},
        "list": [],
        "empty": None,
        "renamed": fixture("other"),
        "unchecked": {"id": "unchecked", "input": {"query": "who"}},
        "orphan": fixture("orphan", after="unchecked"),
        "follower": fixture("follower", differs_from="orphan"),
        "huge": fixture("huge", "x" * 2**20),
        "half": fixture("half", "\ud800"),
        "twice": fixture("twice"),
    }
    for name, body in {**bad, "text": json.dumps(fixture("text"))}.items():
        xano.put(name, body)
    xano.server.put(3, {"fixture_id": "twice", "body": fixture("twice", "again")})
    blank = xano.server.put(3, {})["id"]
    assert steps("--delete", status=1) == {**dict.fromkeys([*bad, f"(row {blank})"], "invalid"), "text": "add file"}
    assert sorted(path.stem for path in (project / "fixtures").iterdir()) == ["a", "guard", "text"]
    fixed = steps("--use-file", "a", "--use-file", "list", status=1)
    assert (fixed["a"], fixed["list"]) == ("update table", "delete table")


def test_nothing_is_deleted_by_accident(project, sqlite):
    files = {
        "fixtures/a.json": fixture("a"),
        "fixtures/deep/b.json": fixture("b", after="a"),
        "far/c.json": fixture("c"),
    }
    write(project, files)
    assert len(steps("fixtures", "far")) == 3
    # Fixtures outside the paths are neither missing nor new.
    assert steps("--delete", "fixtures/deep") == steps("--delete") == {}
    write(project, {"fixtures/a.json": "{"})
    assert (sync("--delete").exit_code, len(sqlite.all())) == (2, 3)
    write(project, files)
    sqlite.delete("a")
    assert steps("--delete", status=1) == {"a": "conflict"}
    sqlite.run("DELETE FROM dispatch_fixtures")
    assert "the table is empty" in sync("--delete").output
    assert steps("--restore") == {"a": "add table", "b": "add table"}
    assert steps("--delete", "--store", "sqlite:///other.sqlite") == {"a": "add table", "b": "add table"}


def test_a_file_keeps_its_comments_encoding_mode_and_link(project, sqlite):
    text = "# ours\r\n- id: a  # first\r\n  min_results: 5\r\n  input: &in {query: é}\r\n"
    text += "- {id: b, min_results: 1, input: *in}"
    real = project / "shared.yaml"
    real.write_bytes(codecs.BOM_UTF8 + text.encode())
    real.chmod(0o600)
    (project / "fixtures").mkdir()
    (project / "fixtures/link.yaml").symlink_to(real)
    steps()
    sqlite.put("a", {"id": "a", "min_results": 5, "input": {"query": "new"}})
    sqlite.put("b", {"id": "b", "min_results": 2, "input": {"query": "é"}})
    done = sync()
    assert done.exit_code == 3
    assert "YAML anchor" in done.output
    assert real.read_bytes() == codecs.BOM_UTF8 + text.replace("results: 1", "results: 2").encode()
    assert real.stat().st_mode & 0o777 == 0o600
    assert (project / "fixtures/link.yaml").is_symlink()
    sqlite.run("DELETE FROM dispatch_fixtures")
    assert steps("--use-table", "a", "--use-table", "b") == dict.fromkeys("ab", "delete file")
    assert not real.exists()
    assert not list((project / "fixtures").iterdir())


def test_a_conflict_shows_no_key(project, sqlite):
    steps()
    write(project, {"fixtures/a.json": {**fixture("a"), "input": {"query": "who", "api_key": "s3cret-of-the-file"}}})
    sqlite.put("a", {**fixture("a"), "input": {"query": "who", "api_key": "s3cret-of-the-table"}})
    assert "input.api_key" in sync().output
    assert steps(status=1) == {"a": "conflict"}
    assert "did you mean 'a'" in sync("--use-file", "aa").output


def test_the_record_has_a_format(project, sqlite):
    write(project, {"fixtures/a.json": fixture("a"), "fixtures/b.json": fixture("b")})
    steps()
    (record,) = (project / ".dryrig/sync").glob("*.json")
    sqlite.put("a", fixture("a", "theirs"))
    sqlite.put("b", fixture("b", "interrupted"))
    for text, complaint in (('{"format": 2}', "newer dryrig"), ('{"format": 1, "fix', "delete it")):
        record.write_text(text)
        assert (done := sync()).exit_code == 2
        assert complaint in done.output
    shutil.copy(DATA / "formats/sync-1.json", record)
    with SyncRecord(project, "").lock():
        assert "another dryrig sync" in sync().output
    assert steps() == {"a": "update file", "b": "update table"}


def test_xano_keeps_other_columns_and_a_lost_response_adds_no_row_twice(project, xano):
    write(project, {"fixtures/all.json": [fixture(name) for name in "abc"]})
    xano.server.once("POST", HANG_UP, served=True, path="/bulk")
    assert (done := sync()).exit_code == 3
    assert done.output.count("could not reach Xano") == 1
    xano.rows[xano.number("a")]["owner"] = "growth"
    write(project, {"fixtures/all.json": [fixture("a", "new"), fixture("b"), fixture("c")]})
    assert steps() == {"a": "update table"}
    assert xano.rows[xano.number("a")]["owner"] == "growth"
    assert len(xano.all()) == 3


def test_a_wrong_xano_table_is_not_taken_for_an_empty_one(project, xano):
    write(project, {"fixtures/a.json": fixture("a")})
    del xano.server.columns[3]["body"]
    assert "lacks the columns body" in sync().output
    assert not xano.rows
    xano.server.put(3, {"owner": "someone"})
    assert "is it the right table?" in sync().output
    for answer in ((200, "<html>Log in</html>"), (200, {"items": []}), (200, {"items": [], "nextPage": 2})):
        xano.server.once("GET", answer)
        assert (done := sync("--delete")).exit_code == 3
        assert "Xano did not answer with" in done.output


def edit_three(project, query):
    write(project, {f"fixtures/{name}.json": fixture(name, query) for name in "abc"})


def finish_after_a_kill(project, table):
    """The kill came after the write of `a` and before that of `c`. Going back to the old text is then a change."""
    assert [table.all()[name]["input"]["query"] for name in "ac"] == ["new", "old"]
    write(project, {"fixtures/a.json": fixture("a", "old")})
    assert steps().items() >= {"a": "update table", "c": "update table"}.items()
    assert [table.all()[name]["input"]["query"] for name in "abc"] == ["old", "new", "new"]
    assert steps() == {}


def test_a_sync_with_xano_can_be_killed(project, xano):
    edit_three(project, "old")
    steps()
    edit_three(project, "new")
    xano.server.free_plan = False
    xano.server.once("PUT", lambda _: process.kill() or HANG_UP, served=True, path=f"/{xano.number('b')}")
    process = subprocess.Popen(dryrig_command("sync"))
    assert process.wait(180) == -9
    finish_after_a_kill(project, xano)


def test_a_sync_with_postgres_can_be_killed(project, postgres):
    edit_three(project, "old")
    steps()
    edit_three(project, "new")
    with postgres.connect() as holder, holder.transaction():
        holder.execute("SELECT 1 FROM dispatch_fixtures WHERE id = 'b' FOR UPDATE")
        with subprocess.Popen(dryrig_command("sync")) as process:
            try:
                wait_until(lambda: holder.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall(), 120)
            finally:
                process.kill()
    finish_after_a_kill(project, postgres)
