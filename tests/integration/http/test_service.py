"""The blocking JSON client, against a loopback server."""

import pytest

from dryrig.http import service
from dryrig.http.service import JsonClient, ServiceError
from support.fake_services import HANG_UP, Clock, StandIn


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(service, "time", clock := Clock())
    with StandIn(clock) as stand_in:
        yield stand_in


def call(server, method, **options):
    client = JsonClient("Shop", server.url, timeout=20, max_retry_wait=30, secrets=["dummy-token"])
    return client.call(method, f"{server.url}/orders", {}, **options)


@pytest.mark.parametrize(
    ("method", "repeatable", "answer", "attempts"),
    [
        ("POST", False, HANG_UP, 1),
        ("POST", False, (500, {}), 1),
        ("POST", True, (500, {}), 3),
        ("PUT", False, HANG_UP, 3),
        ("PUT", False, (501, {}), 1),
        ("PUT", False, (404, {}), 1),
    ],
)
def test_only_a_repeatable_request_is_sent_again_after_a_failure(server, method, repeatable, answer, attempts):
    server.meddle = lambda _: answer
    with pytest.raises(ServiceError):
        call(server, method, repeatable=repeatable)
    assert len(server.requests) == attempts


def test_a_rate_limit_is_waited_out_up_to_the_limit(server):
    server.meddle = lambda _: (429, {})
    with pytest.raises(ServiceError, match="longer than max_retry_wait, 30 s"):
        call(server, "POST")
    assert server.clock.slept == [1, 2, 4, 8, 10]


def test_an_error_has_the_services_message_without_the_secret(server):
    server.meddle = lambda _: (401, {"error": {"message": "bad dummy-token"}})
    with pytest.raises(ServiceError) as caught:
        call(server, "PUT")
    assert str(caught.value) == "Shop answered PUT /orders with 401: bad ***********"
    assert (caught.value.status, caught.value.detail) == (401, "bad ***********")


def test_a_response_over_the_size_limit_is_an_error(server, monkeypatch):
    monkeypatch.setattr(service, "MAX_RESPONSE_BYTES", 10)
    server.meddle = lambda _: (200, "x" * 11)
    with pytest.raises(ServiceError, match="over the limit"):
        call(server, "PUT")
