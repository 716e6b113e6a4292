"""`Subject`, the code that cases test, and the mutants of it."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shlex
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from dryrig.agents.command_lines import started_script
from dryrig.agents.inline_scripts import needed_host_files
from dryrig.agents.loader.api import load_plugin
from dryrig.agents.loader.fields import as_list
from dryrig.agents.loader.front_matter import parse_markdown
from dryrig.agents.plugin import Component, Hook, Plugin
from dryrig.agents.registry import DEFAULT_CLI
from dryrig.cases.case import Case, FixtureCase
from dryrig.cases.target_sections import expand_here, find_skills, parse_agent_spec, resolve_source
from dryrig.core.errors import InvalidInput
from dryrig.coverage.scripts import root_around
from dryrig.explore.script import Script
from dryrig.explore.sources import Sources
from dryrig.files.documents import KeyPath, read_text
from dryrig.mutation.code_operators import CODE_OPERATORS, code_changes
from dryrig.mutation.data_files import DataFile
from dryrig.mutation.declaration_operators import DECLARATION_OPERATORS, Declarations
from dryrig.mutation.mutant import Mutant
from dryrig.sandbox.mounts import contains_home, is_system
from dryrig.sandbox.source_copies import top_of

OPERATORS = {**DECLARATION_OPERATORS, **CODE_OPERATORS}
# A line that starts otherwise, such as `} else if (a) stop();`, may hold more than the statement that a run records.
_STARTS_A_STATEMENT = re.compile(r"\s*(?!(else|case|default)\b|[\w$]+\s*:)(\w|\[[ \[])")
_PLUGIN_ARGUMENTS = ("plugin", "plugin_dir", "project")


@dataclass
class Subject:
    """A folder, as one CLI loads it. If no case loads it whole, only the scripts and skills that cases name count."""

    root: Path
    cli: str
    is_whole: bool = False
    started: list[Path] = field(default_factory=list)
    skills: list[Path] = field(default_factory=list)

    @functools.cached_property
    def _declared(self) -> Declarations:
        if self.is_whole:
            return Declarations(load_plugin(self.root, cli=self.cli))
        bodies = {file: parse_markdown(read_text(file), str(file)).body for file in self.skills}
        skills = [Component(name=file.parent.name, description="", body=bodies[file], path=file) for file in bodies]
        return Declarations(Plugin(name="", root=self.root, kind="project", cli=self.cli, skills=skills))

    @property
    def _commands(self) -> list[tuple[Hook, DataFile, KeyPath]]:
        commands = (item for item in self._declared.hooks if item[0].kind == "command")
        return [item for item in commands if item[0].entry.get("shell") != "powershell"]

    @functools.cached_property
    def scripts(self) -> dict[Path, Script]:
        """The files that the hooks and the started scripts lead to, by their real paths."""
        sources = Sources(self.root)
        starts = [sources.command_line(hook.command_text) for hook, _, _ in self._commands]
        starts += filter(None, (sources.script(str(path.relative_to(self.root))) for path in self.started))
        found = (script for start in starts for script in sources.closure([start]) if script.path)
        return {(self.root / script.path).resolve(): script for script in found}

    def statements_for(self, mutant: Mutant) -> frozenset[int]:
        """Return the lines of a script of which a run must reach one to be affected. None are known for some."""
        script = self.scripts[mutant.path]
        line = "".join(script.text.split("\n")[mutant.line - 1 : mutant.line])
        is_statement = mutant.line in script.statements and _STARTS_A_STATEMENT.match(line)
        return frozenset([mutant.line]) if is_statement else script.statements

    def mutants(self) -> Iterator[Mutant]:
        """Yield the mutants. Raises InvalidInput if the CLI rejects the folder."""
        for operator, breaks in DECLARATION_OPERATORS.items():
            for path, line, change, subject, text in breaks(self._declared):
                content = functools.partial(str, text)
                yield from self._mutant(path, line, 0, operator, change, subject, content)
        for hook, file, at in self._commands:
            yield from self._of_command_line(hook, file, at)
        for path, script in self.scripts.items():
            yield from self._of_script(path, script)

    def _of_script(self, path: Path, script: Script) -> Iterator[Mutant]:
        text = path.read_bytes().decode(errors="surrogateescape")
        for operator, offset, change, subject, content in code_changes(script.language.name, text, script.path):
            line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
            yield from self._mutant(path, line, column, operator, change, subject, content)

    def _of_command_line(self, hook: Hook, file: DataFile, at: KeyPath) -> Iterator[Mutant]:
        entry = file.values[at]

        def content(changed: Callable[[], str | None]) -> str | None:
            if (command := changed()) is None:
                return None
            if hook.args is None:
                return file.changed((*at, "command"), command)
            return file.changed((*at, "args"), shlex.split(command)[1:])

        written = entry["command"] if hook.args is None else shlex.join([entry["command"], *entry["args"]])
        line = file.line((*at, "command" if hook.args is None else "args"))
        for operator, _, change, subject, changed in code_changes("shell", written):
            yield from self._mutant(file.path, line, 0, operator, change, subject, functools.partial(content, changed))

    def _mutant(
        self,
        path: Path,
        line: int,
        column: int,
        operator: str,
        change: str,
        subject: str,
        content: Callable[[], str | None],
    ) -> Iterator[Mutant]:
        if (real := path.resolve()).is_relative_to(self.root):
            yield Mutant(self.root, self.cli, real, line, column, operator, change, subject, content)


def find_subjects(cases: Iterable[Case]) -> list[Subject]:
    subjects: dict[tuple[Path, str], Subject] = {}
    for case in cases:
        cli = case.section.get("cli") or DEFAULT_CLI
        for root in plugin_folders(case):
            subjects.setdefault((root, cli), Subject(root, cli)).is_whole = True
        for script in loose_scripts(case):
            if owner := _owner(script):
                subjects.setdefault((owner, cli), Subject(owner, cli)).is_whole = True
            root = folder_around(script, case)
            subjects.setdefault((root, cli), Subject(root, cli)).started.append(script)
        for file in loose_skills(case):
            subjects.setdefault((file.parent, cli), Subject(file.parent, cli)).skills.append(file)
    # A plugin's script is the plugin's, even if a case also starts it by itself.
    return sorted(subjects.values(), key=lambda subject: (not subject.is_whole, subject.root, subject.cli))


def plugin_folders(case: Case) -> list[Path]:
    """Return the real paths of the local plugins and projects that a case loads."""
    written = [source for name in _PLUGIN_ARGUMENTS for source in as_list(case.section.get(name) or [])]
    return [source.resolve() for source in resolve_source(written, case.folder) if isinstance(source, Path)]


def loose_skills(case: Case) -> list[Path]:
    """Return the real paths of the files of the skills in a case's `skills`."""
    folders = resolve_source(as_list(case.section.get("skills") or []), case.folder)
    return [(folder / "SKILL.md").resolve() for folder in find_skills(list(map(Path, folders))).values()]


def roots_of(case: Case) -> list[Path]:
    """Return the folders that hold what a case tests. There are none for a case that is never run on a mutant."""
    if isinstance(case, FixtureCase) or case.costs_money:
        return []
    roots = [*plugin_folders(case), *(file.parent for file in loose_skills(case))]
    for script in loose_scripts(case):
        roots += filter(None, (_owner(script), folder_around(script, case)))
    return roots


def _owner(script: Path) -> Path | None:
    """Return the plugin or project that a script is in."""
    root, is_loadable = root_around(str(script))
    return Path(root) if is_loadable else None


def loose_scripts(case: Case) -> list[Path]:
    """Return the real paths of the scripts that a case's own command lines start."""
    found: list[Path] = []
    if case.kind == "hook" and isinstance(command := case.section.get("command"), str):
        folder = resolve_source(case.section.get("cwd") or ".", case.folder)
        script = started_script(expand_here(command, case.folder).replace("{cwd}", str(folder))) or ""
        found = [] if os.path.normpath(script) in (case.section.get("files") or ()) else [folder / script]
    elif case.kind == "agent":
        with contextlib.suppress(InvalidInput):
            own = {name: case.section.get(name) for name in ("prompt", "settings", "files", "home", "cli")}
            found = needed_host_files(
                parse_agent_spec({name: value for name, value in own.items() if value}, case.folder)
            )
    return [path.resolve() for path in found if os.path.isfile(path) and not is_system(str(path.resolve()))]


def folder_around(script: Path, case: Case) -> Path:
    """Return the folder that a loose script's own files are taken to be in."""
    shared = Path(os.path.commonpath([script.parent, case.folder.resolve()]))
    is_too_wide = contains_home(shared) or Path(tempfile.gettempdir()).resolve().is_relative_to(shared)
    return top_of(script.parent if is_too_wide else shared)
