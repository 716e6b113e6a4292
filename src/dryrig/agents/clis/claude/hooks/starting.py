"""Starts one hook as the CLI does."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dryrig.agents.clis.claude.hooks.options import options_named
from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput
from dryrig.core.text import quote
from dryrig.sandbox.process import CannotStart, Finished, run_process
from dryrig.sandbox.workspace import Workspace

_PLUGIN_VARIABLES = ("CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA")
WITH_ENV_FILE = ("Setup", "SessionStart", "CwdChanged", "FileChanged")


def start(hook: Hook, payload: Mapping[str, Any], site: HookSite, timeout: float) -> Finished:
    # As JavaScript writes it: compact, and not escaped to ASCII. Hooks that grep their input depend on both.
    body = json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
    project_env = hook.project_env if hook.plugin_root is None or site.plugin_is_project else {}
    if hook.kind == "http":
        from dryrig.agents.clis.claude.hooks.web import post, post_from_sandbox

        for_headers = {**project_env, **site.env}
        if site.workspace.confined:
            return post_from_sandbox(hook, body, for_headers, timeout, site.workspace.egress)
        # A local server may read the transcript.
        site.workspace.supervisor.settle()
        return post(hook, body, for_headers, timeout)
    if hook.kind != "command":
        what = f"the {hook.event} hook {quote(hook.command, 80)} is of type {hook.kind}"
        raise InvalidInput(f"{what}, and only the CLI can run it; use run_agent", hook.place)
    base, own = site.workspace.environment(), _own_variables(hook, payload, site)
    project_env = {name: value for name, value in project_env.items() if name not in own}
    env = base | project_env | own
    words = [hook.command, *(hook.args or ())]
    for name in _PLUGIN_VARIABLES:
        if name not in env and any(f"${{{name}}}" in word for word in words):
            return _not_run(f"${{{name}}} exists only for a plugin's hooks; pass a hook from load_plugin, or set env")
    if options_named(hook) and hook.args is None:
        return _not_run("Claude Code refuses ${user_config...} in a hook without `args`")
    if options_named(hook):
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
        with _with_variables(argv, project_env, site.workspace) as argv:
            outer = base | own if site.workspace.confined else env
            # The CLI hands its hooks sockets, so /dev/stdin and /dev/stderr cannot be opened there either.
            return run_process(site.workspace, argv, env=outer, timeout=timeout, stdin=body + b"\n", sockets=True)
    except CannotStart as error:
        return _not_run(str(error))


@contextlib.contextmanager
def _with_variables(argv: list[str], variables: Mapping[str, str], workspace: Workspace) -> Iterator[list[str]]:
    """A confined command line that sets `variables` once it is inside.

    Bubblewrap runs on the host with the command's environment, where a project's LD_PRELOAD would be a way out, and
    every user of the host can read its arguments. So they travel in a file.
    """
    if not variables or not workspace.confined:
        yield argv
        return
    exports = [f"command export {shlex.quote(f'{name}={value}')} 2>/dev/null\n" for name, value in variables.items()]
    descriptor, path = tempfile.mkstemp(prefix="env-", dir=workspace.state)
    try:
        with open(descriptor, "w", encoding="utf-8", newline="") as file:
            file.writelines(exports)
        inner = f"{workspace.inner_state}/{os.path.basename(path)}"
        yield ["/bin/sh", "-c", f'. {inner}; exec "$@"', "sh", *argv]
    finally:
        with contextlib.suppress(OSError):
            os.unlink(path)


def _not_run(why: str) -> Finished:
    return Finished(exit_code=1, stdout="", stderr=f"Failed to run: {why}", duration_ms=0.0, stopped=None)


def _own_variables(hook: Hook, payload: Mapping[str, Any], site: HookSite) -> dict[str, str]:
    """Those that the CLI sets for each hook, and the caller's. No setting of the project changes them."""
    workspace = site.workspace
    env = {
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
