"""A project's instruction files, and the files that they import with `@path`."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from dryrig.agents.loader.folder import Folder
from dryrig.agents.loader.front_matter import parse_markdown
from dryrig.agents.plugin import Instructions
from dryrig.files.documents import display_path

MAX_BYTES = 4 * 2**20
MAX_IMPORT_DEPTH = 4
# An import starts a word, or a link's or an emphasis's text.
IMPORT = re.compile(r"(?<![^\s*\[>])@((?:\\ |[^\s\\\]<])++)")
# Fenced code, inline code, comments, and a block of HTML, which lasts until an empty line.
_NOT_TEXT = re.compile(
    r"^[ \t]*+(```|~~~)(?s:.*?)(?:^[ \t]*+\1|\Z)|`[^`\n]*+`|<!--(?s:.*?)(?:-->|\Z)|^</?[\w-]++[^<>\n]*+>$(?:\n.+)*+",
    re.MULTILINE,
)


def add_instructions(
    folder: Folder,
    found: dict[str, Instructions],
    path: Path,
    excludes: Sequence[str] = (),
    *,
    import_depth: int = MAX_IMPORT_DEPTH,
) -> None:
    """Add a file and its imports to `found`, by real path. `excludes` are patterns for absolute paths to skip."""
    if not folder.has(path) or os.path.realpath(path) in found or is_excluded(path, excludes):
        return
    text = folder.read_any_text(path, MAX_BYTES)
    if not text or not text.strip():
        return
    found[os.path.realpath(path)] = Instructions(path=path, text=text, paths=rule_paths(text, path))
    if import_depth:
        for imported in _imports(folder, path, text):
            add_instructions(folder, found, imported, excludes, import_depth=import_depth - 1)


def visible_text(text: str) -> str:
    """Return Markdown with spaces in place of the parts that can hold no import, so that offsets stay the same."""
    return _NOT_TEXT.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text) if "@" in text else ""


def imported_name(found: re.Match[str]) -> str:
    """Return the path in a match of `IMPORT`, without a fragment or the punctuation that follows it."""
    return found[1].partition("#")[0].rstrip(".,:;!?)*").replace("\\ ", " ").replace("\0", "")


def is_excluded(path: Path, excludes: Sequence[str]) -> bool:
    return any(_matches(path, glob) for glob in excludes)


def _imports(folder: Folder, path: Path, text: str) -> list[Path]:
    """Return the files inside the folder that a text imports, apart from mentions in code."""
    names = dict.fromkeys(map(imported_name, IMPORT.finditer(visible_text(text))))
    folder.count_files(len(names), path)
    targets = (Path(os.path.normpath(path.parent / name)) for name in names)
    return [target for target in targets if os.path.isfile(target) and folder.contains(target)]


def _matches(path: Path, pattern: str) -> bool:
    """Match a glob in which `**` is any number of folders, and `*` stays within one name."""
    steps = str(path).split("/")
    reached = {0}
    for part in pattern.split("/"):
        if part == "**":
            reached = set(range(min(reached, default=len(steps) + 1), len(steps) + 1))
        else:
            reached = {index + 1 for index in reached if index < len(steps) and fnmatchcase(steps[index], part)}
    return len(steps) in reached


def rule_paths(text: str, path: Path) -> tuple[str, ...]:
    """Return the globs that scope a rule."""
    if "rules" not in path.parts:
        return ()
    paths = parse_markdown(text, display_path(path)).front_matter.data.get("paths") or []
    patterns = paths if isinstance(paths, list) else re.split(r",(?![^{]*\})", str(paths))
    return tuple(str(pattern).strip() for pattern in patterns)
