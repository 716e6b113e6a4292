"""The audit of instruction files, imports and scoped rules, against the real CLIs."""

import pytest

from dryrig.audit.api import audit
from support import write
from support.audits import faults, statuses

pytestmark = pytest.mark.sandbox

TEXT = "Name each test after what it checks.\n"
CODE = {"src/api/v1/users.ts": "", "app/[id]/page.tsx": "", "package.json": {"scripts": {"test:unit": "true"}}}


def rule(header, body=TEXT):
    return f"---\n{header}\n---\n{body}"


HEALTHY = {
    "CLAUDE.md": (
        "See @docs/a.md, and **@docs/my\\ notes.md**. Ask @alice about @scope/pkg or me@example.md.\n"
        "`@docs/quoted.md` <!-- @docs/hidden.md -->\n@AGENTS.md\n@~/own.md\n"
        "Run `npm run test:unit`, never `npm run test:all`, and make sure that it passes.\n"
    ),
    **dict.fromkeys(("AGENTS.md", "CLAUDE.local.md", "docs/my notes.md", "docs/b.md", "web/.claude/CLAUDE.md"), TEXT),
    "docs/a.md": "@b.md\n",
    "src/CLAUDE.md": "@../docs/c.md\n",
    "docs/c.md": TEXT,
    "tests/fixtures/CLAUDE.md": "@missing.md\n",
    ".claude/rules/always.md": rule("globs: '**/*'"),
    ".claude/rules/deep/api.md": rule('paths:\n  - "src/**/*.{ts,js}"'),
    ".claude/rules/folder.md": rule("paths: src/api, other/**"),
    ".claude/rules/empty.md": "<!-- nothing yet -->\n",
    "web/.claude/rules/all.md": TEXT,
}
# The files, the code of the one finding, and words of its message.
FAULTY = {
    "from the root": ({".claude/CLAUDE.md": "@docs/a.md\n", "docs/a.md": TEXT}, "missing-file", "beside the file"),
    "with a slash": ({"CLAUDE.md": "@/docs/a.md\n", "docs/a.md": TEXT}, "missing-file", "absolute"),
    "missing": ({"CLAUDE.md": "Follow @docs/a.md.\n"}, "missing-file", "no such file"),
    "a folder": ({"CLAUDE.md": "@docs/\n", "docs/a.md": TEXT}, "instructions-lost", "one file"),
    "a space": ({"CLAUDE.md": "@docs/my notes.md\n", "docs/my notes.md": TEXT}, "instructions-lost", "no import"),
    "a keyword": ({"CLAUDE.md": "@import a.md\n", "a.md": TEXT}, "instructions-lost", "no import"),
    "in HTML": ({"CLAUDE.md": "<rules>\n@a.md\n</rules>\n", "a.md": TEXT}, "instructions-lost", "HTML"),
    "another type": ({"CLAUDE.md": "@a.mdc\n", "a.mdc": TEXT}, "instructions-lost", ".mdc"),
    "too deep": (
        {"CLAUDE.md": "@1.md\n", **{f"{number}.md": f"@{number + 1}.md\n" for number in range(1, 6)}, "6.md": TEXT},
        "instructions-lost",
        "@5.md",
    ),
    "local in .claude": ({".claude/CLAUDE.local.md": TEXT}, "misplaced", "CLAUDE.local.md"),
    "lower case": ({".claude/claude.md": TEXT}, "misplaced", "letter case"),
    "a rule of Cursor": ({".claude/rules/a.mdc": TEXT}, "misplaced", "end in .md"),
    "hidden by a local file": ({"AGENTS.md": TEXT, "CLAUDE.local.md": TEXT}, "instructions-lost", "takes its place"),
    "a link as text": ({"AGENTS.md": TEXT, "CLAUDE.md": "AGENTS.md"}, "instructions-lost", "without an @"),
    "another key": ({".claude/rules/a.md": rule("applyTo: 'src/**'")}, "instructions-unscoped", "`applyTo`"),
    "invalid YAML": ({".claude/rules/a.md": rule("paths:\n  - **/*.ts")}, "instructions-unscoped", "invalid YAML"),
    "late header": ({".claude/rules/a.md": "\n" + rule("paths: src/**")}, "instructions-unscoped", "first line"),
    "an imported rule": (
        {"CLAUDE.md": "@.claude/rules/a.md\n", ".claude/rules/a.md": rule("paths: src/**")},
        "instructions-unscoped",
        "whatever its `paths`",
    ),
    "a rule's import": (
        {".claude/rules/a.md": rule("paths: src/**", "@../../a.md\n"), "a.md": TEXT},
        "instructions-unscoped",
        "ignores the `paths`",
    ),
    "a group": ({".claude/rules/a.md": rule('paths: "src/**/*.(ts|js)"')}, "instructions-lost", "{a,b}"),
    "a dot": ({".claude/rules/a.md": rule("paths: ./src/**")}, "instructions-lost", "without ./"),
    "brackets": ({".claude/rules/a.md": rule('paths: "app/[id]/**"')}, "instructions-lost", "brackets"),
    "no such folder": ({".claude/rules/a.md": rule("paths: api/v1/*.ts")}, "unmatched-glob", "'src/api/v1'"),
    "one star": ({".claude/rules/a.md": rule("paths: src/*.ts")}, "unmatched-glob", "users.ts"),
    "a script": ({"CLAUDE.md": "```sh\nnpm run test:units\n```\n"}, "unknown-script", "'test:unit'"),
    "a target": ({"CLAUDE.md": "Run `make lint`.\n", "Makefile": "test:\n\ttrue\n"}, "unknown-script", "make target"),
    "a relative exclude": (
        {"src/CLAUDE.md": TEXT, ".claude/settings.json": {"claudeMdExcludes": ["src/CLAUDE.md"]}},
        "ignored-value",
        "absolute path",
    ),
}
# These load when they are meant to, and the finding is about something else.
REMARKS = ("unmatched-glob", "unknown-script", "ignored-value")


def test_healthy_instructions_reach_the_model_when_they_are_meant_to(tmp_path):
    root = write(tmp_path, CODE | HEALTHY)
    result = audit(root)
    assert (faults(result), faults(audit(root, static=True)), result.exit_status()) == ([], [], 0)
    assert set(statuses(result, "instructions").values()) == {"working"}
    later = {item.name for item in result.components if "and not before" in item.detail}
    assert later == {
        *("src/CLAUDE.md", "@../docs/c.md in src/CLAUDE.md", "web/.claude/CLAUDE.md", "web/.claude/rules/all.md"),
        *(".claude/rules/deep/api.md", ".claude/rules/folder.md"),
    }
    assert len(result.components) == 13


@pytest.mark.parametrize(("files", "code", "words"), FAULTY.values(), ids=FAULTY)
def test_reading_finds_the_fault_and_a_run_confirms_it(tmp_path, files, code, words):
    root = write(tmp_path, CODE | files)
    [read], result = faults(audit(root, static=True)), audit(root)
    [seen] = faults(result)
    assert (read.code, seen.code, words in seen.message) == (code, code, True), seen
    assert code in REMARKS or "request has it" in seen.evidence
    assert [name for name, status in statuses(result, "instructions").items() if status != "working"] == [
        seen.component
    ]


def test_a_run_finds_a_lost_import_that_reading_cannot_explain(tmp_path):
    root = write(tmp_path, {"CLAUDE.md": "@notes.unheard\n", "notes.unheard": TEXT})
    assert faults(audit(root, static=True)) == []
    assert [finding.code for finding in faults(audit(root))] == ["instructions-lost"]


def test_a_rule_that_cannot_be_triggered_is_not_called_lost(tmp_path):
    settings = {"permissions": {"deny": ["Read(src/**)"]}}
    result = audit(
        write(tmp_path, CODE | {".claude/rules/a.md": rule("paths: src/**"), ".claude/settings.json": settings})
    )
    assert (faults(result), statuses(result, "instructions")) == ([], {".claude/rules/a.md": "not-exercised"})


def test_instructions_for_the_developers_of_a_plugin_do_not_decide_its_audit(tmp_path):
    hooks = {"hooks": {"Stop": [{"hooks": [{"type": "http", "url": "http://127.0.0.1:1/"}]}]}}
    files = {".claude-plugin/plugin.json": {"name": "demo"}, "hooks/hooks.json": hooks, "README.md": TEXT}
    result = audit(write(tmp_path, files | {"CLAUDE.md": "@README.md\n"}))
    assert (set(statuses(result, "instructions").values()), result.exit_status()) == ({"working"}, 3)


def test_each_cli_has_its_own_instructions_and_that_is_no_difference(tmp_path):
    result = audit(write(tmp_path, {"CLAUDE.md": "Be brief.\n", "AGENTS.md": TEXT}), cli="claude,codex")
    assert {(item.cli, item.name, item.status) for item in result.components} == {
        ("claude", "CLAUDE.md", "working"),
        ("codex", "AGENTS.md", "working"),
    }
    assert (faults(result), result.exit_status()) == ([], 0)


def test_a_rule_that_quotes_the_system_prompt_hides_no_instructions(tmp_path):
    files = {"CLAUDE.md": TEXT, ".claude/rules/trees.md": "Look for this line:\n\nPrimary working directory: /a/b\n"}
    assert set(statuses(audit(write(tmp_path, files)), "instructions").values()) == {"working"}
