"""Regression cases for one hook: one for each error, or else one for each thing that it was seen to do."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from dryrig.audit.hooks.detectors.assumptions import real_twin
from dryrig.audit.hooks.detectors.confirmation import distinctive_phrase
from dryrig.audit.hooks.private import ignored_files, named_files
from dryrig.audit.hooks.record import HookRecord
from dryrig.audit.hooks.static_analysis.scripts import MAX_FILE_BYTES, HookSource
from dryrig.audit.observations import CaseDraft
from dryrig.core.diagnostics import Diagnostic
from dryrig.explore.events import leaves_project
from dryrig.explore.run import Run
from dryrig.explore.scenario import BRANCH
from dryrig.explore.search import size_of
from dryrig.rules import hook_output, notes
from dryrig.sandbox.trees import read_regular_file

_MAX_CASES = 12
_MAX_FILES_PINNED = 3
# A case for a hook that chooses at random is tried this often, so that no single choice is pinned.
_TRIES_IF_RANDOM = 12
_CANARY = "dryrig-canary"

_WORD = re.compile(r"\w+")
_ESCAPE, _UNICODE = re.compile(r"\\[nrt]"), re.compile(r"\\u([0-9a-fA-F]{4})")
# Alone, one of these is more likely to come from the clock, the repository or the machine than from the author.
_VARYING = re.compile(
    r"(?i)(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?"
    r"|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?|[ap]m|utc"
    r"|main|master|work|head|project|plugins|config|home|tmp|sandbox|linux|.*\d.*"
)
_OPENING, _CLOSING = re.compile(r"(?:(?<!\S)[^\w\s/]+[ \t]*)*\Z"), re.compile(r"[^\w\s/]*")
_MAX_PUNCTUATION = 20


def executes_its_input(record: HookRecord) -> bool:
    """Return whether the hook runs the command that it is only asked about. Only the sandbox allows a real test."""
    if not record.runner.sandboxed:
        return record.source.can_evaluate
    acted = [run for run in record.runs if run.acted]
    for run in [*record.ordinary[:1], *acted[:_MAX_CASES]]:
        event = record.events.with_text(run.event, f"{run.text} $(touch {_CANARY}); touch {_CANARY}")
        if event and _CANARY in record.runner.run(run.scenario.replace(event=event)).written:
            return True
    return False


def draft_cases(record: HookRecord, *, is_risky: bool) -> list[CaseDraft]:
    """Return the cases for a hook. `is_risky` says that some hook of this event executes its input."""
    findings = record.findings
    lacks_dependency = any(finding.code == notes.HOOK_NOT_EXERCISED.code for finding in findings)
    if record.hook.owner or (lacks_dependency and not record.is_selective):
        return []
    drafter = _CaseDrafter(record, is_risky)
    drafts = [draft for finding in findings if finding.severity == "error" and (draft := drafter.for_error(finding))]
    is_broken = bool(findings) and findings[0].severity == "error"
    return drafts if is_broken else drafts + drafter.for_behaviour()


class _CaseDrafter:
    def __init__(self, record: HookRecord, is_risky: bool) -> None:
        self.record, self.is_risky = record, is_risky
        source = record.source
        # Checks select the hook by its script's name alone, since a fix often changes the rest of the command line.
        self.selector = {"event": record.hook.event}
        names = (os.path.basename(file.file) for file in source.files[1:])
        if script := next((name for name in names if name in source.command_line.text), None):
            self.selector["command"] = script
        self.runs_cleanly: dict[str, Any] = {"hook_fired": {**self.selector, "without_crash": True}}
        # The hook may print the project's file names or commits, which change with every commit.
        self.lists_project = not record.hook.plugin_root and source.has(r"\b(?:git|ls|find|listdir|readdir\w*)\b")
        self.fixed_text = FixedText(source, record.runner.root)

    def for_error(self, finding: Diagnostic) -> CaseDraft | None:
        """Return a case that fails until the error is fixed, if a check can show it."""
        run, events = self.record.run_of(finding), self.record.events
        if run.scenario.assumed:
            run = real_twin(self.record, run)
        phrase = distinctive_phrase(finding.data.get("text") or run.stdout[-200:])
        check = {
            "block": {"blocked": self.selector} if events.can_stop else None,
            "tell": {"request_contains": phrase} if phrase else None,
            "allow": {"allowed": self.selector},
            "stop": {"allowed": self.selector},
            "run": self.runs_cleanly if run.effect.crash else None,
        }[finding.data["goal"]]
        is_possible = check and not run.scenario.temp
        return self._draft(finding.code.removeprefix("hook-"), run, check, shows_error=True) if is_possible else None

    def for_behaviour(self) -> list[CaseDraft]:
        """Return one case for each distinct answer, with the simplest input that causes it."""
        drafts: list[CaseDraft] = []
        labels: set[str] = set()
        seen: set[str] = set()
        for run in sorted(self.record.runs, key=lambda run: (run.kind == "combined", size_of(run))):
            shows_more = (run.acted or run.effect.user_text) and not self.fixed_text.is_private(run.text)
            if run.effect.crash or run.abandoned or run.scenario.temp or not (run.is_ordinary or shows_more):
                continue
            label, check = "runs", self.runs_cleanly
            if run.effect.asked:
                label, check = "asks", {"asks": self.selector}
            elif run.effect.blocked:
                label, check = "blocks", {"blocked": self.selector}
            if run.kind == "combined" and label in labels:
                continue
            answers = {json.dumps([label, run.effect.approved, parts]) for parts in self._answer_texts(run)}
            if seen.isdisjoint(answers):
                drafts.append(self._draft(label, run, check, pins=list(self._pins(run))))
                labels.add(label)
            seen |= answers
        return drafts[:_MAX_CASES]

    def _draft(self, label: str, run: Run, check: Any, **fields: Any) -> CaseDraft:
        record = self.record
        arguments = self._world(run)
        # A case of the user's own runs without the sandbox, and a hook may change a file that it does not refuse.
        if (self.is_risky and not run.is_ordinary) or (leaves_project(run.text) and run.tool and not run.effect.stops):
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

    def _answer_texts(self, run: Run) -> list[list[str]]:
        """Return the hook's text with and without the input. Answers that differ only by the input are the same."""
        text = "\n".join([run.effect.model_text, run.effect.user_text, *map(str, _rewritten_keys(run).values())])
        without_input = text.replace(run.text, " ") if run.text else text
        return [self.fixed_text.parts_of(text), self.fixed_text.parts_of(without_input)]

    def _paragraphs(self, run: Run, text: str) -> list[str]:
        parts = self.fixed_text.parts_of(text, run.text, only_phrases=self.lists_project)
        paragraphs = (paragraph.strip() for part in parts for paragraph in part.split("\n\n"))
        return list(filter(None, dict.fromkeys(paragraphs)))

    def _pins(self, run: Run) -> Iterator[Any]:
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
            stable_paths = [path for path in run.written if not re.search(r"\d|^~", path)]
            yield from ({"file_created": path} for path in stable_paths[:_MAX_FILES_PINNED])

    def _world(self, run: Run) -> dict[str, Any]:
        """Return a case's events and state. It always has a file, since a trusted hook would else run in place."""
        record, scenario = self.record, run.scenario
        world: dict[str, Any] = {"event": [*scenario.earlier, run.event] if scenario.earlier else run.event}
        world["files"] = record.runner.files_of(scenario) or {".keep": ""}
        if scenario.git or record.source.has(r"\bgit\b"):
            # The repository is on the branch that the audit saw, so that the case passes from any branch.
            world["git"] = {"branch": BRANCH, **scenario.git}
        state = {name: scenario.get(name) for name in ("home", "env", "fake_programs")}
        state["transcript"] = list(scenario.transcript)
        return world | {name: value for name, value in state.items() if value}


def _rewritten_keys(run: Run) -> dict[str, Any]:
    original = run.payload.get("tool_input", {})
    return {key: value for key, value in (run.effect.updated_input or {}).items() if original.get(key) != value}


class FixedText:
    """Separates the parts of a hook's output that its author wrote from those that vary, such as times and paths.

    The author's words are those in the hook's source and in the files that it names, except files that git ignores.
    """

    def __init__(self, source: HookSource, root: Path) -> None:
        real = Path(os.path.realpath(root))
        files = {path: read_regular_file(path, MAX_FILE_BYTES) or "" for path in named_files(source, real)}
        files |= {Path(os.path.realpath(file.file)): file.text for file in source.files[1:]}
        ignored = ignored_files(real, list(files))
        texts = [source.command_line.text, *(text for path, text in files.items() if path not in ignored)]
        self._public = "\n".join(texts)
        self._private = [line for path in ignored for line in files[path].splitlines() if line.strip()]
        # JSON and string literals resolve escapes.
        unescaped = {_UNICODE.sub(lambda code: chr(int(code[1], 16)), _ESCAPE.sub(" ", text)) for text in texts}
        words = list(map(_WORD.findall, unescaped.union(texts)))
        self._pairs = {pair for text in words for pair in pairwise(text)}
        self._words = {word for text in words for word in text if not _VARYING.fullmatch(word)}

    def is_private(self, text: str) -> bool:
        """Return whether an input was taken from an ignored file, which is in no clone and may hold a secret."""
        return any((line in text or text in line) and line not in self._public for line in self._private)

    def parts_of(self, text: str, hook_input: str = "", *, only_phrases: bool = False) -> list[str]:
        """Return the spans of `text` that the author wrote, or that repeat the hook's input.

        With `only_phrases`, a word counts only beside its neighbour in the source, since it may be there by chance.
        """
        words = list(_WORD.finditer(text))
        known = set(_WORD.findall(hook_input))
        if not only_phrases:
            known |= self._words
        is_fixed = [word[0] in known for word in words]
        for index, (first, second) in enumerate(pairwise(words)):
            if (first[0], second[0]) in self._pairs:
                is_fixed[index] = is_fixed[index + 1] = True
        parts = []
        for are_fixed, group in groupby(range(len(words)), key=is_fixed.__getitem__):
            span = [words[index] for index in group]
            start, end = span[0].start(), span[-1].end()
            if are_fixed:
                opening = _OPENING.search(text, max(start - _MAX_PUNCTUATION, 0), start)
                closing = _CLOSING.match(text, end)
                parts.append(text[opening.start() if opening else start : closing.end() if closing else end])
        return parts
