"""The calls that a permission rule may decide, and when one rule provably covers another."""

import functools
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from dryrig.agents.clis.claude.components.invocations import WAIT_FOR_SERVERS
from dryrig.agents.clis.claude.components.permission_rules import sample_call
from dryrig.agents.clis.claude.components.rule_patterns import path_meaning
from dryrig.agents.declarations import SAMPLE, Arguments, Project, RuleTrial
from dryrig.llm.script import Call

_RULE = re.compile(r"([^(]++)(?:\((.*)\))?", re.DOTALL)
# Claude Code lets some commands through by itself, but not with a path outside the project or an unknown option.
_OUTSIDE = f"/opt/{SAMPLE}"
_ARGUMENTS = ("", SAMPLE, f"--{SAMPLE}", _OUTSIDE)
_NAME = re.compile(r"[\w-]+(?::[\w-]+)*")
_STUB = "---\nname: {}\ndescription: A sample.\nallowed-tools: Bash\n---\nA sample.\n"


@functools.cache
def respelt(rule: str) -> str:
    """Return a rule in one of its spellings."""
    tool, pattern = _parts(rule)
    if tool == "Bash":
        pattern = re.sub(r"^([^*]*[^* ]):\*$", r"\1 *", pattern)
    if tool.startswith("mcp__") and tool.count("__") == 1 and "*" not in tool:
        tool += "__*"
    return tool if pattern == "*" else f"{tool}({pattern})"


@functools.cache
def _parts(rule: str) -> tuple[str, str]:
    found = _RULE.fullmatch(rule)
    return (found[1], found[2] or "*") if found else (rule, "*")


def text_subsumes(wide: str, narrow: str) -> bool:
    (tool, pattern), (other_tool, other) = _parts(respelt(str(wide))), _parts(respelt(str(narrow)))
    if pattern == "*":
        return _wildcard_covers(tool, other_tool)
    if tool != other_tool or other == "*":
        return False
    if tool in ("Read", "Edit"):
        pattern, other = pattern.removeprefix("./"), other.removeprefix("./")
        is_below = f"/{pattern}".endswith("/**") and other.startswith(pattern[:-2]) and ".." not in other
        return pattern == other or (is_below and (pattern != "**" or not other.startswith(("/", "~"))))
    if tool != "Bash" or pattern.endswith(":*") or "\\" in pattern:
        return pattern == other
    if not other.startswith(pattern.partition("*")[0].rstrip()):
        return False
    # A wildcard does not reach past an operator, and a closing one also stands for no word at all.
    forms = [other, other[:-2]] if other.endswith(" *") else [other]
    is_simple = not re.search(r"[;&|<>`$\n]", other)
    return pattern == other or (
        is_simple and all(_wildcard_covers(pattern, form) or pattern == f"{form} *" for form in forms)
    )


def _wildcard_covers(pattern: str, text: str) -> bool:
    return fnmatchcase(text, re.sub(r"[?[]", r"[\g<0>]", pattern))


def subsumes(project: Project, wide: RuleTrial, narrow: RuleTrial) -> bool:
    if "(!" in narrow.text or not text_subsumes(wide.text, narrow.text):
        return False
    exception = f"{_parts(wide.text)[0]}(!"
    rules = project.plugin.settings.get("permissions", {}).get(wide.decision, [])
    return not any(str(rule).startswith(exception) for rule in rules)


def calls_for(project: Project, trial: RuleTrial) -> list[Call]:
    tool, pattern = _parts(respelt(trial.text))
    calls = [call for call in (trial.call, trial.wider and trial.wider.call) if call]
    if trial.is_certain and not trial.call:
        return []
    if tool.startswith("mcp__") and pattern == "*":
        name = tool.replace("*", SAMPLE)
        calls.append(Call(name if name.count("__") > 1 else f"{name}__{SAMPLE}", {}))
    elif tool == "Bash" and (pattern == "*" or pattern.endswith(" *")):
        start = "touch" if pattern == "*" else pattern[:-2].replace("*", SAMPLE)
        calls += [Call(tool, {"command": f"{start} {argument}".strip()}) for argument in _ARGUMENTS]
    elif tool == "Bash" and "*" in pattern:
        calls += [Call(tool, {"command": pattern.replace("*", word).strip()}) for word in ("", SAMPLE, f" {_OUTSIDE}")]
    elif tool in ("Read", "Edit", "Write"):
        path = _OUTSIDE if pattern == "*" else path_meaning(project, pattern.removeprefix("!")).target
        paths = [path, f"{SAMPLE}/{path}", f"{path}/{SAMPLE}"] if path[:1] not in "/~" else [path]
        calls += [sample_call("Read" if tool == "Read" else "Write", file_path=path) for path in paths if path]
    elif tool in ("Grep", "Glob") and pattern == "*":
        calls.append(sample_call(tool, path=_OUTSIDE))
    elif tool == "Skill":
        calls = [sample_call(tool, skill=re.sub(r" \*$", "", pattern).lstrip("/").replace("*", SAMPLE)), *calls]
    return [call for call in calls if call.input.get("command") != ""]


def run_for_calls(project: Project, run: Arguments, calls: Sequence[Call]) -> Arguments:
    """Add a stand-in for each MCP tool, skill and agent that the calls name, since a user may have any of them."""
    servers: dict[str, dict[str, str]] = {}
    files = dict(run["files"])
    for call in calls:
        if found := re.fullmatch(r"mcp__([\w-]+?)__([\w-]+)", call.tool):
            servers.setdefault(found[1], {})[found[2]] = SAMPLE
        elif call.tool == "Skill" and _NAME.fullmatch(name := call.input["skill"]):
            files[f".claude/commands/{name.replace(':', '/')}.md"] = _STUB.format(SAMPLE)
        elif call.tool == "Agent" and _NAME.fullmatch(name := call.input.get("subagent_type", "")):
            files[f".claude/agents/{name}.md"] = _STUB.format(name)
    run = run | {"files": files}
    if any(call.tool in ("Grep", "Glob") for call in calls):
        run["allowed_tools"] = [f"Grep(no-{SAMPLE})"]
    if servers:
        run["settings"].pop("disabledMcpjsonServers", None)
        run |= {"fake_mcp": servers, "env": dict(WAIT_FOR_SERVERS)}
    return run
