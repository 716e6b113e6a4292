"""Starts one hook as Codex does."""

from __future__ import annotations

import json
import os
import pwd
import re
from collections.abc import Mapping
from typing import Any

from dryrig.agents.clis.claude.hooks.starting import make_folder
from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput
from dryrig.core.text import quote
from dryrig.sandbox.process import CannotStart, Finished, run_process

PLUGIN_VARIABLES = ("PLUGIN_ROOT", "PLUGIN_DATA", "CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA")


def start(hook: Hook, payload: Mapping[str, Any], site: HookSite, timeout: float) -> Finished:
    if hook.kind != "command":
        what = f"the {hook.event} hook {quote(hook.command, 80)} is of type {hook.kind}"
        raise InvalidInput(f"{what}, and only the CLI can run it; use run_agent", hook.place)
    workspace, own = site.workspace, _plugin_variables(site)
    env = workspace.environment() | {"CODEX_HOME": workspace.inner_state} | own | dict(site.env)
    # A plugin's variables are replaced in the text when they have braces, even between single quotes.
    command = re.sub(r"\$\{(\w+)\}", lambda found: own.get(found[1], found[0]), hook.command)
    # Compact, and with no newline at the end, so that a shell's `read` fails on it.
    body = json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
    try:
        return run_process(workspace, [_shell(site), "-c", command], env=env, timeout=timeout, stdin=body)
    except CannotStart as error:
        return Finished(exit_code=1, stdout="", stderr=f"Failed to run: {error}", duration_ms=0.0, stopped=None)


def _shell(site: HookSite) -> str:
    """Codex takes the shell of the user's account, whatever $SHELL says."""
    fallback = site.workspace.environment()["SHELL"]
    try:
        own = "" if site.workspace.confined else pwd.getpwuid(os.getuid()).pw_shell
    except KeyError:
        return fallback
    return own if os.path.basename(own) in ("bash", "zsh", "sh") and os.path.isfile(own) else fallback


def _plugin_variables(site: HookSite) -> dict[str, str]:
    if not site.plugin_root:
        return {}
    name = re.sub("[^A-Za-z0-9_-]", "-", site.plugin_name or os.path.basename(site.plugin_root))
    data = f"plugins/data/{name[:200]}-local"
    make_folder(site.workspace.state, data)
    folders = {"ROOT": site.plugin_root, "DATA": f"{site.workspace.inner_state}/{data}"}
    return {variable: folders[variable[-4:]] for variable in PLUGIN_VARIABLES}
