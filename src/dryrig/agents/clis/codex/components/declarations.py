"""`DECLARATIONS`: how the audit tries the `prefix_rule`s and AGENTS.md of a project under Codex."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from dryrig.agents.clis.codex.driver.exec_policy import RULES_FOLDER, VERDICTS, PrefixRule, parse_rules
from dryrig.agents.declarations import SAMPLE, Arguments, DeclarationSupport, InstructionTrial, Project, RuleTrial
from dryrig.agents.loader.folder import place_of
from dryrig.agents.plugin import Plugin
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import Place
from dryrig.core.events import Decision, ModelRequest, Session
from dryrig.core.text import shorten
from dryrig.core.trace import Trace
from dryrig.llm.script import Call
from dryrig.rules import declarations, plugins

_MAX_BYTES = 2**20
_STRICTNESS = get_args(Decision)


def _rule_paths(project: Project) -> list[Path]:
    return [path for path in project.entries(project.root / RULES_FOLDER) if path.suffix == ".rules"]


def rule_texts(project: Project) -> dict[Path, str]:
    return {path: project.read_any_text(path, _MAX_BYTES) or "" for path in _rule_paths(project)}


def _rules(project: Project, session: Session | None) -> list[RuleTrial]:
    rules: list[PrefixRule] = []
    void: Diagnostic | None = None
    for path, text in rule_texts(project).items():
        parsed, error = parse_rules(text, place_of(path).file)
        rules += parsed
        if error and not void:
            void = plugins.SETTINGS_VOID.report(
                f"Codex drops all of its rules: {error.cause}", error.place, shared="rules"
            )
    trials = list({trial.name: trial for trial in (_trial(rule, rules) for rule in rules)}.values())
    if void and void.place:
        dropped = trials or [RuleTrial(text=Path(void.file).name, decision="deny", place=void.place)]
        return [RuleTrial(text=one.text, decision=one.decision, place=one.place, fault=void) for one in dropped]
    return trials


def _trial(rule: PrefixRule, rules: list[PrefixRule]) -> RuleTrial:
    place, words = Place(rule.file, rule.line), [choices[0] for choices in rule.pattern]
    lead = f"the {rule.decision} rule {shorten(rule.text, 100)!r}"
    trial = RuleTrial(text=rule.text, decision=rule.decision, place=place, source=rule.pattern)
    cause = ""
    if " " in words[0] or (len(words) > 1 and words[1].startswith("-") and " " in words[1]):
        cause, words = "each item of a pattern is one word of the command", " ".join(words).split()
    elif any(word == "*" or word.endswith(":*") for word in words):
        cause, words = "a pattern has no wildcard, and covers all further words by itself", list(_without_stars(words))
    command = shlex.join([*words, SAMPLE])
    trial = replace(trial, call=Call("Bash", {"command": command}))
    if cause:
        fix = f"write the pattern as {shorten(str(words), 150)}"
        fault = declarations.RULE_MISSES.report(f"{lead} does not mean what it seems: {cause}", place, fix=fix)
        return replace(trial, fault=fault, is_certain=True)
    stricter = (other for other in rules if _STRICTNESS.index(other.decision) > _STRICTNESS.index(rule.decision))
    # With alternatives, the stricter rule may be an exception for only the first.
    is_single = all(len(choices) == 1 for choices in rule.pattern)
    if winner := next((other for other in stricter if other.covers(command)), None):
        if not is_single:
            return replace(trial, call=None, reason="a stricter rule covers the first of its alternatives")
        return replace(trial, overridden_by=f"{winner.decision} rule {shorten(winner.text, 100)!r}")
    return replace(trial, if_missed=declarations.RULE_MISSES.report(f"{lead} does not decide its own command", place))


def _without_stars(words: list[str]) -> Iterator[str]:
    return (word.removesuffix(":*") for word in words if word != "*")


def _rule_files(project: Project, trials: Sequence[RuleTrial]) -> dict[str, str]:
    verdicts = {decision: verdict for verdict, decision in VERDICTS.items()}
    lines = [f"prefix_rule(pattern={trial.source!r}, decision={verdicts[trial.decision]!r})\n" for trial in trials]
    first, *others = map(project.relative, _rule_paths(project))
    return {first: "".join(lines), **dict.fromkeys(others, "")}


def _quiet_run(plugin: Plugin, rules: Sequence[RuleTrial]) -> Arguments:
    servers = {server.name: {"enabled": False} for server in plugin.mcp_servers if plugin.kind == "project"}
    return {"settings": {"disableAllHooks": True} | ({"mcp_servers": servers} if servers else {})}


def _instructions(project: Project) -> list[InstructionTrial]:
    """Return the file of the project's root. Codex loads one in a subfolder only if it is started there."""
    return [
        InstructionTrial(name=project.relative(file.path), place=place_of(file.path), path=file.path, text=file.text)
        for file in project.plugin.instructions
    ]


def _carried_by(project: Project, trace: Trace, request: ModelRequest) -> Callable[[InstructionTrial], bool]:
    return lambda trial: trial.text.strip()[:2000] in request.text


DECLARATIONS = DeclarationSupport(
    rules=_rules, rule_files=_rule_files, quiet_run=_quiet_run, instructions=_instructions, carried_by=_carried_by
)
