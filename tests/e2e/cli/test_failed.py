"""`dryrig run --failed`, as a real process."""

import json

import pytest

from support import dryrig, write


def suite(root, **statuses):
    hooks = {name: {"command": f"exit {status}", "event": "PreToolUse"} for name, status in statuses.items()}
    return write(root, {"a.dryrig.json": [{"id": name, "hook": hooks[name], "checks": ["blocked"]} for name in hooks]})


def run(root, *arguments):
    done = dryrig("run", "--json", *arguments, cwd=root)
    return [case["id"] for case in json.loads(done.stdout)["cases"]], done.stderr


def test_repeated_use_converges_and_a_filtered_run_forgets_nothing(tmp_path):
    ids, notes = run(suite(tmp_path, a=2, b=0, bb=0), "--failed")
    assert ids == ["a", "b", "bb"]
    assert "no earlier run" in notes
    run(tmp_path, "--filter", "a")
    assert run(tmp_path, "--failed", "--filter", "bb")[0] == ["bb"]
    assert run(suite(tmp_path, a=2, b=0, bb=2), "--failed")[0] == ["b", "bb"]
    assert run(suite(tmp_path, a=2, b=2, bb=2), "--failed")[0] == ["b"]
    assert "partial: --filter id=b\n" in dryrig("history", cwd=tmp_path).stdout
    ids, notes = run(tmp_path, "--failed")
    assert ids == ["a", "b", "bb"]
    assert "none of these cases failed last time" in notes


def test_a_renamed_case_is_named(tmp_path):
    run(suite(tmp_path, old=0, other=0))
    ids, notes = run(suite(tmp_path, new=0, other=0), "--failed")
    assert ids == ["other"]
    assert "renamed or removed: old" in notes
    assert "no earlier run: new" in notes


def test_a_case_that_a_killed_run_never_reached_is_run(tmp_path):
    run(suite(tmp_path, a=2, b=2), "--concurrency", 1)
    (folder,) = tmp_path.glob(".dryrig/runs/*")
    (folder / "results.json").unlink()
    (folder / "trials.jsonl").write_text((folder / "trials.jsonl").read_text().splitlines(keepends=True)[0])
    assert "b" in run(tmp_path, "--failed")[0]


def test_suites_that_share_ids_do_not_mix(tmp_path):
    suite(tmp_path / "one", a=0, b=2)
    suite(tmp_path / "two", a=2, b=0)
    run(tmp_path, "one")
    run(tmp_path, "two")
    assert run(tmp_path, "one", "--failed")[0] == ["a"]


@pytest.mark.parametrize("option", [["--shard", "1/2"], ["--resume", "latest"]])
def test_options_that_would_lose_failures_are_refused(tmp_path, option):
    done = dryrig("run", "--failed", *option, cwd=suite(tmp_path, a=0, b=0))
    assert done.returncode == 2
    assert "cannot be used with" in done.stderr
