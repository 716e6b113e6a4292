"""The base of a change, from a shallow checkout of a private repository."""

import json
from types import SimpleNamespace

import pytest

from dryrig.integrations.action.checkout import find_base
from support.fake_services import GitHub
from support.git_remote import LOGIN, Remote, git

pytestmark = pytest.mark.needs("git")
REPOSITORY = {"repository": {"default_branch": "main"}}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """main has first, fork and tip. develop leaves it at fork, and feature adds two commits to develop."""
    with Remote(tmp_path_factory.mktemp("remote")) as remote:
        first, fork, tip = (remote.commit("main", {"a": text}) for text in "123")
        git(remote.folder, "tag", "-a", "-m", "One", "v1", first)
        develop = remote.commit("develop", {"b": "1"}, start=fork)
        remote.commit("feature", {"c": "1"}, start=develop)
        head = remote.commit("feature", {"c": "2"})
        event, merge = remote.pull_request("feature")
        yield SimpleNamespace(
            remote=remote, first=first, fork=fork, tip=tip, develop=develop, head=head, merge=merge, event=event
        )


@pytest.fixture
def github(monkeypatch):
    with GitHub() as github:
        for name, value in github.variables.items():
            monkeypatch.setenv(name, value)
        yield github


@pytest.fixture
def base_of(history, github, tmp_path, monkeypatch):
    def find(commit, event, ref="refs/pull/7/merge", named="", persist=False):
        (tmp_path / "event.json").write_text(json.dumps(REPOSITORY | event))
        variables = {"EVENT_PATH": tmp_path / "event.json", "SERVER_URL": history.remote.server}
        for name, value in {**variables, "REF": ref, "SHA": commit}.items():
            monkeypatch.setenv(f"GITHUB_{name}", str(value))
        folder = history.remote.check_out(tmp_path / "checkout", commit, persist=persist)
        monkeypatch.chdir(folder)
        base = find_base(folder, named)
        if base.source:
            assert git(folder, "show", f"{base.source}:a") in ("1", "2", "3")
        assert (LOGIN in (folder / ".git/config").read_text()) == persist
        return base

    return find


@pytest.mark.parametrize("persist", [False, True])
def test_a_trial_merge_is_compared_with_its_first_parent_even_if_the_event_is_older(history, base_of, persist):
    pull = history.event["pull_request"] | {"base": {"ref": "main", "sha": history.fork}}
    base = base_of(history.merge, {"pull_request": pull}, persist=persist)
    assert (base.source, base.label) == (history.tip, "main")


def test_the_head_of_a_pull_request_is_compared_with_where_it_left_the_base(history, base_of):
    assert base_of(history.head, history.event).source == history.fork


def test_a_checkout_without_the_pull_request_is_an_error_and_not_the_same_as_its_base(history, base_of):
    base = base_of(history.tip, history.event, "refs/heads/main")
    assert base.is_error
    assert "does not contain the pull request" in base.label


def test_a_push_to_the_default_branch_is_compared_with_the_push_before(history, base_of):
    assert base_of(history.tip, {"before": history.first}, "refs/heads/main").source == history.first


@pytest.mark.parametrize(("state", "expected"), [("open", "develop"), ("closed", "fork")])
def test_a_pushed_branch_is_compared_with_its_pull_requests_base_or_the_default_branch(
    history, github, base_of, state, expected
):
    pull = {"number": 7, "state": state, "merged_at": "once", "head": {"ref": "feature"}, "base": {"ref": "develop"}}
    github.pulls[history.head] = [pull]
    assert base_of(history.head, {"before": "0" * 40}, "refs/heads/feature").source == getattr(history, expected)


def test_a_merge_queue_names_its_base(history, base_of):
    event = {"merge_group": {"base_ref": "refs/heads/main", "base_sha": history.tip}}
    assert base_of(history.merge, event, "refs/heads/gh-readonly-queue/main/pr-7").source == history.tip


@pytest.mark.parametrize(
    ("event", "ref"), [({"before": "0" * 40}, "refs/heads/main"), ({}, "refs/heads/main"), ({}, "refs/tags/v1")]
)
def test_a_first_push_a_schedule_and_a_tag_have_no_base(history, base_of, event, ref):
    base = base_of(history.tip, event, ref)
    assert (base.source, base.is_error) == ("", False)


@pytest.mark.parametrize(("named", "expected"), [("v1", "first"), ("origin/develop", "develop"), ("HEAD~1", "fork")])
def test_a_named_base_is_fetched(history, base_of, named, expected):
    assert base_of(history.tip, {}, "refs/heads/main", named).source == getattr(history, expected)


@pytest.mark.parametrize("named", ["nothing", "--upload-pack=touch owned", "main:refs/heads/owned"])
def test_a_base_that_cannot_be_fetched_is_an_error(history, base_of, tmp_path, named):
    assert base_of(history.tip, {}, "refs/heads/main", named).is_error
    assert not list(tmp_path.rglob("owned*"))
