"""The audit of permission rules, against the real CLIs."""

import json

import pytest

from dryrig import run_agent, run_permissions
from dryrig.audit.api import audit
from support import write
from support.audits import faults, statuses

pytestmark = pytest.mark.sandbox

SERVER = """
import json, sys
for line in sys.stdin:
    call = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "n", "version": "1"}},
        "tools/list": {"tools": [{"name": "recall", "inputSchema": {"type": "object", "required": ["topic"],
                                                                    "properties": {"topic": {"type": "string"}}}}]},
    }
    if "id" in call:
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": results.get(call["method"], {})}), flush=True)
"""
WITH_SERVER = {
    "server.py": SERVER,
    ".mcp.json": {"mcpServers": {"my-notes": {"command": "python3", "args": ["server.py"]}}},
}
FILES = {
    "package.json": {"scripts": {"db:seed": "true", "test": "true", "test:unit": "true"}},
    "src/a.py": "",
    "app/[id]/page.tsx": "",
    "api/config/keys.json": "{}",
    ".claude/agents/reviewer.md": "---\nname: reviewer\ndescription: Reviews\n---\nReview the change.\n",
    ".claude/skills/deploy/SKILL.md": "---\ndescription: Deploys\n---\nDeploy the site.\n",
}
HEALTHY = {
    "deny": [
        *("Bash(rm -rf *)", "Bash(sudo:*)", "Bash(curl * | sh)", "Bash(git commit *--no-verify*)", "Bash(mkfs.*)"),
        *("Read(.env)", "Read(./secrets/**)", "Read(~/.ssh/**)", "Read(//etc/shadow)", "Edit(/src/generated/)"),
        *("Read(app/\\[id\\]/**)", "WebFetch(domain:*.internal.example)", "Task(reviewer)", "Skill(deploy)", "Monitor"),
        *("Bash(run_in_background:true)", "Bash(rm -rf /*)", "Bash(echo (a) *)", "Bash(git add .env.*)"),
    ],
    "ask": ["Bash(git push:*)", "Edit(*.lock)", "WebSearch"],
    "allow": [
        *(
            "Bash(git:*)",
            "Bash(git log:*)",
            "Bash(git log --oneline *)",
            "Bash(npm run test:*)",
            "Bash(ls *)",
            "Bash(timeout 5 make:*)",
        ),
        *(
            "Bash(npm run test:* --watch)",
            "Edit(src/**)",
            "Read(//usr/share/**)",
            "WebFetch(domain:example.org)",
            "Grep",
        ),
    ],
}
# The list, the rule, its finding's code and severity after a run, and words of the cause.
FAULTY = [
    ("deny", "Write(vendor/**)", "ignored-value", "error", "only Edit"),
    ("deny", "Grep(private/**)", "ignored-value", "warning", "only Read"),
    ("allow", "Write(docs/**)", "ignored-value", "warning", "only Edit"),
    ("deny", "Read(/etc/passwd)", "rule-misses", "warning", "one slash"),
    ("deny", "Edit(//src/a.py)", "rule-misses", "warning", "is absolute"),
    ("deny", "Read($HOME/.netrc)", "rule-misses", "error", "variable"),
    ("ask", "Read(${CLAUDE_PROJECT_DIR}/infra/**)", "rule-misses", "error", "variable"),
    ("deny", "Read(**/*.{pem,key})", "rule-misses", "error", "braces"),
    ("deny", "Read(../other/**)", "rule-misses", "error", "above the project"),
    ("deny", "Edit(app/[id]/**)", "rule-misses", "error", "brackets"),
    ("deny", "Read(a.txt, b.txt)", "rule-misses", "warning", "one path"),
    ("deny", "Bash(wget:* | sh)", "rule-misses", "error", "only at the end"),
    ("deny", "Bash(git * main:*)", "rule-misses", "error", "another `*`"),
    ("deny", "Bash(kubectl (delete|drain) *)", "rule-misses", "error", "alternatives"),
    ("deny", "Bash(^terraform\\s+apply.*)", "rule-misses", "warning", "regular expression"),
    ("deny", "Bash(dd *), Bash(shred *)", "rule-misses", "error", "string of its own"),
    ("allow", "Bash(./scripts/:*)", "rule-misses", "warning", "rest of a word"),
    ("allow", "Bash(npm run db:*)", "rule-misses", "warning", "db:seed"),
    ("deny", "WebFetch(domain:example.com/admin)", "rule-misses", "error", "host's name"),
    ("deny", "Shell(rm *)", "unknown-tool", "warning", "'Bash'"),
    ("deny", "Agent(Reviewer)", "unknown-agent", "warning", "'reviewer'"),
    ("deny", "Read(config/keys.json)", "rule-too-narrow", "warning", "api/config/keys.json"),
    ("deny", "Read(**/.aws/**)", "rule-too-narrow", "warning", "home folder"),
    ("deny", "Bash(cat ~/.gnupg/:*)", "rule-too-narrow", "warning", "rest of a word"),
    ("deny", "Bash(git push origin :*)", "rule-misses", "error", "deletes a branch"),
    ("deny", "Bash(npm publish)", "rule-too-narrow", "note", "exact command"),
]
ONLY_A_RUN_SHOWS = [
    ("deny", "Bash(* > /dev/sda)", "rule-misses", "warning", "redirections"),
    ("deny", "Bash(curl*|bash*)", "rule-misses", "warning", "a space on each side"),
    ("allow", "Bash(cd * && make *)", "rule-misses", "warning", "operators"),
    ("allow", "Edit(.git/**)", "rule-misses", "warning", "does not decide"),
]
INVALID = [
    *("", "bash(ls *)", "Bash(ls", "Bash()", "Bash(:*)", "Bash(x) ", "Read(a:*)", "WebFetch(https://a.com)"),
    *("WebFetch(a.com)", "WebSearch(a*)", "mcp__a(b)", "mcp__a__b(*)", "git push", "mcp__*", "*", "mcp__a:*"),
    *("Edit(a:*)", "Write(a:*)", "Glob(a:*)", "mcp__a__b(c:d)", "mcp__a__b*", "WebFetch(*)", "WebSearch(*)"),
]


def with_rules(tmp_path, rules, files=FILES):
    return write(tmp_path, {".claude/settings.json": {"permissions": rules}, **files})


def lists_of(rows):
    return {key: [rule for decision, rule, *_ in rows if decision == key] for key in ("deny", "ask", "allow")}


def test_each_healthy_rule_is_seen_to_decide_its_call(tmp_path):
    root = with_rules(tmp_path, HEALTHY)
    result = audit(root)
    assert statuses(result, "permission") == {f"{key} {rule}": "working" for key in HEALTHY for rule in HEALTHY[key]}
    assert (faults(result), faults(audit(root, static=True)), result.exit_status()) == ([], [], 0)


@pytest.mark.parametrize("static", [False, True])
def test_each_faulty_rule_gets_one_finding_with_its_cause(tmp_path, static):
    rows = FAULTY if static else FAULTY + ONLY_A_RUN_SHOWS
    result = audit(with_rules(tmp_path, lists_of(rows)), static=static)
    for decision, rule, code, severity, cause in rows:
        [finding] = [finding for finding in result.findings if finding.component == f"{decision} {rule}"]
        assert (finding.code, cause in finding.message) == (code, True), finding
        assert finding.severity == ("warning" if static and severity == "error" else severity), finding
        assert (statuses(result, "permission")[finding.component] == "working") == (severity == "note" and not static)


def test_each_proposed_rewrite_makes_the_rule_work(tmp_path):
    found = audit(with_rules(tmp_path / "before", lists_of(FAULTY)), static=True).findings
    rewritten = [(finding.component.split()[0], edit.new) for finding in found for edit in finding.edits]
    assert len(rewritten) > 10
    result = audit(with_rules(tmp_path / "after", lists_of(rewritten)))
    assert set(statuses(result, "permission").values()) == {"working"}


@pytest.mark.parametrize("decision", ["deny", "allow"])
def test_reading_finds_the_same_invalid_rules_as_the_cli(tmp_path, decision):
    root = with_rules(tmp_path, {decision: INVALID}, {})
    complaints = run_agent("hi", plugin=root).session.skipped_settings
    skipped = [f"{decision} {rule}" for rule in INVALID if any(f'"{rule}" was skipped' in text for text in complaints)]
    assert 10 < len(skipped) < len(INVALID)
    for static in (True, False):
        found = [finding for finding in audit(root, static=static).findings if "skip" in finding.message]
        assert sorted(finding.component for finding in found) == sorted(skipped)


@pytest.mark.parametrize("static", [False, True])
def test_the_rules_that_one_rule_overrides_share_a_finding(tmp_path, static):
    rules = {"deny": ["Bash(git:*)"], "allow": ["Bash(git log *)", "Bash(git diff *)", "Bash(gitleaks *)"]}
    [finding] = faults(audit(with_rules(tmp_path, rules, {}), static=static))
    assert (finding.code, "'Bash(git:*)' wins" in finding.message) == ("rule-overridden", True)
    assert {finding.component, *finding.others} == {"allow Bash(git log *)", "allow Bash(git diff *)"}


@pytest.mark.parametrize("static", [False, True])
def test_a_dead_rule_whose_call_another_rule_covers_is_a_note(tmp_path, static):
    rules = {"deny": ["Write(vendor/**)", "Edit(vendor/**)", "Write(.env)", "Read(.env)"]}
    result = audit(with_rules(tmp_path, rules, {}), static=static)
    assert [finding.severity for finding in result.findings if finding.code == "ignored-value"] == ["note"]
    assert statuses(result, "permission")["deny Write(.env)"] == "not-exercised"


def test_a_rule_is_not_working_if_its_call_is_decided_the_same_without_it(tmp_path):
    result = audit(with_rules(tmp_path, {"allow": ["Read(src/**)"], "deny": ["TodoWrite", "mcp__elsewhere"]}, {}))
    assert set(statuses(result, "permission").values()) == {"not-exercised"}
    assert (faults(result), result.exit_status()) == ([], 0)


def test_a_hook_or_a_mode_does_not_decide_in_the_place_of_a_rule(tmp_path):
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": "echo no >&2; exit 2"}]}]}
    settings = {"hooks": hooks, "permissions": {"defaultMode": "dontAsk", "deny": ["Write(vendor/**)"]}}
    result = audit(write(tmp_path, {".claude/settings.json": settings}))
    assert statuses(result, "permission") == {"deny Write(vendor/**)": "broken"}


def test_mcp_rules_are_compared_with_the_tools_that_the_server_lists(tmp_path):
    deny = ["mcp__my-notes__recall", "mcp__my-notes__recal", "mcp__my_notes__recall"]
    result = audit(with_rules(tmp_path / "deny", {"deny": deny}, WITH_SERVER))
    assert list(statuses(result, "permission").values()) == ["working", "suspect", "suspect"]
    assert [edit.new for finding in faults(result) for edit in finding.edits] == [deny[0], deny[0]]
    result = audit(with_rules(tmp_path / "allow", {"allow": ["mcp__my-notes", "mcp__my-notes__*"]}, WITH_SERVER))
    assert list(statuses(result, "permission").values()) == ["working", "working"]


def test_no_command_of_a_rule_is_carried_out(tmp_path):
    proof = tmp_path / "proof"
    result = audit(with_rules(tmp_path / "project", {"allow": [f"Bash(touch {proof})"]}, {}), sandbox=False)
    assert statuses(result, "permission")
    assert not proof.exists()


def test_rules_on_one_line_keep_their_own_status(tmp_path):
    text = json.dumps({"permissions": {"deny": ["Write(a)", "Edit(b)"]}, "modell": "opus"})
    result = audit(write(tmp_path, {".claude/settings.json": text}))
    assert statuses(result, "permission") == {"deny Write(a)": "broken", "deny Edit(b)": "working"}


@pytest.mark.parametrize("static", [False, True])
def test_all_that_a_voided_file_declares_is_broken_and_the_rest_is_still_tried(tmp_path, static):
    text = '{"permissions": {"deny": ["Read(a)",]}, "hooks": {"Stop": []}, "statusLine": {}}'
    result = audit(write(tmp_path, {".claude/settings.json": text, "CLAUDE.md": "Be brief.\n"}), static=static)
    assert [finding.code for finding in faults(result)] == ["settings-void"]
    assert {item.kind for item in result.components if item.status == "broken"} == {"permission", "hook", "statusline"}
    assert statuses(result, "instructions") == {"CLAUDE.md": "not-exercised" if static else "working"}


def test_a_server_in_the_settings_is_broken(tmp_path):
    result = audit(write(tmp_path, {".claude/settings.json": WITH_SERVER[".mcp.json"]}), static=True)
    assert (statuses(result, "mcp"), result.exit_status()) == ({"my-notes": "broken"}, 1)


@pytest.mark.parametrize("static", [False, True])
def test_codex_rules_are_tried_on_their_own_commands(tmp_path, static):
    rules = """
prefix_rule(pattern=["terraform", ["apply", "destroy"]], decision="forbidden")
prefix_rule(pattern=["git"], decision="allow")
prefix_rule(pattern=["git", "log"], decision="allow")
prefix_rule(pattern=["git", "push"], decision="prompt")
prefix_rule(pattern=["git", "push", "origin"], decision="allow")
prefix_rule(pattern=["npm publish"], decision="forbidden")
prefix_rule(pattern=["rm", "*"], decision="forbidden")
"""
    result = audit(write(tmp_path, {".codex/rules/team.rules": rules}), cli="codex", static=static)
    found = sorted((finding.line, finding.code) for finding in faults(result))
    assert found == [(6, "rule-overridden"), (7, "rule-misses"), (8, "rule-misses")]
    expected = ["not-exercised"] * 7 if static else [*["working"] * 4, "suspect", "broken", "broken"]
    assert list(statuses(result, "permission").values()) == expected


@pytest.mark.parametrize(("extra", "static"), [('decision="deny"', True), ('match=["other"]', False)])
def test_one_invalid_codex_rule_breaks_them_all(tmp_path, extra, static):
    rules = f'prefix_rule(pattern=["ls"])\nprefix_rule(pattern=["rm"], {extra})\n'
    result = audit(write(tmp_path, {".codex/rules/team.rules": rules}), cli="codex", static=static)
    assert [finding.code for finding in faults(result)] == ["settings-void"]
    assert set(statuses(result, "permission").values()) == {"broken"}


def test_a_dry_run_denies_a_change_to_a_file_that_may_not_be_read():
    calls = [{"tool": tool, "input": {"file_path": ".env"}} for tool in ("Write", "Edit")]
    trace = run_permissions(calls, settings={"permissions": {"deny": ["Read(.env)"], "allow": ["Edit", "Write"]}})
    assert [(call.permission.decision, call.permission.name) for call in trace.tool_calls] == [
        ("deny", "Read(.env)")
    ] * 2


def test_a_dead_allow_rule_beside_its_live_twin_is_a_note_even_if_the_cli_still_asks(tmp_path):
    rules = ["Edit(**/.claude/**)", "Write(**/.claude/**)"]
    result = audit(write(tmp_path, {".claude/settings.json": {"permissions": {"allow": rules}}}))
    assert [finding.code for finding in faults(result)] == ["rule-misses"]
