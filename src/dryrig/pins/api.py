"""Writing a plugin's pinned cases, updating those of a suite, and pinning one scenario."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.agents.hooks.matching import sample_event
from dryrig.agents.plugin import Plugin
from dryrig.agents.registry import DEFAULT_CLI, profile_for
from dryrig.cases.case import Case
from dryrig.cases.case_text import cases_text as _cases_text
from dryrig.cases.hook_tables import WORLD_KEYS
from dryrig.core.errors import InvalidInput
from dryrig.explore.runner import Runner
from dryrig.explore.scenario import Scenario
from dryrig.files.git import repository_root
from dryrig.pins.answers import Mapper, Section
from dryrig.pins.components import component_drafts, with_expected_pin, with_pin
from dryrig.pins.drafts import CaseDraft, case_id, is_generated, pin_of, slug
from dryrig.pins.hooks import ExploredHook, absence_drafts, hook_drafts, recorder_for, status_line_drafts
from dryrig.pins.suite import SOURCE_KEYS, PinChange, PinnedSuite

SUFFIX = ".dryrig.yaml"
_GENERATED_KEYS = {*SOURCE_KEYS, *WORLD_KEYS, "cli", "sandbox", "event", "inputs", "only", "without", "describe"}
_GENERATED_KEYS |= {"prompt", "script", "allowed_tools", "settings", "strict", "permission_mode", "calls"}


class PinResult(NamedTuple):
    """What happened to one file. `cases` counts its generated cases."""

    path: Path
    is_new: bool
    cases: int
    changes: list[PinChange]

    @property
    def is_refused(self) -> bool:
        return any(change.kind == "refused" for change in self.changes)


def write_cases(
    drafts: Sequence[CaseDraft], source: Path | str, path: Path, sandboxed: bool, mapper: Mapper = map
) -> PinResult:
    """Add the drafts of one plugin to a file, after updating the generated cases that it has."""
    suite = PinnedSuite(path, lambda section: _with_sandbox(section, sandboxed), mapper)
    is_new, written = not os.path.lexists(path), _as_written(source, path.parent)
    suite.update([case["id"] for _, case in suite.generated() if _is_only_about(case, written)])
    for draft in drafts:
        suite.add(draft, "/".join(filter(None, (path.name.removesuffix(SUFFIX), draft.cli))), written)
    return _saved(suite, is_new)


def file_for(name: str, source: Path | str, folder: Path, *, is_project: bool) -> Path:
    """Return the file in `folder` that has a plugin's generated cases, or else the one that is to have them."""
    written = _as_written(source, folder)
    for path in sorted(folder.glob(f"*{SUFFIX}")):
        with contextlib.suppress(InvalidInput):
            if any(written in _sources_of(case) for _, case in PinnedSuite(path, dict).generated()):
                return path
    if is_project and isinstance(source, Path):
        # A project's name is that of its folder, which a clone may not have.
        top = repository_root(source) or Path(os.path.realpath(folder)).parent
        name = os.path.relpath(os.path.realpath(source), top).strip("./") or "project"
    return folder / f"audit-{re.sub(r'[^A-Za-z0-9_-]+', '-', name).strip('-')[:60] or 'plugin'}{SUFFIX}"


def update_pins(cases: Sequence[Case], *, no_sandbox: bool = False, mapper: Mapper = map) -> Iterator[PinResult]:
    """Update the pins of the generated ones among `cases`, in their files."""
    by_file: dict[str, list[str]] = {}
    for case in cases:
        if is_generated(case.id) and pin_of(case.written) and case.document.file.endswith((".yaml", ".yml")):
            by_file.setdefault(case.document.file, []).append(case.id)
    for file, ids in by_file.items():
        suite = PinnedSuite(
            Path(file), lambda section: {"sandbox": False, **section} if no_sandbox else section, mapper
        )
        suite.update(ids)
        yield _saved(suite, is_new=False)


def other_drafts(
    plugin: Plugin, broken: Collection[tuple[str, str]], of_hooks: Sequence[CaseDraft], sandboxed: bool, mapper: Mapper
) -> list[CaseDraft]:
    """Run and return the cases of a plugin other than those of its hooks. `broken` has kinds and names."""
    recorder = recorder_for(plugin, sandboxed, mapper)
    drafts = list(mapper(lambda draft: with_pin(draft, plugin, sandboxed), component_drafts(plugin, broken)))
    drafts += status_line_drafts(plugin, recorder)
    return [*absence_drafts(plugin, of_hooks, recorder), *drafts] if plugin.hooks else drafts


def unrun_drafts(plugin: Plugin) -> list[CaseDraft]:
    """Return the cases that can be written where nothing may run. A hook's only checks that its answer is read."""
    dialect, cli = profile_for(plugin.cli).load_hooks(), {} if plugin.cli == DEFAULT_CLI else {"cli": plugin.cli}
    drafts: dict[str, CaseDraft] = {}
    for hook in plugin.hooks:
        if hook.kind == "command" and not hook.owner and (event := sample_event(dialect, hook)):
            subject = slug(" ".join(value for value in event.values() if isinstance(value, str)))
            checks = [{"understood": hook.event}]
            drafts[subject] = CaseDraft(subject=subject, arguments=cli | {"event": event}, checks=checks)
    return [*drafts.values(), *(with_expected_pin(draft, plugin) for draft in component_drafts(plugin))]


def pinned_case(runner: Runner, scenario: Scenario, *, source: str = "..", name: str = "") -> dict[str, Any] | None:
    """Run a scenario, and return the case that pins its answer, or None if it has none that can be pinned."""
    if scenario.assumed:
        return None
    hook = ExploredHook(name or runner.hook.event, runner, [runner.run(scenario, traced=True)])
    for draft in hook_drafts(hook, recorder_for(runner.plugin, runner.sandboxed), with_misses=False):
        if not draft.failure:
            return as_case(draft, "pinned", source)
    return None


def as_case(draft: CaseDraft, prefix: str, source: str) -> dict[str, Any]:
    section = {draft.source_key: source, **draft.arguments}
    return {"id": case_id(prefix, draft.subject, pin_of(draft), section), draft.target: section, "checks": draft.checks}


def cases_text(cases: Sequence[dict[str, Any]]) -> str:
    """Return cases as YAML, in the layout of a generated file."""
    return _cases_text(cases, compact=True).lstrip("\n")


def _saved(suite: PinnedSuite, is_new: bool) -> PinResult:
    suite.file.save()
    return PinResult(suite.file.path, is_new, len(list(suite.generated())), suite.changes)


def _with_sandbox(section: Section, sandboxed: bool) -> Section:
    return section | {"sandbox": "strict"} if sandboxed else {"sandbox": False, **section}


def _as_written(source: Path | str, folder: Path) -> str:
    return os.path.relpath(source, folder) if isinstance(source, Path) else source


def _is_only_about(case: dict[str, Any], source: str) -> bool:
    """The file may come with the audited code, so an audit runs no case that asks for more than its own ones do."""
    sections = [section for section in case.values() if isinstance(section, dict)]
    rows = [row for section in sections for row in (section, *section.get("inputs", ())) if isinstance(row, dict)]
    is_plain = all(section.keys() <= _GENERATED_KEYS for section in sections)
    names_no_file = not any(isinstance(row.get("transcript"), str) for row in rows)
    return is_plain and names_no_file and set(map(str, filter(None, _sources_of(case)))) == {source}


def _sources_of(case: dict[str, Any]) -> list[Any]:
    return [section.get(key) for section in case.values() if isinstance(section, dict) for key in SOURCE_KEYS]
