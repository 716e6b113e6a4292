import base64
import json
import re

import pytest

from dryrig import InvalidInput, RunError, checks, load_plugin, run_agent, run_hook
from dryrig.config import find_config
from dryrig.runner.dask.snapshot import Packer, unpack
from support import bash, dryrig, hooks, write
from support.installs import DEMO, HOOKS, MANIFEST, MARKETPLACE, SCRIPT, git, marketplace, repository

pytestmark = pytest.mark.sandbox


def start(plugin, **options):
    return run_hook(load_plugin(plugin), "SessionStart", install=True, **options)


def script(text):
    return {SCRIPT: f'#!/bin/sh\ncd "$CLAUDE_PLUGIN_ROOT"\n{text}\n'}


def on_a_worker(root, monkeypatch):
    monkeypatch.chdir(root)
    packer = Packer(find_config(root))
    packer.add({"plugin": "plugins/demo", "install": True}, root)
    (worker := root.with_name(f"{root.name}-worker")).mkdir()
    return unpack(packer.packed(), worker) / "plugins/demo"


def notes(trace):
    return "\n".join(trace.notes)


@pytest.mark.parametrize("cli", ["claude", "codex"])
@pytest.mark.parametrize("argument", ["plugin", "plugin_dir"])
def test_ignored_build_output_is_missing_and_named(tmp_path, cli, argument):
    files = (
        DEMO | marketplace() | script("cat dist/rule") | {".gitignore": "dist/", "plugins/demo/dist/rule": "be brief"}
    )
    plugin = repository(tmp_path, files)
    broken = run_agent("hello", install=True, cli=cli, **{argument: plugin})
    with pytest.raises(AssertionError, match="git does not track them: dist/"):
        broken.expect(checks.request_contains("be brief"))
    git(tmp_path, "add", "-f", "plugins/demo/dist")
    fixed = run_agent("hello", install=True, cli=cli, **{argument: plugin})
    fixed.expect(checks.request_contains("be brief"), checks.hook_fired("SessionStart", command="CLAUDE_PLUGIN_ROOT"))
    assert fixed.declared_hooks


def test_code_beside_the_plugin_is_not_installed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plugin = repository(tmp_path, DEMO | script("cat ../common/rule") | {"plugins/common/rule": "be brief"})
    assert start(plugin, sandbox=False).hooks[0].exit_code == 1
    assert run_hook(load_plugin(plugin), "SessionStart", sandbox=False).hooks[0].stdout == "be brief"


def test_edits_and_staged_files_count_but_untracked_and_deleted_ones_do_not(tmp_path):
    plugin = repository(tmp_path, DEMO | {"plugins/demo/gone": ""})
    write(tmp_path, script("ls") | {"plugins/demo/staged": "", "plugins/demo/new": ""})
    git(tmp_path, "add", "plugins/demo/staged")
    (plugin / "gone").unlink()
    trace = start(plugin)
    assert trace.hooks[0].stdout.split() == ["hooks", "staged"]
    assert "track them: new" in notes(trace)
    assert "deleted: gone" in notes(trace)


def test_an_untracked_hooks_file_does_not_load(tmp_path):
    plugin = repository(tmp_path, DEMO | {".gitignore": "hooks.json"})
    assert not start(plugin).hooks
    with pytest.raises(RunError, match=r"it has no SessionStart hook(?s:.*)hooks/hooks\.json"):
        run_hook(load_plugin(plugin).hooks[0], "SessionStart", install=True)


@pytest.mark.parametrize(
    ("in_git", "on_disk", "file_mode", "runs"),
    [
        ("+x", 0o755, "true", True),
        ("-x", 0o755, "true", False),
        ("+x", 0o644, "true", False),
        ("+x", 0o644, "false", True),
    ],
)
def test_a_script_needs_its_executable_bit_in_git(tmp_path, in_git, on_disk, file_mode, runs):
    plugin = repository(tmp_path, DEMO)
    git(tmp_path, "update-index", f"--chmod={in_git}", SCRIPT)
    git(tmp_path, "config", "core.fileMode", file_mode)
    (tmp_path / SCRIPT).chmod(on_disk)
    trace = start(plugin)
    assert (trace.hooks[0].exit_code == 0) == runs
    assert ("--chmod=+x" in notes(trace)) == (in_git == "-x")


def test_a_file_in_lfs_arrives_as_its_pointer(tmp_path):
    files = {".gitattributes": "*.bin filter=lfs\n", "plugins/demo/model.bin": "weights"}
    trace = start(repository(tmp_path, DEMO | script("cat model.bin") | files))
    assert trace.hooks[0].stdout.endswith("\nsize 7\n")
    assert "Git LFS: model.bin" in notes(trace)


CRLF, COMMIT = "printf 'a\\r\\n' >f; touch -t 202001010000 f", "git add -A; git commit -qm x"
AUTHORS = {
    "CRLF before text=auto": f"{CRLF}; {COMMIT}; echo 'f text=auto' >.gitattributes; git add .gitattributes",
    "CRLF before eol=lf": f"{CRLF}; {COMMIT}; echo 'f eol=lf' >.gitattributes; git add .gitattributes",
    "CRLF after eol=lf": f"echo 'f eol=lf' >.gitattributes; {CRLF}; {COMMIT}",
    "eol=crlf": f"echo 'f eol=crlf' >.gitattributes; echo a >f; {COMMIT}",
    "autocrlf": f"git config core.autocrlf input; {CRLF}; {COMMIT}",
    "own attributes": f"echo a >f; echo >.gitattributes; {COMMIT}; echo 'f eol=crlf' >../../.git/info/attributes",
    "skip-worktree": f"echo a >f; {COMMIT}; git update-index --skip-worktree f; echo mine >f",
    "assume-unchanged": f"echo a >f; {COMMIT}; git update-index --assume-unchanged f; rm f",
    "no links": f"echo a >g; ln -s g f; {COMMIT}; git config core.symlinks false; rm f; git checkout f",
    "encrypted": f"git config filter.x.clean base64; echo 'f filter=x' >.gitattributes; echo a >f; {COMMIT}",
}


@pytest.mark.parametrize("author", AUTHORS)
def test_a_file_arrives_as_in_a_real_clone_here_and_on_a_worker(tmp_path, monkeypatch, author):
    plugin = repository(tmp_path / "repo", DEMO | script("base64 <f"))
    git(plugin, "-c", f"alias.prepare=!cd plugins/demo; {AUTHORS[author]}", "prepare")
    found = [start(folder).stdout for folder in (plugin, on_a_worker(tmp_path / "repo", monkeypatch))]
    git(plugin, "commit", "--allow-empty", "-qam", "More")
    git(tmp_path, "clone", "-q", "repo", "clone")
    assert [base64.b64decode(text) for text in found] == [(tmp_path / "clone/plugins/demo/f").read_bytes()] * 2


def test_a_submodule_arrives_only_under_claude_code(tmp_path):
    repository(tmp_path / "library", {"rule": "be brief"})
    plugin = repository(tmp_path / "repo", DEMO | script("cat vendor/rule"))
    git(tmp_path / "repo", "submodule", "add", "-q", tmp_path / "library", "plugins/demo/vendor")
    assert start(plugin).hooks[0].stdout == "be brief"
    assert "submodules: vendor" in notes(start(plugin, cli="codex"))


def test_a_work_tree_and_a_pinned_commit_install(tmp_path, own_home):
    repository(tmp_path / "repo", DEMO | marketplace())
    git(tmp_path / "repo", "worktree", "add", "-q", tmp_path / "tree")
    remote = f"git+file://{tmp_path}/repo@{git(tmp_path / 'repo', 'rev-parse', 'HEAD')}#plugins/demo"
    for source in (tmp_path / "tree/plugins/demo", remote):
        assert start(source).hooks[0].stdout == "house rule\n"


def test_nothing_that_the_repository_configures_runs(tmp_path):
    plugin = repository(tmp_path / "repo", DEMO | {".gitattributes": "* filter=own\n"})
    mark = f"touch {tmp_path}/ran"
    write(tmp_path, {"included": f'[core]\nfsmonitor = {mark}\n[filter "own"]\nclean = {mark}\nsmudge = {mark}\n'})
    git(tmp_path / "repo", "config", "include.path", tmp_path / "included")
    (tmp_path / "repo" / SCRIPT).chmod(0o644)
    assert start(plugin).hooks
    assert not (tmp_path / "ran").exists()


def test_a_tracked_folder_that_became_a_link_is_not_followed(tmp_path):
    plugin = repository(tmp_path / "repo", DEMO | script("cat data/key") | {"plugins/demo/data/key": "old"})
    (plugin / "data").rename(tmp_path / "private")
    (plugin / "data").symlink_to(tmp_path / "private")
    assert start(plugin).hooks[0].stdout == ""


def test_a_version_bumped_in_one_place_is_noted(tmp_path):
    trace = start(repository(tmp_path, DEMO | script("pwd") | marketplace(version="1.1.0")))
    assert trace.hooks[0].stdout.endswith("/.claude/plugins/cache/shop/demo/1.0.0\n")
    assert "listed as 1.1.0, but its manifest says 1.0.0" in notes(trace)


def test_a_wrong_source_names_its_line(tmp_path):
    plugin = repository(tmp_path, DEMO | marketplace(source="./demo"))
    with pytest.raises(RunError, match=r"marketplace\.json:9: its source is './demo', but the plugin is in"):
        start(plugin)


def test_the_reason_of_the_cli_is_given(tmp_path):
    files = DEMO | marketplace()
    files[MARKETPLACE]["name"] = "claude-plugins-official"
    plugin = repository(tmp_path, files)
    for run in (lambda: run_agent("hello", plugin_dir=plugin, install=True), lambda: start(plugin)):
        with pytest.raises(RunError, match="reserved"):
            run()


def test_messages_name_the_authors_files(tmp_path):
    plugin = repository(tmp_path, DEMO | {HOOKS: hooks(SessionStrat="true")})
    assert re.search(rf"^{plugin}/hooks/hooks\.json:\d+: ", notes(start(plugin)), re.M)


def test_several_plugins_and_a_dependency_install_beside_a_project(tmp_path):
    def other(name):
        return {
            path.replace("demo", name): json.loads(json.dumps(body).replace("demo", name))
            for path, body in DEMO.items()
        }

    files = DEMO | other("base") | other("second") | other("unlisted") | marketplace()
    files[MANIFEST] = files[MANIFEST] | {"dependencies": ["base"]}
    files[MARKETPLACE]["plugins"] += [{"name": name, "source": f"./plugins/{name}"} for name in ("base", "second")]
    demo = repository(tmp_path / "repo", files)
    plugins = [demo.with_name(name) for name in ("demo", "second", "unlisted")]
    project = write(tmp_path / "project", {"CLAUDE.md": "team rule"})
    trace = run_agent("hello", plugin=project, plugin_dir=plugins, install=True)
    trace.expect(checks.request_contains("team rule"), checks.hook_fired("SessionStart", times=4))


def test_a_lockfile_starts_no_download(tmp_path):
    packages = {"": {"dependencies": {"left-pad": "1.3.0"}}, "node_modules/left-pad": {"version": "1.3.0"}}
    lockfile = {"plugins/demo/package-lock.json": {"lockfileVersion": 3, "packages": packages}}
    plugin = repository(tmp_path, DEMO | lockfile | {"plugins/demo/package.json": packages[""]})
    run_agent("hello", plugin_dir=plugin, install=True).expect(
        checks.no_egress(), checks.request_contains("house rule")
    )


def test_a_mod_installs_beside_the_users_settings_and_a_fake_git(tmp_path):
    mod = "export function register(on) { on('tool.call', async () => ({ deny: 'not today' })) }"
    plugin = repository(tmp_path, DEMO | {HOOKS: {"modules": ["./mod.js"]}, "plugins/demo/hooks/mod.js": mod})
    world = {"home": {".claude/settings.json": hooks(Stop="true")}, "fake_programs": {"git": {"exit_code": 1}}}
    trace = run_agent("hello", plugin_dir=plugin, install=True, script=[bash("ls")], **world)
    trace.expect(checks.blocked(reason="not today"), checks.hook_fired("Stop"))


def test_what_cannot_be_installed_is_refused(tmp_path):
    loose = write(tmp_path / "loose", DEMO) / "plugins/demo"
    untracked = repository(tmp_path / "untracked", DEMO | {".gitignore": "plugins"})
    repository(tmp_path / "shop", DEMO | marketplace() | {"CLAUDE.md": ""})
    refusals = {
        "is in no git repository": lambda: start(loose),
        "git tracks no file": lambda: start(untracked),
        "not a plugin; give the folder of one that it holds: plugins/demo": lambda: run_agent(
            "hello", plugin=tmp_path / "shop", install=True
        ),
        "no plugin to install; give `plugin`": lambda: run_agent("hello", install=True),
        "no plugin to install; give a plugin": lambda: run_hook("true", "Stop", install=True),
        "install": lambda: run_agent("hello", plugin=loose, install="yes"),
    }
    for message, run in refusals.items():
        with pytest.raises(InvalidInput, match=message):
            run()


@pytest.fixture
def suite(tmp_path):
    hook = {"plugin": "plugins/demo", "event": "SessionStart", "install": True, "cli": ["claude", "codex"]}
    case = {"id": "installed", "hook": hook, "checks": [{"request_contains": "be brief"}]}
    files = {"plugins/demo/rule": "be brief", "cases.dryrig.yaml": [case]}
    repository(tmp_path, DEMO | marketplace() | script("case $PWD in */shop/*) cat rule; esac") | files)
    return tmp_path


def test_resuming_notices_that_a_file_left_git(suite):
    assert dryrig("run", cwd=suite).returncode == 0
    assert dryrig("run", "--resume", "latest", cwd=suite).returncode == 0
    git(suite, "rm", "-q", "--cached", "plugins/demo/rule")
    assert dryrig("run", "--resume", "latest", cwd=suite).returncode != 0


def test_a_worker_installs_the_same_files(suite, monkeypatch):
    write(suite, script("pwd; ls") | {"plugins/demo/untracked": ""})
    assert start(on_a_worker(suite, monkeypatch)).hooks[0].stdout == start(suite / "plugins/demo").hooks[0].stdout
