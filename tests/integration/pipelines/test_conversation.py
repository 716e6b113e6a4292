"""Conversations, contrasts and the checks over trials."""

import asyncio

import aiohttp
import pytest

from dryrig import replay
from dryrig.demo.pipeline import serve
from support import write
from support.mock_pipeline import Answer, crayon, fixture, verdicts

SEEDS = [{"role": "user", "content": "We are raising in spring."}]
WRONG, BROKEN = crayon("find_talent"), Answer([], 500)


def turns(*names, **keys):
    return [fixture(name, thread="shared", **keys) for name in names]


def test_turns_go_in_id_order_or_by_after(mock, run):
    run(*turns("t10", "t2"), *turns("t1", after="t2"))
    assert mock.queries == ["t2", "t1", "t10"]


def test_each_conversation_and_trial_has_fresh_ids(mock, run):
    run(*turns("t0", "t1"), fixture("alone"), trials=2)
    ids = [(call.body["thread_id"], call.body["user_id"]) for call in mock.calls]
    assert len(ids) == 6
    assert len(set(ids)) == len({user for _, user in ids}) == 4
    assert all(thread.startswith(("shared-", "alone-")) and user.startswith("bot-") for thread, user in ids)


def test_without_isolation_the_ids_are_kept_and_trials_take_turns(mock, run):
    run(*turns("t0", "t1"), trials=3, isolate=False)
    assert mock.queries == ["t0", "t1"] * 3
    assert mock.calls[0].body == {"query": "t0", "thread_id": "shared", "user_id": "bot"}


def test_a_trial_that_waits_its_turn_holds_none_of_the_budget(mock, run):
    run(*turns("t0", "t1"), trials=3, isolate=False, price_per_call=1, max_cost=2)
    assert mock.queries == ["t0", "t1"]


def test_a_filter_takes_whole_conversations_and_partners(mock, run):
    mock.by_query(fresh=WRONG)
    fixtures = [
        *turns("t0", "t1"),
        fixture("fresh", differs_from="t1", tags=["cold"]),
        fixture("x", class_expected="y"),
    ]
    assert list(verdicts(run(*fixtures, filter="t1"))) == ["t0", "t1"]
    assert verdicts(run(*fixtures, filter="cold")) == {"t0": "pass", "t1": "pass", "fresh": "pass"}
    assert list(verdicts(run(*fixtures, filter="y"))) == ["x"]


@pytest.mark.parametrize(
    ("first", "outcomes", "calls"), [(BROKEN, ["error"] * 2, 1), (WRONG, ["fail", "inconclusive"], 2)]
)
def test_no_turn_passes_after_one_that_did_not(mock, run, first, outcomes, calls):
    mock.by_query(t0=first)
    assert list(verdicts(run(*turns("t0", "t1"))).values()) == outcomes
    assert len(mock.calls) == calls


@pytest.mark.parametrize(
    ("partner", "outcome"),
    [(WRONG, "pass"), (crayon(), "fail"), (BROKEN, "inconclusive"), (Answer(['{"a": 1}']), "inconclusive")],
)
def test_differs_from(mock, run, partner, outcome):
    mock.by_query(warm=partner)
    assert verdicts(run(fixture("cold", asserts={"differs_from": "warm"}), fixture("warm")))["cold"] == outcome


def test_seeds_are_delivered_or_the_fixture_is_not_sent(mock, run):
    assert verdicts(run(fixture("seeded", seeds=SEEDS), fixture("plain"))) == {"seeded": "error", "plain": "pass"}
    assert mock.queries == ["plain"]
    assert run(fixture("seeded", seeds=SEEDS), memory={"kind": "body", "field": "history"}).outcome == "pass"
    assert mock.calls[-1].body["history"] == SEEDS
    assert "seed_thread_messages" not in mock.calls[-1].body


def test_a_rejected_memory_key_stops_the_run(tmp_path):
    write(tmp_path, {"fixtures/all.json": [fixture(name, seeds=SEEDS) for name in "abc"]})
    with serve() as example:
        memory = {"url": example.memory_url, "key": "not-the-right-key"}
        result = replay(project=tmp_path, url=example.url, memory=memory, concurrency=1)
    assert list(verdicts(result).values()) == ["error", "skipped", "skipped"]


def test_stability_reports_the_mode_and_the_spread(mock, run):
    def stability(keys, **options):
        mock.answers(WRONG, crayon())
        case = run(fixture("a", **keys), concurrency=1, **options).cases[0]
        return case.outcome, case.checks[-1]

    outcome, check = stability({"min_results": 1}, trials=5)
    assert (outcome, check.observed) == (
        "fail",
        "mode find_investors in 4 of 5 trials; spread: find_investors x4, find_talent x1",
    )
    assert stability({"min_results": 1}, trials=5, stability_min=0.8)[0] == "pass"
    assert stability({"asserts": {"stability_min": 0.9}}, trials=5, stability_min=0.8)[0] == "fail"
    outcome, check = stability({"min_results": 1})
    assert outcome == "pass"
    assert "not measured" in check.note


@pytest.mark.parametrize(
    ("misses", "outcome"),
    [([WRONG] * 2, "pass"), ([WRONG] * 3, "fail"), ([WRONG, BROKEN], "pass"), ([WRONG, BROKEN, BROKEN], "error")],
)
def test_a_pass_rate(mock, run, misses, outcome):
    mock.answers(*misses, crayon())
    (case,) = run(fixture("a", pass_rate="8 of 10")).cases
    assert (case.outcome, case.trials, case.passed_trials) == (outcome, 10, 10 - len(misses))


def test_p95_forgives_one_slow_trial_in_twenty_and_flags_fewer(mock, run):
    slow, limited = Answer([0.6, *crayon().pieces]), fixture("a", asserts={"latency_ms_p95_max": 550})
    for answers, trials, outcome, is_flagged in ([slow], 20, "pass", False), ([slow], 5, "fail", True):
        mock.answers(*answers, crayon())
        (case,) = run(limited, trials=trials).cases
        assert (case.outcome, "too few samples" in case.checks[1].note) == (outcome, is_flagged)


@pytest.mark.parametrize(("connecting", "limit"), [(0, 400), (0.15, 400), (0.15, 500), (0.6, 500)])
def test_a_pass_rate_does_not_hide_timeouts_from_the_latency_limit(mock, run, monkeypatch, connecting, limit):
    delays = [connecting]

    async def connect_slowly(*args, connect=aiohttp.TCPConnector.connect, **options):
        await asyncio.sleep(delays.pop() if delays else 0)
        return await connect(*args, **options)

    monkeypatch.setattr(aiohttp.TCPConnector, "connect", connect_slowly)
    # A request that times out before it connects never gets an answer.
    mock.answers(*([Answer([1.0])] if connecting < 0.5 else []), crayon())
    result = run(fixture("a", pass_rate="3 of 4", asserts={"latency_ms_p95_max": limit}), timeout=0.5, concurrency=1)
    assert result.outcome == "inconclusive"
