import pytest
from hypothesis import given
from hypothesis import strategies as st

from dryrig.agents.dependencies.provision import with_mirror
from dryrig.agents.hooks.launchers import missing_dependency
from dryrig.deps.needs import Needs
from support import write
from support.dependencies import PEP_723

PACKAGE = {"dependencies": {"left-pad": "1"}}


@pytest.mark.parametrize(
    ("code", "launched"),
    [
        ("npx -y @scope/tool@1.2 --fix", [("npx", "@scope/tool@1.2")]),
        ('x | npx prettier --write "$file"', [("npx", "prettier")]),
        ('run(["uvx", "ruff", "check"])', [("uvx", "ruff")]),
        ('spawn("npx", ["--yes", "eslint@9"])', [("npx", "eslint@9")]),
        ("uvx --from=black==24.1 black; bun x biome", [("uvx", "black==24.1"), ("bunx", "biome")]),
        ("npx -p typescript tsc", [("npx", "typescript")]),
        ('npx "$TOOL"; npx ./local.js; npx --no-install tsc; uvx --from git+https://a.test/b c', []),
        ('# npx prettier\necho "npx not found, and you must install npx first"', []),
    ],
)
def test_the_package_after_a_launcher_is_found(tmp_path, code, launched):
    assert Needs(tmp_path, [code], is_project=False).launched == launched


def test_only_the_scripts_that_a_hook_leads_to_count(tmp_path):
    files = {".claude/hooks/a.py": f'{PEP_723}run(["uv", "run", here / "b.py"])', ".claude/hooks/lib/b.py": PEP_723}
    write(tmp_path, files | {"scripts/train.py": PEP_723, "scripts/run.py": PEP_723, "app/hooks/__init__.py": PEP_723})
    needs = Needs(tmp_path, ["uv run .claude/hooks/a.py"], is_project=True)
    assert set(needs.scripts) == {tmp_path / name for name in files}


@pytest.mark.parametrize(
    ("js", "py", "found"), [('require("fs")', "import os", 0), ('require("left-pad")', "import yaml", 1)]
)
def test_an_applications_manifests_count_only_if_a_hook_uses_them(tmp_path, js, py, found):
    write(tmp_path, {".claude/a.js": js, ".claude/b.py": py, "package.json": PACKAGE, "requirements.txt": "pyyaml"})
    needs = Needs(tmp_path, ["node .claude/a.js", "python3 .claude/b.py"], is_project=True)
    assert (len(needs.package_files), len(needs.requirement_files)) == (found, found)


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        ("/bin/sh: 1: uv: not found", "program"),
        ("/usr/bin/env: \u2018bun\u2019: No such file or directory", "program"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'uvx'", "program"),
        ("npm error code EAI_AGAIN", "download"),
        ("Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'zod' imported from /p/a.mjs", "package"),
        ("sh: 1: /p/node_modules/.bin/tsc: not found", "package"),
        ("Error: Cannot find module './typo'", ""),
        ("Error: Cannot find module '/p/hooks/typo.js'", ""),
        ("/bin/sh: 1: jq: not found", ""),
    ],
)
def test_what_can_be_fetched_is_told_from_other_crashes(output, kind):
    assert missing_dependency(output) == kind


@given(st.from_regex(r"[a-z][a-z0-9-]{0,9}", fullmatch=True), st.from_regex(r"(/[\w.%]{1,5}){0,3}", fullmatch=True))
def test_a_lock_changes_only_in_its_registries_addresses(name, path):
    lock = (
        f'[[package]]\nname = "{name}"\nsource = {{ registry = "REGISTRY" }}\n'
        f'wheels = [\n    {{ url = "FILES/{name}-1.whl", hash = "sha256:1" }},\n]\n\n'
        '[[package]]\nname = "direct"\nsource = { url = "https://c.test/d.whl" }\n'
        'wheels = [\n    { url = "https://c.test/d.whl" },\n]\n'
    )
    written = lock.replace("REGISTRY", "https://a.test/simple").replace("FILES", f"https://b.test{path}")
    assert with_mirror(written, "http://m") == lock.replace("REGISTRY", "http://m").replace("FILES", f"http://m/{name}")
