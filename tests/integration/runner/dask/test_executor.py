"""`--dask`, on a real scheduler and real worker processes."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

import dryrig
from dryrig.runner.dask import scheduler
from dryrig.runs.folder import RunFolder
from support import bash, dryrig_command, hooks, is_running, serving, wait_until, write
from support import dryrig as command
from support.endpoints import Raw, endpoint, skill
from support.local_cluster import WORKERS_OWN_KEY, LocalCluster

KEY = "a-key-that-only-the-caller-has"
ANSWER = json.dumps({"text": "hello", "classification": {"class": "greet"}}).encode()


@pytest.fixture(scope="module")
def forker(tmp_path_factory):
    with contextlib.closing(LocalCluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        yield cluster


@pytest.fixture
def cluster(forker):
    forker.start_scheduler()
    yield forker
    forker.reset()
    assert KEY not in forker.log.read_text()


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    return folder


@contextlib.contextmanager
def pipeline(cluster, answer=lambda body, worker: None):
    """`answer` gets each request and the worker that holds its connection, and may give a status and headers."""

    def respond(request, text):
        body = json.loads(text)
        worker = next((pid for pid in cluster.workers if holds(pid, request.client_address)), None)
        server.seen.append({**body, "worker": worker, "key": request.headers["x-api-key"], "at": time.monotonic()})
        status, headers = answer(body, worker) or (200, {})
        return status, {"content-type": "application/json", **headers}, ANSWER

    with serving(respond) as server:
        server.url, server.seen = f"{server.url}/", []
        yield server


def holds(pid, address):
    with contextlib.suppress(psutil.Error):
        return any(item.laddr == address for item in psutil.Process(pid).net_connections("tcp4"))
    return False


def fixture(name, **more):
    return {"id": name, "class_expected": "greet", "input": {"query": name, **more}}


def replay(cluster, server, **options):
    return dryrig.replay("cases.json", url=server.url, dask=cluster.address, **options)


def saved(result):
    return [item.result for item in RunFolder.open(Path(result.run_dir)).saved_trials()]


def test_a_killed_worker_loses_no_trial_and_none_counts_twice(cluster, project):
    config = '[pipeline]\nprice_per_call = 0.01\nheaders = {x-api-key = "${PIPELINE_KEY}"}\n'
    turns = [fixture(f"talk_t{turn}", thread_id="talk") for turn in (1, 2, 3)]
    write(project, {"dryrig.toml": config, "cases.json": [*turns, *(fixture(f"one_{n}") for n in range(6))]})
    for _ in range(2):
        cluster.start_worker()
    lock, at_once, peaks, together = threading.Lock(), set(), [], threading.Barrier(3)

    def answer(body, worker):
        with lock:
            at_once.add(me := threading.get_ident())
            peaks.append(len(at_once))
            is_first = len(peaks) <= 3
        if is_first:
            together.wait(60)
        with lock:
            at_once.discard(me)
            if body["query"] == "talk_t2" and len(cluster.workers) == 2:
                cluster.kill(worker)

    with pipeline(cluster, answer) as server:
        options = ["--url", server.url, "--trials", 2, "--concurrency", 3, "--json", "--output", "out"]
        done = command("run", "cases.json", "--dask", cluster.address, *options, cwd=project, env={"PIPELINE_KEY": KEY})
    result = json.loads(done.stdout)

    assert done.returncode == 0, done.stdout
    assert [(case["trials"], case["passed_trials"]) for case in result["cases"]] == [(2, 2)] * 9
    assert sum(bucket["trials"] for bucket in result["summary"]["latency_histogram"]) == 18
    assert max(peaks) == 3
    assert len({seen["worker"] for seen in server.seen} - {None}) == 2
    assert {seen["key"] for seen in server.seen} == {KEY}
    threads = {}
    for seen in (seen for seen in server.seen if "thread_id" in seen):
        threads.setdefault(seen["thread_id"], []).append(seen["query"][-1])
    histories = Counter("".join(text) for text in threads.values())
    assert histories["123"] >= 2
    assert histories["12"] >= 1
    assert set(histories) <= {"1", "12", "123"}
    # Each attempt is paid for, also one that died between taking its ticket and sending.
    assert len(server.seen) > 18
    assert len(server.seen) <= round(result["summary"]["cost_usd"] * 100) <= len(server.seen) + 2
    assert "restarted after the loss of 1 worker" in str(result["cases"][1]["notes"])
    assert not [path for path in project.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_a_thread_that_cannot_be_fresh_is_not_sent_to_again_and_attempts_are_bounded(cluster, project):
    write(project, {"cases.json": [fixture("kept", thread_id=7), fixture("poison"), fixture("sound")]})
    for _ in range(5):
        cluster.start_worker(1)
    with pipeline(cluster, lambda body, worker: body["query"] != "sound" and cluster.kill(worker)) as server:
        result = replay(cluster, server, concurrency=1)
    kept, poison, sound = result.cases

    assert [seen["query"] for seen in server.seen] == ["kept", "poison", "poison", "poison", "sound"]
    assert (kept.outcome, poison.outcome, sound.outcome) == ("error", "error", "pass")
    assert "not sent again" in kept.checks[0].cause
    assert "3 times" in poison.checks[0].cause
    assert result.cost_usd is None


def test_one_budget_one_pause_and_one_stop(cluster, project):
    write(project, {"cases.json": [fixture(f"one_{n}") for n in range(8)]})
    cluster.start_worker(1)
    with pipeline(cluster, lambda *_: (401, {})) as server:
        stopped = replay(cluster, server, concurrency=8)
    assert len(server.seen) == 1
    assert stopped.counts["skipped"] == 7

    with pipeline(cluster, lambda *_: len(server.seen) == 1 and (429, {"retry-after": 1})) as server:
        slowed = replay(cluster, server, concurrency=8)
    assert slowed.outcome == "pass"
    assert len(server.seen) == 9
    assert server.seen[1]["at"] - server.seen[0]["at"] >= 1

    cluster.start_worker(4)
    with pipeline(cluster) as server:
        capped = replay(cluster, server, concurrency=8, price_per_call=1, max_cost=3)
    assert len(server.seen) == 3
    assert (capped.cost_usd, capped.counts["skipped"], capped.exit_status) == (3, 5, 3)


@pytest.mark.parametrize("victim", ["workers", "scheduler"])
def test_losing_the_cluster_ends_the_run_resumably(cluster, project, monkeypatch, victim):
    write(project, {"cases.json": [fixture(name) for name in "abc"]})
    cluster.start_worker()

    def answer(body, worker):
        if len(server.seen) == 2:
            monkeypatch.setattr(scheduler, "OUTAGE_SECONDS", 3.0)
            cluster.kill(worker if victim == "workers" else cluster.scheduler)

    with pipeline(cluster, answer) as server:
        result = replay(cluster, server, concurrency=1)
        assert [case.outcome for case in result.cases] == ["pass", "error", "skipped"]
        assert "the run was stopped: the" in result.cases[2].checks[0].observed
        assert command("run", "--resume", result.run_dir, "--url", server.url, cwd=project).returncode == 0
    assert sorted(seen["query"] for seen in server.seen) == ["a", "b", "b", "c"]


def hook_case(name, checks, **hook):
    return {"id": name, "hook": {"event": "SessionStart", **hook}, "checks": checks}


@pytest.mark.sandbox
@pytest.mark.needs("git")
def test_files_reach_workers_and_are_sandboxed_as_they_are_here(cluster, project, tmp_path):
    plugin = {
        ".claude-plugin/plugin.json": {"name": "demo"},
        "hooks/hooks.json": hooks(SessionStart="${CLAUDE_PLUGIN_ROOT}/dist/say.sh"),
        "dist/say.sh": f"#!/bin/sh\necho said; test -e {tmp_path}/private && echo free || echo sandboxed\n",
    }
    for folder in (project / "own", project / "vendored", tmp_path / "outside"):
        write(folder, plugin)
    look = "find .. -type f | sort; cat ../dryrig.toml; echo $MY_TOKEN"
    found = [{"request_contains": text} for text in ("../tracked.txt", KEY, "../.env.example")]
    found += [{"request_lacks": text} for text in ("ignored.txt", "/.env\n", "/.git/", "cases.dryrig", "literal-key")]
    # The CLI quotes this command line, with the copy's path in it, beside what it prints.
    guard = hooks(PreToolUse="{here}/../own/dist/say.sh >&2; exit 2 # only quoted")
    agent = {"prompt": "hi", "plugin_dir": "../own", "settings": guard, "script": [bash("true"), "Hello."]}
    landed = [{"request_contains": text} for text in ("said", "only quoted")]
    cases = [
        hook_case("own", [{"request_contains": "free"}], plugin="../own"),
        hook_case("vendored", [{"request_contains": "sandboxed"}], plugin="{here}/../vendored"),
        hook_case("outside", [{"request_contains": "sandboxed"}], plugin=str(tmp_path / "outside")),
        hook_case("script", [{"request_contains": "free"}], command="./dist/linked.sh"),
        hook_case("beside", [{"request_contains": "sourced"}], command="../../tools/hook.sh"),
        hook_case("look", found, command=look, env={"MY_TOKEN": KEY}),
        hook_case("wrong", [{"request_contains": "never said"}], plugin="../own"),
        hook_case("slow", ["hook_fired"], command="sleep 600", timeout=0.2),
        {"id": "agent", "agent": agent, "checks": landed},
    ]
    files = {".gitignore": "dist/\nignored.txt\n", "tracked.txt": "", "ignored.txt": "", ".env": "", ".env.example": ""}
    config = '[sandbox]\ntrusted = ["own"]\n[judge]\nkey = "literal-key"\n'
    write(tmp_path, {"tools/hook.sh": "#!/bin/sh\n. ${0%/*}/shared.sh", "tools/shared.sh": "echo sourced"})
    write(project, {**files, "dryrig.toml": config, "tests/cases.dryrig.json": cases, "../private": ""})
    (project / "tests/dist").mkdir()
    (project / "tests/dist/linked.sh").symlink_to(project / "own/dist/say.sh")
    subprocess.run(["git", "init", "-q"], check=True)
    cluster.start_worker(1)

    result = dryrig.replay(dask=cluster.address)

    unmet = {case.id: case.outcome for case in result.cases if case.outcome != "pass"}
    assert unmet == {"wrong": "fail", "slow": "error", "agent": "fail"}, [case.unmet for case in result.cases]
    assert [check.outcome for check in result.cases[-1].checks] == ["pass", "fail"]
    assert "quotes a hook's command line" in result.cases[-1].checks[1].observed
    assert result.notes == ("not sent to the workers, so the trials ran without them: .env, .git",)
    trials = Path(result.run_dir, "trials.jsonl").read_text()
    assert not [text for text in ("dryrig-copy-", KEY) if text in trials]
    assert cluster.leftovers == []

    lifted = dryrig.replay(dask=cluster.address, filter="vendored", sandbox=False)
    (saved,) = RunFolder.open(Path(lifted.run_dir)).saved_trials()
    assert (lifted.outcome, saved.read_trace().confined) == ("fail", False)


@pytest.mark.needs("git")
def test_personal_settings_do_not_reach_workers(cluster, project):
    settings = {
        f"app/.claude/{name}.json": hooks(SessionStart=f"echo from {name}") for name in ("settings", "settings.local")
    }
    checks = [{"request_contains": "from settings"}, {"request_lacks": "from settings.local"}]
    write(project, {**settings, ".gitignore": "*.local.json", "a.json": hook_case("a", checks, plugin="app")})
    subprocess.run(["git", "init", "-q"], check=True)
    cluster.start_worker(1)
    assert dryrig.replay("a.json", dask=cluster.address, sandbox=False).cases[0].unmet == []


def test_a_hook_dies_with_its_worker_or_its_run_and_is_resumed(cluster, project, tmp_path):
    starts = tmp_path / "starts"
    waits = f"echo $$ >> {starts}; while ! test -e {tmp_path}/go; do sleep 0.2; done; echo done"
    write(project, {"cases.json": [hook_case("waits", [{"request_contains": "done"}], command=waits)]})
    for _ in range(2):
        cluster.start_worker(1)

    def started(times):
        wait_until(lambda: starts.exists() and len(starts.read_text().split()) == times, 120)
        return int(starts.read_text().split()[-1])

    def start(*more):
        return subprocess.Popen(dryrig_command("run", "--dask", cluster.address, *more), stdout=subprocess.DEVNULL)

    with start("cases.json") as run:
        try:
            first = started(1)
            cluster.kill(
                next(parent.pid for parent in psutil.Process(first).parents() if parent.pid in cluster.workers)
            )
            second = started(2)
            wait_until(lambda: not is_running(first))
        finally:
            run.send_signal(signal.SIGINT)
    assert run.returncode == 130
    assert not is_running(second)
    wait_until(lambda: not cluster.leftovers)

    (folder,) = project.glob(".dryrig/runs/*")
    with start("--resume", folder) as run:
        try:
            third = started(3)
        finally:
            run.kill()
    wait_until(lambda: not is_running(third) and not cluster.leftovers)

    (tmp_path / "go").touch()
    assert command("run", "--dask", cluster.address, "--resume", folder, cwd=project).returncode == 0
    (case,) = json.loads((folder / "results.json").read_text())["cases"]
    assert (case["trials"], case["passed_trials"]) == (1, 1)


@pytest.mark.sandbox
def test_an_eval_survives_a_worker_and_stops_everywhere_on_a_401(cluster, project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    notes = "---\nname: notes\ndescription: Writes release notes\n---\nWrite them."
    trigger = {"skills": "notes", "skill": "notes", "prompts": ["write the notes"], "stop_at_selection": True}
    case = {"id": "fires", "trials": 2, "trigger": {**trigger, "min_recall": 0}}
    write(project, {"notes/SKILL.md": notes, "dryrig.toml": "[eval]\nprice = {input = 1, output = 1}\n"})
    for _ in range(2):
        cluster.start_worker(1)

    def is_asking(pid):
        return any(item.raddr == model.server_address for item in psutil.Process(pid).net_connections("tcp4"))

    def answer(seen):
        if len(model.seen) == 1:
            family = {pid: [pid, *(item.pid for item in psutil.Process(pid).children())] for pid in cluster.workers}
            cluster.kill(next(worker for worker, pids in family.items() if any(map(is_asking, pids))))
            return Raw(429, headers={"retry-after": 50})
        return skill("notes") if len(model.seen) < 4 else Raw(401)

    with endpoint(answer) as model:
        options = {"model": "stand-in", "base_url": model.url, "dask": cluster.address}
        result = dryrig.evaluate(case, concurrency=1, update=True, **options)
        assert len(model.seen) == 3
        refused = dryrig.evaluate({"id": "x", "agent": {"prompt": "hi"}, "checks": [{"turns": 1}]}, trials=3, **options)

    (fires,) = result.cases
    assert (fires.trials, fires.rates[0].hits, fires.rates[0].errors) == (2, 2, 0)
    assert [item.cost_usd for item in saved(result)] == [None, 0.00101, 0.00101]
    assert (result.cost_usd, result.known_cost_usd) == (None, 0.00202)
    assert str(cluster.scratch) not in (project / "dryrig.lock.json").read_text()
    assert refused.outcome == "error"
    assert len(model.seen) == 4
    assert {seen.headers["x-api-key"] for seen in model.seen} == {KEY}
    assert WORKERS_OWN_KEY not in str(model.seen)


def test_a_cluster_that_cannot_serve_is_rejected_before_any_trial(cluster, project, monkeypatch):
    write(project, {"cases.json": [hook_case("a", ["hook_fired"], command="true")]})

    def refusal(address, kind=dryrig.SetupError):
        with pytest.raises(kind) as raised:
            dryrig.replay("cases.json", dask=address)
        return str(raised.value)

    for address in ("", "http://127.0.0.1:1", "127.0.0.1", "tcp://me:secret@127.0.0.1:1", "127.0.0.1:99999", 8786):
        assert refusal(address, dryrig.InvalidInput).startswith("--dask takes a scheduler's address")
    with monkeypatch.context() as patch, socket.socket() as unheard:
        patch.setattr(scheduler, "START_SECONDS", 1.0)
        unheard.bind(("127.0.0.1", 0))
        assert "cannot reach a Dask scheduler" in refusal(f"127.0.0.1:{unheard.getsockname()[1]}")
        patch.setattr(scheduler, "START_SECONDS", 3.0)
        assert "has no workers" in refusal(cluster.address)
        patch.setitem(sys.modules, "distributed", None)
        assert "`dask` extra" in refusal(cluster.address)
    for version, text in (("0.0.1", "has dryrig 0.0.1; install"), ("none", "has no dryrig; install")):
        worker = cluster.start_worker(version=version)
        assert text in refusal(cluster.address)
        cluster.kill(worker)
    assert os.listdir(project) == ["cases.json"]


def test_a_run_without_dask_does_not_import_it(project):
    write(project, {"cases.json": [hook_case("a", ["hook_fired"], command="true")]})
    script = (
        "import dryrig, sys; print(dryrig.replay('cases.json').outcome, {'dask', 'distributed'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "pass set()\n"


def test_closing_ends_the_watch_whenever_it_comes(cluster, monkeypatch):
    cluster.start_worker()
    monkeypatch.setattr(scheduler, "_WATCH_SECONDS", 0)
    for _ in range(8):
        closing = threading.Thread(target=scheduler.SchedulerConnection(cluster.address, print).close, daemon=True)
        closing.start()
        wait_until(lambda closing=closing: not closing.is_alive(), 60)
