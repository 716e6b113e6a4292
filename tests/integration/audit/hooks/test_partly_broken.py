"""Hooks that do something while their main purpose is broken. Each pair differs by one replacement."""

import pytest

from support.hook_audit import (
    BASH,
    BASH_CALL,
    COMMAND,
    NODE,
    PROMPT,
    PYTHON,
    START,
    STOP,
    faults,
    plugin_with,
    run_audit,
)

pytestmark = [pytest.mark.sandbox, pytest.mark.needs("node", "jq", "git"), pytest.mark.usefixtures("without_battery")]

REFUSE = '    print("no", file=sys.stderr)\n    sys.exit(2)\n'
EXIT = '  { console.error("no"); process.exit(2); }\n'
SAVE = 'const fs = require("fs");\n'

# The code, where the hook is declared, its script, and the broken and the fixed text for the gap in either.
PAIRS = {
    "a branch for a tool that the matcher leaves out": (
        "hook-misreads-input",
        ("PreToolUse", "§"),
        NODE
        + 'if (event.tool_name === "Bash") {\n  if (event.tool_input.command.includes("halt"))\n'
        + EXIT
        + '} else if (event.tool_name === "Read") {\n  if (event.tool_input.file_path.endsWith(".pem"))\n'
        + EXIT
        + "}\n",
        *("Bash", "Bash|Read"),
    ),
    "the content of an edit is not scanned": (
        "hook-unknown-field",
        ("PreToolUse", "Write|Edit"),
        BASH + "if jq -r '.tool_input.content§' <<<\"$input\" | grep -q AKIA; then echo no >&2; exit 2; fi\n",
        *("", " // .tool_input.new_string"),
    ),
    "the path of a notebook is not checked": (
        "hook-unknown-field",
        ("PreToolUse", "Write|NotebookEdit"),
        BASH + "case $(jq -r '.tool_input.file_path§' <<<\"$input\") in */live/*) echo no >&2; exit 2;; esac\n",
        *("", " // .tool_input.notebook_path"),
    ),
    "a value that the field never has": (
        "hook-misreads-input",
        START,
        NODE + 'console.log("Use pnpm.");\nif (event.source === "§") console.log("Read PLAN.md again.");\n',
        *("resumed", "resume"),
    ),
    "a role at the top of a transcript's entry": (
        "hook-misreads-input",
        STOP,
        PYTHON + 'entries = [json.loads(line) for line in open(event["transcript_path"])]\n'
        'print(sum(entry.get("§") == "assistant" for entry in entries), file=open("turns.txt", "w"))\n',
        *("role", "type"),
    ),
    "a promise in the context": (
        "hook-garbled-text",
        START,
        NODE + 'const rules = async () => "Tabs.";\n(async () => console.log(`Rules: ${§rules()}`))();\n',
        *("", "await "),
    ),
    "a key that is not there in the context": (
        "hook-garbled-text",
        START,
        NODE + 'const style = {indent: "tabs"};\nconsole.log(`Indent with ${style.§}.`);\n',
        *("indentation", "indent"),
    ),
    "a quoted here-document": (
        "hook-garbled-text",
        START,
        BASH + "BRANCH=$(git branch --show-current)\ncat <<§\nCommit only to $BRANCH.\nEND\n",
        *("'END'", "END"),
    ),
    "a string without its f": (
        "hook-garbled-text",
        PROMPT,
        PYTHON + 'import datetime\ntoday = datetime.date.today()\nprint(§"The date today is {today}.")\n',
        *("", "f"),
    ),
    "a count in a file named after the process": (
        "hook-dead-branch",
        STOP,
        BASH + 'file=/tmp/stops-§\necho $(( $(cat "$file" 2>/dev/null || echo 0) + 1 )) >"$file"\n',
        *("$$", '$(jq -r .session_id <<<"$input")'),
    ),
    "an exit that does not wait": (
        "hook-dead-branch",
        STOP,
        NODE + SAVE + 'fs.writeFileSync("last", "");\nasync function save() {\n  await fs.promises.mkdir("notes");\n'
        '  await fs.promises.writeFile("notes/a.md", event.last_assistant_message);\n}\n§\n',
        *("save();\nprocess.exit(0);", "save().then(() => process.exit(0));"),
    ),
    "a log in a folder that nothing creates": (
        "hook-hidden-error",
        STOP,
        BASH + 'touch last\n§\n{ echo "$input" >>logs/stops.jsonl; } 2>/dev/null || true\n',
        *("", "mkdir -p logs"),
    ),
    "a missing comma": (
        "hook-dead-branch",
        BASH_CALL,
        PYTHON + 'WORDS = [\n    "mkfs",\n    "halt"§\n    "reboot",\n]\n'
        'if any(word in event["tool_input"]["command"] for word in WORDS):\n' + REFUSE,
        *("", ","),
    ),
    "lost backslashes in a list of patterns": (
        "hook-dead-branch",
        BASH_CALL,
        NODE + 'const rules = ["mkfs", "git§s+push"];\n'
        "if (rules.some((rule) => new RegExp(rule).test(event.tool_input.command)))\n" + EXIT,
        *("\\", "\\\\"),
    ),
    "a pattern in a quoted variable": (
        "hook-dead-branch",
        BASH_CALL,
        COMMAND + "pattern='git +reset'\nif [[ $cmd =~ § ]]; then echo no >&2; exit 2; fi\n",
        *('"$pattern"', "$pattern"),
    ),
    "a match that ends a pipeline early": (
        "hook-fragile",
        ("PreToolUse", "Write"),
        "#!/bin/bash\nset -o pipefail\ntext=$(jq -r .tool_input.content)\nif §; then echo no >&2; exit 2; fi\n",
        *('echo "$text" | grep -q PRIVATE', 'grep -q PRIVATE <<<"$text"'),
    ),
    "a digit class in grep -E": (
        "hook-dead-branch",
        BASH_CALL,
        COMMAND + "if grep -qE 'kill §+' <<<\"$cmd\"; then echo no >&2; exit 2; fi\n",
        *("\\d", "[0-9]"),
    ),
    "an answer that is encoded twice": (
        "hook-garbled-text",
        START,
        NODE + 'const answer = {hookSpecificOutput: {hookEventName: "SessionStart", additionalContext: "Tabs."}};\n'
        "console.log(JSON.stringify(§(answer)));\n",
        *("JSON.stringify", ""),
    ),
    "a file that is its own output": (
        "hook-garbled-text",
        STOP,
        BASH + "[ -f n.json ] || echo '{}' >n.json\njq '.n += 1' n.json §\n",
        *(">n.json", ">new && mv new n.json"),
    ),
    "a variable in the wrong case": (
        "hook-unknown-variable",
        ("PostToolUse", "Write"),
        BASH + 'file=$(jq -r .tool_input.file_path <<<"$input")\nprettier --write "$§" >/dev/null 2>&1\nexit 0\n',
        *("FILE", "file"),
    ),
    "an answer for each rule that is broken": (
        "hook-block-ignored",
        BASH_CALL,
        COMMAND + """deny() { echo "{\\"decision\\": \\"block\\", \\"reason\\": \\"$1\\"}"; §; }\n"""
        "[[ $cmd == halt* ]] && deny power\n[[ $cmd == *.pem ]] && deny keys\nexit 0\n",
        *(":", "exit 0"),
    ),
    "approval by a command's start": (
        "hook-approves-everything",
        BASH_CALL,
        NODE + "if (/^git log§/.test(event.tool_input.command))\n"
        "  console.log(JSON.stringify({hookSpecificOutput: "
        '{hookEventName: "PreToolUse", permissionDecision: "allow"}}));\n',
        *("", "[\\w -]*$"),
    ),
}
HEALTHY = {
    "advice about placeholders": (
        START,
        NODE + "const name = process.env.HOME;\n"
        "if (name) console.log('Write {name}, never undefined or [object Object].');\n",
    ),
    "a document that has one of the hook's placeholders": (
        START,
        '#!/bin/sh\ntabs=2\ncat "$CLAUDE_PLUGIN_ROOT/hooks/rules.txt"\necho "$tabs" >width\n',
    ),
    "a temporary file named after the process": (
        STOP,
        BASH + 'tmp=state.$$\n[ -e "$tmp" ] && exit 0\necho "$input" >"$tmp" && mv "$tmp" state.json\n',
    ),
    "a rule for new files only": (
        ("PreToolUse", "Write|Edit"),
        NODE + 'const text = event.tool_input.content ?? "";\n'
        'if (event.tool_name === "Write" && text.includes("DRAFT")) { console.error("no"); process.exit(2); }\n',
    ),
    "either form of a transcript": (
        STOP,
        NODE
        + SAVE
        + 'const rows = fs.readFileSync(event.transcript_path, "utf8").trim().split("\\n").map(JSON.parse);\n'
        'fs.writeFileSync("roles", rows.map((row) => row.role ?? row.message.role).join());\n',
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_the_broken_one_gets_its_cause_and_the_fixed_one_nothing(tmp_path, name):
    code, (event, matcher), script, *texts = PAIRS[name]
    broken, fixed = (
        run_audit(
            tmp_path / label, plugin_with((event, matcher and matcher.replace("§", text)), script.replace("§", text))
        )
        for label, text in zip(("broken", "fixed"), texts, strict=True)
    )
    assert {finding.code for finding in faults(broken)} == {code}
    assert faults(fixed) == []
    assert fixed.components[0].status == "working"


def test_a_rewrite_that_changes_nothing_is_no_effect(tmp_path):
    answer = '{hookSpecificOutput: {hookEventName: "PreToolUse", updatedInput: event.tool_input}}'
    part = run_audit(tmp_path, plugin_with(BASH_CALL, NODE + f"console.log(JSON.stringify({answer}));\n"))
    assert part.components[0].status == "not-exercised"


@pytest.mark.parametrize("name", HEALTHY)
def test_what_only_looks_like_one_of_those_is_no_fault(tmp_path, name):
    part = run_audit(tmp_path, {**plugin_with(*HEALTHY[name]), "hooks/rules.txt": "Indent by $tabs.\n"})
    assert faults(part) == []
    assert part.components[0].status == "working"
