"""Starts one hook as its CLI would."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from dryrig.agents.hooks.dialect import HookDialect, HookSite, Payload
from dryrig.agents.hooks.payloads import encode_payload
from dryrig.agents.plugin import Hook
from dryrig.core.errors import InvalidInput
from dryrig.core.text import quote
from dryrig.sandbox.process import CannotStart, ProcessResult, run_process
from dryrig.sandbox.workspace import Workspace

_MAX_FOLDER_NAME = 200


class ProgramNotFound(CannotStart):
    """Raised when the program that should run a hook does not exist."""

    def __init__(self, message: str, program: str) -> None:
        super().__init__(message)
        self.program = program


def start_hook(dialect: HookDialect, hook: Hook, payload: Payload, site: HookSite, timeout: float) -> ProcessResult:
    """Run `hook` on `payload` for at most `timeout` seconds.

    Raises:
        CannotStart: The CLI would fail to start the hook.
        InvalidInput: Only the CLI itself can run a hook of this type.
    """
    rules, workspace = dialect.launch, site.workspace
    body = encode_payload(dialect, hook.event, payload)
    gets_project_env = rules.passes_project_env and (hook.plugin_root is None or site.plugin_is_project)
    project_env = hook.project_env if gets_project_env else {}
    if hook.kind == "http":
        from dryrig.agents.hooks.http_hooks import post_event  # aiohttp is slow to import.

        return post_event(hook, body, {**project_env, **site.env}, timeout, workspace)
    if hook.kind != "command":
        subject = f"the {hook.event} hook {quote(hook.command, 80)}"
        raise InvalidInput(f"{subject} is of type {hook.kind}, and only the CLI can run it; use run_agent", hook.place)

    own_env = _cli_variables(dialect, hook, payload, site) | dict(site.env)
    project_env = {name: value for name, value in project_env.items() if name not in own_env}
    env = workspace.environment() | project_env | own_env
    argv = rules.command_line(dialect, hook, env, site)
    with contextlib.ExitStack() as cleanup:
        if workspace.sandboxed and project_env:
            argv = cleanup.enter_context(_with_variables_inside(argv, project_env, workspace))
            env = workspace.environment() | own_env
        stdin = body + rules.stdin_ending
        try:
            return run_process(workspace, argv, env=env, timeout=timeout, stdin=stdin, sockets=rules.uses_sockets)
        except CannotStart as error:
            if shutil.which(argv[0], path=env["PATH"]) or os.path.exists(os.path.join(site.project_root, argv[0])):
                raise
            raise ProgramNotFound(str(error), argv[0]) from None


def _cli_variables(dialect: HookDialect, hook: Hook, payload: Payload, site: HookSite) -> dict[str, str]:
    """Return the variables that the CLI sets for a hook, and create the folders that they name."""
    rules, workspace = dialect.launch, site.workspace
    event_variables = dialect.events[hook.event].variables
    templates = {**rules.variables, **event_variables}
    values = {
        "project": site.project_root,
        "state": workspace.inner_state,
        "session": re.sub("[^ -~]", "", payload["session_id"]),
    }
    for template in event_variables.values():
        if template.startswith("{state}/"):
            _make_folder(workspace.state, posixpath.dirname(template.removeprefix("{state}/")))
    if site.plugin_root:
        name = re.sub("[^A-Za-z0-9_-]", "-", site.plugin_name or os.path.basename(site.plugin_root))
        data_folder = rules.plugin_data.format(plugin=name[:_MAX_FOLDER_NAME])
        _make_folder(workspace.state, data_folder)
        values.update(plugin_root=site.plugin_root, plugin_data=f"{workspace.inner_state}/{data_folder}")
        templates.update(rules.plugin_variables)
    return {name: template.format_map(values) for name, template in templates.items()}


def _make_folder(folder: Path, path: str) -> None:
    """Create `path` in `folder`, without following a link that an earlier hook left to escape the sandbox."""
    with contextlib.suppress(OSError):
        for name in path.split("/"):
            folder /= name
            if folder.is_symlink():
                return
            folder.mkdir(exist_ok=True)


@contextlib.contextmanager
def _with_variables_inside(argv: list[str], variables: Mapping[str, str], workspace: Workspace) -> Iterator[list[str]]:
    """Yield a command line that sets `variables` once it is inside the sandbox.

    Bubblewrap runs on the host with the command's environment, where a project's LD_PRELOAD would be an escape, and
    every user of the host can read its arguments. So the variables are passed in a file.
    """
    exports = [f"command export {shlex.quote(f'{name}={value}')} 2>/dev/null\n" for name, value in variables.items()]
    descriptor, path = tempfile.mkstemp(prefix="env-", dir=workspace.state)
    try:
        with open(descriptor, "w", encoding="utf-8", newline="") as file:
            file.writelines(exports)
        inner_path = f"{workspace.inner_state}/{os.path.basename(path)}"
        yield ["/bin/sh", "-c", f'. {inner_path}; exec "$@"', "sh", *argv]
    finally:
        with contextlib.suppress(OSError):
            os.unlink(path)
