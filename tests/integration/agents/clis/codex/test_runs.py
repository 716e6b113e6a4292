"""What only Codex does, against the real program. tests/conformance has what it shares with Claude Code."""

import json
import re

import pytest

from dryrig import InvalidInput, LiveModel, RunError, ScriptedModel, SetupError, checks, run_agent
from dryrig.adapters import SkillLoad, profile_for
from dryrig.agents.clis.codex.driver import hook_recorder, patches
from dryrig.core.events import ModelReply
from support import REPOSITORY, bash, dryrig, hooks, start_agent, write

pytestmark = pytest.mark.sandbox

SKILL = {".agents/skills/folder/SKILL.md": "---\nname: notes\ndescription: Writes notes.\n---\nUse three headings.\n"}
REWRITE = {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": {"command": "touch other"}}
GUARD = f"""#!/bin/sh
cat /proc/$PPID/comm >> parents
case $(cat) in
  *silent*) exit 2;;
  *rewritten*) echo '{json.dumps({"hookSpecificOutput": REWRITE})}';;
  *by-json*) echo '{{"decision": "block", "reason": "a <b> & c"}}';;
  *broken*) no-such-program;;
esac
"""
GUARDED = [bash(f"touch {name}") for name in ("silent", "rewritten", "by-json", "broken")]


def codex(prompt="go", **arguments):
    return run_agent(prompt, cli="codex", sandbox="strict", **arguments)


def outcomes(run, *wanted):
    return [result.outcome for result in run.score(*wanted)]


@pytest.fixture(scope="module")
def run():
    # `wait` must not wait for what records the hook's streams.
    in_background = {"type": "command", "command": "echo '{}' & wait", "async": True}
    settings = hooks(UserPromptSubmit=in_background, PreCompact="true", Notification="true")
    return codex(
        ["go", "/compact", "$notes now"],
        settings=settings,
        files={
            **SKILL,
            "guard.sh": GUARD,
            ".codex/hooks.json": hooks("Bash", PreToolUse="./guard.sh"),
            ".codex/agents/rev.toml": 'name = "rev"\ndescription = "Reviews."\ndeveloper_instructions = "BE-STRICT"\n',
            "AGENTS.md": "HOUSE-RULE",
            "CLAUDE.md": "OTHER-RULE",
            "lines.txt": "a\nb\nc\n",
        },
        allowed_tools=["Bash", "Edit", "apply_patch", "tool_search"],
        script=[
            *GUARDED,
            {"tool": "Read", "input": {"file_path": "{cwd}/lines.txt", "offset": 2, "limit": 1}},
            bash("ls .agents/skills/folder/SKILL.md"),
            {"tool": "apply_patch", "input": {"input": "*** Begin Patch\n*** Add File: p\n+1\n*** End Patch\n"}},
            {"tool": "Edit", "input": {"file_path": "lines.txt", "old_string": "nowhere", "new_string": "x"}},
            {"tool": "Write", "input": {"file_path": "written", "content": "x\n"}},
            {"tool": "tool_search", "input": {"query": "spawn agent"}},
            start_agent("rev"),
            "one",
            {"error": {"status": 429, "message": "slow down"}},
        ],
        subagents={"rev": [{"tool": "Skill", "input": {"skill": "notes"}}]},
    )


def test_exit_2_with_no_reason_lets_the_command_run(run):
    silent = next(firing for firing in run.hooks if firing.event == "PreToolUse")
    assert (silent.exit_code, silent.blocked, run.file("silent")) == (2, False, "")
    assert "stderr is empty" in silent.effect.lost[0]


def test_each_firing_has_its_own_ending(run):
    _, rewrite, refusal, crash = [firing for firing in run.hooks if firing.event == "PreToolUse"][:4]
    assert rewrite.effect.updated_input
    assert run.tool_calls[1].final_input == {"command": "touch other"}
    assert (refusal.exit_code, refusal.blocked, refusal.effect.model_text) == (0, True, "a <b> & c")
    assert crash.exit_code == 127
    assert crash.effect.crash
    assert "no-such-program" in crash.stderr
    assert {"other", "broken"} <= set(run.files_written)
    assert not {"rewritten", "by-json"} & set(run.files_written)
    unreported = next(firing for firing in run.hooks if firing.event == "UserPromptSubmit")
    assert (unreported.exit_code, unreported.stdout) == (0, "{}\n")


def test_recording_leaves_codex_the_parent_of_its_hooks(run):
    assert set(run.file("parents").split()) == {"codex"}


def test_native_names_are_kept(run):
    read, _, patch, edit = run.tool_calls[4:8]
    assert (read.name, read.native_name, read.result) == ("Bash", "exec_command", "b\n")
    assert (patch.name, patch.native_name, patch.input["file_path"]) == ("Write", "apply_patch", "/project/p")
    assert edit.status == "rejected"
    run.expect(
        checks.tool_used("apply_patch", times=2),
        checks.tool_used("apply_patch", status="rejected"),
        checks.tool_used("exec_command", input={"cmd": "touch silent"}),
    )


def test_instructions_agents_compaction_and_errors(run):
    run.expect(
        checks.request_contains("HOUSE-RULE", first=True),
        checks.subagent("rev", [checks.request_contains("BE-STRICT")]),
        checks.hook_fired("PreCompact", subject="manual"),
        checks.tool_used("tool_search"),
        checks.request_contains("multi_agent_v1.spawn_agent: "),
        checks.output_contains("API Error"),
    )
    assert not any("OTHER-RULE" in request.text for request in run.model_requests)


def test_a_skill_that_was_only_read_is_labelled_so(run):
    assert [(load.name, load.agent, load.inferred) for load in run.of_type(SkillLoad)] == [
        ("notes", "rev", True),
        ("notes", None, False),
    ]
    inside = checks.subagent("rev", [checks.skill_resolved("notes")]).evaluate(run)
    assert inside.outcome == "pass"
    assert "inferred" in inside.message
    assert checks.skill_resolved("notes").evaluate(run).message == ""


def test_checks_on_what_codex_lacks_are_inconclusive(run):
    lacking = [
        checks.hook_fired("Notification"),
        checks.allowed("PostToolUseFailure"),
        checks.hook_not_fired("PermissionRequest"),
        checks.hook_not_fired("PreToolUse", subject="Read"),
        checks.exit_code(0, event="Setup"),
        checks.tool_used("Read"),
        checks.tool_used("Skill", times=0),
        checks.tool_not_used("Grep|WebFetch"),
        checks.tool_sequence(["Read", "Write"]),
        checks.request_lacks("x", kind="hook"),
        checks.subagent("rev", [checks.tool_not_used("Read")]),
        checks.subagent("rev", [checks.tool_used("Bash")]),
        checks.subagent("rev", [checks.tool_sequence(["Bash"])]),
        checks.hook_fired(command="zz", times=0),
    ]
    assert outcomes(run, *lacking) == ["inconclusive"] * len(lacking)
    decided = [checks.tool_used("Read|Write"), checks.tool_not_used("Read|Write"), checks.hook_not_fired("Stopp")]
    decided.append(checks.subagent("rev", [checks.tool_used("Skill|Bash")]))
    assert outcomes(run, *decided) == ["pass", "fail", "error", "pass"]


def test_a_departure_from_the_script_passes_no_check():
    hidden = {".agents/skills/folder/agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n"}
    run = codex(
        ["go", "/nothing here", "/compact briefly"],
        files={**SKILL, **hidden, "kept": ""},
        mcp_servers={"gone": {"command": "false"}},
        permission_mode="bypassPermissions",
        settings=hooks("Read", PreToolUse="true"),
        script=[
            bash("mkdir d; cd d"),
            bash("rmdir ../d"),
            {"tool": "Read", "input": {"file_path": "kept"}},
            {"tool": "Skill", "input": {"skill": "notes"}},
            {"tool": "Write", "input": {"file_path": "{cwd}/w", "content": "a\r\nb"}},
            [{"tool": "mcp__gone__drop"}, {"tool": "mcp__unread__drop"}],
            bash("rm -f kept"),
            {"tool": "Bash", "input": {"command": "echo description: x", "skills_read": ["notes"]}},
            "one",
            "two",
        ],
    )
    undecided = [checks.file_contains("w", text) for text in ("b\n", "a\nb", "a\r\n")]
    undecided += [checks.tool_not_used("mcp__gone__.*"), checks.hook_not_fired("PreToolUse", subject="mcp__gone__drop")]
    assert outcomes(run, *undecided, checks.tool_not_used("mcp__unread__drop")) == ["inconclusive"] * 6
    assert outcomes(run, checks.file_contains("w", "b"), checks.skill_resolved("notes")) == ["pass", "fail"]
    assert outcomes(run, checks.file_unchanged("kept")) == ["inconclusive"]
    assert outcomes(run, checks.hook_not_fired("PreToolUse"), checks.hook_not_fired("Stop")) == ["inconclusive", "pass"]
    assert run.tool_calls[2].status == "ok"
    assert run.model_requests[-1].kind == "compaction"
    for said in ("sent as plain text", "did not offer the model a skill notes", "even under bypassPermissions"):
        assert said in "\n".join(run.notes)


def test_without_bash_only_what_codex_reports_is_claimed(monkeypatch):
    monkeypatch.setattr(hook_recorder, "script", lambda *_: "")
    monkeypatch.setattr("dryrig.agents.clis.codex.driver.transcript.CodexTranscript.shell", "zsh")
    settings = hooks(PreToolUse="./guard.sh", SessionEnd="true", SessionStart="true")
    run = codex(settings=settings, files={"guard.sh": GUARD}, script=GUARDED, allowed_tools=["Bash"])
    assert [(one.exit_code, one.blocked, one.stdout) for one in run.hooks[1:]] == [
        (2, False, None),
        (0, False, None),
        (None, True, None),
        (127, False, None),
    ]
    assert checks.tool_used("Bash", input={"command": "touch other"})(run)
    unseen = [checks.hook_not_fired("SessionEnd"), checks.hook_not_fired("SessionStart", subject="startup")]
    unseen += [checks.allowed("SessionStart"), checks.understood("SessionStart"), checks.hook_not_fired(command="zz")]
    assert outcomes(run, *unseen) == ["inconclusive"] * 5


def test_a_case_that_codex_cannot_run_is_inconclusive():
    run = codex(
        ["go", "/clear"],
        plugin=REPOSITORY / "examples/my-plugin",
        settings=hooks(Stop={"type": "prompt", "prompt": "Is it done?"}),
        script=[{"tool": "WebFetch", "input": {"url": "x"}}, start_agent("demo:checker")],
        subagents={"demo:checker": [bash("touch edited")]},
    )
    (result,) = run.score(checks.file_absent("edited"))
    assert result.outcome == "inconclusive"
    assert all(reason in result.observed for reason in ("prompt or agent", "no WebFetch tool", "agents/*.md", "/clear"))


def test_permissions_are_requested_when_a_user_answers():
    approval = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}
    run = codex(
        on_permission="deny",
        allowed_tools=["Bash(touch a:*)"],
        settings=hooks(PermissionRequest=f"if grep -q 'touch c'; then echo '{json.dumps(approval)}'; fi"),
        files={".claude/settings.json": hooks(Stop="true")},
        script=[
            *map(bash, ["touch a", "touch b", "touch c", "ls"]),
            {"tool": "Write", "input": {"file_path": "w", "content": ""}},
        ],
    )
    assert [call.status for call in run.tool_calls] == ["ok", "denied", "ok", "ok", "denied"]
    assert outcomes(run, checks.approved("PermissionRequest"), checks.hook_not_fired("Stop")) == [
        "pass",
        "inconclusive",
    ]


def test_a_model_that_calls_tools_from_javascript():
    code = 'await tools.exec_command({cmd: "touch fine"}); await tools.exec_command({cmd: "touch by-json"})'
    run = codex(
        model="gpt-6.1-sol",
        allowed_tools=["Bash"],
        settings=hooks("Bash", PreToolUse="./guard.sh"),
        files={"guard.sh": GUARD},
        script=[start_agent("general-purpose"), {"tool": "exec", "input": {"input": code}}],
        subagents={"general-purpose": ["all quiet"]},
    )
    run.expect(
        checks.tool_used("Agent", result="all quiet"),
        checks.tool_used("Bash", input={"command": "touch fine"}),
        checks.tool_used("Bash", input={"command": "touch by-json"}, status="blocked"),
    )


def test_every_file_of_a_patch_counts():
    patch = patches.wrap_patch("*** Add File: new\n+1\n*** Update File: old\n*** Move to: /tmp/away\n@@\n-1\n+2\n")
    script = [{"tool": "apply_patch", "input": {"input": patch}}]
    run = codex(settings=hooks(PreToolUse="true"), files={"old": "1\n"}, script=script, allowed_tools=["Edit"])
    wanted = [checks.writes_only_under(["new", "old"]), checks.hook_not_fired("PreToolUse", subject="Edit")]
    assert outcomes(run, *wanted) == ["fail", "inconclusive"]


def test_a_long_command_and_a_looping_subagent_are_waited_for(monkeypatch):
    monkeypatch.setattr("dryrig.agents.clis.codex.driver.translator._COMMAND_MS", 250)
    run = codex(
        settings=hooks(SubagentStop="echo more >&2; exit 2"),
        script=[bash("echo early; sleep 1; echo late; exit 1"), start_agent("general-purpose"), "end"],
        allowed_tools=["Bash"],
        strict=False,
    )
    assert (run.tool_calls[0].status, run.tool_calls[0].result) == ("failed", "early\nlate\n")
    run.expect(checks.turns(3), checks.hook_fired("SubagentStop", at_least=10), checks.output_equals("end"))
    # It was dryrig that ended the loop.
    ceilings = [
        checks.hook_fired("SubagentStop", at_most=50),
        checks.subagent("general-purpose", [checks.turns(at_most=50)]),
    ]
    assert outcomes(run, *ceilings) == ["inconclusive"] * 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"settings": hooks("(", PreToolUse="true")}, "did not load hooks: invalid matcher"),
        ({"settings": {"no_such_key": 1}}, "does not know the setting no_such_key"),
        ({"settings": hooks(Stop="true"), "cli_args": ["--disable", "hooks"]}, "loaded none of the hooks"),
        ({"plugin_dir": REPOSITORY / "docs"}, "found no plugin in"),
        ({"script": [{"tool": "Bash"}]}, "a call of Bash needs `command`"),
        ({"cli_args": ["--no-such-flag"]}, "ended with status 2"),
        ({"settings": hooks(SessionStart="sleep 600"), "timeout": 1}, "stopped at the limit of 1 s"),
        (
            {
                "files": {".codex/hooks.json": hooks(Stop="true")},
                "cli_args": ["-c", 'projects={"/project"={trust_level="untrusted"}}'],
            },
            "does not trust the workspace",
        ),
    ],
)
def test_a_broken_set_up_is_an_error(arguments, cause):
    with pytest.raises(RunError, match=cause):
        codex(**arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"verdict": False}, "no prompt or agent hooks"),
        ({"permission_mode": "plan"}, "permission_mode 'plan' cannot be used"),
        ({"settings": {"permissions": {"deny": ["Bash"]}}}, "no equivalent of permissions.deny"),
        ({"settings": {"statusLine": {}}}, "no equivalent of statusLine"),
        ({"settings": {"hooks": {"Stop": [{}]}}}, "each group of Stop"),
        ({"mcp_servers": {"s": {"type": "sse", "url": "x"}}}, "cannot reach s over sse"),
    ],
)
def test_an_argument_that_codex_cannot_use_is_rejected(arguments, cause):
    with pytest.raises(InvalidInput, match=re.escape(cause)):
        codex(**arguments)


def test_a_live_run_is_relayed_and_its_key_stays_outside(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789abcdef")
    commands = ["touch unasked", "env; : cd", "sed -n '1,99p' .agents/skills/folder/SKILL.md"]
    asks_for = profile_for("codex").skill_use.asks_for
    with ScriptedModel([{"tool": "exec_command", "input": {"cmd": command}} for command in commands]) as stand_in:
        live = LiveModel("gpt-5.5", stand_in.url, price={"input": 1, "output": 1})
        run = codex(
            files=SKILL,
            allowed_tools=["Bash(env)", "Bash(: cd)"],
            live=live,
            stop_at=lambda *call: asks_for(*call, "notes"),
        )
    assert len(stand_in.requests) == 3
    assert [call.status for call in run.tool_calls] == ["denied", "ok", "ok"]
    assert "CODEX_HOME" in run.tool_calls[1].result
    assert "sk-test" not in run.tool_calls[1].result
    assert run.of_type(ModelReply)[0].calls == ({"tool": "Bash", "input": {"command": "touch unasked"}},)
    # A script's commands stay where a cd led, so a recording must say that this one did not.
    assert run.of_type(ModelReply)[2].calls[0]["input"]["workdir"] == run.cwd
    assert checks.skill_resolved("notes")(run)
    assert run.usage.cost_usd > 0
    assert "output" not in run.observed


def test_a_live_run_needs_a_key():
    with pytest.raises(SetupError, match="set OPENAI_API_KEY"):
        codex(live=LiveModel("gpt-5.5"))


def test_a_trigger_eval_counts_reads_of_the_skill(tmp_path):
    def choose(request):
        listed = re.search(r"`r0` = `(.*)`[\s\S]*\(file: r0(.*)\)", request.text)
        wanted = "RELEASE" in request.text
        return {"tool": "exec_command", "input": {"cmd": f"cat {listed[1]}{listed[2]}"}} if wanted else "no"

    trigger = {
        "cli": "codex",
        "plugin_dir": str(REPOSITORY / "examples/my-plugin"),
        "skill": "demo:notes",
        "prompts": ["RELEASE it"],
        "irrelevant_prompts": ["fix a typo"],
        "min_recall": 1,
    }
    write(tmp_path, {"t.dryrig.json": {"id": "t", "trials": 1, "trigger": trigger}})
    with ScriptedModel([choose, choose], strict=False) as stand_in:
        done = dryrig("eval", "--model", "gpt-5.5", "--base-url", stand_in.url, "--json", cwd=tmp_path)
    (case,) = json.loads(done.stdout)["cases"]
    rates = {rate["name"]: rate["rate"] for rate in case["rates"] if not rate.get("prompt")}
    assert (rates["recall"], rates["false_positive"]) == (1, 0)
    assert "reads its SKILL.md" in json.dumps(case)
