"""A table of permissions, as its user meets it: from the command, under pytest, resumed, rescored and on workers."""

import contextlib
import json
import subprocess
import sys

import pytest

from support import dryrig, hooks, write
from support.local_cluster import LocalCluster

pytestmark = pytest.mark.sandbox

TABLE = """\
id: team-rules
permissions:
  project: ..
  deny:
    - terraform apply
    - {tool: Read, input: {file_path: .env}, rule: Read(.env)}
  ask: [git push]
  allow: [git status]
"""
DENY = ["Bash(terraform apply *)", "Read(.env)"]


def with_rules(project, deny):
    return write(project, {".claude/settings.json": {"permissions": {"deny": deny}}})


@pytest.fixture
def project(tmp_path):
    return with_rules(write(tmp_path / "project", {"tests/rules.dryrig.yaml": TABLE}), DENY)


def rows(*arguments, cwd):
    [case] = json.loads(dryrig(*arguments, "--json", cwd=cwd).stdout)["cases"]
    return {row["name"]: row["outcome"] for row in case["checks"]}


def test_a_missing_deny_rule_fails_its_row_even_in_a_resumed_run(project):
    assert dryrig("run", cwd=project).returncode == 0
    done = dryrig("run", "--resume", "latest", cwd=with_rules(project, DENY[1:]))
    assert done.returncode == 1, done.stdout + done.stderr
    for text in ("deny: terraform apply", "ask by default", "tests/rules.dryrig.yaml:5", "no rule or hook denies it"):
        assert text in done.stdout


def test_a_row_that_moves_is_rescored_without_a_run(project):
    assert set(rows("run", "--no-sandbox", cwd=project).values()) == {"pass"}
    write(
        project, {"tests/rules.dryrig.yaml": TABLE.replace("[git push]", "[]").replace("status]", "status, git push]")}
    )
    assert [name for name, outcome in rows("rescore", "latest", cwd=project).items() if outcome != "pass"] == [
        "allow: git push"
    ]


def test_pytest_runs_a_table(project):
    command = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(command, cwd=with_rules(project, DENY[:1]), capture_output=True, text=True, timeout=120)
    assert "1 failed" in done.stdout
    assert "allow by default" in done.stdout


def test_a_worker_gets_the_project(project, tmp_path):
    (folder := tmp_path / "cluster").mkdir()
    with contextlib.closing(LocalCluster(folder)) as cluster:
        cluster.start_scheduler()
        cluster.start_worker()
        assert list(rows("run", "--dask", cluster.address, cwd=project).values()) == ["pass"] * 4
        cluster.reset()


def test_the_world_takes_part(tmp_path):
    guard = 'test "$(git branch --show-current)" != main || { echo not on main >&2; exit 2; }'
    table = {
        "settings": hooks("Bash", PreToolUse=guard),
        "git": {"branch": "main"},
        "home": {".claude/settings.json": {"permissions": {"deny": ["WebFetch(domain:example.com)"]}}},
        "deny": [
            {"command": "git commit", "hook": "git branch"},
            {
                "tool": "WebFetch",
                "input": {"url": "https://example.com", "prompt": "a"},
                "file": "~/.claude/settings.json",
            },
        ],
    }
    write(tmp_path, {"tests/world.dryrig.json": {"id": "world", "permissions": table}})
    assert list(rows("run", cwd=tmp_path).values()) == ["pass", "pass"]
