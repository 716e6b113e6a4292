"""What looks like a fault and is none, and faults that repeat one cause."""

import pytest

from dryrig.audit.api import audit
from dryrig.audit.fixes.api import audit_and_fix
from support import hooks, write
from support.audits import faults

KIT = {".claude-plugin/plugin.json": {"name": "kit"}, "commands/go.md": "---\ndescription: Goes\n---\nGo.\n"}
ROOT = "${CLAUDE_PLUGIN_ROOT}"


def page(body="Go.", head=""):
    return f"---\ndescription: Guides\n{head}---\n{body}\n"


def skill(body, head=""):
    return KIT | {"skills/a/SKILL.md": page(body, head), "skills/a/assets/app.ini.template": ""}


def listing(folder):
    return skill(f"See `{folder}` for these:\n\n- `a.yaml`\n- `assets/boot.ps1` starts it\n")


def agents(caller):
    files = {f"agents/{name}.md": page() for name in ("clerk", "coach")}
    return KIT | files | {f"agents/{caller}.md": page('Task(subagent_type="clerk")')}


def servers(name):
    manifest = {"name": "kit", "mcpServers": {name: {"command": "sh", "args": [f"{ROOT}/run.sh"]}}}
    theirs = {"db": {"command": "sh", "args": ["./run.sh"], "cwd": "."}}
    return {".claude-plugin/plugin.json": manifest, ".mcp.json": {"mcpServers": theirs}, "run.sh": ""}


def in_settings(name):
    table = {"mcpServers": {"db": {"command": "sh"}}}
    return {".mcp.json": table, ".claude/settings.json": {"mcpServers": {name: {"command": "sh"}}}}


def beside_a_skill(folder):
    return {".claude/skills/a/SKILL.md": page(), f".claude/skills/{folder}/b.md": page()}


TWINS = {
    "two suffixes": ("missing-file", skill("Copy `assets/app.ini`."), skill("Copy `assets/app.ini.template`.")),
    "another folder": ("missing-file", listing("~/.claude/skills/a/"), listing("~/work/stack/")),
    "its own usage": ("unknown-agent", agents("coach"), agents("clerk")),
    "a document": ("no-description", KIT | {"agents/clerk.md": "# A"}, KIT | {"agents/README.md": "# A"}),
    "a default": ("ignored-key", skill("Go.", "user_invocable: false\n"), skill("Go.", "user_invocable: true\n")),
    "a replaced server": ("relative-path", servers("other"), servers("db")),
    "a repeated server": ("ignored-key", in_settings("other"), in_settings("db")),
    "a retired skill": ("misplaced", beside_a_skill("new"), beside_a_skill(".retired")),
}


@pytest.mark.parametrize(("code", "broken", "sound"), TWINS.values(), ids=TWINS)
def test_only_the_broken_twin_has_a_fault(tmp_path, code, broken, sound):
    assert [found.code for found in faults(audit(write(tmp_path / "broken", broken), static=True))] == [code]
    assert faults(audit(write(tmp_path / "sound", sound), static=True)) == []


@pytest.mark.parametrize(
    "files",
    [
        KIT | {"commands/b.md": page("```sh\nawk -F'|' -v since=3 '$1 >= since' log\n```")},
        skill("It calls `set_config('tenant', $1)`."),
    ],
)
def test_a_placeholder_of_another_language_is_text_and_no_miscounted_argument(tmp_path, files):
    assert [found.code for found in faults(audit(write(tmp_path, files), static=True))] == ["text-replaced"]


@pytest.mark.sandbox
def test_a_path_that_fails_only_after_a_cd_is_not_blamed_for_another_failure(tmp_path):
    write(tmp_path, {".claude/settings.json": hooks(Stop="./stop.sh"), "stop.sh": "#!/bin/sh\n"})
    (tmp_path / "stop.sh").chmod(0o644)
    found = {(finding.code, finding.severity) for finding in faults(audit(tmp_path))}
    assert found == {("not-executable", "error"), ("relative-path", "warning")}


def each(path, text):
    return {path.format(name): text.replace("NAME", name) for name in "abc"}


def three_hooks(command):
    return hooks(Stop=f"{command} a", SubagentStop=f"{command} b", UserPromptSubmit=f"{command} c")


REPEATED = {
    "unquoted-root": KIT | {"hooks/hooks.json": three_hooks(f"sh {ROOT}/run.sh"), "run.sh": ""},
    "relative-path": {".claude/settings.json": three_hooks("sh bin/run.sh"), "bin/run.sh": ""},
    "misplaced": each(".claude/skills/{}.md", page()),
    "ignored-key": each(".claude/agents/{}.md", page(head="name: NAME\nallowedTools: Read\n")),
    "instructions-unscoped": each(".claude/rules/{}.md", page(head="globs: src/*.py\n")) | {"src/a.py": ""},
    "missing-file": each(".claude/skills/{}/SKILL.md", page("See [it](../../src/a.py).")) | {"src/a.py": ""},
    "unknown-agent": KIT | {"agents/x.md": page()} | each("commands/{}.md", page('subagent_type="x"\n' * 2)),
}


@pytest.mark.parametrize("code", REPEATED)
def test_one_mistake_in_three_components_is_one_finding_whose_fix_mends_them_all(tmp_path, code):
    result = audit_and_fix(write(tmp_path, REPEATED[code]), static=True)
    assert [(found.code, len(found.components)) for found in result.fixes.fixed] == [(code, 3)]
    assert faults(result) == []


@pytest.mark.parametrize("name", "ac")
def test_ignoring_one_file_of_a_shared_finding_leaves_the_others(tmp_path, name):
    file = f".claude/skills/{name}.md"
    result = audit(write(tmp_path, REPEATED["misplaced"]), static=True, ignore=[f"misplaced:{file}"])
    assert [found.components for found in result.ignored] == [(file,)]
    assert [len(found.components) for found in faults(result)] == [2]


@pytest.mark.sandbox
@pytest.mark.parametrize(("declared", "expected"), [("@kit/sdk", []), ("@kit/other", [("mcp-failed", ("a", "b"))])])
def test_servers_that_lack_one_undeclared_node_package_share_a_finding(tmp_path, declared, expected):
    table = {name: {"command": "sh", "args": ["run.sh", name]} for name in "ab"}
    script = "echo \"Error: Cannot find module '$PWD/node_modules/@kit/sdk/a.js'\" >&2"
    files = {
        "package.json": {"dependencies": {declared: "1"}},
        "requirements.txt": "flask",
        ".claude/settings.json": {},
    }
    result = audit(write(tmp_path, files | {".mcp.json": {"mcpServers": table}, "run.sh": script}))
    assert [(found.code, found.components) for found in faults(result)] == expected
