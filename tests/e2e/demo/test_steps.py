"""`dryrig demo`."""

import json
import os

import pytest
from click.testing import CliRunner

from dryrig.cli.demo import demo
from dryrig.demo import changes, steps
from dryrig.demo.pipeline import FIXTURES, serve
from support import dryrig, write

ALL = [fixture for file in sorted(FIXTURES.iterdir()) for fixture in json.loads(file.read_text())]


@pytest.mark.sandbox
def test_the_demo_shows_every_step_and_leaves_the_current_folder_alone(tmp_path):
    done = dryrig("demo", cwd=write(tmp_path, {"dryrig.toml": '[pipeline.tone]\nbanned = ["contact"]'}))
    assert done.returncode == 0, done.stdout
    assert f"In all, {len(ALL)} passed" in done.stdout
    assert "  fail: yield\n" in done.stdout
    assert all(text in done.stdout for text in ("deny → allow", "killed, 0 survived", "FAIL pinned"))
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert os.listdir(tmp_path) == ["dryrig.toml"]


@pytest.mark.parametrize(
    "planted", [lambda _: [], lambda faults: faults and [*faults, "unsure"], lambda faults: faults or ["unsure"]]
)
def test_the_demo_fails_when_a_replay_verdict_is_not_the_expected_one(monkeypatch, planted):
    monkeypatch.setattr(steps, "_PLUGIN_STEPS", ())
    monkeypatch.setattr(steps, "show_change", lambda *_: True)
    monkeypatch.setattr(steps, "serve", lambda faults: serve(planted(faults)))
    done = CliRunner().invoke(demo)
    assert done.exit_code == 1
    assert "not the expected one" in done.output


def test_the_demo_needs_no_sandbox_and_shows_why_context_is_lost(tmp_path):
    write(tmp_path, {"bin/bwrap": "#!/bin/sh\nexit 1"})
    done = dryrig("demo", cwd=tmp_path, env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})
    output = " ".join(done.stdout.split())
    assert done.returncode == 0, done.stdout
    assert "The steps that diff and pin a guard are left out" in output
    assert output.index("ERROR hook-context-lost") < output.index("PASS")
    assert "PASS the guard blocks only that, in the real Claude Code" in output
    assert 'the top-level key "additionalContext" is ignored' in output
    assert os.listdir(tmp_path) == ["bin"]


def test_the_demo_fails_when_a_verdict_is_not_the_expected_one(tmp_path):
    write(tmp_path, dict.fromkeys(("claude", "bwrap"), "#!/bin/sh\nexit 1"))
    env = {"DRYRIG_CLAUDE": str(tmp_path / "claude"), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert dryrig("demo", cwd=tmp_path, env=env).returncode == 1


@pytest.mark.sandbox
def test_an_edit_that_loosens_nothing_is_not_the_expected_verdict(monkeypatch):
    monkeypatch.setattr(changes, "_EDIT", ("no force pushes", "no forced pushes"))
    printed = []
    assert not changes.show_change(printed.append, printed.extend, 80)
    assert any("no forced pushes" in line for line in printed[4:])
