"""The examples that need a model or a pipeline, through the real command, against stand-ins on loopback."""

import json
import re
import shutil
import subprocess

import pytest

from dryrig import checks, load_plugin, run_hook
from dryrig.demo.pipeline import serve
from support import REPOSITORY, dryrig, write
from support.endpoints import Raw, endpoint, skill
from support.judges import polite

SKILL = "plugin/skills/write-tests/SKILL.md"


def example(page, label):
    (code,) = re.findall(rf"^```{label}\n(.*?)^```", (REPOSITORY / page).read_text(), re.M | re.S)
    return code


def outcomes(folder, *arguments):
    done = dryrig(*arguments, "--json", cwd=folder)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    return {
        (case["id"], check["name"]): check["outcome"] for case in report["cases"] for check in case["checks"]
    }, report


def chooser(name, words):
    """A model that takes the skill when the prompt has one of these words, if it was offered."""

    def answer(seen):
        offered = any(f"- {name}" in part.text for part in seen.parts)
        return skill(name) if offered and seen.turns == 0 and re.search(words, seen.said) else "Done."

    return answer


def test_a_fixture_is_graded_by_eval_and_never_by_run(tmp_path):
    with serve() as pipeline, endpoint(lambda seen: polite(seen, cost=0.25)) as judge:
        files = {
            "dryrig.toml": f'{pipeline.config}\n[judge]\nmodel = "judge"\nbase_url = "{judge.url}"\n',
            "graded.dryrig.yaml": example("docs/guides/grading.md", "yaml graded"),
            "skill.dryrig.yaml": example(SKILL, "yaml pipeline"),
        }
        found, _ = outcomes(write(tmp_path, files), "run")
        assert not judge.seen
        assert found.pop(("investors-are-explained", "rubric")) == "skipped"
        assert set(found.values()) == {"pass"}
        assert ("investors-are-explained", "similar") in found
        found, report = outcomes(tmp_path, "eval", "graded.dryrig.yaml", "--update")
    assert set(found.values()) == {"pass"}
    assert len(judge.seen) == 5
    assert 1.25 <= report["summary"]["cost_usd"] < 1.5
    assert outcomes(tmp_path, "eval", "graded.dryrig.yaml", "--check")[0] == found
    config = files["dryrig.toml"].replace("[pipeline]", '[pipeline]\nmethod = "PUT"')
    _, report = outcomes(write(tmp_path, {"dryrig.toml": config}), "eval", "graded.dryrig.yaml", "--check")
    assert "[pipeline] was added" in report["cases"][0]["checks"][0]["message"]


def test_a_fixture_that_the_judge_rejected_is_graded_on_resume(tmp_path):
    with serve() as pipeline, endpoint(lambda seen: polite(seen) if judge.seen[1:] else Raw(401)) as judge:
        case = {"id": "a", "trials": 2, "input": {"query": "find investors"}, "checks": [{"rubric": "It is polite."}]}
        write(tmp_path, {"dryrig.toml": pipeline.config, "a.json": case})
        where = ("--judge-model", "judge", "--judge-url", judge.url)
        found, report = outcomes(tmp_path, "eval", "a.json", *where, "--concurrency", 1)
        assert (found["a", "rubric"], found["a", "run"], len(judge.seen)) == ("error", "skipped", 1)
        found, _ = outcomes(tmp_path, "eval", "--resume", report["run_dir"])
    assert (set(found.values()), len(judge.seen)) == ({"pass"}, 3)


@pytest.mark.sandbox
def test_a_judge_in_python(monkeypatch):
    with endpoint(polite) as judge:
        monkeypatch.setenv("JUDGE_MODEL", "judge")
        monkeypatch.setenv("JUDGE_URL", judge.url)
        exec(example("docs/guides/grading.md", "python graded"), {})
    assert len(judge.seen) == 1


@pytest.mark.sandbox
@pytest.mark.needs("git")
def test_the_skills_trigger_case_and_the_reminder_on_its_lock(tmp_path):
    shutil.copytree(REPOSITORY / "examples/my-plugin", tmp_path / "my-plugin")
    write(tmp_path, {"tests/notes.dryrig.yaml": example(SKILL, "yaml eval")})
    with endpoint(chooser("demo:notes", "write the release notes|since the last tag")) as model:
        found, _ = outcomes(tmp_path / "tests", "eval", "--model", "stand-in", "--base-url", model.url, "--update")
    assert set(found.values()) == {"pass"}
    # The lock lies in tests/, so the hook can know of the skill only by reading it.
    subprocess.run("git init -q && git add tests/dryrig.lock.json", shell=True, cwd=tmp_path, check=True)
    edit = {"file_path": str(tmp_path / "my-plugin/skills/notes/SKILL.md")}
    event = {"hook_event_name": "PostToolUse", "tool_name": "Edit", "tool_input": edit}
    hook = run_hook(load_plugin(REPOSITORY / "plugin"), event, cwd=tmp_path, trusted=True)
    hook.expect(checks.request_contains("dryrig eval --update"))


@pytest.mark.sandbox
@pytest.mark.needs("node", "npm")
def test_the_walkthroughs_trigger_case(tmp_path):
    write(tmp_path, {"tests/verify.dryrig.yaml": example("docs/guides/third-party-plugin.md", "yaml eval")})
    with endpoint(chooser("oh-my-claudecode:verify", "call it done|show me the evidence"), cost=0.01) as model:
        where = ("--model", "stand-in", "--base-url", model.url)
        found, _ = outcomes(tmp_path, "eval", *where, "--max-cost", 1, "--update", "--trials", 1)
    assert set(found.values()) == {"pass"}
    assert len(model.seen) == 3
