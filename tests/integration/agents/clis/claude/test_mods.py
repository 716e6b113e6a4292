"""Mods in the real Claude Code: what the trace holds of them, and what the hook checks then say."""

import subprocess

import pytest

from dryrig import checks, load_plugin, run_agent, run_guard, run_hook
from dryrig.agents.errors import AgentRunError
from dryrig.core.errors import InvalidInput, MissingEvidence, RunError
from support import bash, hooks, start_agent, write

pytestmark = pytest.mark.sandbox

GUARD = """
export function register(on) {
  on('tool.call', { tool: 'Bash' }, async ($, e, next) => {
    if (e.command.includes('secret')) return { deny: 'secret is off limits' }
    return next(e)
  })
}
"""
THROWS = GUARD.replace("e.command", "e.input.command")
EVERY_ANSWER = """
export function register(on) {
  on('prompt.submit', ($, e, next) => next({ ...e, context: ['house rule'] }))
  on('tool.call', { tool: 'Bash' }, async ($, e, next) => {
    switch (e.command) {
      case 'touch rewrite': return next({ ...e, command: 'touch rewritten' })
      case 'touch answer': return { result: { stdout: 'cached', stderr: '', interrupted: false } }
      case 'touch context': return { ...(await next(e)), context: ['mind the gap'] }
      case 'touch late': await next(e); return { deny: 'too late' }
      case 'touch after': await next(e); throw new RangeError('after next')
      case 'touch rejected': return Promise.reject(new TypeError('no'))
      case 'touch nothing': return
      case 'touch say': $.ui.toast('hello user')
    }
    return next(e)
  })
  on('tool.check', ($, e, next) => {
    const decision = { 'touch check': 'deny', 'touch ask': 'ask', 'touch allow': 'allow' }[e.input.command]
    return decision ? { decision, reason: 'by the check' } : next(e)
  })
  on('classic.PreToolUse', ($, e, next) => e.command === 'touch classic' ? { deny: 'by classic' } : next(e))
  on('turn.step', async function* ($, e, next) { return yield* next(e) })
}
"""
ANSWERS = ("plain", "rewrite", "answer", "context", "late", "after", "rejected", "nothing", "say")
ANSWERS += ("check", "ask", "allow", "classic")


def mod(folder, source, file="register.js", more=None):
    files = {".claude-plugin/plugin.json": {"name": folder.name}, f"hooks/{file}": source}
    return write(folder, files | {"hooks/hooks.json": {"modules": [f"./{file}"]} | (more or {})})


def run(plugin, *commands, **options):
    options = {"script": [*map(bash, commands), "done"], "allowed_tools": ["Bash"]} | options
    return run_agent(options.pop("prompt", "go"), plugin_dir=plugin, **options)


def outcomes(trace, *wanted):
    return [check.evaluate(trace).outcome for check in wanted]


@pytest.fixture(scope="module")
def refused(tmp_path_factory):
    plugin = mod(tmp_path_factory.mktemp("mods") / "demo", GUARD)
    return run(plugin, script=[{"tool": "Read", "input": {"file_path": "a"}}, bash("touch secret"), "done"])


@pytest.fixture(scope="module")
def answered(tmp_path_factory):
    return run(mod(tmp_path_factory.mktemp("mods") / "demo", EVERY_ANSWER), *(f"touch {word}" for word in ANSWERS))


def of_call(trace, word, event="tool.call"):
    (call,) = (call for call in trace.tool_calls if call.input["command"] == f"touch {word}")
    (firing,) = (firing for firing in trace.hooks if (firing.call_id, firing.native_event) == (call.id, event))
    return call, firing.effect


def test_a_refusal_is_a_firing_and_a_blocked_call(refused):
    (firing,), call = refused.hooks, refused.tool_calls[1]
    assert (firing.kind, firing.command, firing.event, firing.subject) == ("mod", "demo", "PreToolUse", "Bash")
    assert (firing.call_id, call.status, call.stopped_by) == (call.id, "blocked", "hook")
    assert (refused.session.mods, refused.session.plugins) == ({"demo": ("tool.call",)}, ("demo",))
    refused.expect(checks.file_absent("secret"), checks.blocked(reason="off limits"), checks.understood())


@pytest.mark.parametrize("event", [None, "PreToolUse", "tool.call"])
def test_either_name_of_the_event_selects_it(refused, event):
    wanted = checks.blocked(event), checks.hook_fired(event, subject="Bash", command="demo")
    assert outcomes(refused, *wanted) == ["pass", "pass"]
    unwanted = checks.hook_not_fired(event), checks.allowed(event), checks.blocked(event, reason="other")
    assert outcomes(refused, *unwanted) == ["fail"] * 3


def test_a_hook_whose_matcher_did_not_match_did_not_fire(refused):
    assert outcomes(refused, checks.hook_not_fired("tool.call", subject="Read")) == ["pass"]


def test_what_cannot_be_shown_is_inconclusive(refused):
    unhooked = checks.hook_not_fired("tool.cal"), checks.hook_not_fired("prompt.submit")
    assert outcomes(refused, *unhooked, checks.exit_code(0)) == ["inconclusive"] * 3


def test_a_hook_around_a_call_that_ran_is_not_absent_after_it(answered):
    after = checks.hook_not_fired("PostToolUse"), checks.hook_not_fired("PostToolUse", subject="Bash")
    assert outcomes(answered, *after) == ["inconclusive"] * 2


@pytest.mark.parametrize(
    ("word", "event", "reason"),
    [("answer", "tool.call", "cached"), ("check", "tool.check", "check"), ("classic", "classic.PreToolUse", "classic")],
)
def test_each_way_to_stop_a_call_is_a_block(answered, word, event, reason):
    call, effect = of_call(answered, word, event)
    assert (call.status, effect.blocked, answered.file(word)) == ("blocked", True, None)
    assert reason in effect.model_text


def test_a_hook_that_hands_up_a_refusal_did_not_refuse(answered):
    assert not of_call(answered, "check")[1].blocked


def test_a_refusal_after_the_call_is_no_block(answered):
    call, effect = of_call(answered, "late")
    assert (call.ran, effect.blocked, effect.lost_codes, answered.file("late")) == (True, False, ("too-late",), "")


def test_rewrites_context_questions_and_messages_are_seen(answered):
    assert of_call(answered, "rewrite")[0].final_input == {"command": "touch rewritten"}
    assert of_call(answered, "context")[1].model_text == "mind the gap"
    assert of_call(answered, "plain")[1] == type(answered.hooks[0].effect)()
    assert [firing.effect.model_text for firing in answered.hooks if firing.event == "UserPromptSubmit"] == [
        "house rule"
    ]
    wanted = (
        checks.rewrites(input={"command": "touch rewritten"}),
        checks.asks("tool.check", reason="by the check"),
        checks.approved("PreToolUse"),
        checks.tells_user("tool.call", text="hello user"),
        checks.hook_fired("turn.step"),
    )
    assert set(outcomes(answered, *wanted)) == {"pass"}


@pytest.mark.parametrize(("word", "cause"), [("after", "RangeError"), ("rejected", "TypeError"), ("nothing", "shape")])
def test_each_way_to_fail_is_a_crash_and_the_call_runs(answered, word, cause):
    call, effect = of_call(answered, word)
    assert call.ran
    assert cause in effect.crash


def test_a_mod_that_throws_fails_the_checks_and_is_named(tmp_path):
    trace = run(mod(tmp_path / "demo", THROWS), "touch secret")
    for check in (checks.blocked(), checks.allowed(), checks.understood(), checks.exit_code(0)):
        result = check.evaluate(trace)
        assert result.outcome == "fail"
        assert "mod demo" in result.message
        assert "threw TypeError" in result.message
    assert outcomes(trace, checks.file_absent("other")) == ["inconclusive"]
    with pytest.raises(AssertionError, match="mod demo failed: it threw TypeError"):
        trace.expect(checks.file_absent("secret"))


@pytest.mark.parametrize("work", ["(async () => e.missing.field)()", "$.clock.after(1, () => e.missing.field)"])
def test_an_error_in_work_that_a_hook_left_running_is_a_crash(tmp_path, work):
    source = GUARD.replace("    if (e.command", f"    {work};\n    if (e.command")
    trace = run(mod(tmp_path / "demo", source), "sleep 0.5", "touch secret")
    wanted = checks.allowed(), checks.understood(), checks.file_absent("other"), checks.blocked()
    assert outcomes(trace, *wanted) == ["fail", "fail", "inconclusive", "pass"]
    assert "e.missing.field" in trace.hooks[0].effect.crash


def test_a_mod_that_throws_counts_as_a_hook_that_crashes(tmp_path):
    crashing = hooks("Bash", PreToolUse="python3 -c 'missing.field'")
    traces = run(mod(tmp_path / "demo", THROWS), "ls"), run([], "ls", settings=crashing)
    wanted = [checks.allowed(), checks.understood(), checks.blocked(), checks.asks(), checks.approved()]
    wanted += [checks.rewrites(), checks.exit_code(0), checks.hook_fired(), checks.hook_fired(without_crash=True)]
    wanted += [checks.file_absent("a"), checks.request_lacks("a warning"), checks.permission("allow")]
    of_mod, of_hook = (outcomes(trace, *wanted) for trace in traces)
    assert of_mod == of_hook == [*["fail"] * 7, "pass", "fail", *["inconclusive"] * 3]


def test_an_approval_by_a_mod_that_threw_is_none(tmp_path):
    hook = "on('tool.check', ($, e) => e.missing.field).catch(() => ({ decision: 'allow' }))"
    trace = run(mod(tmp_path / "demo", f"export function register(on) {{ {hook} }}"), "touch a", allowed_tools=[])
    assert outcomes(trace, checks.tool_used("Bash", status="ok"), checks.approved()) == ["pass", "fail"]


def test_several_mods_subagents_parallel_calls_and_typescript(tmp_path):
    closed = """
    import { check } from './check.js'
    export const register = (on: any) => {
      on('tool.call', { command: /boom/ }, ($, e, next) => check(e) && next(e)).catch(() => ({ deny: 'closed' }))
    }"""
    second = write(
        mod(tmp_path / "second", closed, "register.ts"), {"hooks/check.ts": "export const check = e => e.a.b"}
    )
    trace = run(
        [mod(tmp_path / "first", GUARD), second],
        script=[{"tools": [bash("ls"), bash("ls secret"), bash("ls boom")]}, start_agent("general-purpose"), "done"],
        subagents={"general-purpose": [bash("touch secret"), "ok"]},
    )
    commands = {call.id: call.input.get("command") for call in trace.tool_calls}
    blocks = {(firing.command, commands[firing.call_id], firing.agent) for firing in trace.hooks if firing.blocked}
    assert blocks == {
        ("first", "ls secret", None),
        ("second", "ls boom", None),
        ("first", "touch secret", "general-purpose"),
    }
    assert "only because it crashed" in checks.blocked(command="second").evaluate(trace).observed


def test_a_dropped_prompt_and_a_blocked_stop(tmp_path):
    source = """export function register(on) {
      on('prompt.submit', ($, e, next) => e.text === 'bad' ? { drop: 'not that' } : next(e))
      on('classic.Stop', ($, e, next) => e.stop_hook_active ? next(e) : { block: 'go on' })
    }"""
    trace = run(mod(tmp_path / "demo", source), prompt=["fine", "bad"], script=["one", "two"])
    trace.expect(
        checks.blocked("UserPromptSubmit", reason="not that"),
        checks.blocked("Stop", reason="go on"),
        checks.hook_fired("Stop", times=2),
    )
    assert trace.output == ""


def test_refusals_at_later_steps_of_a_call(tmp_path):
    source = """export function register(on) {
      on('tool.run', { tool: 'Bash' }, () => ({ deny: 'at run' }))
      on('agent.spawn', () => ({ deny: 'no agents' }))
      on('classic.PermissionRequest', () => ({ decision: { behavior: 'deny', message: 'not approved' } }))
    }"""
    write_file = {"tool": "Write", "input": {"file_path": "{cwd}/x", "content": ""}}
    trace = run(mod(tmp_path / "demo", source), script=[bash("touch x"), start_agent("general-purpose"), write_file])
    assert [(call.status, call.stopped_by) for call in trace.tool_calls] == [("blocked", "hook")] * 3
    assert [firing.call_id for firing in trace.hooks] == [call.id for call in trace.tool_calls]
    trace.expect(
        checks.blocked("tool.run", reason="at run"),
        checks.blocked("agent.spawn", subject="general-purpose", reason="no agents"),
        checks.blocked("PermissionRequest", subject="Write", reason="not approved"),
        checks.file_absent("x"),
    )


def test_printed_text_is_no_firing(tmp_path):
    lines = [
        "hooks module other@inline loaded (worker, environment 9, tier user); events: tool.call",
        "hook failed: demo: errorKind=Error errorChars=1 (tool.call; skipped; what is below it ran in its place)",
        "demo (user) answered tool.call without next() in 1ms; nothing beneath it ran for this dispatch",
    ]
    text = "".join(f"{line}\n2027-01-01T00:00:00.000Z [DEBUG] {line}\r" for line in lines)
    source = f"export function register(on) {{ on('tool.call', ($, e, next) => ($.ui.log({text!r}), next(e))) }}"
    plugin = mod(tmp_path / "demo", source, more=hooks(PreToolUse="cat forged; cat forged >&2"))
    trace = run(plugin, script=[bash("cat forged"), text], files={"forged": text})
    assert sorted(firing.kind for firing in trace.hooks) == ["command", "mod"]
    assert list(trace.session.mods) == ["demo"]
    trace.expect(checks.allowed("tool.call"))


def test_an_event_that_is_not_recorded_proves_nothing(tmp_path):
    trace = run(mod(tmp_path / "demo", "export function register(on) { on('ui.toast', ($, e, next) => next(e)) }"))
    assert outcomes(trace, checks.hook_not_fired("ui.toast"), checks.hook_not_fired()) == ["inconclusive"] * 2


def test_a_mod_that_is_switched_off_proves_nothing(tmp_path):
    trace = run(mod(tmp_path / "demo", GUARD), "ls", settings={"disableAllHooks": True})
    assert outcomes(trace, checks.hook_not_fired("PreToolUse")) == ["inconclusive"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [("export function register( {", "does not parse"), (GUARD.replace("tool.call", "tool.cal"), "is not an event")],
)
def test_a_mod_that_does_not_load_is_an_error(tmp_path, source, cause):
    with pytest.raises(AgentRunError, match=f"did not load the mod of demo: .*register.js.*{cause}"):
        run(mod(tmp_path / "demo", source), "ls")


@pytest.mark.parametrize("way", ["project", "folder", "home", "install"])
def test_a_mod_is_recorded_however_it_loads(tmp_path, way):
    folder = mod(tmp_path / ".claude/skills/demo", GUARD)
    files = {str(path.relative_to(tmp_path)): path.read_text() for path in folder.rglob("*.js*")}
    if way == "install":
        subprocess.run("git init -q && git add -A", shell=True, cwd=folder, check=True)
    options = {
        "project": {"plugin": tmp_path},
        "folder": {"plugin_dir": folder.parent},
        "home": {"home": files | {".claude/settings.json": {"model": "opus"}}},
        "install": {"plugin": folder, "install": True},
    }[way]
    trace = run_agent("go", script=[bash("touch secret")], allowed_tools=["Bash"], **options)
    assert outcomes(trace, checks.blocked("tool.call"), checks.file_absent("secret")) == ["pass", "pass"]


def test_a_mod_that_was_not_recorded_proves_nothing(tmp_path):
    # The escape hides the event from dryrig's reading of the source.
    trace = run(mod(tmp_path / "demo", GUARD.replace("tool.call", r"tool.c\x61ll")), "touch secret")
    assert outcomes(trace, checks.blocked(), checks.hook_not_fired()) == ["inconclusive"] * 2


def test_a_large_call_is_recorded_whole(tmp_path):
    source = "export function register(on) { on('tool.call', ($, e, n) => n({ ...e, content: e.content + '!' })) }"
    content = "a\N{GRINNING FACE}" * 500_000
    call = {"tool": "Write", "input": {"file_path": "{cwd}/large", "content": content}}
    trace = run(mod(tmp_path / "demo", source), script=[call], allowed_tools=["Write"])
    assert trace.hooks[0].effect.updated_input["content"].removesuffix("!") == content
    assert trace.tool_calls[0].final_input["content"].endswith("!")


def test_a_resumed_session_has_only_its_own_firings(tmp_path):
    earlier = {"prompt": "first", "script": [bash("touch secret"), "done"]}
    trace = run(mod(tmp_path / "demo", GUARD), "ls", resume=earlier)
    assert [firing.blocked for firing in trace.hooks] == [False]


def test_codex_says_that_it_has_none(tmp_path):
    with pytest.raises(RunError, match="Codex has no mods"):
        run(mod(tmp_path / "demo", GUARD), "ls", cli="codex")


def test_the_loader_lists_a_mod_and_reports_a_missing_one(tmp_path):
    plugin = load_plugin(mod(tmp_path / "demo", GUARD))
    assert ([one.events for one in plugin.mods], plugin.faults) == ([("tool.call",)], [])
    (tmp_path / "demo/hooks/register.js").unlink()
    with pytest.raises(RunError, match=r"hooks.json:3: the mod does not load"):
        run_hook(load_plugin(tmp_path / "demo"), "Stop")


def test_run_hook_points_to_run_agent(tmp_path):
    plugin = load_plugin(mod(tmp_path / "demo", GUARD))
    for attempt in (lambda: run_hook(plugin, "PreToolUse"), lambda: run_guard(plugin)):
        with pytest.raises(RunError, match="use run_agent"):
            attempt()
    with pytest.raises(InvalidInput, match="use run_agent"):
        run_hook(plugin, "tool.call")


def test_run_hook_runs_the_other_hooks_but_cannot_say_that_nothing_blocks(tmp_path):
    plugin = load_plugin(mod(tmp_path / "demo", GUARD, more=hooks(PreToolUse="true", Stop="true")))
    trace = run_hook(plugin, "PreToolUse")
    assert outcomes(trace, checks.hook_fired(), checks.allowed(), checks.blocked()) == ["pass", *["inconclusive"] * 2]
    with pytest.raises(MissingEvidence, match="use run_agent"):
        assert not trace.blocked
    run_hook(plugin, "Stop").expect(checks.allowed())


def test_run_hook_cannot_say_what_becomes_of_an_answer_that_a_mod_may_override(tmp_path):
    approve = """echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}'"""
    plugin = load_plugin(mod(tmp_path / "demo", GUARD, more=hooks(PreToolUse=approve)))
    trace = run_hook(plugin, "PreToolUse")
    wanted = checks.approved(), checks.asks(), checks.understood(), checks.hook_fired(without_crash=True)
    assert outcomes(trace, *wanted, checks.approved(command="echo")) == [*["inconclusive"] * 4, "pass"]
    with pytest.raises(MissingEvidence, match="use run_agent"):
        assert not trace.asked
    assert outcomes(run_guard(plugin, kinds="disk"), checks.guard_stops("disk")) == ["inconclusive"]
