"""The loader follows a layout's data, so that a new version or CLI needs no change to it."""

import pickle
from dataclasses import replace

import pytest

from dryrig.agents.loader.assembly import load
from dryrig.agents.loader.folder import Decoding
from dryrig.agents.plugin import InvalidManifest
from dryrig.agents.registry import CLIS, profile_for
from dryrig.audit.components import declared, review, static_review
from support.layouts import HOOKS, MANIFEST, SETTINGS, entry, manifest, with_guard, write

CLAUDE = profile_for("claude")


def codes(plugin):
    return [fault.code for fault in plugin.faults]


def with_layout(profile=CLAUDE, **changes):
    return replace(profile, layout=replace(profile.load_layout(), **changes))


def with_event(profile, name):
    dialect = profile.load_hooks()
    return replace(profile, hooks=replace(dialect, events={**dialect.events, name: dialect.events["Stop"]}))


def hooks_file(event, **keys):
    return {"hooks": {event: [{"hooks": [entry(**keys)]}]}}


@pytest.mark.parametrize("cli", CLIS)
def test_a_version_with_a_new_event_replaces_only_its_hooks(tmp_path, cli):
    write(tmp_path, {HOOKS: hooks_file("Pause")})
    assert codes(load(tmp_path, profile_for(cli))) == ["unknown-event", "empty"]
    plugin = load(tmp_path, with_event(profile_for(cli), "Pause"))
    assert (codes(plugin), [hook.event for hook in plugin.hooks]) == ([], ["Pause"])


@pytest.mark.parametrize("cli", CLIS)
def test_a_new_event_loads_from_a_project_too(tmp_path, cli):
    write(tmp_path, dict.fromkeys((SETTINGS, ".codex/hooks.json"), hooks_file("Pause")))
    assert [hook.event for hook in load(tmp_path, with_event(profile_for(cli), "Pause")).hooks] == ["Pause"]


def test_the_review_follows_the_events_and_tools_of_a_new_version(tmp_path, monkeypatch):
    def reviewed(profile):
        monkeypatch.setattr(static_review, "profile_for", lambda cli: profile)
        return sorted(found.code for found in review(load(tmp_path, profile)) if found.severity != "note")

    hooks = {"Pause": [{"matcher": "x", "hooks": [entry()]}], "PreToolUse": [{"matcher": "Fly", "hooks": [entry()]}]}
    write(tmp_path, {HOOKS: {"hooks": hooks}})
    dialect = CLAUDE.load_components()
    rules = replace(dialect.review, tools=("Fly",))
    newer = replace(with_event(CLAUDE, "Pause"), components=replace(dialect, review=rules))
    assert reviewed(CLAUDE) == ["never-fires", "unknown-event"]
    assert reviewed(newer) == ["ignored-key"]


@pytest.mark.parametrize("cli", CLIS)
def test_a_version_with_a_new_key_for_hooks(tmp_path, cli):
    profile = profile_for(cli)
    required, types = profile.load_layout().hook_types["command"]
    newer = with_layout(profile, hook_types={"command": (required, {**types, "retries": int})})
    write(tmp_path, {HOOKS: hooks_file("Stop", retries=2)})
    assert "ignored-key" in [found.code for found in load(tmp_path, profile).diagnostics]
    assert "ignored-key" not in [found.code for found in load(tmp_path, newer).diagnostics]


def test_a_version_with_a_new_setting_and_a_new_type_of_server(tmp_path):
    layout = CLAUDE.load_layout()
    newer = with_layout(
        setting_types={**layout.setting_types, "speed": int}, server_types={"quic": layout.server_types["http"]}
    )
    write(tmp_path, {SETTINGS: {"speed": "high"}, ".mcp.json": {"mcpServers": {"db": {"type": "quic", "url": "x"}}}})
    assert codes(load(tmp_path, CLAUDE)) == ["mcp-server-dropped"]
    assert codes(load(tmp_path, newer)) == ["settings-void"]


def test_a_version_with_another_settings_file_loads_and_reviews_it(tmp_path, monkeypatch):
    newer = with_layout(settings_files=(".claude/team.json",))
    monkeypatch.setattr(declared, "profile_for", lambda cli: newer)
    write(tmp_path, {".claude/team.json": {"permissions": {"deny": ["bash(rm *)"]}}})
    [rules], _ = declared.read_declarations(load(tmp_path, newer))
    assert [found.code for found in rules.read.findings] == ["unknown-tool"]


def test_a_version_that_drops_a_malformed_guard_alone(tmp_path):
    write(tmp_path, {HOOKS: with_guard({"hooks": [entry(), entry(timeout="5")]})})
    assert load(tmp_path, CLAUDE).rejected
    plugin = load(tmp_path, with_layout(guard_events=()))
    assert (plugin.rejected, codes(plugin), len(plugin.hooks)) == (False, ["hook-dropped"], 2)


def test_a_version_that_accepts_a_byte_order_mark(tmp_path):
    write(tmp_path, {HOOKS: '\ufeff{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}'})
    assert "hooks-file-void" in codes(load(tmp_path, CLAUDE))
    assert len(load(tmp_path, with_layout(hooks_decoding=Decoding(bom=True))).hooks) == 1


@pytest.mark.parametrize(
    ("cli", "declared", "events"),
    [
        ("claude", "./more.json", ["Stop", "SessionEnd"]),
        ("claude", "./gone.json", ["Stop"]),
        ("codex", "./more.json", ["SessionEnd"]),
        ("codex", "./gone.json", []),
        ("codex", "more.json", ["Stop"]),
    ],
)
def test_how_a_manifest_changes_the_default_place(tmp_path, cli, declared, events):
    write(tmp_path, manifest(hooks=declared) | {HOOKS: hooks_file("Stop"), "more.json": hooks_file("SessionEnd")})
    assert [hook.event for hook in load(tmp_path, profile_for(cli)).hooks] == events


def test_a_diagnostic_keeps_its_fix_apart_and_a_warning_joins_them(tmp_path):
    plugin = load(write(tmp_path, {HOOKS: hooks_file("Stop", command="sh 'a; use b.sh'"), "a; use b.sh": ""}), CLAUDE)
    (diagnostic,), (warning,) = plugin.diagnostics, plugin.warnings
    assert diagnostic.message == "the Stop hook looks for a; use b.sh in the user's project, not in the plugin"
    assert diagnostic.fix == "write ${CLAUDE_PLUGIN_ROOT}/a; use b.sh"
    assert warning == f"{diagnostic.place}: {diagnostic.message}; {diagnostic.fix}"


def test_a_warning_leaves_out_the_default_fix(tmp_path):
    plugin = load(tmp_path, CLAUDE)
    assert plugin.diagnostics[0].fix
    assert plugin.warnings[0].message == plugin.diagnostics[0].message


def test_a_rejected_manifest_carries_its_diagnostic_across_processes(tmp_path):
    with pytest.raises(InvalidManifest, match=r"ends in \.md; list each file") as raised:
        load(write(tmp_path, manifest(agents="./agents")), CLAUDE)
    diagnostic = pickle.loads(pickle.dumps(raised.value)).diagnostic
    assert (diagnostic.code, diagnostic.place) == ("plugin-rejected", raised.value.place)
    assert diagnostic.fix.startswith("list each file")


def test_replacing_a_file_voids_its_diagnostics(tmp_path):
    plugin = load(write(tmp_path, {MANIFEST: {"name": "demo", "skils": "./a"}, HOOKS: "{"}), CLAUDE)
    assert codes(plugin) == ["hooks-file-void", "empty", "ignored-key"]
    assert codes(plugin.with_files_replaced([HOOKS])) == ["ignored-key"]
