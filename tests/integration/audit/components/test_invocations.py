"""Skills, commands, agents and MCP servers, as the real CLI shows them."""

import pytest

from dryrig import run_agent
from dryrig.agents.clis.claude.components import invocations
from dryrig.audit.api import audit
from support import DATA, bash, hooks, start_agent, write

SERVER = (DATA / "faults/mcp-relative-path/fixed/server.py").read_text()
ROOT = "${CLAUDE_PLUGIN_ROOT}"
MANIFEST = {".claude-plugin/plugin.json": {"name": "demo"}}
WORKS = ("working", [])
UNTRIED = ("not-exercised", [])


def markdown(body="Follow these instructions closely.", **fields):
    header = "".join(
        f"{key.replace('_', '-')}: {value}\n" for key, value in {"description": "Helps.", **fields}.items()
    )
    return f"---\n{header}---\n{body}\n"


def python(*args, **more):
    return {"command": "python3", "args": list(args), **more}


def verdicts(result):
    """Each component's status, with the codes of its errors and warnings."""
    faults = [finding for finding in result.findings if finding.severity != "note"]
    return {
        found.name.removeprefix("demo:"): (
            found.status,
            [fault.code for fault in faults if fault.component == found.name],
        )
        for found in result.components
    }


PARTS = {
    "skills/plain/SKILL.md": (markdown(), WORKS),
    "skills/typed/SKILL.md": (markdown(disable_model_invocation="true"), WORKS),
    "skills/forks/SKILL.md": (markdown(context="fork", agent="demo:reader"), WORKS),
    "skills/linked/SKILL.md": (markdown(f"Run {ROOT}/server.py; for example, see [this](nowhere.md)."), WORKS),
    "skills/unprefixed/SKILL.md": (markdown(context="fork", agent="reader"), ("suspect", ["unknown-agent"])),
    "skills/unforked/SKILL.md": (markdown(agent="demo:reader"), ("suspect", ["ignored-key"])),
    "skills/wordy/SKILL.md": (markdown(description="word " * 400), ("suspect", ["description-cut"])),
    "skills/blank/SKILL.md": (markdown(""), ("suspect", ["empty-body"])),
    "skills/dangling/SKILL.md": (markdown("Read [the rules](rules.md)."), ("suspect", ["missing-file"])),
    "skills/unbraced/SKILL.md": (markdown("Run $CLAUDE_PLUGIN_ROOT/server.py"), ("suspect", ["unexpanded-variable"])),
    "commands/status.md": (markdown("It is !`git log -1`", allowed_tools="Bash(git log *)"), WORKS),
    "commands/unapproved.md": (markdown("It is !`touch x`"), ("suspect", ["inline-command-refused"])),
    "commands/scriptless.md": (
        markdown(f"!`{ROOT}/gone`", allowed_tools="Bash"),
        ("broken", ["inline-command-failed"]),
    ),
    "commands/choosy.md": (markdown("It is !`cat package.json`", allowed_tools="Bash"), UNTRIED),
    "commands/relative.md": (markdown("!`sh bin/state.sh`", allowed_tools="Bash"), ("broken", ["relative-path"])),
    "commands/mention.md": (markdown("Follow @bin/state.sh closely."), ("suspect", ["relative-path"])),
    "commands/braces.md": (markdown("Fix the issue {{args}} now."), ("suspect", ["unexpanded-variable"])),
    "commands/delegates.md": (markdown('Use subagent_type: "reader".'), ("suspect", ["unknown-agent"])),
    "commands/foreign.md": (markdown('Use subagent_type: "other:reader", or subagent_type="demo:reader".'), WORKS),
    "commands/wary.md": (markdown('Do not use subagent_type: "demo:plain"; it is a skill.'), WORKS),
    "commands/calls.md": (markdown("Call mcp__good__mark first."), ("suspect", ["unknown-tool"])),
    "commands/taken.md": (markdown(), ("broken", ["body-lost"])),
    "agents/reader.md": (markdown(tools="Read, LS, mcp__plugin_demo_good__mark", skills="plain", model="haiku"), WORKS),
    "agents/isolated.md": (markdown(isolation="worktree"), WORKS),
    "agents/lower.md": (markdown(tools="read, grep"), ("broken", ["unknown-tool"])),
    "agents/alien.md": (markdown(tools="Telescope"), ("broken", ["call-failed"])),
    "agents/short.md": (markdown(tools="Read, mcp__good__mark"), ("suspect", ["unknown-tool"])),
    "agents/wishful.md": (markdown(tools="Read, mcp__plugin_demo_good__merk"), ("suspect", ["unknown-tool"])),
    "agents/elsewhere.md": (markdown(tools="mcp__github__search"), UNTRIED),
    "agents/misspelt.md": (markdown(model="sonet"), ("suspect", ["unknown-model"])),
    "agents/unskilled.md": (markdown(skills="plane"), ("suspect", ["unknown-skill"])),
}
SERVERS = {
    "good": (python(f"{ROOT}/server.py"), WORKS),
    "toolless": (python(f"{ROOT}/toolless.py"), ("suspect", ["mcp-failed"])),
    "crashes": (python("-c", "1/0"), ("broken", ["mcp-failed"])),
    "schemaless": (python(f"{ROOT}/schemaless.py"), ("broken", ["mcp-failed"])),
    "unsplit": ({"command": f"python3 {ROOT}/server.py"}, ("broken", ["mcp-failed"])),
    "optionless": (python(f"{ROOT}/server.py", "${user_config.key}"), ("broken", ["unknown-option"])),
    "rootless": (python("${PLUGIN_ROOT}/server.py"), ("broken", ["mcp-failed"])),
    "undeclared": (python("-c", "import no_such_package"), ("suspect", ["mcp-failed"])),
    "uninstalled": (python("-m", "no_such_package"), UNTRIED),
    "secretive": (python("-c", "import os; os.environ['DEMO_TOKEN']"), UNTRIED),
    "modern": (python("-c", "exit('/usr/bin/node: bad option: --experimental-strip-types')"), UNTRIED),
    "shimmed": (python("-c", "exit('at /shims/python3.12\\npyenv: python3.12: command not found')"), UNTRIED),
    "vendored": (python("-c", "exit(\"Cannot find module '/a/node_modules/b/c.js'\")"), ("suspect", ["mcp-failed"])),
    "unset": (python("-c", "exit(1)", env={"KEY": "${DEMO_KEY}"}), UNTRIED),
    "absent": ({"command": "no-such-program"}, UNTRIED),
    "downloads": ({"command": f"{ROOT}/bin/npx", "args": ["some-server"]}, UNTRIED),
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    files = {
        **MANIFEST,
        **{name: text for name, (text, _) in PARTS.items()},
        ".mcp.json": {"mcpServers": {name: config for name, (config, _) in SERVERS.items()}},
        "server.py": SERVER,
        "schemaless.py": SERVER.replace("inputSchema", "input_schema"),
        "toolless.py": SERVER.replace('{"tools": {}}', "{}"),
        "bin/state.sh": "echo fine",
        "bin/npx": "#!/bin/sh\nexit 1",
        "workflows/taken.js": "export const meta = {name: 'taken', description: 'A workflow.'}\n",
    }
    return audit(write(tmp_path_factory.mktemp("mixed"), files))


@pytest.mark.sandbox
@pytest.mark.parametrize("name", [*PARTS, *SERVERS])
def test_each_component_gets_its_own_verdict(mixed, name):
    short = name.split("/")[1].removesuffix(".md") if name in PARTS else name
    assert verdicts(mixed)[short] == (PARTS | SERVERS)[name][1]


@pytest.mark.sandbox
def test_findings_name_the_cause(mixed):
    said = {finding.component: f"{finding.message} {finding.fix}" for finding in mixed.findings}
    assert "ZeroDivisionError" in said["crashes"]
    assert "in `args`" in said["unsplit"]
    assert "workflow of the same name" in said["demo:taken"]
    assert "mcp__plugin_demo_good__mark" in said["demo:short"]
    assert "context-size" in [finding.code for finding in mixed.findings]


@pytest.mark.sandbox
def test_a_plugins_hooks_do_not_make_its_other_components_look_broken(tmp_path):
    refusals = hooks(PreToolUse="echo no >&2; exit 2", UserPromptSubmit="echo no >&2; exit 2")
    parts = dict.fromkeys(("skills/a/SKILL.md", "commands/b.md", "agents/c.md"), markdown())
    found = verdicts(audit(write(tmp_path, {**MANIFEST, **parts, "hooks/hooks.json": refusals})))
    assert [found[name] for name in "abc"] == [WORKS] * 3


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("matcher", "codes"),
    [
        ("mcp__files__.*", ["never-fires"]),
        ("mcp__plugin_demo_files__merk", ["unknown-tool"]),
        ("mcp__plugin_demo_files__mark", []),
    ],
)
def test_a_hook_on_the_plugins_own_server_must_name_its_tools_as_the_cli_does(tmp_path, matcher, codes):
    files = {".mcp.json": {"files": python(f"{ROOT}/server.py")}, "server.py": SERVER}
    result = audit(
        write(tmp_path, {**MANIFEST, **files, "hooks/hooks.json": hooks(matcher, PreToolUse="date >>calls.log")})
    )
    assert [finding.code for finding in result.findings if finding.severity != "note"] == codes
    call = {"tool": "mcp__plugin_demo_files__mark", "input": {"name": "x"}}
    run = run_agent("go", plugin_dir=tmp_path, allowed_tools=[call["tool"]], script=[call])
    assert bool(run.hooks) == (not codes) == (result.plugins[0].status == "working")


@pytest.mark.sandbox
def test_a_hook_that_prints_its_own_event_is_no_fault(tmp_path):
    result = audit(write(tmp_path, {**MANIFEST, "hooks/hooks.json": hooks(Stop="cat")}))
    assert (result.plugins[0].status, [item for item in result.findings if item.severity != "note"]) == (
        "not-exercised",
        [],
    )


def test_a_plugin_with_all_its_parts_in_the_project_folder_brings_nothing(tmp_path):
    result = audit(write(tmp_path, {**MANIFEST, ".claude/skills/a/SKILL.md": markdown()}), static=True)
    assert [(found.code, found.file) for found in result.findings if found.severity == "error"] == [
        ("misplaced", ".claude")
    ]


@pytest.mark.sandbox
def test_a_component_that_hangs_holds_up_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(invocations, "BASE_SECONDS", 8)
    parts = {"commands/a.md": markdown("!`sleep 100`", allowed_tools="Bash"), "commands/b.md": markdown()}
    result = audit(write(tmp_path, {**MANIFEST, **parts}))
    assert verdicts(result) == {"a": UNTRIED, "b": WORKS}
    assert result.exit_status() == 3


@pytest.mark.sandbox
def test_a_plugin_that_is_off_by_default_and_needs_another_is_still_exercised(tmp_path):
    manifest = {"name": "demo", "defaultEnabled": False, "dependencies": ["other"]}
    result = audit(write(tmp_path, {".claude-plugin/plugin.json": manifest, "skills/a/SKILL.md": markdown()}))
    assert verdicts(result) == {"a": WORKS}
    assert result.exit_status(strict=True) == 0


@pytest.mark.sandbox
def test_a_project_is_audited_with_its_settings_and_instructions(tmp_path):
    files = {
        ".claude/skills/a/SKILL.md": markdown(),
        ".claude/commands/b.md": markdown(),
        ".claude/agents/c.md": markdown(name="c"),
        ".claude/settings.json": {"permissions": {"deny": ["Bsh(rm *)", "Write(.env)"], "allow": ["Bash(ls"]}},
        ".mcp.json": {"mcpServers": {"d": python("server.py")}},
        "server.py": SERVER,
        "CLAUDE.md": "Follow @docs/style.md, and not `@other.md`.",
    }
    result = audit(write(tmp_path, files))
    assert [verdicts(result)[name] for name in "abcd"] == [WORKS] * 4
    faults = {finding.code: finding.message for finding in result.findings if finding.severity != "note"}
    assert faults.keys() == {"unknown-tool", "ignored-value", "setting-skipped", "missing-file"}
    assert "Bash(ls" in faults["setting-skipped"]
    assert "docs/style.md" in faults["missing-file"]


@pytest.mark.sandbox
def test_what_reading_calls_ineffective_has_no_effect_in_the_real_cli(tmp_path):
    files = {
        **MANIFEST,
        "CLAUDE.md": "House rule 7141.",
        "settings.json": {"permissions": {"deny": ["Bash"]}, "env": {"FROM_PLUGIN": "yes"}, "model": "haiku"},
        "agents/a.md": markdown(model="sonet"),
    }
    codes = [found.code for found in audit(write(tmp_path, files), static=True).findings if found.severity == "warning"]
    assert sorted(codes) == ["ignored-in-plugin"] * 4 + ["unknown-model"]
    script = [bash("echo $FROM_PLUGIN$CLAUDE_PLUGIN_ROOT. > seen"), start_agent("demo:a")]
    run = run_agent("go", plugin_dir=tmp_path, allowed_tools=["Bash", "Agent"], script=script)
    assert run.file("seen") == ".\n"
    assert "7141" not in run.model_requests[0].text
    assert "haiku" not in run.model_requests[0].model
    assert run.subagents("demo:a")[0].model_requests[0].model == "sonet"


@pytest.mark.sandbox
def test_matchers_that_reading_calls_idle_or_ignored_are_so_in_the_real_cli(tmp_path):
    declared = [("SubagentStop", "a"), ("SubagentStop", "demo:a"), ("UserPromptSubmit", "deploy")]
    declared += [("PreToolUse", "Shell|MultiEdit"), ("PreToolUse", "Shell|Bash")]
    table = {}
    for number, (event, matcher) in enumerate(declared):
        table.setdefault(event, []).extend(hooks(matcher, **{event: f"echo {number} >&2"})["hooks"][event])
    write(tmp_path, {**MANIFEST, "agents/a.md": markdown(), "hooks/hooks.json": {"hooks": table}})
    warned = [found.code for found in audit(tmp_path, static=True).findings if found.severity == "warning"]
    assert warned == ["never-fires", "ignored-key", "never-fires"]
    edit = {"tool": "MultiEdit", "input": {"file_path": "{cwd}/x", "edits": []}}
    script = [bash("true"), edit, start_agent("demo:a")]
    run = run_agent("go", plugin_dir=tmp_path, allowed_tools=["Bash", "Agent"], script=script)
    assert {firing.stderr.strip() for firing in run.hooks} == {"1", "2", "4"}


def test_a_skill_that_a_command_reads_from_where_it_lies_is_not_misplaced(tmp_path):
    def severities(body):
        write(tmp_path, {**MANIFEST, "skills/de/plan/SKILL.md": markdown(), "commands/plan.md": markdown(body)})
        return [found.severity for found in audit(tmp_path, static=True).findings if found.code == "misplaced"]

    assert severities("Make a plan.") == ["error"]
    assert severities(f"Follow {ROOT}/skills/de/plan/SKILL.md") == ["note"]
