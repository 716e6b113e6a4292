"""Files that a skill, command or agent tells the model to use, and that are not there."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.loader.folder import place_of
from dryrig.agents.plugin import Component, Plugin
from dryrig.core.text import shorten

FENCED = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)(?s:.*?)(?:^[ \t]*+\1|\Z)", re.MULTILINE)
_SPAN = re.compile(r"`[^`\n]*+`")
_FILE = r"((?:[\w.@-]++/)*+[\w.-]*\.[A-Za-z]\w{0,4})(?![\w/*<{$\[-])"
_FROM_VARIABLE = re.compile(rf"\$\{{CLAUDE_(PLUGIN_ROOT|SKILL_DIR)\}}\"?/{_FILE}")
_LINK = re.compile(r"\]\((?![a-z]+:|[/#~$])([\w./%-]{1,300}\.[A-Za-z]\w{0,4})(?:#[^)\s]*+)?\)")
_BUNDLED = re.compile(rf"(?<![\w./}}-])(?:\./)?(?=(?:references?|scripts|assets)/){_FILE}")
_UNBRACED = re.compile(r"\$CLAUDE_(?:PLUGIN_ROOT|SKILL_DIR)(?=\"?/)")
_IMPORT = re.compile(r"(?<!\S)@([\w.][\w./-]*\.md)\b")
_MENTION = re.compile(rf"(?<!\S)@(?:\./)?(?!/){_FILE}")
_ANY_PROJECT_HAS = re.compile(r"[.A-Z]|(?:src|docs|tests?|lib)/|package|tsconfig|pyproject|requirements")
_SAMPLE_JSON = re.compile(r'"\w+"\s*:')
_PLACEHOLDER = re.compile(r"(?i)(?:file(?:-?name)?|name|foo|x+|(?:my|your|some)[-_]\w+)\.")
# A line that speaks of a file that need not exist.
_AN_EXAMPLE = re.compile(r"(?i)example|e\.g\.|such as|\b(create|write|save|generate|if|optional|add|bad|wrong)\b")
# A file that lacks more than this many, or a made-up one, is teaching by example.
_MOST_MISSING = 3
_MOST_REFERENCES = 500


def check_references(folder: Folder, kind: str, component: Component, text: str) -> None:
    subject, path = f"the {kind} {component.name}", component.path
    missing: dict[str, int] = {}
    absent, teaches = set(), False
    for number, (target, offset) in enumerate(_references(folder, kind, component, text)):
        if number == _MOST_REFERENCES:
            break
        line = text[text.rfind("\n", 0, offset) + 1 : offset + 200].partition("\n")[0]
        if not os.path.exists(target):
            absent.add(target)
            teaches |= bool(_SAMPLE_JSON.search(line) or _PLACEHOLDER.match(target.name)) or len(absent) > _MOST_MISSING
            if not _AN_EXAMPLE.search(line.replace(target.name, "")) and not _SAMPLE_JSON.search(line):
                missing.setdefault(folder.relative(target), text.count("\n", 0, offset) + 1)
    for name, row in list(missing.items())[:_MOST_MISSING]:
        message = f"{subject} refers to {shorten(name, 120)}, which does not exist"
        folder.warn("missing-file", "note" if teaches else "warning", message, place_of(path, row))

    for found in _MENTION.finditer(blanked(_SPAN, blanked(FENCED, text))) if component.scope == "plugin" else ():
        if kind == "command" and not _ANY_PROJECT_HAS.match(found[1]) and os.path.isfile(folder.root / found[1]):
            message = (
                f"{subject} mentions @{shorten(found[1], 120)}, which is looked for in the user's project, not in the "
                f"plugin; write @${{CLAUDE_PLUGIN_ROOT}}/{shorten(found[1], 120)}"
            )
            folder.warn("relative-path", "warning", message, place_of(path, text.count("\n", 0, found.start()) + 1))
            break

    for found in _UNBRACED.finditer(text) if component.scope == "plugin" else ():
        named = re.match(rf'"?/{_FILE}', text[found.end() : found.end() + 300])
        base = folder.root if "ROOT" in found[0] else path.parent
        if named and os.path.exists(base / named[1]) and not re.search(rf"{found[0][1:]}(=|:-)", text):
            message = (
                f"{subject} has {found[0]} without braces, which is not filled in, and the model's shell has no such "
                f"variable; write ${{{found[0][1:]}}}"
            )
            folder.warn(
                "unexpanded-variable", "warning", message, place_of(path, text.count("\n", 0, found.start()) + 1)
            )
            break


def check_imports(folder: Folder, plugin: Plugin) -> None:
    for file in plugin.instructions:
        for found in list(_IMPORT.finditer(blanked(_SPAN, blanked(FENCED, file.text))))[:_MOST_REFERENCES]:
            target = file.path.parent / found[1]
            if folder.holds(target) and not os.path.exists(target):
                message = f"the import @{shorten(found[1], 120)} brings in nothing: no such file lies beside this one"
                place = place_of(file.path, file.text.count("\n", 0, found.start()) + 1)
                folder.warn("missing-file", "warning", message, place)


def _references(folder: Folder, kind: str, component: Component, text: str) -> Iterator[tuple[Path, int]]:
    home = component.path.parent
    for found in _FROM_VARIABLE.finditer(text):
        if component.scope == "plugin" or found[1] == "SKILL_DIR":
            yield Path(os.path.normpath((folder.root if found[1] == "PLUGIN_ROOT" else home) / found[2])), found.start()
    if kind != "skill":
        return
    prose = blanked(FENCED, text)
    written = [(unquote(found[1]), found.start()) for found in _LINK.finditer(blanked(_SPAN, prose))]
    # A bare path may be one of the user's project, unless the skill has such a folder, or it is the usual one.
    written += [
        (found[1], found.start())
        for found in _BUNDLED.finditer(prose)
        if (found[1].startswith("references/") or os.path.isdir(home / found[1].partition("/")[0]))
        and not _in_another_skill(home, found[1])
    ]
    for name, offset in written:
        if "\0" not in name and not os.path.exists(folder.root / name) and folder.holds(home / name):
            yield Path(os.path.normpath(home / name)), offset


def _in_another_skill(home: Path, name: str) -> bool:
    return not os.path.exists(home / name) and any(os.path.exists(other / name) for other in home.parent.iterdir())


def blanked(pattern: re.Pattern[str], text: str) -> str:
    """With spaces in place of each match, so that offsets stay right."""
    return pattern.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)
