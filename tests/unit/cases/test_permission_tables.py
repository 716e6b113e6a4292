"""A `permissions` case is validated as it is read, and each of its rows is a check."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig import InvalidInput
from dryrig.cases.parser import cases_from_mappings, read_cases
from dryrig.config import find_config
from support import write


def read(tmp_path, table):
    text = "id: rules\npermissions:\n" + "".join(f"  {line}\n" for line in table.splitlines())
    return read_cases(write(tmp_path, {"rules.dryrig.yaml": text}) / "rules.dryrig.yaml")


@pytest.mark.parametrize(
    ("table", "line", "cause"),
    [
        ("project: .\ndeny: []", 2, "no call under"),
        ("deny: [make]", 2, "needs `project`"),
        ("project: missing\ndeny: [make]", 3, "project: .*missing is not a folder"),
        ("project: .\ndenied: [make]", 4, "did you mean 'deny'"),
        ("project: .\ndeny: make", 4, "must be a list"),
        ("project: .\nask: [make]\ndeny:\n- {tool: Bash, input: {command: make}}", 6, "already listed under `ask`"),
        ("project: .\nallow:\n- ls\n- true", 6, "put a command in quotes"),
        ("project: .\nallow:\n- ' '", 5, "cannot be empty"),
        ("project: .\nallow:\n- git commit -m fix: typo", 5, "put the whole command in quotes"),
        ("project: .\ndeny:\n- Read(.env)", 5, "is a rule"),
        ("project: .\ndeny:\n- {rule: Read(.env)}", 5, "needs `command`, or `tool`"),
        ("project: .\ndeny:\n- {command: make, tool: Bash}", 5, "either `command`"),
        ("project: .\ndeny:\n- {command: make, rule: a, hook: b}", 5, "only one thing decides"),
        ("project: .\ndeny:\n- {tool: Read, inputs: {}}", 5, "did you mean 'input'"),
        ("project: .\ndeny:\n- {tool: Read, input: {path: .env}}", 5, "needs text as `file_path`"),
        ("project: .\nallow:\n- {tool: Agent, input: {type: Plan}}", 5, "needs text as `subagent_type`"),
        ("project: .\nask:\n- WebSearch", 5, "WebSearch is a tool"),
        ("project: .\nask:\n- tool: Read\n  file_path: a", 6, "belongs under `input`"),
        ("deny: [make]\nplugin: .", 4, "as `project`"),
        ("project: .\ndeny: [make]\npermission_mode: dontask", 5, "did you mean 'dontAsk'"),
        ("project: .\ndeny: [make]\nscript: []", 5, "unknown key 'script'"),
        (f"project: .\ndeny: {[f'make {number}' for number in range(901)]}", 4, "at most 900 rows"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_is_reported_at_its_line(tmp_path, table, line, cause):
    with pytest.raises(InvalidInput, match=cause) as raised:
        read(tmp_path, table)
    assert raised.value.place.line == line


def test_each_row_is_a_check_under_each_cli(tmp_path):
    cases = read(tmp_path, "project: .\ncli: [claude, codex]\nask:\ndeny:\n- make\n- {tool: Tool, input: {a: b}}")
    assert [case.id for case in cases] == ["rules[claude]", "rules[codex]"]
    assert [named.name for named in cases[0].checks] == ["deny: make", 'deny: Tool {"a": "b"}']
    assert cases[0].checks[1].check.place.endswith("rules.dryrig.yaml:8")


@given(st.dictionaries(st.from_regex(r"[a-z]{1,5}", fullmatch=True), st.sampled_from(["deny", "ask"]), min_size=1))
def test_what_runs_depends_on_the_calls_and_not_on_their_lists(rows):
    def case(**table):
        return cases_from_mappings([{"id": "a", "permissions": {"settings": {}, **table}}], find_config())[0]

    written = case(**{name: [call for call in rows if rows[call] == name] for name in ("deny", "ask")})
    moved = case(allow=sorted(rows))
    assert written.input_fingerprint == moved.input_fingerprint
    assert written.fingerprint != moved.fingerprint
    assert case(allow=[*rows, "one more"]).input_fingerprint != moved.input_fingerprint
