"""The session, with a CLI that needs one process for each prompt and has the model's name in its URL."""

import json

import pytest

from dryrig import LiveModel, RunError, run_agent
from dryrig.adapters import Reply
from support import resuming_cli, serving, write
from support.entry_points import registered


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    monkeypatch.setenv("DRYRIG_RESUMING", str(write(tmp_path, {"resuming": resuming_cli.PROGRAM}) / "resuming"))
    with registered(tmp_path, monkeypatch, resuming="support.resuming_cli:PROFILE"):
        yield


@pytest.mark.parametrize("sandbox", [False, pytest.param("strict", marks=pytest.mark.sandbox)])
def test_the_processes_share_one_script_and_their_state(sandbox):
    run = run_agent(["big one", "small two"], cli="resuming", script=["first", "second"], sandbox=sandbox)
    requests = [(request.model, [part.text for part in request.parts]) for request in run.model_requests]
    assert requests == [("big", ["one"]), ("small", ["one", "two"])]
    assert [reply.text for reply in run.of_type(Reply)] == ["first", "second"]
    assert (run.output, run.script_faults) == ("second", ())


def test_no_process_starts_after_one_has_failed():
    with pytest.raises(RunError, match="ended with status 1 before it had answered every prompt: it crashed") as error:
        run_agent(["m one", "m crash", "m three"], cli="resuming", script=["first", "second"], sandbox=False)
    assert len(error.value.trace.model_requests) == 1


def test_the_timeout_is_for_all_the_processes_together():
    with pytest.raises(RunError, match="Resuming was stopped at the limit of 5 s"):
        run_agent(["m slow", "m slow"], cli="resuming", script=["first", "second"], timeout=5, sandbox=False)


def test_the_relay_asks_the_model_that_each_request_names():
    seen = []

    def respond(request, body):
        seen.append((request.path, request.headers["authorization"]))
        return 200, {}, json.dumps({"text": "live"}).encode()

    with serving(respond) as server:
        live = LiveModel("big", f"{server.url}/account", key="local-key")
        run = run_agent(["big one", "small two"], cli="resuming", live=live, sandbox=False)
    assert seen == [(f"/account/models/{name}:generate", "Bearer local-key") for name in ("big", "small")]
    assert (run.output, run.usage.cost_usd, live.spent) == ("live", 0.5, 0.5)
