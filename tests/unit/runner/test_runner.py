"""The runner's loop, against a target that only answers from a list."""

import contextlib

import pytest
from msgspec.structs import replace

from dryrig.cases.case import FixtureCase
from dryrig.cases.parser import cases_from_mappings
from dryrig.config import Config
from dryrig.core.outcomes import CheckResult
from dryrig.core.secrets.redactor import Redactor
from dryrig.runner.budget import Budget
from dryrig.runner.executor import WorkLost
from dryrig.runner.runner import Runner
from dryrig.runner.targets.base import Attempt, TrialAborted
from dryrig.runs.folder import RunFolder
from dryrig.runs.results import TrialResult
from dryrig.runs.selection import Selection


class FakeTarget:
    """Gives each turn the next answer, which is an outcome or an exception, and then passes. A turn costs 1."""

    stopped = None
    notes = ()

    def __init__(self, *answers, is_repeatable=True):
        self.answers = list(answers)
        self.is_repeatable = is_repeatable
        self.ran = []

    def open(self, concurrency):
        return contextlib.nullcontext()

    def attempt(self, cases):
        return contextlib.nullcontext(Attempt(self.run, f"attempt-{len(self.ran)}", 1.0, self.is_repeatable))

    async def run(self, case, number):
        self.ran.append(case.id)
        answer = self.answers.pop(0) if self.answers else "pass"
        if isinstance(answer, BaseException):
            raise answer
        result = TrialResult(
            case=case.id,
            trial=number,
            fingerprint=case.fingerprint,
            outcome=answer,
            checks=(CheckResult("check", answer),),
            cost_usd=1.0,
        )
        return result if answer == "error" else replace(result, latency_ms=1.0), None


@pytest.fixture
def runner_of(tmp_path):
    def make(target, *, thread=None, **options):
        shared = {"thread_id": thread} if thread else {}
        fixtures = [{"id": name, "input": {"query": name, **shared}, "class_expected": "x"} for name in "abc"]
        return Runner(cases_from_mappings(fixtures, Config(tmp_path)), {FixtureCase: target}, Redactor(), **options)

    return make


def outcomes(result):
    return [case.outcome for case in result.cases]


@pytest.mark.parametrize(
    ("first", "expected", "ran"),
    [("fail", ["fail", "inconclusive", "inconclusive"], "abc"), ("error", ["error", "error", "error"], "a")],
)
def test_no_turn_passes_after_one_that_did_not(runner_of, first, expected, ran):
    target = FakeTarget(first)
    assert (outcomes(runner_of(target, thread="t").run(1)), target.ran) == (expected, list(ran))


def test_no_trial_starts_beyond_the_budget(runner_of):
    result = runner_of(FakeTarget(), budget=Budget(2.0, 1.0)).run(1)
    assert (outcomes(result), result.cost_usd, result.is_at_cost_limit) == (["pass", "pass", "skipped"], 2.0, True)


def test_no_trial_starts_once_there_is_a_reason_to_stop(runner_of):
    target = FakeTarget()
    result = runner_of(target, budget=Budget(halt_reason=lambda: "no judge" if target.ran else None)).run(1)
    assert (target.ran, result.cases[1].checks[0].observed) == (["a"], "no judge")


def test_a_decided_case_is_not_run(runner_of):
    target = FakeTarget()
    runner = runner_of(target)
    runner.decided = {"b": CheckResult("lock", "fail")}
    result = runner.run(1)
    assert (outcomes(result), target.ran) == (["pass", "fail", "pass"], ["a", "c"])


def test_a_resumed_run_repeats_an_aborted_trial_and_a_changed_setup_and_counts_their_cost(runner_of, tmp_path):
    folder = RunFolder.create(tmp_path, Selection())
    first = runner_of(FakeTarget("pass", TrialAborted(cost_usd=0.5)))
    with first.saved_in(folder, {}):
        assert outcomes(first.run(1)) == ["pass", "skipped", "pass"]
    target = FakeTarget()
    target.ran = ["earlier"] * 3
    second = runner_of(target)
    with second.saved_in(folder, {"c": "files=new"}):
        result = second.run(1)
    assert (outcomes(result), target.ran[3:], result.cost_usd) == (["pass"] * 3, ["b", "c"], 4.5)


def test_lost_work_starts_its_conversation_again_and_is_reported_once(runner_of):
    target, reported = FakeTarget("pass", WorkLost()), []
    result = runner_of(target, thread="t").run(1, reported.append)
    assert (outcomes(result), target.ran, result.cost_usd) == (["pass"] * 3, list("ababc"), 5.0)
    assert [trial.case for trial in reported] == list("abc")


def test_the_notes_of_a_cluster_are_masked(runner_of):
    cluster = FakeTarget()
    cluster.notes = ["a task failed: password=hunter2-secret"]
    result = runner_of(FakeTarget(), executor=cluster).run(1)
    assert result.notes == ("a task failed: password=**************",)


def test_lost_work_is_an_error_after_three_attempts(runner_of):
    result = runner_of(FakeTarget(*[WorkLost()] * 3)).run(1)
    assert outcomes(result) == ["error", "pass", "pass"]
    assert result.cases[0].checks[0].cause == "the cluster lost this trial 3 times; --resume tries it again"


def test_a_lost_turn_on_a_shared_thread_is_never_sent_again_even_if_the_cluster_stops(runner_of):
    target, cluster = FakeTarget(WorkLost(), is_repeatable=False), FakeTarget()
    runner = runner_of(target, executor=cluster, thread="t")
    result = runner.run(1, lambda _: setattr(cluster, "stopped", "the scheduler was lost"))
    assert (outcomes(result), target.ran) == (["error"] * 3, ["a"])
    assert runner.log.finished_turns(runner.cases, 1)
