"""A comparison that knows which cases were flaky before."""

from __future__ import annotations

import msgspec

from dryrig.config import Config
from dryrig.core.errors import DryrigError
from dryrig.runs.changes import Comparison
from dryrig.runs.compare import compare
from dryrig.runs.reader import SavedRun, passed_over


def compare_with_history(before: SavedRun, after: SavedRun, config: Config, url: str | None = None) -> Comparison:
    return _noting(_compare(before, after, config, url), passed_over(before, after, config.root))


def _compare(before: SavedRun, after: SavedRun, config: Config, url: str | None) -> Comparison:
    """The history can only excuse a change, so it is read only if one is in doubt, and may be down."""
    plain = compare(before, after)
    if all(change.verdict != "unconfirmed" for change in (*plain.new_failures, *plain.fixes, *plain.class_changes)):
        return plain
    from dryrig.history.database import open_store
    from dryrig.history.queries import read_history

    try:
        history = read_history(open_store(config, url), config.root, before=after)
    except DryrigError as error:
        return _noting(plain, [f"flaky cases are not known, because {error}"])
    broken = {case.id for case in history.regressed}
    flaky = [case for case in history.flaky if case.id not in broken]
    return compare(before, after, flaky) if flaky else plain


def _noting(comparison: Comparison, notes: list[str]) -> Comparison:
    return msgspec.structs.replace(comparison, notes=(*comparison.notes, *notes))
