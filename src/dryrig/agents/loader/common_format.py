"""The plugin format that Claude Code introduced, and that other CLIs also read."""

import os
from pathlib import Path

from dryrig.agents.loader.folder import Decoding, Folder, listed
from dryrig.agents.plugin import Scope
from dryrig.core.diagnostics import Severity
from dryrig.core.errors import InvalidInput
from dryrig.core.text import count
from dryrig.rules import layout, plugins

MANIFEST = ".claude-plugin/plugin.json"
MARKETPLACE = ".claude-plugin/marketplace.json"
HOOKS_FILE = "hooks/hooks.json"
SERVERS_FILE = ".mcp.json"
SKILL_FILE = "SKILL.md"
# The format's variables are named PREFIX + PLUGIN_ROOT, PLUGIN_DATA, PROJECT_DIR or SKILL_DIR.
VARIABLE_PREFIX = "CLAUDE_"
PLUGIN_ROOT = "${CLAUDE_PLUGIN_ROOT}"
# How the format's manifests and marketplaces are encoded.
MANIFEST_DECODING = Decoding(bom=True, invalid_bytes=True)
# The keys of a manifest that a marketplace's entry may declare on the plugin's behalf.
COMPONENT_KEYS = ("skills", "commands", "agents", "hooks", "mcpServers", "lspServers", "outputStyles")

_PLUGIN_FILES = (MANIFEST, HOOKS_FILE, SKILL_FILE, "skills/SKILL.md")
_PROJECT_FILES = (".claude", "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md")
_MARKDOWN_FOLDERS = ("agents", "commands", "skills", "output-styles", ".claude-plugin")


def kind_of(root: Path) -> Scope:
    """Return whether a folder is a plugin, with or without a manifest, or a project. It reads no file's content."""
    if has_any(root, *_PLUGIN_FILES) or _has_match(root, "skills/*/SKILL.md"):
        return "plugin"
    # Ordinary code also has the folders below, so they prove nothing beside a project's files.
    if has_any(root, *_PROJECT_FILES):
        return "project"
    if any(_has_match(root, f"{name}/**/*.md") for name in _MARKDOWN_FOLDERS):
        return "plugin"
    # A lone .mcp.json works either way, but a plugin's may lack the wrapper and refer to the plugin's root.
    return "plugin" if has_any(root, SERVERS_FILE, ".lsp.json") and not has_any(root, ".git") else "project"


def find_manifest(root: Path) -> Path | None:
    return root / MANIFEST if has_any(root, MANIFEST) else None


def has_any(root: Path, *names: str) -> bool:
    """Return whether any of these paths exists below `root`. A broken link counts."""
    return any(os.path.lexists(root / name) for name in names)


def _has_match(root: Path, pattern: str) -> bool:
    try:
        return any(root.glob(pattern))
    except (OSError, RecursionError):
        return False


def plugins_inside(folder: Folder) -> list[str]:
    """Return the subfolder of each plugin that the folder's marketplace lists, or that is at its top or in plugins/."""
    root = folder.root
    entries = None
    if has_any(root, MARKETPLACE):
        try:
            entries = folder.read_object(root / MARKETPLACE, MANIFEST_DECODING).data.get("plugins")
        except InvalidInput as error:
            folder.report(layout.UNREADABLE_FILE, error.cause, error.place, severity="warning")
    found = [_source_of(entry) for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
    for parent in (root, root / "plugins"):
        found += [folder.relative(path) for path in folder.entries(parent) if os.path.isfile(path / MANIFEST)]
    return [name for name in dict.fromkeys(found) if name != "."]


def _source_of(entry: dict[str, object]) -> str:
    source = entry.get("source")
    return os.path.normpath(source) if isinstance(source, str) else f"{entry.get('name')} (remote)"


def report_plugins_inside(folder: Folder, severity: Severity) -> bool:
    """Report the plugins that a folder holds or lists, and return whether there are any."""
    if inside := plugins_inside(folder):
        message = (
            f"this folder is not a plugin, but holds or lists {count(len(inside), 'plugin')}: {listed(inside, 200)}"
        )
        fix = "load one by its folder (after # in a remote source)"
        folder.report(plugins.MARKETPLACE, message, severity=severity, fix=fix)
    return bool(inside)
