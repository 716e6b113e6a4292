"""Mods: a dry run offers them the texts of their own source, and a harmless run shows what follows a call."""

from __future__ import annotations

import dataclasses
import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from dryrig.agents.declarations import Arguments, ModSupport
from dryrig.agents.errors import AgentRunError
from dryrig.agents.hooks.portable import TOOLS
from dryrig.agents.loader.fields import did_you_mean
from dryrig.agents.loader.folder import listed, place_in, place_of
from dryrig.agents.plugin import Mod
from dryrig.audit.components.declared.group import NOT_RUN, Group
from dryrig.audit.observations import AuditPart
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.events import HookFiring, Session
from dryrig.core.text import quote, shorten
from dryrig.core.trace import Trace
from dryrig.llm.script import Call, ModelTurn
from dryrig.rules import components, declarations, hook_output
from dryrig.sandbox.policy import SandboxMode

_MAX_TEXTS = 24
_MAX_TEXT = 200
# A shorter text of a mod may be in a request by chance.
_MIN_OWN_TEXT = 24
# A mod that fails like this lacks a file, a program or the network, which its users may have.
_LACKS_SOMETHING = re.compile(r"(?i)ENOENT|ECONN|EAI_|ENOTFOUND|no such file|not found|fetch failed|unable to connect")
_MAX_BYTES = 2**20
_TOOL_MATCHER = re.compile(r"""["'`], ?\{\s*+tool: ?["'](\w++)["']""")
_EVENT_PARAMETER = re.compile(r"\(\$, ?(\w++)[,)]")
_READS_RESULT = re.compile(r"=\s*await\s+next\(|next\([^()]*\)\.then")


class Mods(Group):
    kind = "mod"

    def _read(self) -> AuditPart:
        return AuditPart.join(self._mod_result(mod, NOT_RUN) for mod in self.plugin.mods)

    def _mod_result(self, mod: Mod, detail: str, findings: Iterable[Diagnostic] = (), **how: bool) -> AuditPart:
        return self._result(mod.name, mod.place, detail, [*findings, *self._unknown_tools(mod)], in_plugin=True, **how)

    def _unknown_tools(self, mod: Mod) -> Iterator[Diagnostic]:
        text = self.project.read_any_text(mod.path, _MAX_BYTES) or ""
        for found in islice(_TOOL_MATCHER.finditer(text), _MAX_TEXTS):
            if found[1] not in self.project.rules.tools and (tool := self.project.sure_tool(found[1])):
                message = f"a hook of the mod {mod.name} never fires: there is no tool {found[1]!r}{did_you_mean(tool)}"
                yield components.UNKNOWN_TOOL.report(message, place_in(mod.path, text, found.start(1))).fixed_by(
                    found[1], tool
                )

    def _run(self, sandbox: SandboxMode) -> AuditPart:
        assert self.support.mods
        return AuditPart.join(self._try(mod, self.support.mods, sandbox) for mod in self.plugin.mods)

    def _try(self, mod: Mod, support: ModSupport, sandbox: SandboxMode) -> AuditPart:
        from dryrig.agents.api import run_agent, run_agent_spec
        from dryrig.agents.permissions import dry_run_spec

        sources = support.sources(self.project, mod.path)
        arguments = self.support.quiet_run(self.plugin, [])
        arguments.update(cli=self.plugin.cli, sandbox=sandbox)
        del arguments["settings"]["disableAllHooks"]
        prompts, calls = mod_inputs(support, mod, sources)
        with self._installed() as folders:
            is_project = self.plugin.kind == "project"
            source: Arguments = self._workspace("plugin", []) if is_project else {"plugin_dir": folders}
            real = _usable(lambda: run_agent(**arguments, **source, **support.harmless_run(mod), strict=False))
            dry = None
            if mod.name in real.of_type(Session)[-1].mods and (calls or prompts[1:]):
                source["project"] = source.pop("plugin", None)
                script = (ModelTurn(calls=tuple(calls)),) if calls else ()
                spec = dataclasses.replace(
                    dry_run_spec(arguments | source, len(calls)), prompt=tuple(prompts), script=script
                )
                dry = _usable(lambda: run_agent_spec(spec))
        return self._judge(mod, real, dry, sources, _texts_in(sources)[1])

    def _judge(
        self, mod: Mod, real: Trace, dry: Trace | None, sources: Mapping[str, str], texts: Sequence[str]
    ) -> AuditPart:
        result = functools.partial(self._mod_result, mod)
        session = real.of_type(Session)[-1]
        if mod.name not in session.mods:
            reason = next((text for text in session.plugin_errors if f"mod of {mod.name}:" in text), "")
            if not reason:
                return result(f"{self.project.title} did not load it here")
            failed = declarations.MOD_FAILED.report(shorten(reason, 400), place_of(mod.path), evidence="in a run")
            return result("", [failed], exercised=True)
        in_real = _firings(mod, real)
        firings = [*in_real, *(_firings(mod, dry) if dry else ())]
        crashes = [firing for firing in firings if firing.effect.crash]
        # Only the first error of a hook has its text.
        excused = {firing.native_event for firing in crashes if _LACKS_SOMETHING.search(firing.effect.crash)}
        # In a dry run every call ends as a refusal, which a hook that reads the result will seldom meet.
        reads_result = any(map(_READS_RESULT.search, sources.values()))
        findings: dict[str, Diagnostic] = {}
        for firing in (firing for firing in crashes if firing.native_event not in excused):
            failed = _report(mod, firing, sources, f"fails, and is skipped: {shorten(firing.effect.crash, 300)}")
            is_doubtful = reads_result and firing not in in_real
            findings.setdefault(firing.native_event, failed.replace(severity="warning") if is_doubtful else failed)
        for firing in firings:
            for late in (found for found in firing.effect.diagnostics if found.code == hook_output.TOO_LATE.code):
                failed = _report(mod, firing, sources, f"stops nothing: {late.message}")
                findings.setdefault(firing.native_event, failed.replace(severity="warning", fix=late.fix))
        effect = next(_effects(firings, real, texts), "")
        if findings or (effect and not crashes):
            return result(effect, findings.values(), worked=bool(effect), exercised=True)
        if crashes:
            return result(f"it needs something that is missing here: {shorten(crashes[0].effect.crash)}")
        fired = list(dict.fromkeys(firing.native_event for firing in firings))
        if set(fired) == set(session.mods[mod.name]) and (misread := _missing_field(mod, sources, firings)):
            return result("", [misread], exercised=True)
        if fired:
            return result(f"its hooks on {listed(fired, 4)} ran, but no input that was tried had an effect")
        return result(f"no event that was tried reached its hooks on {listed(list(session.mods[mod.name]), 4)}")


def mod_inputs(support: ModSupport, mod: Mod, sources: Mapping[str, str]) -> tuple[list[str], list[Call]]:
    """Return the prompts and the distinct calls that hold the texts of a mod's source."""
    from dryrig.agents.permissions import call_id

    tested, others = _texts_in(sources)
    # Conditions are often joined by &&, so one text has them all.
    joined = " ".join(text for text in tested if not re.fullmatch(r"[A-Z]\w+", text))
    prompts, calls = support.inputs(mod, list(dict.fromkeys(filter(None, [*tested, joined, *others])))[:_MAX_TEXTS])
    return prompts, list({call_id(call): call for call in calls}.values())


def _texts_in(sources: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Return the texts that a mod's code compares with, and its other texts."""
    from dryrig.explore.examples import regex_examples
    from dryrig.explore.languages.javascript.language import JavaScript

    tested: list[str] = []
    others: list[str] = []
    for path, source in sources.items():
        for constant in JavaScript().parse(path, source).constants:
            texts = regex_examples(constant.text, 3) if constant.kind == "regex" else [constant.text]
            usable = [text for text in texts if len(text.strip()) > 1 and len(text) < _MAX_TEXT and text.isprintable()]
            (tested if constant.is_tested or constant.kind == "regex" else others).extend(usable)
    return tested, others


def _usable(run: Callable[[], Trace]) -> Trace:
    """Return a run's trace, even if a mod that does not load makes the run an error."""
    try:
        return run()
    except AgentRunError as error:
        trace: Trace | None = error.trace
        if trace and any("mod of" in text for session in trace.of_type(Session) for text in session.plugin_errors):
            return trace
        raise


def _firings(mod: Mod, trace: Trace) -> list[HookFiring]:
    return [firing for firing in trace.of_type(HookFiring) if (firing.kind, firing.command) == ("mod", mod.name)]


def _report(mod: Mod, firing: HookFiring, sources: Mapping[str, str], problem: str) -> Diagnostic:
    """Return a finding about a hook, on the line that registers it if only one does."""
    event, text = firing.native_event, next(iter(sources.values()), "")
    place = place_in(mod.path, text, text.index(event)) if text.count(event) == 1 else place_of(mod.path)
    evidence = f"on the event {shorten(firing.stdin or event, 200)}"
    return declarations.MOD_FAILED.report(f"the {event} hook of the mod {mod.name} {problem}", place, evidence=evidence)


def _missing_field(mod: Mod, sources: Mapping[str, str], firings: Sequence[HookFiring]) -> Diagnostic | None:
    """Return a finding if a mod that never acted reads a field that none of its events had."""
    text = next(iter(sources.values()), "")
    present = dict.fromkeys(key for firing in firings for key in json.loads(firing.stdin or "{}"))
    # The event of another tool, or of a subagent, has these.
    possible = {key for tool in TOOLS.values() for key in (*tool.sample_input, *tool.optional_keys)} | {"agentId"}
    names = set(_EVENT_PARAMETER.findall(text))
    # A parameter of the same name may hold something else, such as a caught error.
    if len(names) != 1 or not present or re.search(rf"(?:catch ?|\w\()\({min(names)}\)|\({min(names)} =>", text):
        return None
    for found in re.finditer(rf"(?<![\w.]){min(names)}\??\.(\w+)", text):
        if found[1] not in present and found[1] not in possible and "mcp__" not in text:
            message = f"the mod {mod.name} never acts: it reads `{found[1]}`, which its events do not have"
            evidence, place = f"they have {listed(list(present), 12)}", place_in(mod.path, text, found.start())
            fix = "read a field that the event has"
            return declarations.MOD_FAILED.report(message, place, severity="warning", evidence=evidence, fix=fix)
    return None


def _effects(firings: Sequence[HookFiring], real: Trace, texts: Sequence[str]) -> Iterator[str]:
    for firing in firings:
        effect = firing.effect
        verbs = {
            "refuses": effect.blocked,
            "asks about": effect.asked,
            "approves": effect.approved,
            "ends the turn on": effect.halted,
            "rewrites": effect.updated_input is not None,
            "adds context on": effect.model_text,
            "shows text on": effect.user_text,
        }
        yield from (
            f"it {verb} {firing.native_event} {shorten(firing.stdin or '', 100)}" for verb in verbs if verbs[verb]
        )
    sent = real.model_requests[-1].text if real.model_requests else ""
    yield from (
        f"the model gets its text {quote(text, 60)}" for text in texts if len(text) >= _MIN_OWN_TEXT and text in sent
    )
