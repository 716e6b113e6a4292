"""load_plugin against what the real CLI registers, offers and runs."""

import contextlib
import re

import pytest

from dryrig import InvalidInput, RunError, load_plugin, run_agent
from support.layouts import (
    DEFAULTS,
    MANIFEST,
    PLUGINS,
    PROJECTS,
    REJECTED_MANIFESTS,
    SETTINGS,
    SETTINGS_FILES,
    markdown,
    write,
)

# The CLI would shorten a long list of skills.
ROOMY = {"SLASH_COMMAND_TOOL_CHAR_BUDGET": "200000"}


def observe(**arguments):
    try:
        return run_agent("hello", sandbox=False, env=ROOMY, strict=False, **arguments)
    except RunError as error:
        if error.trace is None:
            raise
        return error.trace


@pytest.fixture(scope="module")
def bare():
    return observe()


def listed(trace):
    """The skills, commands and agents that the model is told of, with their descriptions."""
    return dict(re.findall(r"^- (\S+?)(?: \(\S+\))?: (.*)", trace.model_requests[0].text, re.MULTILINE))


def marks(texts):
    return {mark for text in texts for mark in re.findall(r"mark-\w+", text)}


def compare(plugin, trace, bare):
    callables, session = plugin.skills + plugin.commands, trace.session
    # A project's skill with `paths` appears only once a matching file is read.
    waiting = {skill.name for skill in plugin.skills if skill.scope == "project" and "paths" in skill.front_matter}
    invocable = {part.name for part in callables if part.user_invocable and " " not in part.name} - waiting
    assert set(session.commands) - set(bare.session.commands) == invocable
    assert set(session.agents) - set(bare.session.agents) == {agent.name for agent in plugin.agents}
    assert set(session.mcp_servers) == {server.registered_name for server in plugin.mcp_servers}
    if not trace.model_requests:
        assert any(warning.severity == "error" for warning in plugin.warnings)
        return
    offered = {name: text for name, text in listed(trace).items() if name not in listed(bare)}
    expected = [part for part in callables + plugin.agents if part.offered and " " not in part.name]
    assert offered.keys() == {part.name for part in expected}
    for part in expected:
        if re.fullmatch(r"[ -;=?-~]+", part.description):
            assert offered[part.name].startswith(part.description), part.path
    predicted = [hook.command for hook in plugin.hooks if hook.event == "SessionStart"]
    predicted += [file.text for file in plugin.instructions if not file.paths]
    assert marks([trace.model_requests[0].text]) == marks(predicted)


@pytest.mark.parametrize("layout", PLUGINS)
def test_plugin(layout, tmp_path, bare):
    root = write(tmp_path / "folder", PLUGINS[layout])
    plugin, trace = load_plugin(root), observe(plugin_dir=root)
    assert (plugin.name not in trace.session.plugins) == plugin.rejected
    compare(plugin, trace, bare)


@pytest.mark.parametrize("layout", PROJECTS)
def test_project(layout, tmp_path, bare):
    root = write(tmp_path / "folder", PROJECTS[layout])
    compare(load_plugin(root), observe(plugin=root), bare)


@pytest.mark.parametrize(
    "manifest", [manifest for manifest, _ in REJECTED_MANIFESTS], ids=lambda value: str(value)[-30:]
)
def test_a_manifest_that_we_reject_is_rejected_by_the_cli(manifest, tmp_path, bare):
    root = write(tmp_path / "demo", DEFAULTS | {MANIFEST: manifest})
    with pytest.raises(InvalidInput):
        load_plugin(root)
    assert observe(plugin_dir=root).session.plugins == bare.session.plugins


@pytest.mark.parametrize(("content", "void"), SETTINGS_FILES)
def test_settings_that_are_dropped_whole(content, void, tmp_path):
    root = write(tmp_path, {SETTINGS: content})
    assert ("settings-void" in [warning.code for warning in load_plugin(root).warnings]) == void
    with pytest.raises(RunError, match="drops all of") if void else contextlib.nullcontext():
        run_agent("hello", plugin=root, sandbox=False)


@pytest.mark.parametrize("scope", ["plugin", "project"])
def test_hooks_in_front_matter(scope, tmp_path):
    def with_hook(mark, more=""):
        hook = f"      - type: command\n        command: echo mark-{mark}"
        return markdown(f"name: {mark}\nhooks:\n  PreToolUse:\n    - hooks:\n{hook}{more}")

    files = {
        "skills/good/SKILL.md": with_hook("good"),
        "skills/repaired/SKILL.md": with_hook("repaired", "\nnote: a: b"),
        "skills/stop/SKILL.md": with_hook("stop", "\n  Stop:\n    - hooks: 7"),
        "skills/guard/SKILL.md": with_hook("guard", "\n      - type: script"),
        "commands/command.md": with_hook("command"),
    }
    root = write(
        tmp_path / "demo", {(".claude/" if scope == "project" else "") + name: text for name, text in files.items()}
    )
    plugin = load_plugin(root)
    script = [{"tool": "Skill", "input": {"skill": part.name}} for part in plugin.skills + plugin.commands]
    script.append({"tool": "Bash", "input": {"command": "true"}})
    source = {"plugin_dir" if scope == "plugin" else "plugin": root}
    trace = observe(script=script, allowed_tools=["Skill", "Bash"], **source)
    assert marks(hook.stdout for hook in trace.hooks) == marks(hook.command for hook in plugin.hooks) >= {"mark-good"}
