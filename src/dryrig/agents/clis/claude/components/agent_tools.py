"""Compares the tools that an agent's text tells it to call with those that it is offered."""

import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import islice

from dryrig.agents.components import place_in_body, rule_names, without_code
from dryrig.agents.loader.folder import listed
from dryrig.agents.plugin import Component, Plugin
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.events import ModelRequest, Session
from dryrig.rules import components

# The built-in tools that every session has. Others, such as TodoWrite, depend on the user's set-up.
_FOR_AGENTS = (
    "Agent",
    "Bash",
    "Edit",
    "Glob",
    "Grep",
    "NotebookEdit",
    "Read",
    "Skill",
    "WebFetch",
    "WebSearch",
    "Write",
)
_NEVER_FOR_AGENTS = ("AskUserQuestion", "EnterPlanMode", "ExitPlanMode")
_ALIASES = {"Task": "Agent", "MultiEdit": "Edit"}
_SERVER_TOOL = r"mcp__[\w-]{1,100}?__[\w-]{0,200}\w"
_NAME = rf"(?:{_SERVER_TOOL}|{'|'.join([*_FOR_AGENTS, *_NEVER_FOR_AGENTS, *_ALIASES])})(?![\w*-]\w|\w|\*(?!\*))"
_MAX_MENTIONS = 500
_ITEM = rf"[`*]{{0,2}}{_NAME}(?:\([^()\n]{{0,200}}\))?[`*]{{0,2}}"
_TOOLS = re.compile(rf"(?<![\w`*./-]){_ITEM}(?:(?:,? (?:and|or|then) |, | ?[/+] ?){_ITEM})*")
_VERB = re.compile(r"(?i)\b(?:use|using|call|calling|invoke|run|via|with|through) (?:the |your )?$")
_CALL_IN_CODE = re.compile(rf"^[ \t]*+({_SERVER_TOOL})\(", re.MULTILINE)
# The sentence forbids the tool, makes it optional, or is about what someone else calls.
NO_ORDER = re.compile(
    r"(?i)\b(?:not|never|no|cannot|without|avoid|instead of|rather than|lacks?|forbidden|prohibited|disallowed"
    r"|(?:un)?available|optional(?:ly)?|if (?:you have|present|installed|configured|enabled)|e\.g|example"
    r"|orchestrator|caller|parent|main (?:agent|thread|session|conversation)|assistant|hooks?)\b|n['\u2019]t\b|❌"
)
_EXAMPLE = re.compile(r"<(example|commentary)>(?s:(?!<\1>).)*?</\1>")
_DEFERRED = re.compile(r"deferred tools are now available[^\n]*+\n((?:[\w-]++(?:\n|$))+)")


def offered_in(request: ModelRequest) -> set[str]:
    """Return the tools of a request, with those that the model can load by name."""
    return {*request.tools, *(name for names in _DEFERRED.findall(request.text) for name in names.split())}


def declared_faults(plugin: Plugin, agent: Component) -> Iterator[Diagnostic]:
    """Yield a fault if the agent's front matter keeps a tool from it that its text tells it to call."""
    return _faults(plugin, agent, lambda tool: _is_declared(agent, tool), {}, "")


def observed_faults(plugin: Plugin, agent: Component, request: ModelRequest, session: Session) -> Iterator[Diagnostic]:
    """Yield a fault if the agent's request lacks a tool that its text tells it to call."""
    offered = offered_in(request)

    def is_offered(tool: str) -> bool:
        is_absent_here = tool.startswith("mcp__") and tool not in session.tools
        return _is_declared(agent, tool) if is_absent_here else tool in offered

    full_names = {tool.rpartition("__")[2]: tool for tool in session.tools if tool.startswith("mcp__")}
    # Of several servers' tools with one name, the agent may mean the one that it has.
    full_names |= {tool.rpartition("__")[2]: tool for tool in offered if tool.startswith("mcp__")}
    return _faults(
        plugin, agent, is_offered, full_names, f"its request offers {listed(sorted(offered), 12) or 'no tool'}"
    )


def _faults(
    plugin: Plugin, agent: Component, has: Callable[[str], bool], full_names: Mapping[str, str], evidence: str
) -> Iterator[Diagnostic]:
    def can_use(tool: str) -> bool:
        if tool in _NEVER_FOR_AGENTS:
            return _may_lead_session(plugin, agent)
        # An agent that has Bash searches with that, and gets neither of these.
        return has(_ALIASES.get(tool, tool)) or (tool in ("Glob", "Grep") and has("Bash"))

    missing: dict[str, int] = {}
    for choices, offset in sorted(_orders(agent.body, full_names), key=lambda order: order[1]):
        # The short name of a tool of the plugin's own server has its own finding.
        short = tuple(f"mcp__{server.name}__" for server in plugin.mcp_servers if server.scope == "plugin")
        if not any(can_use(tool) or tool.startswith(short) for tool in choices):
            missing.setdefault(choices[0], offset)
    for is_possible in (True, False):
        names = [tool for tool in missing if (tool not in _NEVER_FOR_AGENTS) == is_possible]
        if not names:
            continue
        cause, fix = "which no subagent is offered", "let the agent return its question or plan to its caller"
        if is_possible:
            cause, fix = "which it is not offered", f"add {listed(names)} to its `tools`, and let no rule remove it"
        message = f"the agent {agent.name} is told to call {listed(names)}, {cause}"
        place = place_in_body(agent, missing[names[0]])
        yield components.TOOL_NOT_OFFERED.report(message, place, fix=fix, evidence=evidence)


def _orders(body: str, full_names: Mapping[str, str]) -> Iterator[tuple[list[str], int]]:
    """Yield each tool that the text tells the agent to call, with any alternatives to it, and its offset.

    `full_names` maps the names that servers give their tools to those that the model sees.
    """
    body = _EXAMPLE.sub(lambda found: " " * len(found[0]), body)
    text = without_code(body)
    mentions = [(found, re.findall(_NAME, found[0])) for found in islice(_TOOLS.finditer(text), _MAX_MENTIONS)]
    short = (found for found in re.finditer(r"`([\w-]+)(?:\(\))?`", text) if found[1] in full_names)
    for found, names in [*mentions, *((found, [full_names[found[1]]]) for found in short)]:
        before = text[max(found.start() - 300, 0) : found.start()].rpartition("\n")[2]
        after = text[found.end() : found.end() + 300].partition("\n")[0]
        # "Use Write" names a tool, but "with Read replicas" and "run Task 3" are English.
        is_marked = found[0][0] == "`" or len(names) > 1 or re.match(r"\w+[A-Z]|Bash|Gl|Gr", names[0])
        is_name = is_marked or re.match(r" tools?\b| (?:to|for|on)\b|[.,:]|$", after)
        # Nobody spells out the full name of a server's tool in passing.
        is_order = "mcp__" in found[0] or (is_name and _VERB.search(before))
        clause = re.sub(r"(?i)^\W*(?:if|when) (?!.*availab)[^,]*,", "", re.split(r"[.;!?] ", before)[-1])
        doubts = (clause, re.split(r"[.;!?] ", after)[0], _lead_in(text, found.start()))
        if is_order and not any(map(NO_ORDER.search, doubts)) and not re.match(r",? \(?or\b", after):
            is_choice = re.search(r" or |/", re.sub(r"\(.*?\)", "", found[0]))
            yield from ((choices, found.start()) for choices in ([names] if is_choice else [[name] for name in names]))
    for found in islice(_CALL_IN_CODE.finditer(body), _MAX_MENTIONS):
        if text[found.start(1)] == " " and not NO_ORDER.search(text[: found.start()].rstrip().rpartition("\n")[2]):
            yield [found[1]], found.start(1)


def _lead_in(text: str, offset: int) -> str:
    """Return the heading or the sentence that introduces the list that has this offset, such as "Never:"."""
    lines = text[max(offset - 2000, 0) : offset].split("\n")
    if not re.match(r"\s*(?:[-*|]|\d+\.)", lines[-1]):
        return ""
    return next((line for line in reversed(lines) if line.strip() and not re.match(r"\s|[-*|] |\d+\.", line)), "")


def _is_declared(agent: Component, tool: str) -> bool:
    fields = agent.front_matter

    def is_in(key: str) -> bool:
        names = (_ALIASES.get(name, name) for name in rule_names(fields.get(key)))
        return any(fnmatchcase(tool, name) or tool.startswith(f"{name}__") for name in names)

    comes_with_memory = bool(fields.get("memory")) and tool in ("Read", "Write", "Edit")
    is_removed = is_in("disallowedTools") and f"{tool}(" not in str(fields["disallowedTools"])
    return comes_with_memory or ((fields.get("tools") is None or is_in("tools")) and not is_removed)


def _may_lead_session(plugin: Plugin, agent: Component) -> bool:
    """Return whether the agent is evidently started as the main one, which has every tool."""
    name = agent.name.rpartition(":")[2]
    is_default = str(plugin.settings.get("agent", "")).rpartition(":")[2] == name
    is_said = re.search(r"--agent\b|main (?:session|thread) agent", agent.description + agent.body)
    return bool(is_default or is_said or agent.front_matter.get("initialPrompt"))
