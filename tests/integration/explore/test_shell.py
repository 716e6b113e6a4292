"""The instrument for shell scripts and command lines."""

import dataclasses
import os
import re
import signal
import subprocess
import sys
import textwrap
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig.explore import observation as steps
from dryrig.explore import tracer
from dryrig.explore.observation import Line
from dryrig.explore.scenario import Scenario
from support.exploring import runner_for

EVENT = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "git status"}}
START = "INPUT=$(cat); CMD='git status'\n"

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("jq")]


def compare(runner, spaced=False, **state):
    """Return what a traced run saw, once sure that it behaved as a plain one."""
    runs = [runner.run(Scenario(event=EVENT, **state), traced=traced, spaced=spaced) for traced in (False, True)]
    # After a syntax error, dash may name a brace that the instrument opened.
    noise = "|".join([*(re.escape(run.root) for run in runs), r' \(expecting "}"\)'])
    plain, traced = (
        (run.firing.exit_code, *(re.sub(noise, "", text) for text in (run.firing.stdout, run.firing.stderr)))
        for run in runs
    )
    assert traced == plain
    return runs[1].observation


def observe(folder, code, shell="bash", files=None, sandboxed=True, **state):
    files = {"hook.sh": textwrap.dedent(code), **(files or {})}
    return compare(runner_for(folder, f'{shell} "$CLAUDE_PLUGIN_ROOT/hook.sh"', files, sandboxed=sandboxed), **state)


def comparisons(seen):
    return [(step.operator, step.subject, step.pattern, step.matched) for step in seen.of(steps.Compared)]


def fields(seen):
    return {".".join(step.path): step.found for step in seen.of(steps.FieldRead)}


def lines(seen, file="hook.sh"):
    return sorted(line.number for line in seen.lines if line.file == file)


POSIX_TESTS = {
    '[ ls = "$CMD" ]': ("equals", "git status", "ls", False),
    'test -z "$CMD" -o 1 -gt 2': ("truthy", "git status", "", True),
    '[ "${#CMD}" -ge 500 ]': ("less", "10", "500", True),
    'case $CMD in rm*) ;; *"t s"*|x) ;; esac': ("contains", "git status", "t s", True),
    'P="*.p[yl]"; case "$(echo a.py)" in $P) ;; esac': ("glob", "a.py", "*.p[yl]", True),
    r"""echo "$CMD" | grep -q 'a|b\|^c'""": ("regex", "git status", r"(?m)a\|b|^c", False),
    "printf '%s\\n' \"$CMD\" | tr s S | grep -iE -e x -e 'S[[:alpha:]]+'": (
        "regex",
        "git StatuS",
        "(?i)S[a-zA-Z]+",
        True,
    ),
    "echo a.b >f; echo . >p; grep -Fxf p f": ("regex", "a.b", r"(?m)^(?:\.)$", False),
    r"""echo "$CMD" | sed -n 's/git \(.*\)/\1/p'""": ("regex", "git status", r"git\ (.*)", True),
    """echo "$CMD" | awk '/push/ { print }'""": ("regex", "git status", "push", False),
    """echo "$INPUT" | jq '.tool_input.command | startswith("rm")'""": ("prefix", "git status", "rm", False),
}
BASH_TESTS = {
    '[[ $CMD == *.py || "$CMD" != "a*" ]]': ("equals", "git status", "a*", False),
    '[[ $(echo a) =~ ^(a|b c)"."? && -z $CMD ]]': ("regex", "a", r"^(a|b\ c)\.?", True),
    "P='rm[[:blank:]]'; [[ ! $CMD =~ $P ]]": ("regex", "git status", r"rm[ \t]", False),
    "[[ $CMD == @(ls|cd)* ]]": ("regex", "git status", r"(?s)\A(?:ls|cd).*\Z", None),
    "n=3; (( n > 5 ))": ("greater", "3", "5", False),
    'grep -P "\\d+" <<< "$CMD"': ("regex", "git status", r"\d+", False),
}


@pytest.mark.parametrize(("shell", "tests"), [("sh", POSIX_TESTS), ("bash", POSIX_TESTS | BASH_TESTS)])
def test_tests_are_recorded_with_their_values(tmp_path, shell, tests):
    seen = comparisons(observe(tmp_path, START + "\n".join(tests), shell))
    assert {test: expected for test, expected in tests.items() if expected not in seen} == {}


def test_a_test_that_is_not_evaluated_is_not_recorded(tmp_path):
    seen = observe(tmp_path, "set -u; a=1; [[ $a == 1 || $unset == 2 ]]; [[ $a == 3 && $(touch x) == 4 ]]; ls")
    assert [pattern for _, _, pattern, _ in comparisons(seen)] == ["1", "3"]


@pytest.mark.parametrize(
    "command",
    ["jq -r .tool_input.path", "cat | jq -r .tool_input.path", 'I=$(cat); printf %s "$I" | jq .tool_input | jq .path'],
)
def test_fields_are_read_on_the_command_line(tmp_path, command):
    seen = compare(runner_for(tmp_path, command))
    assert fields(seen) == {"tool_input": True, "tool_input.path": False}
    assert {(step.at, step.document) for step in seen.of(steps.FieldRead)} == {(Line("", 1), "")}


def test_a_field_of_a_file_names_its_document(tmp_path):
    runner = runner_for(tmp_path, "jq '.rules[].deny' rules.json")
    seen = compare(runner, files={"rules.json": '{"rules": []}'})
    assert fields(seen) == {"rules": True, "rules.0": False, "rules.0.deny": False}
    assert {step.document for step in seen.of(steps.FieldRead)} == {'{"rules": []}'}


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_what_the_hook_asks_for_is_recorded(tmp_path, shell):
    code = """\
        OWN=1; LEVEL=${LEVEL:-$OWN}
        [ -d .git ] && [ -f "$HOME/flag" ]
        false && echo x > never
        for f in docs/*.md; do :; done
        cat notes 2>/dev/null >> copy
        command -v ruff0 || eslint0 . 2>/dev/null
        branch=$(git branch --show-current)
    """
    seen = observe(tmp_path, code, shell)
    variables = {step.name: step.found for step in seen.of(steps.VariableRead) if step.at.file}
    assert variables == {"LEVEL": False, "HOME": True}
    assert {(os.path.basename(step.path), step.use, step.kind, step.found) for step in seen.of(steps.FileUsed)} == {
        (".git", "test", "folder", True),
        ("flag", "test", "file", False),
        ("*.md", "list", "any", False),
        ("notes", "read", "file", False),
        ("copy", "write", "file", False),
    }
    programs = {step.argv[0]: step for step in seen.of(steps.ProgramUsed)}
    assert (programs["ruff0"].is_lookup, programs["ruff0"].found) == (True, False)
    assert (programs["eslint0"].is_lookup, programs["eslint0"].found) == (False, False)
    assert (programs["git"].stdout, programs["git"].exit_code) == ("work\n", 0)
    assert "No such file" in programs["cat"].stderr


def test_hidden_answers_and_a_second_read_are_recorded(tmp_path):
    code = "a=$(cat)\nb=$(cat)\necho x | while read -r l; do echo no >&2; exit 2; done 2>/dev/null\nexit 0\n"
    seen = observe(tmp_path, code)
    assert [step.empty for step in seen.of(steps.InputRead)] == [False, True]
    assert [(step.text, step.stream) for step in seen.of(steps.Printed)] == [("no\n", "stderr")]
    assert [step.status for step in seen.of(steps.Exited)] == [2, 0]


def test_a_program_in_the_background_is_recorded_and_not_waited_for(tmp_path):
    seen = observe(tmp_path, 'play0 "$HOME/a.wav" 2>/dev/null &\n(sleep 60 >/dev/null 2>&1) &\nexec none0 a')
    started = [(step.argv[0], len(step.argv), step.found) for step in seen.of(steps.ProgramUsed) if step.at.file]
    assert {("play0", 2, False), ("none0", 2, False)} <= set(started)


@pytest.mark.parametrize("sandboxed", [True, False])
@pytest.mark.parametrize("is_absolute", [True, False])
def test_a_script_behind_a_link_is_left_in_place(tmp_path, sandboxed, is_absolute):
    (tmp_path / "link").symlink_to(tmp_path / "real" if is_absolute else "real")
    files = {"real/a.sh": 'cat "${0%/*}/data"', "real/data": "text"}
    compare(runner_for(tmp_path, 'sh "$CLAUDE_PLUGIN_ROOT/link/a.sh"', files, sandboxed=sandboxed))
    assert (tmp_path / "real/a.sh").read_text() == files["real/a.sh"]


def test_a_loop_over_the_input_is_one_read(tmp_path):
    seen = observe(tmp_path, "while read -r line; do :; done")
    assert [step.empty for step in seen.of(steps.InputRead)] == [False]


def test_the_end_is_the_last_statement_before_clean_up(tmp_path):
    seen = observe(tmp_path, 'tidy() {\n  rm -f x\n}\ntrap tidy EXIT\n[ -n "$ON" ] || exit 0\necho on\n')
    assert seen.of(steps.Ended) == [steps.Ended(at=Line("hook.sh", 5))]


def test_taking_every_branch_reaches_every_statement(tmp_path):
    code = """\
        f() {
          if [ "$1" = a ]
          then :
          elif [ "$1" = b ]; then
            case $1 in
              b)
                x=$(
                  echo 1
                ) ;;
            esac
          else
            true &&
              x=2
          fi
        }
        for v in a b c; do
          f $v
        done
    """
    runner = runner_for(tmp_path, 'sh "$CLAUDE_PLUGIN_ROOT/hook.sh"', {"hook.sh": textwrap.dedent(code)})
    assert lines(compare(runner)) == sorted(runner.scripts[1].statements) == [1, 2, 3, 4, 5, 7, 8, 12, 13, 16, 17]


@pytest.mark.parametrize("sandboxed", [True, False])
def test_a_dispatcher_is_followed_with_spaces_in_every_path(tmp_path, sandboxed):
    files = {"lib/one.sh": "\npython3 -c 'import os; os.environ.get(\"WANTED\")'\n"}
    seen = observe(tmp_path, 'n=on; . "${0%/*}/lib/${n}e.sh"', "sh", files, sandboxed, spaced=True)
    assert lines(seen, "lib/one.sh") == [2]
    assert steps.VariableRead(at=Line("lib/one.sh", 2), name="WANTED", found=False) in seen.steps


@pytest.mark.parametrize(
    "command",
    [
        "bash -c 'x=a; [[ $x == \"it'\"'\"'s\" ]]'",
        """bash -c "x=a; cd '$HOME'; [[ \\$x == \\"it's\\" ]]" """,
        ("bash", "-c", "x=a; [[ $x == it\\'s ]]"),
    ],
)
def test_an_inline_script_is_traced(tmp_path, command):
    runner = runner_for(tmp_path, command if isinstance(command, str) else command[0])
    if not isinstance(command, str):
        runner.hook = dataclasses.replace(runner.hook, args=command[1:])
    seen = compare(runner)
    assert comparisons(seen) == [("equals", "a", "it's", False)]
    assert "_dr_" not in str(seen.steps)


FRAGMENTS = [
    "set -e",
    "set -u; echo $missing",
    "set -aC; IFS=_d; PATH=$PATH",
    "set -o pipefail; false | true; echo ${PIPESTATUS[0]} $?",
    "set -E; trap 'echo err $?' ERR; ls none; [[ a == b ]]",
    "trap 'echo bye $?' EXIT",
    "false; echo $?; false; case $? in 1) echo $?;; esac",
    "false || exit",
    "! grep -q x /dev/null && echo $?",
    "nosuch a 2>&1 | tr a-z A-Z",
    "true &&\n  nosuch",
    "[ 1 -gt x ]; [ a == a ]; [ $none = b ]",
    "[[ ab =~ (a)(b) ]] && echo ${BASH_REMATCH[2]}",
    'x=$(ls none hook 2>&1; echo .; git rev-parse nothing 2>&1); echo "$x"',
    'x="`echo "a  b" | grep a`"; echo "$x"',
    "printf 'a\\0b' | grep -c a; yes | head -1; yes | grep -m1 y",
    "cat <<E | grep b && echo found\na $(echo b) \\$(no)\nE",
    "cat <<'E' >out\n$(echo a) `b`\nE\ncat out",
    "grep a 2>/dev/null <<< cat; echo >&2 a b",
    "set -- 'a b' c; for w; do printf '<%s>' \"$w\"; done; shift; echo \"$@\" $#",
    "f() { local v=1; g; return 2; }; g() { echo $v; }; f || echo $?",
    '. "${0%/*}/lib.sh" a; false; status; fails; echo after',
    ". ./none 2>/dev/null || echo none",
    "h() { ls -d /; }; export -f h; bash -c h",
    'env -i /bin/sh "${0%/*}/lib.sh"',
    "A=1 env | grep ^A=; echo ${A-unset}; IFS=, read -r a b; echo ${a%%:*}",
    "exec 3>out; echo a >&3; exec 3>&-; cat out",
    "sleep 0 & wait $!; (exit 3); echo $?",
    "cd /none || cd /; pwd",
    "echo 'a\\nb' | grep -c .; echo é\\' $LINENO",
    "c=''; $c; $c echo a; c=exit; $c 4",
    "i=0; while [ $i -lt 300 ]; do i=$((i+1)); done; (( i > 1 )) && echo $i",
    "exec echo last",
    "true\ncat <<A <<B\n1\nA\n2\nB",
    "echo a | cat | cat # note\necho b >out2",
    "a=(1 2); [[ ' 1 2 ' == *\" ${a[@]} \"* ]] && echo in; case ~ in /*) echo home;& x) echo on;; esac",
]
LIBRARY = "status() { echo $?; }\nfails() { false; echo went on; }\n[ -d / ] && echo lib $#\n"


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_each_construct_behaves_as_it_does_untraced(tmp_path, shell):
    files = {f"{index}.sh": f"{fragment}\necho end $?\n" for index, fragment in enumerate(FRAGMENTS)}
    command = "; ".join(f'echo {name}; {shell} "$CLAUDE_PLUGIN_ROOT/{name}" 2>&1; echo $?' for name in files)
    seen = compare(runner_for(tmp_path, command, {**files, "lib.sh": LIBRARY}))
    untraced = files.keys() - {line.file for line in seen.lines}
    # Dash runs no part of a line that it cannot parse.
    assert untraced == {name for name, text in files.items() if shell == "sh" and re.search(r"=~ \(|a=\(|<<<", text)}


@settings(max_examples=15, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=2, max_size=6), st.sampled_from(["sh", "bash"]))
def test_constructs_together_behave_as_they_do_untraced(tmp_path_factory, fragments, shell):
    code = "\n".join(["true", *fragments])
    assert 1 in lines(observe(tmp_path_factory.mktemp("plugin"), code, shell, {"lib.sh": LIBRARY}))


@pytest.mark.parametrize("code", ["echo a\nif true; then\n", "echo a\r\nexit 2\r\n"])
def test_a_broken_script_is_left_as_it_is(tmp_path, code):
    assert lines(observe(tmp_path, code)) == []


def test_long_texts_in_a_pipeline_are_read_whole(tmp_path):
    code = """x=$(seq 9000); printf '{"a": "%s", "b": 1}' "$(echo $x)" | jq .b; echo "$x" | grep -c 9000"""
    for shell in ("sh", "bash"):
        seen = observe(tmp_path / shell, code, shell)
        assert fields(seen) == {"b": True}
        assert [(len(step.subject), step.matched) for step in seen.of(steps.Compared)] == [(steps.MAX_TEXT, True)]


def test_a_loop_is_recorded_a_limited_number_of_times(tmp_path):
    seen = observe(tmp_path, 'for i in $(seq 1000); do [ "$i" = x ]; done\n[ a = "$i" ]')
    assert len(comparisons(seen)) == steps.MAX_REPEATS + 1


def test_a_log_over_the_limit_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(tracer, "MAX_LOG_BYTES", 2_000)
    assert 2 < len(lines(observe(tmp_path, "a=1\n" * 200))) < 200


def test_nonsense_in_the_log_is_skipped(tmp_path):
    code = r"""printf '\036q1\037/\037note\037x\037\035\035\036{\036r' >>"${DRYRIG_TRACE_LOG:-/dev/null}" """
    assert lines(observe(tmp_path, f"{code}\na=1")) == [1, 2]


def test_the_tools_are_removed_after_a_kill():
    code = "from dryrig.explore import tracer; print(tracer._tools(), flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        folder = process.stdout.readline().strip()
        assert os.listdir(folder)
        process.send_signal(signal.SIGKILL)
    while os.path.exists(folder):  # The suite's time limit ends the wait.
        time.sleep(0.02)
