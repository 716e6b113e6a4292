"""One hook's regression cases: one for each error, or else one for each thing that it was seen to do."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from dryrig.agents.generated_cases import empty_repository
from dryrig.audit.findings import Probe
from dryrig.audit.hooks.bench import BRANCH, Trial
from dryrig.audit.hooks.confirming import telltale
from dryrig.audit.hooks.driving import Record
from dryrig.audit.hooks.pins import AuthorsText
from dryrig.audit.hooks.verdict import NOT_EXERCISED, Verdict
from dryrig.sandbox.trees import read_regular_file

_MAX_CASES = 12
_MAX_FILES_PINNED = 3
# A case for a hook that picks at random is tried this often, so that no pick is pinned.
_TRIES_IF_RANDOM = 12
_CANARY = "dryrig-canary"


def executes_its_input(record: Record) -> bool:
    """Whether it runs the command that it is only asked about. Unconfined, that cannot be tried."""
    bench = record.bench
    if not bench.confined:
        return record.may_evaluate
    for trial in [*record.ordinary[:1], *[trial for trial in record.trials if trial.acted][:_MAX_CASES]]:
        text = f"{record.probing.text_of(trial.event)} $(touch {_CANARY}); touch {_CANARY}"
        event = record.probing.with_text(bench.hook, trial.event, text, None)
        if event and _CANARY in bench.run(event, "mined").written:
            return True
    return False


def probes_of_errors(record: Record, name: str, verdicts: Sequence[Verdict], *, is_risky: bool) -> list[Probe]:
    """Cases that fail until the hook is fixed. `is_risky` says that a hook of this event executes its input."""
    writer, role, probes = _Writer(record, name, is_risky), record.role, []
    for verdict in verdicts:
        phrase = telltale(verdict.text or verdict.trial.stdout[-200:])
        check = {
            "block": {"blocked": writer.which} if role.guards or role.holds_stop else None,
            "tell": {"request_contains": phrase} if phrase else None,
            "allow": {"allowed": writer.which},
            "stop": {"allowed": writer.which},
            "run": writer.ran if verdict.trial.effect.crash else None,
        }[verdict.aim]
        if check and verdict.severity == "error" and _can_be_repeated(record, verdicts):
            label = verdict.code.removeprefix("hook-")
            probes.append(writer.probe(label, verdict.trial, [check], shows_error=True))
    return probes


def probes_of_behaviour(record: Record, name: str, verdicts: Sequence[Verdict], *, is_risky: bool) -> list[Probe]:
    """One case for each distinct answer, with the plainest input that brings it about."""
    if not _can_be_repeated(record, verdicts):
        return []
    writer = _Writer(record, name, is_risky)
    authors = AuthorsText(record.source, record.bench.root)
    probes: list[Probe] = []
    seen: set[str] = set()
    for trial in sorted(record.trials, key=lambda one: one.origin == "combined"):
        effect = trial.effect
        if effect.crash or trial.abandoned or not (trial.acted or effect.user_text or trial.origin == "ordinary"):
            continue
        if trial.origin != "ordinary" and authors.is_private(record.probing.text_of(trial.event)):
            continue
        label, checks = writer.decision(trial)
        if trial.origin == "combined" and any(probe.id.endswith(label) for probe in probes):
            continue
        answers = {json.dumps([label, effect.approved, words]) for words in writer.words_of(trial, authors)}
        if seen.isdisjoint(answers):
            probes.append(writer.probe(label, trial, checks, pins=list(writer.pins(trial, authors))))
        seen |= answers
    return probes[:_MAX_CASES]


def _can_be_repeated(record: Record, verdicts: Sequence[Verdict]) -> bool:
    lacks = [verdict for verdict in verdicts if verdict.code == NOT_EXERCISED]
    return not record.bench.hook.owner and (not lacks or record.tells_events_apart)


class _Writer:
    def __init__(self, record: Record, name: str, is_risky: bool) -> None:
        self.record, self.name, self.is_risky = record, name, is_risky
        hook = record.bench.hook
        # The script's name alone, since a fix often changes the rest of the command line.
        scripts = [os.path.basename(script.file) for script in record.source.scripts[1:]]
        named = next((script for script in scripts if script in " ".join([hook.command, *(hook.args or ())])), None)
        self.which = {"event": hook.event, **({"command": named} if named else {})}
        self.ran = {"hook_fired": {**self.which, "without_crash": True}}
        # It may print the project's file names or commits, which change with every commit.
        self.lists_project = not hook.plugin_root and record.source.has(r"\b(?:git|ls|find|listdir|readdir\w*)\b")

    def probe(self, label: str, trial: Trial, checks: list[Any], **more: Any) -> Probe:
        record = self.record
        arguments: dict[str, Any] = {"event": trial.event, "files": self._files(trial)}
        if self.is_risky and trial.origin != "ordinary":
            arguments["sandbox"] = "strict"
        return Probe(
            id=re.sub(r"[^a-z0-9]+", "-", f"hook {self.name} {label}".lower()),
            target="hook",
            arguments=arguments,
            checks=checks,
            description=f"{self.name}, on {record.probing.describe(trial.event)}",
            tries=_TRIES_IF_RANDOM if record.source.has(r"(?i)rand|shuf") else 1,
            **more,
        )

    def decision(self, trial: Trial) -> tuple[str, list[Any]]:
        """The end of the case's id, and the checks without which it is no case."""
        if trial.effect.asked:
            return "asks", [{"asks": self.which}]
        if trial.effect.blocked:
            return "blocks", [{"blocked": self.which}]
        return "runs", [self.ran]

    def words_of(self, trial: Trial, authors: AuthorsText) -> list[list[str]]:
        """What it said, and the same without the input. Answers that only repeat another input are one answer."""
        effect, given = trial.effect, self.record.probing.text_of(trial.event)
        text = "\n".join([effect.model_text, effect.user_text, *map(str, self._rewritten(trial).values())])
        return [authors.parts_of(text), authors.parts_of(text.replace(given, " ") if given else text)]

    def pins(self, trial: Trial, authors: AuthorsText) -> Iterator[Any]:
        effect, given = trial.effect, [self.record.probing.text_of(trial.event)]

        def paragraphs(text: str) -> list[str]:
            parts = authors.parts_of(text, given=given, only_phrases=self.lists_project)
            pieces = (piece.strip() for part in parts for piece in part.split("\n\n"))
            return [piece for piece in dict.fromkeys(pieces) if piece]

        if not effect.stops:
            is_objection = effect.halted or "too-late" in effect.lost_codes
            yield {"understood" if is_objection else "allowed": self.which}
        if effect.approved:
            yield {"approved": self.which}
        for_model = paragraphs(effect.model_text)
        yield from ({"request_contains": text} for text in for_model)
        for text in (text for text in paragraphs(effect.user_text) if text not in for_model):
            if effect.stops:
                yield {"asks" if effect.asked else "blocked": {**self.which, "reason": text}}
            else:
                yield {"tells_user": {**self.which, "text": text}}
        if effect.updated_input is not None:
            yield {"rewrites": self.which}
        for key, value in self._rewritten(trial).items():
            wanted = value
            if isinstance(value, str) and (parts := authors.parts_of(value, given=given)) != [value]:
                wanted = {"regex": "(?s)" + ".*".join(map(re.escape, parts))} if parts else None
            if wanted is not None:
                yield {"rewrites": {**self.which, "input": {key: wanted}}}
        if trial.origin == "ordinary":
            fixed = [path for path in trial.written if not re.search(r"\d", path)]
            yield from ({"file_created": path} for path in fixed[:_MAX_FILES_PINNED])

    def _rewritten(self, trial: Trial) -> dict[str, Any]:
        before = trial.payload.get("tool_input", {})
        return {key: value for key, value in (trial.effect.updated_input or {}).items() if before.get(key) != value}

    def _files(self, trial: Trial) -> dict[str, str]:
        """Never none, since a trusted hook would then run in the user's own folder."""
        record = self.record
        files = record.probing.files_for(trial.event)
        if record.source.has(r"\bgit\b"):
            files |= self._repository()
        return files or {".keep": ""}

    def _repository(self) -> dict[str, str]:
        """The branch that the audit saw, whichever the case is run from."""
        bench = self.record.bench
        own_head = None if bench.hook.plugin_root else read_regular_file(bench.root / ".git/HEAD", 1_000)
        if own_head and not self.record.role.guards:
            return {}
        branch = re.fullmatch(r"ref: refs/heads/(.+)\s*", own_head or "")
        return empty_repository(branch[1] if branch else BRANCH)
