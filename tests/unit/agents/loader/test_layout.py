"""The loader follows a layout's data, so that a new version or CLI needs no change to it."""

import pickle
from dataclasses import replace

import pytest

from dryrig.agents.clis.claude.loader import LAYOUT
from dryrig.agents.loader.assembly import load
from dryrig.agents.loader.folder import Decoding
from dryrig.agents.loader.instructions import InstructionFiles
from dryrig.agents.loader.manifest import Location
from dryrig.agents.plugin import InvalidManifest
from dryrig.agents.registry import CLIS, profile_for
from support.layouts import HOOKS, MANIFEST, entry, manifest, markdown, with_guard, write


def codes(plugin):
    return [fault.code for fault in plugin.faults]


def with_hook_format(**changes):
    return replace(LAYOUT, hooks=replace(LAYOUT.hooks, **changes))


def hooks_file(event, **keys):
    return {"hooks": {event: [{"hooks": [entry(**keys)]}]}}


@pytest.mark.parametrize("cli", CLIS)
def test_a_profile_loads_hooks_by_the_dialect_that_it_runs_them_by(cli):
    profile = profile_for(cli)
    assert profile.load_layout().hooks.dialect is profile.load_hooks()
    assert profile.load_layout().title == profile.title


def test_a_version_with_a_new_event(tmp_path):
    dialect = LAYOUT.hooks.dialect
    newer = with_hook_format(dialect=replace(dialect, events={**dialect.events, "Pause": dialect.events["Stop"]}))
    write(tmp_path, {HOOKS: hooks_file("Pause")})
    assert codes(load(tmp_path, LAYOUT)) == ["unknown-event", "empty"]
    plugin = load(tmp_path, newer)
    assert (codes(plugin), [hook.event for hook in plugin.hooks]) == ([], ["Pause"])


def test_a_version_that_drops_a_malformed_guard_alone(tmp_path):
    write(tmp_path, {HOOKS: with_guard({"hooks": [entry(), entry(timeout="5")]})})
    assert load(tmp_path, LAYOUT).rejected
    plugin = load(tmp_path, with_hook_format(guard_events=()))
    assert (plugin.rejected, codes(plugin), len(plugin.hooks)) == (False, ["hook-dropped"], 2)


def test_a_version_that_accepts_a_byte_order_mark(tmp_path):
    write(tmp_path, {HOOKS: '\ufeff{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}'})
    assert "hooks-file-void" in codes(load(tmp_path, LAYOUT))
    assert len(load(tmp_path, with_hook_format(decoding=Decoding(bom=True))).hooks) == 1


@pytest.mark.parametrize(
    ("mode", "declared", "events"),
    [
        ("adds", "./more.json", ["Stop", "SessionEnd"]),
        ("replaces", "./more.json", ["SessionEnd"]),
        ("replaces", "./gone.json", []),
        ("replaces-if-usable", "./more.json", ["SessionEnd"]),
        ("replaces-if-usable", "./gone.json", ["Stop"]),
    ],
)
def test_how_a_manifest_changes_the_default_place(tmp_path, mode, declared, events):
    write(tmp_path, manifest(hooks=declared) | {HOOKS: hooks_file("Stop"), "more.json": hooks_file("SessionEnd")})
    layout = with_hook_format(plugin_hooks=Location((HOOKS,), "hooks", mode))
    assert [hook.event for hook in load(tmp_path, layout).hooks] == events


def test_a_cli_with_its_own_files_names_and_units(tmp_path):
    dialect = LAYOUT.hooks.dialect
    events = {"PreToolUse": replace(dialect.events["PreToolUse"], native_name="BeforeTool")}
    layout = replace(
        with_hook_format(dialect=replace(dialect, events=events, timeout_unit=0.001), guard_events=()),
        title="Other CLI",
        manifest=replace(LAYOUT.manifest, find=lambda root: root / "extension.json"),
        mcp=replace(
            LAYOUT.mcp, plugin_servers=Location((), "mcpServers"), plugin_server_name="{name}", tool_prefix="{name}-"
        ),
        read_instructions=InstructionFiles(files=("OTHER.md",), import_depth=1).read,
        lints=(),
    )
    files = {
        "extension.json": {"name": "kit", "mcpServers": {"db": {"command": "cat"}}},
        ".mcp.json": {"unread": {"command": "true"}},
        HOOKS: {"hooks": {"BeforeTool": [{"hooks": [entry(timeout=2000, timeot=1)]}], "PreToolUse": []}},
        "skills/a/SKILL.md": markdown(),
        "OTHER.md": "@more.md",
        "more.md": "Be brief.",
        "CLAUDE.md": "Unread.",
    }
    plugin = load(write(tmp_path, files), layout)
    assert [(hook.event, hook.timeout) for hook in plugin.hooks] == [("PreToolUse", 2)]
    assert [server.tool_prefix for server in plugin.mcp_servers] == ["db-"]
    assert [skill.name for skill in plugin.skills] == ["kit:a"]
    assert [file.path.name for file in plugin.instructions] == ["OTHER.md", "more.md"]
    assert codes(plugin) == ["unknown-event", "ignored-key"]
    assert plugin.faults[1].message == "Other CLI ignores the key 'timeot'; did you mean 'timeout'?"


def test_a_diagnostic_keeps_its_fix_apart_and_a_warning_joins_them(tmp_path):
    plugin = load(write(tmp_path, {HOOKS: hooks_file("Stop", command="sh 'a; use b.sh'"), "a; use b.sh": ""}), LAYOUT)
    (diagnostic,), (warning,) = plugin.diagnostics, plugin.warnings
    assert diagnostic.message == "the Stop hook looks for a; use b.sh in the user's project, not in the plugin"
    assert diagnostic.fix == "write ${CLAUDE_PLUGIN_ROOT}/a; use b.sh"
    assert warning == f"{diagnostic.place}: {diagnostic.message}; {diagnostic.fix}"


def test_a_warning_leaves_out_the_default_fix(tmp_path):
    plugin = load(tmp_path, LAYOUT)
    assert plugin.diagnostics[0].fix
    assert plugin.warnings[0].message == plugin.diagnostics[0].message


def test_a_rejected_manifest_carries_its_diagnostic_across_processes(tmp_path):
    with pytest.raises(InvalidManifest, match=r"ends in \.md; list each file") as raised:
        load(write(tmp_path, manifest(agents="./agents")), LAYOUT)
    diagnostic = pickle.loads(pickle.dumps(raised.value)).diagnostic
    assert (diagnostic.code, diagnostic.place) == ("plugin-rejected", raised.value.place)
    assert diagnostic.fix.startswith("list each file")


def test_replacing_a_file_voids_its_diagnostics(tmp_path):
    plugin = load(write(tmp_path, {MANIFEST: {"name": "demo", "skils": "./a"}, HOOKS: "{"}), LAYOUT)
    assert codes(plugin) == ["hooks-file-void", "empty", "ignored-key"]
    assert codes(plugin.with_files_replaced([HOOKS])) == ["ignored-key"]
