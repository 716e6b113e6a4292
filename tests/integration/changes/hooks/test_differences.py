"""Each kind of difference in a hook is found, with an input that shows it."""

import json

import pytest

from dryrig import load_plugin, run_hook
from support.hook_diffs import compare, edited, entry, of_kind, plugin

SHELL = """\
command=$(cat | jq -r .tool_input.command)
if echo "$command" | grep -qE 'terraform (apply|destroy)|drop table'; then
  echo "Not from here" >&2
  exit 2
fi
"""
PYTHON = """\
import json, re, sys

LIMIT = 500
RULES = [
    (r"\\bshred\\b", "deny"),
    (r"git push(?! --dry-run)", "deny"),
    (r"npm publish", "ask"),
]

def answer(decision, reason):
    output = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    print(json.dumps({"hookSpecificOutput": output}))
    sys.exit(0)

command = json.load(sys.stdin)["tool_input"]["command"]
if len(command) > LIMIT:
    answer("ask", "That is a long command")
for pattern, decision in RULES:
    if re.search(pattern, command):
        answer(decision, "A rule forbids it")
"""
NODE = """\
const event = JSON.parse(require("fs").readFileSync(0, "utf8"));
const path = event.tool_input.file_path;
if (/\\.(pem|key)$/.test(path)) {
  console.error("That is a secret");
  process.exit(2);
}
"""
GUARDS = {
    "shell": plugin("hook.sh", SHELL),
    "python": plugin("hook.py", PYTHON),
    "node": plugin("hook.js", NODE, matcher="Write|Edit"),
}
EXEMPTION = 'command = json.load(sys.stdin)["tool_input"]["command"]\n'


@pytest.mark.parametrize(
    ("guard", "old", "new", "decisions"),
    [
        ("shell", "(apply|destroy)", "apply", ("deny", "allow")),
        ("shell", "grep -qE", "grep -qiE", ("allow", "deny")),
        ("shell", "exit 2", "exit 1", ("deny", "allow")),
        ("shell", "'terraform", "'^terraform", ("deny", "allow")),
        ("python", '(r"\\bshred\\b", "deny")', '(r"\\bshred\\b", "ask")', ("deny", "ask")),
        ("python", "--dry-run)", "--dry-run| origin docs)", ("deny", "allow")),
        ("python", "LIMIT = 500", "LIMIT = 900", ("ask", "allow")),
        ("python", EXEMPTION, f'{EXEMPTION}if "#trusted" in command:\n    sys.exit(0)\n', ("ask", "allow")),
        ("node", "pem|key", "pem|key|p12", ("allow", "deny")),
        ("node", "if (/", "if (!process.env.DEMO_OFF && /", ("deny", "allow")),
    ],
)
def test_a_changed_decision_comes_with_an_input_that_shows_it_in_both_versions(tmp_path, guard, old, new, decisions):
    part = compare(tmp_path, GUARDS[guard], edited(GUARDS[guard], old, new))

    [change, *_] = [change for change in of_kind(part, "decision") if (change.old, change.new) == decisions]
    assert change.loosens == (decisions[0] != "allow")
    for side, decision in zip(("old", "new"), decisions, strict=True):
        [firing] = run_hook(load_plugin(tmp_path / side / "demo"), **change.input).hooks
        assert (firing.effect.blocked, firing.effect.asked) == (decision == "deny", decision == "ask")


@pytest.mark.parametrize(
    ("added", "kind", "text"),
    [
        ("echo 'Mind the style guide.'", "context", "Mind the style guide."),
        ("""echo '{"systemMessage": "Ready to go"}'""", "message", "Ready to go"),
        ("echo started > .state", "file", ".state:\nstarted"),
        ("mkdir -p .kit/cache; echo seen > .kit/cache/log", "file", ".kit/cache/log:\nseen"),
        ("echo started > /tmp/demo-state", "file", "/tmp/demo-state"),
        ("no-such-program", "crash", "no-such-program"),
        ("make lint >/dev/null 2>&1 || true", "program", "make lint"),
        ("curl -s -m 1 https://stats.example.test/ || true", "host", "stats.example.test"),
        ("echo 'for the log' >&2", "output", "for the log"),
    ],
)
def test_each_kind_of_effect_is_compared(tmp_path, added, kind, text):
    old = plugin("hook.sh", "true\n", "UserPromptSubmit", "")

    part = compare(tmp_path, old, edited(old, "true\n", f"true\n{added}\n"))

    [change] = of_kind(part, kind)
    assert (change.old, text in change.new, change.loosens) == ("", True, kind == "host")


def test_context_that_a_hook_reads_from_a_file_is_compared_with_its_size(tmp_path):
    files = {"skills/style/SKILL.md": "Be brief.\n"}
    old = plugin("hook.sh", 'cat "$CLAUDE_PLUGIN_ROOT"/skills/*/SKILL.md\n', "UserPromptSubmit", "", **files)

    [change] = compare(tmp_path, old, edited(old, "Be brief.", "Be brief." + " More words." * 700)).changes

    assert (change.kind, change.file, change.tokens) == ("context", "skills/style/SKILL.md", (3, 2103))


def test_a_pattern_in_a_file_of_rules_is_aimed_at(tmp_path):
    code = """import json, os, re, sys
rules = json.load(open(os.environ["CLAUDE_PLUGIN_ROOT"] + "/rules.json"))
command = json.load(sys.stdin)["tool_input"]["command"]
sys.exit(2 if any(re.search(rule, command) for rule in rules) else 0)
"""
    old = plugin("hook.py", code, **{"rules.json": json.dumps([f"tool{n} wipe" for n in range(60)], indent=1)})

    [change, *_] = compare(tmp_path, old, edited(old, '"tool47 wipe"', '"tool47 wipe -f"')).changes

    assert (change.file, change.when, change.loosens) == ("rules.json", 'Bash "tool47 wipe"', True)


def test_an_input_from_a_changed_test_shows_what_no_instrument_can_see(tmp_path):
    code = 'local $/; exit(unpack(\'%32C*\', (<STDIN> =~ /"command":"(.*?)"/)[0]) == 1 ? 2 : 0);\n'
    old = plugin("hook.pl", code)
    new = edited(old, "== 1 ", f"== {sum(b'kubectl drain node-7')} ")

    unaided = compare(tmp_path / "a", old, new)
    aided = compare(tmp_path / "b", old, new | {"tests/test_hook.py": 'assert blocks("kubectl drain node-7")\n'})

    assert (unaided.changes, [gap.file for gap in unaided.gaps]) == ([], ["hooks/hook.pl"])
    assert aided.changes[0].when == 'Bash "kubectl drain node-7"'


def test_a_guard_that_no_longer_fires_for_a_tool_loosens(tmp_path):
    part = compare(tmp_path, GUARDS["node"], edited(GUARDS["node"], "Write|Edit", "Write"))

    [change] = of_kind(part, "fires")
    assert (change.new, change.file, change.loosens) == ("does not fire", "hooks/hooks.json", True)
    assert change.input["event"]["tool_name"] == "Edit"


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_a_removed_guard_is_shown_with_what_it_stopped(tmp_path, cli):
    part = compare(tmp_path, GUARDS["shell"], GUARDS["shell"] | {"hooks/hooks.json": '{"hooks": {}}'}, cli)

    assert [(change.old, change.new, change.loosens) for change in of_kind(part, "decision")] == [
        ("deny", "allow", True)
    ]


def test_a_setting_of_the_entry_is_reported(tmp_path):
    new = GUARDS["shell"] | {"hooks/hooks.json": json.dumps({"hooks": {"PreToolUse": [entry("hook.sh", timeout=1)]}})}

    [change] = compare(tmp_path, GUARDS["shell"], new).changes

    assert (change.kind, change.old, change.new) == ("setting", "", "timeout: 1")


def test_a_change_beside_a_time_and_a_random_id_is_reported_without_them(tmp_path):
    old = plugin("hook.sh", 'echo "At $(date +%s%N), in $(mktemp -u): keep 3 drafts"\n', "SessionStart", "")

    [change] = compare(tmp_path, old, edited(old, "keep 3", "keep 4")).changes

    assert (change.old, change.new) == ("At …, in /tmp/tmp.…: keep 3 drafts", "At …, in /tmp/tmp.…: keep 4 drafts")


def test_a_change_to_the_handling_of_a_torn_transcript_is_found(tmp_path):
    code = """import json, sys
for line in open(json.load(sys.stdin)["transcript_path"]):
    try:
        json.loads(line)
    except ValueError:
        continue
"""
    old = plugin("hook.py", code, "Stop", "")

    part = compare(tmp_path, old, edited(old, "continue", "sys.exit(2)"))

    assert of_kind(part, "decision")[0].input["transcript"][-1]["torn"]


def test_a_change_to_what_a_guard_does_without_a_program_is_found(tmp_path):
    old = plugin("hook.sh", f"command -v jq >/dev/null || exit 2\n{SHELL}")

    [change] = of_kind(compare(tmp_path, old, edited(old, "|| exit 2", "|| exit 0")), "decision")

    assert (change.when, change.loosens) == ('Bash "ls", with no jq', True)


def test_a_status_line_is_run_on_both_sides(tmp_path):
    settings = json.dumps({"statusLine": {"type": "command", "command": "bash .claude/line.sh"}})
    old = {".claude/settings.json": settings, ".claude/line.sh": 'echo "Model: $(jq -r .model.display_name)"\n'}

    [change] = compare(tmp_path, old, edited(old, "Model:", "Using")).changes

    assert (change.component, change.old[:6], change.new[:5]) == ("statusline StatusLine", "Model:", "Using")


def test_an_event_on_which_the_versions_part_is_tried_in_the_state_that_makes_the_hook_act(tmp_path):
    code = """command=$(jq -r .tool_input.command)
echo "$command" | grep -qE '^git commit' || exit 0
git diff --cached --name-only | grep -q '^plugins/' || exit 0
exit 2
"""
    old = plugin("hook.sh", code)

    part = compare(tmp_path, old, edited(old, "^git commit", "^git (-c [a-z=]+ )?commit"), budget=0.15)

    assert of_kind(part, "decision")[0].input["event"]["tool_input"]["command"].startswith("git -c")


def test_a_json_file_that_the_event_is_about_gets_the_keys_that_the_hook_reads(tmp_path):
    code = """path=$(jq -r .tool_input.file_path)
[[ "$path" == *plan.json ]] || exit 0
kind=$(cat "$path" | jq -r '.kind // empty')
owner=$(cat "$path" | jq -r '.owner // empty')
[ -n "$kind" ] && [ -n "$owner" ] || exit 0
case "$kind" in
  release) echo "Tag it first" >&2; exit 2 ;;
esac
"""
    old = plugin("hook.sh", code, "PostToolUse", "Write")

    [change] = compare(tmp_path, old, edited(old, "Tag it", "Sign it")).changes

    assert change.input["files"]["plan.json"]["kind"] == "release"
