"""How Codex chooses the hooks to start, and the typical mistakes in matchers that were written for another CLI."""

import functools
import re
from collections.abc import Callable

from dryrig.agents.hooks.dialect import HookDialect
from dryrig.agents.hooks.js_regex import InvalidRegex
from dryrig.agents.hooks.matching import matches, missing_tool, never_fires
from dryrig.agents.hooks.tools import is_mcp
from dryrig.agents.plugin import Hook
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.text import quote

_MISTAKEN_NAMES = {
    **dict.fromkeys(("exec_command", "shell", "Shell", "local_shell", "shell_command"), "Bash"),
    **{name.lower(): name for name in ("Bash", "Write", "Edit", "Agent")},
    "Task": "Agent",
}


@functools.lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Callable[[str], bool]:
    """Compile a pattern with Rust's regex crate, which Codex uses and pydantic-core embeds."""
    from pydantic_core import SchemaError, SchemaValidator, core_schema  # It is slow to import.

    try:
        pattern.encode()
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
    except (SchemaError, UnicodeError) as error:
        # The crate draws the pattern first, and gives the cause on the last line.
        raise InvalidRegex(re.sub(r"^\s*(SchemaError|error): ", "", str(error).splitlines()[-1])) from None


def diagnose_matcher(dialect: HookDialect, hook: Hook) -> Diagnostic | None:
    matcher, spec = hook.matcher or "", dialect.events[hook.event]
    tools = [*(tool.native_name or name for name, tool in dialect.tools.specs.items()), *dialect.tools.other_tools]
    known_subjects = tools if spec.about_tool else spec.subjects
    if any(matches(dialect, hook.event, matcher, subject) for subject in known_subjects):
        return None
    if re.fullmatch(r"[\w|, -]+", matcher) and all(re.search("[, ]", option) for option in matcher.split("|")):
        names = "|".join(re.findall(r"[^|, ]+", matcher))
        return never_fires("Codex matches commas and spaces literally", f"write {quote(names)}")
    if spec.subject == "agent_type":
        return _diagnose_agent_names(dialect, matcher.strip("^$").split("|"))
    if not spec.about_tool:
        return None
    if re.fullmatch(r"[A-Z]\w*\((.*[ *:/.].*|\*)\)", matcher):
        fix = "use that alone, and look at the input in the hook itself"
        return never_fires("a matcher sees only the tool's name", fix)
    is_exact = dialect.listed_names(hook.event, matcher) is not None
    options = re.sub(r"^\^?\(?|\)?\$?$", "", matcher).split("|")
    problems = [_diagnose_tool_name(dialect, name, is_exact=is_exact) for name in options]
    return problems[0] if all(problems) else None


def _diagnose_agent_names(dialect: HookDialect, names: list[str]) -> Diagnostic | None:
    renamed = dialect.tools.agent_types
    if not all(name in renamed or re.fullmatch(r"[\w-]+:[\w:.*-]+", name) for name in names):
        return None
    if names[0] in renamed:
        return never_fires(f"Codex calls that agent {renamed[names[0]]}", "add that name to the matcher")
    return never_fires("a Codex plugin cannot include agents", "use the name of one that Codex has")


def _diagnose_tool_name(dialect: HookDialect, name: str, *, is_exact: bool) -> Diagnostic | None:
    if not name:
        return never_fires("it lists no name", "leave it out to match everything")
    if name in dialect.tools.missing:
        return missing_tool(dialect, name)
    if name in _MISTAKEN_NAMES:
        return never_fires(f"Codex's hooks never see the tool name {name}", f"write {_MISTAKEN_NAMES[name]}")
    if name.startswith("mcp__plugin_"):
        cause = "Codex names an MCP tool mcp__SERVER__TOOL, without its plugin"
        return never_fires(cause, "add that name to the matcher")
    if re.match(r"mcp__\w*-", name):
        return never_fires("Codex writes _ for each - in the name of an MCP tool", "write [-_] to match both")
    if is_exact and is_mcp(name) and name.count("__") < 2:
        return never_fires("it names a server, not a tool", f"write {name}__.*")
    if re.fullmatch("[A-Z][A-Za-z]+", name):
        return never_fires(f"Codex has no {name} tool", "use Bash, Edit, Agent or the name of an MCP tool")
    return None
