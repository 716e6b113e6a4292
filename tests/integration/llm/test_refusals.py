"""An endpoint that is out of credit, overloaded, or behind a private CA."""

import http.server
import json
import ssl
import subprocess
import threading

import pytest

from dryrig import LiveModel
from support import write
from support.endpoints import Raw, endpoint
from support.fake_models import APIS, agent_case, base_url, evaluate, one_run, reply
from support.judges import PASS


def error(status, kind, message, **more):
    document = json.dumps({"type": "error", "error": {"type": kind, "message": message, **more}})
    return Raw(
        status, (f"event: error\ndata: {document}\n\n" if status == 200 else document).encode(), {"retry-after": 0}
    )


LOW_CREDIT = error(400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API.")
TIER_CAP = error(429, "rate_limit_error", "Capped.", details={"error_code": "enforced_spend_limit_reached"})
OVERLOADED = error(529, "overloaded_error", "Overloaded")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("answer", "stops"),
    [
        (LOW_CREDIT, True),
        (TIER_CAP, True),
        (error(400, "invalid_request_error", "You have reached your specified workspace API usage limits."), True),
        (error(429, "insufficient_quota", "You exceeded your current quota."), True),
        (error(200, "insufficient_quota", "You exceeded your current quota."), True),
        (error(400, "invalid_request_error", "The prompt is too long."), False),
    ],
)
def test_no_credit_stops_every_run_at_no_cost(api, answer, stops):
    with endpoint(lambda _: answer) as server:
        model = LiveModel("m", base_url(server, api))
        assert [one_run(model, api)[0] for _ in range(2)] == [0, 0]
    assert (len(server.seen), "out of credit" in (model.stopped or "")) == ((1, True) if stops else (2, False))


@pytest.mark.parametrize("api", APIS)
def test_an_overload_is_waited_out_and_words_about_credit_stop_nothing(api):
    faults = [OVERLOADED, error(200, "overloaded_error", "Overloaded")]
    verdict = '{"reason": "Your credit balance is too low: overloaded_error", "pass": true}'
    with endpoint(lambda seen: faults.pop() if faults else reply(seen, verdict, cost=1)) as server:
        assert one_run(LiveModel("m", base_url(server, api)), api) == (1, "")


@pytest.mark.sandbox
@pytest.mark.parametrize(("refusal", "refused"), [(LOW_CREDIT, 1), (TIER_CAP, 1), (OVERLOADED, 2 * 7)])
def test_a_resumed_eval_sends_what_was_refused(tmp_path, refusal, refused):
    write(tmp_path, agent_case(trials=3))
    with endpoint(lambda seen: refusal if 1 < len(server.seen) <= 1 + refused else reply(seen)) as server:
        run = evaluate(tmp_path, "--model", "m", "--base-url", server.url)
        assert (run["cases"][0]["outcome"], len(server.seen)) == ("error", 1 + refused)
        resumed = evaluate(tmp_path, "--resume", run["run_dir"])
    assert (resumed["cases"][0]["outcome"], len(server.seen)) == ("pass", 3 + refused)


@pytest.mark.sandbox
def test_a_resumed_eval_grades_what_the_judge_refused(tmp_path):
    write(tmp_path, agent_case(trials=2, checks=[{"rubric": "It is polite."}]))
    with endpoint(reply) as model, endpoint(lambda seen: reply(seen, PASS) if judge.seen[1:] else LOW_CREDIT) as judge:
        run = evaluate(tmp_path, "--model", "m", "--base-url", model.url, "--judge-url", judge.url)
        assert (run["cases"][0]["outcome"], len(model.seen)) == ("error", 1)
        assert evaluate(tmp_path, "--resume", run["run_dir"])["cases"][0]["outcome"] == "pass"


class _Judge(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"content": [{"type": "text", "text": PASS}]}).encode())


@pytest.mark.needs("openssl")
def test_a_private_ca_is_trusted_as_the_cli_trusts_it(tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", "key", "-out", "ca"], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca", tmp_path / "key")
    with http.server.HTTPServer(("127.0.0.1", 0), _Judge) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        grades = []
        for file in ("missing", "ca"):
            monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / file))
            grades.append(LiveModel("m", f"https://127.0.0.1:{server.server_port}").grade("It is polite.", "Hi."))
        server.shutdown()
    assert "set NODE_EXTRA_CA_CERTS" in grades[0].error
    assert grades[1].passed
