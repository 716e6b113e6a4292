"""The diff of skills, commands, agents, their files, and hooks that run no command."""

import pytest

from support.component_diffs import compare, document, gaps, rows
from support.layouts import HOOKS, MANIFEST, manifest, table

SKILL, AGENT, COMMAND = "skills/notes/SKILL.md", "agents/critic.md", "commands/ship.md"
BODY = "Read references/style.md.\n\nThen run scripts/save.py."
NOTES = {"description": "Keep notes.", "allowed_tools": "Read, Bash(git log:*)"}
PLUGIN = manifest(version="1.0.0") | {
    SKILL: document(BODY, **NOTES),
    "skills/notes/references/style.md": "Be brief.\nBe kind.\n",
    "skills/notes/scripts/save.py": "print(1)\n",
    "skills/notes/README.md": "For people.\n",
    AGENT: document(description="Finds faults.", tools="Read, Grep"),
    COMMAND: document("Follow ${CLAUDE_PLUGIN_ROOT}/shared/steps.md and update README.md.", description="Ship."),
    "shared/steps.md": "See [more](more.md).\n",
    "shared/more.md": "Tag it.\n",
    "README.md": "Demo\n",
    HOOKS: {"hooks": table("a")},
}


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_what_the_cli_does_not_see_is_no_change_and_starts_no_cli(tmp_path, cli):
    respelt = "---\nversion: 2\nallowed-tools: ['Bash(git log *)', Read]\ndescription: \"Keep notes.\"\n---\n"
    edits = manifest(version="1.1.0") | {
        SKILL: f"{respelt}\n{BODY}\n".replace("\n", "\r\n"),
        AGENT: document(tools="[Grep, Read]", model="inherit", description="Finds faults.", permissionMode="plan"),
        "skills/notes/README.md": "For other people.\n",
        "README.md": "The demo\n",
        HOOKS: {"hooks": table("b")},
    }
    part = compare(tmp_path, PLUGIN, edits, cli)
    assert (part.changes, part.gaps, part.runs) == ([], [], 0)
    assert part.files == {MANIFEST, SKILL, *([AGENT] if cli == "claude" else [])}


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (
            {SKILL: document(BODY, description="Keep notes.", allowed_tools="Read, Bash")},
            ("skill demo:notes", "allowed-tools: [Bash(git log *), Read]", "allowed-tools: [Bash, Read]", "loosens"),
        ),
        (
            {SKILL: document(BODY, description="Keep notes.", allowed_tools="Bash(git log -p *)")},
            ("skill demo:notes", "allowed-tools: [Bash(git log *), Read]", "allowed-tools: [Bash(git log -p *)]"),
        ),
        ({AGENT: document(description="Finds faults.")}, ("agent demo:critic", "tools: [Grep, Read]", "", "loosens")),
        (
            {AGENT: document(description="Finds faults.", tools="Read, Grep", model="haiku")},
            ("agent demo:critic", "", "model: haiku"),
        ),
    ],
)
def test_front_matter_with_an_effect(tmp_path, edits, expected):
    assert rows(compare(tmp_path, PLUGIN, edits)) == [(expected[0], "setting", *expected[1:])]


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_a_body_and_the_texts_that_it_leads_to_are_compared_and_a_script_is_undecided(tmp_path, cli):
    edits = {
        SKILL: document(BODY.replace("Then run", "Never run"), **NOTES),
        "skills/notes/references/style.md": "Be brief.\nBe blunt.\n",
        "skills/notes/scripts/save.py": "print(2)\n",
        "shared/more.md": "Tag it.\nPush it.\n",
    }
    part = compare(tmp_path, PLUGIN, edits, cli)
    assert [(one.file, one.line, one.kind, one.old, one.new, one.tokens) for one in part.changes] == [
        (SKILL, 7, "body", "Then run scripts/save.py.", "Never run scripts/save.py.", (7, 7)),
        ("shared/more.md", 2, "body", "", "Push it.", (0, 2)),
        ("skills/notes/references/style.md", 2, "body", "Be kind.", "Be blunt.", (2, 3)),
    ]
    assert (gaps(part), part.files) == ([("skills/notes/scripts/save.py", "skill demo:notes")], set(edits))


@pytest.mark.sandbox
def test_a_change_to_a_listing_is_reported_once_with_its_size(tmp_path):
    moved = {name: PLUGIN[name] for name in PLUGIN if name.startswith("skills/notes/")}
    edits = dict.fromkeys(moved) | {name.replace("notes", "memo"): text for name, text in moved.items()}
    edits |= {
        "skills/new/SKILL.md": document("Other.", description="|\n  Does new things.\n\n  Often."),
        AGENT: document(description="Finds every fault.", tools="Read, Grep"),
        COMMAND: PLUGIN[COMMAND].replace("Ship.", "Ship.\ndisable-model-invocation: true"),
    }
    part = compare(tmp_path, PLUGIN, edits)
    assert rows(part) == [
        ("agent demo:critic", "description", "Finds faults.", "Finds every fault."),
        ("command demo:ship", "removed", "offered to the model", "not offered to the model"),
        ("skill demo:memo", "description", "the skill demo:notes", "the skill demo:memo"),
        ("skill demo:new", "added", "", "Does new things.\n\nOften."),
    ]
    assert {one.component: one.tokens for one in part.changes if one.kind != "description"} == {
        "command demo:ship": (5, 0),
        "skill demo:new": (0, 9),
    }
    assert (part.gaps, part.runs) == ([], 2)


@pytest.mark.sandbox
def test_a_name_that_differs_from_the_folder_is_a_second_name_in_the_listing(tmp_path):
    assert compare(tmp_path / "a", PLUGIN, {SKILL: document(BODY, name="notes", **NOTES)}).changes == []
    part = compare(tmp_path / "b", PLUGIN, {SKILL: document(BODY, name="memo", **NOTES)})
    assert rows(part) == [("skill demo:notes", "description", "", "name: memo")]


def test_a_hook_script_that_a_text_only_mentions_is_left_to_the_diff_of_hooks(tmp_path):
    text = "The guard `${CLAUDE_PLUGIN_ROOT}/hooks/guard.sh` in ${CLAUDE_PLUGIN_ROOT}/hooks/ ([more](../README.md))."
    hook = {"type": "command", "command": '"${CLAUDE_PLUGIN_ROOT}"/hooks/guard.sh'}
    old = PLUGIN | {COMMAND: document(text), HOOKS: {"hooks": {"Stop": [{"hooks": [hook]}]}}, "hooks/guard.sh": "a"}
    part = compare(tmp_path / "a", old, {"hooks/guard.sh": "b", "README.md": "More."})
    assert (part.changes, part.gaps, part.files) == ([], [], set())
    old[COMMAND] = document('State: !`bash -e "${CLAUDE_PLUGIN_ROOT}/hooks/guard.sh" --status`')
    assert gaps(compare(tmp_path / "b", old, {"hooks/guard.sh": "b"})) == [("hooks/guard.sh", "command demo:ship")]


def test_a_skill_that_names_the_folder_above_it_does_not_own_the_other_skills(tmp_path):
    old = PLUGIN | {"skills/other/SKILL.md": document("Try ../../etc, or look in ../ for more.", description="Other.")}
    (change,) = compare(tmp_path, old, {"skills/notes/references/style.md": "Be long."}).changes
    assert (change.component, change.others) == ("skill demo:notes", ())


def test_a_version_file_and_the_files_that_a_plugin_keeps_for_its_users_are_no_reference(tmp_path):
    text = "Read ${CLAUDE_PLUGIN_ROOT}/VERSION, and write to .notes/state.md."
    old = PLUGIN | {COMMAND: document(text), "VERSION": "1.2.0\n", ".notes/state.md": "a"}
    part = compare(tmp_path, old, {"VERSION": "1.3.0\n", ".notes/state.md": "b"})
    assert (part.changes, part.gaps, part.files) == ([], [], {"VERSION"})


def test_what_dryrig_does_not_run_is_never_passed_over(tmp_path):
    server = {"go": {"command": "gopls", "extensionToLanguage": {".go": "go"}}}
    edits = {"bin/tagger": "#!/bin/sh\n", "bin/install": "#!/bin/sh\n", "workflows/a.js": "", ".lsp.json": server}
    part = compare(tmp_path, PLUGIN | {"shared/more.md": "Run `tagger`."}, edits)
    assert gaps(part) == [("bin/tagger", "command demo:ship"), ("workflows/a.js", "")]
    assert ("setting lspServers.go.command", "setting", "", "lspServers.go.command: gopls") in rows(part)


def hooks(matcher="Bash|Write", prompt="Is it safe?", url="https://a.example/in", token="first-secret-value"):
    guard = {"matcher": matcher, "hooks": [{"type": "prompt", "prompt": prompt}]}
    post = {"type": "http", "url": url, "headers": {"X-Team": token}}
    return {HOOKS: {"hooks": {"PreToolUse": [guard] if prompt else [], "Stop": [{"hooks": [post]}]}}}


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (hooks(matcher="Write|Bash"), None),
        (hooks(matcher="Bash"), ("fires", "on PreToolUse for Bash|Write", "on PreToolUse for Bash", "loosens")),
        (hooks(matcher="*"), ("fires", "on PreToolUse for Bash|Write", "on PreToolUse")),
        (hooks(prompt="Is it fine?"), ("body", "Is it safe?", "Is it fine?")),
        (hooks(prompt=""), ("removed", "prompt hook on PreToolUse for Bash|Write: Is it safe?", "", "loosens")),
        (
            hooks(url="https://me:pass@b.example/in?k=abc"),
            ("host", "url: https://a.example/in", "url: https://b.example/in?k=***", "loosens"),
        ),
        (
            hooks(token="second-secret-value"),
            ("setting", "headers.X-Team: (not shown)", "headers.X-Team: (not shown), with another value"),
        ),
    ],
)
def test_hooks_that_run_no_command(tmp_path, edits, expected):
    assert [row[1:] for row in rows(compare(tmp_path, manifest() | hooks(), edits))] == ([expected] if expected else [])


@pytest.mark.sandbox
def test_a_mod_is_run_on_the_texts_of_both_versions(tmp_path):
    def mod(test):
        hook = f"on('tool.call', {{tool: 'Bash'}}, ($, e, next) => {test} ? {{deny: 'no'}} : next(e))"
        return {"hooks/mod.js": f"export function register(on) {{ {hook} }}\n"}

    old = manifest() | {HOOKS: {"modules": ["./mod.js"]}} | mod("e.command.includes('drop table')")
    (change,) = compare(tmp_path / "a", old, mod("false")).changes
    assert (change.kind, change.old, change.new, change.loosens) == ("decision", "deny", "", True)
    assert "drop table" in change.when
    same = compare(tmp_path / "b", old, mod("e.command.indexOf('drop table') >= 0"))
    assert (same.changes, gaps(same)) == ([], [("hooks/mod.js", "mod demo")])
