import json
import re

import pytest

from support import dryrig, hooks, write
from support.covered_plugin import CASES, KEY, MISSED, UNCOVERED, covered_plugin, hook_case, missed, uncovered

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("node")]

STOP = hook_case("stop", "Stop", {"hook_fired": "Stop"})


@pytest.fixture
def plugin(tmp_path):
    return covered_plugin(tmp_path, {"tests/a.dryrig.json": CASES})


def coverage_of(*arguments, cwd, status=0):
    done = dryrig(*arguments, "--json", cwd=cwd)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)["coverage"]


def project(folder, command, files):
    return write(folder, {".claude/settings.json": hooks(Stop=command), "tests/a.dryrig.json": STOP, **files})


def test_a_run_lists_what_no_case_reaches_in_every_format(plugin):
    done = dryrig("run", "--fail-under", "62.5", "--output", "out", cwd=plugin)
    assert done.returncode == 0
    summary = """
  lines    hooks/guard.sh: 8-11
  lines    hooks/never.sh: 1-3
  lines    hooks/paths.py: 4
  lines    hooks/prompt.js: 5
Coverage: 62.5% (5 of 9 components, 15 of 23 hook lines)
"""
    assert summary in done.stdout
    assert "The threshold of 62.5% is met." in done.stdout
    coverage = json.loads(next(plugin.glob("out/*.json")).read_text())["coverage"]
    assert (missed(coverage), uncovered(coverage)) == (MISSED, UNCOVERED)
    assert summary in next(plugin.glob("out/*.md")).read_text()
    never = "SF:hooks/never.sh\nDA:1,0\nDA:3,0\nLF:2\nLH:0\nend_of_record\n"
    assert never in next(plugin.glob("out/*.lcov")).read_text()
    saved = [*plugin.glob("out/*"), *plugin.glob(".dryrig/runs/*/*")]
    assert [path.name for path in saved if KEY in path.read_text()] == []


def test_a_plain_run_imports_none_of_it_and_saves_the_same_traces(plugin):
    plain = dryrig("run", "--json", cwd=plugin, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "dryrig.runner.suite" in plain.stderr
    assert not re.search(r"coverage|dryrig\.explore", plain.stderr)
    assert "coverage" not in json.loads(plain.stdout)
    coverage_of("run", "--coverage", cwd=plugin)

    def firings(file):
        events = (event for line in file.read_text().splitlines() for event in json.loads(line)["trace"]["events"])
        keys = ("type", "command", "exit_code", "stdout", "stderr", "effect", "path")
        return sorted(json.dumps([event.get(key) for key in keys]) for event in events)

    first, second = map(firings, plugin.glob(".dryrig/runs/*/trials.jsonl"))
    assert first == second


def test_shards_are_merged_and_only_the_merge_has_the_threshold(plugin):
    write(plugin, {"dryrig.toml": "[coverage]\nfail_under = 63"})
    parts = [coverage_of("run", "--coverage", "--shard", shard, cwd=plugin) for shard in ("1/2", "2/2")]
    merged = coverage_of("merge", "latest~1", "latest", "--output", "out", cwd=plugin, status=1)
    assert (missed(merged), uncovered(merged), merged["percent"]) == (MISSED, UNCOVERED, 62.5)
    assert max(part["percent"] for part in parts) < 62.5
    assert "no sudo" in next(plugin.glob("out/*.html")).read_text()
    assert dryrig("run", "--shard", "2/2", cwd=plugin).returncode == 0
    done = dryrig("merge", "latest~3", "latest", cwd=plugin)
    assert done.returncode == 2
    assert "was run without --coverage, so the threshold cannot be applied" in done.stderr


def test_a_resumed_run_counts_the_cases_that_it_keeps(plugin):
    assert dryrig("run", cwd=plugin).returncode == 0
    assert missed(coverage_of("run", "--resume", "latest", "--coverage", cwd=plugin)) == MISSED


def test_measuring_one_trusted_case_does_not_change_the_verdict_of_the_next(tmp_path):
    log = tmp_path / "log"
    script = f'#!/bin/sh\necho x >>{log}\n[ "$(grep -c x {log})" != 2 ] || exit 2\n'
    checks = {"first": {"hook_fired": "Stop"}, "second": "blocked"}
    cases = [hook_case(name, "Stop", check, command="./count.sh") for name, check in checks.items()]
    folder = write(tmp_path / "project", {"count.sh": script, "a.dryrig.json": cases})
    (note,) = coverage_of("run", "--coverage", "--concurrency", "1", cwd=folder)["notes"]
    assert "in second, the hooks ended differently" in note


def test_a_language_without_an_instrument_is_never_covered(tmp_path):
    project(tmp_path, "perl stop.pl", {"stop.pl": "# Nothing to say.\nexit 0;\n"})
    coverage = coverage_of("run", "--fail-under", "51", cwd=tmp_path, status=1)
    reason = "it is not in shell, Python, JavaScript or TypeScript"
    assert (coverage["files"], coverage["not_measured"]) == ([], [{"path": "stop.pl", "reason": reason, "lines": 1}])
    write(tmp_path, {"dryrig.toml": "[coverage]\nomit = ['*.pl']"})
    assert coverage_of("run", "--fail-under", "100", cwd=tmp_path)["not_measured"] == []


def test_scripts_that_a_dispatcher_chooses_count_and_so_do_plugins_that_no_case_loads(tmp_path):
    files = {
        "hooks/run.sh": 'for name in a; do\n  sh "hooks/checks/$name.sh"\ndone\n',
        "hooks/checks/a.sh": "true\n",
        "hooks/checks/b.sh": "true\n",
        "plugins/idle/hooks/hooks.json": hooks(Stop='sh "${CLAUDE_PLUGIN_ROOT}/idle.sh"'),
        "plugins/idle/idle.sh": "true\n",
        "dryrig.toml": "[coverage]\nsource = ['.', 'plugins/*']",
    }
    coverage = coverage_of("run", "--coverage", cwd=project(tmp_path, "sh hooks/run.sh", files))
    assert uncovered(coverage) == ["hook Stop idle.sh"]
    expected = {"hooks/run.sh": [], "hooks/checks/a.sh": [], "hooks/checks/b.sh": [1], "plugins/idle/idle.sh": [1]}
    assert missed(coverage) == expected


@pytest.mark.parametrize(("files", "status"), [({}, 3), ({"hooks/hooks.json": hooks(Stop="false")}, 1)])
def test_no_threshold_is_met_if_nothing_was_reached(tmp_path, files, status):
    write(tmp_path, {"a.dryrig.json": hook_case("a", "Stop", {"hook_fired": "Stop"}, command="true"), **files})
    done = dryrig("run", "--fail-under", "0", "--gate", "stable", cwd=tmp_path)
    assert done.returncode == status
    assert "The threshold of 0% is not met: nothing was reached." in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--coverage", "--dask", "tcp://127.0.0.1:1"], "--coverage cannot be used with --dask"),
        (["--fail-under", "5", "--shard", "1/2"], "give --fail-under to `dryrig merge`"),
        (["--fail-under", "nan"], "not a number"),
        (["--coverage"], "dryrig.toml: coverage.source: no folder matches 'plugin/*'"),
    ],
)
def test_what_cannot_be_measured_is_refused_before_the_run(plugin, arguments, message):
    done = dryrig("run", *arguments, cwd=write(plugin, {"dryrig.toml": "[coverage]\nsource = ['plugin/*']"}))
    assert (done.returncode, (plugin / ".dryrig").exists()) == (2, False)
    assert message in done.stderr
