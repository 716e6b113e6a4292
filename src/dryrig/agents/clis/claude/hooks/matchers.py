"""How Claude Code chooses the hooks to start, and the typical mistakes in matchers and `if` rules."""

import json
import os
import re
from collections.abc import Mapping

from dryrig.agents.clis.claude.hooks.permission_rules import PermissionRule
from dryrig.agents.hooks.dialect import HookDialect, Payload
from dryrig.agents.hooks.matching import matches, never_fires
from dryrig.agents.hooks.tools import ToolMap, is_mcp
from dryrig.agents.plugin import Hook
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.edits import replacing
from dryrig.core.text import quote
from dryrig.core.typos import nearest, only_correction


def diagnose_matcher(dialect: HookDialect, hook: Hook) -> Diagnostic | None:
    spec = dialect.events[hook.event]
    names = dialect.listed_names(hook.event, hook.matcher or "")
    if names == [] and not spec.subjects:
        return never_fires("it lists no name", "leave it out to match everything")
    if not spec.about_tool:
        return None
    if names is None:
        return _diagnose_rule_as_matcher(dialect, hook)
    problems = [_diagnose_tool_name(dialect.tools, name) for name in names]
    if not (problems and problems[0] and all(problems)):
        return None
    matcher = hook.matcher or ""
    for name, problem in zip(names, problems, strict=True):
        if problem and (meant := problem.data["meant"]):
            matcher = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", meant, matcher)
    edits = hook.edits_for_matcher(hook.matcher or "", matcher) if matcher != hook.matcher else []
    return problems[0].replace(edits=tuple(edits))


def _diagnose_rule_as_matcher(dialect: HookDialect, hook: Hook) -> Diagnostic | None:
    """Report a matcher such as `Bash(git *)`, unless it also works as a regular expression."""
    tools = []
    for part in re.split(r"(?<=\))\s*[|,]\s*", hook.matcher or ""):
        rule = re.fullmatch(r"([A-Z]\w*)\((.*[ *:/.].*|\*)\)", part)
        if not rule or not _proper_name(dialect.tools, rule[1]) or matches(dialect, hook.event, hook.matcher, rule[1]):
            return None
        tools.append(rule[1])
    fix = f'use the matcher "{"|".join(dict.fromkeys(tools))}" and move the rule to `if`'
    problem = never_fires("a matcher sees only the tool's name", fix)
    if len(tools) > 1 or hook.condition or hook.owner or hook.kind != "command":
        return problem
    command, condition = (json.dumps(text, ensure_ascii=False) for text in (hook.command, hook.matcher))
    edits = *hook.edits_for_matcher(hook.matcher or "", tools[0]), *replacing(command, f'{command}, "if": {condition}')
    return problem.replace(edits=edits)


def _proper_name(tools: ToolMap, name: str) -> str | None:
    return next((known for known in (*tools.specs, *tools.former_names) if known.lower() == name.lower()), None)


def _diagnose_tool_name(tools: ToolMap, name: str) -> Diagnostic | None:
    """Report only certain mistakes, since the CLI has more tools than the dialect lists."""
    if " " in name:
        meant = "|".join(name.split())
        return never_fires("a space does not separate names", f'write "{meant}"', meant=meant)
    if is_mcp(name):
        if name.count("__") >= 2 and not name.endswith("__"):
            return None
        meant = f"{name.rstrip('_')}__.*"
        return never_fires("a plain name must be a whole tool name", f'write "{meant}"', meant=meant)
    proper = _proper_name(tools, name)
    if not proper and name[0].islower():
        proper = nearest(name, tools.specs)
    if proper and proper != name:
        meant = only_correction(name, [proper]) or ""
        return never_fires("tool names are exact and case-sensitive", f'write "{proper}"', meant=meant)
    return None


def condition_holds(dialect: HookDialect, hook: Hook, payload: Payload, project: str, home: str) -> bool:
    rule, tool_input = PermissionRule.parse(hook.condition or "", dialect.tools), payload.get("tool_input")
    if not dialect.events[hook.event].about_tool or rule.tool != payload.get("tool_name"):
        return False
    return rule.matches(tool_input if isinstance(tool_input, Mapping) else {}, project, home or os.path.expanduser("~"))


def diagnose_condition(dialect: HookDialect, hook: Hook) -> Diagnostic | None:
    if not dialect.events[hook.event].about_tool:
        return never_fires(f"{hook.event} is not about one tool call", "remove the `if` and test inside the hook")
    condition = hook.condition or ""
    rule = PermissionRule.parse(condition, dialect.tools)
    if re.search(r"\)\s*(\|\|?|,|&&| or )\s*[A-Z]\w*\(", condition) or re.search("[|,]", rule.tool):
        return never_fires("`if` takes exactly one rule", "declare the hook once for each")
    if not re.fullmatch(r"[\w.-]+", rule.tool) or (is_mcp(rule.tool) and _diagnose_tool_name(dialect.tools, rule.tool)):
        return never_fires('it must start with one whole tool name, as in "Bash(git *)"', "use the matcher for several")
    if problem := _diagnose_tool_name(dialect.tools, rule.tool):
        return problem
    if not rule.can_match:
        return never_fires(f"the input of {rule.tool} is not compared", f'write "{rule.tool}" and test inside the hook')
    if not matches(dialect, hook.event, hook.matcher, rule.tool):
        cause = f"the matcher {quote(hook.matcher or '')} lets no {rule.tool} call through"
        return never_fires(cause, "make them agree")
    return None


def input_for_condition(dialect: HookDialect, condition: str, tool: str) -> dict[str, str] | None:
    rule = re.fullmatch(r"\w+\((.+)\)", condition)
    if not rule:
        return None
    spec = dialect.tools.specs.get(tool)
    example = re.sub(r"\*+", "example", rule[1].replace(":*", " *").replace("**/", ""))
    return {(spec and spec.path_key) or "command": example}
