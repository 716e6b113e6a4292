"""`Dependencies`: what the cache holds for one run, and the command that fetches what the run lacks."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from dryrig.agents.command_lines import started_script
from dryrig.agents.dependencies.launches import code_of, names_launcher, needed_programs
from dryrig.agents.hooks.deciders import with_later_crash
from dryrig.agents.hooks.launchers import missing_dependency
from dryrig.config import find_config
from dryrig.core.batch import once_per_batch
from dryrig.core.errors import InvalidInput
from dryrig.core.events import HookFiring, Session, ToolCall
from dryrig.core.trace import Trace
from dryrig.files.cache_folder import cache_root

if TYPE_CHECKING:
    from dryrig.agents.dependencies.entries import Entry, Kind
    from dryrig.agents.dependencies.mirror import Mirror
    from dryrig.agents.hooks.spec import HookSpec
    from dryrig.agents.spec import AgentSpec
    from dryrig.agents.world.world import World
    from dryrig.sandbox.workspace import Workspace

_T = TypeVar("_T", bound=Trace)

# While `dryrig deps` runs a hook: the entry that it fills, and the mirror that downloads what is asked for.
fetching: ContextVar[tuple[Entry, Mirror] | None] = ContextVar("fetching", default=None)
# On a worker: the folder under which the caller's files have their whole paths.
copy_root: ContextVar[Path | None] = ContextVar("copy_root", default=None)
# For the real path of a copy that is kept elsewhere: the real folders whose dependencies it may use, in that order.
originals: dict[Path, Sequence[Path]] = {}
_case_folder: ContextVar[Path | None] = ContextVar("case_folder", default=None)
# Without these, npm retries for over a minute where there is no network, and the hook times out with no reason.
_NO_RETRIES = {"npm_config_fetch_retries": "0", "UV_HTTP_RETRIES": "0"}
_OFFLINE = {"npm_config_offline": "true", "UV_OFFLINE": "1", "PIP_NO_INDEX": "1"}


def offline_variables(source: Path) -> dict[str, str]:
    """Return the variables that make a download fail at once. With a cache, only the mirror is reached anyway."""
    return {} if Dependencies([source]).is_cached else _OFFLINE


def run_for_case(folder: Path, run: Callable[..., Trace], **arguments: Any) -> Trace:
    """Call `run`, with its inline hook counted as that of a case file in `folder`."""
    __tracebackhide__ = True
    token = _case_folder.set(folder)
    try:
        return run(**arguments)
    finally:
        _case_folder.reset(token)


class Dependencies:
    """The cached dependencies of one run.

    Args:
        sources: The folders of the plugins and projects whose code runs.
        inline: The command lines that the test itself declares.
        cwd: The folder that those run in, if the test names one.
        case_folder: The folder of the case file that declares them.
        installed: Whether the plugins are tested as their users get them.
    """

    def __init__(
        self,
        sources: Sequence[Path],
        inline: Sequence[str] = (),
        *,
        cwd: Path | None = None,
        case_folder: Path | None = None,
        installed: bool = False,
    ) -> None:
        self._sources, self._inline, self._cwd = sources, inline, cwd
        self._case_folder = case_folder or _case_folder.get()
        self._mirror: Mirror | None = None
        self._entries: list[Entry] = []
        self._notes: list[str] = []
        # With no cache: whether the run gets an empty mirror, and otherwise whether its launchers are set offline.
        self._launches, self._is_offline = False, True
        self._programs: set[str] = set()
        self._workspace: Workspace | None = None
        if fetch := fetching.get():
            self._entries, self._mirror = [fetch[0]], fetch[1]
        elif _has_cache():
            self._entries = self._find_entries()
            if installed:
                self._entries = list(map(self._as_installed, self._entries))

    @classmethod
    def of_hooks(cls, spec: HookSpec) -> Dependencies:
        """Return the dependencies of a call of `run_hook`."""
        commands = [hook.command_text for hook in spec.hooks]
        if spec.origin:
            made = cls([spec.origin], installed=spec.world.install)
        else:
            made = cls([], [hook.command for hook in spec.hooks], cwd=spec.cwd)
        made._read_code(commands, spec.world)
        return made

    @classmethod
    def of_agent(cls, spec: AgentSpec, *, sandboxed: bool) -> Dependencies:
        """Return the dependencies of a call of `run_agent`, whose sources are folders."""
        from dryrig.agents.inline_scripts import inline_commands  # A hook's run needs neither.
        from dryrig.agents.loader.api import load_plugin

        sources, commands = list(map(Path, spec.sources)), inline_commands(spec)
        made = cls(sources, tuple(commands), case_folder=spec.case_folder, installed=spec.world.install)
        # Outside the sandbox, the model's own commands may install packages. A real model's always may.
        made._is_offline = False
        if made.is_cached or sandboxed or not spec.live:
            for source in sources:
                with contextlib.suppress(InvalidInput):
                    hooks = load_plugin(source, cli=spec.cli).hooks
                    commands += [hook.command_text for hook in hooks]
            made._read_code(commands, spec.world)
        return made

    @property
    def is_cached(self) -> bool:
        return bool(self._entries)

    def changes(self, folder: Path) -> bool:
        """Return whether files are added to `folder`, so that the run needs a copy of it."""
        for entry in self._entries:
            if entry.folder == folder.resolve():
                manifests = [entry.folder / install.manifest for install in entry.record.installs if install.is_npm]
                lacking = [path.with_name("node_modules") for path in manifests]
                lacking += [entry.folder / project / ".venv" for project in entry.record.uv_projects]
                if not all(map(os.path.lexists, lacking)):
                    return True
        return False

    @contextlib.contextmanager
    def provided(self, workspace: Workspace) -> Iterator[None]:
        """Give them to a workspace into which nothing has been copied yet, until the block ends."""
        # Whoever lists hosts for the run has asked for its downloads.
        if not self._entries and (workspace.egress.allowed or not self._launches):
            if not workspace.egress.allowed:
                workspace.env |= _NO_RETRIES if workspace.sandboxed else _OFFLINE if self._is_offline else {}
            yield
            return
        # Most runs need neither.
        from dryrig.agents.dependencies.mirror import Mirror
        from dryrig.agents.dependencies.provision import provide

        fills = fetching.get() is not None
        self._mirror = self._mirror or Mirror([entry.downloads for entry in self._entries])
        self._workspace = workspace
        programs = () if fills else self._programs
        with provide(workspace, self._entries, self._mirror, fills=fills, folders=self._folders(), programs=programs):
            yield

    def explain(self, trace: _T) -> _T:
        """Return the trace with the command to run, wherever a hook or an MCP server lacked a dependency."""
        firings = trace.of_type(HookFiring)
        errors = {name: text for session in trace.of_type(Session) for name, text in session.mcp_errors.items()}
        lacks, of_others = self._hidden_lacks(trace)
        if stale := self._stale_manifests():
            lacks = dict.fromkeys(map(id, firings), f"{', '.join(stale)} has changed since its packages were fetched")
        explained = {id(firing): self.explain_firing(firing, lacks.get(id(firing), "")) for firing in firings}
        notes = self._notes + [
            f"the MCP server {name} lacks a dependency; {self.advice()}"
            for name, text in errors.items()
            if missing_dependency(text)
        ]
        if of_others:
            # For a user this would have been a download, so the run is no evidence of what it leaves alone.
            notes.append(f"a command or an MCP server asked for {_absent(of_others)}")
            trace = replace(trace, truncated=(*trace.truncated, "package-missing"))
        if not notes and all(explained[id(firing)] is firing for firing in firings):
            return trace
        unseen = [explained[id(firing)] for firing in firings if not firing.effect.crash]
        calls = {id(call): with_later_crash(call, unseen) for call in trace.of_type(ToolCall)}
        events = tuple(explained.get(id(event)) or calls.get(id(event), event) for event in trace.events)
        return replace(trace, events=events, notes=(*trace.notes, *notes))

    def explain_firing(self, firing: HookFiring, lack: str = "") -> HookFiring:
        """Return the firing with the command to run, if it lacked a dependency. `lack` is what it may have hidden."""
        crash = firing.effect.crash
        kind = missing_dependency(_output(firing)) if crash else ""
        if lack and not kind and firing.kind == "command":
            kind, crash = "download", f"{crash}; {lack}" if crash else lack
        if not kind:
            return firing
        command = self.command(firing.command)
        advice = _advice(command)
        if kind == "package":
            advice = f"if no script header or manifest declares it, add it to one; {advice}"
        effect = replace(firing.effect, crash=f"{crash}; {advice}", missing_dependency=kind, fetch_command=command)
        return replace(firing, effect=effect)

    def advice(self) -> str:
        return _advice(self.command())

    def command(self, failed: str = "") -> str:
        """Return the command line that fetches for this run, or only for its hook with the command `failed`."""
        from dryrig.agents.sources import source_of  # A command line needs none of `sources`.

        sources = [] if failed in self._inline else [source_of(source) for source in self._sources]
        inline = [failed] if failed in self._inline else self._inline
        options: list[str] = []
        if inline and self._case_folder:
            options = ["--cases", str(self._case_folder)]
        elif inline:
            options = [word for line in inline for word in ("--command", line)]
            options += ["--cwd", str(self._cwd)] if self._cwd else []
        return shlex.join(["dryrig", "deps", *dict.fromkeys(sources), *options])

    def _folders(self) -> list[Path]:
        """Return the folders in which the run's scripts may be."""
        return [*self._sources, self._cwd or self._case_folder or Path()]

    def _read_code(self, commands: list[str], world: World) -> None:
        given = (text for text in world.project_files.values() if isinstance(text, str))
        self._launches, self._programs = _launchers_in((*commands, *given), tuple(self._folders()))

    def _hidden_lacks(self, trace: Trace) -> tuple[dict[int, str], list[str]]:
        """Return what each hook may have asked for in vain, by the `id` of its firing, and what other code did."""
        mirror = self._mirror
        if not (mirror and self._workspace and (mirror.misses or mirror.served)) or fetching.get():
            return {}, []
        from dryrig.agents.dependencies.suspects import Suspects  # Most runs ask for nothing.

        found = Suspects(trace, mirror, self._workspace.egress.started_at, self._folders())
        who = "it" if trace.target == "hook" else "it, or other code that ran at that time,"
        lacks = {key: f"{who} asked for {_absent(wanted)}" for key, wanted in found.of_hooks.items() if wanted}
        return lacks, found.of_others

    def _stale_manifests(self) -> list[str]:
        """Return the manifests whose packages the run did not get, since they now ask for others."""
        return [
            install.manifest
            for entry in self._entries
            for install in sorted(set(entry.record.installs) - set(entry.valid_installs()), key=str)
            if (path := entry.folder / install.manifest).exists()
            and not (install.is_npm and path.with_name("node_modules").exists())
        ]

    def _as_installed(self, entry: Entry) -> Entry:
        """Leave out the packages that a CLI does not install with a plugin: all but npm's, from a lock at its root."""
        from dryrig.agents.dependencies.entries import NPM_LOCKS

        is_locked = any((entry.folder / name).exists() for name in (*NPM_LOCKS, "bun.lock", "bun.lockb"))
        kept = [one for one in entry.record.installs if is_locked and one.manifest == "package.json"]
        self._notes += [
            f"users do not get the packages of {one.manifest}: a CLI installs only from an npm lock file at the root"
            for one in entry.record.installs
            if one not in kept
        ]
        return replace(entry, record=replace(entry.record, installs=tuple(kept)))

    def _find_entries(self) -> list[Entry]:
        from dryrig.agents.dependencies.entries import candidates

        found = [_find_entry("source", source.resolve()) for source in self._sources]
        if self._inline:
            folder = self._case_folder or find_config().root
            if candidates("inline", os.path.realpath(folder)):
                found.append(_find_entry("inline", folder.resolve()))
            # A command line may start a script of a plugin or project whose dependencies were fetched.
            for script in {started_script(line) or "" for line in self._inline}:
                above = candidates("source", os.path.realpath(os.path.join(self._cwd or folder, script)))
                found.append(next(filter(None, (_find_entry("source", parent) for parent in above)), None))
        return list({entry.location: entry for entry in found if entry}.values())


@once_per_batch
def _has_cache() -> bool:
    return os.path.isdir(f"{cache_root()}/deps")


@once_per_batch
def _launchers_in(commands: tuple[str, ...], folders: tuple[Path, ...]) -> tuple[bool, set[str]]:
    """Return whether the commands or their scripts name a launcher, and the programs that they need for it."""
    code = code_of(commands, folders)
    return names_launcher(code), needed_programs(code)


@once_per_batch
def _find_entry(kind: Kind, folder: Path) -> Entry | None:
    from dryrig.agents.dependencies.entries import find_entry  # A run with an empty cache does not need it.

    root = copy_root.get()
    own = "/" / folder.relative_to(root) if root and folder.is_relative_to(root) else folder
    entry = next(filter(None, (find_entry(kind, original) for original in originals.get(folder, [own]))), None)
    return entry and replace(entry, folder=folder)


def _output(firing: HookFiring) -> str:
    return f"{firing.stderr or ''}\n{firing.stdout or ''}"


def _absent(packages: Sequence[str]) -> str:
    return f"{', '.join(list(dict.fromkeys(packages))[:5])}, which is not in the cache"


def _advice(command: str) -> str:
    return f"to fetch its dependencies, run: {command}"
