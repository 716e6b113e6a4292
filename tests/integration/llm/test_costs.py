"""What a real model's answers cost, and that a limit holds whatever the endpoint reports."""

import contextlib

import pytest

from dryrig import LiveModel, RunError, run_agent
from dryrig.llm.costs import assumed_price
from dryrig.llm.remote import Tokens
from support import write
from support.endpoints import Raw, endpoint
from support.fake_models import APIS, agent_case, base_url, evaluate, one_run, reply
from support.judges import PASS


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 3}}, 3.25),
        ({"cost": 0, "cost_details": {"upstream_inference_cost": 3}}, 3),
        ({"cost": 3, "is_byok": False, "cost_details": {"upstream_inference_cost": 3}}, 3),
        ({"cost": 3, "cost_details": {"upstream_inference_cost": None}}, 3),
        ({"cost": 0, "is_byok": True}, None),
    ],
)
def test_the_providers_charge_counts_once(api, usage, expected):
    with endpoint(lambda seen: reply(seen, PASS, **usage)) as server:
        assert one_run(LiveModel("m", base_url(server, api)), api) == (expected, "")


@pytest.mark.parametrize(("api", "table"), [("responses", "input_tokens_details"), ("chat", "prompt_tokens_details")])
def test_cached_tokens_have_their_prices(api, table):
    price = {"input": 1, "output": 0, "cache_read": 10, "cache_write": 100}
    with endpoint(
        lambda seen: reply(seen, PASS, **{table: {"cached_tokens": 300, "cache_write_tokens": 500}})
    ) as server:
        cost, _ = one_run(LiveModel("m", base_url(server, api), price=price), api)
    assert cost == pytest.approx((200 + 3000 + 50_000) / 1e6)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("options", "sent", "why"),
    [
        ({"name": "claude-sonnet-4-5", "max_cost": 0.5}, 2, "limit of 0.5 USD was reached"),
        ({"name": "claude-sonnet-4-5", "max_cost": 5}, 4, ""),
        ({"name": "other", "max_cost": 50}, 1, "the cost of other is unknown"),
        ({"name": "other"}, 4, ""),
        ({"name": "other", "max_cost": 0, "price": {"input": 0, "output": 0}}, 4, ""),
    ],
)
def test_a_limit_holds_where_only_tokens_are_reported(api, options, sent, why):
    with endpoint(lambda seen: reply(seen, PASS, input_tokens=150_000)) as server:
        model = LiveModel(base_url=base_url(server, api), **options)
        errors = [one_run(model, api)[1] for _ in range(4)]
    assert len(server.seen) == sent
    assert why in errors[-1] if why else not any(errors)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("answer", [Raw(500), Raw(200, b"cut", {"content-length": 99}), Raw(200, b"<html>")])
def test_an_answer_that_was_lost_is_not_free(api, answer):
    with endpoint(lambda _: answer) as server:
        model = LiveModel("m", base_url(server, api), max_cost=1e-6)
        assert [one_run(model, api)[0] for _ in range(2)] == [None, 0]
    assert len(server.seen) == 1


@pytest.mark.sandbox
@pytest.mark.parametrize("name", ["haiku", "claude-haiku-4-5", "claude-sonnet-4-5", "claude-opus-4-5", "fable", "m"])
def test_the_clis_estimate_takes_the_place_of_an_assumed_cost_that_is_no_lower(name):
    with endpoint(lambda seen: reply(seen, input_tokens=100_000, output_tokens=1000)) as server:
        model = LiveModel(name, server.url, max_cost=50)
        cost = run_agent("go", live=model).usage.cost_usd
    assert model.spent == pytest.approx(cost)
    assert 0 < cost <= assumed_price(name).cost_of(Tokens(100_000, 1000)) + 1e-9
    model.check_budget()


@pytest.mark.sandbox
def test_runs_that_share_a_model_share_its_limit():
    with endpoint(lambda seen: reply(seen, input_tokens=150_000)) as server:
        model = LiveModel("claude-sonnet-4-5", server.url, max_cost=0.5)
        for _ in range(3):
            with contextlib.suppress(RunError):
                run_agent("go", live=model)
    assert len(server.seen) == 2


@pytest.mark.sandbox
@pytest.mark.parametrize(("cli", "name", "sent"), [("claude", "claude-sonnet-4-5", 4), ("codex", "gpt-5.5", 1)])
def test_an_agent_that_loops_stops_at_the_limit_and_stays_stopped(tmp_path, cli, name, sent):
    write(tmp_path, agent_case(cli, trials=3))
    with endpoint(lambda seen: reply(seen, call=True, input_tokens=50_000)) as server:
        run = evaluate(tmp_path, "--model", name, "--base-url", server.url, "--max-cost", 0.5)
        assert (run["cases"][0]["outcome"], len(server.seen)) == ("skipped", sent)
        evaluate(tmp_path, "--resume", run["run_dir"], "--max-cost", 0.5)
    assert len(server.seen) == sent
