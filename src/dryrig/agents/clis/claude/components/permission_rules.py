"""The permission rules in a project's settings, each with the call that it evidently means."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, get_args

from dryrig.agents.clis.claude.components.globs import first_match
from dryrig.agents.clis.claude.components.rule_patterns import (
    Meaning,
    command_meaning,
    host_meaning,
    path_meaning,
    why_command_may_miss,
)
from dryrig.agents.clis.claude.components.settings import loaded_settings
from dryrig.agents.clis.claude.hooks.permission_rules import PermissionRule
from dryrig.agents.declarations import SAMPLE, Project, RuleTrial, Suspicion
from dryrig.agents.hooks.portable import TOOLS
from dryrig.agents.loader.fields import did_you_mean, likely_typo_of
from dryrig.core.diagnostics import Diagnostic, Rule, Severity
from dryrig.core.errors import Place
from dryrig.core.events import Decision, Session
from dryrig.core.text import shorten
from dryrig.core.typos import is_typo
from dryrig.files.documents import Document
from dryrig.llm.script import Call
from dryrig.rules import components, declarations, layout, plugins

# From the weakest to the strictest.
_DECISIONS: tuple[Decision, ...] = get_args(Decision)
MAX_RULES = 2000
_MAX_RULE_LENGTH = 2000
# Claude Code consults only Read and Edit rules about a path. These tools' patterns are accepted and never looked at.
_CONSULTED_FOR = {
    **dict.fromkeys(("Write", "MultiEdit", "NotebookEdit"), "Edit"),
    **dict.fromkeys(("Grep", "Glob", "LS", "NotebookRead"), "Read"),
}
_IN_HOME = re.compile(r"(?:\./|\*\*/)?(\.(?:ssh|aws|gnupg|kube|azure)(?:/.*)?)")
_PLAIN_COMMAND = re.compile(r"[\w ./:=@~-]+")
_SEVERAL_RULES = re.compile(r"(?<=\))\s*[,|;]?\s*(?=(?:Bash|Read|Edit|Write|WebFetch)\()")


def rule_trials(project: Project, session: Session | None) -> list[RuleTrial]:
    """Return a trial for each distinct rule of the settings files that load."""
    readers: dict[tuple[str, str], _RuleReader] = {}
    for document in loaded_settings(project):
        for decision, rule, place in rules_in(document):
            text = rule if isinstance(rule, str) else json.dumps(rule)
            readers.setdefault((decision, text), _RuleReader(project, session, decision, text, place, rule is text))
    valid = [reader for reader in readers.values() if not reader.why_invalid()]
    return [_with_other_rules(reader.trial(), valid) for reader in readers.values()]


def rules_in(document: Document) -> Iterator[tuple[Decision, Any, Place]]:
    permissions = document.data.get("permissions")
    for decision in reversed(_DECISIONS):
        if isinstance(permissions, dict) and isinstance(rules := permissions.get(decision), list):
            for index, rule in enumerate(rules[:MAX_RULES]):
                yield decision, rule, document.place(("permissions", decision, index))


def rule_files(project: Project, trials: Sequence[RuleTrial]) -> dict[str, Any]:
    lists = {decision: [trial.text for trial in trials if trial.decision == decision] for decision in _DECISIONS}
    first, *others = project.layout.settings_files
    return {first: {"permissions": lists}, **dict.fromkeys(others, "{}")}


class _RuleReader:
    """Works out what one rule means."""

    def __init__(
        self, project: Project, session: Session | None, decision: Decision, text: str, place: Place, is_text: bool
    ) -> None:
        self.project, self.session, self.decision, self.text, self.is_text = project, session, decision, text, is_text
        self.rule = PermissionRule.parse(text, project.dialect.tools)
        self.subject = f"{decision} rule {shorten(text, 100)!r}"
        pattern = re.sub(r"[\\()]", r"\\\g<0>", self.rule.pattern or "")
        alias = f"{self.rule.tool}({pattern})" if pattern else self.rule.tool
        self.base = RuleTrial(text=text, decision=decision, place=place, alias=alias)

    def trial(self) -> RuleTrial:
        tool, pattern = self.rule.tool, self.rule.pattern
        if invalid := self.why_invalid():
            cause, *rewritten = invalid
            is_misnamed = tool.islower() and tool.capitalize() in self.project.rules.tools
            rule = components.UNKNOWN_TOOL if is_misnamed else plugins.SETTING_SKIPPED
            fault = self._report(rule, f"is skipped as invalid: {cause}", rewritten, "error")
            return replace(self.base, fault=fault, is_certain=True)
        if len(self.text) > _MAX_RULE_LENGTH or "\0" in self.text:
            return replace(self.base, reason="no call can be made from it")
        if len(parts := _SEVERAL_RULES.split(self.text)) > 1:
            first = _RuleReader(self.project, self.session, self.decision, parts[0], self.base.place, True).trial()
            fault = self._report(declarations.RULE_MISSES, "has no effect: each rule needs a string of its own", parts)
            return replace(self.base, call=first.call, fault=fault, is_certain=True)
        if tool.startswith("mcp__") or "*" in tool:
            return self._by_tool_name()
        if problem := self.project.diagnose_tool(tool):
            guess = self.project.sure_tool(tool)
            # A rule that was meant to forbid something leaves it allowed.
            severity = problem.severity if self.decision == "allow" else "warning"
            rewritten = [guess + self.text.removeprefix(tool)] if guess else []
            fault = self._report(components.UNKNOWN_TOOL, f"has no effect: {problem.cause}", rewritten, severity)
            return replace(self.base, fault=fault)
        if pattern is None:
            return self._tried(sample_call(tool))
        key, _, value = pattern.partition(":")
        if self.rule.spec and key in self.rule.spec.optional_keys and key != "path" and value not in ("", "*"):
            return replace(self.base, call=sample_call(tool, **{key: _parameter(value)}))
        if tool == "Bash":
            return self._command(pattern)
        if tool in ("Read", "Edit") or tool in _CONSULTED_FOR:
            return self._path(pattern)
        if tool == "WebFetch":
            meaning = host_meaning(pattern)
            return self._tried(sample_call(tool, url=meaning.target), meaning)
        if tool == "WebSearch" and key == "domain":
            meaning = Meaning(value, "the pattern is compared with the whole query, and not with a domain")
            return self._tried(sample_call(tool, allowed_domains=[value]), meaning)
        if tool == "WebSearch":
            return self._tried(sample_call(tool, query=pattern))
        if tool in ("Agent", "Skill"):
            return self._named(pattern)
        return replace(self.base, reason=f"the audit knows no call of {tool} to try")

    def why_invalid(self) -> tuple[str, ...] | None:
        """Return why Claude Code skips the rule, followed by the rule to write instead if that is evident."""
        text, tools = self.text, self.project.rules.tools
        tool, opened, rest = text.partition("(")
        pattern = rest.removesuffix(")")
        if not self.is_text or not text.strip():
            return ("a rule is a string that starts with the name of a tool",)
        if opened and tool and not rest.endswith(")"):
            cause, closed = "it must end with its closing bracket", text.rstrip() if ")" in rest else f"{text})"
            return (cause, closed) if closed.endswith(")") else (cause,)
        if "*" in tool and self.decision == "allow" and not re.fullmatch(r"mcp__[^*]+?__.*", tool):
            return ("an allow rule takes a wildcard in a tool's name only after mcp__SERVER__",)
        if tool.startswith("mcp__"):
            takes_parameter = self.decision != "allow" and tool.count("__") > 1 and ":" in pattern
            return ("an MCP rule takes no such brackets", tool) if opened and not takes_parameter else None
        if tool[:1].islower():
            known = next((name for name in tools if name.lower() == tool.lower()), None)
            cause = "it must start with the name of a tool, in its exact case"
            if known:
                return (cause, known + text.removeprefix(tool))
            return (cause,) if opened or "_" in text.split()[0] else (cause, f"Bash({text})")
        if opened and tool and not pattern:
            return ("its brackets are empty", tool)
        if tool == "Bash" and pattern == ":*":
            return ("there is no command before `:*`", tool)
        if tool in ("Read", "Edit", "Write", "Glob") and pattern.endswith(":*"):
            return ("`:*` is only for commands, and a path takes `*` and `**`",)
        if tool == "WebFetch" and pattern not in ("", "*") and ("://" in pattern or not pattern.startswith("domain:")):
            host = re.sub(r"^(?:domain:)?(?:\w+://)?|/.*", "", pattern)
            return ("it takes `domain:` and the name of a host", f"WebFetch(domain:{host})")
        if tool == "WebSearch" and pattern != "*" and re.search(r"[*?]", pattern):
            return ("a search takes no wildcard",)
        return None

    def _command(self, pattern: str) -> RuleTrial:
        meaning = command_meaning(self.project, pattern)
        command = meaning.target
        trial = self._tried(Call("Bash", {"command": command}), meaning)
        cause = why_command_may_miss(command)
        if cause is None:
            return replace(trial, if_missed=None)
        # Claude Code asks about some commands whatever is allowed, which may depend on the sample's arguments.
        is_doubtful = self.decision == "allow" and not (cause and "*" in pattern)
        trial = replace(trial, if_missed=self._missed(cause, "note" if is_doubtful else "warning"))
        if self.decision != "allow" and not meaning.cause and re.search(r"\w[/=]:\*$", pattern):
            problem = "ends in `:*`, which stands for a space and further words, not for the rest of a word"
            warning = self._report(declarations.RULE_TOO_NARROW, problem, [f"Bash({pattern[:-2]}*)"], "warning")
            return replace(trial, wider=Suspicion(Call("Bash", {"command": pattern[:-2] + SAMPLE}), warning))
        may_take_more = self.decision != "allow" or re.fullmatch(r"[a-z][\w-]*(?: [a-z][\w-]*)?", command)
        if "*" not in pattern and _PLAIN_COMMAND.fullmatch(command) and may_take_more:
            problem = "has no `*`, so it covers only this exact command, with no further argument"
            note = self._report(declarations.RULE_TOO_NARROW, problem, [f"Bash({pattern} *)"])
            note = note.replace(edits=(), data={"shared": "exact allow rules"} if self.decision == "allow" else {})
            trial = replace(trial, wider=Suspicion(Call("Bash", {"command": f"{command} {SAMPLE}"}), note))
        return trial

    def _path(self, pattern: str) -> RuleTrial:
        tool, meaning = _CONSULTED_FOR.get(self.rule.tool, self.rule.tool), path_meaning(self.project, pattern)

        def call_on(path: str) -> Call:
            return sample_call("Read" if tool == "Read" else "Write", file_path=path)

        call = call_on(meaning.target) if meaning.target else None
        if tool != self.rule.tool:
            problem = f"is never consulted: only {tool}(...) decides about a path, for every tool of its kind"
            rewritten = [f"{tool}({one})" for one in meaning.patterns or [pattern]]
            fault = self._report(layout.IGNORED_VALUE, problem, rewritten)
            fault = fault.replace(data={"shared": f"{self.decision} {self.rule.tool}"})
            return replace(self.base, call=call, fault=fault, is_certain=tool == "Edit")
        trial = self._tried(call, meaning)
        if self.decision == "allow" or meaning.cause or not call or pattern.startswith(("~", "//")):
            return trial
        if first_match(pattern, self.project.files):
            return trial
        if found := _IN_HOME.fullmatch(pattern):
            path, wider = path_meaning(self.project, f"~/{found[1]}").target, f"~/{found[1]}"
            problem = "covers only the project, and not the home folder"
        else:
            wider = f"**/{pattern.removeprefix('./').lstrip('/')}"
            path = first_match(wider, self.project.own_files) or ""
            problem = (
                f"matches no file of the project, and misses {shorten(path, 100)}: it starts at the project's root"
            )
        warning = self._report(declarations.RULE_TOO_NARROW, problem, [f"{tool}({wider})"], "warning")
        return replace(trial, wider=Suspicion(call_on(path), warning.replace(edits=()))) if path else trial

    def _named(self, pattern: str) -> RuleTrial:
        """Return the trial of a rule about one agent or skill. The name may be that of the user's own."""
        plugin, tool = self.project.plugin, self.rule.tool
        known = [item.name for item in (plugin.agents if tool == "Agent" else (*plugin.skills, *plugin.commands))]
        known += self.project.rules.built_in_agents if tool == "Agent" else ()
        written = re.sub(r"[: ]\*$", "", pattern).lstrip("/")
        name = next((name for name in known if fnmatchcase(name, written)), None)
        if not name and (guess := _misspelt(written, known)):
            rule = components.UNKNOWN_AGENT if tool == "Agent" else components.UNKNOWN_SKILL
            problem = f"names no {tool.lower()} that loads here{did_you_mean(guess)}"
            return replace(self.base, fault=self._report(rule, problem, [self.text.replace(written, guess)]))
        call = sample_call(tool, **{"subagent_type" if tool == "Agent" else "skill": name or written})
        return self._tried(call) if tool == "Skill" and name else replace(self.base, call=call)

    def _by_tool_name(self) -> RuleTrial:
        """Return the trial of a rule on MCP tools, or on the tools that a wildcard names."""
        tool = self.rule.tool
        servers = [server.tool_prefix.removesuffix("__") for server in self.project.plugin.mcp_servers]
        written = "__".join(tool.split("__")[:2])
        if tool.startswith("mcp__") and "*" not in written and written not in servers:
            problem = self.project.diagnose_tool(tool)
            if guess := (problem and problem.full_name) or _respelt(tool, written, servers):
                message = f"has no effect: no MCP tool has such a name here{did_you_mean(guess)}"
                return replace(self.base, fault=self._report(components.UNKNOWN_TOOL, message, [guess]))
            return replace(self.base, reason="its MCP server is not one of the project's")
        if self.session is None:
            return replace(self.base, needs_tools=True)
        offered = [name for name in self.session.tools if fnmatchcase(name, tool) or name.startswith(f"{tool}__")]
        if offered:
            key, _, value = (self.rule.pattern or "").partition(":")
            name = min(offered, key=lambda name: name not in TOOLS)
            call = sample_call(name, **({key: _parameter(value)} if key else {}))
            return replace(self.base if key else self._tried(call), call=call, needs_tools=True)
        listed = [name for name in self.session.tools if name.startswith(f"{written}__")]
        if not listed:
            return replace(self.base, reason="no tool that it names is available here, or its server did not start")
        guess = likely_typo_of(tool, listed)
        message = f"has no effect: the server lists no such tool{did_you_mean(guess)}"
        fault = self._report(components.UNKNOWN_TOOL, message, [guess] if guess else [])
        return replace(self.base, fault=fault.replace(evidence=f"it lists {shorten(', '.join(listed), 200)}"))

    def _tried(self, call: Call | None, meaning: Meaning | None = None) -> RuleTrial:
        trial = replace(self.base, call=call, if_missed=self._missed("", "warning"))
        if meaning and meaning.cause:
            rewritten = [f"{self.rule.tool}({pattern})" for pattern in meaning.patterns]
            fault = self._report(declarations.RULE_MISSES, f"does not mean what it seems: {meaning.cause}", rewritten)
            return replace(trial, fault=fault, is_certain=meaning.is_certain)
        return trial if call else replace(trial, reason="it is an exception to other rules, or is for Windows")

    def _missed(self, cause: str, severity: Severity) -> Diagnostic:
        problem = f"does not decide the call that it names{f': {cause}' if cause else ''}"
        return self._report(declarations.RULE_MISSES, problem, [], severity)

    def _report(
        self, rule: Rule, problem: str, rewritten: Sequence[str], severity: Severity | None = None
    ) -> Diagnostic:
        fix = f"write {shorten(' and '.join(rewritten), 200)}" if rewritten else ""
        found = rule.report(f"the {self.subject} {problem}", self.base.place, severity=severity, fix=fix)
        return found.fixed_by(self.text, rewritten[0] if len(rewritten) == 1 else None)

    def covers(self, call: Call) -> bool:
        """Return whether reading alone shows that the rule matches a call."""
        rule = self.rule
        if rule.pattern is None:
            return fnmatchcase(call.tool, rule.tool)
        if call.tool == rule.tool == "Bash":
            command, program = call.input["command"], re.split(r"[ :*]", rule.pattern)[0]
            is_plain = command.startswith(program) and _PLAIN_COMMAND.fullmatch(command)
            return bool(is_plain) and rule.matches(call.input, "", "")
        if call.tool == rule.tool == "WebFetch":
            return fnmatchcase(f"domain:{call.input['url'].split('/')[2]}", rule.pattern)
        # A file that may not be read may not be written either.
        consulted = ("Read",) if call.tool == "Read" else ("Edit", "Read") if self.decision == "deny" else ("Edit",)
        if "file_path" not in call.input or rule.tool not in consulted:
            return False
        path = call.input["file_path"]
        absolute = path if path.startswith("/") else f"/{path}" if path.startswith("~/") else f"/./{path}"
        return rule.matches({"file_path": absolute.replace("/./", "/project/", 1)}, "/project", "/~")


def _with_other_rules(trial: RuleTrial, others: list[_RuleReader]) -> RuleTrial:
    """Return the trial with what the other rules do to its calls."""
    strictness = _DECISIONS.index(trial.decision)

    def covering(call: Call, decisions: Sequence[Decision]) -> _RuleReader | None:
        candidates = (other for other in others if other.decision in decisions and other.base.name != trial.name)
        return next((other for other in candidates if other.covers(call)), None)

    if trial.wider and covering(trial.wider.call, _DECISIONS[strictness:]):
        trial = replace(trial, wider=None)
    if not trial.call:
        return trial
    if trial.fault:
        path = str(trial.call.input.get("file_path"))
        is_free = (trial.decision, trial.call.tool) == ("allow", "Read") and not path.startswith(("/", "~", ".."))
        is_harmless = is_free or covering(trial.call, _DECISIONS[strictness:])
        return replace(trial, fault=trial.fault.replace(severity="note")) if is_harmless else trial
    winner = covering(trial.call, _DECISIONS[strictness + 1 :])
    has_exceptions = winner and any((other.rule.pattern or "").startswith("!") for other in others)
    return replace(trial, overridden_by=winner.subject) if winner and not has_exceptions else trial


def _respelt(tool: str, written: str, servers: list[str]) -> str | None:
    """Return an MCP tool's name with the server of the project that it evidently means, if there is one."""
    if guess := _misspelt(written.removeprefix("mcp__"), [server.removeprefix("mcp__") for server in servers]):
        return f"mcp__{guess}{tool.removeprefix(written)}"
    found = re.fullmatch(f"({'|'.join(map(re.escape, servers))})[_.:/](.+)", tool)
    return f"{found[1]}__{found[2]}" if found and tool == written else None


def _misspelt(name: str, known: Sequence[str]) -> str | None:
    """Return the known name that differs only in letter case, in separators or by a typo."""
    return next(
        (other for other in known if is_typo(*(re.sub(r"[\W_]", "", one.lower()) for one in (name, other)))), None
    )


def sample_call(tool: str, **given: Any) -> Call:
    """Return a call whose other arguments no rule is likely to name."""
    neutral = {"command": SAMPLE, "file_path": SAMPLE, "url": f"https://{SAMPLE}.example/"}
    sample = dict(TOOLS[tool].sample_input) if tool in TOOLS else {}
    if tool == "Skill":
        sample["skill"] = "init"
    return Call(tool, {key: neutral.get(key, value) for key, value in sample.items()} | given)


def _parameter(value: str) -> Any:
    with contextlib.suppress(ValueError):
        return json.loads(value)
    return value.replace("*", SAMPLE)
