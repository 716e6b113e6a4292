"""What a hook may have taken from files that git ignores, or from secret settings. No report or saved case holds it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dryrig.audit.hooks.record import HookRecord
from dryrig.audit.hooks.static_analysis.scripts import MAX_FILE_BYTES
from dryrig.audit.observations import ComponentResult
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.secrets.redactor import MIN_SECRET_LENGTH, Redactor, secrets_in
from dryrig.explore.observation import FileUsed, ModuleLoaded
from dryrig.explore.own_files import ignored_files, named_files, variable_files
from dryrig.explore.scenario import leaves
from dryrig.sandbox.trees import read_regular_file

_INSTALLED = frozenset({".git", ".venv", "node_modules", "site-packages"})
_MAX_CODE = 50_000
# A whole value, and the pieces of it that remain in a text which the explorer derives from a pattern.
_TOKENS = (re.compile(r"""[^\s"'`=,]+"""), re.compile(r"[\w.@/-]+"), re.compile(r"[^\W_]+"))


class PrivateText:
    """The texts that one hook has read and no clone of its repository has. Create it once the hook has had its runs."""

    def __init__(self, record: HookRecord) -> None:
        found = {*_private_tokens(record), *secrets_in([record.hook.entry, record.hook.project_env])}
        found = {text for text in found if len(text) >= MIN_SECRET_LENGTH}
        self._texts = {spelling for text in found for spelling in (text, text.lower())}
        self._redactor = Redactor(self._texts) if self._texts else None

    def masked(self, finding: Diagnostic) -> Diagnostic:
        mask = self.mask
        return finding.replace(message=mask(finding.message), evidence=mask(finding.evidence), fix=mask(finding.fix))

    def masked_result(self, result: ComponentResult) -> ComponentResult:
        return replace(result, detail=self.mask(result.detail))

    def mask(self, text: str) -> str:
        return self._redactor.text(text) if self._redactor else text

    def is_in(self, value: Any) -> bool:
        """Return whether nested data, such as a case, holds any private text."""
        whole = str(list(leaves(value))).replace("\\", "")
        # A near miss of a private pattern lacks its last character.
        return any(text.replace("\\", "")[:-1] in whole for text in self._texts)


def _private_tokens(record: HookRecord) -> Iterator[str]:
    root, scripts = Path(record.runner.sources.root), record.runner.scripts
    private = _private_files(record, root)
    # Built code is ignored too, and its words are the author's. A sourced file may well be a list of values.
    code = {root / item.path for item in scripts if item.language.name != "shell"}
    code |= {path for path in private if path.name in record.hook.command_text and not path.name.startswith(".")}
    texts = [item.text for item in scripts if root / item.path not in private - code] if private else []
    public = "\n".join([str(root), *texts]).lower()
    for path in private:
        text = read_regular_file(path, MAX_FILE_BYTES) or ""
        if path in code:
            yield from secrets_in(text[:_MAX_CODE])
        else:
            tokens = {token for pattern in _TOKENS for token in pattern.findall(text)}
            yield from (token for token in tokens if token.lower() not in public)


def _private_files(record: HookRecord, root: Path) -> set[Path]:
    used = {root / script.path for script in record.runner.scripts if script.language.name == "shell"}
    used.update(root / path for path in _files_read(record) if _INSTALLED.isdisjoint(path.split("/")))
    used.update(named_files(record.source.text, root) if record.is_opaque else ())
    real = {Path(os.path.realpath(path)) for path in used}
    return variable_files(root) | ignored_files(
        root, [path for path in real if path.is_relative_to(root) and path.is_file()]
    )


def _files_read(record: HookRecord) -> Iterator[str]:
    for run in (*record.runs, *record.search.imagined):
        paths = [step.path for step in run.observation.of(FileUsed) if step.found and step.use != "write"]
        paths += [step.name for step in run.observation.of(ModuleLoaded) if step.found]
        yield from (os.path.relpath(path, run.root) for path in paths if path.startswith(f"{run.root}/"))
