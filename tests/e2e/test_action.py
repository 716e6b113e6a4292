"""The GitHub Action and the example workflows. Steps that use GitHub's own actions are linted, and not run."""

import json
import operator
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections import defaultdict
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from dryrig import replay
from dryrig.demo.pipeline import FIXTURES, serve
from support import REPOSITORY, hooks, write
from support.fake_services import GITHUB_TOKEN, GitHub
from support.git_remote import LOGIN, Remote

ACTION = YAML(typ="safe").load(REPOSITORY / "action.yml")
SCRIPTS = [step for step in ACTION["runs"]["steps"] if "run" in step]
EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}")


def test_no_script_holds_an_expression():
    assert SCRIPTS
    assert [step["name"] for step in SCRIPTS if "${{" in step["run"]] == []


@pytest.mark.needs("actionlint")
def test_actionlint_accepts_the_workflows_and_the_actions_steps(tmp_path):
    examples = {file.name: file.read_text() for file in (REPOSITORY / "examples/workflows").iterdir()}
    in_guide = re.findall(r"```yaml workflow\n(.*?)```", (REPOSITORY / "docs/guides/ci.md").read_text(), re.S)
    examples |= {f"page-{number}.yml": text for number, text in enumerate(in_guide)}
    examples["planted.yml"] = examples["push.yml"].replace("gate:", "gait:")
    # As a local action its inputs and outputs are checked. actionlint reads steps only in a workflow.
    workflows = {name: text.replace("uses: OWNER/dryrig@COMMIT", "uses: ./") for name, text in examples.items()}
    workflows["steps.yml"] = {
        "on": {"workflow_call": {"inputs": {name: {"type": "string"} for name in ACTION["inputs"]}}},
        "jobs": {"action": {"runs-on": "ubuntu-24.04", "steps": ACTION["runs"]["steps"]}},
    }
    write(tmp_path, {".git/HEAD": "", **{f".github/workflows/{name}": text for name, text in workflows.items()}})
    shutil.copy(REPOSITORY / "action.yml", tmp_path)
    done = subprocess.run(["actionlint", "-oneline"], cwd=tmp_path, capture_output=True, text=True, timeout=180)
    assert len(lines := done.stdout.splitlines()) == 1, done.stdout + done.stderr
    assert "planted.yml" in lines[0]
    assert '"gait" is not defined' in lines[0]


class Job:
    """Runs the action's scripts as a runner does."""

    def __init__(self, folder, github):
        self.project, self.temp = (
            folder / "project",
            write(folder / "temp", {"event.json": {"pull_request": {"number": 7}}}),
        )
        self.installed = False
        self.variables = {
            **{name: value for name, value in github.variables.items() if name != "GITHUB_TOKEN"},
            "PATH": os.defpath,
            "HOME": str(self.temp),
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_ACTION_PATH": str(REPOSITORY),
            **{f"GITHUB_{name}": str(self.temp / name) for name in ("OUTPUT", "STEP_SUMMARY")},
            "GITHUB_EVENT_PATH": str(self.temp / "event.json"),
            # pip builds dryrig from the checkout, and its dependencies are lent, so that nothing is fetched.
            "PYTHONPATH": sysconfig.get_path("purelib"),
            **dict.fromkeys(("PIP_NO_INDEX", "PIP_NO_DEPS", "PIP_IGNORE_INSTALLED", "PIP_NO_COMPILE"), "1"),
            "PIP_NO_BUILD_ISOLATION": "0",
        }

    def run(self, event="pull_request", **inputs):
        """Returns the job's exit status and log."""
        self.context = {
            "github.job": "fixtures",
            "github.token": GITHUB_TOKEN,
            "github.event_name": event,
            "github.ref_name": "main",
            "github.event.repository.default_branch": "main",
            "steps.python.outputs.python-path": sys.executable,
        }
        self.variables["GITHUB_EVENT_NAME"] = event
        (self.temp / "STEP_SUMMARY").write_text("")
        for name, declared in ACTION["inputs"].items():
            self.context[f"inputs.{name}"] = inputs.pop(name.replace("-", "_"), self._filled(declared["default"]))
        assert not inputs
        log, status = "", 0
        for step in SCRIPTS[self.installed :]:
            condition = step.get("if", "True")
            if (not status or re.search(r"always\(|cancelled\(", condition)) and self._value(condition):
                done = self._step(step)
                log, status = log + done.stdout + done.stderr, status or done.returncode
        self.installed = True
        assert "Traceback" not in log, log
        assert GITHUB_TOKEN not in log, log
        return status, log

    def output(self, name):
        return self._filled(ACTION["outputs"][name]["value"])

    def _step(self, step):
        (output := self.temp / "OUTPUT").write_text("")
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=self.project / self._filled(step.get("working-directory", ".")),
            env={**self.variables, **{name: self._filled(text) for name, text in step.get("env", {}).items()}},
            capture_output=True,
            text=True,
            timeout=300,
        )
        for name, value in (line.split("=", 1) for line in output.read_text().splitlines()):
            self.context[f"steps.{step['id']}.outputs.{name}"] = value
        return done

    def _filled(self, text):
        return EXPRESSION.sub(lambda found: self._value(found[1]), text)

    def _value(self, expression):
        text = EXPRESSION.sub(r"\1", expression).replace("&&", "and").replace("||", "or")
        text = re.sub(r"!(?=\w)", "not ", text)
        text = re.sub(r"\b(?:github|inputs|steps)\.[\w.-]+", lambda found: f"context[{found[0]!r}]", text)
        functions = {"contains": operator.contains, "startsWith": str.startswith, "cancelled": bool}
        return eval(text, {**functions, "always": lambda: True, "context": defaultdict(str, self.context)})


INSTALL = ["apt-get update -qq", "apt-get install -y -qq --no-install-recommends bubblewrap"]
PERMIT = "sysctl -q -w kernel.apparmor_restrict_unprivileged_userns=0"


@pytest.mark.parametrize(
    ("inputs", "runner", "has_bwrap", "sudo_status", "commands", "warnings"),
    [
        ({"extras": "postgres,codex"}, "github-hosted", False, 0, [*INSTALL, PERMIT], 0),
        ({"sandbox": "true"}, "github-hosted", True, 0, [PERMIT], 0),
        ({"extras": "claude"}, "self-hosted", False, 0, INSTALL, 1),
        ({"extras": "claude"}, "github-hosted", False, 1, [*INSTALL, PERMIT], 2),
        ({"extras": "claude", "sandbox": "false"}, "github-hosted", False, 0, [], 0),
        ({"plugin": "."}, "github-hosted", False, 0, [*INSTALL, PERMIT], 0),
        ({"extras": "postgres"}, "github-hosted", False, 0, [], 0),
    ],
)
def test_the_action_sets_up_the_sandbox_where_it_is_needed(
    tmp_path, inputs, runner, has_bwrap, sudo_status, commands, warnings
):
    """PATH holds only stand-ins, so nothing on this machine is changed."""
    programs = {"id": "echo 1001", "sysctl": "echo 1", "sudo": f'shift; echo "root: $*"; exit {sudo_status}'}
    programs |= {"bwrap": ""} if has_bwrap else {}
    write(tmp_path, {name: f"#!/bin/sh\n{script}\n" for name, script in programs.items()})
    (tmp_path / "bash").symlink_to(shutil.which("bash"))
    (step,) = (step for step in SCRIPTS if step["name"] == "Set up the sandbox")
    with GitHub() as github:
        job = Job(tmp_path, github)
    job.project.mkdir()
    job.variables = {"PATH": str(tmp_path), "RUNNER_ENVIRONMENT": runner}
    job.context = {f"inputs.{name}": inputs.get(name, ACTION["inputs"][name]["default"]) for name in ACTION["inputs"]}
    log = ""
    if job._value(step["if"]):
        done = job._step(step)
        assert done.returncode == 0, done.stderr
        log = done.stdout
    assert re.findall("root: (.*)", log) == commands
    assert log.count("::warning::") == warnings


def test_the_action_publishes_a_regression_and_applies_the_gate(tmp_path):
    fixtures = json.loads((FIXTURES / "investors.json").read_text())[:2]
    with GitHub() as github, serve() as clean, serve(["wrong-class"]) as broken:
        job, paths = Job(tmp_path, github), "my cases/*.json\n$(touch owned).json\n"
        files = {"my cases/a.json": fixtures[0], "$(touch owned).json": fixtures[1], "dryrig.toml": clean.config}
        write(job.project, {**files, **{f".dryrig/runs/0old-{number:02}/x": "" for number in range(30)}})
        baseline = Path(replay(*(job.project / name for name in list(files)[:2]), project=job.project).run_dir)

        write(job.project, {"dryrig.toml": broken.config})
        status, log = job.run(paths=paths, args="--trials 2\n--concurrency 4")
        assert status == 1, log
        (comment,) = github.comments
        assert "2 new failures" in comment["body"]
        assert baseline.name in comment["body"]
        assert "2 failed" in (job.temp / "STEP_SUMMARY").read_text()
        assert list(Path(job.context["steps.cases.outputs.reports"]).glob("harness-junit-*.xml"))
        assert re.search(r"::stop-commands::(\w{32})\n.*find_talent.*\n::\1::", log, re.S)
        assert len(list(baseline.parent.iterdir())) == 32

        # A destination that fails is a warning, and so are the failures under this gate.
        github.may_write = False
        status, log = job.run("push", paths=paths, gate="warn")
        assert status == 0, log
        assert "::warning::" in log, log
        assert "Gate: warn" in (job.temp / "STEP_SUMMARY").read_text()
        assert len(list(baseline.parent.iterdir())) == 30
        assert baseline.exists()

        # No gate excuses a run that never started, and an earlier run is not published in its place.
        github.requests.clear()
        assert job.run(gate="warn", args="; touch owned --oops")[0] == job.run(command="serve")[0] == 2
        assert not github.requests
        assert not list(tmp_path.rglob("owned"))


GUARD = """#!/bin/sh
case $(cat) in
  PATTERN) echo "refused" >&2; exit 2 ;;
esac
"""
CASE = {
    "id": "forced @team\n::error::x ##[error]y",
    "hook": {
        "plugin": "..",
        "event": {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "git push --force"}},
    },
    "checks": ["blocked"],
}
PLUGIN = {
    "my plugin/.claude-plugin/plugin.json": {"name": "guard", "version": "1.0.0", "description": "Guards."},
    "my plugin/hooks/hooks.json": hooks("Bash", PreToolUse='"${CLAUDE_PLUGIN_ROOT}/hooks/guard.sh"'),
    "my plugin/hooks/guard.sh": GUARD.replace("PATTERN", '*"rm -rf"* | *"push --force"*'),
}
LOOSENED = {"my plugin/hooks/guard.sh": GUARD.replace("PATTERN", '*"rm -rf"*')}
BRANCH = "$(touch${IFS}owned)@team`x`##error"
# The audit and the search for dependencies take most of a job's time.
QUICK = {"plugin": "my plugin", "audit": "skip", "deps": "false"}


@pytest.fixture
def ci(tmp_path):
    """A job in a repository with a plugin, on a runner that has the sandbox and this environment's dryrig."""
    with GitHub() as github, Remote(tmp_path / "remote") as remote:
        job = Job(tmp_path, github)
        job.github, job.remote, job.installed = github, remote, True
        (job.temp / "dryrig").symlink_to(sys.prefix)
        del job.variables["PYTHONPATH"]
        job.variables |= {"GITHUB_SERVER_URL": remote.server, "GITHUB_WORKSPACE": str(job.project)}
        remote.commit("main", PLUGIN)
        yield job


def pull_request(job, branch, target="main", *, fork=False, persist=False, **inputs):
    event, merge = job.remote.pull_request(branch, target)
    if fork:
        event["pull_request"]["head"]["repo"]["full_name"] = "other/app"
    write(job.temp, {"event.json": event})
    job.remote.check_out(job.project, merge, persist=persist)
    job.variables["GITHUB_SHA"] = merge
    return job.run(sandbox="false", **inputs)


def workflow_commands(log):
    """The lines that a runner would obey."""
    heeded = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", log)
    return [line for line in heeded.split("\n") if line.lstrip().startswith("::") or "##[" in line]


def without_code(markdown):
    return re.sub(r"(?s)(`+)(?!`).*?(?<!`)\1(?!`)", "", markdown)


@pytest.mark.sandbox
def test_a_pull_request_gets_audit_diff_and_cases_in_one_comment_that_the_next_push_updates(ci):
    ci.remote.commit(BRANCH, {"my plugin/tests/a.dryrig.json": CASE}, start="main")
    lost = """echo '{"additionalContext": "@team ##[error]x"}'"""
    declared = {"hooks": PLUGIN["my plugin/hooks/hooks.json"]["hooks"] | hooks(SessionStart=lost)["hooks"]}
    ci.remote.commit("feature", {**LOOSENED, "my plugin/hooks/hooks.json": declared}, start=BRANCH)
    status, log = pull_request(ci, "feature", BRANCH, plugin="my plugin")
    assert (status, ci.output("diff")) == (1, "changed"), log
    (comment,) = ci.github.comments
    assert re.search(r"Diff:\*\* .* loosening.*, against `` \$\(touch.*``\n", comment["body"]), comment["body"]
    assert "Audit:** found faults (**blocks**)\n- **Cases:** 1 failed (**blocks**)" in comment["body"]
    assert all(text in comment["body"] for text in ("push --force", "hook-context-lost", "forced @team"))
    assert "@team" not in without_code(comment["body"])
    assert (ci.temp / "STEP_SUMMARY").read_text() == comment["body"].partition("\n")[2]
    assert [line.split("::")[1] for line in workflow_commands(log)] == [
        "error file=my plugin/hooks/hooks.json,line=19,title=dryrig%3A hook-context-lost",
        "warning file=my plugin/hooks/guard.sh,line=3,title=dryrig%3A loosens (decision)",
        *["error title=dryrig"] * 2,
    ]
    assert {"audit.txt", "diff.html", "diff.json"} < set(os.listdir(ci.output("reports")))
    assert not list(ci.project.parent.rglob("owned*"))

    ci.remote.commit("feature", PLUGIN)
    status, log = pull_request(ci, "feature", BRANCH, **QUICK, block_on="changes, undecided")
    assert (status, ci.output("diff"), workflow_commands(log)) == (0, "unchanged", []), log
    assert ci.github.comments == [comment]
    assert all(text in comment["body"] for text in ("no change in behaviour", "Cases:** 1 passed"))


@pytest.mark.sandbox
def test_a_loosened_guard_blocks_only_if_asked_and_a_fork_gets_the_summary(ci):
    ci.remote.commit("feature", LOOSENED, start="main")
    ci.github.may_write = False
    status, log = pull_request(ci, "feature", fork=True, **QUICK)
    assert status == 0, log
    assert workflow_commands(log)[-1].startswith("::notice title=dryrig::A fork's pull request gets no comment")
    summary = (ci.temp / "STEP_SUMMARY").read_text()
    assert all(text in summary for text in ("does not block", "push --force", "Cases:** none"))

    ci.github.requests.clear()
    assert pull_request(ci, "feature", **QUICK, block_on="loosening", publish="false")[0] == 1
    assert not ci.github.requests


@pytest.mark.sandbox
def test_the_cases_see_no_token_and_a_diff_that_cannot_run_blocks(ci):
    # Written backwards, since reports mask a token that they recognise.
    looks = "{ cat .git/config; env; } | rev >&2; exit 2"
    case = {"id": "looks", "checks": [{"blocked": {"reason": "nigiro"}}]}
    cases = [
        case | {"id": f"looks {sandbox}", "hook": {"command": looks, "event": "Stop", "cwd": ".", "sandbox": sandbox}}
        for sandbox in ("strict", False)
    ]
    ci.remote.commit("feature", {"a.dryrig.json": cases}, start="main")
    ci.variables["GH_TOKEN"] = ci.variables["GITHUB_TOKEN"] = GITHUB_TOKEN
    status, log = pull_request(ci, "feature", persist=True, **QUICK, base="@team ##[error]gone")
    assert (status, ci.output("diff")) == (1, "error"), log
    (comment,) = ci.github.comments
    assert "Diff:** could not run" in comment["body"]
    assert "Cases:** 2 passed" in comment["body"], log
    assert "@team" not in without_code(comment["body"])
    assert [line.split("::")[1] for line in workflow_commands(log)] == ["error title=dryrig"]
    seen = (ci.project / ".dryrig/runs" / ci.output("run") / "trials.jsonl").read_text()
    assert "nigiro" in seen
    assert LOGIN[::-1] not in seen
    assert GITHUB_TOKEN[::-1] not in seen
    assert LOGIN in (ci.project / ".git/config").read_text()


@pytest.mark.sandbox
def test_too_little_coverage_blocks_although_the_cases_pass(ci):
    allowed = CASE | {"hook": CASE["hook"] | {"event": CASE["hook"]["event"] | {"tool_input": {"command": "ls"}}}}
    ci.remote.commit("feature", {"my plugin/tests/a.dryrig.json": allowed | {"checks": ["allowed"]}}, start="main")
    status, log = pull_request(ci, "feature", **QUICK, args="--fail-under 100")
    assert status == 1, log
    assert "Cases:** 1 passed, but the command failed" in ci.github.comments[0]["body"]


def test_without_a_sandbox_nothing_looks_like_a_pass(ci):
    ci.remote.commit("feature", {**LOOSENED, "my plugin/tests/a.dryrig.json": CASE}, start="main")
    ci.variables["PATH"] = f"{write(ci.temp / 'bin', {'bwrap': '#!/bin/sh'})}:{os.defpath}"
    status, log = pull_request(ci, "feature", plugin="my plugin", deps="false")
    assert (status, ci.output("diff")) == (1, "error"), log
    (comment,) = ci.github.comments
    assert comment["body"].count("could not run (**blocks**)") == 2
    assert comment["body"].count("(**blocks**)") == 3

    status, log = pull_request(ci, "feature", **QUICK, block_on="loosens")
    assert status == 2
    assert "'block-on' takes changes, loosening or undecided, not 'loosens'" in log
