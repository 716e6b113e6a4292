"""`dryrig show`, and the timelines in `dryrig run`, as real processes."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from dryrig.reports.failures import MAX_LINES, MAX_TIMELINES
from support import bash, dryrig, hooks, write

FORMATS = Path(__file__).parents[2] / "data" / "formats" / "1"
SECRET = "zq8Xk29fLmPw71Rt"


def case(name, command="exit 0", **more):
    event = {
        "hook_event_name": "PreToolUse",
        "tool_name": "Bash",
        "tool_input": {"command": f"API_TOKEN={SECRET} make"},
    }
    return {"id": name, "hook": {"command": command, "event": event}, "checks": ["blocked"], **more}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    cases = [
        case("good", "exit 2"),
        case("-loud one", r"printf '\033[2J\033]0;title\007[bold]red[/]\rPASS\nPASS  fake'; echo oops >&2"),
        case("second-try", "test -e seen && exit 0; touch seen; exit 2", trials=2),
    ]
    root = write(tmp_path_factory.mktemp("show"), {"a.dryrig.json": cases})
    return root, dryrig("run", "--concurrency", 1, cwd=root).stdout


def test_a_failing_case_has_its_timeline_and_a_command_that_works(project):
    root, report = project
    assert report.count("hook PreToolUse [") >= 2
    assert "timeline of trial 2:" in report
    commands = [shlex.split(line.partition(":")[2]) for line in report.splitlines() if line.startswith("  show:")]
    assert [command[-1] for command in commands] == ["-loud one", "second-try"]
    shown = dryrig(*commands[0][1:], cwd=root)
    assert shown.returncode == 0
    assert '"hook_event_name":"PreToolUse"' in shown.stdout
    assert "stderr: oops" in shown.stdout
    assert "expected: a hook to block" in shown.stdout


def test_a_hooks_text_stays_text_and_secrets_stay_masked(project):
    root, report = project
    shown = dryrig("show", cwd=root).stdout
    assert r"| \x1b[2J\x1b]0;title\x07[bold]red[/]\rPASS" in shown
    assert "\nPASS  fake" not in shown
    assert "API_TOKEN=****" in shown
    saved = "".join(file.read_text() for file in root.glob(".dryrig/runs/*/*"))
    assert not any(text in everything for text in ("\x1b", SECRET) for everything in (shown, report, saved))


def test_the_ways_to_name_a_run_and_a_case(project):
    root, _ = project
    (folder,) = root.glob(".dryrig/runs/*")
    expected = dryrig("show", "latest", "good", cwd=root).stdout
    assert expected.startswith("PASS  good")
    for names in (["last", "goo"], [folder, "id=good"], [folder.name[:12], "good"], ["good"]):
        assert dryrig("show", *names, cwd=root).stdout == expected


def test_the_default_trial_is_the_first_that_did_not_pass(project):
    root, _ = project
    assert "trial 2 of 2" in dryrig("show", "second-try", cwd=root).stdout
    assert dryrig("show", "second-try", "--trial", 1, cwd=root).stdout.startswith("PASS  second-try  trial 1 of 2")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["latest", "secnod-try"], "did you mean 'second-try'?"),
        (["latst"], "did you mean latest?"),
        (["latest", "o"], "matches 3 cases"),
        (["latest", "good", "--trial", 2], "there is no trial 2"),
    ],
)
def test_a_mistake_is_named(project, arguments, message):
    done = dryrig("show", *arguments, cwd=project[0])
    assert done.returncode == 2
    assert message in done.stderr


def test_with_no_run_and_with_no_failure(tmp_path):
    write(tmp_path, {"a.dryrig.json": [case("a", "exit 2"), case("b", "exit 2")]})
    assert "holds 0 runs" in dryrig("show", cwd=tmp_path).stderr
    assert "show:" not in dryrig("run", cwd=tmp_path).stdout
    assert dryrig("show", cwd=tmp_path).stdout.startswith("PASS  a\nPASS  b\n")


def test_a_trial_that_never_ran_says_so(project, tmp_path):
    folder = shutil.copytree(next(project[0].glob(".dryrig/runs/*")), tmp_path / "killed")
    (folder / "results.json").unlink()
    (folder / "trials.jsonl").write_text("")
    assert "There is no trace to show: the trial never ran" in dryrig("show", folder, "good", cwd=tmp_path).stdout


def test_only_the_first_failures_have_a_timeline(tmp_path):
    report = dryrig("run", cwd=write(tmp_path, {"a.dryrig.json": [case(f"c{n}") for n in range(8)]})).stdout
    assert (report.count("timeline:"), report.count("show: ")) == (MAX_TIMELINES, 8)


@pytest.mark.sandbox
@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_an_agents_requests_show_what_was_new(cli, tmp_path):
    agent = {
        "cli": cli,
        "prompt": "tidy up",
        "files": {"AGENTS.md": "Mind the gap."},
        "settings": hooks(SessionStart="echo house' 'rule", PreToolUse="true"),
        "allowed_tools": ["Bash"],
        "script": [bash(f"echo step' '{number} | tee out") for number in range(8)],
    }
    write(tmp_path, {"a.dryrig.json": {"id": "a", "agent": agent, "checks": [{"file_absent": "out"}]}})
    short = dryrig("run", cwd=tmp_path).stdout.partition("timeline:\n")[2].partition("  show:")[0]
    assert len(short.splitlines()) == MAX_LINES
    assert "more events" in short
    assert "file out created" in short

    shown, full = (dryrig("show", *option, cwd=tmp_path).stdout for option in ([], ["--full"]))
    first, _, later = shown.partition("request 1 (main)")[2].partition("request 2 (main)")
    assert all(text in first and text not in later for text in ("Mind the gap.", "house rule", "new tools:"))
    assert "step 0" in later
    assert '"prompt"' not in first
    assert shown.count('"hook_event_name":"PreToolUse"') == 8
    assert "--full shows" in shown
    assert "--full shows" not in full
    assert len(full) > len(shown) + 10_000


@pytest.mark.parametrize("name", ["run", "eval"])
def test_every_case_of_a_released_folder(name, tmp_path):
    for saved in json.loads((FORMATS / name / "results.json").read_text())["cases"]:
        done = dryrig("show", FORMATS / name, saved["id"], cwd=tmp_path)
        assert done.returncode == 0
        assert "\nTimeline\n" in done.stdout or "There is no trace" in done.stdout


def test_pytest_shows_the_timeline_of_a_failing_case(pytester):
    write(pytester.path, {"a.dryrig.json": case("a")})
    pytester.runpytest_subprocess().stdout.fnmatch_lines(["*Captured dryrig call*", "*ms  hook PreToolUse*: exit 0"])
