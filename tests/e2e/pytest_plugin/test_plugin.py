import json

import pytest

from support import serving, write

CASES = """
- id: blocks
  tags: [quick]
  hook: {command: echo no >&2; exit 2, event: PreToolUse}
  checks: [blocked]
- id: does not block
  hook: {command: exit 1, event: PreToolUse}
  checks: [blocked]
- id: undecided
  hook: {command: "true", event: PreToolUse}
  checks: [{turns: 1}]
- id: in the real CLI
  agent: {prompt: go, script: [hello]}
  checks: [{output_equals: hello}]
"""
TESTS = """
from dryrig import checks

def test_passes(run_agent, load_plugin, tmp_path):
    assert load_plugin(tmp_path).hooks == []
    run_agent("go").expect(checks.turns(1))

def test_fails(run_hook):
    run_hook("echo lost-words", "PreToolUse").expect(checks.request_contains("lost-words"))

def test_strays_from_its_script(scripted_model):
    assert scripted_model(["never asked for"]).url
"""


@pytest.mark.parametrize("options", [[], ["-n", "2"]], ids=["alone", "xdist"])
@pytest.mark.sandbox
def test_cases_and_fixtures_report_in_our_words(pytester, options):
    pytester.makefile(".dryrig.yaml", guard=CASES)
    pytester.makepyfile(test_it=TESTS)
    result = pytester.runpytest_subprocess(*options)
    result.assert_outcomes(passed=4, failed=3, errors=1)
    for line in (
        "*expected: a hook to block",
        "rerun:*pytest 'guard.dryrig.yaml::does not block'",
        "INCONCLUSIVE turns",
        '*expected: "lost-words" in a model request',
        "*hook PreToolUse *echo lost-words*: exit 0*",
        "*left 1 turn of its script unused*",
    ):
        result.stdout.fnmatch_lines([line])
    result.stdout.no_fnmatch_line("*core/trace.py*")


def test_a_tag_selects_cases_and_an_invalid_file_is_a_collection_error(pytester):
    pytester.makefile(".dryrig.yaml", guard=CASES)
    pytester.runpytest_subprocess("-k", "quick").assert_outcomes(passed=1, deselected=3)
    pytester.makefile(".dryrig.json", bad='{\n"id": "a", "chekcs": []}')
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["bad.dryrig.json:2: unknown key 'chekcs'; did you mean 'checks'?"])


def test_pytest_does_not_import_dryrig_unless_it_is_used(pytester):
    data = {"fixtures/users.json": [{"id": 1, "input": "x"}], "fixtures/cut.json": "{", "docs/fixtures/a.yaml": "id: 1"}
    write(pytester.path, {**data, "pyproject.toml": '[project]\ndependencies = ["dryrig"]'})
    pytester.makepyfile(
        "import sys\ndef test_it(): assert '_dryrig_pytest' in sys.modules and 'dryrig' not in sys.modules"
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def hook(name, command="true"):
    return {"id": name, "hook": {"command": command, "event": "Stop"}, "checks": ["allowed"]}


def fixture(name, wanted="a", **more):
    return {"id": name, "input": {"query": name, "thread_id": name[0]}, "class_expected": wanted, **more}


def collected(pytester, *arguments):
    result = pytester.runpytest_subprocess("--collect-only", "-q", *arguments)
    assert result.ret in (0, 5), result.stdout.str()
    return sorted(line.rpartition("::")[2] for line in result.outlines if "::" in line)


@pytest.mark.parametrize("options", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_fixtures_run_whatever_their_names_and_keep_their_free_checks(pytester, options):
    rubric = {"checks": [{"rubric": "It is polite."}]}
    files = {
        "pytest.ini": "[pytest]\ntestpaths = tests",
        "tests/test_it.py": "def test_it(): pass",
        "fixtures/x.json": fixture("wrong", "b"),
        "fixtures/users.json": [{"id": 1, "name": "Ada"}],
        "fixtures/talk/1.yaml": fixture("t1", **rubric),
        "docs/fixtures/2.json": [fixture("t2"), fixture("graded", "b", **rubric)],
    }
    answer = json.dumps({"text": "hello", "classification": {"class": "a"}}).encode()
    with serving(lambda *_: (200, {"content-type": "application/json"}, answer)) as server:
        write(pytester.path, {**files, "dryrig.toml": f'[pipeline]\nurl = "{server.url}"'})
        result = pytester.runpytest_subprocess("-rsf", *options)
    result.assert_outcomes(passed=2, failed=2, skipped=1)
    for line in ("SKIPPED*the other checks pass*", "FAILED fixtures/x.json::wrong*", "FAILED docs/*::graded*"):
        result.stdout.fnmatch_lines([line])


def test_the_configured_paths_are_collected_once_within_what_was_asked_for(pytester, monkeypatch):
    files = {
        "project/pyproject.toml": '[tool.dryrig]\npaths = ["cases", "build/more", "../shared/one.yaml"]',
        "project/cases/a.json": hook("a"),
        "project/cases/b.dryrig.json": hook("b"),
        "project/cases/package.json": {"name": "x"},
        "project/build/more/c.json": hook("c"),
        "shared/one.yaml": hook("d"),
        "project/fixtures/e.json": hook("e"),
        "project/tests/test_it.py": "def test_it(): pass",
    }
    write(pytester.path, files)
    monkeypatch.chdir(pytester.path / "project")
    assert collected(pytester) == ["a", "b", "c", "d", "test_it"]
    assert collected(pytester, "tests", "cases/a.json::a") == ["a", "test_it"]
    assert collected(pytester, "--ignore", "build", "--ignore", "cases", "-k", "not test_it") == ["d"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"dryrig.toml": 'paths = ["gone"]'}, "gone: no such file or folder"),
        ({"dryrig.toml": 'paths = ["docs"]', "docs/notes.json": {"a": 1}}, "docs: no cases found here*"),
        ({"fixtures/a.json": {**fixture("a"), "assert": {}}}, "*unknown key 'assert'*"),
        ({"fixtures/a.json": hook("a"), "fixtures/b.json": '{"id": "b",'}, "fixtures/b.json:1*"),
    ],
    ids=["missing path", "empty path", "only fixture", "cut file"],
)
def test_cases_that_cannot_be_found_or_read_are_an_error(pytester, files, message):
    write(pytester.path, {**files, "test_it.py": "def test_it(): pass"})
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([message])


def test_another_tools_look_alikes_are_left_alone(pytester):
    write(pytester.path, {"fixtures/a.json": {"id": 1, "input": "2+2", "checks": [4]}, "fixtures/b.json": "{"})
    assert collected(pytester) == []
