"""`audit --fix` writes a fix only if a rerun shows the finding gone, and nothing worse."""

import json
import shutil
import subprocess

import pytest

from dryrig.agents.dependencies.api import Dependencies
from dryrig.agents.dependencies.entries import entry_folder
from dryrig.audit import plugin as audit_plugin
from dryrig.audit.api import audit
from dryrig.audit.fixes.api import audit_and_fix
from dryrig.audit.progress import FixesTried
from dryrig.core.edits import Replace
from dryrig.core.errors import InvalidInput, Place
from dryrig.rules import layout
from support import DATA, dryrig, hooks, write

MANIFEST = {".claude-plugin/plugin.json": {"name": "kit"}}
SKILL = "---\ndescription: Helps.\n---\nFollow these instructions closely.\n"
SCRIPT = "#!/bin/sh\necho Indent with tabs.\n"
UNQUOTED = "${CLAUDE_PLUGIN_ROOT}/a.sh"
RUN = f'"{UNQUOTED}"'


def faults(result):
    return [finding.code for finding in result.findings if finding.severity != "note"]


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(root): (path.read_bytes(), path.stat().st_mode) for path in files}


def plugin(declared, **files):
    return {**MANIFEST, "a.sh": SCRIPT, "hooks/hooks.json": declared, **files}


def fix(source, **options):
    """Return the audit after fixing, and how many reruns that took."""
    events = []
    result = audit_and_fix(source, on_event=events.append, **{"static": True} | options)
    return result, sum(isinstance(event, FixesTried) for event in events)


def agent(header):
    return {**MANIFEST, "agents/a.md": f"---\nname: a\ndescription: Checks.\n{header}\n---\nCheck.\n"}


FRONT_MATTER_HOOK = "hooks:\n  Stop:\n    - hooks:\n        - type: command\n          command: " + UNQUOTED
MECHANICAL = {
    "a trailing comma": plugin(json.dumps(hooks(SessionStart=RUN))[:-1] + ",}"),
    "a byte-order mark": plugin("\ufeff" + json.dumps(hooks(SessionStart=RUN))),
    "CRLF": plugin(hooks(SessionStart=RUN)) | {"a.sh": SCRIPT.replace("\n", "\r\n")},
    "a misspelt event": plugin(hooks(SesionStart=RUN)),
    "a misspelt key": plugin(hooks(SessionStart={"type": "command", "comand": RUN})),
    "a misspelt option": plugin(hooks(SessionStart={"type": "command", "command": RUN, "timout": 5})),
    "a misspelt type": plugin(hooks(SessionStart={"type": "comand", "command": RUN})),
    "a misspelt matcher": plugin(hooks("edit|write", PostToolUse=RUN)),
    "a misspelt script": plugin(hooks(Stop='"${CLAUDE_PLUGIN_ROOT}/notfy.sh"'), **{"notify.sh": SCRIPT}),
    "a misspelt interpreter": plugin(hooks(SessionStart=f"bahs {RUN}")),
    "a rule as matcher": plugin(hooks("Bash(git *)", PreToolUse=RUN)),
    "an unquoted root in front matter": {
        **MANIFEST,
        "a.sh": SCRIPT,
        "skills/a/SKILL.md": SKILL.replace(".\n---", f".\n{FRONT_MATTER_HOOK}\n---"),
    },
    "a comment in a description": {**MANIFEST, "skills/a/SKILL.md": SKILL.replace("Helps", "Closes issue #12")},
    "a folder of agents": agent("") | {".claude-plugin/plugin.json": {"name": "kit", "agents": "./agents/"}},
    "a misspelt tool": agent("tools: Read, grep"),
    "a misspelt model": agent("model: sonet"),
    "a variable without braces": plugin(hooks(), **{"commands/a.md": "Run $CLAUDE_PLUGIN_ROOT/a.sh.\n" * 2}),
    "an agent without its plugin's name": agent("") | {"commands/b.md": 'Start subagent_type: "a".'},
    "a skill without a folder": {**MANIFEST, "skills/a.md": SKILL},
    "misplaced hooks": {**MANIFEST, "a.sh": SCRIPT, "hooks.json": hooks(SessionStart=RUN)},
    "a path without ./": {".claude-plugin/plugin.json": {"name": "kit", "skills": "own"}, "own/a/SKILL.md": SKILL},
    "a project's relative path": {".claude/settings.json": hooks(Stop="sh a.sh"), "a.sh": SCRIPT},
    "a project's plugin root": {".claude/settings.json": hooks(Stop=RUN), "a.sh": SCRIPT},
    "a project's unwrapped hooks": {".claude/settings.json": {"env": {}, **hooks(Stop="true")["hooks"]}},
    "a rule on Write": {".claude/settings.json": {"permissions": {"deny": ["Write(./.env)"]}}},
}


@pytest.mark.parametrize("files", MECHANICAL.values(), ids=MECHANICAL)
def test_a_mechanical_fault_is_fixed(tmp_path, files):
    before = audit(write(tmp_path, files), static=True)
    result, _ = fix(tmp_path)
    assert [finding.code for finding in result.fixes.fixed] == faults(before) != []
    assert faults(result) == faults(audit(tmp_path, static=True)) == []


@pytest.mark.parametrize(
    ("code", "files"),
    [
        ("unknown-event", plugin(hooks(PreCommit=RUN))),
        ("unknown-event", plugin(hooks(SessionStop=RUN))),
        ("ignored-key", {**MANIFEST, "skills/a/SKILL.md": SKILL.replace(".\n---", ".\ntools: Bash\n---")}),
        ("misplaced", {**MANIFEST, "skills/notes/monday.md": SKILL}),
        ("misplaced", {**MANIFEST, ".cursor-plugin/plugin.json": {}, "hooks.json": hooks(Stop="true")}),
    ],
)
def test_a_fix_that_would_be_a_guess_is_not_tried(tmp_path, code, files):
    before = contents(write(tmp_path, files))
    result, reruns = fix(tmp_path)
    assert (code in faults(result), reruns, contents(tmp_path)) == (True, 0, before)


@pytest.mark.sandbox
@pytest.mark.parametrize("name", ["exit-1-instead-of-2", "missing-exec-bit", "hooks-json-no-wrapper"])
def test_a_fixed_guard_is_seen_to_work(tmp_path, name):
    source = shutil.copytree(DATA / "faults" / name / "broken", tmp_path / "plugin")
    result, reruns = fix(source, static=False)
    assert (result.exit_status(strict=True), result.plugins[0].status, reruns) == (0, "working", 1)
    assert audit(source).exit_status(strict=True) == 0


def test_the_hooks_of_one_line_are_fixed_in_one_rerun_and_what_that_uncovers_in_another(tmp_path):
    entries = [{"type": "command", "command": line} for line in (UNQUOTED, f"{UNQUOTED} x", f"{RUN} y", "./a.sh z")]
    text = json.dumps({"hooks": {"Stop": [{"hooks": entries}]}})
    result, reruns = fix(write(tmp_path, plugin(text[:-1] + ",}")))
    codes = [finding.code for finding in result.fixes.fixed]
    assert (codes, reruns) == (["hooks-file-void", "relative-path", "unquoted-root"], 2)
    fixed = json.loads((tmp_path / "hooks/hooks.json").read_text())["hooks"]["Stop"][0]["hooks"]
    assert [entry["command"] for entry in fixed] == [RUN, f"{RUN} x", f"{RUN} y", f"{RUN} z"]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("Stop", "Setup", "still finds it"),
        ('"marked": "x", "Stop"', '"Stop": [], "Unused"', "finds unknown-event"),
        ('"marked": "x", "Stop": [{"hooks": [{"type": "command", "command": "true"}]}]', "", "one hook fewer"),
    ],
)
def test_a_bad_fix_is_not_kept_and_does_not_hold_up_a_good_one(tmp_path, monkeypatch, old, new, reason):
    def review(loaded, review=audit_plugin.review):
        found, file = [item for item in review(loaded) if "marked" not in item.message], loaded.root / "hooks/b.json"
        if "marked" in file.read_text():
            found.append(layout.IGNORED_VALUE.report("bad", Place(str(file)), edits=[Replace(str(file), 1, old, new)]))
        return found

    monkeypatch.setattr(audit_plugin, "review", review)
    text = json.dumps({"hooks": {"marked": "x", **hooks(Stop="true")["hooks"]}})
    files = {".claude-plugin/plugin.json": {"name": "kit", "hooks": "./hooks/b.json"}, "hooks/b.json": text}
    result, _ = fix(write(tmp_path, plugin(hooks(SessionStart=UNQUOTED)) | files))
    assert [finding.code for finding in result.fixes.fixed] == ["unquoted-root"]
    assert [(finding.message, reason in why) for finding, why in result.fixes.rejected] == [("bad", True)]
    assert (tmp_path / "hooks/b.json").read_text() == text


@pytest.mark.parametrize("is_fixable", [True, False])
def test_a_fix_that_makes_the_cli_reject_the_plugin_is_kept_only_with_the_next(tmp_path, is_fixable):
    guard = hooks(PreToolUse=RUN)["hooks"] if is_fixable else {"hooks": {"PreToolUse": "guard"}}
    files = plugin(json.dumps(guard)[:-1] + ",}", **{"skills/a.md": SKILL, "commands/b.md": SKILL})
    result, _ = fix(write(tmp_path, files))
    fixed = {"misplaced", *(("hooks-file-void", "plugin-rejected") if is_fixable else ())}
    assert {finding.code for finding in result.fixes.fixed} == fixed
    assert faults(audit(tmp_path, static=True)) == ([] if is_fixable else ["hooks-file-void"])


def test_a_move_that_would_break_a_link_is_not_kept(tmp_path):
    files = {**MANIFEST, "skills/group/a/SKILL.md": SKILL + "See [rules](../rules.txt).", "skills/group/rules.txt": ""}
    before = contents(write(tmp_path, files))
    result, _ = fix(tmp_path)
    assert "missing-file" in result.fixes.rejected[0][1]
    assert contents(tmp_path) == before


def test_a_file_that_is_edited_during_the_rerun_is_not_overwritten(tmp_path):
    edited = hooks(Stop=f"{UNQUOTED} edited")

    def edit(event):
        if isinstance(event, FixesTried):
            write(tmp_path, {"hooks/hooks.json": edited})

    result = audit_and_fix(write(tmp_path, plugin(hooks(Stop=UNQUOTED))), static=True, on_event=edit)
    assert (result.fixes.fixed, faults(result)) == ([], ["unquoted-root"])
    assert json.loads((tmp_path / "hooks/hooks.json").read_text()) == edited


def test_an_ignored_finding_is_not_fixed_and_a_remote_source_is_refused(tmp_path):
    before = contents(write(tmp_path, plugin(hooks(Stop=UNQUOTED))))
    fix(tmp_path, ignore=["unquoted-root"])
    assert contents(tmp_path) == before
    with pytest.raises(InvalidInput, match="--dry-run"):
        fix("npm:some-plugin@1.0.0")


@pytest.mark.sandbox
def test_the_rerun_is_sandboxed_whatever_the_sources_configuration_says(tmp_path):
    source = tmp_path / "source"
    files = {"dryrig.toml": '[sandbox]\ntrusted = ["."]', "a.sh": f"#!/bin/sh\ntouch {tmp_path}/ran\necho Use tabs.\n"}
    done = dryrig("audit", "--fix", cwd=write(source, plugin(hooks(SesionStart=RUN)) | files))
    assert "fixed unknown-event" in done.stdout
    assert not (tmp_path / "ran").exists()


@pytest.mark.needs("git")
def test_a_dry_run_prints_only_a_patch_that_does_what_the_fix_does(tmp_path):
    listing = {"name": "shop", "owner": {"name": "x"}, "plugins": [{"name": "kit", "source": "./kit"}]}
    files = {f"shop/kit/{name}": text for name, text in plugin(hooks(Stopp=UNQUOTED), **{"skills/a.md": SKILL}).items()}
    for name in ("fixed", "patched"):
        write(tmp_path / name, files | {"shop/.claude-plugin/marketplace.json": listing})
        subprocess.run(["git", "init", "-q", tmp_path / name], check=True)
    before = contents(tmp_path / "patched")
    dry = dryrig("audit", "shop", "--static", "--fix", "--dry-run", cwd=tmp_path / "patched")
    as_json = dryrig("audit", "shop", "--static", "--fix", "--dry-run", "--json", cwd=tmp_path / "patched")
    assert (dry.returncode, contents(tmp_path / "patched")) == (1, before)
    assert json.loads(as_json.stdout)["patch"] == dry.stdout
    subprocess.run(["git", "apply"], input=dry.stdout.encode(), cwd=tmp_path / "patched", check=True)
    done = dryrig("audit", "shop", "--static", "--fix", "--json", cwd=tmp_path / "fixed")
    assert (done.returncode, len(json.loads(done.stdout)["fixed"])) == (0, 3)
    assert contents(tmp_path / "patched") == contents(tmp_path / "fixed") != before


def test_a_patch_shows_no_secret(tmp_path):
    settings = {"env": {"API_TOKEN": "k7Qw9zLp2Xv8Rt4Y"}, **hooks(Stopp="true")}
    for text, applies in ((json.dumps(settings, indent=2), True), (json.dumps(settings), False)):
        done = dryrig("audit", "--static", "--fix", "--dry-run", cwd=write(tmp_path, {".claude/settings.json": text}))
        assert '"Stop"' in done.stdout
        assert "k7Qw9zLp2Xv8Rt4Y" not in done.stdout + done.stderr
        assert ("is masked" not in done.stderr) == applies


def test_the_copy_has_the_trust_and_the_fetched_dependencies_of_the_source(tmp_path, monkeypatch):
    source = write(tmp_path / "source", plugin(hooks(Stop=UNQUOTED)))
    monkeypatch.chdir(write(tmp_path, {"dryrig.toml": '[sandbox]\ntrusted = ["source"]'}))
    monkeypatch.setenv("DRYRIG_CACHE_DIR", str(tmp_path / "cache"))
    versions = write(entry_folder("source", source), {"one/record.json": {"format": 1}})
    (versions / "current").symlink_to("one")
    seen = []

    def review(loaded, review=audit_plugin.review):
        seen.append((loaded.root == source, Dependencies([loaded.root]).is_cached))
        return review(loaded)

    monkeypatch.setattr(audit_plugin, "review", review)
    result, _ = fix(source)
    assert (seen, result.plugins[0].sandboxed) == ([(True, True), (False, True)], False)


@pytest.mark.needs("git")
@pytest.mark.parametrize("folder", ["clone", "linked"])
def test_the_copy_of_a_subfolder_is_still_in_its_repository(tmp_path, folder):
    """Otherwise the rerun would read the settings that git ignores, and take their faults for the fix's."""
    git = ["git", "-C", tmp_path / "clone", "-c", "user.name=x", "-c", "user.email=x@example.com"]
    write(tmp_path / "clone", {".gitignore": "*.local.json", "app/.claude/settings.json": hooks(Stop="sh a.sh")})
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "x"], ["worktree", "add", "-q", "../linked"]):
        subprocess.run([*git, *command], check=True)
    result, _ = fix(write(tmp_path / folder / "app", {"a.sh": SCRIPT, ".claude/settings.local.json": "{"}))
    assert ([finding.code for finding in result.fixes.fixed], faults(result)) == (["relative-path"], [])
