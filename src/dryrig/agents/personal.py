"""Agent settings that git ignores. They exist only on their author's machine, so no test may rest on them unasked."""

from __future__ import annotations

import os
from pathlib import Path

from dryrig.core import git
from dryrig.core.config import find_config
from dryrig.core.documents import display_path
from dryrig.core.errors import SetupError

_PERSONAL = (".claude/settings.local.json", "CLAUDE.local.md", ".claude/CLAUDE.local.md", "AGENTS.override.md")
_USUALLY_SHARED = (".claude/settings.json", ".mcp.json", ".codex/config.toml", ".codex/hooks.json")


def personal_files(root: Path) -> tuple[str, ...]:
    """The settings of the project at `root` that a test leaves out, as relative paths."""
    present = [name for name in (*_PERSONAL, *_USUALLY_SHARED) if os.path.lexists(root / name)]
    if not present or find_config().settings.sandbox.personal_settings:
        return ()
    root = root.resolve()
    top = git.top_of(root)
    if top is None:
        return ()
    # git takes no path that leads through a link, so such a link is asked about in its place.
    asked = {name: str(Path(name).parent) if (root / name).parent.is_symlink() else name for name in present}
    by_name = tuple(name for name in present if name in _PERSONAL)
    # Where git cannot say, or ignores the whole project, only the names tell.
    try:
        ignored = git.ignored(top, [root, *(root / path for path in asked.values())])
    except SetupError:
        return by_name
    if root != top and root in ignored:
        return by_name
    return tuple(name for name in present if root / asked[name] in ignored)


def left_out_note(root: Path, name: str) -> str:
    return (
        f"{display_path(root / name)} is left out, since git ignores it; "
        "to test with it, set personal_settings = true under [sandbox]"
    )
