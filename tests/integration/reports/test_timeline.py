"""What the timelines say became of a hook's text, in runs of the real CLIs."""

import json
import re

import pytest
from playwright.sync_api import expect

from dryrig import replay, run_agent
from dryrig.reports.hook_deliveries import find_deliveries
from dryrig.reports.timeline import timeline
from support import bash, hooks, start_agent, write

CLIS = ("claude", "codex")
TAGGED = "<system-reminder>keep a < b & c</system-reminder>"


def say(text):
    """In two pieces, so that the command line does not hold the text."""
    return f"printf %s '{text[:3]}' '{text[3:]}'"


def answer(event, **fields):
    return say(json.dumps({"hookSpecificOutput": {"hookEventName": event, **fields}}))


def run(cli, prompt, commands, script=({"text": "a"}, {"text": "b"}, {"text": "c"}), **more):
    settings = hooks(**commands)
    return run_agent(prompt, cli=cli, settings=settings, script=script, allowed_tools=["Bash"], strict=False, **more)


def delivered(trace, event):
    found = find_deliveries(trace)
    return [found.get(position) for position, item in enumerate(trace.events) if getattr(item, "event", "") == event]


def lines(trace, event):
    return [line for line in timeline(trace).splitlines() if f"hook {event} " in line]


@pytest.mark.parametrize(
    ("cli", "prompts", "requests"),
    [
        ("claude", ["hello", "/compact", "hello"], [1, 3]),
        ("codex", ["hello", "/compact", "hello"], [1, 3]),
        ("claude", ["hello", "/clear", "hello", "/clear", "hello"], [1, 2, 3]),
    ],
)
@pytest.mark.sandbox
def test_text_is_delivered_again_once_the_conversation_starts_over(cli, prompts, requests):
    trace = run(cli, prompts, {"SessionStart": say("house rule"), "UserPromptSubmit": say("be brief")})
    for event in ("SessionStart", "UserPromptSubmit"):
        assert [delivery and delivery.request for delivery in delivered(trace, event)] == requests
        assert [int(re.search(r"in request (\d)$", line)[1]) for line in lines(trace, event)] == requests


@pytest.mark.parametrize("cli", CLIS)
@pytest.mark.sandbox
def test_text_that_the_cli_escaped_is_delivered(cli):
    refuse_once = f"""grep -q 'active": *true' || {{ {say(TAGGED)} >&2; exit 2; }}"""
    trace = run(cli, "hello", {"SessionStart": say(TAGGED), "Stop": refuse_once})
    (start,), (stop, _) = delivered(trace, "SessionStart"), delivered(trace, "Stop")
    assert (start.request, start.whole, stop.request, stop.whole) == (1, True, 2, True)
    assert stop.text.startswith("&lt;system-reminder")
    assert not any(firing.effect.lost for firing in trace.hooks)


@pytest.mark.parametrize("cli", CLIS)
@pytest.mark.sandbox
def test_a_tools_identical_output_is_not_the_hooks(cli):
    commands = {
        "PreToolUse": f"grep -q second || exit 0; {say('tests passed')} >&2; exit 2",
        "PostToolUse": answer("PostToolUse", additionalContext="tests passed"),
    }
    trace = run(cli, "hello", commands, [bash(say("tests passed")), bash("echo second")])
    (context,), (_, refusal) = delivered(trace, "PostToolUse"), delivered(trace, "PreToolUse")
    assert (context.request, context.role, refusal.request, refusal.role) == (2, "system", 3, "tool_result")


@pytest.mark.sandbox
def test_a_subagent_and_its_parent_each_get_their_own_copy():
    commands = {"PreToolUse": answer("PreToolUse", additionalContext="mind the gap")}
    script = [start_agent("general-purpose", "mind the gap")]
    trace = run("claude", "hello", commands, script, subagents={"general-purpose": [bash("true")]})
    kinds = [trace.model_requests[delivery.request - 1].kind for delivery in delivered(trace, "PreToolUse")]
    assert kinds == ["main", "subagent"]


@pytest.mark.needs("chromium")
@pytest.mark.sandbox
def test_hidden_output_a_silent_hook_and_a_question_are_distinguished(page, tmp_path):
    commands = {
        "UserPromptSubmit": "true",
        "PreToolUse": answer("PreToolUse", permissionDecision="ask", permissionDecisionReason="are you sure"),
        "PreCompact": say("keep the names"),
    }
    agent = {"prompt": ["hello", "/compact"], "script": [bash("true")]}
    trace = run("claude", agent["prompt"], commands, agent["script"])
    (silent,), (question,), (hidden,) = (lines(trace, event) for event in commands)
    assert silent.endswith("exit 0")
    assert hidden.endswith("its output was not observed")
    assert "asks the user" in question
    assert "blocked" not in question

    case = {"id": "a", "agent": {**agent, "settings": hooks(**commands)}, "checks": [{"hook_fired": "PreCompact"}]}
    replay(project=write(tmp_path, {"fixtures/a.json": case}), output=tmp_path / "out")
    page.goto(next(tmp_path.glob("out/*.html")).as_uri() + "#case=a")
    silent, question, hidden = (page.locator("#cases .step", has_text=f"hook {event}").last for event in commands)
    expect(silent).to_contain_text("No effect")
    expect(question.locator(".pill")).to_have_text("asks the user")
    expect(hidden).to_contain_text("Not observed")
    expect(hidden).not_to_contain_text("No effect")
