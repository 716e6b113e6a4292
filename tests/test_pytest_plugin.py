import pytest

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
    pytester.makepyfile(
        "import sys\ndef test_it(): assert '_dryrig_pytest' in sys.modules and 'dryrig' not in sys.modules"
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
