"""Saved cases pin what the audit saw, and pass in a clone of the commit that they were written from."""

import json
import os
import shutil
import subprocess

import pytest

from support import DATA, dryrig, hooks, write

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("git", "jq")]

ASKS = {"hookEventName": "PreToolUse", "permissionDecision": "ask", "permissionDecisionReason": "Drafts need consent."}
ASK = json.dumps({"hookSpecificOutput": ASKS})
PLUGIN = {
    ".claude-plugin/plugin.json": {"name": "kit"},
    "hooks/hooks.json": {
        "hooks": {
            **hooks("Read", PreToolUse='"${CLAUDE_PLUGIN_ROOT}/guard.sh"')["hooks"],
            **hooks(SessionStart='"${CLAUDE_PLUGIN_ROOT}/brief.sh"', Stop="echo stopped >>stops.log")["hooks"],
        }
    },
    "guard.sh": "#!/bin/sh\ncase $(cat) in\n"
    '  *vault*) echo "The vault is closed (ticket $$)." >&2; exit 2;;\n'
    "  *ledger*) echo 'Ledgers are private.' >&2; exit 2;;\n"
    f"  *draft*) echo '{ASK}';;\nesac\n",
    "brief.sh": '#!/bin/sh\nset -e\necho "Today is $(date "+%A %F %T") in $PWD, on $(git branch --show-current)."\n'
    'cat "$CLAUDE_PLUGIN_ROOT/rules.md"\nshuf -n 1 -e "Take a short walk." "Drink some water."\n',
    "rules.md": "# Rules\n\nIndent with 4 spaces.\n",
    "skills/notes/SKILL.md": "---\ndescription: For notes.\n---\nGroup by area.\n\nRead ${CLAUDE_PLUGIN_ROOT}/a first.",
    "commands/log.md": "---\ndescription: Shows the log.\nallowed-tools: Bash(git log *)\n---\n"
    "Explain !`git log --oneline` to $ARGUMENTS briefly.",
    "agents/checker.md": "---\nname: checker\ndescription: Checks.\nisolation: worktree\n---\nYou check twice.",
    "skills/dos/SKILL.md": "---\r\ndescription: From Windows.\r\n---\r\nOne line,\r\nand another.\r\n",
}
# A file, an edit to it, and a part of the id of the case that then fails.
EDITS = [
    ("guard.sh", "is closed", "is open", "blocks-the-vault"),
    ("guard.sh", "Ledgers are private.", "Ledgers are private. Ask first.", "blocks-ledgers"),
    ("guard.sh", '"ask"', '"deny"', "asks"),
    ("rules.md", "4 spaces", "2 spaces", "brief.sh"),
    ("hooks/hooks.json", "echo stopped >>stops.log", "echo", "writes-stops"),
    ("skills/notes/SKILL.md", "first", "first, and then the rest", "skill-kit:notes"),
    ("commands/log.md", "briefly", "", "command-kit:log"),
    ("agents/checker.md", "You check twice.", "You nod.", "agent-kit:checker"),
]


def git(folder, *args):
    author = ["-c", "user.name=x", "-c", "user.email=x@example.test"]
    subprocess.run(["git", "-C", folder, *author, *args], check=True, capture_output=True)


def committed(folder):
    for step in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Add all"]):
        git(folder, *step)
    return folder


def trusted_clone(folder):
    """A clone elsewhere, on no branch, and the variables of a machine without bubblewrap."""
    git(folder.parent, "clone", committed(folder), "else where")
    clone = write(folder.parent / "else where", {"dryrig.toml": '[sandbox]\ntrusted = ["."]\n'})
    git(clone, "checkout", "--detach")
    write(folder.parent, {"bin/bwrap": "#!/bin/sh\nexit 1"})
    return clone, {"PATH": f"{folder.parent}/bin:{os.environ['PATH']}"}


def outcomes(folder, env=None):
    cases = json.loads(dryrig("run", "--json", cwd=folder, env=env).stdout)["cases"]
    return {case["id"]: case["outcome"] for case in cases}


def test_they_pass_in_a_trusted_clone_until_a_text_changes(tmp_path):
    root = write(tmp_path / "kit", PLUGIN)
    progress = dryrig("audit", "--write-cases", cwd=root).stderr.splitlines()
    assert [line for line in progress if "] working: " not in line] == []
    saved = (root / "tests/audit-kit.dryrig.yaml").read_text()
    assert not [word for word in ("walk", "water", "/project", "/plugins", str(tmp_path)) if word in saved]
    clone, env = trusted_clone(root)
    assert set(outcomes(clone, env).values()) == {"pass"}
    assert not (clone / "stops.log").exists()
    for file, old, new, _ in EDITS:
        (clone / file).write_text((clone / file).read_text().replace(old, new))
    failed = [name for name, outcome in outcomes(clone, env).items() if outcome == "fail"]
    assert [part for *_, part in EDITS if not any(part in name for name in failed)] == []
    assert len(failed) == len(EDITS)


def test_without_a_sandbox_init_runs_nothing_and_still_pins_each_body(tmp_path):
    mark = tmp_path / "ran"
    files = {name: text for name, text in PLUGIN.items() if not name.startswith(("agents", "skills/dos"))}
    clone, env = trusted_clone(write(tmp_path / "kit", files | {"hooks/hooks.json": hooks(SessionEnd=f"touch {mark}")}))
    assert "nothing was run" in dryrig("init", cwd=clone, env=env).stderr
    assert not mark.exists()
    file, old, new, part = EDITS[-3]
    (clone / file).write_text((clone / file).read_text().replace(old, new))
    found = outcomes(clone, env)
    assert [(part in name, outcome) for name, outcome in found.items() if outcome != "pass"] == [(True, "fail")]
    assert (len(found), mark.exists()) == (4, True)


def test_a_projects_cases_rest_neither_on_its_branch_nor_on_its_log_nor_on_ignored_files(tmp_path):
    guard = '[ "$(git branch --show-current)" = main ] && grep -q deploy && { echo Not from here. >&2; exit 2; }; true'
    settings = hooks(UserPromptSubmit=guard, SessionStart="echo Add tests too; git log -1 --format=%s; cat my.txt || :")
    files = {".claude/settings.json": settings, "my.txt": "my private words", ".gitignore": "my.txt"}
    root = committed(write(tmp_path / "project", files))
    dryrig("audit", "--write-cases", cwd=root)
    saved = (root / "tests/audit-project.dryrig.yaml").read_text()
    assert ("Not from here" in saved, "Add tests too" in saved, "private" in saved) == (True, True, False)
    assert set(outcomes(*trusted_clone(root)).values()) == {"pass"}


def test_a_hook_that_executes_its_input_gets_mined_commands_only_in_the_sandbox(tmp_path):
    script = '#!/bin/sh\ncmd=$(jq -r .prompt)\neval "$cmd" 2>/dev/null\n'
    script += f'case $cmd in "touch {tmp_path}/ran") exit 2;; esac\n'
    files = {".claude/settings.json": hooks(UserPromptSubmit="./guard.sh"), "guard.sh": script}
    root = write(tmp_path / "project", files)
    dryrig("audit", "--write-cases", cwd=root)
    write(root, {"dryrig.toml": '[sandbox]\ntrusted = ["."]\n'})
    assert set(outcomes(root).values()) == {"pass"}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [("context-at-top-level", "fail"), ("system-message-meant-for-model", "pass"), ("block-reason-on-stdout", "pass")],
)
def test_only_a_case_for_an_error_fails(fault, outcome, tmp_path):
    root = shutil.copytree(DATA / "faults" / fault / "broken", tmp_path / "kit")
    dryrig("audit", "--write-cases", cwd=root)
    assert {found for name, found in outcomes(root).items() if outcome == "pass" or "/skips" not in name} == {outcome}
