"""A comparison of two runs that uses the history to tell which cases were already flaky."""

from __future__ import annotations

from msgspec.structs import replace

from dryrig.config import Config
from dryrig.core.errors import DryrigError
from dryrig.runs.comparison.changes import RunComparison
from dryrig.runs.comparison.verdicts import compare
from dryrig.runs.reader import SavedRun, skipped_baselines_note


def compare_with_history(before: SavedRun, after: SavedRun, config: Config, url: str | None = None) -> RunComparison:
    """Compare two runs, with the flaky cases from the store at `url` or the configured one.

    The history can only turn an unconfirmed change into noise. So the store is opened only if there is such a change,
    and a store that is down just adds a note.
    """
    comparison = compare(before, after)
    notes = skipped_baselines_note(before, after, config.root)
    changes = (*comparison.new_failures, *comparison.fixes, *comparison.class_changes)
    if any(change.verdict == "unconfirmed" for change in changes):
        from dryrig.history.queries import read_history

        try:
            history = read_history(config, url, before=after)
        except DryrigError as error:
            notes = [f"flaky cases are not known, because {error}", *notes]
        else:
            regressed = {case.id for case in history.regressed}
            if flaky := [case for case in history.flaky if case.id not in regressed]:
                comparison = compare(before, after, flaky)
    return replace(comparison, notes=(*comparison.notes, *notes))
