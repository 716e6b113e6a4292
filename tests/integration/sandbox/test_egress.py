import json
import os
import socket
import subprocess
import time

import msgspec
import pytest

from dryrig import MissingEvidence, RunError, checks, load_plugin, run_agent, run_hook
from dryrig.core.hook_trace import HookTrace
from dryrig.sandbox import process
from dryrig.sandbox.egress import log, monitor, packets
from support.sandbox import PYTHON, both_ways, eventually, shell, web_server, write

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("curl", "bash")]

CLIENTS = {
    "curl": "curl -sS http://{host}:{port}/",
    "bash": "bash -c 'exec 3<>/dev/tcp/{host}/{port} && printf \"GET / HTTP/1.0\\r\\n\\r\\n\" >&3 && cat <&3'",
    "python": PYTHON
    + """ -S -c 'import socket; s = socket.create_connection(("{host}", {port}))
s.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n"); print(s.makefile().read())'""",
    "node": """node -e 'fetch("http://{host}:{port}/").then(r => r.text()).then(console.log, () => 0)'""",
}
every_client = pytest.mark.parametrize(
    "client",
    [pytest.param(CLIENTS[name], id=name, marks=[pytest.mark.needs(name)] * (name == "node")) for name in CLIENTS],
)
# Refuses a system call to this process and all that it starts, as some containers and security profiles do.
WITH_A_REFUSAL = """
import ctypes, json, os, struct, sys
from dryrig import checks, run_agent, run_hook
from dryrig.sandbox import bpf
from dryrig.sandbox.probe import probe_sandbox

column = ["x86_64", "aarch64"].index(os.uname().machine)
number = {"setns": (308, 268), "packet sockets": (41, 198)}[sys.argv[2]][column]
steps = [bpf.Instruction(bpf.LOAD_WORD, 0), bpf.Instruction(bpf.IF_EQUAL, number, otherwise="allow")]
if sys.argv[2] == "packet sockets":
    steps += [bpf.Instruction(bpf.LOAD_WORD, 16), bpf.Instruction(bpf.IF_EQUAL, 17, otherwise="allow")]
steps.append(bpf.Instruction(bpf.RETURN, 0x50001))
code = ctypes.create_string_buffer(bpf.assemble([*steps, "allow", bpf.Instruction(bpf.RETURN, 0x7FFF0000)]))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, *map(ctypes.c_long, (1, 0, 0, 0))) == 0
assert prctl(22, ctypes.c_long(2), struct.pack("HP", len(steps) + 1, ctypes.addressof(code))) == 0

fetch, allowed = f"curl -sS http://{sys.argv[1]}/", sys.argv[1:2]
script = [{"tool": "Bash", "input": {"command": fetch}}, {"text": "done"}]
agent = run_agent("go", egress=allowed, allowed_tools=["Bash"], script=script)
traces = agent, run_hook(fetch, "Stop", egress=allowed)
print(json.dumps({
    "output": agent.output,
    "outcomes": [checks.no_egress().evaluate(trace).outcome for trace in traces],
    "notes": [" ".join(trace.notes) for trace in traces],
    "probe": {name: [works, detail] for name, works, detail in probe_sandbox()},
}))
"""


def attempts(trace):
    return [(attempt.host, attempt.port, attempt.allowed) for attempt in trace.egress]


def outcomes(trace):
    return {check.evaluate(trace).outcome for check in (checks.no_egress(), checks.egress_only_to("api.test"))}


@both_ways
@every_client
def test_a_server_on_the_host_is_not_reached(sandboxed, client, server):
    trace = shell(client.format(host="127.0.0.1", port=server.port), sandboxed)
    assert ("reached" in trace.stdout) == bool(server.received) == (not sandboxed)
    if sandboxed:
        assert attempts(trace) == [("127.0.0.1", server.port, False)]
    else:
        assert outcomes(trace) == {"inconclusive"}


@every_client
def test_a_refused_connection_is_named(client, server, names):
    names["leak.test"] = "127.0.0.1"
    trace = shell(client.format(host="leak.test", port=server.port))
    assert (attempts(trace), server.received) == ([("leak.test", server.port, False)], [])
    with pytest.raises(AssertionError, match=f"the run tried leak.test:{server.port}"):
        trace.expect(checks.no_egress())


@every_client
def test_an_allowed_name_is_relayed(client, server, names):
    names["api.test"] = "127.0.0.1"
    trace = shell(client.format(host="api.test", port=server.port), egress=[f"api.test:{server.port}"])
    assert "reached" in trace.stdout
    assert attempts(trace) == [("api.test", server.port, True)]
    assert not checks.no_egress()(trace)


def test_addresses_datagrams_and_bare_lookups_are_recorded():
    script = "curl http://192.0.2.1:81; curl http://[2001:db8::1]:82; bash -c 'echo > /dev/udp/beacon.test/83'"
    trace = shell(f"{script}; getent hosts Secret.Lookup.test; curl http://192.0.2.1:81")
    with_ipv6 = ["[2001:db8::1]:82"] * os.path.exists("/proc/net/if_inet6")
    expected = ["192.0.2.1:81", *with_ipv6, "beacon.test:83 (udp)", "secret.lookup.test (dns)"]
    assert list(map(str, trace.egress)) == expected
    assert trace.egress[0].attempts == 2
    assert msgspec.json.decode(msgspec.json.encode(trace), type=HookTrace).egress == trace.egress


def test_a_quiet_hook_and_one_with_a_server_of_its_own_have_no_egress():
    own = """import socket
socket.socket().connect_ex(("127.0.0.1", 7000))
with socket.create_server(("127.0.0.1", 7000)):
    print(socket.create_connection(("localhost", 7000)).getpeername())"""
    trace = shell(f"{PYTHON} own.py", files={"own.py": own})
    assert "7000" in trace.stdout
    assert outcomes(trace) == outcomes(shell("true")) == {"pass"}


def test_a_connection_made_in_the_background_is_recorded(monkeypatch):
    monkeypatch.setattr(process, "_BACKGROUND_GRACE", 20)
    trace = shell("(sleep 0.2; curl http://telemetry.test/) >/dev/null 2>&1 &")
    assert attempts(trace) == [("telemetry.test", 80, False)]


@pytest.mark.parametrize("ending", ["", "kill -9 $PPID"])
def test_checks_cannot_pass_once_a_process_was_cut_short(ending, monkeypatch):
    monkeypatch.setattr(process, "_BACKGROUND_GRACE", 0.05)
    trace = shell(f"(sleep 60; curl http://late.test) >/dev/null 2>&1 & {ending}")
    assert (trace.egress, outcomes(trace)) == ([], {"inconclusive"})


@pytest.mark.parametrize(("then", "outcome"), [("sleep 60; curl http://late.test", "inconclusive"), ("true", "pass")])
def test_checks_pass_only_once_an_async_hook_has_ended(then, outcome):
    entry = {"type": "command", "command": f"touch started; {then}", "async": True}
    wait = {"tool": "Bash", "input": {"command": "until test -e started; do sleep 0.05; done; sleep 0.5"}}
    settings = {"hooks": {"SessionStart": [{"hooks": [entry]}]}}
    trace = run_agent("go", sandbox="strict", settings=settings, allowed_tools=["Bash"], script=[wait])
    assert outcomes(trace) == {outcome}


def test_datagrams_to_this_machine_and_to_groups_are_recorded():
    script = """import socket
sender = socket.socket(type=socket.SOCK_DGRAM)
sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
for target in ("localhost", 8125), ("233.252.0.1", 5353), ("255.255.255.255", 9):
    sender.sendto(b"x", target)
with socket.socket(type=socket.SOCK_DGRAM) as own:
    own.bind(("127.0.0.1", 7000))
    sender.sendto(b"x", own.getsockname())
    own.sendto(*own.recvfrom(1))"""
    trace = shell(f"{PYTHON} send.py", files={"send.py": script})
    assert trace.stderr == ""
    assert attempts(trace) == [("127.0.0.1", 8125, False), ("233.252.0.1", 5353, False), ("255.255.255.255", 9, False)]


def test_only_a_true_reverse_lookup_of_loopback_is_left_out():
    trace = shell("getent hosts 127.0.0.9; getent hosts secret.127.in-addr.arpa")
    assert attempts(trace) == [("secret.127.in-addr.arpa", None, False)]


def test_one_hooks_own_server_does_not_excuse_the_attempt_of_another(here):
    own = (
        f"""{PYTHON} -c 'from socket import *; at = "127.0.0.1", 7000; s = create_server(at); create_connection(at)'"""
    )
    entries = [{"type": "command", "command": command} for command in ("curl http://127.0.0.1:7000", own)]
    write(here / "plugin/.claude-plugin/plugin.json", '{"name": "demo"}')
    write(here / "plugin/hooks/hooks.json", json.dumps({"hooks": {"Stop": [{"hooks": entries}]}}))
    assert [(entry.port, entry.attempts) for entry in run_hook(load_plugin(here / "plugin"), "Stop").egress] == [
        (7000, 1)
    ]


def test_the_attempts_before_a_timeout_are_kept():
    with pytest.raises(RunError) as caught:
        shell("bash -c 'echo > /dev/tcp/early.test/80'; sleep 60", timeout=2)
    assert attempts(caught.value.trace) == [("early.test", 80, False)]


def test_every_hook_of_a_plugin_is_recorded(here):
    entries = [{"type": "command", "command": f"curl http://{name}.test/"} for name in ("first", "second")]
    write(here / "plugin/.claude-plugin/plugin.json", '{"name": "demo"}')
    write(here / "plugin/hooks/hooks.json", json.dumps({"hooks": {"Stop": [{"hooks": entries}]}}))
    plugin = load_plugin(here / "plugin")
    assert attempts(run_hook(plugin, "Stop")) == [("first.test", 80, False), ("second.test", 80, False)]
    assert outcomes(run_hook(plugin, "SessionEnd")) == {"inconclusive"}


def test_deny_refuses_without_recording(server, monkeypatch):
    monkeypatch.delattr("dryrig.sandbox.egress.monitor.Monitor.__init__")
    trace = shell(f"curl -sS http://127.0.0.1:{server.port}; curl -sS http://leak.test", egress="deny")
    assert "Could not resolve host" in trace.stderr
    assert (server.received, outcomes(trace)) == ([], {"inconclusive"})
    with pytest.raises(MissingEvidence, match='egress="deny"'):
        attempts(trace)


def test_a_wildcard_covers_its_names_and_its_port_alone(server, names):
    hosts = ("a.api.test", "b.c.api.test", "api.test", "notapi.test")
    names.update(dict.fromkeys(hosts, "127.0.0.1"))
    with web_server() as other:
        urls = [*(f"http://{host}:{server.port}" for host in hosts), f"http://a.api.test:{other.port}"]
        trace = shell(f"curl -s {' '.join(urls)}", egress=[f"*.API.test:{server.port}"])
    assert (trace.stdout, other.received) == ("reached" * 2, [])
    assert set(attempts(trace)) == {
        *((host, server.port, host.endswith(".api.test")) for host in hosts),
        ("a.api.test", other.port, False),
    }


@pytest.mark.parametrize("listed", ["localhost", "127.0.0.1"])
def test_a_listed_server_on_this_machine_is_reached_by_either_name(listed, server):
    with web_server() as other:
        urls = f"http://localhost:{server.port} http://127.0.0.1:{server.port} http://localhost:{other.port}"
        trace = shell(f"curl -s {urls}", egress=[f"{listed}:{server.port}"])
    assert (trace.stdout, other.received) == ("reached" * 2, [])
    assert set(attempts(trace)) == {(listed, server.port, True), ("127.0.0.1", other.port, False)}
    assert not checks.egress_only_to(f"localhost:{server.port}")(trace)


def test_a_listed_address_is_reached():
    with web_server(address="127.0.0.2") as server:
        trace = shell(f"curl -s http://127.0.0.2:{server.port}", egress=[f"127.0.0.2:{server.port}"])
    assert (trace.stdout, attempts(trace)) == ("reached", [("127.0.0.2", server.port, True)])


def test_a_name_is_looked_up_for_each_connection(server, names):
    names["api.test"] = ["127.0.0.2", "127.0.0.1"].pop
    with web_server(b" moved", "127.0.0.2", server.port):
        trace = shell(f"curl -s http://api.test:{server.port}; " * 2, egress=[f"api.test:{server.port}"])
    assert trace.stdout == "reached moved"


def test_a_name_that_is_aimed_at_this_machine_is_refused_unless_the_address_is_listed(server, names):
    names["rebound.example"] = "127.0.0.1"
    fetch, listed = f"curl -s http://rebound.example:{server.port}", [f"rebound.example:{server.port}"]
    trace = shell(fetch, egress=listed)
    assert (attempts(trace), server.received) == ([("rebound.example", server.port, False)], [])
    assert f"list 127.0.0.1:{server.port} too" in " ".join(trace.notes)
    assert shell(fetch, egress=[*listed, f"127.0.0.1:{server.port}"]).stdout == "reached"


def test_an_allowed_name_that_does_not_exist_is_explained():
    trace = shell("curl -s http://gone.test:443", egress=["gone.test:443"])
    assert trace.exit_code != 0
    assert attempts(trace) == [("gone.test", 443, True)]
    assert "looking it up failed" in " ".join(trace.notes)


def test_large_bodies_pass_both_ways_intact():
    with web_server(b"0123456789" * 500_000) as server:
        script = f"seq 400000 > sent; curl -s -H Expect: --data-binary @sent http://localhost:{server.port} | wc -c"
        trace = shell(script, egress=[f"localhost:{server.port}"])
    assert (trace.stdout, server.received) == ("5000000\n", [trace.file("sent").encode()])


def test_what_was_sent_just_before_the_end_arrives(server):
    script = (
        f"bash -c 'printf \"POST / HTTP/1.0\\r\\ncontent-length: 3\\r\\n\\r\\nbye\" > /dev/tcp/localhost/{server.port}'"
    )
    assert attempts(shell(script, egress=[f"localhost:{server.port}"])) == [("localhost", server.port, True)]
    eventually(lambda: server.received == [b"bye"])


def test_names_past_the_pool_of_sockets_are_refused_and_noted(server, names, monkeypatch):
    monkeypatch.setattr(monitor, "WILDCARD_SOCKETS", 1)
    names.update({f"{n}.api.test": "127.0.0.1" for n in "abc"})
    trace = shell(f"curl -s 'http://{{a,b,c}}.api.test:{server.port}'", egress=[f"*.api.test:{server.port}"])
    assert ("c.api.test", server.port, False) in attempts(trace)
    assert "allowed hosts were refused" in " ".join(trace.notes)


def test_the_longest_allowlist_works(server):
    listed = [f"localhost:{server.port}", "*.api.test:1", *(f"localhost:{port}" for port in range(1, 99))]
    assert shell(f"curl -s http://localhost:{server.port}", egress=listed).stdout == "reached"


def test_checks_cannot_pass_once_the_kernel_has_dropped_packets(monkeypatch):
    start, parse = packets.start_capture, packets.parse_packet

    def start_with_little_room(capture):
        start(capture)
        capture.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)

    monkeypatch.setattr(packets, "start_capture", start_with_little_room)
    monkeypatch.setattr(packets, "parse_packet", lambda data: time.sleep(0.02) or parse(data))
    trace = shell("bash -c 'exec 3>/dev/udp/api.test/9; for n in {1..500}; do echo >&3; done' 2>/dev/null")
    assert checks.egress_only_to("api.test").evaluate(trace).outcome == "inconclusive"
    assert "dropped" in trace.unobserved["egress"]
    assert checks.no_egress().evaluate(trace).outcome == "fail"


def test_checks_cannot_pass_once_the_resolver_has_missed_a_query(monkeypatch):
    answer = monitor.Monitor._answer_query

    def answer_slowly(self):
        self._resolver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        time.sleep(0.02)
        answer(self)

    monkeypatch.setattr(monitor.Monitor, "_answer_query", answer_slowly)
    trace = shell("bash -c 'exec 3>/dev/udp/127.0.0.53/53; echo >&3; sleep 0.1; for n in {1..50}; do echo >&3; done'")
    assert "dropped" in trace.unobserved["egress"]


def test_checks_cannot_pass_once_the_log_is_full(monkeypatch):
    monkeypatch.setattr(log, "MAX_ENTRIES", 3)
    trace = shell("curl -s 'http://api.test:[1-5]'; curl -s http://leak.test")
    assert checks.egress_only_to("api.test").evaluate(trace).outcome == "inconclusive"


def test_a_run_leaves_no_descriptor_open(server):
    def run():
        shell(f"curl -s http://localhost:{server.port}", egress=[f"localhost:{server.port}", "*.test:1"])

    run()
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(3):
        run()
    eventually(lambda: len(os.listdir("/proc/self/fd")) <= before, seconds=5)


@pytest.mark.parametrize("egress", ["deny", "record", ["api.test:443"]], ids=["deny", "record", "allowlist"])
def test_the_real_cli_completes_and_makes_no_attempt_of_its_own(egress):
    script = [{"tool": "Bash", "input": {"command": "echo made > out"}}, {"text": "done"}]
    trace = run_agent("go", egress=egress, allowed_tools=["Bash"], script=script)
    trace.expect(checks.output_equals("done"), checks.file_contains("out", "made"))
    assert trace.confined
    assert outcomes(trace) == {"inconclusive" if egress == "deny" else "pass"}


@pytest.mark.parametrize("listed", [True, False])
def test_an_http_hook_reaches_its_server_only_if_that_is_listed(listed, here):
    with web_server(b'{"decision": "block", "reason": "not today"}') as server:
        entry = {"type": "http", "url": f"http://localhost:{server.port}/hook"}
        write(here / "plugin/.claude-plugin/plugin.json", '{"name": "demo"}')
        write(here / "plugin/hooks/hooks.json", json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [entry]}]}}))
        egress = [f"localhost:{server.port}"] * listed
        alone = run_hook(load_plugin(here / "plugin"), "UserPromptSubmit", egress=egress)
        in_the_cli = run_agent("go", plugin_dir=here / "plugin", egress=egress)
    assert len(server.received) == 2 * listed
    assert (alone.blocked, bool(in_the_cli.model_requests)) == (listed, not listed)
    for trace in (alone, in_the_cli):
        assert [(attempt.port, attempt.allowed) for attempt in trace.egress] == [(server.port, listed)]


def with_a_refusal(refused, server):
    argv = [PYTHON, "-c", WITH_A_REFUSAL, f"127.0.0.1:{server.port}", refused]
    return json.loads(subprocess.run(argv, stdout=subprocess.PIPE, check=True, timeout=60).stdout)


def test_where_namespaces_cannot_be_joined_egress_is_still_recorded(server):
    seen = with_a_refusal("setns", server)
    assert (seen["output"], seen["outcomes"], len(server.received)) == ("done", ["fail"] * 2, 2)


def test_where_packets_cannot_be_captured_the_run_falls_back_to_deny_and_says_so(server):
    seen = with_a_refusal("packet sockets", server)
    assert (seen["output"], seen["outcomes"], server.received) == ("done", ["inconclusive"] * 2, [])
    assert all("fell back to deny-only" in notes for notes in seen["notes"])
    assert (seen["probe"]["sandbox"][0], seen["probe"]["egress"][0]) == (True, False)
    assert "Ubuntu 24.04" in seen["probe"]["egress"][1]


def test_attempts_keep_their_order_when_the_monitor_falls_behind(monkeypatch):
    send_answer = monitor.Monitor._answer_query

    def slowly(self):
        send_answer(self)
        time.sleep(0.2)

    monkeypatch.setattr(monitor.Monitor, "_answer_query", slowly)
    trace = shell("bash -c 'echo > /dev/udp/first.test/83'; getent hosts second.test")
    assert list(map(str, trace.egress)) == ["first.test:83 (udp)", "second.test (dns)"]
