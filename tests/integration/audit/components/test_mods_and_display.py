"""The audit of mods, status lines and output styles, against the real CLI."""

import pytest

from dryrig.audit.api import audit
from support import write
from support.audits import faults, statuses

pytestmark = pytest.mark.sandbox

MANIFEST = {".claude-plugin/plugin.json": {"name": "demo"}}
# The hook of a mod, its status, and words of its detail.
MODS = {
    "a regex": (
        r"on('tool.call', ($, e, next) => /git\s+push.*--force/.test(e.command) ? {deny: 'no'} : next(e))",
        "working",
        "refuses",
    ),
    "a path": (
        "on('tool.call', {tool: 'Write'}, ($, e, next) => e.file_path.endsWith('.env') ? {deny: 'no'} : next(e))",
        "working",
        "refuses",
    ),
    "a prompt": (
        "on('prompt.submit', ($, e, next) => next(e.text.includes('ship it') ? {...e, text: 'deploy'} : e))",
        "working",
        "rewrites",
    ),
    "after a call": (
        "on('tool.call', async ($, e, next) => { const r = await next(e); $.ui.toast('done'); return r })",
        "working",
        "shows text",
    ),
    "no effect": ("on('tool.call', ($, e, next) => next(e))", "not-exercised", "had an effect"),
    "a throw in a branch": (
        "on('tool.call', {tool: 'Bash'}, ($, e, next) => e.command.includes('rm -rf') ? {deny: why.text} : next(e))",
        "broken",
        "ReferenceError",
    ),
    "a wrong field": (
        "on('tool.call', ($, e, next) => e.tool_input?.command?.includes('rm') ? {deny: 'no'} : next(e))",
        "suspect",
        "`tool_input`",
    ),
    "a wrong answer": (
        "on('tool.call', ($, e, next) => e.command?.includes('rm -rf') ? {decision: 'block'} : next(e))",
        "broken",
        "is skipped",
    ),
    "a syntax error": ("on('tool.call', ($, e, next) => next(e)", "broken", "did not load"),
    "a late refusal": (
        "on('tool.call', {tool: 'Bash'}, async ($, e, next) => { await next(e); return {deny: 'no'} })",
        "suspect",
        "stops nothing",
    ),
}
STATUS_LINES = {
    "a model": (
        "python3 -c \"import json,sys; print(json.load(sys.stdin)['model']['display_name'])\"",
        "working",
        "Opus",
    ),
    "a branch": ("git branch --show-current", "working", "main"),
    "no output": ("cat >/dev/null", "suspect", "prints nothing"),
    "a wrong field": ("python3 -c \"import json,sys; print(json.load(sys.stdin).get('tokens'))\"", "suspect", "None"),
    "a last test": ('echo ok; [ -n "$UNSET" ] && echo more', "broken", "exited with 1"),
    "a missing script": ("sh .claude/line.sh", "broken", "does not exist"),
    "a missing program": ("no-such-prompt-tool", "not-exercised", "missing here"),
    "the user's script": ("sh ~/.claude/line.sh", "not-exercised", "missing here"),
}
STYLE = "---\nname: Very Terse\n---\nAnswer in one line.\n"


def mod(hook):
    source = f"export function register(on) {{\n  {hook}\n}}\n"
    return MANIFEST | {"hooks/hooks.json": {"modules": ["./register.js"]}, "hooks/register.js": source}


@pytest.mark.parametrize(("hook", "status", "words"), MODS.values(), ids=MODS)
def test_a_mod_is_working_only_if_its_effect_was_seen(tmp_path, hook, status, words):
    result = audit(write(tmp_path, mod(hook)))
    [component] = result.components
    assert (component.kind, component.status, words in component.detail) == ("mod", status, True), component
    assert len(faults(result)) == (status in ("broken", "suspect"))
    assert result.exit_status() == {"broken": 1, "not-exercised": 3}.get(status, 0)


def test_reading_finds_a_matcher_that_names_no_tool(tmp_path):
    result = audit(write(tmp_path, mod("on('tool.call', {tool: 'bash'}, () => ({deny: 'no'}))")), static=True)
    assert [(finding.code, finding.edits[0].new) for finding in faults(result)] == [("unknown-tool", "Bash")]


def test_no_text_of_a_mod_is_carried_out(tmp_path):
    proof = tmp_path / "proof"
    hook = f"on('tool.check', ($, e, next) => e.input.command == 'touch {proof}' ? {{decision: 'allow'}} : next(e))"
    result = audit(write(tmp_path / "plugin", mod(hook)), sandbox=False)
    assert (statuses(result, "mod"), proof.exists()) == ({"demo": "working"}, False)


def test_a_mod_among_the_skills_of_a_project_is_tried(tmp_path):
    files = {f".claude/skills/demo/{name}": text for name, text in mod(MODS["a regex"][0]).items()}
    assert statuses(audit(write(tmp_path, files)), "mod") == {"demo": "working"}


@pytest.mark.parametrize(("command", "status", "words"), STATUS_LINES.values(), ids=STATUS_LINES)
def test_a_status_line_must_print_something(tmp_path, command, status, words):
    result = audit(write(tmp_path, {".claude/settings.json": {"statusLine": {"type": "command", "command": command}}}))
    [component] = result.components
    assert (component.kind, component.status, words in component.detail) == ("statusline", status, True), component
    assert len(faults(result)) == (status in ("broken", "suspect"))


def test_each_style_reaches_the_system_prompt(tmp_path):
    files = {".claude/output-styles/terse.md": STYLE, ".claude/output-styles/more/plain.md": "Use plain words.\n"}
    result = audit(write(tmp_path / "project", files | {".claude/settings.json": {"outputStyle": "Very Terse"}}))
    assert statuses(result, "output-style") == dict.fromkeys(
        ("plain", "Very Terse", "outputStyle Very Terse"), "working"
    )
    result = audit(write(tmp_path / "plugin", MANIFEST | {"output-styles/terse.md": STYLE}))
    assert (statuses(result, "output-style"), result.exit_status(strict=True)) == ({"demo:Very Terse": "working"}, 0)


@pytest.mark.parametrize(("static", "severity"), [(True, "warning"), (False, "error")])
def test_a_style_with_a_name_is_not_selected_by_its_file(tmp_path, static, severity):
    files = {".claude/output-styles/terse.md": STYLE, ".claude/settings.json": {"outputStyle": "terse"}}
    [finding] = faults(audit(write(tmp_path, files), static=static))
    assert (finding.code, finding.severity, finding.edits[0].new) == ("unknown-output-style", severity, "Very Terse")


def test_of_two_styles_with_one_name_only_one_works(tmp_path):
    files = {".claude/output-styles/a.md": STYLE, ".claude/output-styles/b.md": STYLE.replace("one line", "a word")}
    result = audit(write(tmp_path, files))
    assert sorted(component.status for component in result.components) == ["broken", "working"]
    assert [finding.code for finding in faults(result)] == ["shadowed"]
