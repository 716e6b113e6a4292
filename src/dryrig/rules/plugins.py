"""A whole plugin, file or marketplace."""

from dryrig.core.diagnostics import Rule

PLUGIN_REJECTED = Rule(
    "plugin-rejected",
    "error",
    summary="One bad value in the manifest, or one malformed guard, makes Claude Code refuse all of the plugin",
    fix="correct this entry: until then nothing of the plugin loads",
)
LOAD_ERROR = Rule(
    "load-error",
    "error",
    summary="Claude Code reports an error that reading the files did not foresee",
    fix="correct what the CLI names",
)
EMPTY = Rule(
    "empty",
    "error",
    summary="Nothing loads",
    fix="audit the root folder of the plugin or project, or add a component",
)
SETTINGS_VOID = Rule(
    "settings-void",
    "error",
    summary="A settings file is dropped whole, with its hooks and deny rules",
    fix="correct this value: until then nothing in the file applies",
)
SETTING_SKIPPED = Rule(
    "setting-skipped",
    "error",
    summary="One setting, such as a malformed permission rule, is dropped",
    fix="correct the setting that the CLI names",
)
HOOKS_FILE_VOID = Rule(
    "hooks-file-void",
    "error",
    summary="`hooks.json` is not JSON of the right form",
    fix='make the file valid JSON of the form {"hooks": {"EVENT": [{"hooks": [...]}]}}',
)
MCP_FILE_VOID = Rule(
    "mcp-file-void",
    "error",
    summary="`.mcp.json` is not JSON of the right form",
    fix='make the file valid JSON of the form {"mcpServers": {"NAME": {...}}}',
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
    summary="An entry's source is missing, malformed or outside the marketplace, or its name is taken",
    fix="give the entry a name of its own and a source that exists, such as ./plugins/NAME",
)
MARKETPLACE = Rule(
    "marketplace",
    "warning",
    summary="A folder is loaded as one plugin, but only holds others",
    fix="audit each plugin by its own folder",
)
