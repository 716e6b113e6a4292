"""The coverage of saved runs: its totals, the source that a run folder keeps for the HTML report, and merging."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from dryrig.core.errors import InvalidInput
from dryrig.files.storage import write_atomically
from dryrig.runs.jsonl import decode_document
from dryrig.runs.results import Coverage, CoveredComponent, CoveredFile, UnmeasuredFile

if TYPE_CHECKING:
    from dryrig.runs.reader import SavedRun

SOURCES_FORMAT = 1
_SOURCES_FILE = "sources.json"


class _Sources(msgspec.Struct):
    format: int
    files: Mapping[str, str]


def summed_coverage(
    components: Iterable[CoveredComponent],
    files: Iterable[CoveredFile],
    not_measured: Iterable[UnmeasuredFile],
    notes: Iterable[str],
    fail_under: float | None,
) -> Coverage:
    """Return the coverage with these parts. A file that is in both lists is measured if any of its lines ran."""
    components = sorted(components, key=lambda one: (one.file, one.line or 0, one.kind, one.name))
    unknown = {file.path: file for file in not_measured}
    measured = {file.path: file for file in files if file.path not in unknown or file.missed != file.statements}
    unknown = {path: file for path, file in unknown.items() if path not in measured}
    statements = sum(len(file.statements) for file in measured.values())
    covered = sum(one.covered for one in components) + statements - sum(len(file.missed) for file in measured.values())
    total = len(components) + statements + sum(file.lines for file in unknown.values())
    return Coverage(
        covered=covered,
        total=total,
        percent=covered * 1000 // total / 10 if total else None,
        fail_under=fail_under,
        components=tuple(components),
        files=tuple(measured[path] for path in sorted(measured)),
        not_measured=tuple(unknown[path] for path in sorted(unknown)),
        notes=tuple(dict.fromkeys(notes)),
    )


def merged_coverage(runs: Sequence[SavedRun], fail_under: float | None) -> Coverage | None:
    """Return what any of the runs reached, or None unless all have coverage. Raises InvalidInput if it is needed."""
    parts = [run.result.coverage for run in runs if run.result.coverage]
    if lacking := next((run for run in runs if not run.result.coverage), None):
        if fail_under is not None:
            raise InvalidInput(f"{lacking.name} was run without --coverage, so the threshold cannot be applied")
        return None
    covered: dict[CoveredComponent, bool] = {}
    files: dict[str, CoveredFile] = {}
    for part in parts:
        for component in part.components:
            key = replace(component, covered=False)
            covered[key] = covered.get(key, False) or component.covered
        for file in part.files:
            known = files.get(file.path, file)
            if known.statements != file.statements:
                raise InvalidInput(f"the runs measured different versions of {file.path}")
            files[file.path] = replace(file, missed=tuple(sorted({*known.missed} & {*file.missed})))
    components = (replace(component, covered=is_covered) for component, is_covered in covered.items())
    not_measured = (file for part in parts for file in part.not_measured)
    notes = (note for part in parts for note in part.notes)
    return summed_coverage(components, files.values(), not_measured, notes, fail_under)


def save_sources(folder: Path, sources: Mapping[str, str]) -> None:
    """Save the masked text of each script, by its path in the coverage."""
    write_atomically(folder / _SOURCES_FILE, msgspec.json.encode(_Sources(SOURCES_FORMAT, sources)))


def saved_sources(folder: Path) -> Mapping[str, str]:
    saved = decode_document(folder / _SOURCES_FILE, _Sources, SOURCES_FORMAT)
    return saved.files if saved else {}
