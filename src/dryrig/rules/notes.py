"""Notes."""

from dryrig.core.diagnostics import Rule

AUDIT_INCOMPLETE = Rule(
    "audit-incomplete",
    "note",
    summary="One of the audit's runs hung or could not start. The audit then exits with 3, unless it found an error",
    fix="audit this plugin alone, with --concurrency 1; `dryrig doctor` checks the set-up",
)
NOT_AUDITED = Rule(
    "not-audited",
    "note",
    summary="A marketplace's remote plugin was not fetched",
    fix="audit the plugin by its own source, or pass --fetch if it is pinned",
)
HOOK_NOT_EXERCISED = Rule(
    "hook-not-exercised",
    "note",
    summary="A hook needs the network, a secret, a program, or more time than the audit gives it",
    fix="test the hook with run_hook on a machine that has what it needs",
)
NOT_EXERCISED = Rule(
    "not-exercised",
    "note",
    summary="A component was not exercised. This is never printed: ignore it to leave the components under a path out "
    "of the exit status",
    fix="test the component with a case, or audit it on a machine that has what it needs",
)
NOT_INSPECTED = Rule(
    "not-inspected",
    "note",
    summary="The audit does not try LSP servers, workflows, monitors, themes or bundles",
    fix="try it by hand",
)
NEEDS_MODEL = Rule(
    "needs-model",
    "note",
    summary="Only a real model shows whether a description triggers, or what a prompt hook decides",
    fix="try it with a real model",
)
NEEDS_PLUGINS = Rule(
    "needs-plugins",
    "note",
    summary="The plugin loads only together with the plugins that it depends on. The audit gives it empty stubs",
    fix="tell users to install those plugins too",
)
DISABLED_BY_DEFAULT = Rule(
    "disabled-by-default",
    "note",
    summary="The plugin is off until it is enabled. The audit enables it",
    fix="tell users to enable the plugin",
)
NEEDS_TRUST = Rule(
    "needs-trust",
    "note",
    summary="An agent's hooks run only in a trusted project, and Codex runs a hook only once its user trusts it",
    fix="tell users to trust the project",
)
NO_MANIFEST = Rule(
    "no-manifest",
    "note",
    summary="Codex installs a plugin with no manifest only if its marketplace entry describes it",
    fix="add a manifest with the plugin's name",
)
PERSONAL_SETTINGS = Rule(
    "personal-settings",
    "note",
    summary="A git-ignored file of personal settings was left out",
    fix="commit what the team should share, or set personal_settings = true under [sandbox]",
)
PROJECT_ONLY = Rule(
    "project-only",
    "note",
    summary="The plugin's `.claude/` and CLAUDE.md are not installed with it",
    fix="move what users should get into the plugin's own skills/, agents/ or hooks/",
)
GUARD_BATTERY = Rule(
    "guard-battery",
    "note",
    summary="How many spellings of destructive commands a shell guard blocks",
    fix="a pattern cannot catch every spelling; back it with permission rules or a sandbox",
)
CONTEXT_SIZE = Rule(
    "context-size",
    "note",
    summary="How much descriptions and instructions add to every request, at four characters a token",
    fix="shorter descriptions and fewer components cost less",
)
HOOK_CONTEXT = Rule(
    "hook-context",
    "note",
    summary="How much context a hook adds on an ordinary event",
    fix="keep the context short: it stays in every later request",
)
HOOK_TIME = Rule("hook-time", "note", "A hook takes a second or more", fix="make the hook faster")
HOOK_HOSTS = Rule("hook-hosts", "note", "The hosts that a hook tries to reach", fix="tell users about these hosts")
HOOK_FILES = Rule(
    "hook-files",
    "note",
    summary="The files that a hook writes into the project",
    fix="tell users which files to ignore",
)
STARTUP_FOOTPRINT = Rule(
    "startup-footprint",
    "note",
    summary="The hosts that MCP servers and inline commands try to reach, and the files that they write",
    fix="check that this is what you expect of the plugin",
)
