"""Skills that belong to no plugin, laid into the workspace as a project's own."""

from __future__ import annotations

from pathlib import Path

from dryrig.core.errors import InvalidInput
from dryrig.files.documents import display_path
from dryrig.sandbox.trees import TooManyEntries, walk

MAX_FILES, MAX_BYTES = 5000, 64 * 2**20
_MARK = "SKILL.md"


def skill_files(folders: list[Path], into: str) -> dict[str, bytes]:
    """Each of `folders` is one skill, or holds several."""
    skills: dict[str, Path] = {}
    for folder in folders:
        found = [folder] if (folder / _MARK).is_file() else sorted(mark.parent for mark in folder.glob(f"*/{_MARK}"))
        if not found:
            raise InvalidInput(f"skills: {display_path(folder)} has no {_MARK}, and no folder with one")
        for skill in found:
            if skills.setdefault(skill.name, skill) != skill:
                raise InvalidInput(f"skills: two folders are named {skill.name}, so one would hide the other")
    files, size = {}, 0
    for name, skill in skills.items():
        try:
            for path, entry in walk(str(skill), MAX_FILES, lambda entry: entry.name in (".git", ".dryrig")):
                if entry.is_symlink() and not Path(entry.path).resolve().is_relative_to(skill.resolve()):
                    raise InvalidInput(f"skills: {display_path(entry.path)} is a link that leads out of its skill")
                if entry.is_file():
                    if (size := size + entry.stat().st_size) > MAX_BYTES:
                        raise TooManyEntries
                    files[f"{into}/{name}/{path}"] = Path(entry.path).read_bytes()
        except TooManyEntries:
            limits = f"{MAX_FILES:,} files or {MAX_BYTES // 2**20} MiB"
            raise InvalidInput(f"skills: {display_path(skill)} is over the limit of {limits}") from None
        except (OSError, RuntimeError) as error:
            raise InvalidInput(f"skills: {display_path(skill)} cannot be read: {error}") from None
    return files
