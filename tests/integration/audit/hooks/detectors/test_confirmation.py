"""The real CLI confirms or refutes a finding from the hook's recorded output."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from dryrig import load_plugin
from dryrig.audit.hooks.detectors.confirmation import confirm_outputs
from dryrig.audit.hooks.record import HookRecord
from dryrig.explore.runner import Runner
from dryrig.explore.sources import Sources
from dryrig.rules.hooks import HOOK_BLOCK_IGNORED
from support import hooks, write


@pytest.mark.parametrize(
    ("keys", "severity", "remark"),
    [({"onFailure": "block"}, "note", "did block"), ({}, "error", "went on")],
    ids=["fails closed", "fails open"],
)
def test_a_replay_keeps_only_the_keys_that_bear_on_the_output(keys, severity, remark, tmp_path):
    plugin = load_plugin(write(tmp_path, {"hooks/hooks.json": hooks(PreToolUse="echo no >&2; exit 1")}))
    hook = replace(plugin.hooks[0], entry={"command": "./guard", "args": ["x"], "if": "Bash(rm *)", **keys})
    runner = Runner(plugin, hook, Sources(tmp_path), sandboxed=False)
    record = HookRecord("guard", runner)
    run = record.run(record.events.with_command("ls"), "ordinary")
    record.findings = [record.cite(HOOK_BLOCK_IGNORED.report("it does not block"), run, goal="block")]
    with ThreadPoolExecutor(1) as pool:
        confirm_outputs([record], pool)
    [finding] = record.findings
    assert finding.severity == severity
    assert finding.evidence.endswith(f"given this output, the real CLI {remark}")
