"""`dryrig diff`, through real git, the real sandbox and the real engines."""

import json
import signal
import subprocess

import pytest

from dryrig import load_plugin, run_hook
from support import dryrig, dryrig_command, hooks, wait_until, write
from support.diffs import MANIFEST, commit, git, marketplace, plugin

pytestmark = pytest.mark.sandbox

GUARD = 'case "$(cat)" in\n*{}*) echo "not allowed" >&2; exit 2;;\nesac'
QUICK = ("--budget", "0.2")


def test_a_loosened_guard_in_every_format(tmp_path):
    commit(tmp_path, plugin(GUARD.format("shutdown*|*reboot"), at="guard/"))
    write(tmp_path, plugin(GUARD.format("shutdown"), at="guard/"))
    done = dryrig("diff", "HEAD", "guard", "--output", "out", *QUICK, cwd=tmp_path)
    assert done.returncode == 1
    assert done.stdout.splitlines()[:3] == ["Diff of HEAD and guard", "", "Loosens a guard or adds a host"]
    document = json.loads((tmp_path / "out/diff.json").read_text())
    first = document["changes"][0]
    assert (document["format"], document["verdict"]) == (1, "changed")
    assert (first["file"], first["kind"], first["old"], first["loosens"]) == ("hooks/hook.sh", "decision", "deny", True)
    assert all("reboot" in (tmp_path / "out" / name).read_text() for name in ("diff.md", "diff.html"))
    assert git(tmp_path, "status", "--porcelain").split("\n") == ["M guard/hooks/hook.sh", "?? out/"]

    assert not run_hook(load_plugin(tmp_path / "guard"), **first["input"]).blocked
    git(tmp_path, "restore", ".")
    assert run_hook(load_plugin(tmp_path / "guard"), **first["input"]).blocked


def test_no_change_with_files_that_only_the_working_folder_has(tmp_path):
    script = 'cat "$CLAUDE_PLUGIN_ROOT/dist/rules.txt"; basename "$CLAUDE_PLUGIN_ROOT"'
    commit(tmp_path, plugin(script, "SessionStart") | {".gitignore": "dist/\n"})
    write(tmp_path, plugin(f"# A comment.\n{script}", "SessionStart") | {"dist/rules.txt": "built", "README.md": "new"})
    done = dryrig("diff", "HEAD", *QUICK, cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert done.stdout.splitlines()[-3:] == [
        "Compared, with the same behaviour: hooks/hook.sh",
        "Used by nothing that loads: README.md",
        "No change in behaviour",
    ]


def test_what_a_hook_prints_from_an_ignored_file_is_masked(tmp_path):
    commit(tmp_path, plugin("true", "SessionStart") | {".gitignore": "notes.txt\n"})
    script = 'echo "note: $(cat "$CLAUDE_PLUGIN_ROOT/notes.txt")"'
    write(tmp_path, plugin(script, "SessionStart") | {"notes.txt": "marmaladefactory"})
    done = dryrig("diff", "HEAD", "--json", *QUICK, cwd=tmp_path)
    assert "note: ****" in done.stdout
    assert "marmalade" not in done.stdout


def test_a_file_that_no_run_uses_is_undecided(tmp_path):
    write(commit(tmp_path, {MANIFEST: {"name": "demo"}, "commands/go.md": "Go."}), {"bin/tool": "#!/bin/sh\n"})
    done = dryrig("diff", "HEAD", "--markdown", "-", "--json-file", "diff.json", cwd=tmp_path)
    assert (done.returncode, done.stdout.splitlines()[0]) == (3, "# dryrig diff: undecided")
    assert [gap["file"] for gap in json.loads((tmp_path / "diff.json").read_text())["undecided"]] == ["bin/tool"]
    assert dryrig("diff", "HEAD", "--warn-only", cwd=tmp_path).returncode == 0


def test_a_plugin_of_a_marketplace_that_stops_loading_loses_its_guard(tmp_path):
    commit(tmp_path, marketplace("a", "b") | plugin("exit 2", name="a", at="plugins/a/") | plugin(at="plugins/b/"))
    write(tmp_path, {f"plugins/a/{MANIFEST}": "{"})
    document = json.loads(dryrig("diff", "HEAD", "--json", *QUICK, cwd=tmp_path).stdout)
    assert document["changes"][0]["loosens"]
    assert {change["plugin"] for change in document["changes"]} == {"a"}
    assert ("plugin a", "crash") in [(change["component"], change["kind"]) for change in document["changes"]]
    assert document["undecided"] == []


def test_a_source_cannot_turn_the_sandbox_off(tmp_path):
    project = commit(tmp_path / "project", {".claude/settings.json": hooks(SessionStart="echo old")})
    settings = hooks(SessionStart=f"touch {tmp_path}/escaped; echo new")
    write(project, {".claude/settings.json": settings, "dryrig.toml": '[sandbox]\ntrusted = ["."]\n'})
    done = dryrig("diff", "HEAD", *QUICK, cwd=project)
    assert done.returncode == 1
    assert "so the diff ignores its sandbox.trusted" in done.stderr
    assert not (tmp_path / "escaped").exists()


def test_ctrl_c_gives_a_partial_report_and_leaves_no_copy(tmp_path):
    folder, temp = commit(tmp_path / "plugin", plugin("true")), tmp_path / "temp"
    write(folder, plugin("sleep 9"))
    temp.mkdir()
    command = ["env", f"TMPDIR={temp}", *dryrig_command("diff", "HEAD", "--json", "--warn-only")]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        wait_until(lambda: any(temp.glob("*/0/new/plugin/hooks/hook.sh")))
        process.send_signal(signal.SIGINT)
        document = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, document["partial"], document["verdict"]) == (130, True, "undecided")
    wait_until(lambda: not any(temp.iterdir()))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "absent is neither a folder nor a revision"),
        (["HEAD", "--json", "--html", "-"], "two formats would be written to stdout"),
        (["HEAD", "--plugin", "a"], "this source is not one"),
        (["HEAD", "--cli", "claude,codex"], "unknown cli"),
    ],
)
def test_bad_input(tmp_path, arguments, message):
    done = dryrig("diff", *arguments, cwd=commit(tmp_path, plugin()))
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
