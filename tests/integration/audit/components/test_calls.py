"""What calling a component loses. Reading must find what the real CLI then shows."""

import json

import pytest

from dryrig import load_plugin, run_agent
from dryrig.agents.clis.claude.components.agent_tools import offered_in
from dryrig.agents.clis.claude.components.arguments import expand
from dryrig.agents.clis.claude.components.invocations import WAIT_FOR_SERVERS
from dryrig.audit.api import audit
from support import DATA, start_agent, write

pytestmark = pytest.mark.sandbox

ROOT = "${CLAUDE_PLUGIN_ROOT}"
MANIFEST = {".claude-plugin/plugin.json": {"name": "demo"}}
OBJECT = {"type": "object", "properties": {}}
SERVER = """import json, sys
print("starting\\n" * 2000 if "do_it" in sys.argv[1] else "", file=sys.stderr)
for line in sys.stdin:
    call = json.loads(line)
    if "id" in call:
        start = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
        start["serverInfo"] = {"name": "s", "version": "1"}
        result = {"tools": json.loads(sys.argv[1])} if call["method"] == "tools/list" else start
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}), flush=True)
"""


def markdown(body, head=""):
    return f"---\ndescription: Helps.\n{head}\n---\n{body}\n"


def faults(result):
    found = {component.name.removeprefix("demo:"): [] for component in result.components}
    for finding in result.findings:
        if finding.severity != "note":
            found[finding.component.removeprefix("demo:")].append(finding)
    return found


TWO = "argument-hint: <from> <to>"
GIT = "allowed-tools: Bash(git *), Bash(echo *)"
# Each file with its front matter, the code of its one finding, and words of the evidence from the run.
TEXTS = {
    "commands/from-one.md": ("Move $1 to $2.", TWO, "argument-lost", "Move second-argument to"),
    "commands/from-zero.md": ("Move $0 to $ARGUMENTS[1].", TWO, "", ""),
    "commands/half.md": ("Move $0 away.", TWO, "argument-lost", "Move first-argument away."),
    "commands/appended.md": ("Move what the user names.", TWO, "", ""),
    "commands/named.md": ("Move $old to $new.", "arguments: [old, new]", "", ""),
    "commands/braced.md": ("Move $old to ${new}, or $new.", "arguments: old new", "unexpanded-variable", "${new}"),
    "commands/shell.md": ("Fix ${1:-all} now.", "", "unexpanded-variable", "${1:-all}"),
    "commands/folder.md": ("Run ${CLAUDE_SKILL_DIR}/bin/x.sh", "", "unexpanded-variable", "${CLAUDE_SKILL_DIR}"),
    "commands/default.md": ("Run ${CLAUDE_PLUGIN_ROOT:-.}/bin/x.sh", "", "unexpanded-variable", ":-.}"),
    "skills/awk/SKILL.md": ("Run `awk 'NR>1 {print $4}' $ARGUMENTS`", "", "text-replaced", "print fifth-argument"),
    "skills/price/SKILL.md": ("It is $1 per $0.", "argument-hint: <item>", "text-replaced", "second-argument per"),
    "skills/escaped/SKILL.md": (r"It is \$1, $1.50 or $100. Run awk '{print $1}'", "", "", ""),
    "commands/fallback.md": ("!`git log ${ARGUMENTS:-HEAD}`", GIT, "inline-command-refused", "can't be checked"),
    "commands/nested.md": ("!`git log $(git rev-parse HEAD)`", GIT, "inline-command-refused", "can't be checked"),
    "commands/variable.md": ('!`echo "$CLAUDE_PROJECT_DIR"`', GIT, "inline-command-refused", "can't be checked"),
    "commands/script.md": (f"!`sh {ROOT}/bin/x.sh $ARGUMENTS`", GIT, "inline-command-refused", "requires approval"),
    "commands/blanket.md": ("!`echo ${NAME:-x}`", "allowed-tools: Bash", "", ""),
    "commands/quoted.md": ("!`echo \"on $(git branch)\" '$NAME'`", GIT, "", ""),
    "commands/optional.md": ("!`git log $ARGUMENTS`", GIT, "", ""),
    "commands/required.md": ("!`echo $0`", GIT, "", ""),
    "agents/writer.md": ("Use the Write tool to save it.", "tools: Read", "tool-not-offered", "offers Read"),
    "agents/barred.md": ("Then call `WebFetch`.", "disallowedTools: WebFetch", "tool-not-offered", "offers Agent"),
    "agents/asker.md": ("Use AskUserQuestion first.", "", "tool-not-offered", "offers Agent"),
    "agents/deferred.md": ("Then call `WebFetch`.", "", "", ""),
    "agents/searcher.md": ("Use Grep and Glob to search.", "tools: Bash", "", ""),
    "agents/plain.md": ("Read the file. Write a plan, with Edit marks. Never use `Bash`.", "tools: Grep", "", ""),
    "agents/listed.md": ("Never:\n- use `Bash`\n\nUse `Edit` or `Read`.", "tools: Read", "", ""),
    "commands/indented.md": ("   ```!\n   echo ${NAME}\n   ```", GIT, "inline-command-refused", "can't be checked"),
    "agents/given.md": ("Review $ARGUMENTS closely.", "", "unexpanded-variable", "$ARGUMENTS"),
}
# Only a run tells whether a rule covers a command that has arguments.
NEEDS_RUN = ("script",)


@pytest.fixture(scope="module")
def audits(tmp_path_factory):
    files = {name: markdown(body, head) for name, (body, head, _, _) in TEXTS.items()}
    root = write(tmp_path_factory.mktemp("calls"), {**MANIFEST, **files, "bin/x.sh": "echo ran"})
    return audit(root), audit(root, static=True)


@pytest.mark.parametrize("file", TEXTS)
def test_reading_finds_what_a_marked_call_shows(audits, file):
    name, (_, _, code, evidence) = file.split("/")[1].removesuffix(".md"), TEXTS[file]
    run, read = audits
    found = faults(run)[name]
    assert [finding.code for finding in found] == ([code] if code else [])
    if code:
        assert evidence in found[0].evidence
        assert (found[0].file, found[0].line) == (file, 5)
    else:
        assert [item.status for item in run.components if item.name == f"demo:{name}"] == ["working"]
    static = [finding.code for finding in read.findings if finding.file == file and finding.severity != "note"]
    assert static == ([code] if code and name not in NEEDS_RUN else [])


def test_a_command_that_is_refused_only_without_arguments_gets_a_note(audits):
    notes = [finding for finding in audits[0].findings if finding.component == "demo:required"]
    assert [(note.code, note.severity) for note in notes] == [("inline-command-refused", "note")]


def test_the_expansion_that_reading_predicts_is_that_of_the_real_cli(tmp_path):
    body = (
        "$0 $1. $9 $10 $100 $1.5 $1,000 $1,5 $1k US$1 USD$1 x$1 $$1 ${1} $ARGUMENTS[10] $ARGUMENTS[99] $ARGUMENTS_X "
        "$one $ones ${two} $two[0] awk -F: '{print $1, $2}' awk '{print $1 + $2}' sed 's/(a)/$1/'"
    )
    write(tmp_path, {**MANIFEST, "commands/a.md": markdown(body, "arguments: one two")})
    words = list("abcdefghijkl")
    run = run_agent(f"/demo:a {' '.join(words)}", plugin_dir=tmp_path)
    assert expand(load_plugin(tmp_path).commands[0], body, words) in run.model_requests[0].text


def test_each_tool_that_a_server_lists_is_offered_or_has_a_cause(tmp_path):
    def tool(name, schema=OBJECT, **more):
        return {"name": name, "inputSchema": schema, **more}

    tools = {
        "sound": [tool("a"), tool("b" * 70), tool("panel", _meta={"ui": {"visibility": ["app"]}})],
        "long": [tool("a"), tool("b" * 130)],
        "clash": [tool("do.it"), tool("do_it")],
        "typeless": [tool("a"), tool("b", {})],
        "invalid": [tool("a"), tool("b", {"type": "object", "properties": {"x": {"type": "str"}}})],
        "denied": [tool("a"), tool("drop")],
    }
    servers = {name: {"command": "python3", "args": ["server.py", json.dumps(own)]} for name, own in tools.items()}
    files = {
        ".mcp.json": {"mcpServers": servers | {"bare": {"command": "./bare"}}},
        ".claude/settings.json": {"permissions": {"deny": ["mcp__denied__drop", "WebSearch"]}},
        ".claude/agents/finder.md": markdown("Use WebSearch to find it.", "name: finder"),
        ".claude/commands/typo.md": markdown("Call mcp__sound__aa first."),
        ".claude/agents/short.md": markdown("If none is known, call `a` first.", "name: short\ntools: Read"),
        ".claude/agents/coded.md": markdown("Do:\n```\nmcp__sound__a(x=1)\n```", "name: coded\ntools: Read"),
        "server.py": SERVER,
        "bare": "exec python3 server.py '[]'\n",
    }
    write(tmp_path, files)
    (tmp_path / "bare").chmod(0o755)
    result = audit(tmp_path)
    found = [finding for finding in result.findings if finding.code != "needs-model"]
    said = {finding.component: (finding.severity, finding.message) for finding in found}
    causes = {
        "long": ("error", "more than 128"),
        "clash": ("error", "the same name as 'do.it'"),
        "typeless": ("error", '"type": "object"'),
        "invalid": ("error", "properties/x/type"),
        "denied": ("note", "mcp__denied__drop"),
        "bare": ("error", "no #! line"),
        "finder": ("warning", "WebSearch"),
        "short": ("warning", "told to call mcp__"),
        "coded": ("warning", "mcp__sound__a"),
        "typo": ("warning", "'aa'"),
    }
    assert "sound" not in said
    for name, (severity, words) in causes.items():
        assert said[name][0] == severity
        assert words in said[name][1]
    assert run_agent("go", plugin=tmp_path, env=WAIT_FOR_SERVERS).session.mcp_servers["bare"] == "failed"


@pytest.mark.parametrize(
    ("config", "code", "words"),
    [
        ({"command": "python3", "args": ["-m", "server"], "cwd": ROOT}, "relative-path", "ignores `cwd`"),
        ({"command": "python3", "args": ["server.py"], "cwd": ROOT}, "relative-path", "ignores `cwd`"),
        ({"command": "C:\\Program Files\\tool.exe"}, "machine-path", "Windows path"),
        ({"command": "python3", "args": ["/Users/someone/server.py"]}, "machine-path", "someone's home"),
        ({"command": "python3", "args": ["${PLUGIN_ROOT}/server.py"]}, "mcp-failed", "nothing sets"),
        ({"command": "python3", "args": [f"{ROOT}/server.py"], "disabled": True}, "ignored-key", "starts the server"),
        ({"command": "python3", "args": [f"{ROOT}/server.py"], "cwd": ROOT}, "", ""),
    ],
)
def test_a_server_gets_one_finding_with_its_cause(tmp_path, config, code, words):
    server = (DATA / "faults/mcp-relative-path/fixed/server.py").read_text()
    write(tmp_path, {**MANIFEST, ".mcp.json": {"mcpServers": {"s": config}}, "server.py": server})
    for static in (True, False):
        found = [finding for finding in audit(tmp_path, static=static).findings if finding.severity != "note"]
        assert [finding.code for finding in found] == ([code] if code else [])
        assert all(words in finding.message for finding in found)


def test_the_skills_that_are_said_to_need_approval_are_denied_without_it(tmp_path):
    heads = {"a": "allowed-tools: Read", "b": "disallowed-tools: Write", "c": "model: haiku", "d": "allowed-tools: []"}
    write(tmp_path, {**MANIFEST, **{f"skills/{name}/SKILL.md": markdown("Go.", head) for name, head in heads.items()}})
    (note,) = [finding for finding in audit(tmp_path, static=True).findings if finding.code == "needs-approval"]
    calls = [{"tool": "Skill", "input": {"skill": f"demo:{name}"}} for name in heads]
    run = run_agent("go", plugin_dir=tmp_path, script=[{"tools": calls}])
    denied = [call.input["skill"] for call in run.tool_calls if call.status == "denied"]
    assert note.message.endswith(f": {', '.join(denied)}")
    assert denied == ["demo:a", "demo:b"]


def test_codex_offers_each_tool_that_a_server_lists_or_gets_a_warning(tmp_path):
    tools = [{"name": name, "inputSchema": OBJECT} for name in ("plain", "do.it", "do_it", "x" * 140)]
    tools.append({"name": "panel", "inputSchema": OBJECT, "_meta": {"ui": {"visibility": ["app"]}}})
    invalid = {
        "name": "bad",
        "inputSchema": {"type": "object", "properties": {"a": {"required": True, "type": "string"}}},
    }
    lists = {"my-notes": tools, "tickets": [tools[0], invalid]}
    servers = {
        name: {"command": "python3", "args": ["server.py", json.dumps(own)], "cwd": "."} for name, own in lists.items()
    }
    found = faults(
        audit(write(tmp_path, {**MANIFEST, ".mcp.json": {"mcpServers": servers}, "server.py": SERVER}), cli="codex")
    )
    assert found["my-notes"] == []
    assert ["lists bad, which" in finding.message for finding in found["tickets"]] == [True]


def test_a_skill_that_is_hidden_from_the_model_is_neither_preloaded_nor_called(tmp_path):
    files = {
        "skills/hidden/SKILL.md": markdown("Rule 7141.", "disable-model-invocation: true"),
        "skills/picky/SKILL.md": markdown("!`cat package.json`"),
        "agents/a.md": markdown("Go.", "skills: [hidden]"),
        "agents/b.md": markdown("Go.", "skills: [picky]"),
        "commands/c.md": markdown('First run Skill(skill="demo:hidden").'),
        "commands/d.md": markdown("First invoke the `demo:piky` skill."),
    }
    found = faults(audit(write(tmp_path, {**MANIFEST, **files})))
    assert [[fault.code for fault in found[name]] for name in "abcd"] == [
        ["unknown-skill"],
        [],
        *[["unknown-skill"]] * 2,
    ]
    script = [start_agent("demo:a"), {"tool": "Skill", "input": {"skill": "demo:hidden"}}]
    run = run_agent("go", plugin_dir=tmp_path, script=script)
    assert not any("7141" in request.text for request in run.model_requests)


def test_no_subagent_can_ask_the_user_even_where_the_main_agent_can(tmp_path):
    write(tmp_path, {**MANIFEST, "agents/a.md": markdown("Ask.", "tools: Read, AskUserQuestion, ExitPlanMode")})
    run = run_agent("go", plugin_dir=tmp_path, on_permission="allow", script=[start_agent("demo:a")])
    assert {"AskUserQuestion", "ExitPlanMode"} <= offered_in(run.model_requests[0])
    assert offered_in(run.subagents("demo:a")[0].model_requests[0]) == {"Read"}
