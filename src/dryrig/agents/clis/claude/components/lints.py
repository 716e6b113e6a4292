"""Checks for values that Claude Code loads without an error, but that name nothing or have no effect."""

import contextlib
import json
import re
from collections.abc import Sequence
from itertools import islice

from dryrig.agents.clis.claude.components import agent_tools, inline_commands
from dryrig.agents.clis.claude.components.arguments import argument_faults
from dryrig.agents.clis.claude.components.variables import variable_faults
from dryrig.agents.components import ComponentText, Review, line_at, rule_names, rules_in
from dryrig.agents.hooks.matching import diagnose_hook, why_skipped
from dryrig.agents.loader.common_format import MANIFEST, MANIFEST_DECODING
from dryrig.agents.loader.fields import corrected, did_you_mean, likely_typo_of
from dryrig.agents.loader.folder import Folder, listed, place_of
from dryrig.agents.loader.front_matter import as_text, is_true
from dryrig.agents.plugin import Hook
from dryrig.core.edits import Edit, Repair, replacing
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.core.typos import nearest
from dryrig.rules import components, layout, plugins, startup

_SKILL_NAME = r"/?([\w-]{1,80}(?::[\w-]{1,80}){0,4})(?![\w:<{$\[*-])"
_SKILL_CALL = re.compile(
    rf"""\bSkill\(\s*(?:skill\s*[:=]\s*)?["'`]?{_SKILL_NAME}["'`]?\s*[,)]"""
    rf"""|\bSkill`? tool (?:to (?:invoke|call|run|load)|with|for)(?: the| skill:?)? ["'`]{_SKILL_NAME}"""
    rf"""|\b(?:[Ii]nvoke|[Cc]all) the [`*]+{_SKILL_NAME}[`*]+ skill\b"""
)
_HIDDEN = "which `disable-model-invocation` keeps from the model"
_UNHIDE = "remove disable-model-invocation from that skill"
_RESERVED_NAME = re.compile(
    r"(?i)^(?:claude|anthropics?)(?:-|$)|^cc-plugin-|official[-_.](?:claude|anthropic)|(?:claude|anthropic)[-_.]official"
)


def check_description(file: ComponentText) -> None:
    """Report a description that an unquoted `#` cuts short."""
    found = re.search(r"^description: *[^\s\"'|>#][^\n#]* (#\w.*)", file.text[:10_000], re.MULTILINE)
    parsed = as_text(file.component.front_matter.get("description"))
    if found and parsed and "#" not in parsed and parsed in found[0]:
        message = f"the description of {file.subject} ends before {shorten(found[1], 40)!r}, a comment in YAML"
        fix, edits = "put the description in quotes", [Repair(place_of(file.component.path).file, "front-matter")]
        file.report(components.DESCRIPTION_CUT, message, file.offset_of("description"), fix=fix, edits=edits)


def check_preloads(file: ComponentText) -> None:
    """Report the skills that an agent preloads and that its plugin or project lacks."""
    if file.kind != "agent":
        return
    plugin = file.review.plugin
    own = [component.name for component in (*plugin.skills, *plugin.commands)]
    known = {*own, *(name.partition(":")[2] for name in own)}
    known |= {as_text(skill.front_matter.get("name")) for skill in plugin.skills}
    for name in rule_names(file.component.front_matter.get("skills"))[:200]:
        if _is_hidden(file, name):
            message = f"{file.subject} starts without the skill {shorten(name, 80)!r}, {_HIDDEN}"
            file.report(components.UNKNOWN_SKILL, message, file.offset_of("skills"), fix=_UNHIDE)
        if name not in known and name.rpartition(":")[0] in ("", plugin.name):
            message = f"{file.subject} preloads the skill {shorten(name, 80)!r}, which this {plugin.kind} lacks"
            message += did_you_mean(likely_typo_of(name, known))
            file.report(components.UNKNOWN_SKILL, message, file.offset_of("skills"), edits=corrected(name, known))


def check_skill_calls(file: ComponentText) -> None:
    """Report the first skill that the text tells the model to call with the Skill tool, and that this tool refuses."""
    plugin = file.review.plugin
    own = [component.name for component in (*plugin.skills, *plugin.commands)]
    for found in islice(_SKILL_CALL.finditer(file.text), 200):
        name = found[1] or found[2] or found[3]
        if agent_tools.NO_ORDER.search(line_at(file.text, found.start(), found.end())):
            continue
        lead = f"{file.subject} tells the model to call the skill {name!r}"
        if _is_hidden(file, name) and not file.component.name.endswith(name):
            file.report(components.UNKNOWN_SKILL, f"{lead}, {_HIDDEN}", found.start(), fix=_UNHIDE)
            return
        loaded = [*own, *(agent.name for agent in plugin.agents)]
        written = [f"{plugin.name}:{as_text(skill.front_matter.get('name'))}" for skill in plugin.skills]
        if plugin.kind == "plugin" and name.startswith(f"{plugin.name}:") and name not in (*loaded, *written):
            message = f"{lead}, which this plugin lacks{did_you_mean(nearest(name, own))}"
            file.report(components.UNKNOWN_SKILL, message, found.start())
            return


def _is_hidden(file: ComponentText, name: str) -> bool:
    plugin = file.review.plugin
    named = [item for item in (*plugin.skills, *plugin.commands) if item.name in (name, f"{plugin.name}:{name}")]
    return bool(named) and all(is_true(item.front_matter.get("disable-model-invocation")) for item in named)


def check_fork(file: ComponentText) -> None:
    """Report a skill or command that is meant to run in an agent, and does not."""
    if file.kind == "agent":
        return
    fields, plugin = file.component.front_matter, file.review.plugin
    context, agent = fields.get("context"), as_text(fields.get("agent"))
    known = [*file.review.rules.built_in_agents, *(loaded.name for loaded in plugin.agents)]
    if isinstance(context, str) and context != "fork" and likely_typo_of(context, ["fork"]):
        message = f"`context: {shorten(context, 40)}` does not fork {file.subject}; did you mean 'fork'?"
        file.report(layout.IGNORED_VALUE, message, file.offset_of("context"), swap=(context, "fork"))
    elif agent and context != "fork":
        message = f"`agent` has no effect on {file.subject}, which runs in the conversation"
        file.report(layout.IGNORED_KEY, message, file.offset_of("agent"), fix="add `context: fork`")
    elif agent and agent not in known and agent.rpartition(":")[0] in ("", plugin.name):
        guess = next((name for name in known if name.endswith(f":{agent}")), None) or nearest(agent, known)
        message = f"{file.subject} forks the agent {shorten(agent, 80)!r}, which is not loaded under that name"
        edits = replacing(agent, guess) if guess == f"{plugin.name}:{agent}" else corrected(agent, known)
        file.report(components.UNKNOWN_AGENT, message + did_you_mean(guess), file.offset_of("agent"), edits=edits)


def check_calls(file: ComponentText) -> None:
    """Report what calling the component would lose: arguments, variables, inline commands and an agent's tools."""
    review, plugin, kind, component = file.review, file.review.plugin, file.kind, file.component
    review.record(argument_faults(kind, component))
    review.record(variable_faults(plugin, kind, component))
    review.record(inline_commands.refusals(plugin, kind, component))
    if kind == "agent":
        review.record(agent_tools.declared_faults(plugin, component))


def check_approval(review: Review) -> None:
    """Note the skills that change what the session may do, and that the model therefore may not start by itself."""
    permissions = review.plugin.settings.get("permissions")
    allowed = rules_in(permissions.get("allow")) if isinstance(permissions, dict) else []
    skills = [
        skill
        for skill in review.plugin.skills
        if skill.offered
        and any(map(skill.front_matter.get, ("allowed-tools", "disallowed-tools", "hooks")))
        and (skill.scope == "plugin" or not {"Skill", "Skill(*)", f"Skill({skill.name})"} & {*allowed})
    ]
    if skills:
        message = (
            "a skill with `allowed-tools`, `disallowed-tools` or `hooks` needs approval to start, so a headless run "
            f"denies the model's call: {listed([skill.name for skill in skills])}"
        )
        review.report(components.NEEDS_APPROVAL, message, skills[0].path)


def check_name(review: Review) -> None:
    """Report a name that `claude plugin validate` rejects. Such a plugin still loads and installs."""
    manifest = review.plugin.manifest
    name, author = str(manifest.get("name", "")), manifest.get("author")
    is_own = isinstance(author, dict) and str(author.get("name")).startswith("Anthropic")
    if _RESERVED_NAME.search(name) and not is_own:
        message = (
            f"the name {shorten(name, 80)!r} is reserved for Anthropic's plugins, so `claude plugin validate` fails"
        )
        place = Folder(review.root).read_object(review.root / MANIFEST, MANIFEST_DECODING).place(("name",))
        review.report(plugins.RESERVED_NAME, message, place)


def check_options(review: Review) -> None:
    """Report hooks and servers that use an undeclared option, or a path above the plugin's root."""
    plugin = review.plugin
    declared = {*plugin.manifest.get("userConfig", {})}
    declared.update(key for channel in plugin.manifest.get("channels", ()) for key in channel.get("userConfig") or ())
    users = [(f"the MCP server {server.name!r}", server.config, server.place) for server in plugin.mcp_servers]
    users += [(f"the {hook.event} hook", hook.entry, hook.place) for hook in plugin.hooks]
    above_root = re.compile(rf'(?:CLAUDE_PLUGIN_ROOT\}}?|{re.escape(str(review.root))})(\\")?/\.\./')
    for subject, config, place in users:
        written = json.dumps(config)
        for name in re.findall(r"\$\{user_config\.(\w+)\}", written):
            if name not in declared:
                message = f"{subject} uses the option {name!r}, which `userConfig` in the manifest does not declare"
                review.report(layout.UNKNOWN_OPTION, message, place)
        if plugin.kind == "plugin" and above_root.search(written):
            message = f"{subject} reaches above the plugin's root, and installing copies only what is inside it"
            review.report(layout.PATH_OUTSIDE, message, place, severity="warning")


def check_hooks_on_own_servers(review: Review) -> None:
    """Report hooks that name the plugin's own server without the plugin's prefix."""
    for server in (server for server in review.plugin.mcp_servers if server.scope == "plugin"):
        short, own_server = f"mcp__{server.name}__", f"the plugin's own server {server.name!r}"
        for hook in review.plugin.hooks:
            written = f"{hook.matcher or ''} {hook.condition or ''}"
            if short in written and not re.search(r"mcp__\W*plugin|mcp__\W*\.[*+]", written):
                problem = f"never fires on the tools of {own_server}, which have a longer name"
                edits = hook.edits_for_matcher(short, server.tool_prefix)
                _report_idle(review, hook, problem, f"write {server.tool_prefix} in place of {short}", edits)
            if hook.kind == "mcp_tool" and hook.entry["server"] == server.name:
                problem = f"never reaches the plugin's own server under the name {server.name!r}"
                _report_idle(review, hook, problem, f"write {server.registered_name}")


def check_matchers(review: Review) -> None:
    """Report matchers that are ignored, or that name no tool or agent."""
    for hook in review.plugin.hooks:
        if not hook.matcher:
            continue
        subject = review.dialect.events[hook.event].subject
        if subject is None and hook.matcher.lower() not in ("*", "**", ".*", ".+", "all", hook.event.lower()):
            message = f"{hook.event} ignores the matcher {shorten(hook.matcher, 60)!r}, so the hook runs every time"
            review.report(layout.IGNORED_KEY, message, hook.place, fix="remove it, and test inside the hook")
        elif subject == "tool_name" and not diagnose_hook(review.dialect, hook):
            _check_tool_matcher(review, hook, hook.matcher)
        elif subject == "agent_type":
            _check_agent_matcher(review, hook, hook.matcher)


def _check_tool_matcher(review: Review, hook: Hook, matcher: str) -> None:
    names = re.findall(r"\w+", matcher) if re.fullmatch(r"[\w|, ]+", matcher) else []
    current = set(review.rules.tools).difference(review.rules.former_tools)
    if names and not any(name.startswith("mcp__") or name in current for name in names):
        guesses = dict.fromkeys(filter(None, map(review.guess_tool, names)))
        problem = f"never fires: there is no tool {shorten(' or '.join(names), 80)}"
        meant = dict.fromkeys(review.sure_tool(name) or "" for name in names)
        edits = hook.edits_for_matcher(matcher, "|".join(meant)) if all(meant) else []
        _report_idle(review, hook, problem, f"write {'|'.join(guesses)}" if guesses else "", edits)


def _check_agent_matcher(review: Review, hook: Hook, matcher: str) -> None:
    for agent in review.plugin.agents:
        short = agent.name.partition(":")[2]
        with contextlib.suppress(InvalidInput):
            if short in re.split(r"[|,^$() ]", matcher) and why_skipped(
                review.dialect, hook, {"agent_type": agent.name}
            ):
                problem = f"never fires for the plugin's own agent {short!r}, which has a longer name"
                edits = hook.edits_for_matcher(short, agent.name)
                _report_idle(review, hook, problem, f"write {agent.name} in the matcher", edits)


def _report_idle(review: Review, hook: Hook, problem: str, fix: str, edits: Sequence[Edit] = ()) -> None:
    message = f"the {hook.event} hook {problem}"
    review.report(startup.NEVER_FIRES, message, hook.place, severity="warning", fix=fix, edits=edits)
