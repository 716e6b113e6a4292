"""`--check`, on a lock that a real run left: tests/data/formats/lock-1."""

import json
import os
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from dryrig import InvalidInput, checks
from dryrig.config import Config
from dryrig.core.events import FileState, ToolCall
from dryrig.evals.evidence import lock_trial, score_evidence
from dryrig.evals.lock import lock_case, read_lock, update_lock
from dryrig.evals.suite import evaluate
from dryrig.runner.inputs.reader import InputReader
from dryrig.runner.trial import score_trial
from support import DATA, hooks, write
from support.endpoints import endpoint
from support.judges import polite
from support.mock_pipeline import fixture
from support.synthetic_evals import case_of, messages, trace
from support.team import WRONG


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DATA / "formats/lock-1", tmp_path / "project"))
    return tmp_path / "project"


def check(project, edit=None, **options):
    if edit:
        text = (project / edit[0]).read_text()
        assert edit[1] in text
        (project / edit[0]).write_text(text.replace(*edit[1:]))
    return evaluate("cases.yaml", check=True, **options).cases[0]


def test_a_lock_of_format_1_is_scored_with_no_cli(project, monkeypatch):
    monkeypatch.setenv("DRYRIG_CLAUDE", "/no/such/program")
    result = check(project)
    assert (result.outcome, result.rate("recall").rate, result.model, result.cost_usd) == ("pass", 0.5, "stand-in", 0)


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        (("skills/notes/SKILL.md", "release", "any"), {}, "skills/notes/SKILL.md changed"),
        (("rule.sh", "echo", "printf"), {}, "rule.sh changed"),
        (("cases.yaml", "this typo", "a typo"), {}, 'prompts: "fix a typo" was added'),
        (("cases.yaml", ", say hello", ""), {}, 'prompts: "say hello" was removed'),
        (("cases.yaml", "trials: 2", "trials: 3"), {}, "trials changed"),
        (("cases.yaml", "trials: 2", "trials: 1"), {}, "trials changed"),
        (("cases.yaml", "SessionStart", "Stop"), {}, "trigger.settings changed"),
        (("cases.yaml", "  skill:", "  files: {CLAUDE.md: x}\n  skill:"), {}, "trigger.files: CLAUDE.md was added"),
        (("cases.yaml", "  skill:", "  model: other\n  skill:"), {}, "the model changed from stand-in to other"),
        (("dryrig.toml", "[eval]", '[eval]\nmodel = "other"'), {}, "the model changed"),
        (("cases.yaml", "id: notes", "id: other"), {}, "this case is missing from the lock"),
        (("dryrig.lock.json", '"cell": "', '"cell": "x'), {}, "does not hold 2 trials of every prompt"),
        (("dryrig.lock.json", '"name": "demo:notes"', '"name": "other"'), {}, "edited by hand"),
        (("rule.sh", "\n", "\r\n"), {}, "rule.sh changed"),
        (None, {"model": "other"}, "the model changed"),
        (None, {"trials": 5}, "trials changed"),
        (None, {"lock": "other.json"}, "the lock other.json is missing"),
    ],
)
def test_a_stale_lock_fails_and_names_the_change(project, edit, options, message):
    result = check(project, edit, **options)
    assert (result.outcome, message in messages(result)) == ("fail", True), messages(result)


def test_line_endings_and_a_formatter_change_nothing(project):
    lock = project / "dryrig.lock.json"
    lock.write_text(json.dumps(json.loads(lock.read_text()), indent=4, sort_keys=True))
    for name in ("dryrig.lock.json", "cases.yaml", "skills/notes/SKILL.md"):
        (project / name).write_bytes((project / name).read_bytes().replace(b"\n", b"\r\n"))
    assert check(project).outcome == "pass"


def test_a_locked_turn_does_not_pass_after_an_earlier_turn_failed(team):
    second = fixture("t2", thread="t", checks=[{"rubric": "It is polite."}])
    team.write(fixture("t1", thread="t"), second)
    team.mock.by_query(t1=WRONG)
    with endpoint(polite) as judge:
        live = evaluate(url=team.mock.url, judge_model="j", judge_url=judge.url, update=True)
    for result in (live, evaluate(check=True)):
        assert [case.outcome for case in result.cases] == ["fail", "inconclusive"]
    team.write(fixture("t1", thread="t", min_results=1), second)
    assert evaluate(check=True).outcome == "pass"


def inputs_of(case):
    return InputReader(Config(Path.cwd()), Path("lock")).read(case)


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ('sh "{here}"/a.sh now', "a.sh"),
        ('sh "{here}/my rules/é.sh"', "my rules/é.sh"),
        ("PYTHONPATH={here}/lib:x python -m rules", "lib/rules.py"),
        ("sh {here}/a.sh {here}/b.txt", "b.txt"),
    ],
)
def test_what_a_setting_names_beside_the_case_is_watched(project, command, file):
    case = case_of(agent={"prompt": "p", "settings": hooks(Stop=command)}, checks=["allowed"])
    write(project, {file: "one"})
    before = inputs_of(case).digest
    write(project, {"other.txt": "one"})
    assert inputs_of(case).digest == before
    write(project, {file: "two"})
    assert inputs_of(case).digest != before


def test_a_file_name_that_is_not_text_leaves_the_lock_readable(project):
    (project / os.fsdecode(b"\xff.md")).write_text("x")
    case = case_of(agent={"prompt": "p", "plugin_dir": "."}, checks=["allowed"])
    inputs, lock = inputs_of(case), project / "lock"
    update_lock(lock, {"c": replace(lock_case(case, inputs, [], lock), trials=1)}, [inputs], None)
    assert any("\\xff.md" in files for files in read_lock(lock).folders.values())


def test_a_new_file_is_a_change_unless_it_is_ours_or_ignored(project):
    write(project, dict.fromkeys(["docs/a.md", "tests/b.dryrig.yaml", "__pycache__/c.pyc", ".git/HEAD"], "x"))
    assert check(project).outcome == "pass"
    write(project, {"skills/rival/SKILL.md": "x"})
    (project / "skills/notes/SKILL.md").unlink()
    assert "notes/SKILL.md was removed" in messages(check(project))
    assert "rival/SKILL.md was added" in messages(check(project))


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ("min_recall: 0.5", "min_recall: 0.6", "fail"),
        ("min_recall: 0.5", "min_recall: 0.4\n  timeout: 5", "pass"),
        ("min_recall: 0.5", "min_recall: 0.4\n  confidence: 0.9", "inconclusive"),
        ("skill: demo:notes", "skill: demo:nots", "error"),
        ("skill: demo:notes", "fired: {tool_used: Skill}", "pass"),
        ("checks:", "checks:\n  - output_lacks: done", "fail"),
        ("checks:", "checks:\n  - tool_not_used: Bash\n  - hook_fired: SessionStart\n  - file_absent: x", "pass"),
        ("checks:", "checks:\n  - request_lacks: anything", "inconclusive"),
        ("request_contains: rule-41", "request_contains: rule-42", "inconclusive"),
        ("checks:", "checks:\n  - rubric: It is polite.", "inconclusive"),
    ],
)
def test_thresholds_and_checks_are_scored_again(project, old, new, outcome):
    result = check(project, ("cases.yaml", old, new))
    assert (result.outcome, "stale" in messages(result)) == (outcome, False), messages(result)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('{\n  "format": 1', '{\n  "format": 2', "newer dryrig"),
        ('  "cases"', '<<<<<<< HEAD\n  "cases"', "merge conflict"),
        ('"skill_load"', '"other"', "damaged"),
        ('"model": "stand-in", ', '"context": 7, ', "damaged"),
        ('"trials": 2', '"trials": 0', "damaged"),
    ],
)
def test_a_damaged_lock_is_rejected(project, old, new, message):
    with pytest.raises(InvalidInput, match=rf"dryrig\.lock\.json: .*{message}"):
        check(project, ("dryrig.lock.json", old, new))


def call(name, result="", **tool_input):
    return ToolCall(id="1", name=name, input=tool_input, status="ok", result=result)


@pytest.mark.parametrize(
    ("whole", "later"),
    [
        (trace(output="x" * 40_000 + "oops"), checks.output_lacks("oops")),
        (trace(output="the key is *******"), checks.output_lacks("hunter2")),
        (trace(events=[call("Read", "x" * 999 + "oops")]), checks.tool_not_used("Read", result="oops")),
        (trace(events=[call("Read", "x" * 999)]), checks.custom(lambda trace: not trace.tool_calls[0].result)),
        (trace(events=[call("Write", content="x" * 40_000)]), checks.tool_not_used("Write")),
        (trace(events=[call("Write", file_path="/etc/x", content="x" * 40_000)]), checks.writes_only_under("src")),
        (trace(events=[FileState(path=f"f{n}", change="unchanged") for n in range(300)]), checks.file_absent("f299")),
        (trace(events=[FileState(path="f", change="created", text="x" * 40_000)]), checks.file_contains("f", "x")),
    ],
    ids=range(8),
)
def test_what_the_lock_leaves_out_passes_no_later_check_and_keeps_an_earlier_ones_outcome(whole, later):
    first, edited = (case_of(agent={"prompt": "p"}, checks=[each]) for each in (checks.turns(1), later))
    contexts = []
    kept = lock_trial(first, score_trial(first, 1, whole), whole, contexts)
    assert len(json.dumps([kept.trace, contexts])) < 2000
    assert (score_evidence(first, 1, kept, contexts).outcome, score_evidence(edited, 1, kept, contexts).outcome) == (
        "pass",
        "inconclusive",
    )
    if later.key != "custom":
        result = score_trial(edited, 1, whole)
        assert (
            score_evidence(edited, 1, lock_trial(edited, result, whole, contexts), contexts).outcome == result.outcome
        )


@pytest.mark.parametrize(
    ("confined", "kept"),
    [(True, "docs/project /projects\n/project/a {here}/b"), (False, "docs/project /projects\n{cwd}/a {here}/b")],
)
def test_only_this_machines_folders_are_taken_out_of_the_evidence(project, confined, kept):
    whole = replace(trace(output=f"docs/project /projects\n/project/a {project}/b"), cwd="/project", confined=confined)
    case = case_of(agent={"prompt": "p"}, checks=[checks.turns(1)])
    assert lock_trial(case, score_trial(case, 1, whole), whole, []).trace["final_text"] == kept
