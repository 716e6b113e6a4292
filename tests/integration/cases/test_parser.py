import json

import jsonschema
import pytest

from dryrig import InvalidInput
from dryrig.cases.parser import read_cases
from dryrig.cases.schema import case_schema
from dryrig.files.documents import read_documents
from dryrig.runner.api import run_case
from support import DATA, REPOSITORY, write

HOOK = "id: a\nhook:\n  command: exit 2\n  event: PreToolUse\n"
AGENT = "id: a\nagent:\n  prompt: go\n"
CHECKS = "checks:\n  - blocked\n"
MISTAKES = [
    (HOOK + "chekcs:\n  - blocked", ":5: unknown key 'chekcs'; did you mean 'checks'"),
    (HOOK + "  matchr: Bash\n" + CHECKS, ":5: unknown key 'matchr'; did you mean 'matcher'"),
    (HOOK + CHECKS + "  - file_absnt: x", ":7: unknown check 'file_absnt'; did you mean 'file_absent'"),
    (HOOK + CHECKS + "  - tool_used:\n      name: Bash\n      time: 1", ":9: .*did you mean 'times'"),
    (HOOK + CHECKS + "  - turns: many", ":7: turns.exactly: expected a whole number, got text"),
    (HOOK + CHECKS + "  - file_absent", ":7: file_absent needs `path`"),
    (HOOK + "checks:\n  - hook_fired: Stop\n    file_absent: x", ":6: .*a list item of its own"),
    (HOOK + "checks: []", ":5: .*has no checks"),
    (HOOK, ":1: .*has no checks"),
    (HOOK + "trials: 0\n" + CHECKS, ":5: trials"),
    ("id: a\n" + CHECKS, ":1: a case needs exactly one of"),
    (AGENT + "  script:\n    - text: a\n    - tol: Bash\n" + CHECKS, ":6: unknown key 'tol'; did you mean 'tool'"),
    (AGENT + "  allowed_tool: [Bash]\n" + CHECKS, ":4: .*did you mean 'allowed_tools'"),
    (AGENT + "  subagents:\n    x:\n      - {txt: a}\n" + CHECKS, ":6: .*did you mean 'text'"),
    (AGENT + "checks:\n  - subagent:\n      name: x\n      checks:\n        - blokced", ":8: .*did you mean 'blocked'"),
]
MISTAKES_THAT_NO_SCHEMA_SEES = [
    (HOOK.replace("PreToolUse", "PreToolUs") + CHECKS, ":4: .*did you mean 'PreToolUse'"),
    (AGENT + "  plugin_dir: ../nowhere\n" + CHECKS, ":4: plugin_dir: .*nowhere"),
    (HOOK + CHECKS + "  - request_contains: {regex: '('}", ":7: .*not a valid regular expression"),
    (HOOK + CHECKS + "---\n" + HOOK + CHECKS, ":8: duplicate id 'a'; it is first used at .*:1"),
    ("", ": the file holds no case"),
]


@pytest.mark.parametrize(("text", "message"), MISTAKES + MISTAKES_THAT_NO_SCHEMA_SEES, ids=range(20))
def test_a_mistake_names_file_line_and_the_nearest_valid_key(tmp_path, text, message):
    with pytest.raises(InvalidInput, match=rf"c\.yaml{message}"):
        read_cases(write(tmp_path, {"c.yaml": text}) / "c.yaml")


def test_a_mistake_in_json_names_its_line(tmp_path):
    good = {"id": "a", "hook": {"command": "true", "event": "Stop"}, "checks": ["allowed"]}
    write(tmp_path, {"c.jsonl": f"{json.dumps(good)}\n\n{json.dumps({**good, 'tag': []})}"})
    with pytest.raises(InvalidInput, match=r"c.jsonl:3: .*did you mean 'tags'"):
        read_cases(tmp_path / "c.jsonl")


def test_the_schema_takes_real_cases_and_rejects_the_mistakes(tmp_path):
    schema = case_schema()
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    validator.validate(read_documents(REPOSITORY / "src/dryrig/demo/cases.yaml")[0].data)
    for text, _ in MISTAKES:
        assert not validator.is_valid(read_documents(write(tmp_path, {"c.yaml": text}) / "c.yaml")[0].data), text


@pytest.mark.parametrize(
    "options",
    [{}, {"cwd": "."}, {"files": {"a": "b"}}, pytest.param({"trusted": False}, marks=pytest.mark.sandbox)],
    ids=str,
)
def test_a_hooks_script_is_found_beside_the_case_file(tmp_path, options):
    case = {"id": "a", "hook": {"command": "./guard.sh", "event": "PreToolUse", **options}, "checks": ["blocked"]}
    write(tmp_path, {"my cases/c.json": case, "my cases/guard.sh": "#!/bin/sh\necho no >&2; exit 2"})
    assert run_case(read_cases(tmp_path / "my cases/c.json")[0]).outcome == "pass"


@pytest.mark.sandbox
def test_here_is_the_folder_of_the_case_file(tmp_path):
    settings = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "cat '{here}/rule'"}]}]}}
    case = {"id": "a", "agent": {"prompt": "go", "settings": settings}, "checks": [{"request_contains": "rule-41"}]}
    write(tmp_path, {"c.json": case, "rule": "rule-41"})
    assert run_case(read_cases(tmp_path / "c.json")[0]).outcome == "pass"


def test_a_plugin_that_does_not_load_is_an_error_and_not_a_miss(tmp_path):
    source = {"plugin": str(DATA / "faults/hooks-json-no-wrapper/broken"), "sandbox": False}
    targets = {"agent": {"prompt": "go", **source}, "hook": {"event": "PreToolUse", **source}}
    write(
        tmp_path,
        {"c.json": [{"id": kind, kind: target, "checks": ["hook_not_fired"]} for kind, target in targets.items()]},
    )
    assert [run_case(case).outcome for case in read_cases(tmp_path / "c.json")] == ["error", "error"]
