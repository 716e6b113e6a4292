"""What is wrong with a hook's command line under Codex, as far as reading shows."""

from __future__ import annotations

import dataclasses
import re

from dryrig.agents.clis.codex.hooks.matching import absent_tools, why_never
from dryrig.agents.clis.codex.hooks.tools import why_absent
from dryrig.agents.loader.folder import Folder
from dryrig.agents.loader.scripts import check_hook_command
from dryrig.agents.plugin import Hook

_PROJECT_PATH = re.compile(r"""\$(?:\{CLAUDE_PROJECT_DIR\}|CLAUDE_PROJECT_DIR\b)"?/""")
_ROOT = re.compile(r"\$(?:\{(?:CLAUDE_)?PLUGIN_ROOT\}|(?:CLAUDE_)?PLUGIN_ROOT\b)")


def check_hook(folder: Folder, hook: Hook) -> None:
    place = hook.place or folder.root
    if reason := why_never(hook):
        folder.warn("never-fires", "error", f"the {hook.event} hook never fires: {reason}", place)
    elif absent := absent_tools(hook):
        folder.warn("unsupported", "note", f"part of the matcher is idle: {why_absent(absent[0])}", place)
    command, subject = hook.command, f"the {hook.event} hook"
    if _PROJECT_PATH.search(command) and not re.search(r"CLAUDE_PROJECT_DIR(=|:-)|-[nz] \W*CLAUDE_PROJ", command):
        message = f"{subject} starts a path with $CLAUDE_PROJECT_DIR, which Codex does not set"
        folder.warn("unset-variable", "error", f"{message}; write ${{CLAUDE_PROJECT_DIR:-$PWD}}", place)
    elif hook.plugin_root is None and _ROOT.search(command):
        message = f"{subject} fails: only a plugin has a root; use a path relative to the project"
        folder.warn("no-plugin-root", "error", message, place)
    elif "${user_config." in command:
        message = f"{subject} fails: Codex has no plugin options; use an environment variable"
        folder.warn("unset-variable", "error", message, place)
    else:
        # Codex puts the root into the text itself, so single quotes do no harm to it.
        command = re.sub(r"'(\$\{(?:CLAUDE_)?PLUGIN_ROOT\}[^'\"$`]*)'", r'"\1"', command)
        command = _ROOT.sub(lambda _: "${CLAUDE_PLUGIN_ROOT}", command)
        check_hook_command(folder, dataclasses.replace(hook, command=command))
