"""Checks for files of a plugin or project that exist, but that Claude Code does not install, load or find."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from dryrig.agents.components import Review
from dryrig.agents.loader.common_format import HOOKS_FILE, MANIFEST_DECODING, PLUGIN_ROOT
from dryrig.agents.loader.components import MAX_BYTES
from dryrig.agents.loader.folder import Folder
from dryrig.agents.loader.scripts import rooting
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.rules import components, layout, notes, rule_of, startup
from dryrig.sandbox.trees import read_regular_file

_MAX_FILES = 200
_SMALL_FILE = 100_000
_CONFIG_SUFFIXES = (".json", ".jsonc", ".json5", ".yaml", ".yml", ".toml")
_HOOK_SCRIPT = re.compile(r"hookSpecificOutput|\btool_input\b|stop_hook_active")
_NOT_MEANT_TO_LOAD = re.compile(
    r"(?i)example|sample|template|snippet|schema|disabled|test|codex|cursor|gemini|copilot|settings|marketplace"
)
# Besides the rules that unload hooks or servers, these may already explain why none loads.
_EXPLANATIONS = (
    layout.MISPLACED,
    layout.MISSING_PATH,
    layout.PATH_OUTSIDE,
    layout.IGNORED_IN_PLUGIN,
    layout.IGNORED_KEY,
    startup.HOOKS_DISABLED,
)
_OWN_PATH = re.compile(r"(?:\./)?(?!package|tsconfig|pyproject)[a-z][\w./-]{1,100}\.\w+")
_PROJECT_ONLY_SETTINGS = ("permissions", "env", "mcpServers", "statusLine", "model")
# Beside one of these files, a CLAUDE.md is probably meant for the plugin's developers.
_DEVELOPMENT_FILES = re.compile(r"\.git.*|\.claude|README.*|package\.json|pyproject\.toml|Makefile|tests?|AGENTS\.md")
_FOR_DEVELOPERS = re.compile(r"(?im)^#.*\b(?:contribut|develop|maintain)|\bplugin\.json\b")


def check_what_is_not_installed(review: Review) -> None:
    """Report the settings, components and instructions that a plugin has in places that only work in a project."""
    plugin, root = review.plugin, review.root
    if plugin.kind != "plugin":
        return
    with contextlib.suppress(InvalidInput):
        document = Folder(root).read_object(root / "settings.json", MANIFEST_DECODING)
        for key in filter(document.data.get, _PROJECT_ONLY_SETTINGS):
            message, fix = f"a plugin's settings.json cannot set `{key}`", "ask users to put it in their own settings"
            review.report(layout.IGNORED_IN_PLUGIN, message, document.place((key,)), severity="warning", fix=fix)

    has_hooks = any(hook.plugin_root == root for hook in plugin.hooks)
    has_unread_parts = plugin.rejected or any(found.code == notes.NOT_INSPECTED.code for found in plugin.diagnostics)
    has_others = plugin.mods or any(style.scope == "plugin" for style in plugin.output_styles)
    has_hooks = has_hooks or any(line.plugin_root for line in plugin.status_lines)
    brings_anything = (
        has_hooks or has_unread_parts or has_others or plugin.mcp_servers or any(plugin.components("plugin"))
    )
    if not brings_anything and (plugin.hooks or any(plugin.components())):
        message = "all of this plugin's parts are in .claude/, so installing it brings nothing"
        fix = "move them to skills/, commands/, agents/ and hooks/hooks.json at its root"
        review.report(layout.MISPLACED, message, root / ".claude", fix=fix)

    instructions = root / "CLAUDE.md"
    if os.path.isfile(instructions) and not any(map(_DEVELOPMENT_FILES.fullmatch, os.listdir(root))):
        text = Folder(root).read_any_text(instructions, MAX_BYTES) or ""
        if not _is_used(review, instructions) and not _FOR_DEVELOPERS.search(text):
            message = "a plugin's CLAUDE.md never reaches the model"
            fix = "move it into a skill, or print it on SessionStart"
            review.report(layout.IGNORED_IN_PLUGIN, message, instructions, severity="warning", fix=fix)


def check_undeclared_files(review: Review) -> None:
    """Report a plugin's hooks or servers that nothing declares, unless another diagnostic explains their absence."""
    plugin = review.plugin
    rules = [rule_of(diagnostic) for diagnostic in plugin.diagnostics if diagnostic.severity != "note"]
    is_explained = any(rule.unloads in ("hook", "mcp") or rule in _EXPLANATIONS for rule in rules)
    if plugin.kind != "plugin" or plugin.rejected or is_explained:
        return
    for path, message, fix in _undeclared_files(review):
        # Another tool's manifest may load it, or the README may tell users to install it by hand.
        others = _texts(review, (*review.root.glob(".*-plugin/plugin.json"), review.root / "README.md")).values()
        if not _is_used(review, path) and not any(path.name in text for text in others):
            review.report(layout.MISPLACED, message, path, severity="warning", cause="undeclared", fix=fix)


def _undeclared_files(review: Review) -> Iterator[tuple[Path, str, str]]:
    """Yield each file with its message and fix. If some of its kind load, a file is probably for another tool."""
    plugin, root = review.plugin, review.root
    texts = _texts(review, (path for name in ("hooks", ".claude-plugin", "") for path in review.entries(root / name)))
    texts = {path: text for path, text in texts.items() if not _NOT_MEANT_TO_LOAD.search(path.name)}
    configs = {
        path: text for path, text in texts.items() if path.suffix in _CONFIG_SUFFIXES and path.name != "plugin.json"
    }
    if not plugin.hooks and not os.path.exists(root / HOOKS_FILE):
        event_key = re.compile(rf"""\b(?:{"|".join(review.dialect.events)})["']?\s*[:=\]]""")
        tables = [path for path, text in configs.items() if event_key.search(text) and "command" in text]
        yield from ((path, "these hooks never load", f"move them to {HOOKS_FILE}") for path in tables)
        candidates = (path for path in texts if path.parent.name == "hooks" and path.suffix != ".md")
        script = next((path for path in candidates if _HOOK_SCRIPT.search(texts[path])), None)
        if script and not tables:
            yield script, "this hook never runs, since nothing declares it", f"list it in {HOOKS_FILE}"
    if not plugin.mcp_servers:
        for path, text in configs.items():
            if "mcpServers" in text and "CLAUDE_PLUGIN_ROOT" in text:
                yield path, "these servers never load", "move them to .mcp.json"


def _is_used(review: Review, path: Path) -> bool:
    """Return whether a component, a hook or a hook's script names the file."""
    bodies = [component.body for _, component in review.plugin.components()]
    commands = " ".join(hook.command_text for hook in review.plugin.hooks)
    scripts = (review.root / name for name in re.findall(r'PLUGIN_ROOT\}?"?/([\w./-]+)', commands))
    return any(path.name in text for text in (commands, *bodies, *_texts(review, scripts).values()))


def check_relative_scripts(review: Review) -> None:
    """Report a project's hooks that name their script by a relative path. A hook starts where the agent's shell is."""
    for hook in review.plugin.hooks:
        if review.plugin.kind != "project" or hook.kind != "command" or hook.event in ("Setup", "SessionStart"):
            continue
        try:
            words = [hook.command, *hook.args] if hook.args is not None else shlex.split(hook.command[:2_000])
        except ValueError:
            continue
        script = next((word for word in words[:3] if _is_relative_script(review.root, word)), None)
        if script and "cd" not in words:
            message = f"the {hook.event} hook does not find {shorten(script, 80)} once the agent has changed folder"
            fix = f'write "$CLAUDE_PROJECT_DIR"/{shorten(script.removeprefix("./"), 80)}'
            edits = rooting(hook.command if hook.args is None else None, script, "${CLAUDE_PROJECT_DIR}")
            file = hook.place.file if hook.place and edits else ""
            review.report(
                startup.RELATIVE_PATH,
                message,
                hook.place,
                severity="warning",
                fix=fix,
                edits=edits,
                latent="cd",
                shared=file,
            )


def _is_relative_script(root: Path, word: str) -> bool:
    is_path = re.fullmatch(r"[\w.][\w./-]*", word) and re.search(r"/|\.(?:sh|py|[cm]?[jt]s|rb|pl)$", word)
    return bool(is_path) and os.path.isfile(root / word)


def check_unexpanded_paths(review: Review) -> None:
    """Report paths that reach a program as they are written, with no shell or CLI to complete them."""
    for hook in (hook for hook in review.plugin.hooks if hook.args is not None):
        for word in (hook.command, *(hook.args or ())):
            if found := re.match(r"\$(CLAUDE_(?:PLUGIN_ROOT|PLUGIN_DATA|PROJECT_DIR))/\S*$", word):
                message = f"the {hook.event} hook has `args`, so no shell expands ${found[1]}"
                braced = f"${{{found[1]}}}"
                swap = word, braced + word[found.end(1) :]
                review.report(components.UNEXPANDED_VARIABLE, message, hook.place, fix=f"write {braced}", swap=swap)
    for server in review.plugin.mcp_servers:
        env = server.config.get("env")
        if server.scope != "plugin" or not isinstance(env, Mapping):
            continue
        for name, value in env.items():
            if _OWN_PATH.fullmatch(str(value)) and os.path.isfile(review.root / value):
                message = (
                    f"the MCP server {server.name!r} starts in the user's project, so {name} does not lead to {value}"
                )
                fix = f"write {PLUGIN_ROOT}/{value.removeprefix('./')}"
                edits = rooting(None, value, PLUGIN_ROOT)
                review.report(startup.RELATIVE_PATH, message, server.place, severity="warning", fix=fix, edits=edits)


def _texts(review: Review, paths: Iterable[Path]) -> dict[Path, str]:
    files = (path for path in islice(paths, _MAX_FILES) if os.path.isfile(path) and review.contains(path))
    return {path: read_regular_file(path, _SMALL_FILE) or "" for path in files}
