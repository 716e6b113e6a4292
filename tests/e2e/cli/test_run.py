"""`dryrig run`, as a real process."""

import json
import os
import pty
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from dryrig import InvalidInput, replay
from support import dryrig, dryrig_command, is_running, wait_until, write


def case(name, command="echo no >&2; exit 2", checks=("blocked",), **options):
    return {"id": name, "hook": {"command": command, "event": "PreToolUse", **options}, "checks": list(checks)}


PASS, FAIL = case("good"), case("bad", "exit 1")
ERROR, UNDECIDED = case("hung", "sleep 30", timeout=0.2), case("unseen", checks=[{"turns": 1}])


def outcomes(done):
    return {case["id"]: case["outcome"] for case in json.loads(done.stdout)["cases"]}


@pytest.mark.parametrize(
    ("cases", "status"),
    [([PASS], 0), ([PASS, FAIL, ERROR], 1), ([PASS, ERROR], 3), ([UNDECIDED], 3), ([{"id": "x"}], 2)],
)
def test_exit_status(tmp_path, cases, status):
    write(tmp_path, {"a.dryrig.json": cases})
    assert dryrig("run", cwd=tmp_path).returncode == status
    assert dryrig("run", "--warn-only", cwd=tmp_path).returncode == (2 if status == 2 else 0)


@pytest.mark.parametrize(
    "args",
    [["empty"], ["missing"], ["--filter", "nothing"], ["--shard", "0/2"], ["--shard", "2/2"], ["--resume", "empty"]],
)
def test_a_run_with_no_cases_fails(tmp_path, args):
    write(tmp_path, {"a.dryrig.json": PASS, "empty/notes.txt": ""})
    assert dryrig("run", *args, cwd=tmp_path).returncode == 2


def test_the_json_document(tmp_path):
    done = dryrig(
        "run", "--json", "--trials", 2, cwd=write(tmp_path, {"a.dryrig.json": [PASS, FAIL, ERROR, UNDECIDED]})
    )
    document = json.loads(done.stdout)
    summary = document["summary"]
    assert [summary[name] for name in ("pass", "fail", "error", "skipped", "inconclusive")] == [1, 1, 1, 0, 1]
    assert 0 < summary["latency_ms"]["p50"] <= summary["latency_ms"]["p95"] <= summary["latency_ms"]["p99"]
    assert document["format"] == 1
    assert "cost_usd" in summary
    good, bad = document["cases"][:2]
    assert (good["id"], good["trials"], good["checks"][0]["message"]) == ("good", 2, "")
    assert (bad["checks"][0]["name"], bad["checks"][0]["outcome"]) == ("blocked", "fail")
    with open(os.path.join(document["run_dir"], "trials.jsonl")) as trials:
        assert len(trials.readlines()) == 8


def test_one_bad_trial_fails_its_case(tmp_path):
    flaky = {**case("flaky", "mkdir once 2>/dev/null && exit 0; echo no >&2; exit 2"), "trials": 3}
    done = dryrig("run", cwd=write(tmp_path, {"a.dryrig.json": flaky}))
    assert done.returncode == 1
    assert "fail in 1 of 3 trials" in done.stdout


def test_a_failure_says_what_why_where_and_how_to_rerun(tmp_path):
    alike = [case("bad-too"), {**case("tagged"), "tags": ["bad"]}]
    done = dryrig("run", cwd=write(tmp_path, {"my tests/a.dryrig.json": [PASS, FAIL, *alike]}))
    for part in ("FAIL  bad  my tests/a.dryrig.json:12", "expected: a hook to block", "exited with 1", "cause: "):
        assert part in done.stdout
    rerun = done.stdout.split("rerun:")[1].splitlines()[0].strip().removeprefix("dryrig")
    again = subprocess.run(
        f"{subprocess.list2cmdline(dryrig_command())} {rerun} --json", shell=True, cwd=tmp_path, capture_output=True
    )
    assert outcomes(again) == {"bad": "fail"}


def test_a_filter_takes_part_of_an_id_unless_it_names_one(tmp_path):
    write(tmp_path, {"a.dryrig.json": [case(name) for name in ("f1", "f10", "-f1", "id=f1")]})

    def chosen(*filters):
        return [case.id for case in replay(project=tmp_path, filter=filters).cases]

    assert chosen("f1") == ["f1", "f10", "-f1", "id=f1"]
    assert chosen("id=f1") == ["f1"]
    assert chosen("id=-f1", "id=id=f1") == ["-f1", "id=f1"]
    with pytest.raises(InvalidInput, match="no case matches the filter 'id=f100'; did you mean 'id=f10'"):
        chosen("id=f100")


def test_which_files_are_found(tmp_path):
    files = {
        "fixtures/a.json": case("a"),
        "docs/fixtures/b.YAML": case("b"),
        "x/y/c.dryrig.jsonl": json.dumps(case("c")),
    }
    files |= {"x/d.json": case("d"), "x/package.json": {"name": "x"}, "node_modules/e.dryrig.json": case("e")}
    write(tmp_path, files)
    assert set(outcomes(dryrig("run", "--all", "--json", cwd=tmp_path))) == {"a", "b", "c"}
    done = dryrig("run", "x", "x/d.json", "--json", cwd=tmp_path)
    assert set(outcomes(done)) == {"c", "d"}
    assert "package.json is not a case file" in done.stderr
    write(tmp_path, {"dryrig.toml": 'paths = ["docs"]'})
    assert set(outcomes(dryrig("run", "--json", cwd=tmp_path / "x"))) == {"b"}


def test_nothing_runs_while_any_file_is_invalid(tmp_path):
    write(tmp_path, {"a.dryrig.json": case("a", "touch ran"), "b.dryrig.json": "{", "c.dryrig.yaml": "id: [\n"})
    done = dryrig("run", cwd=tmp_path)
    assert done.returncode == 2
    assert "b.dryrig.json:1" in done.stderr
    assert "c.dryrig.yaml:2" in done.stderr
    assert not (tmp_path / "ran").exists()


def test_shards_split_the_cases_between_them(tmp_path):
    write(tmp_path, {"a.dryrig.json": [case(name) for name in "abcde"]})
    parts = [list(outcomes(dryrig("run", "--json", "--shard", f"{n}/2", cwd=tmp_path))) for n in (1, 2)]
    assert sorted(parts[0] + parts[1]) == list("abcde")


def test_trials_run_side_by_side(tmp_path):
    meet = "touch {0}; until test -e {1}; do sleep 0.01; done"
    pair = [case(name, meet.format(name, other), ["allowed"], timeout=20) for name, other in ("ab", "ba")]
    assert dryrig("run", "--concurrency", 2, cwd=write(tmp_path, {"a.dryrig.json": pair})).returncode == 0


def test_reports_keep_foreign_text_as_text_and_secrets_out(tmp_path):
    hostile = r"""printf '\033[2J</failure> ``` <img src=x> %s' "$MY_TOKEN" >&2; exit 1"""
    bad = case("a|<b>`c`\x1b[31m", hostile, env={"MY_TOKEN": "hunter2-hunter2"})
    write(tmp_path, {"a.dryrig.json": [PASS, bad, UNDECIDED], "private.txt": "my own words"})
    done = dryrig("run", "--output", "out", cwd=tmp_path)
    (junit,), (summary,), (results,) = (list((tmp_path / "out").glob(f"*.{end}")) for end in ("xml", "md", "json"))
    suite = ElementTree.parse(junit).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert "</failure> ``` <img src=x>" in suite.find("testcase/failure").text
    assert "\n````text\n" in summary.read_text()
    assert "`` a|<b>`c`\\x1b[31m ``" in summary.read_text()
    assert "stderr" in results.read_text()
    assert json.loads(results.read_text())["summary"]["fail"] == 1
    saved = [path.read_text() for path in (*(tmp_path / ".dryrig").rglob("*.json*"), junit, summary, results)]
    for text in (done.stdout, *saved):
        assert "hunter2" not in text
        assert "\x1b" not in text
        assert "my own words" not in text


def test_a_secret_anywhere_in_a_case_is_masked_where_a_hook_repeats_it_alone(tmp_path):
    secret = "correcthorse"
    leaks = case("leaks", "cut -d ' ' -f 2 notes >&2; exit 1", files={"notes": f"is {secret}"})
    leaks["hook"]["event"] = {
        "hook_event_name": "PreToolUse",
        "tool_name": "T",
        "tool_input": {"a": {"dbPass": secret}},
    }
    done = dryrig("run", "--json", cwd=write(tmp_path, {"a.dryrig.json": leaks}))
    saved = next(tmp_path.glob(".dryrig/runs/*/trials.jsonl")).read_text()
    assert "*" * len(secret) in saved
    assert secret not in saved + done.stdout


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing_behind_and_resumes(tmp_path, how):
    stalls = "test -e go || { echo $$ > new; mv new pid; exec sleep 600; }"
    cases = [case("first", "echo x >> count", ["allowed"]), case("second", stalls, ["allowed"]), PASS]
    write(tmp_path, {"cases/a.json": cases, "temp/.keep": ""})
    env = {**os.environ, "TMPDIR": str(tmp_path / "temp")}
    command = dryrig_command("run", "cases", "--concurrency", 1)
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as process:
        wait_until((tmp_path / "cases/pid").exists)
        process.send_signal(how)
        printed = process.communicate(timeout=30)[0]
    if how != signal.SIGKILL:
        assert process.returncode == 130
        assert "1 passed, 2 skipped" in printed
    wait_until(lambda: not is_running(int((tmp_path / "cases/pid").read_text())))
    wait_until(lambda: os.listdir(tmp_path / "temp") == [".keep"])
    (folder,) = (tmp_path / ".dryrig/runs").iterdir()
    with (folder / "trials.jsonl").open("a") as trials:
        trials.write('{"result": {"case": "cut sho')
    (tmp_path / "cases/go").touch()
    assert outcomes(dryrig("run", "--resume", folder, "--json", cwd=tmp_path)) == dict.fromkeys(
        ["first", "second", "good"], "pass"
    )
    assert (tmp_path / "cases/count").read_text() == "x\n"
    assert len([json.loads(line) for line in (folder / "trials.jsonl").read_text().splitlines()]) == 3


def test_resuming_keeps_no_result_of_a_case_that_was_edited(tmp_path):
    folder = json.loads(dryrig("run", "--json", cwd=write(tmp_path, {"a.dryrig.json": PASS})).stdout)["run_dir"]
    write(tmp_path, {"a.dryrig.json": case("good", "true")})
    assert outcomes(dryrig("run", "--resume", folder, "--json", cwd=tmp_path)) == {"good": "fail"}


def test_a_folder_that_cannot_be_written_is_a_clear_error(tmp_path):
    done = dryrig("run", cwd=write(tmp_path, {"a.dryrig.json": PASS, ".dryrig": "a file in the way"}))
    assert done.returncode == 3
    assert "cannot write .dryrig" in done.stderr


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_progress_and_colour(tmp_path, no_color):
    write(tmp_path, {"a.dryrig.json": PASS})
    reader, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run(
        dryrig_command("run"), cwd=tmp_path, env=env, stdout=terminal, stderr=terminal, check=True, timeout=60
    )
    os.close(terminal)
    shown = b""
    while b"Saved in" not in shown:
        shown += os.read(reader, 65536)
    os.close(reader)
    assert b"1/1" in shown
    assert (b"\x1b[32m" in shown) == (not no_color)
