"""A project's instruction files, imports and scoped rules, each with the time at which it is meant to load."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from dryrig.agents.clis.claude.components import globs
from dryrig.agents.clis.claude.components.imports import find_imports
from dryrig.agents.declarations import SAMPLE, InstructionTrial, Project
from dryrig.agents.loader.fields import as_list, did_you_mean
from dryrig.agents.loader.folder import place_of
from dryrig.agents.loader.front_matter import Markdown, parse_markdown
from dryrig.agents.loader.instructions import MAX_BYTES, MAX_IMPORT_DEPTH, is_excluded, rule_paths
from dryrig.agents.personal_settings import personal_files
from dryrig.agents.plugin import Plugin
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.edits import Move
from dryrig.core.errors import Place
from dryrig.core.events import ModelRequest
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.core.typos import near_miss
from dryrig.rules import declarations, layout

_OWN_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_SHARED_FILES = ("AGENTS.md", ".claude/AGENTS.md")
_RULES = ".claude/rules"
_ANY_FILE = f"{SAMPLE}.txt"
_MAX_FILES = 500
# The folder that a file of instructions is for. No folder on the way to it is hidden.
_NESTED = re.compile(r"((?:[^./][^/]*+/)+)(?:(?:\.claude/)?(?:CLAUDE|AGENTS)\.md|CLAUDE\.local\.md|\.claude/rules/.+)")
_MISSPELT = re.compile(r"(?i)(?:\.claude/)?\.?claude(\.local)?(?:\.md|\.markdown|\.txt|\.md\.txt)")
# How other tools scope a rule, and likely spellings of `paths`.
_SCOPE_KEY = re.compile(r"(?i)globs?|paths?|appl(?:y|ies)[-_]?to|(?:file[-_]?(?:match)?)?patterns?|files|include")
_EVERY_FILE = ("*", "**", "**/*", "**/**")
# Front matter and comments.
_NOT_SENT = re.compile(r"\A---[ \t]*+\n.*?---|<!--.*?(?:-->|\Z)", re.DOTALL)
_HEADER = re.compile(r"^Contents of (/.+?)(?: \([^()\n]*+\))?:$", re.MULTILINE)


def instruction_trials(project: Project) -> list[InstructionTrial]:
    """Return the files that are meant to load, those for the start of a session first."""
    reader = _InstructionReader(project)
    reader.read_folder("")
    nested = (found[1] for name in project.own_files if (found := _NESTED.fullmatch(name)))
    for folder in islice(dict.fromkeys(nested), _MAX_FILES):
        parents = (project.root / parent for parent in (Path(folder), *Path(folder).parents[:-1]))
        # A plugin or repository inside this one is a source of its own.
        if not any(os.path.lexists(parent / name) for parent in parents for name in (".git", ".claude-plugin")):
            reader.read_folder(folder)
    # A file that is lost by one route is not lost if another loads it.
    loaded = {trial.path for trial in reader.trials if not trial.fault}
    return [trial for trial in reader.trials if not (trial.fault and trial.path in loaded)]


def carried_by(project: Project, trace: Trace, request: ModelRequest) -> Callable[[InstructionTrial], bool]:
    """Claude Code puts a file's path above its text, which tells apart two files with the same text."""
    names = (os.path.relpath(path, trace.cwd) for path in _HEADER.findall(request.text))
    sent = {os.path.realpath(project.root / name) for name in names}
    return lambda trial: trial.path is not None and os.path.realpath(trial.path) in sent


def instructions_in(plugin: Plugin, trace: Trace, text: str) -> dict[str, str]:
    _, *pieces = _HEADER.split(text.rstrip().removesuffix("</system-reminder>"))
    return {
        os.path.relpath(path, trace.cwd): body.strip() for path, body in zip(pieces[::2], pieces[1::2], strict=True)
    }


class _InstructionReader:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.trials: list[InstructionTrial] = []
        self._seen: set[str] = set()
        # The scoped rules that a file imports at the start of every session, by real path.
        self._imported_rules: dict[str, Place] = {}
        misplaced = (found for found in project.plugin.diagnostics if found.code == layout.MISPLACED.code)
        self._reported = [project.relative(Path(found.file)) for found in misplaced]
        self._has_own_files = any(project.has(project.root / name) for name in _OWN_FILES)

    def read_folder(self, folder: str) -> None:
        """Add the files of the project's root, or of a folder whose name ends in a slash."""
        project = self.project
        base, after_reading = project.root / folder, folder and folder + _ANY_FILE
        own = [base / name for name in _OWN_FILES if self._is_shared(base / name)]
        shared = [base / name for name in _SHARED_FILES if self._is_shared(base / name)]
        for path in own or (() if self._has_own_files else shared):
            self._add_file(path, after_reading)
        if not folder and own and shared:
            self._add_shadowed(shared[0], own)
        rules = [path for path in project.walk(base / _RULES) if os.path.isfile(path)][:_MAX_FILES]
        scoped = [path for path in rules if path.suffix == ".md" and rule_paths(self._text(path), path)]
        for path in [path for path in rules if path.suffix == ".md" and path not in scoped] + scoped:
            self._add_rule(path, folder)
        for path in rules:
            if path.suffix.lower() in (".md", ".mdc", ".markdown", ".mdx") and path.suffix != ".md":
                self._add_misplaced(
                    path, path.with_suffix(".md"), "only files that end in .md are rules", after_reading
                )
        for path in () if folder else (*project.entries(base), *project.entries(base / ".claude")):
            self._add_if_misspelt(path)

    def _is_shared(self, path: Path) -> bool:
        is_nested_local = path.name == "CLAUDE.local.md" and path.parent != self.project.root
        if not (self.project.has(path) and os.path.isfile(path)):
            return False
        personal = personal_files(self.project.root, in_subfolders=True) if is_nested_local else ()
        return self.project.relative(path) not in personal

    def _text(self, path: Path) -> str:
        return self.project.read_any_text(path, MAX_BYTES) or ""

    def _trial(self, path: Path, after_reading: str) -> InstructionTrial | None:
        """Return the trial of a file, unless it has one already, is excluded on purpose, or says nothing."""
        project, text = self.project, self._text(path)
        excludes = project.plugin.settings.get("claudeMdExcludes", [])
        if os.path.realpath(path) in self._seen or is_excluded(path, excludes) or not project.contains(path):
            return None
        self._seen.add(os.path.realpath(path))
        if not _NOT_SENT.sub("", text).strip():
            return None
        name, place = project.relative(path), place_of(path)
        trial = InstructionTrial(name=name, place=place, path=path, text=text, after_reading=after_reading)
        for glob in (glob for glob in excludes if is_excluded(Path(name), [glob.removeprefix("./")])):
            message = f"{shorten(glob, 80)!r} in `claudeMdExcludes` does not exclude this file: it is compared with "
            fix = f"write **/{shorten(glob.removeprefix('./'), 80)}"
            trial = replace(trial, remarks=[layout.IGNORED_VALUE.report(f"{message}the absolute path", place, fix=fix)])
        return trial

    def _add_file(self, path: Path, after_reading: str) -> None:
        if trial := self._trial(path, after_reading):
            self._add_with_imports(trial)

    def _add_with_imports(self, trial: InstructionTrial, depth: int = 0, *, is_scoped: bool = False) -> None:
        """Add a trial, and one for each import in its file. `is_scoped` says that a scoped rule leads to it."""
        assert trial.path
        self.trials.append(trial)
        for found in find_imports(self.project, trial.path, trial.text) if len(self.trials) < 4 * _MAX_FILES else ():
            name, fault = f"@{found.written} in {self.project.relative(trial.path)}", found.fault
            if found.path is None:
                lost = InstructionTrial(name=name, place=found.place, path=None, is_import=True, fault=fault)
                self.trials.append(lost)
                continue
            is_rule = found.path.is_relative_to(self.project.root / _RULES) and found.path.suffix == ".md"
            if is_rule and not fault and rule_paths(self._text(found.path), found.path):
                if not trial.after_reading:
                    self._imported_rules.setdefault(os.path.realpath(found.path), found.place)
                continue
            # A file that loads by itself needs no import.
            if (is_rule and not is_scoped) or not (imported := self._trial(found.path, trial.after_reading)):
                continue
            imported = replace(imported, name=name, place=found.place, is_import=True)
            if not fault and depth == MAX_IMPORT_DEPTH:
                message = f"the import @{found.written} loads nothing: imports go only {depth} files deep"
                fix = "import it from an earlier file"
                fault = declarations.INSTRUCTIONS_LOST.report(message, found.place, fix=fix)
            if fault:
                # Another import may still load it.
                self._seen.discard(os.path.realpath(found.path))
                self.trials.append(replace(imported, fault=fault, is_certain=found.is_certain))
            elif is_scoped:
                message = f"@{found.written} is sent in every session: an import ignores the `paths` of its rule"
                fix = "copy its text into the rule"
                fault = declarations.INSTRUCTIONS_UNSCOPED.report(message, found.place, fix=fix)
                self.trials.append(replace(imported, fault=fault))
            else:
                self._add_with_imports(imported, depth + 1)

    def _add_rule(self, path: Path, folder: str) -> None:
        if not (self.project.has(path) and (trial := self._trial(path, folder and folder + _ANY_FILE))):
            return
        markdown = parse_markdown(trial.text, trial.place.file)
        written = [glob for glob in rule_paths(trial.text, path) if glob]
        if not written:
            self._add_with_imports(_with_lost_scope(trial, markdown) if not folder else trial)
        elif any(glob in ("**", "**/**") for glob in written):
            self._add_with_imports(trial)
        else:
            trial = self._scoped(trial, markdown.front_matter.place(("paths",)), written, folder)
            if place := self._imported_rules.get(os.path.realpath(path)):
                message = f"this import sends {trial.name} in every session, whatever its `paths`"
                fault = declarations.INSTRUCTIONS_UNSCOPED.report(message, place, fix="name the rule without the @")
                trial = replace(trial, fault=fault)
            self._add_with_imports(trial, is_scoped=not folder and not place)

    def _scoped(self, trial: InstructionTrial, place: Place, written: list[str], folder: str) -> InstructionTrial:
        files = [name.removeprefix(folder) for name in self.project.files if name.startswith(folder)]
        wanted = [glob for glob in written if not glob.startswith("!")]
        dead = {glob: found for glob in wanted if (found := _why_dead(glob, files, place))}
        live = [glob for glob in wanted if glob not in dead]
        faults = [fault for _, fault in dead.values()]
        if not live:
            path = next((path for path, _ in dead.values()), _ANY_FILE)
            fault = next(iter(faults), None)
            return replace(trial, after_reading=folder + path, fault=fault, is_certain=bool(fault), remarks=faults[1:])
        if not any(globs.first_match(one, files) for glob in live for one in globs.alternatives(glob)):
            unmatched = _unmatched(live, files, place)
            is_built = any(
                self.project.is_ignored(self.project.root / folder / globs.sample_path(glob).lstrip("/"))
                for glob in live[:5]
            )
            faults.append(unmatched.replace(severity="note") if is_built else unmatched)
        path = os.path.normpath(globs.sample_path(live[0])).lstrip("/")
        # A glob that matches a folder matches the files in it.
        if os.path.isdir(self.project.root / folder / path) or os.path.basename(path) == SAMPLE:
            path += f"/{_ANY_FILE}"
        return replace(trial, after_reading=folder + path, remarks=faults)

    def _add_shadowed(self, path: Path, own: list[Path]) -> None:
        """Add an AGENTS.md that a CLAUDE.md hides, if it is evidently meant to load all the same."""
        text = self._text(own[0]).strip()
        if [file.name for file in own] == ["CLAUDE.local.md"]:
            cause = "CLAUDE.local.md takes its place"
        elif re.fullmatch(r"[`\[]?(?:\./)?AGENTS\.md(?:`|\]\((?:\./)?AGENTS\.md\))?", text):
            cause = f"{own[0].name} takes its place, and names it without an @"
        else:
            return
        if trial := self._trial(path, ""):
            fix = f"write @AGENTS.md in {own[0].name}"
            fault = declarations.INSTRUCTIONS_LOST.report(f"this file is not read: {cause}", trial.place, fix=fix)
            self.trials.append(replace(trial, fault=fault))

    def _add_if_misspelt(self, path: Path) -> None:
        name = self.project.relative(path)
        found = _MISSPELT.fullmatch(name)
        if found and name not in (*_OWN_FILES, *self._reported) and os.path.isfile(path):
            right = self.project.root / "CLAUDE.local.md" if found[1] else path.with_name("CLAUDE.md")
            cause = f"Claude Code looks for {self.project.relative(right)}"
            if str(right).lower() == str(path).lower():
                cause += ", and letter case counts on Linux"
            self._add_misplaced(path, right, cause, "")

    def _add_misplaced(self, path: Path, right: Path, cause: str, after_reading: str) -> None:
        if trial := self._trial(path, after_reading):
            edits = [] if os.path.lexists(right) else [Move(trial.place.file, place_of(right).file)]
            fix = f"move its text to {self.project.relative(right)}"
            message = f"this file is not read: {cause}"
            fault = layout.MISPLACED.report(message, trial.place, severity="warning", fix=fix, edits=edits)
            self.trials.append(replace(trial, fault=fault, is_certain=path.name == "CLAUDE.local.md"))


def _with_lost_scope(trial: InstructionTrial, markdown: Markdown) -> InstructionTrial:
    """Return the trial of a rule without `paths`, as a scoped one if it is evidently meant to be."""
    fields, always = markdown.front_matter.data, "so this rule is sent in every session"
    for key in filter(_SCOPE_KEY.fullmatch, fields if fields.get("alwaysApply") is not True else ()):
        written = [glob.strip() for value in as_list(fields[key]) if value for glob in str(value).split(", ")]
        if written and all(glob not in _EVERY_FILE and re.search(r"[*/.]", glob) for glob in written):
            message, place = f"only `paths` scopes a rule, not `{key}`, {always}", markdown.front_matter.place((key,))
            fix = f"write `paths` in place of `{key}`"
            fault = declarations.INSTRUCTIONS_UNSCOPED.report(message, place, fix=fix, shared=key)
            return replace(trial, after_reading=_ANY_FILE, fault=fault.fixed_by(key, "paths"))
    late = re.match(
        r"(?:\s|(?><!--.*?-->)|#[^\n]*+\n){1,6}---\s*\n(?:\w[^\n]*+\n)*?paths:", trial.text[:2000], re.DOTALL
    )
    if late or (markdown.error and re.search(r"(?m)^paths:", trial.text[:2000])):
        cause = markdown.error.cause if markdown.error and not late else "it must start on the first line"
        place = (markdown.error and markdown.error.place) or Place(trial.place.file, 1)
        fault = declarations.INSTRUCTIONS_UNSCOPED.report(f"the front matter is ignored ({cause}), {always}", place)
        return replace(trial, after_reading=_ANY_FILE, fault=fault)
    return trial


def _why_dead(glob: str, files: list[str], place: Place) -> tuple[str, Diagnostic] | None:
    """If a glob cannot match the files that it means, return one of them, and the finding."""

    def dead(path: str, cause: str, right: str | None) -> tuple[str, Diagnostic]:
        fix = f"write {shorten(right, 100)}" if right else "list each glob on its own line, in quotes"
        message = f"the glob {shorten(glob, 100)!r} never loads this rule: {cause}"
        return path, declarations.INSTRUCTIONS_LOST.report(message, place, fix=fix).fixed_by(glob, right)

    if found := re.match(r"(?:\.\.?/)+", glob):
        right = glob[found.end() :]
        return dead(globs.sample_path(right), f"it starts at the project's root, without {found[0]}", right)
    if globs.GROUP.search(glob):
        right = globs.with_braces(glob)
        return dead(globs.sample_path(right), "alternatives are written as {a,b}", right)
    if "[" in glob and (escaped := globs.escape_brackets(glob, files)):
        return dead(escaped[1], "brackets stand for one of the characters between them", None)
    if found := re.match(r"\[['\"]?(\*[^\]]*)$|(\S*\*\S*) \S*[*/]", glob):
        return dead(globs.sample_path(found[1] or found[2]), "this list is read as text", None)
    return None


def _unmatched(written: list[str], files: list[str], place: Place) -> Diagnostic:
    """Return the finding for a rule whose globs match no file. It may only be waiting for files of a new type."""
    message = f"no file of the project matches {shorten(', '.join(written), 150)}, so this rule never loads"
    folders = dict.fromkeys(str(parent) for name in files for parent in Path(name).parents)
    named = [folder for folder in map(globs.literal_folder, written) if folder]
    for folder in (folder for folder in named if folder not in folders):
        guess = next(_similar_folders(folder, folders), None)
        return declarations.UNMATCHED_GLOB.report(f"{message}: there is no {folder}/{did_you_mean(guess)}", place)
    for glob in written:
        deeper = glob.replace("/*.", "/**/*.")
        if deeper != glob and (file := globs.first_match(globs.alternatives(deeper)[0], files)):
            message += f": `*` stays within one folder, and so misses {shorten(file, 100)}"
            return declarations.UNMATCHED_GLOB.report(message, place, fix=f"write {deeper}").fixed_by(glob, deeper)
    return declarations.UNMATCHED_GLOB.report(message, place, severity="warning" if named else "note")


def _similar_folders(folder: str, folders: dict[str, None]) -> Iterator[str]:
    yield from (other for other in folders if other.endswith(f"/{folder}"))
    yield from filter(None, [near_miss(folder, folders)])
