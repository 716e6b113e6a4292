"""Checks of the files that a skill, command, agent or instruction file tells the model to use."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from dryrig.agents.components import ComponentText, Review, without_code
from dryrig.agents.loader.common_format import PLUGIN_ROOT, VARIABLE_PREFIX
from dryrig.agents.loader.folder import place_in
from dryrig.core.text import shorten
from dryrig.rules import components, startup

_FILE = r"((?:[\w.@-]++/)*+[\w.-]*\.[A-Za-z]\w{0,4})(?![\w/*<{$\[-])"
_FROM_VARIABLE = re.compile(rf"\$\{{{VARIABLE_PREFIX}(PLUGIN_ROOT|SKILL_DIR)\}}\"?/{_FILE}")
_UNBRACED = re.compile(rf"\$({VARIABLE_PREFIX}(?:PLUGIN_ROOT|SKILL_DIR))(?=\"?/)")
_LINK = re.compile(r"\]\((?![a-z]+:|[/#~$])([\w./%-]{1,300}\.[A-Za-z]\w{0,4})(?:#[^)\s]*+)?\)")
_BUNDLED = re.compile(rf"(?<![\w./}}-])(?:\./)?(?=(?:references?|scripts|assets)/){_FILE}")
_IMPORT = re.compile(r"(?<!\S)@([\w.][\w./-]*\.md)\b")
_MENTION = re.compile(rf"(?<!\S)@(?:\./)?(?!/){_FILE}")
_IN_ANY_PROJECT = re.compile(r"[.A-Z]|(?:src|docs|tests?|lib)/|package|tsconfig|pyproject|requirements")
_SAMPLE_JSON = re.compile(r'"\w+"\s*:')
_PLACEHOLDER_NAME = re.compile(r"(?i)(?:file(?:-?name)?|name|foo|x+|(?:my|your|some)[-_]\w+)\.")
# A line with one of these words speaks of a file that need not exist.
_OPTIONAL_FILE = re.compile(r"(?i)example|e\.g\.|such as|\b(create|write|save|generate|if|optional|add|bad|wrong)\b")
_MAX_MISSING = 3
_MAX_REFERENCES = 500


def check_missing_files(file: ComponentText) -> None:
    """Report the component's own files that it refers to and that do not exist.

    They are only notes if the text seems to teach by example: it lacks many files, or names a made-up one.
    """
    missing: dict[str, int] = {}
    absent, has_examples = set(), False
    for target, offset in islice(_references(file), _MAX_REFERENCES):
        if os.path.exists(target):
            continue
        absent.add(target)
        line = line_at(file.text, offset, offset)
        is_sample = _SAMPLE_JSON.search(line)
        if is_sample or _PLACEHOLDER_NAME.match(target.name) or len(absent) > _MAX_MISSING:
            has_examples = True
        if not is_sample and not _OPTIONAL_FILE.search(line.replace(target.name, "")):
            missing.setdefault(file.review.relative(target), offset)
    for name, offset in islice(missing.items(), _MAX_MISSING):
        message = f"{file.subject} refers to {shorten(name, 120)}, which does not exist"
        file.report(components.MISSING_FILE, message, offset, severity="note" if has_examples else "warning")


def check_mentions(file: ComponentText) -> None:
    """Report the first file of the plugin that a command mentions with `@` by a relative path."""
    if file.kind != "command":
        return
    for found in _MENTION.finditer(without_code(file.text, inline=True)):
        if not _IN_ANY_PROJECT.match(found[1]) and os.path.isfile(file.review.root / found[1]):
            name = shorten(found[1], 120)
            message = f"{file.subject} mentions @{name}, which is looked for in the user's project, not in the plugin"
            file.report(startup.RELATIVE_PATH, message, found.start(), fix=f"write @{PLUGIN_ROOT}/{name}")
            return


def check_unbraced_variables(file: ComponentText) -> None:
    """Report the first path to a file of the plugin that starts with a variable without braces."""
    for found in _UNBRACED.finditer(file.text):
        variable = found[1]
        named = re.match(rf'"?/{_FILE}', file.text[found.end() : found.end() + 300])
        base = file.review.root if variable.endswith("PLUGIN_ROOT") else file.component.path.parent
        if named and os.path.exists(base / named[1]) and not re.search(rf"{variable}(=|:-)", file.text):
            effect = "which is not expanded, and the model's shell has no such variable"
            message = f"{file.subject} has ${variable} without braces, {effect}"
            file.report(components.UNEXPANDED_VARIABLE, message, found.start(), fix=f"write ${{{variable}}}")
            return


def check_imports(review: Review) -> None:
    """Report the `@` imports in instruction files whose target does not exist."""
    for file in review.plugin.instructions:
        for found in islice(_IMPORT.finditer(without_code(file.text, inline=True)), _MAX_REFERENCES):
            target = file.path.parent / found[1]
            if review.contains(target) and not os.path.exists(target):
                message = f"the import @{shorten(found[1], 120)} loads nothing: there is no such file beside this one"
                review.report(components.MISSING_FILE, message, place_in(file.path, file.text, found.start()))


def line_at(text: str, start: int, end: int) -> str:
    """Return the line that has the offset `start`, up to 200 characters past `end`."""
    return text[text.rfind("\n", 0, start) + 1 : end + 200].partition("\n")[0]


def _references(file: ComponentText) -> Iterator[tuple[Path, int]]:
    """Yield each path of the plugin that the text refers to, with its offset."""
    folder, home = file.review, file.component.path.parent
    for found in _FROM_VARIABLE.finditer(file.text):
        if file.component.scope == "plugin" or found[1] == "SKILL_DIR":
            base = folder.root if found[1] == "PLUGIN_ROOT" else home
            yield Path(os.path.normpath(base / found[2])), found.start()
    if file.kind != "skill":
        return
    written = [(unquote(found[1]), found.start()) for found in _LINK.finditer(without_code(file.text, inline=True))]
    bare = _BUNDLED.finditer(without_code(file.text))
    written += [(found[1], found.start()) for found in bare if _is_bundled(home, found[1])]
    for name, offset in written:
        if "\0" not in name and not os.path.exists(folder.root / name) and folder.contains(home / name):
            yield Path(os.path.normpath(home / name)), offset


def _is_bundled(home: Path, name: str) -> bool:
    """Return whether a bare path means a file of this skill, and not of the user's project or of another skill."""
    if not name.startswith("references/") and not os.path.isdir(home / name.partition("/")[0]):
        return False
    return os.path.exists(home / name) or not any(os.path.exists(other / name) for other in home.parent.iterdir())
