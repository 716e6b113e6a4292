"""Plugins that work in their author's folder, and differently once they are installed."""

import os
import subprocess

import pytest

from dryrig import run_agent
from dryrig.audit.api import audit
from support import hooks, write

ROOT = "${CLAUDE_PLUGIN_ROOT}"
SKILL = "---\ndescription: Helps.\n---\nFollow these instructions closely.\n"
MANIFEST = "plugins/demo/.claude-plugin/plugin.json"


def shop(command="", **entry):
    listed = {"name": "demo", "source": "./plugins/demo", **entry}
    files = {
        ".claude-plugin/marketplace.json": {"name": "shop", "owner": {"name": "us"}, "plugins": [listed]},
        MANIFEST: {"name": "demo", "version": "1.0.0"},
        "plugins/demo/skills/a/SKILL.md": SKILL,
    }
    return files | ({"plugins/demo/hooks/hooks.json": hooks(SessionStart=command)} if command else {})


def commit(root, then=":"):
    steps = f"git init -q && git add -A && {then} && git -c user.name=a -c user.email=a@example.invalid commit -qm a"
    subprocess.run(steps, shell=True, check=True, cwd=root)
    return root


def faults(root, **options):
    return [finding for finding in audit(root, **options).findings if finding.severity != "note"]


def installed_text(root):
    return run_agent("go", plugin_dir=root / "plugins/demo", install=True).model_requests[0].text


# How each language loads code from a folder beside the plugin, and that code.
SIBLINGS = {
    "node": ("run.js", 'const { a } = require("../common/rule");', "rule.js", 'console.log("House rule")'),
    "python3": (
        "run.py",
        "import sys\nfrom pathlib import Path\n"
        "sys.path.insert(0, str(Path(__file__).parents[1] / 'common'))\nimport rule",
        "rule.py",
        'print("House rule")',
    ),
    "bash": (
        "run.sh",
        'HERE="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"\nsource "$HERE/../common/rule.sh"',
        "rule.sh",
        "echo House rule",
    ),
}


@pytest.mark.parametrize("static", [True, pytest.param(False, marks=pytest.mark.sandbox)])
@pytest.mark.parametrize("program", SIBLINGS)
def test_code_beside_the_plugin_is_one_finding_for_all_the_hooks_that_load_it(tmp_path, program, static):
    script, text, module, code = SIBLINGS[program]
    command = f'{program} "{ROOT}/{script}"'
    files = {f"plugins/demo/{script}": text, f"plugins/common/{module}": code}
    files["plugins/demo/hooks/hooks.json"] = hooks(SessionStart=command, UserPromptSubmit=command)
    (fault,) = faults(write(tmp_path / "a shop", shop() | files), static=static)
    assert (fault.code, fault.severity, fault.file) == ("path-outside", "error", f"plugins/demo/{script}")
    assert f"../common/{module}" in fault.message
    assert len(fault.components) == 2


@pytest.mark.parametrize(
    ("then", "codes"), [(None, ["not-installed"]), (":", ["not-installed"]), ("git add -f plugins/demo/dist", [])]
)
def test_what_git_ignores_is_not_installed_unless_it_is_tracked(tmp_path, then, codes):
    files = {"plugins/demo/run.js": 'import "./dist/a.js";', "plugins/demo/dist/a.js": 'require("./b")'}
    write(tmp_path, shop(f'node "{ROOT}/run.js"') | files | {"plugins/demo/dist/b.js": "", ".gitignore": "dist/"})
    if then:
        commit(tmp_path, then)
        write(tmp_path, {"plugins/demo/skills/new/SKILL.md": SKILL})
    for root in (tmp_path, tmp_path / "plugins/demo"):
        found = faults(root, static=True)
        assert [(fault.code, fault.severity) for fault in found] == [(code, "error") for code in codes]
        assert all("dist/a.js, dist/b.js: dist is git-ignored" in fault.message for fault in found)


@pytest.mark.parametrize(
    ("more", "is_missing"),
    [
        ({}, True),
        ({"plugins/demo/yarn.lock": ""}, True),
        ({"plugins/demo/package-lock.json": "{}"}, False),
        ({"plugins/demo/node_modules/left-pad/index.js": ""}, False),
        ({"plugins/demo/node_modules/left-pad/index.js": "", ".gitignore": "node_modules"}, True),
    ],
)
def test_a_package_is_installed_only_from_a_lockfile(tmp_path, more, is_missing):
    files = {
        "plugins/demo/run.js": 'const fs = require("fs");\nconst pad = require("left-pad");',
        "plugins/demo/package.json": {"dependencies": {"left-pad": "1.3.0"}},
    }
    found = faults(write(tmp_path, shop(f'node "{ROOT}/run.js"') | files | more), static=True)
    assert [(fault.line, "lacks left-pad:" in fault.message) for fault in found] == ([(2, True)] if is_missing else [])


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('const at = "../common/rule"; require(at);', [("path-outside", "error")]),
        ('try { require("../common/rule") } catch {}', [("path-outside", "warning")]),
        ('try { require("../common/rule") } catch { console.log("House rule") }', []),
        (
            'console.log(require("fs").readFileSync(__dirname + "/out/rule.txt", "utf8"))',
            [("not-installed", "warning")],
        ),
    ],
)
def test_a_run_shows_what_reading_does_not(tmp_path, body, expected):
    files = {"plugins/common/rule.js": 'console.log("House rule")', "plugins/demo/out/rule.txt": "House rule"}
    write(tmp_path, shop(f'node "{ROOT}/run.js"') | files | {"plugins/demo/run.js": body, ".gitignore": "out/"})
    assert faults(tmp_path, static=True) == []
    assert [(fault.code, fault.severity) for fault in faults(tmp_path)] == expected


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("program", "script", "text"),
    [
        ("node", "run.js", 'require("../demo/rule.js")'),
        ("python3", "run.py", "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/..')\nimport demo.rule"),
    ],
)
def test_the_plugins_folder_has_another_name_once_installed(tmp_path, program, script, text):
    files = {script: text, "rule.js": 'console.log("House rule")', "rule.py": 'print("House rule")'}
    write(tmp_path, shop(f'{program} "{ROOT}/{script}"') | {f"plugins/demo/{name}": files[name] for name in files})
    assert ["name of the plugin's folder" in fault.message for fault in faults(commit(tmp_path))] == [True]
    assert "House rule" in run_agent("go", plugin_dir=tmp_path / "plugins/demo").model_requests[0].text
    assert "House rule" not in installed_text(tmp_path)


def test_a_servers_module_that_git_ignores(tmp_path):
    server = {"command": "python3", "args": ["-m", "notes"], "env": {"PYTHONPATH": f"{ROOT}/lib"}}
    files = {"plugins/demo/.mcp.json": {"s": server}, "plugins/demo/lib/notes/__main__.py": "", ".gitignore": "lib/"}
    assert [fault.code for fault in faults(write(tmp_path, shop() | files), static=True)] == ["not-installed"]


def test_a_repository_that_ignores_the_whole_marketplace_is_not_its_repository(tmp_path):
    write(tmp_path, {f"work/{name}": text for name, text in shop().items()} | {".gitignore": "work/"})
    assert faults(commit(tmp_path) / "work", static=True) == []


@pytest.mark.sandbox
@pytest.mark.parametrize(
    ("then", "words"),
    [
        ("git update-index --chmod=-x plugins/demo/run", "not executable in git"),
        ("echo 'run eol=crlf' > .gitattributes && git add .gitattributes", "CRLF"),
        (":", ""),
    ],
)
def test_a_script_that_git_changes_does_not_start_once_installed(tmp_path, then, words):
    write(tmp_path, shop(f'"{ROOT}/run"') | {"plugins/demo/run": "#!/bin/sh\necho House rule\n"})
    found = faults(commit(tmp_path, then), static=True)
    assert [words in fault.message for fault in found] == ([True] if words else [])
    assert ("House rule" in installed_text(tmp_path)) == (not words)


@pytest.mark.sandbox
def test_links_to_elsewhere_in_the_repository_work_as_they_do_once_installed(tmp_path):
    files = {"shared/lib/run.sh": "echo House rule", "shared/b/SKILL.md": SKILL, "shared/c.md": SKILL}
    write(tmp_path, shop(f'sh "{ROOT}/lib/run.sh"') | files)
    for link, target in {"lib": "lib", "skills/b": "b", "commands/c.md": "c.md"}.items():
        path = tmp_path / "plugins/demo" / link
        path.parent.mkdir(exist_ok=True)
        path.symlink_to(os.path.relpath(tmp_path / "shared" / target, path.parent))
    result = audit(commit(tmp_path))
    assert [finding for finding in result.findings if finding.severity != "note"] == []
    assert [component.status for component in result.components] == ["working"] * 4
    assert all(words in installed_text(tmp_path) for words in ("House rule", "demo:b", "demo:c"))


def test_a_link_that_leaves_the_marketplace_is_not_installed(tmp_path):
    root = write(tmp_path / "shop", shop(f'sh "{ROOT}/lib/run.sh"'))
    write(tmp_path, {"private/run.sh": "echo House rule"})
    (root / "plugins/demo/lib").symlink_to("../../../private")
    assert ["lib is a link that installing leaves out" in fault.message for fault in faults(root, static=True)] == [
        True
    ]


@pytest.mark.sandbox
def test_an_entrys_hooks_replace_the_plugins_own_for_their_event(tmp_path):
    files = shop(hooks=hooks(SessionStart="echo From the entry")["hooks"])
    files["plugins/demo/hooks/hooks.json"] = hooks(SessionStart="echo Own start", UserPromptSubmit="echo Own prompt")
    result = audit(commit(write(tmp_path, files)))
    assert [(found.code, found.file) for found in result.findings if found.severity != "note"] == [
        ("shadowed", "plugins/demo/hooks/hooks.json")
    ]
    assert sorted(component.file for component in result.components if component.kind == "hook") == [
        ".claude-plugin/marketplace.json",
        "plugins/demo/hooks/hooks.json",
    ]
    text = installed_text(tmp_path)
    assert ["From the entry" in text, "Own start" in text, "Own prompt" in text] == [True, False, True]


@pytest.mark.parametrize("cli", ["claude", "codex"])
@pytest.mark.parametrize(
    ("version", "others", "severity", "edited"),
    [
        ("1.1.0", {}, "warning", [MANIFEST]),
        ("0.9.0", {}, "warning", [".claude-plugin/marketplace.json"]),
        ("1.0.0", {"gemini-extension.json": {"name": "demo", "version": "1.2.0"}}, "warning", None),
        ("1.0.0", {"package.json": {"name": "@us/demo", "version": "0.1.0"}}, "note", []),
        ("v1.0.0", {"package.json": {"name": "tooling", "version": "3.0.0"}}, None, None),
    ],
)
def test_versions_are_compared(tmp_path, cli, version, others, severity, edited):
    write(tmp_path, shop(version=version) | {f"plugins/demo/{name}": data for name, data in others.items()})
    found = [item for item in audit(tmp_path, static=True, cli=cli).findings if item.code == "version-mismatch"]
    assert [item.severity for item in found] == ([severity] if severity else [])
    if edited is not None:
        assert [edit.file for edit in found[0].edits] == edited
