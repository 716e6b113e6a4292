"""Skills that belong to no plugin, which are copied into the workspace as the project's own."""

from __future__ import annotations

from pathlib import Path

from dryrig.core.errors import InvalidInput
from dryrig.files.documents import display_path
from dryrig.sandbox.trees import TooManyEntries, walk

MAX_FILES = 5000
MAX_BYTES = 64 * 2**20


def skill_files(folders: list[Path], into: str) -> dict[str, bytes]:
    """Return the files of the skills in `folders`, by their path below `into`. A folder is a skill or holds several."""
    files, size = {}, 0
    for name, skill in _find_skills(folders).items():
        try:
            for path, entry in walk(str(skill), MAX_FILES, lambda entry: entry.name in (".git", ".dryrig")):
                if entry.is_symlink() and not Path(entry.path).resolve().is_relative_to(skill.resolve()):
                    raise InvalidInput(f"skills: {display_path(entry.path)} is a link that leads out of its skill")
                if entry.is_file():
                    size += entry.stat().st_size
                    if size > MAX_BYTES:
                        raise TooManyEntries
                    files[f"{into}/{name}/{path}"] = Path(entry.path).read_bytes()
        except TooManyEntries:
            limits = f"{MAX_FILES:,} files or {MAX_BYTES // 2**20} MiB"
            raise InvalidInput(f"skills: {display_path(skill)} is over the limit of {limits}") from None
        except (OSError, RuntimeError) as error:
            raise InvalidInput(f"skills: {display_path(skill)} cannot be read: {error}") from None
    return files


def _find_skills(folders: list[Path]) -> dict[str, Path]:
    skills: dict[str, Path] = {}
    for folder in folders:
        is_skill = (folder / "SKILL.md").is_file()
        found = [folder] if is_skill else sorted(file.parent for file in folder.glob("*/SKILL.md"))
        if not found:
            raise InvalidInput(f"skills: {display_path(folder)} has no SKILL.md, and no folder with one")
        for skill in found:
            if skills.setdefault(skill.name, skill) != skill:
                raise InvalidInput(f"skills: two folders are named {skill.name}, so one would hide the other")
    return skills
