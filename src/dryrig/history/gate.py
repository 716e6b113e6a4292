"""Whether a run's outcomes decide its exit status. Only `stable` reads the store."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from dryrig.config import Config, GateConfig, GateMode
from dryrig.core.errors import DryrigError
from dryrig.core.text import count

if TYPE_CHECKING:
    from dryrig.history.database import Store

GATE_FORMAT = 1


class Gate(msgspec.Struct, frozen=True, kw_only=True):
    """`stable` is the most fixtures that have been stable at one time, or None if they were not counted."""

    format: int = GATE_FORMAT
    mode: GateMode
    blocks: bool
    reason: str
    stable: int | None = None
    needed: int | None = None

    def __str__(self) -> str:
        return f"Gate: {'block' if self.blocks else 'warn'}, because {self.reason}."


def decide(settings: GateConfig, config: Config, url: str | None = None) -> Gate:
    if settings.mode != "stable":
        mode = settings.mode or "block"
        return Gate(mode=mode, blocks=mode == "block", reason=f"it is set to {mode}")
    from dryrig.history.database import open_store
    from dryrig.history.index import index_runs
    from dryrig.runs.reader import run_folders

    needed = settings.fixtures
    try:
        store = open_store(config, url)
        problems = index_runs(store, run_folders(config.root))
        stable, runs = _most_stable(store, settings)
    except DryrigError as error:
        reason = f"the stable fixtures cannot be counted: {error}"
        return Gate(mode="stable", blocks=True, reason=reason, needed=needed)
    reason = (
        f"{count(stable, 'fixture')} passed {count(settings.runs, 'run')} in a row, and blocking starts at {needed:,}"
    )
    if stable < needed:
        reason += f"; {store.label} holds {count(runs, 'earlier run')}"
        reason += f", and {count(len(problems), 'damaged folder')} could not be read" if problems else ""
    return Gate(mode="stable", blocks=stable >= needed, reason=reason, stable=stable, needed=needed)


def _most_stable(store: Store, settings: GateConfig) -> tuple[int, int]:
    """The peak over all of history, so that no regression, however wide or long, turns blocking off again."""
    from dryrig.history.queries import indexed_runs, sightings

    runs = indexed_runs(store)
    streaks: dict[str, tuple[object, int]] = {}
    stable: set[str] = set()
    most = 0
    for seen in sightings(store, runs):
        for name, sighting in seen.items():
            state = (sighting.input_fingerprint, sighting.route)
            earlier, length = streaks.get(name, (state, 0))
            length = 0 if sighting.outcome != "pass" or sighting.mixed else length + 1 if earlier == state else 1
            streaks[name] = state, length
            (stable.add if length >= settings.runs else stable.discard)(name)
        most = max(most, len(stable))
        if most >= settings.fixtures:
            break
    return most, len(runs)
