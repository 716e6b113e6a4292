"""The second run of a hook or an agent, with instruments. It has the lines, and the plain run has the verdict."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import shutil
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextvars import Context
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dryrig.agents.api import needs_sandbox, run_in_workspace
from dryrig.agents.hooks.api import placement_of, run_hook_spec
from dryrig.agents.hooks.spec import HookSpec
from dryrig.agents.inline_scripts import inline_commands
from dryrig.agents.sources import resolve_source
from dryrig.agents.spec import AgentSpec
from dryrig.agents.world.own_folder import files_named
from dryrig.checks.framework.base import map_leaves
from dryrig.core.errors import DryrigError, SetupError
from dryrig.core.events import HookFiring, SkillLoad
from dryrig.core.shell_words import simple_commands
from dryrig.core.trace import Trace
from dryrig.coverage.inventory import Inventory, has_started, inventory_of
from dryrig.coverage.reach import Item, Reach
from dryrig.coverage.scripts import PYTHON_MARK, Code, code_in, root_around
from dryrig.coverage.snapshot import Snapshot
from dryrig.explore.observation import Reached
from dryrig.explore.tracer import TraceLog
from dryrig.files.documents import read_bytes
from dryrig.files.git import repository_root
from dryrig.sandbox.mounts import contains_home, is_system
from dryrig.sandbox.process import cancellation
from dryrig.sandbox.trees import write_below
from dryrig.sandbox.workspace import Workspace

_MAX_LOG_BYTES = 256 * 2**20


class Repeat(ABC):
    """One run, and what is needed to repeat it. Create it before the run, which may change the folders that it needs.

    Args:
        context: The context of the run, in which it is repeated too.
        cli: The CLI whose rules apply.
        roots: The plugins and projects that the run loads.
        commands: The command lines that the test itself declares.
        folder: The folder in which those find their scripts.
    """

    def __init__(
        self, context: Context, cli: str, roots: Iterable[Path], commands: Collection[str], folder: Path | None
    ) -> None:
        self._context, self._cli, self._folder = context, cli, folder
        self._roots = list(dict.fromkeys(map(os.path.realpath, roots)))
        # The scripts that the test's own commands start, with the folder of each.
        self._started = {path: root_around(path) for line in commands for path in _scripts_named(line, folder)}
        self._written = [name for line in commands for name in files_named(line, Path("/")) if name.startswith("/")]
        self._around = [root for root, is_plugin in self._started.values() if is_plugin]
        self._loose = {
            path: code_in(root)
            for start, (root, _) in self._started.items()
            for path in code_in(root).named(paths=[start])
        }
        self._scripts = {path: code for start, code in self._named().items() for path in (start, *code.nearby(start))}
        self._snapshot: Snapshot | None = None
        self._problem = ""
        self._lines: dict[str, set[int]] = {}

    @property
    def size(self) -> int:
        """The bytes of disk that it holds until it is closed."""
        return self._snapshot.size if self._snapshot else 0

    def reached(self, trace: Trace | None) -> Reach:
        """Return what the plain run reached, without its lines."""
        roots = {(root, self._cli) for root in (*self._roots, *self._around)}
        return Reach(roots=roots, items=set(self._items(trace)) if trace else set(), named=set(self._loose))

    def has_lines(self, trace: Trace) -> bool:
        return bool(self._scripts) and any(firing.kind == "command" for firing in trace.of_type(HookFiring))

    def measure(self, plain: Trace) -> Reach:
        """Run again, and return the lines. They count only if every hook ended as it did in the `plain` run."""
        if self._problem:
            return self.unmeasured(plain, self._problem)
        try:
            if self._snapshot:
                self._write_copies(Path("/"), Path(self._snapshot.top), self._snapshot.holds)
            self._context.run(cancellation.set, cancellation.get())
            is_alike = _endings(self._context.run(self._run)) == _endings(plain)
        except (DryrigError, OSError):
            is_alike = False
        if not is_alike:
            return self.unmeasured(plain, "the hooks ended differently when the run was repeated with instruments")
        reasons = ((path, code.instrumented(path).reason) for path, code in self._named(plain).items())
        unseen = (path for path in self._surely_started(plain) if path not in self._lines)
        unmeasured = dict.fromkeys(unseen, "it was started in a way that loads no instrument")
        return Reach(lines=self._lines, unmeasured=unmeasured | {path: reason for path, reason in reasons if reason})

    def unmeasured(self, trace: Trace, reason: str) -> Reach:
        return Reach(unmeasured=dict.fromkeys(self._named(trace), reason))

    def close(self) -> None:
        if self._snapshot:
            self._snapshot.close()

    @abstractmethod
    def _items(self, trace: Trace) -> Iterable[Item]: ...

    @abstractmethod
    def _run(self) -> Trace: ...

    def _named(self, trace: Trace | None = None) -> dict[str, Code]:
        """Return the scripts that the hooks lead to without a run, or only the hooks that fired in a trace."""
        fired = set(self._items(trace)) if trace else None
        declared = (inventory.scripts(fired) for inventory in self._inventories(self._roots))
        return {path: code for scripts in (*declared, self._loose) for path, code in scripts.items()}

    def _surely_started(self, trace: Trace) -> Iterator[str]:
        """Yield the script of each hook that fired and that is a single command."""
        fired = set(self._items(trace))
        hooks = ((one, hook) for one in self._inventories(self._roots) for hook, item in one.hooks if item in fired)
        for inventory, hook in hooks:
            if hook.kind == "command" and len(list(simple_commands(hook.command_text))) == 1:
                code = inventory.code_of(hook)
                yield from (
                    path for path in code.started_by(hook.command_text)[:1] if code.instrumented(path).statements
                )

    def _inventories(self, roots: Iterable[str]) -> Iterator[Inventory]:
        return filter(None, (inventory_of(root, self._cli) for root in roots))

    def _started_directly(self, trace: Trace) -> Iterator[Item]:
        """Yield each hook whose script the test's own command started, on an event that the hook fires for."""
        for inventory in self._inventories(self._around):
            for firing in filter(has_started, trace.of_type(HookFiring)):
                started = set(_scripts_named(firing.command, self._folder))
                same = [
                    item
                    for hook, item in inventory.hooks
                    if started and hook.event == firing.event
                    if set(inventory.code_of(hook).started_by(hook.command_text)) == started
                    if inventory.would_start(hook, firing, trace)
                ]
                # With other arguments, a script may be another hook.
                yield from same if len({item.text for item in same}) == 1 else ()

    def _take_snapshot(self, in_place: Path | None, env: Mapping[str, str]) -> None:
        """Copy the folders that the run uses where they are: those of its commands, and those that `env` names."""
        if not self._scripts:
            return
        here = [os.path.realpath(in_place)] if in_place else []
        named = [value for value in env.values() if value.startswith("/") and ":" not in value]
        folders = [path if os.path.isdir(path) else os.path.dirname(path) for path in map(os.path.realpath, named)]
        folders += [str(repository_root(folder) or folder) for folder in here]
        folders = [*filter(_is_private, folders), *here, *(root for root, _ in self._started.values())]
        if "/" in folders:
            self._problem = "the hook runs in /, which is not copied"
        elif folders:
            try:
                self._snapshot = Snapshot(folders, self._scripts, self._written)
            except OSError as error:
                self._problem = f"the hook's folder could not be copied: {error.strerror}"

    def _moved(self, value: Any) -> Any:
        return self._snapshot.moved(value) if self._snapshot else value

    def _instrument(self, workspace: Workspace, env: Mapping[str, str]) -> dict[str, str]:
        """Instrument an empty workspace, and return the variables to add to `env`."""
        folders = frozenset(code.root for code in self._scripts.values())
        log = TraceLog(workspace, (folders, *self._roots, workspace.sandboxed))
        workspace.substitutes = self._copies
        workspace.on_copy.append(self._write_copies)
        workspace.cleanup.callback(self._read, log)
        return log.variables(workspace.environment() | dict(env)) | {"DRYRIG_TRACE_MARK": PYTHON_MARK}

    @functools.cached_property
    def _copies(self) -> dict[str, bytes]:
        return {path: copy for path, code in self._scripts.items() if (copy := code.instrumented(path).copy)}

    def _write_copies(self, source: Path, folder: Path, wanted: Callable[[str], bool] = lambda _: True) -> None:
        top = os.path.join(os.path.realpath(source), "")
        for path, copy in self._copies.items():
            if path.startswith(top) and wanted(path):
                write_below(str(folder), path.removeprefix(top), copy)
                shutil.copymode(path, folder / path.removeprefix(top))

    def _read(self, log: TraceLog) -> None:
        for step in log.take("", _MAX_LOG_BYTES):
            if isinstance(step, Reached) and step.at.file in self._copies:
                self._lines.setdefault(step.at.file, set()).add(step.at.number)


class HookRepeat(Repeat):
    """A call of `run_hook`."""

    def __init__(self, spec: HookSpec, context: Context) -> None:
        self.spec, self._placement = spec, context.run(placement_of, spec)
        folder = self._placement.in_place or self._placement.folder
        own = dict.fromkeys(hook.command_text for hook in spec.hooks if not (hook.origin or hook.plugin_root))
        super().__init__(context, spec.cli, filter(None, [spec.origin]), own if not spec.plugin else (), folder)
        self._take_snapshot(self._placement.in_place, {} if self._placement.sandboxed else spec.env)

    def _items(self, trace: Trace) -> Iterator[Item]:
        for inventory in self._inventories(self._roots):
            yield from inventory.fired(trace, None if self.spec.plugin else self.spec.hooks[0])
        yield from self._started_directly(trace)

    def _run(self) -> Trace:
        spec, placement = self.spec, self._placement
        if placement.in_place and self._snapshot:
            placement = placement._replace(in_place=Path(self._snapshot.top + os.path.realpath(placement.in_place)))
        hooks = [
            dataclasses.replace(hook, command=self._moved(hook.command), args=self._moved(hook.args))
            for hook in spec.hooks
        ]
        spec = replace(spec, hooks=tuple(hooks), watch_files=False)
        if not placement.sandboxed:
            spec = _in_new_session(replace(spec, env=self._moved(spec.env), events=self._moved(spec.events)))
        return run_hook_spec(spec, placement, self._prepare)

    def _prepare(self, workspace: Workspace, spec: HookSpec) -> HookSpec:
        of_project = {
            name: text for hook in spec.hooks if not hook.plugin_root for name, text in hook.project_env.items()
        }
        return replace(spec, env=spec.env | self._instrument(workspace, of_project | spec.env))


class AgentRepeat(Repeat):
    """A call of `run_agent`. Its `spec` is the one to run plainly: that keeps the answers of a script's functions."""

    def __init__(self, spec: AgentSpec, context: Context) -> None:
        self._answers: dict[object, deque[Any]] = {}
        self.spec = _with_functions(spec, self._recording)
        self._sandboxed = context.run(needs_sandbox, spec)
        project = resolve_source(spec.plugin) if spec.plugin else None
        super().__init__(context, spec.cli, map(resolve_source, spec.sources), inline_commands(spec), project)
        self._project_settings = [one.plugin.settings for one in self._inventories(self._roots[:1] if project else ())]
        self._skills = {Path(name).parent.name: text for name, text in spec.files.items() if name.endswith("/SKILL.md")}
        if self._skills and spec.case_folder:
            root, is_plugin = root_around(os.path.realpath(spec.case_folder / "any"))
            self._around += [root] if is_plugin else []
        if spec.live:
            self._problem = "a run with a real model is not repeated"
        else:
            self._take_snapshot(None, {} if self._sandboxed else spec.env)

    def _items(self, trace: Trace) -> Iterator[Item]:
        world, project = self.spec.world, self._folder and os.path.realpath(self._folder)
        replaced = {os.path.normpath(f"{project}/{name}") for name in world.project_files}
        for inventory in self._inventories(self._roots):
            is_project = os.path.realpath(inventory.plugin.root) == project
            used = inventory.used(trace, is_project=is_project, faked_servers=world.fake_mcp)
            yield from (item for item in (*inventory.fired(trace), *used) if item.file not in replaced)
        yield from self._started_directly(trace)
        yield from self._skills_given(trace)

    def _skills_given(self, trace: Trace) -> Iterator[Item]:
        """Yield the skills that were loaded from a copy, such as `skills:` makes."""
        loaded = [self._skills[load.name] for load in trace.of_type(SkillLoad) if load.name in self._skills]
        for inventory in self._inventories(self._around if loaded else ()):
            yield from (
                item for item in inventory.items if item.kind == "skill" and read_bytes(Path(item.file)) in loaded
            )

    def _run(self) -> Trace:
        spec = _with_functions(self.spec, lambda function: lambda _: self._answers[function].popleft())
        moved = {name: self._moved(getattr(spec, name)) for name in ("settings", "env", "mcp_servers")}
        world = replace(spec.world, files=self._moved(spec.world.files), home=self._moved(spec.world.home))
        return run_in_workspace(dataclasses.replace(spec, **moved, world=world, keep=False), self._prepare)

    def _prepare(self, workspace: Workspace, spec: AgentSpec) -> AgentSpec:
        if self._sandboxed and not workspace.sandboxed:
            raise SetupError("the plugin has become trusted since its plain run")
        tables = [*(settings.get("env") for settings in self._project_settings), spec.settings.get("env")]
        in_settings = {name: str(value) for table in tables if isinstance(table, dict) for name, value in table.items()}
        added = self._instrument(workspace, spec.env | in_settings)
        # Variables in settings override those of the process, and only inline settings override a project's.
        if overridden := {name: added[name] for name in added.keys() & in_settings.keys()}:
            spec = dataclasses.replace(
                spec, settings=spec.settings | {"env": spec.settings.get("env", {}) | overridden}
            )
        return dataclasses.replace(spec, env=spec.env | added)

    def _recording(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @functools.wraps(function)
        def answer(request: Any) -> Any:
            answers.append(result := function(request))
            return result

        answers = self._answers[answer] = deque()
        return answer


def _scripts_named(command: str, folder: Path | None) -> Iterator[str]:
    """Yield the real path of each script that a command line names in `folder`, or by an absolute path."""
    for name in files_named(command, folder or Path("/")):
        path = os.path.realpath(os.path.join(folder or "", name))
        if (folder or name.startswith("/")) and not is_system(path):
            with contextlib.suppress(OSError):
                if path in code_in(root_around(path)[0]).named(paths=[path]):
                    yield path


def _is_private(folder: str) -> bool:
    """Return whether a folder may belong to the test, as opposed to the whole machine."""
    is_shared = folder in ("/dev", "/tmp", os.path.realpath(tempfile.gettempdir())) or folder.count("/") < 2
    return os.path.isdir(folder) and not (is_shared or is_system(folder) or contains_home(folder))


def _endings(trace: Trace) -> Counter[tuple[object, ...]]:
    """Return how each hook ended, without the texts, in which times, ids and paths differ from run to run."""
    return Counter(
        (
            (firing.event, firing.subject, firing.exit_code, firing.timed_out, bool(firing.stdout), bool(effect.crash)),
            (effect.blocked, effect.asked, effect.approved, effect.halted, effect.updated_input is None),
            (bool(effect.model_text), effect.lost_codes),
        )
        for firing in trace.of_type(HookFiring)
        for effect in [firing.effect]
    )


def _in_new_session(spec: HookSpec) -> HookSpec:
    """Return the spec with another generated id, since a hook may keep a session's state outside the workspace."""
    if any("session_id" in event for event in spec.events):
        return spec
    new = str(uuid.uuid4())

    def renamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {renamed(key): renamed(item) for key, item in value.items()}
        return map_leaves(lambda leaf: leaf.replace(spec.session_id, new) if isinstance(leaf, str) else leaf, value)

    world = replace(spec.world, files=renamed(spec.world.files), home=renamed(spec.world.home))
    return replace(spec, session_id=new, env=renamed(spec.env), world=world)


def _with_functions(spec: AgentSpec, change: Callable[[Any], Any]) -> AgentSpec:
    """Return the spec with `change` applied to each function that answers for the model."""

    def changed(step: Any) -> Any:
        return change(step) if callable(step) else step

    def in_scripts(holder: Any) -> Any:
        subagents = {name: tuple(map(changed, steps)) for name, steps in holder.subagents.items()}
        return dataclasses.replace(holder, script=tuple(map(changed, holder.script)), subagents=subagents)

    resume = spec.resume and in_scripts(spec.resume)
    return dataclasses.replace(in_scripts(spec), verdict=changed(spec.verdict), resume=resume)  # type: ignore[no-any-return]
