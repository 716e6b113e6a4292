"""The gate, which decides whether a run's outcomes set its exit status."""

from __future__ import annotations

import msgspec

from dryrig.config import Config
from dryrig.core.errors import DryrigError
from dryrig.core.text import count

GATE_FORMAT = 1


class GateDecision(msgspec.Struct, frozen=True, kw_only=True):
    """The gate's decision. `stable` is the most fixtures that were ever stable at once, or None if not counted."""

    format: int = GATE_FORMAT
    mode: str
    blocks: bool
    reason: str
    stable: int | None = None
    needed: int | None = None

    def __str__(self) -> str:
        return f"Gate: {'block' if self.blocks else 'warn'}, because {self.reason}."


def decide_gate(option: str, config: Config, url: str | None) -> GateDecision:
    """Decide whether failures block, given `--gate` or "". The mode `stable` blocks if the store is down."""
    settings = config.settings.gate
    mode, _, fixtures = (option or settings.mode or "block").partition(":")
    if mode != "stable":
        return GateDecision(mode=mode, blocks=mode == "block", reason=f"it is set to {mode}")
    from dryrig.history.index import index_project
    from dryrig.history.queries import indexed_runs, peak_stable_cases

    needed = int(fixtures or settings.fixtures)
    try:
        store, damaged = index_project(config, url)
        runs = indexed_runs(store)
        stable = peak_stable_cases(store, runs, streak=settings.runs, enough=needed)
    except DryrigError as error:
        reason = f"the stable fixtures cannot be counted: {error}"
        return GateDecision(mode="stable", blocks=True, reason=reason, needed=needed)
    reason = (
        f"{count(stable, 'fixture')} passed {count(settings.runs, 'run')} in a row, and blocking starts at {needed:,}"
    )
    if stable < needed:
        reason += f"; {store.label} holds {count(len(runs), 'earlier run')}"
        if damaged:
            reason += f", and {count(len(damaged), 'damaged folder')} could not be read"
    return GateDecision(mode="stable", blocks=stable >= needed, reason=reason, stable=stable, needed=needed)
