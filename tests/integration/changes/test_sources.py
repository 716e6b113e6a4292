"""What the two sides of a diff are, through real git. The engines are replaced by one that records its input."""

import os
import shutil
from types import SimpleNamespace

import pytest

from dryrig import InvalidInput, diff
from dryrig.changes import api
from dryrig.changes import plugin as plugin_diff
from dryrig.changes.result import DiffPart, Gap
from support import hooks, wait_until, write
from support.diffs import MANIFEST, change, commit, git, marketplace, plugin

pytestmark = pytest.mark.usefixtures("own_home")
HOOK = "hooks/hook.sh"


def contents(root):
    """Each file's text, with a star before that of an executable and an arrow before a link's target."""
    paths = (path for path in root.rglob("*") if path.is_symlink() or path.is_file())
    return {
        str(path.relative_to(root)): f"-> {os.readlink(path)}"
        if path.is_symlink()
        else "*" * bool(path.stat().st_mode & 0o100) + path.read_bytes().decode()
        for path in paths
    }


@pytest.fixture
def seen(monkeypatch):
    """What the engines were given, for each plugin. They account for the hook's script, and find nothing."""
    calls = []

    def record(versions):
        old, new = versions.old, versions.new
        sides = {"old": contents(old.root), "new": contents(new.root)}
        calls.append(SimpleNamespace(**sides, changed=versions.changed, plugins=(old, new), versions=versions))
        return DiffPart(files={HOOK} & versions.changed)

    monkeypatch.setattr(plugin_diff, "_ENGINES", {"hooks": record})
    monkeypatch.setattr(api, "probe_sandbox", lambda: None)
    return calls


@pytest.fixture
def repository(tmp_path, monkeypatch):
    folder = commit(tmp_path / "repository", plugin("echo one"))
    monkeypatch.chdir(folder)
    return folder


def scripts(call):
    return tuple(side[HOOK].split()[-1] for side in (call.old, call.new))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["HEAD"], ("topic", "edited")),
        (["HEAD~1"], ("one", "edited")),
        (["v1"], ("one", "edited")),
        (["main"], ("main", "edited")),
        (["main", "topic"], ("main", "topic")),
        (["main..topic"], ("main", "topic")),
        (["main...topic"], ("one", "topic")),
        (["main...HEAD", "."], ("one", "topic")),
        (["main..."], ("one", "edited")),
        (["..main"], ("topic", "main")),
        ([".", "v1"], ("edited", "one")),
    ],
)
def test_revisions(repository, seen, arguments, expected):
    git(repository, "tag", "-a", "v1", "-m", "v1")
    git(repository, "branch", "topic")
    commit(repository, plugin("echo main"))
    git(repository, "switch", "-q", "topic")
    write(commit(repository, plugin("echo topic")), plugin("echo edited"))
    assert diff(*arguments).changed_files == [HOOK]
    assert [scripts(call) for call in seen] == [expected]


def test_identical_sources_run_nothing(repository, seen):
    found = diff("HEAD")
    assert (found.verdict, found.changed_files, seen) == ("unchanged", [], [])


def test_a_revision_is_taken_at_the_subfolder(repository, seen, monkeypatch):
    commit(repository, plugin("echo old", at="plugins/a/"))
    write(repository, plugin("echo new", at="plugins/a/") | plugin("echo elsewhere"))
    assert diff("HEAD", "plugins/a").changed_files == [HOOK]
    monkeypatch.chdir(repository / "plugins/a")
    assert diff("HEAD").changed_files == [HOOK]
    assert [scripts(call) for call in seen] == [("old", "new")] * 2


def test_changed_tests_elsewhere_in_the_repository_are_given_too(repository, seen):
    tests = {"tests/guard.bats": "old", "tests/test_other.py": "old"}
    commit(repository, plugin("echo old", at="plugins/guard/") | tests | {"tests/guard_same.bats": "same"})
    write(repository, plugin("echo new", at="plugins/guard/") | dict.fromkeys(tests, "new"))
    diff("HEAD", "plugins/guard")
    assert seen[0].versions.nearby_tests == {"tests/guard.bats": ("old", "new")}
    assert seen[0].versions.working_folders == (None, repository / "plugins/guard")


def test_a_folder_that_one_side_lacks_is_added_or_removed(repository, seen):
    commit(repository, plugin(at="plugins/a/"))
    assert [(one.component, one.kind) for one in diff("HEAD~1", "plugins/a").changes] == [("plugin a", "added")]
    shutil.rmtree(repository / "plugins")
    assert [(one.component, one.kind) for one in diff("HEAD", "plugins/a").changes] == [("plugin a", "removed")]
    assert [[len(side.hooks) for side in call.plugins] for call in seen] == [[0, 1], [1, 0]]


def test_a_commit_is_read_as_stored_and_its_repository_runs_nothing(repository, seen, tmp_path):
    attributes = "*.sh export-ignore export-subst filter=own diff=own\n"
    (repository / "link").symlink_to(HOOK)
    commit(repository, plugin("echo $Format:%H$") | {".gitattributes": attributes})
    program = write(tmp_path, {"program": f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n"}) / "program"
    for key in [
        "core.fsmonitor",
        "core.pager",
        "filter.own.clean",
        "filter.own.smudge",
        "diff.own.textconv",
        "diff.external",
    ]:
        git(repository, "config", key, program)
    for name in ("post-checkout", "post-index-change", "reference-transaction"):
        shutil.copy(program, repository / ".git/hooks" / name)
    (repository / HOOK).chmod(0o644)

    def state():
        return {path: (path.lstat().st_mtime_ns, path.lstat().st_ctime_ns) for path in repository.rglob("*")}

    before = state()
    assert diff("HEAD").changed_files == [HOOK]
    assert (seen[0].old[HOOK], seen[0].old["link"]) == ("*#!/bin/sh\necho $Format:%H$\n", f"-> {HOOK}")
    assert seen[0].new[HOOK] == "#!/bin/sh\necho $Format:%H$\n"
    assert state() == before
    assert not (tmp_path / "ran").exists()


def test_line_ends_and_large_files_that_a_checkout_converts_are_no_change(repository, seen):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 3\n"
    stored = {"big.bin": pointer.format("ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")}
    rules = {".gitattributes": "*.cmd text eol=crlf\n*.bin filter=lfs\n"}
    commit(repository, stored | rules | {"same.cmd": "a\n", "edited.cmd": "a\nb\n"})
    crlf = {"same.cmd": "a\r\n", "edited.cmd": "a\r\nc\r\n", HOOK: "#!/bin/sh\r\necho one\r\n"}
    write(repository, crlf | {"big.bin": "abc"})
    assert diff("HEAD").changed_files == ["edited.cmd", HOOK]
    assert (seen[0].old["edited.cmd"], seen[0].old["big.bin"]) == ("a\r\nb\r\n", "abc")


def test_a_filtered_file_is_no_change_until_it_is_edited(repository, seen):
    git(repository, "config", "filter.upper.clean", "tr a-z A-Z")
    write(repository, {".gitattributes": "*.txt filter=upper\n", "a.txt": "one"})
    wait_until(lambda: commit(repository) and diff("HEAD").changed_files == [])
    times = (repository / "a.txt").stat()
    os.utime(write(repository, {"a.txt": "two"}) / "a.txt", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert diff("HEAD").changed_files == ["a.txt"]


def test_a_sparse_checkout_deletes_nothing(repository, seen):
    commit(repository, {"data/rules.txt": "x"})
    git(repository, "sparse-checkout", "set", "hooks", ".claude-plugin")
    assert not (repository / "data").exists()
    assert diff("HEAD").changed_files == []


def test_a_submodule_is_compared_by_its_files(repository, seen, tmp_path):
    library = commit(tmp_path / "library", {"lib.sh": "old"})
    git(repository, "submodule", "add", "-q", library, "vendor")
    commit(repository)
    commit(repository / "vendor", {"lib.sh": "new"})
    assert diff("HEAD").changed_files == ["vendor/lib.sh"]
    commit(repository)
    git(repository, "submodule", "deinit", "-q", "vendor")
    assert [(gap.file, "not checked out" in gap.reason) for gap in diff("HEAD~1").gaps] == [("vendor", True)]


def test_ignored_files_are_on_both_sides_except_personal_settings(repository, seen):
    commit(repository, {".gitignore": "dist/\n.env\n.claude/settings.local.json\n"})
    shared = {"dist/hook.js": "built", ".env": "A=1", "node_modules/left/index.js": "package"}
    left_out = {".claude/settings.local.json": hooks(Stop="exit 2"), "hooks/__pycache__/a.pyc": "", ".dryrig/x": ""}
    write(repository, shared | left_out | plugin("echo two") | {"new.txt": "untracked"})
    assert diff("HEAD").changed_files == [HOOK, "new.txt"]
    for side in (seen[0].old, seen[0].new):
        assert side.items() >= shared.items()
        assert side.keys().isdisjoint(left_out)


def test_a_tracked_file_that_a_rule_ignores_is_compared(repository, seen):
    write(commit(repository), {".gitignore": "hooks/\n"} | plugin("echo two"))
    assert HOOK in diff("HEAD").changed_files


@pytest.mark.parametrize(("script", "is_copied"), [("cat $CLAUDE_PLUGIN_ROOT/target/0", True), ("echo two", False)])
@pytest.mark.parametrize("rules", ["target/", ""], ids=["ignored", "tracked"])
def test_a_large_folder_is_copied_only_if_code_names_it(repository, seen, script, is_copied, rules):
    commit(repository, {".gitignore": rules} | {f"target/{number}": "" for number in range(1001)})
    write(repository, plugin(script))
    diff("HEAD")
    assert ["target/0" in side for side in (seen[0].old, seen[0].new)] == [is_copied] * 2


def test_nothing_is_written_through_a_link_of_the_other_side(repository, seen, tmp_path):
    (tmp_path / "outside").mkdir()
    (repository / "lib").symlink_to(tmp_path / "outside")
    commit(repository, {".gitignore": "*.log\n"})
    (repository / "lib").unlink()
    write(repository, {"lib/a.sh": "", "lib/run.log": "ignored"})
    diff("HEAD")
    assert "lib/run.log" in seen[0].new
    assert list((tmp_path / "outside").iterdir()) == []


def test_a_source_of_an_ignored_build_is_undecided(repository, seen):
    commit(repository, plugin("node $CLAUDE_PLUGIN_ROOT/dist/a.js") | {".gitignore": "dist/\n", "src/b.ts": "old"})
    write(repository, {"dist/a.js": "", "src/b.ts": "new"})
    assert [(gap.file, "dist/a.js may be built" in gap.reason) for gap in diff("HEAD").gaps] == [("src/b.ts", True)]


def test_a_link_into_the_repository_is_followed(repository, seen):
    files = {"shared/lib.sh": "old", "shared/private.log": "x", ".gitignore": "*.log\n"}
    write(repository, plugin(at="plugins/a/") | files)
    for name, target in {"lib": "../../shared", "loop": "../..", "git": "../../.git/config"}.items():
        (repository / "plugins/a" / name).symlink_to(target)
    write(commit(repository), {"shared/lib.sh": "new"})
    assert diff("HEAD", "plugins/a").changed_files == ["lib/lib.sh"]
    assert [side["lib/lib.sh"] for side in (seen[0].old, seen[0].new)] == ["old", "new"]
    assert "lib/private.log" not in seen[0].new
    assert seen[0].new["git"].startswith("->")


def test_two_folders_get_one_name_and_share_their_packages(tmp_path, seen):
    project = {".claude/settings.json": hooks(Stop="true")}
    old = write(tmp_path / "before", project | {"node_modules/a.js": "package"})
    found = diff(old, write(tmp_path / "after", project | {"CLAUDE.md": "Be brief."}))
    assert found.changed_files == ["CLAUDE.md"]
    assert [side.name for side in seen[0].plugins] == ["after", "after"]
    assert seen[0].new["node_modules/a.js"] == "package"


def test_a_remote_source_against_a_folder(repository, seen):
    source = f"git+file://{repository}@{git(repository, 'rev-parse', 'HEAD')}"
    write(repository, plugin("echo two"))
    assert diff(source).old == source
    assert scripts(seen[0]) == ("one", "two")


def test_a_folder_never_stands_in_for_a_full_hash(repository, seen):
    base = git(repository, "rev-parse", "HEAD")
    write(repository, plugin("echo two") | plugin("echo two", at=f"{base}/"))
    diff(base)
    assert ("one", "two") in [scripts(call) for call in seen if call.old]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mian"], "mian is neither a folder nor a revision of the repository .*did you mean 'main'"),
        (["HEAD~9"], "HEAD~9 is neither a folder nor a revision"),
        (["--all"], "--all is neither"),
        (["HEAD", "hoks"], "hoks is neither .*did you mean 'hooks'"),
        (["hooks"], r"hooks is both a folder and a git revision; write ./hooks or hooks\^0"),
        (["main..hooks", "main"], "main..hooks names both versions"),
        (["main...alone"], "share no commit"),
        (["./absent"], "the folder absent does not exist"),
        ([HOOK], "is a file"),
        ([""], "a source is a folder"),
    ],
)
def test_a_source_that_cannot_be_read(repository, arguments, message):
    git(repository, "branch", "hooks")
    git(repository, "branch", "alone", git(repository, "commit-tree", "-m", "alone", "HEAD^{tree}"))
    with pytest.raises(InvalidInput, match=message):
        diff(*arguments)


def test_no_repository_and_a_shallow_clone(repository, tmp_path):
    with pytest.raises(InvalidInput, match=r"cannot be a revision, since .*plain is in no git repository"):
        diff("HEAD", write(tmp_path / "plain", plugin()))
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{commit(repository)}", "shallow")
    with pytest.raises(InvalidInput, match="shallow, so run `git fetch --unshallow`"):
        diff("HEAD~1", tmp_path / "shallow")


def test_a_folder_from_which_nothing_loads_is_no_pass(tmp_path, seen):
    with pytest.raises(InvalidInput, match="nothing to compare: nothing loads"):
        diff(write(tmp_path / "a", {"main.py": "1"}), write(tmp_path / "b", {"main.py": "2"}))


PACKAGE = {"version": "1.0.0", "dependencies": {"left": "1"}}


@pytest.mark.parametrize(
    ("name", "content", "is_inert"),
    [
        *((name, "new", True) for name in ("README.md", "docs/a.md", "tests/util.js", ".github/a.yml", "LICENSE")),
        *((name, "new", True) for name in ("logo.png", "scripts/release.sh", "hooks/util.test.js")),
        ("package.json", PACKAGE | {"version": "1.0.1"}, True),
        ("package.json", PACKAGE | {"dependencies": {"left": "2"}}, False),
        *((name, "new", False) for name in ("lib/util.js", "rules/extra.txt", "bin/tool", "docs/rules.md")),
    ],
)
def test_a_file_that_no_engine_compared(repository, seen, name, content, is_inert):
    code = "// see README.md\nrequire('../lib/util'); readdir('rules'); read(`${root}/docs/rules.md`); skip('docs/')"
    commit(repository, plugin("node ${0%/*}/main.js") | {"hooks/main.js": code, "package.json": PACKAGE})
    write(repository, {name: content})
    found = diff("HEAD")
    assert (found.inert_files, [gap.file for gap in found.gaps]) == (([name], []) if is_inert else ([], [name]))


def test_docs_that_only_data_or_a_script_for_the_model_names_are_inert(repository, seen):
    skill = {"skills/a/SKILL.md": "Run skills/a/bump.sh", "skills/a/bump.sh": "#!/bin/sh\ncat ./CHANGELOG.md"}
    commit(repository, plugin("cat $ROOT/skip.yml") | skill | {"skip.yml": "- tests/a.sh"})
    assert diff("HEAD", write(repository, {"CHANGELOG.md": "", "tests/a.sh": ""})).verdict == "unchanged"


def test_the_code_that_a_project_works_on_is_inert(tmp_path, seen):
    settings = {".claude/settings.json": hooks(Stop=".claude/check.sh"), "CLAUDE.md": "See src/app.py."}
    folder = commit(tmp_path / "project", settings | {".claude/check.sh": "#!/bin/sh\nruff check src/\n"})
    assert diff("HEAD", write(folder, {"src/app.py": "new"})).inert_files == ["src/app.py"]


def test_a_changed_plugin_that_the_source_does_not_list_is_undecided(repository, seen):
    write(commit(repository, plugin(at="packages/x/y/")), plugin("exit 2", at="packages/x/y/"))
    assert [gap.file for gap in diff("HEAD").gaps] == ["packages/x/y"]


def test_an_engine_that_fails_is_a_gap(repository, seen, monkeypatch):
    monkeypatch.delenv("DRYRIG_TRACEBACK")
    monkeypatch.setitem(plugin_diff._ENGINES, "other components", lambda versions: 1 / 0)
    found = diff("HEAD", write(repository, plugin("echo two")))
    assert found.verdict == "undecided"
    assert "the other components could not be compared" in found.gaps[0].reason


def test_results_have_neither_a_secret_nor_the_path_of_a_copy(repository, seen, monkeypatch):
    real, made_up = "ghp_" + "r3Al" * 9, "ghp_" + "m4De" * 9

    def engine(versions):
        path = str(versions.new.root / HOOK)
        changes = [
            change(kind="decision", file=path, new=f"{path} {key}", input={"prompt": key}) for key in (real, made_up)
        ]
        return DiffPart(changes=changes, gaps=[Gap(file=HOOK, reason=f"run: dryrig deps {versions.old.root}")])

    monkeypatch.setattr(plugin_diff, "_ENGINES", {"hooks": engine})
    found = diff("HEAD", write(repository, plugin(f"echo {real}")))
    assert {(one.file, one.new) for one in found.changes} == {(HOOK, f"./{HOOK} {'*' * 40}")}
    assert [one.input["prompt"] for one in found.changes] == ["*" * 40, made_up]
    assert found.gaps[0].reason == "run: dryrig deps ."


def test_a_text_that_many_inputs_show_is_one_change(repository, seen, monkeypatch):
    changes = [change(kind=kind, when=f"{kind} {number}") for kind in ("context", "decision") for number in (1, 2)]
    monkeypatch.setattr(plugin_diff, "_ENGINES", {"hooks": lambda versions: DiffPart(changes=changes)})
    found = diff("HEAD", write(repository, plugin("echo two"))).changes
    assert [(one.when, *one.others) for one in found] == [("decision 1",), ("decision 2",), ("context 1", "context 2")]


def test_a_plugin_that_one_side_rejects(repository, seen):
    write(repository, {MANIFEST: "{"})
    (found,) = diff("HEAD").changes
    assert (found.kind, found.file, found.old) == ("crash", MANIFEST, "it loads")
    assert found.new.startswith("it does not load: ")
    assert [len(side.hooks) for side in seen[0].plugins] == [1, 0]
    write(commit(repository), plugin("echo two") | {MANIFEST: "{"})
    assert [gap.reason.partition(":")[0] for gap in diff("HEAD").gaps] == ["no version loads"]


@pytest.fixture
def shop(tmp_path, monkeypatch):
    files = {path: text for name in "abc" for path, text in plugin(name=name, at=f"plugins/{name}/").items()}
    folder = commit(tmp_path / "shop", marketplace(*"abc") | files)
    monkeypatch.chdir(folder)
    return folder


def test_a_marketplace_runs_only_its_changed_plugins(shop, seen):
    edits = plugin("exit 2", name="b", at="plugins/b/") | plugin(name="d", at="plugins/d/") | {"README.md": "new"}
    write(shop, marketplace(*"abd") | edits)
    found = diff("HEAD")
    assert [(one.plugin, one.kind) for one in found.changes] == [("d", "added"), ("c", "removed")]
    assert sorted(call.plugins[1].root.name for call in seen) == ["b", "c", "d"]
    assert (found.gaps, found.inert_files) == ([], ["README.md"])
    only = diff("HEAD", only=["b"])
    assert (only.changes, only.changed_files) == ([], [f"plugins/b/{HOOK}"])
    with pytest.raises(InvalidInput, match="unknown plugin 'z'"):
        diff("HEAD", only=["z"])


def test_a_plugin_that_moves_keeps_its_partner(shop, seen):
    (shop / "plugins/a").rename(shop / "moved")
    write(shop, marketplace({"name": "a", "source": "./moved"}, "b", "c"))
    assert (diff("HEAD").verdict, seen) == ("unchanged", [])


def test_hooks_that_an_entry_declares_are_compared(shop, seen):
    write(shop, marketplace({"name": "a", "source": "./plugins/a", **hooks(Stop="exit 2")}, "b", "c"))
    diff("HEAD")
    assert [sorted(hook.event for hook in side.hooks) for side in seen[0].plugins] == [
        ["PreToolUse"],
        ["PreToolUse", "Stop"],
    ]
    assert MANIFEST in seen[0].changed


@pytest.mark.parametrize(("key", "verdict"), [("version", "unchanged"), ("dependencies", "undecided")])
def test_another_key_of_an_entry(shop, seen, key, verdict):
    write(shop, marketplace({"name": "a", "source": "./plugins/a", key: "2" if key == "version" else ["b"]}, "b", "c"))
    assert diff("HEAD").verdict == verdict


def test_a_remote_entry_is_undecided_unless_it_is_fetched(shop, seen, tmp_path):
    def pinned(script):
        remote = commit(tmp_path / "remote", plugin(script))
        source = {"source": "url", "url": f"file://{remote}", "sha": git(remote, "rev-parse", "HEAD")}
        return marketplace({"name": "far", "source": source})

    write(commit(shop, pinned("echo one")), pinned("echo two"))
    assert [(gap.plugin, "--fetch" in gap.reason) for gap in diff("HEAD").gaps] == [("far", True)]
    assert diff("HEAD", fetch=True).gaps == []
    assert scripts(seen[0]) == ("one", "two")


def test_a_marketplace_that_breaks(shop, seen):
    write(shop, {".claude-plugin/marketplace.json": "{"})
    assert (diff("HEAD").changes[0].component, seen[0].new) == ("marketplace", {})
