"""`KillingCases`, which writes the case that kills a survivor, and shows it only once it was seen to."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import Any

from dryrig.agents.plugin import Hook
from dryrig.agents.registry import DEFAULT_CLI
from dryrig.cases.descriptions import EVERYTHING
from dryrig.cases.parser import parse_case
from dryrig.changes.result import Change
from dryrig.coverage.reach import Reach
from dryrig.explore.scenario import Scenario
from dryrig.files.documents import Document, parse_documents
from dryrig.mutation.copies import Copy
from dryrig.mutation.mutant import Mutant
from dryrig.mutation.originals import Original
from dryrig.mutation.selection import Baseline
from dryrig.mutation.trials import Trials
from dryrig.pins.api import as_case, cases_text, pinned_case
from dryrig.pins.components import component_drafts, with_pin
from dryrig.pins.drafts import slug

_HOOK_SECONDS, _AGENT_SECONDS = 1.0, 10.0


class KillingCases:
    """The cases for one original, as YAML for a file in `folder`. "" is no case. Threads may share it."""

    def __init__(self, original: Original, root: Path, folder: Path) -> None:
        self._original, self._folder, self._source = original, folder, os.path.relpath(root, folder.resolve())
        self._trials, self._pinned = Trials(), dict[tuple[Hook, bytes], str]()

    def for_input(self, hook: Hook, scenario: Scenario) -> str:
        """Return the case that pins the original's answer to an input."""
        if (key := (hook, scenario.key)) not in self._pinned:
            # Cases with the same answer must still have different ids.
            name, runner = f"{hook.event} {_digest(scenario.key)}", self._original.runners.get(hook)
            case = runner and pinned_case(runner, scenario, source=self._source, name=name)
            is_public = case and not self._original.private_text(hook, scenario).is_in(case)
            self._pinned[key] = cases_text([case]) if case and is_public else ""
        return self._pinned[key]

    def for_change(self, change: Change) -> str:
        """Return the case that pins the old side of a change."""
        plugin = self._original.plugin
        if change.hook and change.scenario:
            return self.for_input(change.hook, change.scenario)
        if change.kind == "permission":
            return cases_text([self._permission_case(change)])
        drafts = {draft.arguments.get("describe"): draft for draft in component_drafts(plugin)}
        # What has no case of its own, such as a prompt hook, is among the plugin's names.
        draft = drafts.get(change.component) or drafts.get(EVERYTHING)
        pinned = draft and with_pin(draft, plugin, sandboxed=True)
        return cases_text([as_case(pinned, "pinned", self._source)]) if pinned and not pinned.failure else ""

    def _permission_case(self, change: Change) -> dict[str, Any]:
        cli, arguments = self._original.plugin.cli, dict(change.input)
        call = {name: arguments.pop(name) for name in ("tool", "input")}
        section = {"project": self._source, **({} if cli == DEFAULT_CLI else {"cli": cli}), **arguments}
        name = f"{slug(change.component)[:80]}-{_digest(ascii(call).encode())}"
        return {"id": name, "permissions": section | {change.old: [call]}}

    def failure(self, text: str, mutant: Mutant, copy: Copy) -> str:
        """Return how a case fails on a mutant, if it passes on the original, by the evidence that any kill needs."""
        if not text:
            return ""
        path = self._folder / "killing.dryrig.yaml"
        [data] = parse_documents(text, path)[0].data
        case = parse_case(data, "", self._folder, Document(str(path), data, dict), ())
        baseline = Baseline(case, (), Reach(), _HOOK_SECONDS if case.kind == "hook" else _AGENT_SECONDS)
        result = self._trials.try_mutant(mutant, [baseline], copy)
        return result.reason if result.outcome == "killed" else ""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:4]
