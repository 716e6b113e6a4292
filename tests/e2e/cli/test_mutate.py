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


def case(name, command, check="blocked", script=None, **arguments):
    source = {"command": script} if script else {"plugin": ".."}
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


def test_the_printed_cases_pass_and_kill_the_survivors(tmp_path):
    write(plugin(tmp_path, [case("list", "ls", "allowed")]), {"skills/notes/SKILL.md": "Write notes."})
    first = mutate(tmp_path)
    cases = [mutant["case"] for mutant in first["mutants"] if mutant["outcome"] == "survived"]
    assert len(cases) >= 4
    assert all(cases)
    write(tmp_path, {"tests/more.dryrig.yaml": "\n".join(dict.fromkeys(cases))})
    second = mutate(tmp_path)
    assert (second["left_out"], second["summary"]["killed"], second["summary"]["exit_status"]) == ([], 7, 0)


def test_a_rule_that_another_covers_is_equivalent_and_the_other_gets_a_case(tmp_path):
    settings = {"permissions": {"deny": ["Bash(rm *)", "Bash(rm -rf *)"]}}
    table = {"id": "rules", "permissions": {"project": ".", "deny": ["rm -rf build"]}}
    wide, narrow = mutate(write(tmp_path, {".claude/settings.json": settings, "a.dryrig.json": table}))["mutants"]
    assert (wide["outcome"], narrow["outcome"]) == ("survived", "equivalent")
    assert "deny -> ask" in wide["difference"]
    assert "permissions:" in wide["case"]


def test_only_code_that_was_used_to_no_effect_is_equivalent(tmp_path):
    script = """\
cmd=$(jq -r .tool_input.command)
case "$cmd" in
  "rm -rf"*|rm*) echo no >&2; exit 2;;
esac
[ "$(echo "$cmd" | cksum)" = "1 1" ] && exit 2
echo "$cmd" | cksum | grep -qE '^2 2$|^3 3$' && echo odd >&2
exit 0
"""
    plugin(tmp_path, [case("delete", "rm x")], script)
    options = ["--operator", "drop-alternative", "--operator", "exit-2-to-1", "--budget", "0.5"]
    found = [(mutant["line"], mutant["outcome"], mutant["case"]) for mutant in mutate(tmp_path, *options)["mutants"]]
    assert found == [
        *((3, outcome, "") for outcome in ("equivalent", "killed", "killed")),
        *((line, "survived", "") for line in (5, 6, 6)),
    ]


def test_an_alternative_is_not_equivalent_because_a_later_test_hides_it(tmp_path):
    script = """\
cmd=$(jq -r .tool_input.command)
echo seen > log.txt
echo "$cmd" | grep -qE 'make|tsc' || exit 0
[ "$(echo "$cmd" | cksum)" = "1 1" ] || exit 0
exit 2
"""
    plugin(tmp_path, [case("list", "ls", "allowed")], script)
    result = mutate(tmp_path, "--operator", "drop-alternative", "--budget", "0.5")
    assert [mutant["outcome"] for mutant in result["mutants"]] == ["survived"] * 2


def test_a_negation_is_equivalent_only_if_it_skips_no_code(tmp_path):
    script = """\
cmd=$(jq -r .tool_input.command)
[ "$cmd" = ls ] && unused=1
for word in $cmd; do
  [ "$word" = ls ] && continue
done
echo no >&2
exit 2
"""
    plugin(tmp_path, [case("any", "ls")], script)
    result = mutate(tmp_path, "--operator", "negate-condition", "--budget", "0.5")
    assert [(mutant["line"], mutant["outcome"]) for mutant in result["mutants"]] == [(2, "equivalent"), (4, "survived")]


def test_a_case_that_starts_a_script_has_its_whole_plugin_mutated(tmp_path):
    plugin(tmp_path / "my repo/plugin", [])
    loose = case("delete", "rm -rf /", script='bash "{here}/../plugin/hooks/guard.sh"')
    result = mutate(write(tmp_path / "my repo", {"tests/a.dryrig.json": loose}), "tests", "--no-explore")
    found = {mutant["operator"]: mutant["outcome"] for mutant in result["mutants"]}
    assert (found["exit-2-to-1"], found["drop-registration"]) == ("killed", "survived")


def test_text_that_git_ignores_is_not_printed(tmp_path):
    script = 'grep -q push && cat "$CLAUDE_PLUGIN_ROOT/.env" >&2 && exit 2\nexit 0\n'
    write(plugin(tmp_path, [case("list", "ls", "allowed")], script), {".env": "OWNER=marmaladefactory"})
    result = mutate(tmp_path, "--operator", "exit-2-to-1", "--budget", "0.5")
    assert "OWNER=" in result["mutants"][0]["difference"]
    assert "marmaladefactory" not in json.dumps(result)


def test_a_loose_skill_is_emptied(tmp_path):
    agent = {"skills": "notes", "prompt": "/notes", "script": ["done"]}
    cases = {"id": "notes", "agent": agent, "checks": [{"request_contains": "Write notes."}]}
    write(tmp_path, {"notes/SKILL.md": "---\ndescription: Notes\n---\nWrite notes.", "a.dryrig.json": cases})
    assert outcomes(mutate(tmp_path)) == {"empty the skill notes": "killed"}


def test_one_row_of_a_table_kills_for_the_whole_case(tmp_path):
    table = case("table", "", inputs=["rm -rf /", "git push"])
    result = mutate(plugin(tmp_path, [table]), "--operator", "drop-alternative")
    assert [(mutant["killed_by"], mutant["cases_run"]) for mutant in result["mutants"]] == [("table", 1)] * 2
    assert all("1 of 1 input" in mutant["reason"] for mutant in result["mutants"])


def test_a_case_that_already_fails_kills_nothing(tmp_path):
    done = dryrig("mutate", cwd=plugin(tmp_path, [case("wrong", "ls")]))
    assert done.returncode == 3
    assert "the case wrong kills nothing, as it does not pass on the unchanged copy" in done.stdout
    assert "0 killed, 0 survived, 6 undecided" in done.stdout


def test_mutants_run_sandboxed_whatever_the_case_says(tmp_path):
    script = f'. "$(dirname "$0")/lib.sh"\nif [ -z "$(cat)" ]; then touch {tmp_path}/escaped 2>/dev/null; fi\nrefuse\n'
    cases = [case("loose", "ls", script="bash ../hooks/guard.sh", sandbox=False), case("whole", "ls", sandbox=False)]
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
