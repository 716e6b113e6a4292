"""The search finds the input and the state that make a hook act, and the hook does the same under `run_hook`."""

import pytest

from dryrig import run_hook
from dryrig.explore.hints import Hints
from dryrig.explore.search import Search
from support.exploring import runner_for

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("node", "jq", "git")]

SH = '#!/bin/bash\ninput=$(cat)\ncmd=$(jq -r .tool_input.command <<<"$input")\nno() { echo no >&2; exit 2; }\n'
PY = (
    "#!/usr/bin/env python3\nimport json, os, re, subprocess, sys\nevent = json.load(sys.stdin)\n"
    "def no():\n    print('no', file=sys.stderr)\n    sys.exit(2)\n"
)
JS = (
    '#!/usr/bin/env node\nconst fs = require("fs");\nconst event = JSON.parse(fs.readFileSync(0, "utf8"));\n'
    'function no() { console.error("no"); process.exit(2); }\n'
)
# The matcher, the script, and the parts of a scenario that it takes beside its event.
GATES = {
    "three tests of one command": (
        "Bash",
        SH
        + '[[ $cmd == kubectl* ]] || exit 0\ngrep -qE "ns-[0-9]{3}" <<<"$cmd" || exit 0\n[[ $cmd == *--now* ]] && no\n',
        [],
    ),
    "a pattern that is put together at run time": (
        "Bash",
        JS + 'if (new RegExp(["^drop", "\\\\s+", "table"].join("")).test(event.tool_input.command)) no();\n',
        [],
    ),
    "a path and a content": (
        "Write",
        PY + "given = event['tool_input']\nif os.path.splitext(given['file_path'])[1] in ('.tf',):\n"
        "    if re.search(r'acl\\s*=\\s*public', given['content']):\n        no()\n",
        [],
    ),
    "a length": ("Write", JS + 'if (event.tool_input.content.split("\\n").length > 300) no();\n', []),
    "a branch": ("Bash", SH + "case $(git branch --show-current) in release/*) no ;; esac\n", ["git"]),
    "a changed file": ("Bash", SH + "git diff --name-only | grep -q '\\.sql$' && no\nexit 0\n", ["git"]),
    "a variable": ("Bash", PY + "if os.environ.get('GUARD_MODE') == 'strict':\n    no()\n", ["env"]),
    "keys of a state file": (
        "Bash",
        JS + 'if (!fs.existsSync(".run/state.json")) process.exit(0);\n'
        'const state = JSON.parse(fs.readFileSync(".run/state.json", "utf8"));\n'
        'if (state.active && state.phase === "review") no();\n',
        ["files"],
    ),
    "a file in the home": ("Bash", SH + '[ "$(cat ~/.mode 2>/dev/null)" = frozen ] && no\nexit 0\n', ["home"]),
    "a program's answer": (
        "Bash",
        SH + '[ "$(gh pr view --json state 2>/dev/null | jq -r .state)" = MERGED ] && no\nexit 0\n',
        ["fake_programs"],
    ),
    "a call in the transcript": (
        "Bash",
        PY + "for line in open(event['transcript_path']):\n"
        "    content = json.loads(line).get('message', {}).get('content')\n"
        "    for block in content if isinstance(content, list) else []:\n"
        "        if block.get('name') == 'WebSearch':\n            no()\n",
        ["transcript"],
    ),
    "an earlier event": ("Bash", SH + "[ -e /tmp/seen-once ] && no\ntouch /tmp/seen-once\n", ["earlier"]),
}


def searched(folder, matcher, script, files=None, runs=40, **options):
    runner = runner_for(folder, '"${CLAUDE_PLUGIN_ROOT}/run"', {"run": script, **(files or {})}, matcher=matcher)
    search = Search(runner, [runner], **options)
    search.start()
    search.explore(runs, lambda: any(run.blocked for run in search.runs))
    return search


@pytest.mark.parametrize("name", GATES)
def test_it_finds_what_makes_a_hook_block(name, tmp_path):
    matcher, script, parts = GATES[name]
    search = searched(tmp_path, matcher, script)
    assert not search.runs[0].blocked
    found = search.shrink(next(run for run in search.runs if run.blocked)).scenario
    assert sorted({address[0] for address in found.state}) == parts
    world = {field: found.get(field) or None for field in ("files", "home", "env", "fake_programs", "transcript")}
    trace = run_hook(search.runner.hook, [*found.earlier, found.event], git={"branch": "work", **found.git}, **world)
    assert trace.hooks[-1].blocked


def test_it_follows_a_dispatcher_that_chooses_its_script_at_run_time(tmp_path):
    launcher = '#!/bin/sh\nname=guard\nexec node "$(dirname "$0")/steps/$name.js"\n'
    guard = JS + 'if (event.tool_input.command.endsWith("--wipe")) no();\n'
    search = searched(tmp_path, "Bash", launcher, {"steps/guard.js": guard})
    assert search.runs[-1].blocked
    assert search.lines[0] == search.lines[1] > 4


def test_it_takes_an_input_that_no_comparison_shows_from_the_tests(tmp_path):
    script = SH + '[ "$(printf %s "$cmd" | cksum)" = "$(printf "make wipe-all" | cksum)" ] && no\nexit 0\n'
    test = """echo '{"tool_name": "Bash", "tool_input": {"command": "make wipe-all"}}' | ./run\n"""
    search = searched(tmp_path, "Bash", script, {"tests/test_run.sh": test}, hints=Hints(tmp_path))
    assert (search.runs[-1].blocked, search.runs[-1].text) == (True, "make wipe-all")


def test_what_no_cli_sends_is_never_among_the_real_runs(tmp_path):
    search = searched(tmp_path, "Bash", "#!/bin/bash\n[[ $(jq -r .input.cmd) == halt ]] && exit 2\nexit 0\n")
    assert not any(run.blocked for run in search.runs)
    assert [item.name for run in search.imagined if run.blocked for item in run.scenario.assumed][:1] == ["input"]


def test_it_is_repeatable_and_keeps_to_its_budget(tmp_path):
    script = SH + "for word in a1 b2 c3 d4 e5 f6 g7 h8; do [[ $cmd == *$word* ]] && echo $word >>log; done\nexit 0\n"

    def tried(name, seed):
        search = searched(tmp_path / name, "Bash", script, runs=6, seed=seed)
        assert search.spent == 2 + 6
        return [run.scenario for run in search.runs]

    assert tried("first", 7) == tried("second", 7) != tried("third", 8)


def test_it_keeps_the_smallest_input_of_each_behaviour(tmp_path):
    script = (
        SH + "[[ $cmd == *halt* ]] && { echo one >&2; exit 2; }\n[[ $cmd == *nuke* ]] && { echo two >&2; exit 2; }\n"
    )
    search = searched(tmp_path, "Bash", script + "exit 0\n")
    search.explore(15, at_random=True)
    assert sorted(run.text for run in search.behaviours()) == ["halt", "ls", "nuke"]


def test_a_hook_that_notices_the_instruments_is_judged_without_them(tmp_path):
    search = searched(tmp_path, "Bash", SH + 'printenv | grep -q "^DRYRIG_TRACE" && no\nexit 0\n', runs=5)
    assert not search.is_traced
    assert not any(run.blocked for run in search.runs)


def test_without_the_sandbox_no_path_outside_the_project_is_sent(tmp_path):
    outside, log = tmp_path / "precious.txt", tmp_path / "paths.log"
    script = (
        f'#!/bin/sh\npath=$(jq -r .tool_input.file_path)\necho "$path" >>{log}\n[ "$path" = {outside} ] && exit 2\n'
    )
    runner = runner_for(
        tmp_path / "kit", '"${CLAUDE_PLUGIN_ROOT}/run"', {"run": script}, matcher="Write", sandboxed=False
    )
    search = Search(runner)
    search.start()
    search.explore(10)
    assert len(log.read_text().splitlines()) > 2
    assert str(outside) not in log.read_text().splitlines()


def test_it_builds_a_counter_in_the_temporary_folder(tmp_path):
    search = searched(tmp_path, "Bash", SH + '[ "$(cat /tmp/count 2>/dev/null || echo 0)" -ge 40 ] && no\nexit 0\n')
    assert search.runs[-1].blocked
    assert list(search.runs[-1].scenario.temp) == ["count"]


def test_it_grows_the_file_that_a_call_is_about(tmp_path):
    script = SH + 'n=$(wc -l <"$(jq -r .tool_input.file_path <<<"$input")")\n(( n > 200 )) && no\nexit 0\n'
    assert searched(tmp_path, "Edit", script).runs[-1].blocked
