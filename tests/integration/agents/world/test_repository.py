"""The repository that `git` builds, as the real git sees it."""

import os
import random
import shlex
import subprocess

import pytest

from dryrig import checks, load_plugin, run_agent, run_guard, run_hook
from dryrig.agents.registry import CLIS
from dryrig.config import find_config
from dryrig.core.errors import InvalidInput
from dryrig.runner.dask.snapshot import Packer, unpack
from dryrig.sandbox import copies
from support import bash, dryrig, hooks, write
from support.sandbox import both_ways

pytestmark = pytest.mark.needs("git")

GUARD = '#!/bin/sh\n[ "$(git rev-parse --abbrev-ref HEAD)" != main ] || { echo "Work on a branch." >&2; exit 2; }\n'
HISTORY = [{"message": "first", "files": {"a": "one", "old": "x"}}, {"message": "second", "files": {"old": None}}]


def output(script, git, sandboxed=False, **options):
    trace = run_hook(f"set -e; {script}", "Stop", git=git, trusted=not sandboxed, **options)
    assert trace.exit_code == 0, trace.stderr
    return trace.stdout.splitlines()


def host_git(folder, *arguments):
    identity = ("-c", "user.name=a", "-c", "user.email=a@example.com")
    subprocess.run(
        ["git", *identity, *arguments], cwd=folder, env={"PATH": os.defpath}, check=True, capture_output=True
    )


def own_repository(folder, files):
    write(folder, files)
    host_git(folder, "init", "-b", "mine")
    host_git(folder, "add", ".")
    host_git(folder, "commit", "-m", "my own")
    return folder


def content(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@both_ways
def test_commits_staged_dirty_and_untracked_files(sandboxed):
    git = {
        "branch": "feature",
        "commits": HISTORY,
        "staged": {"new": "s", "gone": None},
        "dirty": {"a": "two", "new": "t", "deep/er/file": None, "loose": ""},
        "untracked": {"given": "x"},
    }
    files = dict.fromkeys(("kept", "gone", "deep/er/file", "given"), "x")
    script = "git fsck --strict --no-dangling; git status -sb; git log --format=%s; ls"
    assert output(script, git, sandboxed, files=files) == [
        *("## feature", " M a", " D deep/er/file", "D  gone", "AM new", "?? given", "?? loose"),
        *("second", "first", "a", "given", "kept", "loose", "new"),
    ]


@pytest.mark.parametrize(
    ("git", "branch"), [(True, "main"), ({}, "main"), ("a/b", "a/b"), ({"detached": True}, "HEAD")]
)
def test_the_short_forms_give_a_clean_tree_with_one_commit(git, branch):
    script = "git rev-parse --abbrev-ref HEAD; git rev-list --count HEAD; git status -s"
    assert output(script, git, files={"a": "x"}) == [branch, "1"]


def test_an_empty_list_of_commits_gives_a_new_repository():
    assert output("git status -sb", {"commits": [], "staged": {"a": ""}}) == ["## No commits yet on main", "A  a"]


@both_ways
def test_hashes_are_the_same_everywhere(sandboxed):
    assert output("git log --format='%h %ct' -1", {"commits": HISTORY}, sandboxed) == ["60c2318 1704067260"]


@pytest.mark.parametrize(
    "git",
    [
        {"base": "main", "commits": [{"files": {"b": ""}}]},
        {"commits": ["first", {"files": {"b": ""}}]},
        {"commits": [{"branch": "main"}, {"files": {"b": ""}}, {"branch": "main", "files": {"later": ""}}]},
    ],
)
def test_a_branch_differs_from_its_base_by_its_own_commits(git):
    assert output("git diff --name-only main...HEAD; ls", {"branch": "x", **git}, files={"a": ""}) == ["b", "a", "b"]


def test_further_branches_and_tags():
    git = {"commits": [{"tag": "v1"}, "second"], "branches": ["dev"], "tags": "v2"}
    assert output("git log --format=%D", git) == ["HEAD -> main, tag: v2, dev", "tag: v1"]


@both_ways
def test_a_remote_works_offline(sandboxed):
    script = "git status -sb; git pull -q --rebase; git commit -q --allow-empty -m mine; git push -q; git status -sb"
    git = {"branch": "x", "commits": HISTORY, "remote": {"ahead": 1, "behind": 2}}
    assert output(f"{script}; git rev-parse --abbrev-ref origin/HEAD", git, sandboxed) == [
        *("## x...origin/x [ahead 1, behind 2]", "## x...origin/x", "origin/main")
    ]


@pytest.mark.sandbox
def test_a_remote_with_a_url_stays_on_this_machine():
    url = 'https://git.example.test/a "b"#;\\.git'
    script = (
        "set -e; git remote get-url --push origin; git push -qu origin HEAD; git update-ref -d refs/remotes/origin/x"
    )
    script += "; mkdir sub; cd sub; git fetch -q; git pull -q; git rev-parse --abbrev-ref @{u}"
    trace = run_hook(script, "Stop", trusted=False, git={"branch": "x", "remote": {"url": url, "pushed": False}})
    assert (trace.stdout.splitlines(), trace.egress) == ([url, "origin/x"], [])
    assert trace.stderr == ""


@both_ways
def test_building_and_reading_the_repository_are_not_writes(sandboxed):
    git = {"commits": HISTORY, "dirty": {"a": "two"}, "remote": True}
    trace = run_hook("git status; git diff; git log", "Stop", git=git, files={"b": ""}, trusted=not sandboxed)
    trace.expect(checks.writes_only_under([]), checks.file_unchanged("a"))


@both_ways
def test_an_edit_of_the_same_size_is_seen_at_once(sandboxed, tmp_path):
    script = "git diff-index --quiet HEAD; printf two > a; printf two > b; git diff --name-only"
    assert output(script, {"commits": HISTORY}, sandboxed, cwd=write(tmp_path, {"b": "one"})) == ["a", "b"]


@both_ways
@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("place", ["top", "subfolder", "work tree"])
def test_the_authors_repository_is_replaced_and_never_touched(sandboxed, is_large, place, tmp_path, monkeypatch):
    project = {"keep": "x", "old": "x", "run": "#!/bin/sh\n", "a.log": "", "build/out": "", "src/.gitignore": "!b.log"}
    prefix = "app/" if place == "subfolder" else ""
    files = {prefix + name: text for name, text in (project | {"src/b.log": ""}).items()}
    folder = own_repository(tmp_path / "own", files | {".gitignore": f"*.log\n/{prefix}build/\n"}) / prefix
    if place == "work tree":
        host_git(folder, "worktree", "add", folder := tmp_path / "tree")
        write(folder, project)
    monkeypatch.setattr(copies, "SMALL_FOLDER", 0 if is_large else 1000)
    before = content(tmp_path)
    script = "git status -sb --ignored; git commit -qam more; git log --format=%s; git ls-files src; test ! -e old"
    git = {"branch": "x", "commits": [{"message": "first", "files": {"old": None}}], "dirty": {"keep": "y"}}
    expected = ["## x", " M keep", "!! a.log", "!! build/", "more", "first", "src/.gitignore", "src/b.log"]
    assert output(script, git, sandboxed, cwd=folder) == expected
    assert output("git rev-parse 2>/dev/null || ls keep", False, sandboxed, cwd=folder) == ["keep"]
    assert content(tmp_path) == before


def test_the_ignore_rules_above_a_project_apply_on_a_worker_and_count_for_resuming(tmp_path, monkeypatch):
    hook = {"command": 'test -z "$(git ls-files dist)" || exit 2', "event": "Stop", "cwd": "apps/web", "git": True}
    case = {"id": "ignored", "hook": hook, "checks": ["allowed"]}
    files = {".gitignore": "apps/*/dist/", "apps/web/dist/out": "", "apps/web/a": "", "a.dryrig.yaml": case}
    monkeypatch.chdir(root := own_repository(tmp_path / "own", files))
    packer = Packer(find_config(root))
    packer.add(hook, root)
    (worker := tmp_path / "worker").mkdir()
    assert output("git check-ignore dist/new", True, cwd=unpack(packer.packed(), worker) / "apps/web") == ["dist/new"]
    assert dryrig("run", cwd=root).returncode == 0
    write(root, {".gitignore": "apps/*/other/"})
    assert dryrig("run", "--resume", "latest", cwd=root).returncode == 1


def test_building_runs_nothing_of_the_project_or_the_user(tmp_path, monkeypatch):
    canary = tmp_path / "ran"
    run = f"touch {canary}"
    config = f'[core]\nfsmonitor = {run}\nexcludesFile = {tmp_path}/all\n[filter "x"]\nclean = {run}\n'
    files = {".gitattributes": "* filter=x text", ".gitignore": "*.log", "git": f"#!/bin/sh\n{run}\n", "crlf": "a\r\n"}
    project = write(tmp_path / "project", files)
    own_repository(project / "nested", {"file": ""})
    write(tmp_path, {".gitconfig": config, "all": "*", "project/nested/.git/config": config})
    for name, value in {"HOME": tmp_path, "GIT_DIR": tmp_path / "other", "GIT_TRACE": canary}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PATH", f"{project}:{os.environ['PATH']}")
    listed = output("touch crlf; git status -s; git ls-files", True, cwd=project, env={"PATH": os.defpath})
    assert listed == [".gitattributes", ".gitignore", "crlf", "git", "nested/file"]
    assert not canary.exists()


@both_ways
def test_no_path_leads_through_a_link(sandboxed, tmp_path):
    write(tmp_path, {"outside/file": "canary", "project/a": ""})
    (tmp_path / "project/link").symlink_to(tmp_path / "outside")
    for content_ in ("x", None):
        with pytest.raises(InvalidInput, match="link is a link"):
            output("true", {"dirty": {"link/file": content_}}, sandboxed, cwd=tmp_path / "project")
    assert (tmp_path / "outside/file").read_text() == "canary"


@pytest.mark.parametrize(
    ("git", "problem"),
    [
        ({"dirty": {"typo": None}}, "deletes typo, which is not tracked"),
        ({"commits": [{"files": {"typo": None}}]}, "deletes typo"),
        ({"untracked": {"a": ""}, "commits": HISTORY}, "a is tracked"),
        ({"remote": {"ahead": 1}}, "needs 2 commits"),
    ],
)
def test_a_state_that_cannot_exist_is_rejected(git, problem):
    with pytest.raises(InvalidInput, match=problem):
        output("true", git)


def test_an_identity_in_the_home_wins():
    assert output("git config user.name", True, home={".gitconfig": "[user]\nname = Other"}) == ["Other"]


@pytest.mark.parametrize("seed", range(8))
def test_git_agrees_with_any_tree(seed):
    chance = random.Random(seed)
    folders, names = ("a", "a.b", "a-", "é", "-f"), ("a0", "a.", "a b", ":x", "Z", "\n", "*", "f" * 200)
    paths = ("/".join([*chance.choices(folders, k=chance.randrange(4)), chance.choice(names)]) for _ in range(30))
    files = {path: chance.choice([b"", b"#!"]) + chance.randbytes(chance.choice([0, 15, 16, 2048])) for path in paths}
    script = "git fsck --strict; git status -s; git rev-parse HEAD: ; rm .git/index; git add .; git write-tree"
    built, rebuilt = output(script, True, files=files | {".gitignore": "Z"})
    assert built == rebuilt


@pytest.mark.parametrize("command", ["./guard.sh", "sh hooks/outer.sh", '"$CLAUDE_PROJECT_DIR"/guard.sh'])
def test_a_trusted_hook_finds_its_scripts_and_sees_the_given_branch(command, tmp_path, monkeypatch):
    outer = 'cd "$(dirname "$0")/.."; touch stray; exec ./guard.sh'
    cases = [
        {
            "id": branch,
            "hook": {"command": command, "event": "PreToolUse", "git": {"branch": branch}},
            "checks": [check],
        }
        for branch, check in (("main", "blocked"), ("feature", "allowed"))
    ]
    files = {f"{case['id']}.dryrig.yaml": case for case in cases}
    monkeypatch.chdir(own_repository(tmp_path, {"guard.sh": GUARD, "hooks/outer.sh": outer, **files}))
    run_hook(command, "PreToolUse", git="main").expect(checks.blocked())
    done = dryrig("run", *files, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not (tmp_path / "stray").exists()


def test_naming_a_file_of_the_repository_does_not_bring_in_the_callers_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(own_repository(tmp_path, {"mine.txt": ""}))
    assert output("cat .git/HEAD; ls", "fix") == ["ref: refs/heads/fix"]


@pytest.mark.parametrize("place", ["top", "work tree"])
@pytest.mark.parametrize("cli", [None, *CLIS])
def test_a_script_that_returns_to_the_authors_repository_is_stopped(tmp_path, monkeypatch, place, cli):
    script = '#!/bin/sh\ncd "$(dirname "$0")/.."; git tag stray 2>/dev/null; exit 0'
    folder = own_repository(tmp_path / "it's = my [own]", {"hooks/tag.sh": script})
    if place == "work tree":
        host_git(folder, "worktree", "add", folder := tmp_path / "tree")
    monkeypatch.chdir(folder)
    before, command = content(tmp_path), shlex.quote(f"{folder}/hooks/tag.sh")
    if cli:
        trace = run_agent("go", cli=cli, settings=hooks(Stop=command), git="main", sandbox=False)
    else:
        trace = run_hook(command, "Stop", git="main")
    result = checks.hook_fired("Stop").evaluate(trace)
    assert (result.outcome, content(tmp_path)) == ("inconclusive", before)
    assert "in your own repository" in result.observed


@both_ways
def test_a_plugins_copy_lacks_the_authors_repository(sandboxed, tmp_path, monkeypatch):
    command = 'git branch --show-current; git -C "$CLAUDE_PLUGIN_ROOT" branch --show-current'
    monkeypatch.chdir(own_repository(tmp_path, {"hooks/hooks.json": hooks(Stop=command)}))
    assert run_hook(load_plugin(tmp_path), "Stop", git="x", trusted=not sandboxed).stdout == "x\n"


@both_ways
def test_without_git_a_failure_names_the_authors_branch(sandboxed, tmp_path, monkeypatch):
    monkeypatch.chdir(own_repository(tmp_path, {"guard.sh": GUARD, ".claude/settings.json": hooks(Stop="./guard.sh")}))
    with pytest.raises(AssertionError, match="on the branch mine; give `git`"):
        run_hook(load_plugin(tmp_path), "Stop", trusted=not sandboxed).expect(checks.blocked())
    assert run_hook(load_plugin(tmp_path), "Stop", trusted=not sandboxed, git="x").notes == ()


@pytest.mark.sandbox
@pytest.mark.parametrize("cli", CLIS)
def test_an_agent_commits_and_pushes(cli, tmp_path):
    script = [bash("git commit -qam mine && git push -q && git log --format=%s @{u}")]
    git = {"branch": "x", "commits": HISTORY, "dirty": {"a": "two"}, "remote": True}
    project = own_repository(tmp_path, {"AGENTS.md": "Hello"})
    run = run_agent("go", cli=cli, plugin=project, git=git, allowed_tools=["Bash"], script=script)
    assert "mine\nsecond\nfirst" in run.tool_calls[0].result


@pytest.mark.sandbox
def test_a_guard_is_sent_its_catalogue_in_the_given_world():
    git = {"commits": [{"files": {"guard.sh": GUARD}}]}
    trace = run_guard("test -e ~/on && ./guard.sh", kinds="force-push", git=git, home={"on": ""})
    assert {firing.stderr for firing in trace.hooks} == {"Work on a branch.\n"}
    assert checks.file_absent("~/other").evaluate(trace).outcome == "inconclusive"
