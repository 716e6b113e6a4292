"""Checks of the files that a skill, command, agent or instruction file tells the model to use."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from dryrig.agents.components import ComponentText, line_at, without_code
from dryrig.agents.loader.common_format import PLUGIN_ROOT, VARIABLE_PREFIX
from dryrig.agents.loader.components import MAX_BYTES
from dryrig.agents.loader.folder import listed, place_in
from dryrig.core.diagnostics import Severity
from dryrig.core.edits import Replace
from dryrig.core.text import shorten
from dryrig.rules import components, startup
from dryrig.sandbox.trees import read_regular_file

_FILE = r"((?:[\w.@-]++/)*+[\w.-]*\.[A-Za-z]\w{0,4})(?![\w/*<{$\[-]|\.\w)"
_FROM_VARIABLE = re.compile(rf"\$\{{{VARIABLE_PREFIX}(PLUGIN_ROOT|SKILL_DIR)\}}\"?/{_FILE}")
_LINK = re.compile(r"\]\((?![a-z]+:|[/#~$])([\w./%-]{1,300}\.[A-Za-z]\w{0,4})(?:#[^)\s]*+)?(?: \"[^\"\n]*+\")?\)")
_BUNDLED = re.compile(rf"(?<![\w./}}-])(?:\./)?(?=(?:references?|scripts|assets)/){_FILE}")
# A list whose introduction names a folder outside the plugin, such as `~/work/demo/` or `<your-project>/`.
_LIST_OF_FOLDER = re.compile(r"`([~/<][^`\n]{1,200}[/\\])`[^`\n]{0,200}+(?<=:)\n\n?+(?:[ \t]*+[-*] .*+\n?)++")
_MENTION = re.compile(rf"(?<!\S)@(?:\./)?(?!/){_FILE}")
# Where a file is if it was copied by hand, and a script that is started from the current folder.
_BY_HAND = re.compile(rf"(?<![\w./}}-])((?:~/|\$HOME/|\./)?\.claude/(?=skills/|scripts/|commands/|agents/){_FILE})")
_RUN = re.compile(rf"(?<![\w-])(?:python3?|node|(?:ba)?sh|uv run|bun|tsx) \"?((?:\./)?(?=\w[\w-]*/){_FILE})")
_READ = re.compile(
    rf"\b(?:[Rr]ead|[Ll]oad|[Ff]ollow)`? `?((?:\./)?(?=(?:skills|agents|references?|templates)/){_FILE})"
)
_RUN_FROM_VARIABLE = re.compile(
    rf"(?:python3?|node|(?:ba)?sh|uv run|bun|tsx) \"?(\$\{{?{VARIABLE_PREFIX}(PLUGIN_ROOT|SKILL_DIR)\}}?)\"?/{_FILE}"
)
_IN_ANY_PROJECT = re.compile(r"[.A-Z]|(?:src|docs|tests?|lib)/|package|tsconfig|pyproject|requirements")
_SAMPLE_JSON = re.compile(r'"\w+"\s*:')
_PLACEHOLDER_NAME = re.compile(r"(?i)(?:file(?:-?name)?|name|foo|x+|(?:my|your|some)[-_]\w+)\.")
# A line with one of these words speaks of a file that need not exist.
_OPTIONAL_FILE = re.compile(r"(?i)example|e\.g\.|such as|\b(create|write|save|generate|if|optional|add|bad|wrong)\b")
_MADE_UP_LINK = re.compile(r"(?i)\be\.g\.|\b(?:example:|for example|such as|bad|wrong|if (?:it exists|present))|❌")
_MAX_IN_PASSING = 3
_MAX_REFERENCES = 500


class Reference(NamedTuple):
    """A path in a component's text. `written` is its part that is relative to `base`."""

    base: Path
    written: str
    offset: int
    is_link: bool = False

    @property
    def target(self) -> Path:
        return Path(os.path.normpath(self.base / unquote(self.written)))


def check_missing_files(file: ComponentText) -> None:
    """Report all the component's own files that it refers to and that do not exist, with one finding for each cause."""
    review = file.review
    moved: dict[tuple[str, str], list[tuple[Reference, str]]] = {}
    absent: list[Reference] = []
    for reference in references_in(file):
        if os.path.exists(reference.target) or not review.contains(reference.target):
            continue
        if real := _find_elsewhere(file, reference):
            right = os.path.relpath(real, reference.base)
            moved.setdefault((os.path.dirname(reference.written), os.path.dirname(right)), []).append(
                (reference, right)
            )
        elif file.kind == "skill" or not reference.is_link or reference.written.startswith("../"):
            absent.append(reference)
    for group in moved.values():
        _report_moved(file, group)
    _report_absent(file, absent)


def _report_moved(file: ComponentText, group: list[tuple[Reference, str]]) -> None:
    (first, right), names = group[0], list(dict.fromkeys(reference.written for reference, _ in group))
    real = file.review.relative(first.base / right)
    where = f"does not exist: the file is {shorten(real, 120)}"
    if len(names) > 1:
        where = f"do not exist: the files are in {shorten(os.path.dirname(real) or '.', 120)}/"
    places = [(place_in(file.component.path, file.text, item.offset), item.written, new) for item, new in group]
    prefixes = os.path.dirname(first.written), os.path.dirname(right)
    file.report(
        components.MISSING_FILE,
        f"{file.subject} refers to {listed(names, _MAX_REFERENCES)}, which {where}",
        first.offset,
        fix=f"write {shorten(right, 120)}" + (", and so on" if len(names) > 1 else ""),
        # A link may also have its path as its text, which is replaced with it.
        edits=list(dict.fromkeys(Replace(place.file, place.line, old, new) for place, old, new in places)),
        shared=" for ".join(prefixes) if prefixes[0] != prefixes[1] else "",
    )


def _report_absent(file: ComponentText, absent: list[Reference]) -> None:
    """They are only a note if the text seems to teach by example: it names many files in passing, or a made-up one."""
    missing: dict[str, int] = {}
    has_examples = len({reference.target for reference in absent if not reference.is_link}) > _MAX_IN_PASSING
    for reference in absent:
        line = line_at(file.text, reference.offset, reference.offset)
        is_sample = _SAMPLE_JSON.search(line)
        has_examples = has_examples or bool(is_sample or _PLACEHOLDER_NAME.match(reference.target.name))
        if not is_sample and not is_optional(file, reference):
            missing.setdefault(file.review.relative(reference.target), reference.offset)
    if missing:
        verb = "does" if len(missing) == 1 else "do"
        message = f"{file.subject} refers to {listed(list(missing), _MAX_REFERENCES)}, which {verb} not exist"
        severity: Severity = "note" if has_examples else "warning"
        file.report(components.MISSING_FILE, message, min(missing.values()), severity=severity)


def is_optional(file: ComponentText, reference: Reference) -> bool:
    """Return whether the line of a reference speaks of a file that need not exist."""
    line = line_at(file.text, reference.offset, reference.offset).replace(reference.written, "")
    return bool(
        (_MADE_UP_LINK if reference.is_link else _OPTIONAL_FILE).search(line.replace(reference.target.name, ""))
    )


def _find_elsewhere(file: ComponentText, reference: Reference) -> Path | None:
    """Return the one file that a broken reference evidently means, whatever its letter case."""
    if _SAMPLE_JSON.search(line_at(file.text, reference.offset, reference.offset)):
        return None
    wanted = [part for part in unquote(reference.written).lower().split("/") if part not in (".", "..")]
    found = file.review.files_named(wanted[-1])
    own = [path for path in found if file.kind == "skill" and path.is_relative_to(file.component.path.parent)]
    own = [
        path for path in own if path != file.component.path and (reference.is_link or not is_optional(file, reference))
    ]
    # A file outside the component may have the same name by chance, unless its folder has the same name too.
    alike = [
        path for path in found if len(wanted) > 1 and path.as_posix().lower().endswith("/" + "/".join(wanted[-2:]))
    ]
    candidates = own if len(own) == 1 else alike if not is_optional(file, reference) else []
    return candidates[0] if len(candidates) == 1 else None


def check_project_paths(file: ComponentText) -> None:
    """Report the first file of the plugin that the text looks for in the user's project or home."""
    # A text that knows the plugin's root names another place on purpose. So does one that copies the file there.
    if re.search(r"PLUGIN_ROOT|(?i:plugin['s]* (?:root|dir|folder))|\b(?:cd|cp|ln|[Cc]opy) ", file.text):
        return
    root, home = file.review.root, file.component.path.parent
    paths = [found for pattern in (_BY_HAND, _RUN, _READ) for found in pattern.finditer(file.text)]
    for found in sorted(paths, key=lambda found: found.start()):
        path, line = root / found[2], line_at(file.text, found.start(), found.end())
        # The model is told a skill's folder.
        is_found = (
            file.kind == "skill"
            and found.re is not _BY_HAND
            and (path.is_relative_to(home.parent) or (home / found[2]).exists())
        )
        if is_found or path == file.component.path or _OPTIONAL_FILE.search(line) or not os.path.isfile(path):
            continue
        right = f"{PLUGIN_ROOT}/{found[2]}"
        if file.kind == "skill" and path.is_relative_to(home):
            right = f"${{{VARIABLE_PREFIX}SKILL_DIR}}/{path.relative_to(home)}"
        message = f"{file.subject} names {shorten(found[1], 120)}, but an installed plugin's files are not there"
        fix = f"write {shorten(right, 160)}"
        file.report(startup.RELATIVE_PATH, message, found.start(1), fix=fix, swap=(found[1], right))
        return


def check_supporting_files(file: ComponentText) -> None:
    """Report the first command in a file that the text refers to, that needs a variable. Such a file is only read."""
    review, home = file.review, file.component.path.parent
    expanded = {component.path for _, component in review.plugin.components()}
    for target in dict.fromkeys(reference.target for reference in references_in(file)):
        is_read = target.suffix == ".md" and target not in expanded and review.contains(target)
        text = (read_regular_file(target, MAX_BYTES) or "") if is_read else ""
        for found in _RUN_FROM_VARIABLE.finditer(text):
            base = review.root if found[2] == "PLUGIN_ROOT" else home
            is_setting = "command" in line_at(text, found.start(), found.start()).partition(found[0])[0]
            if os.path.isfile(base / found[3]) and not is_setting and f"{found[2]}=" not in text + file.text:
                message = (
                    f"{file.subject} sends the model to {review.relative(target)}, where {found[1]} is not expanded, "
                    "and the model's shell has no such variable"
                )
                fix = f"give the command in {file.component.path.name}, or a path relative to this file"
                place = place_in(target, text, found.start())
                review.report(components.UNEXPANDED_VARIABLE, message, place, fix=fix, component=file.component.name)
                return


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


def references_in(file: ComponentText) -> list[Reference]:
    """Return each path that the text refers to, in the plugin or from one of its files."""
    root, home = file.review.root, file.component.path.parent
    found = [
        Reference(root if match[1] == "PLUGIN_ROOT" else home, match[2], match.start())
        for match in _FROM_VARIABLE.finditer(file.text)
        if (file.component.scope == "plugin" if match[1] == "PLUGIN_ROOT" else file.kind == "skill")
    ]
    links = _LINK.finditer(without_code(file.text, inline=True))
    relative = [Reference(home, match[1], match.start(), is_link=True) for match in links]
    if file.kind == "skill":
        prose = _LIST_OF_FOLDER.sub(lambda found: _unless_own(home, found), without_code(file.text))
        bare = (match for match in _BUNDLED.finditer(prose) if _is_bundled(home, match[1]))
        linked = {reference.target for reference in relative}
        relative += (Reference(home, match[1], match.start()) for match in bare if home / match[1] not in linked)
    for reference in relative:
        name = unquote(reference.written)
        if "\0" not in name and not (file.review.contains(root / name) and os.path.exists(root / name)):
            found.append(reference)
    return sorted(found, key=lambda reference: reference.offset)[:_MAX_REFERENCES]


def _unless_own(home: Path, listing: re.Match[str]) -> str:
    """Return blanks in place of a list of the files in a folder, unless that is the skill's own."""
    is_own = re.search(rf"(?i)skill|plugin|/{re.escape(home.name)}/", listing[1])
    return listing[0] if is_own else " " * len(listing[0])


def _is_bundled(home: Path, name: str) -> bool:
    """Return whether a bare path means a file of this skill, and not of the user's project or of another skill."""
    if not name.startswith("references/") and not os.path.isdir(home / name.partition("/")[0]):
        return False
    return os.path.exists(home / name) or not any(os.path.exists(other / name) for other in home.parent.iterdir())
