"""Agent settings that git ignores. They exist only on their author's machine, so no test may rest on them unasked."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from dryrig.core.config import find_config
from dryrig.core.documents import display_path

_PERSONAL = (".claude/settings.local.json", "CLAUDE.local.md", ".claude/CLAUDE.local.md", "AGENTS.override.md")
_USUALLY_SHARED = (".claude/settings.json", ".mcp.json", ".codex/config.toml", ".codex/hooks.json")
# The repository may be a stranger's, and its configuration must not make git start a program.
_GIT = ("git", "-c", "core.fsmonitor=false", "-c", "safe.directory=*")
_NO_FETCHING = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}


def personal_files(root: Path) -> tuple[str, ...]:
    """The settings of the project at `root` that a test leaves out, as relative paths."""
    present = [name for name in (*_PERSONAL, *_USUALLY_SHARED) if os.path.lexists(root / name)]
    if not present or find_config().settings.sandbox.personal_settings:
        return ()
    root = root.resolve()
    top = next((folder for folder in (root, *root.parents) if _is_repository(folder)), None)
    if top is None:
        return ()
    # git takes no path that leads through a link, so such a link is asked about in its place.
    asked = {name: str(Path(name).parent) if (root / name).parent.is_symlink() else name for name in present}
    ignored = _ignored(top, [root, *(root / path for path in asked.values())])
    # Where git cannot say, or ignores the whole project, only the names tell.
    if ignored is None or (root != top and root in ignored):
        return tuple(name for name in present if name in _PERSONAL)
    return tuple(name for name in present if root / asked[name] in ignored)


def left_out_note(root: Path, name: str) -> str:
    return (
        f"{display_path(root / name)} is left out, since git ignores it; "
        "to test with it, set personal_settings = true under [sandbox]"
    )


def _is_repository(folder: Path) -> bool:
    return (folder / ".git").is_file() or (folder / ".git/HEAD").exists()


def _ignored(top: Path, paths: list[Path]) -> set[Path] | None:
    # Inside a git hook, these would point git at the repository that is being committed to.
    env = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    try:
        done = subprocess.run(
            [*_GIT, "-C", top, "check-ignore", "-z", "--stdin"],
            input=b"\0".join(map(os.fsencode, paths)),
            env=env | _NO_FETCHING,
            capture_output=True,
            timeout=30,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return {Path(os.fsdecode(path)) for path in done.stdout.split(b"\0") if path} if done.returncode <= 1 else None
