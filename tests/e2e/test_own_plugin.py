"""dryrig's own Claude Code plugin, tested with dryrig."""

import json
import os
import re
import shutil
import subprocess

import pytest

import dryrig as package
from dryrig import checks, load_plugin, run_hook
from support import REPOSITORY, dryrig, write
from support.endpoints import endpoint

PLUGIN = REPOSITORY / "plugin"
LOCK = "dryrig.lock.json"
TRIGGER = {"id": "notes", "trigger": {"skill": "notes", "prompts": ["write notes"]}}

pytestmark = pytest.mark.needs("git")


def repository(folder, files, tracked):
    write(folder, files)
    for step in (["init", "-q"], ["add", "--", *tracked]):
        subprocess.run(["git", *step], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    files = {
        f"app/{LOCK}": {"files": {"tests/plain.yaml": "1a", "../shared/named/SKILL.md": "2b"}},
        "app/skills/SKILL.md": "",
        'app/-odd "é" $(touch made) \\/SKILL.md': "",
        "app/tests/trigger.dryrig.json": json.dumps(TRIGGER),
        "app/tests/selection.yml": "- id: a\n  selection:\n    prompts: {notes: [write notes]}",
        "app/tests/ab.dryrig.yaml": "id: a\nab: {prompts: [go], arms: {old: {}, new: {}}}",
        "app/tests/plain.yaml": "id: a\nagent: {prompt: go}",
        "app/tests/scripted.dryrig.yaml": "id: a\nagent: {prompt: go, script: [done]}",
        "app/ci.yml": "id: a\ntrigger: [main]",
        "app/README.md": json.dumps(TRIGGER),
        "app/NOT-SKILL.md": "",
        "shared/named/SKILL.md": "",
        "shared/other/SKILL.md": "",
        f"draft/{LOCK}": {},
        "draft/SKILL.md": "",
    }
    return repository(tmp_path_factory.mktemp("project"), files, [f"app/{LOCK}"])


def reminded(folder, path, **options):
    # The edited text names another file, which the hook must not take for the edited one.
    edit = {"content": '{"file_path": "app/skills/SKILL.md"}', "file_path": f"{folder}/{path}"}
    event = {"hook_event_name": "PostToolUse", "tool_name": "Write", "tool_input": edit}
    hook = run_hook(load_plugin(PLUGIN), event, cwd=folder, trusted=True, watch_files=True, **options)
    hook.expect(checks.allowed(), checks.exit_code(0))
    assert (hook.files_written, hook.home_written, hook.stderr) == ([], (), "")
    assert bool(hook.stdout) == ("dryrig eval --update" in hook.model_text)
    return bool(hook.stdout)


def test_only_what_a_tracked_lock_covers_brings_the_reminder(project):
    files = [str(path.relative_to(project)) for path in project.rglob("*.*") if ".git" not in path.parts]
    assert {path for path in [*files, "app/gone/SKILL.md"] if reminded(project, path)} == {
        "app/skills/SKILL.md",
        'app/-odd "é" $(touch made) \\/SKILL.md',
        "app/tests/trigger.dryrig.json",
        "app/tests/selection.yml",
        "app/tests/ab.dryrig.yaml",
        "app/tests/plain.yaml",
        "shared/named/SKILL.md",
    }


def test_it_is_silent_outside_a_repository(tmp_path):
    assert not reminded(write(tmp_path, {LOCK: {}, "SKILL.md": ""}), "SKILL.md")


def test_it_needs_only_common_programs_and_is_silent_without_git(project, tmp_path):
    for program in ("sh", "grep", "sed", "dirname"):
        os.symlink(shutil.which(program), tmp_path / program)
    assert not reminded(project, "app/skills/SKILL.md", env={"PATH": str(tmp_path)})
    os.symlink(shutil.which("git"), tmp_path / "git")
    assert reminded(project, "app/skills/SKILL.md", env={"PATH": str(tmp_path)})


@pytest.mark.sandbox
def test_its_own_cases_and_the_skills_examples_pass(tmp_path):
    examples = re.findall(r"^```yaml\n(.*?)^```", (PLUGIN / "skills/write-tests/SKILL.md").read_text(), re.M | re.S)
    shutil.copytree(REPOSITORY / "examples/my-plugin", tmp_path / "my-plugin")
    write(tmp_path, {f"tests/{number}.dryrig.yaml": code for number, code in enumerate(examples)})
    done = dryrig("run", PLUGIN / "tests", "tests", "--json", cwd=tmp_path)
    assert (done.returncode, json.loads(done.stdout)["summary"]["pass"]) == (0, 5), done.stdout


@pytest.mark.sandbox
def test_the_audit_passes_it(tmp_path):
    done = dryrig("audit", PLUGIN, "--strict", "--ignore", "not-exercised:hooks", "--json", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert done.returncode == 0, report
    assert sorted(component["kind"] for component in report["components"]) == ["hook", "skill"]


def test_it_installs_from_the_repository(tmp_path):
    import claude_agent_sdk

    for name in (".claude-plugin", "plugin"):
        shutil.copytree(REPOSITORY / name, tmp_path / "clone" / name)
    (home := tmp_path / "home").mkdir()
    cli = os.path.join(os.path.dirname(claude_agent_sdk.__file__), "_bundled/claude")
    with endpoint(lambda seen: "unused") as model:
        env = {"PATH": os.defpath, "HOME": str(home), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        env |= {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": model.url}
        for step in (["marketplace", "add", tmp_path / "clone"], ["install", "dryrig@dryrig"]):
            done = subprocess.run(
                [cli, "plugin", *step], cwd=home, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=120
            )
            assert done.returncode == 0, done
    (installed,) = json.loads((home / ".claude/plugins/installed_plugins.json").read_text())["plugins"]["dryrig@dryrig"]
    assert installed["version"] == package.__version__
    assert [skill.name for skill in load_plugin(installed["installPath"]).skills] == ["dryrig:write-tests"]
