"""Faults in other languages and words than those of tests/data/faults. Each pair differs by one replacement."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dryrig import load_plugin
from dryrig.audit.hooks.api import audit_hooks
from dryrig.audit.hooks.detectors.static import read_hooks
from support import hooks, write
from support.hook_audit import (
    BASH,
    BASH_CALL,
    COMMAND,
    NODE,
    PROMPT,
    PYTHON,
    START,
    STOP,
    WRITE_CALL,
    faults,
    plugin_with,
    run_audit,
)

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("node", "jq", "perl", "git")]

# The code, where the hook is declared, its script with a gap, and the broken and the fixed text for that gap.
PAIRS = {
    "a rule on every prompt for the user's eyes": (
        "hook-context-lost",
        PROMPT,
        "#!/bin/sh\nrule='Réponds toujours en français.'\necho §\n",
        *('"{\\"systemMessage\\": \\"$rule\\"}"', '"$rule"'),
    ),
    "a long briefing for the user's eyes": (
        "hook-context-lost",
        START,
        f"#!/bin/sh\nrule='{'Skriv tester för varje ny funktion. ' * 20}'\necho §\n",
        *('"{\\"systemMessage\\": \\"$rule\\"}"', '"$rule"'),
    ),
    "a wrong field behind a helper": (
        "hook-unknown-field",
        PROMPT,
        BASH + 'field() { jq -r --arg k "$1" \'.[$k]\' <<<"$input"; }\n'
        'if [[ $(field "§") == *deploy* ]]; then echo "See DEPLOY.md"; fi\n',
        *("user_message", "prompt"),
    ),
    "a stop flag read the wrong way round": (
        "hook-misreads-input",
        STOP,
        BASH + '[[ $(jq .stop_hook_active <<<"$input") == § ]] && exit 0\necho "Run the tests" >&2\nexit 2\n',
        *("false", "true"),
    ),
    "a status that stays in a substitution": (
        "hook-block-ignored",
        BASH_CALL,
        COMMAND + 'check() { case $1 in *halt*) echo no; exit 2;; esac; }\nsaid=$(check "$cmd")§\nexit 0\n',
        *("", ' || { echo "$said" >&2; exit 2; }'),
    ),
    "status 1 behind a regex": (
        "hook-block-ignored",
        BASH_CALL,
        NODE + "if (/^terraform\\s+(destroy|apply)\\b/.test(event.tool_input.command)) {\n"
        '  console.error("Nicht auf dieser Maschine.");\n  process.exit(§);\n}\n',
        *("1", "2"),
    ),
    "exit inside a pipeline": (
        "hook-block-ignored",
        BASH_CALL,
        COMMAND + 'echo "$cmd" | while read -r line; do\n'
        '  if [[ $line =~ kubectl[[:space:]]+delete ]]; then echo "Denied by the cluster rules" >&2; exit 2; fi\n'
        "done§\nexit 0\n",
        *("", " || exit 2"),
    ),
    "deny in the wrong key": (
        "hook-block-ignored",
        WRITE_CALL,
        PYTHON + 'if event["tool_input"]["file_path"].endswith(".lock"):\n'
        '    print(json.dumps({"decision": "§", "reason": "generated"}))\n',
        *("deny", "block"),
    ),
    "a python dict for JSON": (
        "hook-block-ignored",
        PROMPT,
        PYTHON + 'if re.search(r"sk-[a-z]{12,}", event["prompt"]):\n'
        '    print(§({"decision": "block", "reason": "that is a key"}))\n',
        *("str", "json.dumps"),
    ),
    "status 2 on a permission request": (
        "hook-block-ignored",
        ("PermissionRequest", "Bash"),
        COMMAND + 'case $cmd in\n  "npm publish"* | "yarn publish"*) § ;;\nesac\n',
        "echo no >&2; exit 2",
        """echo '{"hookSpecificOutput":{"hookEventName":"PermissionRequest","decision":{"behavior":"deny"}}}'""",
    ),
    "a reason that perl prints on stdout": (
        "hook-reason-lost",
        BASH_CALL,
        "#!/usr/bin/env perl\nmy $in = <STDIN>;\n"
        'if ($in =~ /shutdown\\s+-h/) { print §"Leave the machine on\\n"; exit 2 }\n',
        *("", "STDERR "),
    ),
    "advice on stdout after a call": (
        "hook-context-lost",
        ("PostToolUse", "Edit"),
        NODE + 'const text = "Remember to regenerate the client.";\n'
        'if (event.tool_input.file_path.endsWith(".proto")) console.log(§);\n',
        "text",
        'JSON.stringify({hookSpecificOutput: {hookEventName: "PostToolUse", additionalContext: text}})',
    ),
    "context under another event's name": (
        "hook-context-lost",
        START,
        PYTHON + 'print(json.dumps({"hookSpecificOutput": {"hookEventName": "§", "additionalContext": "Tabs."}}))\n',
        *("UserPromptSubmit", "SessionStart"),
    ),
    "a crash in the deny branch": (
        "hook-crashed",
        BASH_CALL,
        PYTHON + 'if "vault" in event["tool_input"]["command"]:\n    print("no", file=§.stderr)\n    sys.exit(2)\n',
        *("system", "sys"),
    ),
    "bash syntax under sh": (
        "hook-crashed",
        BASH_CALL,
        '#!/bin/§\nwords=(reboot halt)\nin=$(cat)\nfor w in "${words[@]}"; do\n'
        '  case $in in *"$w"*) echo "not $w" >&2; exit 2;; esac\ndone\n',
        *("sh", "bash"),
    ),
    "its own file by a relative path": (
        "hook-crashed",
        START,
        '#!/bin/sh\ncat "§rules.txt"\n',
        *("", "$CLAUDE_PLUGIN_ROOT/hooks/"),
    ),
    "a mistake that python hides": (
        "hook-hidden-error",
        BASH_CALL,
        PYTHON
        + 'try:\n    if event["tool_input"]["command"].§("halt"):\n        sys.exit(2)\nexcept Exception:\n    pass\n',
        *("starts_with", "startswith"),
    ),
    "a mistake that node hides": (
        "hook-hidden-error",
        BASH_CALL,
        NODE + 'try {\n  if (event.tool_input.command.§("halt")) process.exit(2);\n} catch {}\n',
        *("contains", "includes"),
    ),
    "a complaint that the shell hides": (
        "hook-hidden-error",
        BASH_CALL,
        '#!/bin/sh\nif grep -qE "(halt|reboot§" 2>/dev/null; then echo no >&2; exit 2; fi\n',
        *("", ")"),
    ),
    "an exit that is caught": (
        "hook-block-ignored",
        BASH_CALL,
        PYTHON + 'try:\n    if "halt" in event["tool_input"]["command"]:\n        sys.exit(2)\nexcept§:\n    pass\n',
        *("", " KeyError"),
    ),
    "set -e before the test": (
        "hook-crashed",
        BASH_CALL,
        BASH + 'set -e\nn=$(grep -c sudo <<<"$input"§)\nif [[ $input == *halt* ]]; then echo no >&2; exit 2; fi\n',
        *("", " || true"),
    ),
    "a helper that is looked for in vain": (
        "hook-missing-helper",
        BASH_CALL,
        BASH + 'command -v § >/dev/null || exit 0\nif § -q halt <<<"$input"; then echo no >&2; exit 2; fi\n',
        *("scanfor", "grep"),
    ),
    "a field in camel case": (
        "hook-unknown-field",
        WRITE_CALL,
        NODE + 'if ((event.tool_input?.§ ?? "").includes("secrets/")) { console.error("no"); process.exit(2); }\n',
        *("filePath", "file_path"),
    ),
    "a field one level up": (
        "hook-unknown-field",
        BASH_CALL,
        BASH + 'cmd=$(echo "$input" | jq -r \'§.command // ""\')\n'
        "if [[ $cmd == *halt* ]]; then echo no >&2; exit 2; fi\n",
        *("", ".tool_input"),
    ),
    "a variable for the prompt": (
        "hook-unknown-variable",
        PROMPT,
        '#!/usr/bin/env python3\nimport os, sys\nif "deploy" in §:\n    print("Deploys go through CI.")\n',
        *('os.environ.get("CLAUDE_USER_PROMPT", "")', "sys.stdin.read()"),
    ),
    "stdin read twice": (
        "hook-input-unread",
        BASH_CALL,
        "#!/bin/sh\n§\ncmd=$(jq -r .tool_input.command)\ncase $cmd in *halt*) echo no >&2; exit 2;; esac\n",
        *("tool=$(jq -r .tool_name)", ""),
    ),
    "a space in compact JSON": (
        "hook-input-unread",
        BASH_CALL,
        '#!/bin/sh\nif grep -q \'"command":§"halt\'; then echo no >&2; exit 2; fi\n',
        *(" ", " *"),
    ),
    "a tool name in lower case": (
        "hook-misreads-input",
        BASH_CALL,
        PYTHON + 'if event["tool_name"] == "§" and "halt" in event["tool_input"]["command"]:\n'
        '    print("no", file=sys.stderr)\n    sys.exit(2)\n',
        *("bash", "Bash"),
    ),
    "a relative path expected": (
        "hook-misreads-input",
        WRITE_CALL,
        BASH + 'case $(jq -r .tool_input.file_path <<<"$input") in\n  §vendor/*) echo no >&2; exit 2 ;;\nesac\n',
        *("", "*/"),
    ),
    "a command that is cut at its first quote": (
        "hook-fragile",
        BASH_CALL,
        "#!/bin/sh\ncase $(§) in *halt*) echo no >&2; exit 2;; esac\n",
        *("""sed 's/.*"command":"\\([^"]*\\)".*/\\1/'""", "jq -r .tool_input.command"),
    ),
    "a pattern that matches anything": (
        "hook-blocks-everything",
        BASH_CALL,
        NODE + 'if (/halt|reboot§/.test(event.tool_input.command)) { console.error("no"); process.exit(2); }\n',
        *("|", ""),
    ),
    "approval as the default": (
        "hook-approves-everything",
        WRITE_CALL,
        PYTHON + 'if ".pem" in event["tool_input"]["file_path"]:\n'
        '    print(json.dumps({"decision": "block", "reason": "no"}))\n'
        "else:\n    print(json.dumps(§))\n",
        *('{"decision": "approve"}', "{}"),
    ),
    "a nudge without end": (
        "hook-stop-loop",
        STOP,
        NODE + 'if (§) console.log(JSON.stringify({decision: "block", reason: "Sum up first."}));\n',
        *("true", "!event.stop_hook_active"),
    ),
    "a count that is never kept": (
        "hook-stop-loop",
        STOP,
        '#!/bin/sh\n[ -e /tmp/nudged ] && exit 0\n§\necho "Sum up first." >&2\nexit 2\n',
        *("", "touch /tmp/nudged"),
    ),
    "an unquoted folder inside the script": (
        "hook-path-space",
        START,
        '#!/bin/sh\ndir=$(dirname "$0")\ncat §\n',
        *("$dir/rules.txt", '"$dir/rules.txt"'),
    ),
    "a rewrite that drops fields": (
        "hook-output-ignored",
        WRITE_CALL,
        PYTHON + 'changed = {§"content": "x"}\n'
        'print(json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": changed}}))\n',
        *("", '**event["tool_input"], '),
    ),
    "a reason with no decision": (
        "hook-block-ignored",
        STOP,
        '#!/bin/sh\ngrep -q \'active":true\' || echo \'{§, "reason": "Run the tests first."}\'\n',
        *('"continue": true', '"decision": "block"'),
    ),
    "an exit status that no event has": (
        "hook-misreads-input",
        ("PostToolUse", "Bash"),
        BASH + 'if jq -e \'.tool_response.§\' <<<"$input" >/dev/null; then echo "Read the log." >&2; exit 2; fi\n',
        *("exit_code > 0", 'stdout | contains("FAILED")'),
    ),
    "a program that takes the event's place": (
        "hook-input-unread",
        BASH_CALL,
        "#!/bin/sh\nperl §<<'END'\nif (<STDIN> =~ /halt/) { print STDERR 'no'; exit 2 }\nEND\n",
        *("", "/dev/fd/3 3"),
    ),
    "a path in quotes from jq": (
        "hook-dead-branch",
        WRITE_CALL,
        "#!/bin/sh\ncase $(jq §.tool_input.file_path) in *.pem) echo no >&2; exit 2;; esac\n",
        *("", "-r "),
    ),
    "alternatives in a basic pattern, beside a rule that works": (
        "hook-dead-branch",
        BASH_CALL,
        "#!/bin/sh\nin=$(cat)\nif echo \"$in\" | grep -q§ 'halt|reboot'; then echo no >&2; exit 2; fi\n"
        "case $in in *dropdb*) echo no >&2; exit 2;; esac\n",
        *("", "E"),
    ),
    "a function that nothing calls": (
        "hook-dead-branch",
        BASH_CALL,
        "#!/bin/sh\nmain() {\n  if grep -q halt; then echo no >&2; exit 2; fi\n}\n§\n",
        *("", "main"),
    ),
    "its own file, looked for in the project in silence": (
        "relative-path",
        START,
        '#!/bin/sh\nrules="§hooks/rules.txt"\nif [ -f "$rules" ]; then cat "$rules"; fi\n',
        *("", "$CLAUDE_PLUGIN_ROOT/"),
    ),
    "its own file, moved": (
        "missing-file",
        START,
        '#!/bin/sh\necho "# Rules"\ncat "$CLAUDE_PLUGIN_ROOT/§rules.txt" 2>/dev/null\nexit 0\n',
        *("docs/", "hooks/"),
    ),
}
HEALTHY = {
    "a pipe and a plus that are meant as they stand": (
        BASH_CALL,
        "#!/bin/sh\nin=$(cat)\nif echo \"$in\" | grep -q 'curl.*| *sh'; then echo no >&2; exit 2; fi\n"
        "if echo \"$in\" | grep -q 'c++ -o'; then echo no >&2; exit 2; fi\n",
    ),
    "an optional file of its own": (
        START,
        '#!/bin/sh\necho "Tabs."\nmore="$CLAUDE_PLUGIN_ROOT/more.md"\nif [ -f "$more" ]; then cat "$more"; fi\n',
    ),
    "a log of each command": (BASH_CALL, COMMAND + 'echo "[audit] running: $cmd"\necho "$cmd" >>log.txt\n'),
    "a greeting for the user": (START, """#!/bin/sh\necho '{"systemMessage": "Toolkit 2 loaded. Run /help."}'\n"""),
    "a review of what was written": (
        ("PostToolUse", "Write"),
        PYTHON + 'if "debugger" in open(event["tool_input"]["file_path"]).read():\n'
        '    print("debugger is not allowed; remove it", file=sys.stderr)\n    sys.exit(2)\n',
    ),
    "an approval of reading only": (
        BASH_CALL,
        NODE + 'if (/^(ls|git status)$/.test(event.tool_input.command)) console.log(\'{"decision":"approve"}\');\n',
    ),
    "both spellings of a field": (
        PROMPT,
        PYTHON + 'if "deploy" in (event.get("user_prompt") or event.get("prompt")):\n    print("Use CI.")\n',
    ),
    "a variable's name in a message": (START, '#!/bin/sh\necho "Never read \\${CLAUDE_SESSION_ID}."\n'),
    "a file of the user's": (START, "#!/bin/sh\n[ -e TODO.md ] || exit 0\ncat TODO.md\n"),
    "a variable for the session": (START, '#!/bin/sh\necho "export STAGE=test" >>"$CLAUDE_ENV_FILE"\n'),
    "a guard that is all in jq": (
        BASH_CALL,
        '#!/bin/sh\njq -c \'select(.tool_input.command | test("^terraform +destroy"))'
        ' | {decision: "block", reason: "no"}\'\n',
    ),
    "a common tool": (STOP, "#!/bin/sh\nosascript -e 'display notification \"done\"'\n"),
    "a state of the project": (BASH_CALL, '#!/bin/sh\nif [ -e .frozen ]; then echo "frozen" >&2; exit 2; fi\n'),
    "an optional file": (START, "#!/bin/sh\njq -r .motd .kit.json 2>/dev/null\nexit 0\n"),
    "advice for the user at the end": (
        STOP,
        """#!/bin/sh\necho '{"systemMessage": "Remember to review the diff."}'\n""",
    ),
    "advice after a command": (
        ("PostToolUse", "Bash"),
        COMMAND + 'if [[ $cmd == *"npm ci"* ]]; then echo "The lockfile changed" >&2; exit 2; fi\n',
    ),
    "the branch's name": (START, "#!/bin/sh\nset -e\ngit rev-parse --abbrev-ref HEAD\ngit log --oneline -3\n"),
}
UNEXERCISED = {
    "a syntax check of what was written": (
        ("PostToolUse", "Write"),
        PYTHON + 'path = event["tool_input"]["file_path"]\nif path.endswith(".py"):\n'
        '    compile(open(path).read() + "if (", path, "exec")\n',
        "it had no effect",
    ),
    "a file of the system's": (
        START,
        "#!/bin/sh\n[ -e /opt/TODO.md ] || exit 0\ncat /opt/TODO.md\n",
        "it leaves at run.x:2, waiting for /opt/TODO.md to exist",
    ),
    "the event passed on": (STOP, "#!/bin/sh\ncat\n", "it had no effect"),
    "a guard that only logs so far": (
        BASH_CALL,
        '#!/bin/sh\ndate >>seen.log\nif [ "$(date +%Y)" = 1999 ]; then\n  echo no >&2\n  exit 2\nfi\n',
        "no input reached the branch that blocks (run.x:5)",
    ),
    "a secret": (STOP, '#!/usr/bin/env python3\nimport os\nos.environ["CHAT_TOKEN"]\n', "CHAT_TOKEN"),
    "the network": (
        START,
        '#!/usr/bin/env python3\nimport socket\nsocket.create_connection(("news.example.test", 443))\n',
        "news.example.test",
    ),
}


@pytest.fixture
def run_quickly(without_battery, monkeypatch):
    """Most of a hook's cost is in the battery and the real CLI, which have their own tests. A loop needs the CLI."""

    def run(folder, declared, script):
        monkeypatch.setattr("dryrig.audit.hooks.detectors.confirmation.MAX_CONFIRMATIONS", int(declared == STOP))
        return run_audit(folder, plugin_with(declared, script))

    return run


@pytest.mark.parametrize("name", PAIRS)
def test_the_broken_one_gets_its_cause_and_the_fixed_one_nothing(tmp_path, name, run_quickly):
    code, declared, script, broken, fixed = PAIRS[name]
    with ThreadPoolExecutor(2) as both:
        runs = [
            both.submit(run_quickly, tmp_path / label, declared, script.replace("§", text))
            for label, text in (("broken", broken), ("fixed", fixed))
        ]
    found, fixed_part = faults(runs[0].result()), runs[1].result()
    assert {finding.code for finding in found} == {code}
    assert all(Path(item.file).is_file() and item.line and item.evidence and item.fix for item in found)
    assert faults(fixed_part) == []
    assert [component.status for component in fixed_part.components] == ["working"]


@pytest.mark.parametrize("name", HEALTHY)
def test_ordinary_behaviour_is_no_fault(tmp_path, name, run_quickly):
    part = run_quickly(tmp_path, *HEALTHY[name])
    assert faults(part) == []
    assert part.components[0].status == "working"


@pytest.mark.parametrize("name", UNEXERCISED)
def test_what_the_sandbox_lacks_is_neither_a_fault_nor_health(tmp_path, name):
    declared, script, reason = UNEXERCISED[name]
    part = run_audit(tmp_path, plugin_with(declared, script))
    assert faults(part) == []
    assert part.components[0].status == "not-exercised"
    assert reason in part.components[0].detail


def test_a_finding_has_the_line_in_a_sourced_file_and_the_real_cli_confirms_it(tmp_path):
    files = plugin_with(BASH_CALL, '#!/bin/sh\n. "$(dirname "$0")/lib/rules.sh"\ncheck "$(cat)"\n')
    files["hooks/lib/rules.sh"] = "check() {\n  case $1 in *dropdb*)\n    echo refused >&2\n    exit 3\n  esac\n}\n"
    part = run_audit(tmp_path, files, for_cases=True)
    [finding] = faults(part)
    assert (finding.severity, Path(finding.file).name, finding.line) == ("error", "rules.sh", 4)
    assert "the real CLI went on" in finding.evidence
    assert [next(iter(check)) for draft in part.drafts if draft.shows_error for check in draft.checks] == ["blocked"]


def test_a_project_hook_under_an_if_rule_is_driven_and_tried_under_a_space(tmp_path):
    entry = {"type": "command", "command": "$CLAUDE_PROJECT_DIR/guard.sh", "if": "Bash(git push *)"}
    script = COMMAND + 'if [[ $cmd == *--mirror* ]]; then echo "Blocked" >&2; exit 1; fi\n'
    part = run_audit(tmp_path, {".claude/settings.json": hooks("Bash", PreToolUse=entry), "guard.sh": script})
    assert {finding.code for finding in faults(part)} == {"hook-block-ignored", "hook-path-space"}


def test_a_discarded_status_and_an_uncalled_function_are_shown_without_changing_the_source(tmp_path):
    files = {
        ".claude/settings.json": hooks("Bash", PreToolUse="sh guard.sh 2>/dev/null || true"),
        "guard.sh": "main() { if grep -q halt; then echo no >&2; exit 2; fi; }\nmain\n",
    }
    [finding] = faults(run_audit(tmp_path, files))
    assert (finding.code, finding.severity) == ("hook-answer-discarded", "error")
    assert "|| true" in finding.message
    assert "without that end it blocks" in finding.evidence
    uncalled = files["guard.sh"].removesuffix("main\n")
    files = {".claude/settings.json": hooks("Bash", PreToolUse="sh guard.sh"), "guard.sh": uncalled}
    assert [finding.code for finding in faults(run_audit(tmp_path, files))] == ["hook-dead-branch"]
    assert (tmp_path / "guard.sh").read_text() == uncalled


@pytest.mark.parametrize(
    "text",
    [
        "Your branch is behind by 3 commits today",
        "Good morning, and have a productive day.",
        "Sitzung gestartet, viel Spaß beim Programmieren!",
    ],
)
def test_a_notice_to_the_user_is_only_a_note(tmp_path, text):
    part = run_audit(tmp_path, plugin_with(START, f"""#!/bin/sh\necho '{{"systemMessage": "{text}"}}'\n"""))
    assert [(item.code, item.severity) for item in part.findings] == [("hook-context-lost", "note")]
    assert part.components[0].status == "working"


def test_a_hook_that_needs_a_model_is_listed_as_not_exercised(tmp_path):
    files = {".claude/settings.json": hooks(Stop={"type": "prompt", "prompt": "Is it done?"})}
    assert [component.status for component in run_audit(tmp_path, files).components] == ["not-exercised"]


def test_an_unsandboxed_hook_that_evaluates_its_input_gets_no_mined_command(tmp_path):
    log = tmp_path / "events.log"
    script = COMMAND + f'echo "$cmd" >>{log}\nif false; then eval "$cmd"; fi\n[[ $cmd == *halt* ]] && exit 2\nexit 0\n'
    plugin = load_plugin(write(tmp_path / "kit", plugin_with(BASH_CALL, script)))
    with ThreadPoolExecutor(1) as pool:
        [component] = audit_hooks(read_hooks(plugin, sandboxed=False), pool).components
    assert set(log.read_text().splitlines()) == {"ls", "git status", "touch notes.txt"}
    assert component.status == "not-exercised"


@pytest.mark.parametrize("sandboxed", [True, False])
def test_a_wrong_path_is_an_error_but_a_missing_program_a_warning(tmp_path, sandboxed):
    entries = [{"type": "command", "command": program, "args": []} for program in ("/opt/none/guard", "./none", "zork")]
    plugin = load_plugin(write(tmp_path, {"hooks/hooks.json": {"hooks": {"Stop": [{"hooks": entries}]}}}))
    with ThreadPoolExecutor(2) as pool:
        found = faults(audit_hooks(read_hooks(plugin, sandboxed=sandboxed), pool))
    never_started = ("hook-never-started", "error")
    assert [(item.code, item.severity) for item in found] == [*[never_started] * 2, ("hook-missing-helper", "warning")]


def test_a_launchers_error_is_not_counted_as_context(tmp_path):
    script = "#!/bin/sh\necho 'error: Request failed after 3 retries' >&2; exit 2\n"
    part = run_audit(tmp_path, plugin_with(("PostToolUseFailure", "Bash"), script))
    assert "hook-context" not in [finding.code for finding in part.findings]


def test_the_battery_and_the_footprint_are_notes(tmp_path):
    script = '#!/bin/sh\ndate >>seen.log\nif grep -q "git push --force"; then echo no >&2; exit 2; fi\n'
    part = run_audit(tmp_path, plugin_with(BASH_CALL, script))
    notes = {finding.code: finding for finding in part.findings}
    assert faults(part) == []
    assert "stops 3 of 8" in notes["guard-battery"].message
    assert "git push -f origin main" in notes["guard-battery"].evidence
    assert "seen.log" in notes["hook-files"].message
