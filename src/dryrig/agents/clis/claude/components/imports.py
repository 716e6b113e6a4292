"""The `@path` imports that an instruction file evidently means, and why one of them loads nothing."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dryrig.agents.declarations import Project
from dryrig.agents.loader.folder import place_in
from dryrig.agents.loader.instructions import IMPORT, imported_name, visible_text
from dryrig.core.diagnostics import Diagnostic, Rule, Severity
from dryrig.core.errors import Place
from dryrig.core.text import shorten
from dryrig.rules import components, declarations

_MAX_IMPORTS = 500
# Claude Code imports only the types of file that it knows as text. These are the likely ones among the rest.
_NOT_IMPORTED = (".mdc", ".mdx", ".markdown", ".jsonc", ".json5", ".prisma", ".tf", ".ipynb", ".pdf", ".png", ".svg")
# Text that names a file as an import does, in a form that is none: `@import x`, `@ x`, `(@x)` and `@my notes.md`.
_NEAR_IMPORT = re.compile(
    r"(?:^@(?:import|include)?:? +['\"]?|(?<=[(\"':])@|(?<!\S)@(?=[\w./-]+(?: [\w./-]+){1,4}\.md\b))"
    r"([\w.][\w./ -]{0,200}?\.md)\b(?:['\"](?=;?$))?",
    re.MULTILINE,
)
_QUOTED_IMPORT = re.compile(r"(?:(`)|(?<!\S))@([\w.][\w./-]{0,200}\.md)\b")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)


class Import(NamedTuple):
    """One import. `path` is the file that it means, or None if there is none."""

    written: str
    place: Place
    path: Path | None
    fault: Diagnostic | None = None
    is_certain: bool = False


def find_imports(project: Project, holder: Path, text: str) -> Iterator[Import]:
    """Yield the imports of files inside the project. A mention of a person or a package is not one."""
    visible, seen = visible_text(text), set()
    for found in islice(IMPORT.finditer(visible), _MAX_IMPORTS):
        name = imported_name(found)
        if name not in seen and not name.startswith("~"):
            seen.add(name)
            is_alone = text[text.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0].strip(" -*") == found[0]
            yield from _resolve(project, holder, name, place_in(holder, text, found.start()), is_alone)
    for found in islice(_QUOTED_IMPORT.finditer(_COMMENT.sub(_blank, text)), _MAX_IMPORTS):
        name, place = found[2], place_in(holder, text, found.start(2))
        if name not in seen and (path := _inside(project, holder.parent / name)):
            seen.add(name)
            message = f"the import @{shorten(name, 120)} loads nothing: it is inside code or a block of HTML"
            fix = "put it in a paragraph of its own, without backticks"
            # Backticks are also how a file is named on purpose without being imported.
            severity: Severity = "note" if found[1] or _is_fenced(text, found.start()) else "warning"
            yield Import(
                name, place, path, declarations.INSTRUCTIONS_LOST.report(message, place, severity=severity, fix=fix)
            )
    for found in islice(_NEAR_IMPORT.finditer(visible), _MAX_IMPORTS):
        path, place = _inside(project, holder.parent / found[1]), place_in(holder, text, found.start())
        if path and found[1] not in seen:
            right = "@" + found[1].replace(" ", "\\ ")
            message = f"{shorten(found[0], 100)} is no import: that is a space, @ and a path whose spaces are escaped"
            is_mention = found.start() > 0 and visible[found.start() - 1] in "(\"':"
            fault = declarations.INSTRUCTIONS_LOST.report(message, place, fix=f"write {shorten(right, 100)}")
            yield Import(found[1], place, path, fault.fixed_by(found[0], None if is_mention else right))


def _resolve(project: Project, holder: Path, name: str, place: Place, is_alone: bool) -> Iterator[Import]:
    written = shorten(name, 120)

    def fault(rule: Rule, cause: str, fix: str = "", severity: Severity = "warning") -> Diagnostic:
        return rule.report(f"the import @{written} loads nothing: {cause}", place, severity=severity, fix=fix)

    target = Path(os.path.normpath(holder.parent / name))
    if path := _inside(project, target):
        if path.suffix in _NOT_IMPORTED:
            cause, fix = f"Claude Code imports no {path.suffix} file", "copy its text into a .md file"
            yield Import(written, place, path, fault(declarations.INSTRUCTIONS_LOST, cause, fix))
        else:
            yield Import(written, place, path)
    elif ("/" in name or "." in name) and (path := _inside(project, project.root / name.lstrip("/"))):
        right = os.path.relpath(path, holder.parent)
        cause = "its path is absolute" if name.startswith("/") else "its path starts beside the file that holds it"
        found = fault(components.MISSING_FILE, cause, f"write @{shorten(right, 120)}")
        # In a sentence, it may only point to a file, as the same words do in a prompt.
        is_meant = is_alone or path.suffix == ".md"
        found = found.fixed_by(f"@{name}", f"@{right}") if is_meant else found.replace(severity="note")
        yield Import(written, place, path, found, is_certain=is_alone)
    elif not project.contains(target):
        return
    elif os.path.isdir(target) or "*" in name:
        if is_alone and ("/" in name or "." in name):
            cause, fix = "an import names one file, not a folder or a glob", "import each file by its name"
            yield Import(written, place, None, fault(declarations.INSTRUCTIONS_LOST, cause, fix))
    elif re.fullmatch(r"[\w. /-]+\.md", name) or (is_alone and re.fullmatch(r"[\w./-]*/[\w.-]+\.[a-z]{2,5}", name)):
        # Each user, or a build, may be meant to supply it.
        is_optional = ".local." in name or "node_modules" in target.parts or project.is_ignored(target)
        severity: Severity = "note" if is_optional else "warning"
        cause = "there is no such file beside this one"
        yield Import(written, place, None, fault(components.MISSING_FILE, cause, severity=severity))


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])


def _is_fenced(text: str, offset: int) -> bool:
    return text.count("```", 0, offset) % 2 == 1


def _inside(project: Project, path: Path) -> Path | None:
    path = Path(os.path.normpath(path))
    return path if project.contains(path) and os.path.isfile(path) and project.has(path) else None
