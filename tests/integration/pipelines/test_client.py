"""Requests, faults, rate limits, cost and secrets."""

import socket
import threading
import time
from email.utils import formatdate

import msgspec
import pytest

from dryrig import InvalidInput, checks, run_pipeline
from dryrig.http.retry import requested_delay
from support.mock_pipeline import Answer, card, crayon, event, fixture, verdicts

WHOLE = crayon().pieces


def several(number):
    return [fixture(f"f{index}") for index in range(number)]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(WHOLE, ending="cut"), "the stream was cut"),
        (Answer([*WHOLE, card()[:-9]]), "the stream was cut"),
        (Answer([*WHOLE, event("error", "boom")]), "boom"),
        *((Answer([*WHOLE, event(name, "boom")]), "boom") for name in ("stream_error", "run.failed", "FATAL")),
        (Answer([*WHOLE, event("done", {"status": "failed"})]), "reports an error"),
        (Answer([*WHOLE, 'data: {"error": {}}\n\n']), "reports an error"),
        (Answer([*WHOLE, 1.0]), "timeout"),
        (Answer(WHOLE, 500), "HTTP 500"),
        (Answer(["busy"], 503, {"Retry-After": "0"}), "HTTP 503: busy"),
        (Answer([], 307, {"Location": "/elsewhere"}), "redirects are not followed"),
        (Answer(ending="drop"), "not sent again"),
        (Answer(), "the body is empty"),
        (Answer([card(why="x" * 5000)]), "larger than max_response_bytes"),
        (Answer(["slow down"], 429, {"Retry-After": "3600"}), "over max_retry_wait"),
    ],
)
def test_a_fault_is_one_trials_error_and_is_never_sent_again(mock, run, answer, cause):
    mock.by_query(bad=answer)
    result = run(fixture("before"), fixture("bad"), fixture("after"), timeout=0.7, max_response_bytes=4000)
    assert verdicts(result) == {"before": "pass", "bad": "error", "after": "pass"}
    assert cause in result.cases[1].checks[0].cause
    assert (sorted(mock.queries), result.exit_status) == (["after", "bad", "before"], 3)


def test_a_put_on_a_reused_connection_is_not_repeated_either(mock, run):
    mock.answers(crayon(), Answer(ending="drop"))
    assert verdicts(run(*several(2), concurrency=1, method="PUT")) == {"f0": "pass", "f1": "error"}
    assert len(mock.calls) == 2
    assert mock.calls[0].port == mock.calls[1].port


def test_a_server_that_hangs_up_unannounced_causes_no_error(mock, run):
    mock.answers(Answer(WHOLE, ending="hang_up"))
    assert run(*several(30), concurrency=2).counts["pass"] == len(mock.calls) == 30


def test_a_refused_connection_is_an_error(run):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        (case,) = run(fixture("a"), url=f"http://127.0.0.1:{silent.getsockname()[1]}/").cases
    assert case.outcome == "error"
    assert "could not connect" in case.checks[0].cause


def test_more_than_100_calls_can_be_in_flight_and_share_no_cookie(mock, run):
    everyone = threading.Event()

    def answer(_):
        if len(mock.calls) == 120:
            everyone.set()
        return Answer([everyone, *WHOLE], headers={"Set-Cookie": "session=1"})

    mock.answer = answer
    result = run(*several(130), concurrency=120, timeout=15, url=mock.url.replace("127.0.0.1", "localhost"))
    assert result.counts["pass"] == 130
    assert not any("Cookie" in call.headers for call in mock.calls)


def test_latency_runs_to_the_last_byte(mock, run):
    mock.answers(Answer([*WHOLE, 0.3, card()]))
    result = run(fixture("a", asserts={"latency_ms_p95_max": 250}))
    assert result.outcome == "fail"
    assert result.first_content_ms["p50"] < 300 <= result.latency_ms["p50"]


def test_a_429_holds_back_every_call_and_its_wait_is_no_latency(mock, run):
    mock.answers(Answer([], 429, {"Retry-After": "1"}), Answer([0.2, *WHOLE]), crayon())
    result = run(*several(5), concurrency=2)
    assert result.counts["pass"] == 5
    assert len(mock.calls) == 6
    assert result.latency_ms["p99"] < 1000
    assert all(call.at - mock.calls[0].at >= 1 for call in mock.calls[2:])


def test_retries_are_bounded(mock, run):
    mock.answers(Answer([], 429, {"retry-after-ms": "1"}))
    assert run(*several(2), retries=3, concurrency=1).counts["error"] == 2
    assert mock.queries == ["f0"] * 4 + ["f1"] * 2


def test_the_forms_of_retry_after():
    then = time.time() - 5000
    assert (
        requested_delay({"retry-after": formatdate(then + 7, usegmt=True), "date": formatdate(then, usegmt=True)}) == 7
    )
    assert requested_delay({"retry-after": "9", "retry-after-ms": "250"}) == 0.25
    assert [requested_delay({"retry-after": text}) for text in ("soon", "-1", "nan", "")] == [None] * 4


@pytest.mark.parametrize(
    "refusal",
    [Answer([], 401), Answer([], 402), Answer(['data: {"error": {"code": 402, "message": "no credit"}}\n\n'])],
)
def test_a_rejected_key_or_an_empty_account_stops_the_run(mock, run, refusal):
    mock.answers(crayon(), refusal)
    result = run(*several(5), concurrency=1)
    assert list(verdicts(result).values()) == ["pass", "error", "skipped", "skipped", "skipped"]
    assert len(mock.calls) == 2
    assert "the run was stopped" in result.cases[-1].checks[0].observed


@pytest.mark.parametrize(
    ("answers", "options", "calls", "cost"),
    [
        ([crayon(usage={"cost": 0.1})], {}, 3, 0.3),
        ([crayon()], {"price_per_call": 0.08}, 3, 0.24),
        ([Answer([], 500)], {"price_per_call": 0.1}, 3, 0.3),
        ([crayon()], {}, 1, None),
        ([crayon(usage={"cost": -1})], {}, 1, None),
        ([Answer([], 500)], {}, 3, None),
        ([crayon(usage={"cost": 0.1}), crayon(usage={"cost": None})], {}, 3, None),
    ],
)
def test_max_cost_stops_new_calls_and_never_takes_unknown_for_free(mock, run, answers, options, calls, cost):
    mock.answers(*answers)
    result = run(*several(10), concurrency=8, max_cost=0.3, **options)
    assert (len(mock.calls), result.counts["skipped"], result.exit_status) == (calls, 10 - calls, 3)
    assert result.cost_usd == cost


def test_a_limit_of_zero_makes_no_call(mock, run):
    assert run(fixture("a"), max_cost=0).outcome == "skipped"
    assert not mock.calls


def test_the_request_is_configurable(mock, run):
    body = {"model": "m", "messages": "{messages}", "meta": {"note": "asked: {query}"}}
    seeds = [{"role": "user", "content": "earlier"}]
    run(fixture("t0", thread="t", seeds=seeds), fixture("t1", thread="t"), body=body, headers={"X-Team": "a"})
    assert [message["content"] for message in mock.calls[1].body["messages"]] == [
        "earlier",
        "t0",
        "Here you are.",
        "t1",
    ]
    assert (mock.calls[1].body["meta"], mock.calls[1].headers["X-Team"]) == ({"note": "asked: t1"}, "a")
    run(fixture("a", "two words"), method="GET", body={"q": "{query}"})
    assert (mock.calls[-1].method, mock.calls[-1].path) == ("GET", "/dispatch?q=two+words")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"url": None}, "need a URL"),
        ({"url": "127.0.0.1/x"}, "URL is not valid"),
        ({"headers": {"X-Key": "a\nb"}}, "line break"),
        ({"headers": {"X-Key": "${DRYRIG_UNSET}"}}, "which is not set"),
        ({"dialect": "opnai"}, "did you mean 'openai'"),
        ({"body": {"q": "{qurey}"}}, "did you mean 'query'"),
    ],
)
def test_bad_settings_are_rejected_before_any_call(mock, run, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        run(fixture("a"), **options)
    assert not mock.calls


def test_no_secret_is_saved_even_when_the_server_echoes_it(mock, run, tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIN_NAME", "from/the+environment")
    secrets = ["from/the+environment", "tenant-value-77", "in-the-query", "pathT0kenpathT0ken", "k3y!"]

    def echo(call):
        said = f"{call.headers} {call.path} {call.headers['Authorization'].split()[1]}"
        letters = [event("text", said[start : start + 7]) for start in range(0, len(said), 7)]
        streamed = crayon(route=secrets[1], more=letters, **{secrets[2]: said})
        return {"http": Answer([said], 500), "event": Answer([event("error", said)])}.get(call.body["query"], streamed)

    mock.answer = echo
    headers = {
        "Authorization": "Bearer ${PLAIN_NAME}",
        "X-Tenant": secrets[1],
        "X-Api-Key": secrets[4],
        "X-Token": "pass",
    }
    seen = fixture("seen", asserts={"text": {"contains": secrets[1]}})
    url = f"{mock.url}/{secrets[3]}?sig={secrets[2]}"
    result = run(*map(fixture, ("http", "event", "wrong")), seen, url=url, headers=headers, output=tmp_path / "out")
    assert list(verdicts(result).values()) == ["error", "error", "fail", "pass"]
    saved = [file.read_text() for folder in ("out", ".dryrig") for file in (tmp_path / folder).rglob("*.*")]
    assert len(saved) > 6
    assert not [secret for secret in secrets if secret in "".join([*saved, repr(result.cases)])]
    assert '"name":"text","data"' not in "".join(saved)


def test_the_message_of_expect_holds_no_secret_though_checks_see_it(mock):
    mock.answer = lambda call: crayon(route=call.headers["X-Tenant"], text=f"{call.body['api_key']} playbook")
    trace = run_pipeline({"api_key": "key-in-the-input"}, url=mock.url, headers={"X-Tenant": "tenant-value-77"})
    trace.expect(checks.route("tenant-value-77"))
    with pytest.raises(AssertionError, match="2 of 2") as failure:
        trace.expect(checks.route("other"), checks.tone())
    assert "tenant-value" not in str(failure.value)
    assert "in-the-input" not in str(failure.value)
    assert b"redactor" not in msgspec.json.encode(trace)
