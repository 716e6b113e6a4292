"""The example pipeline, and the proof that replay tells it from each of its planted faults."""

import json
import signal
import subprocess
import sys
import tomllib

import pytest

from dryrig.core.errors import InvalidInput, SetupError
from dryrig.demo.pipeline import FAULTS, FIXTURES, serve
from support import dryrig, write

DIMENSIONS = {"route", "yield", "tone", "memory", "latency", "stability", "schema"}
ALL = [fixture for file in sorted(FIXTURES.iterdir()) for fixture in json.loads(file.read_text())]
# Their words mean nothing without the history, so a pipeline that forgets it must get their class wrong too.
FOLLOW_UPS = {"find_investors_010", "find_talent_002", "memory_t1"}


def replay(folder, config, *arguments):
    done = dryrig(
        "run", FIXTURES, "--json", "--concurrency", 16, *arguments, cwd=write(folder, {"dryrig.toml": config})
    )
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def checks_with(outcome, report):
    return [(case["id"], check) for case in report["cases"] for check in case["checks"] if check["outcome"] == outcome]


@pytest.mark.parametrize("memory", ['api = "v2"', 'api = "v4"', 'kind = "body"'])
def test_the_clean_pipeline_passes_every_fixture(tmp_path, memory):
    with serve() as example:
        config = example.config.replace('kind = "zep"\napi = "v2"', memory)
        status, report = replay(tmp_path, config, "--trials", 3)
        left = [*example.store.users, *example.store.threads]
    assert memory in config
    assert (status, report["summary"]["pass"]) == (0, len(ALL)), checks_with("fail", report)
    assert {check["dimension"] for _, check in checks_with("pass", report)} == DIMENSIONS
    assert report["summary"]["cost_usd"] > 0
    assert not any(case["notes"] for case in report["cases"])
    # Without Zep, the pipeline makes the users, and they are not dryrig's to delete.
    assert bool(left) == ("body" in memory)


@pytest.mark.parametrize("name", [name for name, fault in FAULTS.items() if fault.dimension])
def test_a_planted_fault_fails_its_own_dimension_and_no_other(tmp_path, name):
    # Each slow answer takes seconds, so those are fewer and all at once.
    arguments = {"slow": ("--filter", "find_investors_00"), "unstable": ("--trials", 2)}.get(name, ())
    with serve([name]) as example:
        status, report = replay(tmp_path, example.config, *arguments)
    failed = {(case, check["dimension"]) for case, check in checks_with("fail", report)}
    knock_on = {(case, "route") for case in FOLLOW_UPS} if name == "amnesia" else set()
    assert (status, checks_with("error", report)) == (1, [])
    assert knock_on <= failed
    assert {dimension for _, dimension in failed - knock_on} == {FAULTS[name].dimension}
    if name == "leaky-memory":
        assert ("memory_t2", "differs_from") in [(case, check["name"]) for case, check in checks_with("fail", report)]


CAUSES = {
    "cut-stream": "cut",
    "error-event": "the model stopped in mid-answer",
    "stall": "timeout",
    "http-500": "HTTP 500",
    "http-429": "HTTP 429",
    "http-402": "HTTP 402",
}


@pytest.mark.parametrize("name", [name for name, fault in FAULTS.items() if not fault.dimension])
def test_a_transport_fault_is_an_error_and_never_a_pass(tmp_path, name):
    limit = {"stall": "timeout = 0.3", "http-429": "max_retry_wait = 0"}.get(name, "")
    arguments = ("--filter", "find_investors_00") if limit else ()
    with serve([name]) as example:
        status, report = replay(tmp_path, example.config.replace("[pipeline]", f"[pipeline]\n{limit}"), *arguments)
        assert list(example.store.users) == []
    summary = report["summary"]
    assert (status, summary["pass"], summary["fail"]) == (3, 0, 0)
    assert CAUSES[name] in checks_with("error", report)[0][1]["message"]
    # A 402 stops the run. Otherwise only the turn that follows a broken one may go unsent.
    assert summary["skipped"] > 1 if name == "http-402" else summary["error"] >= len(report["cases"]) - 1


def test_memory_belongs_to_the_user_so_a_shared_user_spoils_the_fresh_thread(tmp_path):
    with serve() as example:
        example.store.create_user("harness-bot")
        config = example.config.replace("[pipeline]", "[pipeline]\nisolate = false")
        status, report = replay(tmp_path, config, "--filter", "memory_t", "--concurrency", 1)
    assert status == 1
    assert ("memory_t2", "differs_from") in [(case, check["name"]) for case, check in checks_with("fail", report)]


def test_the_module_runs_alone_and_prints_its_configuration(tmp_path):
    command = [sys.executable, "-m", "dryrig.demo.pipeline", "--fault", "salesy-why"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            config = "".join(server.stdout.readline() for _ in range(8))
            assert tomllib.loads(config).keys() == {"pipeline", "memory"}
            _, report = replay(tmp_path, config, "--filter", "find_investors_001")
        finally:
            server.send_signal(signal.SIGTERM)
    assert "Worth a quick call" in checks_with("fail", report)[0][1]["message"]


def test_a_misspelt_fault_and_a_taken_port_are_rejected():
    with pytest.raises(InvalidInput, match="did you mean 'stall'"), serve(["stal"]):
        pass
    with serve() as example:
        port = int(example.memory_url.rpartition(":")[2])
        with pytest.raises(SetupError, match=f"cannot listen on port {port}"), serve(port=port):
            pass
