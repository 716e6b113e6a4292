"""`Fakes`: the fake programs and MCP servers of one run, from their files to their part of the trace."""

from __future__ import annotations

import contextlib
import heapq
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from dryrig.agents.plugin import McpServer, Plugin
from dryrig.agents.world.detours import Detours
from dryrig.agents.world.mcp import FakeServers, parse_fake_mcp
from dryrig.agents.world.mcp_server import FakeMcpServer
from dryrig.agents.world.programs import FakePrograms, ProgramServer, parse_fake_programs
from dryrig.core.errors import SetupError
from dryrig.core.events import FileState, ModelRequest, Session
from dryrig.core.trace import Trace
from dryrig.core.typos import is_typo
from dryrig.files.validation import inside
from dryrig.sandbox.mounts import Mount, is_system
from dryrig.sandbox.workspace import Workspace

_T = TypeVar("_T", bound=Trace)
_CLIENT = Path(__file__).with_name("fake_client.py")
# Scripts, the CLIs and dryrig itself start these by their paths, so there they stay real.
_NEEDED_BY_PATH = re.compile(r"(ba|da|z)?sh|env|cat|tee|node|python.*")


def parse_fakes(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return `fake_programs` and `fake_mcp`, validated, if they are among the arguments."""
    parsed = {}
    for name, parse in (("fake_programs", parse_fake_programs), ("fake_mcp", parse_fake_mcp)):
        if arguments.get(name) is not None:
            with inside(name):
                parsed[name] = parse(arguments[name])
    return parsed


class Fakes:
    """Puts the fakes into a workspace, and answers them until it is closed.

    Attributes:
        programs: Answers the fake programs.
        mcp: Answers the fake MCP servers.
        shell_script: A script for bash to read at its start, which keeps the fakes first on PATH.
    """

    def __init__(self, programs: FakePrograms, servers: FakeServers, workspace: Workspace, given: Set[str]) -> None:
        missing = {name for name, answers in programs.items() if not all(answer.installed for answer in answers)}
        programs = {name: answers for name, answers in programs.items() if name not in missing}
        self.program_names, self.server_names = tuple(programs), tuple(servers)
        self.programs, self.mcp = ProgramServer(programs, workspace), FakeMcpServer(servers, workspace)
        self._workspace, self._given = workspace, given
        self._covered: set[str] = set()
        self._registered: set[str] = set()
        self._replacing: set[str] = set()
        self._folder, self._inner = workspace.add_folder("fakes", writable=False)
        self._client = [sys.executable, "-I", "-S", f"{self._inner}/{_CLIENT.name}"]
        self.shell_script = f"{self._inner}/env.sh"
        try:
            shutil.copyfile(_CLIENT, self._folder / _CLIENT.name)
            if missing:
                self._take_off_path(missing)
            if programs:
                self._install_programs()
                workspace.cleanup.enter_context(self.programs.listening(self._folder / "program.sock"))
            if servers:
                workspace.cleanup.enter_context(self.mcp.listening(self._folder / "mcp.sock"))
            self._installed = self._list_files()
        except OSError as error:
            raise SetupError(f"cannot set up the fakes: {error}") from None

    def _take_off_path(self, names: Set[str]) -> None:
        """Replace each folder of PATH that has one of these programs by links to its other programs."""
        folders = self._workspace.environment()["PATH"].split(os.pathsep)
        for index, folder in enumerate(folders):
            if any(os.path.lexists(os.path.join(folder, name)) for name in names):
                (links := self._folder / f"path-{index}").mkdir()
                for name in set(os.listdir(folder)) - names:
                    os.symlink(os.path.join(folder, name), links / name)
                folders[index] = f"{self._inner}/{links.name}"
        self._workspace.env["PATH"] = os.pathsep.join(folders)

    def _install_programs(self) -> None:
        folder, inner = self._folder / "bin", f"{self._inner}/bin"
        folder.mkdir()
        for name in self.program_names:
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join([*self._client, "program", name])} "$@"\n')
            (folder / name).chmod(0o755)
            if os.pathsep in inner or not os.access(folder / name, os.X_OK):
                raise SetupError(f"programs in {folder} cannot be run through PATH; set TMPDIR to another folder")
        # A shell may also define a function with a program's name.
        functions = shlex.join(name for name in self.program_names if name.isidentifier())
        first = shlex.quote(f"{inner}:")
        restore = f"{{ case ${{PATH-}} in {first}*) ;; *) PATH={first}${{PATH-}} ;; esac; }} 2>/dev/null"
        # The trap runs before each command, so a script's own change to PATH does not hide the fakes either.
        script = f"{restore}\ntrap {shlex.quote(restore)} DEBUG\nunset -f _dryrig {functions}\n"
        (self._folder / "env.sh").write_text(script)
        self._workspace.path_prefix.insert(0, inner)
        # A top-level `bash -c` whose input is a socket takes itself for a remote shell, and skips BASH_ENV.
        self._workspace.env |= {"BASH_ENV": self.shell_script, "SHLVL": "1"}
        if self._workspace.sandboxed:
            self._workspace.mounts += self._mounts_over_real_programs()

    def _mounts_over_real_programs(self) -> Iterator[Mount]:
        """Cover the system's programs, so that a script which sets PATH or calls /usr/bin/NAME gets the fake too."""
        folders = list(filter(is_system, self._workspace.environment()["PATH"].split(os.pathsep)))
        for name in self.program_names:
            paths = dict.fromkeys(Path(folder, name).resolve() for folder in folders)
            # A link to another name may lead to a file that several programs share.
            real = [path for path in paths if path.name == name and path.is_file() and is_system(str(path))]
            if real and not _NEEDED_BY_PATH.fullmatch(name):
                self._covered.add(name)
                yield Mount(real[0], f"{self._inner}-real/{name}")
                yield from (Mount(self._folder / "bin" / name, str(path)) for path in real)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Let the real programs run, for dryrig's own set-up."""
        self.programs.is_paused = True
        try:
            yield
        finally:
            self.programs.is_paused = False

    def server_config(self, name: str, listed_as: str) -> dict[str, Any]:
        """Return the command that starts a fake server, which the trace's session will list under `listed_as`."""
        self._registered.add(listed_as)
        # A CLI may start only one of several servers that have the same command line.
        return {"command": self._client[0], "args": [*self._client[1:], "mcp", name, listed_as]}

    def replaced_servers(self, plugins: Iterable[Plugin]) -> Iterator[tuple[str, Plugin, McpServer]]:
        """Yield the name of a fake server with each declared server that it takes the place of."""
        for plugin in plugins:
            for server in plugin.mcp_servers:
                full_name = f"plugin:{plugin.name}:{server.name}"
                spellings = (full_name, full_name.replace(":", "_")) if server.scope == "plugin" else ()
                if name := next((name for name in (*spellings, server.name) if name in self.server_names), None):
                    self._replacing.add(name)
                    yield name, plugin, server

    def with_path(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """Return a real server's configuration, in which a PATH of its own starts with the fake programs."""
        env = config.get("env")
        if isinstance(env, dict) and isinstance(env.get("PATH"), str):
            return {**config, "env": env | {"PATH": self._workspace.with_path_prefix(env["PATH"])}}
        return dict(config)

    def add_to(self, trace: _T, started_at: float, plugins: Iterable[Path]) -> _T:
        """Return the trace with the calls that were made since its start.

        `started_at` is by `time.monotonic`, and `plugins` are the folders that the run's hooks come from.
        """
        shifted = (replace(call, at_ms=call.at_ms - started_at * 1000) for call in self.programs.calls)
        calls = sorted((call for call in shifted if call.at_ms >= 0), key=lambda call: call.at_ms)
        timed = (event for event in trace.events if not isinstance(event, FileState))
        gap = self.programs.gap
        unplayed = [self.mcp.gap] if self.mcp.gap else []
        if self._list_files() != self._installed:
            gap = "the run changed or removed the fakes, so real programs may have run in their place"
            unplayed.append(gap)
        if trace.of_type(ModelRequest):
            unplayed += self._server_problems(trace)
        unanswered = (*self.programs.unanswered, *self.mcp.unanswered)
        is_observed = bool(self.program_names) and not gap
        trace = replace(
            trace,
            events=(*heapq.merge(timed, calls, key=lambda event: event.at_ms), *trace.of_type(FileState)),
            observed=(*trace.observed, "programs") if is_observed else trace.observed,
            unobserved=trace.unobserved if is_observed else {**trace.unobserved, "programs": gap or "none was faked"},
            faked_programs=self.program_names,
            unanswered_calls=unanswered,
            unplayed=(*trace.unplayed, *unplayed),
            notes=(*trace.notes, *unanswered),
        )
        return replace(trace, limits=trace.limits | self._detours(trace, plugins)) if self.program_names else trace

    def _detours(self, trace: Trace, plugins: Iterable[Path]) -> dict[str, str]:
        """Return the entries of `Trace.limits` for the programs whose calls may not all have been recorded."""
        workspace = self._workspace
        folders = dict.fromkeys(filter(None, (workspace.project, workspace.source, *map(Path.resolve, plugins))))
        detours = Detours(trace, list(folders), workspace.reads, self._given, self._covered)
        ways = ((name, next(detours.around(name), None)) for name in self.program_names)
        return {f"program:{name}": f"a call of {name} may not be recorded: {way}" for name, way in ways if way}

    def _server_problems(self, trace: Trace) -> Iterator[str]:
        for name in self.server_names:
            if name not in self.mcp.listed:
                yield f"the CLI did not connect to the fake MCP server {name}"
        added = [name for name in self.server_names if name not in self._replacing]
        for session in trace.of_type(Session)[-1:]:
            for name in sorted(session.mcp_servers.keys() - self._registered):
                if name.rpartition(":")[2] in self.server_names:
                    yield f"the real MCP server {name} ran beside its fake; give the fake that whole name"
                elif typo := next((fake for fake in added if is_typo(fake, name.rpartition(":")[2])), None):
                    yield f"the real MCP server {name} ran, and the fake {typo} replaces none; is that a typo?"

    def _list_files(self) -> dict[str, tuple[int, ...]]:
        """Return the identity of each file of the fakes. Without the sandbox, a run can change them."""
        try:
            statuses = {str(path): path.lstat() for path in (*self._folder.glob("*"), *self._folder.glob("bin/*"))}
        except OSError:
            return {}
        return {path: (status.st_ino, status.st_size, status.st_ctime_ns) for path, status in statuses.items()}
