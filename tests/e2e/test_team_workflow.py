"""A team's day on the example pipeline, with real PostgreSQL and Chromium, and a stand-in for GitHub."""

import contextlib
import json
import signal
import subprocess

import psycopg
import pytest
from playwright.sync_api import expect

from dryrig.demo.pipeline import FIXTURES, serve
from support import dryrig_command, write
from support.fake_services import GitHub


@contextlib.contextmanager
def served():
    """The link that `dryrig serve` prints."""
    with subprocess.Popen(dryrig_command("serve"), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


@pytest.mark.needs("chromium")
def test_a_regression_is_seen_everywhere_and_a_capture_reaches_a_colleague(team, page, postgres_url, monkeypatch):
    write(team.folder, {"fixtures/investors.json": (FIXTURES / "investors.json").read_text()})
    monkeypatch.delenv("DRYRIG_SERVE_TOKEN", raising=False)
    with GitHub() as github:
        for name, value in {**github.variables, "DRYRIG_STORE": postgres_url}.items():
            monkeypatch.setenv(name, value)
        for faults, status in (([], 0), (["wrong-class"], 1)):
            with serve(faults) as example:
                write(team.folder, {"dryrig.toml": example.config})
                team.json("run", status=status)
            team.json("publish", "--baseline", "latest", "--pr", 7)
    changes = team.command("compare")
    assert changes.exit_code == 1
    assert "find_investors_001: find_investors -> find_talent" in changes.output
    (comment,) = github.comments
    assert "New failures" in comment["body"]
    assert "`find_investors_001`: `pass` to `fail`" in comment["body"]

    with serve() as example:
        write(team.folder, {"dryrig.toml": example.config})
        with served() as link:
            page.goto(link)
            expect(page.locator("#regressed")).to_contain_text("find_investors_001")
            page.get_by_label("Query").fill("who backs seed rounds in robotics?")
            page.get_by_role("button", name="Send").click()
            page.get_by_label("The fixture's id").fill("robotics")
            page.get_by_role("button", name="Capture").click()
            expect(page.get_by_role("status")).to_contain_text("Captured as fixtures/robotics.json")
            page.get_by_role("link", name="what changed").click()
            expect(page.locator("section", has_text="New failures")).to_contain_text("find_investors_001")
            team.json("sync")

            colleague = write(team.folder.with_name("colleague"), {"dryrig.toml": example.config})
            monkeypatch.chdir(colleague)
            team.json("sync")
            assert team.json("run")["summary"]["pass"] == 12
            page.goto(link)
            expect(page.locator("#runs tbody tr").first).to_contain_text("folder not in this project")

    theirs, ours = (json.loads((clone / "fixtures/robotics.json").read_text()) for clone in (colleague, team.folder))
    assert theirs == ours
    with psycopg.connect(postgres_url) as database:
        query = "SELECT outcome FROM harness_results WHERE case_id = 'find_investors_001' ORDER BY run"
        assert database.execute(query).fetchall() == [("pass",), ("fail",), ("pass",)]
