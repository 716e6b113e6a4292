"""`dryrig run` and pytest on fixtures, as whole processes."""

import json
import shlex
import signal
import ssl
import subprocess
import sys
import threading
from xml.etree import ElementTree

import pytest

from dryrig.demo.pipeline import serve
from support import dryrig, dryrig_command, wait_until, write
from support.mock_pipeline import Answer, MockPipeline, crayon, fixture

PAID = crayon(usage={"cost": 0.25})
TRIO = [fixture("t0", thread="t"), fixture("t1", thread="t"), fixture("t2", differs_from="t1")]


def outcomes(done):
    return {case["id"]: case["outcome"] for case in json.loads(done.stdout)["cases"]}


def test_the_artifacts(mock, tmp_path):
    hostile = "<img src=x>|`\n# [a](b)"
    mock.answer = lambda call: crayon(hostile, usage={"cost": 0.25}) if call.body["query"] == "bad" else PAID
    hook = {"id": "hook", "hook": {"command": "true", "event": "Stop"}, "checks": ["allowed"]}
    write(tmp_path, {"fixtures/a.json": [fixture("good"), fixture("bad")], "a.dryrig.json": hook})
    done = dryrig("run", "--all", "--url", mock.url, "--trials", 2, "--output", "out", cwd=tmp_path)
    assert done.returncode == 1
    assert "2 passed, 1 failed" in done.stdout
    assert f"rerun:    dryrig run fixtures/a.json --trials 2 --url {mock.url} --filter id=bad" in done.stdout
    junit, report, results, summary = sorted((tmp_path / "out").iterdir())
    assert report.match("harness-report-*.html")
    assert "<img" not in report.read_text()
    assert results.match("harness-results-*.json")
    assert summary.match("harness-summary-*.md")
    assert ElementTree.parse(junit).getroot().get("failures") == "1"
    document = json.loads(results.read_text())
    assert document["summary"]["confusion"] == {"find_investors": {"find_investors": 2, hostile: 2}}
    assert document["summary"]["dimensions"]["route"] == {"pass": 1, "fail": 1}
    assert sum(bucket["trials"] for bucket in document["summary"]["latency_histogram"]) == len(document["trials"]) == 6
    assert sum(event["type"] == "card" for trial in document["trials"] for event in trial["trace"]["events"]) == 20
    page = summary.read_text()
    assert "| 1. `find_investors` | 2 | 2 |" in page
    assert "| `` <img src=x>\u00a6` # [a](b) `` |" in page
    assert all(words in page for words in ("p99", "first content", "## Latency histogram", "at least 1.0000 USD"))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_was_ended_resumes_with_right_totals(mock, tmp_path, ending):
    write(tmp_path, {"fixtures/a.json": [fixture("done"), *TRIO[:2], fixture("later")]})
    never = threading.Event()
    mock.answers(PAID, PAID, Answer([never]))
    command = dryrig_command("run", "--url", mock.url, "--concurrency", 1)
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: len(mock.calls) == 3)
        process.send_signal(ending)
        assert process.wait(20) == (130 if ending == signal.SIGINT else -ending)
    never.set()
    mock.answers(PAID)
    (folder,) = (tmp_path / ".dryrig/runs").iterdir()
    document = json.loads(dryrig("run", "--resume", folder, "--json", "--output", "out", cwd=tmp_path).stdout)
    # The conversation starts again on a new thread, and its first attempt was still paid for.
    assert sorted(mock.queries[3:]) == ["later", "t0", "t1"]
    assert len({call.body["thread_id"] for call in mock.calls if call.body["query"] in ("t0", "t1")}) == 2
    # Nobody knows what the call in flight cost.
    assert [document["summary"][key] for key in ("pass", "cost_usd", "known_cost_usd")] == [4, None, 1.25]
    assert len(json.loads(next((tmp_path / "out").glob("*.json")).read_text())["trials"]) == 4


def test_ctrl_c_deletes_what_was_created_in_zep(tmp_path):
    with serve(["stall"]) as example:
        write(tmp_path, {"dryrig.toml": example.config, "fixtures/a.json": [fixture("a"), fixture("b")]})
        with subprocess.Popen(dryrig_command("run"), cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
            wait_until(lambda: len(list(example.store.threads)) == 2)
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 130
        assert [*example.store.users, *example.store.threads] == []


def test_a_stopped_run_resumes_within_the_same_budget_and_its_url_was_not_saved(mock, tmp_path):
    write(tmp_path, {"fixtures/a.json": [fixture(name) for name in "abcd"]})
    url = f"{mock.url}?key=hunter2"
    mock.answers(PAID, Answer([], 401))
    folder = json.loads(dryrig("run", "--url", url, "--concurrency", 1, "--json", cwd=tmp_path).stdout)["run_dir"]
    assert not any("hunter2" in file.read_text() for file in (tmp_path / ".dryrig").rglob("*.json*"))
    assert "give --url again" in dryrig("run", "--resume", folder, cwd=tmp_path).stderr
    mock.answers(PAID)
    done = dryrig("run", "--resume", folder, "--url", url, "--max-cost", 0.75, "--json", cwd=tmp_path)
    assert (done.returncode, outcomes(done)) == (3, {"a": "pass", "b": "pass", "c": "pass", "d": "skipped"})


def test_shards_and_the_rerun_command_keep_a_conversation_whole(mock, tmp_path):
    write(tmp_path, {f"fixtures/{case['id']}.json": case for case in [fixture("a"), *TRIO, fixture("z")]})
    first, second = (dryrig("run", "--url", mock.url, "--shard", f"{n}/2", "--json", cwd=tmp_path) for n in (1, 2))
    assert (list(outcomes(first)), outcomes(second)) == (["a", "z"], {"t0": "pass", "t1": "pass", "t2": "fail"})
    rerun = shlex.split(json.loads(second.stdout)["cases"][2]["rerun"])
    assert sorted(outcomes(dryrig(*rerun[1:], "--json", cwd=tmp_path))) == ["t0", "t1", "t2"]


def test_pytest_replays_a_conversation_once_and_whole(mock, pytester):
    mock.by_query(t2=crayon("plan_outcome"), wrong=crayon("plan_outcome"))
    files = {f"{case['id']}.dryrig.json": case for case in [*TRIO[:2], fixture("wrong")]}
    write(pytester.path, {**files, "dryrig.toml": f'[pipeline]\nurl = "{mock.url}"\n'})
    done = pytester.runpytest_subprocess()
    done.assert_outcomes(passed=2, failed=1)
    done.stdout.fnmatch_lines(["*observed: plan_outcome"])
    pytester.runpytest_subprocess("t1.dryrig.json::t1").assert_outcomes(passed=1)
    assert mock.queries == ["t0", "t1", "wrong", "t0", "t1"]


def test_a_run_of_fixtures_loads_only_what_it_needs(mock, tmp_path):
    write(tmp_path, {"fixtures/a.json": fixture("a", asserts={"memory.context_used": True})})
    command = [sys.executable, "-X", "importtime", "-m", "dryrig", "run", "--url", mock.url, "--output", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = [line.rpartition(" ")[2] for line in done.stderr.splitlines()]
    unwanted = ("dryrig.agents", "dryrig.sandbox", "dryrig.llm", "jsonpath", "jsonschema", "rich", "ruamel")
    unwanted += ("jinja2", "dryrig.web", "dryrig.reports.html.traces")
    unwanted += ("dryrig.evals", "dryrig.runs.comparison", "dryrig.runner.dask", "dryrig.runner.targets.process")
    assert "aiohttp" in loaded
    assert not [name for name in loaded if name.startswith(unwanted)]


def test_a_jsonc_file_is_not_passed_over(mock, tmp_path):
    write(tmp_path, {"fixtures/a.json": fixture("a"), "fixtures/b.jsonc": f"// note\n{json.dumps(fixture('b'))}"})
    assert outcomes(dryrig("run", "--json", "--url", mock.url, cwd=tmp_path)) == {"a": "pass", "b": "pass"}


@pytest.fixture
def secure(tmp_path):
    """A pipeline on HTTPS, and the environment that trusts it."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with MockPipeline() as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.url.replace("http:", "https:"), {"SSL_CERT_FILE": str(certificate)}
        server.shutdown()


def test_https_needs_a_trusted_certificate(secure, tmp_path):
    url, trust = secure
    write(tmp_path, {"fixtures/a.json": fixture("a")})
    assert outcomes(dryrig("run", "--json", "--url", url, cwd=tmp_path, env=trust)) == {"a": "pass"}
    assert "CERTIFICATE_VERIFY_FAILED" in dryrig("run", "--json", "--url", url, cwd=tmp_path).stdout


def test_a_plain_run_leaves_https_working_in_the_program_that_called_it(mock, secure, tmp_path):
    url, trust = secure
    write(tmp_path, {"fixtures/a.json": fixture("a")})
    program = (
        "import click.testing, dryrig, dryrig.cli.main as cli\n"
        f"assert click.testing.CliRunner().invoke(cli.main, ['run', '--url', {mock.url!r}]).exit_code == 0\n"
        f"dryrig.run_pipeline('query', url={url!r})"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=trust, check=True, timeout=60)
