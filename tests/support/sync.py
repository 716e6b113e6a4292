"""Helpers for the tests of `dryrig sync`."""

import contextlib
import json
from pathlib import Path

from click.testing import CliRunner

from dryrig.cli.main import main
from support.fake_services import XANO_TOKEN


def fixture(name, query="who", **more):
    return {"id": name, "class_expected": "find_investors", "input": {"query": query}, **more}


def sync(*arguments):
    done = CliRunner().invoke(main, ["sync", *map(str, arguments)], catch_exceptions=False)
    assert XANO_TOKEN not in done.output
    assert "s3cret" not in done.output
    return done


def steps(*arguments, status=0):
    """What was done, other than nothing."""
    done = sync("--json", *arguments)
    assert done.exit_code == status, done.output
    listed = (step for step in json.loads(done.stdout)["fixtures"] if step["action"] != "unchanged")
    return {step["id"]: f"{step['action']} {step['side'] or ''}".strip() for step in listed}


def read(name):
    return json.loads(Path(name).read_text())


class SqlRows:
    """The table as a teammate edits it, by hand and with no care for `content_hash`."""

    def __init__(self, connect, mark, url):
        self.connect, self.mark, self.config = connect, mark, f'[store]\nurl = "{url}"\n'

    def run(self, statement, *values):
        with contextlib.closing(self.connect()) as connection:
            cursor = connection.execute(statement.replace("?", self.mark), values)
            return cursor.fetchall() if cursor.description else None

    def all(self):
        return {
            name: json.loads(body) for name, body in self.run("SELECT id, CAST(body AS TEXT) FROM dispatch_fixtures")
        }

    def put(self, name, body):
        self.delete(name)
        self.run("INSERT INTO dispatch_fixtures VALUES (?, NULL, ?, '', '2026-01-01')", name, json.dumps(body))

    def delete(self, name):
        self.run("DELETE FROM dispatch_fixtures WHERE id = ?", name)
