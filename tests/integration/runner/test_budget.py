"""A cost limit holds for the whole life of a run, and a cost that is not known is never taken for 0."""

import json
import shlex
import signal
import subprocess
import threading

import pytest

from dryrig import LiveModel, checks, evaluate
from support import bash, dryrig_command, start_agent, wait_until, write
from support.endpoints import endpoint
from support.judges import polite
from support.mock_pipeline import Answer, card, crayon, fixture

AGENT = {"prompt": "go", "sandbox": False}


@pytest.fixture
def project(team):
    team.write(*map(fixture, "abcdefgh"))
    team.mock.answer = lambda call: crayon(usage={"cost": 1})
    write(team.folder, {"dryrig.toml": f'[pipeline]\nurl = "{team.mock.url}"'})
    return team


def test_the_limit_is_kept_until_another_replaces_it(project):
    printed = project.command("run", "--max-cost", 2, "--no-sandbox").stdout.splitlines()
    assert "raise --max-cost" in printed[-2]
    _, *carry_on = shlex.split(printed[-1].removeprefix("Carry on with: "))
    assert carry_on[3:] == ["--max-cost", "2", "--no-sandbox"]
    for arguments, calls in ((carry_on[3:], 2), ([], 2), (["--max-cost", 3], 3), ([], 3), (["--max-cost", "inf"], 8)):
        project.command(*carry_on[:3], *arguments)
        assert len(project.mock.calls) == calls


def as_the_first_release_saved_it(run):
    header = json.loads((run / "run.json").read_text())
    del header["selection"]["max_cost"], header["selection"]["is_max_cost_known"]
    (run / "run.json").write_text(json.dumps(header))
    return run


def test_a_run_that_did_not_save_its_limit_needs_one_to_resume(project):
    run = as_the_first_release_saved_it(project.run(wrong=None, max_cost=2))
    for folder in (run, *(project.json(command, run, status=3)["run_dir"] for command in ("merge", "rescore"))):
        done = project.command("run", "--resume", folder)
        assert (done.exit_code, "give --max-cost" in done.stderr, len(project.mock.calls)) == (2, True, 2)
    for arguments in (["--max-cost", 3], []):
        assert (project.command("run", "--resume", run, *arguments).exit_code, len(project.mock.calls)) == (3, 3)


def test_such_a_run_that_stopped_for_another_cause_resumes(project):
    project.mock.answers(Answer(status=401), crayon())
    run = as_the_first_release_saved_it(project.run(wrong=None, concurrency=1))
    assert project.command("run", "--resume", run).exit_code == 0


def test_a_pipelines_cost_includes_the_charge_on_the_users_own_key(project):
    usage = {"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}
    project.mock.answers(crayon(usage=usage))
    assert (project.json("run", "--max-cost", 2, status=3)["summary"]["cost_usd"], len(project.mock.calls)) == (2, 2)


def test_merged_and_rescored_runs_keep_the_limit_and_all_that_was_spent(project):
    shards = [project.shard(f"{index}/2", "--max-cost", 2) for index in (1, 2)]
    assert project.json("merge", shards[0], status=3)["summary"]["cost_usd"] is None
    merged = project.json("merge", *shards, status=3)
    project.write(*(fixture(name, "reworded") for name in "ab"), *map(fixture, "cdefgh"))
    rescored = project.json("rescore", merged["run_dir"], status=3)
    for document in (merged, rescored):
        resumed = project.json("run", "--resume", document["run_dir"], status=3)
        assert (document["summary"]["cost_usd"], resumed["summary"]["cost_usd"], len(project.mock.calls)) == (4, 4, 4)


def stop(process, how, when):
    try:
        wait_until(when, 120)
    finally:
        process.send_signal(how)
    return process.communicate(timeout=60)[0]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_call_in_flight_is_of_unknown_cost_and_counts_toward_the_limit(project, how):
    released, paid = threading.Event(), crayon(usage={"cost": 1})
    project.mock.answers(paid, Answer([released]), Answer([released]), paid)
    command = dryrig_command("run", "--max-cost", 4, "--concurrency", 2, "--json")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = stop(process, how, lambda: len(project.mock.calls) == 3)
    released.set()
    documents = [project.json(command, "latest", status=3) for command in ("rescore", "merge")]
    documents += [json.loads(printed)] if how == signal.SIGINT else []
    assert {(document["summary"]["cost_usd"], document["summary"]["known_cost_usd"]) for document in documents} == {
        (None, 1)
    }
    resumed = project.json("run", "--resume", "latest", status=3)["summary"]
    assert (len(project.mock.calls), resumed["cost_usd"], resumed["known_cost_usd"]) == (4, None, 2)


def test_the_requests_of_a_killed_trial_count_toward_the_limit(project):
    case = {"id": "a", "agent": {**AGENT, "live": True, "allowed_tools": ["Bash"]}, "checks": [{"turns": 1}]}
    write(project.folder, {"a.json": case})
    with endpoint(lambda seen: bash("sleep 600" if len(model.seen) == 2 else "true"), cost=1) as model:
        command = dryrig_command("eval", "a.json", "--model", "m", "--base-url", model.url, "--max-cost", 3)

        def has_paid_twice():
            return any(file.read_text().count("cost_usd") == 2 for file in project.folder.glob(".dryrig/*/*/spending*"))

        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            stop(process, signal.SIGKILL, has_paid_twice)
        resumed = project.json("eval", "--resume", "latest", status=3)
    assert (len(model.seen), resumed["summary"]["cost_usd"]) == (3, None)


def test_checking_a_lock_calls_no_judge_wherever_a_rubric_is(project):
    def answer(seen):
        return start_agent("general-purpose") if len(model.seen) == 1 else "Done."

    def case(words):
        rubric = checks.rubric(words, judge=LiveModel("judge", judge.url, key=""))
        wrapped = [rubric, checks.subagent("general-purpose", [rubric]), checks.custom(lambda trace: rubric(trace))]
        wrapped.append(checks.custom(lambda trace: rubric.judge(words, trace.output).passed))
        trigger = {"prompts": ["go"], "fired": rubric, "min_recall": 0, "sandbox": False}
        return {"id": "a", "trigger": trigger, "checks": wrapped}

    with endpoint(answer, cost=0) as model, endpoint(lambda seen: polite(seen, cost=1)) as judge:
        assert evaluate(case("It is polite."), model="m", base_url=model.url, update=True).outcome == "pass"
        paid = len(judge.seen)
        outcomes = {row.outcome for row in evaluate(case("It is kind."), check=True).cases[0].checks}
        evaluate(case("It is polite."), check=True)
    assert (len(judge.seen), outcomes) == (paid, {"inconclusive"})


@pytest.mark.parametrize("form", ["rubric", "function", "each card"])
def test_the_limit_covers_a_checks_own_judge(project, form):
    with endpoint(lambda seen: polite(seen, cost=1)) as server:
        judge = LiveModel("judge", server.url, key="")
        rubric = checks.rubric(
            "It is polite.", judge=judge, field="events.tpl.contact_card[*].why" if form == "each card" else None
        )
        check = checks.custom(lambda trace: rubric(trace)) if form == "function" else rubric
        cards = [card(why=f"Reason {number}.") for number in range(5)]
        project.mock.answer = lambda call: crayon(cards=0, more=cards, usage={"cost": 0})
        result = evaluate(
            fixture("x", checks=[check, checks.rubric("It is polite.", judge=judge)]), trials=5, max_cost=2
        )
    assert (len(server.seen), result.cost_usd, result.exit_status, judge.max_cost) == (2, 2, 3, None)


def test_a_hook_with_a_rubric_costs_what_its_judge_does(project):
    hook = {"command": "echo hello > said", "event": "Stop", "files": {"own": ""}, "watch_files": True}
    case = {"id": "h", "hook": hook, "checks": [{"rubric": {"criterion": "It is polite.", "file": "said"}}]}
    with endpoint(lambda seen: polite(seen, cost=1)) as judge:
        result = evaluate(case, judge_model="j", judge_url=judge.url, trials=5, max_cost=2)
    assert (len(judge.seen), result.cost_usd) == (2, 2)


@pytest.mark.parametrize(("path", "status"), [("/compatible-mode", 0), ("/0123456789ab", 2)])
def test_a_resumed_eval_keeps_an_endpoint_unless_it_may_hold_a_key(project, path, status):
    project.write(fixture("a", checks=[{"rubric": "It is polite."}]))
    with endpoint(polite) as judge:
        project.json("eval", "--judge-model", "j", "--judge-url", judge.url + path, "--max-cost", 0, status=3)
        assert project.command("eval", "--resume", "latest", "--max-cost", "inf").exit_code == status
