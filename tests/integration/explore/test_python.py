"""The Python instrument. DRYRIG_TEST_PYTHON names another interpreter to try it in."""

import os
import shlex
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from uv import find_uv_bin

from dryrig.explore import observation as steps
from dryrig.explore.observation import Line, Observation
from dryrig.explore.scenario import Scenario
from support.exploring import runner_for

PYTHON = os.environ.get("DRYRIG_TEST_PYTHON", "python3")
HOOK = '"$CLAUDE_PLUGIN_ROOT/hook.py"'
EVENT = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "git status"}}
START = "import json, os, re, sys\nevent = json.load(sys.stdin)\ncommand = event['tool_input']['command']\n"

pytestmark = pytest.mark.sandbox


def observe(folder, code, command=f"{PYTHON} {HOOK}", files=None, spaced=False, sandboxed=None, **state):
    """Return what a traced run saw, once sure that it behaved as a plain one."""
    files = {"hook.py": textwrap.dedent(code), **(files or {})}
    runner = runner_for(folder, command, files, sandboxed=PYTHON == "python3" if sandboxed is None else sandboxed)
    runs = [runner.run(Scenario(event=EVENT, **state), traced=traced, spaced=spaced) for traced in (False, True)]
    plain, traced = (
        (run.firing.exit_code, *(text.replace(run.root, "") for text in (run.firing.stdout, run.firing.stderr)))
        for run in runs
    )
    assert traced == plain
    return runs[1].observation


def comparisons(seen):
    return [(step.operator, step.subject, step.pattern, step.matched) for step in seen.of(steps.Compared)]


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("'ls' == command", ("equals", "git status", "ls", False)),
        ("command != 'ls'", ("equals", "git status", "ls", False)),
        ("'rm' not in command", ("contains", "git status", "rm", False)),
        ("command in {'a', 'b'}", ("equals", "git status", "b", False)),
        ("any(flag in command.split() for flag in ['-f'])", ("equals", "status", "-f", False)),
        ("set(command.split()) & {'push'}", ("equals", "git", "push", False)),
        ("{'ls': 1}.get(command)", ("equals", "git status", "ls", False)),
        ("{'Bash': 1, 'Edit': 2}.get(event['tool_name'])", ("equals", "Bash", "Edit", False)),
        ("command.startswith(('git', 'hg'))", ("prefix", "git status", "git", True)),
        ("command.upper().endswith('X')", ("suffix", "GIT STATUS", "X", False)),
        ("re.search('r' + 'm'.lower(), command, re.I)", ("regex", "git status", "(?i)rm", False)),
        ("re.compile('(?s)a|git').match(command)", ("regex", "git status", r"(?s)\A(?:a|git)", True)),
        ("re.sub('t', '', command)", ("regex", "git status", "t", True)),
        ("__import__('fnmatch').fnmatch(command, '*.py')", ("glob", "git status", "*.py", False)),
        ("__import__('pathlib').Path(command).match('*s')", ("glob", "git status", "*s", True)),
        ("len(command) >= 500", ("less", "10", "500", True)),
        ("20 < len(command) < 30", ("greater", "10", "20", False)),
        ("not event.get('agent_id')", ("truthy", "", "", False)),
    ],
)
def test_comparisons_have_their_real_values(tmp_path, test, expected):
    assert expected in comparisons(observe(tmp_path, f"{START}if {test}:\n    print(1)\n"))


def test_fields_are_followed_through_functions_defaults_and_lists(tmp_path):
    code = """
        def ask(part): return part.get('path')
        ask(event['tool_input']); ask(event.get('a', {})); ask(dict(event).get('b') or {})
        for rule in json.loads('[{"on": "yes"}]'):
            'off' in rule
        rule['on'].get('x')
    """
    seen = observe(tmp_path, START + textwrap.dedent(code))
    assert {(step.path, step.found, step.document, step.holder) for step in seen.of(steps.FieldRead)} >= {
        (("tool_input", "command"), True, "", "object"),
        (("tool_input", "path"), False, "", "object"),
        (("a", "path"), False, "", "object"),
        (("b", "path"), False, "", "object"),
        (("0", "off"), False, '[{"on": "yes"}]', "object"),
        (("0", "on", "x"), False, '[{"on": "yes"}]', "string"),
    }


def test_requests_for_variables_files_programs_and_modules(tmp_path):
    code = """
        import contextlib, glob, os, shutil, subprocess
        from os import getenv as ask
        from pathlib import Path
        ask('ONE'), os.environ.get('TWO'), 'SIX' in os.environ, os.environ['HOME']
        Path('flag').is_file(), os.path.isdir('plans'), glob.glob('docs/*.md'), list(Path('.').rglob('*.txt'))
        Path('out').write_text('')
        with contextlib.suppress(OSError):
            open('rules.json')
        shutil.which('no-such-tool')
        subprocess.run(['sh', '-c', 'echo a; echo b >&2; exit 3'], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        try:
            import no_such_package
        except ImportError:
            subprocess.check_output(['no-such-program', 'go'])
    """
    seen = Observation([step for step in observe(tmp_path, code).steps if step.at.file])
    variables = {step.name: step.found for step in seen.of(steps.VariableRead)}
    assert variables == {"ONE": False, "TWO": False, "SIX": False, "HOME": True}
    assert [(step.path.rpartition("project/")[2], step.use, step.kind) for step in seen.of(steps.FileUsed)] == [
        ("flag", "test", "file"),
        ("plans", "test", "folder"),
        ("docs/*.md", "list", "any"),
        ("**/*.txt", "list", "any"),
        ("out", "write", "file"),
        ("rules.json", "read", "file"),
    ]
    assert not any(step.found for step in seen.of(steps.FileUsed))
    assert [(s.argv[0], s.found, s.is_lookup, s.exit_code, s.stdout, s.stderr) for s in seen.of(steps.ProgramUsed)] == [
        ("no-such-tool", False, True, None, None, None),
        ("sh", True, False, 3, "a\n", "b\n"),
        ("no-such-program", False, False, None, None, None),
    ]
    assert [step.name for step in seen.of(steps.ModuleLoaded) if not step.found] == ["no_such_package"]
    assert [step.at.number for step in seen.of(steps.Raised)] == [9, 13, 15]


def test_a_hidden_answer_is_seen_and_the_end_is_the_last_decision(tmp_path):
    code = """\
        import sys
        def main():
            sys.stdin.read(); sys.stdin.read()
            try:
                print('no', file=sys.stderr)
                sys.exit(2)
            except BaseException:
                return
        main()
        sys.exit(0)
    """
    seen = observe(tmp_path, code)
    assert [step.empty for step in seen.of(steps.InputRead)] == [False, True]
    assert [(step.text, step.stream) for step in seen.of(steps.Printed)] == [("no\n", "stderr")]
    assert [step.status for step in seen.of(steps.Exited)] == [2, 0]
    assert [step.name for step in seen.of(steps.Raised)] == ["SystemExit"]
    assert [step.at for step in seen.of(steps.Ended)] == [Line("hook.py", 8)]


GUARD = f"{START}if command == 'ls':\n    pass\n"


@pytest.mark.parametrize(
    "command",
    [
        f"{PYTHON} -I {HOOK}",
        f"{PYTHON} -S -E {HOOK}",
        f'PYTHONPATH="$CLAUDE_PLUGIN_ROOT" {PYTHON} -m hook',
        f'cd "$CLAUDE_PLUGIN_ROOT" && {PYTHON} -m hook',
        f'{PYTHON} -c "$(cat {HOOK})"',
        f"""{PYTHON} -c 'import runpy, sys; runpy.run_path(sys.argv[1])' {HOOK}""",
        f"""{PYTHON} -c 'import os, sys; os.execv(sys.executable, [sys.executable, sys.argv[1]])' {HOOK}""",
        f"exec 3<&0; {PYTHON} - <<'END'\n{GUARD.replace('sys.stdin', 'open(3)')}END",
    ],
)
def test_every_way_to_start_is_traced(tmp_path, command):
    seen = observe(tmp_path, GUARD, command, spaced=True)
    assert ("equals", "git status", "ls", False) in comparisons(seen)


def test_a_venv_and_uv_are_traced(tmp_path):
    uv = f"{shlex.quote(find_uv_bin())} run --quiet --offline --no-config --python {PYTHON} --script"
    script = f"# /// script\n# dependencies = []\n# ///\n{GUARD}"
    venv = f'{PYTHON} -m venv --without-pip "$TMPDIR/env" && "$TMPDIR/env/bin/python"'
    for name, start in (("uv", uv), ("venv", venv)):
        seen = observe(tmp_path / name, script, f"{start} {HOOK}", sandboxed=False)
        assert {line.number for line in seen.lines if line.file} == {4, 5, 6, 7}


def test_match_gives_a_step_for_each_case_and_key(tmp_path):
    code = """
        match event:
            case {"tool_name": "Edit" | "Write", "tool_input": {"file_path": path}}:
                pass
    """
    seen = observe(tmp_path, START + textwrap.dedent(code))
    assert {("equals", "Bash", "Edit", False), ("equals", "Bash", "Write", False)} <= set(comparisons(seen))
    assert ("tool_input", "file_path") in [step.path for step in seen.of(steps.FieldRead) if not step.found]


def test_it_works_without_the_sandbox(tmp_path):
    assert Line("hook.py", 4) in observe(tmp_path, GUARD, sandboxed=False).lines


def test_a_run_of_every_branch_reaches_exactly_the_statements(tmp_path):
    code = '''\
        """Text."""
        from __future__ import annotations
        import importlib
        class Rule:
            name: str
            def check(self, n):
                """Text."""
                global total
                try:
                    if (
                        n == 0
                    ):
                        pass
                    elif n == 1: raise ValueError
                    else:
                        return [
                            n]
                except ValueError:
                    total = 1
                finally:
                    total = 2
        for n in range(3):
            Rule().check(n)
        importlib.import_module("pl" + "ug".lower())
    '''
    seen = observe(tmp_path, code, files={"plug.py": "x = 1\n"})
    script = runner_for(tmp_path, "true").sources.script("hook.py")
    assert {line for line in seen.lines if line.file} == {
        Line("plug.py", 1),
        *(Line("hook.py", number) for number in script.statements),
    }


def test_the_hooks_own_modules_are_not_hidden_or_used(tmp_path):
    files = {f"{name}.py": f"print('own {name}')\n" for name in ("ast", "log", "probe", "site/sitecustomize")}
    command = f'PYTHONPATH="$PYTHONPATH:$CLAUDE_PLUGIN_ROOT/site" {PYTHON} {HOOK}'
    seen = observe(tmp_path, "import log, ast\n", command, files)
    assert [step.text for step in seen.of(steps.Printed)] == ["own site/sitecustomize\n", "own log\n", "own ast\n"]


def test_a_long_loop_leaves_a_short_log(tmp_path):
    seen = observe(tmp_path, "for n in range(50_000):\n    if str(n) == 'x':\n        pass\nprint(1)\n")
    assert len(seen.of(steps.Compared)) == steps.MAX_REPEATS
    assert Line("hook.py", 4) in seen.lines


SNIPPETS = [
    "event['nothing']",
    "print(1 < 'a')",
    "print(re.search('a', None))",
    "json.load(sys.stdin)",
    "(command\n    .strip()\n    .split(1))",
    "import broken",
    "import no_such_package",
    "import traceback\ntry:\n    json.loads('{')\nexcept ValueError:\n    traceback.print_exc()",
    "try:\n    os.environ['X']\nexcept KeyError as error:\n    raise ValueError('x') from error",
    "class A(dict):\n    def get(self, key):\n        print(key)\n        return super().get(key)\nA().get('a')",
    "class B:\n    def __eq__(self, other):\n        print('eq')\n        return []\nprint(B() == 1, B() in [1])",
    "class C:\n    def __del__(self):\n        print('gone' if self else '')\nkept = C()",
    "print(sorted(globals()), __name__, sys.argv[1:], os.open('/dev/null', 0), sys.gettrace())",
    "def f(x):\n    'Text.'\n    return locals()\nprint(f(1), f.__doc__, eval('command'))",
    "print(f'{command!r:>{len(command)}}', command[1:], [c for c in command if 'a' < c < 'u'], 6 & 3, 0 or {})",
    "import threading\nthreading.Thread(target=lambda: print('t' in command)).run()",
    "import atexit\natexit.register(print, 'bye')",
    "print(command is 'x', '\\d')",
    "sys.exit('failed')",
    "sys.stdout.flush(); os._exit(4)",
    "import threading\n(t := threading.Thread(target=lambda: event['x'], name='t')).start(); t.join()",
    "import asyncio\nasync def f():\n    await asyncio.sleep(0)\n    event['x']\nasyncio.run(f())",
    "import dataclasses, enum\n@dataclasses.dataclass\nclass D:\n    a: int = 1\nprint(D(), enum.Enum('E', 'A').A)",
    "import logging\nlogging.basicConfig(format='%(funcName)s %(lineno)s')\nlogging.error('x')",
    "def (:",
]


@pytest.mark.parametrize("snippet", SNIPPETS)
def test_tracing_changes_nothing(tmp_path, snippet):
    observe(tmp_path, f"{START}{snippet}\n", files={"broken.py": "x = {}\nx['y']\n"})


@settings(deadline=None, max_examples=8)
@given(st.lists(st.sampled_from(SNIPPETS[7:-1]), max_size=5), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_tracing_changes_nothing_in_combination(tmp_path_factory, snippets, newline, is_inline):
    code = (START + "\n".join(snippets)).replace("\n", newline)
    command = f'{PYTHON} -c "$(cat {HOOK})"' if is_inline else f"{PYTHON} {HOOK}"
    assert observe(tmp_path_factory.mktemp("plugin"), code, command, {"broken.py": "1 / 0"}).of(steps.FieldRead)


def test_later_runs_reuse_the_rewritten_code_and_see_the_same(tmp_path):
    runner = runner_for(tmp_path, f"python3 {HOOK}", {"hook.py": f"{GUARD}print('_dryrig.rewriter' in sys.modules)"})
    runs = [runner.run(Scenario(event=EVENT), traced=True) for _ in range(2)]
    assert [run.firing.stdout for run in runs] == ["True\n", "False\n"]
    assert runs[0].observation.of(steps.Compared)[:1] == runs[1].observation.of(steps.Compared)[:1] != []
    assert runs[0].observation.lines == runs[1].observation.lines


def test_a_hook_that_reads_its_own_code_finds_it_unchanged(tmp_path):
    assert observe(tmp_path, "import sys\nprint(open(__file__).read())\n").of(steps.Printed)


def test_code_that_a_hook_only_checks_or_tests_is_not_its_own(tmp_path):
    command = f'cd "$CLAUDE_PLUGIN_ROOT"; {PYTHON} hook.py; {PYTHON} -m unittest test_app 2>/dev/null'
    code = "name = 'APP.PY'.lower()\ncompile(open(name).read(), name, 'exec')\n"
    seen = observe(tmp_path, code, command, {"app.py": "x = 1\n", "test_app.py": "import app\nprint(1)\n"})
    assert {line.file for line in seen.lines} == {"", "hook.py"}
    assert not [step for step in seen.of(steps.ModuleLoaded) if step.name.endswith("app.py")]
