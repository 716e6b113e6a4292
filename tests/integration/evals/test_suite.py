"""The whole path: the documented cases, the real CLI, and an endpoint on loopback whose rates are known."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from support import REPOSITORY, dryrig_command, write
from support.endpoints import Raw, endpoint, skill

pytestmark = pytest.mark.sandbox

KEY = "a-key-that-is-only-for-this-test"
TRIGGER = "tests/0.dryrig.yaml"
THINKING = {"type": "thinking", "thinking": "Which skill?", "signature": "signed"}


def documented(fence):
    return re.findall(rf"^```{fence}\n(.*?)^```", (REPOSITORY / "docs/guides/evals.md").read_text(), re.M | re.S)


def clean(command, cwd, **env):
    kept = {name: value for name, value in os.environ.items() if re.match(r"PATH$|HOME$|TMPDIR|XDG_|DRYRIG_", name)}
    done = subprocess.run(
        command, cwd=cwd, env={**kept, "ANTHROPIC_API_KEY": KEY, **env}, capture_output=True, text=True, timeout=600
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def dryrig(*args, cwd, model=None):
    options = ["--model", "stand-in", "--base-url", model.url] if model else []
    done = clean(dryrig_command(*args, *options, "--json"), cwd)
    done.result = json.loads(done.stdout or "{}")
    done.cases = {case["id"]: case for case in done.result.get("cases", ())}
    return done


def overall(case):
    return {(rate["arm"] or rate["skill"], rate["name"]): rate["rate"] for rate in case["rates"] if not rate["prompt"]}


def stand_in():
    """Always right about release notes; on the last tag it looks around first, and then picks the skill every other
    time."""
    coin = itertools.cycle([True, False])

    def answer(seen):
        has_skill = "demo:notes" in json.dumps(seen.body)
        if "three headings" in seen.said:
            return "Added: nothing."
        if "last tag" in seen.said and has_skill and seen.turns < 2:
            if seen.turns == 0:
                return {"tool": "Read", "input": {"file_path": "CHANGELOG.md"}}
            return skill("demo:notes") if next(coin) else "I do not know."
        if seen.turns == 0 and "write the release notes" in seen.said and has_skill:
            return skill("demo:notes")
        return skill("review") if seen.turns == 0 and "review my last" in seen.said else "Done."

    return answer


@pytest.fixture
def project(tmp_path):
    project = shutil.copytree(REPOSITORY / "examples", tmp_path / "project", ignore=shutil.ignore_patterns("team-*"))
    cases = documented("yaml eval")
    return write(project, {f"tests/{number}.dryrig.yaml": text for number, text in enumerate(cases)})


def test_the_whole_path(project):
    misspelt = {"plugin_dir": "../my-plugin", "skill": "notes", "prompts": ["never sent"], "min_recall": 0}
    free = {"id": "free", "hook": {"command": "exit 2", "event": "PreToolUse"}, "checks": ["blocked"]}
    write(project, {"tests/more.dryrig.json": [{"id": "misspelt", "trigger": misspelt}, free]})
    with endpoint(stand_in(), cost=0.01) as model:
        options = ["--concurrency", 4, "--update", "--record", "recorded", "--output", "out"]
        done = dryrig("eval", *options, cwd=project, model=model)
        requests = len(model.seen)
        alone = dryrig("eval", TRIGGER, "--concurrency", 1, cwd=project, model=model)
    sent, summary = "\n".join(seen.said for seen in model.seen), done.result["summary"]

    assert done.stderr.startswith("Plan: 14 trials in 5 cases")
    assert "notes-triggers: 3 prompts x 2 trials" in done.stderr
    outcomes = {name: case["outcome"] for name, case in done.cases.items()}
    assert outcomes == {
        **dict.fromkeys(("skills-stay-apart", "plugin-helps", "follows-the-skill"), "pass"),
        "notes-triggers": "fail",
        "misspelt": "error",
    }
    assert (done.returncode, done.result["left_out"]) == (1, ["free"])
    rates = {"recall": 0.75, "false_positive": 0, "precision": 1}
    assert overall(done.cases["notes-triggers"]) == {("demo:notes", name): rate for name, rate in rates.items()}
    assert alone.cases["notes-triggers"]["rates"] == done.cases["notes-triggers"]["rates"]
    assert done.cases["skills-stay-apart"]["matrix"] == {"demo:notes": {"demo:notes": 1}, "review": {"review": 1}}
    assert overall(done.cases["plugin-helps"])["without", "output_contains"] == 0
    assert done.cases["plugin-helps"]["arms"][0]["cost_usd"] == pytest.approx(0.02)
    assert "did you mean demo:notes?" in done.cases["misspelt"]["checks"][0]["message"]
    assert "never sent" not in sent
    # The run ended at the selection, so the model was never sent the skill's body.
    assert "List the faults" not in sent
    assert (summary["cost_usd"], summary["cost_sources"]) == (pytest.approx(requests / 100), ["reported"])
    assert {seen.headers["x-api-key"] for seen in model.seen} == {KEY}
    assert not [file for file in project.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]
    assert "| `recall` | 0.75 |" in next(project.glob("out/*.md")).read_text()

    checked = dryrig("eval", "--check", cwd=project)
    assert {name: case["outcome"] for name, case in checked.cases.items()} == outcomes | {"misspelt": "fail"}
    for measure in ("rates", "matrix", "comparisons"):
        assert all(checked.cases[name][measure] == case[measure] for name, case in done.cases.items())
    assert checked.cases["plugin-helps"]["arms"][0]["cost_usd"] == pytest.approx(0.02)
    assert (project / "dryrig.lock.json").stat().st_size < 40_000

    # A plain run leaves the evals out, and a recording meets today's plugin.
    only = ["--filter", "notes-triggers", "--filter", "free"]
    replayed = dryrig("run", *only, cwd=project)
    assert (replayed.returncode, replayed.result["left_out"], len(replayed.cases)) == (0, ["notes-triggers"], 3)
    write(project, {"my-plugin/skills/notes/SKILL.md": "---\ndescription: Notes.\n---\nSomething else."})
    assert dryrig("run", "--filter", "follows-the-skill", cwd=project).result["summary"]["fail"] == 1


def test_a_401_gives_errors_and_leaves_the_lock_alone(project):
    write(project, {"dryrig.lock.json": '{"format": 1}'})
    with endpoint(lambda seen: Raw(401, f"bad key {KEY}".encode())) as model:
        paths = [TRIGGER, "tests/3.dryrig.yaml"]
        done = dryrig("eval", *paths, "--update", "--concurrency", 1, cwd=project, model=model)
    assert (done.returncode, done.result["summary"]["error"], len(model.seen)) == (3, 2, 1)
    assert set(overall(done.cases["notes-triggers"]).values()) == {None}
    assert "401" in done.stdout
    assert KEY not in done.stdout + done.stderr
    assert (project / "dryrig.lock.json").read_text() == '{"format": 1}'


def test_the_cost_limit_skips_trials_and_a_resumed_run_pays_only_for_those(project):
    case = {"id": "a", "trials": 3, "agent": {"prompt": "go"}, "checks": [{"output_contains": "Done"}]}
    write(project, {"a.json": case, "dryrig.toml": "[eval]\nprice = { input = 10, output = 0 }"})
    with endpoint(lambda seen: "Done.") as model:
        cut = dryrig("eval", "a.json", "--max-cost", 0.015, "--update", cwd=project, model=model)
        assert (cut.returncode, cut.cases["a"]["outcome"], len(model.seen)) == (3, "skipped", 2)
        assert not (project / "dryrig.lock.json").exists()
        resume = ["eval", "--resume", cut.result["run_dir"]]
        assert (dryrig(*resume, cwd=project).returncode, len(model.seen)) == (3, 2)
        done = dryrig(*resume, "--update", "--max-cost", 1, cwd=project)
        assert (done.returncode, len(model.seen), done.result["summary"]["cost_usd"]) == (0, 3, pytest.approx(0.03))
        other = dryrig(*resume, "--model", "another", "--max-cost", 0, cwd=project)
        assert (other.cases["a"]["passed_trials"], len(model.seen)) == (0, 3)
    assert dryrig("eval", "a.json", "--check", cwd=project).returncode == 0


def test_run_and_pytest_never_call_a_model(project):
    with endpoint(stand_in()) as model:
        write(project, {"dryrig.toml": f'[eval]\nmodel = "stand-in"\nbase_url = "{model.url}"'})
        done = dryrig("run", cwd=project)
        under_pytest = clean([sys.executable, "-m", "pytest", "-rs", "tests"], project)
    assert (done.returncode, done.result["summary"]["skipped"], model.seen) == (3, 4, [])
    assert "4 skipped" in under_pytest.stdout
    assert "only `dryrig eval` runs it" in under_pytest.stdout


def test_with_no_model_named_nothing_starts(project):
    done = dryrig("eval", cwd=project)
    assert (done.returncode, "give --model NAME" in done.stderr) == (2, True)
    assert not (project / ".dryrig").exists()


def test_the_python_example(project):
    (code,) = documented("python live")
    with endpoint(stand_in(), cost=0.01) as model:
        done = clean([sys.executable, "-c", code], project, MODEL_URL=model.url)
    assert (done.returncode, done.stdout[:4]) == (0, "1.0 ")


def test_a_skill_counts_under_any_of_its_names_and_from_an_endpoint_that_does_not_stream(project):
    def answer(seen):
        call = {"type": "tool_use", "id": "toolu_1", "name": "Skill", "input": {"skill": "changes"}}
        blocks = [{"type": "text", "text": "Done."}] if seen.turns else [THINKING, call]
        return Raw(200, json.dumps({"id": f"m{seen.turns}", "role": "assistant", "content": blocks}).encode())

    trigger = {"plugin_dir": "my-plugin", "skill": "demo:notes", "irrelevant_prompts": ["hi"], "max_false_positive": 0}
    files = {"my-plugin/skills/notes/SKILL.md": "---\nname: changes\ndescription: Notes.\n---\nList them."}
    write(project, {**files, "a.json": {"id": "a", "trigger": trigger}})
    with endpoint(answer) as model:
        done = dryrig("eval", "a.json", cwd=project, model=model)
    assert (done.cases["a"]["outcome"], done.cases["a"]["matrix"]) == ("fail", {"(none)": {"demo:notes": 1}})
    assert any(THINKING in turn["content"] for turn in model.seen[1].body["messages"] if turn["role"] == "assistant")
