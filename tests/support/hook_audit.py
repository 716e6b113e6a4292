"""Small hooks for the audit: the starts of their scripts, where they are declared, and how to audit one."""

from concurrent.futures import ThreadPoolExecutor

from dryrig import load_plugin
from dryrig.audit.hooks.api import audit_hooks
from dryrig.audit.hooks.detectors.static import read_hooks
from dryrig.rules import audit_codes
from support import hooks, write

NODE = '#!/usr/bin/env node\nconst event = JSON.parse(require("fs").readFileSync(0, "utf8"));\n'
PYTHON = "#!/usr/bin/env python3\nimport json, re, sys\nevent = json.load(sys.stdin)\n"
BASH = "#!/bin/bash\ninput=$(cat)\n"
COMMAND = BASH + 'cmd=$(jq -r .tool_input.command <<<"$input")\n'
BASH_CALL, WRITE_CALL, PROMPT = ("PreToolUse", "Bash"), ("PreToolUse", "Write"), ("UserPromptSubmit", None)
START, STOP = ("SessionStart", None), ("Stop", None)


def run_audit(folder, files, **options):
    records = read_hooks(load_plugin(write(folder, files)), sandboxed=True)
    with ThreadPoolExecutor(2) as pool:
        part = audit_hooks(records, pool, **options)
    part.findings += [finding for record in records for finding in record.static_findings]
    assert {finding.code for finding in part.findings} <= set(audit_codes())
    return part


def plugin_with(declared, script):
    event, matcher = declared
    return {
        ".claude-plugin/plugin.json": {"name": "kit"},
        "hooks/hooks.json": hooks(matcher, **{event: '"${CLAUDE_PLUGIN_ROOT}/hooks/run.x"'}),
        "hooks/run.x": script,
        "hooks/rules.txt": "Indent with tabs.\n",
    }


def faults(part):
    return [finding for finding in part.findings if finding.severity != "note"]
