"""An argument that only its run can reject is reported at its own line."""

import contextlib
import json

import pytest

from dryrig import ScriptedModel
from support import dryrig, write
from support.fake_models import evaluate
from support.local_cluster import LocalCluster

pytestmark = pytest.mark.sandbox

CASES = """\
- id: git
  hook:
    command: "true"
    event: Stop
    git:
      branch: main
      dirty:
        missing.txt: null
  checks: [allowed]
- id: mode
  permissions:
    cli: codex
    deny: [make]
    permission_mode: plan
- id: home
  agent:
    prompt: hi
    home: {.claude.json: "{"}
  checks: [allowed]
"""
LINES = {"git": "a.dryrig.yaml:8", "mode": "a.dryrig.yaml:14", "home": "a.dryrig.yaml:18"}
ARMS = """\
id: arms
ab:
  prompts: [hi]
  min_rate: 1
  git: true
  arms:
    good: {}
    bad:
      git: {remote: {ahead: 5}}
checks: [{output_contains: hi}]
"""


def places(report):
    return {case["id"]: case["checks"][0]["where"] for case in report["cases"] if case["outcome"] == "error"}


def test_in_a_local_run(tmp_path):
    done = dryrig("run", "--json", cwd=write(tmp_path, {"a.dryrig.yaml": CASES}))
    assert places(json.loads(done.stdout)) == LINES


def test_on_a_cluster(tmp_path):
    project = write(tmp_path / "project", {"a.dryrig.yaml": CASES})
    (tmp_path / "cluster").mkdir()
    with contextlib.closing(LocalCluster(tmp_path / "cluster")) as cluster:
        cluster.start_scheduler()
        cluster.start_worker()
        done = dryrig("run", "--json", "--dask", cluster.address, cwd=project)
        cluster.reset()
    assert places(json.loads(done.stdout)) == LINES


def test_in_an_arm(tmp_path):
    folder = write(tmp_path, {"a.dryrig.yaml": ARMS})
    with ScriptedModel([], strict=False) as model:
        report = evaluate(folder, "--model", "m", "--base-url", model.url, ANTHROPIC_API_KEY="dummy")
    assert places(report) == {"arms": "a.dryrig.yaml:9"}
