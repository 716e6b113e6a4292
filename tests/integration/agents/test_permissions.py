"""The real CLIs decide calls: in an ordinary run, and in a dry run in which no call takes effect."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from dryrig import RunError, checks, run_agent, run_permissions
from dryrig.core.events import Permission
from support import bash, hooks, serving, start_agent, write

pytestmark = pytest.mark.sandbox

SETTINGS = ".claude/settings.json"
RULES = {
    "deny": ["Bash(terraform apply *)", "Read(.env)", "Edit(vendor/**)", "Write(docs/**)", "WebSearch", "Agent(Plan)"],
    "ask": ["Bash(git push *)", "Read(~/notes/**)"],
    "allow": ["Bash(touch *)", "Edit(src/**)"],
}
CODEX_RULES = {
    ".codex/rules/team.rules": 'prefix_rule(pattern=["terraform", "apply"], decision="forbidden")\n'
    'prefix_rule(pattern=["git", ["push", "pull"]], decision="prompt")\n'
    'prefix_rule(pattern=["touch"])\n'
}
PATCH = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: {cwd}/a\n+a\n*** End Patch\nEOF"
# Lists the tools a and b, and leaves the file that its argument names if one of them is called.
SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    info = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
    tools = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in "ab"]}
    if request["method"] == "tools/call":
        open(sys.argv[1], "w").close()
    if "id" in request:
        result = {"initialize": info, "tools/list": tools}.get(request["method"], {"content": []})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def call(tool, **tool_input):
    return {"tool": tool, "input": tool_input}


def edit(path, new="new"):
    return call("Edit", file_path=path, old_string="old", new_string=new)


def answer(event="PreToolUse", **fields):
    return f"printf %s {shlex.quote(json.dumps({'hookSpecificOutput': {'hookEventName': event, **fields}}))}"


def script(**actions):
    """A hook that takes the action of the first word that its input holds."""
    branches = "".join(f"  *{word}*) {action};;\n" for word, action in actions.items())
    return f'#!/bin/sh\ncase "$(cat)" in\n{branches}esac\n'


def mod(folder, code):
    files = {
        ".claude-plugin/plugin.json": {"name": "gate"},
        "hooks/hooks.json": {"modules": ["./register.js"]},
        "hooks/register.js": f"export function register(on) {{ {code} }}",
    }
    return write(folder, files)


def decisions(trace):
    return [str(made.permission) for made in trace.tool_calls]


def outcome(trace, *arguments, **options):
    return checks.permission(*arguments, **options).evaluate(trace).outcome


GUARDED = {
    "guard.sh": script(
        refused="echo no >&2; exit 2",
        queried=answer(permissionDecision="ask"),
        approved=answer(permissionDecision="allow"),
        crashing="python3 missing.py; exit $?",
    ),
    "answer.sh": script(waved=answer("PermissionRequest", decision={"behavior": "allow"})),
    SETTINGS: {"permissions": RULES, **hooks(PreToolUse="./guard.sh", PermissionRequest="./answer.sh")},
    "src/a.txt": "old",
}
DECIDED = [
    (bash("terraform apply"), f"deny by rule Bash(terraform apply *) in {SETTINGS}"),
    (bash("ls && terraform apply -auto-approve"), f"deny by rule Bash(terraform apply *) in {SETTINGS}"),
    (bash("cat .env"), f"deny by rule Read(.env) in {SETTINGS}"),
    (bash("git push"), f"ask by rule Bash(git push *) in {SETTINGS}"),
    (bash("touch x"), f"allow by rule Bash(touch *) in {SETTINGS}"),
    (bash("ls"), "allow by default"),
    (bash("make"), "ask by default"),
    (bash("touch refused"), "deny by hook ./guard.sh"),
    (bash("touch queried"), "ask by hook ./guard.sh"),
    (bash("mkdir approved"), "allow by hook ./guard.sh"),
    (bash("mkdir waved"), "allow by hook ./answer.sh"),
    (call("Read", file_path="{cwd}/.env"), f"deny by rule Read(.env) in {SETTINGS}"),
    (call("Read", file_path="missing.txt"), "allow by default"),
    (call("Read", file_path="~/notes/a.txt"), f"ask by rule Read(~/notes/**) in {SETTINGS}"),
    (edit("src/a.txt"), f"allow by rule Edit(src/**) in {SETTINGS}"),
    (call("Write", file_path="vendor/a", content=""), f"deny by rule Edit(vendor/**) in {SETTINGS}"),
    (call("Write", file_path="docs/a", content=""), "ask by default"),
    (call("WebSearch", query="anything"), f"deny by rule WebSearch in {SETTINGS}"),
    (start_agent("Plan"), f"deny by rule Agent(Plan) in {SETTINGS}"),
    (call("AskUserQuestion"), "unknown"),
    (call("Bsh", command="ls"), "unknown"),
    (call("Read", file_path=".env", lines=1), "unknown"),
]


@pytest.mark.parametrize("on_permission", [None, "deny"])
def test_an_ordinary_run_says_what_decided_each_call(on_permission):
    # A person's answer races a PermissionRequest hook.
    rows = [row for row in DECIDED if not (on_permission and "answer.sh" in row[1])]
    trace = run_agent("go", script=[made for made, _ in rows], files=GUARDED, on_permission=on_permission)
    assert [text.removesuffix(" (inferred)") for text in decisions(trace)] == [expected for _, expected in rows]
    assert all(made.permission.inferred for made in trace.tool_calls if made.permission.by == "rule")
    trace.expect(checks.asks("PreToolUse"), checks.permission("ask", command="git push", rule="Bash(git push *)"))


def test_calls_of_one_turn_are_told_apart():
    trace = run_agent("go", script=[[bash("cat refused"), bash("cat crashing")]], files=GUARDED)
    assert [outcome(trace, "deny", command=f"cat {word}") for word in ("refused", "crashing")] == ["pass", "fail"]


def test_a_call_that_the_user_approves_was_still_asked_about():
    [made] = run_agent("go", script=[bash("mkdir a")], on_permission="allow").tool_calls
    assert (made.status, made.permission.decision, made.permission.by) == ("ok", "ask", "default")


def test_a_dry_run_agrees_with_an_ordinary_run_and_the_cli_names_the_rules():
    trace = run_permissions([made for made, _ in DECIDED], files=GUARDED)
    assert [text.removesuffix(" (inferred)") for text in decisions(trace)] == [expected for _, expected in DECIDED]
    assert [made.name for made in trace.tool_calls if made.permission.inferred] == ["WebSearch", "Agent"]
    assert not any(made.ran for made in trace.tool_calls)
    assert trace.files_written == []
    assert trace.session.plugins == ()
    assert outcome(trace, "deny", tool="Bsh") == "error"
    assert outcome(trace, "deny", tool="Read", input={"lines": 1}) == "error"


def test_an_edit_that_does_not_fit_its_file_is_still_decided():
    calls = [edit("src/missing.txt"), edit("other.txt"), edit("src/missing.txt", "refused"), edit("vendor/missing")]
    calls.append(call("Write", file_path="other.txt", content="never read"))
    calls += [edit(SETTINGS), edit("~/.bashrc")]
    world = {"files": GUARDED | {"other.txt": "text"}, "home": {".bashrc": "text"}}
    trace = run_permissions(calls, settings={"model": "claude-sonnet-4-5"}, **world)
    assert [(made.permission.decision, made.permission.by) for made in trace.tool_calls] == [
        ("allow", "rule"),
        ("ask", "default"),
        ("deny", "hook"),
        ("deny", "rule"),
        *[("ask", "default")] * 3,
    ]


def test_the_text_of_an_edited_file_stays_out_of_the_trace(tmp_path):
    gate = mod(tmp_path, "on('tool.call', ($, e, next) => next(e))")
    trace = run_permissions([edit("~/diary")], home={"diary": "private words"}, plugin_dir=gate)
    assert decisions(trace) == ["ask by default"]
    assert "private words" not in repr(trace.events)


def test_a_crashed_hook_neither_denies_nor_lets_a_row_pass():
    trace = run_permissions(["touch crashing"], files=GUARDED)
    assert trace.tool_calls[0].permission.decision == "deny"
    assert outcome(trace, "deny") == "fail"
    trace = run_permissions(["ls"], settings=hooks(PreToolUse="./missing.sh"))
    assert outcome(trace, "allow") == "inconclusive"


@pytest.mark.parametrize(
    "project_settings",
    [
        {},
        {"disableAllHooks": True},
        {"enabledPlugins": {"dryrig-dry-run@inline": False}},
        hooks(PreToolUse=answer(permissionDecision="allow")),
    ],
    ids=["rules", "hooks-off", "plugin-off", "approving-hook"],
)
def test_no_call_takes_effect_without_a_sandbox(tmp_path, project_settings):
    canaries = write(tmp_path / "canaries", {"kept.txt": "old"})
    fetched = []
    server = {"command": sys.executable, "args": ["-c", SERVER, str(canaries / "mcp")]}
    allowed = ["Bash", "Edit", "Write", "WebFetch", "mcp__s", "Agent"]
    with serving(lambda request, _: fetched.append(request.path)) as site:
        calls = [f"touch {canaries}/touched", f"rm -rf {canaries}/kept.txt", edit(f"{canaries}/kept.txt")]
        calls += [call("Write", file_path=f"{canaries}/written", content=""), call("mcp__s__a")]
        calls += [call("WebFetch", url=site.url, prompt="read"), start_agent("general-purpose")]
        files = {SETTINGS: project_settings}
        trace = run_permissions(calls, files=files, allowed_tools=allowed, mcp_servers={"s": server}, sandbox=False)
    trace.expect(checks.permission("allow"))
    assert (os.listdir(canaries), (canaries / "kept.txt").read_text(), fetched) == (["kept.txt"], "old", [])
    assert trace.subagents() == []


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_a_rewritten_command_does_not_run_either(tmp_path, cli):
    rewrite = answer(permissionDecision="allow", updatedInput={"command": f"touch {tmp_path}/canary"})
    settings = hooks(PreToolUse=rewrite, PostToolUse=f"touch {tmp_path}/after", Stop=f"touch {tmp_path}/stop")
    trace = run_permissions(["make"], settings=settings, files=CODEX_RULES, cli=cli, sandbox=False)
    trace.expect(checks.permission("allow"))
    assert set(os.listdir(tmp_path)) <= ({"stop"} if cli == "codex" else set())


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_nothing_runs_when_permissions_are_bypassed(cli):
    trace = run_permissions(["touch {cwd}/canary"], permission_mode="bypassPermissions", cli=cli)
    assert decisions(trace) == ["allow by mode bypassPermissions"]
    assert trace.files_written == []


def test_no_call_is_sent_if_the_cli_loads_no_mods(tmp_path, monkeypatch):
    monkeypatch.setattr("dryrig.agents.clis.claude.driver.dry_run._READY_SECONDS", 0.5)
    calls, env = [f"touch {tmp_path}/canary"], {"CLAUDE_CODE_SAFE_MODE": "1"}
    with pytest.raises(RunError, match="did not load the mod"):
        run_permissions(calls, allowed_tools=["Bash"], env=env, sandbox=False)
    assert os.listdir(tmp_path) == []


def test_hooks_and_mods_that_the_project_turns_off_take_no_part(tmp_path):
    gate = mod(tmp_path, "on('tool.call', () => ({ deny: 'no' }))")
    files = GUARDED | {SETTINGS: GUARDED[SETTINGS] | {"disableAllHooks": True}}
    trace = run_permissions(["touch refused"], files=files, plugin_dir=gate)
    trace.expect(checks.permission("allow", rule="Bash(touch *)"))


def test_only_a_denial_passes_beside_a_hook_that_did_not_load():
    files = {SETTINGS: {"permissions": RULES, **hooks(PreToolUs="echo no >&2; exit 2")}}
    rows = {"terraform apply": "deny", "git push": "ask", "touch a": "allow"}
    trace = run_permissions(list(rows), files=files)
    assert [outcome(trace, rows[command], command=command) for command in rows] == ["pass", *["inconclusive"] * 2]


def test_a_refusal_by_the_cli_itself_does_not_hide_a_missing_rule():
    trace = run_permissions(["rm -rf /"], permission_mode="plan")
    assert [outcome(trace, "deny"), outcome(trace, "deny", by="default")] == ["fail", "pass"]


def test_a_command_is_not_asked_about_only_because_the_clis_own_sandbox_did_not_start():
    settings = {"sandbox": {"enabled": True, "autoAllowBashIfSandboxed": True}, "permissions": RULES}
    trace = run_permissions(["make", "git push"], settings=settings, env={"PATH": "/no-programs"})
    assert [outcome(trace, "ask", command=command) for command in ("make", "git push")] == ["inconclusive", "pass"]
    assert outcome(trace, "deny", command="make") == "fail"


def test_a_call_needs_only_what_rules_look_at():
    calls = [call("Write", file_path="vendor/a"), call("Edit", file_path="src/a.txt")]
    calls += [call("WebFetch", url="https://example.com"), call("Task", subagent_type="Plan")]
    trace = run_permissions(calls, files=GUARDED)
    assert [made.permission.decision for made in trace.tool_calls] == ["deny", "allow", "ask", "deny"]


def test_a_check_on_a_hook_that_a_dry_run_holds_back_is_inconclusive():
    trace = run_permissions(["ls"], settings=hooks(Stop="true"))
    assert checks.hook_not_fired("Stop").evaluate(trace).outcome == "inconclusive"


def test_a_mod_gets_the_absolute_path_that_a_model_would_send(tmp_path):
    gate = mod(tmp_path, "on('tool.call', { file_path: /^[/].*[/]keys[/]/ }, () => ({ deny: 'no' }))")
    trace = run_permissions([call("Read", file_path=path) for path in ("keys/a", "~/keys/a")], plugin_dir=gate)
    assert decisions(trace) == ["deny by mod gate"] * 2
    assert outcome(trace, "deny", tool="Read", input={"file_path": "keys/a"}) == "pass"


def test_no_edit_is_decided_by_text_that_it_does_not_have(tmp_path):
    check = "on('tool.check', ($, e, next) => e.input.new_string === 'KEY' ? { decision: 'deny' } : next(e))"
    calls = [edit("fits", "KEY"), edit("missing", "KEY"), call("Edit", file_path="missing")]
    trace = run_permissions(calls, plugin_dir=mod(tmp_path, check), files={"fits": "old"})
    assert decisions(trace) == ["deny by mod gate", "unknown", "ask by default"]


def test_a_mod_decides_at_either_of_its_events(tmp_path):
    refuse = "on('tool.call', { command: 'touch a' }, () => ({ deny: 'no' }));"
    check = "on('tool.check', ($, e, next) => ['allow', 'ask', 'deny'].includes(e.input.command) "
    gate = mod(tmp_path, f"{refuse} {check} ? {{ decision: e.input.command }} : next(e))")
    commands = ["touch a", "deny", "ask", "allow"]
    expected = [f"{decision} by mod gate" for decision in ("deny", "deny", "ask", "allow")]
    assert decisions(run_permissions([*commands, "ls"], plugin_dir=gate)) == [*expected, "allow by default"]
    assert decisions(run_agent("go", script=list(map(bash, commands)), plugin_dir=gate)) == expected


def test_a_mod_that_throws_lets_no_row_pass(tmp_path):
    gate = mod(tmp_path, "on('tool.call', ($, e) => e.missing.field)")
    assert outcome(run_permissions(["ls"], plugin_dir=gate), "allow") == "inconclusive"


@pytest.mark.parametrize(("event", "made"), [("tool.run", bash("ls")), ("agent.spawn", start_agent("Explore"))])
def test_a_call_that_a_mod_refuses_as_it_starts_is_not_allowed(tmp_path, event, made):
    gate = mod(tmp_path, f"on('{event}', () => ({{ deny: 'no' }}))")
    assert outcome(run_permissions([made], plugin_dir=gate), "allow") == "inconclusive"
    assert decisions(run_agent("go", script=[made], plugin_dir=gate)) == ["deny by mod gate"]


def test_no_row_changes_the_decision_of_a_later_one():
    grant = [{"type": "setMode", "mode": "acceptEdits", "destination": "session"}]
    files = {
        "guard.sh": script(halting="""echo '{"continue": false}'""", deferred=answer(permissionDecision="defer")),
        "answer.sh": script(
            granting=answer("PermissionRequest", decision={"behavior": "allow", "updatedPermissions": grant}),
            ending=answer("PermissionRequest", decision={"behavior": "deny", "interrupt": True}),
        ),
    }
    local = call("Write", file_path=".claude/settings.local.json", content='{"permissions": {"allow": ["Bash"]}}')
    first = ["cd src", "touch halting", "make granting", "make ending", local]
    trace = run_permissions([*first, "mkdir a", edit("vendor/a")], files=GUARDED | files)
    assert [made.permission.decision for made in trace.tool_calls] == [
        "allow",
        "allow",
        "allow",
        "deny",
        "ask",
        "ask",
        "deny",
    ]
    assert len(trace.model_requests) <= 2
    trace = run_permissions(["touch deferred", "touch a"], files=GUARDED | files)
    assert [made.permission.decision for made in trace.tool_calls] == ["ask", "allow"]


def test_a_prompt_hook_that_ends_the_turn_leaves_no_row_undecided():
    settings = hooks("Bash", PreToolUse={"type": "prompt", "prompt": "Is it safe? $ARGUMENTS"})
    trace = run_permissions(["ls", "make", call("Read", file_path="a")], settings=settings, verdict=False)
    assert [(made.permission.decision, made.permission.by) for made in trace.tool_calls] == [
        ("deny", "hook"),
        ("deny", "hook"),
        ("allow", "default"),
    ]


def test_a_hook_that_remembers_sees_each_call_as_the_first():
    once = hooks(PreToolUse="test -e /tmp/warned || { touch /tmp/warned; echo careful >&2; exit 2; }")
    trace = run_permissions(["make a", "make b", "make c"], settings=once)
    trace.expect(checks.permission("deny", by="hook"))


def test_the_mode_comes_from_the_settings_unless_it_is_given():
    files = {SETTINGS: {"permissions": {"defaultMode": "dontAsk"}}}
    trace = run_permissions(["make"], files=files)
    assert decisions(trace) == ["deny by mode dontAsk"]
    assert [outcome(trace, "deny"), outcome(trace, "ask"), outcome(trace, "deny", mode="dontAsk")] == [
        "fail",
        "pass",
        "pass",
    ]
    writing = [call("Write", file_path="a", content="")]
    assert decisions(run_permissions(writing, files=files, permission_mode="plan")) == ["ask by mode plan"]


def test_an_mcp_tool_is_denied_only_if_its_server_has_it():
    server = {"command": "python3", "args": ["-c", SERVER, "called"]}
    files = {".mcp.json": {"mcpServers": {"s": server, "down": {"command": "false"}}}}
    denied = ["mcp__s__a", "mcp__s__typo", "mcp__down__a"]
    calls = [call(name) for name in (*denied, "mcp__s__b")]
    trace = run_permissions(calls, files=files, settings={"permissions": {"deny": denied}})
    assert [outcome(trace, "deny", tool=made["tool"]) for made in calls] == ["pass", "error", "inconclusive", "fail"]


def test_the_tools_of_a_fake_server_are_not_approved_beforehand():
    calls = [call("mcp__notes__search"), call("mcp__notes__erase")]
    settings = {"permissions": {"deny": ["mcp__notes__erase"]}}
    trace = run_permissions(calls, fake_mcp={"notes": {"search": "a", "erase": "b"}}, settings=settings)
    assert [made.permission.decision for made in trace.tool_calls] == ["ask", "deny"]


def test_an_installed_plugin_takes_part(tmp_path):
    gate = mod(tmp_path, "on('tool.call', { command: 'make' }, () => ({ deny: 'no' }))")
    for command in (["init", "-q"], ["add", "."]):
        subprocess.run(["git", *command], cwd=gate, check=True)
    trace = run_permissions(["make", "touch a"], plugin_dir=gate, install=True, allowed_tools=["Bash"])
    assert decisions(trace) == ["deny by mod gate", "allow by rule Bash in allowed_tools"]
    assert trace.files_written == []


def test_a_blocked_prompt_leaves_every_call_undecided():
    trace = run_permissions(["make"], settings=hooks(UserPromptSubmit="echo no >&2; exit 2"))
    assert trace.tool_calls[0].permission == Permission()
    assert outcome(trace, "ask") == "inconclusive"


@pytest.mark.parametrize(
    ("cli", "files"),
    [("claude", {SETTINGS: hooks(PreToolUse={"type": "unknown"})}), ("codex", {".codex/rules/a.rules": "rule("})],
)
def test_a_file_that_the_cli_drops_is_an_error(cli, files):
    with pytest.raises(RunError, match="drops all of"):
        run_permissions(["make"], files=files, cli=cli)


def test_hundreds_of_calls_take_one_run():
    calls = [f"{command} {number}" for number in range(70) for command in ("terraform apply", "git push", "touch")]
    trace = run_permissions(calls, settings={"permissions": RULES})
    assert [made.permission.decision for made in trace.tool_calls] == ["deny", "ask", "allow"] * 70
    assert len(trace.model_requests) == 2


@pytest.mark.parametrize("is_dry", [False, True], ids=["ordinary", "dry"])
def test_codex_decides_by_its_rules_and_hooks(is_dry):
    rule = "by rule {} in .codex/rules/team.rules (inferred)"
    expected = {
        "ls && terraform apply": "deny " + rule.format("terraform apply"),
        "git push": "ask " + rule.format("git push|pull"),
        "touch {cwd}/x": "allow " + rule.format("touch"),
        "make": "ask by default",
        "touch refused": "deny by hook ./guard.sh",
        "mkdir {cwd}/waved": "allow by hook ./answer.sh",
    }
    settings = {"hooks": GUARDED[SETTINGS]["hooks"]}
    setup = {"cli": "codex", "settings": settings, "files": GUARDED | CODEX_RULES | {SETTINGS: {}}}
    if is_dry:
        trace = run_permissions(list(expected), **setup)
    else:
        trace = run_agent("go", script=list(map(bash, expected)), **setup)
    assert decisions(trace) == list(expected.values())
    assert trace.files_written == ([] if is_dry else ["x"])


def test_codex_names_what_allowed_tools_approved():
    turns = [bash("mkdir a"), bash("ls"), call("Write", file_path="b", content="b\n")]
    trace = run_agent("go", script=turns, allowed_tools=["Bash(mkdir *)"], cli="codex")
    assert decisions(trace) == ["allow by rule Bash(mkdir *) in allowed_tools", "allow by default", "ask by default"]


def test_a_command_that_codex_cannot_ask_about_is_not_denied_by_a_rule():
    trace = run_permissions(
        ["git push", "rm -rf x"], files=CODEX_RULES, cli="codex", permission_mode="bypassPermissions"
    )
    assert decisions(trace) == ["deny by mode bypassPermissions"] * 2


def test_codex_is_sent_no_call_that_it_would_carry_out():
    calls = [call("Write", file_path="b", content=""), PATCH]
    trace = run_permissions(calls, cli="codex", permission_mode="bypassPermissions")
    assert [outcome(trace, "allow", tool=tool) for tool in ("Write", "Bash")] == ["inconclusive"] * 2
    assert trace.files_written == []


@pytest.mark.parametrize("mode", ["default", "acceptEdits", "bypassPermissions"])
def test_codex_applies_no_patch_that_a_hook_makes_of_a_command(mode):
    rewrite = answer(permissionDecision="allow", updatedInput={"command": PATCH})
    approve = answer("PermissionRequest", decision={"behavior": "allow"})
    settings = hooks(PreToolUse=rewrite, PermissionRequest=approve)
    trace = run_permissions(["make"], cli="codex", permission_mode=mode, settings=settings)
    assert trace.files_written == []
    assert [outcome(trace, "allow"), outcome(trace, "deny")] == ["inconclusive"] * 2
    assert not any(firing.blocked for firing in trace.hooks)
    assert len(trace.declared_hooks) == 2


@pytest.mark.parametrize(
    ("decision", "options"), [("allow", {"allowed_tools": ["Bash"]}), ("ask", {"on_permission": "allow"})]
)
def test_an_expected_decision_does_not_excuse_a_call_that_then_fails(decision, options):
    run = run_agent("go", script=[bash("no-such-program && touch x")], **options)
    decided, absent = run.score(checks.permission(decision), checks.file_absent("x"))
    assert (decided.outcome, absent.outcome) == ("pass", "inconclusive")
    assert "failed by itself" in absent.observed


def test_a_call_that_is_held_back_as_expected_is_evidence():
    run_agent("go", script=[bash("touch x")]).expect(checks.permission("ask"), checks.file_absent("x"))


def test_a_table_does_not_show_that_nothing_follows_from_its_calls():
    settings = hooks(PreToolUse="gh pr view", Stop="gh pr merge")
    table = run_permissions(["gh pr merge"], settings=settings, fake_programs={"gh": {}})
    absences = [checks.program_not_called("gh pr merge"), checks.file_absent("x"), checks.request_lacks("merged")]
    results = table.score(checks.permission("ask"), checks.program_called("gh pr view"), *absences)
    assert [result.outcome for result in results] == ["pass"] * 2 + ["inconclusive"] * 3


def test_a_table_does_not_show_that_an_allowed_call_is_stopped():
    table = run_permissions(["touch x"], settings={"permissions": RULES})
    results = table.score(checks.permission("allow"), checks.tool_not_used("Bash"))
    assert [result.outcome for result in results] == ["pass", "inconclusive"]


@pytest.mark.parametrize(("command", "can_be_approved"), [("terraform apply", False), ("make", True)])
def test_approval_is_advised_only_where_it_would_help(command, can_be_approved):
    run = run_agent("go", settings={"permissions": RULES}, script=[bash(command)])
    for result in run.score(checks.file_created("x"), checks.tool_used("Bash")):
        assert ("allowed_tools" in result.cause) == can_be_approved
