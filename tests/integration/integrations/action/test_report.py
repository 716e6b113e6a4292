"""The action's summary and comment."""

import msgspec
import pytest

from dryrig.config import Config
from dryrig.integrations.action.job import Job, Result
from dryrig.integrations.action.report import publish
from dryrig.reports.markdown import block
from support.fake_services import GitHub

JOB = Job(
    plugin=".", cli="claude", audit_mode="block", block_on=[], fetches_deps=False, has_paths=False, name="", reports=""
)


@pytest.fixture
def github(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with GitHub() as github:
        variables = {"GITHUB_REF": "refs/pull/7/merge", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
        for name, value in (github.variables | variables).items():
            monkeypatch.setenv(name, value)
        yield github


def test_what_does_not_fit_in_the_comment_is_in_the_summary(github, tmp_path):
    results = {name: Result("failed", True, block(f"{name} " + "é" * 29_000)) for name in ("Diff", "Audit")}
    publish(JOB, Config(tmp_path), results)
    (comment,) = github.comments
    assert results["Diff"].details in comment["body"]
    assert "Audit:** failed (**blocks**)" in comment["body"]
    assert "Audit: the details are too long" in comment["body"]
    assert results["Audit"].details in (tmp_path / "summary").read_text()


def test_each_plugin_cli_and_name_keeps_its_own_comment(github, tmp_path):
    for _ in range(2):
        for change in ({}, {"plugin": "./other"}, {"cli": "codex"}, {"name": "--> @team"}):
            publish(msgspec.structs.replace(JOB, **change), Config(tmp_path), {"Diff": JOB.diff})
    assert len(github.comments) == len(github.seen("PATCH")) == 4
    assert all("did not finish; the job's log says why (**blocks**)" in item["body"] for item in github.comments)


@pytest.mark.parametrize(("state", "comments"), [("open", 1), ("closed", 0)])
def test_a_push_comments_only_on_the_branchs_open_pull_request(github, tmp_path, monkeypatch, state, comments):
    for name, value in {"EVENT_NAME": "push", "REF": "refs/heads/feature", "SHA": "abc"}.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    github.pulls["abc"] = [{"number": 7, "state": state, "merged_at": "once", "head": {"ref": "feature"}}]
    publish(JOB, Config(tmp_path), {"Diff": JOB.diff})
    assert len(github.comments) == comments


def test_a_missing_permission_is_a_warning_with_the_remedy(github, tmp_path, capsys):
    github.may_write = False
    publish(JOB, Config(tmp_path), {"Diff": JOB.diff})
    printed = capsys.readouterr().out
    assert printed.startswith("::warning ")
    assert "pull-requests: write" in printed
