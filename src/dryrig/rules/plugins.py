"""A whole plugin, file or marketplace."""

from dryrig.core.diagnostics import Rule

PLUGIN_REJECTED = Rule(
    "plugin-rejected",
    "error",
    summary="The CLI rejects the whole plugin because of one invalid value in the manifest, or one malformed guard "
    "hook",
    fix="correct this entry: until then nothing in the plugin loads",
    drops="plugin",
    hook_loss="fatal",
)
LOAD_ERROR = Rule(
    "load-error",
    "error",
    summary="The CLI reports an error in the plugin that the static checks did not find",
    fix="correct what the CLI names",
)
EMPTY = Rule(
    "empty",
    "error",
    summary="Nothing loads from the folder",
    fix="audit the root folder of the plugin or project, or add a component",
    drops="plugin",
    hook_loss="partial",
)
SETTINGS_VOID = Rule(
    "settings-void",
    "error",
    summary="The CLI drops a whole settings file, including its hooks and deny rules",
    fix="correct this value: until then nothing in the file applies",
    drops="file",
    hook_loss="fatal",
)
SETTING_SKIPPED = Rule(
    "setting-skipped",
    "error",
    summary="The CLI drops one setting, such as a malformed permission rule",
    fix="correct the setting that the CLI names",
)
HOOKS_FILE_VOID = Rule(
    "hooks-file-void",
    "error",
    summary="`hooks.json` is not JSON of the right form, or has comments or a byte-order mark",
    fix='make the file valid JSON of the form {"hooks": {"EVENT": [{"hooks": [...]}]}}',
    drops="file",
    explains=("load-error",),
    hook_loss="fatal",
    unloads="hook",
)
MOD_MISSING = Rule(
    "mod-missing",
    "error",
    summary="`modules` in `hooks.json` names a file that the plugin does not have",
    fix="give the module's path relative to hooks.json",
    explains=("load-error",),
    hook_loss="fatal",
)
MCP_FILE_VOID = Rule(
    "mcp-file-void",
    "error",
    summary="`.mcp.json` is not JSON of the right form",
    fix='make the file valid JSON of the form {"mcpServers": {"NAME": {...}}}',
    drops="file",
    explains=("load-error",),
    unloads="mcp",
)
MARKETPLACE_INVALID = Rule(
    "marketplace-invalid",
    "error",
    summary="`marketplace.json` is not JSON, or lacks `name`, `owner` or `plugins`",
    fix="correct marketplace.json: it needs `name`, `owner` and a list of `plugins`",
)
BAD_LISTING = Rule(
    "bad-listing",
    "error",
    summary="A marketplace entry's source is missing, malformed or outside the marketplace, or its name is already "
    "taken",
    fix="give the entry a unique name and a source that exists, such as ./plugins/NAME",
    drops="plugin",
)
VERSION_MISMATCH = Rule(
    "version-mismatch",
    "warning",
    summary="A plugin's manifest has another version than its marketplace entry, or than its manifest for another tool",
    fix="state the same version in each, or only in the manifest",
)
RESERVED_NAME = Rule(
    "reserved-name",
    "warning",
    summary="A plugin's name, such as one that starts with `claude-`, is reserved. It loads, but fails validation",
    fix="name the plugin for what it does",
)
MARKETPLACE = Rule(
    "marketplace",
    "warning",
    summary="A folder is loaded as one plugin, but only contains other plugins",
    fix="audit each plugin by its own folder",
)
