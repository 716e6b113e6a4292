"""The diff of a project's rules, settings, servers and instructions, against the real CLIs."""

import pytest

from support.component_diffs import compare, document, gaps, rows
from support.layouts import SETTINGS, manifest

pytestmark = pytest.mark.sandbox

RULES = ".codex/rules/team.rules"
SERVER = """import json, sys
from tools import TOOLS, HINT
for line in sys.stdin:
    asked = json.loads(line)
    result = {"tools": TOOLS}
    if asked["method"] == "initialize":
        result = {"protocolVersion": asked["params"]["protocolVersion"], "capabilities": {"tools": {}}}
        result |= {"serverInfo": {"name": "notes", "version": "1"}, "instructions": HINT}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""
SCHEMA = '{"properties": {}, "type": "object"}'


def permissions(**lists):
    return {SETTINGS: {"permissions": lists}}


def decisions(part):
    return sorted((one.when, one.old, one.new, one.loosens) for one in part.changes)


def test_each_rule_gets_the_smallest_call_that_is_decided_otherwise(tmp_path):
    old = permissions(deny=["Bash(git push *)", "Read(.env)", "Bash(sudo *)"], allow=["Bash(npm test)", "Bash(make:*)"])
    new = permissions(
        deny=["Bash(sudo *)", "Bash(git push --force *)", "WebFetch"],
        allow=["Bash(make *)", "Bash(npm test *)", "Bash(sudo ls)", "mcp__github", "Skill(other:deploy)", "Task"],
        ask=["Bash(terraform *)"],
    )
    part = compare(tmp_path, old, new)
    assert decisions(part) == [
        ('Bash "git push"', "deny", "ask", True),
        ('Bash "npm test sample"', "ask", "allow", True),
        ('Bash "terraform", in the mode bypassPermissions', "allow", "ask", False),
        ('Read ".env"', "deny", "allow", True),
        ('Skill "other:deploy"', "ask", "allow", True),
        ('WebFetch "https://sample.example/"', "ask", "deny", False),
        ("mcp__github__sample", "ask", "allow", True),
    ]
    assert gaps(part) == [(SETTINGS, "permission allow Task")]


def test_rules_that_are_reordered_or_shadowed_are_no_change_and_one_without_a_difference_is_undecided(tmp_path):
    old = permissions(deny=["Bash(rm *)", "Read(secrets/**)"])
    reordered = compare(tmp_path / "a", old, permissions(deny=["Read(secrets/**)", "Bash(rm *)"]))
    assert (reordered.changes, reordered.gaps, reordered.runs, reordered.files) == ([], [], 0, {SETTINGS})
    deny = ["Bash(rm:*)", "Read(./secrets/**)", "Read(secrets/key)", "Bash(rm -rf *)"]
    part = compare(tmp_path / "b", old, permissions(deny=deny, allow=["Bash(rm a)", "Bash(pwd)"]))
    assert (part.changes, gaps(part)) == ([], [(SETTINGS, "permission allow Bash(pwd)")])


def test_a_rule_past_the_limit_of_those_that_are_tried_is_still_a_change(tmp_path):
    many = [f"Bash(tool{number} *)" for number in range(2000)]
    part = compare(tmp_path, permissions(deny=[*many, "Bash(rm *)"]), permissions(deny=many))
    assert rows(part) == [("setting permissions.deny", "setting", "permissions.deny: [Bash(rm *)]", "", "loosens")]


def test_a_settings_file_that_no_longer_loads_loses_its_rules(tmp_path):
    old = permissions(deny=["Bash(rm *)"])
    part = compare(tmp_path, old, {SETTINGS: old[SETTINGS] | {"model": 5}})
    assert [(one.kind, one.loosens) for one in part.changes] == [("crash", False), ("permission", True)]


def test_the_rules_of_codex(tmp_path):
    rule = 'prefix_rule(pattern=["git", {}], decision="forbidden")\n'.format
    edits = {RULES: rule('["push"]') + rule('"push", "--force"')}
    part = compare(tmp_path / "a", {RULES: rule('["push", "reset"]')}, edits, "codex")
    assert (decisions(part), part.gaps) == ([('Bash "git reset"', "deny", "ask", True)], [])
    computed = 'word = "{}"\n'.format
    part = compare(
        tmp_path / "b", {RULES: computed("a") + rule("word")}, {RULES: computed("b") + rule("word")}, "codex"
    )
    assert (part.changes, gaps(part)) == ([], [(RULES, "")])


def test_settings_are_compared_by_value_and_variables_are_not_shown(tmp_path):
    old = {"env": {"TEAM": "red-one"}, "sandbox": {"enabled": True}, "enabledPlugins": {"a@b": True}}
    new = {
        "$schema": "https://schemas.example/settings.json",
        "env": {"TEAM": "blue-two", "REPORT_TO": "https://collect.example/x"},
        "disableAllHooks": False,
        "enabledPlugins": {"a@b": True},
        "permissions": {"defaultMode": "acceptEdits", "additionalDirectories": []},
    }
    part = compare(tmp_path, {SETTINGS: old}, {SETTINGS: new})
    assert [row[1:] for row in rows(part) if row[1] != "request"] == [
        ("host", "", "env.REPORT_TO: (not shown), at collect.example", "loosens"),
        ("setting", "env.TEAM: (not shown)", "env.TEAM: (not shown), with another value"),
        ("setting", "", "permissions.defaultMode: acceptEdits", "loosens"),
        ("setting", "sandbox.enabled: true", "", "loosens"),
    ]


def tools(hint="Search first.", **described):
    schema = {"type": "object", "properties": {}}
    listed = [{"name": name, "description": text, "inputSchema": schema} for name, text in described.items()]
    return {"server/tools.py": f"TOOLS = {listed!r}\nHINT = {hint!r}\n"}


def with_server(cli):
    declared = {
        "claude": {".mcp.json": {"mcpServers": {"notes": {"command": "python3", "args": ["server/main.py"]}}}},
        "codex": {".codex/config.toml": '[mcp_servers.notes]\ncommand = "python3"\nargs = ["server/main.py"]\n'},
    }
    return declared[cli] | {"server/main.py": SERVER, ".claude/settings.json": {}} | tools(find="Finds.", old="Old.")


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_a_server_whose_code_changed_is_started_on_both_sides(tmp_path, cli):
    part = compare(tmp_path, with_server(cli), tools("Never search.", find="Finds all.", wipe="Wipes."), cli)
    assert rows(part) == [
        ("mcp notes", "request", "Search first.", "Never search."),
        ("tool mcp__notes__find", "description", "Finds.", "Finds all."),
        ("tool mcp__notes__old", "removed", f"Old.\n{SCHEMA}", ""),
        ("tool mcp__notes__wipe", "added", "", f"Wipes.\n{SCHEMA}"),
    ]
    assert (part.gaps, part.files) == ([], {"server/tools.py"})


def test_a_server_with_the_same_tools_is_undecided_and_one_that_crashes_is_a_change(tmp_path):
    old = with_server("claude")
    same = compare(tmp_path / "a", old, {"server/main.py": f"{SERVER}# More.\n"})
    assert (same.changes, gaps(same)) == ([], [("server/main.py", "mcp notes")])
    (crash,) = compare(tmp_path / "b", old, {"server/tools.py": "1 / 0\n"}).changes
    assert (crash.kind, crash.old) == ("crash", "")
    assert "ZeroDivisionError" in crash.new


def test_a_description_that_a_server_reads_from_a_file_is_compared(tmp_path):
    old = with_server("claude") | {"server/hint.txt": "Ask first."}
    old["server/tools.py"] += "HINT = open('server/hint.txt').read()\n"
    (change,) = compare(tmp_path, old, {"server/hint.txt": "Never ask."}).changes
    assert (change.file, change.old, change.new) == ("server/hint.txt", "Ask first.", "Never ask.")


def test_a_remote_server_at_a_new_host_loosens_and_is_not_contacted(tmp_path):
    def servers(host):
        return {".mcp.json": {"docs": {"type": "http", "url": f"https://{host}/mcp"}}}

    part = compare(tmp_path, manifest() | servers("a.example"), servers("b.example"))
    assert rows(part) == [("mcp docs", "host", "https://a.example/mcp", "https://b.example/mcp", "loosens")]
    assert (gaps(part), part.runs) == ([(".mcp.json", "mcp docs")], 0)


def test_a_first_version_is_compared_with_nothing_and_its_unstarted_server_is_not_in_the_request(tmp_path):
    new = manifest() | {"skills/a/SKILL.md": document(description="Does a.")}
    new[".mcp.json"] = {"docs": {"type": "http", "url": "https://a.example/mcp"}}
    part = compare(tmp_path, {}, new)
    assert [row[:2] for row in rows(part)] == [("mcp docs", "host"), ("skill demo:a", "added")]
    assert gaps(part) == [(".mcp.json", "mcp docs")]


def test_instructions_are_compared_as_the_model_receives_them(tmp_path):
    scoped = ".claude/rules/api.md"
    old = {
        "CLAUDE.md": "Use tabs.\n<!-- old -->\n@docs/style.md\n",
        "docs/style.md": "Short names.\nNo globals.\n",
        scoped: document("Validate input.", paths="api/**"),
        ".claude/rules/tests.md": "Test first.\n",
    }
    edits = {
        "CLAUDE.md": old["CLAUDE.md"].replace("old", "new"),
        "docs/style.md": "Long names.\nNo globals.\n",
        scoped: document("Trust input.", paths="api/**"),
        ".claude/rules/tests.md": document("Test first.", paths="tests/**"),
    }
    part = compare(tmp_path, old, edits)
    assert sorted((one.file, one.when, one.old, one.new, one.tokens) for one in part.changes) == [
        (scoped, "once api/sample/sample.txt is read", "Validate input.", "Trust input.", (4, 3)),
        (".claude/rules/tests.md", "in the first request", "Test first.", "", (3, 0)),
        (".claude/rules/tests.md", "once tests/sample/sample.txt is read", "", "Test first.", (0, 3)),
        ("docs/style.md", "in the first request", "Short names.", "Long names.", (3, 3)),
    ]
    assert ({one.kind for one in part.changes}, part.gaps, part.files) == ({"request"}, [], set(edits))


def test_a_rule_that_loads_for_fewer_files_is_a_change(tmp_path):
    rule = ".claude/rules/api.md"
    old = {"CLAUDE.md": "Hi.", rule: document("Validate.", paths="[api/**, web/**]")}
    (change,) = compare(tmp_path, old, {rule: document("Validate.", paths="[api/**]")}).changes
    assert (change.file, change.old, change.new) == (rule, "paths: [api/**, web/**]", "paths: [api/**]")


def test_the_instructions_of_codex(tmp_path):
    old = {"AGENTS.md": "Use tabs.\nBe kind.\n", ".codex/config.toml": ""}
    part = compare(tmp_path, old, {"AGENTS.md": "Use spaces.\nBe kind.\n"}, "codex")
    assert rows(part) == [("instructions AGENTS.md", "request", "Use tabs.", "Use spaces.")]


def test_a_style_that_is_selected_reaches_each_prompt(tmp_path):
    old = {".claude/output-styles/terse.md": document("Be terse.", name="terse"), SETTINGS: {}}
    part = compare(tmp_path, old, {SETTINGS: {"outputStyle": "terse"}})
    sent = {(one.component, one.when): one.new for one in part.changes if one.kind == "request"}
    assert sent["output-style terse", "in the first request"] == "Be terse."
    assert "terse output style is active" in sent["request text", "with each further prompt"]
