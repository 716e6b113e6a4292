"""`dryrig run` on pipeline fixtures. Every client is a whole process; the server is another, and is not counted."""

import contextlib
import json
import shutil
import statistics
import subprocess
import sys
from importlib.resources import files

from measuring import ROOT, Row, in_turns, medians, require, run_python, tool_python

PROGRAMS = ROOT / "benchmarks/programs"
FIXTURES, AT_ONCE = 1000, 16


def against_bare_client(folder, rounds):
    with serving() as url:
        ours = replayer(folder, url, FIXTURES)
        figure, bare = medians([lambda: ours()[0].cpu, lambda: bare_client(folder, url, FIXTURES, AT_ONCE).cpu], rounds)
    yield Row("Replay 1,000 fixtures, 16 at once, CPU", "s", figure, "bare aiohttp", bare, must=2, goal=1.5)


def against_peer(folder, rounds):
    python, banned = tool_python("peer"), files("dryrig.checks.pipelines") / "banned-phrases.txt"

    def peer():
        done = run_python([PROGRAMS / "peer.py", url, f"fixtures-{FIXTURES}", AT_ONCE, banned], folder, python=python)
        require(int(done.stdout.split()[-1]) == FIXTURES, "not every case passed under pydantic-evals")
        return done.cpu

    with serving() as url:
        ours = replayer(folder, url, FIXTURES)
        figure, theirs = medians([lambda: ours()[0].cpu, peer], rounds)
    yield Row("The same work, CPU", "s", figure, "pydantic-evals", theirs, must=0.5, goal=0.35)


def at_scale(folder, rounds):
    with serving() as url:
        ten_times, once = replayer(folder, url, 10 * FIXTURES), replayer(folder, url, FIXTURES)
        large, small = in_turns([lambda: ten_times()[0], lambda: once()[0]], rounds)
    figure, baseline = (statistics.median(done.cpu for done in runs) for runs in (large, small))
    yield Row("10,000 fixtures, CPU", "s", figure, "our 1,000", baseline, must=10)
    yield Row("10,000 fixtures, peak memory", "MB", max(done.peak_mb for done in large), must=200, goal=100)


def reported_p95(folder, rounds):
    # Enough that the first 64, which for the bare client include connecting, are fewer than 5%.
    calls = 2000
    with serving(seconds=0.2) as url:
        ours = replayer(folder, url, calls, at_once=64)
        variants = [lambda: ours()[1]["latency_ms"]["p95"], lambda: float(bare_client(folder, url, calls, 64).stdout)]
        figure, bare = medians(variants, rounds)
    require(figure >= 200, f"the reported p95, {figure} ms, is less than the stream lasts")
    yield Row("Reported p95 of a 200 ms stream, 64 at once", "ms", figure, "bare aiohttp", bare, must=1.05, goal=1.02)


@contextlib.contextmanager
def serving(seconds=0):
    with subprocess.Popen([sys.executable, PROGRAMS / "server.py", str(seconds)], stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/dispatch"
        finally:
            server.kill()


def bare_client(folder, url, calls, at_once):
    return run_python([PROGRAMS / "bare_client.py", url, calls, at_once], folder)


def replayer(folder, url, number, at_once=AT_ONCE):
    """Write one fixture to each file, and return a function that replays them and returns the process and summary."""
    fixtures = folder / f"fixtures-{number}"
    fixtures.mkdir()
    for data in map(fixture, range(number)):
        (fixtures / f"{data['id']}.json").write_text(json.dumps(data, indent=2))

    def replay():
        options = ["--url", url, "--concurrency", at_once, "--output", "out"]
        done = run_python(["-m", "dryrig", "run", fixtures.name, *options], folder)
        (results,) = folder.glob(".dryrig/runs/*/results.json")
        summary = summary_in(results)
        require(summary["pass"] == number, f"only {summary['pass']} of {number} fixtures passed")
        for written in (".dryrig", "out"):
            shutil.rmtree(folder / written)
        return done, summary

    return replay


def summary_in(results):
    """Read only the file's start, since a child's peak memory is never reported as less than this process's."""
    with results.open() as stream:
        return json.JSONDecoder().raw_decode(stream.read(2**16).partition('"summary":')[2].lstrip())[0]


def fixture(number):
    return {
        "id": f"find_investors_{number:05}",
        "class_expected": "find_investors",
        "min_results": 5,
        "input": {"query": f"who leads early rounds? {number}", "thread_id": f"t-{number}", "user_id": "bot"},
        "asserts": {
            "classification.class": "find_investors",
            "classification.confidence_min": 0.7,
            "events.tpl.contact_card.count_min": 5,
            "events.tpl.contact_card.required_fields": ["name", "why", "source"],
            "tone.banned_phrases.must_be_absent": True,
            "memory.context_used": True,
            "latency_ms_p95_max": 12000,
        },
    }
