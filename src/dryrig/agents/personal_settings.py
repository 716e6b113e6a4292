"""Agent settings that git ignores. They exist only on their author's machine, so no test may rest on them unasked."""

from __future__ import annotations

import os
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
    """The settings of the project at `root` that a test leaves out, as relative paths.

    `in_subfolders` adds the instructions further down, which only a CLI reads, and for which git searches the tree.
    """
    root = root.resolve()
    top = git.top_of(root)
    if top is None or find_config().settings.sandbox.personal_settings:
        return ()
    present = [name for name in (*_PERSONAL, *_USUALLY_SHARED) if os.path.lexists(root / name)]
    by_name = tuple(name for name in present if name in _PERSONAL)
    for folder, patterns in _COMPONENTS.items():
        if os.path.isdir(root / folder):
            present += sorted(str(path.relative_to(root)) for one in patterns for path in (root / folder).glob(one))
    asked = {name: _up_to_a_link(root, name) for name in present}
    # Where git cannot say, or ignores the whole project, only the names tell.
    try:
        ignored = git.ignored(top, [root, *asked.values()]) if asked else set()
        listed = git.ls_files(root, "--others", "--ignored", "--directory") if in_subfolders else None
    except SetupError:
        return by_name
    if root != top and root in ignored:
        return by_name
    below = [name for name in listed or () if os.path.basename(name) in _LOCAL_INSTRUCTIONS]
    return tuple(dict.fromkeys([*(name for name in present if asked[name] in ignored), *below]))


def _up_to_a_link(root: Path, name: str) -> Path:
    """git takes no path that leads through a link, so such a link is asked about in its place."""
    folders = (root / folder for folder in reversed(Path(name).parents[:-1]))
    return next((folder for folder in folders if folder.is_symlink()), root / name)


def copy_project(root: Path, workspace: Workspace, *, in_subfolders: bool = False) -> None:
    """Fill the workspace with the project, and note the personal settings that are left out."""
    personal = personal_files(root, in_subfolders=in_subfolders)
    workspace.copy_in(root, without=personal)
    for name in personal:
        workspace.note(left_out_note(root, name))


def left_out_note(root: Path, name: str) -> str:
    return (
        f"{display_path(root / name)} is left out, since git ignores it; "
        "to test with it, set personal_settings = true under [sandbox]"
    )
