"""`dryrig sync` in a real git repository: no checkout overwrites an edit, and every edit still arrives."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support import write
from support.sync import fixture, read, steps

pytestmark = pytest.mark.needs("git")

FILE = "fixtures/a.json"


def git(*arguments):
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@a.test", *arguments], env=env, check=True)


def run_script(script, table):
    """Each step is a git command, `KEY=VALUE` for an edit of the file, or one of the words below."""
    for step in filter(None, map(str.strip, script.split(";"))):
        key, is_edit, value = step.partition("=")
        if step == "sync":
            steps("--delete")
        elif step == "commit":
            git("add", "-A")
            git("commit", "-qm", "change")
        elif step == "teammate":
            table.put("a", fixture("a", "theirs"))
        elif step == "teammate deletes":
            table.delete("a")
        elif step == "delete":
            Path(FILE).unlink()
        elif step == "old record":
            (record,) = Path(".dryrig/sync").glob("*.json")
            entries = read(record)["fixtures"].items()
            old = {name: {"file": entry["file"], "digest": entry["digest"]} for name, entry in entries}
            record.write_text(json.dumps({"format": 1, "fixtures": old}))
        elif is_edit and " " not in key:
            edited = read(FILE) if Path(FILE).exists() else fixture("a")
            edited["input"][key] = value
            write(Path.cwd(), {FILE: edited})
        else:
            git(*step.split())


@pytest.fixture
def table(project, sqlite):
    """The branch `empty` lacks the fixture, and `old` has it as it was first synced."""
    write(project, {"fixtures/other.json": fixture("other")})
    run_script("init -q -b main; commit; branch empty; query=who; commit; branch old; sync", sqlite)
    return sqlite


TAKEN = "teammate; sync; "
AHEAD = "checkout -b ahead; query=newer; commit; checkout main; "


@pytest.mark.parametrize(
    "script",
    [
        TAKEN + "commit; checkout old",
        TAKEN + "commit; checkout old; city=Oslo",
        TAKEN + "commit; checkout old; query=mine; commit",
        TAKEN + "commit; sync; checkout HEAD~1",
        TAKEN + "commit; sync; reset --hard HEAD~1",
        TAKEN + "commit; sync; checkout HEAD~1 -- fixtures",
        TAKEN + "commit; restore --source HEAD~1 fixtures",
        TAKEN + "commit; sync; checkout old -- fixtures; city=Oslo",
        TAKEN + "commit; sync; rebase --onto old HEAD",
        TAKEN + "commit; checkout empty",
        TAKEN + "commit; old record; checkout old",
        TAKEN + "old record; stash",
        TAKEN + "stash",
        TAKEN + "stash; query=mine",
        TAKEN + "reset --hard",
        TAKEN + "checkout -- fixtures; city=Oslo; commit",
        TAKEN + "city=Oslo; sync; checkout -- fixtures",
        AHEAD + TAKEN + "checkout -f ahead",
        AHEAD + TAKEN + "reset --hard; pull . ahead",
        AHEAD + TAKEN + "commit; sync; rebase -X ours ahead",
        TAKEN + "commit; checkout old; query=mine",
        "query=mine; sync; stash",
        "query=mine; sync; restore fixtures",
        "query=mine; sync; checkout -- fixtures",
        "query=mine; commit; sync; checkout old",
        "query=mine; commit; sync; checkout old -- fixtures",
        "query=mine; commit; sync; query=who; commit; sync; checkout HEAD~1",
        "checkout empty",
        "delete; commit; sync; query=anew; sync; stash -u",
        "teammate deletes; sync; commit; sync; checkout old",
    ],
)
def test_a_checkout_changes_no_row(table, script):
    run_script(script, table)
    before = table.all()
    for _ in range(2):
        assert steps("--delete", status=1) == {"a": "conflict"}
    assert table.all() == before
    assert steps("--use-file", "a")["a"].endswith("table")
    assert steps() == {}


@pytest.mark.parametrize(
    "script",
    [
        "query=mine",
        "query=mine; commit",
        "query=mine; sync; query=who",
        "query=mine; commit; sync; query=who",
        "query=mine; sync; query=again; commit",
        "query=mine; commit; sync; query=again; commit -a --amend --no-edit; query=more; commit -a --amend --no-edit",
        "query=mine; commit; sync; reset --soft HEAD~1; city=Oslo",
        "checkout -b topic; query=mine; commit",
        "old record; query=mine",
        "old record; query=mine; commit",
        "mv fixtures/a.json fixtures/b.json; commit; sync; mv fixtures/b.json fixtures/a.json; query=mine; commit",
        "delete",
        "delete; commit",
        "delete; commit; sync; query=anew",
        "delete; commit; sync; query=anew; sync; delete",
        AHEAD + "pull . ahead",
        AHEAD + "checkout ahead",
        TAKEN + "query=mine",
        TAKEN + "query=mine; commit",
        TAKEN + "city=Oslo; add -A",
        TAKEN + "stash; stash pop; query=mine",
        TAKEN + "commit; checkout old; checkout main; query=mine",
        TAKEN + "commit; sync; revert --no-edit HEAD",
        TAKEN + "commit; revert --no-edit HEAD",
        TAKEN + "commit; " + AHEAD + "pull . ahead",
        TAKEN + "commit; sync; checkout old; commit --allow-empty -m x; checkout main; rebase old; query=mine",
        TAKEN + "delete",
    ],
)
def test_an_edit_or_a_pull_reaches_the_table(table, script):
    run_script(script, table)
    assert steps("--delete")["a"].endswith("table")
    assert table.all().get("a") == (read(FILE) if Path(FILE).exists() else None)


def test_a_conflict_ends_with_the_branch_or_takes_the_row(table):
    run_script(TAKEN + "commit; checkout old", table)
    assert steps(status=1) == {"a": "conflict"}
    run_script("checkout main", table)
    assert steps() == {}
    run_script("checkout old", table)
    assert steps("--use-table", "a") == {"a": "update file"}


def test_a_worktree_overwrites_nothing(table, monkeypatch):
    run_script(TAKEN + "commit; worktree add trees/old old", table)
    monkeypatch.chdir("trees/old")
    assert steps("--delete", status=1) == {"a": "conflict"}


def test_fixtures_that_share_a_file_in_a_project_below_the_root(project, sqlite):
    def write_fixtures(**queries):
        items = "".join(f"- {json.dumps(fixture(name, query))}\n" for name, query in queries.items())
        write(project, {"fixtures/é all.yaml": items})

    git("init", "-q", "..")
    write_fixtures(a="who", b="who")
    steps()
    write_fixtures(a="who", b="mine")
    run_script("commit", sqlite)
    assert steps() == {"b": "update table"}
    write_fixtures(a="who", b="mine", c="new")
    run_script(TAKEN + "commit; checkout HEAD~1 -- fixtures", sqlite)
    assert steps("--delete", status=1) == {"a": "conflict", "c": "conflict"}
    write_fixtures(a="who", b="again")
    assert steps(status=1) == {"a": "conflict", "b": "update table", "c": "kept table"}


def test_a_damaged_repository_does_not_turn_the_guard_off(table):
    run_script(TAKEN + "commit; checkout old", table)
    Path(".git/HEAD").unlink()
    assert steps(status=1) == {"a": "conflict"}
