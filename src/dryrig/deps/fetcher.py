"""`fetch`, which fills one entry of the cache and then tries it offline."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from dryrig.agents.dependencies.api import fetching
from dryrig.agents.dependencies.downloads import PAGE, trim_pages
from dryrig.agents.dependencies.entries import (
    Entry,
    Install,
    Record,
    entry_folder,
    find_entry,
    manifest_digest,
    read_package_json,
    tool_folder,
)
from dryrig.core.errors import InvalidInput, RunError, SetupError
from dryrig.core.events import Egress, HookFiring
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.core.version import __version__
from dryrig.deps import staging
from dryrig.deps.needs import Needs
from dryrig.deps.steps import LAUNCHES, PRUNE_CACHES, Installer, StepFailed, error_summary
from dryrig.deps.targets import Probe, Target
from dryrig.deps.tools import fetch_tool
from dryrig.deps.upstream import FetchingMirror, Registries
from dryrig.files.documents import display_path
from dryrig.sandbox import bubblewrap
from dryrig.sandbox.supervisor_main import remove_tree

# A hook that runs out of time while it downloads is started again, at most this often.
_MAX_STARTS = 20
_PROGRAMS = ("uv", "bun", "tsx", "node", "npm", "python3")
_MISSING_RUNTIME = re.compile(
    r"(?<![\w./-])(node|np[mx]|python3?|deno|pnpm|yarn)\W{1,3}(?:command )?(?:not found|No such)"
)
_HEADER_SCRIPT = ".dryrig-header.py"


@dataclasses.dataclass
class FetchResult:
    """What is in the cache for one target after a fetch.

    Attributes:
        is_new: False if the entry was complete and nothing had changed.
        packages: The names of the cached packages.
        tools: The names of the cached programs that it uses.
        missing: One sentence for each thing that is needed and could not be fetched.
        refused: The hosts that the code under test tried to reach.
        notes: Other things that the user should know.
    """

    target: Target
    is_new: bool = True
    packages: list[str] = dataclasses.field(default_factory=list)
    tools: list[str] = dataclasses.field(default_factory=list)
    missing: list[str] = dataclasses.field(default_factory=list)
    refused: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)


def fetch(
    target: Target, registries: Registries, *, refresh: bool = False, progress: Callable[[str], None]
) -> FetchResult:
    """Fetch what a target needs. With `refresh`, nothing of the earlier entry is reused."""
    versions, needs = entry_folder(target.kind, target.folder), target.needs()
    with staging.locked_work_folder(versions) as work:
        entry = previous = find_entry(target.kind, target.folder)
        fingerprint = _fingerprint(target, needs)
        result = FetchResult(target, is_new=refresh or not previous or not _is_complete(previous, fingerprint))
        if result.is_new:
            new = staging.new_entry(target.folder, work, Record())
            fetcher = _Fetcher(new, None if refresh else previous, needs, registries, result, progress)
            made = fetcher.fill()
            # A refresh that fails must not lose what worked.
            if not (refresh and previous and (result.missing or fetcher.has_problems)):
                staging.publish(made, versions, previous)
            fetcher.verify()
            entry = find_entry(target.kind, target.folder)
            if entry and not result.missing and not fetcher.has_problems:
                staging.write_record(replace(entry, record=replace(entry.record, fingerprint=fingerprint)))
    if entry:
        result.packages, result.tools = _package_names(entry), list(entry.record.tools)
    return result


def _fingerprint(target: Target, needs: list[Needs]) -> str:
    """Return a hash of the code, its manifests, and the programs that would run it."""
    programs = filter(None, (shutil.which(name, path=bubblewrap.search_path()) for name in _PROGRAMS))
    stamps = [(os.path.realpath(path), os.stat(path).st_size) for path in programs]
    manifests = [path for one in needs for path in (*one.package_files, *one.requirement_files)]
    digests = [manifest_digest(path.parent, path.name) for path in manifests]
    parts = (__version__, sorted(target.probes), [one.fingerprint() for one in needs], digests, stamps)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _is_complete(entry: Entry, fingerprint: str) -> bool:
    return entry.record.fingerprint == fingerprint and all(tool_folder(name).is_dir() for name in entry.record.tools)


def _package_names(entry: Entry) -> list[str]:
    files = (path for path in entry.downloads.glob("*/*/*") if path.name != PAGE)
    return sorted({path.parent.name.replace("%2F", "/") for path in files})


class _Fetcher:
    """The steps of one fetch."""

    def __init__(
        self,
        entry: Entry,
        previous: Entry | None,
        needs: list[Needs],
        registries: Registries,
        result: FetchResult,
        progress: Callable[[str], None],
    ) -> None:
        self._previous, self._registries, self._result, self._progress = previous, registries, result, progress
        self._needs, own = needs, [registry for one in needs for registry in one.own_registries]
        for path in dict.fromkeys(registry.file for registry in own):
            result.notes.append(f"{display_path(path)} names its own registry, but only yours are asked")
        self._mirror = FetchingMirror(entry.downloads, registries, own)
        self._installer = Installer(entry, self._mirror)
        self._installs: list[Install] = []
        # The probes that ended by themselves, with why the packages that they asked for could not be served.
        self._finished: list[tuple[Probe, str]] = []
        self._tool_problems: list[str] = []

    @property
    def has_problems(self) -> bool:
        """Whether another fetch might get more."""
        return bool(self._tool_problems) or self._mirror.has_errors

    @property
    def _entry(self) -> Entry:
        return self._installer.entry

    def fill(self) -> Entry | None:
        """Fetch into the new entry, and return it. None if there is nothing to keep."""
        needs = self._needs
        if self._previous:
            staging.carry_over(self._previous.downloads, self._entry.downloads)
        try:
            self._add_tools(needs)
            self._record(uv_projects=tuple(self._relative(path) for one in needs for path in one.uv_projects))
            for one in needs:
                self._install_manifests(one)
            self._keep_other_installs()
            self._record(installs=tuple(self._installs))
            for one in needs:
                self._fetch_declared(one)
            for probe in self._result.target.probes.values():
                self._probe(probe)
            self._installer.succeeds(PRUNE_CACHES)
        finally:
            self._mirror.finish()
        if self._result.target.is_mixed:
            remove_tree(str(self._entry.caches))
            self._entry.caches.mkdir()
        trim_pages(self._entry.downloads)
        self._result.refused = list(dict.fromkeys([*self._result.refused, *self._installer.refused]))
        record = self._entry.record
        # Even with no package, a run of uv is quieter and leaves no environment in the project.
        runs_uv = record.uv_projects or any(one.scripts for one in needs)
        # `npm view` needs only a page.
        is_useful = not self._result.missing and (runs_uv or os.listdir(self._entry.downloads))
        return self._entry if _package_names(self._entry) or record.tools or record.installs or is_useful else None

    def verify(self) -> None:
        """Run the probes as later tests will, and record what they still lack."""
        for probe, causes in self._finished:
            trace = _run(probe)
            for firing in trace.of_type(HookFiring) if trace else ():
                output = f"{firing.stderr or ''}\n{firing.stdout or ''}"
                if firing.effect.missing_dependency == "program":
                    causes = "; ".join(self._tool_problems) or causes
                if firing.effect.missing_dependency or (firing.effect.crash and _MISSING_RUNTIME.search(output)):
                    self._result.missing.append(f"{shorten(firing.command, 120)}: {causes or error_summary(output)}")
        self._result.missing = list(dict.fromkeys(self._result.missing))
        if not self._result.missing:
            self._result.notes += self._tool_problems

    def _record(self, **fields: object) -> None:
        self._installer.entry = replace(self._entry, record=replace(self._entry.record, **fields))

    def _relative(self, path: Path) -> str:
        return os.path.relpath(path, self._entry.folder)

    def _add_tools(self, needs: list[Needs]) -> None:
        names = {name for one in needs for name in one.tools}
        if any(one.requirement_files for one in needs) and not self._installer.succeeds("python3 -m pip --version"):
            names.add("uv")
        if self._previous and self._result.target.kind == "inline":
            names |= set(self._previous.record.tools)
        fetched = []
        for name in sorted(names):
            if self._installer.succeeds(f"{name} --version"):
                continue
            self._progress(f"the program {name}")
            try:
                fetch_tool(name, self._registries)
                fetched.append(name)
            except SetupError as error:
                self._tool_problems.append(f"the program {name} is not installed, and cannot be fetched: {error}")
        self._record(tools=tuple(fetched))

    def _install_manifests(self, needs: Needs) -> None:
        for manifest in (*needs.package_files, *needs.requirement_files):
            relative = self._relative(manifest)
            install = Install(relative, manifest_digest(self._entry.folder, relative))
            output = self._entry.installs / install.digest
            if install in self._installs:
                continue
            with self._step(display_path(manifest)):
                try:
                    if install.is_npm:
                        names = read_package_json(manifest).get("devDependencies")
                        dev = needs.uses_npm_runner or (isinstance(names, dict) and needs.imports(names))
                        self._installer.install_package_json(needs.root, manifest, output, dev=dev)
                    else:
                        self._installer.install_requirements(needs.root, manifest, output)
                except (StepFailed, RunError):
                    remove_tree(str(output))
                    raise
                self._installs.append(install)

    def _keep_other_installs(self) -> None:
        """Keep what an earlier fetch installed and this one did not, as it may have been for other cases."""
        for install in self._previous.valid_installs() if self._previous else ():
            if self._previous and install not in self._installs:
                staging.carry_over(self._previous.installs / install.digest, self._entry.installs / install.digest)
                self._installs.append(install)

    def _fetch_declared(self, needs: Needs) -> None:
        """Fetch for each script, project and launcher in the code, whether or not a probe reaches it."""
        scripts = {header: path for path, header in needs.scripts.items()}
        if not (scripts or needs.uv_projects or needs.launched):
            return
        run = self._installer.run
        with self._installer.workspace(
            needs.root if scripts or needs.uv_projects or needs.package_files else None
        ) as workspace:
            # A file with only the header has the script's dependencies, and runs none of its code.
            stubs = {f"{path.relative_to(needs.root)}{_HEADER_SCRIPT}": header for header, path in scripts.items()}
            workspace.write_files(stubs)
            for stub, path in zip(stubs, scripts.values(), strict=True):
                with self._step(display_path(path)):
                    run(workspace, 'uv run --script "$1"', f"./{stub}")
            for folder in needs.uv_projects:
                with self._step(display_path(folder / "pyproject.toml")):
                    run(workspace, 'uv sync --project "$1"', f"./{folder.relative_to(needs.root)}")
            for launcher, package in needs.launched:
                # These words may be only advice in a message, so a probe decides whether they are needed.
                with self._step(f"{launcher} {package}", self._result.notes):
                    run(workspace, LAUNCHES[launcher], package)

    @contextlib.contextmanager
    def _step(self, name: str, problems: list[str] | None = None) -> Iterator[None]:
        self._progress(name)
        self._mirror.problems.clear()
        try:
            yield
        except (StepFailed, RunError) as error:
            causes = self._causes() or "; ".join([str(error), *self._tool_problems])
            if problems is None:
                self._result.missing.append(f"{name}: {causes}")
            else:
                problems.append(f"`{name}` is in the code, and was not fetched: {causes}")

    def _causes(self) -> str:
        return "; ".join(f"{package}: {problem}" for package, problem in list(self._mirror.problems.items())[:5])

    def _probe(self, probe: Probe) -> None:
        self._progress(shorten(probe.name, 100))
        token = fetching.set((self._entry, self._mirror))
        try:
            for _ in range(_MAX_STARTS):
                self._mirror.problems.clear()
                size, trace = self._mirror.size, _run(probe)
                self._result.refused += map(str, trace.of_type(Egress) if trace else ())
                if not trace or not any(firing.timed_out for firing in trace.of_type(HookFiring)):
                    self._finished.append((probe, self._causes()))
                    break
                if self._mirror.size == size:
                    if causes := self._causes():
                        self._result.missing.append(f"{shorten(probe.name, 120)}: {causes}")
                    break
        finally:
            fetching.reset(token)


def _run(probe: Probe) -> Trace | None:
    """Return a probe's trace, if it has one. Whether the hook is any good is for the tests to say."""
    try:
        return probe.run()
    except RunError as error:
        trace: Trace | None = error.trace
        return trace
    except InvalidInput:
        return None
