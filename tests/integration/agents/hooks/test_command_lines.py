"""The sandbox and the loader find a script behind an interpreter's options."""

import pytest

from dryrig import load_plugin, run_hook
from support import hooks, write


@pytest.mark.sandbox
def test_a_sandboxed_command_reads_its_script_and_no_other_argument(tmp_path):
    write(tmp_path, {"hook.sh": 'cat "$1" 2>/dev/null; echo no >&2; exit 2', "private.sh": "secret"})
    trace = run_hook(f"bash -o pipefail {tmp_path}/hook.sh {tmp_path}/private.sh", "PreToolUse", trusted=False)
    assert (trace.blocked, trace.effect.crash, trace.stdout) == (True, "", "")


def test_the_loader_misses_no_script_behind_an_option(tmp_path):
    write(tmp_path, {"hooks/hooks.json": hooks(Stop='uv run --with requests "${CLAUDE_PLUGIN_ROOT}/gone.py"')})
    assert [fault.code for fault in load_plugin(tmp_path).faults] == ["missing-script"]
