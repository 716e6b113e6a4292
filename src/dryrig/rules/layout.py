"""Files and keys."""

from dryrig.core.diagnostics import Rule

MISPLACED = Rule(
    "misplaced",
    "error",
    summary="A skill or other file stands where Claude Code does not look, or nothing declares a hook's script",
    fix="move it to where the CLI looks",
)
SHADOWED = Rule(
    "shadowed",
    "error",
    summary="Another component has its name, or a stray `SKILL.md` hides it",
    fix="give each its own name",
)
MISSING_PATH = Rule(
    "missing-path",
    "error",
    summary="A path in the manifest names nothing that loads",
    fix="correct the path in the manifest, or remove it",
)
PATH_OUTSIDE = Rule(
    "path-outside",
    "error",
    summary="A path leads above the plugin's root, which is all that installing copies",
    fix="keep the file inside the plugin",
)
NOT_LISTED = Rule(
    "not-listed",
    "warning",
    summary="`commands` or `agents` in the manifest replaces the folder, and leaves files out",
    fix="list each file in the manifest, or remove the key",
)
LINK_SKIPPED = Rule(
    "link-skipped",
    "error",
    summary="Links in a plugin's `agents/` and `commands/` do not load",
    fix="replace the link with a copy of the file",
)
LINK_OUTSIDE = Rule(
    "link-outside",
    "warning",
    summary="A link leads out of the source",
    fix="replace the link with a copy of the file",
)
UNREADABLE_FILE = Rule(
    "unreadable-file",
    "error",
    summary="A file is too large, or cannot be read",
    fix="make it a readable, regular file within the size limit",
)
WRONG_ENCODING = Rule(
    "wrong-encoding",
    "error",
    summary="A file is UTF-16",
    fix="save the file as UTF-8",
)
BAD_FRONT_MATTER = Rule(
    "bad-front-matter",
    "error",
    summary="The header is not valid YAML, so all of it is ignored",
    fix="make the header valid YAML between two lines of ---; quote values with special characters",
)
IGNORED_KEY = Rule(
    "ignored-key",
    "warning",
    summary="A key is misspelt, or has no effect where it stands, as a `matcher` on Stop",
    fix="correct the key, or remove it",
)
IGNORED_VALUE = Rule(
    "ignored-value",
    "warning",
    summary="A value has no effect, such as the rule `Write(path)`",
    fix="correct the value, or remove it",
)
IGNORED_IN_PLUGIN = Rule(
    "ignored-in-plugin",
    "error",
    summary="It works in a project only: an agent's `hooks`, `mcpServers` or `permissionMode`, most settings, "
    "CLAUDE.md",
    fix="declare it where a plugin can, or remove it",
)
UNKNOWN_OPTION = Rule(
    "unknown-option",
    "error",
    summary="`${user_config.NAME}` names an option that the manifest lacks",
    fix="declare the option in `userConfig`, or correct its name",
)
