"""What the commands that end in a result share: the baseline, the gate and the store."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dryrig.cli.console import say, warn, width

if TYPE_CHECKING:
    from dryrig.config import Config
    from dryrig.runs.changes import Comparison
    from dryrig.runs.results import RunResult


def _gate(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"warn|block|stable(:[1-9][0-9]{0,5})?", text):
        raise click.BadParameter("give warn, block, stable, or stable:N such as stable:50")
    return text


store_option = click.option(
    "--store", metavar="URL", help="The PostgreSQL or SQLite store, in place of $DRYRIG_STORE or the configured one."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON document.")
warn_only_option = click.option("--warn-only", is_flag=True, help="Exit with 0 whatever the outcomes are.")
output_option = click.option(
    "--output", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="Write the reports here."
)
_baseline_option = click.option(
    "--baseline", metavar="RUN", help="Also say what changed since RUN: a folder, its name, or `latest`."
)
_gate_option = click.option(
    "--gate",
    callback=_gate,
    metavar="MODE",
    help="warn, block, or stable[:N] to block once N fixtures (50) have been stable.",
)


def team_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the arguments `baseline`, `gate` and `store`."""
    return _baseline_option(_gate_option(store_option(command)))


class Ending:
    """Make it before the run, so that the gate is decided by what came earlier and a bad option costs no call."""

    def __init__(
        self,
        config: Config,
        *,
        baseline: str | None = None,
        gate: str | None = None,
        store: str | None = None,
        warn_only: bool = False,
        gated: bool = True,
    ) -> None:
        import msgspec

        if warn_only and gate not in (None, "warn"):
            raise click.UsageError(f"--warn-only contradicts --gate {gate}")
        self._config, self._store, self._warn_only = config, store, warn_only
        self._compares, self._baseline = baseline is not None, None
        if baseline is not None and baseline != "latest":
            from dryrig.runs.reader import open_run

            self._baseline = open_run(baseline, config.root)
            # Read now: a damaged one is refused before the run, and a resumed one is taken as it was.
            _ = self._baseline.result, self._baseline.trials
        self._gate = None
        mode, _, fixtures = (gate or "").partition(":")
        settings = config.settings.gate
        if mode or (settings.mode and gated and not warn_only):
            from dryrig.history.gate import decide

            changes: dict[str, Any] = {"mode": mode or settings.mode, "fixtures": int(fixtures or settings.fixtures)}
            self._gate = decide(msgspec.structs.replace(settings, **changes), config, store)

    def _report(self, result: RunResult, *, as_json: bool, extra: Mapping[str, object] = {}) -> Comparison | None:
        """Print the result, which must be in its folder by now."""
        from dryrig.reports.json_report import json_chunks
        from dryrig.reports.terminal import terminal_report

        comparison = self._compare(result)
        if as_json:
            more = {"comparison": comparison, "gate": self._gate, **extra}
            sys.stdout.buffer.writelines(_with_keys(json_chunks(result), {k: v for k, v in more.items() if v}))
            click.echo(b"")
        else:
            say(terminal_report(result, width()))
            if comparison:
                from dryrig.reports.comparison import comparison_terminal

                say(["", *comparison_terminal(comparison, width(), explain=False)])
        return comparison

    def _compare(self, result: RunResult) -> Comparison | None:
        if not self._compares:
            return None
        from dryrig.history.flaky import compare_with_history
        from dryrig.runs.reader import SavedRun, latest_like

        run = SavedRun(Path(result.run_dir))
        if baseline := self._baseline or latest_like(run, self._config.root):
            return compare_with_history(baseline, run, self._config, self._store)
        warn("there is no earlier run of these cases to compare with")
        return None

    def conclude(
        self,
        result: RunResult,
        write_reports: Callable[[RunResult], list[Path]],
        *,
        as_json: bool,
        extra: Mapping[str, object] = {},
    ) -> int:
        """Save, print and index the result. Returns the exit status."""
        from dryrig.core.errors import SetupError

        try:
            written = write_reports(result)
        except SetupError:
            # A full disk must not also take the result off the screen.
            self._compares = False
            self._report(result, as_json=as_json, extra=extra)
            raise
        comparison = self._report(result, as_json=as_json, extra=extra)
        if comparison and written:
            written.append(_write_comparison(comparison, written[0].parent))
        if written:
            say((f"Wrote {path}" for path in written), err=as_json)
        self._index(result)
        if self._gate:
            self._tell_gate(result, as_json)
        return 0 if self._warn_only or (self._gate and not self._gate.blocks) else result.exit_status

    def _tell_gate(self, result: RunResult, as_json: bool) -> None:
        import msgspec

        from dryrig.core.text import printable
        from dryrig.files.storage import write_whole
        from dryrig.reports.terminal import wrapped

        say(wrapped(printable(str(self._gate)), width()), err=as_json)
        write_whole(Path(result.run_dir) / "gate.json", msgspec.json.encode(self._gate))

    def _index(self, result: RunResult) -> None:
        """A store that was chosen, or that the gate counts on, gets each run at once. Any other can wait."""
        from dryrig.core.errors import DryrigError
        from dryrig.history.address import is_named

        if is_named(self._config, self._store) or (self._gate and self._gate.mode == "stable"):
            from dryrig.history.database import open_store
            from dryrig.history.index import index_runs
            from dryrig.runs.reader import run_folders

            try:
                index_runs(open_store(self._config, self._store), run_folders(self._config.root))
            except DryrigError as error:
                warn(f"{error}\nNothing is lost: the run is in its folder, and `dryrig history` indexes it later.")


def saving(output: Path | None) -> Callable[[RunResult], list[Path]]:
    """Writes the reports of a run that was made from saved ones."""
    from dryrig.files.storage import write_whole, writing
    from dryrig.reports.json_report import json_chunks
    from dryrig.runs.reader import SavedRun

    if output:
        with writing(output):
            output.mkdir(parents=True, exist_ok=True)

    def write_reports(result: RunResult) -> list[Path]:
        document = Path(result.run_dir) / "results.json"
        write_whole(document, json_chunks(result))
        if not output:
            return []
        from dryrig.reports.artifacts import write_artifacts

        return write_artifacts(result.with_eval_cases(), document, SavedRun(document.parent).lines(), output)

    return write_reports


def _write_comparison(comparison: Comparison, folder: Path) -> Path:
    from dryrig.files.storage import write_whole
    from dryrig.reports.comparison import comparison_markdown

    file = folder / f"harness-comparison-{comparison.after.name}.md"
    write_whole(file, comparison_markdown(comparison).encode())
    return file


def _with_keys(chunks: Iterator[bytes], more: Mapping[str, object]) -> Iterator[bytes]:
    import msgspec

    last = next(chunks)
    for chunk in chunks:
        yield last
        last = chunk
    yield last[:-1] + b"," + msgspec.json.encode(more)[1:] if more else last
