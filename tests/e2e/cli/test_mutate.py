import json
import signal
import subprocess

import pytest

from support import dryrig, dryrig_command, hooks, wait_until, write

pytestmark = pytest.mark.sandbox

GUARD = """\
input=$(cat)
if echo "$input" | grep -qE 'rm -rf|git push'; then
  echo 'not allowed' >&2
  exit 2
fi
"""


def event(command):
    return {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}


def case(name, command, check="blocked", **arguments):
    source = {} if "command" in arguments else {"plugin": ".."}
    return {"id": name, "hook": {**source, "event": event(command), **arguments}, "checks": [{check: "PreToolUse"}]}


def plugin(folder, cases, script=GUARD):
    files = {
        ".claude-plugin/plugin.json": {"name": "guard"},
        "hooks/hooks.json": hooks("Bash", PreToolUse='bash "${CLAUDE_PLUGIN_ROOT}/hooks/guard.sh"'),
        "hooks/guard.sh": script,
        "tests/guard.dryrig.json": cases,
    }
    return write(folder, files)


def mutate(folder, *options):
    done = dryrig("mutate", "--json", *options, cwd=folder)
    assert done.stdout, done.stderr
    result = json.loads(done.stdout)
    assert result["summary"]["exit_status"] == done.returncode
    return result


def outcomes(result):
    return {mutant["change"]: mutant["outcome"] for mutant in result["mutants"]}


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_ctime_ns) for path in folder.rglob("*") if path.is_file()}


def test_a_gap_in_the_cases_survives_and_no_file_changes(tmp_path):
    before = snapshot(plugin(tmp_path, [case("delete", "rm -rf /")]))
    result = mutate(tmp_path, "--no-explore")
    [survivor] = [mutant for mutant in result["mutants"] if mutant["outcome"] != "killed"]
    assert (survivor["file"], survivor["line"], survivor["outcome"]) == ("hooks/guard.sh", 2, "survived")
    assert survivor["change"] == "remove the alternative `git push`"
    assert (result["format"], result["summary"]["killed"], result["summary"]["exit_status"]) == (1, 5, 1)
    assert snapshot(tmp_path) == before


def test_only_the_cases_that_reach_a_mutant_are_run(tmp_path):
    plugin(tmp_path, [case("list", "ls", "allowed"), case("status", "git status", "allowed")])
    result = mutate(tmp_path, "--no-explore", "--file", "guard.sh")
    runs = {mutant["line"]: mutant["cases_run"] for mutant in result["mutants"] if mutant["outcome"] == "survived"}
    assert runs == {2: 2, 4: 0}


def test_a_case_that_already_fails_kills_nothing(tmp_path):
    done = dryrig("mutate", cwd=plugin(tmp_path, [case("wrong", "ls")]))
    assert done.returncode == 3
    assert "the case wrong kills nothing, as it does not pass on the unchanged copy" in done.stdout
    assert "0 killed, 0 survived, 6 undecided" in done.stdout


def test_mutants_run_sandboxed_whatever_the_case_says(tmp_path):
    script = f'. "$(dirname "$0")/lib.sh"\nif [ -z "$(cat)" ]; then touch {tmp_path}/escaped 2>/dev/null; fi\nrefuse\n'
    cases = [case("any", "ls", sandbox=False) | {"id": "loose"}, case("whole", "ls", sandbox=False)]
    cases[0]["hook"] |= {"command": "bash ../hooks/guard.sh"}
    del cases[0]["hook"]["plugin"]
    write(plugin(tmp_path, cases, script), {"hooks/lib.sh": "refuse() { exit 2; }"})
    for name in ("loose", "whole"):
        result = mutate(tmp_path, "--no-explore", "--filter", name, "--file", "*.sh")
        assert outcomes(result) == {'negate `[ -z "$(cat)" ]`': "survived", "exit with 1 instead of 2": "killed"}
    assert not (tmp_path / "escaped").exists()


def test_ctrl_c_ends_a_mutant_that_loops_and_leaves_nothing(tmp_path):
    script = 'while [ -z "$HOME" ]; do sleep 0.1; done\nexit 2\n'
    folder, temp = plugin(tmp_path / "plugin", [case("any", "ls")], script), write(tmp_path / "temp", {"keep": ""})
    before = snapshot(folder)
    argv = ["env", f"TMPDIR={temp}", *dryrig_command("mutate", "--json", "--operator", "negate-condition")]
    with subprocess.Popen(argv, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        find = ["grep", "-rqs", "--include=guard.sh", "! {", temp]
        wait_until(lambda: subprocess.run(find).returncode == 0)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["interrupted"], result["mutants"]) == (130, True, [])
    assert snapshot(folder) == before
    wait_until(lambda: [path.name for path in temp.iterdir()] == ["keep"])


def test_the_list_can_be_narrowed_and_runs_nothing(tmp_path):
    plugin(tmp_path, [case("wrong", "ls")])

    def listed(*options):
        return dryrig("mutate", "--list", *options, cwd=tmp_path).stdout.splitlines()[:-2]

    everything, sample = listed(), listed("--max-mutants", "3")
    assert len(everything) == 6
    assert listed("--operator", "exit-2-to-1") == ["hooks/guard.sh:4  exit-2-to-1  exit with 1 instead of 2"]
    assert len(sample) == 3
    assert sample == [line for line in everything if line in sample]


@pytest.mark.parametrize(
    ("cases", "options", "message"),
    [
        ([case("a", "ls")], ["--operator", "remove-rule"], "there is no mutant"),
        ([case("a", "ls")], ["--operator", "negate-conditon"], "did you mean 'negate-condition'"),
        ([case("a", "ls")], ["--file", "nothing.sh"], "nothing.sh"),
        ([{"id": "a", "agent": {"plugin": "..", "prompt": "hi", "live": True}, "checks": ["allowed"]}], [], "none is"),
    ],
)
def test_nothing_to_measure_is_no_pass(tmp_path, cases, options, message):
    done = dryrig("mutate", *options, cwd=plugin(tmp_path, cases))
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
