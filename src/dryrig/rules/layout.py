"""Files and keys that the CLI does not find or does not read."""

from dryrig.core.diagnostics import Rule
from dryrig.rules import STARTUP_FAILURES

MISPLACED = Rule(
    "misplaced",
    "error",
    summary="A skill or other file is in a place where the CLI does not look, or nothing declares a hook's script",
    fix="move the file to where the CLI looks",
    drops="component",
    unloads="by-path",
)
STALE_COPY = Rule(
    "stale-copy",
    "note",
    summary="A skill that loads has a copy in a place where the CLI does not look, so edits to the copy do nothing",
    fix="remove the copies, unless another tool reads them",
)
SHADOWED = Rule(
    "shadowed",
    "error",
    summary="A component has the same name as another, or is hidden by a stray `SKILL.md`",
    fix="rename or move one of the two",
    unloads="by-path",
)
MISSING_PATH = Rule(
    "missing-path",
    "error",
    summary="A path in the manifest leads to nothing that loads",
    fix="correct the path in the manifest, or remove it",
    drops="component",
    explains=("load-error",),
)
PATH_OUTSIDE = Rule(
    "path-outside",
    "error",
    summary="A path leads above the plugin's root, and installing a plugin copies only what is inside the root",
    fix="keep the file inside the plugin",
    drops="component",
    explains=(*STARTUP_FAILURES, "hook-missing-helper", "hook-hidden-error", "inline-command-failed", "load-error"),
)
NOT_INSTALLED = Rule(
    "not-installed",
    "error",
    summary="A file that a component needs works in its author's folder, but users do not get it as it is: git "
    "ignores it or lacks its execute bit, or it is behind a link, in a submodule, in Git LFS or in a "
    "package that no lockfile lists",
    fix="commit the file inside the plugin's folder",
    explains=(*STARTUP_FAILURES, "hook-missing-helper", "hook-hidden-error"),
)
NOT_LISTED = Rule(
    "not-listed",
    "warning",
    summary="A key of the manifest, such as `commands` or `agents`, replaces the default folder and leaves some files"
    " out",
    fix="list each file in the manifest, or remove the key",
    drops="file",
)
LINK_SKIPPED = Rule(
    "link-skipped",
    "error",
    summary="A symbolic link does not load. Claude Code skips links in a plugin's `agents/` and `commands/`, and "
    "Codex skips all links in a plugin",
    fix="replace the link with a copy of the file",
    drops="component",
    unloads="by-path",
)
LINK_OUTSIDE = Rule(
    "link-outside",
    "warning",
    summary="A symbolic link leads out of the plugin or project",
    fix="replace the link with a copy of the file",
)
UNREADABLE_FILE = Rule(
    "unreadable-file",
    "error",
    summary="A file is too large, or cannot be read",
    fix="make it a readable, regular file within the size limit",
    unloads="by-path",
)
WRONG_ENCODING = Rule(
    "wrong-encoding",
    "error",
    summary="A file is encoded as UTF-16",
    fix="save the file as UTF-8",
)
BAD_FRONT_MATTER = Rule(
    "bad-front-matter",
    "error",
    summary="A file's front matter is not valid YAML, so the CLI ignores all of it",
    fix="make the front matter valid YAML between two lines of ---, and quote or indent the value",
)
IGNORED_KEY = Rule(
    "ignored-key",
    "warning",
    summary="A key in a file, or in a hook's answer, is misspelt or has no effect in its position, such as a "
    "`matcher` on Stop",
    fix="correct the key, or remove it",
    explains=("not-portable",),
)
IGNORED_VALUE = Rule(
    "ignored-value",
    "warning",
    summary="A value has no effect, such as the permission rule `Write(path)`",
    fix="correct the value, or remove it",
)
IGNORED_IN_PLUGIN = Rule(
    "ignored-in-plugin",
    "error",
    summary="A plugin declares something that works only in a project: an agent's `hooks`, `mcpServers` or "
    "`permissionMode`, most settings, or CLAUDE.md",
    fix="declare it in a place that a plugin supports, or remove it",
)
UNKNOWN_OPTION = Rule(
    "unknown-option",
    "error",
    summary="`${user_config.NAME}` refers to an option that the manifest does not declare",
    fix="declare the option in `userConfig`, or correct its name",
    explains=STARTUP_FAILURES,
)
