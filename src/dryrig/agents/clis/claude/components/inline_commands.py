"""The inline `!` commands of a skill or command: which Claude Code refuses, and why one failed."""

import contextlib
import os
import re
from collections.abc import Iterator
from itertools import islice

from dryrig.agents.clis.claude.components.arguments import INLINE_COMMAND, expand, marked_arguments, placeholders
from dryrig.agents.clis.claude.components.variables import filled_in
from dryrig.agents.clis.claude.hooks.bash_parser import Opaque, simple_commands
from dryrig.agents.clis.claude.hooks.permission_rules import PermissionRule
from dryrig.agents.components import Observation, place_in_body, rules_in
from dryrig.agents.loader.common_format import PLUGIN_ROOT
from dryrig.agents.plugin import Component, Kind, Plugin
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.edits import Replace
from dryrig.core.errors import Place
from dryrig.core.text import quote, shorten
from dryrig.rules import components, startup

FAILURE = re.compile(r'Shell command (permission check )?failed for pattern "(.*?(?:`|```))": (.*)', re.DOTALL)

_MAX_COMMANDS, _MAX_LENGTH = 100, 10_000
_MISSING_FILE = re.compile(r"(?:^|[ '])(/plugins/[^:'\n]*)'?: .*(?:No such file|Permission denied|not found)", re.M)
_BAD_SYNTAX = re.compile(r"syntax error|unexpected EOF|bad interpreter|SyntaxError")
_QUOTED = re.compile(r"""\\.|'[^']*+'|"(?:\\.|[^"\\])*+"|(?<!\S)#.*""")
_KNOWN_VARIABLES = (
    r"(?:HOME|PWD|OLDPWD|USER|LOGNAME|SHELL|PATH|HOSTNAME|E?UID|PPID|RANDOM|SECONDS|TMPDIR|IFS|BASH\w*)\b"
)
# Claude Code approves commands that only read. These run other code or write, whatever their arguments are.
_NEVER_READ_ONLY = re.compile(
    r"[$.]\S*/\S+|(?:(?:ba|z)?sh|python3?|node|ruby|perl|npx|uvx|touch|mkdir|rm|curl) (?!--?[vVh])"
)
_UNCHECKABLE_FIX = "move the command into a script, and approve that script in `allowed-tools`"


def commands_of(component: Component) -> list[re.Match[str]]:
    return list(islice(INLINE_COMMAND.finditer(component.body), _MAX_COMMANDS))


def takes_arguments(component: Component) -> bool:
    """Return whether an inline command changes with the arguments."""
    return any(placeholders(component, found[0]) for found in commands_of(component))


def refusals(plugin: Plugin, kind: Kind, component: Component) -> Iterator[Diagnostic]:
    """Yield a fault for the first inline command that is certain to be refused."""
    patterns = _approved(plugin, component)
    if kind == "agent" or None in patterns or component.front_matter.get("shell") == "powershell":
        return
    filled = re.compile(rf"\$\{{({'|'.join(filled_in(kind, component))}|user_config\.\w+)\}}")
    rules = [PermissionRule("Bash", filled.sub(r"./\1", pattern), None) for pattern in filter(None, patterns)]
    arguments = marked_arguments(component)
    for found in commands_of(component):
        command = expand(component, filled.sub(r"./\1", (found[1] or found[2])[:_MAX_LENGTH]), arguments)
        lead, place = _lead(kind, component, found[0]), place_in_body(component, found.start())
        if construct := _uncheckable(command):
            message = f"{lead} has {shorten(construct, 60)}, which no rule for one command can approve"
            yield components.INLINE_COMMAND_REFUSED.report(message, place, fix=_UNCHECKABLE_FIX)
            return
        if not placeholders(component, found[0]) and _is_unapproved(command, rules):
            yield _unapproved(lead, component, place)
            return


def _approved(plugin: Plugin, component: Component) -> list[str | None]:
    """Return the pattern of each rule that approves shell commands. None approves them all."""
    rules = rules_in(component.front_matter.get("allowed-tools"))
    permissions = plugin.settings.get("permissions") if component.scope == "project" else None
    if isinstance(permissions, dict):
        rules += (
            ["Bash"] if permissions.get("defaultMode") == "bypassPermissions" else rules_in(permissions.get("allow"))
        )
    patterns = (rule[5:-1] for rule in rules if rule.partition("(")[0] == "Bash")
    return [None if pattern in ("", "*") else pattern for pattern in patterns]


def _uncheckable(command: str) -> str:
    """Return a part of the command whose value is known only when it runs, and that Claude Code never accepts."""
    if "<<" in command:
        return ""
    expanded = _QUOTED.sub(lambda found: found[0] if found[0][0] == '"' else " ", command).replace("\\$", "")
    unquoted = _QUOTED.sub("_", command)
    if found := re.search(r"\$\{[^}]*+\}", expanded) or re.search(r"(?<= )\$\((?!\()[^)]*+\)", unquoted):
        return found[0]
    for found in re.finditer(rf"\$(?!{_KNOWN_VARIABLES})([A-Za-z_]\w*)", expanded):
        if not re.search(rf"\b{found[1]}=|\b(?:for|read)\b.* {found[1]}\b", command):
            return found[0]
    return ""


def _is_unapproved(command: str, rules: list[PermissionRule]) -> bool:
    with contextlib.suppress(Opaque):
        for simple in simple_commands(command):
            is_approved = any(rule.matches({"command": " ".join(simple.written)}, "", "") for rule in rules)
            if _NEVER_READ_ONLY.match(" ".join(simple.words)) and not is_approved:
                return True
    return False


def _unapproved(lead: str, component: Component, place: Place, evidence: str = "") -> Diagnostic:
    message = f"{lead} is not approved by its `allowed-tools`"
    for rule in rules_in(component.front_matter.get("allowed-tools")):
        if rule.endswith(":*)") and "*" in rule[:-3]:
            right = rule.removesuffix(":*)").removesuffix("*") + "*)"
            message += f": in a rule that ends with `:*`, such as {shorten(rule, 100)}, another `*` is no wildcard"
            fault = components.INLINE_COMMAND_REFUSED.report(message, place, evidence=evidence, fix=f"write {right}")
            return fault.replace(edits=(Replace(place.file, 1, rule, right),))
    return components.INLINE_COMMAND_REFUSED.report(message, place, evidence=evidence)


def judge(plugin: Plugin, kind: Kind, component: Component, failure: re.Match[str]) -> Observation:
    """Judge a failed inline command. It ran in an empty project with made-up arguments, so it may not be at fault."""
    output = failure[3].removeprefix("[stderr]").strip() or "nothing"
    is_own_fault = _MISSING_FILE.search(output) or _BAD_SYNTAX.search(output)
    root = re.compile(rf"[^\s\"'`]*{re.escape(str(plugin.root))}")
    command, output = (root.sub(PLUGIN_ROOT, text[:2000]) for text in (failure[2], output))
    written = max(commands_of(component), key=lambda found: _likeness(found[0], command), default=None)
    lead = _lead(kind, component, written[0] if written else command)
    place = place_in_body(component, written.start() if written else 0)
    evidence = f"Claude Code said {quote(output, 300)}"
    if failure[1]:
        if "can't be checked" in output or output.startswith("Brace expansion"):
            message = f"{lead} is refused, and no rule for one command can approve it"
            fault = components.INLINE_COMMAND_REFUSED.report(message, place, evidence=evidence, fix=_UNCHECKABLE_FIX)
            return Observation.of(fault.replace(severity="error"))
        if "was blocked" in output:
            message, fix = f"{lead} reads a file outside the user's project", "tell the model to read the file"
            return Observation.of(components.INLINE_COMMAND_REFUSED.report(message, place, evidence=evidence, fix=fix))
        if not (written and _approves_other_arguments(plugin, component, written[1] or written[2])):
            return Observation.of(_unapproved(lead, component, place, evidence))
    elif is_own_fault:
        message = f"{lead} fails: {shorten(output.splitlines()[-1], 160)}"
        return Observation.of(components.INLINE_COMMAND_FAILED.report(message, place, evidence=evidence))
    elif file := _own_file_not_found(plugin, component, output):
        message, fix = f"{lead} looks for {file} in the user's project", f"write {PLUGIN_ROOT}/{file}"
        return Observation.of(startup.RELATIVE_PATH.report(message, place, evidence=evidence, fix=fix))
    return Observation(f"its inline command needs more than an empty project gives: {shorten(output, 160)}")


def _likeness(written: str, expanded: str) -> float:
    first, second = set(re.findall(r"\w+", written)), set(re.findall(r"\w+", expanded))
    return len(first & second) / (len(first | second) or 1)


def _approves_other_arguments(plugin: Plugin, component: Component, command: str) -> bool:
    """Return whether a rule reaches into the arguments, as `Bash(npm run test *)` does for `npm run $0`."""
    starts = [re.split("[;&|]", command[: found.offset])[-1].lstrip() for found in placeholders(component, command)]
    patterns = filter(None, _approved(plugin, component))
    return "" in starts or any(pattern.startswith(tuple(starts)) for pattern in patterns)


def _lead(kind: Kind, component: Component, command: str) -> str:
    return f"the {kind} {component.name} does not expand: its inline command {shorten(command, 100)}"


def _own_file_not_found(plugin: Plugin, component: Component, output: str) -> str | None:
    """Return the plugin's file that a failed command named by a relative path."""
    if component.scope != "plugin" or not re.search("No such file|not found|Cannot find module", output):
        return None
    for name in re.findall(r"[\w.-]+(?:/[\w.-]+)+", " ".join(found[0] for found in commands_of(component))):
        for path in (plugin.root / name, component.path.parent / name):
            if name.removeprefix("./") in output and ".." not in name and os.path.isfile(path):
                return os.path.relpath(path, plugin.root)
    return None
