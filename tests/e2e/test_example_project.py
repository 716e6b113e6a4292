"""The example project's cases pass, and each careless edit fails the case that is about it."""

import json
import shutil

import pytest

from support import REPOSITORY, dryrig

pytestmark = pytest.mark.sandbox

SETTINGS = ".claude/settings.json"
MOD = ".claude/plugins/lockfile-mod/hooks/register.js"


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(REPOSITORY / "examples/team-project", tmp_path / "project")


def test_every_case_passes(project):
    done = dryrig("run", "--json", cwd=project)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [case["outcome"] for case in json.loads(done.stdout)["cases"]] == ["pass"] * 5


@pytest.mark.parametrize(
    ("file", "old", "new", "case"),
    [
        (".claude/hooks/branch-guard.sh", "exit 2", "exit 1", "no-commit-on-main"),
        (".claude/hooks/branch-guard.sh", "= main", "!= master", "commit-on-a-branch"),
        (".claude/hooks/pull-request.sh", "gh pr view", "gh pr status", "model-hears-of-the-pull-request"),
        (SETTINGS, ', "Read(.env)"', "", "team-rules"),
        (SETTINGS, "terraform apply *", "terraform apply", "team-rules"),
        (MOD, "call.file_path", "call.path", "mod-guards-the-lock-file"),
    ],
)
def test_a_careless_edit_fails_its_case(project, file, old, new, case):
    text = (project / file).read_text()
    assert old in text
    (project / file).write_text(text.replace(old, new))
    done = dryrig("run", "--filter", f"id={case}", cwd=project)
    assert done.returncode == 1, done.stdout + done.stderr
