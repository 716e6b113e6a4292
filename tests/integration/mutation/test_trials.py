import itertools

import pytest

from dryrig import SetupError
from dryrig.agents.hooks import api as hook_api
from dryrig.mutation import trials
from dryrig.mutation.api import Mutation
from support import hooks, write

pytestmark = pytest.mark.sandbox

CASE = {
    "id": "blocks",
    "hook": {"plugin": ".", "event": "UserPromptSubmit"},
    "checks": [{"blocked": "UserPromptSubmit"}],
}


def mutate(folder, command, *operators):
    write(folder, {".claude/settings.json": hooks(UserPromptSubmit=command), "a.dryrig.json": CASE})
    return Mutation([folder / "a.dryrig.json"], operators=operators).run(concurrency=1, explore=False)


def failing(monkeypatch, pattern):
    """Make the runs after the first fail, or not, as the letters of `pattern` say. The rest pass."""
    script = itertools.chain(pattern, itertools.repeat("."))
    monkeypatch.setattr(trials, "attempt", lambda *_: trials.Attempt("no" if next(script) == "F" else "", False, 0))


def test_a_mutant_that_loops_is_killed_by_its_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "_limit", lambda *_: 0.3)
    [result] = mutate(tmp_path, 'while [ -z "$HOME" ]; do sleep 0.05; done; exit 2', "negate-condition").results
    assert (result.outcome, result.killed_by) == ("killed", "blocks")
    assert "was stopped" in result.reason


def test_one_failure_on_a_mutant_is_no_kill(tmp_path, monkeypatch):
    failing(monkeypatch, "F")
    run = mutate(tmp_path, "exit 2", "exit-2-to-1")
    assert ([result.outcome for result in run.results], run.left_out) == (["survived"], {})


def test_a_case_that_turns_out_unstable_loses_its_earlier_kills(tmp_path, monkeypatch):
    failing(monkeypatch, "F...F" + "FF")
    run = mutate(tmp_path, "exit 2")
    assert (len(run.results), run.counts["killed"], run.left_out) == (2, 0, {"blocks": "is unstable: no"})
    assert run.exit_status != 0


def test_a_broken_set_up_is_no_kill(tmp_path, monkeypatch):
    def run(spec, original=hook_api._run):
        if spec.hooks[0].command != "exit 2":
            raise SetupError("the disk is full")
        return original(spec)

    monkeypatch.setattr(hook_api, "_run", run)
    result = mutate(tmp_path, "exit 2", "exit-2-to-1")
    assert (result.results[0].outcome, result.exit_status) == ("undecided", 3)
    assert "the disk is full" in result.results[0].reason
