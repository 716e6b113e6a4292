"""Regression cases for one hook: one for each error, or else one for each thing that it was seen to do."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from dryrig.agents.generated_cases import empty_repository
from dryrig.audit.hooks.detectors.confirmation import distinctive_phrase
from dryrig.audit.hooks.fixed_text import FixedText
from dryrig.audit.hooks.probes.record import HookRecord
from dryrig.audit.hooks.probes.runner import BRANCH, HookRun
from dryrig.audit.observations import CaseDraft
from dryrig.core.diagnostics import Diagnostic
from dryrig.rules import hook_output, notes
from dryrig.sandbox.trees import read_regular_file

_MAX_CASES = 12
_MAX_FILES_PINNED = 3
# A case for a hook that chooses at random is tried this often, so that no single choice is pinned.
_TRIES_IF_RANDOM = 12
_CANARY = "dryrig-canary"


def executes_its_input(record: HookRecord) -> bool:
    """Return whether the hook runs the command that it is only asked about. Only the sandbox allows a real test."""
    if not record.runner.sandboxed:
        return record.can_evaluate
    acted = [run for run in record.runs if run.acted]
    for run in [*record.ordinary[:1], *acted[:_MAX_CASES]]:
        event = record.events.with_text(run.event, f"{run.text} $(touch {_CANARY}); touch {_CANARY}")
        if event and _CANARY in record.runner.run(event, "mined").written:
            return True
    return False


def draft_cases(record: HookRecord, findings: Sequence[Diagnostic], *, is_risky: bool) -> list[CaseDraft]:
    """Return the cases for a hook. `is_risky` says that some hook of this event executes its input."""
    lacks_dependency = any(finding.code == notes.HOOK_NOT_EXERCISED.code for finding in findings)
    if record.hook.owner or (lacks_dependency and not record.is_selective):
        return []
    drafter = _CaseDrafter(record, is_risky)
    drafts = [draft for finding in findings if finding.severity == "error" and (draft := drafter.for_error(finding))]
    is_broken = bool(findings) and findings[0].severity == "error"
    return drafts if is_broken else drafts + drafter.for_behaviour()


class _CaseDrafter:
    """Builds the cases of one hook."""

    def __init__(self, record: HookRecord, is_risky: bool) -> None:
        self.record, self.is_risky = record, is_risky
        source = record.source
        # Checks select the hook by its script's name alone, since a fix often changes the rest of the command line.
        self.selector = {"event": record.hook.event}
        names = (os.path.basename(file.file) for file in source.files[1:])
        if script := next((name for name in names if name in source.command_line.text), None):
            self.selector["command"] = script
        self.runs_cleanly = {"hook_fired": {**self.selector, "without_crash": True}}
        # The hook may print the project's file names or commits, which change with every commit.
        self.lists_project = not record.hook.plugin_root and source.has(r"\b(?:git|ls|find|listdir|readdir\w*)\b")
        self.fixed_text = FixedText(source, record.runner.root)

    def for_error(self, finding: Diagnostic) -> CaseDraft | None:
        """Return a case that fails until the error is fixed, if a check can show it."""
        run, events = self.record.run_of(finding), self.record.events
        phrase = distinctive_phrase(finding.data.get("text") or run.stdout[-200:])
        check = {
            "block": {"blocked": self.selector} if events.is_guard or events.is_stop else None,
            "tell": {"request_contains": phrase} if phrase else None,
            "allow": {"allowed": self.selector},
            "stop": {"allowed": self.selector},
            "run": self.runs_cleanly if run.effect.crash else None,
        }[finding.data["goal"]]
        return self._draft(finding.code.removeprefix("hook-"), run, check, shows_error=True) if check else None

    def for_behaviour(self) -> list[CaseDraft]:
        """Return one case for each distinct answer, with the simplest input that causes it."""
        drafts: list[CaseDraft] = []
        labels: set[str] = set()
        seen: set[str] = set()
        for run in sorted(self.record.runs, key=lambda run: run.kind == "combined"):
            if run.effect.crash or run.abandoned:
                continue
            if not run.is_ordinary and (
                not (run.acted or run.effect.user_text) or self.fixed_text.is_private(run.text)
            ):
                continue
            label, check = self._decision(run)
            if run.kind == "combined" and label in labels:
                continue
            answers = {json.dumps([label, run.effect.approved, parts]) for parts in self._answer_texts(run)}
            if seen.isdisjoint(answers):
                drafts.append(self._draft(label, run, check, pins=list(self._pins(run))))
                labels.add(label)
            seen |= answers
        return drafts[:_MAX_CASES]

    def _draft(self, label: str, run: HookRun, check: Any, **fields: Any) -> CaseDraft:
        record = self.record
        arguments: dict[str, Any] = {"event": run.event, "files": self._files(run)}
        if self.is_risky and not run.is_ordinary:
            arguments["sandbox"] = "strict"
        return CaseDraft(
            id=re.sub(r"[^a-z0-9]+", "-", f"hook {record.name} {label}".lower()),
            target="hook",
            arguments=arguments,
            checks=[check],
            description=f"{record.name}, on {record.events.describe(run.event)}",
            tries=_TRIES_IF_RANDOM if record.source.has(r"(?i)rand|shuf") else 1,
            **fields,
        )

    def _decision(self, run: HookRun) -> tuple[str, Any]:
        """Return the end of the case's id, and the check that the case must pass."""
        if run.effect.asked:
            return "asks", {"asks": self.selector}
        if run.effect.blocked:
            return "blocks", {"blocked": self.selector}
        return "runs", self.runs_cleanly

    def _answer_texts(self, run: HookRun) -> list[list[str]]:
        """Return the hook's text with and without the input. Answers that differ only by the input are the same."""
        text = "\n".join([run.effect.model_text, run.effect.user_text, *map(str, _rewritten_keys(run).values())])
        without_input = text.replace(run.text, " ") if run.text else text
        return [self.fixed_text.parts_of(text), self.fixed_text.parts_of(without_input)]

    def _paragraphs(self, run: HookRun, text: str) -> list[str]:
        parts = self.fixed_text.parts_of(text, run.text, only_phrases=self.lists_project)
        paragraphs = (paragraph.strip() for part in parts for paragraph in part.split("\n\n"))
        return list(filter(None, dict.fromkeys(paragraphs)))

    def _pins(self, run: HookRun) -> Iterator[Any]:
        effect, selector = run.effect, self.selector
        if not effect.stops:
            yield {"understood" if effect.halted or run.ignored(hook_output.TOO_LATE) else "allowed": selector}
        if effect.approved:
            yield {"approved": selector}
        for_model = self._paragraphs(run, effect.model_text)
        yield from ({"request_contains": text} for text in for_model)
        for text in self._paragraphs(run, effect.user_text):
            if text in for_model:
                continue
            if effect.stops:
                yield {"asks" if effect.asked else "blocked": {**selector, "reason": text}}
            else:
                yield {"tells_user": {**selector, "text": text}}
        if effect.updated_input is not None:
            yield {"rewrites": selector}
        for key, value in _rewritten_keys(run).items():
            expected = value
            if isinstance(value, str) and (parts := self.fixed_text.parts_of(value, run.text)) != [value]:
                expected = {"regex": "(?s)" + ".*".join(map(re.escape, parts))} if parts else None
            if expected is not None:
                yield {"rewrites": {**selector, "input": {key: expected}}}
        if run.is_ordinary:
            stable_paths = [path for path in run.written if not re.search(r"\d", path)]
            yield from ({"file_created": path} for path in stable_paths[:_MAX_FILES_PINNED])

    def _files(self, run: HookRun) -> dict[str, str]:
        """Return the case's files. There is always one, since a trusted hook would else run in the user's folder."""
        files = self.record.events.files_for(run.event)
        if self.record.source.has(r"\bgit\b"):
            files |= self._repository()
        return files or {".keep": ""}

    def _repository(self) -> dict[str, str]:
        """Return a repository on the branch that the audit saw, so that the case passes from any branch."""
        record = self.record
        head = None if record.hook.plugin_root else read_regular_file(record.runner.root / ".git/HEAD", 1_000)
        if head and not record.events.is_guard:
            return {}
        branch = re.fullmatch(r"ref: refs/heads/(.+)\s*", head or "")
        return empty_repository(branch[1] if branch else BRANCH)


def _rewritten_keys(run: HookRun) -> dict[str, Any]:
    original = run.payload.get("tool_input", {})
    return {key: value for key, value in (run.effect.updated_input or {}).items() if original.get(key) != value}
