"""The parts of a Codex run that need no program."""

import json
import re
import tomllib
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig import LiveModel, ScriptedModel
from dryrig.adapters import profile_for
from dryrig.agents.clis.codex.driver import patches
from dryrig.agents.clis.codex.driver.names import CodexNames
from dryrig.agents.clis.codex.driver.permissions import Permissions, only_reads
from dryrig.agents.clis.codex.driver.settings import to_toml
from dryrig.agents.registry import CLIS
from dryrig.agents.spec import agent_spec
from dryrig.llm.costs import Tokens
from dryrig.llm.script import Call
from dryrig.llm.wires.responses import RESPONSES
from support import REPOSITORY

TEXT = st.text("ab \n", max_size=8)


@given(TEXT, TEXT.filter(bool), TEXT, TEXT, st.booleans())
def test_an_edit_becomes_a_patch_of_whole_lines_with_the_same_result(before, old, after, new, everywhere):
    current = f"{before}{old}{after}end\n"
    (call,) = patches.calls_in(patches.edit_patch("f", old, new, current, everywhere=everywhere), "/p")
    removed, added = call.input["old_string"], call.input["new_string"]
    patched = f"\n{current}".replace(f"\n{removed}", f"\n{added}", 1)[1:]
    assert patched == current.replace(old, new, -1 if everywhere else 1)


def test_a_patch_is_one_call_for_each_file():
    patch = patches.wrap_patch(
        "*** Add File: a\n+*** Add File: no\n*** Update File: ../b\n*** Move to: c\n@@\n-x\n+y\n"
    )
    write, edit = patches.calls_in(patch, "/p")
    assert write == Call("Write", {"file_path": "/p/a", "content": "*** Add File: no\n"})
    assert [edit.input[key] for key in ("file_path", "move_to", "old_string")] == ["/b", "/p/c", "x\n"]


LEAVES = st.text() | st.integers(-(2**63), 2**63 - 1) | st.booleans()


@given(
    st.dictionaries(
        st.text(), st.recursive(LEAVES, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=5), max_size=3
    )
)
def test_configuration_survives_toml(table):
    assert tomllib.loads(to_toml(table)) == table


@pytest.mark.parametrize(
    ("command", "read"),
    [
        ("cat /s/one/notes/SKILL.md", ["one:notes"]),
        ("cd /s/two/notes && head -n 99 SKILL.md", ["two:notes"]),
        ("pwd\nsed -n '1,9p' r0/plan/SKILL.md | nl", ["plan"]),
        ("cat notes/SKILL.md", []),
        ("ls /s/plan/SKILL.md; echo cat /s/plan/SKILL.md", []),
        ("cat a > /s/plan/SKILL.md", []),
        ("sed -i s/a/b/ /s/plan/SKILL.md", []),
    ],
)
def test_a_skill_is_read_only_if_its_file_is_printed(command, read):
    folders = {"one:notes": "one/notes", "two:notes": "two/notes", "plan": "plan"}
    names = CodexNames("/p", skills={name: f"/s/{folder}/SKILL.md" for name, folder in folders.items()})
    assert names.skills_read(command) == read


@pytest.mark.parametrize(
    ("rule", "tool", "given", "allowed"),
    [
        ("Bash(git:*)", "Bash", "git status && git log", True),
        ("Bash(git:*)", "Bash", "git status; touch x", False),
        ("Bash(git *)", "Bash", "git log $(touch x)", False),
        ("Bash(git *)", "Bash", "gitk", False),
        ("Read,Bash", "Bash", "anything", True),
        ("Edit(docs/**)", "Write", "/p/docs/a.md", True),
        ("Edit(docs/**)", "Write", "docs/../a.md", False),
        ("mcp__s", "mcp__s__echo", "", True),
        ("mcp__s", "mcp__ss__echo", "", False),
    ],
)
def test_allowed_tools_answer_for_the_person(rule, tool, given, allowed):
    call = Call(tool, {"command" if tool == "Bash" else "file_path": given})
    assert Permissions(agent_spec({"prompt": "x"}), [rule], "/p", profile_for("codex").limits).allows(call) == allowed


def test_only_plain_reads_of_the_workspace_need_no_permission():
    plain = ["cat a.txt | head -n 3", "sed -n '1,$p' /p/a", "ls"]
    others = [
        "cat ../a",
        "cat /etc/a",
        "cat ~/a",
        "cat $HOME/a",
        "cat a > b",
        "sed -n 1p -i a",
        "rg --pre x y",
        "ls; rm a",
    ]
    assert [command for command in plain + others if only_reads(command, "/p", ["/p"])] == plain
    assert not only_reads("ls", "/elsewhere", ["/p"])


def post(model, **body):
    return urlopen(f"{model.url}/v1/responses", json.dumps({"model": "m", **body}).encode()).read()


def test_the_scripted_model_serves_responses_to_any_client():
    with ScriptedModel([{"text": "hi", "tool": "ns.look", "input": {"a": 1}}, "plain", {"error": 503}]) as model:
        stream = post(model, input="first", instructions="be kind", stream=True)
        whole = json.loads(post(model, input=[{"type": "function_call_output", "call_id": "c", "output": "seen"}]))
        for body, status in (({"input": "third"}, 503), ({}, 400), ({"input": [1]}, 400)):
            with pytest.raises(HTTPError, match=str(status)):
                post(model, **body)
    turn = RESPONSES.read_answer(stream).turn
    assert (turn.text, turn.calls) == ("hi", (Call("ns.look", {"a": 1}),))
    assert whole["output"][0]["content"][0]["text"] == "plain"
    assert [request.text for request in model.requests] == ["be kind\nfirst", "seen", "third"]


def answer(*events):
    return RESPONSES.read_answer("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())


def test_the_relay_reads_usage_and_refuses_a_broken_answer():
    usage = {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 60}, "cost": 0.5}
    served = answer({"type": "response.completed", "response": {"usage": usage}})
    assert (served.tokens, served.cost_usd) == (Tokens(40, 5, 60), 0.5)
    for event, cause in (
        ({"type": "response.created"}, "cut before its end"),
        ({"type": "error", "message": "overloaded"}, "overloaded"),
        ({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "length"}}}, "length"),
    ):
        with pytest.raises(ValueError, match=cause):
            answer(event)


def test_the_key_goes_to_the_endpoint_as_a_bearer(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-one")
    to = RESPONSES.destination(LiveModel("m", "http://127.0.0.1:1/v1"))
    assert (to.url, to.headers) == ("http://127.0.0.1:1/v1/responses", {"authorization": "Bearer sk-one"})


def test_the_capability_table_is_what_the_adapters_declare():
    page = (REPOSITORY / "docs/codex.md").read_text()
    table = page[page.index("## What each CLI can do") :].partition("\n## ")[0]
    lacking = {cli: set() for cli in CLIS}
    for kind, names, *cells in re.findall(r"^\| (\w+) \| (.*`.*) \| (yes|no) \| (yes|no)\b.*\|$", table, re.M):
        for cli, cell in zip(CLIS, cells, strict=True):
            lacking[cli] |= {f"{kind}:{name}" for name in re.findall("`(.+?)`", names) if cell == "no"}
    assert lacking == {cli: set(profile_for(cli).limits.for_trace()) for cli in CLIS}
