"""Starts one hook as the CLI does."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dryrig.agents.hook_rules import HookSite
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput
from dryrig.core.text import quote
from dryrig.process.launch import CannotStart, Finished, run_process

_PLUGIN_VARIABLES = ("CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA")
WITH_ENV_FILE = ("Setup", "SessionStart", "CwdChanged", "FileChanged")


def start(hook: Hook, payload: Mapping[str, Any], site: HookSite, timeout: float) -> Finished:
    # As JavaScript writes it: compact, and not escaped to ASCII. Hooks that grep their input depend on both.
    body = json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
    if hook.kind == "http":
        from dryrig.agents.claude.hooks.web import post, post_from_sandbox

        if site.workspace.confined:
            return post_from_sandbox(hook, body, site.env, timeout, site.workspace.egress)
        # A local server may read the transcript.
        site.workspace.supervisor.settle()
        return post(hook, body, site.env, timeout)
    if hook.kind != "command":
        what = f"the {hook.event} hook {quote(hook.command, 80)} is of type {hook.kind}"
        raise InvalidInput(f"{what}, and only the CLI can run it; use run_agent", hook.place)
    env = _environment(hook, payload, site)
    words = [hook.command, *(hook.args or ())]
    for name in _PLUGIN_VARIABLES:
        if name not in env and any(f"${{{name}}}" in word for word in words):
            return _not_run(f"${{{name}}} exists only for a plugin's hooks; pass a hook from load_plugin, or set env")
    if any("${user_config." in word for word in words):
        return _not_run("it refers to a plugin option, ${user_config...}, and no option is set")
    if hook.args is not None:
        names = "|".join(name for name in (*_PLUGIN_VARIABLES, "CLAUDE_PROJECT_DIR") if name in env)
        argv = [re.sub(rf"\$\{{({names})\}}", lambda found: env[found[1]], word) for word in words]
    elif hook.entry.get("shell") == "powershell":
        if not shutil.which("pwsh", path=env["PATH"]):
            return _not_run("it asks for PowerShell, and pwsh is not on PATH")
        argv = ["pwsh", "-NoProfile", "-NonInteractive", "-Command", hook.command]
    else:
        argv = ["/bin/sh", "-c", hook.command]
    try:
        # The CLI hands its hooks sockets, so /dev/stdin and /dev/stderr cannot be opened there either.
        return run_process(site.workspace, argv, env=env, timeout=timeout, stdin=body + b"\n", sockets=True)
    except CannotStart as error:
        return _not_run(str(error))


def _not_run(why: str) -> Finished:
    return Finished(exit_code=1, stdout="", stderr=f"Failed to run: {why}", duration_ms=0.0, stopped=None)


def _environment(hook: Hook, payload: Mapping[str, Any], site: HookSite) -> dict[str, str]:
    workspace = site.workspace
    env = workspace.environment() | {
        "CLAUDECODE": "1",
        "CLAUDE_CODE_ENTRYPOINT": "sdk-cli",
        "CLAUDE_CODE_SESSION_ID": re.sub("[^ -~]", "", payload["session_id"]),
        "CLAUDE_CONFIG_DIR": workspace.inner_state,
        "CLAUDE_PROJECT_DIR": site.project_root,
    }
    if hook.event in WITH_ENV_FILE:
        make_folder(workspace.state, "session-env")
        env["CLAUDE_ENV_FILE"] = f"{workspace.inner_state}/session-env/{hook.event.lower()}-hook-0.sh"
    if site.plugin_root:
        name = re.sub("[^A-Za-z0-9_-]", "-", site.plugin_name or os.path.basename(site.plugin_root))
        data = f"plugins/data/{name[:200]}-inline"
        make_folder(workspace.state, data)
        env |= {"CLAUDE_PLUGIN_ROOT": site.plugin_root, "CLAUDE_PLUGIN_DATA": f"{workspace.inner_state}/{data}"}
    return env | dict(site.env)


def make_folder(folder: Path, path: str) -> None:
    """An earlier hook may have left a link in the way, and we must not follow it out of the sandbox."""
    with contextlib.suppress(OSError):
        for name in path.split("/"):
            folder /= name
            if folder.is_symlink():
                return
            folder.mkdir(exist_ok=True)
