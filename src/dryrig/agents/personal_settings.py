"""Agent settings that git ignores. They exist only on their author's machine, so tests leave them out by default."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dryrig.config import find_config
from dryrig.core.errors import SetupError
from dryrig.files import git
from dryrig.files.documents import display_path

if TYPE_CHECKING:
    from dryrig.sandbox.workspace import Workspace

_LOCAL_INSTRUCTIONS = ("CLAUDE.local.md", "AGENTS.override.md")
_PERSONAL = (".claude/settings.local.json", ".claude/CLAUDE.local.md", *_LOCAL_INSTRUCTIONS)
_USUALLY_SHARED = (".claude/settings.json", ".mcp.json", ".codex/config.toml", ".codex/hooks.json")
_COMPONENTS = {
    ".claude": ("skills/*/SKILL.md", "agents/**/*.md", "commands/**/*.md", "rules/**/*.md", "output-styles/*.md"),
    ".codex": ("skills/*/SKILL.md", "agents/**/*.toml", "rules/*.rules"),
    ".agents": ("skills/*/SKILL.md",),
}


def personal_files(root: Path, *, in_subfolders: bool = False) -> tuple[str, ...]:
    """Return the relative paths of a project's personal settings, which a test leaves out.

    `in_subfolders` adds the instruction files in subfolders. Only a real CLI reads those, and git must search for them.
    """
    root = root.resolve()
    top = git.repository_root(root)
    if top is None or find_config().settings.sandbox.personal_settings:
        return ()
    present = [name for name in (*_PERSONAL, *_USUALLY_SHARED) if os.path.lexists(root / name)]
    by_name = tuple(name for name in present if name in _PERSONAL)
    for folder, patterns in _COMPONENTS.items():
        if os.path.isdir(root / folder):
            present += sorted(str(path.relative_to(root)) for glob in patterns for path in (root / folder).glob(glob))
    git_paths = {name: _path_for_git(root, name) for name in present}
    # If git fails, or ignores the whole project, the files' names are the only evidence.
    try:
        ignored = git.ignored(top, [root, *git_paths.values()]) if git_paths else set()
        listed = git.ls_files(root, "--others", "--ignored", "--directory") if in_subfolders else None
    except SetupError:
        return by_name
    if root != top and root in ignored:
        return by_name
    below = [name for name in listed or () if os.path.basename(name) in _LOCAL_INSTRUCTIONS]
    return tuple(dict.fromkeys([*(name for name in present if git_paths[name] in ignored), *below]))


def _path_for_git(root: Path, name: str) -> Path:
    """Return the path, or the first link on the way to it, since git rejects a path that leads through a link."""
    folders = (root / folder for folder in reversed(Path(name).parents[:-1]))
    return next((folder for folder in folders if folder.is_symlink()), root / name)


def copy_project(root: Path, workspace: Workspace, *, in_subfolders: bool = False, without: Sequence[str] = ()) -> None:
    """Copy a project into a workspace without its personal settings, and add a note for each.

    `without` are further relative paths to leave out.
    """
    personal = personal_files(root, in_subfolders=in_subfolders)
    workspace.copy_in(root, without=(*personal, *without))
    for name in personal:
        workspace.note(left_out_note(root, name))


def left_out_note(root: Path, name: str) -> str:
    """Return the note for a personal setting that is left out."""
    return (
        f"{display_path(root / name)} is left out, since git ignores it; "
        "to test with it, set personal_settings = true under [sandbox]"
    )
