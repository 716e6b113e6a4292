"""`run_hook`, which starts hooks as a CLI would, without the CLI, and returns a trace of their effects."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec

from dryrig.agents.dependencies.api import Dependencies
from dryrig.agents.errors import with_secrets
from dryrig.agents.hooks.run import HookRun
from dryrig.agents.hooks.sites import current_folder
from dryrig.agents.hooks.spec import HookSpec, hook_spec
from dryrig.agents.personal_settings import copy_project
from dryrig.core.batch import observed
from dryrig.core.errors import RunError
from dryrig.core.hook_trace import HookTrace
from dryrig.files.validation import reject_unknown_keys
from dryrig.sandbox.copies import is_small
from dryrig.sandbox.workspace import Workspace

_P = ParamSpec("_P")
_ARGUMENTS = inspect.signature(hook_spec).parameters
_ADVICE = dict.fromkeys(("plugin", "plugin_dir", "project"), "pass load_plugin(FOLDER) as the first argument")


def _with_parameters_of(source: Callable[_P, Any]) -> Callable[[Callable[..., HookTrace]], Callable[_P, HookTrace]]:
    """Return a decorator that shows `source`'s parameters to type checkers and to `help`."""

    def decorate(function: Any) -> Any:
        function.__signature__ = inspect.signature(source).replace(return_annotation="HookTrace")
        return function

    return decorate


@_with_parameters_of(hook_spec)
def run_hook(*arguments: Any, **options: Any) -> HookTrace:
    """Send an event to hooks as a CLI would, and return the effect that their output would have in it.

    A trusted hook runs in the current folder, or in `cwd`. Any other runs sandboxed, in an empty workspace or in a
    copy of `cwd`. `{cwd}` in the command, the event and `env` is the folder that the hook runs in, and
    `{session_id}` in `files`, `home`, `temp` and `env` is the session's id.

    Args:
        command: A shell command line, a `Path` to a script, one hook of a loaded plugin, or a whole loaded plugin or
            project, whose hooks for the event all run.
        event: An event's name, or a mapping with `hook_event_name` and any other fields. Fields that are left out
            get plausible values. A list of events is one session, in which files and the transcript last.
        cli: The CLI whose rules apply. By default it is the one that a loaded hook or plugin was loaded for, and
            otherwise "claude".
        env: Further environment variables. They override those of the project's settings.
        timeout: dryrig's own limit, in seconds, for all the hooks of an event. Exceeding it raises RunError.
        sandbox: "auto" sandboxes the hooks that are not trusted, "strict" sandboxes all, and False none.
        egress: "record", "deny" or a list of allowed `host:port`. Giving it sandboxes the run. By default a sandboxed
            hook's connections are refused and recorded.
        matcher: The `matcher` of the hook's entry. This and the next three override those of a loaded hook.
        condition: The `if` of the hook's entry.
        hook_timeout: The `timeout` of the hook's entry, in seconds. Exceeding it is an ordinary result.
        is_async: The `async` of the hook's entry.
        cwd: The folder to run in, or to copy if the hook is sandboxed.
        trusted: Whether the hook may run outside the sandbox. By default a command line may, and a loaded hook may
            if dryrig.toml trusts its folder.
        files: Paths and contents to write into a throwaway workspace, over a copy of `cwd` if that is given.
        git: A repository to build in a throwaway workspace, in place of the project's own: its `branch`, `commits`,
            `staged` and `dirty` files, `remote` and more. False means no repository.
        home: Paths and contents to write into the hooks' home.
        temp: Paths and contents to write into `$TMPDIR`, which is `/tmp` only in the sandbox.
        fake_programs: The answers of programs that take the place of real ones, by name, as for `run_agent`.
        fake_mcp: The result of each tool of each MCP server. It is the `tool_response` of an event about that tool.
        transcript: The conversation so far, for hooks to find at `transcript_path`: a list of messages, such as
            `{"user": ...}` and `{"assistant": ...}`, or the path of a real session's JSONL file.
        watch_files: Whether to record changes to files. By default your own folder is watched only if it has at most
            200 entries.
        install: Whether to install the plugin as its users do: only what git tracks, in the layout of the CLI's cache.

    Returns:
        The trace, with a firing for each hook that ran and the reason for each that did not.

    Raises:
        InvalidInput: An argument is invalid, or only the CLI itself can run the hook.
        RunError: The plugin's hooks do not load, or a hook exceeded `timeout` or the limit on output.
        SetupError: The sandbox is needed but not available.
    """
    # pytest would show this frame's arguments, which include `env`.
    __tracebackhide__ = True
    reject_unknown_keys(options, _ARGUMENTS, "argument", _ADVICE)
    spec = hook_spec(*arguments, **options)
    declared = [[*filter(None, (hook.command, hook.args, hook.project_env, hook.entry))] for hook in spec.hooks]
    return with_secrets(lambda: observed(_run, spec), spec.env, spec.events, declared, spec.temp, *spec.world.texts)


class Placement(NamedTuple):
    """Where hooks run: `in_place` in a folder of the user's, or else in a copy of `folder` if there is one."""

    sandboxed: bool
    folder: Path | None
    in_place: Path | None
    dependencies: Dependencies


def _run(spec: HookSpec) -> HookTrace:
    __tracebackhide__ = True
    if spec.plugin and (faults := spec.plugin.hook_load_failures):
        raise RunError("\n".join([f"the hooks of {spec.plugin.name} do not load, so no test of them counts:", *faults]))
    return run_hook_spec(spec, placement_of(spec))


def placement_of(spec: HookSpec) -> Placement:
    sandboxed = spec.is_sandboxed()
    folder = spec.cwd or spec.project
    here = None if sandboxed or spec.cwd else current_folder()
    if here and not (folder or spec.origin) and spec.world.needs_folder(spec.hooks[0].command, here):
        folder = here
    in_place = None
    # Hooks work on a copy of a loaded project, unless it is the very folder that the caller is in.
    if not sandboxed and not spec.world.needs_a_copy and (spec.cwd or folder in (None, here)):
        in_place = folder or here
    dependencies = Dependencies.of_hooks(spec)
    if in_place and folder and dependencies.changes(folder):
        in_place = None
    return Placement(sandboxed, folder, in_place, dependencies)


def run_hook_spec(
    spec: HookSpec, placement: Placement, prepare: Callable[[Workspace, HookSpec], HookSpec] | None = None
) -> HookTrace:
    """Do the work of `run_hook`. `prepare` is given the empty workspace and the spec, and returns the spec to run."""
    __tracebackhide__ = True
    sandboxed, folder, in_place, dependencies = placement
    config = spec.dialect.config_folder
    copied = filter(None, (folder, spec.origin))
    in_memory = sandboxed and not (dependencies.is_cached or spec.world.install) and all(map(is_small, copied))
    workspace = Workspace(
        sandboxed=sandboxed, in_place=in_place, egress=spec.egress, config=config, in_memory=in_memory
    )
    with workspace, dependencies.provided(workspace):
        spec = prepare(workspace, spec) if prepare else spec
        if folder and not in_place:
            copy_project(folder, workspace, without=spec.world.replaces)
        spec.world.build(workspace)
        if spec.world.install:
            from dryrig.agents.install.hooks import install_for_hooks  # Most runs need none of it.

            spec = install_for_hooks(spec, workspace)
        return dependencies.explain(HookRun(spec, workspace, in_place=in_place is not None).run())
