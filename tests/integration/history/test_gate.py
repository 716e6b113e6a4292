import json
from pathlib import Path

from support import write
from support.mock_pipeline import fixture
from support.team import WRONG


def gated(team, *args, status):
    team.mock.by_query(a=WRONG, b=WRONG)
    return team.json("run", "--url", team.mock.url, *args, status=status)


def test_warn_and_block(team):
    team.write(fixture("a"))
    write(team.folder, {"dryrig.toml": '[gate]\nmode = "warn"\n'})
    document = gated(team, status=0)
    assert document["summary"]["fail"] == 1
    assert not document["gate"]["blocks"]
    assert json.loads(Path(document["run_dir"], "gate.json").read_text()) == document["gate"]
    done = team.command("run", "--url", team.mock.url, "--gate", "block")
    assert done.exit_code == 1
    assert "Gate: block, because it is set to block." in done.stdout
    for bad in (["--gate", "stable:0"], ["--gate", "block", "--warn-only"], ["missing.json"]):
        assert team.command("run", "--url", team.mock.url, *bad).exit_code == 2


def test_blocking_starts_at_n_stable_fixtures_and_no_regression_ends_it(team):
    team.write(*map(fixture, "abc"))
    write(team.folder, {"dryrig.toml": '[gate]\nmode = "stable"\nfixtures = 3\nruns = 2\n'})
    team.run()
    assert gated(team, status=0)["gate"]["stable"] == 0
    team.run()
    assert gated(team, status=0)["gate"]["stable"] == 1
    team.run(), team.run()
    for _ in range(3):
        gate = gated(team, status=1)["gate"]
        assert (gate["blocks"], gate["stable"], gate["needed"]) == (True, 3, 3)
    assert "blocking starts at 4" in gated(team, "--gate", "stable:4", status=0)["gate"]["reason"]


def test_fifty_are_needed_by_default(team):
    team.write(fixture("a"))
    assert gated(team, "--gate", "stable", status=0)["gate"]["needed"] == 50


def test_a_store_that_is_down_blocks(team, down_url):
    team.write(fixture("a"))
    gate = gated(team, "--gate", "stable", "--store", down_url, status=1)["gate"]
    assert gate["stable"] is None
    assert "cannot be counted" in gate["reason"]
    assert "hunter2" not in gate["reason"]
