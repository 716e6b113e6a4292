"""The GitHub Action and the example workflows. Steps that use GitHub's own actions are linted, and not run."""

import json
import operator
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from dryrig import replay
from dryrig.demo.pipeline import FIXTURES, serve
from support import REPOSITORY, write
from support.fake_services import GITHUB_TOKEN, GitHub

ACTION = YAML(typ="safe").load(REPOSITORY / "action.yml")
SCRIPTS = [step for step in ACTION["runs"]["steps"] if "run" in step]
EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}")


def test_no_script_holds_an_expression():
    assert SCRIPTS
    assert [step["name"] for step in SCRIPTS if "${{" in step["run"]] == []


@pytest.mark.needs("actionlint")
def test_actionlint_accepts_the_workflows_and_the_actions_steps(tmp_path):
    examples = {file.name: file.read_text() for file in (REPOSITORY / "examples/workflows").iterdir()}
    examples["page.yml"] = re.search(
        r"```yaml workflow\n(.*?)```", (REPOSITORY / "docs/guides/ci.md").read_text(), re.S
    )[1]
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
        for name, declared in ACTION["inputs"].items():
            self.context[f"inputs.{name}"] = inputs.get(name, self._filled(declared["default"]))
        log = ""
        for step in SCRIPTS[self.installed :]:
            if self._holds(step.get("if", "True")):
                done = self._step(step)
                log += done.stdout + done.stderr
                if done.returncode:
                    break
        self.installed = True
        assert "Traceback" not in log, log
        assert GITHUB_TOKEN not in log, log
        return done.returncode, log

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
        return EXPRESSION.sub(lambda found: self.context[found[1]], text)

    def _holds(self, condition):
        condition = re.sub(r"\b(?:github|inputs|steps)\.[\w.-]+", lambda found: repr(self.context[found[0]]), condition)
        condition = condition.replace("&&", "and").replace("||", "or").replace("!startsWith", "not str.startswith")
        return eval(condition, {"contains": operator.contains})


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
    if job._holds(step["if"]):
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
