"""The last steps of `run`, `eval`, `rescore` and `merge`: reports, the baseline, the store and the gate.

The code for a baseline, a gate or a store is imported only by a run that uses one.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import click
import msgspec

from dryrig.cli.console import echo, warn, width
from dryrig.config import Config
from dryrig.core.errors import DryrigError, SetupError
from dryrig.core.text import printable
from dryrig.files.storage import write_atomically
from dryrig.history import is_store_configured
from dryrig.reports.json_report import json_chunks
from dryrig.reports.terminal import terminal_report, wrapped
from dryrig.runs.results import RunResult, exit_status_of


class RunFinisher:
    """Saves, prints and indexes a run's result, and decides the exit status.

    Create it before the run, so that the gate sees only earlier runs and a bad option is rejected before any paid call.
    Without `gated` or `indexed`, the configured gate or store is not used, but one from an option still is.
    """

    def __init__(
        self,
        config: Config,
        *,
        baseline: str | None = None,
        gate: str | None = None,
        store: str | None = None,
        warn_only: bool = False,
        gated: bool = True,
        indexed: bool = True,
    ) -> None:
        if warn_only and gate not in (None, "warn"):
            raise click.UsageError(f"--warn-only contradicts --gate {gate}")
        self._config, self._store, self._warn_only = config, store, warn_only
        self._is_indexed = indexed or store is not None
        self._wants_comparison = baseline is not None
        self._baseline = self._gate = None
        if baseline is not None and baseline not in ("latest", "last"):
            from dryrig.runs.reader import open_run

            self._baseline = open_run(baseline, config.root)
            # Load it before the run, to reject a damaged one early and to see a resumed one as it was.
            _ = self._baseline.result, self._baseline.trials
        if gate or (config.settings.gate.mode and gated and not warn_only):
            from dryrig.history.gate import decide_gate

            self._gate = decide_gate(gate or "", config, store)

    def conclude(
        self,
        result: RunResult,
        write_reports: Callable[[RunResult], list[Path]],
        *,
        as_json: bool,
        extra: Mapping[str, object] = {},
    ) -> int:
        """Save, print and index the result, and return the exit status. `extra` adds keys to the JSON output."""
        keys = {"gate": self._gate, **extra} if self._gate else dict(extra)
        try:
            written = write_reports(result)
        except SetupError:
            # A full disk must not also keep the result off the screen.
            _print(result, as_json, keys, [])
            raise
        changes = []
        if self._wants_comparison:
            from dryrig.history.comparison import compare_with_history
            from dryrig.reports.comparison import comparison_markdown, comparison_terminal
            from dryrig.runs.reader import SavedRun, find_baseline

            run = SavedRun(Path(result.run_dir))
            if baseline := self._baseline or find_baseline(run, self._config.root):
                keys["comparison"] = comparison = compare_with_history(baseline, run, self._config, self._store)
                changes = ["", *comparison_terminal(comparison, width(), explain=False)]
            else:
                warn("there is no earlier run of these cases to compare with")
        _print(result, as_json, keys, changes)
        if changes and written:
            written.append(written[0].with_name(f"harness-comparison-{comparison.after.name}.md"))
            write_atomically(written[-1], comparison_markdown(comparison).encode())
        for path in written:
            echo(printable(f"Wrote {path}"), err=as_json)
        # Indexing can wait, unless the user chose a store or the gate depends on it.
        has_store = self._is_indexed and is_store_configured(self._config, self._store)
        if has_store or (self._gate and self._gate.mode == "stable"):
            from dryrig.history.index import index_project

            try:
                index_project(self._config, self._store)
            except DryrigError as error:
                warn(f"{error}\nNothing is lost: the run is in its folder, and `dryrig history` indexes it later.")
        if self._gate:
            echo(wrapped(printable(str(self._gate)), width()), err=as_json)
            write_atomically(Path(result.run_dir) / "gate.json", msgspec.json.encode(self._gate))
        if self._warn_only or (self._gate and self._gate.mode == "warn"):
            return 0
        if self._gate and not self._gate.blocks:
            # The gate waits for cases to be stable, and a threshold on coverage does not.
            return exit_status_of(result.coverage.outcome) if result.coverage else 0
        return result.exit_status


def _print(result: RunResult, as_json: bool, extra_keys: Mapping[str, object], extra_lines: list[str]) -> None:
    if as_json:
        sys.stdout.buffer.writelines(json_chunks(result, extra_keys))
        click.echo(b"")
    else:
        echo([*terminal_report(result, width(), _timelines(result)), *extra_lines])


def _timelines(result: RunResult) -> dict[str, list[str]]:
    if result.outcome == "pass":
        return {}
    from dryrig.reports.failures import failure_timelines

    return failure_timelines(result, width() - 2)
